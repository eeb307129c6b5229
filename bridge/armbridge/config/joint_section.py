"""A joint's table in the arm file, and its twin under `[emulator]`."""

from typing import Annotated, Literal

from pydantic import Field

from armbridge.config.drive_section import DriveSection
from armbridge.config.limits_section import LimitsSection
from armbridge.config.section import NonNegative, Positive


class WiringSection(DriveSection):
    """`motor = sign * gear * q + sum(coupling[other] * q[other]) + zero`, at the servo's output shaft."""

    sign: Literal[1, -1] = 1
    gear: Positive = 1.0
    zero: float = 0.0
    coupling: dict[str, float] = {}


class JointSection(WiringSection, LimitsSection):
    locked: float | None = None

    id: Annotated[int, Field(ge=0)] | None = None
    reply_id: Annotated[int, Field(ge=0)] | None = None
    motor: str | None = None
    mode: Literal["torque", "position"] | None = None
    calibrated: bool = False
    servo_stiffness: Positive | None = None
    servo_damping: NonNegative | None = None

    kp: NonNegative | None = None
    ki: NonNegative | None = None
    kd: NonNegative | None = None


class EmulatedJointSection(WiringSection):
    backlash: NonNegative = 0.0
