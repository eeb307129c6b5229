"""How far a real arm's bodies may be from those described, before any data are seen."""

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.bodies import GROUND, attachments
from armbridge_controllers.dynamics.inertia import parameters_of
from armbridge_controllers.dynamics.table import GRAVITY
from armbridge_urdf.description import Description

# One standard deviation, as a share of the body's own inertia.
INERTIA_ERROR = 0.25

_LEAST_REACH = 0.1  # m
# A body counts as no shorter than this share of the reach, and no lighter than this share of a typical one.
_LEAST_LENGTH, _LEAST_MASS = 0.15, 0.05
# Its matter may lie this share of its length from where the file has it.
_GIRTH = 0.25


def body_sizes(description: Description, inertias: Array, torques: Array) -> tuple[Array, float]:
    """Each body's length, and a typical body's mass: the file's, unless the RMS `torques` show far more."""
    attached, lengths = attachments(description), np.zeros(len(inertias) + 1)
    for joint in description.joints:
        on = attached[joint.parent]
        lengths[on.body] = max(lengths[on.body], np.linalg.norm((on.pose @ joint.origin)[:3, 3]))
    lengths = lengths[:GROUND]
    reach = max(lengths.sum(), _LEAST_REACH)
    levers = [reach if joint.unit == "rad" else 1.0 for joint in description.independent]
    shown = np.max(torques / levers) / GRAVITY / len(inertias)
    return np.maximum(lengths, _LEAST_LENGTH * reach), float(max(np.abs(inertias[:, 3, 3]).mean(), shown))


def body_shape(inertia: Array, length: float, typical_mass: float) -> Array:
    """A pseudo-inertia that gives a body's scale in every direction, even if the file gives it none."""
    least = _LEAST_MASS * typical_mass
    values, vectors = np.linalg.eigh(inertia)
    padding = np.diag([*[max(inertia[3, 3], least) * (_GIRTH * length) ** 2] * 3, least])
    return np.asarray(vectors * np.abs(values) @ vectors.T + padding)


def variations(shape: Array, pose: Array | None = None) -> Array:
    """(10, 10): as columns, the parameters of ten changes that are each as large as `shape`."""
    root = np.linalg.cholesky(shape) if pose is None else pose @ np.linalg.cholesky(shape)
    units = np.zeros((10, 4, 4))
    for unit, i, j in zip(units, *np.triu_indices(4), strict=True):
        unit[i, j] = unit[j, i] = 1.0 if i == j else np.sqrt(0.5)
    return parameters_of(root @ units @ root.T).T
