"""Predicted against measured while the arm runs.

This shares the interpreter with a loop that may tick every millisecond, so it works once a horizon, in a
few array operations, and leaves filtering and diagnosis to `compare`.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from armbridge.config.arm import Arm
from armbridge.hardware.loops import position_only, servos_of
from armbridge.logs.samples import measured_times
from armbridge.logs.ticks import COMMAND_ROWS, Event, Phase, Ticks
from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.rollout import rollout
from armbridge_controllers.estimation.driving import through_loops
from armbridge_controllers.estimation.recording import DriveCommands
from armbridge_controllers.estimation.scores import STEP, Scores, Tally, check_horizon
from armbridge_urdf.errors import InputError

# A reading may be a couple of ticks old, and the commands sent since then act on it.
_AGED = 3
_RAMP_MEMORY = 0.2  # seconds in which a servo's ramp forgets how it started
_STILL = {"rad": 0.002, "m": 0.0004}  # a joint that moves less in a horizon is at rest


@dataclass(frozen=True, eq=False)
class Difference:
    """Over the horizon that ended at `t`: the mean torque residual and the position error at its end.

    Both are (n,), measured less predicted. The residual is NaN for a joint that measures no effort.
    """

    t: float
    torque: Array
    position: Array


class LiveComparison:
    """A Sink. `latest` is None while the motors are off, and any thread may read it."""

    def __init__(self, arm: Arm, *, horizon: float = 0.1) -> None:
        check_horizon(horizon)
        self._model, self._horizon, self._delay = arm.model, horizon, arm.file.delay
        self._servos, self._by_goals = servos_of(arm), position_only(arm)
        ramped = np.isfinite(self._servos.speed) | np.isfinite(self._servos.acceleration)
        # The commands sent this long before a horizon still act within it.
        self.lead_in = self._delay + (_RAMP_MEMORY if (ramped & self._by_goals).any() else 0.0)
        self._torque, self._position = Tally(self._model.n), Tally(self._model.n)
        self._least_move = np.array([_STILL[joint.unit] for joint in arm.description.independent])
        drives = arm.model.drives
        self._grip = (drives.coulomb + drives.joint_coulomb) / drives.torque_scale
        self._batches: list[Array] = []
        self._start: float | None = None
        self.latest: Difference | None = None
        # Kernels are loaded now, and not while the loop is running.
        rest = np.zeros((2, self._model.n))
        with suppress(InputError):  # an arm with no inertia can be watched, though not predicted
            rollout(self._model, arm.home, rest[0], STEP, rest)
        self._model.expected_effort(rest, rest, rest)
        through_loops(DriveCommands(np.arange(2.0), *[rest] * 5), rest, self._servos, self._by_goals)

    def summary(self) -> Scores:
        return Scores.of(self._horizon, self._torque, self._position)

    def add_ticks(self, ticks: Ticks) -> None:
        if not len(ticks):
            return
        if ticks["phase"].min() < Phase.HOLD:
            self._restart()
            return
        t = ticks["t"]
        self._batches.append(ticks.rows.copy())
        if self._start is None:
            self._start = float(t[0]) + self.lead_in
        while t[-1] >= self._start + self._horizon - 1e-9:
            kept = Ticks(np.concatenate(self._batches))
            first, last = np.searchsorted(kept["t"], [self._start - 1e-9, self._start + self._horizon - 1e-9])
            if first < last:
                self._compare(kept, int(first), int(last))
            self._start = float(kept["t"][last])
            self._batches = [
                kept.rows[max(0, int(np.searchsorted(kept["t"], self._start - self.lead_in)) - _AGED) :]
            ]

    def add_event(self, event: Event) -> None:
        if event.kind in ("backend", "gap", "stop"):
            self._restart()

    def close(self) -> None:
        self._batches = []

    def _restart(self) -> None:
        self._batches, self._start = [], None
        self.latest = None

    def _compare(self, kept: Ticks, first: int, last: int) -> None:
        ticks = Ticks(kept.rows[first : last + 1])
        t, q, qd = measured_times(ticks), ticks["q"], ticks["qd"]
        if not (np.diff(t) > 0).all():
            return
        steps = max(1, round((t[-1] - t[0]) / STEP))
        dt = float(t[-1] - t[0]) / steps
        times = t[0] - self._delay + (np.arange(steps) + 0.5) * dt
        sent = DriveCommands(kept["sent_at"], *(kept[f"sent_{name}"] for name in COMMAND_ROWS))
        sent = through_loops(sent, kept["q"], self._servos, self._by_goals)
        rows = (np.searchsorted(sent.t, times) - 1).clip(0)
        commands = {name: getattr(sent, name)[rows] for name in COMMAND_ROWS}
        try:
            predicted = rollout(self._model, q[0], qd[0], dt, **commands)[0][-1]
            # The speed that a joint reports at rest is noise, and must not switch its friction on.
            still = np.ptp(q, axis=0) < self._least_move
            expected = self._model.expected_effort(
                q[:-1], qd[:-1] * ~still, np.diff(qd, axis=0) / np.diff(t)[:, None]
            )
        except InputError:
            # A reading or a command was missing. The guard deals with that; here it only leaves a hole.
            return
        # Averaged over the horizon, the noisy differences of velocity cancel but for the two at its ends.
        torque = (ticks["effort"][1:] - expected).mean(axis=0)
        torque -= still * torque.clip(-self._grip, self._grip)  # at rest, friction is anywhere in its range
        self._torque.add(torque[None])
        self._position.add((q[-1] - predicted)[None])
        self.latest = Difference(float(t[-1]), torque, q[-1] - predicted)
