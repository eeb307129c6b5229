"""The same path at another pace: all of it alike, or only where it asks too much of the arm."""

import numpy as np
from scipy import ndimage
from scipy.interpolate import CubicHermiteSpline

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.trajectories.base import Limits
from armbridge_controllers.trajectories.sampled import SampledMotion

# A plan runs at its limits, and differences of its table overshoot them by a little.
SLACK = 1.05

_STEP = 0.002  # s between the rows that are looked at
_CHANGE_SECONDS = 0.15  # of the motion's own time, on each side of a moment, over which the pace changes
_ROUNDS = 8


def demands(model: Model, limits: Limits, motion: SampledMotion) -> dict[str, Array]:
    """By kind of limit, how many times too fast (N, n) each joint is. The arm must be able to carry itself.

    At speed k, velocity goes as k; acceleration, and the torque beyond gravity's, go as k^2.
    """
    gravity = model.gravity_torques(motion.q)
    dynamic = model.inverse_dynamics(motion.q, motion.qd, motion.qdd) - gravity
    return {
        "velocity": np.abs(motion.qd) / limits.velocity,
        "acceleration": np.sqrt(np.abs(motion.qdd) / limits.acceleration),
        "effort": np.sqrt(np.abs(dynamic / (limits.effort - np.sign(dynamic) * gravity))),
    }


def at_speed(motion: SampledMotion, speed: float) -> SampledMotion:
    return SampledMotion(motion.t / speed, motion.q, motion.qd * speed, motion.qdd * speed**2)


def slowed_where_needed(model: Model, limits: Limits, motion: SampledMotion) -> SampledMotion:
    """Its clock is slowed smoothly about each moment that passes a limit. All joints keep one clock.

    A change of pace is itself an acceleration, so this is repeated. What is left then slows the whole.
    """
    s = np.linspace(0.0, motion.duration, max(round(motion.duration / _STEP), 8) + 1)
    velocity = CubicHermiteSpline(motion.t, motion.qd, motion.qdd)
    q, qd = CubicHermiteSpline(motion.t, motion.q, motion.qd)(s), velocity(s)
    qdd = np.column_stack([np.interp(s, motion.t, each) for each in motion.qdd.T])
    window = np.hanning(2 * round(_CHANGE_SECONDS / _STEP) + 1)
    stretch = np.zeros(len(s))  # the logarithm of dt/ds
    for _ in range(_ROUNDS):
        pace = np.exp(-stretch)[:, None]
        t = np.append(0.0, np.cumsum(1 / pace[1:] + 1 / pace[:-1]) * s[1] / 2)
        slowed = SampledMotion(t, q, qd * pace, (qdd - qd * np.gradient(stretch, s)[:, None]) * pace**2)
        demand = np.max([each.max(axis=1) for each in demands(model, limits, slowed).values()], axis=0)
        if demand.max() <= SLACK:
            return slowed
        excess = ndimage.maximum_filter1d(np.log(np.where(demand > SLACK, demand, 1.0)), len(window))
        stretch += ndimage.convolve1d(excess, window / window.sum(), mode="nearest")
    return at_speed(slowed, 1 / demand.max())
