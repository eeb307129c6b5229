"""Options that several commands take, and the ways that commands print. Users' text stays text."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from math import isfinite
from shutil import get_terminal_size
from textwrap import TextWrapper, fill
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

if TYPE_CHECKING:
    from rich.table import Table

_ARM = "A built-in arm (bench4, elevator), a .urdf or .xacro file, or a .toml arm file."

ArmArgument = Annotated[str, typer.Argument(metavar="ARM", help=_ARM, show_default=False)]
ArmOption = Annotated[
    str | None, typer.Option("--arm", metavar="ARM", help=f"{_ARM} Default: the log's own.")
]
PortOption = Annotated[
    str | None, typer.Option("--port", metavar="PORT", help="The serial port or CAN channel of the bus.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Overwrite files that exist.")]
ClockOption = Annotated[
    str | None,
    typer.Option(
        "--clock",
        metavar="real|stepped",
        help="Stepped time runs flat out and repeats exactly. Default: stepped for sim, else real.",
    ),
]

_READABLE_WIDTH = 100
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NUMBER = re.compile(r"[-+]?\.?\d.*|-|")


def plain(text: object) -> str:
    """`text` with nothing left in it that a terminal would obey, or could not encode."""
    encoding = sys.stdout.encoding or "utf-8"
    safe = _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], str(text))
    return safe.encode(encoding, "backslashreplace").decode(encoding)


def say(text: str = "") -> None:
    print(_wrapped(plain(text), sys.stdout), flush=True)


def warn(text: str) -> None:
    print(_wrapped(plain(text), sys.stderr), file=sys.stderr, flush=True)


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


def make_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> "Table":
    """Columns of numbers are set to the right."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    cells = [[plain(cell) for cell in row] for row in rows]
    made = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for index, header in enumerate(headers):
        numeric = index > 0 and all(_NUMBER.fullmatch(row[index]) for row in cells)
        made.add_column(Text(plain(header)), justify="right" if numeric else "left", overflow="fold")
    for row in cells:
        made.add_row(*map(Text, row))
    return made


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    from rich.console import Console

    if title:
        say(title)
    Console(width=None if sys.stdout.isatty() else 160).print(make_table(headers, rows))


def emit_json(value: object) -> None:
    """Prints one line of strict JSON: arrays become lists, and NaN and infinity null."""
    stream = sys.stdout
    if isinstance(stream, JsonOnly):
        stream.emitted, stream = True, stream.real
    print(json.dumps(_jsonable(value)), file=stream, flush=True)


class JsonOnly:
    """Stands in for standard output under `--json`, and sends all else, a user's prints too, to stderr."""

    def __init__(self) -> None:
        self.real, self.emitted = sys.stdout, False

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)


def _jsonable(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, Mapping):
        return {str(key): _jsonable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(each) for each in value]
    if isinstance(value, float):
        return value if isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, from the first call of `report(done, total)`; nothing when piped."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(plain(label)), visible=False)
        yield lambda done, total: bar.update(task, completed=done, total=total, visible=True)
