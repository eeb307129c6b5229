"""Identifies position servos from their goals and positions alone, and scores the result open loop."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.servo import Servos
from armbridge_controllers.estimation.diagnosis.finding import Finding
from armbridge_controllers.estimation.fitting.fit import Deviations, Fit, Only
from armbridge_controllers.estimation.fitting.models import Parts
from armbridge_controllers.estimation.fitting.scoring import Errors, Trace
from armbridge_controllers.estimation.servo.estimate import Estimate, estimate, index_of
from armbridge_controllers.estimation.servo.events import disturbed, events
from armbridge_controllers.estimation.servo.findings import diagnosis, named
from armbridge_controllers.estimation.servo.parameters import FRICTION, ServoArm
from armbridge_controllers.estimation.servo.runs import Runs, Stretch
from armbridge_controllers.estimation.servo.simulation import follow
from armbridge_controllers.estimation.servo.solver import Problem, Solution
from armbridge_controllers.progress import Progress, unreported
from armbridge_controllers.words import listed
from armbridge_urdf.edit import with_point_mass
from armbridge_urdf.errors import InputError

_STAGES = 3
# A change is kept if it is this many standard deviations from none, and more than its parameter's step.
_SHOWN = 2.0
# A fault is kept, however unsure its size, if the fit is worse by this much cost without it.
_OVERWHELMING = 30.0
_LEAST_DELAY = 0.001
_LEAST_SECONDS_MOVING = 1.0
_CLEARLY_WORSE = 1.05
# One joint may lose a little to the values that it shares: this factor, and this many rad.
_WORSE_AT_A_JOINT, _NEGLIGIBLE_ERROR = 1.5, 0.002
# No arm file has these. They are fitted only so that they do not bias the rest.
_UNWRITTEN = ("shift", "zero", "sign", "roll", "pitch", "change")
_DRIVE_FIELDS = ("rotor_inertia", *FRICTION, "offset", "torque_scale")
_SERVO_FIELDS = ("stiffness", "damping", "derivative", "speed", "acceleration", "play")


@dataclass(frozen=True, eq=False)
class ServoFit(Fit):
    """Traces and errors are of positions, predicted open loop. `baseline` is that of position = target.

    `model` has the fitted drives, and `payload` is the kg to add to its own. `fitted` (n,) marks the joints
    that were logged or have the same servo as one that was. `findings` are those that no fit mends.
    """

    servos: Servos
    servo_deviations: dict[str, Array]
    payload: float
    fitted: Mask
    baseline: Errors
    findings: tuple[Finding, ...]


def fit_servos(
    arm: ServoArm,
    runs: Runs,
    *,
    validation: Runs | None = None,
    only: Collection[Only] = (),
    progress: Progress = unreported,
) -> ServoFit:
    """Fits the loops, drives, delay and payload, or `only` payload and/or friction.

    Raises InputError if no servo moves.
    """
    moving = (runs.moving & runs.settled[:, None]).sum(axis=0) * runs.period > _LEAST_SECONDS_MOVING
    if not moving.any():
        raise InputError(
            "no servo moves, and one at rest may stand anywhere within its friction; "
            "record 20 s of `run --motion excite`, or of any motion that uses every joint"
        )
    progress(0, _STAGES)
    found = estimate(arm, runs, identifying=True)
    problem = found.problem
    progress(1, _STAGES)
    solution = _pruned(problem, _without_unsure_faults(found, only))
    written = np.array([_is_written(each.name, only) for each in problem.parameters])
    if only and not arm.known_gain[runs.joints].all():
        written |= [each.name in ("loop", "stiffness", "damping") for each in problem.parameters]
    result, covariance = problem.changed(solution.values * written), problem.covariance(solution)

    progress(2, _STAGES)
    if validation is None:
        held = [
            (part, values) for rows, values in problem.left_out(solution) for part in problem.runs.cut(rows)
        ]
        logged = problem.runs.of([part for part, _ in held]).corrected(
            found.signs, -found.signs * found.shifts
        )
        fits = [values * written for _, values in held]
    else:
        logged, fits = validation, [solution.values * written] * len(validation.parts)
    traces, baseline = _scored(arm, problem, logged, fits, solution.values)
    before = Errors.of([each.before - each.measured for each in traces])
    after = Errors.of([each.after - each.measured for each in traces])

    names, warnings = np.array(arm.model.joint_names), []
    if after.pooled > _CLEARLY_WORSE * np.fmin(before.pooled, baseline.pooled):
        better = "the one given; keep that one" if before.pooled < baseline.pooled else "position = target"
        warnings.append(f"On data that was not fitted, this model is worse than {better}.")
    elif (worse := after.joints > _WORSE_AT_A_JOINT * before.joints + _NEGLIGIBLE_ERROR).any():
        warnings.append(
            f"The fit predicts {listed(names[worse])} worse than the arm file did. Servos of one model share "
            "most of their values, so check that `motor` is right there."
        )
    if not moving.all():
        warnings.append(
            f"Poor excitation: {listed(names[runs.joints[~moving]])} hardly moved, so the values there were "
            "taken from other servos of the same model, or left as they were."
        )
    spreads = _deviations(problem, solution, covariance, written)
    if (loose := (spreads["stiffness"] > result.servos.stiffness) & np.isin(names, names[runs.joints])).any():
        warnings.append(
            f"The logs show the lag of {listed(names[loose])}, which is damping over stiffness, but neither "
            "by itself: the arm sags too little, as when a program cancels gravity. The values will predict "
            "logs like these, but are not the servos' real gains."
        )
    payload = index_of(problem, "payload")
    assert payload is not None
    unknown = np.full(arm.model.n, np.nan)
    parts: Parts = frozenset(only) or frozenset({"payload", "friction", "drives"})
    progress(_STAGES, _STAGES)
    return ServoFit(
        model=Model(arm.model.description, result.drives, tool=arm.model.tool),
        parts=parts,
        deviations=Deviations(
            drives={name: spreads[name] for name in _DRIVE_FIELDS},
            masses=np.empty(0),
            payload=float(np.sqrt(covariance[payload, payload]) or np.nan),
            torque=unknown,
        ),
        traces=traces,
        before=before,
        after=after,
        effort_lag=0.0,
        cutoffs=(),
        warnings=tuple(warnings),
        notes=(),
        servos=result.servos,
        servo_deviations={name: spreads[name] for name in _SERVO_FIELDS},
        payload=result.payload,
        fitted=np.isin(
            np.arange(arm.model.n), [j for x in arm.groups if np.isin(x, runs.joints).any() for j in x]
        ),
        baseline=baseline,
        findings=tuple(
            each
            for each in diagnosis(found).findings
            if each.rivals or each.cause not in ("payload", "friction", "torque_scale", "delay")
        ),
    )


def _is_written(name: str, only: Collection[Only]) -> bool:
    return name not in _UNWRITTEN and (not only or name in only or ("friction" in only and name in FRICTION))


def _without_unsure_faults(found: Estimate, only: Collection[Only]) -> Solution:
    """A fault that could not be named is not written either. A payload that was asked for is fitted."""
    problem, solution = found.problem, found.solution
    values, spread, covariance = solution.values.copy(), solution.spread.copy(), problem.covariance(solution)
    sure = [each for each in found.faults if each.evidence > _OVERWHELMING or named(found, each, covariance)]
    for index in {i for x in found.faults for i in x.hypothesis.indices} - {
        i for x in sure for i in x.hypothesis.indices
    }:
        values[index], spread[index] = 0.0, problem.parameters[index].unknown
    if "payload" in only and (payload := index_of(problem, "payload")) is not None:
        spread[payload] = problem.parameters[payload].fault
    return solution if (spread == solution.spread).all() else problem.solved(values, spread)


def _pruned(problem: Problem, solution: Solution) -> Solution:
    """The least sure change is put back and the rest follow it, until all that remain are shown."""
    free, spread = solution.free, solution.spread.copy()
    covariance = np.linalg.inv(problem.normal(spread, solution.slopes, solution.error)[0] + np.eye(len(free)))
    values = solution.values[free] / spread[free]
    steps = np.array([problem.parameters[i].step for i in free]) / spread[free]
    # A loop that was only guessed has nothing to go back to.
    guessed = ("loop", "stiffness", "damping")
    loose = np.array(
        [
            x.name not in guessed or problem.arm.known_gain[x.joints[0]]
            for x in np.array(problem.parameters)[free]
        ]
    )
    # Some delay there always is, and the loop would be bent to stand for it.
    loose &= [problem.parameters[i].name != "delay" or abs(solution.values[i]) < _LEAST_DELAY for i in free]
    while loose.any():
        deviations = np.maximum(np.sqrt(np.abs(np.diag(covariance))), steps / _SHOWN)
        shown = np.where(loose, np.abs(values) / deviations, np.inf)
        if shown[least := int(np.argmin(shown))] >= _SHOWN:
            break
        along = covariance[least] / covariance[least, least]
        values, covariance = values - along * values[least], covariance - np.outer(along, covariance[least])
        loose[least], spread[free[least]] = False, 0.0
    start = solution.values.copy()
    start[free] = values * spread[free]
    return problem.solved(np.maximum(start, [each.least for each in problem.parameters]), spread)


def _deviations(problem: Problem, solution: Solution, covariance: Array, written: Mask) -> dict[str, Array]:
    """Of each field (n,), through its slope with each parameter. NaN where it was not fitted."""

    def fields(values: Array) -> Array:
        arm = problem.changed(values)
        rows = [getattr(arm.drives, name) for name in _DRIVE_FIELDS]
        return np.nan_to_num([*rows, *(getattr(arm.servos, name) for name in _SERVO_FIELDS)], posinf=0.0)

    fitted = fields(solution.values)
    slopes = np.zeros((len(written), *fitted.shape))
    for index in np.flatnonzero(solution.spread * written):
        nudged, step = solution.values.copy(), 1e-4 * solution.spread[index]
        nudged[index] += step
        slopes[index] = (fields(nudged) - fitted) / step
    variance = np.einsum("afj,ab,bfj->fj", slopes, covariance, slopes)
    spreads = np.sqrt(np.where(variance > 0, variance, np.nan))
    return dict(zip((*_DRIVE_FIELDS, *_SERVO_FIELDS), spreads, strict=True))


def _scored(
    arm: ServoArm, problem: Problem, runs: Runs, fits: list[Array], whole: Array
) -> tuple[tuple[Trace, ...], Errors]:
    """A trace for each log, in which each stretch is predicted with its own values of `fits`; and the
    errors of position = target. Time on a stop or after a bump is left out."""
    driven = np.isin(np.arange(arm.model.n), runs.joints)
    found = events(Problem(problem.arm, runs, problem.parameters, 0.0), whole)
    scored = np.zeros(runs.q.shape, dtype=bool)
    scored[:, runs.joints] = runs.settled[:, None] & ~disturbed(runs, found)
    goal = runs.q.copy()
    goal[:, runs.joints] = runs.goal

    def followed(part: Stretch, model: Model, servos: Servos, payload: float) -> Array:
        if np.isnan(servos.stiffness[driven]).any():
            return np.full(part.q.shape, np.nan)
        description = with_point_mass(model.description, arm.link, payload + part.added, arm.com)
        return follow(
            Model(description, model.drives, tool=model.tool), servos, driven, part.t, part.goals, part.q
        )

    before, after = [], []
    for part, values in zip(runs.parts, fits, strict=True):
        fitted = problem.changed(values)
        before.append(followed(part, arm.model, arm.servos, 0.0))
        after.append(
            followed(part, Model(arm.model.description, fitted.drives), fitted.servos, fitted.payload)
        )
    curves = [
        np.where(scored, each, np.nan) for each in (runs.q, np.concatenate(before), np.concatenate(after))
    ]
    sources = np.repeat([part.source for part in runs.parts], [len(part.t) for part in runs.parts])
    traces = [
        Trace(runs.clock[sources == source], *(each[sources == source] for each in curves))
        for source in range(sources.max() + 1)
    ]
    return tuple(traces), Errors.of([goal - curves[0]])
