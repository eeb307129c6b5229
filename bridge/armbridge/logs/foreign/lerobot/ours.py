"""The units in which our export and our LeRobot plug-in give an arm: those of LeRobot's own robots.

A joint that turns is in degrees from the URDF's zero, and one that slides in mm. A gripper is 0 to 100 of its
range, and is closed at the limit that is nearer to zero.
"""

from math import pi

import numpy as np

from armbridge.config.arm import Arm
from armbridge.logs.foreign.lerobot.evidence import GRIPPER
from armbridge_controllers.arrays import Array

ROBOT_TYPE = "armbridge"

_SIZES = {"rad": pi / 180, "m": 0.001}


def units_of(arm: Arm) -> tuple[Array, Array]:
    """`gains` and `offsets` (n,), with `q = gains * value + offsets`."""
    gains = np.array([_SIZES[joint.unit] for joint in arm.description.independent])
    offsets, marked = np.zeros(arm.model.n), [joint.gripper for joint in arm.joints]
    for j in np.flatnonzero(
        marked if any(marked) else [bool(GRIPPER.search(name)) for name in arm.joint_names]
    ):
        closed, opened = sorted((arm.limits.lower[j], arm.limits.upper[j]), key=abs)
        if np.isfinite(opened) and opened != closed:
            gains[j], offsets[j] = (opened - closed) / 100, closed
    return gains, offsets
