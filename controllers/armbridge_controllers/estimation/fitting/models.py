"""From a solution to the model that it stands for."""

from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.bodies import attachments
from armbridge_controllers.dynamics.drives import FRICTION_TERMS, Drives
from armbridge_controllers.dynamics.inertia import inertial_of, pseudo_inertia, pseudo_inertia_of
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.balance import CLEAR_OF_DOUBT
from armbridge_controllers.estimation.fitting.estimate import Estimate
from armbridge_controllers.estimation.fitting.prior import LAG, solid, term
from armbridge_controllers.estimation.fitting.samples import Samples
from armbridge_urdf.check import rough_reach
from armbridge_urdf.description import Description, Inertial
from armbridge_urdf.inertia import is_physical, nearest_physical

Part = Literal["links", "payload", "friction", "drives"]
Parts = frozenset[Part]
EVERYTHING: Parts = frozenset(get_args(Part))

_TERMS: dict[Part, tuple[str, ...]] = {
    "friction": (*FRICTION_TERMS, "offset"),
    "drives": ("rotor_inertia", "torque_scale"),
}
_DRY_TERMS = ("coulomb", "load_friction", "root_friction", "joint_coulomb")
# A term is taken as zero if its torque is under this share of what the fit leaves unexplained.
_NEGLIGIBLE = 0.02
# A load gripped further than this share of the arm's reach from its link is a misfit, not a load.
_FURTHEST_PAYLOAD = 0.5
_LEAST_REACH = 0.1  # m, for an arm whose joints all lie at one point


def model_of(samples: Samples, found: Estimate, z: Array, parts: Parts) -> Model:
    """Keeps only these parts. The others were estimated too, so as not to bias these."""
    model, theta = samples.model, found.prior.centre + found.prior.basis @ z
    description, payload = model.description, samples.payload
    # Where links change too, no motion tells a new payload from a heavier hand, so none is made up.
    if "payload" in parts and ("links" not in parts or description.links[payload].inertial.mass > 0):
        loaded = _loaded(description, payload, found.prior.payload_basis @ z[:10])
        description = _with_inertials(description, {payload: loaded})
    for body, parameters in enumerate(theta[: 10 * found.prior.solids].reshape(-1, 10)):
        description = _with_inertials(
            description, _shared_out(description, body, pseudo_inertia_of(parameters))
        )
    names = [name for part in _TERMS if part in parts for name in _TERMS[part]]
    return Model(description, _drives(samples, found, theta, names), tool=model.tool)


def _with_inertials(description: Description, inertials: dict[str, Inertial]) -> Description:
    changed = {name: replace(description.links[name], inertial=new) for name, new in inertials.items()}
    return replace(description, links=description.links | changed)


def _drives(samples: Samples, found: Estimate, theta: Array, names: list[str]) -> Drives:
    model, values = samples.model, {}
    least = _NEGLIGIBLE * samples.rms(found.residual, samples.moving)
    for name in names:
        old, new = getattr(model.drives, name), theta[term(model, name)]
        size = samples.rms(np.einsum("kjj->kj", found.columns[..., term(model, name)]), samples.moving)
        held = ~found.prior.basis[term(model, name)][:, found.free].any(axis=1)
        stays = held | (np.abs(new - old) <= CLEAR_OF_DOUBT * samples.loops.doubt(name, theta[LAG]))
        values[name] = np.where(stays, old, np.where(abs(new) * size <= least, 0, new))
    if "coulomb" in values:
        dry = samples.moves & np.any([values[name] for name in _DRY_TERMS], axis=0)
        stated = model.drives.friction_speed
        agrees = (model.drives.coulomb > 0) & (
            np.abs(found.widths - stated) < CLEAR_OF_DOUBT * samples.resolution
        )
        values["friction_speed"] = np.where(dry & ~agrees, found.widths, stated)
    return replace(model.drives, **values)


def _loaded(description: Description, link: str, change: Array) -> Inertial:
    """The link with this change of mass and first moment."""
    old = description.links[link].inertial
    mass = old.mass + change[0]
    if mass <= 0:
        return replace(old, mass=0.0)
    com = (old.mass * old.com + change[1:4]) / mass
    reach = max(rough_reach(description), _LEAST_REACH)
    return Inertial(
        float(mass), com / max(1.0, np.linalg.norm(com) / (_FURTHEST_PAYLOAD * reach)), old.inertia
    )


def _shared_out(description: Description, body: int, after: Array) -> dict[str, Inertial]:
    """New inertials for a body's links, which add up to `after`.

    No motion can tell links on one body apart. So all undergo the one map `J -> T J T^T` that takes the
    body from what it was to `after`: each stays physical, an empty one empty, and a point mass a point.
    """
    poses = {name: on.pose for name, on in attachments(description).items() if on.body == body}
    given = {name: description.links[name].inertial for name in poses}
    shares = {
        name: pose @ pseudo_inertia(nearest_physical(given[name])) @ pose.T for name, pose in poses.items()
    }
    before = solid(np.sum(list(shares.values()), axis=0), after)
    root = np.linalg.cholesky(before)
    values, vectors = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, after).T))
    if np.abs(values - 1).max() < 1e-3 and all(map(is_physical, given.values())):
        return {}
    transform = root @ vectors * np.sqrt(values) @ vectors.T @ np.linalg.inv(root)

    # What it took to make the body solid goes to its bulkiest link, or else to the first.
    main = max(shares, key=lambda name: np.trace(given[name].inertia))
    shares[main] = shares[main] + before - sum(shares.values())
    inertials = {}
    for name, share in shares.items():
        if name == main or given[name].mass != 0 or given[name].inertia.any():
            back = np.linalg.solve(poses[name], transform)
            inertials[name] = _tidy(back @ share @ back.T)
    return inertials


def _tidy(pseudo: Array) -> Inertial:
    """Far enough inside the triangle inequality to stay there when written; a point mass exactly one."""
    if pseudo[3, 3] <= 0:
        return Inertial()
    inertial = inertial_of(pseudo)
    size = np.trace(inertial.inertia)
    if size <= 1e-12 * np.trace(pseudo):
        return replace(inertial, inertia=np.zeros((3, 3)))
    return replace(inertial, inertia=(inertial.inertia + inertial.inertia.T) / 2 + 1e-6 * size * np.eye(3))
