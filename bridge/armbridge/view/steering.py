"""The window's controls: a button for each named pose, and a ball to drag with the mouse."""

import time

import numpy as np

from armbridge.view.camera import Camera, plane_of
from armbridge.view.stage import Stage
from armbridge_controllers.arrays import Array

_BALL = (0.15, 0.72, 0.35, 0.85)
_GRAB_PIXELS = 30.0
# Each goal is planned for, so a drag gives a few a second, and one at its end.
_SECONDS_BETWEEN_GOALS = 0.3
_BUTTON_EVENT, _LEFT = 2, 0


class Steering:
    """The ball rides on the hand until it is dragged, and again once a pose is picked.

    It moves parallel to the screen, or in the arm's own plane if the hand can never leave one.
    """

    def __init__(self, stage: Stage, poses: Array) -> None:
        self._client = client = stage.client
        names = dict.fromkeys(("home", *stage.arm.pose_names))
        # A slider whose range is upside down is a button, and its value counts the clicks.
        self._buttons = {name: client.addUserDebugParameter(name, 1, 0, 0) for name in names}
        self._clicks = dict.fromkeys(names, 0.0)
        shape = client.createVisualShape(client.GEOM_SPHERE, radius=stage.size / 50, rgbaColor=_BALL)
        self._ball = client.createMultiBody(baseVisualShapeIndex=shape)
        self._plane = plane_of(stage.hand(poses))
        self._point: Array = np.zeros(3)
        self._riding, self._held, self._unsent = True, False, False
        self._sent_at = 0.0

    def poll(self, hand: Array) -> str | list[float] | None:
        """A new goal, if the user has given one: a pose's name or a point."""
        if self._riding:
            self._point = hand
        for kind, x, y, button, state in self._client.getMouseEvents():
            self._mouse(x, y, state if kind == _BUTTON_EVENT and button == _LEFT else 0)
        self._client.resetBasePositionAndOrientation(self._ball, self._point.tolist(), (0, 0, 0, 1))
        for name, button in self._buttons.items():
            if (clicks := self._client.readUserDebugParameter(button)) != self._clicks[name]:
                self._clicks[name] = clicks
                self._riding, self._unsent = True, False
                return name
        if self._unsent and (not self._held or time.monotonic() > self._sent_at + _SECONDS_BETWEEN_GOALS):
            self._unsent, self._sent_at = False, time.monotonic()
            return list(map(float, self._point))
        return None

    def _mouse(self, x: float, y: float, state: int) -> None:
        client = self._client
        pressed = bool(state & client.KEY_WAS_TRIGGERED) and not state & client.KEY_WAS_RELEASED
        if not (pressed or self._held):
            return
        width, height, _, projection, *_, yaw, pitch, distance, target = client.getDebugVisualizerCamera()
        fov = 2 * np.degrees(np.arctan(1 / projection[5]))
        camera = Camera(np.array(target), distance, yaw, pitch, fov, projection[5] / projection[0])
        if pressed:
            ball = camera.project(self._point[None])[0, :2] * (width, height)
            # With Ctrl or Alt down, a drag turns the camera.
            keys = client.getKeyboardEvents()
            turning = any(
                keys.get(key, 0) & client.KEY_IS_DOWN for key in (client.B3G_CONTROL, client.B3G_ALT)
            )
            self._held = bool(np.hypot(*(ball - (x, y))) < _GRAB_PIXELS) and not turning
        elif state & client.KEY_WAS_RELEASED:
            self._held = False
        else:
            self._drag(camera, camera.ray(x / width, y / height))

    def _drag(self, camera: Camera, ray: Array) -> None:
        normal = camera.axes[2] if self._plane is None else self._plane
        if abs(slope := ray @ normal) > 0.05 and (along := (self._point - camera.eye) @ normal / slope) > 0:
            self._point = camera.eye + along * ray
            self._riding, self._unsent = False, True
