"""The servos' own position loops, from an arm file and the motor table."""

from dataclasses import replace

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.limits import written_efforts
from armbridge.hardware import registry
from armbridge.hardware.family import MotorModel
from armbridge_controllers.arrays import Mask
from armbridge_controllers.dynamics.servo import ROWS, Servos
from armbridge_controllers.estimation.servo.parameters import ServoArm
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


def position_only(arm: Arm) -> Mask:
    """Which joints take nothing but a goal for their own loops."""
    models = (motor_model(arm, index) for index in range(len(arm.joints)))
    pairs = zip(arm.joints, models, strict=True)
    return np.array([each.mode == "position" or bool(model and model.position_only) for each, model in pairs])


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


def servos_of(arm: Arm, *, capped: bool = True) -> Servos:
    """The table stands in for the stiffness and damping of a position-only servo that the file leaves out.

    Our drivers cap a servo's output at the joint's `effort`. Under another program it is not `capped`,
    and gives up to its stall torque. An effort limit that was only guessed from the model is none.
    """
    rows, efforts, own_loop = [], written_efforts(arm.model, arm.joints), position_only(arm)
    for j, joint in enumerate(arm.joints):
        stiffness, damping, supply = joint.servo_stiffness, joint.servo_damping, supply_ratio(arm, j)
        if own_loop[j] and (model := motor_model(arm, j)) and model.stiffness and model.damping is not None:
            stiffness = stiffness or model.stiffness * joint.gear**2
            damping = model.damping * joint.gear**2 if damping is None else damping
        limit = (None if capped else joint.stall_torque) or efforts[j] or np.inf
        rows.append(
            (
                (stiffness or np.nan) * gain_ratio(arm, j) * supply,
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


def servo_arm(arm: Arm, *, own_log: bool, recorded: Arm | None = None) -> ServoArm:
    """The arm for the analysis of a log. Only our own is sure of its gains: those `recorded` in it."""
    if recorded is not None and recorded.joint_names == arm.joint_names:
        gains = {
            name: {"servo_p": recorded.joints[j].servo_p or model.p_gain}
            for j, name in enumerate(arm.joint_names)
            if recorded.joints[j].servo_p != arm.joints[j].servo_p
            and (model := motor_model(arm, j))
            and model.p_gain
        }
        arm = arm.changed(joints=gains) if gains else arm
    groups: dict[object, list[int]] = {}
    known, shared = np.zeros((2, arm.model.n), dtype=bool)
    for j, (joint, described) in enumerate(zip(arm.joints, arm.description.independent, strict=True)):
        model, stiffness = motor_model(arm, j), joint.servo_stiffness
        shared[j] = bool(model and model.p_gain and (stiffness or position_only(arm)[j]))
        tabled = model and model.stiffness and np.isclose(stiffness or 0, model.stiffness * joint.gear**2)
        known[j] = own_log or (joint.servo_p is not None if shared[j] else bool(stiffness and not tabled))
        # With no motor named, joints that the URDF rates alike are taken to have the same one.
        kind = joint.motor or described.effort, described.unit, joint.gear, joint.shadow_id is None
        groups.setdefault((kind, known[j], shared[j], joint.servo_p), []).append(j)
    payload, servos = arm.file.payload, servos_of(arm, capped=own_log)
    place = payload.link or arm.model.tool, payload.com, payload.mass, arm.file.mounting.rpy
    known &= np.isfinite(servos.stiffness)
    return ServoArm(arm.model, servos, tuple(map(tuple, groups.values())), known, shared, *place)
