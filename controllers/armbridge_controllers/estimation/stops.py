"""Finds where a joint stands still, and where something other than its motor is what holds it."""

import numpy as np
from scipy import ndimage

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.filtering import widened
from armbridge_controllers.kinematics.hand import usual_grippers
from armbridge_urdf.description import Description

_STILL_SECONDS, _SHORTEST_STOP = 0.2, 0.5  # s of a standstill, and of one that may be against a stop
_STILL_FRACTION = 0.002  # of a joint's travel in the log, within which it stands still
_NEAR_LIMIT = {"rad": 0.015, "m": 0.002}

# Friction at rest exceeds friction in motion, but not by this factor.
_BEYOND_FRICTION = 2.0
# A push is also this share of the joint's effort in motion, for this share of a standstill.
_OF_EFFORT, _OF_STANDSTILL = 0.1, 0.4
# It takes so many rows, and this share of all, to show what a joint needs in motion.
_FEWEST_MOVING, _LEAST_MOVING = 20, 0.05


def standing_still(q: Array, noise: Array, rate: float) -> Mask:
    """Where each joint of filtered q (M, n) stays put for a fifth of a second, as far as noise shows."""
    half = max(1, round(_STILL_SECONDS * rate / 2))
    highest = ndimage.maximum_filter1d(q, 2 * half + 1, axis=0)
    lowest = ndimage.minimum_filter1d(q, 2 * half + 1, axis=0)
    return widened(
        highest - lowest <= np.maximum(2 * noise, _STILL_FRACTION * np.ptp(q, axis=0)) + 1e-9, half
    )


def at_limits(description: Description, q: Array, still: Mask) -> Mask:
    """Where a joint (M, n) rests at an end of its range that it never passes. The stop may carry it."""
    result = np.zeros_like(still)
    for index, joint in enumerate(description.independent):
        near, column = _NEAR_LIMIT[joint.unit], q[:, index]
        for limit, furthest in ((joint.lower, column.min()), (joint.upper, column.max())):
            if abs(furthest - limit) < 3 * near:
                result[:, index] |= still[:, index] & (np.abs(column - limit) < near)
    return result


def only_pausing(still: Mask, valid: Mask, rate: float) -> Mask:
    """Where a joint (M, n) stands so briefly before it moves on that a push then is a bump, and no stop."""
    result = np.zeros_like(still)
    for index in range(still.shape[1]):
        for (rows,) in ndimage.find_objects(ndimage.label(still[:, index] & valid[:, index])[0]):
            moves_on = rows.stop < len(valid) and valid[rows.stop, index]
            result[rows, index] = moves_on and rows.stop - rows.start < _SHORTEST_STOP * rate
    return result


def pressing(effort: Array, excess: Array, still: Mask, valid: Mask) -> Mask:
    """Where a still joint's `excess` over the rigid-body torque is far more than it needs in motion.

    Friction and an error in the model show in motion too, so only a stop or an obstacle is left.
    All arrays are (M, n).
    """
    result = np.zeros_like(still)
    for index in range(still.shape[1]):
        moving = valid[:, index] & ~still[:, index]
        if moving.sum() < max(_FEWEST_MOVING, _LEAST_MOVING * valid[:, index].sum()):
            continue
        usual = np.percentile(np.abs(excess[moving, index]), 90)
        bound = (
            _BEYOND_FRICTION * usual + _OF_EFFORT * np.percentile(np.abs(effort[moving, index]), 90) + 1e-6
        )
        result[:, index] = _pushing(excess[:, index], bound, still[:, index] & valid[:, index])
    return result


def gripping(model: Model, excess: Array, still: Mask, valid: Mask) -> Mask:
    """Where a gripper stands still and squeezes with more than its friction explains. Arrays are (M, n).

    It may hardly move but to close on something, so its effort in motion is no measure, as in `pressing`.
    """
    result = np.zeros_like(still)
    for index in map(model.joint_names.index, usual_grippers(model.description)):
        largest = np.abs(excess[valid[:, index], index]).max(initial=0.0)
        bound = _BEYOND_FRICTION * model.drives.coulomb[index] + _OF_EFFORT * largest + 1e-6
        result[:, index] = _pushing(excess[:, index], bound, still[:, index] & valid[:, index])
    return result


def _pushing(excess: Array, bound: float, standing: Mask) -> Mask:
    """A push builds up, so the whole of a standstill goes if a good part of it is beyond the bound."""
    labels, count = ndimage.label(standing)
    side = np.sign(excess) * (np.abs(excess) > bound)
    beyond = np.abs(np.bincount(labels, weights=side, minlength=count + 1))
    pushed = beyond > _OF_STANDSTILL * np.bincount(labels, minlength=count + 1)
    pushed[0] = False
    return np.asarray(pushed[labels])
