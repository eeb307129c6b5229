"""A joint's direction in words, for someone who has no picture of the URDF."""

import numpy as np

from armbridge.arm.arm import Arm
from armbridge_controllers.arrays import Array

_WAYS = (("forwards (+x)", "backwards (-x)"), ("left (+y)", "right (-y)"), ("up", "down"))
_SIDES = (("the front (+x)", "behind (-x)"), ("its left (+y)", "its right (-y)"), ("above", "below"))
_LEAST_LEVER = 0.03


def describe_move(arm: Arm, q: Array, index: int, amount: float) -> str:
    """How to move joint `index` from the pose `q` by `amount`, in rad or m and with its sign."""
    joint = arm.description.independent[index]
    frame = arm.model.link_pose(q, joint.child)
    axis = np.sign(amount) * frame[:3, :3] @ joint.axis
    if joint.kind == "prismatic":
        way = _word(_WAYS, axis)
        return f"slide {joint.name} about {abs(amount) * 1000:.0f} mm, so that {joint.child} goes {way}"
    sense = "anticlockwise" if axis[np.argmax(np.abs(axis))] > 0 else "clockwise"
    side = _word(_SIDES, np.abs(axis))
    words = f"turn {joint.name} about {np.degrees(abs(amount)):.0f} degrees {sense}, as seen from {side}"
    tool_goes = np.sign(amount) * arm.model.jacobian(q)[:3, index]
    if np.linalg.norm(tool_goes) > _LEAST_LEVER:
        words += f", so that the hand starts {_word(_WAYS, tool_goes)}"
    return words


def _word(words: tuple[tuple[str, str], ...], vector: Array) -> str:
    nearest = int(np.argmax(np.abs(vector)))
    return words[nearest][bool(vector[nearest] < 0)]
