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
    ANY_LAG,
    MODELLED_LAG,
    Event,
    disturbed,
    events,
    likeliest_carry,
    misreadings,
)
from armbridge_controllers.estimation.servo.parameters import (
    USUAL_SAG,
    ServoArm,
    parameters_of,
    with_guessed_loops,
)
from armbridge_controllers.estimation.servo.runs import Runs
from armbridge_controllers.estimation.servo.solver import Problem, Solution, occam

# Minus the log of how likely a fault is beforehand.
_USUAL, _COMMON, _UNCOMMON, _RARE = 2.0, 4.0, 8.0, 12.0
# A joint with less than this share of the greatest load shows no scale, zero or sign in its sag.
_UNLOADED = 0.05
_MOST_FAULTS, _FITTED_IN_FULL = 4, 3
# A wrong load bends these to make up for it, and any of them is bent if this many deviations out.
_BENT_BY_A_LOAD, _BENT = ("torque_scale", "damping", "rotor_inertia", "coulomb", "load_friction", "play"), 2.0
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
class AcceptedHypothesis:
    """With the fall in cost that it brought, and the hypotheses that did as well."""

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
    faults: tuple[AcceptedHypothesis, ...]
    signs: Array
    shifts: Array
    events: tuple[Event, ...]


def estimate(arm: ServoArm, runs: Runs, *, identifying: bool = False) -> Estimate:
    """When `identifying`, the arm's values are taken as first guesses, and not as those of a healthy arm."""
    seconds, samples = _EFFORT[identifying]
    load = np.median(arm.model.gravity_torques(runs.q), axis=0)
    sag = np.where(np.isnan(arm.servos.stiffness), np.sign(load) * USUAL_SAG, load / arm.servos.stiffness)
    lag = MODELLED_LAG if np.isfinite(arm.servos.acceleration[runs.joints]).all() else ANY_LAG
    signs, shifts = misreadings(runs, _roughly_predicted(arm, runs), -sag[runs.joints], lag)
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

    faults: list[AcceptedHypothesis] = []
    while len(faults) < _MOST_FAULTS and (better := _with_a_fault(problem, solution, faults)):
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
    problem: Problem, current: Solution, faults: list[AcceptedHypothesis]
) -> tuple[Solution, AcceptedHypothesis] | None:
    """The solution with the one more fault that is likeliest, if any is likelier than none."""
    taken = [each.hypothesis for each in faults]
    if all(each.cause != "payload_change" for each in taken):
        _find_carry(problem, current.values)
    freed = {index for each in taken for index in each.indices}
    bendable = np.array(
        [x.name in _BENT_BY_A_LOAD and i not in freed for i, x in enumerate(problem.parameters)]
    )
    unbent = np.where(bendable, 0.0, current.values)
    spreads = {
        each: _freed(problem, current.spread, each) for each in hypotheses(problem) if each not in taken
    }
    spreads = {each: x for each, x in spreads.items() if each.cause == "sign" or (x != current.spread).any()}
    screened = {each: _screened(problem, current, each, x, unbent) for each, x in spreads.items()}
    promising = [each for each, (cost, _) in screened.items() if cost + each.surprise / 2 < current.cost]
    promising.sort(key=lambda each: screened[each][0] + each.surprise)
    fits = {each: problem.solved(screened[each][1], spreads[each]) for each in promising[:_FITTED_IN_FULL]}
    if promising or (np.abs(current.values) > _BENT * current.spread)[bendable].any():
        # A payload and a scale can each pass for nearly anything else, so both get a fresh start.
        for each in (x for x in spreads if x.joint is None and x.cause in ("payload", "torque_scale")):
            fresh = problem.solved(_best_start(problem, unbent, spreads[each], each), spreads[each])
            fits[each] = min(fresh, fits.get(each, fresh), key=lambda fit: fit.cost)
    best = min(fits, key=lambda each: _with_surprise(each, fits[each]), default=None)
    if best is None or _with_surprise(best, fits[best]) > current.cost:
        return None
    close = [each for each, fit in fits.items() if fit.cost < fits[best].cost + _DECISIVE]
    rivals = tuple(each for each in close if not set(each.indices) & set(best.indices))
    return fits[best], AcceptedHypothesis(best, current.cost - fits[best].cost, rivals)


def _freed(problem: Problem, spread: Array, hypothesis: Hypothesis) -> Array:
    wider = spread.copy()
    for index in hypothesis.indices:
        wider[index] = max(spread[index], problem.parameters[index].fault)
    return wider


def _with_surprise(hypothesis: Hypothesis, solution: Solution) -> float:
    """A motor is often weaker than it should be, and seldom stronger."""
    stronger = hypothesis.cause == "torque_scale" and solution.values[hypothesis.indices[0]] > 0
    return solution.cost + hypothesis.surprise + (_COMMON if stronger else 0.0)


def _best_start(problem: Problem, origin: Array, spread: Array, hypothesis: Hypothesis) -> Array:
    """By a scan of the hypothesis's parameters, at each likely gain if that is not known."""
    gains = [index for index, each in enumerate(problem.parameters) if each.name == "stiffness"]
    origins = [origin]
    for gain in (0.0, *problem.parameters[gains[0]].starts) if gains else ():
        origins.append(origin.copy())
        origins[-1][gains] = gain
    starts = [problem.scanned(each, spread, hypothesis.indices) for each in origins]
    return min(starts, key=lambda each: problem.misfit(each, spread, problem.error(each)))


def _screened(
    problem: Problem, current: Solution, hypothesis: Hypothesis, spread: Array, unbent: Array
) -> tuple[float, Array]:
    """Roughly the cost under a hypothesis, and values to fit it from: by a scan, or by one linear step."""
    slopes = dict(zip(current.free.tolist(), current.slopes, strict=True))
    for index in set(np.flatnonzero(spread).tolist()) - slopes.keys():
        slopes[index] = problem.slope(current.values, current.error, index)
    matrix = np.array([slopes[index] for index in sorted(slopes)])
    information, pull = problem.normal(spread, matrix, current.error)
    origin = current.values if problem.arm.free_gains[problem.runs.joints].any() else unbent
    if hypothesis.cause == "sign":
        flipped = origin.copy()
        flipped[hypothesis.indices[0]] = 1.0
        candidates = [problem.scanned(flipped, spread, hypothesis.indices[1:])]
    else:
        candidates = [problem.stepped(current.values, spread, information, pull)]
        if problem.parameters[hypothesis.indices[0]].starts:
            candidates.append(problem.scanned(origin, spread, hypothesis.indices))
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
