"""Draws the mirror with no display.

PyBullet's software renderer knows no transparency, lines or smooth edges. So it draws the solids, at
twice the size, and the floor, shadow, predicted arm, paths and legend are laid together here.
"""

from itertools import pairwise
from math import isnan

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from armbridge.arm.arm import Arm
from armbridge.physics.bullet import Client, Robot
from armbridge.view import appearance
from armbridge.view.appearance import Colour
from armbridge.view.stage import Stage
from armbridge.view.track import HORIZON, TRAIL_SECONDS, Track
from armbridge_controllers.arrays import Array

WIDTH, HEIGHT = 640, 440

_FINE = 2
_SIZE = (_FINE * WIDTH, _FINE * HEIGHT)
_WHOLE = (0, 0, *_SIZE)
_FOV = 30.0
_SHADOW = (40, 50, 70)

# Left, top, right and bottom, in pixels.
_Box = tuple[int, int, int, int]


class Painter:
    """Frames the whole of `track`. Close it when done."""

    def __init__(self, arm: Arm, track: Track) -> None:
        self._client = Client()
        try:
            self._stage = stage = Stage(self._client, arm, track.q)
        except BaseException:
            self._client.close()
            raise
        self._track = track
        self._camera = camera = stage.camera(fov=_FOV, aspect=WIDTH / HEIGHT, fill=0.88)
        self._near, self._far = camera.distance / 10, camera.distance * 10
        self._font = ImageFont.load_default(14 * _FINE)
        self._backdrop = self._draw_backdrop()
        self._scenery = self._render([stage.scenery], camera.view, _WHOLE)

    def paint(self, t: float) -> Image.Image:
        stage, trail = self._stage, self._track.trail(t)
        stage.measured.place(trail.q[-1])
        picture = self._backdrop.copy()
        picture.paste(_SHADOW, mask=self._shadow())
        scenery, depth = self._scenery[0], self._scenery[1].copy()
        picture.paste(scenery, mask=Image.fromarray(np.isfinite(depth)))
        self._lay_arm(picture, depth, stage.measured, trail.q[-1], 1.0)
        if np.isfinite(trail.predicted[-1]).all():
            # Where the two arms coincide, the measured one keeps its colours.
            depth -= stage.size / 300
            self._lay_arm(picture, depth, stage.ghost, trail.predicted[-1], appearance.GHOST[3])
        draw = ImageDraw.Draw(picture)
        self._draw_path(draw, trail.predicted, t - trail.t, appearance.PREDICTED, 4.5)
        self._draw_path(draw, trail.q, t - trail.t, appearance.MEASURED, 2.5)
        corner = (_SIZE[0] - 16 * _FINE, 22 * _FINE)
        draw.text(corner, f"{t - self._track.t[0]:.1f} s", _bytes(appearance.INK), self._font, anchor="rm")
        return picture.reduce(_FINE)

    def close(self) -> None:
        self._client.close()

    def _lay_arm(self, picture: Image.Image, depth: Array, robot: Robot, q: Array, opacity: float) -> None:
        """Draws it where it is nearer than `depth`. Rendering costs by the pixel, so only its own box is."""
        robot.place(q)
        pixels = np.array(self._pixels(self._stage.outline(q[None])[0]))
        left, top = np.clip(pixels.min(axis=0) - 2, 0, _SIZE).astype(int).tolist()
        right, bottom = np.clip(pixels.max(axis=0) + 3, 0, _SIZE).astype(int).tolist()
        if left < right and top < bottom:
            colours, own = self._render([robot], self._camera.view, (left, top, right, bottom))
            behind = depth[top:bottom, left:right]
            picture.paste(colours, (left, top), Image.fromarray((own < behind) * np.uint8(255 * opacity)))
            np.minimum(behind, own, out=behind)

    def _render(
        self, robots: list[Robot], view: Array, box: _Box, shrink: int = 1
    ) -> tuple[Image.Image, Array]:
        """The colours in this box of the picture, and the depth in m, which is infinite where nothing is."""
        stage, client, near, far = self._stage, self._client, self._near, self._far
        for robot in (stage.measured, stage.ghost, stage.scenery):
            stage.set_aside(robot, robot not in robots)
        pixel = 2 * near * np.tan(np.radians(_FOV) / 2) / _SIZE[1]
        left, top, right, bottom = (np.array(box) - np.tile(_SIZE, 2) / 2) * pixel
        width, height = (box[2] - box[0]) // shrink, (box[3] - box[1]) // shrink
        _, _, colours, buffer, _ = client.getCameraImage(
            width,
            height,
            view.T.ravel().tolist(),
            client.computeProjectionMatrix(left, right, -bottom, -top, near, far),
            lightDirection=(np.array([-0.4, 0.7, 0.8]) @ self._camera.axes).tolist(),
            lightAmbientCoeff=0.58,
            lightDiffuseCoeff=0.45,
            lightSpecularCoeff=0.05,
            flags=client.ER_NO_SEGMENTATION_MASK,
            renderer=client.ER_TINY_RENDERER,
        )
        # A PyBullet built without numpy returns flat tuples.
        image = Image.fromarray(np.asarray(colours, np.uint8).reshape(height, width, 4)).convert("RGB")
        depth = far * near / (far - (far - near) * np.asarray(buffer).reshape(height, width))
        return image, np.where(depth < 0.99 * far, depth, np.inf)

    def _shadow(self) -> Image.Image:
        """The solids, squashed onto the floor and blurred."""
        squash = np.diag([1.0, 1.0, 1e-3, 1.0])
        squash[2, 3] = self._stage.floor
        _, depth = self._render(
            [self._stage.measured, self._stage.scenery], self._camera.view @ squash, _WHOLE, shrink=4
        )
        mask = Image.fromarray(np.isfinite(depth) * np.uint8(36))
        return mask.filter(ImageFilter.GaussianBlur(1)).resize(_SIZE, Image.Resampling.BILINEAR)

    def _pixels(self, points: Array) -> list[tuple[float, float]]:
        return [(x, y) for x, y in (self._camera.project(points)[:, :2] * _SIZE).tolist()]

    def _draw_path(
        self, draw: ImageDraw.ImageDraw, poses: Array, ages: Array, colour: Colour, width: float
    ) -> None:
        """A line that thins out with age, and a dot at its head."""
        pixels, ink = self._pixels(self._stage.hand(poses)), _bytes(colour)
        widths = _FINE * width * np.minimum(3 * (1 - ages / TRAIL_SECONDS), 1.0)
        for (start, end), thickness in zip(pairwise(pixels), widths[1:].tolist(), strict=True):
            if not isnan(start[0] + end[0]):
                draw.line((start, end), ink, max(round(thickness), 1))
                draw.circle(end, max(thickness / 2 - 0.5, 0), ink)
        if not isnan(pixels[-1][0]):
            draw.circle(pixels[-1], _FINE * (width / 2 + 2.5), ink)

    def _draw_backdrop(self) -> Image.Image:
        """The floor's grid, fading with distance from the base, and the legend."""
        stage = self._stage
        picture = Image.new("RGB", _SIZE, _bytes(appearance.BACKGROUND))
        draw = ImageDraw.Draw(picture, "RGBA")
        places, spacing = stage.grid()
        along, centre = np.linspace(places[0], places[-1], 60), np.append(stage.base[:2], stage.floor)
        for place in places:
            line = np.column_stack([np.full_like(along, place), along, np.zeros_like(along)])
            strengths = np.clip(1.6 * (1 - np.hypot(place, along[1:]) / places[-1]), 0, 1)
            for points in (centre + line, centre + line[:, [1, 0, 2]]):
                ahead = self._camera.project(points)[:, 2] > self._near
                shown = strengths * ahead[1:] * ahead[:-1]
                for ends, strength in zip(pairwise(self._pixels(points)), shown, strict=True):
                    if strength:
                        draw.line(ends, (*_bytes(appearance.GRID), round(255 * strength)), _FINE)
        legend = {"measured": appearance.MEASURED}
        if np.isfinite(self._track.predicted).any():
            legend[f"predicted {HORIZON:g} s before"] = appearance.PREDICTED
        for row, (label, colour) in enumerate(legend.items()):
            y = (22 + 20 * row) * _FINE
            draw.line([(16 * _FINE, y), (36 * _FINE, y)], _bytes(colour), 4 * _FINE)
            draw.text((44 * _FINE, y), label, _bytes(appearance.INK), self._font, anchor="lm")
        corner = (_SIZE[0] - 16 * _FINE, _SIZE[1] - 18 * _FINE)
        draw.text(corner, f"grid {spacing:g} m", _bytes(appearance.INK), self._font, anchor="rm")
        return picture


def _bytes(colour: Colour) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colour[:3])
