"""A joint's direction in words, for someone who has no picture of the URDF.

URDFs differ in which axis an arm faces along, so forwards is the way that the hand lies from the base.
"""

import numpy as np

from armbridge.arm.arm import Arm
from armbridge_controllers.arrays import Array

_WAYS = (("forwards", "backwards"), ("to the arm's left", "to the arm's right"), ("up", "down"))
_SIDES = ("the front", "the arm's left", "above")
_LEAST_LEVER = 0.03
_UP = np.array([0.0, 0.0, 1.0])


def describe_front(arm: Arm, q: Array) -> str:
    way = (
        "along the URDF's x axis"
        if _reach(arm, q) is None
        else "from the base towards the hand, in this pose"
    )
    return f"Forwards will mean {way}."


def describe_move(arm: Arm, q: Array, index: int, amount: float) -> str:
    """How to move joint `index` from the pose `q` by `amount`, in rad or m and with its sign."""
    joint, reach = arm.description.independent[index], _reach(arm, q)
    front = np.array([1.0, 0.0, 0.0]) if reach is None else reach
    to_arms_axes = np.sign(amount) * np.array([front, np.cross(_UP, front), _UP])
    axis = to_arms_axes @ arm.model.link_pose(q, joint.child)[:3, :3] @ joint.axis
    if joint.kind == "prismatic":
        return (
            f"slide {joint.name} about {abs(amount) * 1000:.0f} mm, so that {joint.child} goes {_way(axis)}"
        )
    nearest = int(np.argmax(np.abs(axis)))
    sense = "anticlockwise" if axis[nearest] > 0 else "clockwise"
    degrees = np.degrees(abs(amount))
    words = f"turn {joint.name} about {degrees:.0f} degrees {sense} as seen from {_SIDES[nearest]}"
    hand_goes = to_arms_axes @ arm.model.jacobian(q)[:3, index]
    if np.linalg.norm(hand_goes) > _LEAST_LEVER:
        words += f", so that the hand goes {_way(hand_goes)}"
    return words


def _reach(arm: Arm, q: Array) -> Array | None:
    """The level unit vector from the first joint to the hand; None if the one is above the other."""
    base = arm.model.link_pose(q, arm.description.independent[0].child)
    reach = (arm.model.link_pose(q)[:3, 3] - base[:3, 3]) * (1 - _UP)
    length = np.linalg.norm(reach)
    return reach / length if length > 2 * _LEAST_LEVER else None


def _way(vector: Array) -> str:
    nearest = int(np.argmax(np.abs(vector)))
    return _WAYS[nearest][bool(vector[nearest] < 0)]
