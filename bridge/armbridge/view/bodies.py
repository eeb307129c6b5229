"""The window's bodies in PyBullet: the measured arm, the predicted one, obstacles and objects."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from armbridge.sim.bullet import Client, Robot
from armbridge.view import appearance
from armbridge.view.solids import rounded
from armbridge.view.stage import Stage
from armbridge_controllers.arrays import Array
from armbridge_urdf.description import Description, Link

# Where the predicted arm waits while there is no prediction. Changing its colour would wait for a frame.
_OUT_OF_SIGHT = np.array([0.0, 0.0, -1e4])


class Bodies:
    def __init__(self, client: Client, stage: Stage) -> None:
        self._client = client
        scenery = Description("scene", "scene", {"scene": Link("scene", visuals=stage.obstacles)}, ())
        with TemporaryDirectory(prefix="armbridge-") as folder:
            arm = rounded(appearance.split_by_colour(stage.drawn), Path(folder))
            self._measured, self._ghost = (Robot(client, arm, visuals=True) for _ in range(2))
            Robot(client, rounded(scenery, Path(folder)), visuals=True)
            self._objects = {}
            for name, shapes in stage.objects.items():
                alone = Description(name, name, {name: Link(name, visuals=shapes)}, ())
                self._objects[name] = Robot(
                    client, rounded(appearance.split_by_colour(alone), Path(folder)), visuals=True
                )
        for link in self._ghost.link_index.values():
            client.changeVisualShape(self._ghost.body, link, rgbaColor=appearance.GHOST)
        self.place(stage.arm.home, np.nan * stage.arm.home, _OUT_OF_SIGHT)

    def place_objects(self, poses: dict[str, Array]) -> None:
        for name, body in self._objects.items():
            body.move(poses[name])

    def place(self, q: Array, predicted: Array, offset: Array) -> None:
        """The predicted arm is moved by `offset` (3,), and hidden if its pose is NaN."""
        self._measured.place(q)
        if is_known := np.isfinite(predicted).all():
            self._ghost.place(predicted)
        place = offset if is_known else _OUT_OF_SIGHT
        self._client.resetBasePositionAndOrientation(self._ghost.body, place.tolist(), (0, 0, 0, 1))
