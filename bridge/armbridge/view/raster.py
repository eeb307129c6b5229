"""Fills triangles into a picture, with a depth buffer.

PyBullet's software renderer tries every pixel of each triangle's bounding box, which for the long slivers
of a CAD mesh is many times the work. This one visits only the pixels inside.
"""

from dataclasses import dataclass
from math import ceil, floor
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from armbridge.view.camera import Camera
from armbridge.view.solids import Surface
from armbridge_controllers.arrays import Array, Indices
from armbridge_controllers.compiled import compiled

_AMBIENT, _DIFFUSE = 0.58, 0.45
# Towards the lamp: right, up and back, as the camera sees it.
_LIGHT = np.array([-0.35, 0.62, 0.7])


@dataclass(frozen=True, eq=False)
class Layer:
    """`pixels` (H, W, 4) are RGBA, and `nearness` (H, W) is 1 / depth. Both are 0 where nothing is."""

    camera: Camera
    pixels: NDArray[np.uint8]
    nearness: NDArray[np.float32]

    @classmethod
    def blank(cls, camera: Camera, width: int, height: int) -> "Layer":
        return cls(camera, np.zeros((height, width, 4), np.uint8), np.zeros((height, width), np.float32))

    def copy(self) -> "Layer":
        return Layer(self.camera, self.pixels.copy(), self.nearness.copy())

    def draw(self, surface: Surface, pose: Array, rgba: tuple[float, ...]) -> None:
        """Where it is nearer than what is there. `pose` (4, 4) takes it to the world."""
        height, width = self.nearness.shape
        matrix = np.array([[width], [height], [1]]) * self.camera.matrix @ pose
        corners = surface.vertices @ matrix[:, :3].T + matrix[:, 3]
        lit = surface.normals @ (_LIGHT @ self.camera.axes @ pose[:3, :3])
        _fill(corners, surface.faces, lit, 255 * np.clip(rgba, 0.0, 1.0), self.pixels, self.nearness)

    def paste_onto(self, picture: Image.Image) -> None:
        image = Image.fromarray(self.pixels)
        if box := image.getbbox():
            picture.paste(part := image.crop(box), box, part)


@compiled
def _fill(corners: Array, faces: Indices, lit: Array, rgba: Array, pixels: Any, nearness: Any) -> None:
    """`corners` (V, 3) are (x, y, 1) * depth, in pixels. `lit` (F,) is each normal's part towards the lamp.

    A pixel (x, y, 1) is a sum of its triangle's corners with weights that are linear in x and y. It is
    inside where none is negative, and they add up to 1 / depth. That holds for corners behind the eye too,
    so nothing needs clipping.
    """
    height, width = nearness.shape
    weights, low, high = np.empty((3, 3)), np.empty(2), np.empty(2)
    for face in range(len(faces)):
        low[0], low[1], high[0], high[1] = width, height, 0.0, 0.0
        volume = 0.0
        for k in range(3):
            own, a, b = faces[face, k], faces[face, (k + 1) % 3], faces[face, (k + 2) % 3]
            depth = corners[own, 2]
            for i in range(2):
                low[i] = min(low[i], corners[own, i] / depth if depth > 0 else 0.0)
                high[i] = max(high[i], corners[own, i] / depth if depth > 0 else np.inf)
            for i in range(3):
                m, n = (i + 1) % 3, (i + 2) % 3
                weights[k, i] = corners[a, m] * corners[b, n] - corners[a, n] * corners[b, m]
            volume += weights[k, 2] * depth
        if not abs(volume) > 0:
            continue
        # Meshes are wound either way, so the side that is seen is the one that is lit.
        shade = _AMBIENT + _DIFFUSE * max(lit[face] if volume < 0 else -lit[face], 0.0)
        for row in range(ceil(max(low[1], 0.0) - 0.5), floor(min(high[1], height) - 0.5) + 1):
            left, right, slope, level = max(low[0], 0.0), min(high[0], width), 0.0, 0.0
            for k in range(3):
                rise, start = weights[k, 0] / volume, (weights[k, 1] * (row + 0.5) + weights[k, 2]) / volume
                slope += rise
                level += start
                if rise > 0:
                    left = max(left, -start / rise)
                elif rise < 0:
                    right = min(right, -start / rise)
                elif start < 0:
                    right = -1.0
            if not left <= right:
                continue
            for column in range(ceil(left - 0.5), floor(right - 0.5) + 1):
                near = slope * (column + 0.5) + level
                if near > nearness[row, column]:
                    nearness[row, column] = near
                    for i in range(3):
                        pixels[row, column, i] = min(shade * rgba[i], 255.0)
                    pixels[row, column, 3] = rgba[3]
