"""Every joint swings to and fro at a pace of its own: a motion to look at and to diagnose with."""

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Target
from armbridge_controllers.trajectories.base import Limits
from armbridge_controllers.trajectories.glide import PEAK_CURVATURE, PEAK_SLOPE, smooth_step
from armbridge_controllers.trajectories.room import IsFree
from armbridge_urdf.errors import InputError

_WIDEST = 0.6  # rad or m of amplitude
_SHARE_OF_LIMITS = 0.7
_GOLDEN = 0.6180339887  # spaces the frequencies so that no two joints stay in step
_CYCLE = 100.0  # s after which it repeats, so that one of any length can be checked
_RISE_SECONDS = 1.5
_SIZES = 0.7 ** np.arange(8)  # shares of the full sweep that are tried in turn
_LEANINGS = 32  # random choices of a side for each joint, tried at each size


class Sweep:
    """Starts and ends at rest at `start`, and keeps well within the limits.

    A joint whose `lean` (n,) is 1 or -1 swings to that side of the start alone, as far as its limits allow.
    """

    def __init__(
        self, start: Array, limits: Limits, seconds: float, size: float = 1.0, lean: Array | float = 0.0
    ) -> None:
        self.duration, self._start = seconds, start.copy()
        self._rise = min(seconds / 2, _RISE_SECONDS)
        hertz = 0.22 + 0.25 * (np.arange(1, len(start) + 1) * _GOLDEN % 1)
        self._omega = 2 * np.pi * np.round(hertz * _CYCLE) / _CYCLE
        amplitude = np.minimum(0.3 * (limits.upper - limits.lower), _WIDEST)
        shift = (
            np.clip(start + lean * amplitude, limits.lower + 1.2 * amplitude, limits.upper - 1.2 * amplitude)
            - start
        )
        reach, swing = np.abs(shift) + amplitude, amplitude * self._omega
        slope, curvature = PEAK_SLOPE / self._rise, PEAK_CURVATURE / self._rise**2
        speed = slope * reach + swing
        acceleration = curvature * reach + 2 * slope * swing + swing * self._omega
        strain = np.maximum(speed / limits.velocity, acceleration / limits.acceleration) / _SHARE_OF_LIMITS
        scale = size / np.maximum(strain, 1.0)
        self._shift, self._amplitude = scale * shift, scale * amplitude

    def sample(self, t: float) -> Target:
        rising = t < self.duration / 2
        envelope, slope, curvature = smooth_step((t if rising else self.duration - t) / self._rise)
        slope, curvature = (slope if rising else -slope) / self._rise, curvature / self._rise**2
        sine = self._amplitude * np.sin(self._omega * t)
        wave, wave_speed = self._shift + sine, self._amplitude * self._omega * np.cos(self._omega * t)
        return Target(
            self._start + envelope * wave,
            slope * wave + envelope * wave_speed,
            curvature * wave + 2 * slope * wave_speed - envelope * self._omega**2 * sine,
        )


def free_sweep(start: Array, limits: Limits, seconds: float, is_free: IsFree) -> Sweep:
    """The widest sweep that hits nothing: about the start if it can be, and else to one side of it."""
    leanings = np.random.default_rng(0).choice([-1.0, 1.0], (_LEANINGS, len(start)))
    leanings = np.vstack([np.zeros(len(start)), np.unique(leanings, axis=0)])
    for size in _SIZES:
        for lean in leanings:
            sweep = Sweep(start, limits, seconds, size, lean)
            if all(is_free(_poses(sweep, period)).all() for period in (0.25, 0.01)):
                return sweep
    raise InputError(
        "there is no room to sweep about this pose; give a --start that is further from obstacles"
    )


def _poses(sweep: Sweep, period: float) -> Array:
    """Those of its rise, one whole cycle and its fall."""
    times = np.arange(0, min(sweep.duration, _CYCLE + _RISE_SECONDS), period)
    ending = np.arange(max(times[-1], sweep.duration - _RISE_SECONDS), sweep.duration, period)
    return np.array([sweep.sample(t).q for t in (*times, *ending)])
