"""Mass that the model may lack: on one body, on all of them, or from some time on.

On the hand or close to it, that is a payload.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.bodies import GROUND, attachments, body_inertias
from armbridge_controllers.dynamics.inertia import parameters_of, pseudo_inertia
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.regressor import parameters
from armbridge_controllers.estimation.diagnosis.hypothesis import COMMON, UNCOMMON, Hypothesis
from armbridge_controllers.estimation.inertia_prior import INERTIA_ERROR, body_shape, body_sizes, variations

# How many of a link's ten inertial parameters each form frees.
_FORMS = {"mass": 1, "placed": 4, "solid": 10}

# A likely payload as a part of the arm's mass, and a hand's length as a part of its reach.
_PAYLOAD, _HAND = 0.3, 0.2
_LEAST_MASS, _LEAST_REACH = 0.1, 0.05  # of an arm, in kg and m
# A mass is credible within this many times the arm's reach from its link.
_FURTHEST = 1.2
# A link's mass may be off by half of itself, and by this part of a likely payload.
_OF_PAYLOAD = 0.1
# A link weighs at least this part of what its file says.
_LIGHTEST = 0.1

# A URDF may be as rough as `identify` takes it to be, or this much better.
_ROUGHNESS = (1.0, 0.3, 0.1)
# A combination of inertial parameters is left out if it changes the torques by less than this share.
_UNSEEN = 0.003


def mass_hypotheses(model: Model, pose: Array, changes: Sequence[float]) -> Iterator[Hypothesis]:
    """Lengths are measured at `pose` (n,). `changes` are the times at which the payload may have changed."""
    description, own = model.description, parameters(model).reshape(-1, 10)
    attached = attachments(description)
    links = [joint.child for joint in description.moving]
    parents = [attached[joint.parent].body for joint in description.moving]
    places = np.array([model.link_pose(pose, link)[:3, 3] for link in [*links, model.tool]])
    hand = attached[model.tool].body
    reach = _reach(model, places, parents, hand)
    mass, length = _PAYLOAD * max(own[:, 0].sum(), _LEAST_MASS), _HAND * reach
    spread = mass * np.array([1.0, *[length] * 3, *[length**2] * 6])

    def forms(
        cause: str, surprise: float, link: str, basis: Array, spread: Array, most_lost: float
    ) -> Iterator[Hypothesis]:
        least = np.array([-most_lost, *[-np.inf] * 9])
        for form, p in _FORMS.items():
            yield Hypothesis(
                cause,
                (),
                form,
                surprise,
                spread[:p],
                link=link,
                basis=basis[:, :p],
                least=least[:p],
                reach=_FURTHEST * reach,
            )

    held = hand_mass(model)
    yield from (at_tool := list(forms("payload", COMMON - 2, model.tool, np.eye(10), spread, held)))
    for start in changes:
        # What is put down may be a payload that the model never had.
        for each in at_tool:
            yield replace(each, cause="payload_change", surprise=UNCOMMON, start=start, least=-np.inf)
    wrist = _chain(parents, hand)[1:3]
    for body, link in enumerate(links):
        on_hand = body >= hand != GROUND and (body == hand or parents[body] >= hand)
        if on_hand or (body in wrist and np.linalg.norm(places[body] - places[hand]) < length):
            basis, most_lost = _more_of(own[body]), held if body == hand else own[body, 0]
            if body == hand and own[body, 0] > 0:
                centre = np.append(own[body, 1:4] / own[body, 0], 1.0)
                point = np.column_stack([parameters_of(np.outer(centre, centre)), basis[:, 1:]])
                yield next(forms("payload", COMMON, link, point, spread, most_lost))
            yield from forms("payload", COMMON + (body != hand), link, basis, spread, most_lost)
        else:
            link, inertial = heaviest_link(model, body)
            spreads = spread * (_OF_PAYLOAD + own[body, 0] / mass / 2)
            yield from forms("link_mass", UNCOMMON, link, _more_of(inertial), spreads, most_lost_of(inertial))


def rough_links(model: Model, columns: Array, size: Array) -> list[Hypothesis]:
    """That every body is somewhat off, with the prior of `identify`. No single cause need stand in for that.

    `columns` (K, n, 10 B) is the inertial regressor, and `size` (n,) each joint's RMS torque, or inf for one
    that is not scored. The parameters are the combinations that the motion shows.
    """
    inertias = body_inertias(model.description)
    lengths, mass = body_sizes(model.description, inertias, np.where(np.isfinite(size), size, 0.0))
    shapes = (body_shape(*each, mass) for each in zip(inertias, lengths, strict=True))
    basis = block_diag(*(variations(INERTIA_ERROR * shape) for shape in shapes))
    shares = (columns @ basis / size[:, None]).reshape(-1, len(basis))
    squares, combinations = np.linalg.eigh(shares.T @ shares / len(columns))
    basis = basis @ combinations[:, squares >= min(_UNSEEN**2, squares.max())]
    ones, columns = np.ones(basis.shape[1]), columns @ basis
    return [
        Hypothesis("link_mass", (), "all", COMMON, share * ones, columns=columns, basis=basis)
        for share in _ROUGHNESS
    ]


def hand_mass(model: Model) -> float:
    """The model's mass on the tool's body and beyond it, with its payload."""
    attached = attachments(model.description)
    parents = [attached[joint.parent].body for joint in model.description.moving]
    beyond = [attached[model.tool].body in _chain(parents, body) for body in range(len(parents))]
    return float(parameters(model)[::10] @ beyond)


def heaviest_link(model: Model, body: int) -> tuple[str, Array]:
    """Of the links that make up a body, with its ten parameters in its own frame."""
    links = model.description.links
    names = [name for name, on in attachments(model.description).items() if on.body == body]
    name = max(names, key=lambda each: links[each].inertial.mass)
    return name, parameters_of(pseudo_inertia(links[name].inertial))


def most_lost_of(inertial: Array) -> float:
    """The most by which a link with these parameters can be lighter."""
    return float((1 - _LIGHTEST) * inertial[0])


def _more_of(inertial: Array) -> Array:
    """(10, 10): a basis whose first parameter is more of the same: mass spread as the body's own is."""
    basis = np.eye(10)
    if inertial[0] > 0:
        basis[:, 0] = inertial / inertial[0]
    return basis


def _chain(parents: list[int], body: int) -> list[int]:
    """The body and those that carry it, down to the ground."""
    return [] if body == GROUND else [body, *_chain(parents, parents[body])]


def _reach(model: Model, places: Array, parents: list[int], hand: int) -> float:
    """The length of the chain from the first joint to the tool, whose place is the last."""
    chain = [len(places) - 1, *_chain(parents, hand)]
    offsets = [float(np.linalg.norm(link.inertial.com)) for link in model.description.links.values()]
    return max(float(np.linalg.norm(np.diff(places[chain], axis=0), axis=1).sum()), *offsets, _LEAST_REACH)
