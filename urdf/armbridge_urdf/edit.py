"""Changed copies of a description: mounted, carrying a mass, or with joints locked."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

import numpy as np

from armbridge_urdf.description import Array, Description, Inertial, Joint, Link, Mimic
from armbridge_urdf.errors import refuse_unknown
from armbridge_urdf.frames import pose, turn

_MOUNTING = "mounting"


def mounted(description: Description, xyz: Sequence[float], rpy: Sequence[float]) -> Description:
    """The robot with its root link at this pose in a new, empty root."""
    if not any((*xyz, *rpy)):
        return description
    name = _unused(_MOUNTING, description)
    joint = Joint(name, "fixed", name, description.root, pose(xyz, rpy))
    links = {name: Link(name), **description.links}
    return replace(description, root=name, links=links, joints=(joint, *description.joints))


def mounting_of(description: Description) -> Array:
    """The pose (4, 4) that `mounted` gave the robot, or the identity."""
    for joint in description.joints[:1]:
        if joint.name == description.root and joint.name.rstrip("_") == _MOUNTING:
            return joint.origin
    return np.eye(4)


def with_point_mass(description: Description, link: str, mass: float, com: Sequence[float]) -> Description:
    """The robot with `mass` kg at `com` in the frame of `link`, on a new link named payload."""
    refuse_unknown("link", [link], description.links)
    name = _unused("payload", description)
    links = {**description.links, name: Link(name, Inertial(mass))}
    joints = list(description.joints)
    place = next((index + 1 for index, joint in enumerate(joints) if joint.child == link), 0)
    joints.insert(place, Joint(name, "fixed", link, name, pose(com)))
    return replace(description, links=links, joints=tuple(joints))


def with_masses(description: Description, masses: Mapping[str, float]) -> Description:
    """The robot with these links' masses in kg, and their inertias scaled alike."""
    refuse_unknown("link", masses, description.links)
    links = dict(description.links)
    for name, mass in masses.items():
        old = links[name].inertial
        scale = mass / old.mass if old.mass > 0 else 0.0
        links[name] = replace(links[name], inertial=replace(old, mass=mass, inertia=scale * old.inertia))
    return replace(description, links=links) if masses else description


def as_one_link(description: Description) -> Link:
    """All the links, with every joint at zero, as one rigid body in the root's frame."""
    frames = {description.root: np.eye(4)}
    for joint in description.joints:
        frames[joint.child] = frames[joint.parent] @ joint.origin
    parts = [(description.links[name], frame) for name, frame in frames.items()]
    masses = np.array([link.inertial.mass for link, _ in parts])
    centres = np.array([frame[:3, :3] @ link.inertial.com + frame[:3, 3] for link, frame in parts])
    com = masses @ centres / (masses.sum() or 1.0)
    inertia = np.zeros((3, 3))
    for (link, frame), mass, arm in zip(parts, masses, centres - com, strict=True):
        inertia += frame[:3, :3] @ link.inertial.inertia @ frame[:3, :3].T
        inertia += mass * (arm @ arm * np.eye(3) - np.outer(arm, arm))
    visuals, collisions = (
        tuple(
            replace(each, origin=frame @ each.origin) for link, frame in parts for each in getattr(link, key)
        )
        for key in ("visuals", "collisions")
    )
    return Link(description.root, Inertial(float(masses.sum()), com, inertia), visuals, collisions)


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


def mimicking(description: Description, mimics: Mapping[str, Mimic]) -> Description:
    """The robot with these independent joints following others, which stay independent."""
    leaders = [name for name in description.joint_names if name not in mimics]
    for name, mimic in mimics.items():
        refuse_unknown("driven joint", [mimic.leader], leaders, f"joints.{name}.mimic")
    joints = []
    for joint in description.joints:
        if joint.name in mimics:
            joint = replace(joint, mimic=mimics[joint.name])
        elif (own := joint.mimic) and (new := mimics.get(own.leader)):
            joint = replace(joint, mimic=own.through(new))
        joints.append(joint)
    return replace(description, joints=tuple(joints)) if mimics else description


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
