"""Every explanation that is tried, with what is believed of it beforehand.

Priors are stated against the arm's own masses, lengths and torques, so nothing here is tuned to one arm.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.diagnosis.evidence import Evidence, mean
from armbridge_controllers.dynamics.bodies import attachments
from armbridge_controllers.dynamics.model import Model

# Minus the log of how likely a fault is beforehand. A rare one must explain more before it is preferred.
_COMMON, _UNCOMMON, _RARE = 5.0, 8.0, 11.0

_FRICTION_FORMS = {
    "coulomb": [0],
    "viscous": [1],
    "both": [0, 1],
    "shaped": [0, 1, 2],
    "loaded": [0, 1, 2, 3],
}
_MASS_FORMS = {"mass": 1, "placed": 4, "solid": 10}
_CLIPPED_FRACTIONS = (0.98, 0.95, 0.9, 0.8, 0.7, 0.55, 0.4)


@dataclass(frozen=True, eq=False)
class Suspect:
    """One possible fault at `joints` or on `link`, in one `form`, with p parameters.

    Beforehand, the parameters are normal about `centre` (p,) with deviations `spread` (p,). A fault that
    only adds torque has `columns` (K, n, p). `level` is the effort at which a drive saturates.
    """

    cause: str
    joints: tuple[int, ...]
    form: str
    surprise: float
    spread: Array
    centre: Array | float = 0.0
    columns: Array | None = None
    link: str | None = None
    level: float = 0.0

    @property
    def slot(self) -> tuple[object, ...]:
        """Suspects that share a slot are forms of one fault, and exclude each other."""
        return self.cause, self.joints, None if self.cause == "payload" else self.link

    @property
    def joint(self) -> int | None:
        """The joint, if this is a fault of one."""
        return self.joints[0] if len(self.joints) == 1 else None


def timing(evidence: Evidence, scored: Mask, period: float) -> list[Suspect]:
    """The tick or so by which torque and position are out of step in any log. It is always allowed for."""
    groups = _by_signal(evidence, scored)
    return [Suspect("timing", joints, form, 0.0, np.array([period])) for form, joints in groups.items()]


def suspects(model: Model, evidence: Evidence, scored: Mask, moving: Mask, size: Array) -> list[Suspect]:
    """`scored` joints have a torque to compare, `moving` ones move, and `size` (n,) is their RMS torque."""
    found = list(_masses(model, evidence))
    for form, joints in _by_signal(evidence, scored).items():
        if moving.any():
            found.append(Suspect("delay", joints, form, _COMMON - 1, np.array([0.05])))
        if len(joints) > 1:
            found.append(Suspect("torque_scale", joints, form, _COMMON, np.array([0.4])))
        # Efforts in the wrong unit.
        found.append(Suspect("torque_scale", joints, form, _UNCOMMON, np.array([4.0])))
    for j, joint in enumerate(model.description.independent):
        if scored[j] or moving[j]:
            found.append(Suspect("zero", (j,), "", _COMMON, np.array([0.6 if joint.unit == "rad" else 0.1])))
            found.append(Suspect("sign", (j,), "joint", _COMMON, np.empty(0)))
        if scored[j]:
            form = "effort" if evidence.measures_effort[j] else "command"
            found.append(Suspect("sign", (j,), "position", _COMMON + 0.5, np.empty(0)))
            found.append(Suspect("sign", (j,), "effort", _COMMON + 1, np.empty(0)))
            found.append(Suspect("torque_scale", (j,), form, _COMMON, np.array([0.4])))
            if moving[j]:
                found.append(Suspect("delay", (j,), form, _UNCOMMON, np.array([0.05])))
                found += _of_drive(model, evidence, j, float(size[j]))
                found += _saturations(model, evidence, j)
    return found


def _by_signal(evidence: Evidence, scored: Mask) -> dict[str, tuple[int, ...]]:
    groups = {"effort": scored & evidence.measures_effort, "command": scored & ~evidence.measures_effort}
    return {form: tuple(np.flatnonzero(mask).tolist()) for form, mask in groups.items() if mask.any()}


def _masses(model: Model, evidence: Evidence) -> Iterator[Suspect]:
    """Mass added to each body. On the tool, or a body within a hand's length of it, that is a payload."""
    description = model.description
    attached = attachments(description)
    links = [joint.child for joint in description.moving]
    pose = evidence.q[0, 0]
    places = np.array([model.link_pose(pose, link)[:3, 3] for link in [*links, model.tool]])
    parents = [attached[joint.parent].body for joint in description.moving]
    chain, body = [len(links)], attached[model.tool].body
    while body >= 0:
        chain.append(body)
        body = parents[body]
    offsets = [float(np.linalg.norm(link.inertial.com)) for link in description.links.values()]
    reach = max(float(np.linalg.norm(np.diff(places[chain], axis=0), axis=1).sum()), *offsets, 0.05)
    total = sum(link.inertial.mass for name, link in description.links.items() if attached[name].body >= 0)
    mass, length = 0.3 * max(total, 0.1), 0.2 * reach
    spread = mass * np.array([1.0, *[length] * 3, *[length**2] * 6])

    hand = attached[model.tool].body
    for body, link in enumerate(links):
        beside = body > hand and parents[body] >= hand
        near = np.linalg.norm(places[body] - places[hand]) < length and hand >= 0 and body == parents[hand]
        for form, count in _MASS_FORMS.items():
            if body == hand:
                yield Suspect("payload", (), form, _COMMON - 2, spread[:count], link=model.tool)
            elif count > 1 and (near or beside):
                yield Suspect("payload", (), form, _COMMON + 1, spread[:count], link=link)
            elif count > 1 and parents[body] >= 0:
                yield Suspect("link_mass", (), form, _UNCOMMON, spread[:count], link=link)


def _of_drive(model: Model, evidence: Evidence, j: int, size: float) -> Iterator[Suspect]:
    """Faults that add a torque at drive j, which a belt or differential may share between joints."""
    row = model.drives.coupling[j]

    def spread_for(columns: Array, share: float) -> Array:
        return np.asarray(share * size / (np.sqrt(np.mean(columns**2, axis=0)) + 1e-9))

    def adding(cause: str, form: str, surprise: float, columns: Array, spread: Array) -> Suspect:
        return Suspect(cause, (j,), form, surprise, spread, columns=columns[:, None, :] * row[:, None])

    shapes = evidence.shapes[:, j]
    spread = spread_for(shapes[:, [0, 1, 0, 0]], 0.5) * [1, 1, 0.5, 0.2]
    for form, kept in _FRICTION_FORMS.items():
        yield adding("friction", form, _COMMON - 1, shapes[:, kept], spread[kept])
    acceleration = mean(evidence.qdd @ row)[:, None]
    yield adding("rotor_inertia", "", _UNCOMMON, acceleration, spread_for(acceleration, 0.5))
    yield adding("offset", "", _UNCOMMON, np.ones_like(acceleration), np.array([0.5 * size]))
    play = np.array([0.02 if model.description.independent[j].unit == "rad" else 0.002])
    for index, form in enumerate(("motion", "load")):
        yield Suspect("backlash", (j,), form, _RARE, play, columns=evidence.slack[:, :, j, index, None])


def _saturations(model: Model, evidence: Evidence, j: int) -> Iterator[Suspect]:
    """The drive gives no more than a level although the log says more, or reports no more although it
    gives it. The first parameter is near 1 and the second moves the level."""
    rows = evidence.valid[:, j]
    logged = np.where(rows[:, None], evidence.sampled[:, :, j], 0.0)
    states = (each.reshape(-1, model.n) for each in (evidence.q, evidence.qd, evidence.qdd))
    needed = model.expected_effort(*states)[:, j].reshape(logged.shape)
    sizes = np.abs(logged[rows])
    cases = [("delivered", logged, 1.0, level) for level in np.quantile(sizes, _CLIPPED_FRACTIONS)]
    for form, torque, side, level in [*cases, ("reported", needed, -1.0, np.quantile(sizes, 0.97))]:
        beyond = torque - np.clip(torque, -level, level)
        if level > 0 and beyond.any():
            columns = np.zeros((len(logged), model.n, 2))
            columns[:, j] = side * np.column_stack([mean(beyond), -mean(np.sign(beyond))])
            spread, centre = np.array([0.03, 0.05 * level]), np.array([1.0, 0.0])
            yield Suspect("saturation", (j,), form, _RARE, spread, centre, columns, level=float(level))
