"""Finds brief pushes on the arm in what no steady error explains, and the force at the hand behind each."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_controllers.estimation.diagnosis.finding import Finding
from armbridge_controllers.estimation.diagnosis.steady_errors import (
    RATE,
    SPREAD,
    SteadyFit,
)
from armbridge_controllers.estimation.diagnosis.wording import bump_finding
from armbridge_controllers.estimation.filtering import widened
from armbridge_controllers.estimation.statistics import rms

# A bump peaks at this many deviations, and is followed down to the second number.
_BUMP, _BUMP_EDGE = 8.0, 4.0
# It is this many times what the residual otherwise reaches, and this share of some joint's torque.
_STANDS_OUT, _LEAST_BUMP = 3.0, 0.2
# It is also this share of that joint's dry friction, which is not steady as the joint starts or stops.
_OF_FRICTION = 0.5
# It lasts no longer than this, in s, and at least this share of its impulse is one way.
_LONGEST_BUMP, _NET_IMPULSE = 2.0, 0.5
# Around a bump, that is this percentile within so many seconds, of which so many rows must have been logged.
_USUAL, _NEARBY, _FEWEST_NEARBY = 70, 1.0, 8
# More than this many excursions, and one every so many seconds, are the arm's own roughness.
_FEW_BUMPS, _SECONDS_A_BUMP = 3, 5.0
# A force at the hand must leave under this share of a bump's torques. Directions in which the hand has
# under this share of its best leverage are left out of it.
_MISPLACED, _LEAST_LEVERAGE = 0.2, 0.03


def bumps(fit: SteadyFit, handover: float) -> Iterator[Finding]:
    """None is looked for within `handover` seconds of a change of payload."""
    calm = fit.valid & fit.apart_from_changes(handover)[:, None]
    score = np.max(np.abs(fit.left) / fit.deviation * calm, axis=1)
    # A push that builds up to a stop, or that the log's end cuts short, has no edge of its own.
    seen = ~widened(~calm.any(axis=1), 1)
    runs = [rows for (rows,) in ndimage.find_objects(ndimage.label(score > _BUMP_EDGE)[0])]
    peaks = sorted((score[rows].max() for rows in _joined(fit.t, runs)), reverse=True)
    allowed = int(max(_FEW_BUMPS, np.ptp(fit.t) / _SECONDS_A_BUMP))
    least = max(_BUMP, _STANDS_OUT * max(peaks[allowed:], default=0.0))
    spans = [
        rows
        for rows in _joined(fit.t, runs)
        if score[rows].max() > max(least, _STANDS_OUT * _around(fit.t, score, seen, rows))
    ]
    if not spans:
        return
    during = np.zeros(len(score), dtype=bool)
    for rows in spans:
        during[rows] = True
    fit.regress(fit.valid & ~widened(during, round(SPREAD * RATE))[:, None])
    for rows in spans:
        if bump := _bump(fit, np.arange(rows.start, rows.stop), seen):
            yield bump


def _bump(fit: SteadyFit, rows: Indices, seen: Mask) -> Finding | None:
    """Its time is where it passes half its height, which the filter does not move."""
    rows = np.arange(max(rows[0] - 2, 0), min(rows[-1] + 3, len(fit.t)))
    left, t = (fit.left * fit.valid)[rows], fit.t[rows]
    deviation = rms(fit.deviation[rows], np.ones_like(left))
    peak = left[np.argmax(np.linalg.norm(left / deviation, axis=1))]
    height = left @ (peak / deviation**2) / (peak @ (peak / deviation**2) + 1e-300)
    high = np.flatnonzero(height >= 0.5)
    if not len(high) or high[0] == 0 or high[-1] == len(rows) - 1 or not seen[rows[high]].all():
        return None
    # A jump in a position, as across a gear's play, takes as much torque back as it gave.
    if height.sum() < _NET_IMPULSE * np.abs(height).sum():
        return None
    edges = ([high[0] - 1, high[0]], [high[-1] + 1, high[-1]])
    start, end = (float(np.interp(0.5, height[each], t[each])) for each in edges)
    top = rows[height >= np.median(height[high])]
    # The drives resist a push, so it is the opposite of the residual.
    push = -np.mean((fit.left * fit.valid)[top], axis=0)
    least = np.maximum(_LEAST_BUMP * fit.size, _OF_FRICTION * fit.model.drives.coulomb)
    if end - start > _LONGEST_BUMP or (np.abs(push) < least).all():
        return None
    weight = float(np.max(np.abs(push) / fit.size) * np.sqrt((end - start) / np.ptp(fit.t)))
    scored = fit.valid[top].all(axis=0)
    levers = fit.model.jacobian(fit.track.q[top]).mean(axis=0)[:3].T[scored]
    j = int(np.argmax(np.abs(push) * (np.abs(push) > _BUMP_EDGE * deviation) / fit.size))
    joint = fit.model.description.independent[j]
    if placed := _force(levers, push[scored], deviation[scored]):
        force, doubt = placed
        found = bump_finding(
            float(np.linalg.norm(force)), "N", start, end - start, None, weight, doubt, force.tolist()
        )
    else:
        size, doubt = abs(float(push[j])), float(deviation[j])
        found = bump_finding(size, joint.effort_unit, start, end - start, joint.name, weight, doubt)
    return replace(found, details=found.details | {"most_loaded": joint.name})


def _joined(t: Array, runs: list[slice]) -> list[slice]:
    """Runs that the filter's ringing alone may have parted, as one."""
    joined: list[slice] = []
    for rows in runs:
        if joined and t[rows.start] - t[joined[-1].stop - 1] < SPREAD:
            rows = slice(joined.pop().start, rows.stop)
        joined.append(rows)
    return joined


def _around(t: Array, score: Array, seen: Mask, rows: slice) -> float:
    """What the score usually reaches just before and after these rows; inf if either side is not seen."""
    sides = [seen & (away > 0) & (away < _NEARBY) for away in (t[rows.start] - t, t - t[rows.stop - 1])]
    if min(each.sum() for each in sides) < _FEWEST_NEARBY:
        return np.inf
    return max(float(np.percentile(score[each], _USUAL)) for each in sides)


def _force(levers: Array, push: Array, deviation: Array) -> tuple[Array, float] | None:
    """The least force (3,) at the hand that gives these torques, and the deviation of its size; or None."""
    if len(push) < 2:
        return None
    _, leverage, directions = np.linalg.svd(levers, full_matrices=False)
    directions = directions[leverage > _LEAST_LEVERAGE * leverage.max()]
    solving = directions.T @ np.linalg.pinv(levers @ directions.T / deviation[:, None])
    force, wanted = solving @ (push / deviation), push / deviation
    if np.linalg.norm(wanted - levers @ force / deviation) > _MISPLACED * np.linalg.norm(wanted):
        return None
    return force, float(np.linalg.norm(force @ solving) / np.linalg.norm(force))
