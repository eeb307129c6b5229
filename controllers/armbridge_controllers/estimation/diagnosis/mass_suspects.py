"""Mass that the model may lack, on each body. On the hand or close to it, that is a payload."""

from collections.abc import Iterator

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.bodies import GROUND, attachments
from armbridge_controllers.dynamics.inertia import parameters_of
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.regressor import parameters
from armbridge_controllers.estimation.diagnosis.suspect import COMMON, UNCOMMON, Suspect

# How many of a link's ten inertial parameters each form frees.
_FORMS = {"mass": 1, "placed": 4, "solid": 10}

# A likely payload as a part of the arm's mass, and a hand's length as a part of its reach.
_PAYLOAD, _HAND = 0.3, 0.2


def mass_suspects(model: Model, pose: Array) -> Iterator[Suspect]:
    """Lengths are measured at `pose` (n,)."""
    description, own = model.description, parameters(model).reshape(-1, 10)
    attached = attachments(description)
    links = [joint.child for joint in description.moving]
    parents = [attached[joint.parent].body for joint in description.moving]
    places = np.array([model.link_pose(pose, link)[:3, 3] for link in [*links, model.tool]])
    hand = attached[model.tool].body
    mass, length = _PAYLOAD * max(own[:, 0].sum(), 0.1), _HAND * _reach(model, places, parents, hand)
    spread = mass * np.array([1.0, *[length] * 3, *[length**2] * 6])
    carried = own[:, 0].copy()
    for body in reversed(range(len(links))):
        if parents[body] != GROUND:
            carried[parents[body]] += carried[body]

    def forms(cause: str, surprise: float, link: str, basis: Array, spread: Array) -> Iterator[Suspect]:
        least = np.array([-carried[attached[link].body], *[-np.inf] * 9])
        for form, p in _FORMS.items():
            yield Suspect(
                cause,
                (),
                form,
                surprise,
                spread[:p],
                link=link,
                basis=basis[:, :p],
                least=least[:p],
                reach=1.2 * length / _HAND,
            )

    yield from forms("payload", COMMON - 2, model.tool, np.eye(10), spread)
    wrist = _chain(parents, hand)[1:3]
    for body, link in enumerate(links):
        # Here the first parameter is more of the same: mass spread through the link as its own is.
        basis = np.eye(10)
        if own[body, 0] > 0:
            basis[:, 0] = own[body] / own[body, 0]
        if body == hand and own[body, 0] > 0:
            centre = np.append(own[body, 1:4] / own[body, 0], 1.0)
            point = np.column_stack([parameters_of(np.outer(centre, centre)), basis[:, 1:]])
            yield next(forms("payload", COMMON, link, point, spread))
        on_hand = body >= hand != GROUND and (body == hand or parents[body] >= hand)
        if on_hand or (body in wrist and np.linalg.norm(places[body] - places[hand]) < length):
            yield from forms("payload", COMMON + (body != hand), link, basis, spread)
        else:
            yield from forms("link_mass", UNCOMMON, link, basis, spread * (0.1 + own[body, 0] / mass / 2))


def _chain(parents: list[int], body: int) -> list[int]:
    """The body and those that carry it, down to the ground."""
    return [] if body == GROUND else [body, *_chain(parents, parents[body])]


def _reach(model: Model, places: Array, parents: list[int], hand: int) -> float:
    """The length of the chain from the first joint to the tool, whose place is the last."""
    chain = [len(places) - 1, *_chain(parents, hand)]
    offsets = [float(np.linalg.norm(link.inertial.com)) for link in model.description.links.values()]
    return max(float(np.linalg.norm(np.diff(places[chain], axis=0), axis=1).sum()), *offsets, 0.05)
