"""Joint positions that put the tool at a point or in a pose, with the least motion."""

from dataclasses import dataclass
from itertools import pairwise
from operator import itemgetter

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.dynamics.bodies import attachments
from armbridge_controllers.dynamics.table import INERTIA, LEADER, PARENT, ROTATION, axis_frames, pack_pose
from armbridge_controllers.kinematics.descent import (
    DISTANCE,
    ERROR,
    EXACT,
    LOWER,
    METRES_A_RADIAN,
    MISS,
    UPPER,
    USED,
    descend,
)
from armbridge_controllers.kinematics.tool_pose import ToolPose, rotation_of
from armbridge_urdf.description import Description
from armbridge_urdf.errors import InputError

# A target typed to the millimetre, or to a tenth of a degree, may lie this far past a joint limit.
MOST_MISS = 0.0005  # m
MOST_ANGLE_MISS = 0.002  # rad

_SEEDS = (0, 24, 128, 512)  # batches that are tried until one gives an exact solution
_FEW_STEPS, _STEPS = 12, 20  # of Levenberg-Marquardt for each seed: in a first look, and otherwise
_PULLS = 14  # further steps in the null space, towards `near`
_CLOSEST_SEEDS, _CLOSEST_STEPS = 8, 300  # for a target that no seed reaches
_SAME_BRANCH = 0.3  # rad or m from `near` within which no other solution is looked for
_SAME_SOLUTION = 0.01  # rad or m within which two solutions are listed as one
_NUDGE = 0.02  # rad or m by which a seed is moved off a singular pose
_ENDLESS = np.pi  # rad or m each way over which a joint with no limits is seeded


@dataclass(frozen=True, eq=False)
class Reach:
    """`solutions` (K, n) lie within the limits, the nearest first.

    `closest` is the pose that comes nearest, even if K is 0. It misses by `miss` m and `angle_miss` rad.
    """

    solutions: Array
    closest: Array
    miss: float
    angle_miss: float


class InverseKinematics:
    """For the link `tool` and a model's `table`, between `lower` and `upper` (n,).

    A `target` is the point (3,), followed by the rotation matrix (9,) if that is given. Distances in joint
    space are Euclidean, in SI. Joints that do not move the tool stay as in `near`.
    """

    def __init__(self, description: Description, table: Array, tool: str, lower: Array, upper: Array) -> None:
        self._tool, self._names, n = tool, description.joint_names, len(lower)
        on = attachments(description)[tool]
        rows: list[int] = []
        body = on.body
        while body >= 0:
            rows.insert(0, body)
            body = int(table[body, PARENT])
        self._chain = np.vstack([table[rows][:, :INERTIA], np.zeros(INERTIA)])
        self._chain[-1, ROTATION:] = pack_pose(axis_frames(description)[on.body].T @ on.pose)
        matrix = description.unfolding[0]
        slides = np.array([joint.kind == "prismatic" for joint in description.moving])
        wraps = (matrix % 1 == 0).all(axis=0) & ~matrix[slides].any(axis=0)
        self._joints = np.array([lower, upper, wraps, np.isin(np.arange(n), self._chain[:-1, LEADER])])
        low = np.where(np.isfinite(lower), lower, np.minimum(upper, _ENDLESS) - 2 * _ENDLESS)
        high = np.where(np.isfinite(upper), upper, low + 2 * _ENDLESS)
        self._seeds = np.random.default_rng(0).uniform(low, high, (_SEEDS[-1], n))
        self._nudges = _NUDGE * np.sin(self._seeds[: _CLOSEST_SEEDS - 1] * 1e3)
        self._descend = descend()

    @property
    def used(self) -> Mask:
        """(n,): the joints that move the tool."""
        return np.asarray(self._joints[USED] > 0)

    def nearest(self, pose: ToolPose, near: Array) -> Array:
        """The solution nearest `near`, or InputError with the distance by which the target is missed."""
        target = target_of(pose)
        exact, own = self._run(target, near, near[None], _STEPS, _PULLS)
        if exact and own[0, DISTANCE] < _SAME_BRANCH:
            return own[0, :ERROR]
        to_beat = own[0, DISTANCE] if exact else np.inf
        rows = self._run(target, near, self._seeds[: _SEEDS[1]], _FEW_STEPS, _PULLS, to_beat)[1]
        if solved := [row for row in (*own.tolist(), *rows.tolist()) if row[ERROR] < EXACT]:
            return np.array(min(solved, key=itemgetter(DISTANCE))[:ERROR])
        reach = self.reach(target, near)
        if not len(reach.solutions):
            raise self.unreachable(pose, reach)
        return np.array(reach.solutions[0])

    def following(self, target: Array, near: Array) -> Array | None:
        """The solution that `near` leads to, with no search for others."""
        exact, rows = self._run(target, near, near[None], _STEPS, _PULLS)
        if exact:
            return rows[0, :ERROR]
        # From a singular pose, such as a straight elbow, no way is downhill until it has been left.
        seeds = np.vstack([near, near + self._nudges])
        rows = _best(self._run(target, near, seeds, _CLOSEST_STEPS, 0)[1])
        return rows[0, :ERROR] if _is_near_enough(rows)[0] else None

    def closest(self, pose: ToolPose, near: Array, *, search: bool) -> tuple[Array, float, float]:
        """The pose that comes nearest, and the m and rad by which it misses.

        Without `search` it is the one that `near` leads to, which is quick and keeps the arm's posture.
        """
        target = target_of(pose)
        exact, rows = self._run(target, near, near[None], _STEPS, _PULLS)
        if exact and (not search or rows[0, DISTANCE] < _SAME_BRANCH):
            return rows[0, :ERROR], 0.0, 0.0
        if search:
            reach = self.reach(target, near)
            return reach.closest, reach.miss, reach.angle_miss
        more = self._run(target, near, near + self._nudges, 2 * _STEPS, 0)[1]
        row = more[more[:, ERROR].argmin()]
        row = rows[0] if rows[0, ERROR] <= row[ERROR] + MOST_MISS / 10 else row
        return row[:ERROR], float(row[MISS]), float(_angle_misses(row[None])[0])

    def reach(self, target: Array, near: Array) -> Reach:
        """Each solution is the nearest of its branch."""
        near = np.clip(near, self._joints[LOWER], self._joints[UPPER])
        rows = self._run(target, near, near[None], _STEPS, _PULLS)[1]
        for first, last in pairwise(_SEEDS):
            rows = np.vstack([rows, self._run(target, near, self._seeds[first:last], _STEPS, _PULLS)[1]])
            if last > _SEEDS[1] and rows[:, ERROR].min() < EXACT:
                break
        else:
            # The target is out of reach, or at its very edge, where every step gains little.
            seeds = np.vstack([near, rows[rows[:, ERROR].argsort()[: _CLOSEST_SEEDS - 1], :ERROR]])
            rows = np.vstack(
                [self._run(target, near, seeds, _CLOSEST_STEPS, 0)[1], rows[rows[:, ERROR] < EXACT]]
            )
        rows = _best(rows)
        solutions = rows[_is_near_enough(rows), :ERROR]
        repeats = np.tril(np.abs(solutions[:, None] - solutions).max(axis=2) < _SAME_SOLUTION, -1).any(axis=1)
        return Reach(
            solutions[~repeats], rows[0, :ERROR], float(rows[0, MISS]), float(_angle_misses(rows)[0])
        )

    def others(self, target: Array, near: Array) -> Array:
        """Solutions (K, n) as the seeds give them, not drawn towards `near`; the nearest first."""
        rows = self._run(target, near, self._seeds, _STEPS, 0)[1]
        rows = rows[rows[:, ERROR] < EXACT]
        return np.asarray(rows[rows[:, DISTANCE].argsort(kind="stable"), :ERROR])

    def unreachable(self, pose: ToolPose, reach: Reach) -> InputError:
        turned = "" if pose.rpy is None else f" and {np.degrees(reach.angle_miss):.3g} degrees"
        stopped = (reach.closest <= self._joints[LOWER]) | (reach.closest >= self._joints[UPPER])
        names = " and ".join(np.array(self._names)[stopped & self.used])
        return InputError(
            f"{point_text(pose.xyz)} is unreachable: {self._tool} misses it by {reach.miss:.4f} m"
            f"{turned} at best{f', with {names} at a limit' if names else ''}. Choose a nearer target."
        )

    def _run(
        self, target: Array, near: Array, seeds: Array, steps: int, pulls: int, to_beat: float = -1.0
    ) -> tuple[bool, Array]:
        rows = np.empty((len(seeds), len(near) + 3))
        return self._descend(
            self._chain, self._joints, target, near, seeds, steps, pulls, to_beat, rows
        ), rows


def target_of(pose: ToolPose) -> Array:
    x, y, z = rotation_of(pose) or ((), (), ())
    return np.array([*pose.xyz, *x, *y, *z])


def point_text(xyz: "Array | tuple[float, ...]") -> str:
    return f"({', '.join(f'{round(value, 4) + 0.0:g}' for value in xyz)})"


def _best(rows: Array) -> Array:
    """The nearest first. An exact answer is never passed over for one that is merely within the tolerance."""
    rows = rows[rows[:, ERROR] <= max(rows[:, ERROR].min() * 1.001, 100 * EXACT)]
    return np.asarray(rows[rows[:, DISTANCE].argsort(kind="stable")])


def _angle_misses(rows: Array) -> Array:
    chord = np.sqrt(np.maximum(rows[:, ERROR] ** 2 - rows[:, MISS] ** 2, 0.0)) / METRES_A_RADIAN
    return np.asarray(2 * np.arcsin(np.minimum(chord / 2, 1.0)))


def _is_near_enough(rows: Array) -> Mask:
    return np.asarray((rows[:, MISS] <= MOST_MISS) & (_angle_misses(rows) <= MOST_ANGLE_MISS))
