"""Default gains, from the model and the loop's period, that are stable on any arm without tuning."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from armbridge_controllers.arrays import Array
from armbridge_controllers.control.survey import Survey, survey
from armbridge_controllers.dynamics.model import Model
from armbridge_urdf.errors import InputError

# Above this, encoder steps and the flex of real links, not the loop's delay, set the limit.
_HIGHEST_BANDWIDTH = 30.0
# The most of any mode's speed that the D term may remove in one tick. With three ticks of delay, the
# loop oscillates at 0.45.
MOST_DAMPING_PER_TICK = 0.25
# A spring that acts late takes damping away, so kd must be at least kp times this many ticks.
TICKS_OF_DAMPING = 6
# A drive's own loop runs at 1 kHz or more with no bus in it, which is as good as ticks of this length.
_DRIVE_PERIOD = 0.0004
# The `max_kd` of a simulated drive, whose loop is continuous and stable at any gain.
IDEAL_DRIVE = 1e9
_IDEAL_PERIOD = 1e-6
# How far its full load may pull a joint from its target, if stability allows that stiff a spring.
_SAG = {"rad": 0.04, "m": 0.004}


@dataclass(frozen=True, eq=False)
class Gains:
    """Per joint (n,): N m/rad, N m/(rad s) and N m s/rad, or the same in N and m."""

    kp: Array
    ki: Array
    kd: Array


def bandwidth(dt: float) -> float:
    """The natural frequency, in rad/s, of a critically damped loop that bears six ticks of delay."""
    return min(0.1 / dt, _HIGHEST_BANDWIDTH)


def joint_gains(model: Model, dt: float, max_kd: Array | None = None) -> Gains:
    """Gains for one PID per joint. They are stiffer where the drive can close the loop, up to `max_kd`."""
    loads = survey(model)
    kp, kd = _spring_and_damper(model, loads, dt, np.full(model.n, np.inf))
    if max_kd is not None:
        period = _IDEAL_PERIOD if (max_kd >= IDEAL_DRIVE).all() else min(dt, _DRIVE_PERIOD)
        drive_kp, drive_kd = _spring_and_damper(model, loads, period, max_kd)
        kp, kd = np.where(drive_kd >= kd, drive_kp, kp), np.maximum(drive_kd, kd)
    damped = np.maximum(kd + model.drives.viscous / 2, 1e-12)
    settling = np.minimum(kp / damped, damped / np.maximum(np.diag(loads.coupling), 1e-12))
    return Gains(kp, kp * np.minimum(settling, bandwidth(dt)) / 3, kd)


def _spring_and_damper(model: Model, loads: Survey, dt: float, max_kd: Array) -> tuple[Array, Array]:
    """The lightest way in which a joint can move, with the others free, caps its damping. The heaviest
    then caps its stiffness, which is raised, as far as delay allows, to stand up to gravity and friction.
    """
    drives, omega = model.drives, bandwidth(dt)
    inverses = np.linalg.pinv(loads.masses, hermitian=True)
    inertias = np.diagonal(loads.masses, axis1=1, axis2=2)
    typical, heaviest = np.median(inertias, axis=0), np.maximum(inertias.max(axis=0), 1e-12)
    lightest = 1 / np.maximum(np.diagonal(inverses, axis1=1, axis2=2).max(axis=0), 1e-12)
    sag = np.array([_SAG[joint.unit] for joint in model.description.independent])
    against_loads = (loads.gravity + drives.coulomb) / sag
    wanted = np.maximum(omega**2 * typical + omega * drives.viscous, against_loads)
    kd = np.minimum(2 * np.sqrt(wanted * typical), np.minimum(MOST_DAMPING_PER_TICK * lightest / dt, max_kd))
    quickest = np.abs(np.linalg.eigvals(inverses * kd)).max()
    kd *= min(1.0, MOST_DAMPING_PER_TICK / max(quickest * dt, 1e-12))
    damped = kd + drives.viscous / 2
    kp = np.minimum(wanted, np.maximum(2 * damped**2 / heaviest, against_loads / 4))
    return np.minimum(kp, damped / (TICKS_OF_DAMPING * dt)), kd


def chosen(name: str, given: ArrayLike | None, default: Array) -> Array:
    """A user's setting for every joint (n,): one number or one for each, with None for the default."""
    try:
        values = np.broadcast_to(np.asarray(given, dtype=float), default.shape)
    except (TypeError, ValueError):
        raise InputError(f"{name} = {given!r}; give one number, or {len(default)} of them") from None
    if (values < 0).any() or np.isinf(values).any():
        raise InputError(f"{name} = {given!r}; it must be finite and not negative")
    return np.where(np.isnan(values), default, values)
