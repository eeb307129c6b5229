"""One `<link>` or `<joint>` element to its data. Errors name the attribute; the caller adds the place."""

from math import inf
from typing import cast, get_args
from xml.etree.ElementTree import Element

import numpy as np

from armbridge_urdf.description import Array, Inertial, Joint, JointKind, Link, Mimic, Shape
from armbridge_urdf.errors import InputError, unknown
from armbridge_urdf.frames import pose

Colours = dict[str, tuple[float, ...]]

# Beyond this, products of masses and lengths overflow. Limits are exempt: exporters write 1e308 for none.
_LARGEST = 1e12
_NO_LIMIT = 1e6


def numbers(element: Element | None, attribute: str, default: tuple[float, ...]) -> tuple[float, ...]:
    """As many finite numbers as `default` has, which stands in if the attribute is absent or empty."""
    text = "" if element is None else element.get(attribute, "")
    if element is None or not text.strip():
        return default
    try:
        values = tuple(float(word) for word in text.split())
    except ValueError:
        values = ()
    largest = inf if element.tag == "limit" else _LARGEST
    if len(values) != len(default) or not all(abs(value) <= largest for value in values):
        wanted = (
            "a finite number" if len(default) == 1 else f"{len(default)} finite numbers with spaces between"
        )
        hint = ", and a point for decimals" if "," in text else ""
        raise InputError(f'<{element.tag} {attribute}="{text[:60]}"> needs {wanted}{hint}')
    return values


def _number(element: Element | None, attribute: str, default: float = 0.0) -> float:
    return numbers(element, attribute, (default,))[0]


def _origin(element: Element) -> Array:
    origin = element.find("origin")
    return pose(numbers(origin, "xyz", (0, 0, 0)), numbers(origin, "rpy", (0, 0, 0)))


def _inertial(element: Element | None) -> Inertial:
    if element is None:
        return Inertial()
    tensor, origin = element.find("inertia"), _origin(element)
    xx, xy, xz, yy, yz, zz = (_number(tensor, f"i{axes}") for axes in ("xx", "xy", "xz", "yy", "yz", "zz"))
    inertia = np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])
    mass = _number(element.find("mass"), "value")
    estimated = element.find("mass[@estimated='true']") is not None
    return Inertial(mass, origin[:3, 3].copy(), origin[:3, :3] @ inertia @ origin[:3, :3].T, estimated)


def colour(material: Element | None, named: Colours) -> tuple[float, ...] | None:
    """A material's own colour, or else the one that its name was given."""
    if material is None:
        return None
    if (own := material.find("color")) is not None:
        try:
            return numbers(own, "rgba", (0.7, 0.7, 0.7, 1.0))
        except InputError:
            return None  # looks never block dynamics
    return named.get(material.get("name", ""))


def _shapes(link: Element, tag: str, colours: Colours) -> tuple[Shape, ...]:
    shapes = []
    for element in link.findall(tag):
        origin, rgba = _origin(element), colour(element.find("material"), colours)
        for solid in element.findall("geometry/*"):
            kind = solid.tag.rpartition(":")[2]
            if kind == "mesh":
                one_scale = len(solid.get("scale", "").split()) == 1
                scale = numbers(solid, "scale", (1,)) * 3 if one_scale else numbers(solid, "scale", (1, 1, 1))
                shapes.append(Shape("mesh", scale, origin, solid.get("filename", "").strip(), rgba=rgba))
            elif kind == "box":
                shapes.append(Shape("box", numbers(solid, "size", (0, 0, 0)), origin, rgba=rgba))
            elif kind == "sphere":
                shapes.append(Shape("sphere", (_number(solid, "radius"),), origin, rgba=rgba))
            elif kind in ("cylinder", "capsule"):
                size = (_number(solid, "radius"), _number(solid, "length"))
                shapes.append(Shape("capsule" if kind == "capsule" else "cylinder", size, origin, rgba=rgba))
    return tuple(shapes)


def read_link(element: Element, colours: Colours) -> Link:
    return Link(
        element.attrib["name"],
        _inertial(element.find("inertial")),
        _shapes(element, "visual", colours),
        _shapes(element, "collision", colours),
    )


def _linked(joint: Element, tag: str) -> str:
    element = joint.find(tag)
    if element is None or not element.get("link"):
        raise InputError(f'has no <{tag} link="...">')
    return element.attrib["link"]


def _travel(kind: str, limit: Element | None) -> tuple[float, float]:
    lower, upper = _number(limit, "lower"), _number(limit, "upper")
    if kind == "continuous" or lower == upper == 0:  # CAD exporters write 0 to 0 for "not set"
        return -inf, inf
    if lower > upper:
        raise InputError(f"its lower limit {lower:g} is above its upper limit {upper:g}; swap them")
    return (lower if lower > -_NO_LIMIT else -inf), (upper if upper < _NO_LIMIT else inf)


def read_joint(element: Element) -> Joint:
    """The joint as written: its axis is not yet of unit length, and its leader may mimic another."""
    kind = element.get("type", "").strip()
    if kind in ("floating", "planar"):
        raise InputError(f"is {kind}, but only fixed-base arms are supported; make it fixed")
    if kind not in get_args(JointKind):
        raise InputError(unknown("joint type", kind, get_args(JointKind)))
    name, parent, child = element.attrib["name"], _linked(element, "parent"), _linked(element, "child")
    if kind == "fixed":
        return Joint(name, "fixed", parent, child, _origin(element))
    axis = np.array(numbers(element.find("axis"), "xyz", (1.0, 0.0, 0.0)))
    if np.linalg.norm(axis) < 1e-9:
        raise InputError('its axis is zero; give it a direction, such as <axis xyz="0 0 1"/>')
    limit, dynamics, mimic = element.find("limit"), element.find("dynamics"), element.find("mimic")
    damping, friction = _number(dynamics, "damping"), _number(dynamics, "friction")
    if min(damping, friction) < 0:
        raise InputError(f"its damping {damping:g} and friction {friction:g} must not be negative")
    given = {} if limit is None else limit.attrib
    return Joint(
        name,
        cast(JointKind, kind),
        parent,
        child,
        _origin(element),
        axis,
        *_travel(kind, limit),
        effort=_number(limit, "effort") if "effort" in given else None,
        velocity=_number(limit, "velocity") if "velocity" in given else None,
        damping=damping,
        friction=friction,
        mimic=None
        if mimic is None
        else Mimic(mimic.get("joint", ""), _number(mimic, "multiplier", 1.0), _number(mimic, "offset")),
    )
