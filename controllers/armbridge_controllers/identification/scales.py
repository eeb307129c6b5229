"""Torque scales, where the data can tell them from mass.

A link's inertia shows in every joint that carries it, so one drive's scale can be judged against the
others. A scale that all share looks exactly like heavier links; only a known load tells those apart.
"""

from dataclasses import dataclass

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.regressor import parameters
from armbridge_controllers.identification import solver
from armbridge_controllers.identification.estimate import Estimate, estimate
from armbridge_controllers.identification.prior import Prior, make_prior, term
from armbridge_controllers.identification.samples import Samples

# A scale counts as shown only if it would be even with next to no faith in the URDF.
_NO_FAITH = 100.0
_LOOSEST, _LEAST_ERROR = 0.05, 0.07
_WORTH_TRYING, _CONVINCING = 2.5, 5.0
_MUCH_BETTER = 0.85
_MOST_SCALES = 4
# Beyond this factor a log's unit or sign is wrong, and a controller must not act on it.
_FURTHEST = 4.0
_ALIKE, _CLEARLY_OFF = 0.08, 0.15


@dataclass(frozen=True)
class _Shown:
    """What the data alone say of a scale, as a factor on the declared one."""

    factor: float
    deviation: float

    def is_off(self, sigmas: float) -> bool:
        return abs(self.factor - 1) > max(_LEAST_ERROR, sigmas * self.deviation)

    def is_sure(self) -> bool:
        return self.deviation < _LOOSEST * abs(self.factor) and 1 / _FURTHEST < self.factor < _FURTHEST


def with_scales(samples: Samples, found: Estimate, payload: str) -> Estimate:
    """The estimate again, with a free scale on each drive that convincingly needs one."""
    moving = np.flatnonzero(samples.moves).tolist()
    if len({run.mass for run in samples.runs}) > 1:
        free = estimate(samples, make_prior(samples, None, payload, moving))
        sure = [j for j in moving if _shown(samples, free, free.prior, j).is_sure()]
        return free if sure == moving else estimate(samples, make_prior(samples, None, payload, sure))

    scaled: list[int] = []
    while len(scaled) < min(len(moving) - 1, _MOST_SCALES):
        priors = {j: make_prior(samples, None, payload, [*scaled, j]) for j in moving if j not in scaled}
        likely = [j for j, prior in priors.items() if _shown(samples, found, prior, j).is_off(_WORTH_TRYING)]
        if not likely:
            break
        j = max(likely, key=lambda j: _evidence(found, priors[j]))
        trial = estimate(samples, priors[j])
        shown = _shown(samples, trial, trial.prior, j)
        before, after = (samples.rms(each.residual, samples.moving) for each in (found, trial))
        if not (shown.is_sure() and shown.is_off(_CONVINCING) and (after < _MUCH_BETTER * before).any()):
            break
        found, scaled = trial, [*scaled, j]
    return found


def doubts(samples: Samples, found: Estimate, payload: str) -> list[str]:
    """A sentence if the links came out heavier or lighter in just the way that a wrong scale would."""
    model, fitted = samples.model, found.prior.basis[term(samples.model, "torque_scale")].any(axis=1)
    if len({run.mass for run in samples.runs}) > 1 and fitted.any():
        return []
    described = samples.rigid @ parameters(model)
    measured = samples.rigid @ found.theta[: samples.rigid.shape[2]]
    size = samples.rms(described)
    loaded = samples.moves & (size > 3 * samples.rms(found.residual, samples.moving))
    ratio = np.sum(described * measured, axis=0, where=samples.usable) / np.maximum(
        np.sum(described**2, axis=0, where=samples.usable), 1e-300
    )
    in_step = samples.rms(measured - ratio * described) < _ALIKE * np.abs(ratio) * size
    off = loaded & in_step & (np.abs(ratio - 1) > _CLEARLY_OFF)
    if not (off.any() and (off == loaded).all() and np.ptp(ratio[off]) < 2 * _ALIKE * ratio[off].mean()):
        for j in np.flatnonzero(off).tolist():
            off[j] = not _shown(samples, found, make_prior(samples, None, payload, [j]), j).is_sure()
    if not off.any():
        return []
    names, factor = ", ".join(np.array(model.joint_names)[off]), float(ratio[off].mean())
    return [
        f"The efforts of {names} are {factor:.2f} times the model's. The log cannot tell heavier or lighter "
        f"links from a torque scale of {1 / factor:.2f}, and the fit took it as mass. A known payload would "
        "settle it: add a second log with --loaded LOG --mass KG."
    ]


def _shown(samples: Samples, found: Estimate, prior: Prior, drive: int) -> _Shown:
    row = term(samples.model, "torque_scale").start + drive
    misfit, variances = found.misfit.through(prior.basis), np.full(len(prior.groups), _NO_FAITH)
    spread: Array = prior.basis[row] @ solver.covariance(misfit, variances) / prior.centre[row]
    return _Shown(
        1 + float(spread @ misfit.pull), float(np.sqrt(spread @ prior.basis[row] / prior.centre[row]))
    )


def _evidence(found: Estimate, prior: Prior) -> float:
    misfit = found.misfit.through(prior.basis)
    return solver.log_evidence(misfit, solver.adapt(misfit, prior))
