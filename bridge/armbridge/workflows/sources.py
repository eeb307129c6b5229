"""The logs that a job is given: files, folders of them, and logs that are in memory already."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

from armbridge.config.arm import Arm
from armbridge.logs.foreign.mapping import Episodes, Overrides
from armbridge.logs.log import Log
from armbridge.logs.read import is_one_log, read_pieces
from armbridge_controllers.progress import Progress, unreported
from armbridge_urdf.errors import InputError

Source = str | os.PathLike[str] | Log

# What is taken for a log in a folder. A file that is named by itself may have any name.
_SUFFIXES = (".mcap", ".csv", ".tsv", ".parquet", ".bag", ".db3", ".wpilog")


@dataclass(frozen=True)
class Reading:
    """How logs are read and trimmed, as `read_log` takes it."""

    mapping: Overrides | None = None
    episode: Episodes | None = None
    start: float | None = None
    end: float | None = None

    def pieces(
        self, source: Path | Log, arm: Arm | None, rows: float, progress: Progress = unreported
    ) -> Iterator[Log]:
        return read_pieces(source, arm, **vars(self), rows=rows, progress=progress)

    def whole(self, source: Path | Log, arm: Arm | None, progress: Progress = unreported) -> Log:
        (log,) = self.pieces(source, arm, inf, progress)
        return log


def logs_in(given: Any) -> tuple[list[Path | Log], bool]:
    """Each log of a source or of several, and whether it was one log that was given."""
    is_one = isinstance(given, str | os.PathLike | Log)
    found: list[Path | Log] = []
    for source in given if isinstance(given, Iterable) and not is_one else [given]:
        if isinstance(source, Log):
            found.append(source)
        elif not isinstance(source, str | os.PathLike):
            raise InputError(f"a log is a path or what read_log returns, and not {type(source).__name__}")
        elif not (path := Path(source).expanduser()).exists():
            raise InputError(f"{path}: no such file")
        elif is_one_log(path):
            found.append(path)
        elif inside := list(_walk(path)):
            found += inside
            is_one = False
        else:
            raise InputError(
                f"{path}: is a folder, and not a ROS 2 bag or a LeRobot dataset, and no file in it ends in "
                f"{', '.join(_SUFFIXES)}; name a log file"
            )
    if not found:
        raise InputError("no log was given")
    return found, is_one


def _walk(folder: Path) -> Iterator[Path]:
    """In the order of their names, with run_9 before run_10. Hidden files and links to folders are none."""
    try:
        entries = sorted(folder.iterdir(), key=lambda each: _naturally(each.name))
    except OSError:
        yield folder  # reading it will say why it cannot be read
        return
    for path in (each for each in entries if not each.name.startswith(".")):
        if not path.is_dir():
            if path.suffix.lower() in _SUFFIXES:
                yield path
        elif is_one_log(path):
            yield path
        elif not path.is_symlink():
            yield from _walk(path)


def _naturally(name: str) -> list[tuple[int, str]]:
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", name.lower())]
