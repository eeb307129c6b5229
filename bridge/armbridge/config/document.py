"""Edits an arm file and keeps its comments and order."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit
from tomlkit.items import InlineTable

from armbridge.config.arm import Arm
from armbridge.config.load import BUILT_IN, beside
from armbridge.config.validation import MOST_BYTES
from armbridge_urdf.read import BUILT_IN_FOLDER
from armbridge_urdf.text import read_text


class ArmDocument:
    """The text of an arm file whose relative paths start from the folder of `path`."""

    def __init__(self, text: str, path: Path) -> None:
        self._document = tomlkit.parse(text)
        self._path = path
        self._given: set[tuple[str, ...]] = set()

    @classmethod
    def of(cls, arm: Arm) -> "ArmDocument":
        """The arm's own file; for an arm that has none, a new one that says the same."""
        if arm.path:
            return cls(read_text(arm.path, most_bytes=MOST_BYTES), arm.path)
        document = cls(arm.snapshot()[1], arm.urdf_path or Path(arm.name))
        document._document["urdf"] = arm.file.urdf
        return document

    def set(self, *keys: str, value: Any) -> None:
        """Sets a key, making its tables if need be. None removes it. A new path is written as given."""
        table: Any = self._document
        for depth, key in enumerate(keys[:-1], start=2):
            if key not in table:
                inline = isinstance(table, InlineTable)
                table[key] = tomlkit.inline_table() if inline else tomlkit.table(depth < len(keys))
            table = table[key]
        self._given.add(keys)
        if value is None:
            table.pop(keys[-1], None)
        else:
            table[keys[-1]] = value.tolist() if isinstance(value, np.ndarray | np.generic) else value

    def update(self, values: Mapping[str, Any], *table: str) -> None:
        """Sets every key of these nested tables, and leaves the others."""
        for key, value in values.items():
            if isinstance(value, Mapping):
                self.update(value, *table, key)
            else:
                self.set(*table, key, value=value)

    def text(self, folder: Path) -> str:
        """The file as it should read in `folder`, with its paths still leading to the same places."""
        document: Any = tomlkit.parse(tomlkit.dumps(self._document))
        if folder.resolve() != self._path.parent.resolve():
            packages = [("packages", name) for name in document.get("packages", {})]
            for *table, key in {
                ("urdf",),
                ("emulator", "urdf"),
                ("import", "calibration"),
                *packages,
            } - self._given:
                holder = document.get(table[0], {}) if table else document
                if key in holder:
                    holder[key] = path_from(folder, beside(self._path, holder[key]))
            for name, keys in document.get("scene", {}).get("objects", {}).items():
                if "urdf" in keys and ("scene", "objects", name, "urdf") not in self._given:
                    keys["urdf"] = path_from(folder, beside(self._path, keys["urdf"]))
        return tomlkit.dumps(document)


def path_from(folder: Path, target: Path) -> str:
    """`target` as an arm file in `folder` should name it: relative if it is near, else absolute."""
    if target.resolve().parent == BUILT_IN_FOLDER.resolve():
        return BUILT_IN + target.name
    try:
        relative = Path(os.path.relpath(target.resolve(), folder.resolve()))
    except ValueError:  # on another drive
        return target.resolve().as_posix()
    climbs = relative.parts.count("..")
    near = climbs <= 2 and climbs < len(folder.resolve().parents)
    return (relative if near else target.resolve()).as_posix()
