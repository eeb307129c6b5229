"""The entries of AdvantageScope's two CSV exports: a column for each, or rows of `Timestamp,Key,Value`."""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache
from itertools import chain, count, islice
from math import isfinite

import numpy as np

from armbridge.config.import_section import ImportSection
from armbridge.logs.foreign import cells
from armbridge.logs.foreign.header import Header
from armbridge.logs.foreign.text_rows import TextRow, parsed_rows
from armbridge.logs.foreign.timeline import presumed_unit, seconds_per
from armbridge.logs.foreign.wpilib.entries import Entry, Source, state_of
from armbridge.logs.foreign.wpilib.mechanisms import SYSID
from armbridge_urdf.errors import InputError

# Entries are held whole, and a list is read twice.
MOST_BYTES = 500 * 10**6

_PATH = re.compile(r"[^\[(]*\w/[^\W\d]|NT:|DS:|/")
_SAMPLE = 1000  # rows


def is_export(header: Header, mapping: ImportSection) -> bool:
    """Whether it has a `Timestamp`, and either keys and values or columns that are named as entries are."""
    if not header.has("timestamp") or mapping.period or (mapping.time or "timestamp").lower() != "timestamp":
        return False
    if mapping.position and "timestamp" in header.names:  # so spelled by some other program
        return _is_list(header)
    return _is_list(header) or any(_PATH.match(name) or SYSID.match(name) for name in header.names)


def open_export(
    header: Header, rows: Callable[[], Iterable[TextRow]], mapping: ImportSection, notes: list[str]
) -> Source:
    """`rows` gives the table's rows anew each time."""
    path = header.path
    if (size := path.stat().st_size) > MOST_BYTES:
        raise InputError(
            f"{path}: is {size / 1e6:.0f} MB, and the limit for AdvantageScope's tables is "
            f"{MOST_BYTES / 1e6:g} MB; export it again with only the mechanism's prefix"
        )
    time, stated = header.find("timestamp") or (0, None)
    scale = seconds_per(header, time, mapping.time_unit or stated or "s")
    key, value = ((header.find(name) or (0,))[0] for name in ("key", "value"))
    width, is_list = len(header.names), _is_list(header)
    if not (sample := [row for _, row in islice(rows(), _SAMPLE) if len(row) >= width]):
        raise InputError(f"{path}: has a header in row {header.lines}, but no data")
    # By name, the key of the rows that have it, its column, and its place in an array.
    places: dict[str, tuple[str, int, int | None]] = {}
    for row in (
        (row for _, row in rows() if len(row) >= width) if is_list else sample[:: len(sample) // 9 + 1]
    ):
        for name, column in [(row[key].strip(), value)] if is_list else zip(header.names, count()):
            if name and column != time:
                places.setdefault(name, (name * is_list, column, None))
                for place in range(row[column].count(";") + 1 if row[column].startswith("[") else 0):
                    places.setdefault(f"{name}/{place}", (name * is_list, column, place))

    @cache
    def decimal(column: int) -> str:
        return mapping.decimal or cells.decimal_mark(row[column] for row in sample) or "."

    def load(names: Collection[str]) -> dict[str, Entry]:
        wanted = defaultdict(list)
        for name in names:
            wanted[places[name][0]].append((name, *places[name][1:]))

        def parse(row: list[str]) -> list[tuple[str, float, float]] | None:
            if len(row) < width:
                raise IndexError
            if any(row[width:]):
                raise ValueError(header.delimiter.join(row[width - 1 :]))
            if not isfinite(t := scale * cells.time(row[time], decimal(time))):
                return None
            found = wanted.get(row[key].strip() * is_list, ())
            return [(name, t, _number(row[column], place, decimal(column))) for name, column, place in found]

        samples = {name: array("d") for name in names}
        for name, t, number in chain.from_iterable(parsed_rows(path, rows(), parse, notes)):
            samples[name].extend((t, number))
        if not (mapping.time_unit or stated):
            presumed_unit(header, time, np.unique(max(samples.values(), key=len)[::2]), header.lines + 1)
        return {name: (np.array(each[::2]), np.array(each[1::2])) for name, each in samples.items()}

    stated_units = dict(zip(header.names, header.units, strict=True))
    return Source(path, {name: stated_units.get(name) or None for name in places}, load)


def _is_list(header: Header) -> bool:
    return header.has("key") and header.has("value")


def _number(cell: str, place: int | None, decimal: str) -> float:
    """An array is written as `[1; 2]`. Raises ValueError."""
    if cell.startswith("["):
        cell, decimal = "".join(cell.strip("[] ").split(";")[place or 0 :][:1]), "."
    if isfinite(state := state_of(cell)):
        return state
    return cells.number(cell, decimal)
