"""Whether one torque is another with its peaks cut off."""

import numpy as np

from armbridge_controllers.arrays import Array

# As shares of the highest torque given: above the first, more is asked; between the others, all is well.
_BEYOND, _WITHIN = 1.1, (0.3, 0.9)
# As shares of the level: how flat a clipped torque is, and how closely the rest follows what is asked.
_FLAT, _FAITHFUL = 0.05, 0.15


def clipped_level(given: Array, asked: Array, fewest: int) -> float | None:
    """The level at which `given` (N,) stays while `asked` goes beyond it, for at least `fewest` rows."""
    known = np.isfinite(given + asked)
    given, asked = given[known], asked[known]
    if len(given) < 4 * fewest:
        return None
    top = np.partition(np.abs(given), -fewest)[-fewest]
    size = np.abs(asked)
    beyond, within = size > _BEYOND * top, (size > _WITHIN[0] * top) & (size < _WITHIN[1] * top)
    if min(beyond.sum(), within.sum()) < fewest:
        return None
    held = given[beyond] * np.sign(asked[beyond])
    level = float(np.median(held))
    flat = level > 0 and np.median(np.abs(held - level)) < _FLAT * level
    # A wrong gain, a wrong model or a delay also gives less than is asked, but does so at every level.
    misfit = np.abs(given - asked)
    faithful = np.percentile(misfit[within], 75) < min(_FAITHFUL * level, np.median(misfit[beyond]) / 2)
    return level if flat and faithful else None
