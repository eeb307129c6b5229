"""How the measured effort answers the command: `effort(t) = gain * command(t - delay) + constant`."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from armbridge_controllers.arrays import Array
from armbridge_controllers.estimation.diagnosis.evidence import LAGS, NO_LAG, Evidence

_DELAYS = np.linspace(LAGS[0], LAGS[-1], 1001)
_FEWEST_WINDOWS = 8

# A delay or a gain is believed if it cuts the variance left by this factor.
_CONVINCING = 3.0
# A delay fits as well as the best if it leaves no more than this many times the variance.
_AS_WELL = 1.25
# A motion shows that there is no delay if this many of _DELAYS either way, 20 ms, would fit worse by that.
_NOTABLE_STEPS = 40


@dataclass(frozen=True, eq=False)
class Response:
    """Per joint, (n,). `delay` is NaN where the log cannot show it; `gain` is 1 unless clearly not.

    `direction` is the sign of the best gain however unclear, and 0 for a joint that lacks either signal.
    `likeliest` is the delay that fits best however unclear, and `doubt` how far from it one fits as well.
    """

    delay: Array
    gain: Array
    direction: Array
    likeliest: Array
    doubt: Array


def response(evidence: Evidence, floor: Array, period: float) -> Response:
    """`floor` (n,) is the least difference in torque that means anything."""
    delay, gain, direction = np.full(len(floor), np.nan), np.ones(len(floor)), np.zeros(len(floor))
    likeliest, doubt = np.full((2, len(floor)), np.nan)
    for j in range(len(floor)):
        effort, commands = evidence.effort[:, NO_LAG, j], evidence.command[:, :, j]
        rows = evidence.valid[:, j] & np.isfinite(effort + commands.sum(axis=1))
        if rows.sum() < _FEWEST_WINDOWS:
            continue
        effort = effort[rows] - effort[rows].mean()
        commands = CubicSpline(LAGS, commands[rows] - commands[rows].mean(axis=0), axis=1)(_DELAYS)
        ripple = period * np.sqrt(np.mean(evidence.ripple[rows, j].sum(axis=1) ** 2))
        gains = effort @ commands / (np.sum(commands**2, axis=0) + 1e-300)
        left = np.mean((effort[:, None] - gains * commands) ** 2, axis=0) + floor[j] ** 2
        best, prompt = int(np.argmin(left)), len(_DELAYS) // 2
        direction[j] = np.sign(gains[prompt])
        if effort.var() < _CONVINCING**2 * left[best]:
            continue
        likeliest[j], doubt[j] = _DELAYS[best], np.ptp(_DELAYS[left < _AS_WELL * left[best]]) / 2
        if left[prompt] > _CONVINCING * left[best]:
            delay[j] = _DELAYS[best]
        elif min(left[prompt - _NOTABLE_STEPS], left[prompt + _NOTABLE_STEPS]) > _CONVINCING * left[best]:
            delay[j], best = 0.0, prompt
        if np.mean((effort - commands[:, best]) ** 2) > _CONVINCING * left[best] + ripple**2:
            gain[j] = gains[best]
    return Response(delay, gain, direction, likeliest, doubt)
