"""A spring and damper at the tool, as joint torques that stay stable at the loop's rate."""

from math import atan2

import numpy as np
from numpy.typing import ArrayLike

from armbridge_controllers.arrays import Array
from armbridge_controllers.control.gains import MOST_DAMPING_PER_TICK, TICKS_OF_DAMPING, chosen
from armbridge_controllers.control.signals import State, Target
from armbridge_controllers.dynamics.model import Model

# Along the world's axes and about them. With these a hand moves the tool some centimetres.
DEFAULTS = {
    "stiffness": 500.0,
    "rotational_stiffness": 10.0,
    "damping": np.nan,
    "rotational_damping": np.nan,
}
# A motion that moves the tool by less than this, in m or rad for each rad, is in the null space.
_SINGULAR = 0.01
_LEAST_INERTIA = 1e-9  # keeps the mass matrix of a massless link invertible


def per_axis(name: str, given: ArrayLike | None) -> Array:
    """One of the `DEFAULTS` as (3,), from one number or three."""
    return chosen(name, given, np.full(3, DEFAULTS[name]))


class ToolSpring:
    """tau = J^T K e + N kn N (q* - q) + B (qd* - qd), with N the projector onto J's null space.

    e is the tool's displacement to its target, then the rotation vector to it, in the world's axes.
    `stiffness` K and `damping` are (6,), and `posture` kn is (n,). B is J^T damping J; where that is NaN,
    and in the null space, it damps each mode of the arm on its springs critically (Albu-Schaeffer and
    others, ICRA 2003). Delay takes damping away, so the drives are given a part of B to apply themselves.
    A mode that is too light for the loop's rate even so is softened until it is stable.
    """

    def __init__(self, model: Model, q: Array, stiffness: Array, damping: Array, posture: Array) -> None:
        self.moves_tool = model.jacobian(q).any(axis=0)
        self._chain = np.flatnonzero(self.moves_tool)
        self._block, self._identity = np.ix_(self._chain, self._chain), np.eye(len(self._chain))
        self._stiffness, self._damping, self._posture = (
            stiffness,
            np.nan_to_num(damping),
            posture[self._chain],
        )
        self._critical = np.where(np.isnan(damping), stiffness, 0.0)

    def pull(self, model: Model, state: State, target: Target) -> tuple[Array, Array]:
        """The torque (n,) that the host adds, and the damping (n,) that is left to the drives."""
        torque, kd = np.zeros((2, model.n))
        if not len(chain := self._chain):
            return torque, kd
        jacobian = model.jacobian(state.q)[:, chain]
        null = _SINGULAR**2 * np.linalg.inv(jacobian.T @ jacobian + _SINGULAR**2 * self._identity)
        posture = (null * self._posture) @ null
        error = pose_error(model.link_pose(target.q), model.link_pose(state.q))
        spring = jacobian.T @ (self._stiffness * error) + posture @ (target.q - state.q)[chain]
        stiffness = (jacobian.T * self._stiffness) @ jacobian + posture
        delay = TICKS_OF_DAMPING * state.dt
        if state.max_kd is not None:
            kd[chain] = np.minimum(delay * np.abs(stiffness).sum(axis=1), state.max_kd[chain])

        # From here on the coordinates are those in which the mass matrix is the identity.
        root = np.linalg.cholesky(model.mass_matrix(state.q)[self._block] + _LEAST_INERTIA * self._identity)
        unit = np.linalg.inv(root)
        levers, in_drives = unit @ jacobian.T, (unit * kd[chain]) @ unit.T
        squares, modes = np.linalg.eigh((levers * self._critical) @ levers.T + unit @ posture @ unit.T)
        wanted = (modes * 2 * np.sqrt(np.abs(squares))) @ modes.T + (levers * self._damping) @ levers.T
        rates, modes = np.linalg.eigh(wanted - in_drives)
        most = MOST_DAMPING_PER_TICK / state.dt
        on_host = (modes * np.clip(rates, 0.0, most)) @ modes.T
        squares, modes = np.linalg.eigh(unit @ stiffness @ unit.T)
        bearable = (most + ((in_drives @ modes) * modes).sum(axis=0)) / delay
        softened = (modes * (bearable / np.maximum(squares, bearable))) @ modes.T
        torque[chain] = root @ (softened @ (unit @ spring) + on_host @ ((target.qd - state.qd)[chain] @ root))
        return torque, kd


def pose_error(wanted: Array, actual: Array) -> Array:
    """(6,): the displacement and the rotation vector that take one pose (4, 4) to the other."""
    turn = wanted[:3, :3] @ actual[:3, :3].T
    axis = np.array([turn[2, 1] - turn[1, 2], turn[0, 2] - turn[2, 0], turn[1, 0] - turn[0, 1]]) / 2
    sine = float(np.sqrt(axis @ axis))
    angle = atan2(sine, (turn.trace() - 1) / 2)
    return np.concatenate([wanted[:3, 3] - actual[:3, 3], axis * (angle / sine if sine else 1.0)])
