"""A text table's lines, and its rows as cells, for the layouts in which words matter as well as numbers."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO, TypeVar

from armbridge.logs.foreign import cells
from armbridge.logs.foreign.header import Header, quoted_lists, split
from armbridge_controllers.progress import Progress, unreported
from armbridge_urdf.errors import InputError
from armbridge_urdf.text import decoded, plain

MOST_BYTES = 20 * 10**9
MOST_LINE = 100_000

_HEAD_LINES = 100
_MOST_FOOTER = 6  # rows
_REPORTED_ROWS = 2000
# The start of a file that may be cut off anywhere, or padded with zeros.
_WHOLE_CHARACTERS = re.compile(rb"\A(?:(?:....)*(?!\0{4})...[\0-\x7f])?", re.DOTALL)
_BINARY = re.compile(r"\0\0|[\x01-\x08\x0e-\x19]")

# The row's number in the file, and its cells.
TextRow = tuple[int, list[str]]
Parsed = TypeVar("Parsed")


def first_lines(path: Path) -> list[str]:
    with open_table(path) as file:
        return list(islice(lines_of(path, file), _HEAD_LINES))


def text_rows(header: Header, progress: Progress = unreported) -> Iterator[TextRow]:
    """The rows below the header, less blank ones, comments and the header again."""
    size, latest = header.path.stat().st_size, header.lines

    def lines(file: TextIO) -> Iterator[str]:
        nonlocal latest
        for line in islice(lines_of(header.path, file), header.lines, None):
            latest += 1
            if latest % _REPORTED_ROWS == 0:
                progress(file.buffer.tell(), size)
            if not line.startswith("#"):
                yield quoted_lists(line) if "[" in line else line

    with open_table(header.path) as file:
        try:
            for row in split(lines(file), header.delimiter):
                if any(map(cells.tidy, row)) and not all(map(str.endswith, row, header.names)):
                    yield latest, row
        except csv.Error as error:
            raise InputError(f"{header.path}: row {latest}: {error}; look for an open quote") from error


def parsed_rows(
    path: Path, rows: Iterable[TextRow], parse: Callable[[list[str]], Parsed | None], notes: list[str]
) -> Iterator[Parsed]:
    """What `parse` makes of each row, or None if it has no time.

    A row that it cannot read is an error, unless only a few such rows end the file, as totals or a cut do.
    """
    problems, count, untimed = [], 0, []
    for number, row in rows:
        try:
            parsed = parse(row)
        except IndexError:
            problems.append(f"row {number} is cut short")
        except ValueError as error:
            text = str(error).removeprefix("could not convert string to float: ").strip("'")[:40]
            problems.append(f"row {number} has {text!r} for a number")
        else:
            if parsed is None:
                untimed.append(number)
            elif problems:
                break
            else:
                count += 1
                yield parsed
        if len(problems) > _MOST_FOOTER:
            break
    else:
        if count:
            notes += [f"rows with no time are left out: {len(untimed)}, from row {x} on" for x in untimed[:1]]
            notes += [f"{problem}; from there on, nothing was read" for problem in problems[:1]]
            return
    raise InputError(
        f"{path}: {problems[0]}; correct or delete the row" if problems else f"{path}: has no data"
    )


def refuse_oversize(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if (size := path.stat().st_size) > MOST_BYTES:
        raise InputError(f"{path}: is {size / 1e9:.1f} GB; the limit is {MOST_BYTES / 1e9:g} GB")


def open_table(path: Path) -> TextIO:
    refuse_oversize(path)
    with path.open("rb") as file:
        head = file.read(2**16)
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path}: is a spreadsheet or an archive; save or unpack it as CSV")
    start = decoded(_WHOLE_CHARACTERS.findall(head)[0])
    if head.startswith(b"\0\0\0") or len(_BINARY.findall(str(start)[:1024].rstrip("\0"))) > 8:
        raise InputError(f"{path}: is not a log: neither MCAP, WPILOG, a ROS bag, Parquet nor a text table")
    return path.open(encoding=start.encoding, errors="replace")


def lines_of(path: Path, file: TextIO) -> Iterator[str]:
    for row, line in enumerate(iter(lambda: file.readline(MOST_LINE), ""), 1):
        if len(line) == MOST_LINE and line.strip("\0"):
            raise InputError(f"{path}: row {row} is over the limit of {MOST_LINE} characters")
        if line != "\0\n" and (text := plain(line)):  # a zero within CRLF makes no second row
            yield text
