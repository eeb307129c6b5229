"""Reads a `.urdf` or `.xacro` file, and finds the built-in arms."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from armbridge_urdf.description import Description, Flaw
from armbridge_urdf.expand import expand_xacro
from armbridge_urdf.meshes import with_meshes
from armbridge_urdf.parse import MOST_BYTES, parse_urdf
from armbridge_urdf.text import read_text


def built_in_arms() -> dict[str, Path]:
    """The arm file of each built-in arm, by name."""
    return {path.stem: path for path in sorted((Path(__file__).parent / "arms").glob("*.toml"))}


def read_description(
    path: str | Path,
    *,
    packages: Mapping[str, Path] | None = None,
    xacro_args: Mapping[str, str] | None = None,
) -> Description:
    """The robot in a file. `packages` gives the folders of ROS packages that are not near it."""
    path = Path(path).expanduser()
    text = read_text(path, most_bytes=MOST_BYTES)
    flaws: list[Flaw] = []
    if path.suffix.lower() == ".xacro":
        text, flaws = expand_xacro(text, path.absolute(), packages or {}, xacro_args or {})
    description = parse_urdf(text, source=str(path))
    return with_meshes(
        replace(description, flaws=(*flaws, *description.flaws)), path.resolve().parent, packages or {}
    )
