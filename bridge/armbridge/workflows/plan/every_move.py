"""`plan --all`: every move between the named poses, and the collision grid, for a robot's own code."""

import json
import re
from dataclasses import asdict, dataclass
from itertools import permutations
from pathlib import Path
from typing import Any

from armbridge.outputs import refuse_overwrite, write_text
from armbridge.runtime.planning.workspace import Workspace
from armbridge.workflows.plan.job import Warn, opened
from armbridge.workflows.plan.options import SceneOptions
from armbridge.workflows.plan.result import as_csv, summarise
from armbridge_controllers.planning.grid import MOST_JOINTS
from armbridge_controllers.progress import Progress
from armbridge_urdf.errors import InputError

MOST_POSES = 64
INDEX, GRID = "moves.json", "grid.json"

_FORMAT = 1
_LONGEST_STEM = 60


@dataclass(frozen=True)
class Move:
    """Between two named poses. One that was refused has only its `error`."""

    start: str
    goal: str
    file: str | None = None
    duration: float | None = None
    closest: float | None = None
    error: str | None = None


@dataclass(frozen=True)
class Index:
    """What the folder holds. `grid` is None for an arm with too many joints to have one."""

    format: int
    joints: tuple[str, ...]
    rate: float
    poses: dict[str, list[float]]
    moves: list[Move]
    grid: str | None
    unchecked: list[str]
    warnings: list[str]


def plan_every_move(
    arm: str,
    scene: SceneOptions,
    folder: Path,
    *,
    speed: float,
    straight: bool,
    force: bool,
    warn: Warn,
    progress: Progress,
) -> Index:
    """A move that is refused is listed with the reason, and the others are still written."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file; --all writes into a folder")
    workspace = opened(arm, scene, speed, warn)
    loaded, warnings = workspace.arm, list(workspace.collisions.warnings)
    poses = {name: loaded.pose(name) for name in loaded.pose_names}
    if not 2 <= len(poses) <= MOST_POSES:
        raise InputError(
            f"{loaded.label}: --all needs 2 to {MOST_POSES} poses under [poses], and there are {len(poses)}"
        )
    stems = _file_stems(list(poses))
    files = {pair: "{}-to-{}.csv".format(*map(stems.get, pair)) for pair in permutations(poses, 2)}
    grid = GRID if len(loaded.joint_names) <= MOST_JOINTS else None
    for name in filter(None, (INDEX, grid, *files.values())):
        refuse_overwrite(folder / name, force)

    moves: list[Move] = []
    for (start, goal), name in files.items():
        progress(len(moves), len(files))
        try:
            plan = workspace.plan(poses[start], poses[goal], speed=speed, straight=straight)
            summary, table = summarise(workspace, plan), as_csv(loaded, plan.move, feed_forward=True)
        except InputError as refusal:
            moves.append(Move(start, goal, error=str(refusal)))
            if (folder / name).exists():
                warn(f"{folder / name} is left from an earlier plan, and may no longer be clear")
            continue
        for warning in plan.warnings:
            warnings.append(f"{start} to {goal}: {warning}")
            warn(warnings[-1])
        write_text(folder / name, table, force=force)
        moves.append(Move(start, goal, name, summary.duration, summary.closest))
    if grid:
        write_text(folder / grid, json.dumps(_grid_data(workspace)) + "\n", force=force)
    named, unchecked = {name: q.tolist() for name, q in poses.items()}, workspace.collisions.links.unchecked
    index = Index(_FORMAT, loaded.joint_names, loaded.rate, named, moves, grid, unchecked, warnings)
    write_text(folder / INDEX, json.dumps(asdict(index), indent=2) + "\n", force=force)
    if unsaved := scene.unsaved(loaded):
        warn(unsaved)
    return index


def _file_stems(names: list[str]) -> dict[str, str]:
    """Names that are safe in any file system, and differ even where case does not count."""
    stems: dict[str, str] = {}
    for name in names:
        stem = re.sub(r"\W", "_", name, flags=re.ASCII)[:_LONGEST_STEM] or "_"
        while stem.lower() in map(str.lower, stems.values()):
            stem += "_"
        stems[name] = stem
    return stems


def _grid_data(workspace: Workspace) -> dict[str, Any]:
    grid = workspace.grid()
    return {
        "format": _FORMAT,
        "joints": workspace.arm.joint_names,
        "corner": grid.corner.tolist(),
        "cell": grid.cell.tolist(),
        "shape": grid.free.shape,
        "clearance": workspace.collisions.scene.clearance,
        "free": grid.free.astype(int).tolist(),
    }
