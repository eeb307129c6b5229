"""The mean effort of drives that close their own loops on commands that are held for a tick.

While a goal is held, `kp (goal - q) + kd (speed - qd)` runs down as the joint moves, and it jumps back
with the next goal. The arm feels the mean of that sawtooth, but a log reads it at the same point of
every tooth. Read at the end, it is low by `(kp qd + kd qdd) period / 2`, which would be fitted as less
viscous friction and less rotor inertia.
"""

from collections.abc import Sequence
from math import ceil

import numpy as np

from armbridge_controllers.arrays import Array, Indices
from armbridge_controllers.dynamics.servo import Servos
from armbridge_controllers.estimation.balance import HOLD_TIMING
from armbridge_controllers.estimation.recording import DriveCommands, Recording

_LONGEST_DELAY = 0.1  # s back within which the command in force is looked for
_MOST_ROWS_COMPARED = 2000
_LAG_MARGIN = 1.5  # times the fitted lag by which the timing of a hold may be out


def mean_efforts(recording: Recording, servos: Servos) -> Array | None:
    """(N, n): the measured efforts, less the sawtooth wherever a drive had gains."""
    effort, drive = recording.effort, recording.drive
    if effort is None or drive is None or len(recording.t) < 3:
        return effort
    looped = ((drive.kp > 0) | (drive.kd > 0)) & np.isfinite(effort)
    if not looped.any():
        return effort
    holds = _Holds(recording, drive)
    in_force, delay = holds.explaining(np.where(looped, effort, np.nan), servos.delay)
    mean, read = (np.clip(x, -servos.limit, servos.limit) for x in (holds.mean(delay), holds.at(in_force)))
    return np.where(looped, effort + np.nan_to_num(mean - read), effort)


def mean_commands(recording: Recording, servos: Servos) -> Array | None:
    """(N, n): the mean torque asked of each drive, its loop's included, for a log with no effort."""
    if recording.drive is None or len(recording.t) < 3:
        return recording.command
    return np.clip(_Holds(recording, recording.drive).mean(servos.delay), -servos.limit, servos.limit)


class Loops:
    """The mean gains of the drives' own loops while they move, which turn errors of time into torque."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        gains, self._seconds = np.zeros((2, len(recordings[0].joint_names))), 0.0
        for recording in recordings:
            if (drive := recording.drive) is not None:
                # A hold before or after the motion leaves no error, however stiff it is.
                motion = np.gradient(recording.q, recording.t, axis=0) ** 2 + 1e-12
                motion = np.minimum(motion, np.percentile(motion, 99, axis=0))
                share = motion / motion.sum(axis=0) / len(recordings)
                gains += np.sum(np.nan_to_num([drive.kp, drive.kd]) * share, axis=1)
                self._seconds = max(
                    self._seconds, HOLD_TIMING * float(np.percentile(np.diff(recording.t), 90))
                )
        self._gains: dict[str, Array] = {"viscous": gains[0], "rotor_inertia": gains[1]}

    def doubt(self, name: str, lag: float) -> Array | float:
        """The error (n,) that they can leave in this field of `Drives`, however long the logs.

        A delay that nobody knew of shifts the corrected efforts, so their fitted `lag` is a sign of it.
        """
        return self._gains[name] * (self._seconds + _LAG_MARGIN * abs(lag)) if name in self._gains else 0.0


class _Holds:
    """Each command as the coefficients (N, 3, n) of a torque that is linear in (1, q, qd)."""

    def __init__(self, recording: Recording, drive: DriveCommands) -> None:
        self._t, self._sent = recording.t, np.maximum.accumulate(drive.t)
        constant = drive.torque + drive.kp * drive.position + drive.kd * drive.velocity
        self._commands = np.stack([constant, -drive.kp, -drive.kd], axis=1)
        speed = np.gradient(recording.q, recording.t, axis=0)
        self._states = np.stack([np.ones_like(speed), recording.q, speed], axis=1)

    def at(self, commands: Indices, rows: slice = slice(None)) -> Array:
        """The torque of these commands, one for each of the rows, at that row's state."""
        return np.asarray(np.sum(self._commands[commands.clip(0)[rows]] * self._states[rows], axis=1))

    def mean(self, delay: float) -> Array:
        """(N, n): the torque of the mean command from halfway to the row before to halfway to the next."""
        t, sent, commands = self._t - delay, self._sent, np.nan_to_num(self._commands)
        edges = np.concatenate([t[:1], (t[1:] + t[:-1]) / 2, t[-1:]])
        last = (np.searchsorted(sent, edges) - 1).clip(0)
        areas = np.cumsum(np.diff(sent, append=sent[-1])[:, None, None] * commands, axis=0)
        rest = np.append(sent[1:], sent[-1])[last] - edges
        areas = np.diff(areas[last] - rest[:, None, None] * commands[last], axis=0)
        torque = np.sum(areas * self._states, axis=1) / np.diff(edges)[:, None]
        return np.where(np.isfinite(self.at(last[:-1]) + self.at(last[1:])), torque, np.nan)

    def explaining(self, effort: Array, delay: float) -> tuple[Indices, float]:
        """The command in force at each row, and the delay nearest to `delay` that agrees with that.

        A drive that answers a command with its state is read just as one hold gives way to the next, so
        times alone cannot say which of the two it reported. Its effort can.
        """
        period = float(np.median(np.diff(self._t)))
        newest = np.searchsorted(self._sent, self._t) - 1
        rows = slice(None, None, ceil(len(newest) / _MOST_ROWS_COMPARED))

        def misfit(back: int) -> float:
            errors = np.abs(self.at(newest - back, rows) - effort[rows])
            return float(np.mean(errors[known])) if (known := np.isfinite(errors)).any() else np.inf

        in_force = newest - min(range(1 + ceil(_LONGEST_DELAY / period)), key=misfit)
        age = float(np.median(self._t - self._sent[in_force.clip(0)]))
        return in_force, float(np.clip(delay, age - period, age))
