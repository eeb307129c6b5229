"""A table's header: where it is, what separates its cells, and which column has which name."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from armbridge.logs.foreign.units import spelled
from armbridge_urdf.errors import InputError

# A space stands for any run of blanks.
_DELIMITERS = (",", ";", "\t", "|", " ")
_BRACKETED_UNIT = re.compile(r"(.+?)\s*[\[(]([^\[(]*)[\])]")
_SUFFIXED_UNIT = re.compile(r"(.+?)[._ ]+([^._ ]+(?:_s)?)")
_LIST = re.compile(r"\[[^][]*\]")
_NUMBER = re.compile(r"\s*[-+\u2212]?[\d.,]*\d")
_LABELLED = re.compile(r"(?![#%])[^,;\s|]*[,;\s|](?=.*\d)(?:[-+\d.,;|\s\[\]\"]|(?<=\d)[eE])*")
_TITLE = re.compile(r"(?![#%]).*\w")


def split(lines: Iterable[str], delimiter: str) -> Iterable[list[str]]:
    """The cells of each row. Raises csv.Error."""
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


@dataclass(frozen=True)
class Header:
    """`lines` is how many lines of the file come before the data.

    A table that is `numbered` has no header, and its columns go by their numbers from 1; `titles` are the
    rows of words above it. Where cells hold lists, `widths` says how many of the `names` each of the file's
    own columns stands for.
    """

    path: Path
    delimiter: str
    names: tuple[str, ...]
    units: tuple[str, ...]
    lines: int
    numbered: bool = False
    widths: tuple[int, ...] = ()
    titles: tuple[int, ...] = ()

    @property
    def place(self) -> str:
        """How an error about the names begins."""
        return f"{self.path}: row {self.lines}" if self.lines and not self.numbered else str(self.path)

    def has(self, name: str) -> bool:
        return _key(name) in self._readings

    def find(self, name: str) -> tuple[int, str | None] | None:
        """The column with this name, in any case and with any unit after it, and that unit."""
        exact = [
            (index, unit) for index, unit in self._readings.get(_key(name), ()) if self.names[index] == name
        ]
        found = exact or self._readings.get(_key(name), [])
        if len(found) > 1:
            first, second = (self.label(index) for index, _ in found[:2])
            raise InputError(f"{self.place}: {first} and {second} could both be {name!r}; rename one")
        return found[0] if found else None

    def label(self, index: int) -> str:
        if self.widths or not self.delimiter:
            return f"column {self.names[index]!r}"
        return f"column {index + 1}" + f" ({self.names[index]!r})" * (not self.numbered)

    @cached_property
    def _readings(self) -> dict[str, list[tuple[int, str | None]]]:
        readings: dict[str, list[tuple[int, str | None]]] = {}
        for index, name in enumerate(self.names):
            stem, unit = split_unit(name)
            for key in {_key(name), _key(stem)}:
                readings.setdefault(key, []).append((index, unit or self.units[index] or None))
        return readings


def split_unit(name: str) -> tuple[str, str | None]:
    """A column's name without its unit, and the unit, as in `angle [deg]` or `angle_deg`."""
    if match := _BRACKETED_UNIT.fullmatch(name):
        is_place_in_list = match[2].isdecimal()
        return (name, None) if is_place_in_list else (match[1], match[2].strip() or None)
    if (match := _SUFFIXED_UNIT.fullmatch(name)) and spelled(suffix := match[2].replace("_", "/")):
        return match[1], suffix
    return name, None


def find_header(path: Path, lines: Sequence[str], wanted: Callable[[Header], int]) -> Header:
    """The line, among the first of a file, in which `wanted` finds the most columns.

    If it finds none, the last line of words before the numbers, so that an error can list its names.
    With no such line, the columns are numbered.
    """
    candidates = []
    for number, line in enumerate(lines):
        ways = [
            _as_header(path, line, delimiter, number + 1) for delimiter in _DELIMITERS if delimiter in line
        ]
        ways = [way for way in ways if way.names and not _mostly_numbers(way.names)]
        if any(way.delimiter != " " and len(way.names) > 2 for way in ways):  # then blanks lie within names
            ways = [way for way in ways if way.delimiter != " "]
        if ways and not (_is_data(line) and not any(map(wanted, ways))):
            candidates += ways
    header = max(
        candidates,
        key=lambda way: (wanted(way), way.delimiter != " ", len(way.names), -way.lines),
        default=None,
    )
    if header is None or not wanted(header):
        numbered = _numbered(path, lines)
        # Words with fewer cells than the numbers below them are a title.
        if numbered and (header is None or wanted(numbered) or len(header.names) < len(numbered.names) - 1):
            return numbered
    if header is None:
        raise InputError(
            f"{path}: has no header in its first {len(lines)} rows; add one: time,<joint>.position,..."
        )
    below = _as_header(path, "".join(lines[header.lines : header.lines + 1]), header.delimiter, 0).names
    if len(below) == len(header.names) and any(map(spelled, below)) and not any(map(_NUMBER.match, below)):
        stated = tuple(cell.strip("[]()-") for cell in below)
        return replace(header, units=stated, lines=header.lines + 1)
    return header


def element_names(name: str, width: int) -> list[str]:
    """The columns that one with lists of this length stands for."""
    return [name] if width == 1 else [f"{name}[{place}]" for place in range(width)]


def _numbered(path: Path, lines: Sequence[str]) -> Header | None:
    """Numbers for the columns of most lines of data. A comma comes late, as it may be a decimal mark."""
    forms = {}
    for number, line in enumerate(lines):
        if _is_data(line):
            delimiter = next((each for each in ";\t|," if each in line), " ")
            forms[number] = delimiter, len(_as_header(path, quoted_lists(line), delimiter, 0).names)
    if not forms:
        return None
    ((form, _),) = Counter(forms.values()).most_common(1)
    first = next(number for number in forms if forms[number] == form)
    names = tuple(str(column + 1) for column in range(form[1]))
    titles = tuple(number + 1 for number, line in enumerate(lines[:first]) if _TITLE.match(line))
    return Header(path, form[0], names, ("",) * len(names), first, numbered=True, titles=titles)


def _is_data(line: str) -> bool:
    """It begins with a number; or with a label, and goes on with numbers alone."""
    return bool(_NUMBER.match(line.lstrip('"[')) or _LABELLED.fullmatch(line))


def quoted_lists(line: str) -> str:
    """A line whose lists are each one cell, though they were written with no quotes."""
    return line if '"' in line else _LIST.sub(r'"\g<0>"', line)


def _as_header(path: Path, line: str, delimiter: str, number: int) -> Header:
    try:
        cells = next(iter(split([line.lstrip("#% ").rstrip("\n")], delimiter)), [])
    except csv.Error:
        cells = []
    return Header(path, delimiter, tuple(cell.strip() for cell in cells), ("",) * len(cells), number)


def _mostly_numbers(cells: Sequence[str]) -> bool:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells) / 2


@lru_cache(maxsize=4096)
def _key(name: str) -> str:
    """A name without what people vary: case, separators, and the quote that keeps it from being a formula."""
    return re.sub(r"[\s._/:-]+", ".", unicodedata.normalize("NFKC", name).casefold().strip("' \ufeff\u200b"))
