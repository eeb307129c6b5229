"""The simulated arm's links, as PyBullet works them out. Nothing here calls the model's kernels."""

from collections.abc import Sequence

import numpy as np

from armbridge.sim.bullet import Client, Robot, captured_output
from armbridge_controllers.arrays import Array
from armbridge_urdf.description import Description


class Links:
    """All is in joint space, with mimic joints folded in, and leaves the drives out.

    PyBullet keeps the first masses that it was asked about, so other masses need other `Links`.
    """

    def __init__(self, description: Description) -> None:
        self._client = Client()
        self._robot = Robot(self._client, description)
        self._body, (self._unfold, self._offset) = self._robot.body, description.unfolding
        self._still = [0.0] * len(self._unfold)
        self._has_mimics = len(description.moving) > len(description.independent)
        with captured_output():  # PyBullet builds its model at the first call, and may grumble about rounding
            self.gravity(np.zeros(len(description.independent)))

    def dynamics(self, q: Array, qd: Array) -> tuple[Array, Array]:
        """M (n, n) and h (n,) in `M qdd + h = tau`."""
        client, unfold = self._client, self._unfold
        if self._has_mimics:
            q, qd = unfold @ q + self._offset, unfold @ qd
        position = q.tolist()
        mass = np.array(client.calculateMassMatrix(self._body, position))
        bias = np.array(client.calculateInverseDynamics(self._body, position, qd.tolist(), self._still))
        return (unfold.T @ mass @ unfold, bias @ unfold) if self._has_mimics else (mass, bias)

    def gravity(self, q: Array) -> Array:
        return self.dynamics(q, 0 * q)[1]

    def jacobian(self, q: Array, link: str, point: Sequence[float]) -> Array:
        """(3, n): from qd to the velocity, in the world's axes, of a `point` in the link's frame."""
        position, still = (self._unfold @ q + self._offset).tolist(), self._still
        index = self._robot.link_index[link]
        linear, _ = self._client.calculateJacobian(self._body, index, list(point), position, still, still)
        return np.asarray(linear @ self._unfold)

    def pose(self, q: Array, link: str) -> Array:
        """(4, 4), in the world."""
        self._robot.place(q)
        return self._robot.pose(link)

    def close(self) -> None:
        self._client.close()
