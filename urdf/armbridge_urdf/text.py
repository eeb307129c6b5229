"""Text files as people save them: UTF-8, UTF-16, Windows-1252, any byte-order mark, CRLF."""

from math import inf
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from armbridge_urdf.errors import InputError

# Among all code pages, a file with one accent in it could be any. Latin-1 takes the bytes that others refuse.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def decoded(data: bytes) -> CharsetMatch:
    """The text and its `encoding`. Tags and numbers are no prose, so how they look is given no weight."""
    return from_bytes(
        data, steps=1, chunk_size=1, threshold=inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )[0]


def plain(text: str) -> str:
    """Without a byte-order mark or zeros, which pad a cut-off file and each letter of unmarked UTF-16."""
    return text.replace("\0", "").lstrip("\ufeff")


def read_text(path: Path, *, most_bytes: int) -> str:
    """The text of a regular file of at most `most_bytes`, with plain newlines."""
    try:
        if not path.is_file():
            raise InputError(f"{path}: {'is not a regular file' if path.exists() else 'no such file'}")
        if (size := path.stat().st_size) > most_bytes:
            raise InputError(f"{path}: is {size / 1e6:.1f} MB, over the limit of {most_bytes / 1e6:g} MB")
        return plain(str(decoded(path.read_bytes()))).rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from error
