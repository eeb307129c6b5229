"""The regression itself, on the torque balance with the effort read a lag later.

Given the load on the gears, friction's width and the weights, that is linear in theta. So a few passes
alternate between choosing those from the residuals and solving.
"""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
from scipy import ndimage
from scipy.optimize import nnls

from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_controllers.estimation.balance import UNSEEN_FRICTION, drive_columns, on_drives
from armbridge_controllers.estimation.fitting import solver
from armbridge_controllers.estimation.fitting.prior import LAG, Prior, term
from armbridge_controllers.estimation.fitting.samples import Samples
from armbridge_controllers.estimation.fitting.solver import Misfit
from armbridge_controllers.estimation.statistics import PARTS, jackknife, robust_deviation

# The variance of a z that stays at 0.
HELD = 1e-12

_PASSES = 4
_LEAST_NOISE = 1e-3  # of a drive's RMS effort, so that a log with no noise has finite weights
_OUTLIER_SIGMAS = 2.5  # beyond which a residual counts by its size and not its square (Huber, 1964)
_LAG_STEP, _MOST_LAG = 0.004, 0.1  # s: of the effort's finite difference, and the longest lag that is fitted
_SHAPED_TERMS = ("coulomb", "load_friction", "root_friction")
# Friction's root term is kept if it takes this much, and this share, off the weighted squares.
_CLEAR_GAIN, _CLEAR_SHARE = 2.0, 0.1
# Cross-validation tries these factors on the noise's variance. One within this of the best does as well.
_AS_GOOD = 1.1
_CAUTIONS = 4.0 ** np.arange(8)


@dataclass(frozen=True, eq=False)
class Estimate:
    """`z` is the solution and `widths` (n,) each drive's friction_speed. `folds` holds the misfit of each
    stretch of the data, as a function of `theta - centre`. `columns` (K, n, P), `residual` and `weights`
    (K, n) are the last regression. Misfits and weights have been divided by `caution`;
    uncertainties use `doubt` instead (see `_caution`)."""

    prior: Prior
    z: Array
    variances: Array
    widths: Array
    folds: list[Misfit]
    columns: Array
    residual: Array
    weights: Array
    caution: float
    doubt: float

    @property
    def theta(self) -> Array:
        return self.prior.centre + self.prior.basis @ self.z

    @property
    def free(self) -> Mask:
        """(Z,): which of z are not held."""
        return self.variances > HELD

    @property
    def misfit(self) -> Misfit:
        return reduce(add, self.folds)

    def without(self, fold: int) -> Array:
        """z, had that stretch of the data not been fitted."""
        others = _others(self.folds, fold).through(self.prior.basis)
        return solver.physical_mean(others, self.variances, self.prior) * self.free

    def variation(self) -> Array:
        """The covariance of z that its variation between the stretches shows."""
        others = (_others(self.folds, fold).through(self.prior.basis) for fold in range(PARTS))
        return jackknife(np.array([solver.mean(each, self.variances) for each in others]))

    def unexplained(self, samples: Samples) -> Array:
        """(n,): the RMS residual of each drive in motion, in the units of its own reports."""
        return samples.rms(self.residual / self.theta[term(samples.model, "torque_scale")], samples.moving)

    def covariance(self) -> Array:
        """Of z. What the data do not show is as unsure as it was at first, however `adapt` held it."""
        misfit = self.misfit.through(self.prior.basis) * (self.caution / self.doubt)
        return solver.covariance(misfit, np.maximum(self.variances, 1.0))


@dataclass(frozen=True, eq=False)
class _Law:
    """The form of each drive's friction (n,): an index into the candidate widths, and whether it has the
    root term. That term is so like the others that it would blur them, so it must earn its place."""

    width: Indices
    curved: Mask

    @classmethod
    def first(cls, samples: Samples) -> "_Law":
        return cls(np.full(samples.model.n, len(samples.widths) // 3), samples.model.drives.root_friction > 0)


def estimate(samples: Samples, prior: Prior) -> Estimate:
    model = samples.model
    theta, law = prior.centre, _Law.first(samples)
    columns = np.zeros((*samples.speed.shape, len(theta)))
    columns[..., : samples.rigid.shape[2]] = samples.rigid
    # The first pass knows no residuals yet, so it takes the noise to be a small share of each effort.
    noise = 0.05 * samples.rms(samples.effort())
    weights = samples.usable * np.where(samples.still, 0.01, 1.0) / np.maximum(noise, 1e-4 * noise.max()) ** 2
    target = _linearise(samples, theta, law, columns)
    total = reduce(add, _misfits(samples, prior, columns, target, weights)).through(prior.basis)
    theta = prior.centre + prior.basis @ solver.mean(total, solver.adapt(total, prior))

    for _ in range(_PASSES):
        target = _linearise(samples, theta, law, columns)
        law, residual = _choose_law(samples, theta, columns, target, weights)
        weights = _weigh(samples, theta, residual)
        target = _linearise(samples, theta, law, columns)
        folds = _misfits(samples, prior, columns, target, weights)
        total = reduce(add, folds).through(prior.basis)
        variances = solver.adapt(total, prior)
        theta = prior.centre + prior.basis @ solver.mean(total, variances)

    caution, doubt = _caution([fold.through(prior.basis) for fold in folds], variances)
    folds, weights = [fold * (1 / caution) for fold in folds], weights / caution
    z = solver.physical_mean(total * (1 / caution), variances, prior)
    residual = (target - columns @ (prior.centre + prior.basis @ z)) * samples.usable
    widths = samples.widths[law.width, range(model.n)]
    return Estimate(prior, z, variances, widths, folds, columns, residual, weights, caution, doubt)


def _misfits(samples: Samples, prior: Prior, columns: Array, target: Array, weights: Array) -> list[Misfit]:
    """For each fold, the weighted squares of `target - columns @ theta`, in terms of `theta - centre`."""
    found, roots = [], np.sqrt(weights)
    left = (target - columns @ prior.centre) * roots
    for fold in range(PARTS):
        rows = slice(*np.searchsorted(samples.fold, [fold, fold + 1]))
        matrix, side = (
            (columns[rows] * roots[rows, :, None]).reshape(-1, columns.shape[2]),
            left[rows].ravel(),
        )
        found.append(Misfit(matrix.T @ matrix, side @ matrix, float(side @ side)))
    return found


def _load(samples: Samples, theta: Array) -> Array:
    return np.asarray(np.abs(samples.rigid @ theta[: samples.rigid.shape[2]] + samples.known))


def _drive_columns(samples: Samples, theta: Array, slides: Array) -> dict[str, Array]:
    motion = samples.joint_speed, samples.joint_acceleration
    return drive_columns(samples.model.drives.coupling, *motion, _load(samples, theta), slides)


def _linearise(samples: Samples, theta: Array, law: _Law, columns: Array) -> Array:
    """Fills in the drives' `columns` about theta, and returns what `columns @ theta` should equal."""
    model, drives = samples.model, np.arange(samples.model.n)
    scale, offset = theta[term(model, "torque_scale")], theta[term(model, "offset")]
    own = _drive_columns(samples, theta, samples.slides[law.width, :, drives].swapaxes(0, 1))
    own["root_friction"] = own["root_friction"] * law.curved
    own["offset"] = own["offset"] * scale
    for name, values in own.items():
        columns[..., term(model, name)] = on_drives(model.drives.coupling, name) * values[:, None]
    columns[..., term(model, "torque_scale")] = 0.0

    # Scale multiplies the modelled effort and not the measured one, whose noise would shrink it.
    columns[..., LAG] = 0.0
    delivered = columns @ theta + samples.known - scale * offset
    columns[:, drives, term(model, "torque_scale").start + drives] = -delivered / scale
    lag = float(np.clip(theta[LAG], -_MOST_LAG, _MOST_LAG))
    rate = (samples.effort(lag + _LAG_STEP) - samples.effort(lag - _LAG_STEP)) / (2 * _LAG_STEP)
    columns[..., LAG] = -scale * rate
    return np.asarray(scale * (samples.effort(lag) - rate * lag) - delivered - samples.known)


def _choose_law(
    samples: Samples, theta: Array, columns: Array, target: Array, weights: Array
) -> tuple[_Law, Array]:
    """For each drive the plainest friction that fits as well as any, and the residual that it leaves."""
    model, law = samples.model, _Law.first(samples)
    residual, tried = target - columns @ theta, _drive_columns(samples, theta, samples.slides)
    for j in np.flatnonzero(samples.moves):
        own = [term(model, name).start + j for name in (*_SHAPED_TERMS, "viscous", "offset")]
        wanted, roots = residual[:, j] + columns[:, j, own] @ theta[own], np.sqrt(weights[:, j])
        ones, lefts = np.ones(len(wanted)), np.zeros((2, len(samples.widths), len(wanted)))
        for curved, width in np.ndindex(lefts.shape[:2]):
            dry = [tried[name][width, :, j] for name in _SHAPED_TERMS[: 2 + curved]]
            matrix = np.column_stack([*dry, samples.speed[:, j], ones, -ones])
            lefts[curved, width] = (
                wanted - matrix @ nnls(matrix * roots[:, None], wanted * roots, maxiter=100)[0]
            )
        straight, bent = np.square(lefts) @ weights[:, j]
        law.curved[j] |= straight.min() - bent.min() > max(_CLEAR_GAIN, _CLEAR_SHARE * straight.min())
        costs = bent if law.curved[j] else straight
        law.width[j] = np.argmax(costs <= costs.min() + 1)
        residual[:, j] = lefts[int(law.curved[j]), law.width[j]]
    return law, residual


def _weigh(samples: Samples, theta: Array, residual: Array) -> Array:
    """Weights (K, n) that count each drive's residuals as so many independent ones as they are worth."""
    model, weights = samples.model, np.zeros_like(residual)
    effort = np.abs(theta[term(model, "torque_scale")]) * samples.rms(samples.effort())
    friction = theta[term(model, "coulomb")] + theta[term(model, "load_friction")] * _load(samples, theta)
    for j in np.flatnonzero(samples.usable.any(axis=0)):
        errors = residual[samples.moving[:, j] if samples.moves[j] else samples.usable[:, j], j]
        floor = _LEAST_NOISE * max(effort[j], 1e-3 * effort.max())
        bound = _OUTLIER_SIGMAS * max(robust_deviation(errors), floor)
        errors = np.clip(errors, -bound, bound)
        variance = (np.mean(errors**2) + floor**2) * _correlation_length(errors)
        # Stiction can hold any torque up to its size, and the same one for the whole of a standstill.
        standstills = ndimage.label(samples.still[:, j])[0]
        stiction = (
            friction[:, j] if samples.moves[j] else np.hypot(friction[:, j], UNSEEN_FRICTION * effort[j])
        )
        doubt = (standstills > 0) * np.bincount(standstills)[standstills] * stiction**2 / 3
        huber = bound / np.maximum(np.abs(residual[:, j]), bound)
        weights[:, j] = samples.usable[:, j] * huber / (variance + doubt)
    return weights


def _correlation_length(errors: Array) -> float:
    """The rows that make one independent error: the autocorrelation, summed until it turns negative."""
    correlation = np.fft.irfft(np.abs(np.fft.rfft(errors, 2 * len(errors))) ** 2)[: len(errors)]
    if correlation[0] == 0:
        return 1.0
    return float(2 * correlation[np.logical_and.accumulate(correlation > 0)].sum() / correlation[0] - 1)


def _others(folds: list[Misfit], left_out: int) -> Misfit:
    return reduce(add, folds[:left_out] + folds[left_out + 1 :])


def _caution(folds: list[Misfit], variances: Array) -> tuple[float, float]:
    """The factor on the noise that best predicts each stretch of the data from the others, and the
    least that does nearly as well.

    The first is large when the model's own errors, which the residuals understate, mislead the fit; but
    also when the prior happens to be right. Only the former makes the second large.
    """
    errors = [
        sum(
            fold.at(solver.mean(_others(folds, k) * (1 / caution), variances)) for k, fold in enumerate(folds)
        )
        for caution in _CAUTIONS
    ]
    as_good = np.less_equal(errors, _AS_GOOD * max(min(errors), 0))
    return float(_CAUTIONS[np.argmin(errors)]), float(_CAUTIONS[np.argmax(as_good)])
