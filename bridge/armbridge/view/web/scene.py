"""The page's picture of the arm. Its nodes are numbered, since a user's name may hold a slash."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import viser
from scipy.spatial.transform import Rotation

from armbridge.view import appearance
from armbridge.view.appearance import Colour, rgb
from armbridge.view.feed import Drawing
from armbridge.view.solids import surface
from armbridge.view.stage import Stage, arrow_path
from armbridge_controllers.arrays import Array
from armbridge_urdf.description import Shape

_FOV = 45.0
_PLAIN: Colour = (0.8, 0.8, 0.8, 1.0)
# The predicted arm is a little thinner, so that where the two coincide the measurement shows.
_GHOST_SCALE = 0.97
_MOST_SEGMENTS = 200


class Scene:
    def __init__(self, server: viser.ViserServer, stage: Stage) -> None:
        self._scene, self._stage = server.scene, stage
        camera = stage.camera(fov=_FOV, aspect=0.65, fill=0.9)
        server.initial_camera.position, server.initial_camera.look_at = camera.eye, camera.target
        server.initial_camera.fov = float(np.radians(_FOV))
        self._towards_eye = camera.axes[2]
        self._scene.configure_default_lights(cast_shadow=False)
        self._draw_floor()
        self._body("/obstacles", stage.obstacles).visible = True
        links = {name: link.visuals for name, link in stage.drawn.links.items() if link.visuals}
        self._measured, self._predicted, self._objects = (
            {
                name: self._body(f"/{kind}/{k}", shapes, kind)
                for k, (name, shapes) in enumerate(bodies.items())
            }
            for kind, bodies in (("measured", links), ("predicted", links), ("objects", stage.objects))
        )
        self._predicted_path = self._line("/predicted_path", appearance.PREDICTED, 5)
        self._path = self._line("/path", appearance.MEASURED, 2.5)
        self._arrows = self._line("/pushes", appearance.FORCE, 4)

    def draw(self, drawing: Drawing) -> None:
        link_pose, is_predicted = self._stage.arm.model.link_pose, np.isfinite(drawing.predicted).all()
        for name, body in self._measured.items():
            _place(body, pose := link_pose(drawing.q, name))
            predicted = link_pose(drawing.predicted, name) if is_predicted else pose
            if np.abs(predicted - pose).max() > 1e-3:
                _place(self._predicted[name], predicted)
            else:
                self._predicted[name].visible = False
        for name, body in self._objects.items():
            _place(body, drawing.objects[name])
        behind = -self._towards_eye * self._stage.size / 200
        _trace(self._predicted_path, _thinned(drawing.predicted_path) + behind)
        _trace(self._path, _thinned(drawing.path))
        _trace(self._arrows, arrow_path(drawing.arrows, self._towards_eye))

    def _body(self, node: str, shapes: Iterable[Shape], kind: str = "") -> viser.FrameHandle:
        """It is hidden until it is placed."""
        frame = self._scene.add_frame(node, show_axes=False, visible=False)
        for number, shape in enumerate(shapes):
            if (found := surface(shape)) is None:
                continue
            vertices, colour = found.vertices, shape.rgba or _PLAIN
            if kind == "predicted":
                middle = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
                vertices, colour = middle + _GHOST_SCALE * (vertices - middle), appearance.GHOST
            self._scene.add_mesh_simple(
                f"{node}/{number}",
                vertices @ shape.origin[:3, :3].T + shape.origin[:3, 3],
                found.faces,
                color=rgb(colour),
                opacity=colour[3] if colour[3] < 1 else None,
                flat_shading=True,
                side="front" if kind == "predicted" else "double",
                cast_shadow=False,
                receive_shadow=False,
            )
        return frame

    def _line(self, node: str, colour: Colour, pixels: float) -> Any:
        return self._scene.add_line_segments(
            node, np.zeros((1, 2, 3)), rgb(colour), thickness=pixels, thickness_units="screen", visible=False
        )

    def _draw_floor(self) -> None:
        floor = self._line("/floor", appearance.GRID, 1)
        floor.points, floor.visible = self._stage.floor_lines(), True


def _place(body: viser.FrameHandle, pose: Array) -> None:
    body.wxyz = np.roll(Rotation.from_matrix(pose[:3, :3]).as_quat(), 1)
    body.position, body.visible = pose[:3, 3], True


def _thinned(path: Array) -> Array:
    """It still ends at the hand."""
    return path[:: -(len(path) // _MOST_SEGMENTS + 1)]


def _trace(line: Any, path: Array) -> None:
    segments = np.stack([path[:-1], path[1:]], axis=1)
    segments = segments[np.linalg.norm(path[1:] - path[:-1], axis=1) > 1e-6]  # which leaves out NaN too
    if len(segments):
        line.points = segments
    line.visible = len(segments) > 0
