"""The `[import]` table: how to read logs that another program wrote. `docs/logs.md` explains each key."""

from typing import Literal

from armbridge.config.section import Positive, Section


class SignalsSection(Section):
    """Keys for all joints, which a joint's own table overrides.

    `name` is what the log calls a joint. It and a column's name may hold `{joint}`, `{n}`
    (the joint's number from 1) or `{i}` (from 0).
    """

    name: str | None = None
    position: str | None = None
    velocity: str | None = None
    effort: str | None = None
    command: str | None = None
    target: str | None = None

    position_unit: Literal["rad", "deg", "rev", "counts", "m", "mm"] | None = None
    velocity_unit: Literal["rad/s", "deg/s", "rev/s", "rpm", "counts/s", "m/s", "mm/s"] | None = None
    effort_unit: Literal["Nm", "mNm", "N", "A", "mA"] | None = None
    counts_per_turn: Positive | None = None
    torque_constant: Positive | None = None
    effort_sign: Literal[1, -1] | None = None
    command_sign: Literal[1, -1] | None = None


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
    joints: dict[str, ImportedJointSection] = {}
