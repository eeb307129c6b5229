"""A log that has been read, whatever its format."""

from dataclasses import dataclass
from pathlib import Path

from armbridge.config.arm import Arm
from armbridge.logs.ticks import Event
from armbridge_controllers.arrays import Array
from armbridge_controllers.estimation.recording import Recording


@dataclass(frozen=True, eq=False)
class Timing:
    """The loop's own columns (N,), for the rows of the recording. `t` is the time of the tick."""

    t: Array
    late: Array
    bus_errors: Array
    phase: Array


@dataclass(frozen=True, eq=False)
class Log:
    """`request` (N, n) is the torque asked for, before the guard.

    Only our own logs have `timing`; they and the tables exported from them have `phase` (N,). Ours also
    have the arm that was `recorded`, whose signs and zeros the positions keep whatever `arm` is. The
    frames of a simulated `world` are kept apart from the other `events`.
    """

    arm: Arm
    recording: Recording
    events: tuple[Event, ...] = ()
    timing: Timing | None = None
    request: Array | None = None
    path: Path | None = None
    phase: Array | None = None
    recorded: Arm | None = None
    world: tuple[Event, ...] = ()
