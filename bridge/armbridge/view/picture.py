"""Draws the mirror with no display, at twice the size for smooth edges."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from math import isnan

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from armbridge.config.arm import Arm
from armbridge.view import appearance
from armbridge.view.appearance import Colour, rgb
from armbridge.view.raster import Layer
from armbridge.view.solids import Surface, surface
from armbridge.view.stage import Stage
from armbridge.view.track import HORIZON, TRAIL_SECONDS, Track
from armbridge_controllers.arrays import Array
from armbridge_urdf.description import Shape

WIDTH, HEIGHT = 640, 440

_SCALE = 2
_SIZE = (_SCALE * WIDTH, _SCALE * HEIGHT)
_FOV = 30.0
_SHADOW, _SHADOW_OPACITY, _SHADOW_SHRINK = (40, 50, 70), 0.14, 4
_UNPAINTED = (0.75, 0.76, 0.78)
# Pixels from the top and bottom to the middle of the text, which the framing keeps clear of the arm.
_TEXT_INSET, _FILL = 17, 0.86

# A surface, its pose (4, 4) and its colour.
_Solid = tuple[Surface, Array, tuple[float, ...]]


class Painter:
    """Frames the whole of `track`. The clock starts at `skipped`."""

    def __init__(self, arm: Arm, track: Track, skipped: float = 0.0) -> None:
        self._stage = stage = Stage(arm, track.q)
        self._track, self._origin = track, float(track.t[0]) - skipped
        self._camera = stage.camera(fov=_FOV, aspect=WIDTH / HEIGHT, fill=_FILL)
        self._is_pushed = any(frame.details.get("forces") for frame in track.world)
        self._font = ImageFont.load_default(14 * _SCALE)
        self._links = {
            name: _solids(link.visuals) for name, link in stage.drawn.links.items() if link.visuals
        }
        self._obstacles = _solids(stage.obstacles)
        self._objects = {name: _solids(shapes) for name, shapes in stage.objects.items()}
        self._backdrop = self._draw_floor()
        self._scenery = Layer.blank(self._camera, *_SIZE)
        for solid in self._obstacles:
            self._scenery.draw(*solid)

    def paint(self, t: float) -> Image.Image:
        trail, picture, solids = self._track.trail(t), self._backdrop.copy(), self._scenery.copy()
        poses, arrows = self._stage.world(trail.frame)
        measured = list(self._posed(trail.q[-1]))
        for name, pose in poses.items():
            measured += [(each, pose @ origin, rgba) for each, origin, rgba in self._objects[name]]
        picture.paste(_SHADOW, mask=self._shadow([*measured, *self._obstacles]))
        for solid in measured:
            solids.draw(*solid)
        solids.paste_onto(picture)
        if np.isfinite(trail.predicted[-1]).all():
            # Where the two arms coincide, the measured one keeps its colours.
            ahead = 1 + self._stage.size / 300 / self._camera.distance
            ghost = Layer(self._camera, np.zeros_like(solids.pixels), solids.nearness * np.float32(ahead))
            for each, pose, _ in self._posed(trail.predicted[-1]):
                ghost.draw(each, pose, appearance.GHOST)
            ghost.paste_onto(picture)
        draw = ImageDraw.Draw(picture)
        self._draw_path(draw, trail.predicted, t - trail.t, appearance.PREDICTED, 4.5)
        self._draw_path(draw, trail.q, t - trail.t, appearance.MEASURED, 2.5)
        for arrow in arrows:
            self._draw_arrow(draw, arrow)
        self._draw_legend(draw, t)
        return picture.reduce(_SCALE)

    def _posed(self, q: Array) -> Iterator[_Solid]:
        for name, solids in self._links.items():
            frame = self._stage.arm.model.link_pose(q, name)
            yield from ((each, frame @ origin, rgba) for each, origin, rgba in solids)

    def _shadow(self, solids: list[_Solid]) -> Image.Image:
        """The solids, squashed onto the floor and blurred."""
        squash = np.diag([1.0, 1.0, 0.0, 1.0])
        squash[2, 3] = self._stage.floor
        layer = Layer.blank(self._camera, *(side // _SHADOW_SHRINK for side in _SIZE))
        for each, pose, _ in solids:
            layer.draw(each, squash @ pose, (0.0, 0.0, 0.0, _SHADOW_OPACITY))
        mask = Image.fromarray(layer.pixels).getchannel("A")
        return mask.filter(ImageFilter.GaussianBlur(1)).resize(_SIZE, Image.Resampling.BILINEAR)

    def _pixels(self, points: Array) -> list[tuple[float, float]]:
        return [(x, y) for x, y in (self._camera.project(points)[:, :2] * _SIZE).tolist()]

    def _draw_path(
        self, draw: ImageDraw.ImageDraw, poses: Array, ages: Array, colour: Colour, width: float
    ) -> None:
        """A line that thins out with age, and a dot at its head."""
        pixels, ink = self._pixels(self._stage.hand(poses)), rgb(colour)
        widths = _SCALE * width * np.minimum(3 * (1 - ages / TRAIL_SECONDS), 1.0)
        for (start, end), thickness in zip(pairwise(pixels), widths[1:].tolist(), strict=True):
            if not isnan(start[0] + end[0]):
                draw.line((start, end), ink, max(round(thickness), 1))
                draw.circle(end, max(thickness / 2 - 0.5, 0), ink)
        if not isnan(pixels[-1][0]):
            draw.circle(pixels[-1], _SCALE * (width / 2 + 2.5), ink)

    def _draw_arrow(self, draw: ImageDraw.ImageDraw, arrow: Array) -> None:
        tail, tip = np.array(self._pixels(arrow))
        back = 12 * _SCALE * (tail - tip) / max(float(np.hypot(*(tail - tip))), 1e-9)
        wing, ink = 0.5 * back[::-1] * (1, -1), rgb(appearance.FORCE)
        draw.line([*tail, *(tip + back)], ink, 4 * _SCALE)
        draw.polygon([*tip, *(tip + back + wing), *(tip + back - wing)], ink)

    def _draw_floor(self) -> Image.Image:
        """The floor's grid, fading with distance from the base."""
        stage = self._stage
        picture = Image.new("RGB", _SIZE, rgb(appearance.BACKGROUND))
        draw = ImageDraw.Draw(picture, "RGBA")
        places, _ = stage.grid()
        along, centre = np.linspace(places[0], places[-1], 60), np.append(stage.base[:2], stage.floor)
        for place in places:
            line = np.column_stack([np.full_like(along, place), along, np.zeros_like(along)])
            strengths = np.clip(1.6 * (1 - np.hypot(place, along[1:]) / places[-1]), 0, 1)
            for points in (centre + line, centre + line[:, [1, 0, 2]]):
                ahead = self._camera.project(points)[:, 2] > self._camera.distance / 10
                shown = strengths * ahead[1:] * ahead[:-1]
                for ends, strength in zip(pairwise(self._pixels(points)), shown, strict=True):
                    if strength:
                        draw.line(ends, (*rgb(appearance.GRID), round(255 * strength)), _SCALE)
        return picture

    def _draw_legend(self, draw: ImageDraw.ImageDraw, t: float) -> None:
        """Last of all, and with a pale edge, so that it can be read against a wall too."""

        def write(x: float, y: float, text: str, anchor: str) -> None:
            ink, pale = rgb(appearance.INK), rgb(appearance.BACKGROUND)
            draw.text((x, y), text, ink, self._font, anchor, stroke_width=2 * _SCALE, stroke_fill=pale)

        legend = {"measured": appearance.MEASURED}
        if np.isfinite(self._track.predicted).any():
            legend[f"predicted {HORIZON:g} s before"] = appearance.PREDICTED
        if self._is_pushed:
            legend["push"] = appearance.FORCE
        x, y, right = 16.0 * _SCALE, _TEXT_INSET * _SCALE, _SIZE[0] - 16 * _SCALE
        for label, colour in legend.items():
            draw.line([(x, y), (x + 20 * _SCALE, y)], rgb(colour), 4 * _SCALE)
            write(x + 28 * _SCALE, y, label, "lm")
            x += 48 * _SCALE + self._font.getlength(label)
        write(right, y, f"{t - self._origin:.1f} s", "rm")
        write(right, _SIZE[1] - y, f"grid {self._stage.grid()[1]:g} m", "rm")


def _solids(shapes: Iterable[Shape]) -> list[_Solid]:
    return [
        (found, shape.origin, (*(shape.rgba or _UNPAINTED)[:3], 1.0))
        for shape in shapes
        if (found := surface(shape))
    ]
