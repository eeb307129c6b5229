"""Text files as people save them: UTF-8, UTF-16 or UTF-32 with or without a mark, Windows-1252, CRLF."""

from math import inf
from pathlib import Path

from charset_normalizer import from_bytes

from armbridge_urdf.errors import InputError

# Among all code pages, a file with one accent in it could be any. Latin-1 takes the bytes that others refuse.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]


def encoding_of(data: bytes) -> str:
    """The codec for these bytes, which end on a whole character, and for the rest of their file."""
    # Tags and numbers are no prose: none is too messy, no language is sought, and a declaration may be stale.
    match = from_bytes(
        data, threshold=inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False, language_threshold=inf
    )[0]
    return "utf_8_sig" if match.encoding in ("ascii", "utf_8") else match.encoding


def read_text(path: Path, *, most_bytes: int) -> str:
    """The text of a regular file of at most `most_bytes`, with plain newlines and no byte-order mark."""
    try:
        if not path.is_file():
            raise InputError(f"{path}: {'is not a regular file' if path.exists() else 'no such file'}")
        if (size := path.stat().st_size) > most_bytes:
            raise InputError(f"{path}: is {size / 1e6:.1f} MB, over the limit of {most_bytes / 1e6:g} MB")
        return path.read_text(encoding_of(path.read_bytes())).lstrip("\ufeff").rstrip("\x1a\x00")
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from error
