"""Straight moves in joint space: from rest to rest, from moving to rest, and none at all."""

from typing import Any

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Target
from armbridge_controllers.trajectories.base import Limits

# The largest first and second derivatives of `smooth_step`.
PEAK_SLOPE, PEAK_CURVATURE = 1.875, 5.7735
_SHORTEST = 0.2  # s, so that a tiny move is no step


def minimum_jerk(u: Any) -> tuple[Any, Any, Any]:
    """The rise from 0 to 1 as `u`, a number or an array, does; and its first two derivatives.

    It is the quintic of Flash and Hogan (1985).
    """
    return u**3 * (10 - 15 * u + 6 * u * u), 30 * (u * (1 - u)) ** 2, 60 * u * (1 - u) * (1 - 2 * u)


def smooth_step(u: float) -> tuple[float, float, float]:
    """`minimum_jerk`, at rest before 0 and after 1."""
    return minimum_jerk(min(max(u, 0.0), 1.0))


class Hold:
    """Stays at `pose`."""

    duration = 0.0

    def __init__(self, pose: Array) -> None:
        self._pose = pose

    def sample(self, t: float) -> Target:
        return Target.at_rest(self._pose)


class Glide:
    """A minimum-jerk move that uses the share `speed` of the velocity and acceleration limits."""

    def __init__(self, start: Array, goal: Array, limits: Limits, speed: float = 0.5) -> None:
        self._start, self._way = np.array(start, dtype=float), np.subtract(goal, start)
        by_velocity = PEAK_SLOPE * np.abs(self._way) / (speed * limits.velocity)
        by_acceleration = np.sqrt(PEAK_CURVATURE * np.abs(self._way) / (speed * limits.acceleration))
        self.duration = max(float(by_velocity.max()), float(by_acceleration.max()), _SHORTEST)

    def sample(self, t: float) -> Target:
        rise, slope, curvature = smooth_step(t / self.duration)
        way, seconds = self._way, self.duration
        return Target(self._start + rise * way, slope / seconds * way, curvature / seconds**2 * way)


class Brake:
    """Slows evenly from `qd` to rest within `longest` seconds, and sooner if a limit is nearer."""

    def __init__(self, q: Array, qd: Array, limits: Limits, longest: float = 0.15) -> None:
        self._q, self._qd = q.copy(), qd.copy()
        room = np.maximum(np.where(qd > 0, limits.upper - q, q - limits.lower), 0.0)
        common = min(float((np.abs(qd) / limits.acceleration).max()), longest)
        self._seconds = np.maximum(np.minimum(common, 2 * room / np.maximum(np.abs(qd), 1e-9)), 1e-9)
        self.duration = common

    def sample(self, t: float) -> Target:
        u = np.minimum(t / self._seconds, 1.0)
        slowing = np.where((u < 1) & (self._seconds > 0.01), -self._qd / self._seconds, 0.0)
        return Target(self._q + self._qd * self._seconds * u * (1 - u / 2), self._qd * (1 - u), slowing)
