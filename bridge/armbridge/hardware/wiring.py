"""From an arm file's `[bus]` and `[joints]` to the family and the motors that a driver is given."""

from typing import Any

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.buses import branches
from armbridge.hardware import registry
from armbridge.hardware.family import CanFamily, Family, Motor, Setup
from armbridge.hardware.loops import is_position_only, loop_gains, supply_ratio
from armbridge_controllers.control.gains import joint_gains
from armbridge_urdf.errors import InputError, unknown


def family_of(arm: Arm) -> Family[Any]:
    try:
        return registry.family(arm.file.bus.driver)
    except InputError as error:
        raise InputError(f"{arm.label}: bus.driver: {error}") from None


def setup_of(arm: Arm) -> Setup:
    family, bus = family_of(arm), arm.file.bus
    fast = family.data_bitrates if isinstance(family, CanFamily) else ()
    if bus.data_bitrate is not None and bus.data_bitrate not in fast:
        offer = f"has only {', '.join(map(str, fast))}" if fast else "has no CAN FD; remove the key"
        raise InputError(f"{arm.label}: bus.data_bitrate = {bus.data_bitrate}, but {family.name} {offer}")
    # Each motor must be able to give its share when every joint is at its limit.
    efforts = np.abs(np.linalg.inv(arm.gears).T) @ arm.limits.effort
    motors = tuple(_motor(arm, family, index, float(effort)) for index, effort in enumerate(efforts))
    for row, column in zip(*np.nonzero(arm.gears), strict=True):
        if motors[row].position_only != motors[column].position_only:
            names = f"{motors[row].joint} and {motors[column].joint}"
            raise InputError(f"{arm.label}: {names} are coupled, so they need the same `mode`")
    return Setup(motors, bus.bitrate or family.bitrate, bus.data_bitrate, bus.watchdog)


def motors_of(arm: Arm) -> list[Motor]:
    """In joint order, whichever bus each is on. `family_of` and `setup_of` are for an arm with one bus."""
    motors = {motor.joint: motor for part in branches(arm) for motor in setup_of(part.arm).motors}
    return [motors[name] for name in arm.joint_names]


def takes_torque(arm: Arm) -> bool:
    """Whether any of its servos does."""
    return not all(motor.position_only for motor in motors_of(arm))


def _motor(arm: Arm, family: Family[Any], index: int, effort: float) -> Motor:
    name, joint = arm.joint_names[index], arm.joints[index]
    where = f"{arm.label}: joints.{name}"
    model_name = joint.motor or family.default_motor
    if model_name not in family.motors:
        raise InputError(f"{where}.motor: {unknown(f'{family.name} motor', model_name, family.motors)}")
    if joint.id is None or joint.id not in family.ids:
        ids = f"{family.ids[0]} to {family.ids[-1]}"
        raise InputError(f"{where}.id = {joint.id}, but {family.name} ids run from {ids}")
    if joint.shadow_id is not None:
        _check_shadow(arm, family, name, joint.shadow_id)
    if family.motors[model_name].position_only and joint.mode == "torque":
        raise InputError(
            f'{where}.mode = "torque", but the {model_name} takes only positions; remove the key'
        )
    own_loop, (stiffness, damping) = is_position_only(arm, index), loop_gains(arm, index)
    if own_loop and (stiffness is None or damping is None):
        gains = joint_gains(arm.model, 1 / arm.rate)  # what the loop takes such a servo to have
        stiffness = float(gains.kp[index]) if stiffness is None else stiffness
        damping = float(gains.kd[index]) if damping is None else damping
    return Motor(
        joint=name,
        id=joint.id,
        model=model_name,
        position_only=own_loop,
        effort=effort,
        reply_id=joint.reply_id,
        stiffness=stiffness and stiffness / joint.gear**2,
        damping=damping and damping / joint.gear**2,
        p_gain=joint.servo_p,
        stall_torque=joint.stall_torque and joint.stall_torque / joint.gear,
        supply=supply_ratio(arm, index),
        acceleration=joint.servo_acceleration * joint.gear or None,
        shadow_id=joint.shadow_id,
    )


def _check_shadow(arm: Arm, family: Family[Any], name: str, shadow_id: int) -> None:
    where = f"{arm.label}: joints.{name}.shadow_id = {shadow_id}"
    if family.name != "dynamixel":
        raise InputError(f"{where}, but only Dynamixels can be paired on one joint; remove the key")
    if shadow_id not in family.ids:
        raise InputError(f"{where}, but {family.name} ids run from {family.ids[0]} to {family.ids[-1]}")
    for other, joint in zip(arm.joint_names, arm.joints, strict=True):
        if shadow_id in (joint.id, joint.shadow_id if other != name else None):
            raise InputError(f"{where}, which {other} has too; ids must differ, so give each joint its `id`")
