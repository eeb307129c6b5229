"""The user's end of a live target on the real clock: it sends without waiting, and paces their loop.

The supervisor shows each tick as it is made, so the state is at hand with no call.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from math import inf
from queue import Empty, SimpleQueue

import numpy as np

from armbridge.runtime.messages import Aim, Order, Shown
from armbridge_controllers.arrays import Array

_MOST_A_TICK = 3  # targets that are sent; of any more, only the last is, after the next tick
# A step that comes this long after it should have returned starts a new loop, as at a prompt.
_PAUSE_SECONDS = 1.0
_WAKE_SECONDS = 0.1  # Windows takes no Ctrl-C in a wait


class LiveClient:
    """`shown` is the last tick, or None if the supervisor is following no live target."""

    def __init__(self, send: Callable[[object], None], dt: float) -> None:
        self._send, self._dt = send, dt
        self.shown: Shown | None = None
        self._returned: Shown | None = None
        self._unsent: Aim | Order | None = None
        self._sent, self._due = 0, -inf
        self._sending = threading.RLock()
        self._wake: SimpleQueue[None] = SimpleQueue()

    def hear(self, shown: Shown | None) -> None:
        """It never waits for a step, in the middle of which a signal handler may be closing the bridge."""
        self.shown = shown
        if shown is None:
            self._due, self._unsent = -inf, None
        elif self._sending.acquire(blocking=False):
            if (unsent := self._unsent) is not None:
                self._send(unsent)
            self._sent, self._unsent = 0, None
            self._sending.release()
        if self._wake.empty():
            self._wake.put(None)

    def step(self, given: Aim | Order | None, seconds: float | None) -> Array | None:
        """The row of the tick to return, or None if the live target has ended."""
        now = time.perf_counter()
        due = self._due + (seconds or 0.0)
        due = now + (seconds or 0.0) if now > due + _PAUSE_SECONDS else max(due, now)
        if self._due == -inf:  # what was shown as the live target began is no tick of it
            self._returned = self.shown
        if isinstance(given, Order):
            given = given._replace(seconds=due - now)
        if given is not None:
            with self._sending:
                self._sent += 1
                if self._sent > _MOST_A_TICK:
                    self._unsent = given
                else:
                    self._send(given)
        # A sleep ends on time, where a wait would be woken by each tick.
        while self.shown is not None and (left := due - time.perf_counter()) > 0:
            time.sleep(min(left, _WAKE_SECONDS))
        wants_new = seconds is None or seconds >= self._dt
        while (shown := self.shown) is not None and shown is self._returned and wants_new:
            with suppress(Empty):
                self._wake.get(timeout=_WAKE_SECONDS)
        self._returned = shown
        self._due = -inf if shown is None else due if seconds else time.perf_counter()
        return None if shown is None else np.frombuffer(shown.row)
