"""The simulated arm's links, as PyBullet works them out. Nothing here calls the model's kernels."""

from collections.abc import Sequence
from struct import Struct

import numpy as np

from armbridge.sim.bullet import Client, Robot, captured_output
from armbridge_controllers.arrays import Array
from armbridge_controllers.compiled import compiled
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
        count = len(self._unfold)
        self._state, self._said = np.zeros((2, count)), np.zeros((count + 1, count))
        self._pack = Struct(f"{self._said.size}d").pack_into
        self._has_mimics = len(description.moving) > len(description.independent)
        with captured_output():  # PyBullet builds its model at the first call, and may grumble about rounding
            self.gravity(np.zeros(len(description.independent)))

    def dynamics(self, q: Array, qd: Array) -> tuple[Array, Array]:
        """M (n, n) and h (n,) in `M qdd + h = tau`."""
        client, unfold = self._client, self._unfold
        if self._has_mimics:
            _unfolded(unfold, self._offset, q, qd, self._state)
            position, speed = self._state.tolist()
        else:
            position, speed = q.tolist(), qd.tolist()
        rows = client.calculateMassMatrix(self._body, position)
        self._pack(
            self._said.data,
            0,
            *sum(rows, ()),
            *client.calculateInverseDynamics(self._body, position, speed, self._still),
        )
        mass, bias = np.empty((len(q), len(q))), np.empty(len(q))
        _fold(unfold, self._said, mass, bias)
        return mass, bias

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


@compiled
def _unfolded(unfold: Array, offset: Array, q: Array, qd: Array, state: Array) -> None:
    """`state` (2, moving joints) gets their positions and speeds."""
    for k in range(len(unfold)):
        state[0, k], state[1, k] = offset[k], 0.0
        for i in range(len(q)):
            state[0, k] += unfold[k, i] * q[i]
            state[1, k] += unfold[k, i] * qd[i]


@compiled
def _fold(unfold: Array, said: Array, mass: Array, bias: Array) -> None:
    """`said` has the rows of M, and then h, of every moving joint. Each of those follows one driven joint."""
    mass[:], bias[:] = 0.0, 0.0
    for k in range(len(unfold)):
        i = np.argmax(unfold[k] != 0)
        bias[i] += unfold[k, i] * said[-1, k]
        for other in range(len(unfold)):
            for j in range(len(bias)):
                mass[i, j] += unfold[k, i] * said[k, other] * unfold[other, j]
