"""Text tables with lists in their cells, as Python and numpy print them: `[0.1, 0.2]`, `[0.1 0.2]`."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from armbridge.logs.foreign.header import Header, element_names, quoted_lists, split

_LIST = re.compile(r"\s*(?:array\()?[\[(]([^][]*)[\])](?:,\s*dtype=\w+)?\)?\s*")


def with_lists(header: Header, lines: Sequence[str]) -> Header:
    """With a column for each place in the lists of the first row with any. `lines` are the file's first."""
    try:
        row = next((cells for cells in _rows(header, lines[header.lines :]) if any(map(_items, cells))), [])
    except csv.Error:
        return header
    lists = [_items(cell) for cell in row]
    if len(row) != len(header.names):
        return header
    widths = tuple(len(items) if items else 1 for items in lists)
    names = tuple(name for each in zip(header.names, widths, strict=True) for name in element_names(*each))
    units = tuple(unit for unit, width in zip(header.units, widths, strict=True) for _ in range(width))
    return replace(header, names=names, units=units, widths=widths)


def spread(header: Header, lines: Iterable[str]) -> Iterator[str]:
    """The rows of the body, with each value of a list in a cell of its own. Raises csv.Error."""
    for row in _rows(header, lines):
        cells = []
        for cell, width in zip(row, header.widths, strict=False):
            items = _items(cell) or [cell] * (1 if cell.strip() else width)
            # This is no number, so it is reported if its column is used.
            cells += items if len(items) == width else [f"a list of {len(items)}, and not {width}"] * width
        yield (
            header.delimiter.join('"' + " ".join(cell.replace('"', "").split()) + '"' for cell in cells)
            + "\n"
        )


def _rows(header: Header, lines: Iterable[str]) -> Iterable[list[str]]:
    return split(map(quoted_lists, lines), header.delimiter)


def _items(cell: str) -> list[str]:
    match = _LIST.fullmatch(cell)
    return match[1].replace(",", " ").split() if match else []
