"""Holds the links, the payload and each drive term unless the data show a change, so no noise is written.

Terms that look alike may each be unsure where their sum is not. So they are held one at a time, the least
sure first, and the others take up its share before they are judged.
"""

from dataclasses import replace

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.estimation.fitting import solver
from armbridge_controllers.estimation.fitting.estimate import HELD, Estimate
from armbridge_controllers.estimation.fitting.prior import LAG
from armbridge_controllers.estimation.fitting.samples import Samples

# What a parameter must take off the weighted squares: a first one, and each further one. Chance takes 1.
_FIRST_PRICE, _PRICE = 6.0, 2.0
# Filters and timing leave errors of this share of a drive's effort, however long and clean the log.
_RESOLUTION = 0.001


def pruned(samples: Samples, found: Estimate) -> Estimate:
    """The estimate again, with what is not shown as it was. The lag is written nowhere, and stays free."""
    prior, misfit = found.prior, _resolved(samples, found)
    covariance = solver.covariance(misfit, found.variances)
    z = covariance @ misfit.pull
    # Motion shows only sums of the bodies' parameters, so the bodies are held all together or not at all.
    groups = np.where(prior.groups <= prior.solids, np.minimum(prior.groups, 1), prior.groups)
    free = {int(group): groups == group for group in groups[prior.basis[LAG] == 0]}
    held = np.zeros(len(z), dtype=bool)
    while free:
        worth = {group: _worth(found, z, covariance, members) for group, members in free.items()}
        if worth[least := min(worth, key=worth.__getitem__)] >= 1:
            break
        members = free.pop(least)
        gain = np.linalg.solve(covariance[np.ix_(members, members)], covariance[members]).T
        z, covariance, held = z - gain @ z[members], covariance - gain @ covariance[members], held | members
    variances = np.where(held, HELD, found.variances)
    z = solver.physical_mean(found.misfit.through(prior.basis), variances, prior) * ~held
    moved = found.columns @ (prior.basis @ (z - found.z))
    return replace(found, z=z, variances=variances, residual=(found.residual - moved) * samples.usable)


def _resolved(samples: Samples, found: Estimate) -> solver.Misfit:
    """The misfit in terms of z, with no drive counted as surer than the resolution."""
    effort = samples.rms(samples.effort())
    least = _RESOLUTION * np.maximum(effort, 0.01 * effort.max())
    weights = found.weights * (found.caution / found.doubt)
    roots = np.sqrt(weights / (1 + weights.sum(axis=0) * least**2)).ravel()
    matrix = found.columns.reshape(len(roots), -1) @ found.prior.basis * roots[:, None]
    side = found.residual.ravel() * roots + matrix @ found.z
    return solver.Misfit(matrix.T @ matrix, side @ matrix, float(side @ side))


def _worth(found: Estimate, z: Array, covariance: Array, members: Mask) -> float:
    """What holding this group would add to the squares, over its price. No term can fall below zero."""
    prior, own, spread = found.prior, z[members], covariance[np.ix_(members, members)]
    if len(own) == 1 and prior.positive[row := prior.basis[:, members].argmax()]:
        own = np.maximum(own, -prior.centre[row] / prior.basis[row, members])
    shown = np.sum(1 - np.diag(spread) / found.variances[members])
    return float(own @ np.linalg.solve(spread, own) / (_FIRST_PRICE + _PRICE * max(shown - 1, 0)))
