"""The window's controls: named poses to click, and a ball to drag."""

import time
from collections.abc import Callable

import numpy as np

from armbridge.sim.bullet import Client
from armbridge.view import appearance
from armbridge.view.camera import Camera, plane_of
from armbridge.view.feed import SECONDS_BETWEEN_GOALS
from armbridge.view.grip import MouseMove
from armbridge.view.overlay import View
from armbridge.view.stage import Stage
from armbridge_controllers.arrays import Array

_GRAB_PIXELS = 30.0
_NEARER = 0.3  # of the way from the eye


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
            client.GEOM_SPHERE, radius=_NEARER * stage.size / 40, rgbaColor=appearance.TARGET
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

    def poll(
        self, hand: Array, view: View, moves: list[MouseMove]
    ) -> tuple[str | list[float] | None, list[MouseMove]]:
        """A new goal, if the user has given one: a pose's name or a point. And the `moves` that it left."""
        if self._riding:
            self._point = hand
        left = []
        for move in moves:
            if not (move.pressed and self._press(*move.pixel, view)):
                left.append(move)
            if self._grip is not None and move.pixel != self._pointer:
                self._pointer = move.pixel
                self._drag(
                    view.camera, view.camera.ray(*(self._grip + self._pointer) / (view.width, view.height))
                )
            if move.released:
                self._grip = None
        # It is drawn in line with its place but close to the eye, so that no link can hide it.
        shown = view.camera.eye + _NEARER * (self._point - view.camera.eye)
        self._client.resetBasePositionAndOrientation(self._ball, shown.tolist(), (0, 0, 0, 1))
        too_soon = self._grip is not None and time.monotonic() < self._sent_at + SECONDS_BETWEEN_GOALS
        if self._unsent is None or too_soon:
            return None, left
        goal, self._unsent, self._sent_at = self._unsent, None, time.monotonic()
        return goal, left

    def _press(self, x: float, y: float, view: View) -> bool:
        """Whether it was on the ball or on a pose."""
        ball = view.camera.project(self._point[None])[0, :2] * (view.width, view.height)
        if np.hypot(*(ball - (x, y))) < _GRAB_PIXELS:
            self._grip, self._pointer = ball - (x, y), (x, y)
            return True
        if (name := self._pose_at(x, y)) is not None:
            self._riding, self._unsent = True, name
        return name is not None

    def _drag(self, camera: Camera, ray: Array) -> None:
        normal = camera.axes[2] if self._plane is None else self._plane
        if abs(slope := ray @ normal) > 0.05 and (along := (self._point - camera.eye) @ normal / slope) > 0:
            self._point = camera.eye + along * ray
            self._riding, self._unsent = False, self._point.tolist()
