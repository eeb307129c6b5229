"""Writes any log as a CSV or Parquet table that reads back to the same signals."""

import csv
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from armbridge.logs.foreign import parquet
from armbridge.logs.foreign.table import LOG_SEGMENT
from armbridge.logs.log import Log
from armbridge.logs.sent import LATENCY, sent_signals
from armbridge.outputs import column_name, drafted, refuse_overwrite
from armbridge_controllers.arrays import Array
from armbridge_controllers.progress import Progress, unreported
from armbridge_urdf.errors import InputError

_ROWS_AT_ONCE = 2000
# Those that promise text, and no other form of it.
_TEXT_SUFFIXES = (".csv", ".txt", ".text", ".dat", ".log", ".out", ".tmp")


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
    write = _writer(path)
    refuse_overwrite(path, overwrite)
    filled: dict[str, bool] = {}
    notes: list[str] = []
    total, first, last = 0, inf, -inf
    for log in pieces():
        if log.path and path.exists() and path.samefile(log.path):
            raise InputError(f"{path}: is the log itself; name another file")
        if (
            log.path
            and path.suffix == ".parquet"
            and path.resolve().is_relative_to(log.path.resolve() / "data")
        ):
            raise InputError(f"{path}: is among the dataset's own files; name another folder")
        for name, values in _columns(log).items():
            filled[name] = filled.get(name, False) or values is not None
        notes += log.recording.notes
        if log.timing is None and log.arm.file.imports.model_dump(exclude_defaults=True):
            notes.append(
                f"the table is in SI units and joint space, so read it without {log.arm.label}'s [import]"
            )
        total += len(log.recording.t)
        first, last = min(first, log.recording.t[0]), log.recording.t[-1]
    names = [name for name, has_values in filled.items() if has_values]
    with drafted(path) as draft:
        write(draft, names, _blocks(names, pieces(), lambda done: progress(done, total)))
    return Exported(total, float(np.round(last - first, 9)), tuple(names), tuple(dict.fromkeys(notes)))


def _writer(path: Path) -> Callable[[Path, list[str], Iterable[Array]], None]:
    """By the suffix. An ending that is not a word, as in `run.2` or `sweep-0.5Hz`, is none."""
    suffix = path.suffix.lower()
    if suffix in parquet.SUFFIXES:
        return partial(_write_parquet, parquet.pyarrow_for(path))
    if suffix in _TEXT_SUFFIXES or not suffix[1:2].isalpha():
        return _write_csv
    raise InputError(f"{path}: a log is not written as {suffix}; end its name in .csv or .parquet")


def _blocks(names: list[str], pieces: Iterable[Log], report: Callable[[int], None]) -> Iterator[Array]:
    """A table (rows, names) for each piece. Times and segments run on from one to the next."""
    origin, segment, done = None, 0.0, 0
    for log in pieces:
        t, columns = log.recording.t, _columns(log)
        origin = t[0] if origin is None else origin
        columns["time"] = np.round(t - origin, 9)
        segments = segment + _segments(log)
        columns["segment"] = columns[LOG_SEGMENT] = segments
        absent = np.full(len(t), np.nan)
        yield np.column_stack([absent if (values := columns[name]) is None else values for name in names])
        segment = segments[-1]
        report(done := done + len(t))


def _write_csv(path: Path, names: list[str], blocks: Iterable[Array]) -> None:
    """`repr` gives the shortest digits that read back to the same float."""
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(map(column_name, names))
        for table in blocks:
            for first in range(0, len(table), _ROWS_AT_ONCE):
                rows = table[first : first + _ROWS_AT_ONCE].tolist()
                text = "".join([",".join(map(repr, row)) + "\n" for row in rows])
                file.write(text.replace(".0,", ",").replace(".0\n", "\n"))


def _write_parquet(arrow: Any, path: Path, names: list[str], blocks: Iterable[Array]) -> None:
    """Float64 throughout, with nulls for what is absent, and checksums so that damage is found."""
    schema = arrow.schema([(name, arrow.float64()) for name in names])
    with (
        path.open("wb") as file,
        arrow.parquet.ParquetWriter(file, schema, write_page_checksum=True) as writer,
    ):
        for table in blocks:
            columns = [arrow.array(values, mask=np.isnan(values)) for values in table.T]
            writer.write_table(arrow.Table.from_arrays(columns, schema=schema))


def _segments(log: Log) -> Array:
    return np.searchsorted(log.recording.breaks, np.arange(len(log.recording.t)), side="right").astype(float)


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
    columns["segment"] = None if log.phase is None else _segments(log)
    columns[LOG_SEGMENT] = _segments(log) if log.phase is None and recording.breaks else None
    return columns
