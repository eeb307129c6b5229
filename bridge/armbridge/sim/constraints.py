"""One time step of a mechanism under bounded forces. It shares no code with the model's kernels.

Drives, friction, stops and contacts are all rows of one kind: a force f along a direction J, with

    f = clip(bias - gain * (J @ v_next), low, high)

A huge gain makes a rigid constraint. All rows are solved together against the full mass matrix, so
friction sticks and stiff drives are stable.
"""

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.compiled import compiled

BIAS, GAIN, LOW, HIGH, FORCE = range(5)
RIGID = 1e12

_MOST_SWEEPS = 300
_SETTLED = 1e-11


@compiled
def _invert(matrix: Array) -> None:
    """Gauss-Jordan in place. A mass matrix is positive definite, so it needs no pivoting."""
    size = len(matrix)
    for pivot in range(size):
        scale = 1.0 / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1.0
        for column in range(size):
            matrix[pivot, column] *= scale
        for row in range(size):
            if row != pivot:
                factor = matrix[row, pivot]
                matrix[row, pivot] = 0.0
                for column in range(size):
                    matrix[row, column] -= factor * matrix[pivot, column]


@compiled
def solve_step(mass: Array, force: Array, directions: Array, rows: Array, dt: float, v: Array) -> None:
    """Advances `v` (m,) by `dt` with projected Gauss-Seidel, and overwrites `mass` (m, m).

    `directions` is (r, m) and `rows` (5, r). Its FORCE row is both the first guess and the result.
    """
    count, size = directions.shape
    _invert(mass)
    response, mobility = np.zeros((count, size)), np.zeros(count)
    for i in range(size):
        for j in range(size):
            v[i] += dt * mass[i, j] * force[j]
    for row in range(count):
        if rows[LOW, row] == 0.0 and rows[HIGH, row] == 0.0:
            rows[FORCE, row] = 0.0
            continue
        for i in range(size):
            for j in range(size):
                response[row, i] += dt * mass[i, j] * directions[row, j]
            mobility[row] += directions[row, i] * response[row, i]
            v[i] += response[row, i] * rows[FORCE, row]
    for _ in range(_MOST_SWEEPS):
        largest = 0.0
        for row in range(count):
            if mobility[row] == 0.0:
                continue
            speed = -mobility[row] * rows[FORCE, row]
            for i in range(size):
                speed += directions[row, i] * v[i]
            wanted = (rows[BIAS, row] - rows[GAIN, row] * speed) / (1.0 + rows[GAIN, row] * mobility[row])
            change = min(max(wanted, rows[LOW, row]), rows[HIGH, row]) - rows[FORCE, row]
            rows[FORCE, row] += change
            for i in range(size):
                v[i] += response[row, i] * change
            largest = max(largest, abs(change) * mobility[row])
        if largest < _SETTLED:
            break
