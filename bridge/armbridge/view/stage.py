"""What the window, the page and the video all show: the arm, its scene, and the room that they take."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from math import floor, log10

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.objects import objects_of
from armbridge.logs.ticks import Event
from armbridge.view import appearance
from armbridge.view.camera import Camera
from armbridge.view.solids import corners
from armbridge_controllers.arrays import Array
from armbridge_urdf.description import Shape

_MOST_POSES = 200
_MIDDLING_FORCE = 10.0  # N, whose arrow is half way to the longest
_SHARE_OF_GUESSES = 0.7


class Stage:
    """`poses` (N, n) must fit in the picture, and most of each of `guesses` should.

    `drawn` is the arm's description with visuals that can be drawn, and `floor` the height of the grid.
    `objects` has the visuals of each object.
    """

    def __init__(self, arm: Arm, poses: Array, guesses: Array | None = None) -> None:
        self.arm, self.drawn = arm, appearance.drawable(arm.description)
        scene = arm.file.scene
        sections = scene.obstacles.values() if scene else ()
        self.obstacles = tuple(replace(each.shape, rgba=appearance.OBSTACLE) for each in sections)
        free = objects_of(arm)
        self.objects = {name: body.link.visuals for name, body in free.items()}
        self._starts = {name: body.start for name, body in free.items()}
        self._boxes = {name: _boxes(link.visuals) for name, link in self.drawn.links.items() if link.visuals}

        poses = poses[:: max(1, len(poses) // _MOST_POSES)]
        points = self._outline(poses).reshape(-1, 3)
        self.base: Array = arm.model.link_pose(poses[0], arm.description.moving[0].parent)[:3, 3]
        ground, lowest, extent = arm.file.mounting.xyz[2], points[:, 2].min(), np.ptp(points, axis=0).max()
        self.floor = float(ground if lowest > ground - 0.1 * extent else lowest - 0.05 * extent)
        if scene and scene.floor is not None:
            self.floor = scene.floor
        if guesses is not None:
            reach = self._outline(guesses).reshape(-1, 3) - self.base
            points, poses = np.vstack([points, self.base + _SHARE_OF_GUESSES * reach]), guesses
        points[:, 2] = np.maximum(points[:, 2], self.floor)
        placed = [
            replace(each, origin=body.start @ each.origin)
            for body in free.values()
            for each in body.link.visuals
        ]
        # Of a large table or wall, only the part near the arm needs to be seen.
        near = np.clip(_boxes([*self.obstacles, *placed]), points.min(axis=0) - 0.1, points.max(axis=0) + 0.1)
        self._points = np.vstack([points, near])
        self._hand = self.hand(poses)
        self.size = max(float(np.ptp(self._points, axis=0).max()), 0.05)

    def camera(self, *, fov: float, aspect: float, fill: float) -> Camera:
        return Camera.framing(self._points, self._hand, fov=fov, aspect=aspect, fill=fill)

    def hand(self, poses: Array) -> Array:
        """The tool's positions (N, 3), with NaN for poses that are not known."""
        known = np.isfinite(poses).all(axis=1)
        points = np.full((len(poses), 3), np.nan)
        if known.any():
            points[known] = self.arm.model.link_pose(poses[known])[:, :3, 3]
        return points

    def world(self, frame: Event | None) -> tuple[dict[str, Array], list[Array]]:
        """Each object's pose (4, 4) in a `world` event, and the tail and tip (2, 3) of each push's arrow.

        Objects that it does not place are where the scene puts them.
        """
        poses, arrows = dict(self._starts), []
        details = frame.details if frame else {}
        with suppress(AttributeError, TypeError, ValueError):  # a log may hold anything
            for name, rows in details.get("objects", {}).items():
                if (
                    name in poses
                    and np.isfinite(pose := np.array([*rows, (0, 0, 0, 1)], float).reshape(4, 4)).all()
                ):
                    poses[name] = pose
            for point, force in np.array(details.get("forces", []), float).reshape(-1, 2, 3):
                if 0 < (newtons := np.linalg.norm(force)) < np.inf and np.isfinite(point).all():
                    length = self.size * (0.1 + 0.2 * newtons / (newtons + _MIDDLING_FORCE))
                    arrows.append(np.array([point - length * force / newtons, point]))
        return poses, arrows

    def grid(self) -> tuple[Array, float]:
        """The places (N,) of the floor's lines, to either side of the base, and their round spacing in m."""
        rough = self.size / 8
        decade = 10.0 ** floor(log10(rough))
        spacing = decade * min((1, 2, 5, 10), key=lambda step: abs(log10(step * decade / rough)))
        count = round(self.size / spacing)
        return spacing * np.arange(-count, count + 1.0), spacing

    def floor_lines(self) -> Array:
        """The ends (N, 2, 3) of the grid's lines."""
        places, _ = self.grid()
        along = np.array([[(place, places[0], 0), (place, places[-1], 0)] for place in places])
        return np.asarray(np.append(self.base[:2], self.floor) + np.vstack([along, along[..., [1, 0, 2]]]))

    def _outline(self, poses: Array) -> Array:
        """Points (N, M, 3) that bound the arm in each pose."""
        clouds = [self.hand(poses)[:, None]]
        for name, box in self._boxes.items():
            frames = self.arm.model.link_pose(poses, name)
            clouds.append(box @ frames[:, :3, :3].transpose(0, 2, 1) + frames[:, None, :3, 3])
        return np.concatenate(clouds, axis=1)


def arrow_path(arrows: list[Array], towards_eye: Array) -> Array:
    """One path (N, 3) for all the arrows, with NaN between them."""
    points = [np.full(3, np.nan)]
    for tail, tip in arrows:
        back = (tail - tip) / 4
        wing = np.cross(back, towards_eye) / 2
        points += [tail, tip, tip + back + wing, tip + back - wing, tip, points[0]]
    return np.array(points)


def _boxes(shapes: Iterable[Shape]) -> Array:
    return np.vstack([np.empty((0, 3)), *(box for shape in shapes if (box := corners(shape)) is not None)])
