"""Prefers a plain explanation: links as described, and a payload only if there must be one."""

import numpy as np

from armbridge_controllers.dynamics.bodies import body_inertias
from armbridge_controllers.dynamics.regressor import parameters
from armbridge_controllers.estimation.fitting.estimate import Estimate, estimate
from armbridge_controllers.estimation.fitting.models import EVERYTHING, Parts, model_of
from armbridge_controllers.estimation.fitting.prior import make_prior, term
from armbridge_controllers.estimation.fitting.pruning import pruned
from armbridge_controllers.estimation.fitting.samples import Samples
from armbridge_urdf.check import estimated_links
from armbridge_urdf.inertia import is_physical

# What a further parameter must take off the weighted squares. Chance alone would take 1.
_PRICE = 3.0
_PAYLOAD_PARAMETERS = 4


def simplest(samples: Samples, full: Estimate) -> tuple[Estimate, Parts]:
    """The pruned estimate to use, and the parts of it to keep. Impossible or guessed links are refitted."""
    model = samples.model
    description, inertial = model.description, slice(samples.rigid.shape[2])
    lean = pruned(samples, full)
    physical = all(is_physical(link.inertial) for link in description.links.values())
    if estimated_links(description):
        return lean, EVERYTHING
    if not (physical and np.linalg.eigvalsh(body_inertias(description)).min() > 1e-12):
        return lean, EVERYTHING
    scaled = np.flatnonzero(full.prior.basis[term(model, "torque_scale")].any(axis=1)).tolist()
    plain = estimate(samples, make_prior(samples, links=False, scaled=scaled))
    misfit = full.misfit * full.caution

    def cost(parts: Parts) -> float:
        theta = plain.theta
        theta[inertial] = parameters(model_of(samples, plain, plain.z, parts))
        return misfit.at(theta - full.prior.centre) + _PRICE * _PAYLOAD_PARAMETERS * ("payload" in parts)

    parts = min(EVERYTHING - {"links", "payload"}, EVERYTHING - {"links"}, key=cost)
    of_bodies = full.prior.basis[inertial].any(axis=0)
    shown = np.sum(1 - np.diag(full.covariance()) / np.maximum(full.variances, 1), where=of_bodies)
    reshaped = (lean.free & of_bodies & (lean.prior.groups > 0)).any()
    if reshaped and cost(parts) >= misfit.at(full.theta - full.prior.centre) + _PRICE * shown:
        return lean, EVERYTHING
    plain = pruned(samples, plain)
    return plain, parts if plain.free[0] else parts - {"payload"}
