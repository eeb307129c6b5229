"""The process that owns the mirror's window. `window.py` starts it, and it ends when its input does."""

import json
import os
import pickle
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from armbridge.arm.arm import Arm
from armbridge.loop.ticks import Event, Ticks
from armbridge.physics.bullet import Client
from armbridge.view import appearance
from armbridge.view.stage import Stage
from armbridge.view.steering import Steering
from armbridge.view.track import Follower, Track
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import ArmbridgeError

_WIDTH, _HEIGHT = 1024, 720
# PyBullet's window has this field of view and no way to set another.
_FOV = 90.0
_FRAME_SECONDS = 1 / 30
_MOST_DOTS = 3000


class Viewer:
    def __init__(self, client: Client, arm: Arm, steer: bool) -> None:
        self._client = client
        for feature, on in (
            (client.COV_ENABLE_GUI, steer),
            (client.COV_ENABLE_RGB_BUFFER_PREVIEW, False),
            (client.COV_ENABLE_DEPTH_BUFFER_PREVIEW, False),
            (client.COV_ENABLE_SEGMENTATION_MARK_PREVIEW, False),
            (client.COV_ENABLE_MOUSE_PICKING, False),
            (client.COV_ENABLE_KEYBOARD_SHORTCUTS, False),
            (client.COV_ENABLE_SHADOWS, False),
            (client.COV_ENABLE_RENDERING, False),
        ):
            client.configureDebugVisualizer(feature, on)
        poses = _likely_poses(arm)
        self._stage = stage = Stage(client, arm, poses, may_sink=True)
        self._follower = Follower(arm)
        self._track = Track(np.empty(0), poses[:0], poses[:0])
        self._dots = -1
        camera = stage.camera(fov=_FOV, aspect=_WIDTH / _HEIGHT, fill=0.9)
        client.resetDebugVisualizerCamera(camera.distance, camera.yaw, camera.pitch, camera.target.tolist())
        self._draw_floor()
        stage.measured.place(arm.home)
        stage.set_aside(stage.ghost, True)
        self._steering = Steering(stage, poses) if steer else None
        client.configureDebugVisualizer(client.COV_ENABLE_RENDERING, True)

    def take(self, items: list[object]) -> None:
        """Draws the newest of what has come since the last frame."""
        for item in items:
            if isinstance(item, Ticks):
                self._follower.add_ticks(item)
            elif isinstance(item, Event):
                self._follower.add_event(item)
                if item.kind == "backend":
                    self._track = self._track[:0]
            elif isinstance(item, Track):
                self._track += item
        if any(isinstance(item, Ticks) for item in items):
            self._track += self._follower.newest()
        if items and len(self._track.t):
            self._track = self._track.trail(self._track.t[-1])
            self._draw()

    def goal(self) -> str | list[float] | None:
        if self._steering is None or not len(self._track.t):
            return None
        return self._steering.poll(self._stage.hand(self._track.q[-1:])[0])

    def _draw(self) -> None:
        stage, track = self._stage, self._track
        stage.measured.place(track.q[-1])
        if known := bool(np.isfinite(track.predicted[-1]).all()):
            stage.ghost.place(track.predicted[-1])
        stage.set_aside(stage.ghost, not known)
        # Each line would wait for a frame of its own, so a path is one call's worth of close dots.
        paths = [_dotted(stage.hand(poses), stage.size / 500) for poses in (track.q, track.predicted)]
        colours = np.repeat(
            [appearance.MEASURED[:3], appearance.PREDICTED[:3]], list(map(len, paths)), axis=0
        )
        self._dots = self._client.addUserDebugPoints(
            np.vstack(paths).tolist(), colours.tolist(), pointSize=4, replaceItemUniqueId=self._dots
        )

    def _draw_floor(self) -> None:
        stage = self._stage
        places, _ = stage.grid()
        centre = np.append(stage.base[:2], stage.floor)
        for place in places:
            for ends in (
                ((place, places[0], 0), (place, places[-1], 0)),
                ((places[0], place, 0), (places[-1], place, 0)),
            ):
                self._client.addUserDebugLine(*(centre + ends).tolist(), appearance.GRID[:3])


def _likely_poses(arm: Arm) -> Array:
    """Home first, then the named poses, and others spread over the joints' ranges."""
    lower, upper = (
        np.maximum(arm.limits.lower, arm.home - np.pi),
        np.minimum(arm.limits.upper, arm.home + np.pi),
    )
    spread = np.random.default_rng(0).uniform(lower, upper, (100, len(lower)))
    return np.vstack([arm.home, *map(arm.pose, arm.pose_names), spread])


def _dotted(path: Array, spacing: float) -> Array:
    """Points about `spacing` apart along the known parts of `path` (N, 3)."""
    lengths = np.nan_to_num(np.linalg.norm(np.diff(path, axis=0), axis=1))
    along = np.append(0.0, np.cumsum(lengths + 1e-12))
    places = np.linspace(along[-1], 0.0, min(int(along[-1] / spacing), _MOST_DOTS) + 1)
    dots = np.column_stack([np.interp(places, along, column) for column in path.T])
    return np.compress(np.isfinite(dots).all(axis=1), dots, axis=0)


def _receive(pipe: BinaryIO, inbox: queue.SimpleQueue[object]) -> None:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            inbox.put(pickle.load(pipe))
    # The parent has closed the window, or has died. PyBullet's own way out can hang on its threads.
    os._exit(0)


def _serve(answer: Callable[[dict[str, object]], None]) -> None:
    arm, steer = pickle.load(sys.stdin.buffer)
    inbox: queue.SimpleQueue[object] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(sys.stdin.buffer, inbox), daemon=True).start()
    colour = " ".join(
        f"--background_color_{name}={value}"
        for name, value in zip(("red", "green", "blue"), appearance.BACKGROUND, strict=False)
    )
    client = Client(gui=True, options=f"--width={_WIDTH} --height={_HEIGHT} {colour}")
    viewer = Viewer(client, arm, steer)
    answer({"ready": True})
    with suppress(client.error):
        while client.isConnected():
            due = time.monotonic() + _FRAME_SECONDS
            viewer.take([inbox.get() for _ in range(inbox.qsize())])
            if (goal := viewer.goal()) is not None:
                answer({"goal": goal})
            time.sleep(max(due - time.monotonic(), 0.0))


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(5)  # drawing must give way to the loop
    # PyBullet prints to standard output, so the answers take that descriptor's place.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    def answer(message: dict[str, object]) -> None:
        answers.write(json.dumps(message) + "\n")

    try:
        _serve(answer)
    except Exception as error:
        answer({"error": str(error) if isinstance(error, ArmbridgeError) else repr(error)})
    os._exit(0)


if __name__ == "__main__":
    main()
