"""Writes logs as a LeRobot dataset of version 3.0, with an episode for each."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from armbridge.logs.demonstration import GOAL, demonstrated
from armbridge.logs.foreign.lerobot.frames import EPISODE, FRAME, TIME
from armbridge.logs.foreign.lerobot.info import read_info
from armbridge.logs.foreign.lerobot.names import ACTION, STATE
from armbridge.logs.foreign.lerobot.ours import ROBOT_TYPE, units_of
from armbridge.logs.foreign.parquet import pyarrow_for
from armbridge.logs.log import Log
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import InputError

_CHUNK = "chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_FIRST = _CHUNK.format(chunk_index=0, file_index=0)
_FILES = (
    f"data/{_FIRST}",
    f"meta/episodes/{_FIRST}",
    "meta/tasks.parquet",
    "meta/info.json",
    "meta/stats.json",
)
_PERCENTILES = 1, 10, 50, 90, 99
# LeRobot finds a task by its row's label, which Parquet keeps only in what pandas writes beside the table.
_INDEXED_BY_TASK = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": stored, "metadata": None}
        for name, kind, stored in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ],
}

Frames = dict[str, np.ndarray[Any, Any]]


@dataclass(frozen=True)
class Dataset:
    episodes: int
    frames: int
    fps: int
    names: tuple[str, ...]
    notes: tuple[str, ...]


def export_dataset(
    logs: Iterable[Log], folder: Path, *, fps: int, task: str, overwrite: bool = False
) -> Dataset:
    """The folder appears whole or not at all. Only a dataset that was written here is ever replaced."""
    arrow = pyarrow_for(folder)
    _refuse_to_replace(folder, overwrite)
    episodes: list[Frames] = []
    notes: list[str] = []
    names: tuple[str, ...] = ()
    for log in logs:
        own = tuple(f"{name}.pos" for name in np.array(log.joint_names)[log.recording.measured])
        if own != (names := names or own):
            raise InputError(f"{log.path}: has other joints than the logs before it; a dataset is of one arm")
        for t, state, action in _episodes(log, fps, notes):
            count, first = len(t), sum(len(each[FRAME]) for each in episodes)
            numbers = {
                FRAME: np.arange(count),
                EPISODE: np.full(count, len(episodes)),
                "index": first + np.arange(count),
            }
            floats = {ACTION: action, STATE: state, TIME: t}
            episodes.append(
                {key: each.astype(np.float32) for key, each in floats.items()}
                | numbers
                | {"task_index": np.zeros(count, int)}
            )
    frames = {key: np.concatenate([each[key] for each in episodes]) for key in episodes[0]}
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.parent, prefix=".part.") as scratch:
            _write(arrow, draft := Path(scratch, "new"), episodes, frames, names, fps, task)
            if folder.exists():
                folder.rename(Path(scratch, "old"))
            draft.rename(folder)
    except OSError as error:
        raise InputError(f"{folder}: cannot be written ({error.strerror})") from error
    return Dataset(len(episodes), len(frames[FRAME]), fps, names, tuple(dict.fromkeys(notes)))


def _refuse_to_replace(folder: Path, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, and a dataset is a folder; choose another name")
    files = (each.relative_to(folder).as_posix() for each in folder.rglob("*") if not each.is_dir())
    if (first := next(files, None)) is None:
        return
    if (
        first not in _FILES
        or any(each not in _FILES for each in files)
        or read_info(folder).robot_type != ROBOT_TYPE
    ):
        raise InputError(f"{folder}: holds other files than an exported dataset's; name a new folder")
    if not overwrite:
        raise InputError(f"{folder}: already exists; choose another name, or pass --force to overwrite it")


def _episodes(log: Log, fps: int, notes: list[str]) -> Iterable[tuple[Array, Array, Array]]:
    """Times, states and actions at even times, for each stretch of the log that has no break."""
    log = demonstrated(log)
    notes += [note for note in log.recording.notes if not note.startswith("no effort")]
    asked = log.signals.get(GOAL, log.target)
    if asked is None or asked.shape != log.q.shape or np.isnan(asked[:, log.recording.measured]).any():
        asked = None
        notes.append(f"{log.path}: has no targets, so each action is the position of the frame after")
    gains, offsets = units_of(log.arm)
    state, action = (
        ((each - offsets) / gains)[:, log.recording.measured]
        for each in (log.q, log.q if asked is None else asked)
    )
    for rows in np.split(np.arange(len(log.t)), log.recording.breaks):
        t = log.t[rows] - log.t[rows[0]]
        times = np.arange(int(t[-1] * fps + 1e-6) + 1) / fps
        yield times, _at(times, t, state[rows]), _at(times + (asked is None) / fps, t, action[rows])


def _at(times: Array, t: Array, values: Array) -> Array:
    return np.column_stack([np.interp(times, t, each) for each in values.T])


def _write(
    arrow: Any,
    folder: Path,
    episodes: list[Frames],
    frames: Frames,
    names: tuple[str, ...],
    fps: int,
    task: str,
) -> None:
    data, listing, tasks, info, stats = (folder / name for name in _FILES)
    for file in (data, listing):
        file.parent.mkdir(parents=True)
    columns = {
        key: arrow.FixedSizeListArray.from_arrays(each.ravel(), len(names))
        if each.ndim > 1 and len(names) > 1
        else each.ravel()
        for key, each in frames.items()
    }
    table = arrow.table(columns)
    with arrow.parquet.ParquetWriter(data, table.schema) as writer:
        for each in episodes:  # a row group for each, so that one can be read alone
            writer.write_table(table.slice(int(each["index"][0]), len(each["index"])))
    rows = [
        {
            EPISODE: number,
            "tasks": [task],
            "length": len(each[FRAME]),
            **dict.fromkeys(
                (
                    "data/chunk_index",
                    "data/file_index",
                    "meta/episodes/chunk_index",
                    "meta/episodes/file_index",
                ),
                0,
            ),
            "dataset_from_index": int(each["index"][0]),
            "dataset_to_index": int(each["index"][-1]) + 1,
            **{
                f"stats/{key}/{name}": value
                for key, values in each.items()
                for name, value in _statistics(values).items()
            },
        }
        for number, each in enumerate(episodes)
    ]
    arrow.parquet.write_table(arrow.Table.from_pylist(rows), listing)
    labelled = {"pandas": json.dumps(_INDEXED_BY_TASK)}
    arrow.parquet.write_table(arrow.table({"task_index": [0], "task": [task]}, metadata=labelled), tasks)
    described = {
        "codebase_version": "v3.0",
        "robot_type": ROBOT_TYPE,
        "total_episodes": len(episodes),
        "total_frames": len(frames[FRAME]),
        "total_tasks": 1,
        "fps": fps,
        "splits": {"train": f"0:{len(episodes)}"},
        "data_path": f"data/{_CHUNK}",
        "video_path": None,
        "features": {
            key: {
                "dtype": each.dtype.name,
                "shape": each.shape[1:] or [1],
                "names": names if each.ndim > 1 else None,
            }
            for key, each in frames.items()
        },
    }
    for file, content in (
        (info, described),
        (stats, {key: _statistics(each) for key, each in frames.items()}),
    ):
        file.write_text(json.dumps(content, indent=4), encoding="utf-8")


def _statistics(values: Array) -> dict[str, list[float]]:
    """Those by which LeRobot scales a feature for training."""
    table = values.reshape(len(values), -1).astype(float)
    figures = {name: getattr(table, name)(axis=0) for name in ("min", "max", "mean", "std")}
    figures |= {f"q{share:02d}": np.percentile(table, share, axis=0) for share in _PERCENTILES}
    return {name: each.tolist() for name, each in figures.items()} | {"count": [len(table)]}
