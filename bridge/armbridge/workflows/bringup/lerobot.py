"""Ids and ranges from a LeRobot calibration file.

Its ranges are in the counts that the servos give, since LeRobot stores its homing offsets in them.
"""

import json
import logging
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from armbridge.config.arm import Arm
from armbridge.config.validation import MOST_BYTES, validate
from armbridge_protocol.feetech.table import CENTRE_COUNTS, COUNTS_PER_TURN, RAD_PER_COUNT
from armbridge_urdf.errors import InputError
from armbridge_urdf.text import read_text

_log = logging.getLogger(__name__)

_DRIVERS = ("feetech", "dynamixel")  # both count 4096 to the turn, with zero at 2048

Counts = Annotated[int, Field(ge=-(2**20), le=2**20)]


class LeRobotMotor(BaseModel):
    id: Annotated[int, Field(ge=0, le=253)]
    range_min: Counts
    range_max: Counts

    @property
    def travel(self) -> tuple[float, float] | None:
        """In rad at the motor. None if it is the whole turn, which LeRobot writes without measuring."""
        if (self.range_min, self.range_max) == (0, COUNTS_PER_TURN - 1):
            return None
        low, high = self.range_min - CENTRE_COUNTS, self.range_max - CENTRE_COUNTS
        return low * RAD_PER_COUNT, high * RAD_PER_COUNT


def read_lerobot(path: Path, arm: Arm) -> dict[str, LeRobotMotor]:
    """Each driven joint's motor: by name, or where the names differ and the counts agree, in order."""
    if arm.file.bus.driver not in _DRIVERS:
        raise InputError(
            f"{arm.label}: bus.driver is {arm.file.bus.driver}, but --lerobot is for {' and '.join(_DRIVERS)}"
        )
    motors = _read_motors(path)
    if motors.keys() >= set(arm.joint_names):
        return {name: motors[name] for name in arm.joint_names}
    names = arm.source.joint_names
    if len(motors) != len(names):
        raise InputError(
            f"{path}: has the motors {', '.join(motors) or 'none'}, but the joints are {', '.join(names)}; "
            "rename its entries after the joints"
        )
    pairs = dict(zip(names, sorted(motors, key=lambda name: motors[name].id), strict=True))
    _log.warning(
        "paired in order of id: %s", ", ".join(f"{joint} = {motor}" for joint, motor in pairs.items())
    )
    return {name: motors[pairs[name]] for name in arm.joint_names}


def _read_motors(path: Path) -> dict[str, LeRobotMotor]:
    text = read_text(path, most_bytes=MOST_BYTES)
    try:
        entries = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid JSON ({error})") from error
    if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
        raise InputError(
            f"{path}: is not a LeRobot calibration file, which gives each motor an id, a range_min and a "
            "range_max; make one with `lerobot-calibrate`"
        )
    motors = {name: validate(LeRobotMotor, entry, f"{path}: {name}") for name, entry in entries.items()}
    for name, motor in motors.items():
        if motor.range_min >= motor.range_max:
            raise InputError(
                f"{path}: {name}: range_min = {motor.range_min} is not below range_max = {motor.range_max}; "
                "calibrate that motor in LeRobot again"
            )
    return motors
