"""The keys of a joint's table that bound its motion."""

from armbridge.config.section import Positive, Section


class LimitsSection(Section):
    """`stall_torque` and `no_load_speed` are the ends of the motor's torque-speed line, at the joint."""

    lower: float | None = None
    upper: float | None = None
    velocity: Positive | None = None
    acceleration: Positive | None = None
    jerk: Positive | None = None
    effort: Positive | None = None
    effort_rate: Positive | None = None
    tracking: Positive | None = None
    residual: Positive | None = None
    stall_torque: Positive | None = None
    no_load_speed: Positive | None = None
