"""Reads a `.urdf` or `.xacro` file, and finds the built-in arms."""

from collections.abc import Mapping
from pathlib import Path

from armbridge_urdf.description import Description
from armbridge_urdf.expand import expand_xacro
from armbridge_urdf.meshes import with_meshes
from armbridge_urdf.parse import MOST_BYTES, parse_urdf
from armbridge_urdf.text import read_text

BUILT_IN_FOLDER = Path(__file__).parent / "arms"


def built_in_arms() -> dict[str, Path]:
    """The arm file of each built-in arm, by name."""
    return {path.stem: path for path in sorted(BUILT_IN_FOLDER.glob("*.toml"))}


def read_description(
    path: str | Path,
    *,
    packages: Mapping[str, Path] | None = None,
    xacro_args: Mapping[str, str] | None = None,
) -> Description:
    """The robot in a file. `packages` gives the folders of ROS packages that are not near it."""
    path = Path(path).expanduser()
    text = read_text(path, most_bytes=MOST_BYTES)
    if path.suffix.lower() == ".xacro":
        description = expand_xacro(text, path.absolute(), packages or {}, xacro_args or {})
    else:
        description = parse_urdf(text, source=str(path))
    return with_meshes(description, path.resolve().parent, packages or {})
