"""The effort that a model expects along a conditioned recording, filtered as the logged effort was."""

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.control.asking import asking_for
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.conditioning import Conditioned


def expected_efforts(model: Model, signals: Conditioned) -> Array:
    """(M, n). In a joint at rest, friction takes whatever value within its range fits the log best."""
    drives, states = model.drives, (signals.q, signals.qd, signals.qdd)
    rigid = model.inverse_dynamics(*states)
    bound = drives.coulomb + drives.joint_coulomb + drives.load_friction * np.abs(rigid)
    to_ask = asking_for(drives)
    excess = np.nan_to_num(drives.torque_scale * (signals.effort - to_ask(rigid)))
    friction = np.where(signals.still, excess.clip(-bound, bound), model.friction_torques(*states))
    return to_ask(rigid + signals.smooth(friction))
