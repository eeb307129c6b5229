"""Takes the needless corners out of a path."""

from collections.abc import Callable

import numpy as np

from armbridge_controllers.arrays import Array

LineTest = Callable[[Array, Array], bool]


def shortened(path: Array, line_is_clear: LineTest) -> Array:
    """Those of the poses (N, n) that are needed: from each, it goes straight to a far one in sight."""
    kept = [0]
    while kept[-1] < len(path) - 1:
        seen, hidden, probe = kept[-1] + 1, len(path), len(path) - 1
        while hidden - seen > 1:
            if line_is_clear(path[kept[-1]], path[probe]):
                seen = probe
            else:
                hidden = probe
            probe = (seen + hidden) // 2
        kept.append(seen)
    return path[kept]


def tightened(path: Array, line_is_clear: LineTest, velocity: Array) -> Array:
    """The path with each corner drawn towards the line between its neighbours, one joint at a time."""
    path = path.copy()
    for corner in range(1, len(path) - 1):
        before, after = path[corner - 1], path[corner + 1]
        first, second = travel_times(path[corner - 1 : corner + 2], velocity)
        on_line = before + (after - before) * first / (first + second)
        for joint in np.argsort(-np.abs(on_line - path[corner]) / velocity):
            for share in (1.0, 0.5):
                moved = path[corner].copy()
                moved[joint] += share * (on_line[joint] - moved[joint])
                if line_is_clear(before, moved) and line_is_clear(moved, after):
                    path[corner] = moved
                    break
    return shortened(path, line_is_clear)


def travel_times(path: Array, velocity: Array) -> Array:
    """Seconds (N - 1,) that each line of a path takes at full speed."""
    return np.asarray(np.max(np.abs(np.diff(path, axis=0)) / velocity, axis=1))
