"""Finds where a curve comes near to anything, for the smoothing to keep it clear there."""

from numba import types

from armbridge_controllers.arrays import Array, Indices
from armbridge_controllers.dynamics.kernels.access import joint_count
from armbridge_controllers.dynamics.kernels.compiling import TABLE
from armbridge_controllers.dynamics.kernels.lanes import Pointer, stack
from armbridge_controllers.kinematics.compiling import INDICES, MATRIX, VECTOR, cell, kernel, subroutine
from armbridge_controllers.planning.kernels.distances import (
    closest,
    differentiate,
    place,
    place_fixed,
)
from armbridge_controllers.planning.kernels.tables import IDENTITY, LEVERS, TABLES, Tables

# Columns of a near miss: its place on the curve, the distance beyond the clearance, the most of that which
# can be had so near to an end of the curve, then the distance's gradient (n).
PLACE, SPARE, ALLOWED, GRADIENT = range(4)

_LEAVING_SLOPE = 0.02  # m that a distance is asked to grow by, per m that the bodies may travel from an end
_ALONGSIDE = 0.1  # the most that a distance changes, per m that the bodies may travel


@subroutine
def _locate(breaks: Array, terms: Array, u: float, n: int, q: Pointer) -> None:
    piece = 0
    while piece + 1 < len(breaks) and breaks[piece + 1] <= u:
        piece += 1
    t = u - breaks[piece]
    for j in range(n):
        q[j] = 0.0
        for k in range(3, -1, -1):
            q[j] = q[j] * t + cell(terms, piece, k * n + j)


@subroutine
def _travel(pairs: Array, pair: int, n: int, q: Pointer, poses: Array, sample: int) -> float:
    total = 0.0
    for j in range(n):
        total += cell(pairs, pair, LEVERS + j) * abs(q[j] - cell(poses, sample, j))
    return total


@kernel(TABLES, VECTOR, VECTOR, MATRIX, MATRIX, MATRIX, types.float64, types.float64, TABLE, INDICES)
def near_misses(
    tables: Tables,
    clearances: Array,
    breaks: Array,
    terms: Array,
    poses: Array,
    spare: Array,
    horizon: float,
    margin: float,
    out: Array,
    count: Indices,
) -> bool:
    """Fills `count[0]` rows of `out`, and returns False if it needs more.

    The curve runs from 0 to 1. `poses` (M, n) are even samples of it, and `spare` (M, P) their distances
    beyond the clearances, up to `horizon`. A pair is listed where it is nearest, is inside `margin`, or runs
    alongside. Where it closes in or draws away, a demand would only stop poses from sliding along the path.
    """
    n, last = joint_count(tables.bodies), len(poses) - 1
    frames, q, gradient = (
        stack(IDENTITY, len(tables.solids) + len(tables.bodies)),
        stack(0.0, n),
        stack(0.0, n),
    )
    place_fixed(tables.solids, frames)
    for sample in range(last + 1):
        before, after, placed = max(sample - 1, 0), min(sample + 1, last), -1.0
        for pair in range(len(clearances)):
            least = cell(spare, sample, pair)
            if least > horizon - 1e-9:
                continue
            at, early, late = sample / last, cell(spare, before, pair), cell(spare, after, pair)
            for j in range(n):
                q[j] = cell(poses, sample, j)
            back = _travel(tables.pairs, pair, n, q, poses, before)
            ahead = _travel(tables.pairs, pair, n, q, poses, after)
            dip = least <= min(early, late) + 1e-9
            if not (dip or least < margin or abs(late - early) < _ALONGSIDE * (back + ahead)):
                continue
            # A dip is closed in on, until a body moves by less than the margin from one try to the next.
            tried = centre = at
            step, unseen, tries = 1 / last, max(back, ahead) if dip else 0.0, 0
            while True:
                if tried != placed:
                    _locate(breaks, terms, tried, n, q)
                    place(tables.bodies, tables.solids, q, frames)
                    placed = tried
                gap, point, normal = closest(tables, frames, pair, clearances[pair] + 2 * horizon, True)
                if not tries or gap - clearances[pair] < least:
                    at, least = tried, gap - clearances[pair]
                    differentiate(tables, frames, pair, point, normal, gradient)
                if tries % 2:
                    tried = min(centre + step, 1.0)
                elif unseen > 2 * margin and least < unseen / 2 + margin:
                    centre, step, unseen = at, step / 2, unseen / 2
                    tried = max(centre - step, 0.0)
                else:
                    break
                tries += 1
            if 0 < at < 1:
                if count[0] == len(out):
                    return False
                row = out[count[0]]
                count[0] += 1
                _locate(breaks, terms, at, n, q)
                leaving = cell(spare, 0, pair) + _LEAVING_SLOPE * _travel(tables.pairs, pair, n, q, poses, 0)
                arriving = cell(spare, last, pair) + _LEAVING_SLOPE * _travel(
                    tables.pairs, pair, n, q, poses, last
                )
                row[PLACE], row[SPARE], row[ALLOWED] = at, least, min(leaving, arriving)
                for j in range(n):
                    row[GRADIENT + j] = gradient[j]
    return True
