"""URDF text to a Description. Touches no file, so a URDF taken from a log is safe to parse."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar
from xml.etree.ElementTree import Element

import numpy as np

from armbridge_urdf.description import Description, Flaw, Joint, Link
from armbridge_urdf.edit import frozen_at
from armbridge_urdf.elements import Colours, colour, read_joint, read_link
from armbridge_urdf.errors import InputError, unknown
from armbridge_urdf.safe_xml import parse_xml
from armbridge_urdf.slips import misspellings, turns_in_degrees

MOST_BYTES = 8_000_000
MOST_LINKS = 500
MOST_MOVING_JOINTS = 64

Part = TypeVar("Part")


def parse_urdf(xml: str, *, source: str = "the URDF") -> Description:
    """The robot in `xml`, with its meshes not yet looked for. `source` names it in errors."""
    if len(xml) > MOST_BYTES:
        raise InputError(f"{source}: is over the limit of {MOST_BYTES / 1e6:g} MB for a URDF")
    robot = parse_xml(xml, source)
    try:
        return replace(_describe(robot), xml=xml.lstrip())
    except InputError as error:
        cause = next((f"\n{flaw.subject} {flaw.problem}" for flaw in misspellings(robot)), "")
        raise InputError(f"{source}: {error}{cause}") from None


def _describe(robot: Element) -> Description:
    if robot.tag != "robot":
        raise InputError(f"its root element is <{robot.tag}>, but a URDF's is <robot>")
    flaws = _leftover_xacro(robot)
    colours: Colours = {}
    for material in robot.iter("material"):
        if rgba := colour(material, {}):
            colours.setdefault(material.get("name", ""), rgba)
    links = _read_all(robot, "link", lambda element: read_link(element, colours))
    joints = _read_all(robot, "joint", read_joint)
    if not links:
        raise InputError("has no links")
    if (count := sum(joint.kind != "fixed" for joint in joints.values())) > MOST_MOVING_JOINTS:
        raise InputError(f"has {count} moving joints, over the limit of {MOST_MOVING_JOINTS}")
    if "world" not in links and any(joint.parent == "world" for joint in joints.values()):
        links["world"] = Link("world")
        problem = "is used as a parent but never declared; an empty one was assumed"
        flaws.append(Flaw("warning", "undeclared_link", "world", problem, 'Add <link name="world"/>.'))
    root, ordered = _tree(links, joints)
    flaws += [*misspellings(robot), *turns_in_degrees(robot)]
    for joint in ordered:
        if abs((length := float(np.linalg.norm(joint.axis))) - 1) > 1e-4:
            problem = f"has an axis of length {length:.4g}; it was scaled to 1"
            flaws.append(Flaw("warning", "axis_length", joint.name, problem, "Write a unit vector."))
    joints = {joint.name: replace(joint, axis=joint.axis / np.linalg.norm(joint.axis)) for joint in ordered}
    settled = tuple(_with_first_leader(joint, joints) for joint in joints.values())
    return Description(robot.get("name") or "robot", root, links, settled, flaws=tuple(flaws))


def _leftover_xacro(robot: Element) -> list[Flaw]:
    """Refuses a file that needs expanding: only the name `.xacro` allows a file to run as a program."""
    tags = {element.tag for element in robot.iter() if element.tag.startswith("xacro:")}
    parts = [inner for tag in ("link", "joint") for part in robot.findall(tag) for inner in part.iter()]
    values = [value for part in parts for key, value in part.attrib.items() if key != "filename"]
    if tags - {"xacro:property", "xacro:arg"} or any("${" in value or "$(arg" in value for value in values):
        raise InputError("is an unexpanded xacro; if you trust it, rename it to end in .xacro to have it run")
    problem = "has leftover xacro tags, which were ignored"
    return [Flaw("note", "leftover_xacro", "robot", problem, "Delete them.")] if tags else []


def _read_all(robot: Element, tag: str, read: Callable[[Element], Part]) -> dict[str, Part]:
    elements = robot.findall(tag)
    if len(elements) > MOST_LINKS:
        raise InputError(f"has {len(elements)} {tag}s, over the limit of {MOST_LINKS}")
    parts: dict[str, Part] = {}
    for number, element in enumerate(elements, start=1):
        if not (name := element.get("name")):
            raise InputError(f"{tag} number {number} has no name")
        if name in parts:
            raise InputError(f"has a duplicate {tag} name, {name!r}; rename one")
        try:
            parts[name] = read(element)
        except InputError as error:
            raise InputError(f"{tag} {name!r}: {error}") from None
    return parts


def _tree(links: dict[str, Link], joints: dict[str, Joint]) -> tuple[str, list[Joint]]:
    """The root link, and the joints depth first."""
    below: dict[str, list[Joint]] = defaultdict(list)
    above: dict[str, Joint] = {}
    for joint in joints.values():
        for link in (joint.parent, joint.child):
            if link not in links:
                raise InputError(f"joint {joint.name!r}: {unknown('link', link, links)}")
        if other := above.get(joint.child):
            raise InputError(
                f"link {joint.child!r} is the child of both {other.name!r} and {joint.name!r}, which makes "
                "a cycle; a URDF is a tree, so remove one and use <mimic>"
            )
        above[joint.child] = joint
        below[joint.parent].append(joint)
    roots = [name for name in links if name not in above]
    if len(roots) > 1:
        raise InputError(f"has more than one root link ({roots[0]!r}, {roots[1]!r}); join them with a joint")
    ordered, waiting = [], below[roots[0]][::-1] if roots else []
    while waiting:
        ordered.append(waiting.pop())
        waiting += below[ordered[-1].child][::-1]
    if unreached := sorted(joints.keys() - {joint.name for joint in ordered}):
        raise InputError(f"joints {', '.join(map(repr, unreached[:6]))} form a cycle; a URDF is a tree")
    return roots[0], ordered


def _with_first_leader(joint: Joint, joints: dict[str, Joint]) -> Joint:
    """`joint`, following the independent joint at the head of its chain of mimics."""
    if (mimic := joint.mimic) is None:
        return joint
    for _ in joints:
        if (leader := joints.get(mimic.leader)) is None:
            raise InputError(f"joint {joint.name!r} mimics an {unknown('joint', mimic.leader, joints)}")
        if leader.kind == "fixed":
            return frozen_at(joint, mimic.offset)
        if (further := leader.mimic) is None:
            return replace(joint, mimic=mimic)
        mimic = mimic.through(further)
    raise InputError(f"joint {joint.name!r} is in a cycle of <mimic> tags; one of them must lead")
