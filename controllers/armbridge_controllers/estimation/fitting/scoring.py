"""How well models predict logged efforts, and how much of the log's bandwidth is worth fitting."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.filtering import SETTLING
from armbridge_controllers.estimation.fitting.samples import Run, scored

_LOWEST_CUTOFF = 4.0  # Hz
_MOST_SPURIOUS = 0.02  # of the effort's power, that noise in the accelerations may add to the model's torque


@dataclass(frozen=True, eq=False)
class Trace:
    """Filtered efforts (M, n) at times (M,): as logged, and by the model before and after the fit.

    They are NaN where they are not scored.
    """

    t: Array
    measured: Array
    before: Array
    after: Array


@dataclass(frozen=True, eq=False)
class Errors:
    """RMS for each joint (n,), NaN if it is not scored, and over all that are."""

    joints: Array
    pooled: float

    @classmethod
    def of(cls, differences: Sequence[Array]) -> "Errors":
        squares = np.concatenate(differences) ** 2
        sums, counts = np.nansum(squares, axis=0), np.isfinite(squares).sum(axis=0)
        joints = np.sqrt(sums / np.where(counts > 0, counts, np.nan))
        return cls(joints, float(np.sqrt(sums.sum() / counts.sum())) if counts.any() else np.nan)


def trace(run: Run, before: Array, after: Array) -> Trace:
    judged = _judged(run)
    return Trace(run.signals.t, *(np.where(judged, x, np.nan) for x in (run.signals.effort, before, after)))


def useful_cutoff(model: Model, run: Run) -> float:
    """The highest cut-off in Hz below which the fitted model's rigid-body torque is all in the effort.

    Noise and vibration in the positions become accelerations that no motor caused, and least squares
    would shrink the inertias to be rid of them. The sign of it is a band in which the model's torque
    correlates with the model's own error.
    """
    signals, judged = run.signals, _judged(run)
    lowest = max(_LOWEST_CUTOFF, 6 * SETTLING * signals.rate / max(x.stop - x.start for x in signals.pieces))
    cutoffs = [each for each in signals.cutoff / np.sqrt(2) ** np.arange(1, 6) if each >= lowest]
    if not cutoffs:
        return signals.cutoff
    rigid = run.loaded(model).inverse_dynamics(signals.q, signals.qd, signals.qdd) / model.drives.torque_scale
    effort = np.where(judged, signals.effort, 0.0)
    error = (run.expected(model) - effort) * judged
    power = np.sum(effort**2, axis=0) + 1e-300

    def above(cutoff: float) -> Array:
        quick_rigid, quick_error = (x - signals.smooth(x, cutoff) for x in (rigid, error))
        return np.asarray(np.sum(quick_rigid * quick_error, axis=0, where=judged) / power)

    removed = [np.zeros(model.n), *map(above, cutoffs)]
    enough = [(np.max(removed, axis=0) - each).max() < _MOST_SPURIOUS for each in removed]
    return float([signals.cutoff, *cutoffs][enough.index(True) if any(enough) else -1])


def _judged(run: Run) -> Mask:
    """At a standstill friction may be anything, so only a joint that never moves is scored there."""
    usable = scored(run.signals)
    moving = usable & ~run.signals.still
    return np.where(moving.any(axis=0), moving, usable)
