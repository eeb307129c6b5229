"""The `[import]` table: how to read logs that another program wrote. `docs/logs.md` explains each key."""

import re
from typing import Literal

from pydantic import field_validator

from armbridge.config.section import Positive, Section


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

    position_unit: Literal["rad", "deg", "rev", "counts", "m", "mm", "percent"] | None = None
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
