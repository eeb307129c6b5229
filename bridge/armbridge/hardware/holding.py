"""Gains with which the servos can hold an arm by themselves."""

import numpy as np

from armbridge.config.arm import Arm
from armbridge_controllers.arrays import Array

_FULL_EFFORT_ERROR = {"rad": 0.1, "m": 0.02}
# In rad/s. Both are far inside what a drive's own loop, at 1 kHz or more, keeps stable.
_HIGHEST_FREQUENCY, _HIGHEST_DAMPING_RATE = 100.0, 200.0
_LEAST_INERTIA = 1e-6


def holding_gains(arm: Arm, q: Array) -> tuple[Array, Array]:
    """kp and kd (n,) in motor units: as stiff as the effort limit makes useful, and critically damped.

    What bounds them is the inertia that a motor feels when all the others give way, 1 / (M^-1)_ii.
    """
    inverse, gear = np.linalg.inv(arm.gears), np.diag(arm.gears)
    mass = inverse.T @ (arm.model.mass_matrix(q) + _LEAST_INERTIA * np.eye(len(q))) @ inverse
    least_inertia = 1 / np.abs(np.diag(np.linalg.inv(mass)))
    errors = np.array([_FULL_EFFORT_ERROR[joint.unit] for joint in arm.description.independent])
    kp = np.minimum(arm.limits.effort / errors / gear**2, least_inertia * _HIGHEST_FREQUENCY**2)
    kd = np.minimum(2 * np.sqrt(kp * np.abs(np.diag(mass))), least_inertia * _HIGHEST_DAMPING_RATE)
    return kp, kd
