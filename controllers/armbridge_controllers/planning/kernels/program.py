"""A convex quadratic program with a banded matrix, by Mehrotra's interior-point method (1992).

    minimise    x' H x / 2 + g' x + sum(price[i] * max(needed[i] - a[i]' x, 0))

Every constraint may be missed at its price, so there is always a solution and any x is a start. But for the
last unknown, which any row may hold, the unknowns of a row lie within the band of H. A step then costs as
much as there are unknowns, and not their cube: a general solver takes ten times as long over these programs.
"""

import numpy as np
from numba import types

from armbridge_controllers.arrays import Array, Indices
from armbridge_controllers.dynamics.kernels.compiling import OUTPUT, TABLE
from armbridge_controllers.dynamics.kernels.lanes import WIDTH, Pointer, spread, stack
from armbridge_controllers.kinematics.compiling import INDEX_TABLE, MATRIX, VECTOR, inline, kernel, subroutine
from armbridge_controllers.planning.kernels.vectors import load, store

# Columns of `layout`: a row's coefficients belong to COUNT unknowns, from START on, STRIDE apart.
START, STRIDE, COUNT = range(3)
# Columns of `rows`: the coefficient of the last unknown, the need, the price, then the other coefficients.
LAST, NEEDED, PRICE, VALUES = range(4)

_FIRST_GAP = 3.0
_FIRST_SPARE = 0.3
_GAP = 2e-4
_STEPS = 20
_TO_BOUNDARY = 0.995

U = np.uint64  # an unsigned index spares the test for a negative one


def solution(hessian: Array, slope: Array, layout: Indices, rows: Array) -> Array | None:
    """x (N + 1,), or None if not finite. `hessian[i, k]` is H[i, i + k]; H leaves out the last unknown."""
    band = np.zeros((len(hessian), -(-hessian.shape[1] // WIDTH) * WIDTH))
    scratch = band, np.empty((12, len(rows))), np.empty((4, len(slope)))
    if not _minimise()(hessian, slope, layout, rows, _FIRST_GAP, _STEPS, *scratch, x := np.zeros(len(slope))):
        # Demands that conflict push as hard as their prices, and that is a long way from the usual start.
        _minimise()(
            hessian,
            slope,
            layout,
            rows,
            rows[:, PRICE].sum(),
            3 * _STEPS,
            *scratch,
            x := np.zeros(len(slope)),
        )
    return x if np.isfinite(x).all() else None


@inline
def _add_square(band: Array, first: int, weight: float, values: Pointer, count: int) -> None:
    """Adds `weight * outer(values, values)` from row and column `first` on. Zeros follow the values."""
    for k in range(count):
        factor = spread(weight * values[k])
        for m in range(0, count - k if values[k] else 0, WIDTH):
            at = (first + k) * band.shape[1] + m
            store(load(factor, band, at) + factor * load(factor, values, k + m), band, at)


@subroutine
def _factorise(layout: Indices, rows: Array, weights: Array, hessian: Array, band: Array) -> None:
    """L D L' of H + A' W A, less the last unknown. Row i of `band` takes 1 / D[i] and column i of L."""
    size, width = hessian.shape
    values = stack(0.0, width + WIDTH)
    for k in range(width + WIDTH):
        values[k] = 0.0
    for i in range(U(size)):
        for k in range(U(width)):
            band[i, k] = hessian[i, k]
    for i in range(U(len(rows))):
        start, stride, count = U(layout[i, START]), U(layout[i, STRIDE]), U(layout[i, COUNT])
        if count == width:
            for k in range(count):
                values[k] = rows[i, U(VALUES) + k]
            _add_square(band, layout[i, START], weights[i], values, width)
            continue
        for k in range(count):
            factor, at = weights[i] * rows[i, U(VALUES) + k], start + k * stride
            for m in range(count - k):
                band[at, m * stride] += factor * rows[i, U(VALUES) + k + m]
    values[width - 1] = 0.0
    for row in range(size):
        inverse = band[U(row), 0] = 1 / max(band[U(row), 0], hessian[U(row), 0] * 1e-9)
        for k in range(U(1), U(width)):
            values[k - U(1)] = band[U(row), k]
            band[U(row), k] *= inverse
        _add_square(band, row + 1, -inverse, values, min(width, size - row) - 1)


@subroutine
def _substitute(band: Array, width: int, x: Array) -> None:
    """Turns x, less its last element, into (L D L')^-1 x."""
    size = U(len(band))
    for i in range(size):
        value = x[i]
        for k in range(U(1), min(U(width), size - i)):
            x[i + k] -= band[i, k] * value
    for back in range(size):
        row = size - U(1) - back
        value, reach = x[row] * band[row, 0], min(U(width), size - row)
        for k in range(U(1), reach):
            value -= band[row, reach - k] * x[row + reach - k]
        x[row] = value


@subroutine
def _times(layout: Indices, rows: Array, x: Array, out: Array) -> None:
    """out = A x."""
    for i in range(U(len(rows))):
        total, at, stride = rows[i, LAST] * x[U(len(x) - 1)], U(layout[i, START]), U(layout[i, STRIDE])
        for k in range(U(layout[i, COUNT])):
            total += rows[i, U(VALUES) + k] * x[at + k * stride]
        out[i] = total


@subroutine
def _transposed_times(layout: Indices, rows: Array, y: Array, base: Array, share: float, out: Array) -> None:
    """out = A' y + share * base."""
    for i in range(U(len(out))):
        out[i] = share * base[i]
    last = 0.0
    for i in range(U(len(rows))):
        at, stride, factor = U(layout[i, START]), U(layout[i, STRIDE]), y[i]
        last += rows[i, LAST] * factor
        for k in range(U(layout[i, COUNT])):
            out[at + k * stride] += rows[i, U(VALUES) + k] * factor
    out[len(out) - 1] += last


@subroutine
def _dot(a: Array, b: Array, count: int) -> float:
    total = 0.0
    for i in range(U(count)):
        total += a[i] * b[i]
    return total


@subroutine
def _add(a: Array, factor: float, b: Array) -> None:
    for i in range(U(len(a))):
        a[i] += factor * b[i]


@subroutine
def _longest(a: Array, a_step: Array, b: Array, b_step: Array, sign: float) -> float:
    """The share of the steps `a_step` and `sign * b_step` that leaves a and b positive."""
    share = 1 / _TO_BOUNDARY
    for i in range(U(len(a))):
        if min(a[i] + share * a_step[i], b[i] + share * sign * b_step[i]) < 0:
            share = 1 / max(-a_step[i] / a[i], -sign * b_step[i] / b[i])
    return _TO_BOUNDARY * share


@kernel(MATRIX, VECTOR, INDEX_TABLE, MATRIX, types.float64, types.int64, TABLE, TABLE, TABLE, OUTPUT)
def _minimise(
    hessian: Array,
    slope: Array,
    layout: Indices,
    rows: Array,
    first_gap: float,
    steps: int,
    band: Array,
    by_row: Array,
    by_unknown: Array,
    x: Array,
) -> bool:
    """Sets x, which must be 0. True if it has converged."""
    (size, width), count = hessian.shape, len(rows)
    # At the solution a' x + shortfall - spare = needed, and H x + g = A' force. Spare and shortfall stay
    # positive, as do their duals, force and rest = price - force. The product of each with its dual
    # is driven to 0.
    spare, shortfall, force, rest, weight = by_row[0], by_row[1], by_row[2], by_row[3], by_row[4]
    spare_step, shortfall_step, force_step = by_row[5], by_row[6], by_row[7]
    spare_aim, shortfall_aim, missing, work = by_row[8], by_row[9], by_row[10], by_row[11]
    residual, step, border, solved = by_unknown[0], by_unknown[1], by_unknown[2], by_unknown[3]
    centre = first_gap / count
    for i in range(U(count)):
        spare[i] = max(-rows[i, NEEDED], _FIRST_SPARE)
        force[i] = min(centre / spare[i], rows[i, PRICE] / 2)
        rest[i] = rows[i, PRICE] - force[i]
        shortfall[i] = centre / rest[i]
        missing[i] = rows[i, NEEDED] + spare[i] - shortfall[i]
    _transposed_times(layout, rows, force, slope, -1.0, residual)
    unmet = unbalanced = 1.0  # the shares of `missing` and of the first residual that are left

    for _ in range(steps):
        gap = _dot(spare, force, count) + _dot(shortfall, rest, count)
        if gap < _GAP and unbalanced < 1e-3 and unmet < 1e-4:
            return True
        for i in range(U(count)):
            weight[i] = force[i] * rest[i] / (spare[i] * rest[i] + shortfall[i] * force[i])
            work[i], spare_aim[i], shortfall_aim[i] = weight[i] * rows[i, LAST], -spare[i], -shortfall[i]
        _factorise(layout, rows, weight, hessian, band)
        _transposed_times(layout, rows, work, residual, 0.0, border)
        for i in range(U(size + 1)):
            solved[i] = border[i]
        _substitute(band, width, solved)
        corner = max(border[size] - _dot(border, solved, size), 1e-14 * border[size])

        for correcting in range(2):
            for i in range(U(count)):
                force_step[i] = weight[i] * (spare_aim[i] - shortfall_aim[i] + unmet * missing[i])
            _transposed_times(layout, rows, force_step, residual, 1.0, step)
            last = (step[size] - _dot(solved, step, size)) / corner
            _substitute(band, width, step)
            _add(step, -last, solved)
            step[size] = last
            _times(layout, rows, step, work)
            for i in range(U(count)):
                change = force_step[i] = force_step[i] - weight[i] * work[i]
                spare_step[i] = spare_aim[i] - spare[i] / force[i] * change
                shortfall_step[i] = shortfall_aim[i] + shortfall[i] / rest[i] * change
            primal = _longest(spare, spare_step, shortfall, shortfall_step, 1.0)
            dual = _longest(force, force_step, rest, force_step, -1.0)
            if not correcting:
                reached = 0.0
                for i in range(U(count)):
                    one = (spare[i] + primal * spare_step[i]) * (force[i] + dual * force_step[i])
                    reached += one + (shortfall[i] + primal * shortfall_step[i]) * (
                        rest[i] - dual * force_step[i]
                    )
                centre = min(reached / gap, 1.0) ** 3 * gap / (2 * count)
                for i in range(U(count)):
                    spare_aim[i] += (centre - spare_step[i] * force_step[i]) / force[i]
                    shortfall_aim[i] += (centre + shortfall_step[i] * force_step[i]) / rest[i]
        _add(x, primal, step)
        _add(spare, primal, spare_step)
        _add(shortfall, primal, shortfall_step)
        _add(force, dual, force_step)
        _add(rest, -dual, force_step)
        unmet, unbalanced = unmet * (1 - primal), unbalanced * (1 - dual)
        _add(residual, -dual, residual)
        for row in range(size):
            residual[row] += (dual - primal) * hessian[row, 0] * step[row]
            for k in range(1, min(width, size - row)):
                if hessian[row, k]:
                    residual[row] += (dual - primal) * hessian[row, k] * step[row + k]
                    residual[row + k] += (dual - primal) * hessian[row, k] * step[row]
    return False
