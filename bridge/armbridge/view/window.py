"""The mirror's window, as the loop's process sees it. `viewer.py` is the other end.

PyBullet's window holds the GIL for whole frames and ends the process if it cannot open, so it gets a
process of its own. That one is sent pickles on its standard input, and answers in lines of JSON.
"""

import json
import os
import pickle
import queue
import subprocess
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from armbridge.children import start_child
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
    starts at `skipped`.
    """

    def __init__(
        self, arm: Arm, *, steer: bool = False, poses: Array | None = None, skipped: float = 0.0
    ) -> None:
        if not has_display():
            raise InputError("there is no display for a window (DISPLAY is not set); --video needs none")
        self._waiting: queue.Queue[object] = queue.Queue()
        self._goals: queue.SimpleQueue[str | list[float]] = queue.SimpleQueue()
        self._settled = threading.Event()
        self._ready = False
        self._failure = f"DISPLAY={os.environ.get('DISPLAY', '')} does not answer, or has no OpenGL"
        self._process = start_child("armbridge.view.viewer", quiet=True)
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._send, self._listen)]
        self._waiting.put((arm, steer, poses, skipped))
        try:
            for thread in self._threads:
                thread.start()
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
        self._offer(Ticks(ticks.rows.copy()))

    def add_event(self, event: Event) -> None:
        self._offer(event)

    def show(self, track: "Track") -> None:
        """Goes on to these poses, whose predictions are already made."""
        self._offer(track)

    def close(self) -> None:
        self._waiting.put(None)
        try:
            self._process.wait(_CLOSING_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        for thread in self._threads:
            thread.join()

    def _offer(self, item: object) -> None:
        if self._ready and self._waiting.qsize() < _MOST_WAITING:
            self._waiting.put(item)

    def _send(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            while (item := self._waiting.get()) is not None:
                pickle.dump(item, pipe)
                pipe.flush()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            for line in pipe:
                with suppress(ValueError):
                    self._hear(json.loads(line))
        self._ready = False
        self._settled.set()

    def _hear(self, message: object) -> None:
        match message:
            case {"ready": True}:
                self._ready = True
                self._settled.set()
            case {"goal": str() | list() as goal}:
                self._goals.put(goal)
            case {"error": str(text)}:
                self._failure = text
