"""The parameters of one set of hypotheses: their likeliest values, what the set costs, and how sure they are.

A set costs minus its log posterior: the misfit, how unlikely its hypotheses and their values were
beforehand, and Laplace's Occam factor, which charges for each parameter that the data had to pin down.
See MacKay, Information Theory, Inference, and Learning Algorithms (2003), chapter 28.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.optimize import nnls

from armbridge_controllers.arrays import Array, Indices
from armbridge_controllers.estimation.diagnosis.hypothesis import Fitted, Hypothesis
from armbridge_controllers.estimation.diagnosis.noise import Noise
from armbridge_controllers.estimation.diagnosis.residual import Residual
from armbridge_controllers.estimation.statistics import jackknife

_MOST_ITERATIONS = 12
# A fit has converged when a step changes its cost by less than this.
_CONVERGED = 0.05
# One step takes no more than this share off a gain.
_MOST_GAIN_LOST = 0.9
# This share of its diagonal keeps a matrix positive definite, whatever the rounding.
_ROUNDING = 1e-11


@dataclass(frozen=True, eq=False)
class Explanation:
    """Fitted hypotheses, and the `residual` (K, n) that they leave."""

    fitted: Fitted
    residual: Array
    misfit: float
    cost: float


@dataclass(frozen=True, eq=False)
class Posterior:
    residual: Residual
    noise: Noise

    def fit(self, fitted: Fitted) -> Explanation:
        """Gauss-Newton steps from these values, until the cost stops falling."""
        result = self.step(fitted, {})
        for _ in range(_MOST_ITERATIONS):
            before, result = result, self.step(result.fitted, {})
            if abs(before.cost - result.cost) < _CONVERGED:
                break
        residual = self.residual.at(result.fitted)
        misfit = self.noise.judge(residual)[0]
        return replace(result, residual=residual, misfit=misfit, cost=result.cost - result.misfit + misfit)

    def slopes(self, fitted: Fitted) -> Fitted:
        return {each: self.residual.slope(fitted, each) for each in fitted}

    def step(self, fitted: Fitted, slopes: Fitted, weights: Array | None = None) -> Explanation:
        """The best possible values with the balance linearised at `fitted`. `slopes` holds any already known.

        Given `weights` (K, n), it solves once with those, which is quicker and enough to rank changes.
        """
        linear = _Linear(self.residual, fitted, slopes)
        rounds = 2 if weights is None else 1
        weights = self.noise.judge(linear.residual)[1] if weights is None else weights
        for _ in range(rounds):
            root, pull = linear.normal_equations(weights)
            z = _bounded(root, pull, linear.least)
            left = (linear.wanted - linear.design @ z).reshape(weights.shape)
            misfit, weights = self.noise.judge(left)
        moved = dict(zip(fitted, np.split(linear.centre + linear.spread * z, linear.ends), strict=True))
        # A scale is held as a logarithm, but the torque that was fitted is linear in the scale itself.
        for each in (each for each in fitted if each.cause == "torque_scale"):
            moved[each] = fitted[each] + np.log1p((moved[each] - fitted[each]).clip(-_MOST_GAIN_LOST))
        z = (np.concatenate(list(moved.values())) - linear.centre) / linear.spread
        prior = z @ z / 2 + sum(each.surprise for each in fitted)
        return Explanation(moved, left, misfit, float(misfit + prior + np.log(np.diag(root)).sum()))

    def covariances(self, fitted: Fitted, parts: Indices) -> dict[Hypothesis, Array]:
        """(p, p) for each hypothesis: what noise leaves in doubt, plus how much the estimate varies as each
        part of the log is left out. `parts` (K,) numbers the part that each window is in."""
        linear = _Linear(self.residual, fitted, {})
        weights = self.noise.judge(linear.residual)[1]
        others = (linear.normal_equations(weights * (parts != part)[:, None]) for part in np.unique(parts))
        variation = jackknife(np.array([_bounded(*each, linear.least) for each in others]))
        whole = cho_solve((linear.normal_equations(weights)[0], True), np.eye(len(variation))) + variation
        whole *= np.outer(linear.spread, linear.spread)
        blocks = np.split(np.arange(len(whole)), linear.ends)
        return {each: whole[np.ix_(own, own)] for each, own in zip(fitted, blocks, strict=True)}


class _Linear:
    """The balance as `wanted = design @ z`, with z the parameters in units of their prior deviations."""

    def __init__(self, residual: Residual, fitted: Fitted, slopes: Fitted) -> None:
        self.residual = residual.at(fitted)
        columns = [slopes[each] if each in slopes else residual.slope(fitted, each) for each in fitted]
        self.spread = np.concatenate([each.spread for each in fitted])
        self.centre = np.concatenate([each.initial for each in fitted])
        self.ends = np.cumsum([len(each.spread) for each in fitted])[:-1]
        least = np.concatenate([np.zeros(len(each.spread)) + each.least for each in fitted])
        self.least = (least - self.centre) / self.spread
        self.design = np.concatenate(columns, axis=2).reshape(self.residual.size, -1) * self.spread
        z = (np.concatenate(list(fitted.values())) - self.centre) / self.spread
        self.wanted = self.residual.ravel() + self.design @ z

    def normal_equations(self, weights: Array) -> tuple[Array, Array]:
        """The Cholesky factor of the precision of z, and the pull on it."""
        roots = np.sqrt(weights).ravel()
        weighted = self.design * roots[:, None]
        precision = weighted.T @ weighted
        precision[np.diag_indices_from(precision)] += 1 + _ROUNDING * np.diag(precision)
        return np.linalg.cholesky(precision), (self.wanted * roots) @ weighted


def _bounded(root: Array, pull: Array, least: Array) -> Array:
    """The z that minimises `|z @ root|^2 / 2 - pull @ z` with `z >= least`, by the dual problem."""
    z = cho_solve((root, True), pull, check_finite=False)
    # Few bounds matter, so each is taken in only once it is broken.
    bounded, free = np.zeros(len(z), dtype=bool), z
    while (broken := (z < least) & ~bounded).any():
        bounded |= broken
        spread = cho_solve((root, True), np.eye(len(z))[:, bounded], check_finite=False)
        dual = np.linalg.cholesky(spread[bounded] + _ROUNDING * np.diag(np.diag(spread[bounded])))
        short = solve_triangular(dual, (least - free)[bounded], lower=True, check_finite=False)
        z = free + spread @ nnls(dual.T, short, maxiter=1000)[0]
    return np.asarray(np.maximum(z, least))
