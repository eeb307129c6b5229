"""What shows in the signals themselves: a stop, or a clipped effort."""

from collections.abc import Iterator

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.servo import Servos
from armbridge_controllers.estimation.conditioning import Conditioned
from armbridge_controllers.estimation.diagnosis.clipping import clipped_level
from armbridge_controllers.estimation.diagnosis.finding import Finding
from armbridge_controllers.estimation.diagnosis.wording import (
    saturation_finding,
)
from armbridge_controllers.estimation.recording import DriveCommands, Recording
from armbridge_controllers.words import figure

# A torque must be clipped for this many seconds and rows, at this many of the steps that it is reported in.
_SHORTEST_CLIPPING, _FEWEST_ROWS, _FEWEST_STEPS = 0.1, 5, 12
# A torque is at its limit within the first share of it. One that passes it by the second was not held to it.
_AT_LIMIT, _PAST_LIMIT = 1e-4, 0.02


def stops(model: Model, signals: Conditioned) -> Iterator[Finding]:
    """An obstacle loads several joints at once. The one that strains most for its size is named."""
    if not signals.pressed.any():
        return
    excess = np.nan_to_num(signals.effort - model.expected_effort(signals.q, signals.qd, signals.qdd))
    strain = np.abs(excess) * signals.pressed / (np.median(np.abs(excess[signals.sound]), axis=0) + 1e-9)
    most = signals.pressed & (strain == strain.max(axis=1, keepdims=True))
    for j, joint in enumerate(model.description.independent):
        if most[:, j].sum() > signals.pressed[:, j].sum() / 2:
            rows = signals.pressed[:, j]
            position, effort = (float(np.median(each[rows, j])) for each in (signals.q, excess))
            start, seconds = float(signals.t[rows][0]), float(rows.sum() / signals.rate)
            message = (
                f"{joint.name} pressed on a stop or an obstacle at {figure(position)} {joint.unit}, with "
                f"about {figure(abs(effort))} {joint.effort_unit}, for {seconds:.1f} s from {start:.1f} s."
            )
            details = {"start": start, "seconds": seconds, "effort": effort}
            yield Finding("stop", joint.name, position, joint.unit, message, 1.0, details=details)


def clippings(
    model: Model, recording: Recording, servos: Servos, period: float, steps: Array
) -> Iterator[Finding]:
    """An effort that stays level while the command goes beyond it, or a torque that sits at its limit.

    `steps` (n,) are those in which the efforts are reported.
    """
    fewest = max(_FEWEST_ROWS, round(_SHORTEST_CLIPPING / period))
    absent = np.broadcast_to(np.nan, recording.q.shape)
    efforts, commands = (absent if each is None else each for each in (recording.effort, recording.command))
    in_force = _in_force(recording, recording.drive, servos.delay) if recording.drive else commands
    for j, joint in enumerate(model.description.independent):
        level = clipped_level(efforts[:, j], in_force[:, j], fewest)
        torque = commands[:, j] if np.isfinite(commands[:, j]).any() else efforts[:, j]
        fraction = np.abs(np.nan_to_num(torque)) / servos.limit[j]
        if level and level > _FEWEST_STEPS * steps[j]:
            yield saturation_finding(joint.name, level, joint.effort_unit, "delivered", 1.0)
        elif fraction.max() < 1 + _PAST_LIMIT and np.sum(np.abs(fraction - 1) < _AT_LIMIT) >= fewest:
            yield saturation_finding(joint.name, float(servos.limit[j]), joint.effort_unit, "limit", 1.0)


def _in_force(recording: Recording, sent: DriveCommands, delay: float) -> Array:
    """(N, n): what each drive's loop was asking for when each row was measured."""
    rows = (np.searchsorted(sent.t, recording.t - delay) - 1).clip(0)
    qd = np.gradient(recording.q, recording.t, axis=0) if recording.qd is None else recording.qd
    feedback = sent.kp[rows] * (sent.position[rows] - recording.q) + sent.kd[rows] * (
        sent.velocity[rows] - qd
    )
    return np.asarray(sent.torque[rows] + feedback)
