"""Writes a description as a URDF that PyBullet reads as it is meant.

Each choice avoids a way in which PyBullet silently changes a model: the root is empty and unrotated,
every link has an explicit and valid inertial, axes have unit length, and limits, damping and mimic
tags, which it mishandles, are left to the caller. Links and joints are named by their place in
`description.joints`, so no name of the user's can confuse it.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from armbridge_urdf.description import Array, Description, Inertial, Joint, Link, Shape
from armbridge_urdf.frames import rpy_of
from armbridge_urdf.inertia import nearest_physical

MeshFile = Callable[[Path], Path | None]


def clean_urdf(
    description: Description,
    *,
    visuals: bool = False,
    collisions: bool = False,
    free: bool = False,
    mesh_file: MeshFile = lambda path: path,
) -> str:
    """Joint `i + 1` and link `i + 1` stand for `description.joints[i]` and its child; link 0 for the root.

    `mesh_file` gives the file to name for a mesh, or None to leave it out. A `free` root is fixed to nothing.
    """
    robot = Element("robot", name="robot")
    if not free:
        _add_inertial(SubElement(robot, "link", name="ground"), Inertial())
    joints = (Joint("", "fixed", "", description.root), *description.joints)
    names = {"": "ground"} | {joint.child: str(index) for index, joint in enumerate(joints)}
    for joint in joints:
        link: Link = description.links[joint.child]
        element = SubElement(robot, "link", name=names[link.name])
        _add_inertial(element, nearest_physical(link.inertial))
        for tag, shapes in (("visual", link.visuals * visuals), ("collision", link.collisions * collisions)):
            for number, shape in enumerate(shapes):
                _add_shape(element, tag, shape, mesh_file, f"{names[link.name]}.{number}")
        if not (free and joint is joints[0]):
            _add_joint(robot, joint, names)
    indent(robot)  # PyBullet cuts a line of over 8 KB in two, even in the middle of a number
    return tostring(robot, encoding="unicode")


def _text(values: Iterable[float]) -> str:
    return " ".join(repr(float(value)) for value in values)


def _add_origin(parent: Element, xyz: Array, rotation: Array) -> None:
    SubElement(parent, "origin", xyz=_text(xyz), rpy=_text(rpy_of(rotation)))


def _add_inertial(link: Element, inertial: Inertial) -> None:
    moments, axes = np.linalg.eigh(inertial.inertia)
    axes[:, 2] *= np.sign(np.linalg.det(axes))
    element = SubElement(link, "inertial")
    _add_origin(element, inertial.com, axes)
    SubElement(element, "mass", value=_text([inertial.mass]))
    ixx, iyy, izz = _text(moments).split()
    SubElement(element, "inertia", ixx=ixx, iyy=iyy, izz=izz, ixy="0", ixz="0", iyz="0")


def _add_shape(link: Element, tag: str, shape: Shape, mesh_file: MeshFile, material: str) -> None:
    if shape.kind == "mesh":
        if (path := shape.path and mesh_file(shape.path)) is None:
            return
        attributes = {"filename": str(path), "scale": _text(shape.size)}
    elif min(shape.size) <= 0:
        return
    elif shape.kind == "box":
        attributes = {"size": _text(shape.size)}
    else:
        attributes = dict(zip(("radius", "length"), _text(shape.size).split(), strict=False))
    element = SubElement(link, tag)
    _add_origin(element, shape.origin[:3, 3], shape.origin)
    SubElement(SubElement(element, "geometry"), shape.kind, attributes)
    if tag == "visual":
        rgba = _text(shape.rgba or (0.75, 0.76, 0.78, 1.0))
        SubElement(SubElement(element, "material", name=material), "color", rgba=rgba)


def _add_joint(robot: Element, joint: Joint, names: dict[str, str]) -> None:
    kind = "continuous" if joint.kind == "revolute" else joint.kind
    element = SubElement(robot, "joint", name=names[joint.child], type=kind)
    SubElement(element, "parent", link=names[joint.parent])
    SubElement(element, "child", link=names[joint.child])
    _add_origin(element, joint.origin[:3, 3], joint.origin)
    SubElement(element, "axis", xyz=_text(joint.axis))
    if kind == "prismatic":
        SubElement(element, "limit", lower="-1e6", upper="1e6", effort="0", velocity="0")
