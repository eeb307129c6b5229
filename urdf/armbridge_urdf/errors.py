"""The root of every error that the product raises. It lives here because all else may import this."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from unicodedata import normalize

_MOST_NAMES_LISTED = 16


class ArmbridgeError(Exception):
    """Anything that armbridge raises on purpose. The message is meant for the user."""


class InputError(ArmbridgeError, ValueError):
    """A file, name or value that cannot be used. Nothing has moved."""


def refuse_unknown(kind: str, names: Iterable[str], known: Iterable[str], where: str = "") -> None:
    """Raises InputError for the first of `names` that is not among `known`. `where` leads the message."""
    known = list(known)
    for name in names:
        if name not in known:
            raise InputError(
                f"{where}: {unknown(kind, name, known)}" if where else unknown(kind, name, known)
            )


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """A sentence for a name that is not among `known`: the likely meaning, or else the choices."""
    names = list(known)
    return f"unknown {kind} {name!r}; {suggestion(name, names) or f'known: {some_of(names)}'}"


def suggestion(name: str, known: Iterable[str]) -> str | None:
    by_lower = {each.lower(): each for each in known}
    close = get_close_matches(normalize("NFKC", name).lower(), by_lower, n=1)
    return f"did you mean {by_lower[close[0]]!r}?" if close else None


def some_of(names: Sequence[str]) -> str:
    return ", ".join([*names[:_MOST_NAMES_LISTED], *["..."] * (len(names) > _MOST_NAMES_LISTED)]) or "none"
