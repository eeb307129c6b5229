"""A body's ten inertial parameters, and the pseudo-inertia that holds them as a matrix.

The parameters are `m, m cx, m cy, m cz, Ixx, Ixy, Iyy, Ixz, Iyz, Izz`, with the inertia taken about
the frame's origin. The pseudo-inertia is the integral of `(r, 1) (r, 1)^T dm`: a change of frame T makes
it `T J T^T`, bodies add, and it is positive definite exactly when some real solid has it (Wensing, Kim
and Slotine, Linear matrix inequalities for physically consistent inertial parameter identification, 2018).
"""

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_urdf.description import Inertial

_ROWS, _COLUMNS = [0, 0, 1, 0, 1, 2], [0, 1, 1, 2, 2, 2]


def pseudo_inertia(inertial: Inertial) -> Array:
    """(4, 4), in the link's frame."""
    point = np.append(inertial.com, 1.0)
    matrix: Array = inertial.mass * np.outer(point, point)
    matrix[:3, :3] += np.trace(inertial.inertia) / 2 * np.eye(3) - inertial.inertia
    return matrix


def inertial_of(pseudo: Array) -> Inertial:
    """The inverse of `pseudo_inertia`, for a positive mass."""
    mass = float(pseudo[3, 3])
    com = pseudo[:3, 3] / mass
    spread = pseudo[:3, :3] - mass * np.outer(com, com)
    return Inertial(mass, com, np.trace(spread) * np.eye(3) - spread)


def parameters_of(pseudo: Array) -> Array:
    """(..., 10) from (..., 4, 4)."""
    spread = pseudo[..., :3, :3]
    inertia = np.einsum("...ii", spread)[..., None, None] * np.eye(3) - spread
    return np.concatenate([pseudo[..., 3, [3, 0, 1, 2]], inertia[..., _ROWS, _COLUMNS]], axis=-1)


def pseudo_inertia_of(parameters: Array) -> Array:
    """(..., 4, 4) from (..., 10)."""
    pseudo = np.zeros((*parameters.shape[:-1], 4, 4))
    pseudo[..., _ROWS, _COLUMNS] = pseudo[..., _COLUMNS, _ROWS] = -parameters[..., 4:]
    pseudo[..., :3, :3] += parameters[..., [4, 6, 9]].sum(axis=-1)[..., None, None] / 2 * np.eye(3)
    pseudo[..., 3, [3, 0, 1, 2]] = pseudo[..., [3, 0, 1, 2], 3] = parameters[..., :4]
    return pseudo
