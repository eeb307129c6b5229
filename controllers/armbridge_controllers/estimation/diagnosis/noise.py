"""How much of a residual is to be expected, and so what a residual costs an explanation."""

from dataclasses import dataclass, replace

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.balance import UNSEEN_FRICTION
from armbridge_controllers.estimation.diagnosis.evidence import MOVING, NO_LAG, Evidence
from armbridge_controllers.estimation.statistics import rms

# No log agrees with a model more closely than this part of the joint's torque, or of the arm's largest.
_OF_JOINT, _OF_ARM = 3e-3, 1e-4

# However long a log is, what is wrong with a model repeats; so it counts as no more samples than this.
_MOST_SAMPLES, _FEWEST_SAMPLES, _SAMPLES_AT_REST = 80.0, 8.0, 6.0
_OVERLAP = 0.5

# The share of a window in which a joint's direction is in doubt, if it is at rest, and if it clearly slides.
_AT_REST, _SLIDING = 0.8, 0.3
# The windows that it takes to count as moving, and to show friction. Its direction must range over most
# of -1 to 1 for that.
_FEWEST_MOVING, _FEWEST_SLIDING, _BOTH_WAYS = 3, 10, 1.5

# Student's t, so that a knock or a push on the arm does not decide the result.
_FREEDOM = 5.0
# Nor does a residual of over this many deviations decide how alike its neighbours are.
_WILD = 2.0


@dataclass(frozen=True, eq=False)
class Noise:
    """Residuals (K, n) have a variance of `known` plus an unknown constant for each joint, and each
    counts as `share` of an independent sample. `size` (n,) is each joint's RMS torque, `floor` (n,) the
    least residual that means anything, and `moving` (n,) which joints move."""

    known: Array
    share: Array
    size: Array
    floor: Array
    moving: Mask

    @classmethod
    def of(cls, model: Model, evidence: Evidence, residual: Array) -> "Noise":
        """`residual` is that of the model as it stands."""
        valid, stuck = evidence.valid, evidence.stuck
        logged = np.nan_to_num(evidence.torque[:, NO_LAG])
        size = np.maximum(rms(logged, valid), rms(logged - residual, valid)) + 1e-9
        units = np.array([joint.unit for joint in model.description.independent])
        largest = np.array([size[units == unit].max() for unit in units])
        floor = np.sqrt((_OF_JOINT * size) ** 2 + (_OF_ARM * largest) ** 2 + rms(evidence.doubt, valid) ** 2)
        at_rest = valid & (stuck > _AT_REST)
        share = valid * min(_OVERLAP, _MOST_SAMPLES / len(valid))
        share = np.where(at_rest, np.minimum(share, _SAMPLES_AT_REST / at_rest.sum(axis=0).clip(1)), share)
        known = floor**2 + (_held_by_friction(model, evidence, logged, residual, size) * stuck) ** 2
        return cls(known, np.asarray(share), size, floor, (stuck < MOVING).sum(axis=0) >= _FEWEST_MOVING)

    def judge(self, residual: Array) -> tuple[float, Array]:
        """Minus the log-likelihood, and the weights (K, n) for the next least-squares step."""
        squares = residual**2
        variance = self.variance(residual)
        misfit = (_FREEDOM + 1) * np.log1p(squares / (_FREEDOM * variance)) + np.log(variance)
        weights = self.share * (_FREEDOM + 1) / (_FREEDOM * variance + squares)
        return float(np.sum(self.share * misfit) / 2), weights

    def variance(self, residual: Array) -> Array:
        """(K, n), with each joint's constant at its most likely value."""
        squares = residual**2
        variance = self.known + rms(residual, self.share) ** 2
        for _ in range(3):
            tamed = squares * (_FREEDOM + 1) / (_FREEDOM + squares / variance)
            weights = self.share / variance**2
            constant = np.sum(weights * (tamed - self.known), axis=0) / (weights.sum(axis=0) + 1e-300)
            variance = self.known + np.maximum(constant, 0.0)
        return variance

    def correlated_as(self, residual: Array) -> "Noise":
        """With fewer samples for each joint whose residual changes slowly, as a model's error does."""
        scaled = np.where(self.share > 0, residual / np.sqrt(self.variance(residual)), 0.0).clip(
            -_WILD, _WILD
        )
        count = (self.share > 0).sum(axis=0).clip(1)
        likeness = np.sum(scaled[1:] * scaled[:-1], axis=0) / np.maximum(np.sum(scaled**2, axis=0), count)
        samples = np.maximum(count * (1 - likeness) / (1 + likeness), _FEWEST_SAMPLES)
        return replace(self, share=self.share * np.minimum(1.0, samples / (self.share.sum(axis=0) + 1e-9)))


def _held_by_friction(model: Model, evidence: Evidence, logged: Array, residual: Array, size: Array) -> Array:
    """(n,): roughly the Coulomb friction, which in a joint at rest may act either way."""
    modelled = model.drives.coulomb + model.drives.joint_coulomb
    terms = evidence.columns(model.drives)
    held = np.maximum(modelled, UNSEEN_FRICTION * size)
    for j in range(model.n):
        rows = evidence.valid[:, j] & (evidence.stuck[:, j] < _SLIDING)
        shapes = np.column_stack([terms["coulomb"][rows, j], terms["viscous"][rows, j]])
        if rows.sum() >= _FEWEST_SLIDING and np.ptp(shapes[:, 0]) > _BOTH_WAYS:
            columns = np.column_stack([shapes, np.ones(len(shapes)), (logged - residual)[rows, j]])
            added = np.linalg.lstsq(columns, residual[rows, j], rcond=None)[0][0]
            held[j] = max(modelled[j], modelled[j] + added)
    return np.asarray(held)
