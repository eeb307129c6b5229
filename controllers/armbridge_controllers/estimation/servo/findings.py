"""What an estimate of position servos is sure enough of to name, and what its log cannot show."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import exp

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.estimation.diagnosis import wording
from armbridge_controllers.estimation.diagnosis.finding import Diagnosis, Finding
from armbridge_controllers.estimation.servo.estimate import Estimate, Fault, Hypothesis
from armbridge_controllers.estimation.servo.events import Event, disturbed
from armbridge_controllers.words import figure, listed
from armbridge_urdf.frames import pose

# A fault is named if it is this many standard deviations from none.
SURE = 3.0
# Nor are these worth naming: a share of the arm's mass, a factor's logarithm, rad, and seconds.
_LEAST = {
    "payload": 0.03,
    "torque_scale": 0.15,
    "shift": 0.02,
    "zero": 0.02,
    "mounting": 0.05,
    "delay": 0.008,
}
# Where a payload sits is not fitted, and a few centimetres change its lever by about this share.
_LEVER = 0.08
# An error this large (RMS, rad) is more than a cheap servo's sticking leaves.
_UNEXPLAINED = 0.025
_SECONDS_TO_JUDGE = 1.0
# Findings are ordered by weight. These put the others in doubt, and a bump does not.
_FIRST, _LAST = 10.0, 0.0


def diagnosis(found: Estimate) -> Diagnosis:
    """The findings, in no order."""
    problem, runs = found.problem, found.problem.runs
    names = np.array(problem.arm.model.joint_names)[runs.joints]
    covariance = problem.covariance(found.solution)
    findings = [*misread(found), *_events(found)]
    findings += filter(None, (named(found, fault, covariance) for fault in found.faults))
    moving = problem.samples > 1 + _SECONDS_TO_JUDGE
    kept = ~disturbed(found.whole.runs, list(found.events)) & found.whole.runs.settled[:, None]
    squares = np.sum(found.whole.error(found.solution.values) ** 2, axis=0, where=kept)
    large = np.sqrt(squares / kept.sum(axis=0).clip(1)) > _UNEXPLAINED * runs.scale
    unexplained = tuple(names[large & moving].tolist())
    return Diagnosis(tuple(findings), bool(moving.any()), unexplained, tuple(_blind_spots(found, moving)))


def misread(found: Estimate) -> Iterator[Finding]:
    """Positions that plainly do not count as their targets do."""
    problem = found.problem
    level = problem.level(found.solution.error)
    shifts = found.shifts + problem.changed(found.solution.values).shift[problem.runs.joints]
    for k, j in enumerate(problem.runs.joints):
        joint = problem.arm.model.description.independent[j]
        if found.signs[k] < 0:
            yield wording.sign_finding(joint.name, "target")
        elif found.shifts[k]:
            # A joint that sticks may rest anywhere in its band, so it is no surer than its usual error.
            deviation = float(np.hypot(level[k], 0.01 * problem.runs.scale[k]))
            finding = _shifted(joint.name, float(shifts[k]), joint.unit, _FIRST, deviation)
            is_still = np.ptp(problem.runs.measured[:, k]) < _LEAST["shift"] * problem.runs.scale[k]
            yield wording.with_rivals(finding, {f"a stop at {joint.name}": "stop"}) if is_still else finding


def named(found: Estimate, fault: Fault, covariance: Array) -> Finding | None:
    """None for a fault that is too small or too unsure."""
    problem, hypothesis = found.problem, fault.hypothesis
    parameters, model = problem.parameters, problem.arm.model
    weight = fault.evidence / (fault.evidence + problem.samples.sum())

    def total(index: int) -> tuple[float, float]:
        """With what the joint shares with its like, and the standard deviation of that sum."""
        own = parameters[index]
        parts = np.array(
            [each.name == own.name and set(own.joints) <= set(each.joints) for each in parameters]
        )
        return float(found.solution.values @ parts), float(np.sqrt(parts @ covariance @ parts))

    sizes = [total(index) for index in hypothesis.indices]
    (value, deviation), cause = sizes[0], hypothesis.cause
    joint = None if hypothesis.joint is None else model.description.independent[hypothesis.joint]
    least = _LEAST.get(cause, 0.0) * (0.1 if joint and joint.unit == "m" and cause != "torque_scale" else 1)
    if cause in ("payload", "payload_change"):
        least = _LEAST["payload"] * parameters[hypothesis.indices[0]].fault
    sure = [abs(size) > max(SURE * doubt, least) for size, doubt in sizes]
    if not (any(sure) if cause in ("friction", "mounting") else sure[0]):
        return None
    match cause, joint:
        case "payload", _:
            finding = _payload(found, value, weight, float(np.hypot(deviation, _LEVER * value)))
        case "payload_change", _:
            rows, clock = np.flatnonzero(found.whole.carrying), found.whole.runs.clock
            end = None if rows[-1] + 1 == len(clock) else float(clock[rows[-1] + 1])
            doubt = float(np.hypot(deviation, _LEVER * value))
            finding = _payload_change(value, float(clock[rows[0]]), end, weight, doubt)
        case "torque_scale", _:
            finding = _scale(joint.name if joint else None, exp(value), weight, exp(value) * deviation)
        case "delay", _:
            if (seconds := _dead_time(found)) is None:
                return None
            finding = replace(wording.delay_finding(None, seconds, "target", weight), uncertainty=deviation)
        case "mounting", _:
            finding = _mounting(sizes, weight)
        case "friction", joint if joint:
            finding = _friction(joint.name, joint.unit, joint.effort_unit, sizes, sure, weight)
        case "shift", joint if joint and not found.shifts[problem.runs.joints == hypothesis.joint]:
            finding = _shifted(joint.name, value, joint.unit, weight, deviation)
        case "zero", joint if joint:
            finding = replace(
                wording.zero_finding(joint.name, value, joint.unit, weight), uncertainty=deviation
            )
        case "sign", joint if joint:
            message = (
                f"{joint.name} is reversed: gravity acts on it as if it turned the other way than the URDF's."
            )
            finding = replace(wording.sign_finding(joint.name, "joint"), message=message)
        case _:
            return None
    return wording.with_rivals(finding, {_described(found, each): each.cause for each in fault.rivals})


def _dead_time(found: Estimate) -> float | None:
    """A loop that was fitted freely trades its lag with the delay, so only their sum is known. That is a
    delay if most of it is dead time."""
    problem, runs = found.problem, found.problem.runs
    servos = problem.changed(found.solution.values).servos
    if not problem.arm.free_gains[runs.joints].any():
        return servos.delay
    lag = np.median((servos.damping / servos.stiffness)[runs.joints]) + np.median(np.diff(runs.goals.t)) / 2
    return float(servos.delay + lag) if servos.delay > lag else None


def _described(found: Estimate, hypothesis: Hypothesis) -> str:
    words = {
        "payload": "a payload",
        "payload_change": "a change of payload",
        "torque_scale": "a torque scale",
        "delay": "a delay",
        "mounting": "a tilted mounting",
        "friction": "friction",
        "shift": "a wrong zero",
        "zero": "a wrong zero",
        "sign": "a reversal",
    }[hypothesis.cause]
    if hypothesis.joint is None:
        return f"{words} at all joints" if hypothesis.cause == "torque_scale" else words
    return f"{words} at {found.problem.arm.model.joint_names[hypothesis.joint]}"


def _more(value: float, unit: str) -> str:
    return f"{figure(abs(value))} {unit} {'more' if value > 0 else 'less'}"


def _shifted(joint: str, value: float, unit: str, weight: float, deviation: float) -> Finding:
    side = "above" if value > 0 else "below"
    message = f"The zero of {joint} is off: it reads {figure(abs(value))} {unit} {side} its target."
    return Finding("zero", joint, value, unit, message, weight, deviation, {"against": "target"})


def _payload(found: Estimate, mass: float, weight: float, deviation: float) -> Finding:
    arm = found.problem.arm
    message = f"The arm carries {_more(mass, 'kg')} than the model, on {arm.link}."
    details = {"link": arm.link, "first_moment": [mass * each for each in arm.com], "placed": True}
    return Finding("payload", None, mass, "kg", message, weight, deviation, details)


def _payload_change(mass: float, start: float, end: float | None, weight: float, deviation: float) -> Finding:
    until = "" if end is None else f", until {end:.1f} s"
    message = f"From {start:.1f} s the arm carries {_more(mass, 'kg')} than before{until}."
    details = {"start": start} | ({} if end is None else {"seconds": end - start})
    return Finding("payload_change", None, mass, "kg", message, weight, deviation, details)


def _scale(joint: str | None, scale: float, weight: float, deviation: float) -> Finding:
    message = f"{joint or 'Every servo'} gives {figure(scale)} times the torque that the model has it give"
    message += ", as with another P gain." if joint else ", as on another supply."
    return Finding("torque_scale", joint, scale, "", message, weight, deviation, {"of": "target"})


def _mounting(sizes: Sequence[tuple[float, float]], weight: float) -> Finding:
    (roll, _), (pitch, _) = sizes
    tilt = float(np.arccos(pose(rpy=(roll, pitch, 0.0))[2, 2]))
    message = f"The base is tilted by {figure(tilt)} rad against the model's."
    deviation = max(doubt for _, doubt in sizes)
    return Finding("mounting", None, tilt, "rad", message, weight, deviation, {"rpy": [roll, pitch, 0.0]})


def _friction(
    joint: str, unit: str, effort_unit: str, sizes: list[tuple[float, float]], sure: list[bool], weight: float
) -> Finding:
    terms = ("coulomb", "Coulomb", effort_unit), ("viscous", "viscous", f"{effort_unit} s/{unit}")
    shown = [(*term, *size) for term, size, is_sure in zip(terms, sizes, sure, strict=True) if is_sure]
    parts = " and ".join(f"{_more(value, in_unit)} {label} friction" for _, label, in_unit, value, _ in shown)
    details = {"coulomb": 0.0, "viscous": 0.0} | {key: value for key, _, _, value, _ in shown}
    _, _, in_unit, value, deviation = shown[0]
    message = f"{joint} has {parts} than the model."
    return Finding("friction", joint, value, in_unit, message, weight, deviation, details)


def at_gripper(found: Estimate, event: Event) -> bool:
    """Whether its joint does not move the tool. Such a joint is meant to be stopped by what it holds."""
    model, runs = found.whole.arm.model, found.whole.runs
    return not model.jacobian(runs.q[0])[:, runs.joints[event.column]].any()


def _events(found: Estimate) -> Iterator[Finding]:
    """Each joint's longest stop, and of a bump that moved several joints, the one that it moved most."""
    runs, joints = found.whole.runs, found.whole.arm.model.description.independent
    events = [each for each in found.events if not at_gripper(found, each)]
    reported: list[Event] = []
    for event in sorted(events, key=lambda each: (each.kind != "stop", -abs(each.error))):
        overlaps = (x.rows.start <= event.rows.stop and event.rows.start <= x.rows.stop for x in reported)
        repeats = (x.column == event.column and x.kind == "stop" for x in reported)
        if any(overlaps if event.kind == "bump" else repeats):
            continue
        reported.append(event)
        joint, t = joints[runs.joints[event.column]], runs.clock[event.rows]
        start, seconds = float(t[0]), len(t) * runs.period
        torque = f"about {figure(event.torque)} {joint.effort_unit}"
        details = {"start": start, "seconds": seconds, "effort": event.torque}
        if event.kind == "stop":
            position = float(np.median(runs.measured[event.rows, event.column]))
            message = (
                f"{joint.name} stood on a stop or an obstacle at {figure(position)} {joint.unit} for "
                f"{seconds:.1f} s from {start:.1f} s, while its target went {figure(abs(event.error))} "
                f"{joint.unit} further: it pressed with {torque}."
            )
            times = sum(each.kind == "stop" and each.column == event.column for each in events)
            message += f" It was stopped {times} times in all." if times > 1 else ""
            yield Finding("stop", joint.name, position, joint.unit, message, 1.0, details=details)
        else:
            message = (
                f"Something pushed {joint.name} {figure(abs(event.error))} {joint.unit} off its path, with "
                f"{torque}, for {seconds:.2f} s from {start:.2f} s."
            )
            # Friction may have been with the push or against it.
            doubt = event.torque / 2
            yield Finding("bump", joint.name, event.torque, joint.effort_unit, message, _LAST, doubt, details)


def _blind_spots(found: Estimate, moving: Mask) -> Iterator[str]:
    arm, joints = found.problem.arm, found.problem.runs.joints
    names = np.array(arm.model.joint_names)[joints]
    if not moving.any():
        yield "The arm never moves, and servos at rest may stand anywhere within their friction."
        return
    if not moving.all():
        yield f"Friction holds a servo at rest, so this log shows little of {listed(names[~moving])}."
    if arm.free_gains[joints].any():
        yield (
            "With neither torques nor the servos' stiffness, masses and friction cannot be judged: only a "
            "reversal, a zero or a dead time against the target shows."
        )
        return
    if not arm.known_gain[joints].all():
        yield (
            "Positions fix only the ratio of mass to a servo's gain. With the gain fitted, a weak supply "
            "cannot show, and a payload only by loading one joint more than another."
        )
    yield "With no effort, a sign or a zero that is wrong in both target and position shows only through sag."
