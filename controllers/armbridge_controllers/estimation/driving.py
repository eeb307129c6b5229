"""What drove each joint during a recording, from the best signal that the recording has."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.estimation.recording import DriveCommands, Recording

Source = Literal["drive", "command", "target", "effort"]


@dataclass(frozen=True, eq=False)
class Servos:
    """A position servo applies `stiffness (target - q) - damping qd`; both are (n,) and NaN if unknown.

    `limit` (n,) is the most effort that a joint may be asked for. Any command acts `delay` seconds after
    it is sent.
    """

    stiffness: Array
    damping: Array
    limit: Array
    delay: float = 0.0

    @classmethod
    def unknown(cls, joints: int) -> "Servos":
        return cls(np.full(joints, np.nan), np.full(joints, np.nan), np.full(joints, np.inf))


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
    return Driving(sources, DriveCommands(t, *sent), float(np.median(t - recording.t)))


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
