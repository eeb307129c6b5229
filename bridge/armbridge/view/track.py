"""What the mirror shows: measured poses, and where the model said they would be a horizon earlier."""

from bisect import bisect_right
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np

from armbridge.config.arm import Arm
from armbridge.hardware.loops import servos_of
from armbridge.logs.log import Log
from armbridge.logs.ticks import Event, Ticks
from armbridge.view import readings
from armbridge.view.live import LiveComparison
from armbridge_controllers.arrays import Array
from armbridge_controllers.estimation.prediction import predict
from armbridge_urdf.errors import InputError

HORIZON = 0.1
TRAIL_SECONDS = 4.0

_FINEST_STEP = 0.01
_SAME_TICK = 0.01  # s: a pose is dated by its samples, and an event by the end of their tick
_time = attrgetter("t")


@dataclass(frozen=True, eq=False)
class Track:
    """Poses (N, n) at times (N,). A row of `predicted` is NaN where there is no prediction.

    `world` holds the events of that kind, in order. A part of a track has the last one before it too.
    `readings` are for the page, and are described in their own module.
    """

    t: Array
    q: Array
    predicted: Array
    world: tuple[Event, ...] = ()
    readings: dict[str, Array] = field(default_factory=dict)

    def __getitem__(self, rows: slice) -> "Track":
        t, frames = self.t[rows], self.world
        first, last = (
            (bisect_right(frames, time + _SAME_TICK, key=_time) for time in t[[0, -1]]) if len(t) else (0, 0)
        )
        read = {name: values[rows] for name, values in self.readings.items()}
        return Track(t, self.q[rows], self.predicted[rows], frames[max(first - 1, 0) : last], read)

    def __add__(self, later: "Track") -> "Track":
        if not len(self.t):
            return later
        pairs = (self.t, later.t), (self.q, later.q), (self.predicted, later.predicted)
        t, q, predicted = map(np.concatenate, pairs)
        read = {
            name: np.concatenate([values, later.readings[name]]) for name, values in self.readings.items()
        }
        return Track(t, q, predicted, self.world + later.world, read)

    @property
    def frame(self) -> Event | None:
        """The newest `world` event."""
        return self.world[-1] if self.world else None

    def trail(self, t: float, seconds: float = TRAIL_SECONDS) -> "Track":
        """The last `seconds` up to `t`, and at least one row."""
        first, last = np.searchsorted(self.t, [t - seconds, t + 1e-9])
        return self[min(first, max(last - 1, 0)) : max(last, 1)]


def track_of(log: Log) -> Track:
    """The log, thinned to what an eye can follow, with the predictions that `compare` scores."""
    recording = log.recording
    rows = np.unique(np.floor(recording.t / _FINEST_STEP + 1e-6), return_index=True)[1]
    t, q = recording.t[rows], recording.q[rows]
    try:
        prediction = predict(log.arm.model, recording, horizon=HORIZON, servos=servos_of(log.arm))
    except InputError:
        # An arm with no mass, or a log too short to filter, can still be looked at.
        return Track(t, q, np.full(q.shape, np.nan), log.world)
    known = prediction.scored.any(axis=1)
    if not known.any():
        return Track(t, q, np.full(q.shape, np.nan), log.world)
    ends, errors = prediction.t[known], np.nan_to_num(prediction.error[known])
    predicted = q - np.column_stack([np.interp(t, ends, error) for error in errors.T])
    spans = np.diff(ends, prepend=-np.inf, append=np.inf)[np.searchsorted(ends, t)]
    predicted[spans > 2 * HORIZON] = np.nan
    return Track(t, q, predicted, log.world)


class LiveTrack:
    """Makes a track from the loop's ticks as they come."""

    def __init__(self, arm: Arm) -> None:
        self._arm = arm
        self._ticks = Ticks.blank(0, len(arm.joint_names))
        # This also loads the kernels, or compiles them, before the first frame is due.
        self._span = HORIZON + LiveComparison(arm, horizon=HORIZON).lead_in

    def add_ticks(self, ticks: Ticks) -> Track:
        """One row, for the newest of them; or none, if they hold no position."""
        sound = ticks.rows[np.isfinite(ticks["q"]).all(axis=1)]
        if not len(sound):
            return Track(ticks["t"][:0], ticks["q"][:0], ticks["q"][:0])
        kept = Ticks(np.concatenate([self._ticks.rows, sound]))
        first = np.searchsorted(kept["t"], kept["t"][-1] - self._span + 1e-9) - 1
        self._ticks = Ticks(kept.rows[max(first, 0) :])
        # A comparison reports once a horizon. A new one, given just the last horizon, reports for now.
        comparison = LiveComparison(self._arm, horizon=HORIZON)
        comparison.add_ticks(self._ticks)
        q, latest, unknown = kept["q"][-1:], comparison.latest, np.full(self._arm.model.n, np.nan)
        torque, position = (latest.torque, latest.position) if latest else (unknown, unknown)
        return Track(kept["t"][-1:], q, q - position, (), readings.of_ticks(ticks, torque, self._arm.rate))

    def restart(self) -> None:
        """The ticks to come do not follow those before."""
        self._ticks = Ticks(self._ticks.rows[:0])
