"""Whether one torque is another with its peaks cut off."""

import numpy as np

from armbridge_controllers.arrays import Array


def clipped_level(given: Array, asked: Array, fewest: int) -> float | None:
    """The level at which `given` (N,) stays while `asked` goes beyond it, for at least `fewest` rows."""
    known = np.isfinite(given + asked)
    given, asked = given[known], asked[known]
    if len(given) < 4 * fewest:
        return None
    top = np.partition(np.abs(given), -fewest)[-fewest]
    beyond, within = np.abs(asked) > 1.1 * top, np.abs(np.abs(asked) - 0.6 * top) < 0.3 * top
    if min(beyond.sum(), within.sum()) < fewest:
        return None
    held = given[beyond] * np.sign(asked[beyond])
    level = float(np.median(held))
    flat = level > 0 and np.median(np.abs(held - level)) < 0.05 * level
    # A wrong gain, a wrong model or a delay also gives less than is asked, but does so at every level.
    misfit = np.abs(given - asked)
    faithful = np.percentile(misfit[within], 75) < min(0.15 * level, np.median(misfit[beyond]) / 2)
    return level if flat and faithful else None
