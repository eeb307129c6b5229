"""Finds the moments at which something happened to the arm: a pick-up or put-down, or a bump.

The evidence's windows are too few and too long to time these, so they are looked for in the signals. A change
of payload is the step that explains most of what steady errors leave (binary segmentation). Its mass, and
whether it is named at all, are for the search to decide.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, signal

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.conditioning import Conditioned
from armbridge_controllers.estimation.diagnosis.bumps import bumps
from armbridge_controllers.estimation.diagnosis.finding import Finding
from armbridge_controllers.estimation.diagnosis.steady_errors import (
    OUTLIER,
    RATE,
    SPREAD,
    SteadyFit,
    track_of,
)
from armbridge_controllers.estimation.filtering import widened
from armbridge_controllers.estimation.statistics import robust_deviation

# So many rows are searched at a time, with an overlap.
_ROWS, _OVERLAP = 5000, 100

# A change of payload is over within the first time of its moment, and lasts for at least the second, in s.
_HANDOVER, _SHORTEST_HOLD = 0.25, 0.6
_MOST_CHANGES, _RETIMINGS = 16, 4
# It takes at least this share off the squares, and leaves a misfit of under this share of itself.
_LEAST_GAIN, _MOST_LEFT = 0.02, 0.12
# The search ends at one that leaves this share. Other changes, not yet found, leave less.
_HOPELESS = 0.5
# A jump is this many times the usual. Fewer than this many are found as well one by one.
_JUMP, _FEWEST_JUMPS = 6.0, 3


@dataclass(frozen=True, eq=False)
class Events:
    """The times at which the payload may have changed, the bumps, and the rows (M,) that those disturb."""

    changes: tuple[float, ...]
    bumps: tuple[Finding, ...]
    disturbed: Mask


def find_events(model: Model, signals: Conditioned) -> Events:
    track = track_of(model, signals)
    changes: list[float] = []
    pushes: list[Finding] = []
    for first in range(0, len(track.t), _ROWS):
        stretch = SteadyFit(model, track.within(slice(max(first - _OVERLAP, 0), first + _ROWS + _OVERLAP)))
        if stretch.valid.any():
            start, end = track.t[first], track.t[first + _ROWS] if first + _ROWS < len(track.t) else np.inf
            changes += [each for each in _changes(stretch) if start <= each < end]
            pushes += [each for each in bumps(stretch, 2 * _HANDOVER) if start <= each.details["start"] < end]
    disturbed = np.zeros(len(signals.t), dtype=bool)
    for each in (bump.details for bump in pushes):
        span = each["start"] - SPREAD, each["start"] + each["seconds"] + SPREAD
        disturbed[slice(*np.searchsorted(signals.t, span))] = True
    return Events(tuple(changes), tuple(pushes), disturbed)


def _changes(fit: SteadyFit) -> list[float]:
    """The times of the steps in the payload that stand out. They stay in the regression."""
    # Picking and placing by turns has no one step that explains much, but each is a jump.
    if len(jumps := _jumps(fit)) >= _FEWEST_JUMPS:
        _add(fit, jumps)
    while len(fit.steps) < _MOST_CHANGES and (row := _likeliest_change(fit)) is not None:
        _add(fit, [row])
        if _left_by_change(fit, len(fit.steps) - 1) > _HOPELESS:
            break
    while fit.steps:
        fit.regress(fit.valid)
        left = [_left_by_change(fit, k) for k in range(len(fit.steps))]
        if max(left) < _MOST_LEFT:
            break
        del fit.steps[np.argmax(left)]
        if not fit.steps:
            fit.regress(fit.valid)
    return sorted(float(fit.t[max(row - 1, 0)] + fit.t[row]) / 2 for row in fit.steps)


def _add(fit: SteadyFit, rows: list[int]) -> None:
    fit.steps += rows
    fit.regress(fit.valid)
    for _ in range(_RETIMINGS):
        before = list(fit.steps)
        for k in range(len(before)):
            fit.steps[k] = _retimed(fit, k)
        if fit.steps == before:
            break
        fit.regress(fit.valid)


def _jumps(fit: SteadyFit) -> list[int]:
    """The first rows across which the mass that the residual stands for changes by far more than usual."""
    torque, width = (
        fit.payload[..., 0] / fit.deviation * fit.valid,
        round(_SHORTEST_HOLD / np.median(np.diff(fit.t))),
    )
    mass = np.sum(torque * fit.left / fit.deviation, axis=1) / (np.sum(torque**2, axis=1) + 1e-12)
    jump = np.abs(ndimage.correlate1d(mass, np.repeat([-1.0, 1.0], max(width, 1))))
    jump *= ~widened(~fit.valid.any(axis=1), width)
    peaks = signal.find_peaks(jump, height=_JUMP * robust_deviation(jump) + 1e-9, distance=2 * width + 1)[0]
    return [int(row) for row in peaks[:_MOST_CHANGES]]


def _likeliest_change(fit: SteadyFit) -> int | None:
    """The row from which a further payload takes most off the squares, if that is much."""

    def from_each_row(values: Array) -> Array:
        return np.asarray(np.cumsum(values[::-1], axis=0)[::-1])

    columns, left = fit.payload * fit.roots[..., None], fit.left * fit.roots
    pull = from_each_row(np.einsum("rjp,rj->rp", columns, left))
    gram = from_each_row(columns.mT @ columns)
    ridge = 1e-6 * np.diag(np.diag(gram[0])) + 1e-9 * np.eye(4)
    for j, basis in enumerate(fit.bases):
        shared = from_each_row(basis[:, :, None] * columns[:, j, None])
        gram = gram - shared.mT @ shared
    gain = np.sum(pull * np.linalg.solve(gram + ridge, pull[..., None])[..., 0], axis=1)
    times = fit.t[fit.valid.any(axis=1)]
    inside = (fit.t > times[0] + _SHORTEST_HOLD) & (fit.t < times[-1] - _SHORTEST_HOLD)
    row = int(np.argmax(gain := gain * (inside & fit.apart_from_changes(_SHORTEST_HOLD))))
    return row if gain[row] > _LEAST_GAIN * np.sum(left**2) else None


def _torque_of_change(fit: SteadyFit, k: int) -> Array:
    """(R, n): in deviations."""
    return np.asarray(fit.payload @ fit.sizes[4 * k : 4 * k + 4] / fit.deviation * fit.valid)


def _retimed(fit: SteadyFit, k: int) -> int:
    """The row nearby at which change k fits best. Until then, the rows that time it were outliers."""
    torque, row = _torque_of_change(fit, k), fit.steps[k]
    unloaded = fit.left / fit.deviation + torque * (np.arange(len(fit.t)) >= row)[:, None]
    before, after = (
        np.log1p(np.sum((x / OUTLIER) ** 2 * fit.valid, axis=1)) for x in (unloaded, unloaded - torque)
    )
    clear = np.delete(np.abs(fit.t[:, None] - fit.t[fit.steps]), k, axis=1) > _SHORTEST_HOLD
    near = np.flatnonzero(
        (np.abs(fit.t - fit.t[row]) < _SHORTEST_HOLD) & clear.all(axis=1) | (fit.t == fit.t[row])
    )
    return int(near[np.argmin(np.cumsum((before - after)[near]) - (before - after)[near])])


def _left_by_change(fit: SteadyFit, k: int) -> float:
    """The misfit around change k, or all along, in units of that change. A model's error that only
    drifts leaves a sawtooth around the step that was put through it."""
    torque = _torque_of_change(fit, k)
    rows, away = fit.valid.any(axis=1), np.abs(fit.t - fit.t[fit.steps[k]])
    sums = np.sum(torque * fit.left / fit.deviation, axis=1), np.sum(torque**2, axis=1)
    along, squares = (ndimage.uniform_filter1d(each, round(_HANDOVER * RATE)) for each in sums)
    share = along / (np.abs(squares) + 1e-12)
    sides = [
        rows & (away > _HANDOVER / 2) & (away < _SHORTEST_HOLD) & ((fit.t > fit.t[fit.steps[k]]) == after)
        for after in (False, True)
    ]
    return max(robust_deviation(share[each]) if each.any() else np.inf for each in (rows, *sides))
