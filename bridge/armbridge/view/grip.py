"""The mouse, and its hold on a link of a simulated arm."""

from typing import NamedTuple

import numpy as np

from armbridge.sim.bullet import Client
from armbridge.view.overlay import View
from armbridge.view.solids import surface
from armbridge.view.stage import Stage
from armbridge_controllers.arrays import Array

_BUTTON_EVENT, _LEFT = 2, 0


class MouseMove(NamedTuple):
    """Within one frame, PyBullet merges a press of the left button and its release into one event."""

    pixel: tuple[float, float]
    pressed: bool
    released: bool


def mouse_moves(client: Client, keys: dict[int, int]) -> list[MouseMove]:
    """Those since the last call. With Ctrl or Alt among the `keys`, the mouse only turns the camera."""
    moves = []
    turning = any(keys.get(key, 0) & client.KEY_IS_DOWN for key in (client.B3G_CONTROL, client.B3G_ALT))
    for kind, x, y, button, state in client.getMouseEvents():
        state = state if kind == _BUTTON_EVENT and button == _LEFT else 0
        pressed = bool(state & client.KEY_WAS_TRIGGERED) and not turning
        moves.append(MouseMove((x, y), pressed, bool(state & client.KEY_WAS_RELEASED)))
    return moves


class Grip:
    """Takes hold of the point that is drawn under the pointer, and draws it parallel to the screen."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._held: tuple[str, tuple[float, ...]] | None = None
        self._depth = 0.0

    def follow(self, q: Array, view: View, moves: list[MouseMove]) -> tuple[object, ...] | None:
        """The link, a point in its frame and that point's goal; (None,) to let go; None for no change."""
        change: tuple[object, ...] | None = None
        for move in moves:
            eye, ray = (
                view.camera.eye,
                view.camera.ray(move.pixel[0] / view.width, move.pixel[1] / view.height),
            )
            if move.pressed:
                self._take_hold(q, eye, ray)
            if self._held is not None and move.released:
                self._held, change = None, (None,)
            elif self._held is not None:
                change = (*self._held, tuple((eye + self._depth * ray).tolist()))
        return change

    def _take_hold(self, q: Array, eye: Array, ray: Array) -> None:
        self._depth = np.inf
        for name, link in self._stage.drawn.links.items():
            frame = self._stage.arm.model.link_pose(q, name)
            for shape in link.visuals:
                if (found := surface(shape)) is None:
                    continue
                pose = frame @ shape.origin
                corners = (found.vertices @ pose[:3, :3].T + pose[:3, 3])[found.faces]
                if (depth := _first_hit(corners, eye, ray)) < self._depth:
                    point = np.linalg.solve(frame, (*(eye + depth * ray), 1.0))[:3]
                    self._held, self._depth = (name, tuple(point.tolist())), depth


def _first_hit(corners: Array, eye: Array, ray: Array) -> float:
    """How many `ray`s from the eye the nearest of the triangles (F, 3, 3) is (Möller and Trumbore, 1997)."""
    first, second, offset = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0], eye - corners[:, 0]
    across, along = np.cross(ray, second), np.cross(offset, first)
    with np.errstate(divide="ignore", invalid="ignore"):
        products = np.array([(offset * across).sum(axis=1), along @ ray, (second * along).sum(axis=1)])
        u, v, depth = products / (first * across).sum(axis=1)
        return float(depth[(u >= 0) & (v >= 0) & (u + v <= 1) & (depth > 0)].min(initial=np.inf))
