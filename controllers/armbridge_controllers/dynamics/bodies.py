"""A description as rigid bodies: one for each moving joint, with the links fixed to it merged in."""

from dataclasses import dataclass

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.inertia import pseudo_inertia
from armbridge_urdf.description import Description

GROUND = -1

_TOOL_WORDS = {"tool", "tool0", "tcp", "ee", "eef", "effector", "grasp", "grasptarget"}
_OTHER_WORDS = {"camera", "optical", "imu", "sensor", "sc", "collision"}  # sensors, and collision shells
_FINGER_WORDS = {"finger", "gripper", "jaw"}


@dataclass(frozen=True, eq=False)
class Attachment:
    """A link rides on `body` (an index into `description.moving`, or GROUND) at `pose` (4, 4) in the
    frame of that joint's child link."""

    body: int
    pose: Array


def attachments(description: Description) -> dict[str, Attachment]:
    """By link name."""
    found = {description.root: Attachment(GROUND, np.eye(4))}
    bodies = {joint.name: index for index, joint in enumerate(description.moving)}
    for joint in description.joints:
        parent = found[joint.parent]
        if joint.kind == "fixed":
            found[joint.child] = Attachment(parent.body, parent.pose @ joint.origin)
        else:
            found[joint.child] = Attachment(bodies[joint.name], np.eye(4))
    return found


def body_inertias(description: Description) -> Array:
    """Pseudo-inertias (bodies, 4, 4), each in the frame of its joint's child link."""
    inertias = np.zeros((len(description.moving), 4, 4))
    for link, on in attachments(description).items():
        if on.body != GROUND:
            inertias[on.body] += on.pose @ pseudo_inertia(description.links[link].inertial) @ on.pose.T
    return inertias


def default_tool(description: Description) -> str:
    """The tip of the longest chain, before any fingers branch off.

    Fingers are two or more short chains that leave one body, or a last joint that is named as one. Of
    the links fixed to the last body, the tool is one named as such, or else the furthest down the tree,
    and of several such the furthest from the last joint.
    """
    attached = attachments(description)
    parents = [attached[joint.parent].body for joint in description.moving]
    height = dict.fromkeys([GROUND, *range(len(parents))], 0)
    for body in reversed(range(len(parents))):
        height[parents[body]] = max(height[parents[body]], height[body] + 1)

    body, depth = GROUND, 0
    while children := [child for child, parent in enumerate(parents) if parent == body]:
        jaw = height[body] == 1 and _words(description.moving[children[0]].name) & _FINGER_WORDS
        if (jaw or len(children) > 1) and height[body] <= min(3, depth):
            break
        body, depth = max(children, key=height.__getitem__), depth + 1

    steps = {description.root: 0}
    for joint in description.joints:
        steps[joint.child] = steps[joint.parent] + 1

    def rank(link: str) -> tuple[bool, bool, int, float]:
        words, distance = _words(link), round(float(np.linalg.norm(attached[link].pose[:3, 3])), 9)
        return not words & _OTHER_WORDS, bool(words & _TOOL_WORDS), steps[link], distance

    return max((link for link, on in attached.items() if on.body == body), key=rank)


def _words(name: str) -> set[str]:
    return set(name.lower().replace("/", "_").split("_"))
