"""The numbers in a table's cells, however they are spelled."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime
from math import nan

_ABSENT = frozenset(("", "-", "--", "na", "n/a", "#n/a", "null", "none", "nan", "-nan", "-nan(ind)", "<na>"))
_TIDY = str.maketrans(
    {"\u2212": "-", "\u2013": "-", **dict.fromkeys("'\u2019\u00a0\u202f\u2009\u200b\x00\x1a")}
)
_PLAIN = re.compile(r"-?\d+(?:\.\d+)?", re.ASCII)
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:\.\d*)?)")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{mark} ]\d{{3}})+(?:[^\d{mark}]\d*)?") for mark in ".,"
}
_WITH_MARK = {mark: re.compile(rf"[-+]?[\d., ]*[{mark}]\d+(?:[eE][-+]?\d+)?") for mark in ".,"}
_OTHER = {".": ",", ",": "."}


def tidy(cell: str) -> str:
    cell = cell.translate(_TIDY)
    return (cell if cell.isascii() else unicodedata.normalize("NFKC", cell)).strip()


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that most cells prove, or None if each could as well be grouping thousands."""
    votes = dict.fromkeys(".,", 0)
    for cell in map(tidy, cells):
        for mark in votes:
            votes[mark] += bool(_WITH_MARK[mark].fullmatch(cell) and not _GROUPED[mark].fullmatch(cell))
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def number(cell: str, decimal: str) -> float:
    """NaN for a cell that is marked as having no value. Raises ValueError for any other text."""
    if decimal == "." and _PLAIN.fullmatch(cell):
        return float(cell)
    text, other = tidy(cell), _OTHER[decimal]
    if text.casefold() in _ABSENT:
        return nan
    if _GROUPED[other].fullmatch(text):
        text = text.replace(other, "").replace(" ", "")
    if other in text or "_" in text:
        raise ValueError(cell)
    return float(text.replace(decimal, "."))


def time(cell: str, decimal: str) -> float:
    """A number, or a clock's time in seconds. Raises ValueError."""
    return clock_seconds(cell) if ":" in cell else number(cell, decimal)


def clock_seconds(cell: str) -> float:
    """Seconds in `[h:]mm:ss.f`, or since 1970 in an ISO 8601 date and time. Raises ValueError."""
    text = tidy(cell).replace(",", ".")
    if match := _CLOCK.fullmatch(text):
        return 3600 * int(match[1] or 0) + 60 * int(match[2]) + float(match[3])
    if ":" not in text:
        raise ValueError(cell)
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
