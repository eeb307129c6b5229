"""The window's controls: named poses to click, and a ball to drag."""

import time
from collections.abc import Callable

import numpy as np

from armbridge.sim.bullet import Client
from armbridge.view import appearance
from armbridge.view.camera import Camera, plane_of
from armbridge.view.overlay import View
from armbridge.view.stage import Stage
from armbridge_controllers.arrays import Array

_GRAB_PIXELS = 30.0
# Each goal is planned for, so a drag gives a few a second, and one at its end.
_SECONDS_BETWEEN_GOALS = 0.3
_BUTTON_EVENT, _LEFT = 2, 0


class Steering:
    """The ball rides on the hand until it is dragged, and again once a pose is picked.

    It moves parallel to the screen, or in the arm's own plane if the hand can never leave one, as judged
    by `poses`. `pose_at` gives the name, if any, that is shown at a pixel.
    """

    def __init__(
        self, client: Client, stage: Stage, poses: Array, pose_at: Callable[[float, float], str | None]
    ) -> None:
        self._client = client
        self._pose_at = pose_at
        shape = client.createVisualShape(
            client.GEOM_SPHERE, radius=stage.size / 40, rgbaColor=appearance.TARGET
        )
        self._ball = client.createMultiBody(baseVisualShapeIndex=shape)
        self._plane = plane_of(stage.hand(poses))
        self._point: Array = np.zeros(3)
        self._unsent: str | list[float] | None = None
        self._riding = True
        # While the ball is held: its centre less the pointer, in pixels.
        self._grip: Array | None = None
        self._pointer = (0.0, 0.0)
        self._sent_at = 0.0

    def poll(self, hand: Array, view: View) -> str | list[float] | None:
        """A new goal, if the user has given one: a pose's name or a point."""
        client = self._client
        if self._riding:
            self._point = hand
        keys = client.getKeyboardEvents()
        # With Ctrl or Alt down, the mouse turns the camera.
        turning = any(keys.get(key, 0) & client.KEY_IS_DOWN for key in (client.B3G_CONTROL, client.B3G_ALT))
        for kind, x, y, button, state in client.getMouseEvents():
            # Within one frame, PyBullet merges a press and its release into one event.
            state = state if kind == _BUTTON_EVENT and button == _LEFT else 0
            if state & client.KEY_WAS_TRIGGERED and not turning:
                self._press(x, y, view)
            if self._grip is not None and (x, y) != self._pointer:
                self._pointer = (x, y)
                self._drag(
                    view.camera, view.camera.ray(*(self._grip + self._pointer) / (view.width, view.height))
                )
            if state & client.KEY_WAS_RELEASED:
                self._grip = None
        client.resetBasePositionAndOrientation(self._ball, self._point.tolist(), (0, 0, 0, 1))
        too_soon = self._grip is not None and time.monotonic() < self._sent_at + _SECONDS_BETWEEN_GOALS
        if self._unsent is None or too_soon:
            return None
        goal, self._unsent, self._sent_at = self._unsent, None, time.monotonic()
        return goal

    def _press(self, x: float, y: float, view: View) -> None:
        ball = view.camera.project(self._point[None])[0, :2] * (view.width, view.height)
        if np.hypot(*(ball - (x, y))) < _GRAB_PIXELS:
            self._grip, self._pointer = ball - (x, y), (x, y)
        elif (name := self._pose_at(x, y)) is not None:
            self._riding, self._unsent = True, name

    def _drag(self, camera: Camera, ray: Array) -> None:
        normal = camera.axes[2] if self._plane is None else self._plane
        if abs(slope := ray @ normal) > 0.05 and (along := (self._point - camera.eye) @ normal / slope) > 0:
            self._point = camera.eye + along * ray
            self._riding, self._unsent = False, self._point.tolist()
