"""Every explanation that is tried.

Priors are stated against the arm's own masses, lengths and torques, so nothing here is tuned to one arm.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.diagnosis.clipping import clipped_level
from armbridge_controllers.estimation.diagnosis.evidence import Evidence, mean
from armbridge_controllers.estimation.diagnosis.mass_suspects import mass_suspects
from armbridge_controllers.estimation.diagnosis.suspect import COMMON, RARE, UNCOMMON, Suspect

_FRICTION_FORMS = {
    "coulomb": [0],
    "viscous": [1],
    "both": [0, 1],
    "shaped": [0, 1, 2],
    "loaded": [0, 1, 2, 3],
}


def allowances(evidence: Evidence, scored: Mask, period: float) -> list[Suspect]:
    """What sampling does to any log. These are always fitted, and are no findings.

    Torque and position are a tick or so out of step. And while a drive holds a goal, its loop's torque
    runs down as the joint moves, so an effort read just before the next goal is below the mean.
    """
    found = []
    for form, joints in _by_signal(evidence, scored).items():
        found.append(Suspect("timing", joints, form, 0.0, np.array([period])))
        columns = -evidence.ripple * np.isin(np.arange(len(scored)), joints)[:, None]
        if columns.any():
            centre = period / 4 if form == "effort" else 0.0
            found.append(Suspect("ripple", joints, form, 0.0, np.full(2, period / 2), centre, columns))
    # The drives on a bus are read in turn, so each at its own point in the tick.
    for j in np.flatnonzero(scored & evidence.measures_effort & evidence.ripple.any(axis=(0, 2))).tolist():
        columns = -evidence.ripple * (np.arange(len(scored)) == j)[:, None]
        found.append(Suspect("ripple", (j,), "own", 0.0, np.full(2, period / 4), 0.0, columns))
    return found


def suspects(model: Model, evidence: Evidence, scored: Mask, moving: Mask, size: Array) -> list[Suspect]:
    """`scored` joints have a torque to compare, `moving` ones move, and `size` (n,) is their RMS torque."""
    found = list(mass_suspects(model, evidence.q[0, 0]))
    states = (each.reshape(-1, model.n) for each in (evidence.q, evidence.qd, evidence.qdd))
    needed = model.expected_effort(*states).reshape(evidence.q.shape)
    for form, joints in _by_signal(evidence, scored).items():
        if moving.any():
            found.append(Suspect("delay", joints, form, COMMON - 1, np.array([0.05])))
        if len(joints) > 1:
            found.append(Suspect("torque_scale", joints, form, COMMON, np.array([0.4])))
            found.append(Suspect("sign", joints, "effort", COMMON, np.empty(0)))
    for j, joint in enumerate(model.description.independent):
        if scored[j] or moving[j]:
            found.append(Suspect("zero", (j,), "", COMMON, np.array([0.6 if joint.unit == "rad" else 0.1])))
            found.append(Suspect("sign", (j,), "joint", COMMON, np.empty(0)))
        if scored[j]:
            form = "effort" if evidence.measures_effort[j] else "command"
            found.append(Suspect("sign", (j,), "position", COMMON + 0.5, np.empty(0)))
            found.append(Suspect("sign", (j,), "effort", COMMON + 1, np.empty(0)))
            found.append(Suspect("torque_scale", (j,), form, COMMON, np.array([0.4])))
            if moving[j]:
                found.append(Suspect("delay", (j,), form, UNCOMMON, np.array([0.05])))
                found += _of_drive(model, evidence, j, float(size[j]))
                found += _saturations(evidence, needed, j)
    return found


def _by_signal(evidence: Evidence, scored: Mask) -> dict[str, tuple[int, ...]]:
    groups = {"effort": scored & evidence.measures_effort, "command": scored & ~evidence.measures_effort}
    return {form: tuple(np.flatnonzero(mask).tolist()) for form, mask in groups.items() if mask.any()}


def _of_drive(model: Model, evidence: Evidence, j: int, size: float) -> Iterator[Suspect]:
    """Faults that add a torque at drive j, which a belt or differential may share between joints."""
    row = model.drives.coupling[j]

    def spread_for(columns: Array, share: float) -> Array:
        return np.asarray(share * size / (np.sqrt(np.mean(columns**2, axis=0)) + 1e-9))

    def adding(cause: str, form: str, surprise: float, columns: Array, spread: Array) -> Suspect:
        return Suspect(cause, (j,), form, surprise, spread, columns=columns[:, None, :] * row[:, None])

    shapes = evidence.shapes[:, j]
    spread = spread_for(shapes[:, [0, 1, 0, 0]], 0.5) * [1, 1, 0.5, 0.2]
    drives = model.drives
    least = -np.array(
        [
            drives.coulomb[j] + drives.joint_coulomb[j],
            drives.viscous[j] + drives.joint_viscous[j],
            np.inf,
            np.inf,
        ]
    )
    for form, kept in _FRICTION_FORMS.items():
        yield replace(adding("friction", form, COMMON - 1, shapes[:, kept], spread[kept]), least=least[kept])
    acceleration = mean(evidence.qdd @ row)[:, None]
    yield adding("rotor_inertia", "", COMMON + 1, acceleration, spread_for(acceleration, 0.5))
    yield adding("offset", "", UNCOMMON, np.ones_like(acceleration), np.array([0.5 * size]))
    play = np.array([0.02 if model.description.independent[j].unit == "rad" else 0.002])
    for index, form in enumerate(("motion", "load")):
        yield Suspect("backlash", (j,), form, RARE, play, columns=evidence.slack[:, :, j, index, None])


def _saturations(evidence: Evidence, needed: Array, j: int) -> Iterator[Suspect]:
    """The drive gives no more than a level although the log says more, or reports no more although it
    gives it. `needed` (K, P, n) is the model's effort. The parameters are a factor near 1, and a shift
    of the level."""
    rows = evidence.valid[:, j, None]
    logged, modelled = (np.where(rows, each[:, :, j], np.nan) for each in (evidence.sampled, needed))
    for form, given, asked, side in (
        ("delivered", modelled, logged, 1.0),
        ("reported", logged, modelled, -1.0),
    ):
        if level := clipped_level(given.ravel(), asked.ravel(), max(5, given.size // 100)):
            beyond = np.nan_to_num(asked - np.clip(asked, -level, level))
            columns = np.zeros((*evidence.valid.shape, 2))
            columns[:, j] = side * np.column_stack([mean(beyond), -mean(np.sign(beyond))])
            spread, centre = np.array([0.03, 0.05 * level]), np.array([1.0, 0.0])
            yield Suspect("saturation", (j,), form, UNCOMMON, spread, centre, columns, level=level)
