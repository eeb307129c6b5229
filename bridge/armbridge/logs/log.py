"""A log that has been read, whatever its format."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from armbridge.config.arm import Arm
from armbridge.logs.signals import Samples
from armbridge.logs.ticks import Event
from armbridge_controllers.arrays import Array
from armbridge_controllers.estimation.recording import Recording

if TYPE_CHECKING:
    from armbridge.logs.foreign.volts import Voltages


@dataclass(frozen=True, eq=False)
class Timing:
    """The loop's own columns (N,), for the rows of the recording. `t` is the time of the tick."""

    t: Array
    late: Array
    bus_errors: Array
    phase: Array


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """`request` (N, n) is the torque asked for, before the guard.

    Only our own logs have `timing`; they and the tables exported from them have `phase` (N,). Ours also
    have the arm that was `recorded`, whose signs and zeros the positions keep whatever `arm` is. The
    frames of a simulated `world` are kept apart from the other `events`. `recorded_by` names the program
    that made the log and `started` is when, if the file says. `samples` are the user's own signals, each at
    the times when it was recorded.
    """

    arm: Arm
    recording: Recording
    events: tuple[Event, ...] = ()
    timing: Timing | None = None
    request: Array | None = None
    path: Path | None = None
    phase: Array | None = None
    recorded: Arm | None = None
    recorded_by: str = ""
    started: datetime | None = None
    world: tuple[Event, ...] = ()
    samples: dict[str, Samples] = field(default_factory=dict)
    voltages: "Voltages | None" = None

    @property
    def joint_names(self) -> tuple[str, ...]:
        return self.recording.joint_names

    @property
    def t(self) -> Array:
        """(N,), in seconds, on the clock of the `events`."""
        return self.recording.t

    @property
    def q(self) -> Array:
        """(N, n), with NaN for a joint that was not logged. So are the signals below, or else None."""
        return np.where(self.recording.measured, self.recording.q, np.nan)

    @property
    def qd(self) -> Array | None:
        return self.recording.qd

    @property
    def effort(self) -> Array | None:
        return self.recording.effort

    @property
    def target(self) -> Array | None:
        return self.recording.target

    @property
    def command(self) -> Array | None:
        return self.recording.command

    @cached_property
    def signals(self) -> dict[str, Array]:
        """The user's own, by name, (N,) or (N, k): the last value by each row, and NaN before the first."""
        return {
            name: each.at(self.timing.t if self.timing else self.t) for name, each in self.samples.items()
        }

    def columns(self) -> dict[str, Array]:
        """Those (N,) that hold anything, named as in an exported table: for `pandas.DataFrame`."""
        signals = {"position": self.q, "velocity": self.qd, "effort": self.effort}
        signals |= {"command": self.command, "target": self.target}
        columns = {"time": self.t}
        for j, joint in enumerate(self.joint_names):
            for signal, values in signals.items():
                if values is not None and not np.isnan(values[:, j]).all():
                    columns[f"{joint}.{signal}"] = values[:, j]
        for name, values in self.signals.items():
            parts = (
                {name: values} if values.ndim == 1 else {f"{name}[{k}]": x for k, x in enumerate(values.T)}
            )
            columns |= {f"signals.{key}" if key in columns else key: part for key, part in parts.items()}
        return columns

    def part(self, rows: slice) -> "Log":
        """A view of the rows from `rows.start` to `rows.stop`, with all the events."""
        timing = self.timing and Timing(*(each[rows] for each in vars(self.timing).values()))
        request, phase = (None if each is None else each[rows] for each in (self.request, self.phase))
        part = replace(self, recording=self.recording.part(rows), timing=timing, request=request, phase=phase)
        return replace(part, voltages=self.voltages and self.voltages[rows])

    def __repr__(self) -> str:
        has = [
            x for x in ("q", "qd", "effort", "target", "command") if getattr(self.recording, x) is not None
        ]
        return (
            f"<Log {self.path.name if self.path else 'in memory'}: {self.t[-1] - self.t[0]:.3g} s, "
            f"{len(self.t):,} samples of {', '.join(has)} for {', '.join(self.joint_names)}>"
        )
