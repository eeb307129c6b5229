"""Findings from plain values, each with its sentence. Every estimator words its findings here.

`weight` orders findings, and `uncertainty` is one standard deviation of the value (see `Finding`).
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import degrees

import numpy as np

from armbridge_controllers.estimation.diagnosis.finding import Finding
from armbridge_controllers.words import figure, listed

_KNOWN_PAYLOAD = "a run with a known payload would settle it"
_MASSES = {"payload", "link_mass"}
# A mass that is nearer than this to its link's origin, in m, is said to be on it.
_AT_ORIGIN = 0.001


def with_rivals(finding: Finding, rivals: Mapping[str, str]) -> Finding:
    """`rivals` maps the description of each explanation that fits as well to its cause."""
    causes, message = {finding.cause, *rivals.values()}, finding.message
    settled = _KNOWN_PAYLOAD in message
    if unsaid := [name for name, cause in rivals.items() if not (settled and cause in _MASSES)]:
        hint = "a faster motion over more of the range may"
        if "torque_scale" in causes and causes & _MASSES and not settled:
            hint = _KNOWN_PAYLOAD
        message += f" This motion cannot tell that apart from {' or '.join(unsaid)}; {hint}."
    return replace(finding, message=message, rivals=tuple(dict.fromkeys([*finding.rivals, *rivals])))


def seen_only_at_rest(finding: Finding) -> Finding:
    caution = "Only joints at rest show this, and friction or a support may be holding those."
    return replace(
        finding,
        message=f"{finding.message} {caution}",
        rivals=(*finding.rivals, "friction or a support at rest"),
    )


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


def zero_finding(
    joint: str, value: float, unit: str, weight: float, uncertainty: float | None = None
) -> Finding:
    if unit == "rad":
        value = (value + np.pi) % (2 * np.pi) - np.pi
    amount = f"{figure(abs(value))} {unit}" + (
        f" ({figure(degrees(abs(value)))} deg)" if unit == "rad" else ""
    )
    message = f"The zero of {joint} is off: it reads {amount} too {'high' if value > 0 else 'low'}."
    return Finding("zero", joint, value, unit, message, weight, uncertainty)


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


def mounting_finding(
    rpy: Sequence[float], tilt: float, weight: float = 1.0, uncertainty: float | None = None
) -> Finding:
    """`rpy` is the whole `mounting.rpy` that fits, and `tilt` its angle from the model's, in rad."""
    message = (
        f"The base is tilted by {figure(tilt)} rad ({figure(degrees(tilt))} deg) from how the model has it: "
        f"gravity pulls as it would with mounting.rpy = [{', '.join(map(figure, rpy))}]."
    )
    details = {"rpy": [float(angle) for angle in rpy]}
    return Finding("mounting", None, tilt, "rad", message, weight, uncertainty, details)


def payload_change_finding(
    mass: float, start: float, weight: float = 1.0, uncertainty: float | None = None
) -> Finding:
    """`mass` is in kg, and negative if it was put down."""
    message = f"The arm {'picked up' if mass > 0 else 'put down'} {figure(abs(mass))} kg at {start:.1f} s."
    return Finding("payload_change", None, mass, "kg", message, weight, uncertainty, {"start": start})


def bump_finding(
    size: float,
    unit: str,
    start: float,
    seconds: float,
    joint: str | None = None,
    weight: float = 1.0,
    uncertainty: float | None = None,
    force: Sequence[float] | None = None,
) -> Finding:
    """`size` is a force at the hand or, with a `joint`, the effort on it. `force` is in the world's frame."""
    how = f"about {figure(size)} {unit} for {seconds:.2f} s, from {start:.2f} s"
    message = (
        f"Something pushed the arm, loading {joint} with {how}."
        if joint
        else f"Something pushed the hand with {how}."
    )
    details = {"start": start, "seconds": seconds} | ({} if force is None else {"force": list(force)})
    return Finding("bump", joint, size, unit, message, weight, uncertainty, details)


def mass_finding(
    cause: str,
    link: str,
    mass: float,
    moment: Sequence[float],
    *,
    placed: bool,
    weight: float,
    uncertainty: float,
) -> Finding:
    """A `payload` or a `link_mass`: the kg and the first moment (3,) to add to the link, in its frame.

    If it is not `placed`, the two do not stand for a real mass at a real place.
    """
    if not placed:
        message = (
            f"The mass of {link} lies elsewhere than in the model; its total differs by {figure(mass)} kg"
        )
    elif cause == "payload":
        message = f"The arm carries {_more(mass, 'kg')} than the model, on {link}"
    else:
        message = f"{link} weighs {_more(mass, 'kg')} than the model has it"
    if placed and (distance := float(np.linalg.norm(moment)) / abs(mass)) >= _AT_ORIGIN:
        message += f", about {figure(round(1e3 * distance))} mm from that link's origin"
    details = {"link": link, "first_moment": list(moment), "placed": placed}
    return Finding(cause, None, mass, "kg", f"{message}.", weight, uncertainty, details)


def rough_links_finding(
    link: str, mass: float, moment: Sequence[float], weight: float, uncertainty: float
) -> Finding:
    """The links' inertias are off in general. The figures are those of the `link` that matters most."""
    message = (
        f"No single mass explains the torques, but errors in several links' inertias do. That of {link} "
        f"matters most; its total differs by {figure(mass)} kg, give or take {figure(uncertainty)}."
    )
    details = {"link": link, "first_moment": list(moment), "placed": False}
    return Finding("link_mass", None, mass, "kg", message, weight, uncertainty, details)


def scale_finding(
    joint: str | None, scale: float, signal: str, weight: float, uncertainty: float, only: Sequence[str] = ()
) -> Finding:
    """`scale` is the torque delivered over the `signal`, effort or command. With no `joint` it is that of
    all, though the log may show it `only` at some. Such a scale always has the arm's weight as a rival."""
    told = "it reports" if signal == "effort" else "it is asked for"
    who = joint or (f"Each of {listed(only)}" if len(only) > 1 else only[0] if only else "Every joint")
    message, rivals = f"{who} delivers {figure(scale)} times the torque that {told}.", []
    if only:
        message += " The other joints may or may not: this log cannot show it."
        rivals.append(f"a torque scale at {listed(only)} alone")
    if joint is None:
        message += f" Scale and mass cannot be told apart: the arm may weigh {figure(1 / scale)} times"
        message += f" what the model does, and {_KNOWN_PAYLOAD}."
        rivals.append("a heavier arm" if scale < 1 else "a lighter arm")
    details = {"of": signal} | ({"joints": list(only)} if only else {})
    return Finding("torque_scale", joint, scale, "", message, weight, uncertainty, details, tuple(rivals))


def friction_finding(
    joint: str, added: Mapping[str, float], units: tuple[str, str], weight: float, uncertainty: float
) -> Finding:
    """`added` has the `coulomb` friction, the `viscous` or both, and the value is the first of them.
    `units` are those of the joint's position and effort."""
    unit = {"coulomb": units[1], "viscous": f"{units[1]} s/{units[0]}"}
    labels = {"coulomb": "Coulomb", "viscous": "viscous"}
    parts = [f"{_more(value, unit[name])} {labels[name]} friction" for name, value in added.items()]
    message, first = f"{joint} has {' and '.join(parts)} than the model.", next(iter(added))
    details = dict.fromkeys(unit, 0.0) | dict(added)
    return Finding("friction", joint, added[first], unit[first], message, weight, uncertainty, details)


def backlash_finding(joint: str, play: float, unit: str, weight: float, uncertainty: float) -> Finding:
    message = f"{joint} has about {figure(play)} {unit} of play."
    return Finding("backlash", joint, play, unit, message, weight, uncertainty)


def offset_finding(joint: str, offset: float, unit: str, weight: float, uncertainty: float) -> Finding:
    how = f"{figure(abs(offset))} {unit} too {'much' if offset > 0 else 'little'}"
    message = f"{joint} reports {how}, or a spring or cable pulls on it."
    return Finding("offset", joint, offset, unit, message, weight, uncertainty)


def rotor_finding(joint: str, inertia: float, unit: str, weight: float, uncertainty: float) -> Finding:
    message = f"{joint} has {_more(inertia, unit)} inertia than the model"
    message += ", as from a geared rotor." if inertia > 0 else "."
    return Finding("rotor_inertia", joint, inertia, unit, message, weight, uncertainty)


def _more(value: float, unit: str) -> str:
    return f"{figure(abs(value))} {unit} {'more' if value > 0 else 'less'}"
