"""What each link looks like: its own shapes where they can be had, and a skeleton where they cannot."""

from colorsys import rgb_to_hsv
from dataclasses import replace

import numpy as np

from armbridge.view.solids import corners
from armbridge_controllers.arrays import Array
from armbridge_urdf.description import Description, Joint, Link, Shape

Colour = tuple[float, float, float, float]

MEASURED: Colour = (0.10, 0.40, 0.90, 1.0)
PREDICTED: Colour = (0.98, 0.75, 0.05, 1.0)
GHOST: Colour = (1.0, 0.82, 0.15, 0.45)
FORCE: Colour = (0.85, 0.10, 0.45, 1.0)
TARGET: Colour = (0.10, 0.65, 0.30, 0.7)
INK: Colour = (0.27, 0.30, 0.35, 1.0)
OBSTACLE: Colour = (0.72, 0.50, 0.42, 1.0)
BACKGROUND: Colour = (0.97, 0.975, 0.985, 1.0)
GRID: Colour = (0.76, 0.79, 0.84, 1.0)

_MOST_LINKS = 120  # PyBullet takes 128
_YELLOWS = (38 / 360, 70 / 360)  # the hues that could be taken for the prediction's
_NOT_YELLOW: Colour = (0.62, 0.72, 0.86, 1.0)
_BONE: Colour = (0.78, 0.80, 0.84, 1.0)
_HINGE: Colour = (0.27, 0.30, 0.36, 1.0)


def drawable(description: Description) -> Description:
    """The description with visuals that can all be drawn, and are not in the prediction's yellow."""

    def whole(shapes: tuple[Shape, ...]) -> tuple[Shape, ...]:
        return tuple(map(_not_yellow, shapes)) if all(corners(shape) is not None for shape in shapes) else ()

    own = {
        name: whole(link.visuals) if link.visuals else whole(link.collisions)
        for name, link in description.links.items()
    }
    # Among links that have shapes, one that never had any is a mere frame.
    drawn = any(own[joint.child] for joint in description.moving)
    radii = _radii(description)
    links = {}
    for name, link in description.links.items():
        is_frame = drawn and not (link.visuals or link.collisions)
        links[name] = replace(
            link, visuals=own[name] if own[name] or is_frame else _bones(description, link, radii)
        )
    return replace(description, links=links)


def skeleton(description: Description, link: Link) -> tuple[Shape, ...]:
    """Rods from a link's joint to the next ones, to stand for shapes that cannot be read."""
    return _bones(description, link, _radii(description))


def split_by_colour(description: Description) -> Description:
    """PyBullet's window paints a link in one colour, so each further colour gets a link of its own."""
    links, joints = dict(description.links), list(description.joints)
    for name, link in description.links.items():
        for number, colour in enumerate(dict.fromkeys(shape.rgba for shape in link.visuals)):
            shapes = tuple(shape for shape in link.visuals if shape.rgba == colour)
            part = f"{name}\0{number}" if number else name
            links[part] = replace(link, name=part, visuals=shapes)
            joints += [Joint(part, "fixed", name, part)] if number else []
    return (
        replace(description, links=links, joints=tuple(joints)) if len(links) < _MOST_LINKS else description
    )


def _not_yellow(shape: Shape) -> Shape:
    hue, saturation, value = rgb_to_hsv(*(shape.rgba or _BONE)[:3])
    is_yellow = _YELLOWS[0] <= hue <= _YELLOWS[1] and min(saturation, value) > 0.4
    return replace(shape, rgba=_NOT_YELLOW) if is_yellow else shape


def _radii(description: Description) -> dict[str, float]:
    """Thickness goes with the length of arm beyond, so that a finger is thinner than a shoulder."""
    beyond = {name: 2 * float(np.linalg.norm(link.inertial.com)) for name, link in description.links.items()}
    for joint in reversed(description.joints):
        onward = float(np.linalg.norm(joint.origin[:3, 3])) + beyond[joint.child]
        beyond[joint.parent] = max(beyond[joint.parent], onward)
    reach = max(0.05, *(beyond[joint.child] for joint in description.moving))
    return {
        name: reach * (0.008 + 0.024 * min(length / reach, 1.0) ** 0.6) for name, length in beyond.items()
    }


def _bones(description: Description, link: Link, radii: dict[str, float]) -> tuple[Shape, ...]:
    radius = radii[link.name]
    children = [joint for joint in description.joints if joint.parent == link.name]
    ends = [(joint.origin[:3, 3], radii[joint.child]) for joint in children]
    if all(np.linalg.norm(end) < radius for end, _ in ends):
        ends.append((2 * link.inertial.com, radius))
    shapes = [
        Shape("capsule", (thickness, length), _along(end, end / 2), rgba=_BONE)
        for end, thickness in ends
        if (length := float(np.linalg.norm(end))) > thickness / 2
    ]
    for joint in children:
        if joint.kind == "prismatic" and np.isfinite(joint.upper - joint.lower):
            rail = joint.origin @ _along(joint.axis, joint.axis * (joint.lower + joint.upper) / 2)
            shapes.append(
                Shape("capsule", (radii[joint.child] / 2, joint.upper - joint.lower), rail, rgba=_BONE)
            )
    for joint in description.moving:
        if joint.child == link.name:
            hinge = _along(joint.axis, np.zeros(3))
            if joint.kind == "prismatic":
                shapes.append(Shape("box", (2.6 * radius,) * 3, hinge, rgba=_HINGE))
            else:
                shapes.append(Shape("cylinder", (1.45 * radius, 2.8 * radius), hinge, rgba=_HINGE))
    return tuple(shapes)


def _along(direction: Array, centre: Array) -> Array:
    """A pose (4, 4) at `centre` whose z axis lies along `direction`."""
    z = direction / np.linalg.norm(direction)
    x = np.cross(np.eye(3)[np.abs(z).argmin()], z)
    x /= np.linalg.norm(x)
    pose = np.eye(4)
    pose[:3] = np.column_stack([x, np.cross(z, x), z, centre])
    return pose


def rgb(colour: tuple[float, ...]) -> tuple[int, int, int]:
    red, green, blue = (round(255 * min(max(part, 0.0), 1.0)) for part in colour[:3])
    return red, green, blue
