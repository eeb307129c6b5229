"""The entries of AdvantageScope's two CSV exports: a column for each, or rows of `Timestamp,Key,Value`."""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import chain, islice
from math import isfinite

import numpy as np

from armbridge.config.import_section import ImportSection
from armbridge.logs.foreign import cells, units
from armbridge.logs.foreign.header import Header
from armbridge.logs.foreign.text_rows import TextRow, parsed_rows
from armbridge.logs.foreign.wpilib.entries import Entry, Source, state_of
from armbridge.logs.foreign.wpilib.mechanisms import SYSID
from armbridge_urdf.errors import InputError

# Entries are held whole, and a list is read twice.
MOST_BYTES = 500 * 10**6

_PATH = re.compile(r"[^\[(]*\w/[^\W\d]|NT:|DS:|/")
_SAMPLE = 1000  # rows

# An entry's name, and its cell.
_Cell = tuple[str, str]


def is_export(header: Header, mapping: ImportSection) -> bool:
    """Whether it has a `Timestamp`, and either keys and values or columns that are named as entries are."""
    if not header.has("timestamp") or mapping.period or (mapping.time or "timestamp").lower() != "timestamp":
        return False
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
    (time, stated), key, value = (header.find(name) or (-1, None) for name in ("timestamp", "key", "value"))
    scale = units.TIME.get(mapping.time_unit or units.spelled(stated or "") or "s", 1.0)
    columns = {name: index for index, name in enumerate(header.names) if name and index != time}
    is_list, sample = _is_list(header), [row for _, row in islice(rows(), _SAMPLE)]
    decimal = mapping.decimal or cells.decimal_mark(cell for row in sample for cell in row[:50]) or "."

    def named(row: list[str], wanted: Iterable[str]) -> Iterable[_Cell]:
        if len(row) > len(header.names) and any(row[len(header.names) :]):
            raise ValueError(header.delimiter.join(row[len(header.names) - 1 :]))
        if is_list:
            return [(row[key[0]].strip(), row[value[0]])]
        return [(name, row[columns[name]]) for name in wanted]

    places: dict[str, tuple[str, int | None]] = {} if is_list else {name: (name, None) for name in columns}
    for row in (row for _, row in rows()) if is_list else sample:
        for name, cell in named(row[: len(header.names)], columns) if len(row) >= len(header.names) else ():
            places.setdefault(name, (name, None))
            for place in range(cell.count(";") + 1 if cell.startswith("[") else 0):
                places.setdefault(f"{name}/{place}", (name, place))

    def load(names: Collection[str]) -> dict[str, Entry]:
        wanted = defaultdict(list)
        for name in names:
            wanted[places[name][0]].append(name)

        def parse(row: list[str]) -> list[tuple[str, float, float]] | None:
            t = scale * cells.time(row[time], decimal)
            found = ((name, cell) for key, cell in named(row, wanted) for name in wanted.get(key, ()))
            values = [(name, t, _number(cell, places[name][1], decimal)) for name, cell in found]
            return values if isfinite(t) else None

        samples = {name: array("d") for name in names}
        for name, t, number in chain.from_iterable(parsed_rows(path, rows(), parse, notes)):
            samples[name].extend((t, number))
        return {name: (np.array(each[::2]), np.array(each[1::2])) for name, each in samples.items()}

    stated_units = dict(zip(header.names, header.units, strict=True))
    return Source(path, {name: stated_units.get(name) or None for name in places}, load)


def _is_list(header: Header) -> bool:
    return header.has("key") and header.has("value")


def _number(cell: str, place: int | None, decimal: str) -> float:
    """An array is written as `[1; 2]`. Raises ValueError."""
    if place is not None and cell.startswith("["):
        cell = "".join(cell.strip("[] ").split(";")[place : place + 1])
    if isfinite(state := state_of(cell)):
        return state
    return cells.number(cell, decimal)
