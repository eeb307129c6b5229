"""Finds ROS packages and mesh files on disk, with no ROS installed, and reads the meshes."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from armbridge_urdf.description import Array, Description, Flaw, Shape
from armbridge_urdf.errors import InputError

# Nothing else is opened on a URDF's say-so.
MESH_SUFFIXES = (".stl", ".obj", ".dae", ".ply", ".glb", ".gltf", ".off")
MOST_MESH_BYTES = 200_000_000
_LEVELS_UP = 5


def package_folders(package: str, folder: Path, packages: Mapping[str, Path]) -> Iterator[Path]:
    """Where `package` may be, likeliest first, for a file in `folder`."""
    if package in packages:
        yield packages[package]
    for above in _nearby(folder):
        yield above if above.name == package else above / package
    for variable, inner in (("ROS_PACKAGE_PATH", "."), ("AMENT_PREFIX_PATH", "share")):
        for prefix in filter(None, os.environ.get(variable, "").split(os.pathsep)):
            yield Path(prefix, inner, package)


def in_packages(name: str, packages: Mapping[str, Path]) -> list[Path]:
    """Where a path may lead that passes through a folder with the name of one of `packages`."""
    parts = PurePosixPath(name.replace("\\", "/")).parts
    return [
        folder.joinpath(*parts[place + 1 :])
        for place, part in reversed(list(enumerate(parts[:-1])))
        if part in packages
        for folder in (packages[part], packages[part] / part)
    ]


def with_meshes(description: Description, folder: Path, packages: Mapping[str, Path]) -> Description:
    """The robot with each mesh's `path` set, and one flaw for each link that lacks some."""
    links, flaws = {}, list(description.flaws)

    def locate(shape: Shape) -> Shape:
        if shape.kind != "mesh":
            return shape
        return replace(shape, path=next(filter(_is_mesh, _places(shape.filename, folder, packages)), None))

    for name, link in description.links.items():
        visuals, collisions = tuple(map(locate, link.visuals)), tuple(map(locate, link.collisions))
        links[name] = replace(link, visuals=visuals, collisions=collisions)
        lost = [
            shape.filename for shape in (*visuals, *collisions) if shape.kind == "mesh" and not shape.path
        ]
        if lost:
            tried = ", ".join(map(str, _places(lost[0], folder, packages)))
            problem = f"has a mesh that was not found: {', '.join(dict.fromkeys(lost))} (tried {tried})"
            mend = (
                "Dynamics are unaffected. To see it and check its collisions, put the mesh there (a Git LFS "
                "pointer will not do), or in an arm file, under [packages], set the name of its package, or "
                "of any folder in its path, to where that is on this machine."
            )
            flaws.append(Flaw("warning", "missing_mesh", name, problem, mend))
    return replace(description, links=links, flaws=tuple(flaws))


def read_mesh(path: Path) -> list[tuple[Array, NDArray[np.int64]]]:
    """The vertices (V, 3) and triangles (F, 3) of each object in a file, or else InputError.

    A file that states its unit, as COLLADA does, is converted to metres. The URDF's scale comes on top.
    """
    import trimesh

    try:
        scene = trimesh.load_scene(path, skip_materials=True, split_objects=True, group_material=False)
        scale = trimesh.units.unit_conversion(scene.units or "meters", "meters")
        parts = [part for part in scene.dump() if len(getattr(part, "faces", ()))]
        if not parts:
            raise ValueError("it has no faces")
        if not all(np.isfinite(part.vertices).all() for part in parts):
            raise ValueError("a vertex is not finite")
    except Exception as error:  # each format's reader has errors of its own
        raise InputError(f"mesh {path} cannot be read ({error})") from error
    return [(scale * np.asarray(part.vertices), np.asarray(part.faces)) for part in parts]


def leads_elsewhere(filename: str) -> bool:
    """Whether a name is absolute, or climbs out of the folder or package that it starts from."""
    name = re.sub(r"^(package|model)://", "", unquote(filename).strip().replace("\\", "/"))
    return name.startswith("~") or ":" in name or bool({"", ".."} & set(name.split("/")))


def _nearby(folder: Path) -> list[Path]:
    return [folder, *folder.parents][:_LEVELS_UP]


def _places(filename: str, folder: Path, packages: Mapping[str, Path]) -> list[Path]:
    name = filename.replace("\\", "/").replace("file://$(find ", "$(find ")
    if name.startswith("$(find "):
        name = "package://" + name.removeprefix("$(find ").replace(")", "", 1)
    scheme, _, rest = name.rpartition("://")
    if scheme in ("package", "model"):
        package, _, inner = rest.partition("/")
        places = [each / inner for each in package_folders(package, folder, packages)]
        places += [above / inner for above in _nearby(folder)[:3]]  # the package's folder was renamed
    else:
        places = [folder / rest, folder / unquote(rest), Path(os.path.expanduser(rest))]  # noqa: PTH111
        places = [place for place in places if place.is_absolute()]
    places += in_packages(unquote(rest), packages)
    # A path into its author's own workspace: look for its tail beside the file.
    is_absolute = scheme == "file" or rest.startswith("/") or rest[1:3] == ":/"
    parts = PurePosixPath(rest).parts[1:] if is_absolute else ()
    places += [above.joinpath(*parts[start:]) for start in range(len(parts)) for above in _nearby(folder)[:2]]
    return list(dict.fromkeys(places))


def _is_mesh(path: Path) -> bool:
    try:
        if not path.is_file() or any(
            each.suffix.lower() not in MESH_SUFFIXES for each in (path, path.resolve())
        ):
            return False
        with path.open("rb") as file:
            head = file.read(32)
        return (
            bool(head) and not head.startswith(b"version https://") and path.stat().st_size <= MOST_MESH_BYTES
        )
    except (OSError, ValueError):
        return False
