"""What the loop needs of any arm, simulated or real. Everything here is in joint space."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.control.gains import IDEAL_DRIVE

StopMode = Literal["hold", "damp", "release"]


@dataclass(frozen=True, eq=False)
class Modes:
    """What the drives can do, per joint (n,).

    A `position_only` joint takes a goal for its own loop and nothing else. The others take a torque
    and close a PD loop themselves up to `max_kp` and `max_kd`, which may be 0; the loop turns what is
    beyond that into torque. `unaided` lists the stop modes that last once the host has gone. `reach`
    (2, n) is the least and greatest goal, for servos that take less than a joint's limits may allow. Above
    `shutdown_temperature`, if it is known, a servo turns itself off.
    """

    position_only: Mask
    max_kp: Array
    max_kd: Array
    unaided: frozenset[StopMode]
    reach: Array | None = None
    shutdown_temperature: Array | None = None

    @property
    def drive_damping(self) -> Array:
        """The most damping that each drive applies for a controller: a state's `max_kd`."""
        return np.asarray(np.minimum(np.where(self.position_only, 0.0, self.max_kd), IDEAL_DRIVE))


@dataclass
class BusHealth:
    """Running counts of what went wrong on the wire and was survived."""

    corrupt: int = 0
    timeouts: int = 0
    retries: int = 0
    dropped: int = 0

    @property
    def errors(self) -> int:
        return self.corrupt + self.timeouts + self.dropped


class WorldPort(Protocol):
    """The world of a simulated or emulated arm, which is its backend's `world`. See `sim/world.py`."""

    def call(self, method: str, *arguments: Any) -> Any: ...

    def frame(self) -> dict[str, Any] | None:
        """What there is to show, or None if that is not known yet. It never waits."""


class Backend(Protocol):
    """An arm. Making one powers nothing. Calls come from one thread at a time."""

    @property
    def is_simulation(self) -> bool:
        """Whether it has no bus, no watchdog and nowhere to rest, and waits for the loop's commands."""

    @property
    def modes(self) -> Modes: ...

    @property
    def health(self) -> BusHealth: ...

    @property
    def powered(self) -> bool:
        """Whether the motors carried the arm at the last read, as they may from an earlier program."""

    def enable(self, rate: float) -> None:
        """Power the motors without moving them or changing the torque that they give.

        Raises InputError or BusError, with nothing newly powered, if the arm is not calibrated or not
        where it can be, or if the bus cannot carry `rate` ticks a second.
        """

    def read(self, reading: Array) -> None:
        """Fill `reading` (6, n), whose rows are READING_ROWS, with NaN for what is not measured.

        A joint that did not answer keeps its last values and shows its age. Raises BusError if the port
        is lost. While enabled, raises ServoFault, after filling `reading`, the first time that a servo shows
        an error or is found with its torque off.
        """

    def write(self, command: Array) -> None:
        """Send a guarded command (5, n), whose rows are COMMAND_ROWS. Raises BusError."""

    def stop(self, stop_mode: StopMode) -> None:
        """Leave every motor that can be reached in this state, which `modes.unaided` lists.

        Where only the position-only joints can hold, "hold" leaves those holding and releases the rest.

        Raises BusError, after trying them all, if one did not confirm it.
        """

    def close(self) -> None:
        """Let go of the port or the simulation, and change nothing on the arm."""
