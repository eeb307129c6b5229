"""The kick test: a torque one way, then the other, then none, on an arm that floats."""

from collections.abc import Callable

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.control.asking import asking_for
from armbridge_controllers.control.signals import Target
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.rollout import rollout
from armbridge_controllers.trajectories.base import Limits

_PUSH_SECONDS = 0.2
_PREDICTION_STEP = 0.002


class Kick:
    """Adds `torque` (n,) to the controller's for 0.2 s, its opposite for 0.2 s, and nothing for 0.2 s."""

    duration = 3 * _PUSH_SECONDS

    def __init__(self, start: Array, torque: Array) -> None:
        self.start, self.torque = start.copy(), torque

    def sample(self, t: float) -> Target:
        part = int(t / _PUSH_SECONDS + 1e-6)
        target = Target.at_rest(self.start)
        target.push = self.torque * (1.0 if part == 0 else -1.0 if part == 1 else 0.0)
        return target

    def predict(
        self, model: Model, forward_dynamics: Callable[..., Array] | None = None
    ) -> tuple[Array, Array]:
        """Times (N,) and poses (N, n) of the whole kick, with gravity cancelled afresh at each step.

        A `forward_dynamics(q, qd, tau)` takes the place of the model's, and of its friction.
        """
        times = np.linspace(0.0, self.duration, round(self.duration / _PREDICTION_STEP) + 1)
        poses, qd, to_ask = [self.start], np.zeros(model.n), asking_for(model.drives)
        for t in times[:-1]:
            torque = to_ask(model.gravity_torques(poses[-1])) + np.asarray(self.sample(t).push)
            if forward_dynamics is None:
                path, speeds = rollout(model, poses[-1], qd, _PREDICTION_STEP, torque[None])
                poses.append(path[-1])
                qd = speeds[-1]
            else:
                qd = qd + _PREDICTION_STEP * forward_dynamics(poses[-1], qd, torque)
                poses.append(poses[-1] + _PREDICTION_STEP * qd)
        return times, np.array(poses)


def gentle_kick(model: Model, start: Array, limits: Limits) -> Array:
    """Torques (n,) that move each joint a little way towards its further limit."""
    above, below = limits.upper - start, start - limits.lower
    way = np.minimum(np.maximum(above, below) / 4, 0.25)
    way = np.minimum(
        way, np.minimum(limits.velocity, limits.acceleration * _PUSH_SECONDS) * _PUSH_SECONDS / 2
    )
    direction = np.where(above >= below, 1.0, -1.0)
    torque: Array = model.mass_matrix(start) @ (direction * way / _PUSH_SECONDS**2)
    return torque + direction * model.drives.coulomb / 2
