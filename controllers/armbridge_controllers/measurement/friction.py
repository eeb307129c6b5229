"""What opposes a joint at a steady speed, from passes each way over the same stretch."""

from collections.abc import Sequence
from math import nan

import numpy as np

from armbridge_controllers.arrays import Array, Indices, Mask

_STEADY = 0.01  # how near the target's speed is to a pass's, as a share of it
_SETTLING = 0.35  # the share of a pass that is left out while the loop catches up
_LEAST_ROWS = 5


def each_way(values: Array, q: Array, aim: Array, speeds: Sequence[float]) -> Array:
    """(len(speeds), 2): the mean of `values` (N,) on the way up, and on the way down, at each speed.

    `aim` is the target's velocity. Both means cover the same positions `q`, so all that depends on position,
    such as a weight that the model lacks, is the same in both. They are NaN if the joint did not get going.
    """
    means = np.full((len(speeds), 2), nan)
    for row, speed in enumerate(speeds):
        passes = [_longest_run(np.abs(aim - side * speed) < _STEADY * speed) for side in (1, -1)]
        passes = [rows[round(_SETTLING * len(rows)) :] for rows in passes]
        if min(map(len, passes)) < _LEAST_ROWS:
            continue
        low, high = max(q[rows].min() for rows in passes), min(q[rows].max() for rows in passes)
        passes = [rows[(low <= q[rows]) & (q[rows] <= high)] for rows in passes]
        if low < high and min(map(len, passes)) >= _LEAST_ROWS:
            means[row] = [values[rows].mean() for rows in passes]
    return means


def opposing(means: Array) -> Array:
    """The part of `each_way`'s means that turns round with the motion."""
    return np.asarray((means[:, 0] - means[:, 1]) / 2)


def line_through(speeds: Array, values: Array) -> tuple[float, float]:
    """The value at no speed, and the slope. Both are NaN with fewer than three values.

    A slower pass lasts longer, and counts for as much more.
    """
    known = np.isfinite(speeds * values) & (speeds > 0)
    if known.sum() < 3:
        return nan, nan
    slope, intercept = np.polyfit(speeds[known], values[known], 1, w=speeds[known] ** -0.5)
    return float(intercept), float(slope)


def _longest_run(mask: Mask) -> Indices:
    rows = np.flatnonzero(mask)
    return max(np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1), key=len)
