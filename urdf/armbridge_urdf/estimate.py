"""Inertias for links that a description gives no mass, from their shapes, as solids of one density.

A real link is hollow, with a heavy motor at one end, so these are a first guess. They are written into the
description's text and marked there, so that they travel with it into logs until a fit replaces them.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from math import pi

import numpy as np

from armbridge_urdf.check import rough_reach
from armbridge_urdf.description import Array, Description, Flaw, Inertial, Link, Shape
from armbridge_urdf.errors import InputError, some_of
from armbridge_urdf.frames import pose
from armbridge_urdf.meshes import read_mesh
from armbridge_urdf.rewrite import edited_urdf

# A link with no shape is a rod to each joint that it carries, of this radius as a share of the arm's reach.
_GIRTH, _LEAST_REACH = 0.04, 0.1
# A mesh is closed if its faces' area vectors cancel to this share, and it fills this much of its hull.
_MOST_LEAK, _LEAST_FILL = 1e-3, 0.005

# A solid is held as its moments at a density of 1: the integral of [x, 1] [x, 1]^T, which is (4, 4).


def with_estimates(
    description: Description,
    *,
    total_mass: float | None = None,
    density: float | None = None,
    masses: Mapping[str, float] | None = None,
) -> Description:
    """The robot with its massless links given `density` in kg/m^3, or a share of its `total_mass` in kg.

    A link in `masses` gets that many kg, and takes only their distribution from its shapes.
    """
    masses, is_whole = masses or {}, bool(total_mass or density)
    links = [
        link
        for link in description.links.values()
        if link.inertial.mass == 0 and masses.get(link.name, is_whole) > 0
    ]
    solids = {link.name: solid for link in links if (solid := _solid(link)) is not None}
    lost = [link.name for link in links if link.name not in solids and link.visuals + link.collisions]
    bare = [*lost, *_bare_bodies(description, {*solids, *lost})] if is_whole else lost
    rods = {name: _rods(description, name) for name in bare if masses.get(name, 1.0) > 0}
    solids |= rods
    if total_mass:
        known = sum(masses.get(name, link.inertial.mass) for name, link in description.links.items())
        volume = sum(solid[3, 3] for name, solid in solids.items() if name not in masses)
        if volume and total_mass <= known:
            raise InputError(
                f"total_mass = {total_mass:g}, but the links that have a mass weigh {known:.4g} kg already; "
                "give the whole robot's, in kg"
            )
        density = (total_mass - known) / (volume or 1.0)
    if not solids:
        return description
    inertials = {
        name: _inertial(solid * (masses[name] / solid[3, 3] if name in masses else density or 0.0))
        for name, solid in solids.items()
    }
    changed = {name: replace(description.links[name], inertial=each) for name, each in inertials.items()}
    problem = "has no shape that can be read, so its mass is taken to lie along rods between its joints"
    mend = "Put its mesh where the description names it, or give it a shape or an <inertial>."
    subject = "each of " * (len(rods) > 1) + some_of(list(rods))
    flaws = description.flaws + (Flaw("warning", "rod", subject, problem, mend),) * bool(rods)
    xml = edited_urdf(description.xml, inertials, {})
    return replace(description, links=description.links | changed, xml=xml, flaws=flaws)


def without_estimates(description: Description) -> Description:
    """The robot with its estimated links massless again."""
    links = {
        name: replace(link, inertial=Inertial()) if link.inertial.estimated else link
        for name, link in description.links.items()
    }
    return replace(description, links=links, flaws=tuple(x for x in description.flaws if x.code != "rod"))


def as_fitted(description: Description) -> Description:
    """The robot with no inertia marked as an estimate: a fit of the links has weighed them all together."""
    marked = {name: link for name, link in description.links.items() if link.inertial.estimated}
    links = {name: replace(x, inertial=replace(x.inertial, estimated=False)) for name, x in marked.items()}
    return replace(description, links=description.links | links)


def _solid(link: Link) -> Array | None:
    """Of its visual shapes, which follow the part more closely; or else of those for collisions."""
    for shapes in (link.visuals, link.collisions):
        try:
            solid = sum((each.origin @ _moments(each) @ each.origin.T for each in shapes), np.zeros((4, 4)))
        except InputError:
            continue
        if solid[3, 3] > 0:
            return solid
    return None


def _moments(shape: Shape) -> Array:
    """In the shape's own frame. Raises InputError for a mesh that cannot be read."""
    size = np.abs(shape.size)
    if shape.kind == "mesh":
        if shape.path is None:
            raise InputError(f"{shape.filename} was not found")
        scale = np.diag([*shape.size, 1.0])
        return np.asarray(size.prod() * scale @ sum(_filled(*each) for each in read_mesh(shape.path)) @ scale)
    if shape.kind == "box":
        return np.asarray(size.prod() * np.diag([*size**2 / 12, 1]))
    radius, length = size[0], size[1:].sum()
    tube = pi * radius**2 * length * np.diag([radius**2 / 4, radius**2 / 4, length**2 / 12, 1])
    # A capsule's ends are the halves of a ball, whose centroids lie 3/8 of the radius out.
    along = radius**2 / 5 + length**2 / 4 + 3 * radius * length / 8
    ball = 4 / 3 * pi * radius**3 * np.diag([radius**2 / 5, radius**2 / 5, along, 1])
    return np.asarray(tube if shape.kind == "cylinder" else tube + ball)


def _filled(vertices: Array, faces: Iterable[Iterable[int]]) -> Array:
    """What a mesh encloses, whichever way it is wound. One that is not closed stands for its convex hull."""
    from scipy.spatial import ConvexHull, QhullError

    try:
        hull = ConvexHull(vertices)
    except (QhullError, ValueError):  # it is flat
        return np.zeros((4, 4))
    centre, triangles = vertices[hull.vertices].mean(axis=0), vertices[np.asarray(faces)]
    areas = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    volumes = np.linalg.det(triangles - centre) / 6
    is_tight = np.linalg.norm(areas.sum(axis=0)) <= _MOST_LEAK * np.linalg.norm(areas, axis=1).sum()
    if is_tight and _LEAST_FILL < abs(volumes.sum()) / hull.volume < 1 + _MOST_LEAK:
        solid = _tetrahedra(centre, triangles, volumes * np.sign(volumes.sum()))
        if np.linalg.eigvalsh(solid)[0] > 0:
            return solid
    triangles = vertices[hull.simplices]
    return _tetrahedra(centre, triangles, np.abs(np.linalg.det(triangles - centre)) / 6)


def _tetrahedra(apex: Array, bases: Array, volumes: Array) -> Array:
    """Each has `volume / 20` times the sum of `c c^T` over its corners c and their sum."""
    corners = np.ones((len(bases), 5, 4))
    corners[:, :3, :3], corners[:, 3, :3] = bases, apex
    corners[:, 4] = corners[:, :4].sum(axis=1)
    return np.asarray(np.einsum("t,tci,tcj->ij", volumes / 20, corners, corners, optimize=True))


def _bare_bodies(description: Description, solid: set[str]) -> Iterator[str]:
    """The moving links that have neither mass nor shape, nor anything with either fixed to them.

    One that lies between two joints at one place, as in a wrist, is only a frame.
    """
    filled = solid | {name for name, link in description.links.items() if link.inertial.mass}
    for joint in reversed(description.joints):
        if joint.kind == "fixed" and joint.child in filled:
            filled.add(joint.parent)
    for joint in description.moving:
        carried = [each for each in description.joints if each.parent == joint.child]
        is_frame = carried and all(each.kind != "fixed" and not each.origin[:3, 3].any() for each in carried)
        if joint.child not in filled and not is_frame:
            yield joint.child


def _rods(description: Description, link: str) -> Array:
    """With a ball at the link's origin, which is all there is of a last link."""
    radius = _GIRTH * max(rough_reach(description), _LEAST_REACH)
    solid = _moments(Shape("sphere", (radius,)))
    for end in (joint.origin[:3, 3] for joint in description.joints if joint.parent == link):
        tilt, heading = np.arctan2(np.hypot(end[0], end[1]), end[2]), np.arctan2(end[1], end[0])
        place = pose((end / 2).tolist(), (0.0, tilt, heading))
        solid = solid + place @ _moments(Shape("cylinder", (radius, float(np.linalg.norm(end))))) @ place.T
    return solid


def _inertial(solid: Array) -> Inertial:
    mass, com = float(solid[3, 3]), solid[:3, 3] / solid[3, 3]
    spread = solid[:3, :3] - mass * np.outer(com, com)
    return Inertial(mass, com, np.trace(spread) * np.eye(3) - (spread + spread.T) / 2, estimated=True)
