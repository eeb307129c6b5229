"""The chosen columns of a table's body, as numbers.

The body is read in blocks. numpy parses a regular block; any other is taken cell by cell, which also
finds the row and column of whatever is wrong.
"""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np

from armbridge.logs.foreign import cells
from armbridge.logs.foreign.header import Header, split
from armbridge.logs.foreign.lists import spread
from armbridge.logs.foreign.text_rows import lines_of, open_table
from armbridge_controllers.arrays import Array, Indices
from armbridge_controllers.progress import Progress, unreported
from armbridge_urdf.errors import InputError

_BLOCK = 2000


@dataclass(frozen=True, eq=False)
class Block:
    """`values` (N, columns asked), the file's row number (N,) of each, and whether time is a clock's."""

    values: Array
    rows: Indices
    clock: bool


def read_blocks(
    header: Header,
    columns: Sequence[int],
    notes: list[str],
    *,
    timed: bool,
    decimal: str | None,
    progress: Progress = unreported,
) -> Iterator[Block]:
    """If `timed`, the first of `columns` is the time. At the end, `notes` gets what was left out."""
    parser = _Parser(header, list(columns), timed, decimal)
    count, size = 0, header.path.stat().st_size
    with open_table(header.path) as file:
        lines, row = islice(lines_of(header.path, file), header.lines, None), header.lines + 1
        body = _spread(header, lines) if header.widths else lines
        while block := list(islice(body, _BLOCK)):
            # A quoted cell may run over several lines.
            open_quote = "".join(block).count('"') % 2
            while open_quote and len(block) < 2 * _BLOCK and (line := next(body, None)):
                block.append(line)
                open_quote ^= line.count('"') % 2
            try:
                values, rows = parser.parse(block, row)
            except csv.Error as error:
                raise InputError(
                    f"{header.path}: from row {row} on: {error}; look for an open quote"
                ) from error
            progress(file.buffer.tell(), size)
            yield Block(values, rows, parser.clock)
            row, count = row + len(block), count + len(rows)
    if not count:
        raise parser.problem or InputError(f"{header.path}: has a header in row {header.lines}, but no data")
    notes += parser.notes()


def _spread(header: Header, lines: Iterable[str]) -> Iterator[str]:
    try:
        yield from spread(header, lines)
    except csv.Error as error:
        raise InputError(f"{header.path}: {error}; look for an open quote") from error


@dataclass
class _Parser:
    """`problem` is the error for a row of words, raised only if data follows; else that was a footer."""

    header: Header
    columns: list[int]
    timed: bool
    decimal: str | None
    clock: bool = False
    problem: InputError | None = None
    footer: int = 0
    cut: list[int] = field(default_factory=list)
    titles: list[int] = field(default_factory=list)

    def parse(self, lines: list[str], first_row: int) -> tuple[Array, Indices]:
        if self.decimal is None:
            self.decimal = self._decimal(lines, first_row)
        if not lines[-1].endswith("\n") and self._is_cut(lines):
            self.cut.append(first_row + len(lines) - 1)
            lines = lines[:-1]
        if (values := self._regular(lines)) is not None:
            return values, np.arange(first_row, first_row + len(lines))
        kept = {}
        for row, texts in self._rows(lines, first_row):
            if (numbers := self._row(row, texts)) is not None:
                kept[row] = numbers
        return np.array(list(kept.values())).reshape(-1, len(self.columns)), np.array(list(kept), np.int64)

    def notes(self) -> list[str]:
        notes = [f"the rows from {self.footer} on hold no data and are left out"] if self.footer else []
        if self.header.numbered and (titles := [*self.header.titles, *self.titles]):
            which = f"row {titles[0]} is" if len(titles) == 1 else f"rows {titles[0]} to {titles[-1]} are"
            notes.append(f"{which} taken for a title, and left out")
        if self.cut:
            more = f", as are {len(self.cut) - 1} more" if len(self.cut) > 1 else ""
            notes.append(f"row {min(self.cut)} is cut short and left out{more}")
        return notes

    def _rows(self, lines: list[str], first_row: int) -> Iterator[tuple[int, list[str]]]:
        row = first_row - 1

        def counted() -> Iterator[str]:
            nonlocal row
            for line in lines:
                row += 1
                if not line.startswith("#") or line.startswith(("#N", "#V", "#D", "#R", "##")):
                    yield line

        # Where each line is a whole row, a quote that is never closed must not swallow those below it.
        delimiter, gaps = self.header.delimiter, len(self.header.names) - 1
        whole = all(line.count(delimiter) >= gaps for line in lines[:-1] if line.strip())
        groups: Iterable[Iterable[str]] = ([line] for line in counted()) if whole else [counted()]
        for texts in chain.from_iterable(split(group, delimiter) for group in groups):
            if any(map(cells.tidy, texts)):
                yield row, texts

    def _decimal(self, lines: list[str], first_row: int) -> str | None:
        """The table's decimal mark, or None if these lines need none or leave it open."""
        text = "".join(lines)
        if "," not in text or (self.header.delimiter == "," and '"' not in text):
            return "." if "." in text and self.header.delimiter == "," else None
        used = [
            (row, column, texts[column])
            for row, texts in self._rows(lines, first_row)
            for column in self.columns
            if column < len(texts) and ":" not in texts[column]
        ]
        if mark := cells.decimal_mark(cell for _, _, cell in used):
            return mark
        for row, column, cell in used:
            if "," in cell and self.header.delimiter == ";":
                return ","
            if "," in cell and not any(map(str.isalpha, cell)):
                remedy = "could be a decimal or thousands; give --map decimal=, or --map decimal=."
                raise self._error(row, column, cell, remedy)
        return None

    def _is_cut(self, lines: list[str]) -> bool:
        """Whether a last line with no line end has lost cells, or digits that all rows above it have."""
        *above, last = [texts for _, texts in self._rows(lines[-20:], 0)] or [[]]
        if not above or not lines[-1].strip("\x00\x1a \t"):
            return False
        if len(last) != len(above[-1]):
            return len(last) < min(map(len, above))
        digits = min(len(texts[-1].strip(" -")) for texts in above)
        return len(last) - 1 in self.columns and len(last[-1].strip(" -")) < digits - 2

    def _regular(self, lines: list[str]) -> Array | None:
        delimiter, gaps = self.header.delimiter, len(self.header.names) - 1
        if self.problem or not lines or any(line.count(delimiter) != gaps for line in lines):
            return None
        if self.decimal == ",":
            if delimiter == ",":
                return None
            lines = [line.replace(".", "?").replace(",", ".") for line in lines]
        try:
            values = np.loadtxt(
                lines, delimiter=delimiter, usecols=self.columns, comments=None, quotechar='"', ndmin=2
            )
        except ValueError:
            return None
        return values if len(values) == len(lines) else None

    def _row(self, row: int, texts: list[str]) -> list[float] | None:
        names = self.header.names
        if tuple(text.strip() for text in texts) == names:
            return None
        first = self.columns[0]
        try:
            numbers = [self._first_cell(texts[first] if first < len(texts) else texts[0])]
        except ValueError:
            if self.header.numbered and row == self.header.lines + len(self.titles) + 1:
                self.titles.append(row)
                return None
            self.footer = self.footer or row
            text = texts[first] if first < len(texts) else texts[0]
            self.problem = self.problem or self._error(
                row, first, text, "is not a number; correct or delete the row"
            )
            return None
        if len(texts) <= max(self.columns):
            self.cut.append(row)
            return None
        if self.problem and not np.isnan(numbers[0]):
            raise self.problem
        if len(texts) > len(names) and cells.tidy(texts[len(names)]).lstrip("+-")[:1].isdigit():
            raise InputError(
                f"{self.header.path}: row {row} has {len(texts)} cells and the header {len(names)}, so its "
                f"columns cannot be told apart; look for a stray {self.header.delimiter!r}"
            )
        for column in self.columns[1:]:
            try:
                numbers.append(cells.number(texts[column], self.decimal or "."))
            except ValueError:
                if np.isnan(numbers[0]):
                    return None
                remedy = f"is not a number (the decimal mark is {self.decimal or '.'!r}); correct or empty it"
                raise self._error(row, column, texts[column], remedy) from None
        return numbers

    def _first_cell(self, text: str) -> float:
        if self.timed and ":" in text:
            seconds = cells.clock_seconds(text)
            self.clock = True
            return seconds
        return cells.number(text, self.decimal or ".")

    def _error(self, row: int, column: int, text: str, problem: str) -> InputError:
        return InputError(
            f"{self.header.path}: row {row}, {self.header.label(column)}: {text[:40]!r} {problem}"
        )
