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


def travel_times(path: Array, velocity: Array) -> Array:
    """Seconds (N - 1,) that each line of a path takes at full speed."""
    return np.asarray(np.max(np.abs(np.diff(path, axis=0)) / velocity, axis=1))
