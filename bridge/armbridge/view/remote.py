"""A view in a process of its own, as the loop's process sees it: the window, or the page."""

import threading
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Literal

import numpy as np

from armbridge.children import Child
from armbridge.logs.ticks import Event, Ticks
from armbridge_controllers.arrays import Array

if TYPE_CHECKING:
    from armbridge.view.feed import Playhead
    from armbridge.view.track import Track

# About two seconds of batches. What a stalled view has not taken by then is not worth showing.
_MOST_WAITING = 100
_OPENING_SECONDS = 180.0
_CLOSING_SECONDS = 3.0

Order = tuple[Literal["play", "step", "seek", "speed"], float]
"""For a replay: to play (1) or pause (0), to step by so many frames, to go to a time, or to change speed."""


class RemoteView:
    """A Sink that never waits. It runs `module`, and sends that `opening`.

    If it is not open once it is made, `failure` says why. `orders` holds what the user has asked of a replay.
    """

    failure = "its process ended"

    def __init__(self, module: str, opening: object) -> None:
        self.orders: deque[Order] = deque(maxlen=_MOST_WAITING)
        self._goals: deque[str | list[float]] = deque(maxlen=1)
        self._settled = threading.Event()
        self._ready = False
        self._child = Child(module, quiet=True)
        try:
            self._child.send(opening)
            self._child.listen(self._hear, self._note_closed)
            self._settled.wait(_OPENING_SECONDS)
        finally:
            if not self._ready:
                self.close()

    @property
    def is_open(self) -> bool:
        return self._ready

    def goal(self) -> str | Array | None:
        """The pose picked or the point (3,) dragged to since the last call, the newest if several."""
        with suppress(IndexError):
            goal = self._goals.pop()
            return np.array(goal) if isinstance(goal, list) else goal
        return None

    def add_ticks(self, ticks: Ticks) -> None:
        self._offer(ticks)

    def add_event(self, event: Event) -> None:
        self._offer(event)

    def show(self, poses: "Track | Playhead") -> None:
        """Goes on to these poses, whose predictions are already made."""
        self._offer(poses)

    def close(self) -> None:
        self._ready = False
        self._child.end(_CLOSING_SECONDS)

    def _offer(self, item: object) -> None:
        if self._ready and self._child.backlog < _MOST_WAITING:
            self._child.send(item)

    def _note_closed(self) -> None:
        self._ready = False
        self._settled.set()

    def _hear(self, message: object) -> None:
        match message:
            case {"ready": _}:
                self._ready = True
                self._settled.set()
            case {"goal": str() | list() as goal}:
                self._goals.append(goal)
            case {"order": (kind, value)}:
                self.orders.append((kind, value))
            case {"error": str(text)}:
                self.failure = text
