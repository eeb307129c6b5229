"""The extent of shapes, and round shapes as meshes."""

from dataclasses import replace
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_urdf.description import Description, Shape

_FACETS = 32


def corners(shape: Shape) -> Array | None:
    """(8, 3), of a box round the shape, in its link's frame. None for a mesh that cannot be read."""
    radius, length = shape.size[0], shape.size[-1]
    if shape.kind != "mesh":
        half = {
            "box": np.array(shape.size) / 2,
            "sphere": np.full(3, radius),
            "cylinder": np.array([radius, radius, length / 2]),
            "capsule": np.array([radius, radius, length / 2 + radius]),
        }[shape.kind]
        bounds = np.array([-half, half])
    elif shape.path and (unscaled := _mesh_bounds(shape.path)) is not None:
        bounds = unscaled * shape.size
    else:
        return None
    return np.asarray(np.array(list(product(*bounds.T))) @ shape.origin[:3, :3].T + shape.origin[:3, 3])


def rounded(description: Description, folder: Path) -> Description:
    """With round visuals as mesh files in `folder`. PyBullet's software renderer makes lumps of its own."""
    from trimesh import creation

    def as_mesh(shape: Shape) -> Shape:
        if shape.kind in ("box", "mesh") or min(shape.size) <= 0:
            return shape
        radius, length = shape.size[0], shape.size[-1]
        if shape.kind == "sphere":
            mesh = creation.icosphere(2, radius)
        elif shape.kind == "cylinder":
            mesh = creation.cylinder(radius, length, sections=_FACETS)
        else:
            mesh = creation.capsule(length, radius, count=(_FACETS // 4, _FACETS // 2))
        mesh.export(path := folder / f"{shape.kind}-{radius!r}-{length!r}.stl")
        return replace(shape, kind="mesh", size=(1.0, 1.0, 1.0), path=path)

    links = description.links.items()
    return replace(
        description,
        links={name: replace(link, visuals=tuple(map(as_mesh, link.visuals))) for name, link in links},
    )


@lru_cache(maxsize=256)
def _mesh_bounds(path: Path) -> Array | None:
    import trimesh

    try:
        bounds: Array = np.array(trimesh.load_scene(path, skip_materials=True).bounds, float).reshape(2, 3)
    except Exception:  # each format's reader has errors of its own
        return None
    return bounds if np.isfinite(bounds).all() else None
