"""Predicts a short way ahead, again and again from measured states, with the commands really sent.

Long open-loop predictions diverge from one encoder step, so they say nothing about the model.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.rollout import rollout
from armbridge_controllers.dynamics.servo import Servos
from armbridge_controllers.estimation.conditioning import Conditioned, condition
from armbridge_controllers.estimation.driving import Driving, Source, driving
from armbridge_controllers.estimation.recording import Recording
from armbridge_controllers.estimation.scores import STEP, check_horizon

_DENSEST_STARTS = 0.02  # s between two predictions
_MOST_OVERLAPPING_STEPS = 150_000
_STEPS_AT_ONCE = 30_000
_VELOCITY_AGREEMENT = 0.05  # RMS share within which a logged velocity must match the positions to be used

# A damper that makes a joint with no known drive move as it was measured to.
_LEADING = 1e6


@dataclass(frozen=True, eq=False)
class Prediction:
    """W predictions that end at `t` (W,). The other arrays are (W, n).

    A joint is not `scored` where nothing is known of what drove it, or a stop may have held it. There it
    is led along its measured path, so that the other joints feel its real motion.
    """

    t: Array
    predicted: Array
    measured: Array
    scored: Mask
    sources: tuple[Source | None, ...]

    @property
    def error(self) -> Array:
        """Measured less predicted, and NaN where not scored."""
        return np.where(self.scored, self.measured - self.predicted, np.nan)


def predict(
    model: Model,
    recording: Recording,
    *,
    horizon: float = 0.1,
    servos: Servos | None = None,
    signals: Conditioned | None = None,
) -> Prediction:
    """Where the model ends up `horizon` seconds after each of many rows. No prediction spans a gap.

    `signals` saves conditioning the recording again. Raises InputError if the model's M is singular.
    """
    check_horizon(horizon)
    servos = servos or Servos.unknown(model.n)
    signals = signals or condition(model, recording)
    drive = driving(recording, servos)
    starts = _starts(recording, signals, horizon)
    steps = ceil(horizon / STEP - 1e-6)
    velocity = _start_velocities(recording, signals, starts)
    predicted, scored = np.empty(velocity.shape), np.empty(velocity.shape, dtype=bool)
    batch = max(1, _STEPS_AT_ONCE // steps)
    for first in range(0, len(starts), batch):
        rows = slice(first, first + batch)
        times = recording.t[starts[rows], None] + (np.arange(steps) + 0.5) * (horizon / steps)
        commands, scored[rows] = _commands(drive, signals, times, servos.delay)
        q0 = recording.q[starts[rows]]
        predicted[rows] = rollout(model, q0, velocity[rows], horizon / steps, **commands)[0][:, -1]
    ends = recording.t[starts] + horizon
    return Prediction(ends, predicted, _at(ends, recording.t, recording.q), scored, drive.sources)


def _at(times: Array, t: Array, values: Array) -> Array:
    return np.stack([np.interp(times, t, column) for column in values.T], axis=-1)


def _starts(recording: Recording, signals: Conditioned, horizon: float) -> Indices:
    """The rows that predictions start from. In a short log they overlap, so that its charts are smooth."""
    t = recording.t
    stride = np.clip(
        np.ptp(t) * horizon / STEP / _MOST_OVERLAPPING_STEPS, min(_DENSEST_STARTS, horizon), horizon
    )
    off = np.cumsum(np.zeros(len(t)) if recording.powered is None else ~recording.powered)
    starts = []
    for piece in signals.pieces:
        first, last = signals.t[piece][[0, -1]]
        rows = np.unique(np.searchsorted(t, np.arange(first, last, stride) - 1e-9))
        rows = rows[t[rows] + horizon <= last + 1e-9]
        ends = np.searchsorted(t, t[rows] + horizon - 1e-9).clip(max=len(t) - 1)
        starts.append(rows[off[ends] == np.where(rows > 0, off[rows - 1], 0)])
    return np.concatenate(starts)


def _start_velocities(recording: Recording, signals: Conditioned, starts: Indices) -> Array:
    """The logged velocity where it agrees with the positions. Many servos' is late or coarse."""
    derived = _at(recording.t[starts], signals.t, signals.qd)
    if recording.qd is None:
        return derived
    misfit = np.sum((recording.qd[starts] - derived) ** 2, axis=0)
    trusted = misfit <= _VELOCITY_AGREEMENT**2 * np.sum(derived**2, axis=0)
    return np.where(trusted, recording.qd[starts], derived)


def _commands(
    drive: Driving, signals: Conditioned, times: Array, delay: float
) -> tuple[dict[str, Array], Mask]:
    """What `rollout` takes, each (W, T, n), for steps centred on `times` (W, T); and what is scored."""
    sent, measured = drive.commands, drive.by("effort")
    late, prompt = (
        (np.searchsorted(sent.t, times - each, side="right") - 1).clip(0) for each in (delay, 0.0)
    )
    commands = {name: getattr(sent, name)[late] for name in ("torque", "position", "velocity", "kp", "kd")}
    commands["torque"][..., measured] = sent.torque[:, measured][prompt]
    # With no gain, a drive ignores its position or velocity, which may then be absent.
    for goal, gain in (("position", "kp"), ("velocity", "kd")):
        commands[goal][commands[gain] == 0] = 0.0
    ends = np.searchsorted(signals.t, times[:, [0, -1]]).clip(max=len(signals.t) - 1)
    scored = np.isfinite(sum(commands.values())).all(axis=1) & ~signals.stopped[ends].any(axis=1)
    if not scored.all():
        led: dict[str, Array | float] = {"velocity": _at(times, signals.t, signals.qd), "kd": _LEADING}
        commands = {
            name: np.where(scored[:, None], each, led.get(name, 0.0)) for name, each in commands.items()
        }
    return commands, scored
