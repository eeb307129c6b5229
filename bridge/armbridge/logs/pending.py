"""A log that is not begun until there is a tick to put in it, and that one run at a time can have."""

import os
import time
from pathlib import Path
from typing import Self

from armbridge import system
from armbridge.config.arm import Arm
from armbridge.logs.ticks import Event, Ticks
from armbridge.logs.writer import LogWriter
from armbridge.outputs import refuse_overwrite
from armbridge_urdf.errors import ArmbridgeError, InputError


class PendingLog:
    """A Sink. A run that is refused leaves no empty log behind, and overwrites no good one.

    Until it is claimed, and while it is suspended, it has no file open and can be sent to another process.
    """

    def __init__(self, path: Path, arm: Arm, *, overwrite: bool, how: str = "--force") -> None:
        refuse_overwrite(path, overwrite, suffix=".mcap", how=how)
        nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
        if not os.access(nearest, os.W_OK) or not (nearest == path or nearest.is_dir()):
            raise InputError(f"{path}: cannot be written, because {nearest} cannot")
        self._path, self._arm, self._overwrite = path.absolute(), arm, overwrite
        self._events: list[Event] = []
        self._writer: LogWriter | None = None
        self._lock: int | None = None
        self._is_claimed = self._is_new = False
        self._gaps = 0

    def claim(self) -> None:
        """Locks the file, making it if need be. Raises InputError if another run has it."""
        path = self._path
        if not self._is_claimed and (path.is_file() or not path.exists()):  # a device is anyone's
            is_new = not path.exists()
            only_new = 0 if self._overwrite else os.O_EXCL
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                lock = os.open(path, os.O_WRONLY | os.O_CREAT | only_new, 0o666)
            except OSError as error:
                raise InputError(f"{path}: cannot be written ({error.strerror})") from error
            if not system.try_lock(lock):
                os.close(lock)
                raise InputError(f"{path}: another run is writing this log; choose another name")
            self._lock, self._is_new, self._overwrite = lock, is_new, True
        if not self._is_claimed and self._writer is not None:
            try:
                self._writer.resume()
            except InputError:
                self._unlock()
                raise
        self._is_claimed = True

    def suspended(self) -> Self:
        if self._writer is not None and self._is_claimed:
            self._writer.suspend()
        self._unlock()
        return self

    def add_ticks(self, ticks: Ticks) -> None:
        if self._writer is None:
            self.claim()
            started_ns = time.time_ns() - round(ticks["t"][-1] * 1e9)
            self._writer = LogWriter(self._path, self._arm, started_ns=started_ns, overwrite=True)
            for event in self._events:
                self._writer.add_event(event)
        self._writer.add_ticks(ticks)

    def add_event(self, event: Event) -> None:
        self._gaps += event.details["ticks"] if event.kind == "gap" else 0
        if self._writer is None:
            self._events.append(event)
        elif self._is_claimed:
            self._writer.add_event(event)

    def close(self) -> None:
        """Raises ArmbridgeError if any tick is missing from the file."""
        try:
            if (writer := self._writer) is not None:
                self.claim()
                writer.close()
                if lost := writer.lost + self._gaps:
                    raise ArmbridgeError(
                        f"{self._path}: the log has gaps ({writer.trouble or 'the disk was too slow'}); "
                        f"{writer.saved} ticks were saved and can be read, {lost} were lost"
                    )
        finally:
            self._unlock()

    def _unlock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
        if self._is_new and self._writer is None:
            self._path.unlink(missing_ok=True)
        self._lock, self._is_claimed, self._is_new = None, False, False
