"""Carries ticks and events from the loop to its sinks, and never makes a real-time loop wait."""

import logging
import threading
from collections import deque
from contextlib import suppress
from itertools import groupby

import numpy as np

from armbridge.logs.ticks import Event, Sink, Ticks
from armbridge_controllers.arrays import Array

_BATCH_SECONDS = 0.02
_STEPPED_BATCH = 50
_MOST_WAITING = 20_000
_RECENT = 200

_log = logging.getLogger("armbridge")


class Recorder:
    """On a real clock a thread serves the sinks, and ticks that they cannot keep up with become a gap.

    On a stepped clock nothing is lost by waiting, so the loop serves them itself. A sink that raises
    is dropped, and its error kept in `failures`.
    """

    def __init__(self) -> None:
        self.failures: list[Exception] = []
        self._sinks: tuple[Sink, ...] = ()
        self._waiting: deque[Array | Event] = deque()
        self._recent: deque[Array] = deque(maxlen=_RECENT)
        self._lost = 0
        self._numbered: dict[int, tuple[int, object]] = {}
        self._backend: Event | None = None
        self._serving = threading.Lock()
        self._thread: threading.Thread | None = None
        self._finished = threading.Event()

    def attach(self, sink: Sink) -> None:
        """A sink that comes late is still told which backend the ticks are from."""
        with self._serving:
            if self._backend is not None:
                sink.add_event(self._backend)
            self._sinks += (sink,)

    def number_of(self, controller: object) -> int:
        """From 0, in the order first seen. Each is kept, so that its address is not given to another."""
        return self._numbered.setdefault(id(controller), (len(self._numbered), controller))[0]

    def serve_in_background(self, wanted: bool) -> None:
        if self._thread is not None and not wanted:
            self._finished.set()
            self._thread.join()
            self._thread = None
        elif self._thread is None and wanted:
            self._finished.clear()
            self._thread = threading.Thread(target=self._serve, name="armbridge recorder", daemon=True)
            self._thread.start()

    def add_tick(self, row: Array) -> None:
        """Keeps `row`, which must not change afterwards."""
        self._recent.append(row)
        if len(self._waiting) >= _MOST_WAITING:
            self._lost += 1
            return
        if self._lost:
            self._note_gap()
        self._waiting.append(row)
        if self._thread is None and len(self._waiting) >= _STEPPED_BATCH:
            self._drain()

    def add_event(self, event: Event) -> None:
        if self._lost:
            self._note_gap()
        self._waiting.append(event)

    def recent(self) -> Ticks | None:
        return Ticks(np.array(self._recent)) if self._recent else None

    def settle(self) -> None:
        """On a stepped clock, brings the sinks up to date."""
        if self._thread is None:
            self._drain()

    def close(self) -> None:
        self.serve_in_background(False)
        if self._lost:
            self._note_gap()
        self._drain()
        sinks, self._sinks = self._sinks, ()
        for sink in sinks:
            try:
                sink.close()
            except Exception as error:
                self.failures.append(error)

    def _note_gap(self) -> None:
        self._waiting.append(Event(float(self._recent[-1][0]), "gap", {"ticks": self._lost}))
        self._lost = 0

    def _serve(self) -> None:
        while not self._finished.wait(_BATCH_SECONDS):
            self._drain()

    def _drain(self) -> None:
        with self._serving:
            items = [self._waiting.popleft() for _ in range(len(self._waiting))]
            for are_events, group in groupby(items, lambda item: isinstance(item, Event)):
                if are_events:
                    for event in group:
                        self._deliver(event)
                elif self._sinks:
                    self._deliver(Ticks(np.array(list(group))))

    def _deliver(self, item: object) -> None:
        if isinstance(item, Event) and item.kind == "backend":
            self._backend = item
        for sink in self._sinks:
            try:
                if isinstance(item, Event):
                    sink.add_event(item)
                elif isinstance(item, Ticks):
                    sink.add_ticks(item)
            except Exception as error:  # whatever befalls a log or a window must not reach the arm
                _log.warning("%s; the arm runs on without it", error)
                self.failures.append(error)
                self._sinks = tuple(other for other in self._sinks if other is not sink)
                with suppress(Exception):
                    sink.close()
