"""The mirror's window, as the loop's process sees it. `viewer.py` is the other end.

PyBullet's window holds the GIL for whole frames and ends the process if it cannot open, so it gets a
process of its own.
"""

import os
import queue
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from armbridge.children import Child
from armbridge.config.arm import Arm
from armbridge.logs.ticks import Event, Ticks
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import InputError

if TYPE_CHECKING:
    from armbridge.view.track import Track

# About two seconds of batches. What a stalled window has not taken by then is not worth showing.
_MOST_WAITING = 100
_OPENING_SECONDS = 180.0
_CLOSING_SECONDS = 3.0


def has_display() -> bool:
    """Whether a window may open. PyBullet needs X11 on Linux, which Wayland desktops offer too."""
    return sys.platform in ("win32", "darwin") or bool(os.environ.get("DISPLAY"))


class Window:
    """A Sink that never waits. With `steer`, the user can pick a named pose or drag a target.

    The camera frames `poses` (N, n) if they are known beforehand, and else the arm's reach. The clock
    starts at `skipped`. `on_drag` is told of a link, a point in it and where the mouse draws that, or
    of None.
    """

    def __init__(
        self, arm: Arm, *, steer: bool = False, poses: Array | None = None, skipped: float = 0.0
    ) -> None:
        if not has_display():
            raise InputError("there is no display for a window (DISPLAY is not set); --video needs none")
        self._goals: queue.SimpleQueue[str | list[float]] = queue.SimpleQueue()
        self.on_drag: Callable[..., None] | None = None
        self._settled = threading.Event()
        self._ready = False
        self._failure = f"DISPLAY={os.environ.get('DISPLAY', '')} does not answer, or has no OpenGL"
        self._child = Child("armbridge.view.viewer", quiet=True)
        try:
            self._child.send((arm, steer, poses, skipped))
            self._child.listen(self._hear, self._note_closed)
            self._settled.wait(_OPENING_SECONDS)
            if not self._ready:
                raise InputError(f"the window could not be opened: {self._failure}; --video needs no display")
        except BaseException:
            self.close()
            raise

    @property
    def is_open(self) -> bool:
        return self._ready

    def goal(self) -> str | Array | None:
        """The pose picked or the point (3,) dragged to since the last call, the newest if several."""
        newest = None
        with suppress(queue.Empty):
            while True:
                newest = self._goals.get_nowait()
        return np.array(newest) if isinstance(newest, list) else newest

    def add_ticks(self, ticks: Ticks) -> None:
        self._offer(ticks)

    def add_event(self, event: Event) -> None:
        self._offer(event)

    def show(self, track: "Track") -> None:
        """Goes on to these poses, whose predictions are already made."""
        self._offer(track)

    def close(self) -> None:
        self._child.end(_CLOSING_SECONDS)

    def _offer(self, item: object) -> None:
        if self._ready and self._child.backlog < _MOST_WAITING:
            self._child.send(item)

    def _note_closed(self) -> None:
        self._ready = False
        self._settled.set()

    def _hear(self, message: object) -> None:
        match message:
            case {"ready": True}:
                self._ready = True
                self._settled.set()
            case {"goal": str() | list() as goal}:
                self._goals.put(goal)
            case {"drag": tuple() as grip} if self.on_drag:
                self.on_drag(*grip)
            case {"error": str(text)}:
                self._failure = text
