"""Default gains, from the model and the loop's period, that are stable on any arm without tuning."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from armbridge_controllers.arrays import Array
from armbridge_controllers.control.survey import survey
from armbridge_controllers.dynamics.model import Model
from armbridge_urdf.errors import InputError

# Above this, encoder steps and the flex of real links, not the loop's delay, set the limit.
_HIGHEST_BANDWIDTH = 30.0
# The most of any mode's speed that the D term may remove in one tick. With three ticks of delay, the
# loop oscillates at 0.45.
_MOST_DAMPING_PER_TICK = 0.25


@dataclass(frozen=True, eq=False)
class Gains:
    """Per joint (n,): N m/rad, N m/(rad s) and N m s/rad, or the same in N and m."""

    kp: Array
    ki: Array
    kd: Array


def bandwidth(dt: float) -> float:
    """The natural frequency, in rad/s, of a critically damped loop that bears six ticks of delay."""
    return min(0.1 / dt, _HIGHEST_BANDWIDTH)


def joint_gains(model: Model, dt: float) -> Gains:
    """Gains for one PID per joint, stable even when the host, and not the drive, closes the loop.

    The lightest way in which a joint can move, with the others free, caps its damping; the heaviest
    then caps its stiffness. Stiffness is raised, as far as delay allows, to stand up to gravity.
    """
    loads, omega = survey(model), bandwidth(dt)
    inverses = np.linalg.pinv(loads.masses, hermitian=True)
    inertias = np.diagonal(loads.masses, axis1=1, axis2=2)
    typical, heaviest = np.median(inertias, axis=0), np.maximum(inertias.max(axis=0), 1e-12)
    lightest = 1 / np.maximum(np.diagonal(inverses, axis1=1, axis2=2).max(axis=0), 1e-12)
    wanted_kp = np.maximum(omega**2 * typical, 20 * loads.gravity_slope)
    kd = np.minimum(2 * np.sqrt(wanted_kp * typical), _MOST_DAMPING_PER_TICK * lightest / dt)
    quickest = np.abs(np.linalg.eigvals(inverses * kd)).max()
    kd *= min(1.0, _MOST_DAMPING_PER_TICK / max(quickest * dt, 1e-12))
    damped = kd + model.drives.viscous / 2
    kp = np.minimum(wanted_kp, np.maximum(damped**2 / heaviest, 3 * loads.gravity_slope))
    kp = np.minimum(kp, damped / (6 * dt))
    ki = kp * np.minimum(kp / np.maximum(3 * damped, 1e-12), damped / (3 * heaviest))
    return Gains(kp, ki, kd)


def chosen(name: str, given: ArrayLike | None, default: Array) -> Array:
    """A user's setting for every joint (n,): one number or one for each, with None for the default."""
    try:
        values = np.broadcast_to(np.asarray(given, dtype=float), default.shape)
    except (TypeError, ValueError):
        raise InputError(f"{name} = {given!r}; give one number, or {len(default)} of them") from None
    if (values < 0).any() or np.isinf(values).any():
        raise InputError(f"{name} = {given!r}; it must be finite and not negative")
    return np.where(np.isnan(values), default, values)
