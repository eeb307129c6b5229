"""What a job hands back: the fields of its JSON, its text and its report."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, is_dataclass
from html import escape
from math import isfinite
from textwrap import fill
from typing import Any

_WIDTH = 100
_NUMBER = re.compile(r" *([-+]?\.?\d.*|-|)")


class Fields(dict[str, Any]):
    """A JSON object whose keys are attributes too."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"there is no field {name!r}; there are {', '.join(self)}") from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


def jsonable(value: Any) -> Any:
    """As strict JSON has it: arrays become lists, and NaN and infinity None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, Mapping):
        return Fields({str(key): jsonable(each) for key, each in value.items()})
    if isinstance(value, list | tuple):
        return [jsonable(each) for each in value]
    if isinstance(value, float):
        return value if isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def are_numbers(cells: Iterable[str]) -> bool:
    """Whether a table's column holds only numbers, with or without units, and so is set to the right."""
    return all(map(_NUMBER.fullmatch, cells))


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        lines = [self.headers, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


@dataclass(frozen=True)
class Paragraph:
    """Text to be filled, hanging from `lead`."""

    text: str
    lead: str = ""

    def __str__(self) -> str:
        hanging = " " * len(self.lead)
        return fill(self.text, _WIDTH, initial_indent=self.lead, subsequent_indent=hanging)


Block = Table | Paragraph | str
"""A part of a result's text. A string is shown as it stands."""


def remarks(sentences: Iterable[str]) -> list[Block]:
    """A list after an empty line, or nothing."""
    items = [Paragraph(each, "- ") for each in sentences]
    return ["", *items] if items else []


class Result(Fields):
    """The command's JSON, as keys and as attributes. It prints as the command does, and a notebook shows
    its report."""

    def __init__(self, fields: Mapping[str, Any], text: Iterable[Block], page: Callable[[], str]) -> None:
        super().__init__(jsonable(fields))
        self._text, self._page = tuple(text), page

    def __repr__(self) -> str:
        return "\n".join(map(str, self._text))

    def html(self) -> str:
        """The report, as one page that works offline."""
        return self._page()

    def _repr_html_(self) -> str:
        # In a frame, so that the page's styles and the notebook's leave each other alone.
        style = "width:100%;height:720px;border:0;resize:vertical"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(self.html())}"></iframe>'


def text_of(result: Result) -> Sequence[Block]:
    return result._text
