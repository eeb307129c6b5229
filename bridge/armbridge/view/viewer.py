"""The process that owns the mirror's window. `window.py` starts it, and it ends with that one."""

import os
from contextlib import suppress

import numpy as np

from armbridge.children import Channel
from armbridge.config.arm import Arm
from armbridge.sim.bullet import Client
from armbridge.view import appearance
from armbridge.view.appearance import Colour
from armbridge.view.bodies import Bodies
from armbridge.view.feed import Drawing, Feed, frames, serve_view
from armbridge.view.grip import Grip, mouse_moves
from armbridge.view.overlay import Overlay, View
from armbridge.view.stage import arrow_path
from armbridge.view.steering import Steering
from armbridge.view.track import HORIZON
from armbridge_controllers.arrays import Array

_WIDTH, _HEIGHT = 1024, 720
# PyBullet's window has this field of view and no way to set another.
_FOV = 90.0
# The usual step takes the camera through a bench arm in two clicks of the wheel.
_GENTLE_ZOOM = "--mouse_wheel_multiplier=0.002"
_MOST_DOTS = 3000
_PREDICTED_TEXT = (0.85, 0.6, 0.0, 1.0)


class Viewer:
    def __init__(self, client: Client, arm: Arm, steer: bool, poses: Array | None, skipped: float) -> None:
        self._client = client
        for feature in ("GUI", "MOUSE_PICKING", "KEYBOARD_SHORTCUTS", "SHADOWS", "RENDERING"):
            client.configureDebugVisualizer(getattr(client, f"COV_ENABLE_{feature}"), False)
        self._feed = feed = Feed(arm, poses, skipped)
        self._stage = stage = feed.stage
        self._drawing: Drawing | None = None
        self._paths: dict[Colour, int] = {}
        camera = stage.camera(fov=_FOV, aspect=_WIDTH / _HEIGHT, fill=0.85)
        client.resetDebugVisualizerCamera(camera.distance, camera.yaw, camera.pitch, camera.target.tolist())
        for ends in stage.floor_lines():
            client.addUserDebugLine(*ends.tolist(), appearance.GRID[:3])
        self._bodies = Bodies(client, stage)
        lines = [("measured", appearance.MEASURED), (f"predicted {HORIZON:g} s before", _PREDICTED_TEXT)]
        self._clock_line = len(lines)
        lines += [("", appearance.INK)]
        self._poses: dict[int | None, str] = {}
        if steer:
            lines += [("Drag the green ball, or click a pose:", appearance.TARGET)]
            self._poses = dict(enumerate(feed.pose_names, len(lines)))
            lines += [(f"> {name}", appearance.INK) for name in self._poses.values()]
        self._hint_line = len(lines)
        self._overlay = Overlay(client, [*lines, ("", appearance.FORCE)])
        self._grip = Grip(stage)
        self._steering = Steering(client, stage, feed.spread, self._pose_at) if steer else None
        client.configureDebugVisualizer(client.COV_ENABLE_RENDERING, True)

    def frame(self, items: list[object]) -> dict[str, object]:
        """Draws the newest of what came since the last frame.

        Returns the user's new "goal", "drag" and "order".
        """
        view, feed = View.of(self._client), self._feed
        self._overlay.follow(view)
        feed.take(items)
        if not len(feed.track.t):
            return {}
        # The prediction is drawn a hair further off, so that where the two coincide the measurement shows.
        behind = -view.camera.axes[2] * self._stage.size / 300
        if items or self._drawing is None:
            drawing = self._drawing = feed.drawing()
            self._draw_path(drawing.predicted_path + 3 * behind, appearance.PREDICTED, 7)
            self._draw_path(drawing.path, appearance.MEASURED, 3)
            self._bodies.place_objects(drawing.objects)
            self._draw_path(arrow_path(drawing.arrows, view.camera.axes[2]), appearance.FORCE, 5)
        self._bodies.place(self._drawing.q, self._drawing.predicted, behind)
        clock = f"{feed.times[-1]:.2f} s, paused" if feed.playing is False else f"{feed.times[-1]:.1f} s"
        self._overlay.rewrite(self._clock_line, clock, view)
        keys = self._client.getKeyboardEvents()
        if feed.playing is not None:
            self._overlay.rewrite(self._hint_line, "Space pauses; the arrow keys step", view)
            return self._follow_keys(keys)
        self._overlay.rewrite(self._hint_line, "Drag a link to pull it" * self._is_simulated, view)
        return self._follow_mouse(view, keys)

    @property
    def _is_simulated(self) -> bool:
        return self._feed.backend not in ("", "hardware")

    def _follow_keys(self, keys: dict[int, int]) -> dict[str, object]:
        client = self._client
        orders = {
            ord(" "): ("play", float(not self._feed.playing)),
            client.B3G_LEFT_ARROW: ("step", -1.0),
            client.B3G_RIGHT_ARROW: ("step", 1.0),
        }
        pressed = [order for key, order in orders.items() if keys.get(key, 0) & client.KEY_WAS_TRIGGERED]
        return {"order": pressed[0]} if pressed else {}

    def _follow_mouse(self, view: View, keys: dict[int, int]) -> dict[str, object]:
        """The ball and the poses come first, and a press that misses them may take hold of a link."""
        moves, q, asked = mouse_moves(self._client, keys), self._feed.track.q[-1], dict[str, object]()
        if self._steering:
            goal, moves = self._steering.poll(self._stage.hand(q[None])[0], view, moves)
            asked |= {} if goal is None else {"goal": goal}
        if self._is_simulated and (grip := self._grip.follow(q, view, moves)) is not None:
            asked["drag"] = grip
        return asked

    def _pose_at(self, x: float, y: float) -> str | None:
        return self._poses.get(self._overlay.line_at(x, y))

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


def _dotted(path: Array, spacing: float) -> Array:
    """Points about `spacing` apart along the known parts of `path` (N, 3)."""
    lengths = np.nan_to_num(np.linalg.norm(np.diff(path, axis=0), axis=1))
    along = np.append(0.0, np.cumsum(lengths + 1e-12))
    places = np.linspace(along[-1], 0.0, min(int(along[-1] / spacing), _MOST_DOTS) + 1)
    dots = np.column_stack([np.interp(places, along, column) for column in path.T])
    return np.compress(np.isfinite(dots).all(axis=1), dots, axis=0)


def _show(parent: Channel) -> None:
    opening = parent.receive()
    # The parent has closed the window, or has died. PyBullet's own way out can hang on its threads.
    sent = frames(parent, on_end=lambda: os._exit(0))
    colour = " ".join(
        f"--background_color_{name}={value}"
        for name, value in zip(("red", "green", "blue"), appearance.BACKGROUND, strict=False)
    )
    client = Client(gui=True, options=f"--width={_WIDTH} --height={_HEIGHT} {colour} {_GENTLE_ZOOM}")
    viewer = Viewer(client, *opening)
    parent.send({"ready": True})
    with suppress(client.error):
        for items in sent:
            if not client.isConnected():
                return
            for key, value in viewer.frame(items).items():
                parent.send({key: value})


if __name__ == "__main__":
    serve_view(_show)
