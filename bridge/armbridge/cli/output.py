"""Text, tables and progress bars. Users' text stays text, and what is piped is plain."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import isnan
from shutil import get_terminal_size
from textwrap import TextWrapper, fill
from typing import TYPE_CHECKING, TextIO

from armbridge.workflows import results
from armbridge_controllers.progress import Progress, unreported

if TYPE_CHECKING:
    from rich.table import Table

_READABLE_WIDTH = 100
_LEAST_WIDTH, _PIPED_WIDTH = 80, 160  # of tables
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: object) -> str:
    """`text` with nothing left in it that a terminal would obey, or could not encode."""
    encoding = sys.stdout.encoding or "utf-8"
    safe = _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], str(text))
    return safe.encode(encoding, "backslashreplace").decode(encoding)


def say(text: str = "") -> None:
    print(_wrapped(plain(text), sys.stdout), flush=True)


def warn(text: str) -> None:
    print(_wrapped(plain(text), sys.stderr), file=sys.stderr, flush=True)


def note(sentences: Iterable[str]) -> None:
    for each in sentences:
        warn(f"note: {each}")


def confirm(question: str, *, default: bool = False) -> bool:
    """Asks for a yes or a no. Enter alone gives `default`, and the end of the input is always a no."""
    say(f"{question} {'[Y/n]' if default else '[y/N]'}")
    line = sys.stdin.readline()
    return line.strip().lower() in ("y", "yes") or (default and line.isspace())


def _wrapped(text: str, stream: TextIO) -> str:
    """Long lines are broken between words for a terminal, and left whole for a pipe."""
    if not stream.isatty():
        return text
    wrapper = TextWrapper(get_terminal_size().columns, break_long_words=False, break_on_hyphens=False)
    return "\n".join(wrapper.fill(line) for line in text.split("\n"))


def paragraph(text: str, lead: str = "") -> str:
    """`text` filled to a readable width, hanging from `lead`."""
    width = min(_READABLE_WIDTH, get_terminal_size((_READABLE_WIDTH, 0)).columns)
    return fill(text, width, initial_indent=lead, subsequent_indent=" " * len(lead), break_on_hyphens=False)


def cell(value: float, decimals: int = 4) -> str:
    """A number for a table: a dash if it was not measured, and never a negative zero."""
    return "-" if isnan(value) else f"{value:z.{decimals}f}"


def make_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> "Table":
    """Columns of numbers are set to the right. In a narrow terminal their headings wrap, to spare names."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    cells = [[plain(each) for each in row] for row in rows]
    columns = list(zip(headers, *cells, strict=True))
    is_tight = sum(3 + max(map(len, column)) for column in columns) > _table_width()
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0 if is_tight else 1, 0, 1))
    for index, (header, *values) in enumerate(columns):
        numeric = index > 0 and results.are_numbers(values)
        made.add_column(
            Text(plain(header)),
            justify="right" if numeric else "left",
            overflow="fold",
            width=_least_width([header, *values]) - 2 if numeric and is_tight else None,
        )
    for row in cells:
        made.add_row(*map(Text, row))
    return made


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """One that is too wide is printed in parts, each led by the first column."""
    from rich.console import Console

    if title:
        say(title)
    columns = [[str(each) for each in column] for column in zip(headers, *rows, strict=True)]
    parts: list[list[list[str]]] = [columns[:1]]
    for column in columns[1:]:
        if len(parts[-1]) > 1 and sum(map(_least_width, [*parts[-1], column])) > _table_width():
            parts.append(columns[:1])
        parts[-1].append(column)
    for number, part in enumerate(parts):
        names, *cells = zip(*part, strict=True)
        if number:
            say()
        Console(width=_table_width()).print(make_table(names, cells))


def show(blocks: Iterable[results.Block]) -> None:
    """Prints a result's text, fitted to the terminal."""
    for block in blocks:
        if isinstance(block, results.Table):
            table(block.headers, block.rows)
        else:
            say(block if isinstance(block, str) else paragraph(block.text, block.lead))


def _least_width(column: Sequence[str]) -> int:
    """With its margins. Words may wrap, but not a number from its unit."""
    header, *values = column
    unbroken = values if results.are_numbers(values) else " ".join(values).split()
    return 2 + max(map(len, [*header.split(), *unbroken, ""]))


def _table_width() -> int:
    return max(get_terminal_size().columns, _LEAST_WIDTH) if sys.stdout.isatty() else _PIPED_WIDTH


@contextmanager
def progress(label: str) -> Iterator[Progress]:
    """On a terminal, a bar that pulses until it is told how far the work has come. Nothing when piped."""
    if not sys.stderr.isatty():
        yield unreported
        return
    import rich.progress
    from rich.console import Console
    from rich.markup import escape

    with rich.progress.Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(plain(label)), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
