"""From logs to a corrected arm."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from armbridge.arm.arm import Arm
from armbridge.arm.drive_section import DriveSection
from armbridge.comparison.compare import compare
from armbridge.identification.identification import Identification
from armbridge.identification.urdf_text import edited_urdf
from armbridge.logs.log import Log
from armbridge_controllers.analysis.conditioning import condition
from armbridge_controllers.analysis.recording import Recording
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.identification.fit import Only, fit, with_payload_link
from armbridge_urdf.description import Description
from armbridge_urdf.errors import InputError
from armbridge_urdf.parse import parse_urdf


def identify(
    logs: Sequence[Log],
    *,
    validation: Log | None = None,
    only: Collection[Only] = (),
    masses: Sequence[float] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Identification:
    """Fits the first log's arm to all the logs; `identification.fit.fit` explains the other arguments."""
    arm, every = logs[0].arm, [*logs, *([validation] if validation else [])]
    model, link = _with_payload(arm)
    try:
        found = fit(
            model,
            [_efforts(log) for log in logs],
            validation=_efforts(validation) if validation else None,
            only=only,
            payload=link,
            masses=masses,
            progress=progress,
        )
    except InputError as error:
        raise InputError(f"{_names(_culprits(model, every) or every)}: {error}") from error

    changes = _drive_changes(model, found.model) | _payload_change(arm, model, found.model, link)
    warnings = list(found.warnings)
    if not only:
        delay, miswired = _diagnosed(logs[0])
        changes, warnings = changes | delay, miswired + warnings
    fitted = replace(arm, source=_fitted_source(arm.source, found.model.description))
    if arm.file.emulator.joints or arm.file.emulator.payload or arm.twin_source:
        changes |= _same_twin(arm, changes)
        if "links" in found.parts:
            fitted = replace(fitted, twin_source=arm.twin_source or arm.source)
    fitted = fitted.changed(**changes)

    notes = [
        f"{_names([log])}: {note}" if len(every) > 1 else note
        for log, left_out in zip(every, found.notes, strict=True)
        for note in (*log.recording.notes, *_effort_notes(log), *left_out)
    ]
    paths = tuple(_names([log]) for log in logs)
    held_out = _names([validation]) if validation else None
    return Identification(arm, fitted, changes, found, paths, held_out, tuple(warnings), tuple(notes))


def _names(logs: Sequence[Log]) -> str:
    return ", ".join(str(log.path or "the log") for log in logs)


def _culprits(model: Model, logs: Sequence[Log]) -> list[Log]:
    """The logs that are too short to use at all."""
    found = []
    for log in logs:
        try:
            condition(model, log.recording)
        except InputError:
            found.append(log)
    return found


def _has_only_commands(recording: Recording) -> bool:
    """Our own logs are left out: there, what a position-only servo is sent is not what it delivers."""
    return recording.effort is None and recording.command is not None and recording.drive is None


def _efforts(log: Log) -> Recording:
    recording = log.recording
    return replace(recording, effort=recording.command) if _has_only_commands(recording) else recording


def _effort_notes(log: Log) -> list[str]:
    drive = log.recording.drive
    if _has_only_commands(log.recording):
        return ["No effort was measured, so the torque commanded was fitted."]
    if drive is not None and np.mean(drive.kp > 0) > 0.5:
        return [
            "The servos closed their own loops, so each effort depends on when in the tick it was read. "
            "That shifts viscous friction; where the servos allow it, record under computed-torque."
        ]
    return []


def _with_payload(arm: Arm) -> tuple[Model, str]:
    """The arm's model, with a link for the payload even if it has none, and that link's name."""
    payload = arm.file.payload
    if payload.mass == 0:
        return with_payload_link(arm.model, payload.link or arm.model.tool, payload.com)
    description = arm.description
    (name,) = description.links.keys() - arm.source.links.keys() - {description.root}
    return arm.model, name


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")


def _fitted_source(source: Description, fitted: Description) -> Description:
    """The description with the fitted inertias in its text too, and rounded as they are there."""
    inertials = {name: fitted.links[name].inertial for name in source.links}
    changed = {name: new for name, new in inertials.items() if new is not source.links[name].inertial}
    xml = edited_urdf(source.xml, changed, {})
    written = parse_urdf(xml, source="the fitted URDF").links
    links = {name: replace(link, inertial=written[name].inertial) for name, link in source.links.items()}
    return replace(source, links=links, xml=xml)


def _drive_changes(before: Model, after: Model) -> dict[str, Any]:
    joints: dict[str, dict[str, float]] = {}
    for key in DriveSection.model_fields:
        for name, old, new in zip(
            before.joint_names, getattr(before.drives, key), getattr(after.drives, key), strict=True
        ):
            if new != old:
                joints.setdefault(name, {})[key] = _rounded(new)
    return {"joints": {name: joints[name] for name in before.joint_names if name in joints}} if joints else {}


def _payload_change(arm: Arm, before: Model, after: Model, link: str) -> dict[str, Any]:
    old, new = (model.description.links[link].inertial for model in (before, after))
    if new.mass == old.mass and not new.com.any():
        return {}
    com = np.round(np.add(arm.file.payload.com, new.com), 6) + 0.0
    return {"payload": {"mass": _rounded(new.mass), "com": com.tolist()}}


def _diagnosed(log: Log) -> tuple[dict[str, Any], list[str]]:
    """The delay that `compare` finds, as a change; and a warning if it finds a fault that no fit mends."""
    try:
        comparison = compare(log)
    except InputError:
        return {}, []
    delay = next((mend.edit for mend in comparison.mends if "delay" in mend.edit), {})
    return delay, [
        f"{finding.message} No fit can mend that: see `compare`, correct it, and fit again."
        for finding in comparison.findings[:1]
        if finding.cause in ("sign", "zero")
    ]


def _same_twin(arm: Arm, changes: dict[str, Any]) -> dict[str, Any]:
    """`[emulator]` lists differences from the model, so it must grow to keep the emulated arm the same."""
    twin, kept = arm.twin(), {}
    drives, payload = twin.model.drives, twin.file.payload
    if "joints" in changes:
        kept["joints"] = {
            name: {key: float(getattr(drives, key)[arm.joint_names.index(name)]) for key in keys}
            for name, keys in changes["joints"].items()
        }
    pinned = {"payload": {"mass": payload.mass, "com": list(payload.com)}} if "payload" in changes else {}
    return {"emulator": kept | pinned}
