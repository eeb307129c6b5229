"""Joint positions that put the tool at a point or in a pose. Each is checked by forward kinematics."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.planning.trajectory import least_time
from armbridge_controllers.trajectories.base import Limits

# A target typed to the millimetre, or to a tenth of a degree, may lie this far past a joint limit.
MOST_MISS = 0.0005  # m
MOST_ANGLE_MISS = 0.002  # rad

_TURN = 2 * np.pi
_SEEDS = (32, 64, 128)
_ITERATIONS = 80
_EXACT = 1e-9
_METRES_A_RADIAN = 0.25


@dataclass(frozen=True, eq=False)
class Reach:
    """`solutions` (K, n) lie within the limits, those that may be reached soonest first.

    `closest` is the pose that comes nearest, even if K is 0. It misses by `miss` m and `angle_miss` rad.
    """

    solutions: Array
    closest: Array
    miss: float
    angle_miss: float


def reach(model: Model, limits: Limits, near: Array, point: Array, rotation: Array | None = None) -> Reach:
    """The poses with the tool at `point` (3,), and turned as `rotation` (3, 3) if that is given.

    Joints that do not move the tool stay as in `near`, and so, as far as they can, do spare ones.
    """
    solver = _Solver(model, limits, near, point, rotation)
    poses = np.empty((0, len(near)))
    if (branches := lift_and_arm(model, point)) is not None:
        poses = solver.refined(solver.within_limits(branches))
    rng = np.random.default_rng(0)
    for count in _SEEDS:
        if len(poses) and solver.size(poses).min() < 10 * _EXACT:
            break
        poses = np.vstack([poses, solver.refined(solver.seeds(rng, count))])
    misses, sizes = solver.misses(poses), solver.size(poses)
    best = int(sizes.argmin())
    # An exact answer is never passed over for one that is merely within the tolerance.
    good = (misses <= [MOST_MISS, MOST_ANGLE_MISS]).all(axis=1) & (sizes <= sizes[best] + 1e-6)
    solutions = poses[good]
    if good.any() and branches is None:
        solutions = np.vstack([solver.drawn_in(solutions), solutions])
    solutions = solutions[np.argsort(solver.cost(solutions), kind="stable")]
    _, first = np.unique(solutions.round(3) + 0.0, axis=0, return_index=True)
    return Reach(solutions[np.sort(first)], poses[best], *misses[best].tolist())


def lift_and_arm(model: Model, point: Array) -> Array | None:
    """Both closed-form answers (2, 2), limits aside, if the arm is a lift that carries a swinging arm.

    With the point at z along the lift and x across it, the pivot is at z ± sqrt(L² - x²), and the angle
    comes from atan2. A point that is too far across gets the level arm twice.
    """
    joints = model.description.independent
    if len(joints) != 2 or joints[0].kind != "prismatic" or joints[1].kind == "prismatic":
        return None
    probes = np.array([[0, 0], [0, np.pi / 2], [0, np.pi], [1, 0], [0.3, 1.0], [-0.2, 4.0]])
    tool = model.link_pose(probes)[:, :3, 3]
    pivot, up = (tool[0] + tool[2]) / 2, tool[3] - tool[0]
    plane = tool[:2] - pivot
    length = np.linalg.norm(plane[0])
    if length < 1e-6:
        return None
    circle = (
        pivot + probes[:, :1] * up + np.column_stack([np.cos(probes[:, 1]), np.sin(probes[:, 1])]) @ plane
    )
    in_plane = plane @ up / length
    if not np.allclose(circle, tool, atol=_EXACT) or abs(np.linalg.norm(in_plane) - 1) > _EXACT:
        return None
    flat = plane @ (point - pivot) / length
    z, x = flat @ in_plane, flat @ [in_plane[1], -in_plane[0]]
    heights = z + np.array([-1, 1]) * np.sqrt(max(length**2 - x**2, 0.0))
    arms = flat - heights[:, None] * in_plane
    return np.column_stack([heights, np.arctan2(arms[:, 1], arms[:, 0])])


@dataclass(frozen=True, eq=False)
class _Solver:
    """Levenberg-Marquardt within the joint limits, on many poses (K, n) at once."""

    model: Model
    limits: Limits
    near: Array
    point: Array
    rotation: Array | None

    def errors(self, q: Array) -> Array:
        """(K, 3) in m, or (K, 6) with the rotation vector, scaled to m, behind it."""
        tool = self.model.link_pose(q)
        position = self.point - tool[:, :3, 3]
        if self.rotation is None:
            return position
        turn = Rotation.from_matrix(self.rotation @ tool[:, :3, :3].transpose(0, 2, 1)).as_rotvec()
        return np.hstack([position, _METRES_A_RADIAN * turn])

    def size(self, q: Array) -> Array:
        return np.asarray(np.linalg.norm(self.errors(q), axis=1))

    def misses(self, q: Array) -> Array:
        errors = self.errors(q)
        parts = errors[:, :3], errors[:, 3:] / _METRES_A_RADIAN
        return np.column_stack([np.linalg.norm(part, axis=1) for part in parts])

    def cost(self, q: Array) -> Array:
        """The least time from `near`, and between equals the least movement."""
        movement = (np.abs(q - self.near) / self.limits.velocity).sum(axis=1)
        return np.asarray(least_time(self.near, q, self.limits) + 0.01 * movement)

    def seeds(self, rng: np.random.Generator, count: int) -> Array:
        lower = np.maximum(self.limits.lower, self.near - _TURN)
        seeds = rng.uniform(lower, np.minimum(self.limits.upper, self.near + _TURN), (count, len(lower)))
        seeds[0] = self.near
        used = np.abs(self.jacobians(seeds)).max(axis=(0, 1)) > _EXACT
        return np.where(used, seeds, self.near)

    def jacobians(self, q: Array) -> Array:
        scale = np.repeat([1.0, _METRES_A_RADIAN], 3)[:, None]
        return np.asarray(self.model.jacobian(q) * scale)[:, : 3 if self.rotation is None else 6]

    def within_limits(self, q: Array) -> Array:
        """Each angle at the turn that is within its limits and nearest `near`; then all clipped."""
        description, limits = self.model.description, self.limits
        whole_turns = (description.unfolding[0] % 1 == 0).all(axis=0)
        periodic = whole_turns & np.array([joint.kind != "prismatic" for joint in description.independent])
        nearest = q + _TURN * np.round((self.near - q) / _TURN)
        options = nearest + _TURN * np.array([0, -1, 1])[:, None, None]
        outside = np.maximum(np.maximum(limits.lower - options, options - limits.upper), 0.0)
        turned = np.take_along_axis(options, outside.argmin(axis=0)[None], axis=0)[0]
        return np.clip(np.where(periodic, turned, q), limits.lower, limits.upper)

    def refined(self, q: Array) -> Array:
        limits, q = self.limits, q.copy()
        errors, damping = self.errors(q), np.full(len(q), 1e-2)
        for _ in range(_ITERATIONS):
            rows = np.flatnonzero((np.linalg.norm(errors, axis=1) > _EXACT) & (damping < 1e4))
            if not len(rows):
                break
            here, error = q[rows], errors[rows]
            jacobian = self.jacobians(here)
            pull = np.einsum("kij,ki->kj", jacobian, error)
            stopped = ((here <= limits.lower) & (pull < 0)) | ((here >= limits.upper) & (pull > 0))
            jacobian = jacobian * ~stopped[:, None]
            square = jacobian @ jacobian.transpose(0, 2, 1) + damping[rows, None, None] * np.eye(
                error.shape[1]
            )
            step = np.einsum("kij,ki->kj", jacobian, np.linalg.solve(square, error[..., None])[..., 0])
            trial = self.within_limits(here + step / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1))
            missed = self.errors(trial)
            better = (missed**2).sum(axis=1) < (error**2).sum(axis=1)
            q[rows[better]], errors[rows[better]] = trial[better], missed[better]
            damping[rows] = np.maximum(damping[rows] * np.where(better, 0.25, 8.0), 1e-12)
        return q

    def drawn_in(self, q: Array) -> Array:
        """The solutions slid towards `near`, where the arm has joints to spare."""
        allowed = np.maximum(self.size(q), 10 * _EXACT)
        for share in (0.5, 0.5, 0.5, 0.25):
            trial = self.refined(q + share * (self.near - q))
            better = (self.size(trial) <= allowed) & (self.cost(trial) < self.cost(q) - 1e-6)
            if not better.any():
                break
            q = np.where(better[:, None], trial, q)
        return q
