"""Slips of the hand that leave a URDF valid but change its meaning: misspelt names, and degrees.

Simulators add elements and attributes of their own, so a name is reported only if it is close to one of
the standard's, or stands where nothing else is ever added.
"""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from math import pi, remainder
from xml.etree.ElementTree import Element

from armbridge_urdf.description import Flaw
from armbridge_urdf.elements import numbers

_SHAPE = ("origin", "geometry", "material")
_CHILDREN = {
    "robot": ("link", "joint", "material", "transmission", "gazebo"),
    "link": ("inertial", "visual", "collision"),
    "inertial": ("origin", "mass", "inertia"),
    "visual": _SHAPE,
    "collision": _SHAPE,
    "geometry": ("box", "cylinder", "sphere", "capsule", "mesh"),
    "material": ("color", "texture"),
    "joint": (
        *("origin", "parent", "child", "axis", "limit"),
        *("dynamics", "mimic", "calibration", "safety_controller"),
    ),
}
_REPEATED = ("link", "joint", "visual", "collision")
_ATTRIBUTES = {
    "link": ("name",),
    "joint": ("name", "type"),
    "origin": ("xyz", "rpy"),
    "mass": ("value", "estimated"),
    "inertia": ("ixx", "ixy", "ixz", "iyy", "iyz", "izz"),
    "box": ("size",),
    "cylinder": ("radius", "length"),
    "capsule": ("radius", "length"),
    "sphere": ("radius",),
    "mesh": ("filename", "scale"),
    "color": ("rgba",),
    "parent": ("link",),
    "child": ("link",),
    "axis": ("xyz",),
    "limit": ("lower", "upper", "effort", "velocity"),
    "dynamics": ("damping", "friction"),
    "mimic": ("joint", "multiplier", "offset"),
}
_NEVER_EXTENDED = ("origin", "mass", "inertia", "axis")
_TWO_TURNS, _TWO_TURNS_IN_DEGREES = 12.6, 720.0


def looks_like_degrees(angles: Iterable[float]) -> bool:
    """Whether any is over two turns, short of what stands for no limit, and no multiple of pi."""
    return any(
        _TWO_TURNS < abs(angle) <= _TWO_TURNS_IN_DEGREES
        and (angle % 1 == 0 or abs(remainder(angle, pi)) > 0.05)
        for angle in angles
    )


def in_degrees(subject: str, written: str) -> Flaw:
    problem = f"has {written}, which looks like degrees but is taken as radians"
    return Flaw("warning", "degrees", subject, problem, "Write angles in radians: 90 degrees is 1.5708.")


def misspellings(robot: Element) -> Iterator[Flaw]:
    for subject, element in _standard_elements(robot, "robot"):
        present = {child.tag for child in element}
        wanted = [tag for tag in _CHILDREN.get(element.tag, ()) if tag in _REPEATED or tag not in present]
        for tag in sorted(present - set(_CHILDREN.get(element.tag, ()))):
            if meant := _meant(tag, wanted):
                yield _ignored(subject, f"the unknown element <{tag}>", f"did you mean <{meant}>?")
        wanted = [key for key in _ATTRIBUTES.get(element.tag, ()) if key not in element.attrib]
        for key in sorted(element.attrib.keys() - set(_ATTRIBUTES.get(element.tag, ()))):
            found = f"the unknown attribute {key!r} in <{element.tag}>"
            if meant := _meant(key, wanted):
                yield _ignored(subject, found, f"did you mean {meant!r}?")
            elif wanted and element.tag in _NEVER_EXTENDED and ":" not in key:
                yield _ignored(subject, found, f"known: {', '.join(_ATTRIBUTES[element.tag])}")


def turns_in_degrees(robot: Element) -> Iterator[Flaw]:
    for subject, element in _standard_elements(robot, "robot"):
        if element.tag == "origin" and looks_like_degrees(numbers(element, "rpy", (0, 0, 0))):
            written = f'<origin rpy="{element.get("rpy")}">'
            yield in_degrees(subject, written)


def _standard_elements(element: Element, subject: str) -> Iterator[tuple[str, Element]]:
    """Each with the name of the link or joint that it is in."""
    subject = element.get("name", subject) if element.tag in ("link", "joint") else subject
    yield subject, element
    for child in element:
        if child.tag in _CHILDREN.get(element.tag, ()):
            yield from _standard_elements(child, subject)


def _meant(name: str, wanted: list[str]) -> str | None:
    if ":" in name:
        return None
    shuffled = [each for each in wanted if sorted(each) == sorted(name.lower())]
    return next(iter(shuffled or get_close_matches(name.lower(), wanted, n=1, cutoff=0.75)), None)


def _ignored(subject: str, found: str, hint: str) -> Flaw:
    return Flaw("warning", "misspelt", subject, f"has {found}, which is ignored; {hint}", "Correct the name.")
