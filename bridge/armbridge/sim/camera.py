"""Colour and depth images of a scene, from PyBullet's renderer, which needs no display."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armbridge.sim.bullet import Client
from armbridge_controllers.arrays import Array

MOST_PIXELS = 4096
_NEAR, _FAR = 0.01, 20.0  # m


class Picture(NamedTuple):
    """`color` (height, width, 3) is RGB. `depth` (height, width) is in m along the view, or inf."""

    color: NDArray[np.uint8]
    depth: Array


def take_picture(
    client: Client, eye: Array, target: Array, up: Array, width: int, height: int, fov: float
) -> Picture:
    ahead = (target - eye) / np.linalg.norm(target - eye)
    if np.linalg.norm(np.cross(ahead, up)) < 1e-6 * np.linalg.norm(up):  # as when looking straight down
        up = np.eye(3)[np.abs(ahead).round(6).argmin()]
    view = client.computeViewMatrix(eye.tolist(), target.tolist(), up.tolist())
    lens = client.computeProjectionMatrixFOV(fov, width / height, _NEAR, _FAR)
    _, _, color, buffer, _ = client.getCameraImage(
        width, height, view, lens, renderer=client.ER_TINY_RENDERER, flags=client.ER_NO_SEGMENTATION_MASK
    )
    buffer = np.asarray(buffer, dtype=float).reshape(height, width)
    depth = np.where(buffer < 1 - 1e-7, _FAR * _NEAR / (_FAR - (_FAR - _NEAR) * buffer), np.inf)
    return Picture(np.asarray(color, dtype=np.uint8).reshape(height, width, 4)[:, :, :3].copy(), depth)
