"""Carries ticks and events from the loop to its sinks, and never makes a real-time loop wait."""

import logging
import threading
from collections import deque
from contextlib import suppress
from itertools import groupby
from queue import Empty, SimpleQueue

import numpy as np

from armbridge.logs import signals
from armbridge.logs.ticks import Event, Sink, Ticks
from armbridge_controllers.arrays import Array

_BATCH_SECONDS = 0.02
_STEPPED_BATCH = 50
_MOST_WAITING = 20_000
_MOST_SAMPLES = 200_000
_RECENT = 200

_log = logging.getLogger("armbridge")


class Sinks:
    """Any number of sinks as one. One that raises is dropped, and its error kept in `failures`."""

    def __init__(self) -> None:
        self.failures: list[BaseException] = []
        self._sinks: tuple[Sink, ...] = ()
        self._backend: Event | None = None
        self._lock = threading.RLock()

    def attach(self, sink: Sink) -> None:
        """A sink that comes late is still told which backend the ticks are from."""
        with self._lock:
            if self._backend is not None:
                sink.add_event(self._backend)
            self._sinks += (sink,)

    def detach(self, sink: Sink) -> bool:
        """Whether it was still attached. It is not closed."""
        before, self._sinks = self._sinks, tuple(other for other in self._sinks if other is not sink)
        return len(before) > len(self._sinks)

    def add_ticks(self, ticks: Ticks) -> None:
        self._deliver(ticks)

    def add_event(self, event: Event) -> None:
        self._deliver(event)

    def close(self) -> None:
        with self._lock:
            sinks, self._sinks = self._sinks, ()
        for sink in sinks:
            try:
                sink.close()
            except Exception as error:
                self.failures.append(error)

    def _deliver(self, item: Ticks | Event) -> None:
        with self._lock:
            if isinstance(item, Event) and item.kind == "backend":
                self._backend = item
            for sink in self._sinks:
                try:
                    sink.add_event(item) if isinstance(item, Event) else sink.add_ticks(item)
                except BaseException as error:  # whatever befalls a log or a window must not reach the arm
                    _log.warning("%s; the arm runs on without it", error)
                    self.failures.append(error)
                    self.detach(sink)
                    with suppress(Exception):
                        sink.close()


class Recorder:
    """A thread serves the sink, so that no Ctrl-C can tear a log.

    In `real_time`, ticks that it cannot keep up with become a gap. On a stepped clock nothing is lost by
    waiting, so the loop waits for it.
    """

    def __init__(self, sink: Sink, *, real_time: bool) -> None:
        self._sink, self._real_time = sink, real_time
        self._waiting: deque[Array | Event] = deque()
        self._samples: deque[tuple[str, float, Array]] = deque(maxlen=_MOST_SAMPLES)
        self._recent: deque[Array] = deque(maxlen=_RECENT)
        self._lost = 0
        self._requests: SimpleQueue[SimpleQueue[None] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="armbridge recorder", daemon=True)
        self._thread.start()

    def add_tick(self, row: Array) -> None:
        """Keeps `row`, which must not change afterwards."""
        self._recent.append(row)
        if len(self._waiting) >= _MOST_WAITING:
            self._lost += 1
            return
        self._note_gap()
        self._waiting.append(row)
        if len(self._waiting) >= _STEPPED_BATCH:
            self.settle()

    def add_event(self, event: Event) -> None:
        self._note_gap()
        self._waiting.append(event)

    def add_sample(self, name: str, t: float, values: Array) -> None:
        self._samples.append((name, t, values))
        if len(self._samples) >= _MOST_WAITING:
            self.settle()

    def recent(self) -> Ticks | None:
        return Ticks(np.array(self._recent)) if self._recent else None

    def settle(self) -> None:
        """On a stepped clock, brings the sink up to date."""
        if self._real_time or not (self._waiting or self._samples):
            return
        if not self._thread.is_alive():  # it has finished, or this process was forked
            self._drain()
        else:
            done: SimpleQueue[None] = SimpleQueue()
            self._requests.put(done)
            done.get()

    def finish(self) -> None:
        """Hands over all that is waiting. The sink stays open."""
        self._note_gap()
        self._requests.put(None)
        self._thread.join()
        self._drain()

    def _note_gap(self) -> None:
        if self._lost:
            self._waiting.append(Event(float(self._recent[-1][0]), "gap", {"ticks": self._lost}))
            self._lost = 0

    def _serve(self) -> None:
        while True:
            try:
                done = self._requests.get(timeout=_BATCH_SECONDS if self._real_time else None)
            except Empty:
                self._drain()
                continue
            self._drain()
            if done is None:
                return
            done.put(None)

    def _drain(self) -> None:
        items = [self._waiting.popleft() for _ in range(len(self._waiting))]
        named: dict[str, list[tuple[float, Array]]] = {}
        for name, t, values in (self._samples.popleft() for _ in range(len(self._samples))):
            named.setdefault(name, []).append((t, values))
        for name, samples in named.items():
            self._sink.add_event(signals.block(name, *map(np.array, zip(*samples, strict=True))))
        for are_events, group in groupby(items, lambda item: isinstance(item, Event)):
            if not are_events:
                self._sink.add_ticks(Ticks(np.array(list(group))))
            for event in group if are_events else ():
                assert isinstance(event, Event)
                self._sink.add_event(event)
