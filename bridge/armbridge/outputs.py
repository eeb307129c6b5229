"""Writes files so that nothing is lost: never over another unasked, and never half of one."""

import os
from pathlib import Path

from armbridge_urdf.errors import InputError

# A name that ends in one of these promises that kind of file, and may well be an input given by a slip.
_KINDS = {
    ".mcap",
    ".csv",
    ".html",
    ".toml",
    ".urdf",
    ".xacro",
    ".bag",
    ".db3",
    ".xlsx",
    ".pdf",
    ".json",
    ".png",
    ".py",
}


def refuse_overwrite(path: Path, force: bool, *, suffix: str | None = None) -> None:
    """Raises unless a file can be made at `path`. Call it before long work, and not only after.

    `suffix` is that of the kind of file that will be written.
    """
    if suffix and path.suffix.lower() in _KINDS - {suffix}:
        raise InputError(f"{path}: what is written here is a {suffix} file; name it {path.stem}{suffix}")
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file")
    if path.exists() and not force:
        raise InputError(f"{path}: already exists; choose another name, or pass --force to overwrite it")


def write_text(path: Path, text: str, *, force: bool) -> None:
    """Writes UTF-8 text in one step, making the folder if need be."""
    refuse_overwrite(path, force)
    target = path.resolve()  # through a link, so that the link survives
    draft = target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        if target.exists() and not target.is_file():  # a device or pipe must not be replaced
            path.write_text(text, encoding="utf-8", newline="\n")
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(text, encoding="utf-8", newline="\n")
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror})") from error
