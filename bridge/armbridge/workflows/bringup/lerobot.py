"""Ids and ranges from a LeRobot calibration file."""

import logging
from pathlib import Path

from armbridge.config.arm import Arm
from armbridge.logs.foreign.lerobot.calibration import LeRobotMotor, read_calibration
from armbridge_urdf.errors import InputError

_log = logging.getLogger(__name__)

_DRIVERS = ("feetech", "dynamixel")  # both count 4096 to the turn, with zero at 2048


def read_lerobot(path: Path, arm: Arm) -> dict[str, LeRobotMotor]:
    """Each driven joint's motor: by name, or where the names differ and the counts agree, in order."""
    if other := next((bus.driver for bus in arm.buses if bus.driver not in _DRIVERS), None):
        raise InputError(f"{arm.label}: bus.driver is {other}, but --lerobot is for {' and '.join(_DRIVERS)}")
    calibration = read_calibration(path)
    if calibration.older:
        raise InputError(
            f"{path}: is in LeRobot's older format, which has no ids or ranges; make a new one with "
            "`lerobot-calibrate`, or leave out --lerobot"
        )
    motors = calibration.motors
    if motors.keys() >= set(arm.joint_names):
        return {name: motors[name] for name in arm.joint_names}
    names = arm.source.joint_names
    if len(motors) != len(names):
        raise InputError(
            f"{path}: has the motors {', '.join(motors) or 'none'}, but the joints are {', '.join(names)}; "
            "rename its entries after the joints"
        )
    pairs = dict(zip(names, motors, strict=True))
    _log.warning(
        "paired in order of id: %s", ", ".join(f"{joint} = {motor}" for joint, motor in pairs.items())
    )
    return {name: motors[pairs[name]] for name in arm.joint_names}
