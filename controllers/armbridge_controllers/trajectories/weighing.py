"""The small lift that a load at the tool is weighed with."""

from math import cos, pi, sin

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Target
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.trajectories.base import Limits

_PERIOD, _LIFTS = 1.5, 2
_SWING = {"rad": 0.06, "m": 0.01}  # more than the play in a gearbox
_SHORTEST_LEVER = 0.01  # m, or m a m


class WeighingLift:
    """Each joint that bears a load at the tool raises it a little and lets it down, twice.

    Over `window`, one whole period in s, friction has acted as long each way, so it cancels.
    """

    duration = _LIFTS * _PERIOD
    window = 0.75 * _PERIOD, 1.75 * _PERIOD

    def __init__(self, model: Model, limits: Limits, start: Array) -> None:
        levers, self._start = model.jacobian(start)[2], start.copy()
        omega, swing = (
            2 * pi / _PERIOD,
            np.array([_SWING[joint.unit] for joint in model.description.independent]),
        )
        swing = np.minimum(swing, np.minimum(limits.velocity / omega, limits.acceleration / omega**2))
        up = np.sign(levers) * swing * (np.abs(levers) > _SHORTEST_LEVER)
        self._way = np.where((start + up < limits.lower) | (start + up > limits.upper), -up, up)

    def sample(self, t: float) -> Target:
        if t >= self.duration:
            return Target.at_rest(self._start)
        omega, half = 2 * pi / _PERIOD, self._way / 2
        wave, slope = cos(omega * t), sin(omega * t)
        return Target(self._start + (1 - wave) * half, omega * slope * half, omega**2 * wave * half)
