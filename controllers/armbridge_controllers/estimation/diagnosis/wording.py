"""Turns a fitted fault into a finding: its value, its unit and a sentence. Some are too small to name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import degrees, exp

import numpy as np
from scipy.optimize import nnls

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.diagnosis.finding import Finding
from armbridge_controllers.estimation.diagnosis.suspect import Suspect
from armbridge_controllers.words import figure, listed

_LEAST_ZERO = {"rad": 0.004, "m": 0.001}
_LEAST_PLAY = {"rad": 0.001, "m": 0.0001}
_LEAST_SCALE = 0.01

# A Coulomb or viscous part that gives less than this share of the friction found is not mentioned.
_LEAST_SHARE = 0.12

_KNOWN_PAYLOAD = "a run with a known payload would settle it"


@dataclass(frozen=True, eq=False)
class Fitted:
    """A suspect with its fitted `values` (p,), their `deviations` (p,), and its weight among findings.

    `trust` (K,) is how much each window counted at its joint.
    """

    suspect: Suspect
    values: Array
    deviations: Array
    weight: float
    trust: Array


def finding_of(model: Model, fitted: Fitted, encoder_noise: Array) -> Finding | None:
    """None if the fault is too small to matter. Delays are worded by `delay_finding`."""
    suspect, j = fitted.suspect, fitted.suspect.joint
    name = None if j is None else model.joint_names[j]
    value, deviation = (float(each[0]) if len(each) else None for each in (fitted.values, fitted.deviations))
    blank = Finding(suspect.cause, name, -1.0 if value is None else value, "", "", fitted.weight, deviation)
    if suspect.link is not None:
        return _mass(blank, fitted)
    if suspect.cause == "torque_scale":
        return _scale(blank, suspect.form)
    assert j is not None
    joint = model.description.independent[j]
    effort_unit = joint.effort_unit
    match suspect.cause:
        case "sign":
            return sign_finding(joint.name, suspect.form)
        case "zero" if abs(blank.value) >= _LEAST_ZERO[joint.unit]:
            return replace(
                zero_finding(joint.name, blank.value, joint.unit, fitted.weight), uncertainty=deviation
            )
        case "friction":
            return _friction(blank, fitted, joint.unit, effort_unit)
        case "backlash" if abs(blank.value) >= max(_LEAST_PLAY[joint.unit], 4 * encoder_noise[j]):
            message = f"{name} has about {figure(abs(blank.value))} {joint.unit} of play when it reverses."
            return replace(blank, value=abs(blank.value), unit=joint.unit, message=message)
        case "saturation" if blank.value > 0.7:
            level = suspect.level + float(fitted.values[1])
            return saturation_finding(joint.name, level, effort_unit, suspect.form, fitted.weight)
        case "offset":
            how = f"{figure(abs(blank.value))} {effort_unit} too {'much' if blank.value > 0 else 'little'}"
            message = f"{name} reports {how}, or a spring or cable pulls on it."
            return replace(blank, unit=effort_unit, message=message)
        case "rotor_inertia":
            unit = "kg m^2" if joint.unit == "rad" else "kg"
            message = f"{name} has {_more(blank.value, unit)} inertia than the model"
            message += ", as from a geared rotor." if blank.value > 0 else "."
            return replace(blank, unit=unit, message=message)
    return None


def described(model: Model, suspect: Suspect) -> str:
    """A suspect in a few words, as a rival to a finding."""
    if suspect.link is not None:
        return "a payload" if suspect.cause == "payload" else f"a wrong mass of {suspect.link}"
    cause = {
        "sign": "a reversal",
        "zero": "a wrong zero",
        "torque_scale": "a torque scale",
        "delay": "a delay",
    }
    where = "all joints" if suspect.joint is None else model.joint_names[suspect.joint]
    return f"{cause.get(suspect.cause, suspect.cause.replace('_', ' '))} at {where}"


def with_rivals(finding: Finding, rivals: dict[str, str]) -> Finding:
    """`rivals` maps each description to its cause."""
    if _KNOWN_PAYLOAD in finding.message:
        rivals = {name: cause for name, cause in rivals.items() if cause not in ("payload", "link_mass")}
    if not rivals:
        return finding
    causes = {finding.cause, *rivals.values()}
    hint = "a faster motion over more of the range may"
    if "torque_scale" in causes and causes & {"payload", "link_mass"}:
        hint = _KNOWN_PAYLOAD
    sentence = f"This motion cannot tell that apart from {' or '.join(rivals)}; {hint}."
    return replace(finding, message=f"{finding.message} {sentence}", rivals=tuple(rivals))


def seen_only_at_rest(finding: Finding) -> Finding:
    caution = "Only joints at rest show this, and friction or a support may be holding those."
    return replace(finding, message=f"{finding.message} {caution}")


def sign_finding(joint: str | None, form: str, negated: Sequence[str] = ()) -> Finding:
    """`negated` names the torque signals that count the wrong way, if the position does not."""
    message = {
        "joint": f"{joint} is reversed: its position and effort both count the opposite way to the URDF.",
        "position": f"{joint} is reversed: its position counts the opposite way to its effort and the URDF.",
        "effort": f"{joint} is reversed: its effort counts the opposite way to its position.",
        "command": f"{joint} is reversed: its effort is opposite to the torque that it is sent.",
        "target": f"{joint} is reversed: it moves the opposite way to its target.",
    }[form]
    if joint is None:
        signals = listed(f"{signal}s" for signal in negated)
        message = f"The {signals} are reversed: at every joint they count the opposite way to the position."
    details: dict[str, object] = (
        {"reversed": form, "negated": list(negated)} if negated else {"reversed": form}
    )
    return Finding("sign", joint, -1.0, "", message, 1.0, details=details)


def zero_finding(joint: str, value: float, unit: str, weight: float) -> Finding:
    if unit == "rad":
        value = (value + np.pi) % (2 * np.pi) - np.pi
    amount = f"{figure(abs(value))} {unit}" + (
        f" ({figure(degrees(abs(value)))} deg)" if unit == "rad" else ""
    )
    message = f"The zero of {joint} is off: it reads {amount} too {'high' if value > 0 else 'low'}."
    return Finding("zero", joint, value, unit, message, weight)


def delay_finding(joint: str | None, seconds: float, behind: str, weight: float) -> Finding:
    """`seconds` is how far the motion is behind the signal named `behind`, and negative if it is ahead."""
    late, early = ("motion", behind) if seconds > 0 else (behind, "motion")
    message = (
        f"The {late}{f' of {joint}' if joint else ''} is {figure(1e3 * abs(seconds))} ms behind the {early}."
    )
    return Finding("delay", joint, abs(seconds), "s", message, weight, details={"late": late, "early": early})


def saturation_finding(joint: str, level: float, unit: str, form: str, weight: float) -> Finding:
    message = {
        "delivered": f"{joint} saturates: it gives no more than {figure(level)} {unit} when asked for more.",
        "reported": f"The effort of {joint} is cut off at {figure(level)} {unit}; its motion needs more.",
        "limit": f"{joint} saturates: it is held at its effort limit of {figure(level)} {unit}.",
    }[form]
    return Finding("saturation", joint, level, unit, message, weight, details={"clipped": form})


def _more(value: float, unit: str) -> str:
    return f"{figure(abs(value))} {unit} {'more' if value > 0 else 'less'}"


def _mass(blank: Finding, fitted: Fitted) -> Finding:
    link, mass = fitted.suspect.link, blank.value
    assert fitted.suspect.basis is not None
    moment = fitted.suspect.basis[1:4] @ fitted.values
    if blank.cause == "payload":
        message = f"The arm carries {_more(mass, 'kg')} than the model, on {link}"
    else:
        message = f"{link} weighs {_more(mass, 'kg')} than the model has it"
    distance = float(np.linalg.norm(moment)) / max(abs(mass), 1e-12)
    # No real mass sits so far from its link: that is the fit making up for a wrong inertia.
    placed = abs(mass) >= 2 * (blank.uncertainty or 0.0) and distance <= fitted.suspect.reach
    if not placed:
        message = (
            f"The mass of {link} lies elsewhere than in the model; its total differs by {figure(mass)} kg"
        )
    elif distance >= 0.001 and len(fitted.values) > 1:
        message += f", about {figure(round(1e3 * distance))} mm from that link's origin"
    details = {"link": link, "first_moment": moment.tolist(), "placed": placed}
    return replace(blank, unit="kg", message=f"{message}.", details=details)


def _scale(blank: Finding, signal: str) -> Finding | None:
    if abs(blank.value) < _LEAST_SCALE:
        return None
    scale, told = exp(-blank.value), "it reports" if signal == "effort" else "it is asked for"
    message = f"{blank.joint or 'Every joint'} delivers {figure(scale)} times the torque that {told}."
    if blank.joint is None:
        message += f" Scale and mass cannot be told apart: the arm may weigh {figure(1 / scale)} times"
        message += f" what the model does, and {_KNOWN_PAYLOAD}."
    deviation = scale * (blank.uncertainty or 0.0)
    return replace(blank, value=scale, message=message, uncertainty=deviation, details={"of": signal})


def _friction(blank: Finding, fitted: Fitted, unit: str, effort_unit: str) -> Finding | None:
    """None if it is only less friction than none."""
    suspect = fitted.suspect
    assert suspect.columns is not None
    names = [suspect.form] if suspect.form in ("coulomb", "viscous") else ["coulomb", "viscous"]
    units = {"coulomb": effort_unit, "viscous": f"{effort_unit} s/{unit}"}
    # The arm file's two terms stand in for the finer shapes, as well as they can.
    columns = suspect.columns[:, suspect.joints[0]] * np.sqrt(fitted.trust[:, None])
    plain = columns[:, : len(names)]
    least, torque = np.broadcast_to(suspect.least, len(fitted.values))[: len(names)], columns @ fitted.values
    values = least + nnls(plain, torque - plain @ least)[0]
    sizes = np.linalg.norm(plain, axis=0) * np.abs(values)
    if sizes.max() <= _LEAST_SHARE * np.linalg.norm(torque):
        return None
    shown = np.flatnonzero(sizes >= _LEAST_SHARE * sizes.max()).tolist()
    labels = {"coulomb": "Coulomb", "viscous": "viscous"}
    parts = [f"{_more(values[i], units[names[i]])} {labels[names[i]]} friction" for i in shown]
    return replace(
        blank,
        value=float(values[shown[0]]),
        unit=units[names[shown[0]]],
        uncertainty=float(fitted.deviations[shown[0]]),
        message=f"{blank.joint} has {' and '.join(parts)} than the model.",
        details=dict.fromkeys(units, 0.0) | dict(zip(names, values.tolist(), strict=True)),
    )
