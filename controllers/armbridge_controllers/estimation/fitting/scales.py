"""Torque scales, where the data can tell them from mass.

A link's inertia shows in every joint that carries it, so one drive's scale can be judged against the
others. A scale that all share looks exactly like heavier links; only a known load tells those apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.regressor import parameters
from armbridge_controllers.estimation.fitting import solver
from armbridge_controllers.estimation.fitting.estimate import Estimate, estimate
from armbridge_controllers.estimation.fitting.prior import Prior, make_prior, term
from armbridge_controllers.estimation.fitting.samples import Samples

# A scale counts as shown only if it would be even with next to no faith in the URDF.
_NO_FAITH = 100.0
_LOOSEST, _LEAST_ERROR = 0.05, 0.04
_CONVINCING = 4.0
_MUCH_BETTER = 0.85
# Beyond this factor a log's unit or sign is wrong, and a controller must not act on it.
_FURTHEST = 4.0
_ALIKE, _CLEARLY_OFF = 0.08, 0.15
# A load is steady if its mean is this share of its RMS, and an offset large if this share of that mean.
_STEADY, _LARGE_OFFSET = 0.8, 0.05


@dataclass(frozen=True)
class _Shown:
    """What the data alone say of a scale, as a factor on the declared one."""

    factor: float
    deviation: float

    def is_off(self) -> bool:
        return abs(self.factor - 1) > max(_LEAST_ERROR, _CONVINCING * self.deviation)

    def is_sure(self) -> bool:
        return self.deviation < _LOOSEST * abs(self.factor) and 1 / _FURTHEST < self.factor < _FURTHEST


def with_scales(samples: Samples, found: Estimate) -> Estimate:
    """The estimate again, with a free scale on each drive that convincingly needs one."""
    moving = np.flatnonzero(samples.moves).tolist()
    # A wrong scale inflates the residuals that it is judged by, so judge with every scale free.
    free = estimate(samples, make_prior(samples, scaled=moving))
    if _has_known_load(samples):
        sure = [j for j in moving if _shown(samples, free, free.prior, j).is_sure()]
        return estimate(samples, make_prior(samples, scaled=sure))
    if not (_much_better(samples, free, found) and (scaled := _fewest(samples, free, moving))):
        return found
    trial = estimate(samples, make_prior(samples, scaled=scaled))
    return trial if _much_better(samples, trial, found) else found


def _much_better(samples: Samples, new: Estimate, old: Estimate) -> bool:
    return bool((new.unexplained(samples) < _MUCH_BETTER * old.unexplained(samples)).any())


def _has_known_load(samples: Samples) -> bool:
    return len({run.mass for run in samples.runs}) > 1


def _fewest(samples: Samples, free: Estimate, moving: list[int]) -> list[int]:
    """Frees one scale after another, for as long as the likeliest is clearly off. One is never freed."""
    scaled: list[int] = []
    while len(scaled) < len(moving) - 1:
        priors = {j: make_prior(samples, scaled=[*scaled, j]) for j in moving if j not in scaled}
        shown = {j: _shown(samples, free, prior, j) for j, prior in priors.items()}
        if not (off := [j for j in priors if shown[j].is_sure() and shown[j].is_off()]):
            break
        scaled.append(max(off, key=lambda j: _evidence(free, priors[j])))
    # A later choice may have explained an earlier one away.
    prior = make_prior(samples, scaled=scaled)
    return [j for j in scaled if _shown(samples, free, prior, j).is_off()]


def doubts(samples: Samples, found: Estimate) -> list[str]:
    """A sentence if the links came out heavier or lighter in just the way that a wrong scale would."""
    model, fitted = samples.model, found.prior.basis[term(samples.model, "torque_scale")].any(axis=1)
    if _has_known_load(samples) and fitted.any():
        return []
    described = samples.rigid @ parameters(model)
    measured = samples.rigid @ found.theta[: samples.rigid.shape[2]]
    size = samples.rms(described)
    loaded = samples.moves & (size > 3 * samples.rms(found.residual, samples.moving))
    ratio = np.sum(described * measured, axis=0, where=samples.usable) / np.maximum(
        np.sum(described**2, axis=0, where=samples.usable), 1e-300
    )
    slack = np.clip(
        3 * samples.rms(found.residual, samples.moving), 0.01 * size, _ALIKE * np.abs(ratio) * size
    )
    in_step = samples.rms(measured - ratio * described) < slack
    off = loaded & in_step & (np.abs(ratio - 1) > _CLEARLY_OFF)
    if not (off.any() and (off == loaded).all() and np.ptp(ratio[off]) < 2 * _ALIKE * ratio[off].mean()):
        for j in np.flatnonzero(off).tolist():
            off[j] = not _shown(samples, found, make_prior(samples, scaled=[j]), j).is_sure()
    if not off.any():
        return []
    # One sentence gives one factor, so it names the joints that agree with the most loaded.
    factor = float(ratio[np.argmax(size * off)])
    names = ", ".join(np.array(model.joint_names)[off & (np.abs(ratio - factor) < 2 * _ALIKE * abs(factor))])
    return [
        f"The efforts of {names} are {factor:.2f} times the model's. The log cannot tell heavier or lighter "
        f"links from a torque scale of {1 / factor:.2f}, and the fit took it as mass. A known payload would "
        "settle it: add a second log with --loaded LOG --mass KG."
    ]


def offset_doubts(
    samples: Samples,
    fitted: Model,
) -> Iterator[str]:
    """A sentence for each drive whose new offset is a good part of a load that seldom changed."""
    model, load = samples.model, samples.rigid @ parameters(fitted) + samples.known
    mean = np.sum(load, axis=0, where=samples.usable) / np.maximum(samples.usable.sum(axis=0), 1)
    added = (fitted.drives.offset - model.drives.offset) * fitted.drives.torque_scale
    steady = np.abs(mean) > _STEADY * np.maximum(samples.rms(load), samples.rms(samples.effort()) / 2)
    for j in np.flatnonzero(steady & (np.abs(added) > _LARGE_OFFSET * np.abs(mean))).tolist():
        joint, factor = model.description.independent[j], 1 + added[j] / mean[j]
        cause = "A wrong mass"
        if 1 / _FURTHEST < factor < _FURTHEST:
            cause = f"A torque scale of {fitted.drives.torque_scale[j] / factor:.2f} or a wrong mass"
        yield (
            f"The offset of {joint.name}, {fitted.drives.offset[j]:.3g} {joint.effort_unit}, is "
            f"{abs(factor - 1):.0%} of its load, which changes little here. {cause} looks the same, and then "
            f"this model pushes the joint wrongly in other poses. Check it from another pose first."
        )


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
