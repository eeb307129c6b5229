"""Which controller to run again for each logged run, and with which settings.

A log's word is taken only for the name of a built-in controller. A user's own comes from the user.
"""

from collections.abc import Collection, Sequence
from dataclasses import fields
from typing import Any

from armbridge.arm.arm import Arm
from armbridge.loop.controllers import make_controller, parse_settings
from armbridge_controllers.control.laws import BUILT_IN
from armbridge_controllers.control.signals import Controller
from armbridge_urdf.errors import InputError, unknown

# By setting: a value for all joints, one for each, or values for some joints by their index.
Changes = dict[str, str | float | list[float] | dict[int, float | None]]

_GAINS = ("kp", "ki", "kd")


def parse_changes(items: Sequence[str], arm: Arm) -> Changes:
    """From "kp=40", "kp=40,60,30,5" or "elbow.kp=30"."""
    changes: Changes = {}
    for path, value in parse_settings(items).items():
        joint, _, key = path.rpartition(".")
        if joint and joint not in arm.joint_names:
            raise InputError(f"--set: {unknown('joint', joint, arm.joint_names)}")
        earlier = changes.get(key, {})
        if not joint:
            changes[key] = value
        elif isinstance(value, float) and isinstance(earlier, dict):
            changes[key] = {**earlier, arm.joint_names.index(joint): value}
        else:
            raise InputError(
                f"--set {path}: give {key} once for all joints, or one number for each joint named"
            )
    return changes


def edited_gains(logged: Arm, given: Arm) -> Changes:
    """The gains that the given arm file states otherwise than the log's copy of it."""
    changes: Changes = {}
    for key in _GAINS:
        pairs = enumerate(
            (getattr(a, key), getattr(b, key)) for a, b in zip(logged.joints, given.joints, strict=True)
        )
        if edits := {index: new for index, (old, new) in pairs if old != new}:
            changes[key] = edits
    return changes


def check_changes(changes: Changes, controllers: Collection[str]) -> None:
    """Each must be a setting of one of the controllers. A user's own class refuses for itself."""
    if all(name in BUILT_IN for name in controllers):
        known = {key for name in controllers for key in _setting_names(name)}
        for key in changes.keys() - known:
            raise InputError(f"--set: {unknown('setting', key, sorted(known))}")


def _setting_names(controller: str) -> list[str]:
    """The settings of a built-in controller."""
    return [field.name for field in fields(BUILT_IN[controller])[1:]]


def remake(name: str, logged: dict[str, Any] | None, changes: Changes, arm: Arm) -> Controller:
    """`logged` holds the run's settings if it used this controller. Of `changes`, those it has apply."""
    settings: dict[str, Any] = dict(logged or {})
    if name in BUILT_IN:
        changes = {key: value for key, value in changes.items() if key in _setting_names(name)}
        if logged is not None:
            # None asks for the default, where leaving a gain out would take the arm file's.
            settings = dict.fromkeys(_setting_names(name)) | logged
    for key, change in changes.items():
        if isinstance(change, dict):
            before = settings.get(key)
            each = before if isinstance(before, list) else [before] * len(arm.joint_names)
            settings[key] = [change.get(index, value) for index, value in enumerate(each)]
        else:
            settings[key] = change
    return make_controller(name, arm, settings)
