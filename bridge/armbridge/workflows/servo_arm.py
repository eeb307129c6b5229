"""An arm with its servos' own loops, as `compare`, `identify` and the MJCF export take it."""

import numpy as np

from armbridge.config.arm import Arm
from armbridge.hardware.loops import is_position_only, motor_model, servos_of
from armbridge_controllers.estimation.servo.parameters import ServoArm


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
        shared[j] = bool(model and model.p_gain and (stiffness or is_position_only(arm, j)))
        tabled = model and model.stiffness and np.isclose(stiffness or 0, model.stiffness * joint.gear**2)
        known[j] = own_log or (joint.servo_p is not None if shared[j] else bool(stiffness and not tabled))
        # With no motor named, joints that the URDF rates alike are taken to have the same one.
        kind = joint.motor or described.effort, described.unit, joint.gear, joint.shadow_id is None
        groups.setdefault((kind, known[j], shared[j], joint.servo_p), []).append(j)
    payload, servos = arm.file.payload, servos_of(arm, capped=own_log)
    place = payload.link or arm.model.tool, payload.com, payload.mass, arm.file.mounting.rpy
    known &= np.isfinite(servos.stiffness)
    return ServoArm(arm.model, servos, tuple(map(tuple, groups.values())), known, shared, *place)
