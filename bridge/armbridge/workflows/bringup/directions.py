"""A pose, and a joint's direction, in words, for someone who has no picture of the URDF.

URDFs differ in which axis an arm faces along, so forwards is the way that the hand lies from the base.
"""

import numpy as np

from armbridge.config.arm import Arm
from armbridge_controllers.arrays import Array

_WAYS = (("forwards", "backwards"), ("to the arm's left", "to the arm's right"), ("up", "down"))
_SIDES = ("the front", "the arm's left", "above")
_LEAST_LEVER = 0.03
_NEAR_AXIS = 0.94  # the cosine of 20 degrees
_UP = np.array([0.0, 0.0, 1.0])


def describe_shape(arm: Arm, q: Array) -> str:
    """Where each joint, and then the hand, lies from the one before, in lines."""
    way = (
        "along the URDF's x axis"
        if _reach(arm, q) is None
        else "from the base towards the hand, in this pose"
    )
    (name, link), *others = [(each.name, each.child) for each in arm.description.independent]
    axes, lines = _arms_axes(arm, q), [f"Forwards will mean {way}."]
    for next_name, next_link in [*others, ("the hand", arm.model.tool)]:
        step = axes @ (arm.model.link_pose(q, next_link) - arm.model.link_pose(q, link))[:3, 3]
        if np.linalg.norm(step) > _LEAST_LEVER:
            parts = sorted(np.diag(step), key=lambda part: -abs(part.sum()))
            words = (f"{abs(mm):.0f} mm {_way(part)}" for part in parts if abs(mm := 1000 * part.sum()) > 2)
            lines.append(f"  From {name} to {next_name}: {', '.join(words)}.")
            name, link = next_name, next_link
    return "\n".join(lines)


def describe_move(arm: Arm, q: Array, index: int, amount: float) -> str:
    """How to move joint `index` from the pose `q` by `amount`, in rad or m and with its sign."""
    joint, to_arms_axes = arm.description.independent[index], np.sign(amount) * _arms_axes(arm, q)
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


def _arms_axes(arm: Arm, q: Array) -> Array:
    """Rows for forwards, left and up."""
    front = np.array([1.0, 0.0, 0.0]) if (reach := _reach(arm, q)) is None else reach
    return np.array([front, np.cross(_UP, front), _UP])


def _reach(arm: Arm, q: Array) -> Array | None:
    """The level unit vector from the first joint to the hand; None if the one is above the other.

    An axis of the base is taken if it is near, as a person would for a hand that is a little to one side.
    """
    base = arm.model.link_pose(q, arm.description.independent[0].child)
    reach = (arm.model.link_pose(q)[:3, 3] - base[:3, 3]) * (1 - _UP)
    if (length := np.linalg.norm(reach)) <= 2 * _LEAST_LEVER:
        return None
    along = np.abs(reach) > _NEAR_AXIS * length
    return np.asarray(np.sign(reach) * along if along.any() else reach / length)


def _way(vector: Array) -> str:
    nearest = int(np.argmax(np.abs(vector)))
    return _WAYS[nearest][bool(vector[nearest] < 0)]
