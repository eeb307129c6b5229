"""A camera that frames a cloud of points, and the projection from the world to its pixels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from armbridge_controllers.arrays import Array

_PITCH, _PLANAR_PITCH = -22.0, -12.0
_SIDESTEP, _PLANAR_SIDESTEP = 28.0, 14.0


def plane_of(points: Array) -> Array | None:
    """The normal (3,) of the plane in which all `points` (N, 3) lie, if they span just that."""
    _, spread, axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    return axes[2] if len(spread) == 3 and spread[2] < 1e-4 * spread[1] else None


@dataclass(frozen=True, eq=False)
class Camera:
    """It looks at `target` (3,) from `distance`. Angles are in degrees, as PyBullet's are.

    At a `yaw` of 0 it looks along +y. `fov` is the vertical field of view, and `aspect` width over height.
    """

    target: Array
    distance: float
    yaw: float
    pitch: float
    fov: float
    aspect: float

    @classmethod
    def framing(cls, points: Array, hand: Array, *, fov: float, aspect: float, fill: float) -> "Camera":
        """Has all `points` (N, 3) within the share `fill` of the picture, and the `hand`'s path side on."""
        normal = plane_of(hand)
        planar = normal is not None and abs(normal[2]) < 0.5
        flat = np.vstack([points, hand])[:, :2] if not planar else hand[:, :2]
        x, y = np.linalg.svd(flat - flat.mean(axis=0), full_matrices=False)[2][0]
        yaw = (np.degrees(np.arctan2(y, x)) + 80) % 180 - 80 + (_PLANAR_SIDESTEP if planar else _SIDESTEP)
        pitch = _PLANAR_PITCH if planar else _PITCH
        axes = cls(np.zeros(3), 1.0, yaw, pitch, fov, aspect).axes
        seen = points @ axes.T
        slopes = fill * np.tan(np.radians(fov) / 2) * np.array([aspect, 1.0])
        # The four planes of the view, each pushed in until it touches a point.
        high = (seen[:, :2] + slopes * seen[:, 2:]).max(axis=0)
        low = (seen[:, :2] - slopes * seen[:, 2:]).min(axis=0)
        depth = float(seen[:, 2].min() + seen[:, 2].max()) / 2
        distance = max(float(((high - low) / (2 * slopes)).max()) - depth, 0.05)
        return cls(np.append((high + low) / 2, depth) @ axes, distance, float(yaw), pitch, fov, aspect)

    @cached_property
    def axes(self) -> Array:
        """Rows: right, up, and back towards the eye."""
        yaw, pitch = np.radians([self.yaw, self.pitch])
        right = np.array([np.cos(yaw), np.sin(yaw), 0.0])
        back = np.array([np.sin(yaw) * np.cos(pitch), -np.cos(yaw) * np.cos(pitch), -np.sin(pitch)])
        return np.array([right, np.cross(back, right), back])

    @property
    def eye(self) -> Array:
        return np.asarray(self.target + self.distance * self.axes[2])

    @cached_property
    def matrix(self) -> Array:
        """(3, 4), from (point, 1) in the world to (x, y, 1) * depth, as `project` gives them."""
        lens = np.column_stack([np.eye(3, 2) / self._spans, [-0.5, -0.5, -1.0]])
        return np.asarray(lens @ np.column_stack([self.axes, -self.axes @ self.eye]))

    def project(self, points: Array) -> Array:
        """Rows of x and y, from 0 to 1 rightwards and downwards, and the depth in m."""
        seen = points @ self.matrix[:, :3].T + self.matrix[:, 3]
        depth = np.maximum(seen[:, 2:], 1e-6)
        return np.hstack([seen[:, :2] / depth, depth])

    def ray(self, x: float, y: float) -> Array:
        """The direction (3,) from the eye through this place in the picture."""
        direction: Array = np.append((np.array([x, y]) - 0.5) * self._spans, -1.0) @ self.axes
        return direction

    @property
    def _spans(self) -> Array:
        return np.asarray(2 * np.tan(np.radians(self.fov) / 2) * np.array([self.aspect, -1.0]))
