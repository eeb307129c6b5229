"""What is known of an arm's servos, for predicting what its commands will do."""

from dataclasses import replace

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.limits import written_efforts
from armbridge_controllers.estimation.driving import Servos
from armbridge_controllers.estimation.following import Following

_STIFFEST = 2 * np.pi * 50.0
_LEAST_LAG = 0.002


def servos_of(arm: Arm) -> Servos:
    """From the arm file. An effort limit that was only guessed from the model is none."""
    stiffness = np.array([joint.servo_stiffness for joint in arm.joints], dtype=float)
    damping = np.array([joint.servo_damping for joint in arm.joints], dtype=float)
    limit = np.array([effort or np.inf for effort in written_efforts(arm.model, arm.joints)])
    return Servos(stiffness, damping, limit, arm.file.delay)


def with_fitted_loops(arm: Arm, servos: Servos, followings: dict[int, Following]) -> Servos:
    """With the loops that best match how these joints followed their targets."""
    stiffness, damping = servos.stiffness.copy(), servos.damping.copy()
    for j, following in followings.items():
        inertia = max(arm.model.mass_matrix(arm.home)[j, j], 1e-4)
        stiffness[j] = 1 / max(following.compliance, 1 / (inertia * _STIFFEST**2))
        damping[j] = stiffness[j] * max(following.lag + following.dead_time - servos.delay, _LEAST_LAG)
    return replace(servos, stiffness=stiffness, damping=damping)
