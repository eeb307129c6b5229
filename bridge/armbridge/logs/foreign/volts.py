"""The torque that a logged voltage gives, through a DC motor's constants and its gearing.

    torque = motors * torque_constant / resistance * (V - speed / speed_constant)

A voltage is held until the next row while the speed changes, and the difference of the two is small. So each
interval's torque is taken at that interval's own mean speed, and a row has the mean of those on either side.
"""

from dataclasses import dataclass

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.import_section import ImportSection
from armbridge.logs.foreign.mapping import for_joint
from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.estimation.feedforward import fit_feedforward, gravity_shape

_GAP = 2.5  # periods
_FILTERED = 1.5  # periods: a longer delay may be only that of a motor controller's filtered velocity
_POOR_FIT = 0.3  # of the speed: a delay that is found with more misfit means nothing
_MISMATCH, _OTHER_UNIT = 0.05, 1.5  # between a logged velocity and the slope of the position
_SPAN = 5  # rows over which those are compared, which evens out noise


@dataclass(frozen=True, eq=False)
class Voltages:
    """`logged` (N, n) counts as each joint does, with NaN for a joint that has none.

    `back_emf` (n,) is in V per rad/s or m/s of the joint, by the motor's constants; NaN if none were given.
    """

    logged: Array
    back_emf: Array

    def __getitem__(self, rows: slice) -> "Voltages":
        return Voltages(self.logged[rows], self.back_emf)


def motor_torques(
    arm: Arm,
    mapping: ImportSection,
    t: Array,
    q: Array,
    qd: Array | None,
    volts: Array,
    powered: Mask | None,
    notes: list[str],
) -> tuple[Array, Voltages]:
    """Joint torques (N, n), NaN where they cannot be known, from each motor's `volts` (N, n) as logged."""
    joints, logged = arm.description.independent, ~np.isnan(volts).all(axis=0)
    keys = [for_joint(mapping, joint.name) for joint in joints]
    ratios, per_volt, per_speed = np.ones(len(joints)), *np.full((2, len(joints)), np.nan)
    for j in np.flatnonzero(logged).tolist():
        radius = keys[j].drum_radius if joints[j].kind == "prismatic" and not mapping.motor_side else 1.0
        gearing = keys[j].gearing or (1.0 if mapping.motor_side else None)
        if (motor := keys[j].dc_motor) and gearing and radius:
            ratios[j], per_speed[j] = gearing / radius, 1 / motor.speed_constant
            per_volt[j] = (keys[j].motors or 1) * motor.torque_constant / motor.resistance
            continue
        lacking = {"motor=NAME": motor, "gearing=RATIO": gearing, "drum_radius=METRES": radius}
        options = " ".join(f"--map {key}" for key, value in lacking.items() if not value)
        notes.append(f"the volts of {joints[j].name} give no effort without {options}")
    gears = ratios[:, None] * (arm.gears if mapping.motor_side else np.eye(len(joints)))
    gears = gears * [each.sign for each in keys]
    senses = np.sign(np.diag(gears))
    voltages = Voltages(volts * senses, per_speed * np.abs(np.diag(gears)))
    if len(t) < 2:
        return np.full_like(volts, np.nan), voltages
    powered = np.ones(len(t), bool) if powered is None else powered
    means = np.full_like(volts[1:], np.nan)
    for j in np.flatnonzero(np.isfinite(per_volt)).tolist():
        shift = _delay(arm, j, t, q, qd, voltages.logged[:, j], powered, notes)
        means[:, j] = _interval_means(t, volts[:, j], shift)
    steps = np.diff(t)
    torques = per_volt * (means - per_speed * (np.diff(q, axis=0) / steps[:, None]) @ gears.T)
    torques[steps > _GAP * np.median(steps)] = np.nan
    before, after = (np.pad(torques, (side, (0, 0)), constant_values=np.nan) for side in ((1, 0), (0, 1)))
    at_rows = np.where(np.isnan(before), after, np.where(np.isnan(after), before, (before + after) / 2))
    lacks = np.isnan(at_rows) @ (gears != 0)
    return np.where(lacks, np.nan, np.nan_to_num(at_rows) @ gears), voltages


def without_misread_velocities(arm: Arm, t: Array, q: Array, qd: Array, notes: list[str]) -> Array:
    """A motor controller's velocity is often in another unit than its position, as rpm beside turns."""
    if len(t) <= 4 * _SPAN:
        return qd
    areas = np.cumsum(np.nan_to_num(qd[1:] + qd[:-1]) / 2 * np.diff(t)[:, None], axis=0)
    areas, qd = np.vstack([np.zeros(q.shape[1]), areas]), qd.copy()
    for j, name in enumerate(arm.joint_names):
        said, moved = (each[_SPAN:, j] - each[:-_SPAN, j] for each in (areas, q))
        brisk = np.abs(said) > np.quantile(np.abs(said), 0.95) / 2
        if not brisk.any() or not (share := float(np.median(moved[brisk] / said[brisk]))):
            continue
        note = f"the velocity of {name} is {1 / share:.3g} times the slope of its position"
        if not 1 / _OTHER_UNIT < share < _OTHER_UNIT:
            qd[:, j] = np.nan
            notes.append(f"{note}, and is left out; check position_unit and velocity_unit")
        elif abs(share - 1) > _MISMATCH:
            notes.append(f"{note}, as when a simulation takes too long a step; its efforts are in doubt")
    return qd


def _delay(
    arm: Arm, joint: int, t: Array, q: Array, qd: Array | None, volts: Array, powered: Mask, notes: list[str]
) -> float:
    """In rows, from a voltage to the motion. A robot may log the one that it sets, or the one before."""
    period, gravity = float(np.median(np.diff(t))), gravity_shape(arm.model, joint, q)
    found = None if qd is None else fit_feedforward(t, q[:, joint], qd[:, joint], volts, powered, *gravity)
    if found is None or found.delay > _FILTERED * period:
        found = fit_feedforward(t, q[:, joint], None, volts, powered, *gravity)
    if found is None or found.error > _POOR_FIT or found.kv < 0 or abs(found.delay) < 1e-3:
        return 0.0
    notes.append(
        f"the volts of {arm.joint_names[joint]} are logged {1e3 * abs(found.delay):.0f} ms "
        f"{'before' if found.delay > 0 else 'after'} they act, which its effort allows for"
    )
    return found.delay / period


def _interval_means(t: Array, volts: Array, shift: float) -> Array:
    """(N - 1,), of a voltage that acts `shift` rows after it is logged."""
    whole, rows = int(np.floor(shift)), np.arange(len(t) - 1)
    newer, older = (volts[(rows - each).clip(0, len(t) - 1)] for each in (whole, whole + 1))
    return np.asarray(newer if shift == whole else newer + (shift - whole) * (older - newer))
