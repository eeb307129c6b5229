"""Notes of the servo settings that a run has changed, so that a release can put them back.

The release may come from a later program, after a hold or a crash, and a servo cannot say what it held
before. So on the real clock the notes of each port are kept in a file, for as long as there are any.
Its first line is a checksum, since what it holds is written to servos.
"""

import json
import logging
import os
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote
from weakref import WeakKeyDictionary

from platformdirs import user_cache_path

from armbridge.clock import Clock
from armbridge.hardware.buses.links import Link
from armbridge.outputs import write_text
from armbridge_urdf.errors import InputError

_log = logging.getLogger(__name__)
# A stepped clock is a world of its own, which leaves nothing on disk.
_stepped: WeakKeyDictionary[Clock, str] = WeakKeyDictionary()


class Note(NamedTuple):
    """What a register was `found` to hold, and each value of `ours` that it may hold now."""

    found: float
    ours: tuple[float, ...]


class Borrowed:
    """`notes` are by servo id and then by register. The servos may have been restarted or swapped since."""

    def __init__(self, link: Link, family: str) -> None:
        port = os.path.realpath(link.name) if os.path.lexists(link.name) else link.name
        self._clock = link.clock
        self._path = user_cache_path("armbridge") / "borrowed" / f"{family}-{quote(port, safe='')}.json"
        self.notes: dict[int, dict[int, Note]] = {}
        text = self._read() if self._clock.real else _stepped.get(self._clock, "[]")
        for servo, register, found, *ours in json.loads(text):
            self.notes.setdefault(servo, {})[register] = Note(found, tuple(ours))

    def note(self, register: int, present: Mapping[int, float], ours: Mapping[int, Iterable[float]]) -> None:
        """Call it before writing. A `present` value that an earlier run left is not what was found."""
        for servo, value in present.items():
            earlier = self.notes.setdefault(servo, {}).get(register)
            if earlier is None or value not in earlier.ours:
                earlier = Note(value, ())
            self.notes[servo][register] = Note(earlier.found, tuple({*earlier.ours, *ours[servo]}))
        self._keep()

    def forget(self, servos: Iterable[int]) -> None:
        if [servo for servo in servos if self.notes.pop(servo, None)]:
            self._keep()

    def _read(self) -> str:
        try:
            checksum, _, rows = self._path.read_bytes().partition(b"\n")
        except OSError:
            return "[]"
        if checksum == b"%d" % zlib.crc32(rows):
            return rows.decode()
        _log.warning(
            "%s is damaged, so the settings that an earlier run changed cannot be put back. A power cycle "
            "restores them, except for a Dynamixel's Operating Mode, Drive Mode and Secondary ID",
            self._path,
        )
        with suppress(OSError):
            self._path.unlink()
        return "[]"

    def _keep(self) -> None:
        rows = [
            (servo, register, note.found, *note.ours)
            for servo, notes in self.notes.items()
            for register, note in notes.items()
        ]
        text = json.dumps(rows)
        if not self._clock.real:
            _stepped[self._clock] = text
            return
        try:
            if rows:
                write_text(self._path, f"{zlib.crc32(text.encode())}\n{text}", force=True)
            else:
                self._path.unlink(missing_ok=True)
        except (InputError, OSError) as error:
            _log.warning("the old settings were not saved, so a later release cannot restore them: %s", error)
