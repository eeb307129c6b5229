"""The `[import]` table: how to read logs that another program wrote. `docs/logs.md` explains each key."""

import re
from dataclasses import fields, replace
from typing import Annotated, Literal

from pydantic import Field, field_validator

from armbridge.config.dc_motors import DC_MOTORS, DcMotor, dc_motor_name
from armbridge.config.quantities import quantity
from armbridge.config.section import Positive, Section

INCH = 0.0254  # m
AngularSpeed = Literal["rad/s", "deg/s", "rev/s", "rpm", "counts/s", "motor_rev/s", "motor_rpm"]


class SignalsSection(Section):
    """Keys for all joints, which a joint's own table overrides.

    `name` is what the log calls a joint. It and a column's name may hold `{joint}`, `{n}`
    (the joint's number from 1) or `{i}` (from 0), and `{n+1}` and the like.
    """

    name: str | None = None
    position: str | None = None
    velocity: str | None = None
    effort: str | None = None
    command: str | None = None
    target: str | None = None

    position_unit: (
        Literal["rad", "deg", "rev", "counts", "motor_rev", "m", "mm", "cm", "in", "ft", "percent"] | None
    ) = None
    velocity_unit: Literal[AngularSpeed, "m/s", "mm/s", "cm/s", "in/s", "ft/s"] | None = None
    effort_unit: Literal["Nm", "mNm", "N", "A", "mA", "V"] | None = None
    counts_per_turn: Positive | None = None
    torque_constant: Positive | None = None
    effort_sign: Literal[1, -1] | None = None
    command_sign: Literal[1, -1] | None = None

    motor: str | None = None
    motors: Annotated[int, Field(ge=1, le=100)] | None = None
    gearing: Positive | None = None
    drum_radius: Positive | None = None
    resistance: Positive | None = None
    speed_constant: Positive | None = None

    @property
    def dc_motor(self) -> DcMotor | None:
        """The named motor, with any constants that are given in place of its own."""
        given = {each.name: value for each in fields(DcMotor) if (value := getattr(self, each.name))}
        if self.motor:
            return replace(DC_MOTORS[self.motor], **given)
        if self.torque_constant and self.resistance:
            return DcMotor(**{"speed_constant": 1 / self.torque_constant, **given})
        return None

    @field_validator("motor")
    @classmethod
    def _check_motor(cls, name: str | None) -> str | None:
        return name and dc_motor_name(name)

    @field_validator("gearing", mode="before")
    @classmethod
    def _read_ratio(cls, gearing: object) -> object:
        """A gearbox is sold as `12:1`."""
        ratio = re.fullmatch(r"(\d+\.?\d*) *[:/] *(\d+\.?\d*)", str(gearing))
        return float(ratio[1]) / float(ratio[2]) if ratio and float(ratio[2]) else gearing

    @field_validator("drum_radius", mode="before")
    @classmethod
    def _read_length(cls, radius: object) -> object:
        inches = re.fullmatch(r"(\d*\.?\d+) *in", str(radius))
        return float(inches[1]) * INCH if inches else quantity(radius, "m") or radius


class ImportedJointSection(SignalsSection):
    """Last of all, `q = sign * logged + offset`, in SI units."""

    sign: Literal[1, -1] = 1
    offset: float = 0.0


class ImportSection(SignalsSection):
    topic: str | None = None
    time: str | None = None
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    period: Positive | None = None
    decimal: Literal[".", ","] | None = None
    effort_file: str | None = None
    motor_side: bool = False
    episode: int | str | list[int] | None = None
    calibration: str | None = None
    zero_pose: Literal["urdf", "middle", "extended"] | None = None
    joints: dict[str, ImportedJointSection] = {}

    @property
    def episode_spans(self) -> list[tuple[int, int]] | None:
        """The first and last of each run of episodes that is chosen. None for all."""
        return None if self.episode is None else _spans(self.episode)

    @field_validator("episode")
    @classmethod
    def _check_episode(cls, episode: int | str | list[int] | None) -> int | str | list[int] | None:
        """An empty one chooses all, so that `--map episode=` undoes an arm file's choice."""
        return episode if episode not in (None, "") and _spans(episode) else None


def _spans(episode: object) -> list[tuple[int, int]]:
    spans = []
    for part in str(episode).strip("[]").split(","):
        match = re.fullmatch(r"\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?", part)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise ValueError("it should be an episode's number from 0, or several, such as 0,2,5-9")
        spans.append((int(match[1]), int(match[2] or match[1])))
    return spans
