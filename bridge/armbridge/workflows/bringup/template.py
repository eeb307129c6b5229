"""Writes a first, commented arm file for a description and a family of servos."""

import re
from collections.abc import Mapping, Sequence
from itertools import count
from math import isfinite
from pathlib import Path
from typing import Any

import tomlkit

from armbridge.config.arm import Arm
from armbridge.config.document import path_from
from armbridge.config.limits import written_efforts
from armbridge.config.load import beside
from armbridge.config.schema import FORMAT
from armbridge.hardware.family import Family, MotorModel
from armbridge.hardware.loops import paired
from armbridge_controllers.kinematics.hand import usual_grippers
from armbridge_controllers.words import significant
from armbridge_urdf.check import credible_velocity
from armbridge_urdf.description import Joint
from armbridge_urdf.errors import InputError, unknown

_COMMENT_COLUMN = 28
_PINION_TRAVEL = 3.0  # rad of a servo's shaft for the whole travel of a sliding joint
_USABLE_SPEED = 0.8  # of a motor's speed with no load

_TAIL = """\
# [poses]
# home = {home}

[stop]
policy = "park"             # park, hold, damp or release
# pose = "home"             # where it is safe to let go; by default, where the arm lay when enabled

# [payload]
# mass = 0.1                # kg
# com = [0, 0, 0.05]        # m, in the tool link's frame

# [mounting]
# rpy = [3.14159, 0, 0]     # hung from a ceiling
"""


def match_motor(name: str, models: Mapping[str, MotorModel]) -> str:
    """The table's name for a motor as people type it: in any case, and any part that singles it out."""

    def bare(text: str) -> str:
        return re.sub(r"[^a-z0-9]", "", text.lower()).replace("dmj", "dm")

    same = [key for key in models if bare(key) == bare(name)]
    ending = [key for key in models if bare(key).endswith(bare(name))]
    found = same or ending or [key for key in models if bare(name) in bare(key)]
    if len(found) != 1:
        raise InputError(
            f"motor {name!r} could be {' or '.join(found)}" if found else unknown("motor", name, models)
        )
    return found[0]


def arm_file_text(
    arm: Arm, family: Family[Any], motors: Sequence[str], folder: Path, *, calibrated: bool
) -> str:
    """The file for `folder`. `motors` has a model, or `MODEL:2`, for all joints, for each, or for none."""
    joints = arm.description.independent
    if len(motors) not in (0, 1, len(joints)):
        raise InputError(
            f"give one motor, or one for each of {', '.join(arm.joint_names)}; not {len(motors)}.\n"
            "For a joint that you do not drive, give any, and then set its `locked` in the arm file."
        )
    if len(joints) not in family.ids:
        raise InputError(
            f"{arm.label}: has {len(joints)} joints, but {family.name} ids stop at {family.ids[-1]}"
        )
    names = [match_motor(name.removesuffix(":2"), family.motors) for name in motors] or [family.default_motor]
    pairs, ids = [name.endswith(":2") for name in motors] or [False], count(1)
    lines = [
        "# An armbridge arm file, in SI units. The manual's page on the arm file lists every key.",
        _line("format", FORMAT),
        _line("urdf", path_from(folder, arm.urdf_path or Path(arm.file.urdf))),
        _line("tool", arm.model.tool, "the link whose path is drawn, and that carries the payload"),
        _line(
            "rate",
            round(family.default_rate(len(joints))),
            "Hz; `armbridge scan` measures what the bus can do",
        ),
        *_describing_lines(arm, folder),
        "\n[bus]",
        _line("driver", family.name),
        _line("bitrate", family.bitrate),
        '# port = "/dev/ttyUSB0"     # or give --port',
    ]
    grippers = usual_grippers(arm.description)
    for index, joint in enumerate(joints):
        if mimic := grippers.get(joint.name):
            lines += [
                f"\n[joints.{tomlkit.key(joint.name).as_string()}]",
                _line("mimic", mimic.leader, "one motor is taken to drive both fingers"),
                _line("mimic_ratio", mimic.multiplier),
            ]
            continue
        name, is_pair = names[index % len(names)], pairs[index % len(names)]
        motor = paired(family.motors[name]) if is_pair else family.motors[name]
        lines += [
            f"\n[joints.{tomlkit.key(joint.name).as_string()}]",
            _line("id", next(ids)),
            *([_line("shadow_id", next(ids), "the figures below are for both servos")] if is_pair else []),
            _line("motor", name),
            *[_line("gripper", True, "it squeezes with a bounded force; see grip_effort")]
            * (joint.name in grippers),
            _line(
                "calibrated", calibrated, "never enabled until true; `armbridge calibrate` sets sign and zero"
            ),
            *_drive_lines(arm, index, motor, _gear(joint) if family.rotary else 1.0),
        ]
    home = [
        round(float(q), 3)
        for name, q in zip(arm.joint_names, arm.home, strict=True)
        if not grippers.get(name)
    ]
    return "\n".join([*lines, "", _TAIL.format(home=home)])


def _describing_lines(arm: Arm, folder: Path) -> list[str]:
    """The keys without which the description would not read the same."""
    file = arm.file
    packages = {name: path_from(folder, beside(arm.path or Path(), at)) for name, at in file.packages.items()}
    lines = [
        _line(key, value, f"{unit}; the masses that the URDF lacks are estimated from this and its shapes")
        for key, unit in (("total_mass", "kg"), ("density", "kg/m^3"))
        if (value := getattr(file, key))
    ]
    links = {name: {"mass": link.mass} for name, link in file.links.items()}
    tables = {"packages": packages, "xacro": file.xacro, "links": links}
    return lines + [f"\n{tomlkit.dumps({key: each}).strip()}" for key, each in tables.items() if each]


def _gear(joint: Joint) -> float:
    if joint.kind != "prismatic":
        return 1.0
    travel = joint.upper - joint.lower
    return significant(_PINION_TRAVEL / (travel if isfinite(travel) and travel > 0 else 0.1), 2)


def _drive_lines(arm: Arm, index: int, motor: MotorModel, gear: float) -> list[str]:
    joint = arm.description.independent[index]
    unit, force = joint.unit, joint.effort_unit
    lines = [_line("sign", 1, "motor = sign * gear * q + zero"), _line("zero", 0.0)]
    if gear != 1:
        lines.append(_line("gear", gear, "rad/m; a guess, so measure it"))
    if motor.effort is not None:
        source = "ahead of the gears' friction" if motor.load_friction else "from the motor table"
        lines.append(_line("effort", motor.effort * gear * (1 + motor.load_friction), f"{force}, {source}"))
    else:
        source = (
            "the URDF"
            if written_efforts(arm.model, arm.joints)[index]
            else "what the model needs; put the motor's limit here"
        )
        lines.append(_line("effort", arm.limits.effort[index], f"{force}, from {source}"))
    speed = float(arm.limits.velocity[index])
    if motor.speed is not None:
        most = _USABLE_SPEED * motor.speed / gear
        speed = min(speed, most) if credible_velocity(joint.velocity) else most
    written = arm.model.drives
    lines += [
        _line("velocity", speed, f"{unit}/s"),
        _line(
            "rotor_inertia",
            motor.rotor_inertia * gear**2,
            "this and the friction are first guesses for `identify`",
        ),
        _line("coulomb", (motor.effort is None and written.coulomb[index]) or motor.coulomb * gear, force),
        _line(
            "viscous",
            (motor.effort is None and written.viscous[index]) or motor.viscous * gear**2,
            f"{force} s/{unit}",
        ),
    ]
    if motor.load_friction:
        lines.append(_line("load_friction", motor.load_friction, "more friction, as a share of the load"))
    return lines + _servo_lines(motor, gear)


def _servo_lines(motor: MotorModel, gear: float) -> list[str]:
    lines, torque = [], gear * (1 + motor.load_friction)
    if motor.stall_torque and motor.no_load_speed:
        lines += [
            _line("stall_torque", motor.stall_torque * torque, "the ends of the motor's torque-speed line"),
            _line("no_load_speed", motor.no_load_speed / gear),
        ]
    if motor.stiffness is None:
        return lines
    by_position = motor.position_only or motor.rough_torque
    other = 'or "torque", which this servo only approximates' if by_position else 'or "position"'
    other = "this servo has no torque mode" if motor.position_only else other
    held = f", at P = {motor.p_gain} and {motor.volts:g} V" if motor.p_gain else ""
    lines += [
        _line("mode", "position" if by_position else "torque", other),
        _line("servo_stiffness", motor.stiffness * gear * torque, f"of the servo's own position loop{held}"),
        _line("servo_damping", (motor.damping or 0.0) * gear**2),
    ]
    optional = {
        "servo_derivative": motor.derivative * gear * torque,
        "servo_speed": motor.ramp_speed / gear,
        "servo_acceleration": motor.ramp_acceleration / gear,
    }
    return lines + [_line(key, value) for key, value in optional.items() if value]


def _line(key: str, value: object, comment: str = "") -> str:
    rounded = significant(value, 4) if isinstance(value, float) else value
    text = tomlkit.dumps({key: rounded}).strip()
    return f"{text + ' ':<{_COMMENT_COLUMN}}# {comment}" if comment else text
