"""A log that is not opened until there is a tick to put in it."""

import os
import time
from pathlib import Path

from armbridge.config.arm import Arm
from armbridge.logs.ticks import Event, Ticks
from armbridge.logs.writer import LogWriter
from armbridge.outputs import refuse_overwrite
from armbridge_urdf.errors import InputError


class PendingLog:
    """A Sink. A run that is refused leaves no empty log behind, and overwrites no good one."""

    def __init__(self, path: Path, arm: Arm, *, overwrite: bool, how: str = "--force") -> None:
        refuse_overwrite(path, overwrite, suffix=".mcap", how=how)
        nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
        if not os.access(nearest, os.W_OK) or not (nearest == path or nearest.is_dir()):
            raise InputError(f"{path}: cannot be written, because {nearest} cannot")
        self._path, self._arm, self._overwrite = path, arm, overwrite
        self._events: list[Event] = []
        self._writer: LogWriter | None = None

    def add_ticks(self, ticks: Ticks) -> None:
        if self._writer is None:
            started_ns = time.time_ns() - round(ticks["t"][-1] * 1e9)
            self._writer = LogWriter(self._path, self._arm, started_ns=started_ns, overwrite=self._overwrite)
            for event in self._events:
                self._writer.add_event(event)
        self._writer.add_ticks(ticks)

    def add_event(self, event: Event) -> None:
        if self._writer is None:
            self._events.append(event)
        else:
            self._writer.add_event(event)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
