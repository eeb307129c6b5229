"""Rigid poses as (4, 4) matrices, and URDF's fixed-axis roll, pitch and yaw.

SciPy's rotations warn and round off near a pitch of 90 degrees, which many URDFs have.
"""

from collections.abc import Sequence
from math import atan2, cos, hypot, sin

import numpy as np

from armbridge_urdf.description import Array


def turn(axis: Sequence[float] | Array, angle: float) -> Array:
    """The rotation (3, 3) by `angle` about the unit vector `axis`."""
    x, y, z = axis
    cross = np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]])
    rotation: Array = np.eye(3) + sin(angle) * cross + (1 - cos(angle)) * cross @ cross
    return rotation


def pose(xyz: Sequence[float] | Array = (0, 0, 0), rpy: Sequence[float] | Array = (0, 0, 0)) -> Array:
    """The pose that URDF writes as `<origin xyz rpy>`: R = Rz(yaw) Ry(pitch) Rx(roll)."""
    matrix = np.eye(4)
    matrix[:3, :3] = turn((0, 0, 1), rpy[2]) @ turn((0, 1, 0), rpy[1]) @ turn((1, 0, 0), rpy[0])
    matrix[:3, 3] = xyz
    return matrix


def rpy_of(rotation: Array) -> tuple[float, float, float]:
    """Roll, pitch and yaw of a rotation or pose, exact at a pitch of 90 degrees too."""
    yaw = atan2(rotation[1, 0], rotation[0, 0])
    pitch = atan2(-rotation[2, 0], hypot(rotation[0, 0], rotation[1, 0]))
    # Near gimbal lock the yaw is noise, so the roll is taken from what that very yaw leaves over.
    rest = turn((0, 0, 1), -yaw) @ rotation[:3, :3]
    return atan2(-rest[1, 2], rest[1, 1]), pitch, yaw
