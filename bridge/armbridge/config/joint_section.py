"""A joint's table in the arm file, and its twin under `[plant]` and `[emulator]`."""

from typing import Annotated, Literal

from pydantic import Field

from armbridge.config.drive_section import DriveSection
from armbridge.config.limits_section import LimitsSection
from armbridge.config.section import NonNegative, Positive, Section


class WiringSection(DriveSection):
    """`motor = sign * gear * q + sum(coupling[other] * q[other]) + zero`, at the servo's output shaft."""

    sign: Literal[1, -1] = 1
    gear: Positive = 1.0
    zero: float = 0.0
    coupling: dict[str, float] = {}


class ServoSection(Section):
    """A position servo's own loop. The stiffness is that at the motor table's P gain and voltage.

    A speed or an acceleration of 0 is no limit, as in the servos' own registers.
    """

    servo_stiffness: Positive | None = None
    servo_damping: NonNegative | None = None
    servo_derivative: NonNegative = 0.0
    servo_speed: NonNegative = 0.0
    servo_acceleration: NonNegative = 0.0
    servo_play: NonNegative = 0.0
    supply_voltage: Positive | None = None


class JointSection(WiringSection, ServoSection, LimitsSection):
    locked: float | None = None
    mimic: str | None = None
    mimic_ratio: float = 1.0

    bus: str | None = None
    id: Annotated[int, Field(ge=0)] | None = None
    reply_id: Annotated[int, Field(ge=0)] | None = None
    shadow_id: Annotated[int, Field(ge=0)] | None = None
    motor: str | None = None
    mode: Literal["torque", "position"] | None = None
    calibrated: bool = False
    servo_p: Annotated[int, Field(gt=0)] | None = None

    kp: NonNegative | None = None
    ki: NonNegative | None = None
    kd: NonNegative | None = None


class UnmodelledSection(Section):
    """What a simulated joint may have and a model has not. The noises are standard deviations."""

    backlash: NonNegative = 0.0
    encoder_step: NonNegative = 0.0
    position_noise: NonNegative = 0.0
    velocity_noise: NonNegative = 0.0
    effort_noise: NonNegative = 0.0


class PlantJointSection(WiringSection, ServoSection, UnmodelledSection):
    pass
