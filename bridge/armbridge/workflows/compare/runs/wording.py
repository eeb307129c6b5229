"""A change in an arm, in the words and units of a finding."""

from math import exp, hypot
from typing import Any

from armbridge.config.arm import Arm
from armbridge_controllers.estimation.changes.detection import Change, Quantity
from armbridge_controllers.words import figure, listed

_WORDS = {
    "link_mass": "mass",
    "mounting": "tilt of the base",
    "offset": "effort offset",
    "shift": "zero",
    "sign": "direction",
    "torque_scale": "torque scale",
}
_FACTORS = {"torque_scale": "as much torque", "stiffness": "as stiff", "lag": "as much damping"}


def joint_of(arm: Arm, quantity: Quantity) -> str | None:
    return arm.joint_names[quantity.joints[0]] if len(quantity.joints) == 1 else None


def named(arm: Arm, quantity: Quantity) -> str:
    place, words = quantity.link or joint_of(arm, quantity), _WORDS.get(quantity.cause, quantity.cause)
    return f"the {words} of {place}" if place else f"the {words}"


def unit_of(arm: Arm, quantity: Quantity) -> str:
    if quantity.cause in ("friction", "offset", "zero", "shift", "backlash"):
        joint = arm.description.independent[quantity.joints[0]]
        return joint.effort_unit if quantity.cause in ("friction", "offset") else joint.unit
    return {"payload": "kg", "link_mass": "kg", "delay": "s", "mounting": "rad"}.get(quantity.cause, "")


def change_fields(arm: Arm, change: Change) -> dict[str, Any]:
    """As JSON has them. The `message` follows a clause that says when."""
    quantity, value, deviation = change.quantity, change.size, change.deviation
    what, unit, joint = named(arm, quantity), unit_of(arm, quantity), joint_of(arm, quantity)
    before = after = None
    if quantity.cause == "friction":
        before, after = change.before, change.before + value
        message = f"{what} is {figure(after)} {unit}, and was {figure(before)}."
    elif quantity.cause in _FACTORS:
        value = exp(value) if quantity.is_log else 1 + value / (1 + change.before)
        deviation *= value if quantity.is_log else 1 / (1 + change.before)
        verb = "is" if quantity.cause == "stiffness" else "has"
        message = (
            f"{joint or 'each drive'} {verb} {figure(value)} times {_FACTORS[quantity.cause]} as before."
        )
    elif quantity.cause == "sign":
        message = f"{joint} is {'reversed' if value > 0 else 'no longer reversed'}."
        value = -1.0
    elif quantity.cause == "mounting":
        value = hypot(*change.terms.values())
        message = f"the base is tilted by {figure(value)} {unit} from how it stood."
    elif quantity.cause in ("zero", "shift"):
        against = " against its target" if quantity.cause == "shift" else ""
        side = "more" if value > 0 else "less"
        message = f"{what} has moved: it reads {figure(abs(value))} {unit} {side}{against}."
    elif quantity.cause == "delay":
        message = f"the motion{f' of {joint}' if joint else ''} comes {figure(1e3 * abs(value))} ms "
        message += f"{'later' if value > 0 else 'sooner'} against the torque or the target."
    else:
        message = f"{what} is {figure(abs(value))} {unit} {'more' if value > 0 else 'less'}."
    rivals = [named(arm, each) for each in change.rivals]
    return {
        "cause": "zero" if quantity.cause == "shift" else quantity.cause,
        "joint": joint,
        "link": quantity.link,
        "what": what,
        "value": value,
        "unit": unit,
        "uncertainty": deviation,
        "before": before,
        "after": after,
        "chance": change.chance,
        "rivals": rivals,
        "details": change.terms if quantity.cause in ("friction", "mounting") else {},
        "message": message + (f" A change in {listed(rivals, 'or')} would fit as well." if rivals else ""),
    }
