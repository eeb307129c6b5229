"""The keys of a joint's table that bound its motion."""

from typing import Self

from pydantic import model_validator

from armbridge.config.section import Positive, Section


class LimitsSection(Section):
    """`stall_torque` and `no_load_speed` are the ends of the motor's torque-speed line, at the joint."""

    lower: float | None = None
    upper: float | None = None
    velocity: Positive | None = None
    acceleration: Positive | None = None
    jerk: Positive | None = None
    effort: Positive | None = None
    gripper: bool = False
    grip_effort: Positive | None = None
    effort_rate: Positive | None = None
    tracking: Positive | None = None
    residual: Positive | None = None
    stall_torque: Positive | None = None
    no_load_speed: Positive | None = None

    @model_validator(mode="after")
    def _only_a_gripper_grips(self) -> Self:
        if self.grip_effort is not None and not self.gripper:
            raise ValueError("grip_effort bounds a gripper's force; add gripper = true")
        return self
