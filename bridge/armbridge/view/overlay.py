"""Lines of text in the window's top left corner.

PyBullet places text only in the world, and each change waits for a frame. So the lines are tied to a
body that moves with the camera.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from armbridge.sim.bullet import Client
from armbridge.view.appearance import Colour
from armbridge.view.camera import Camera

_LEFT, _TOP, _LINE, _LETTER = 16, 8, 26, 11
_DEPTH = 0.05  # m from the eye: nearer than the arm, so that it never hides the text


@dataclass(frozen=True)
class View:
    """The window's camera as the user has left it, and its size in pixels."""

    camera: Camera
    width: int
    height: int

    @classmethod
    def of(cls, client: Client) -> "View":
        width, height, _, projection, *_, yaw, pitch, distance, target = client.getDebugVisualizerCamera()
        fov = 2 * np.degrees(np.arctan(1 / projection[5]))
        camera = Camera(np.array(target), distance, yaw, pitch, fov, projection[5] / projection[0])
        return cls(camera, max(width, 1), max(height, 1))


class Overlay:
    def __init__(self, client: Client, lines: Sequence[tuple[str, Colour]]) -> None:
        self._client = client
        # The window's font has only ASCII.
        self._lines = [(text.encode("ascii", "replace").decode(), colour) for text, colour in lines]
        # Text follows only a body that is drawn. This one is at the eye, where it cannot be seen.
        speck = client.createVisualShape(client.GEOM_BOX, halfExtents=(1e-5,) * 3)
        self._anchor = client.createMultiBody(baseVisualShapeIndex=speck)
        self._items = [-1] * len(lines)
        self._size = (0, 0)

    def follow(self, view: View) -> None:
        camera = view.camera
        orientation = Rotation.from_matrix(camera.axes.T).as_quat()
        self._client.resetBasePositionAndOrientation(self._anchor, camera.eye.tolist(), orientation.tolist())
        if self._size != (view.width, view.height):
            self._size = (view.width, view.height)
            for row in range(len(self._lines)):
                self._write(row, view)

    def rewrite(self, row: int, text: str, view: View) -> None:
        if text != self._lines[row][0]:
            self._lines[row] = (text, self._lines[row][1])
            self._write(row, view)

    def line_at(self, x: float, y: float) -> int | None:
        """The line under this pixel, if any."""
        row = int((y - _TOP) // _LINE)
        return (
            row
            if 0 <= row < len(self._lines) and 0 <= x - _LEFT <= _LETTER * len(self._lines[row][0])
            else None
        )

    def _write(self, row: int, view: View) -> None:
        (text, colour), camera = self._lines[row], view.camera
        ray = camera.ray(_LEFT / view.width, (_TOP + _LINE * (row + 0.75)) / view.height)
        self._items[row] = self._client.addUserDebugText(
            text or " ",
            (_DEPTH * camera.axes @ ray).tolist(),
            colour[:3],
            textSize=1.1,
            parentObjectUniqueId=self._anchor,
            replaceItemUniqueId=self._items[row],
        )
