"""`identify` for position servos that log no torque: from their logs to the arm file's keys."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from armbridge.hardware.loops import gain_ratio, motor_model, servos_of, supply_ratio
from armbridge.logs.log import Log
from armbridge.workflows.servo_arm import servo_arm
from armbridge_controllers.arrays import Mask
from armbridge_controllers.estimation.driving import judged_by_position, logged
from armbridge_controllers.estimation.fitting.fit import Only
from armbridge_controllers.estimation.servo.fit import ServoFit, fit_servos
from armbridge_controllers.estimation.servo.parameters import ServoArm
from armbridge_controllers.estimation.servo.runs import runs_of
from armbridge_controllers.estimation.spikes import without_spikes
from armbridge_controllers.progress import Progress
from armbridge_controllers.words import listed, significant
from armbridge_urdf.errors import InputError

KEYS = {
    "servo_stiffness": "stiffness",
    "servo_damping": "damping",
    "servo_derivative": "derivative",
    "servo_speed": "speed",
    "servo_acceleration": "acceleration",
    "servo_play": "play",
}
_DIGITS = 4
# A ramp this quick changes no motion.
_NO_LIMIT = {"speed": 100.0, "acceleration": 2000.0}
# The P that a program is known to set, in the servos of a driver.
_SET_GAINS = {("LeRobot", "feetech"): 16}
# Programs leave the P register as it is, halve it or double it. A supply is more often low than high.
_GAIN_RATIOS, _USUAL_SUPPLY = (0.5, 1.0, 2.0), 0.85


def servo_joints(logs: Sequence[Log]) -> Mask | None:
    """The joints that follow goals in every log, or None if any log has a torque to fit instead."""
    n, servos = logs[0].arm.model.n, servos_of(logs[0].arm)
    driven = [judged_by_position(each.recording, servos) for each in logs]
    for each, joints in zip(logs, driven, strict=True):
        if ((logged(each.recording.effort, n) | logged(each.recording.command, n)) & ~joints).any():
            return None
    return np.all(driven, axis=0) if np.all(driven, axis=0).any() else None


def servo_arm_of(logs: Sequence[Log], joints: Mask) -> ServoArm:
    """The arm as described, with what these logs make sure of its gains."""
    arm, ours = logs[0].arm, {each.recording.drive is not None for each in logs}
    if len(ours) > 1 and not servo_arm(arm, own_log=False).known_gain[joints].all():
        raise InputError(
            "these are logs of armbridge and of another program, which may set other gains in the servos; "
            "fit each kind by itself, or give servo_p in the arm file if both had the same"
        )
    return servo_arm(arm, own_log=True in ours, recorded=logs[0].recorded)


def fit_logs(
    arm: ServoArm,
    logs: Sequence[Log],
    joints: Mask,
    validation: Log | None,
    only: Collection[Only],
    masses: Sequence[float] | None,
    progress: Progress,
) -> ServoFit:
    runs = runs_of(arm.model, [without_spikes(arm.model, each.recording) for each in logs], joints, masses)
    held = runs_of(arm.model, [without_spikes(arm.model, validation.recording)] if validation else [], joints)
    if runs is None or (validation and held is None):
        raise InputError("no stretch of it has the motors on, and goals, for half a second with no gap")
    return fit_servos(arm, runs, validation=held, only=only, progress=progress)


def servo_changes(
    first: Log, described: ServoArm, fit: ServoFit
) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """Each joint's changed keys, and notes on what was taken for granted."""
    arm = first.arm
    stated, before = servos_of(arm), described.servos
    changes: dict[str, dict[str, Any]] = {}
    gains: dict[int, list[str]] = {}
    for j in np.flatnonzero(fit.fitted).tolist():
        keys = changes[arm.joint_names[j]] = {}
        ratio, supply = gain_ratio(arm, j), supply_ratio(arm, j)
        if described.known_gain[j]:  # the log's P may be another than the file's
            ratio *= before.stiffness[j] / stated.stiffness[j] if np.isfinite(stated.stiffness[j]) else 1.0
        elif described.shared_gain[j] and (model := motor_model(arm, j)) and model.p_gain:
            shown = fit.servos.stiffness[j] / before.stiffness[j] / _USUAL_SUPPLY
            ratio = _GAIN_RATIOS[np.argmin(np.abs(np.log(shown / np.array(_GAIN_RATIOS))))]
            if gain := _SET_GAINS.get((first.recorded_by, arm.drivers)):
                ratio = gain / model.p_gain
            keys["servo_p"] = round(ratio * model.p_gain)
            gains.setdefault(keys["servo_p"], []).append(arm.joint_names[j])
        for key, field in KEYS.items():
            old, new = getattr(before, field)[j], getattr(fit.servos, field)[j]
            if new != old:
                at = {"stiffness": ratio * supply, "derivative": supply}.get(field, 1.0)
                keys[key] = significant(new / at, _DIGITS) if new < _NO_LIMIT.get(field, np.inf) else 0.0
    notes = [
        f"The log does not say what P gain {'the servos' if len(names) == arm.model.n else listed(names)} "
        f"had, so servo_p = {gain} was assumed. armbridge will set that gain when it runs the fitted file. "
        "If the log was made with another, set servo_p in the arm file and fit again."
        for gain, names in gains.items()
    ]
    return {name: keys for name, keys in changes.items() if keys}, notes
