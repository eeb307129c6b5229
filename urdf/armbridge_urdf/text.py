"""Text files as people save them: any byte-order mark, UTF-16 without one, Windows code pages, CRLF."""

import codecs
from pathlib import Path

from armbridge_urdf.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def marked_encoding(head: bytes) -> str | None:
    """The encoding that a file's first bytes give away, or None if it is some 8-bit one."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[:200:2], head[1:200:2]
    if odd and odd.count(0) > 0.7 * len(odd) and 0 not in even:
        return "utf-16-le"
    if even and even.count(0) > 0.7 * len(even) and 0 not in odd:
        return "utf-16-be"
    return None


def decode(data: bytes) -> str:
    """The text in `data`, with plain newlines and no byte-order mark."""
    if encoding := marked_encoding(data):
        text = data.decode(encoding, errors="replace")
    else:
        try:
            text = data.decode("utf-8")
        except UnicodeDecodeError:
            text = data.decode("cp1252", errors="replace")
    return text.lstrip("\ufeff").rstrip("\x1a\x00").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, *, most_bytes: int) -> str:
    """The text of a regular file of at most `most_bytes`."""
    try:
        if not path.is_file():
            raise InputError(f"{path}: {'is not a regular file' if path.exists() else 'no such file'}")
        if (size := path.stat().st_size) > most_bytes:
            raise InputError(f"{path}: is {size / 1e6:.1f} MB, over the limit of {most_bytes / 1e6:g} MB")
        return decode(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from error
