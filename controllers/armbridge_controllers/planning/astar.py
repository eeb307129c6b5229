"""A* (Hart, Nilsson and Raphael, 1968) over the free cells of a grid, with a cost in seconds.

Joints move at once, so a step takes as long as its slowest joint needs at full speed. That leaves many
routes equally quick, and a small share of the step's length picks the straightest of them.
"""

import heapq
from itertools import product
from math import sqrt

import numpy as np

from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_controllers.compiled import compiled
from armbridge_controllers.planning.grid import MOST_JOINTS, Grid

_LENGTH_SHARE = 0.05


def quickest_cells(grid: Grid, start: Indices, goal: Indices, velocity: Array) -> Indices | None:
    """The cells (N, n) from `start` to `goal`, or None if they are not connected.

    Each shares at least a corner with the next. The line between their centres passes through that
    corner, so it lies wholly in the two cells.
    """
    n = grid.free.ndim
    spare = (0, MOST_JOINTS - n)
    # A border of blocked cells spares the search its bounds checks.
    free = np.pad(grid.free.reshape(grid.free.shape + (1,) * spare[1]), 1)
    strides = np.array([free.shape[1] * free.shape[2], free.shape[2], 1])
    moves = np.pad(np.array([move for move in product((-1, 0, 1), repeat=n) if any(move)]), ((0, 0), spare))
    seconds = np.pad(grid.cell / velocity, spare)
    first, last = (int((np.pad(end, spare) + 1) @ strides) for end in (start, goal))
    costs = np.array([_cost(*move) for move in moves * seconds])
    parents = np.full(free.size, -1)
    _search(free.ravel(), strides, seconds, moves @ strides, costs, first, last, parents)
    if parents[last] < 0:
        return None
    cells = [last]
    while cells[-1] != first:
        cells.append(parents[cells[-1]])
    return np.column_stack(np.unravel_index(cells[::-1], free.shape))[:, :n] - 1


@compiled
def _cost(a: float, b: float, c: float) -> float:
    """Of a step for which the three joints need these times."""
    return max(abs(a), abs(b), abs(c)) + _LENGTH_SHARE * sqrt(a * a + b * b + c * c)


@compiled
def _search(
    free: Mask,
    strides: Indices,
    seconds: Array,
    offsets: Indices,
    costs: Array,
    start: int,
    goal: int,
    parents: Indices,
) -> None:
    """Fills in the parent of each cell that it reaches. Cells are numbered as in the flattened grid."""
    best = np.full(len(free), np.inf)
    best[start], parents[start] = 0.0, start
    frontier = [(0.0, 0.0, start)]
    while frontier:
        _, cost, cell = heapq.heappop(frontier)
        if cell == goal:
            return
        if cost > best[cell]:
            continue
        for move in range(len(offsets)):
            neighbour, total = cell + offsets[move], cost + costs[move]
            if free[neighbour] and total < best[neighbour] - 1e-12:
                best[neighbour], parents[neighbour] = total, cell
                left = _cost(
                    (neighbour // strides[0] - goal // strides[0]) * seconds[0],
                    (neighbour % strides[0] // strides[1] - goal % strides[0] // strides[1]) * seconds[1],
                    (neighbour % strides[1] - goal % strides[1]) * seconds[2],
                )
                heapq.heappush(frontier, (total + left, total, neighbour))
