"""Each joint's limits: the arm file's, else the URDF's where credible, else ones that suit the model."""

from dataclasses import replace

import numpy as np

from armbridge.config.joint_section import JointSection
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.survey import survey
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.trajectories.base import Limits
from armbridge_urdf.check import credible_efforts, credible_velocity
from armbridge_urdf.description import Joint

_DEFAULT_VELOCITY = {"rad": 2.0, "m": 0.25}
_POSITION_MARGIN = {"rad": 0.05, "m": 0.01}
_SECONDS_TO_FULL_SPEED, _SECONDS_TO_FULL_EFFORT = 0.25, 0.02
# What a gripper may keep up for ever. ROBOTIS rates its servos for a fifth of their stall torque, and LeRobot
# leaves the SO-101's gripper tripping at a quarter. Damiao rates its motors for more than either.
_GRIP_OF_EFFORT, _GRIP_OF_STALL = 0.25, 0.2


def position_margins(joints: tuple[Joint, ...]) -> Array:
    """How far past its limits each joint may stray before the guard trips."""
    return np.array([_POSITION_MARGIN[joint.unit] for joint in joints])


def travel(joints: tuple[Joint, ...], sections: tuple[JointSection, ...]) -> tuple[Array, Array]:
    pairs = list(zip(joints, sections, strict=True))
    return (
        np.array([joint.lower if section.lower is None else section.lower for joint, section in pairs]),
        np.array([joint.upper if section.upper is None else section.upper for joint, section in pairs]),
    )


def written_efforts(model: Model, sections: tuple[JointSection, ...]) -> list[float | None]:
    """Each joint's effort limit from the arm file or the URDF, or None if neither has a credible one.

    One value for every joint of an arm that it cannot even hold up is an exporter's default.
    """
    values = list(map(credible_efforts(model.description).get, model.joint_names))
    if len(values) > 2 and len(set(values)) == 1 and (values[0] or np.inf) < survey(model).gravity.max():
        values = [None] * len(values)
    return [section.effort or value for section, value in zip(sections, values, strict=True)]


def grip_efforts(limits: Limits, sections: tuple[JointSection, ...]) -> Array:
    """(n,): the most that each gripper is given, and infinity for the other joints."""
    usual = np.minimum(_GRIP_OF_EFFORT * limits.effort, _GRIP_OF_STALL * limits.stall_torque)
    bounds = np.minimum(
        [each.grip_effort or most for each, most in zip(sections, usual, strict=True)], limits.effort
    )
    return np.where([each.gripper for each in sections], bounds, np.inf)


def effort_rates(limits: Limits, sections: tuple[JointSection, ...]) -> Array:
    """(n,): the most by which each joint's commanded effort may change in a second."""
    usual = limits.effort / _SECONDS_TO_FULL_EFFORT
    return np.array([each.effort_rate or rate for each, rate in zip(sections, usual, strict=True)])


def resolve_limits(model: Model, sections: tuple[JointSection, ...]) -> Limits:
    joints, drives = model.description.independent, model.drives
    pairs = list(zip(joints, sections, strict=True))
    velocity = np.array(
        [
            section.velocity
            or (joint.velocity if credible_velocity(joint.velocity) else _DEFAULT_VELOCITY[joint.unit])
            for joint, section in pairs
        ]
    )
    loads = survey(model)
    steady = loads.gravity + drives.coulomb
    brisk = velocity / _SECONDS_TO_FULL_SPEED
    ample = np.maximum(2 * (steady + drives.viscous * velocity + loads.coupling @ brisk), 0.1)
    effort = np.array(
        [given or need for given, need in zip(written_efforts(model, sections), ample, strict=True)]
    )
    jerk = np.array([each.jerk or np.inf for each in sections])
    lines = [(each.stall_torque, each.no_load_speed) for each in sections]
    stall, no_load = np.array([(np.inf, np.inf) if None in line else line for line in lines]).T
    limits = Limits(*travel(joints, sections), velocity, brisk, effort, jerk, stall, no_load)
    usable = np.minimum(effort, grip_efforts(limits, sections))
    spare = np.maximum(usable - steady, 0.2 * usable)
    affordable = np.minimum(brisk, spare / np.maximum(np.diag(loads.coupling), 1e-12))
    acceleration = [each.acceleration or most for each, most in zip(sections, affordable, strict=True)]
    return replace(limits, acceleration=np.array(acceleration))
