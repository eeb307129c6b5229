"""How heavy an arm is to move, over its whole range. Default gains and limits come from this."""

from dataclasses import dataclass
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model

_POSES, _TRIES = 64, 100


@dataclass(frozen=True, eq=False)
class Survey:
    """Largest values over seeded poses: holding torque (n,) and |M| (n, n).

    `masses` (poses, n, n) are the mass matrices themselves.
    """

    gravity: Array
    coupling: Array
    masses: Array


_surveys: WeakKeyDictionary[Model, Survey] = WeakKeyDictionary()


def survey(model: Model) -> Survey:
    """Made once for a model, and kept if a bridge then changes its payload."""
    if model not in _surveys:
        poses = np.random.default_rng(0).uniform(*_range(model), (_POSES, model.n))
        masses, gravity = model.mass_matrix(poses), np.abs(model.gravity_torques(poses)).max(axis=0)
        _surveys[model] = Survey(gravity, np.abs(masses).max(axis=0), masses)
    return _surveys[model]


@lru_cache(maxsize=16)
def greatest_gravity(model: Model) -> Array:
    """(n,): each joint's largest holding torque, by ever narrower searches about its worst pose so far."""
    (lower, upper), random = _range(model), np.random.default_rng(0)
    worst = np.tile((lower + upper) / 2, (model.n, 1))
    for reach in 0.5 ** np.arange(1, 11):
        steps = random.uniform(-reach, reach, (model.n, _TRIES, model.n)) * (upper - lower)
        poses = np.vstack([worst, *np.clip(worst[:, None] + steps, lower, upper)])
        torques = np.abs(model.gravity_torques(poses))
        worst = poses[torques.argmax(axis=0)]
    return np.asarray(torques.max(axis=0))


def _range(model: Model) -> tuple[Array, Array]:
    """The joints' limits, cut to one turn."""
    joints = model.description.independent
    lower = np.array([max(joint.lower, min(joint.upper, np.pi) - 2 * np.pi) for joint in joints])
    upper = np.array([min(joint.upper, max(joint.lower, -np.pi) + 2 * np.pi) for joint in joints])
    return lower, upper
