"""The servos' own position loops, from an arm file and the motor table."""

from dataclasses import replace

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.limits import written_efforts
from armbridge.hardware import registry
from armbridge.hardware.family import MotorModel
from armbridge_controllers.arrays import Mask
from armbridge_controllers.dynamics.servo import ROWS, Servos
from armbridge_urdf.errors import InputError


def motor_model(arm: Arm, index: int) -> MotorModel | None:
    """A joint's row of the motor table. An arm that is only analysed may name a motor that has none."""
    if not registry.is_known(arm.buses[index].driver):
        return None
    family = registry.family(arm.buses[index].driver)
    model = family.motors.get(arm.joints[index].motor or family.default_motor)
    return paired(model) if model and arm.joints[index].shadow_id is not None else model


def paired(model: MotorModel) -> MotorModel:
    """Two of these on one shaft."""
    keys = "effort rotor_inertia coulomb viscous stiffness damping derivative stall_torque"
    return replace(model, **{key: getattr(model, key) and 2 * getattr(model, key) for key in keys.split()})


def is_position_only(arm: Arm, index: int) -> bool:
    """Whether the joint takes nothing but a goal for its servo's own loop."""
    model = motor_model(arm, index)
    return arm.joints[index].mode == "position" or bool(model and model.position_only)


def position_only(arm: Arm) -> Mask:
    return np.array([is_position_only(arm, index) for index in range(len(arm.joints))])


def supply_ratio(arm: Arm, index: int) -> float:
    """The joint's supply over the voltage at which its motor's figures hold."""
    volts, model = arm.joints[index].supply_voltage, motor_model(arm, index)
    if volts is None:
        return 1.0
    if model is None or model.volts is None:
        raise InputError(
            f"{arm.label}: joints.{arm.joint_names[index]}.supply_voltage is for Feetech and Dynamixel "
            "servos, whose torque follows their supply; remove the key"
        )
    return volts / model.volts


def gain_ratio(arm: Arm, index: int) -> float:
    """The joint's P register over the value at which its stiffness is stated."""
    gain, model = arm.joints[index].servo_p, motor_model(arm, index)
    if gain is None:
        return 1.0
    where = f"{arm.label}: joints.{arm.joint_names[index]}.servo_p"
    if model is None or model.p_gain is None:
        raise InputError(f"{where} is a register of Feetech and Dynamixel servos; give servo_stiffness")
    if gain > model.most_p_gain:
        raise InputError(f"{where} = {gain}, but this servo takes 1 to {model.most_p_gain}")
    return gain / model.p_gain


def loop_gains(arm: Arm, index: int, *, tabled: bool = True) -> tuple[float | None, float | None]:
    """The stiffness and damping of a servo's own loop at its joint, with its P register and on its supply.

    They are the arm file's, or else if `tabled` the motor table's, or else None.
    """
    joint, scale = arm.joints[index], gain_ratio(arm, index) * supply_ratio(arm, index)
    stiffness, damping = joint.servo_stiffness, joint.servo_damping
    if tabled and (model := motor_model(arm, index)):
        if stiffness is None and model.stiffness is not None:
            stiffness = model.stiffness * joint.gear**2
        if damping is None and model.damping is not None:
            damping = model.damping * joint.gear**2
    return stiffness and stiffness * scale, damping


def servos_of(arm: Arm, *, capped: bool = True) -> Servos:
    """The table stands in for the stiffness and damping of a position-only servo that the file leaves out.

    Our drivers cap a servo's output at the joint's `effort`. Under another program it is not `capped`,
    and gives up to its stall torque. An effort limit that was only guessed from the model is none.
    """
    rows, efforts, own_loop = [], written_efforts(arm.model, arm.joints), position_only(arm)
    for j, joint in enumerate(arm.joints):
        (stiffness, damping), supply = loop_gains(arm, j, tabled=own_loop[j]), supply_ratio(arm, j)
        limit = (None if capped else joint.stall_torque) or efforts[j] or np.inf
        rows.append(
            (
                stiffness or np.nan,
                np.nan if damping is None else damping,
                joint.servo_derivative * supply,
                limit * (supply if own_loop[j] else 1.0),
                (joint.stall_torque or 0.0) / (joint.no_load_speed or np.inf),
                joint.servo_speed or np.inf,
                joint.servo_acceleration or np.inf,
                joint.servo_play,
            )
        )
    return Servos(**dict(zip(ROWS, np.array(rows).T.copy(), strict=True)), delay=arm.file.delay)
