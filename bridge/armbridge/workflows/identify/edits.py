"""From a fit to the edits of the arm file and the URDF."""

from dataclasses import replace
from typing import Any

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.drive_section import DriveSection
from armbridge.hardware.loops import servos_of
from armbridge.workflows.identify.servos import KEYS
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.fitting.fit import Fit
from armbridge_controllers.words import significant
from armbridge_urdf.description import Description
from armbridge_urdf.estimate import as_fitted
from armbridge_urdf.parse import parse_urdf
from armbridge_urdf.rewrite import edited_urdf

_DIGITS = 5


def fitted_arm(arm: Arm, found: Fit, changes: dict[str, Any]) -> tuple[Arm, dict[str, Any]]:
    """The arm with the fitted links and the `changes`, and those with the further edits that they force."""
    is_weighed = "links" in found.parts and np.isfinite(found.deviations.torque).all()
    description = as_fitted(found.model.description) if is_weighed else found.model.description
    fitted = replace(arm, source=_fitted_source(arm.source, description))
    if "links" in found.parts and arm.file.links:  # the file's masses would replace the fitted ones
        masses = {name: {"mass": fitted.source.links[name].inertial.mass} for name in arm.file.links}
        changes = changes | {"links": masses}
    plant, emulator = (bool(x.joints or x.payload or x.links) for x in (arm.file.plant, arm.file.emulator))
    if plant:
        changes = changes | {"plant": _twin_values(arm.twin(emulated=False), changes)}
    if plant or emulator or arm.twin_source:
        if emulator or arm.twin_source:
            changes = changes | {"emulator": _twin_values(arm.twin(), changes)}
        if "links" in found.parts:
            fitted = replace(fitted, twin_source=arm.twin_source or arm.source)
    return fitted.changed(**changes), changes


def drive_changes(before: Model, after: Model) -> dict[str, Any]:
    joints: dict[str, dict[str, float]] = {}
    for key in DriveSection.model_fields:
        for name, old, new in zip(
            before.joint_names, getattr(before.drives, key), getattr(after.drives, key), strict=True
        ):
            if new != old:
                joints.setdefault(name, {})[key] = significant(new, _DIGITS)
    return {"joints": {name: joints[name] for name in before.joint_names if name in joints}} if joints else {}


def payload_change(arm: Arm, before: Model, after: Model, link: str) -> dict[str, Any]:
    old, new = (model.description.links[link].inertial for model in (before, after))
    if new.mass == old.mass and not new.com.any():
        return {}
    com = np.round(np.add(arm.file.payload.com, new.com), 6) + 0.0
    return {"payload": {"mass": significant(new.mass, _DIGITS), "com": com.tolist()}}


def _fitted_source(source: Description, fitted: Description) -> Description:
    """The description with the fitted inertias in its text too, and rounded as they are there."""
    inertials = {name: fitted.links[name].inertial for name in source.links}
    changed = {name: new for name, new in inertials.items() if new is not source.links[name].inertial}
    xml = edited_urdf(source.xml, changed, {})
    written = parse_urdf(xml, source="the fitted URDF").links
    links = {name: replace(link, inertial=written[name].inertial) for name, link in source.links.items()}
    return replace(source, links=links, xml=xml)


def _twin_values(twin: Arm, changes: dict[str, Any]) -> dict[str, Any]:
    """The twin's own values of what changes. `[plant]` and `[emulator]` list differences from the model, so
    they must grow to keep the simulated arm the same."""
    kept: dict[str, Any] = {}
    drives, payload = twin.model.drives, twin.file.payload
    loops = servos_of(twin)

    def stated(name: str, key: str) -> float:
        j = twin.joint_names.index(name)
        if key not in KEYS:
            return float(getattr(drives, key)[j])
        # A stiffness or a damping that the file leaves out is the motor table's.
        value = getattr(twin.joints[j], key)
        return float(np.nan_to_num(getattr(loops, KEYS[key])[j]) if value is None else value)

    if "joints" in changes:
        kept["joints"] = {
            name: {key: stated(name, key) for key in keys if key != "servo_p"}
            for name, keys in changes["joints"].items()
        }
    if "payload" in changes:
        kept["payload"] = {"mass": payload.mass, "com": list(payload.com)}
    if "links" in changes:
        kept["links"] = {name: {"mass": twin.file.links[name].mass} for name in changes["links"]}
    return kept
