"""Reads the time and signals of a CSV or Parquet table, in pieces."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.import_section import ImportSection
from armbridge.logs.foreign.columns import (
    has_columns,
    locate,
    text_header,
    time_column,
    with_bare_names,
    with_lists_sought,
)
from armbridge.logs.foreign.header import Header
from armbridge.logs.foreign.named_rows import find_layout, is_read_by_name, read_named_rows
from armbridge.logs.foreign.parquet import ParquetTable, is_parquet
from armbridge.logs.foreign.rows import Block, read_blocks
from armbridge.logs.foreign.series import SIGNALS, Column, Series
from armbridge.logs.foreign.text_rows import TextRow, text_rows
from armbridge.logs.foreign.timeline import Timeline
from armbridge.logs.foreign.wpilib.entries import read_entries
from armbridge.logs.foreign.wpilib.tables import is_export, open_export
from armbridge.logs.samples import nothing_between, within
from armbridge.logs.sent import LATENCY, SENT
from armbridge_controllers.arrays import Array
from armbridge_controllers.progress import Progress, unreported
from armbridge_urdf.errors import InputError

# The segment of a log that has no phases. Unlike `segment`, it is no word that another program would use.
LOG_SEGMENT = "log_segment"

# Reads these columns, of which the first is the time if so told.
_Body = Callable[[list[int], bool], Iterator[Block]]


def read_table(
    path: Path, arm: Arm, mapping: ImportSection, start: float, end: float, rows: float, progress: Progress
) -> Iterator[Series]:
    """The rows from `start` to `end`, in consecutive pieces of about `rows` where the layout allows."""
    apart = ("effort",) if mapping.effort_file else ()
    notes: list[str] = []
    wanted = [each for each in SIGNALS + SENT if each not in apart]
    table = _Table(path, arm, mapping, wanted)
    if series := _read_whole(table, arm, mapping, (start, end), progress):
        yield series
        return
    mapping = with_bare_names(table.header, arm, mapping)
    header, body = table.numbers(notes, progress)
    places = locate(header, arm, mapping, wanted, notes)
    labels = {key: (header.label(index), unit) for key, (index, unit) in places.items()}
    indexes = [index for index, _ in places.values()]
    # Only in a table that `export` wrote do such common words have our meanings.
    own = {name: name for name in ("phase", "segment")} if header.names[-2:] == ("phase", "segment") else {}
    own |= {key: name for key, name in (("segment", LOG_SEGMENT), (LATENCY, LATENCY)) if name in header.names}
    indexes = [*map(header.names.index, own.values()), *indexes]
    blocks = _timed_blocks(header, body, indexes, mapping, notes)
    if mapping.effort_file:
        other, beside = _Table(path.parent / mapping.effort_file, arm, mapping, apart).numbers([], unreported)
        places = locate(other, arm, mapping, apart, notes)
        labels |= {key: (other.label(index), unit) for key, (index, unit) in places.items()}
        blocks = _widened(blocks, other, beside([index for index, _ in places.values()], False))
    for piece in _pieces(path, blocks, start, end, rows):
        signals = piece[:, -len(labels) :].T
        columns = {key: Column(values, *labels[key]) for key, values in zip(labels, signals, strict=True)}
        of_rows = dict(zip(own, piece[:, 1:].T, strict=False))
        yield Series(path, mapping, piece[:, 0], columns, **of_rows, notes=notes.copy())
        notes.clear()


class _Table:
    """A text or Parquet file, which can be read as numbers or as cells. `header` has the names as stored."""

    def __init__(self, path: Path, arm: Arm, mapping: ImportSection, signals: Sequence[str]) -> None:
        self._sought = arm, mapping, signals
        self._parquet = ParquetTable(path) if is_parquet(path) else None
        self.header = self._parquet.stored_header if self._parquet else text_header(path, *self._sought)

    def cells(self, progress: Progress = unreported) -> Iterator[TextRow]:
        return self._parquet.text_rows() if self._parquet else text_rows(self.header, progress)

    def numbers(self, notes: list[str], progress: Progress) -> tuple[Header, _Body]:
        if parquet := self._parquet:
            return parquet.header, lambda indexes, timed: parquet.blocks(indexes, timed, progress)
        header, decimal = with_lists_sought(self.header, *self._sought), self._sought[1].decimal
        return header, lambda indexes, timed: read_blocks(
            header, indexes, notes, timed=timed, decimal=decimal, progress=progress
        )


def _read_whole(
    table: _Table, arm: Arm, mapping: ImportSection, span: tuple[float, float], progress: Progress
) -> Series | None:
    """None for the usual layout, with a column for each signal of each joint and a row for each sample."""
    header = table.header
    is_mapped = any(keys.position for keys in (mapping, *mapping.joints.values()))
    if mapping.effort_file or (not is_mapped and has_columns(header, arm, mapping, "position")):
        return None
    if header.delimiter and is_export(header, mapping):
        notes: list[str] = []
        return read_entries(open_export(header, table.cells, mapping, notes), arm, mapping, span, notes)
    if (layout := find_layout(header, table.cells(), mapping)) and is_read_by_name(layout, arm, mapping):
        return read_named_rows(layout, table.cells(progress), arm, mapping, span, [])
    return None


def _timed_blocks(
    header: Header, body: _Body, indexes: list[int], mapping: ImportSection, notes: list[str]
) -> Iterator[Array]:
    """Rows of the time, in seconds from the first, and then these columns."""
    if (place := time_column(header, mapping)) is None:
        assert mapping.period
        count = 0
        for block in body(indexes, False):
            yield np.column_stack([(count + np.arange(len(block.rows))) * mapping.period, block.values])
            count += len(block.rows)
        return
    column, unit = place
    if mapping.period:
        notes.append(
            f"period is not used, as {header.label(column)} holds the time; --map time= leaves that out"
        )
    timeline = Timeline(header, column, mapping.time_unit or unit)
    for block in body([column, *indexes], True):
        yield np.column_stack([timeline.seconds(block, notes), block.values[:, 1:]])


def _widened(blocks: Iterable[Array], other: Header, beside: Iterable[Block]) -> Iterator[Array]:
    """With the columns of another file at their right. Both files are read whole."""
    left, right = np.concatenate(list(blocks)), np.concatenate([block.values for block in beside])
    if len(left) != len(right):
        raise InputError(
            f"{other.path}: has {len(right)} rows and the log {len(left)}; they must match row for row"
        )
    yield np.hstack([left, right])


def _pieces(path: Path, blocks: Iterable[Array], start: float, end: float, rows: float) -> Iterator[Array]:
    kept, count, latest = [], 0, 0.0
    for block in blocks:
        kept.append(block[within(block[:, 0], start, end)])
        count, latest = count + len(kept[-1]), np.fmax.reduce(block[:, 0], initial=latest)
        # With some held back, the last piece is never too short to analyse.
        if count > 1.25 * rows:
            table = np.concatenate(kept)
            kept, count = [table[int(rows) :].copy()], count - int(rows)
            yield table[: int(rows)]
        if latest > end:
            break
    if not count:
        raise nothing_between(path, start, end, latest)
    yield np.concatenate(kept)
