"""Shapes as triangles."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from armbridge_controllers.arrays import Array, Indices
from armbridge_urdf.description import Description, Shape, ShapeKind
from armbridge_urdf.errors import InputError
from armbridge_urdf.meshes import read_mesh

_FACETS = 32


@dataclass(frozen=True, eq=False)
class Surface:
    """`faces` (F, 3) index `vertices` (V, 3)."""

    vertices: Array
    faces: Indices

    @cached_property
    def normals(self) -> Array:
        """(F, 3), of unit length, or zero for a face with no area."""
        first, second, third = self.vertices[self.faces.T]
        normals = np.cross(second - first, third - first)
        return np.asarray(normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300))


def surface(shape: Shape) -> Surface | None:
    """In the shape's own frame. None for a mesh that cannot be read."""
    if shape.kind != "mesh":
        mesh = _primitive(shape.kind, shape.size)
        return Surface(np.array(mesh.vertices), np.array(mesh.faces))
    read = shape.path and _read_mesh(shape.path)
    return Surface(read.vertices * shape.size, read.faces) if read else None


def corners(shape: Shape) -> Array | None:
    """(8, 3), of a box round the shape, in its link's frame. None for a mesh that cannot be read."""
    if (found := surface(shape)) is None:
        return None
    box = np.array(list(product(*zip(found.vertices.min(axis=0), found.vertices.max(axis=0), strict=True))))
    return np.asarray(box @ shape.origin[:3, :3].T + shape.origin[:3, 3])


def rounded(description: Description, folder: Path) -> Description:
    """With round visuals as mesh files in `folder`, since PyBullet makes lumps of its own."""

    def as_mesh(shape: Shape) -> Shape:
        if shape.kind in ("box", "mesh") or min(shape.size) <= 0:
            return shape
        _primitive(shape.kind, shape.size).export(path := folder / f"{shape.kind}{shape.size}.stl")
        return replace(shape, kind="mesh", size=(1.0, 1.0, 1.0), path=path)

    links = description.links.items()
    return replace(
        description,
        links={name: replace(link, visuals=tuple(map(as_mesh, link.visuals))) for name, link in links},
    )


@lru_cache(maxsize=256)
def _primitive(kind: ShapeKind, size: tuple[float, ...]) -> Any:
    from trimesh import creation

    if kind == "box" or min(size) <= 0:
        return creation.box(size if min(size) > 0 else (0, 0, 0))
    if kind == "sphere":
        return creation.icosphere(2, size[0])
    if kind == "cylinder":
        return creation.cylinder(*size, sections=_FACETS)
    return creation.capsule(size[1], size[0], count=(_FACETS // 4, _FACETS // 2))


@lru_cache(maxsize=256)
def _read_mesh(path: Path) -> Surface | None:
    from trimesh.util import append_faces

    try:
        found = Surface(*append_faces(*zip(*read_mesh(path), strict=True)))
    except InputError:
        return None
    # The compiled code that draws it checks no index.
    is_sound = len(found.faces) and 0 <= found.faces.min() <= found.faces.max() < len(found.vertices)
    return found if is_sound and np.isfinite(found.vertices).all() else None
