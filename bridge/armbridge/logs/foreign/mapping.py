"""The mapping for another program's log: the arm file's `[import]` table, then the command line's."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from armbridge.config.arm import Arm
from armbridge.config.import_section import ImportedJointSection, ImportSection, SignalsSection
from armbridge.config.load import beside
from armbridge.config.validation import validate
from armbridge_urdf.errors import InputError

# Either "key=value" and "joint.key=value" strings, or a table shaped like `[import]`.
Overrides = Sequence[str] | Mapping[str, Any]
# One episode of a dataset, a list of them, or text such as "0,2,5-9".
Episodes = int | str | list[int]

_NUMBER = re.compile(r"\{([ni])(\+\d{1,6})?\}")


def mapping_for(arm: Arm, overrides: Overrides | None, episode: Episodes | None = None) -> ImportSection:
    """A calibration file is looked for from the arm file's folder if that names it, else from here."""
    table = arm.file.imports.model_dump(exclude_defaults=True)
    overrides = [overrides] if overrides and isinstance(overrides, str) else overrides
    changes = dict(overrides) if isinstance(overrides, Mapping) else _parse(overrides or ())
    if episode is not None:
        changes["episode"] = validate(ImportSection, {"episode": episode}, "--episode").episode
    for source, file in ((table, arm.path), (changes, None)):
        if name := source.get("calibration"):
            source["calibration"] = str(beside(file or Path("here"), str(name)))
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
    numbered = _NUMBER.sub(lambda field: str(index + (field[1] == "n") + int(field[2] or 0)), pattern)
    return numbered.replace("{joint}", joint)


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
