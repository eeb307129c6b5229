"""Which poses and moves keep the clearance. A move is proved clear along its whole length.

Take two points, one in each body of a pair. If they are at least d0 and d1 apart at the two ends of a
step, travel at most l relative to each other, and stray at most b from the straight line as they do,
then they stay at least c apart throughout when

    sqrt(d0² - c²) + sqrt(d1² - c²) >= sqrt(l² + 8 c b + 4 b²)

A step that fails this test is halved. Unlike `d0 + d1 - l >= 2 c`, it lets a body skim another in long steps.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.optimize import nnls

from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_controllers.planning.trajectory import Trajectory
from armbridge_controllers.trajectories.base import Limits

TOLERANCE = 1e-6  # m by which a distance may fall short of the clearance: the measurement's own error

_FIRST_STEP = 0.2  # m
_MOST_POSES = 50_000
_ESCAPE_STEPS = 40
_ESCAPE_STEP = 0.01  # m


class Proximity(Protocol):
    """Distances between P pairs of bodies of an arm with n joints. Overlaps count as negative."""

    @property
    def pairs(self) -> tuple[tuple[str, str], ...]: ...

    @property
    def clearances(self) -> Array:
        """(P,): the least distance in m that each pair must keep."""

    @property
    def levers(self) -> Array:
        """(P, n): the most that one body's points move against the other, in m per unit of a joint."""

    @property
    def turning(self) -> Array:
        """(n,): the most that any body turns against another, in rad per unit of a joint."""

    def distances(self, q: Array, horizon: float | Array) -> Array:
        """(N, P) in m for poses (N, n). A pair that is further apart than `horizon` is given as that.

        The horizon may differ by pair and by pose; a near one saves time.
        """

    def gradients(self, q: Array, pairs: Indices) -> Array:
        """(N, n): the gradient of the distance of pair `pairs[i]` at pose `q[i]`."""


@dataclass(frozen=True, eq=False)
class FreeSpace:
    """The poses in which every pair keeps its clearance."""

    proximity: Proximity

    @property
    def clearances(self) -> Array:
        return self.proximity.clearances

    def spare(self, q: Array, most: float) -> Array:
        """(N, P): how far beyond its clearance each pair is at poses (N, n), up to `most` m."""
        return self.proximity.distances(q, self.clearances + most) - self.clearances

    def is_free(self, q: Array) -> Mask:
        """(N,) for poses (N, n)."""
        return np.asarray((self.spare(q, TOLERANCE) >= -TOLERANCE / 2).all(axis=1))

    def tightest(self, q: Array, most: float) -> tuple[int, float] | None:
        """The pair with least to spare over poses (N, n), if under `most` m, and its least distance."""
        spare = self.spare(q, most + TOLERANCE).min(axis=0)
        if not (spare < most).any():
            return None
        pair = int(spare.argmin())
        return pair, float(spare[pair] + self.clearances[pair])

    def line_is_clear(self, start: Array, goal: Array) -> bool:
        travel = np.max(self.proximity.levers @ np.abs(goal - start), initial=0.0)
        knots = np.linspace(0.0, 1.0, min(2 + int(travel / _FIRST_STEP), 64))
        return self._is_clear(lambda s: start + s[:, None] * (goal - start), knots)

    def move_is_clear(self, move: Trajectory) -> bool:
        return self._is_clear(lambda t: move.states(t)[0], move.times)

    def escape(self, q: Array, limits: Limits, room: float) -> Array | None:
        """A pose near `q` with `room` m to spare, found by pushing the close pairs apart."""
        # A pair with a smaller clearance than the others is close by design, and cannot be parted as far.
        snug = self.clearances < np.max(self.clearances, initial=0.0)
        rooms = np.where(snug, np.minimum(self.clearances / 2, room), room)
        wanted = self.clearances + rooms
        scale = 1 / np.maximum(np.max(self.proximity.levers, axis=0, initial=0.0), 1e-3)
        for _ in range(_ESCAPE_STEPS):
            distances = self.proximity.distances(q[None], wanted + _ESCAPE_STEP)[0]
            if (distances >= wanted - rooms / 2).all():
                return q
            close = np.flatnonzero(distances < wanted + _ESCAPE_STEP)
            gradients = self.proximity.gradients(np.tile(q, (len(close), 1)), close)
            rows = np.vstack([gradients * scale, np.eye(len(q)), -np.eye(len(q))])
            short = np.minimum(wanted - distances, _ESCAPE_STEP)[close]
            needs = np.concatenate([short, (limits.lower - q) / scale, (q - limits.upper) / scale])
            step = _shortest_step(rows[needs > -1], needs[needs > -1])
            if step is None:
                return None
            step *= min(1.0, 3 * _ESCAPE_STEP / max(np.abs(step).max(), TOLERANCE))
            q = np.clip(q + step * scale, limits.lower, limits.upper)
        return None

    def _is_clear(self, pose_at: Callable[[Array], Array], knots: Array) -> bool:
        """Whether a curve is clear that is at most quadratic between its knots."""
        levers, least = self.proximity.levers.T, np.maximum(self.clearances - TOLERANCE, 0.0)
        if not levers.size:
            return True

        def room_at(q: Array, needed: Array) -> Array | None:
            horizon = self.clearances + np.minimum(needed, _FIRST_STEP) + TOLERANCE
            distances = self.proximity.distances(q, horizon)
            return np.sqrt(distances**2 - least**2) if (distances >= least).all() else None

        poses = pose_at(knots)
        room = room_at(poses, np.max(np.abs(np.diff(poses, axis=0)) @ levers, axis=0, initial=0.0))
        if room is None:
            return False
        t0, t1, q0, q1, room0, room1 = knots[:-1], knots[1:], poses[:-1], poses[1:], room[:-1], room[1:]
        budget = _MOST_POSES
        while budget > 0:
            middle, step = (t0 + t1) / 2, np.abs(q1 - q0)
            poses, travel = pose_at(middle), step @ levers
            stray = np.abs(poses - (q0 + q1) / 2) @ levers
            stray += travel * (step @ self.proximity.turning)[:, None] / 4
            needed = np.sqrt(travel**2 + 8 * least * stray + 4 * stray**2)
            unsure = (room0 + room1 < needed).any(axis=1)
            if not unsure.any():
                return True
            middle, poses = middle[unsure], poses[unsure]
            if (room := room_at(poses, needed[unsure].max(axis=0) / 2)) is None:
                return False
            budget -= len(poses)
            t0, t1 = np.concatenate([t0[unsure], middle]), np.concatenate([middle, t1[unsure]])
            q0, q1 = np.vstack([q0[unsure], poses]), np.vstack([poses, q1[unsure]])
            room0, room1 = np.vstack([room0[unsure], room]), np.vstack([room, room1[unsure]])
        return False


def _shortest_step(rows: Array, needs: Array) -> Array | None:
    """The shortest x with `rows @ x >= needs`, from the non-negative least squares of its dual."""
    dual = np.vstack([rows.T, needs])
    unit = np.eye(len(dual))[-1]
    residual = dual @ nnls(dual, unit)[0] - unit
    return None if abs(residual[-1]) < 1e-9 else np.asarray(-residual[:-1] / residual[-1])
