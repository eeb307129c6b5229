"""A place for the tool."""

from dataclasses import dataclass
from math import cos, sin

from numpy.typing import ArrayLike

from armbridge_controllers.dynamics.batches import as_numbers
from armbridge_urdf.errors import InputError

_LARGEST = 1e6

Triple = tuple[float, float, float]


@dataclass(frozen=True, init=False)
class ToolPose:
    """The tool link's origin at `xyz`, in m in the world's frame.

    `rpy` turns it as in a URDF, `Rz(yaw) Ry(pitch) Rx(roll)`, in rad. Without it, any orientation will do.
    """

    xyz: Triple
    rpy: Triple | None

    def __init__(self, xyz: ArrayLike, rpy: ArrayLike | None = None) -> None:
        object.__setattr__(self, "xyz", _triple("xyz", xyz))
        object.__setattr__(self, "rpy", None if rpy is None else _triple("rpy", rpy))


def rotation_of(pose: ToolPose) -> tuple[Triple, Triple, Triple] | None:
    """The rows of the rotation matrix."""
    if pose.rpy is None:
        return None
    (sr, sp, sy), (cr, cp, cy) = map(sin, pose.rpy), map(cos, pose.rpy)
    return (
        (cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr),
        (sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr),
        (-sp, cp * sr, cp * cr),
    )


def _triple(name: str, values: ArrayLike) -> Triple:
    array = as_numbers(name, values)
    if array.shape == (3,):
        x, y, z = array.tolist()
        if abs(x) + abs(y) + abs(z) < _LARGEST:
            return x, y, z
    raise InputError(f"{name} is {values!r:.60}; a ToolPose needs three finite numbers, under {_LARGEST:g}")
