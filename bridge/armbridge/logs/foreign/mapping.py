"""The mapping for another program's log: the arm file's `[import]` table, then the command line's."""

from collections.abc import Mapping, Sequence
from typing import Any

from armbridge.config.arm import Arm
from armbridge.config.import_section import ImportedJointSection, ImportSection, SignalsSection
from armbridge.config.validation import validate
from armbridge_urdf.errors import InputError

# Either "key=value" and "joint.key=value" strings, or a table shaped like `[import]`.
Overrides = Sequence[str] | Mapping[str, Any]


def mapping_for(arm: Arm, overrides: Overrides | None) -> ImportSection:
    table = arm.file.imports.model_dump(exclude_defaults=True)
    changes = dict(overrides) if isinstance(overrides, Mapping) else _parse(overrides or ())
    joints = table.pop("joints", {})
    for joint, keys in changes.pop("joints", {}).items():
        joints[joint] = {**joints.get(joint, {}), **keys}
    arm.source.refuse_undriven(joints, "--map")
    return validate(ImportSection, {**table, **changes, "joints": joints}, "--map")


def for_joint(mapping: ImportSection, joint: str) -> ImportedJointSection:
    """The joint's own keys, and the general ones where it has none."""
    own = mapping.joints.get(joint, ImportedJointSection())
    general = {key: getattr(mapping, key) for key in SignalsSection.model_fields if getattr(own, key) is None}
    return own.model_copy(update=general)


def logged_names(arm: Arm, mapping: ImportSection) -> dict[str, str]:
    """Each joint, in order, by what the log calls it."""
    joints: dict[str, str] = {}
    for index, joint in enumerate(arm.joint_names):
        name = filled(for_joint(mapping, joint).name or "{joint}", index, joint)
        if joints.setdefault(name, joint) != joint:
            raise InputError(
                f"the mapping calls both {joints[name]} and {joint} {name!r}; "
                "put {joint} or {n} in `name`, or rename one joint with JOINT.name=..."
            )
    return joints


def filled(pattern: str, index: int, joint: str) -> str:
    return pattern.replace("{n}", str(index + 1)).replace("{i}", str(index)).replace("{joint}", joint)


def _parse(items: Sequence[str]) -> dict[str, Any]:
    table: dict[str, Any] = {"joints": {}}
    for item in items:
        path, equals, text = (part.strip() for part in item.partition("="))
        joint, _, key = path.rpartition(".")
        if not equals or key == "joints":
            raise InputError(f"--map {item!r}: write KEY=VALUE or JOINT.KEY=VALUE, such as time_unit=ms")
        value = int(text) if key.endswith("sign") and text in ("1", "+1", "-1") else text
        (table["joints"].setdefault(joint.removeprefix("joints."), {}) if joint else table)[key] = value
    return table
