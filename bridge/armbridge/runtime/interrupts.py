"""Holds Ctrl-C and termination back until the loop can take them, and keeps them out of a stop."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from armbridge.errors import told

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")
_ECHO_SECONDS = 1.0  # a signal this soon after another is the same impatience

_log = logging.getLogger("armbridge")


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class Interrupts:
    """Stands between signals and the handlers that the program had, while a bridge is open.

    A signal that would have killed the process raises SystemExit instead, so that the arm is stopped.
    Signals are only ever taken by the main thread. `in_users_code` is set by the loop.
    """

    def __init__(self) -> None:
        self.pending: int | None = None
        self.in_users_code = False
        self._deferring = 0
        self._last = -_ECHO_SECONDS
        self._verdict: BaseException | None = None
        self._previous: dict[int, Callable[[int, FrameType | None], Any] | int] = {}

    def install(self) -> None:
        if _in_main_thread():
            for number in filter(None, (getattr(signal, name, None) for name in _SIGNALS)):
                self._take(number)

    def protect_live_arm(self) -> None:
        """Keeps Ctrl-Z from freezing the loop under an arm that goes on in real time."""
        if not self._previous:
            _log.warning("the bridge was opened outside the main thread, so signals will not stop the arm")
        elif _in_main_thread() and hasattr(signal, "SIGTSTP") and signal.SIGTSTP not in self._previous:
            self._take(signal.SIGTSTP)

    def remove(self) -> None:
        if _in_main_thread():
            for number, previous in self._previous.items():
                if signal.getsignal(number) == self._handle:
                    signal.signal(number, previous)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Inside, a signal waits for `deliver` or for the end, unless it must break into the user's code."""
        if not _in_main_thread():
            yield
            return
        self._deferring += 1
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            self.pending = None  # the program is on its way out already
            raise
        except Exception as error:
            if self.pending is not None and self._deferring == 1:  # the signal is about to take its place
                _log.error("%s", told(error))
            raise
        finally:
            self._deferring -= 1
            if not self._deferring:
                self.deliver()

    def deliver(self) -> None:
        if self.pending is not None and _in_main_thread():
            number, self.pending, self._last = self.pending, None, time.monotonic()
            if not callable(previous := self._previous[number]):
                raise SystemExit(128 + number)
            previous(number, None)

    def break_into_users_code(self, verdict: BaseException) -> None:
        """From another thread: raises `verdict` in a controller that is stuck in the main one."""
        if signal.SIGINT in self._previous and self.in_users_code and self._deferring:
            self._verdict = verdict
            if hasattr(signal, "pthread_kill"):
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
            else:
                signal.raise_signal(signal.SIGINT)

    def _take(self, number: int) -> None:
        if (previous := signal.getsignal(number)) is not None and previous != signal.SIG_IGN:
            self._previous[number] = previous
            signal.signal(number, self._handle)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        verdict, self._verdict = self._verdict, None
        if verdict is not None:
            if self.in_users_code:
                raise verdict
        elif number != getattr(signal, "SIGTSTP", None) and time.monotonic() - self._last > _ECHO_SECONDS:
            self.pending = number
            # A handler of the program's own may do anything, so it waits for the end of the tick.
            only_raises = self._previous[number] in (signal.SIG_DFL, signal.default_int_handler)
            if not self._deferring or (self.in_users_code and only_raises):
                self.deliver()
