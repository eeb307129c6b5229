"""What drove each joint during a recording, from the best signal that the recording has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.dynamics.servo import ACCELERATION, SPEED, Servos, setpoints
from armbridge_controllers.estimation.recording import DriveCommands, Recording

Source = Literal["drive", "command", "target", "effort"]


@dataclass(frozen=True, eq=False)
class Driving:
    """Each joint's source, None if it has none, and all of them as commands, NaN where there is none.

    `latency` is the usual time from a row's measurement to the sending of its command.
    """

    sources: tuple[Source | None, ...]
    commands: DriveCommands
    latency: float

    def by(self, *sources: Source | None) -> Mask:
        return np.array([each in sources for each in self.sources])


def logged(signal: Array | None, joints: int) -> Mask:
    """Which joints have any value in a signal (N, n)."""
    return np.zeros(joints, dtype=bool) if signal is None else np.asarray(np.isfinite(signal).any(axis=0))


def goal_driven(recording: Recording) -> Mask:
    """The joints that were sent only positions, as far as the recording shows."""
    n, drive = len(recording.joint_names), recording.drive
    targeted = logged(recording.target, n) & ~logged(recording.command, n)
    if drive is not None:
        sent = np.isfinite(drive.position + drive.kp)
        alone = (drive.kp > 0) & (drive.torque == 0) & (drive.velocity == 0)
        targeted = np.where(sent.any(axis=0), (alone | ~sent).all(axis=0), targeted)
    return np.asarray(targeted & recording.measured)


def judged_by_position(recording: Recording, servos: Servos) -> Mask:
    """The goal-driven joints that have no effort to judge them by.

    In our own logs a servo with a ramp has an effort only in `sim`, and is judged as the real one would be.
    """
    ramped = np.isfinite(servos.acceleration) & (recording.drive is not None)
    return goal_driven(recording) & (ramped | ~logged(recording.effort, len(ramped)))


def driving(recording: Recording, servos: Servos) -> Driving:
    """In order of preference: what the drives were sent, the torque sent, the target through the servo's
    own loop, and the measured effort."""
    n, drive = len(recording.joint_names), recording.drive
    available: dict[Source, Mask] = {
        "drive": logged(drive.torque + drive.kp if drive else None, n),
        "command": logged(recording.command, n),
        "target": logged(recording.target, n) & np.isfinite(servos.stiffness),
        "effort": logged(recording.effort, n),
    }
    sources = tuple(next((name for name, has in available.items() if has[j]), None) for j in range(n))
    t = drive.t if drive else recording.t
    t = np.maximum.accumulate(np.where(np.isfinite(t), t, recording.t))
    sent = [drive.position, drive.velocity, drive.kp, drive.kd, drive.torque] if drive else []
    if set(sources) != {"drive"}:
        sent = [each.copy() for each in sent] or list(np.zeros((5, *recording.q.shape)))
    for j, source in enumerate(sources):
        if source != "drive":
            for row, values in zip(sent, _as_command(recording, servos, source, j), strict=True):
                row[:, j] = values
    commands = through_loops(
        DriveCommands(t, *sent), recording.q, servos, goal_driven(recording), recording.breaks
    )
    return Driving(sources, commands, float(np.median(t - recording.t)))


def through_loops(
    sent: DriveCommands, q: Array, servos: Servos, joints: Mask, breaks: Sequence[int] = ()
) -> DriveCommands:
    """The plain PD commands that do what the position servos at `joints` make of their goals: the ramp,
    the D gain, and the play as it stood at the measured positions `q` (N, n).

    A ramp starts anew at each row of `breaks`.
    """
    ramped = np.isfinite(servos.speed) | np.isfinite(servos.acceleration)
    if not (joints := joints & (ramped | (servos.derivative > 0) | (servos.play > 0))).any():
        return sent
    position, velocity, kd = sent.position.copy(), sent.velocity.copy(), sent.kd.copy()
    for j in np.flatnonzero(joints):
        limits = servos.table()[[SPEED, ACCELERATION], j]
        pieces = zip(np.split(sent.t, breaks), np.split(position[:, j], breaks), strict=True)
        setpoint, rate = np.hstack([setpoints(t.copy(), goals.copy(), *limits) for t, goals in pieces])
        position[:, j] = setpoint - np.clip(setpoint - q[:, j], -servos.play[j] / 2, servos.play[j] / 2)
        kd[:, j] += servos.derivative[j]
        velocity[:, j] = rate * servos.derivative[j] / np.maximum(kd[:, j], 1e-12)
    return replace(sent, position=position, velocity=velocity, kd=kd)


def _as_command(
    recording: Recording, servos: Servos, source: Source | None, j: int
) -> tuple[Array | float, ...]:
    """Joint j's position, velocity, kp, kd and torque."""
    if source == "command" and recording.command is not None:
        return 0.0, 0.0, 0.0, 0.0, recording.command[:, j]
    if source == "target" and recording.target is not None:
        return recording.target[:, j], 0.0, servos.stiffness[j], np.nan_to_num(servos.damping[j]), 0.0
    if source == "effort" and recording.effort is not None:
        # An effort is a sample and not a command that holds, so each step gets the mean of its ends.
        effort = recording.effort[:, j]
        return 0.0, 0.0, 0.0, 0.0, (effort + np.append(effort[1:], effort[-1])) / 2
    return 0.0, 0.0, 0.0, 0.0, np.nan
