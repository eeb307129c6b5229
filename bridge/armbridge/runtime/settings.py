"""A controller's settings as `--set` gives them: for all joints, for each, or for one by name."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from armbridge.config.arm import Arm
from armbridge_urdf.errors import InputError

# By setting: a value, or a dict of values for some joints by their index.
Changes = dict[str, Any]
GAINS = ("kp", "ki", "kd")


def parse_settings(pairs: Iterable[str], arm: Arm) -> Changes:
    """From "kp=40", "kp=40,60,30,5" or "elbow.kp=30". Later pairs go on top of earlier ones."""
    changes: Changes = {}
    for pair in pairs:
        path, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--set {pair}: needs a value, as in kp=40")
        joint, _, key = path.rpartition(".")
        value = _value(text)
        if joint:
            arm.description.refuse_undriven([joint], f"--set {pair}")
            if not isinstance(value, int | float):
                raise InputError(f"--set {pair}: give one number for one joint")
            one, earlier = {arm.joint_names.index(joint): value}, changes.get(key, {})
            value = earlier | one if isinstance(earlier, dict) else changed(changes, {key: one}, arm)[key]
        changes[key] = value
    return changes


def changed(settings: Mapping[str, Any], changes: Changes, arm: Arm) -> dict[str, Any]:
    """`settings` with the changes made. A joint that neither gives a value for has None."""
    result, n = dict(settings), len(arm.joint_names)
    for key, change in changes.items():
        if isinstance(change, dict):
            before = result.get(key)
            each = before if isinstance(before, list) else [before] * n
            change = [change.get(index, value) for index, value in enumerate(each)]
        result[key] = change
    return result


def _value(text: str) -> Any:
    """A number, numbers with commas, true or false, or else the text."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for kind in (int, float):
        with suppress(ValueError):
            numbers = [kind(word) for word in text.strip("[]").split(",")]
            return numbers if len(numbers) > 1 else numbers[0]
    return text
