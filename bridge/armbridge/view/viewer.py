"""The process that owns the mirror's window. `window.py` starts it, and it ends with that one."""

import os
import queue
import threading
import time
from contextlib import suppress

import numpy as np

from armbridge.children import Channel, serve
from armbridge.config.arm import Arm
from armbridge.logs.ticks import Event, Ticks
from armbridge.sim.bullet import Client
from armbridge.view import appearance
from armbridge.view.appearance import Colour
from armbridge.view.bodies import Bodies
from armbridge.view.grip import Grip, mouse_moves
from armbridge.view.overlay import Overlay, View
from armbridge.view.stage import Stage
from armbridge.view.steering import Steering
from armbridge.view.track import HORIZON, LiveTrack, Track
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import ArmbridgeError

_WIDTH, _HEIGHT = 1024, 720
# PyBullet's window has this field of view and no way to set another.
_FOV = 90.0
# The usual step takes the camera through a bench arm in two clicks of the wheel.
_GENTLE_ZOOM = "--mouse_wheel_multiplier=0.002"
_FRAME_SECONDS = 1 / 30
_MOST_DOTS = 3000
_PREDICTED_TEXT = (0.85, 0.6, 0.0, 1.0)


class Viewer:
    def __init__(self, client: Client, arm: Arm, steer: bool, poses: Array | None, skipped: float) -> None:
        self._client = client
        for feature in ("GUI", "MOUSE_PICKING", "KEYBOARD_SHORTCUTS", "SHADOWS", "RENDERING"):
            client.configureDebugVisualizer(getattr(client, f"COV_ENABLE_{feature}"), False)
        named, spread = np.array([arm.home, *map(arm.pose, arm.pose_names)]), _spread_poses(arm)
        self._stage = stage = Stage(arm, named, spread) if poses is None else Stage(arm, poses)
        self._live_track = LiveTrack(arm)
        self._track = Track(np.empty(0), named[:0], named[:0])
        self._paths: dict[Colour, int] = {}
        camera = stage.camera(fov=_FOV, aspect=_WIDTH / _HEIGHT, fill=0.85)
        client.resetDebugVisualizerCamera(camera.distance, camera.yaw, camera.pitch, camera.target.tolist())
        self._draw_floor()
        self._bodies = Bodies(client, stage)
        self._skipped, self._origin = skipped, np.nan
        lines = [("measured", appearance.MEASURED), (f"predicted {HORIZON:g} s before", _PREDICTED_TEXT)]
        self._clock_line = len(lines)
        lines += [("", appearance.INK)]
        self._poses: dict[int | None, str] = {}
        if steer:
            lines += [("Drag the green ball, or click a pose:", appearance.TARGET)]
            self._poses = dict(enumerate(dict.fromkeys(("home", *arm.pose_names)), len(lines)))
            lines += [(f"> {name}", appearance.INK) for name in self._poses.values()]
        self._hint_line = len(lines)
        self._overlay = Overlay(client, [*lines, ("", appearance.FORCE)])
        self._grip, self._is_simulated = Grip(stage), False
        self._frame: Event | None = None
        self._steering = Steering(client, stage, spread, self._pose_at) if steer else None
        client.configureDebugVisualizer(client.COV_ENABLE_RENDERING, True)

    def frame(self, items: list[object]) -> dict[str, object]:
        """Draws the newest of what came since the last frame. Returns the user's new "goal" and "drag"."""
        view = View.of(self._client)
        self._overlay.follow(view)
        self._take(items)
        if not len(self._track.t):
            return {}
        # The prediction is drawn a hair further off, so that where the two coincide the measurement shows.
        behind = -view.camera.axes[2] * self._stage.size / 300
        self._bodies.place(self._track.q[-1], self._track.predicted[-1], behind)
        self._overlay.rewrite(self._clock_line, f"{self._track.t[-1] - self._origin:.1f} s", view)
        if items:
            self._draw_path(self._stage.hand(self._track.predicted) + 3 * behind, appearance.PREDICTED, 7)
            self._draw_path(self._stage.hand(self._track.q), appearance.MEASURED, 3)
            poses, arrows = self._stage.world(self._frame)
            self._bodies.place_objects(poses)
            self._draw_path(_arrow_path(arrows, view.camera.axes[2]), appearance.FORCE, 5)
        self._overlay.rewrite(self._hint_line, "Drag a link to pull it" * self._is_simulated, view)
        return self._follow_mouse(view)

    def _follow_mouse(self, view: View) -> dict[str, object]:
        """The ball and the poses come first, and a press that misses them may take hold of a link."""
        moves, q, asked = mouse_moves(self._client), self._track.q[-1], dict[str, object]()
        if self._steering:
            goal, moves = self._steering.poll(self._stage.hand(q[None])[0], view, moves)
            asked |= {} if goal is None else {"goal": goal}
        if self._is_simulated and (grip := self._grip.follow(q, view, moves)) is not None:
            asked["drag"] = grip
        return asked

    def _pose_at(self, x: float, y: float) -> str | None:
        return self._poses.get(self._overlay.line_at(x, y))

    def _take(self, items: list[object]) -> None:
        for item in items:
            if isinstance(item, Ticks):
                self._track += self._live_track.add_ticks(item)
            elif isinstance(item, Event):
                self._live_track.add_event(item)
                if item.kind == "backend":
                    self._track, self._frame = self._track[:0], None
                    self._is_simulated = item.details["name"] != "hardware"
                elif item.kind == "world":
                    self._frame = item
            elif isinstance(item, Track):
                self._track, self._frame = self._track + item, item.frame or self._frame
        if len(self._track.t):
            if np.isnan(self._origin):
                self._origin = self._track.t[0] - self._skipped
            self._track = self._track.trail(self._track.t[-1])

    def _draw_path(self, points: Array, colour: Colour, pixels: int) -> None:
        """Each line would wait for a frame of its own, so a path is one call's worth of close dots."""
        dots = _dotted(points, self._stage.size / 500).tolist()
        if dots:
            self._paths[colour] = self._client.addUserDebugPoints(
                dots,
                [colour[:3]] * len(dots),
                pointSize=pixels,
                replaceItemUniqueId=self._paths.get(colour, -1),
            )
        elif colour in self._paths:
            self._client.removeUserDebugItem(self._paths.pop(colour))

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


def _spread_poses(arm: Arm) -> Array:
    lower, upper = (
        np.maximum(arm.limits.lower, arm.home - np.pi),
        np.minimum(arm.limits.upper, arm.home + np.pi),
    )
    return np.random.default_rng(0).uniform(lower, upper, (100, len(lower)))


def _arrow_path(arrows: list[Array], towards_eye: Array) -> Array:
    """One path (N, 3) for all the arrows, with NaN between them."""
    points = [np.full(3, np.nan)]
    for tail, tip in arrows:
        back = (tail - tip) / 4
        wing = np.cross(back, towards_eye) / 2
        points += [tail, tip, tip + back + wing, tip + back - wing, tip, points[0]]
    return np.array(points)


def _dotted(path: Array, spacing: float) -> Array:
    """Points about `spacing` apart along the known parts of `path` (N, 3)."""
    lengths = np.nan_to_num(np.linalg.norm(np.diff(path, axis=0), axis=1))
    along = np.append(0.0, np.cumsum(lengths + 1e-12))
    places = np.linspace(along[-1], 0.0, min(int(along[-1] / spacing), _MOST_DOTS) + 1)
    dots = np.column_stack([np.interp(places, along, column) for column in path.T])
    return np.compress(np.isfinite(dots).all(axis=1), dots, axis=0)


def _receive(parent: Channel, inbox: queue.SimpleQueue[object]) -> None:
    for item in parent:
        inbox.put(item)
    # The parent has closed the window, or has died. PyBullet's own way out can hang on its threads.
    os._exit(0)


def _show(parent: Channel) -> None:
    opening = parent.receive()
    inbox: queue.SimpleQueue[object] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(parent, inbox), daemon=True).start()
    colour = " ".join(
        f"--background_color_{name}={value}"
        for name, value in zip(("red", "green", "blue"), appearance.BACKGROUND, strict=False)
    )
    client = Client(gui=True, options=f"--width={_WIDTH} --height={_HEIGHT} {colour} {_GENTLE_ZOOM}")
    viewer = Viewer(client, *opening)
    parent.send({"ready": True})
    with suppress(client.error):
        while client.isConnected():
            due = time.monotonic() + _FRAME_SECONDS
            for key, value in viewer.frame([inbox.get() for _ in range(inbox.qsize())]).items():
                parent.send({key: value})
            time.sleep(max(due - time.monotonic(), 0.0))


def _main(parent: Channel) -> None:
    if hasattr(os, "nice"):
        os.nice(5)  # drawing must give way to the loop
    try:
        _show(parent)
    except Exception as error:
        parent.send({"error": str(error) if isinstance(error, ArmbridgeError) else repr(error)})


if __name__ == "__main__":
    serve(_main)
