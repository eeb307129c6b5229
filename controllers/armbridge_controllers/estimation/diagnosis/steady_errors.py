"""A residual, row by row, rid of whatever a steady error of the model could cause, so that events stand out.

Each joint is regressed by itself on every kind of error at once, which is far more freedom than a diagnosis
gets. Only what is sudden is left.
"""

from dataclasses import dataclass

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.regressor import parameters, regressor
from armbridge_controllers.estimation import balance
from armbridge_controllers.estimation.conditioning import Conditioned
from armbridge_controllers.estimation.diagnosis.evidence import LOWEST_CUTOFF, in_doubt
from armbridge_controllers.estimation.filtering import widened
from armbridge_controllers.estimation.statistics import rms, robust_deviation

# Rows are taken at about this rate in Hz. The filter spreads an event over this many seconds each way.
RATE, SPREAD = 40.0, 0.15
# A joint with fewer rows than this would be fitted by its steady errors alone.
_FEWEST_ROWS = 60
# No residual is taken to be under this share of its joint's torque, nor a joint's torque under this share
# of the arm's largest.
_LEAST_NOISE, _MINOR_JOINT = 0.003, 0.05
# A large delay in s, lever of a payload in m, drift as a share of the arm's mass, and load_friction.
_LARGE_DELAY, _LARGE_LEVER, _LARGE_DRIFT, _LARGE_LOAD_FRICTION = 0.05, 0.1, 0.02, 0.2
# Friction holds one torque for the whole of a standstill, so each row of that has only this much weight.
_AT_REST = 0.1
# Friction shows in a joint that slides each way for this share of the time.
_EACH_WAY = 0.15
# Cauchy weights halve at this many deviations, and are found again so many times.
OUTLIER, _REWEIGHTINGS = 3.0, 4


@dataclass(frozen=True, eq=False)
class Track:
    """R rows at times `t` (R,), of (R, n) unless stated. The `residual` is in delivered torque. `slides`
    (R, n, 3) is the balance's `sliding`, and `stuck` is where friction may act either way. `qdd_noise` is
    what the encoders leave in the accelerations."""

    t: Array
    q: Array
    qd: Array
    qdd: Array
    residual: Array
    slides: Array
    stuck: Mask
    valid: Mask
    qdd_noise: Array

    def within(self, rows: slice) -> "Track":
        return Track(**{name: values[rows] for name, values in vars(self).items()})


def track_of(model: Model, signals: Conditioned) -> Track:
    drives, rows = model.drives, slice(None, None, max(1, int(signals.rate / RATE)))
    torque = np.where(np.isfinite(signals.effort).any(axis=0), signals.effort, signals.command)
    known = np.isfinite(torque) & np.nan_to_num(torque).any(axis=0)
    excess = np.nan_to_num(torque - model.expected_effort(signals.q, signals.qd, signals.qdd))
    motion = signals.qd, signals.qdd
    slides = balance.sliding(drives.coupling, *motion, drives.friction_speed, signals.still, 1 / signals.rate)
    # The signals were filtered once already, and the model's friction must be as well.
    sharp = model.friction_torques(signals.q, *motion)
    residual = excess * drives.torque_scale + sharp - signals.smooth(sharp)

    cutoff = min(signals.cutoff, LOWEST_CUTOFF)
    # White noise in the positions, differentiated twice and cut off.
    qdd_noise = signals.noise * (2 * np.pi * cutoff) ** 2 * np.sqrt(2 * cutoff * signals.period / 5)

    def smooth(values: Array) -> Array:
        return signals.smooth(values, cutoff)[rows]

    spread = round(SPREAD * signals.rate)
    valid = signals.sound[:, None] & ~signals.stopped & ~widened(~known, spread)
    stuck = widened(in_doubt(model, signals), spread // 3)
    return Track(
        signals.t[rows],
        signals.q[rows],
        signals.qd[rows],
        smooth(signals.qdd),
        smooth(residual),
        smooth(slides),
        stuck[rows],
        valid[rows],
        np.broadcast_to(qdd_noise, valid[rows].shape),
    )


class SteadyFit:
    """A robust regression of each joint's residual on its steady errors, and on a change of payload at each
    of the rows in `steps`. Arrays are (R, n) unless stated.

    left, deviation   what the last regression left, and how much of that is to be expected
    roots, bases      its weights' roots, and for each joint the weighted directions (R, c) of its errors
    payload, sizes    the torques (R, n, 4) of a unit of mass and first moment; four amounts for each step
    size              (n,): each joint's RMS torque
    """

    def __init__(self, model: Model, track: Track) -> None:
        self.model, self.track, self.t, drives = model, track, track.t, model.drives
        self.valid = track.valid & (track.valid.sum(axis=0) >= _FEWEST_ROWS)
        if not self.valid.any():
            return
        states = track.q, track.qd, track.qdd
        rigid = model.inverse_dynamics(*states)
        load = balance.drive_loads(drives, rigid, track.qdd)
        terms = balance.drive_columns(drives.coupling, track.qd, track.qdd, load, track.slides)
        torque = rigid + balance.friction(drives, terms) + track.residual
        size = rms(torque, self.valid)
        self.size = np.maximum(size, _MINOR_JOINT * size.max()) + 1e-9
        self.payload = regressor(model, *states, [model.tool])[..., :4]
        self._steady = _steady_errors(model, track, terms, self.payload, self.size)
        held = balance.stiction(drives, rigid) + _unmodelled_stiction(track, self.valid, self.size)
        shaken = np.sqrt(model.mass_matrix(track.q) ** 2 @ track.qdd_noise[0] ** 2)
        self._doubt = np.hypot(held * track.stuck, shaken)
        self.steps: list[int] = []
        self.regress(self.valid)

    def regress(self, fitted: Mask) -> None:
        """On the rows that are `fitted`."""
        residual = self.track.residual
        steps = self.payload[:, :, None] * (np.arange(len(self.t))[:, None] >= self.steps)[:, None, :, None]
        steps = steps.reshape(*residual.shape, -1)
        usual = np.array(
            [np.median(residual[rows, j]) if rows.any() else 0.0 for j, rows in enumerate(fitted.T)]
        )
        self._weigh(residual - usual, fitted)
        counted = fitted * np.where(self.track.stuck, np.sqrt(_AT_REST), 1.0)
        for _ in range(_REWEIGHTINGS):
            self.roots = roots = counted / np.hypot(self.deviation, self.left / OUTLIER)
            rest, self.bases = np.concatenate([steps, residual[..., None]], axis=2), []
            for j, columns in enumerate(self._steady):
                # With a unit prior on each, the steady errors take `basis @ basis.T` of any weighted signal.
                weighted = columns * roots[:, j, None]
                root = np.linalg.cholesky(weighted.T @ weighted + np.eye(columns.shape[1]))
                whitened = columns @ np.linalg.inv(root).T
                self.bases.append(basis := whitened * roots[:, j, None])
                rest[:, j] -= whitened @ (basis.T @ (rest[:, j] * roots[:, j, None]))
            normal = np.tensordot(steps * roots[..., None] ** 2, rest, axes=([0, 1], [0, 1]))
            self.sizes = np.linalg.lstsq(normal[:, :-1], normal[:, -1], rcond=1e-10)[0]
            self._weigh(rest[..., -1] - rest[..., :-1] @ self.sizes, fitted)

    def _weigh(self, left: Array, fitted: Mask) -> None:
        noise = _LEAST_NOISE * self.size
        for j in np.flatnonzero(fitted.any(axis=0)):
            rows = fitted[:, j] & ~self.track.stuck[:, j]
            rows = rows if rows.sum() >= _FEWEST_ROWS else fitted[:, j]
            noise[j] = np.hypot(noise[j], robust_deviation(left[rows, j]))
        self.left, self.deviation = left, np.hypot(noise, self._doubt)

    def apart_from_changes(self, seconds: float) -> Mask:
        return np.asarray((np.abs(self.t[:, None] - self.t[self.steps]) > seconds).all(axis=1))


def _steady_errors(
    model: Model, track: Track, terms: dict[str, Array], payload: Array, size: Array
) -> list[Array]:
    """For each joint (R, c): the torques of a large error of each kind. They are a scale, a delay, each zero,
    a payload and its drift, and the terms of every drive that turns the joint."""
    states, units = (track.q, track.qd, track.qdd), [joint.unit for joint in model.description.independent]
    rigid, age = model.inverse_dynamics(*states), (track.t - track.t.mean()) / np.ptp(track.t)
    load = payload * parameters(model)[::10].sum() * [1.0, *[_LARGE_LEVER] * 3]
    late = _LARGE_DELAY * np.gradient(rigid, track.t, axis=0)
    shared = [
        rigid[..., None],
        late[..., None],
        balance.torque_gradient(model, *states),
        load,
        _LARGE_DRIFT * load * age[:, None, None],
    ]
    speed, acceleration = (
        np.array([each[unit] for unit in units]) for each in (balance.BRISK_SPEED, balance.BRISK_ACCELERATION)
    )
    large = {
        "rotor_inertia": size / acceleration,
        "coulomb": size,
        "viscous": size / speed,
        "load_friction": _LARGE_LOAD_FRICTION,
        "root_friction": size / np.sqrt(speed),
        "offset": size,
    }
    own, steady = (
        np.stack([terms[name] * x for name, x in large.items()], axis=-1),
        np.concatenate(shared, axis=2),
    )
    return [
        np.hstack([steady[:, j], *own[:, turns != 0].swapaxes(0, 1)])
        for j, turns in enumerate(model.drives.coupling.T)
    ]


def _unmodelled_stiction(track: Track, valid: Mask, size: Array) -> Array:
    """(n,): roughly the Coulomb friction that the model lacks."""
    direction = track.slides[..., 0] * (valid & ~track.stuck)
    found = balance.UNSEEN_FRICTION * size
    for j in range(len(size)):
        forward, back = (track.residual[way * direction[:, j] > 0, j] for way in (1, -1))
        if min(len(forward), len(back)) > _EACH_WAY * valid[:, j].sum():
            found[j] = max(0.0, (np.median(forward) - np.median(back)) / 2)
    return found
