"""Recordings as the servo simulation takes them: goals and positions, in unbroken stretches end to end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import ndimage

from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.conditioning import unbroken
from armbridge_controllers.estimation.driving import logged
from armbridge_controllers.estimation.filtering import widened
from armbridge_controllers.estimation.recording import Recording
from armbridge_controllers.estimation.servo.simulation import ROW_SECONDS, Goals

_SCALE = {"rad": 1.0, "m": 0.1}
_SHORTEST = 0.5  # seconds of a stretch
# A stretch starts from rest, which it may not have been, so its first moments are not scored.
_SETTLING = 0.25
# Stretches stand this far apart in time, which is more than any delay.
_APART = 4.0
_WINDOW = 10.0  # seconds, of those that stand for a long log
# A joint at rest shows one number, however long it rests.
_WEIGHT_AT_REST = 0.05
# The mean size of white noise's third difference, in standard deviations; and the bounds of a resolution.
_ROUGHNESS, _FINEST, _COARSEST = 3.57, 0.0005, 0.001
_MOTION_SECONDS, _LEAST_MOTION = 0.4, 0.004


@dataclass(frozen=True, eq=False)
class Stretch:
    """Rows `t` (N,) and `q` (N, n) of log number `source`, in which the hand carries `added` kg more."""

    t: Array
    q: Array
    goals: Goals
    source: int = 0
    added: float = 0.0

    def between(self, start: float, end: float) -> "Stretch":
        rows = slice(*np.searchsorted(self.t, [start, end]))
        first, last = np.searchsorted(self.goals.t, [start - _APART / 4, end])
        sent = slice(max(first - 1, 0), last)
        goals = Goals(self.goals.t[sent], self.goals.values[sent])
        return replace(self, t=self.t[rows], q=self.q[rows], goals=goals)


def runs_of(
    model: Model, recordings: Sequence[Recording], joints: Mask, masses: Sequence[float] | None = None
) -> "Runs | None":
    """None if there is nothing to use. `masses` are the kg known to have been added in each recording."""
    added = masses or [0.0] * len(recordings)
    parts = [x for k, each in enumerate(recordings) for x in _stretches(each, joints, k, added[k])]
    scale = np.array([_SCALE[joint.unit] for joint in model.description.independent])
    return Runs(parts, np.flatnonzero(joints), scale[joints]) if parts else None


def _stretches(recording: Recording, joints: Mask, source: int, added: float) -> list[Stretch]:
    """Where the motors were on and the `joints` had goals. A quick log is thinned to about 50 Hz."""
    sent_at, sent = recording.t, np.full(recording.q.shape, np.nan)
    if recording.target is not None:
        sent = recording.target
    if (drive := recording.drive) is not None:
        sent_at = np.maximum.accumulate(np.where(np.isfinite(drive.t), drive.t, recording.t))
        sent = np.where(logged(drive.position, len(joints)), drive.position, sent)
    found = []
    for piece in unbroken(recording)[0]:
        goals = _held(sent[piece][:, joints])
        usable = np.isfinite(goals).all(axis=1)
        if recording.powered is not None:
            usable &= recording.powered[piece]
        for (rows,) in ndimage.find_objects(ndimage.label(usable)[0]):
            t, q = recording.t[piece][rows], recording.q[piece][rows]
            if len(t) > 3 and t[-1] - t[0] >= _SHORTEST:
                step = max(1, round(ROW_SECONDS * (len(t) - 1) / (t[-1] - t[0])))
                held = Goals(sent_at[piece][rows], goals[rows])
                found.append(Stretch(t[::step], q[::step], held, source, added))
    return found


def _held(values: Array) -> Array:
    """With each missing value replaced by the one before."""
    latest = np.maximum.accumulate(np.isfinite(values) * np.arange(len(values))[:, None], axis=0)
    return np.take_along_axis(values, latest, axis=0)


class Runs:
    """N rows of an arm's n joints, of which `joints` (m,) are servos under goals.

    `t` (N,) and the goals' times run on from stretch to stretch, and `clock` (N,) is each log's own time.
    `scale` (m,) is 1 for a joint that turns and 0.1 for one that slides, so that one threshold serves both.
    """

    def __init__(self, parts: Sequence[Stretch], joints: Indices, scale: Array) -> None:
        self.parts, self.joints, self.scale = tuple(parts), joints, scale
        lengths = [len(part.t) for part in parts]
        self.rows = [slice(*each) for each in pairwise(np.cumsum([0, *lengths]).tolist())]
        self._spans = list(zip(parts, self.rows, strict=True))
        starts = np.cumsum([0.0, *(np.ptp(part.t) + _APART for part in parts[:-1])])
        shifted = [(part, start - part.t[0]) for part, start in zip(parts, starts, strict=True)]
        self.clock = np.concatenate([part.t for part in parts])
        self.t = np.concatenate([part.t + shift for part, shift in shifted])
        self.q = np.concatenate([part.q for part in parts])
        self.measured = np.ascontiguousarray(self.q[:, joints])
        # A stretch's first goal is taken to have held for a while before it.
        times = [np.append(part.t[0] - _APART / 2, part.goals.t[1:]) + shift for part, shift in shifted]
        values = np.concatenate([part.goals.values for part in parts])
        self.goals = Goals(np.maximum.accumulate(np.concatenate(times)), np.ascontiguousarray(values))
        self.added = np.repeat([part.added for part in parts], lengths)
        self.starts = np.isin(np.arange(len(self.t)), [rows.start for rows in self.rows])
        self.settled = self.t - np.repeat(starts, lengths) >= _SETTLING
        self.period = float(np.median(np.diff(self.t)))

    def of(self, parts: Sequence[Stretch]) -> "Runs":
        return Runs(parts, self.joints, self.scale)

    @property
    def seconds(self) -> float:
        return float(sum(np.ptp(part.t) for part in self.parts))

    @cached_property
    def goal(self) -> Array:
        """(N, m): the goal last sent at each row."""
        sent = np.searchsorted(self.goals.t, self.t + 1e-9) - 1
        return np.asarray(self.goals.values[sent])

    @cached_property
    def moving(self) -> Mask:
        """(N, m): where a joint or its goal moves."""
        return ~(self.still(self.measured) & self.still(self.goal))

    @cached_property
    def weights(self) -> Array:
        return np.asarray(np.where(self.moving, 1.0, _WEIGHT_AT_REST) * self.settled[:, None])

    @cached_property
    def resolution(self) -> Array:
        """(m,): the least error that means anything: twice the encoder's noise, by third differences."""
        rough = np.abs(np.diff(self.measured, 3, axis=0))
        moving = self.moving[3:] & self.settled[3:, None]
        noise = np.sum(rough, axis=0, where=moving) / moving.sum(axis=0).clip(1) / _ROUGHNESS
        noise[~moving.any(axis=0)] = np.inf
        return np.asarray(np.clip(2 * noise, _FINEST * self.scale, _COARSEST * self.scale))

    @cached_property
    def states(self) -> tuple[Array, Array, Array]:
        """q, qd and qdd (N, n) midway from each row to the next. The servos' own qdd is left at 0."""
        q, qd, qdd = (np.zeros_like(self.q) for _ in range(3))
        for rows in self.rows:
            t, path = self.t[rows], self.q[rows]
            q[rows] = (path + np.vstack([path[1:], path[-1:]])) / 2
            qd[rows] = np.gradient(q[rows], t, axis=0)
            qdd[rows] = ndimage.gaussian_filter1d(np.gradient(qd[rows], t, axis=0), 1.5, axis=0)
        qdd[:, self.joints] = 0.0
        return q, qd, qdd

    def still(self, values: Array) -> Mask:
        half = max(1, round(_MOTION_SECONDS / self.period / 2))
        span = ndimage.maximum_filter1d(values, 2 * half + 1, axis=0)
        span -= ndimage.minimum_filter1d(values, 2 * half + 1, axis=0)
        return widened(span < _LEAST_MOTION * self.scale, half)

    def windows(self, seconds: float = _WINDOW) -> list[Stretch]:
        """The stretches, cut into pieces of about this length."""
        found = []
        for part in self.parts:
            edges = np.linspace(part.t[0], part.t[-1] + 1e-6, max(1, round(np.ptp(part.t) / seconds)) + 1)
            found += [part.between(start, end) for start, end in pairwise(edges)]
        return [each for each in found if len(each.t) > 3]

    def cut(self, rows: slice) -> list[Stretch]:
        """The pieces of the stretches that lie in these rows."""
        spans = [(part, max(own.start, rows.start), min(own.stop, rows.stop)) for part, own in self._spans]
        return [x.between(self.clock[a], self.clock[b - 1] + 1e-6) for x, a, b in spans if b - a > 3]

    def at_most(self, seconds: float) -> "Runs":
        """These runs or, if they are longer, windows spread evenly over the time in which they move."""
        if self.seconds <= seconds:
            return self
        windows = self.windows()
        motion = np.cumsum([np.mean(self.of([each]).weights) for each in windows])
        wanted = np.linspace(0, motion[-1], round(seconds * len(windows) / self.seconds))
        return self.of([windows[k] for k in np.unique(np.searchsorted(motion, wanted))])

    def corrected(self, signs: Array, shifts: Array) -> "Runs":
        """With the servos' positions read as `signs * logged - shifts`, both (m,)."""
        sign, shift = np.ones(self.q.shape[1]), np.zeros(self.q.shape[1])
        sign[self.joints], shift[self.joints] = signs, shifts
        return self.of([replace(part, q=sign * part.q - shift) for part in self.parts])
