"""The errors of joints and drives that are tried.

Priors are stated against the arm's own masses, lengths and torques, so nothing here is tuned to one arm.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.dynamics.drives import Drives
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.balance import (
    BRISK_ACCELERATION,
    BRISK_SPEED,
    NON_NEGATIVE_TERMS,
    WIDTHS,
    friction,
)
from armbridge_controllers.estimation.diagnosis.clipping import clipped_level
from armbridge_controllers.estimation.diagnosis.evidence import Evidence, mean
from armbridge_controllers.estimation.diagnosis.hypothesis import COMMON, RARE, UNCOMMON, Hypothesis
from armbridge_controllers.estimation.diagnosis.noise import Noise
from armbridge_controllers.estimation.statistics import rms

FRICTION_FORMS = {
    "coulomb": ("coulomb",),
    "viscous": ("viscous",),
    "both": ("coulomb", "viscous"),
    "law": ("coulomb", "viscous", "load_friction", "root_friction"),
}

# One standard deviation beforehand: of a zero, of play, of the logarithm of a scale, and of a delay in s.
ZERO, PLAY = {"rad": 0.6, "m": 0.1}, {"rad": 0.03, "m": 0.003}
SCALE, DELAY = 0.4, 0.05
# The same of a drive's terms, as the share of its joint's torque that they take; and of load_friction.
_OF_TORQUE, _LOAD_FRICTION = 0.5, 0.2
# The same of the share of the torque beyond a level that is cut off, and of that level over itself.
_CUT_OFF, _LEVEL = 0.03, 0.05
# A level is looked for in no fewer points than this, nor than this share of them.
_FEWEST_CLIPPED, _LEAST_CLIPPED = 5, 0.01


def allowances(evidence: Evidence, scored: Mask, period: float) -> list[Hypothesis]:
    """What sampling does to any log. These are always fitted, and are no findings.

    Torque and position are a tick or so out of step. And while a drive holds a goal, its loop's torque
    runs down as the joint moves, so an effort read just before the next goal is below the mean.
    """
    found = []
    for form, joints in _by_signal(evidence, scored).items():
        found.append(Hypothesis("timing", joints, form, 0.0, np.array([period])))
        columns = -evidence.ripple * np.isin(np.arange(len(scored)), joints)[:, None]
        if columns.any():
            centre = period / 4 if form == "effort" else 0.0
            found.append(Hypothesis("ripple", joints, form, 0.0, np.full(2, period / 2), centre, columns))
    # The drives on a bus are read in turn, so each at its own point in the tick.
    for j in np.flatnonzero(scored & evidence.measures_effort & evidence.ripple.any(axis=(0, 2))).tolist():
        columns = -evidence.ripple * (np.arange(len(scored)) == j)[:, None]
        found.append(Hypothesis("ripple", (j,), "own", 0.0, np.full(2, period / 4), 0.0, columns))
    return found


def joint_hypotheses(model: Model, evidence: Evidence, noise: Noise, residual: Array) -> list[Hypothesis]:
    """Those of joints and drives. `residual` (K, n) is that of the model as it stands."""
    found, scored, moving = [], np.asarray(evidence.valid.any(axis=0)), noise.moving
    terms, widths = evidence.columns(model.drives), _likeliest_widths(model, evidence, residual)
    laws = [(model.drives.friction_speed, terms), (widths, evidence.columns(model.drives, widths))]
    states = (each.reshape(-1, model.n) for each in (evidence.q, evidence.qd, evidence.qdd))
    needed = model.expected_effort(*states).reshape(evidence.q.shape)
    for form, joints in _by_signal(evidence, scored).items():
        if moving.any():
            found.append(Hypothesis("delay", joints, form, COMMON - 1, np.array([DELAY])))
        if len(joints) > 1:
            found.append(Hypothesis("torque_scale", joints, form, COMMON, np.array([SCALE])))
            found.append(Hypothesis("sign", joints, "effort", COMMON, np.empty(0)))
    for j, joint in enumerate(model.description.independent):
        if scored[j] or moving[j]:
            found.append(Hypothesis("zero", (j,), "", COMMON, np.array([ZERO[joint.unit]])))
            found.append(Hypothesis("sign", (j,), "joint", COMMON, np.empty(0)))
        if scored[j]:
            form = "effort" if evidence.measures_effort[j] else "command"
            found.append(Hypothesis("sign", (j,), "position", COMMON + 0.5, np.empty(0)))
            found.append(Hypothesis("sign", (j,), "effort", COMMON + 1, np.empty(0)))
            found.append(Hypothesis("torque_scale", (j,), form, COMMON, np.array([SCALE])))
            if moving[j]:
                found.append(Hypothesis("delay", (j,), form, UNCOMMON, np.array([DELAY])))
                found += _of_drive(model.drives, laws, j, float(noise.size[j]), joint.unit)
                found += _backlashes(evidence, j, PLAY[joint.unit])
                found += _saturations(evidence, needed, j)
    return found


def _by_signal(evidence: Evidence, scored: Mask) -> dict[str, tuple[int, ...]]:
    groups = {"effort": scored & evidence.measures_effort, "command": scored & ~evidence.measures_effort}
    return {form: tuple(np.flatnonzero(mask).tolist()) for form, mask in groups.items() if mask.any()}


def _likeliest_widths(model: Model, evidence: Evidence, residual: Array) -> Array:
    """(n,): for each drive the friction_speed that fits best, by a quick regression of that drive alone."""
    drives, valid = model.drives, evidence.valid
    terms, to_drives = evidence.columns(drives), np.linalg.inv(drives.coupling)
    wanted = (residual * drives.torque_scale + friction(drives, terms)) @ to_drives
    others = [terms["rotor_inertia"], terms["offset"], mean(evidence.rigid) @ to_drives]
    widths, misfits = WIDTHS[::2, None] * rms(terms["viscous"], valid), []
    for each in widths:
        tried = evidence.columns(drives, each)
        columns = np.stack([*(tried[name] for name in FRICTION_FORMS["law"]), *others], axis=-1)
        columns, side = (columns * valid[..., None]).swapaxes(0, 1), (wanted * valid).T[..., None]
        misfits.append(np.sum((side - columns @ (np.linalg.pinv(columns) @ side)) ** 2, axis=(1, 2)))
    return np.asarray(widths[np.argmin(misfits, axis=0), range(model.n)])


def _of_drive(
    drives: Drives, laws: Sequence[tuple[Array, dict[str, Array]]], j: int, size: float, unit: str
) -> Iterator[Hypothesis]:
    """Changes to the terms of drive j. `laws` holds friction's widths and the balance's columns for them,
    the model's own first."""
    own, row = laws[0][1], drives.coupling[j]
    brisk = {
        "rotor_inertia": BRISK_ACCELERATION[unit],
        "viscous": BRISK_SPEED[unit],
        "root_friction": BRISK_SPEED[unit] ** 0.5,
    }

    def changing(cause: str, form: str, surprise: float, names: Sequence[str], law: int = 0) -> Hypothesis:
        widths, terms = laws[law]
        columns, before = (np.column_stack([each[name][:, j] for name in names]) for each in (terms, own))
        stated = np.array([getattr(drives, name)[j] for name in names])
        usual = np.maximum(np.sqrt(np.mean(columns**2, axis=0)), [brisk.get(name, 1e-9) for name in names])
        spread = _OF_TORQUE * size / usual
        return Hypothesis(
            cause,
            (j,),
            form,
            surprise,
            np.where(np.equal(names, "load_friction"), _LOAD_FRICTION, spread),
            columns=columns[:, None] * row[:, None],
            constant=np.outer((columns - before) @ stated, row) if law else 0.0,
            least=np.where(np.isin(names, NON_NEGATIVE_TERMS), -stated, -np.inf),
            width=float(widths[j]),
        )

    yield from (changing("friction", form, COMMON - 1, names) for form, names in FRICTION_FORMS.items())
    if laws[1][0][j] != drives.friction_speed[j]:
        yield changing("friction", "law", COMMON + 1, FRICTION_FORMS["law"], law=1)
    yield changing("rotor_inertia", "", COMMON + 1, ["rotor_inertia"])
    yield changing("offset", "", UNCOMMON, ["offset"])


def _backlashes(evidence: Evidence, j: int, play: float) -> Iterator[Hypothesis]:
    """In motion either the link or its encoder may trail the other, but a link only gives way to its load."""
    for index, (form, least) in enumerate((("motion", -np.inf), ("load", 0.0), ("sag", 0.0))):
        columns = evidence.slack[:, :, j, index, None]
        yield Hypothesis("backlash", (j,), form, RARE, np.array([play]), columns=columns, least=least)


def _saturations(evidence: Evidence, needed: Array, j: int) -> Iterator[Hypothesis]:
    """The drive gives no more than a level although the log says more, or reports no more although it
    gives it. `needed` (K, P, n) is the model's effort. The parameters are a factor near 1, and a shift
    of the level."""
    rows = evidence.valid[:, j, None]
    logged, modelled = (np.where(rows, each[:, :, j], np.nan) for each in (evidence.sampled, needed))
    for form, given, asked, side in (
        ("delivered", modelled, logged, 1.0),
        ("reported", logged, modelled, -1.0),
    ):
        if level := clipped_level(
            given.ravel(), asked.ravel(), max(_FEWEST_CLIPPED, int(_LEAST_CLIPPED * given.size))
        ):
            beyond = np.nan_to_num(asked - np.clip(asked, -level, level))
            columns = np.zeros((*evidence.valid.shape, 2))
            columns[:, j] = side * np.column_stack([mean(beyond), -mean(np.sign(beyond))])
            spread, centre = np.array([_CUT_OFF, _LEVEL * level]), np.array([1.0, 0.0])
            yield Hypothesis(
                "saturation",
                (j,),
                form,
                UNCOMMON,
                spread,
                centre,
                columns,
                level=level,
                least=np.array([0, -level / 2]),
            )
