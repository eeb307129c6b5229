"""How heavy an arm is to move, over its whole range. Default gains and limits come from this."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model

_POSES = 64


@dataclass(frozen=True, eq=False)
class Survey:
    """Largest values over seeded poses: holding torque (n,) and |M| (n, n).

    `masses` (poses, n, n) are the mass matrices themselves.
    """

    gravity: Array
    coupling: Array
    masses: Array


@lru_cache(maxsize=16)
def survey(model: Model) -> Survey:
    """Made once for a model, which never changes."""
    joints = model.description.independent
    lower = np.array([max(joint.lower, min(joint.upper, np.pi) - 2 * np.pi) for joint in joints])
    upper = np.array([min(joint.upper, max(joint.lower, -np.pi) + 2 * np.pi) for joint in joints])
    poses = np.random.default_rng(0).uniform(lower, upper, (_POSES, len(joints)))
    masses, gravity = model.mass_matrix(poses), np.abs(model.gravity_torques(poses)).max(axis=0)
    return Survey(gravity, np.abs(masses).max(axis=0), masses)
