"""What a log or a run holds, in a few figures."""

from dataclasses import dataclass, field

import numpy as np

from armbridge.config.arm import Arm
from armbridge.logs.log import Log
from armbridge.logs.samples import Gatherer
from armbridge.logs.ticks import Event, Phase, Ticks
from armbridge_controllers.arrays import Array

_ROWS_AT_ONCE = 500


@dataclass(eq=False)
class Summary:
    """The arrays are (n,), and NaN for what was not measured.

    `tracking` is the largest distance from the target while a controller ran. `skipped` is how many seconds
    of the log lie before the `first` sample taken in.
    """

    arm: Arm
    skipped: float = 0.0
    first: float | None = None
    seconds: float = 0.0
    samples: int = 0
    events: list[Event] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        blank: Array = np.full(len(self.arm.joint_names), np.nan)
        self.last = self.lowest = self.highest = self.peak_effort = self.tracking = blank

    def time_of(self, event: Event) -> float:
        """From the log's first sample, as `--from` counts."""
        return max(event.t - (self.first or 0.0) + self.skipped, 0.0)

    def add(self, log: Log) -> None:
        """Takes in the next piece."""
        recording = log.recording
        self.first = float(recording.t[0]) if self.first is None else self.first
        self.seconds = float(recording.t[-1]) - self.first
        self.samples += len(recording.t)
        q = log.q
        self.last = q[-1]
        self.lowest, self.highest = -_largest(-self.lowest, -q), _largest(self.highest, q)
        if recording.effort is not None:
            self.peak_effort = _largest(self.peak_effort, np.abs(recording.effort))
        if recording.target is not None:
            rows = slice(None) if log.phase is None else log.phase == Phase.RUN
            self.tracking = _largest(self.tracking, np.abs(recording.target - q)[rows])
        self.events += log.events
        self.notes += [note for note in recording.notes if note not in self.notes]


class Summariser:
    """A Sink whose `summary` is complete once it is closed."""

    def __init__(self, arm: Arm) -> None:
        self.summary = Summary(arm)
        self._gatherer = Gatherer(arm)

    def add_ticks(self, ticks: Ticks) -> None:
        # The newest ticks always stay behind, so that the last events have a piece to go with.
        if self._gatherer.rows > _ROWS_AT_ONCE:
            self.close()
        self._gatherer.add_ticks(ticks)

    def add_event(self, event: Event) -> None:
        self._gatherer.add_event(event)

    def close(self) -> None:
        if self._gatherer.rows:
            self.summary.add(self._gatherer.take())


def _largest(so_far: Array, rows: Array) -> Array:
    """Per column, passing over NaN."""
    largest: Array = np.fmax(so_far, np.fmax.reduce(rows, initial=np.nan))
    return largest
