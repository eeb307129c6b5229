"""The one estimate of an arm of position servos that diagnosis and identification both stand on.

Ordinary behaviour is fitted first: the ramp, the loop, friction and delay, each within its prior. A fault
is a hypothesis that frees a few more parameters, and is added only while the Bayesian evidence for it
outweighs how rare it is.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.estimation.servo.events import (
    Event,
    disturbed,
    events,
    likeliest_carry,
    misreadings,
)
from armbridge_controllers.estimation.servo.parameters import ServoArm, parameters_of, with_guessed_loops
from armbridge_controllers.estimation.servo.runs import Runs
from armbridge_controllers.estimation.servo.solver import Problem, Solution, occam

# Minus the log of how likely a fault is beforehand.
_USUAL, _COMMON, _UNCOMMON, _RARE = 2.0, 4.0, 8.0, 12.0
# A joint with less than this share of the greatest load shows no scale, zero or sign in its sag.
_UNLOADED = 0.05
_MOST_FAULTS, _FITTED_IN_FULL, _ALWAYS_HEARD = 4, 3, ("payload", "torque_scale")
_BENT_BY_A_LOAD = ("torque_scale", "damping", "coulomb", "load_friction", "play")
# Two explanations whose misfits differ by less than this cannot be told apart.
_DECISIVE = 3.0
# The most seconds that are fitted, and samples that a joint counts as: to diagnose, and to identify.
_EFFORT = {False: (150.0, 30.0), True: (600.0, 100.0)}


@dataclass(frozen=True)
class Hypothesis:
    """A fault at one `joint` or of the arm, which frees the parameters at `indices`, its size first."""

    cause: str
    joint: int | None
    indices: tuple[int, ...]
    surprise: float


@dataclass(frozen=True, eq=False)
class Fault:
    """A hypothesis that was accepted, the fall in cost that it brought, and those that did as well."""

    hypothesis: Hypothesis
    evidence: float
    rivals: tuple[Hypothesis, ...]


@dataclass(frozen=True, eq=False)
class Estimate:
    """`problem` holds the part of the runs that was fitted, and `whole` all of them.

    In both, positions are read as `signs * logged - shifts`. `events` are those of the whole.
    """

    problem: Problem
    whole: Problem
    solution: Solution
    faults: tuple[Fault, ...]
    signs: Array
    shifts: Array
    events: tuple[Event, ...]


def estimate(arm: ServoArm, runs: Runs, *, identifying: bool = False) -> Estimate:
    """When `identifying`, the arm's values are taken as first guesses, and not as those of a healthy arm."""
    seconds, samples = _EFFORT[identifying]
    signs, shifts = misreadings(runs, _roughly_predicted(arm, runs))
    runs = runs.corrected(signs, shifts)
    fitted = runs.at_most(seconds)
    arm = with_guessed_loops(arm, fitted)
    parameters = parameters_of(arm, fitted)
    if identifying:  # an arm file can take off no more than the payload that it has
        parameters = [replace(x, least=-arm.payload) if x.name == "payload" else x for x in parameters]
    problem = Problem(arm, fitted, parameters, samples)
    spread = np.array([each.unknown if identifying else each.ordinary for each in parameters])
    rough = [index for index, each in enumerate(parameters) if each.shared or each.name == "delay"]
    rough = [index for index in rough if spread[index]]
    rough.sort(key=lambda index: parameters[index].name not in ("loop", "stiffness", "acceleration"))
    solution = problem.solved(problem.scanned(np.zeros(len(spread)), spread, rough), spread)
    # A scan finds a ramp or a speed limit better once the rest is right.
    again = problem.scanned(solution.values, spread, rough)
    problem.weights *= ~disturbed(fitted, found := events(problem, again))
    if found or (again != solution.values).any():
        solution = problem.solved(again, spread)

    faults: list[Fault] = []
    # Values that are only first guesses have to be fitted anew, and cannot be put back.
    trusted = [each.name in _BENT_BY_A_LOAD and arm.known_gain[each.joints[0]] for each in parameters]
    unbent = np.where(trusted, 0.0, solution.values)
    while len(faults) < _MOST_FAULTS and (better := _with_a_fault(problem, solution, unbent, faults)):
        solution = better[0]
        faults.append(better[1])
    whole = problem if fitted is runs else Problem(arm, runs, parameters, samples)
    if whole is not problem and any(each.hypothesis.cause == "payload_change" for each in faults):
        _find_carry(whole, solution.values * [each.name != "change" for each in parameters])
    return Estimate(
        problem, whole, solution, tuple(faults), signs, shifts, tuple(events(whole, solution.values))
    )


def index_of(problem: Problem, name: str, joint: int | None = None) -> int | None:
    """The parameter of one joint or, with none, of the whole arm."""
    for index, each in enumerate(problem.parameters):
        own = each.joints == (joint,) and not each.shared
        if each.name == name and (each.shared or not each.joints if joint is None else own):
            return index
    return None


def hypotheses(problem: Problem) -> Iterator[Hypothesis]:
    def hypothesis(cause: str, joint: int | None, surprise: float, *names: str) -> Iterator[Hypothesis]:
        indices = [index_of(problem, name, None if name == "payload" else joint) for name in names]
        if None not in indices:
            yield Hypothesis(cause, joint, tuple(each for each in indices if each is not None), surprise)

    yield from hypothesis("delay", None, _USUAL, "delay")
    for j in problem.runs.joints.tolist():
        yield from hypothesis("shift", j, _UNCOMMON, "shift")
    # A program that chose each joint's gains may have added torques of its own, as against gravity.
    if problem.arm.free_gains[problem.runs.joints].any():
        return
    yield from hypothesis("payload", None, _COMMON, "payload")
    yield from hypothesis("torque_scale", None, _COMMON, "torque_scale")
    yield from hypothesis("payload_change", None, _RARE, "change", "payload")
    yield from hypothesis("mounting", None, _RARE, "roll", "pitch")
    weight = np.abs(problem.arm.model.gravity_torques(problem.runs.q)).max(axis=0)
    for j in problem.runs.joints.tolist():
        yield from hypothesis("friction", j, _USUAL, "coulomb", "viscous")
        if weight[j] < _UNLOADED * weight.max():
            continue
        yield from hypothesis("torque_scale", j, _UNCOMMON, "torque_scale")
        yield from hypothesis("zero", j, _UNCOMMON, "zero")
        yield from hypothesis("sign", j, _RARE, "sign", "zero")


def _roughly_predicted(arm: ServoArm, runs: Runs) -> Array:
    """(N, m), with no use of how the servos really moved: their goals, through the stated loops if any."""
    if np.isnan(arm.servos.stiffness[runs.joints]).any():
        return runs.goal
    parts = []
    for part, rows in zip(runs.parts, runs.rows, strict=True):
        q = part.q.copy()
        q[:, runs.joints] = runs.goal[rows]
        parts.append(replace(part, q=q))
    return Problem(arm, runs.of(parts), (), 0.0).predicted(np.zeros(0))


def _find_carry(problem: Problem, values: Array) -> None:
    error, payload = problem.error(values), index_of(problem, "payload")
    assert payload is not None
    problem.carrying = likeliest_carry(problem, error, problem.slope(values, error, payload))


def _with_a_fault(
    problem: Problem, current: Solution, unbent: Array, faults: list[Fault]
) -> tuple[Solution, Fault] | None:
    """The solution with the one more fault that is likeliest, if any is likelier than none."""
    taken = [each.hypothesis for each in faults]
    if all(each.cause != "payload_change" for each in taken):
        _find_carry(problem, current.values)
    trials = []
    for each in hypotheses(problem):
        spread = current.spread.copy()
        for index in each.indices:
            spread[index] = max(spread[index], problem.parameters[index].fault)
        if each not in taken and (each.cause == "sign" or (spread != current.spread).any()):
            # Ordinary parameters bend to make up for a large fault, so it is also tried with them unbent.
            origin = current.values if faults else unbent
            trials.append((each, spread, *_screened(problem, current, each, spread, origin)))
    trials.sort(key=lambda trial: trial[2] + trial[0].surprise)
    promising = [each for each, _, cost, _ in trials if cost + each.surprise / 2 < current.cost]
    # A payload and a scale can each pass for nearly anything else, so they are always heard.
    heard = [each for each, *_ in trials if promising and each.joint is None and each.cause in _ALWAYS_HEARD]
    fits = [
        (each, problem.solved(values, spread))
        for each, spread, _, values in trials
        if each in promising[:_FITTED_IN_FULL] + heard
    ]
    fits.sort(key=lambda fit: _with_surprise(*fit))
    if not fits or _with_surprise(*fits[0]) > current.cost:
        return None
    (best, solution), others = fits[0], fits[1:]
    rivals = [
        each
        for each, fit in others
        if fit.cost < solution.cost + _DECISIVE and not set(each.indices) & set(best.indices)
    ]
    return solution, Fault(best, current.cost - solution.cost, tuple(rivals))


def _with_surprise(hypothesis: Hypothesis, solution: Solution) -> float:
    """A motor is often weaker than it should be, and seldom stronger."""
    stronger = hypothesis.cause == "torque_scale" and solution.values[hypothesis.indices[0]] > 0
    return solution.cost + hypothesis.surprise + (_COMMON if stronger else 0.0)


def _screened(
    problem: Problem, current: Solution, hypothesis: Hypothesis, spread: Array, origin: Array
) -> tuple[float, Array]:
    """Roughly the cost under a hypothesis, and values to fit it from: by a scan, or by one linear step."""
    slopes = dict(zip(current.free.tolist(), current.slopes, strict=True))
    for index in set(np.flatnonzero(spread).tolist()) - slopes.keys():
        slopes[index] = problem.slope(current.values, current.error, index)
    matrix = np.array([slopes[index] for index in sorted(slopes)])
    information, pull = problem.normal(spread, matrix, current.error)
    if hypothesis.cause == "sign":
        flipped = origin.copy()
        flipped[hypothesis.indices[0]] = 1.0
        candidates = [problem.scanned(flipped, spread, hypothesis.indices[1:])]
    else:
        stepped = problem.stepped(current.values, spread, information, pull)
        candidates = [stepped, problem.scanned(origin, spread, hypothesis.indices)]
    if hypothesis.cause == "delay":
        candidates += [_lag_as_delay(problem, current.values, share) for share in (0.5, 0.8, 0.95)]
    costs = [problem.misfit(each, spread, problem.error(each)) for each in candidates]
    return min(costs) + occam(information), candidates[int(np.argmin(costs))]


def _lag_as_delay(problem: Problem, values: Array, share: float) -> Array:
    """With this share of the loops' lag turned into dead time, which no step in either alone can do."""
    servos, joints = problem.changed(values).servos, problem.runs.joints
    lag, traded = float(np.median((servos.damping / servos.stiffness)[joints])), values.copy()
    for index, each in enumerate(problem.parameters):
        if each.name == "delay":
            traded[index] += share * lag
        elif each.name == "damping" and each.shared:
            traded[index] += np.log(1 - share)
        elif each.name == "loop" and each.shared:  # stiffer, so that it is damped as well as before
            traded[index] -= 2 * np.log(1 - share)
    return traded
