"""Moving numbers between arrays and `Lanes`.

A block `(first, last)` names the states in the lanes: those from `first` on, repeating `last` if the
batch ends there. What is read or written also returns a *taint*: zero, or NaN if anything was not finite.
"""

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.kernels.algebra import Matrix, Vector
from armbridge_controllers.dynamics.kernels.compiling import inline
from armbridge_controllers.dynamics.kernels.lanes import WIDTH, Lanes, Pointer, get_lane, spread, with_lane
from armbridge_controllers.dynamics.table import JOINTS, MATRICES

Block = tuple[int, int]


@inline
def gather(values: Array, block: Block, stride: int, offset: int) -> Lanes:
    """`values[state * stride + offset]` for each state of the block."""
    x = spread(0.0)
    for lane in range(WIDTH):
        x = with_lane(x, values[np.uint64(min(block[0] + lane, block[1]) * stride + offset)], lane)
    return x


@inline
def scatter(x: Lanes, values: Array, block: Block, stride: int, offset: int) -> None:
    for lane in range(WIDTH):
        values[np.uint64(min(block[0] + lane, block[1]) * stride + offset)] = get_lane(x, lane)


@inline
def read(values: Array, block: Block, size: int, into: Pointer) -> Lanes:
    """From a flat array that has `size` numbers for each state."""
    taint = spread(0.0)
    for j in range(size):
        into[j] = gather(values, block, size, j)
        taint += 0.0 * into[j]
    return taint


@inline
def write(source: Pointer, values: Array, block: Block, size: int) -> Lanes:
    taint = spread(0.0)
    for j in range(size):
        scatter(source[j], values, block, size, j)
        taint += 0.0 * source[j]
    return taint


@inline
def all_zero(x: Lanes) -> bool:
    zero = True
    for lane in range(WIDTH):
        zero &= get_lane(x, lane) == 0.0
    return zero


@inline
def clear(values: Pointer, size: int) -> None:
    for j in range(size):
        values[j] = spread(0.0)


@inline
def cell(table: Array, row: int, column: int) -> float:
    """Unsigned indices spare the test for negative ones."""
    value: float = table[np.uint64(row), np.uint64(column)]
    return value


@inline
def joint_count(table: Array) -> int:
    return int(table[0, JOINTS])


@inline
def entry(table: Array, matrix: int, n: int, i: int, j: int) -> float:
    """Of one of the table's (n, n) matrices."""
    return cell(table, i, MATRICES + matrix * n + j)


@inline
def row_times(table: Array, matrix: int, n: int, i: int, x: Pointer) -> Lanes:
    """`(matrix @ x)[i]`."""
    total = spread(0.0)
    for j in range(n):
        total += entry(table, matrix, n, i, j) * x[j]
    return total


@inline
def vector_at(table: Array, row: int, column: int) -> Vector:
    x, y, z = cell(table, row, column), cell(table, row, column + 1), cell(table, row, column + 2)
    return spread(x), spread(y), spread(z)


@inline
def matrix_at(table: Array, row: int, column: int) -> Matrix:
    return vector_at(table, row, column), vector_at(table, row, column + 3), vector_at(table, row, column + 6)
