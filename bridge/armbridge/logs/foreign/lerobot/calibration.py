"""LeRobot's calibration files.

Ranges are in the counts that the servos give, since LeRobot stores its homing offsets in them.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from armbridge.config.validation import validate
from armbridge.logs.foreign.lerobot.info import read_json
from armbridge_protocol.feetech.table import CENTRE_COUNTS, COUNTS_PER_TURN, RAD_PER_COUNT
from armbridge_urdf.errors import InputError

Counts = Annotated[int, Field(ge=-(2**20), le=2**20)]


class LeRobotMotor(BaseModel):
    id: Annotated[int, Field(ge=0, le=253)]
    range_min: Counts
    range_max: Counts
    drive_mode: Annotated[int, Field(ge=0, le=1)] = 0

    @property
    def counts(self) -> int:
        return self.range_max - self.range_min

    @property
    def travel(self) -> tuple[float, float] | None:
        """In rad at the motor. None if it is the whole turn, which LeRobot writes without measuring."""
        if (self.range_min, self.range_max) == (0, COUNTS_PER_TURN - 1):
            return None
        low, high = self.range_min - CENTRE_COUNTS, self.range_max - CENTRE_COUNTS
        return low * RAD_PER_COUNT, high * RAD_PER_COUNT


@dataclass(frozen=True)
class Calibration:
    """`motors` is in order of id. It is empty for the older format, which has neither ids nor ranges."""

    path: Path
    motors: dict[str, LeRobotMotor]
    older: bool = False


def read_calibration(path: Path) -> Calibration:
    entries = read_json(path)
    if isinstance(entries, dict) and entries.keys() >= {"motor_names", "homing_offset"}:
        return Calibration(path, {}, older=True)
    if not (isinstance(entries, dict) and entries and all(isinstance(x, dict) for x in entries.values())):
        raise InputError(
            f"{path}: is not a LeRobot calibration file, which gives each motor an id, a range_min and a "
            "range_max; make one with `lerobot-calibrate`"
        )
    motors = {name: validate(LeRobotMotor, entry, f"{path}: {name}") for name, entry in entries.items()}
    for name, motor in motors.items():
        if motor.counts <= 0:
            raise InputError(
                f"{path}: {name}: range_min = {motor.range_min} is not below range_max = {motor.range_max}; "
                "calibrate that motor in LeRobot again"
            )
    return Calibration(path, dict(sorted(motors.items(), key=lambda item: item[1].id)))
