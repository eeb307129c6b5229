"""The effort that a model expects along a conditioned recording, filtered as the logged effort was."""

import numpy as np

from armbridge_controllers.analysis.conditioning import Conditioned
from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model


def expected_efforts(model: Model, signals: Conditioned) -> Array:
    """(M, n). In a joint at rest, friction takes whatever value within its range fits the log best."""
    drives, states = model.drives, (signals.q, signals.qd, signals.qdd)
    rigid = model.inverse_dynamics(*states)
    bound = drives.coulomb + drives.joint_coulomb + drives.load_friction * np.abs(rigid)
    excess = np.nan_to_num(drives.torque_scale * (signals.effort - drives.offset) - rigid)
    friction = np.where(signals.still, excess.clip(-bound, bound), model.friction_torques(*states))
    return np.asarray((rigid + signals.smooth(friction)) / drives.torque_scale + drives.offset)
