"""The latest part of a bridge's record, kept in memory."""

import threading
from collections import deque
from dataclasses import replace
from math import inf

import numpy as np

from armbridge.config.arm import Arm
from armbridge.logs import signals
from armbridge.logs.log import Log
from armbridge.logs.samples import Gatherer
from armbridge.logs.ticks import Event, Ticks
from armbridge_urdf.errors import InputError

MOST_BYTES = 64 * 2**20
_OVERHEAD = 2000  # bytes, about, of the objects that an event is made of


class History:
    """A Sink that keeps the last `MOST_BYTES` of what it is given. `latest` is its last tick's time."""

    def __init__(self, arm: Arm) -> None:
        self._arm, self._lock = arm, threading.RLock()
        self._kept: deque[Ticks | Event] = deque()
        self._bytes, self._has_forgotten, self.latest = 0, False, -inf
        self._backend: Event | None = None

    def add_ticks(self, ticks: Ticks) -> None:
        self._keep(ticks)
        self.latest = float(ticks["t"][-1])

    def add_event(self, event: Event) -> None:
        self._keep(event)

    def close(self) -> None:
        """It outlives the bridge's runs."""

    def since(self, t: float) -> Ticks:
        with self._lock:
            kept = list(self._kept)
        rows = np.concatenate([each.rows for each in kept if isinstance(each, Ticks) and each["t"][-1] >= t])
        return Ticks(rows[rows[:, 0] >= t])

    def log(self) -> Log:
        with self._lock:
            kept = [*([self._backend] if self._backend else []), *self._kept]
        gatherer = Gatherer(self._arm)
        for item in kept:
            gatherer.add_event(item) if isinstance(item, Event) else gatherer.add_ticks(item)
        if not gatherer.rows:
            raise InputError("the bridge has no history yet; step, run or watch first")
        log = replace(gatherer.take(), recorded=self._arm, recorded_by="armbridge")
        if not self._has_forgotten:
            return log
        note = (
            f"only the last {gatherer.elapsed:.0f} s are kept in memory; give the Bridge a log for the rest"
        )
        return replace(log, recording=replace(log.recording, notes=(*log.recording.notes, note)))

    def _keep(self, item: Ticks | Event) -> None:
        with self._lock:
            self._kept.append(item)
            self._bytes += _size(item)
            while self._bytes > MOST_BYTES:
                self._bytes -= _size(oldest := self._kept.popleft())
                self._has_forgotten = True
                if isinstance(oldest, Event) and oldest.kind == "backend":
                    self._backend = oldest


def _size(item: Ticks | Event) -> int:
    if isinstance(item, Ticks):
        return item.rows.nbytes + _OVERHEAD // 10
    return _OVERHEAD + (
        item.details["values"].nbytes + item.details["t"].nbytes if item.kind == signals.KIND else 0
    )
