"""Keeps an enabled arm held while no run is under way, and takes over from a controller that hangs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from armbridge.errors import Fault
from armbridge.loop.loop import Loop

_LOOK_EVERY = 0.02
# Counted in the attendant's own looks, so that a stall of the whole process is not taken for a hang.
_LOOKS_TO_A_HANG = 5


class Attendant:
    """A thread, needed only on a real clock. `hold(until)` holds the arm; `rescue(error)` stops it."""

    def __init__(
        self, loop: Loop, hold: Callable[[Callable[[], bool]], None], rescue: Callable[[Exception], None]
    ) -> None:
        self._loop, self._hold, self._rescue = loop, hold, rescue
        self._wheel = threading.Lock()
        self._changed = threading.Event()
        self._holding = self._dismissed = False
        self._thread = threading.Thread(target=self._attend, name="armbridge attendant", daemon=True)
        if loop.clock.real:
            self._thread.start()

    @contextmanager
    def relieved(self, hold_after: Callable[[], bool]) -> Iterator[None]:
        """The caller drives the loop. Afterwards the attendant holds the arm if `hold_after` says so."""
        self._holding = False
        try:
            with self._wheel:
                yield
        finally:
            self._holding = hold_after()
            self._changed.set()

    def dismiss(self) -> None:
        self._holding, self._dismissed = False, True
        self._changed.set()
        if self._thread.is_alive():
            self._thread.join()

    def _attend(self) -> None:
        tick = looks = 0
        patience = max(_LOOKS_TO_A_HANG, round(2 * self._loop.dt / _LOOK_EVERY))
        while not self._dismissed:
            self._changed.wait(_LOOK_EVERY)
            self._changed.clear()
            if self._holding and self._wheel.acquire(blocking=False):
                try:
                    self._hold(lambda: not self._holding)
                except Exception as error:
                    self._holding = False
                    self._rescue(error)
                finally:
                    self._wheel.release()
            looks = looks + 1 if tick and tick == self._loop.thinking else 0
            tick = self._loop.thinking
            if looks >= patience:
                self._take_over(tick, patience * _LOOK_EVERY)

    def _take_over(self, tick: int, seconds: float) -> None:
        verdict = Fault(
            f"the controller hung: update() did not return within {seconds:g} s. "
            "Do slow work in __init__ or reset().",
            cause="hang",
        )
        if self._loop.seize(tick, verdict):
            self._rescue(verdict)
            self._loop.interrupts.break_into_controller(verdict)
