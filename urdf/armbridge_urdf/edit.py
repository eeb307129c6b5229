"""Changed copies of a description: mounted, carrying a mass, or with joints locked."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

import numpy as np

from armbridge_urdf.description import Description, Inertial, Joint, Link
from armbridge_urdf.errors import refuse_unknown
from armbridge_urdf.frames import pose, turn


def mounted(description: Description, xyz: Sequence[float], rpy: Sequence[float]) -> Description:
    """The robot with its root link at this pose in a new, empty root."""
    if not any((*xyz, *rpy)):
        return description
    name = _unused("mounting", description)
    joint = Joint(name, "fixed", name, description.root, pose(xyz, rpy))
    links = {name: Link(name), **description.links}
    return replace(description, root=name, links=links, joints=(joint, *description.joints))


def with_point_mass(description: Description, link: str, mass: float, com: Sequence[float]) -> Description:
    """The robot with `mass` kg at `com` in the frame of `link`, on a new link named payload."""
    refuse_unknown("link", [link], description.links)
    name = _unused("payload", description)
    links = {**description.links, name: Link(name, Inertial(mass))}
    joints = list(description.joints)
    place = next((index + 1 for index, joint in enumerate(joints) if joint.child == link), 0)
    joints.insert(place, Joint(name, "fixed", link, name, pose(com)))
    return replace(description, links=links, joints=tuple(joints))


def locked(description: Description, positions: Mapping[str, float]) -> Description:
    """The robot with these independent joints, and those that mimic them, fixed at these positions."""
    refuse_unknown("joint", positions, description.joint_names)
    joints = []
    for joint in description.joints:
        if joint.name in positions:
            joint = frozen_at(joint, positions[joint.name])
        elif (mimic := joint.mimic) and mimic.leader in positions:
            joint = frozen_at(joint, mimic.multiplier * positions[mimic.leader] + mimic.offset)
        joints.append(joint)
    return replace(description, joints=tuple(joints))


def frozen_at(joint: Joint, position: float) -> Joint:
    """The fixed joint that holds the child where `joint` puts it at `position`."""
    motion = np.eye(4)
    if joint.kind == "prismatic":
        motion[:3, 3] = joint.axis * position
    else:
        motion[:3, :3] = turn(joint.axis, position)
    return Joint(joint.name, "fixed", joint.parent, joint.child, joint.origin @ motion)


def _unused(name: str, description: Description) -> str:
    taken: Container[str] = {*description.links, *(joint.name for joint in description.joints)}
    while name in taken:
        name += "_"
    return name
