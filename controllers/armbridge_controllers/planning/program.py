"""One step of smoothing and timing, as a quadratic program.

The unknowns are the changes of a spline's control points, and the share s by which its duration T grows. The
program minimises s. A limit L on the k-th derivative bounds that derivative's control points by L T^k. That
is linear for velocity; for the others T^k is replaced by its tangent, which lies below it, so they hold too.
Only distances and torques are approximated, and they may be missed at a price.
"""

from dataclasses import dataclass

import numpy as np

from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_controllers.control.signals import Target
from armbridge_controllers.planning.kernels.program import LAST, NEEDED, PRICE, VALUES, solution
from armbridge_controllers.planning.spline import Basis, Spline
from armbridge_controllers.trajectories.base import Limits

# Without a price on the mean squares of velocity and acceleration, joints with time to spare would wander.
_MOTION_PRICE = 0.01
_LIMIT_PRICE = 1000.0
_FIXED = 1e15  # the stiffness of a point that may not move
_SOLVER_ROOM = 1 - 2e-4


@dataclass(frozen=True, eq=False)
class Demands:
    """R wishes `sum(by_point * change of the piece's points) + by_duration * s >= needed`.

    `by_point` is (R, p + 1, n). A shortfall of 1 is as bad as making the move 1 + `price` times as long.
    """

    piece: Indices
    by_point: Array
    by_duration: Array
    needed: Array
    price: float


class Program:
    """For splines on one basis that leave from `start`. Joints that are `frozen` (n,) do not move."""

    def __init__(self, basis: Basis, limits: Limits, start: Target, frozen: Mask) -> None:
        self._basis, self._limits, self._start = basis, limits, start
        p, count, n = basis.degree, len(basis.centres), len(frozen)
        self._fixed = np.tile(frozen, (count, 1))
        self._fixed[:p] = self._fixed[-p:] = True
        self._moving = bool(start.qd.any() or start.qdd.any())
        # A row for each control point of the position and of each derivative, that the ends leave free.
        bounds = [np.ones(n), limits.velocity, limits.acceleration, limits.jerk + np.zeros(n)]
        layouts, values, orders = [], [], []
        for k, (slopes, bound) in enumerate(zip(basis.slopes, bounds, strict=False)):
            point, joint = np.nonzero(np.broadcast_to(np.isfinite(bound) & ~frozen, (count - 2 * p + k, n)))
            point += p - k
            layouts.append(np.column_stack([point * n + joint, np.full((len(point), 2), (n, k + 1))]))
            values.append(np.zeros((len(point), p + 1)))
            values[-1][:, : k + 1] = slopes[point] / bound[joint, None]
            orders.append(np.full(len(point), k))
        self._layout, self._values, self._orders = (
            np.vstack(layouts),
            np.vstack(values),
            np.concatenate(orders),
        )
        self._columns = np.minimum(self._layout[:, :1] + n * np.arange(p + 1), count * n - 1)
        self._joints = layouts[0][:, 0] % n

    def anchored(self, points: Array, duration: float) -> Spline:
        """The spline, with its first points set so that it leaves as `start` does."""
        by_speed, by_acceleration = self._leads(duration)
        points[: self._basis.degree] = self._start.q + by_speed + by_acceleration
        return Spline(self._basis, points, duration)

    def improved(self, spline: Spline, demands: list[Demands], trust: Array, tidying: float) -> Spline | None:
        """The quickest spline to the same goal, with no point moved by more than `trust` (n,).

        With `tidying` 1, joints with time to spare move as gently as they can; with 0, they change least.
        """
        limits, (count, n) = self._limits, spline.points.shape
        layout, rows = self._rows(spline, demands, trust)
        hessian, slope = self._objective(spline)
        slope[:-1] *= tidying
        if self._moving:
            # The first points go with the duration, so their part in each row becomes the duration's.
            by_speed, by_acceleration = self._leads(spline.duration)
            ties = np.append((by_speed + 2 * by_acceleration).ravel(), 0.0)
            columns = layout[:, :1] + layout[:, 1:2] * np.arange(rows.shape[1] - VALUES)
            rows[:, LAST] += (rows[:, VALUES:] * ties[np.minimum(columns, len(ties) - 1)]).sum(axis=1)
        if (x := solution(hessian, slope, layout, rows)) is None:
            return None
        moved = np.clip(spline.points + x[:-1].reshape(count, n), limits.lower, limits.upper)
        return self.anchored(np.where(self._fixed, spline.points, moved), spline.duration * (1 + x[-1]))

    def _leads(self, duration: float) -> tuple[Array, Array]:
        """(p, n): how far the first points lie from the start for its velocity, and for its acceleration."""
        basis, p = self._basis, self._basis.degree
        bends = np.zeros(p)
        bends[2:] = 1 / basis.slopes[2][0, 2]
        speed, acceleration = self._start.qd * duration, self._start.qdd * duration**2
        return basis.centres[:p, None] * speed, bends[:, None] * acceleration

    def _objective(self, spline: Spline) -> tuple[Array, Array]:
        limits, points, p = self._limits, spline.points, self._basis.degree
        count, n = points.shape
        scales = np.array([limits.velocity * spline.duration, limits.acceleration * spline.duration**2])
        energy = self._basis.energies.transpose(1, 2, 0) @ (2 * _MOTION_PRICE / scales**2)
        pull = energy[:, 0] * points
        for k in range(1, p + 1):
            pull[:-k] += energy[:-k, k] * points[k:]
            pull[k:] += energy[:-k, k] * points[:-k]
        hessian = np.zeros((count, n, (p + 1) * n))
        hessian[:, :, ::n] = energy.transpose(0, 2, 1)
        hessian[:, :, 0] += _FIXED * self._fixed
        return hessian.reshape(count * n, -1), np.append(pull, 1.0)

    def _rows(self, spline: Spline, demands: list[Demands], trust: Array) -> tuple[Indices, Array]:
        limits, width, n = self._limits, self._basis.degree + 1, len(trust)
        values = self._values / (spline.duration ** np.arange(width))[self._orders, None]
        now = np.einsum("ij,ij->i", values, spline.points.ravel()[self._columns])
        own, positions = len(values), len(self._joints)
        rows = np.zeros((2 * own + sum(len(each.needed) for each in demands), VALUES + width * n))
        layout = np.empty((len(rows), 3), dtype=np.int64)
        for first, sign, end in ((0, 1, limits.lower), (own, -1, limits.upper)):
            block, layout[first : first + own] = rows[first : first + own], self._layout
            block[:, LAST], block[:, PRICE] = _SOLVER_ROOM * self._orders, _LIMIT_PRICE
            block[:, NEEDED], block[:, VALUES : VALUES + width] = -_SOLVER_ROOM - sign * now, sign * values
            inside = sign * (end[self._joints] - now[:positions])
            block[:positions, NEEDED] = np.maximum(inside, -trust[self._joints])
        first = 2 * own
        for each in demands:
            last = first + len(each.needed)
            block, layout[first:last, 0], layout[first:last, 1:] = (
                rows[first:last],
                each.piece * n,
                (1, width * n),
            )
            block[:, LAST], block[:, NEEDED], block[:, PRICE] = each.by_duration, each.needed, each.price
            block[:, VALUES:], first = each.by_point.reshape(-1, width * n), last
        return layout, rows
