"""Torque scales, where the data can tell them from mass.

A link's inertia shows in every joint that carries it, so one drive's scale can be judged against the
others. That is a choice between explanations, and the diagnosis makes it, so that the two cannot differ.
A scale that all share looks exactly like heavier links; only a known load tells those apart.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.regressor import parameters
from armbridge_controllers.estimation.diagnosis.finding import Finding
from armbridge_controllers.estimation.fitting import solver
from armbridge_controllers.estimation.fitting.estimate import Estimate, estimate
from armbridge_controllers.estimation.fitting.prior import make_prior, term
from armbridge_controllers.estimation.fitting.samples import Samples
from armbridge_controllers.words import listed

# A known load shows a scale only if it would with this many times the prior's variance, which is next to no
# faith in the URDF, and then to within this share.
_NO_FAITH, _LOOSEST = 100.0, 0.05
# Beyond this factor a log's unit or sign is wrong, and a controller must not act on it.
_FURTHEST = 4.0
# A load is steady if its mean is this share of its RMS, and an offset large if this share of that mean.
_STEADY, _LARGE_OFFSET = 0.8, 0.05

_SETTLE = "A known payload would settle it: add a second log with --loaded LOG --mass KG."


@dataclass(frozen=True, eq=False)
class Scales:
    """The `model` with the scales that are sure, their `deviations` (n,), NaN for the others, and a sentence
    for each that may as well be mass."""

    model: Model
    deviations: Array
    warnings: tuple[str, ...] = ()


def diagnosed(model: Model, findings: Sequence[Finding]) -> Scales:
    """The scales for which `compare` offers an edit."""
    scale, deviations, warnings = model.drives.torque_scale.copy(), np.full(model.n, np.nan), []
    # A drive that truly reports another torque than it is asked for is in balance.
    for each in (each for each in findings if each.details.get("of") != "response"):
        if each.cause != "torque_scale":
            if each.cause in ("payload", "link_mass") and any("torque scale" in name for name in each.rivals):
                warnings.append(f"{each.message} The fit took it as mass. {_SETTLE}")
        elif each.joint and not each.rivals and 1 / _FURTHEST < each.value < _FURTHEST:
            j = model.joint_names.index(each.joint)
            scale[j], deviations[j] = scale[j] * each.value, scale[j] * (each.uncertainty or np.nan)
        else:
            joints = listed([each.joint] if each.joint else each.details.get("joints", ["all joints"]))
            warnings.append(
                f"The efforts of {joints} are {1 / each.value:.2f} times the model's. The log cannot tell "
                f"heavier or lighter links from a torque scale of {each.value:.2f}, and the fit took it as "
                f"mass. {_SETTLE}"
            )
    rescaled = Model(model.description, replace(model.drives, torque_scale=scale), tool=model.tool)
    return Scales(rescaled, deviations, tuple(warnings))


def weighed(samples: Samples) -> Estimate:
    """The estimate with a free scale on each drive for which a known load shows it."""
    moving = np.flatnonzero(samples.moves).tolist()
    free = estimate(samples, make_prior(samples, scaled=moving))
    misfit, prior = free.misfit.through(free.prior.basis), free.prior
    rows = term(samples.model, "torque_scale")
    relative = prior.basis[rows] / prior.centre[rows, None]
    spread = relative @ solver.covariance(misfit, np.full(len(prior.groups), _NO_FAITH))
    factor, deviation = 1 + spread @ misfit.pull, np.sqrt(np.sum(spread * relative, axis=1))
    sure = (deviation < _LOOSEST * factor) & (factor > 1 / _FURTHEST) & (factor < _FURTHEST)
    return estimate(samples, make_prior(samples, scaled=[j for j in moving if sure[j]]))


def offset_doubts(samples: Samples, fitted: Model) -> Iterator[str]:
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
