"""The fit's interior-point solver, beside Clarabel."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.linalg import block_diag

from armbridge_controllers.dynamics.inertia import parameters_of, pseudo_inertia_of
from armbridge_controllers.estimation.fitting.prior import Prior
from armbridge_controllers.estimation.fitting.solver import Misfit, mean, physical_mean
from armbridge_controllers.estimation.inertia_prior import variations

BODIES, TERMS = 3, 5


def pseudo_inertia(m, hx, hy, hz, xx, xy, yy, xz, yz, zz):
    """As Wensing, Kim and Slotine (2018) write it."""
    half = (xx + yy + zz) / 2
    return cp.bmat(
        [[half - xx, -xy, -xz, hx], [-xy, half - yy, -yz, hy], [-xz, -yz, half - zz, hz], [hx, hy, hz, m]]
    )


@pytest.mark.parametrize(("seed", "rows"), [(0, 12), (1, 30), (2, 200), (3, 2000)])
def test_it_finds_the_likeliest_physical_arm_when_the_data_ask_for_an_impossible_one(seed, rows):
    rng = np.random.default_rng(seed)
    points = np.concatenate([rng.normal(0, 0.2, (BODIES, 6, 3)), np.ones((BODIES, 6, 1))], axis=2)
    bodies, size = points.mT @ points / 6, 10 * BODIES + TERMS
    prior = Prior(
        centre=np.concatenate([parameters_of(bodies).ravel(), np.full(TERMS, 0.1)]),
        basis=block_diag(*(variations(0.3 * body) for body in bodies), 0.3 * np.eye(TERMS)),
        groups=np.arange(size),
        growing=np.concatenate([np.tile(np.equal(*np.triu_indices(4)), BODIES), np.ones(TERMS, dtype=bool)]),
        positive=np.arange(size) >= 10 * BODIES,
        solids=BODIES,
        payload_basis=np.eye(10),
    )
    columns, variances = rng.normal(size=(rows, size)), rng.uniform(0.3, 3, size)
    target = columns @ rng.normal(0, 5, size)
    misfit = Misfit(columns.T @ columns, target @ columns, target @ target)

    def thinnest(z):
        theta = prior.centre + prior.basis @ z
        return min(
            np.linalg.eigvalsh(pseudo_inertia_of(theta[:-TERMS].reshape(-1, 10))).min(), *theta[-TERMS:]
        )

    z = cp.Variable(size)
    theta = prior.centre + prior.basis @ z
    cost = cp.sum_squares(columns @ z - target) + cp.sum_squares(cp.multiply(variances**-0.5, z))
    solid = [pseudo_inertia(*(theta[10 * body + k] for k in range(10))) >> 0 for body in range(BODIES)]
    cp.Problem(cp.Minimize(cost / rows), [*solid, theta[-TERMS:] >= 0]).solve(cp.CLARABEL)
    ours = physical_mean(misfit, variances, prior)
    assert thinnest(mean(misfit, variances)) < 0 < thinnest(ours)
    assert misfit.at(ours) + ours @ (ours / variances) == pytest.approx(cost.value, abs=0.05)
    assert ours == pytest.approx(z.value, abs=0.02)
