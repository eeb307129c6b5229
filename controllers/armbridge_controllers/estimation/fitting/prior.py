"""What is believed before the data: the arm as described, give or take a share of each quantity.

The parameters theta are each body's ten, then n of each of FITTED_TERMS, then the effort's lag. They are
written `centre + basis @ z`, where z is normal with unit variance before `solver.adapt` rescales it.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_controllers.dynamics.bodies import GROUND, attachments, body_inertias
from armbridge_controllers.dynamics.inertia import parameters_of
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.balance import (
    BRISK_ACCELERATION,
    BRISK_SPEED,
    DRIVE_TERMS,
    NON_NEGATIVE_TERMS,
)
from armbridge_controllers.estimation.fitting.samples import Samples
from armbridge_controllers.estimation.inertia_prior import INERTIA_ERROR, body_shape, body_sizes, variations
from armbridge_urdf.inertia import repaired

FITTED_TERMS = (*DRIVE_TERMS, "torque_scale")
LAG = -1

# One standard deviation, as a share of the drive's RMS effort.
_DRIVE, _OFFSET, _LOAD_FRICTION, _SCALE = 0.3, 0.1, 0.1, 0.3
_LAG_SECONDS = 0.005


@dataclass(frozen=True, eq=False)
class Prior:
    """`groups` (Z,) numbers the sets of z that are rescaled together, and `growing` (Z,) marks those
    that only add matter or friction. `positive` (P,) marks the drive terms that must stay so, and the
    first `solids` bodies must stay physical. The first ten z stand for a load on the payload link;
    `payload_basis` (10, 10) gives its parameters in that link's frame."""

    centre: Array
    basis: Array
    groups: Indices
    growing: Mask
    positive: Mask
    solids: int
    payload_basis: Array


def term(model: Model, name: str) -> slice:
    """Where one of FITTED_TERMS lies in theta."""
    first = 10 * len(model.description.moving) + FITTED_TERMS.index(name) * model.n
    return slice(first, first + model.n)


def make_prior(samples: Samples, *, links: bool = True, scaled: Collection[int] = ()) -> Prior:
    """The drives in `scaled` get a free torque scale. Without `links`, only the payload's inertia is free."""
    model = samples.model
    inertias = body_inertias(repaired(model.description) if links else model.description)
    lengths, mass = body_sizes(model.description, inertias, samples.rms(samples.effort()))
    shapes = np.array([body_shape(*each, mass) for each in zip(inertias, lengths, strict=True)])
    if links:
        inertias = np.array([solid(*each) for each in zip(inertias, shapes, strict=True)])
    each_body = block_diag(*(variations(INERTIA_ERROR * shape) for shape in shapes))

    on = attachments(model.description)[samples.payload]
    own = INERTIA_ERROR * mass * np.diag([*[(0.15 * lengths.sum()) ** 2] * 3, 1.0])
    carried = np.zeros((len(inertias), 10, 10))
    if on.body != GROUND:
        carried[on.body] = variations(own, on.pose)
    inertial = [carried.reshape(-1, 10), *([each_body] if links else [])]
    bodies = 1 + links * len(inertias)

    spreads = _drive_spreads(samples, scaled)
    values = np.concatenate([*(getattr(model.drives, name) for name in FITTED_TERMS), [0.0]])
    positive = (spreads > 0) & (np.arange(len(values)) < len(NON_NEGATIVE_TERMS) * model.n)
    values = np.where(positive, np.maximum(values, 0.003 * spreads), values)
    sizes = [10] * bodies + [1] * np.count_nonzero(spreads)
    return Prior(
        centre=np.concatenate([parameters_of(inertias).ravel(), values]),
        basis=block_diag(np.hstack(inertial), np.diag(spreads)[:, spreads > 0]),
        groups=np.repeat(np.arange(len(sizes)), sizes),
        growing=np.concatenate([np.tile(np.equal(*np.triu_indices(4)), bodies), positive[spreads > 0]]),
        positive=np.concatenate([np.zeros(10 * len(inertias), dtype=bool), positive]),
        solids=len(inertias) if links else 0,
        payload_basis=variations(own),
    )


def solid(inertia: Array, shape: Array) -> Array:
    """The pseudo-inertia, thickened where it is flat or empty to a thousandth of `shape`."""
    root = np.linalg.cholesky(shape)
    values, vectors = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, inertia).T))
    return np.asarray(inertia + root @ vectors * np.maximum(1e-3 - values, 0) @ vectors.T @ root.T)


def _drive_spreads(samples: Samples, scaled: Collection[int]) -> Array:
    """The deviations of FITTED_TERMS and the lag; 0 for those that stay as they are."""
    model, moves = samples.model, samples.moves
    units = [joint.unit for joint in model.description.independent]
    effort = moves * np.abs(model.drives.torque_scale) * samples.rms(samples.effort())
    # A slow log says nothing against large terms that would swamp a quick motion, so the prior must.
    speed = np.maximum(samples.rms(samples.speed), [BRISK_SPEED[unit] for unit in units])
    acceleration = np.maximum(samples.rms(samples.acceleration), [BRISK_ACCELERATION[unit] for unit in units])
    coupled = np.count_nonzero(model.drives.coupling, axis=1) > 1
    spreads = {
        # In a one-way sweep acceleration is a function of position, like any error in the gravity model.
        "rotor_inertia": _DRIVE * effort / acceleration * samples.reverses,
        "coulomb": _DRIVE * effort,
        "viscous": _DRIVE * effort / speed,
        "load_friction": _LOAD_FRICTION * moves,
        "root_friction": _DRIVE * effort / np.sqrt(speed),
        "joint_coulomb": _DRIVE * effort * coupled,
        "joint_viscous": _DRIVE * effort * coupled / speed,
        "offset": _OFFSET * effort,
        "torque_scale": _SCALE * np.isin(np.arange(model.n), list(scaled)),
    }
    return np.concatenate([*(spreads[name] for name in FITTED_TERMS), [_LAG_SECONDS]])
