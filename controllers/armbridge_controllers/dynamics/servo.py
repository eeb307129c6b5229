"""A position servo's own loop, as prediction, fitting, the simulator and the emulators all take it.

A goal acts `delay` seconds after it is sent. The servo's setpoint then ramps to it, as quickly as it can
within `speed` and `acceleration` and still stop there. With e the setpoint less the position, and v the
joint's speed, the motor is asked for

    effort = stiffness * deadzone(e, play) + derivative * (setpoint's speed - v) - damping * v

and gives that within `[-limit, limit] - droop * v`, its torque-speed line. `Drives` does the rest: the
rotor's inertia, and friction that sticks and grows with the load.
"""

from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.compiled import compiled, tight

ROWS = ("stiffness", "damping", "derivative", "limit", "droop", "speed", "acceleration", "play")
STIFFNESS, DAMPING, DERIVATIVE, LIMIT, DROOP, SPEED, ACCELERATION, PLAY = range(len(ROWS))

# Stands for no limit in compiled code, where an infinite one would give inf - inf.
UNLIMITED = 1e9
_STEP, _LONGEST_HOLD = 0.001, 5.0  # seconds; a ramp has arrived by the second


@dataclass(frozen=True, eq=False)
class Servos:
    """The loops of n joints, each array (n,) in SI units at the joint.

    `stiffness` and `damping` are NaN if unknown. `limit`, `speed` and `acceleration` are inf if there is
    none. `limit` and `delay` hold for a drive that takes torque too.
    """

    stiffness: Array
    damping: Array
    derivative: Array
    limit: Array
    droop: Array
    speed: Array
    acceleration: Array
    play: Array
    delay: float = 0.0

    @classmethod
    def unknown(cls, joints: int) -> "Servos":
        nan, zero, none = (np.full(joints, each) for each in (np.nan, 0.0, np.inf))
        return cls(nan, nan, zero, none, zero, none, none, zero)

    def table(self) -> Array:
        """(8, n), with the rows of ROWS, for compiled code. What is unknown is 0."""
        return np.nan_to_num([getattr(self, name) for name in ROWS], posinf=UNLIMITED)


@tight
def ramp(
    setpoint: float, rate: float, goal: float, speed: float, acceleration: float, dt: float
) -> tuple[float, float]:
    """The setpoint and its rate after `dt`."""
    distance, change = abs(goal - setpoint), acceleration * dt
    # The root of `distance = v dt + v^2 / (2 acceleration)`: after this step it can just stop at the goal.
    braking = 2 * acceleration * distance / (sqrt(2 * acceleration * distance + change * change) + change)
    wanted = min(speed, braking)
    rate += min(max((wanted if goal > setpoint else -wanted) - rate, -change), change)
    return setpoint + rate * dt, rate


@tight
def deadzone(error: float, play: float) -> float:
    """The part of an error that the loop acts on. `play` is the whole width of the dead zone."""
    return error - min(max(error, -play / 2), play / 2)


@compiled
def setpoints(t: Array, goals: Array, speed: float, acceleration: float) -> tuple[Array, Array]:
    """One ramp's mean setpoint and rate (N,) while each of `goals` holds. It starts anew after a NaN."""
    means, rates = goals.copy(), np.zeros(len(t))
    setpoint, rate = np.nan, 0.0
    for k in range(len(t) - 1):
        seconds = min(t[k + 1] - t[k], _LONGEST_HOLD)
        if np.isnan(setpoint + goals[k] + t[k] + t[k + 1]):
            setpoint, rate = goals[k], 0.0
        elif seconds > 0:
            steps, start, total = ceil(seconds / _STEP), setpoint, 0.0
            for _ in range(steps):
                setpoint, rate = ramp(setpoint, rate, goals[k], speed, acceleration, seconds / steps)
                total += setpoint
            means[k], rates[k] = total / steps, (setpoint - start) / seconds
    return means, rates
