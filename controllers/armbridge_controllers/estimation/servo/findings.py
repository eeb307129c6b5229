"""What an estimate of position servos is sure enough of to name, and what its log cannot show."""

from collections.abc import Iterator
from dataclasses import replace
from math import cos, exp

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.estimation.diagnosis import wording
from armbridge_controllers.estimation.diagnosis.finding import Diagnosis, Finding
from armbridge_controllers.estimation.diagnosis.mounting import turned_rpy
from armbridge_controllers.estimation.servo.estimate import AcceptedHypothesis, Estimate, Hypothesis
from armbridge_controllers.estimation.servo.events import Event, disturbed
from armbridge_controllers.estimation.servo.parameters import Parameter
from armbridge_controllers.words import figure, listed
from armbridge_urdf.frames import pose

# A fault is named if it is this many standard deviations from none.
SURE = 3.0
# Nor are these worth naming: a share of a likely payload, a factor's logarithm, rad, rad and seconds.
_LEAST_PAYLOAD, _LEAST_SCALE, _LEAST_ZERO, _LEAST_TILT, _LEAST_DELAY = 0.03, 0.15, 0.02, 0.05, 0.008
# Where a payload sits is not fitted, and a few centimetres change its lever by about this share.
_LEVER = 0.08
# An error this large (RMS, rad) is more than a cheap servo's sticking leaves.
_UNEXPLAINED = 0.025
_SECONDS_TO_JUDGE = 1.0


def diagnosis(found: Estimate) -> Diagnosis:
    """The findings, in no order."""
    problem, runs = found.problem, found.problem.runs
    names = np.array(problem.arm.model.joint_names)[runs.joints]
    covariance = problem.covariance(found.solution)
    findings = [*misread(found), *_events(found)]
    findings += [each for fault in found.faults for each in named(found, fault, covariance)]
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
            finding = _shifted(joint.name, float(shifts[k]), joint.unit, 1.0, deviation)
            is_still = np.ptp(problem.runs.measured[:, k]) < _LEAST_ZERO * problem.runs.scale[k]
            yield wording.with_rivals(finding, {f"a stop at {joint.name}": "stop"}) if is_still else finding


def named(found: Estimate, fault: AcceptedHypothesis, covariance: Array) -> list[Finding]:
    """Nothing for a fault that is too small or too unsure."""
    problem, hypothesis = found.problem, fault.hypothesis
    weight = fault.evidence / (fault.evidence + float(problem.samples.sum()))

    def total(own: Parameter) -> tuple[float, float]:
        """With what the joint shares with its like, and the standard deviation of that sum."""
        parts = np.array(
            [x.name == own.name and set(own.joints) <= set(x.joints) for x in problem.parameters]
        )
        return float(found.solution.values @ parts), float(np.sqrt(parts @ covariance @ parts))

    sizes = [total(problem.parameters[index]) for index in hypothesis.indices]
    if hypothesis.joint is None:
        findings = _of_arm(found, hypothesis, sizes, weight)
    else:
        findings = _of_joint(found, hypothesis.cause, hypothesis.joint, sizes, weight)
    rivals = {_described(found, each): each.cause for each in fault.rivals}
    return [wording.with_rivals(each, rivals) for each in findings]


def _is_sure(size: tuple[float, float], least: float = 0.0) -> bool:
    return abs(size[0]) > max(SURE * size[1], least)


def _of_arm(
    found: Estimate, hypothesis: Hypothesis, sizes: list[tuple[float, float]], weight: float
) -> Iterator[Finding]:
    arm, (value, deviation) = found.problem.arm, sizes[0]
    least_mass = _LEAST_PAYLOAD * found.problem.parameters[hypothesis.indices[0]].fault
    doubt = float(np.hypot(deviation, _LEVER * value))
    match hypothesis.cause:
        case "payload" if _is_sure(sizes[0], least_mass):
            moment = [value * each for each in arm.com]
            yield wording.mass_finding(
                "payload", arm.link, value, moment, placed=True, weight=weight, uncertainty=doubt
            )
        case "payload_change" if _is_sure(sizes[0], least_mass):
            steps = np.diff(found.whole.carrying.astype(float), prepend=0.0)
            for row in np.flatnonzero(steps):
                start = float(found.whole.runs.clock[row])
                yield wording.payload_change_finding(float(steps[row]) * value, start, weight, doubt)
        case "torque_scale" if _is_sure(sizes[0], _LEAST_SCALE):
            yield _scale(None, sizes[0], weight)
        case "delay" if _is_sure(sizes[0], _LEAST_DELAY) and (seconds := _dead_time(found)) is not None:
            yield replace(wording.delay_finding(None, seconds, "target", weight), uncertainty=deviation)
        case "mounting":
            pitch, pitch_deviation = sizes[1]
            turn = pose(rpy=(value, pitch, 0.0))[:3, :3]
            # On a wall, a roll turns the arm about the vertical.
            tilt = float(np.arccos(turn[2, 2])), max(pitch_deviation, deviation * abs(cos(pitch)))
            if _is_sure(tilt, _LEAST_TILT):
                yield wording.mounting_finding(turned_rpy(arm.mounting, turn), tilt[0], weight, tilt[1])


def _of_joint(
    found: Estimate, cause: str, j: int, sizes: list[tuple[float, float]], weight: float
) -> Iterator[Finding]:
    joint, (value, deviation) = found.problem.arm.model.description.independent[j], sizes[0]
    column = found.problem.runs.joints.tolist().index(j)
    least_zero = _LEAST_ZERO * found.problem.runs.scale[column]
    match cause:
        case "torque_scale" if _is_sure(sizes[0], _LEAST_SCALE):
            yield _scale(joint.name, sizes[0], weight)
        case "friction" if sure := [
            x for x in zip(("coulomb", "viscous"), sizes, strict=True) if _is_sure(x[1])
        ]:
            added, units = {name: size[0] for name, size in sure}, (joint.unit, joint.effort_unit)
            yield wording.friction_finding(joint.name, added, units, weight, sure[0][1][1])
        case "shift" if _is_sure(sizes[0], least_zero) and not found.shifts[column]:
            yield _shifted(joint.name, value, joint.unit, weight, deviation)
        case "zero" if _is_sure(sizes[0], least_zero):
            yield wording.zero_finding(joint.name, value, joint.unit, weight, deviation)
        case "sign":
            message = f"{joint.name} is reversed: it sags as if it turned the opposite way to the URDF."
            yield replace(wording.sign_finding(joint.name, "joint"), message=message)
            if _is_sure(sizes[1], least_zero):
                yield wording.zero_finding(joint.name, sizes[1][0], joint.unit, weight, sizes[1][1])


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


def _shifted(joint: str, value: float, unit: str, weight: float, deviation: float) -> Finding:
    side = "above" if value > 0 else "below"
    message = f"The zero of {joint} is off: it reads {figure(abs(value))} {unit} {side} its target."
    return Finding("zero", joint, value, unit, message, weight, deviation, {"against": "target"})


def _scale(joint: str | None, size: tuple[float, float], weight: float) -> Finding:
    """From the logarithm of the scale. Friction and lag tell it from the arm's weight, as efforts cannot."""
    scale = exp(size[0])
    message = f"{joint or 'Every servo'} gives {figure(scale)} times the torque that the model has it give"
    message += ", as with another P gain." if joint else ", as on another supply."
    return Finding("torque_scale", joint, scale, "", message, weight, scale * size[1], {"of": "target"})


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
            # Friction may have been with the push or against it.
            doubt = event.torque / 2
            yield wording.bump_finding(
                event.torque, joint.effort_unit, start, seconds, joint.name, 0.0, doubt
            )


def _blind_spots(found: Estimate, moving: Mask) -> Iterator[str]:
    arm, joints = found.problem.arm, found.problem.runs.joints
    names = np.array(arm.model.joint_names)[joints]
    if not moving.any():
        yield "The arm never moves, and servos at rest may stand anywhere within their friction."
        return
    if not moving.all():
        yield f"{listed(names[~moving])} hardly moved, so this log shows little there."
    if arm.free_gains[joints].any():
        yield (
            "The log has no torques and the arm file no servo_stiffness, so masses and friction cannot be "
            "judged. Only a position that is reversed, offset or delayed from its target can be found."
        )
        return
    if not arm.known_gain[joints].all():
        yield (
            "The servos' P gain is unknown, and a heavier arm sags just as a softer servo does. So a weak "
            "supply cannot be found, and a payload only if it loads one joint more than another."
        )
    yield (
        "The log has no torques, so a sign or a zero that is wrong in both the target and the position can "
        "be found only from how the arm sags under gravity."
    )
