"""What every motion offers, and the limits that motions keep to."""

from dataclasses import dataclass
from math import inf
from typing import Protocol

from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Target


@dataclass(frozen=True, eq=False)
class Limits:
    """Per joint, (n,), SI. `lower` and `upper` are infinite for a joint that turns for ever.

    Only plans keep to the last three, which are infinite where they are not known. A motor's supply bounds
    its torque and speed together: `|torque / stall_torque + speed / no_load_speed| <= 1`.
    """

    lower: Array
    upper: Array
    velocity: Array
    acceleration: Array
    effort: Array
    jerk: Array | float = inf
    stall_torque: Array | float = inf
    no_load_speed: Array | float = inf


class Motion(Protocol):
    """A target for each time from 0. Past `duration` it stays at rest at its end."""

    @property
    def duration(self) -> float: ...

    def sample(self, t: float) -> Target: ...
