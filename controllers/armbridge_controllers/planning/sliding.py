"""Keeps a live target out of obstacles: checks each move, and slides a blocked goal along what blocks it.

A slide is one Gauss-Newton step x from a clear pose q towards the goal g, with the distances d linearised:

    least |J x - (p(g) - p(q))|^2 + w^2 |Jw (x - (g - q))|^2 + e^2 |x - (g - q)|^2
    such that d + grad(d) x >= clearance + pad, and q + x is within the limits

So it is the tool, at p, that comes as near to its place as it can. It finds no way round a thing.
"""

import numpy as np
from scipy.optimize import nnls

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.planning.space import FreeSpace
from armbridge_controllers.planning.trajectory import Trajectory
from armbridge_controllers.trajectories.base import Limits

# Lengths are in m.
_PAD = 0.002  # beyond the clearance at which a slide keeps, since a move between two such poses dips
_GIVE = 0.0005  # by which bodies that start inside the clearance may seem to close in
_KNOT_ERROR = 0.0001  # of a cubic through a move's knots
_LONGEST_STEP, _SHORTEST_STEP = 0.08, 0.0002  # that any body travels in one slide
_MOST_PAIRS = 12  # a slide keeps clear of this many of the nearest
_TRIALS = 3
_NEARBY = 0.8  # rad within which the way to the tool's place is also the way to the pose
# In m per rad: w, and w where the tool turns freely; e, and e for a joint that does not move the tool.
_TURNING, _TURNING_FREELY, _JOINT, _OTHER_JOINT = 0.2, 0.02, 0.02, 3.0
_SOFTNESS = 0.01  # of the constraints, so that a pair that cannot be parted does not forbid every step


class Slider:
    """A pair that starts inside its clearance, as when the arm lies on the table, only must not close in."""

    def __init__(self, model: Model, limits: Limits, space: FreeSpace) -> None:
        self._model, self._limits, self._space = model, limits, space
        self._least = space.clearances

    def restart(self, q: Array) -> None:
        self._least = np.full(len(self._least), -np.inf)
        self._update_least_gaps(q)
        self._reach, self._last_step = _LONGEST_STEP, np.zeros(len(q))
        self._last_start: Array | None = None
        self._last_goal: Array | None = None

    def is_clear(self, seconds: float, q: Array, qd: Array) -> bool:
        space = self._space
        if (self._least < space.clearances).any():
            self._update_least_gaps(q[0])
        least = self._least - _KNOT_ERROR
        # The proof needs a gap to work with, so these are only measured at the knots.
        tight = (self._least < space.clearances) | (least <= 0)
        if tight.any():
            pairs = np.flatnonzero(tight)
            if (space.distances(q, least + _PAD, pairs[None]) < least[pairs]).any():
                return False
        slope = np.diff(q, axis=0) / seconds
        terms = np.zeros((len(q), 4, q.shape[1]))
        terms[:, 0], terms[:-1, 1] = q, qd[:-1]
        terms[:-1, 2] = (3 * slope - 2 * qd[:-1] - qd[1:]) / seconds
        terms[:-1, 3] = (qd[:-1] + qd[1:] - 2 * slope) / seconds**2
        move = Trajectory(np.linspace(0.0, seconds * (len(q) - 1), len(q)), terms)
        return space.keeping(np.where(tight, -1.0, least)).move_is_clear(move)

    def slide(self, start: Array, goal: Array, *, turns_freely: bool) -> Array | None:
        if goal is not self._last_goal:
            self._reach = max(self._reach, _LONGEST_STEP / 8)
        metric, free_step = self._objective(start, goal, _TURNING_FREELY if turns_freely else _TURNING)
        # A face that lies flat on another has several nearest points, and each trial finds one more.
        step, planes = 0 * free_step, [self._bounds(start)]
        for _ in range(_TRIALS):
            planes.append(self._planes(start, self._shortened(step), 0.0 if step.any() else self._reach))
            step = _cheapest(metric, free_step, planes)
        # A step that was not taken was too long, and so was one that is now undone, as over a corner.
        is_too_long = start is self._last_start or step @ metric @ self._last_step < 0
        self._reach = self._reach / 2 if is_too_long else min(1.5 * self._reach, _LONGEST_STEP)
        self._last_start, self._last_goal, self._last_step = start, goal, step
        if min(self._travel(step), self._reach) < _SHORTEST_STEP:
            return None
        end = start + self._shortened(step)
        return end + _cheapest(metric, 0 * free_step, [self._bounds(end), self._planes(end, 0 * step, 0.0)])

    def _travel(self, step: Array) -> float:
        return float(self._space.longest_levers @ np.abs(step))

    def _shortened(self, step: Array) -> Array:
        return step * (self._reach / max(self._travel(step), self._reach))

    def _update_least_gaps(self, q: Array) -> None:
        clearances = self._space.clearances
        gaps = self._space.distances(q[None], clearances + _GIVE)[0]
        self._least = np.maximum(self._least, np.where(gaps < clearances, gaps - _GIVE, clearances))

    def _objective(self, q: Array, goal: Array, turning: float) -> tuple[Array, Array]:
        """The metric (n, n), and the step s (n,) with no obstacle. x costs `(x - s) @ metric @ (x - s)`."""
        way = goal - q
        way = way * (_NEARBY / max(np.abs(way).max(), _NEARBY))
        jacobian = self._model.jacobian(q)
        linear, angular = jacobian[:3], turning * jacobian[3:]
        weights = np.where(jacobian.any(axis=0), _JOINT, _OTHER_JOINT)
        metric = linear.T @ linear + angular.T @ angular + np.diag(weights**2)
        here, there = self._model.link_pose(np.array([q, q + way]))[:, :3, 3]
        return metric, way + np.linalg.solve(metric, linear.T @ (there - here - linear @ way))

    def _bounds(self, q: Array) -> Array:
        """The joints' limits, as `_planes` gives the obstacles."""
        room = np.maximum(np.concatenate([q - self._limits.lower, self._limits.upper - q]), 0.0)
        planes = np.column_stack([np.vstack([np.eye(len(q)), -np.eye(len(q))]), -room])
        return np.asarray(planes[np.isfinite(room)])

    def _planes(self, q: Array, trial: Array, reach: float) -> Array:
        """(K, n + 1): `row[:n] @ x >= row[n]` for a step x from q, of pairs within `reach` at q + trial."""
        space, at = self._space, q + trial
        wanted = self._least + np.clip(self._least, _GIVE, _PAD)
        short = wanted - space.distances(at[None], wanted + reach + _PAD)[0]
        near = np.argsort(-short)[:_MOST_PAIRS]
        near = near[short[near] > -reach - _PAD / 2]
        slopes = space.gradients(np.tile(at, (len(near), 1)), near)
        return np.column_stack([slopes, short[near] + slopes @ trial])


def _cheapest(metric: Array, free_step: Array, planes: list[Array]) -> Array:
    """The step of least cost on the right side of the planes, from the dual problem in their forces."""
    table = np.vstack(planes)
    rows, needs = table[:, :-1], table[:, -1] - table[:, :-1] @ free_step
    if needs.max(initial=0.0) <= 0:
        return free_step
    yielding = np.linalg.solve(metric, rows.T)
    root = np.linalg.cholesky(rows @ yielding + _SOFTNESS**2 * np.eye(len(rows)))
    try:
        forces = nnls(root.T, np.linalg.solve(root, needs), maxiter=30 * len(rows))[0]
    except RuntimeError:  # it did not converge, and staying put is always safe
        return 0 * free_step
    return np.asarray(free_step + yielding @ forces)
