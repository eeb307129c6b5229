"""Writes files so that nothing is lost: never over another unasked, and never half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from armbridge_urdf.errors import InputError

# A name that ends in one of these promises that kind of file, and may well be an input given by a slip.
_KINDS = {
    *(".mcap", ".csv", ".bag", ".db3", ".xlsx"),
    *(".toml", ".urdf", ".xacro", ".json", ".py"),
    *(".html", ".pdf", ".png"),
}


def refuse_overwrite(path: Path, force: bool, *, suffix: str | None = None, how: str = "--force") -> None:
    """Raises unless a file can be made at `path`. Call it before long work, and not only after.

    `suffix` is that of the kind of file that will be written, and `how` is what the user sets `force` with.
    """
    if suffix and path.suffix.lower() in _KINDS - {suffix}:
        raise InputError(f"{path}: what is written here is a {suffix} file; end its name in {suffix}")
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file")
    if path.exists() and not force:
        raise InputError(f"{path}: already exists; choose another name, or pass {how} to overwrite it")


def refuse_same(output: Path, other: Path, what: str) -> None:
    """Raises if `output` is the file `other`, under any name. Nothing may force that."""
    try:
        is_same = output.expanduser().is_file() and output.expanduser().samefile(other.expanduser())
    except (OSError, RuntimeError, ValueError):  # `other` names no file
        return
    if is_same:
        raise InputError(f"{output}: is also {what}, which would be destroyed; name another file")


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only once it is whole. The folder is made."""
    target = path.resolve()  # through a link, so that the link survives
    draft = target.with_name(f".{os.getpid()}.part.{target.name}")
    try:
        if path.exists() and not path.is_file():  # a device or pipe must not be replaced
            yield path
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror})") from error


def write_text(path: Path, text: str, *, force: bool) -> None:
    refuse_overwrite(path, force)
    with drafted(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def column_name(name: str) -> str:
    """For a CSV header: on one line, and marked as text if a spreadsheet would run it as a formula."""
    name = " ".join(name.splitlines())
    return f"'{name}" if name.lstrip()[:1] in "=+-@" else name
