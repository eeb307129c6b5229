"""Holds Ctrl-C and termination back until the loop can take them, and keeps them out of a stop."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")
_ECHO_SECONDS = 1.0  # a signal this soon after another is the same impatience


class Interrupts:
    """Stands between signals and the handlers that the program had, while a bridge is open.

    A signal that would have killed the process raises SystemExit instead, so that the arm is stopped.
    """

    def __init__(self) -> None:
        self.pending: int | None = None
        self.in_controller = False
        self._deferring = 0
        self._last = -_ECHO_SECONDS
        self._verdict: BaseException | None = None
        self._previous: dict[int, Callable[[int, FrameType | None], Any] | int] = {}

    def install(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in filter(None, (getattr(signal, name, None) for name in _SIGNALS)):
                if (previous := signal.getsignal(number)) not in (None, signal.SIG_IGN):
                    self._previous[number] = previous
                    signal.signal(number, self._handle)

    def remove(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number, previous in self._previous.items():
                if signal.getsignal(number) == self._handle:
                    signal.signal(number, previous)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Inside, a signal waits for `deliver` or for the end, unless it comes during a controller.

        If the block raises, the program is on its way out already, and the signal is dropped.
        """
        self._deferring += 1
        try:
            yield
        except BaseException:
            self.pending = None
            raise
        finally:
            self._deferring -= 1
        if not self._deferring:
            self.deliver()

    def deliver(self) -> None:
        number, self.pending = self.pending, None
        if number is not None:
            self._last = time.monotonic()
            if not callable(previous := self._previous[number]):
                raise SystemExit(128 + number)
            previous(number, None)

    def break_into_controller(self, verdict: BaseException) -> None:
        """From another thread: raises `verdict` in a controller that is stuck in the main one."""
        if signal.SIGINT in self._previous and self.in_controller:
            self._verdict = verdict
            if hasattr(signal, "pthread_kill"):
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
            else:
                signal.raise_signal(signal.SIGINT)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        verdict, self._verdict = self._verdict, None
        if verdict is not None:
            if self.in_controller:
                raise verdict
        elif time.monotonic() - self._last > _ECHO_SECONDS:
            self.pending = number
            if self.in_controller or not self._deferring:
                self.deliver()
