"""One step of smoothing and timing, as a linear program.

A move is a quadratic B-spline with control points c[0..N+1] and pieces of h seconds, so that

    velocity at knot k = (c[k+1] - c[k]) / h        acceleration in piece k = (c[k+2] - 2 c[k+1] + c[k]) / h²

and it stays within the range of its control points. The program minimises h. Velocity limits are linear
in c and h. For acceleration limits h² is replaced by its tangent, which lies below it, so they hold
exactly too. Only distances and torques are approximated, and they may be missed at a price.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csc_array

from armbridge_controllers.arrays import Array
from armbridge_controllers.planning.trajectory import Trajectory
from armbridge_controllers.trajectories.base import Limits

# Without a price on acceleration, joints with time to spare would thrash about.
_ACCELERATION_PRICE = 0.002
_SOLVER_ROOM = 1 - 2e-5


@dataclass(frozen=True, eq=False)
class Spline:
    points: Array
    step: float

    @property
    def pieces(self) -> int:
        return len(self.points) - 2

    @property
    def trajectory(self) -> Trajectory:
        q, qd = (self.points[:-1] + self.points[1:]) / 2, np.diff(self.points, axis=0) / self.step
        return Trajectory(np.arange(self.pieces + 1, dtype=np.float64) * self.step, q, qd)

    def weights(self, s: Array) -> tuple[Array, Array, Array]:
        """Matrices (M, N + 2) that take the points to position, velocity and acceleration at times s h."""
        piece = np.minimum(s.astype(np.int64), self.pieces - 1)
        u, one = s - piece, np.ones(len(s))
        parts = [
            np.array([(1 - u) ** 2 / 2, 0.5 + u - u**2, u**2 / 2]),
            np.array([u - 1, 1 - 2 * u, u]) / self.step,
            np.array([one, -2 * one, one]) / self.step**2,
        ]
        weights = np.zeros((3, len(s), self.pieces + 2))
        weights[:, np.arange(len(s)), piece + np.arange(3)[:, None]] = parts
        return weights[0], weights[1], weights[2]


@dataclass(frozen=True, eq=False)
class Demands:
    """M wishes `sum(by_point * change of c) + by_step * (change of h) / h >= needed`.

    `by_point` is (M, N + 2, n). A shortfall of 1 is as bad as making the move twice as long.
    """

    by_point: Array
    by_step: Array
    needed: Array


def improved(
    spline: Spline, start: Array, speed: Array, limits: Limits, demands: list[Demands], trust: Array
) -> Spline | None:
    """The quickest spline from `start` at `speed` to the same goal, with no point moved more than `trust`."""
    pieces, n, step = spline.pieces, len(start), spline.step
    # The unknowns: each point's change in these units, the new h over the old, the positive and the
    # negative part of each acceleration, and each demand's shortfall.
    unit = limits.velocity * step
    points, accelerations = (pieces + 2) * n, pieces * n
    by_point = np.vstack([(each.by_point * unit).reshape(-1, points) for each in demands])
    by_step = np.concatenate([each.by_step for each in demands])
    needed = np.concatenate([each.needed for each in demands])
    change, ratio = slice(0, points), points
    speeding, slowing = (
        slice(points + 1 + i * accelerations, points + 1 + (i + 1) * accelerations) for i in (0, 1)
    )
    shortfall = slice(slowing.stop, slowing.stop + len(needed))
    blocks: list[tuple[Array, Array, Array]] = []

    def require(lower: Array | float, upper: Array | float, count: int) -> Array:
        rows = np.zeros((count, shortfall.stop))
        blocks.append((rows, np.zeros(count) + lower, np.zeros(count) + upper))
        return rows

    now, identity = (spline.points / unit).ravel(), np.eye(points)
    first = identity[n:] - identity[:-n]
    second = first[n:] - first[:-n]
    for sign in (1, -1):
        rows = require(-np.inf, -sign * first[n:-n] @ now, len(first) - 2 * n)
        rows[:, change], rows[:, ratio] = sign * first[n:-n], -_SOLVER_ROOM
    rows = require(-second @ now, -second @ now, accelerations)
    rows[:, change], rows[:, speeding], rows[:, slowing] = (
        second,
        -np.eye(accelerations),
        np.eye(accelerations),
    )
    most = np.tile(_SOLVER_ROOM * limits.acceleration * step**2 / unit, pieces)
    rows = require(-np.inf, -most, accelerations)
    rows[:, speeding] = rows[:, slowing] = np.eye(accelerations)
    rows[:, ratio] = -2 * most
    at_start = np.tile(start / unit, 2) - now[: 2 * n]
    rows = require(at_start, at_start, 2 * n)
    rows[:, change], rows[:, ratio] = (
        identity[: 2 * n],
        np.concatenate([speed, -speed]) / np.tile(limits.velocity, 2) / 2,
    )
    rows = require(needed + by_step, np.inf, len(needed))
    rows[:, change], rows[:, ratio], rows[:, shortfall] = by_point, by_step, np.eye(len(needed))

    lower, upper = np.zeros(shortfall.stop), np.full(shortfall.stop, np.inf)
    lower[change] = (np.maximum(limits.lower - spline.points, -trust) / unit).ravel()
    upper[change] = (np.minimum(limits.upper - spline.points, trust) / unit).ravel()
    lower[: 2 * n], upper[: 2 * n] = -np.inf, np.inf
    lower[points - 2 * n : points] = upper[points - 2 * n : points] = 0.0
    price = np.ones(shortfall.stop)
    price[change], price[speeding.start : slowing.stop] = 0.0, _ACCELERATION_PRICE / n

    matrix, least, greatest = (np.concatenate(part) for part in zip(*blocks, strict=True))
    constraints = LinearConstraint(csc_array(matrix), least, greatest)
    solution = milp(
        price, constraints=constraints, bounds=Bounds(lower, upper), options={"presolve": False}
    ).x
    if solution is None:
        return None
    step *= solution[ratio]
    moved = np.clip(spline.points + solution[change].reshape(-1, n) * unit, limits.lower, limits.upper)
    moved[:2] = start - speed * step / 2, start + speed * step / 2
    return Spline(moved, float(step))
