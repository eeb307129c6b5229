"""From logs to a corrected arm."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.review import estimate_notes
from armbridge.hardware.loops import servos_of
from armbridge.logs.log import Log
from armbridge.logs.samples import missing_notes
from armbridge.workflows.compare.compare import compare
from armbridge.workflows.compare.unlogged import unlogged_doubt, unlogged_joints
from armbridge.workflows.identify.edits import drive_changes, fitted_arm, payload_change
from armbridge.workflows.identify.efforts import efforts_to_fit
from armbridge.workflows.identify.feedforward import feedforward_gains
from armbridge.workflows.identify.result import Identification
from armbridge.workflows.identify.servos import fit_logs, servo_arm_of, servo_changes, servo_joints
from armbridge_controllers.arrays import Mask
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.servo import Servos
from armbridge_controllers.estimation.conditioning import condition
from armbridge_controllers.estimation.diagnosis.diagnose import diagnose_efforts
from armbridge_controllers.estimation.diagnosis.finding import Finding
from armbridge_controllers.estimation.fitting.fit import Fit, Only, fit, with_payload_link
from armbridge_controllers.estimation.recording import Recording
from armbridge_controllers.estimation.spikes import without_spikes
from armbridge_controllers.estimation.unsigned import without_unsigned
from armbridge_controllers.progress import Progress, unreported
from armbridge_urdf.errors import InputError

# Two logs are one run if they have over this share of their stretches of so many rows in common.
_MOST_SHARED, _ROWS_COMPARED = 0.5, 5
_MISWIRED = "No fit can make up for that: see `compare`, correct it, and record again."
_LONGEST_DELAY = 0.5  # that an arm file takes
_EVENTS = ("stop", "bump")
_FROM_POSITIONS = (
    "No torque was logged, so the servos were fitted to their targets and positions. Those show only ratios "
    "of torques, so the links keep the URDF's masses, and any error in those scales the fitted values."
)
_LEFT_ALONE = "--only leaves that alone, so it biases these values; fit without it."


def identify(
    logs: Sequence[Log],
    *,
    validation: Log | None = None,
    only: Collection[Only] = (),
    masses: Sequence[float] | None = None,
    progress: Progress = unreported,
) -> Identification:
    """Fits the first log's arm to all the logs; `estimation.fitting.fit` explains the other arguments."""
    arm, every = logs[0].arm, [*logs, *([validation] if validation else [])]
    _refuse_overlap(logs, validation)
    signed = [replace(log, recording=without_unsigned(arm.model, log.recording)) for log in every]
    if (joints := servo_joints(signed)) is not None:
        return _identify_servos(
            signed[: len(logs)], joints, validation and signed[-1], only, masses, progress
        )
    model, link = _with_payload(arm)
    delay, miswired, findings = _diagnosed(logs[0], only)
    servos = replace(servos_of(arm), **delay)
    efforts = [_efforts(log, servos) for log in every]
    held, fitted = efforts[-1] if validation else None, efforts[: len(logs)]
    try:
        shown = findings if len(logs) == 1 else diagnose_efforts(arm.model, fitted).findings
        found = fit(
            model,
            fitted,
            validation=held,
            only=only,
            payload=link,
            masses=masses,
            findings=shown,
            progress=progress,
        )
    except InputError as error:
        advice = "".join(f"\n{x}" for x in efforts[0].notes if efforts[0].effort is None and "--map" in x)
        raise InputError(f"{_names(_too_short(model, every) or every)}: {error}{advice}") from error

    changes = drive_changes(model, found.model) | payload_change(arm, model, found.model, link) | delay
    warnings = (*miswired, *found.warnings)
    notes = [(*each.notes, *left_out) for each, left_out in zip(efforts, found.notes, strict=True)]
    return _result(logs, validation, found, changes, warnings, _by_log(every, notes))


def _identify_servos(
    logs: Sequence[Log],
    joints: Mask,
    validation: Log | None,
    only: Collection[Only],
    masses: Sequence[float] | None,
    progress: Progress,
) -> Identification:
    arm, every = logs[0].arm, [*logs, *([validation] if validation else [])]
    try:
        described = servo_arm_of(logs, joints)
        found = fit_logs(described, logs, joints, validation, only, masses, progress)
    except InputError as error:
        raise InputError(f"{_names(every)}: {error}") from error
    loops, assumed = servo_changes(logs[0], described, found)
    drives = drive_changes(arm.model, found.model).get("joints", {})
    keys = {name: drives.get(name, {}) | loops.get(name, {}) for name in arm.joint_names}
    changes: dict[str, Any] = {"joints": {name: each for name, each in keys.items() if each}}
    changes["payload"] = found.payload and {"mass": round(arm.file.payload.mass + found.payload, 4)}
    changes = {key: value for key, value in changes.items() if value}
    if found.servos.delay != arm.file.delay:
        changes["delay"] = round(min(found.servos.delay, _LONGEST_DELAY), 4)
    advice = dict.fromkeys(("sign", "zero", "mounting", "payload_change"), _MISWIRED)
    warnings = [f"{each.message} {advice.get(each.cause, '')}".strip() for each in found.findings]
    warnings = [
        text for text, each in zip(warnings, found.findings, strict=True) if each.cause not in _EVENTS
    ]
    events = [f"{each.message} That was left out." for each in found.findings if each.cause in _EVENTS]
    if unlogged := unlogged_joints(arm.model, logs[0].recording):
        warnings.append(unlogged_doubt(unlogged))
    stale = [missing_notes(arm.joint_names, each.recording.measured, None)[-1:] for each in every]
    read = [[x for x in log.recording.notes if x not in old] for log, old in zip(every, stale, strict=True)]
    notes = (_FROM_POSITIONS, *assumed, *events, *_by_log(every, read))
    return _result(logs, validation, found, changes, (*warnings, *found.warnings), notes)


def _result(
    logs: Sequence[Log],
    validation: Log | None,
    found: Fit,
    changes: dict[str, Any],
    warnings: tuple[str, ...],
    notes: tuple[str, ...],
) -> Identification:
    arm = logs[0].arm
    fitted, changes = fitted_arm(arm, found, changes)
    paths = tuple(_names([log]) for log in logs)
    held_out = _names([validation]) if validation else None
    gains = feedforward_gains(logs)
    warnings = (*gains.warnings, *warnings, *estimate_notes(fitted))
    return Identification(arm, fitted, changes, found, paths, held_out, warnings, notes, gains)


def _by_log(logs: Sequence[Log], notes: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Each log's notes, under its name unless every log has the same."""
    common = [note for note in notes[0] if all(note in each for each in notes)]
    pairs = zip(logs, notes, strict=True)
    return (*common, *(f"{_names([log])}: {x}" for log, each in pairs for x in each if x not in common))


def _names(logs: Sequence[Log]) -> str:
    return ", ".join(str(log.path or "the log") for log in logs)


def _too_short(model: Model, logs: Sequence[Log]) -> list[Log]:
    """The logs that are too short to use at all."""
    found = []
    for log in logs:
        try:
            condition(model, log.recording)
        except InputError:
            found.append(log)
    return found


def _efforts(log: Log, servos: Servos) -> Recording:
    signed = without_unsigned(log.arm.model, without_spikes(log.arm.model, log.recording))
    recording = efforts_to_fit(signed, servos)
    if recording.effort is None and log.recording.effort is not None:
        raise InputError(f"{_names([log])}: {signed.notes[0]}")
    if recording.effort is None and log.timing is not None:
        raise InputError(
            f"{_names([log])}: the servos measured no effort and followed no goals with a known "
            "servo_stiffness, so nothing shows a torque. Record `run --motion excite`, or use `compare`"
        )
    return recording


def _refuse_overlap(logs: Sequence[Log], validation: Log | None) -> None:
    """Goes by the samples, so that a copy is caught and the untrimmed whole of a trimmed log too."""
    if validation is None:
        return
    held = _samples(validation)
    for log in logs:
        fitted = _samples(log)
        if len(fitted & held) > _MOST_SHARED * min(len(fitted), len(held)):
            raise InputError(
                f"--validate {_names([validation])}: holds the samples of {_names([log])}, which are fitted, "
                "so it is not held out. Give another run, or no --validate to score each fifth unfitted"
            )


def _samples(log: Log) -> set[int]:
    """Its distinct short stretches, of which two runs share few, even on one path or at rest in one pose."""
    recording = log.recording
    signals = [each for each in (recording.q, recording.effort) if each is not None]
    rows = np.hstack(signals)
    return {hash(rows[k : k + _ROWS_COMPARED].tobytes()) for k in range(len(rows))}


def _with_payload(arm: Arm) -> tuple[Model, str]:
    """The arm's model, with a link for the payload even if it has none, and that link's name."""
    payload = arm.file.payload
    if payload.mass == 0:
        return with_payload_link(arm.model, payload.link or arm.model.tool, payload.com)
    description = arm.description
    (name,) = description.links.keys() - arm.source.links.keys() - {description.root}
    return arm.model, name


def _diagnosed(log: Log, only: Collection[Only]) -> tuple[dict[str, Any], list[str], Sequence[Finding]]:
    """The delay that `compare` finds, as a change; a warning of what no fit can correct; and its findings.

    Raises InputError if all the efforts are reversed, which only impossible masses could fit.
    """
    try:
        comparison = compare(log)
    except InputError:
        return {}, [], ()
    for finding in comparison.findings:
        if finding.joint is None and finding.details.get("reversed") == "effort":
            raise InputError(
                f"{_names([log])}: {finding.message}\nMake the edit that `compare` gives, and fit again"
            )
    delay = next((mend.edit for mend in comparison.mends if "delay" in mend.edit), {})
    advice = {"sign": _MISWIRED, "zero": _MISWIRED} | ({"torque_scale": _LEFT_ALONE} if only else {})
    advice |= dict.fromkeys(("mounting", "payload_change"), "No fit can make up for that: see `compare`.")
    # A lesser finding that has rivals, or leaves much unexplained, may only stand in for wrong masses.
    lesser = [] if comparison.unexplained else comparison.findings[1:]
    trusted = [*comparison.findings[:1], *(each for each in lesser if not each.rivals)]
    warnings = [f"{each.message} {advice[each.cause]}" for each in trusted if each.cause in advice]
    if comparison.unlogged:
        return {} if only else delay, [unlogged_doubt(comparison.unlogged)], ()
    return {} if only else delay, warnings, comparison.findings
