"""What every motion offers, and the limits that motions keep to."""

from dataclasses import dataclass
from typing import Protocol

from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Target


@dataclass(frozen=True, eq=False)
class Limits:
    """Per joint, (n,), SI. `lower` and `upper` are infinite for a joint that turns for ever."""

    lower: Array
    upper: Array
    velocity: Array
    acceleration: Array
    effort: Array


class Motion(Protocol):
    """A target for each time from 0. Past `duration` it stays at rest at its end."""

    @property
    def duration(self) -> float: ...

    def sample(self, t: float) -> Target: ...
