"""Bayesian least squares for `theta = centre + basis @ z`, kept physical by a barrier."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.inertia import pseudo_inertia_of
from armbridge_controllers.estimation.fitting.prior import Prior

# How firmly a group's variance is held to 1, in observations.
_FIRMNESS = 1.0
_ADAPTATIONS = 12
# In units of log-likelihood, so that the barrier ends up moving nothing that the data show.
_LAST_BARRIER = 1e-3
_MOST_STEPS = 80


@dataclass(frozen=True, eq=False)
class Misfit:
    """The weighted sum of squares `z @ gram @ z - 2 pull @ z + constant`."""

    gram: Array
    pull: Array
    constant: float

    def __add__(self, other: "Misfit") -> "Misfit":
        return Misfit(self.gram + other.gram, self.pull + other.pull, self.constant + other.constant)

    def __mul__(self, factor: float) -> "Misfit":
        return Misfit(self.gram * factor, self.pull * factor, self.constant * factor)

    def through(self, basis: Array) -> "Misfit":
        """As a function of w, where z is `basis @ w`."""
        return Misfit(basis.T @ self.gram @ basis, self.pull @ basis, self.constant)

    def at(self, z: Array) -> float:
        return float(z @ self.gram @ z - 2 * self.pull @ z + self.constant)


def mean(misfit: Misfit, variances: Array) -> Array:
    """The likeliest z, physical or not."""
    return _solve(misfit.gram + np.diag(1 / variances), misfit.pull)


def covariance(misfit: Misfit, variances: Array) -> Array:
    return _solve(misfit.gram + np.diag(1 / variances), np.eye(len(variances)))


def adapt(misfit: Misfit, prior: Prior) -> Array:
    """The variances (Z,) that make the data likeliest, by MacKay's iteration (Bayesian interpolation, 1992).

    A group that the data move far is set free, and one that they leave alone is held tighter. So one
    wrong link is not smeared over the others.
    """
    variances = np.ones(len(prior.groups))
    for _ in range(_ADAPTATIONS):
        spread = covariance(misfit, variances)
        moved = np.bincount(prior.groups, (spread @ misfit.pull) ** 2)
        shown = np.bincount(prior.groups, np.clip(1 - np.diag(spread) / variances, 0, 1))
        variances = ((moved + _FIRMNESS) / (shown + _FIRMNESS))[prior.groups]
    return variances


def physical_mean(misfit: Misfit, variances: Array, prior: Prior) -> Array:
    """The likeliest z with every body physical and no friction or rotor negative.

    That is a convex problem: each of the matrices `X = 1 + z @ blocks` must stay positive definite.
    A primal-dual interior-point method solves it. It ends on a faint barrier, `-log det X` tilted to be
    least just inside the prior's centre, so that no body comes out flat.
    """
    blocks, hessian = _blocks(prior), misfit.gram + np.diag(1 / variances)
    flat, free = blocks.reshape(len(blocks), -1), mean(misfit, variances)
    # Such methods crawl if they must grow a thin matrix, so start from bodies that are too large.
    z = prior.growing * (3 * np.sqrt(variances) + np.abs(free))
    growth = np.tensordot(z, blocks, 1)
    x, gap, length = np.eye(4) + growth, float((z - free) @ hessian @ (z - free)), 1.0
    last = max(_LAST_BARRIER, 1e-11 * float(misfit.pull @ free))
    pull = misfit.pull - last * flat @ np.linalg.inv(np.eye(4) + 0.002 * growth).ravel()
    dual = np.linalg.inv(x) * max(gap / (4 * len(x)), last)
    for _ in range(_MOST_STEPS):
        weight = max(max(0.1, (1 - length) ** 2) * float(np.sum(x * dual)) / (4 * len(x)), last)
        whiten, dual_root = _whitening(x), np.asarray(np.linalg.cholesky(dual))
        inverse = whiten.mT @ whiten
        roots = flat.reshape(len(z), -1, 16).swapaxes(0, 1) @ _sandwich(whiten, dual_root)
        roots = roots.swapaxes(0, 1).reshape(flat.shape)
        step = _solve(hessian + roots @ roots.T, pull - hessian @ z + weight * flat @ inverse.ravel())
        x_step = (step @ flat).reshape(x.shape)
        cross = inverse @ x_step @ dual
        dual_step = weight * inverse - dual - (cross + cross.mT) / 2
        shrinking = max(_shrinking(whiten, x_step), _shrinking(_whitening(dual), dual_step))
        length = 0.9 / max(shrinking, 0.9)
        z, x, dual = z + length * step, x + length * x_step, dual + length * dual_step
        if weight == last and shrinking < 0.2:
            break
    return np.asarray(z)


def _blocks(prior: Prior) -> Array:
    """(Z, blocks, 4, 4): each body's pseudo-inertia, then the positive terms four to a diagonal, all
    relative to the centre."""
    count, size = 10 * prior.solids, prior.basis.shape[1]
    whiten = _whitening(pseudo_inertia_of(prior.centre[:count].reshape(-1, 10)))
    bodies = whiten @ pseudo_inertia_of(prior.basis[:count].T.reshape(size, prior.solids, 10)) @ whiten.mT
    terms = prior.basis[prior.positive].T / prior.centre[prior.positive]
    terms = np.pad(terms, ((0, 0), (0, -terms.shape[1] % 4))).reshape(size, -1, 4, 1)
    return np.concatenate([bodies, terms * np.eye(4)], axis=1)


def _whitening(matrices: Array) -> Array:
    """W such that `W @ matrix @ W^T` is the identity."""
    return np.asarray(np.linalg.inv(np.linalg.cholesky(matrices)))


def _sandwich(left: Array, right: Array) -> Array:
    """(blocks, 16, 16): `A -> left @ A @ right`, to multiply flattened matrices by."""
    return np.asarray(np.einsum("bij,bkl->bjkil", left, right).reshape(-1, 16, 16))


def _shrinking(whiten: Array, step: Array) -> float:
    """The largest share of itself that a matrix loses, in any direction, by this step."""
    return -float(np.linalg.eigvalsh(whiten @ step @ whiten.mT).min())


def _solve(matrix: Array, side: Array) -> Array:
    """For a matrix that is positive definite but for rounding, which data with no noise can make large."""
    for padding in (1e-14, 1e-10):
        with suppress(np.linalg.LinAlgError):
            factor = cho_factor(matrix + np.diag(padding * np.diag(matrix)), check_finite=False)
            return np.asarray(cho_solve(factor, side, check_finite=False))
    return np.asarray(np.linalg.pinv(matrix, hermitian=True) @ side)
