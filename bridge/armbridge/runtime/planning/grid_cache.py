"""Collision grids on disk, named by everything that they depend on. The cache is only ever a saving."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from armbridge.config.arm import Arm
from armbridge.outputs import drafted
from armbridge_controllers.planning.grid import Grid, build_grid, open_grid
from armbridge_controllers.planning.space import FreeSpace
from armbridge_controllers.progress import Progress, unreported
from armbridge_urdf.errors import InputError

_FORMAT = 1
_MOST_FILES = 200


def cached_grid(arm: Arm, space: FreeSpace, progress: Progress = unreported) -> Grid:
    """A file holds one bit a cell, after a SHA-256 of its own name and those bits."""
    blank = open_grid(space.proximity.levers, arm.limits)
    key = _key(arm, space, blank)
    path = user_cache_path("armbridge", appauthor=False) / "grids" / key
    with suppress(OSError):
        with path.open("rb") as file:
            digest, bits = file.read(32), file.read(blank.free.size // 8 + 2)
        if digest == _digest(key, bits):
            free = np.unpackbits(np.frombuffer(bits, np.uint8), count=blank.free.size)
            return replace(blank, free=free.astype(bool).reshape(blank.free.shape))
    grid = build_grid(space, arm.limits, progress)
    with suppress(OSError, InputError):
        _store(path, np.packbits(grid.free).tobytes())
    return grid


def _digest(key: str, bits: bytes) -> bytes:
    return hashlib.sha256(key.encode() + bits).digest()


def _store(path: Path, bits: bytes) -> None:
    with drafted(path) as draft:
        draft.write_bytes(_digest(path.name, bits) + bits)
    for old in sorted(path.parent.glob("*.grid"), key=lambda each: each.stat().st_mtime)[:-_MOST_FILES]:
        old.unlink()


def _key(arm: Arm, space: FreeSpace, blank: Grid) -> str:
    """Masses, speeds, poses and the names of files are left out: they do not change which cells are free."""
    description, scene = arm.description, arm.file.scene
    parts: list[object] = [_FORMAT, space.proximity.pairs, space.clearances.tolist()]
    parts += [space.proximity.levers.tolist()]
    parts += [blank.corner.tolist(), blank.cell.tolist(), blank.free.shape]
    parts += [(scene.floor, scene.obstacles) if scene else None]
    for joint in description.joints:
        parts += [
            joint.kind,
            joint.parent,
            joint.child,
            joint.origin.tolist(),
            joint.axis.tolist(),
            joint.mimic,
        ]
    for name, link in description.links.items():
        for shape in link.collisions or link.visuals:
            parts += [name, shape.kind, shape.size, shape.origin.tolist()]
            with suppress(OSError):  # a mesh that cannot be read is left out of the grid as well
                parts += [shape.path and hashlib.sha256(shape.path.read_bytes()).hexdigest()]
    return f"{hashlib.sha256(repr(parts).encode()).hexdigest()[:32]}.grid"
