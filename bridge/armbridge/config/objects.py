"""The scene's objects, each as one rigid link."""

from dataclasses import dataclass, replace

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.scene_section import ObjectSection
from armbridge_controllers.arrays import Array
from armbridge_urdf.description import Description, Inertial, Link, Shape
from armbridge_urdf.edit import as_one_link
from armbridge_urdf.errors import InputError
from armbridge_urdf.frames import pose

# Objects take these in turn. None is the blue of a measurement or the yellow of a prediction.
_COLOURS = ((0.85, 0.2, 0.2, 1.0), (0.55, 0.3, 0.7, 1.0), (0.1, 0.6, 0.6, 1.0), (0.9, 0.45, 0.65, 1.0))


@dataclass(frozen=True, eq=False)
class FreeBody:
    """`start` (4, 4) is the link's pose in the world."""

    link: Link
    start: Array
    friction: float


def objects_of(arm: Arm) -> dict[str, FreeBody]:
    """A log does not hold the URDF of an object, so its arm has no such object."""
    bodies = {}
    for number, (name, section) in enumerate((arm.file.scene.objects if arm.file.scene else {}).items()):
        colour = _COLOURS[number % len(_COLOURS)]
        if section.urdf is None:
            shape = replace(section.shape, origin=np.eye(4), rgba=colour)
            link = Link(name, _solid(shape, section.mass or 0.0), (shape,), (shape,))
        elif name in arm.object_sources:
            link = _described(arm.object_sources[name], section, f"{arm.label}: scene.objects.{name}")
            visuals = tuple(replace(shape, rgba=shape.rgba or colour) for shape in link.visuals)
            link = replace(link, name=name, visuals=visuals)
        else:
            continue
        bodies[name] = FreeBody(link, pose(section.xyz, section.rpy), section.friction)
    return bodies


def _solid(shape: Shape, mass: float) -> Inertial:
    """`spread` is the mean of x^2, y^2 and z^2 over the solid."""
    size = np.array(shape.size)
    if shape.kind == "box":
        spread = size**2 / 12
    elif shape.kind == "sphere":
        spread = np.full(3, size[0] ** 2 / 5)
    else:
        spread = size[[0, 0, 1]] ** 2 / (4, 4, 12)
    return Inertial(mass, np.zeros(3), mass * np.diag(spread.sum() - spread))


def _described(source: Description, section: ObjectSection, where: str) -> Link:
    if source.moving:
        raise InputError(
            f"{where}: its joint {source.moving[0].name!r} moves, and an object is rigid; "
            "make it fixed, or load the file with bridge.world.client"
        )
    link = as_one_link(source)
    shapes, own = link.collisions or link.visuals, link.inertial
    if missing := [shape.filename for shape in shapes if shape.kind == "mesh" and shape.path is None]:
        raise InputError(f"{where}: its mesh {missing[0]} was not found; correct the path")
    if not shapes:
        raise InputError(f"{where}: its URDF has no shape; give it a <collision>")
    if own.mass <= 0 or np.linalg.eigvalsh(own.inertia)[0] <= 0:
        raise InputError(f"{where}: its URDF has no mass or no inertia; give it an <inertial>")
    mass = section.mass or own.mass
    return Link(
        link.name, Inertial(mass, own.com, own.inertia * mass / own.mass), link.visuals or shapes, shapes
    )
