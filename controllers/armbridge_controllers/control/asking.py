"""What to ask of imperfect drives so that the joints get the torque that is meant."""

from collections.abc import Callable

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.drives import Drives


def asking_for(drives: Drives) -> Callable[[Array], Array]:
    """The function from delivered joint torques (..., n) to those to ask for, undoing scale and offset."""
    if (drives.torque_scale == 1).all() and not drives.offset.any():
        return lambda delivered: delivered
    to_joints = drives.coupling.T
    scale, offset = (to_joints / drives.torque_scale) @ np.linalg.inv(to_joints), to_joints @ drives.offset
    return lambda delivered: delivered @ scale.T + offset


def delivered_by(drives: Drives) -> Callable[[Array], Array]:
    """The function from the efforts that the drives report (..., n) to the torques that the joints get."""
    scale, offset = calibration(drives)
    return lambda reported: (reported - offset) @ scale.T


def calibration(drives: Drives) -> tuple[Array, Array]:
    """In joint space, the scale (n, n) and the offset (n,) of `delivered = scale @ (reported - offset)`."""
    to_joints = drives.coupling.T
    return (to_joints * drives.torque_scale) @ np.linalg.inv(to_joints), to_joints @ drives.offset
