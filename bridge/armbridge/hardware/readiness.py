"""What must be true of an arm and its bus before any motor is powered."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from math import floor

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.limits import written_efforts
from armbridge.errors import BusError
from armbridge.hardware.buses.links import Link
from armbridge.hardware.family import Motor
from armbridge.hardware.motor_space import MotorSpace
from armbridge_controllers.arrays import Array, Indices
from armbridge_urdf.errors import InputError

_log = logging.getLogger(__name__)

# An arm at rest on its hard stops lies a little past the limits that it is driven to.
_PAST_LIMIT = {"rad": 0.15, "m": 0.01}
_SUSPICIOUS_READ_TIME = 0.008


def check_roll(arm: Arm, motors: Sequence[Motor], answered: set[int], link: Link) -> None:
    """Raises BusError if a motor is missing, and gives notice of any that the arm file does not know."""
    motors = [
        *motors,
        *(replace(motor, id=motor.shadow_id) for motor in motors if motor.shadow_id is not None),
    ]
    known = {motor.id for motor in motors}
    known |= {
        id_ for joint in arm.file.joints.values() for id_ in (joint.id, joint.shadow_id) if id_ is not None
    }
    unexpected = ", ".join(f"id {id_}" for id_ in sorted(answered - known))
    missing = ", ".join(str(motor) for motor in motors if motor.id not in answered)
    if not answered:
        raise BusError(
            f"no {arm.file.bus.driver} motor answers on {link.name} at {link.bitrate} bit/s; "
            f"missing: {missing}.\n"
            f"Check the power, the cable and bus.bitrate; `armbridge scan --port {link.name}` tries them all."
        )
    if missing:
        raise BusError(
            f"missing on {link.name}: {missing}{f'; unexpected: {unexpected}' if unexpected else ''}.\n"
            f"Check the cables and each `id` in {arm.label}; `armbridge scan` finds a servo at any bit rate."
        )
    if unexpected:
        _log.warning("unexpected on %s, and left alone: %s", link.name, unexpected)


def check_file(arm: Arm) -> None:
    """Raises InputError unless the arm file can be trusted with real motors."""
    joints = list(zip(arm.description.independent, arm.joints, strict=True))
    if names := [joint.name for joint, section in joints if not section.calibrated]:
        first = "`armbridge calibrate`" if arm.path else "`armbridge init` and then `armbridge calibrate`"
        raise InputError(f"{arm.label}: not calibrated, so not enabled: {', '.join(names)}; run {first}")
    for (joint, _), effort in zip(joints, written_efforts(arm.model, arm.joints), strict=True):
        if effort is None:
            given = "none" if joint.effort is None else f"{joint.effort:g}, which is a placeholder"
            raise InputError(
                f"{arm.label}: {joint.name} has no effort limit (the URDF gives {given}); "
                f"set `effort` in [joints.{joint.name}]"
            )


def check_rate(rate: float, read_time: float, write_time: float, link: Link) -> None:
    """Raises BusError if a tick on this bus takes longer than the loop's period."""
    reachable = 1 / (read_time + write_time)
    if rate <= reachable:
        return
    mend = "raise bus.bitrate"
    if read_time > _SUSPICIOUS_READ_TIME:
        mend = f"set the USB adapter's latency timer to 1 ms and any return delay to 0, or {mend}"
    raise BusError(
        f"{link.name} reaches {floor(reachable)} Hz (a read takes {read_time * 1e3:.1f} ms at {link.bitrate} "
        f"bit/s), short of the {rate:g} Hz asked.\n"
        f"Use --rate {max(1, floor(0.8 * reachable))}; for more, {mend}."
    )


def choose_turns(arm: Arm, space: MotorSpace, counted: Array) -> list[str]:
    """Put each motor on the turn that is within its joint's limits. Returns why any could not be chosen."""
    lower, upper = _widened_limits(arm)
    turned, objections = space.turned.copy(), []
    for group in space.groups:
        fitting = space.fitting_turns(group, counted, lower, upper)
        if not fitting:
            objections.append(_outside(arm, group, space.joint_positions(counted)))
            continue
        turned[group] = fitting[0]
        if len(fitting) > 1:
            names = " and ".join(arm.joint_names[index] for index in group)
            objections.append(
                f"{names} could be on {len(fitting)} different turns of the motor, all within limits; "
                "narrow `lower` and `upper` in the arm file to less than one turn"
            )
    space.set_turned(turned)
    return objections


def _widened_limits(arm: Arm) -> tuple[Array, Array]:
    margin = np.array([_PAST_LIMIT[joint.unit] for joint in arm.description.independent])
    return arm.limits.lower - margin, arm.limits.upper + margin


def _outside(arm: Arm, group: Indices, q: Array) -> str:
    lower, upper = arm.limits.lower, arm.limits.upper
    index = group[np.argmax(np.maximum(lower - q, q - upper)[group])]
    joint = arm.description.independent[index]
    return (
        f"{joint.name} reads {q[index]:.3f} {joint.unit}, outside its limits of {lower[index]:.3g} to "
        f"{upper[index]:.3g}; check its `sign` and `zero`, or run `armbridge calibrate`"
    )
