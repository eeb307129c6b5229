"""A recording boiled down to a few hundred weighted means, on which every explanation is tried.

Each of K windows, about a third of a second long, gives one mean of the logged torque and one of any
torque that a model predicts, with the same weights. So both sides are filtered alike, the noise of
differentiating twice cancels, and a long log costs no more than a short one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from math import pi

import numpy as np
from scipy import ndimage

from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_controllers.dynamics.drives import Drives
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.balance import drive_columns, drive_loads, sliding, torque_gradient
from armbridge_controllers.estimation.conditioning import Conditioned
from armbridge_controllers.estimation.driving import Driving
from armbridge_controllers.estimation.filtering import derivatives, widened
from armbridge_controllers.estimation.recording import Recording

# The lowest cut-off, in Hz, that leaves the band of the windows untouched.
LOWEST_CUTOFF = 8.0

LAGS = np.linspace(-0.25, 0.25, 41)
NO_LAG = len(LAGS) // 2

_POINTS = 25
_WEIGHTS = np.blackman(_POINTS)[1:-1] / np.blackman(_POINTS).sum()
_WINDOW_SECONDS = 0.33
# Of so many windows, no more than the second number go to an arm at rest while there is motion to fill them.
_MOST_WINDOWS, _MOST_IDLE = 240, 40
# A short log is cut into at least this many windows, end to end.
_FEWEST_WINDOWS = 5
# A joint's direction is in doubt under this share of its brisk speed.
_SLOW = 0.05
# Encoder steps in slow motion are not white noise, so sampling faster than this many seconds is no gain.
_SHORTEST_USEFUL_PERIOD = 0.005
# A joint is taken to move in a window if its direction is in doubt for less than this share of it.
MOVING = 0.5
_ROWS_FOR_STEPS, _FEWEST_STEPS = 20_000, 6


@dataclass(frozen=True, eq=False)
class Evidence:
    """K windows of n joints. Torques are means over a window, (K, n) unless stated.

    q, qd, qdd, sampled   (K, P, n): the state and the logged torque at P points of each window
    rigid, still          (K, P, n): there, the model's inverse dynamics, and whether the joint is at rest
    spacing               (K,): the seconds between the points
    effort, command       (K, L, n): as logged LAGS seconds earlier, and NaN if absent. The command is
                          already delayed as far as the arm's known delay and its being held explain
    valid                 where the joint's torque may be compared
    stuck                 the fraction of the window in which the joint's direction is in doubt
    slack                 (K, n, n, 3): the torques from a unit of play in each joint, if the play is taken
                          up in the direction of motion, if by the load, and if by that but too gently to jolt
    ripple                (K, n, 2): kp qd and kd qdd, times the periods for which a command was held
    doubt                 the error that noise, rounding and the sample period alone can cause
    """

    t: Array
    q: Array
    qd: Array
    qdd: Array
    sampled: Array
    rigid: Array
    still: Mask
    spacing: Array
    effort: Array
    command: Array
    valid: Mask
    stuck: Array
    slack: Array
    ripple: Array
    doubt: Array

    @property
    def measures_effort(self) -> Mask:
        return np.asarray(np.isfinite(self.effort[:, NO_LAG]).any(axis=0))

    @property
    def torque(self) -> Array:
        """(K, L, n): the effort of joints that measure it, and the command of the others."""
        return np.where(self.measures_effort, self.effort, self.command)

    def share_after(self, start: float) -> Array:
        """(K,): how much of each window's mean is of the time after `start`."""
        offsets = np.outer(self.spacing, np.arange(1, _POINTS - 1) - _POINTS // 2)
        return mean((self.t[:, None] + offsets >= start).astype(float))

    def columns(self, drives: Drives, widths: Array | None = None) -> dict[str, Array]:
        """The balance's `drive_columns` as means (K, n), with friction's own widths (n,) unless given."""
        motion, load = (self.qd, self.qdd), drive_loads(drives, self.rigid, self.qdd)
        widths = drives.friction_speed if widths is None else widths
        slides = sliding(drives.coupling, *motion, widths, self.still, self.spacing[:, None, None])
        return {name: mean(x) for name, x in drive_columns(drives.coupling, *motion, load, slides).items()}

    @classmethod
    def joined(cls, parts: Sequence["Evidence"], end: float) -> "Evidence":
        """The most telling windows of consecutive parts, until the time `end`."""
        whole = {
            each.name: np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)
        }
        kept = _most_telling(whole["stuck"][whole["t"] < end].min(axis=1) < MOVING)
        return cls(**{name: values[kept] for name, values in whole.items()})


def mean(values: Array) -> Array:
    """(K, ...) from values (K, P, ...) at the points of each window."""
    return np.asarray(np.einsum("p,kp...->k...", _WEIGHTS, values))


def effort_steps(recording: Recording) -> Array:
    """(n,): the step in which each effort is reported, or 0 if that does not show."""
    steps = np.zeros(len(recording.joint_names))
    for j, column in enumerate([] if recording.effort is None else recording.effort[:_ROWS_FOR_STEPS].T):
        gaps = np.diff(np.unique(column[np.isfinite(column)]))
        if len(gaps) >= _FEWEST_STEPS:
            steps[j] = np.percentile(gaps, 25)
    return steps


def gather(model: Model, signals: Conditioned, steps: Array, drive: Driving | None, delay: float) -> Evidence:
    """The windows of one conditioned recording; there may be none.

    `steps` (n,) are those of the efforts. The commands of `drive`, if any, act `delay` after they are sent.
    """
    rate, q, qd, qdd = signals.rate, signals.q, signals.qd, signals.qdd
    # A log that is short, or cut up by gaps, gets shorter windows.
    longest = max(signals.sound[piece].sum() for piece in signals.pieces)
    seconds = min(_WINDOW_SECONDS, signals.sound.sum() / rate / _FEWEST_WINDOWS, longest / rate / 2)
    stride = max(1, round(seconds * rate / (_POINTS - 1)))
    half = stride * (_POINTS - 1) // 2
    rigid = model.inverse_dynamics(q, qd, qdd)
    stuck = in_doubt(model, signals)

    centres = np.flatnonzero(~widened(~signals.sound, half))[:: max(1, 2 * half // 3)]
    centres = centres[_most_telling(stuck[centres].sum(axis=1) < model.n)]
    points = centres[:, None] + stride * (np.arange(1, _POINTS - 1) - _POINTS // 2)
    windows = _Windows(signals, centres, half)

    effort = windows.lagged(signals.effort)
    if drive is None:
        kp = kd = held = np.zeros_like(q)
        command = np.full_like(effort, np.nan)
    else:
        rows = np.searchsorted(drive.commands.t, signals.t).clip(max=len(drive.commands.t) - 1)
        kp, kd = (np.nan_to_num(gain[rows]) for gain in (drive.commands.kp, drive.commands.kd))
        held = np.diff(drive.commands.t, prepend=drive.commands.t[0])[rows, None] / signals.period
        command = _commanded(signals, drive, delay, windows, (kp, kd))
    measures = np.isfinite(signals.effort).any(axis=0)
    known = np.isfinite(np.where(measures, effort, command)).all(axis=1)

    inertia, stiffness = (
        model.mass_matrix(q[centres]),
        torque_gradient(model, q[centres], qd[centres], qdd[centres]),
    )
    driven = _slack(signals, windows, (inertia, stiffness), _side_driven(qd, stuck))
    # An encoder on the motor turns with the rotor, so only the links feel play beyond it.
    rotors = model.drives.rotor_inertia
    yielding = -np.sign(rigid - rotors * qdd)
    loaded, sagging = (
        _slack(signals, windows, (x, stiffness), yielding) for x in (inertia - np.diag(rotors), 0 * inertia)
    )
    # A device that rounds down is half a step out: in its effort, or in the position that its loop acts on.
    rounding = np.where(measures, steps / 2, windows.mean(kp) * signals.noise)
    return Evidence(
        t=signals.t[centres],
        q=q[points],
        qd=qd[points],
        qdd=qdd[points],
        sampled=np.where(measures, signals.effort, signals.command)[points],
        effort=effort,
        command=command,
        valid=known & ~widened(signals.stopped, half)[centres],
        rigid=rigid[points],
        still=signals.still[points],
        spacing=np.full(len(centres), stride / rate),
        stuck=windows.mean(stuck.astype(float)),
        slack=np.stack([driven, loaded, sagging], axis=-1),
        ripple=np.stack([windows.mean(kp * qd * held), windows.mean(kd * qdd * held)], axis=-1),
        doubt=np.hypot(_doubt(model, signals, points, inertia, 2 * half / rate), rounding),
    )


class _Windows:
    """Means over the windows of signals (M, n), from every row and not only the points."""

    def __init__(self, signals: Conditioned, centres: Indices, half: int) -> None:
        self.centres, self._rate = centres, signals.rate
        self._weights = np.blackman(2 * half + 1) / np.blackman(2 * half + 1).sum()
        ends = np.array([(piece.start, piece.stop - 1) for piece in signals.pieces])
        self._first, self._last = ends[np.searchsorted(ends[:, 1], centres)].T[..., None]

    def mean(self, values: Array) -> Array:
        return self._running(values)[self.centres]

    def lagged(self, values: Array, delay: float = 0.0) -> Array:
        """(K, L, n): the means `delay + LAGS` seconds earlier. NaN for a window that lacks a value."""
        rows = np.clip(self.centres[:, None] - (delay + LAGS) * self._rate, self._first, self._last)
        result = np.full((*rows.shape, values.shape[1]), np.nan)
        for joint, column in enumerate(values.T):
            if (known := np.isfinite(column)).any():
                bridged = self._running(
                    np.interp(np.arange(len(column)), np.flatnonzero(known), column[known])
                )
                whole = self.mean((~known).astype(float)) < 1e-9
                result[whole, :, joint] = ndimage.map_coordinates(bridged, rows[None, whole], mode="nearest")
        return result

    def _running(self, values: Array) -> Array:
        return np.asarray(ndimage.correlate1d(values, self._weights, axis=0))


def _most_telling(moving: Mask) -> Indices:
    """At most _MOST_WINDOWS of the windows, evenly spread, with few of those in which nothing moves."""
    active, idle = np.flatnonzero(moving), np.flatnonzero(~moving)
    room = min(len(idle), max(_MOST_IDLE, _MOST_WINDOWS - len(active)))
    counts = (active, min(len(active), _MOST_WINDOWS - room)), (idle, room)
    return np.sort(
        np.concatenate([rows[np.linspace(0, len(rows) - 1, count).astype(int)] for rows, count in counts])
    )


def in_doubt(model: Model, signals: Conditioned) -> Mask:
    """(M, n): where a drive is so slow that noise or stiction may hide its direction."""
    speed = np.abs(signals.qd @ model.drives.coupling.T)
    noise = (
        signals.noise
        * 2
        * pi
        * signals.cutoff
        * np.sqrt(signals.cutoff * max(signals.period, _SHORTEST_USEFUL_PERIOD))
    )
    slow = np.maximum(_SLOW * np.percentile(speed, 90, axis=0), 2 * noise) + 1e-6
    return np.asarray(signals.still | (speed < slow))


def _side_driven(qd: Array, stuck: Mask) -> Array:
    """The sign of the velocity. While an encoder stands in a joint's play, the link crosses it from rest."""
    rows, sign = np.arange(len(qd))[:, None], np.sign(qd)
    before = np.maximum.accumulate(np.where(stuck, 0, rows), axis=0)
    after = np.minimum.accumulate(np.where(stuck, len(qd) - 1, rows)[::-1], axis=0)[::-1]
    old, new = (np.take_along_axis(sign, each, axis=0) for each in (before, after))
    return np.asarray(old + (new - old) * ((rows - before) / (after - before).clip(1)) ** 2)


def _slack(signals: Conditioned, windows: _Windows, links: tuple[Array, Array], side: Array) -> Array:
    """(K, n, n): the torques needed if each link stood half a unit to `side` of its encoder.

    `links` holds their inertia and stiffness. Under a load that never reverses, play is a shift of the zero.
    """
    inertia, stiffness = links
    shift = signals.smooth(side / 2)
    acceleration = derivatives(shift, signals.rate)[1]
    return np.asarray(
        inertia * windows.mean(acceleration)[:, None] + stiffness * windows.mean(shift)[:, None]
    )


def _commanded(
    signals: Conditioned, drive: Driving, delay: float, windows: _Windows, gains: tuple[Array, Array]
) -> Array:
    """(K, L, n): what the drives would apply if commands came LAGS late.

    A late command delays a drive's goal, but its loop still acts on the present state.
    """
    kp, kd = gains
    delay += drive.latency + signals.period / 2
    command = windows.lagged(signals.command, delay)
    for gain, state in ((kp, signals.q), (kd, signals.qd)):
        if gain.any():
            command += windows.mean(gain)[:, None] * (
                windows.lagged(state, delay) - windows.mean(state)[:, None]
            )
    return command


def _doubt(model: Model, signals: Conditioned, points: Indices, inertia: Array, seconds: float) -> Array:
    # White noise in q, through the second derivative of a Blackman window.
    noise = (
        signals.noise
        * (2 * pi / seconds) ** 2
        * np.sqrt(max(signals.period, _SHORTEST_USEFUL_PERIOD) / seconds)
    )
    # Simulators and servos differ by half a step in which velocity belongs to a row.
    q, qd, qdd = (each[points.ravel()] for each in (signals.q, signals.qd, signals.qdd))
    change = model.expected_effort(q, qd - qdd * signals.period / 2, qdd) - model.expected_effort(q, qd, qdd)
    return np.asarray(np.sqrt(inertia**2 @ noise**2 + mean(change.reshape(*points.shape, model.n)) ** 2))
