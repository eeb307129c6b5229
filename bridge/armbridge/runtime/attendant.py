"""Keeps an enabled arm held while no run is under way, and takes over from a controller that hangs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from armbridge.errors import Fault
from armbridge.runtime.loop import Loop

_HANG_SECONDS = 0.1
# Counted in the attendant's own looks, so that a stall of the whole process is not taken for a hang.
_LOOKS_TO_A_HANG = 5


class Attendant:
    """A thread, needed only on a real clock. `hold(until)` holds the arm; `rescue(error)` stops it."""

    def __init__(
        self, loop: Loop, hold: Callable[[Callable[[], bool]], None], rescue: Callable[[Exception], None]
    ) -> None:
        self._loop, self._hold, self._rescue = loop, hold, rescue
        self._wheel = threading.RLock()  # a signal handler may close the bridge in the middle of a run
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

    def if_idle(self, action: Callable[[], None]) -> None:
        """Does `action` unless another thread is driving the loop."""
        if self._wheel.acquire(blocking=False):
            try:
                action()
            finally:
                self._wheel.release()

    def dismiss(self) -> None:
        self._holding, self._dismissed = False, True
        self._changed.set()
        if self._thread.is_alive():
            self._thread.join()

    def _attend(self) -> None:
        call = looks = 0
        # The hang must be noticed well before the servos' watchdog acts.
        patience = min(max(_HANG_SECONDS, 2 * self._loop.dt), self._loop.arm.file.bus.watchdog / 2)
        while not self._dismissed:
            self._changed.wait(patience / _LOOKS_TO_A_HANG)
            self._changed.clear()
            if self._holding:
                self.if_idle(self._keep_held)
            looks = looks + 1 if call and call == self._loop.thinking else 0
            call = self._loop.thinking
            if looks >= _LOOKS_TO_A_HANG:
                self._take_over(call, patience)

    def _keep_held(self) -> None:
        try:
            self._hold(lambda: not self._holding)
        except Exception as error:
            self._holding = False
            self._rescue(error)

    def _take_over(self, call: int, seconds: float) -> None:
        verdict = Fault(
            f"the controller hung: update() or until() did not return within {seconds:g} s. "
            "Do slow work in __init__ or reset().",
            cause="hang",
        )
        if self._loop.seize(call, verdict):
            self._rescue(verdict)
            self._loop.interrupts.break_into_users_code(verdict)
