"""What the window and the page both draw, made from what the loop or a replay sends them."""

import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from armbridge.children import Channel, serve
from armbridge.config.arm import Arm
from armbridge.logs.ticks import Event, Ticks
from armbridge.view.stage import Stage
from armbridge.view.track import LiveTrack, Track
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import ArmbridgeError

KEPT_SECONDS = 10.0
# Each goal is planned for, so a drag gives a few a second, and one at its end.
SECONDS_BETWEEN_GOALS = 0.3

_FRAME_SECONDS = 1 / 30
# A stepped clock can outrun a view, which then skips to the newest batches of ticks.
_MOST_BATCHES = 50


@dataclass(frozen=True, eq=False)
class Playhead:
    """A replay has come to the end of `track`, which follows what came before unless it has `jumped`."""

    track: Track
    jumped: bool
    playing: bool


@dataclass(frozen=True, eq=False)
class Drawing:
    """The measured and the predicted pose (n,), the hand's path (N, 3) in each, and the world.

    What is not known is NaN. `objects` and `arrows` are as `Stage.world` gives them.
    """

    q: Array
    predicted: Array
    path: Array
    predicted_path: Array
    objects: dict[str, Array]
    arrows: list[Array]


class Feed:
    """`track` holds the last few seconds. `playing` is None unless this is a replay.

    The camera frames `poses` (N, n) if they are known beforehand, and else the arm's reach, which `spread`
    samples. The clock starts at `skipped`.
    """

    def __init__(self, arm: Arm, poses: Array | None, skipped: float) -> None:
        self.pose_names = tuple(dict.fromkeys(("home", *arm.pose_names)))
        named, self.spread = np.array([arm.home, *map(arm.pose, arm.pose_names)]), _spread_poses(arm)
        self.stage = Stage(arm, named, self.spread) if poses is None else Stage(arm, poses)
        self.track = Track(np.empty(0), named[:0], named[:0])
        self.backend = ""
        self.playing: bool | None = None
        self._live_track = LiveTrack(arm)
        self._frame: Event | None = None
        self._skipped, self._origin = skipped, np.nan

    @property
    def times(self) -> Array:
        """The track's, as the clock shows them."""
        return self.track.t - self._origin

    def take(self, items: list[object]) -> None:
        to_skip = sum(isinstance(item, Ticks) for item in items) - _MOST_BATCHES
        for item in items:
            match item:
                case Ticks() if (to_skip := to_skip - 1) >= 0:
                    self._live_track.restart()
                case Ticks():
                    self._extend(self._live_track.add_ticks(item))
                case Event(kind="backend"):
                    self._live_track.restart()
                    self.track, self._frame, self.backend = self.track[:0], None, item.details["name"]
                case Event(kind="gap"):
                    self._live_track.restart()
                case Event(kind="world"):
                    self._frame = item
                case Track():
                    self._extend(item)
                case Playhead():
                    if item.jumped:
                        self.track, self._frame = self.track[:0], None
                    self.playing = item.playing
                    self._extend(item.track)

    def drawing(self) -> Drawing:
        """Of the track's last row, which must exist."""
        trail, hand = self.track.trail(self.track.t[-1]), self.stage.hand
        paths = hand(trail.q), hand(trail.predicted)
        return Drawing(trail.q[-1], trail.predicted[-1], *paths, *self.stage.world(self._frame))

    def _extend(self, later: Track) -> None:
        if len(later.t):
            if np.isnan(self._origin):
                self._origin = later.t[0] - self._skipped
            self.track = (self.track + later).trail(later.t[-1], KEPT_SECONDS)
            self._frame = later.frame or self._frame


def frames(parent: Channel, on_end: Callable[[], None]) -> Iterator[list[object]]:
    """What the parent has sent since the frame before. It is heard from now on, and `on_end` is told at once
    when it has gone. One more frame follows that.
    """
    inbox: queue.SimpleQueue[object] = queue.SimpleQueue()

    def receive() -> None:
        for item in parent:
            inbox.put(item)
        on_end()

    def paced() -> Iterator[list[object]]:
        while receiver.is_alive():
            due = time.monotonic() + _FRAME_SECONDS
            yield [inbox.get() for _ in range(inbox.qsize())]
            time.sleep(max(due - time.monotonic(), 0.0))
        yield [inbox.get() for _ in range(inbox.qsize())]

    receiver = threading.Thread(target=receive, daemon=True)
    receiver.start()
    return paced()


def serve_view(show: Callable[[Channel], None]) -> NoReturn:
    """The whole life of a view's process."""

    def main(parent: Channel) -> None:
        if hasattr(os, "nice"):
            os.nice(5)  # drawing must give way to the loop
        try:
            show(parent)
        except Exception as error:
            parent.send({"error": str(error) if isinstance(error, ArmbridgeError) else repr(error)})

    serve(main)


def _spread_poses(arm: Arm) -> Array:
    lower, upper = (
        np.maximum(arm.limits.lower, arm.home - np.pi),
        np.minimum(arm.limits.upper, arm.home + np.pi),
    )
    return np.random.default_rng(0).uniform(lower, upper, (100, len(lower)))
