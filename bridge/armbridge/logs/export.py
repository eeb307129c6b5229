"""Writes any log as a table that reads back to the same signals."""

import csv
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np

from armbridge.logs.log import Log
from armbridge.logs.sent import LATENCY, sent_signals
from armbridge.outputs import column_name, drafted, refuse_overwrite
from armbridge_controllers.arrays import Array
from armbridge_controllers.progress import Progress, unreported
from armbridge_urdf.errors import InputError

_ROWS_AT_ONCE = 2000


@dataclass(frozen=True)
class Exported:
    rows: int
    seconds: float
    columns: tuple[str, ...]
    notes: tuple[str, ...]


def export(
    pieces: Callable[[], Iterable[Log]],
    path: Path,
    *,
    overwrite: bool = False,
    progress: Progress = unreported,
) -> Exported:
    """`pieces` reads the log. It is called twice, first to learn which columns hold anything."""
    refuse_overwrite(path, overwrite, suffix=".csv")
    filled: dict[str, bool] = {}
    notes: list[str] = []
    total = 0
    for log in pieces():
        if log.path and path.exists() and path.samefile(log.path):
            raise InputError(f"{path}: is the log itself; name another file")
        for name, values in _columns(log).items():
            filled[name] = filled.get(name, False) or values is not None
        notes += log.recording.notes
        if log.timing is None and log.arm.file.imports.model_dump(exclude_defaults=True):
            notes.append(
                f"the table is in SI units and joint space, so read it without {log.arm.label}'s [import]"
            )
        total += len(log.recording.t)
    names = [name for name, has_values in filled.items() if has_values]
    with drafted(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        seconds = _write(file, names, pieces(), lambda done: progress(done, total))
    return Exported(total, seconds, tuple(names), tuple(dict.fromkeys(notes)))


def _write(file: TextIO, names: list[str], pieces: Iterable[Log], report: Callable[[int], None]) -> float:
    """Returns the last row's time. `repr` gives the shortest digits that read back to the same float."""
    csv.writer(file, lineterminator="\n").writerow(map(column_name, names))
    origin, segment, done, last = None, 0.0, 0, 0.0
    for log in pieces:
        t, columns = log.recording.t, _columns(log)
        origin = t[0] if origin is None else origin
        columns["time"] = np.round(t - origin, 9)
        if (segments := columns["segment"]) is not None:
            columns["segment"], segment = segment + segments, segment + segments[-1]
        absent = np.full(len(t), np.nan)
        table = np.column_stack([absent if (values := columns[name]) is None else values for name in names])
        for first in range(0, len(t), _ROWS_AT_ONCE):
            rows = table[first : first + _ROWS_AT_ONCE].tolist()
            text = "".join([",".join(map(repr, row)) + "\n" for row in rows])
            file.write(text.replace(".0,", ",").replace(".0\n", "\n"))
            report(done := done + len(rows))
        last = float(table[-1, 0])
    return last


def _columns(log: Log) -> dict[str, Array | None]:
    """Every column that a table can have, in order, with None for those that hold nothing here."""
    recording = log.recording
    signals = {
        "position": recording.q,
        "velocity": recording.qd,
        "effort": recording.effort,
        "command": recording.command,
        "request": log.request,
        "target": recording.target,
        **sent_signals(recording),
    }
    columns: dict[str, Array | None] = {"time": recording.t}
    for index, joint in enumerate(recording.joint_names):
        for signal, values in signals.items():
            column = values[:, index] if values is not None and recording.measured[index] else None
            columns[f"{joint}.{signal}"] = None if column is None or np.isnan(column).all() else column
    columns[LATENCY] = np.round(recording.drive.t - recording.t, 9) if recording.drive else None
    columns["phase"] = log.phase
    segments = np.searchsorted(recording.breaks, np.arange(len(recording.t)), side="right")
    columns["segment"] = None if log.phase is None else segments.astype(float)
    return columns
