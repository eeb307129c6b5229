"""From the columns of another program's log to a Recording: sound rows, gearing, signs and doubts."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.import_section import ImportSection
from armbridge.logs.foreign.series import POSITIONS, SIGNALS, TORQUES, Series, in_si, unit_of, volts_of
from armbridge.logs.log import Log
from armbridge.logs.samples import is_powered, missing_notes, present
from armbridge.logs.sent import SENT, drive_commands
from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_controllers.control.survey import survey
from armbridge_controllers.estimation.recording import Recording
from armbridge_controllers.estimation.spikes import spikes
from armbridge_urdf.errors import InputError

_TURN = 2 * np.pi
_CLOSE_SECONDS = 0.1
_MOST_SHARING = 0.7  # of the rows: beyond it, a spreadsheet has rounded the times
# Efforts this many times what the arm could need are in some other unit.
_IMPLAUSIBLE = 30.0
# By unit: a real arm on its stops, or with a rough zero, is no further past its limits.
_OVERSHOOT = {"rad": 0.35, "m": 0.04}


def to_logs(pieces: Iterable[Series], arm: Arm) -> Iterator[Log]:
    """Consecutive pieces, in joint space. The first decides which joints and efforts the log has."""
    before: Recording | None = None
    implausible = False
    for series in pieces:
        notes = list(series.notes)
        signals = {signal: in_si(series, arm, signal, notes) for signal in SIGNALS}
        if (position := signals["position"]) is None:
            raise InputError(
                f"{series.path}: from {series.t[0]:g} s on, holds no position of any joint of {arm.name}"
            )
        measured = before.measured if before else np.asarray(~np.isnan(position).all(axis=0))
        rows = _sound_rows(series, position[:, measured], before.t[-1] if before else -np.inf, notes)
        for signal, values in signals.items():
            if values is not None:
                kept = values if len(rows) == len(values) else values[rows]
                signals[signal] = present(_in_joint_space(series.mapping, arm, signal, kept, measured))
        t, q = series.t[rows], signals["position"]
        assert q is not None
        q[:, ~measured] = 0.0
        segments = np.zeros(1) if series.segment is None else series.segment[rows]
        breaks = tuple(int(row) + 1 for row in np.flatnonzero(np.diff(segments) > 0))
        for first, last in pairwise((0, *breaks, len(t))):
            _unwrap(arm, t[first:last], q[first:last], None if first else before, notes)
        _question_positions(series, arm, t, q, notes)
        if before is None:
            implausible = _efforts_are_implausible(series, arm, signals["effort"], notes)
        if implausible:
            signals.update(dict.fromkeys(TORQUES))

        phase = None if series.phase is None else series.phase[rows]
        powered, voltages = None if phase is None else is_powered(phase), None
        for signal in ("command", "effort"):
            if (volts := volts_of(series, arm, signal, rows)) is not None:
                from armbridge.logs.foreign.volts import motor_torques, without_misread_velocities

                if (qd := signals["velocity"]) is not None:
                    signals["velocity"] = qd = present(without_misread_velocities(arm, t, q, qd, notes))
                torques, voltages = motor_torques(arm, series.mapping, t, q, qd, volts, powered, notes)
                others = signals[signal]
                signals[signal] = present(torques if others is None else np.fmax(others, torques))
        sent_at = t if series.sent_after is None else t + np.nan_to_num(series.sent_after[rows])
        sent = {key: column.values[rows] for key, column in series.columns.items() if key[1] in SENT}
        before = Recording(
            joint_names=arm.joint_names,
            t=t,
            q=q,
            measured=measured,
            qd=signals["velocity"],
            effort=signals["effort"],
            command=signals["command"],
            target=signals["target"],
            drive=drive_commands(sent_at, sent, arm.joint_names, series.mapping),
            powered=powered,
            breaks=breaks,
            notes=(*dict.fromkeys(notes), *missing_notes(arm.joint_names, measured, signals["effort"])),
        )
        yield Log(arm, before, request=signals["request"], path=series.path, phase=phase, voltages=voltages)


def _sound_rows(series: Series, positions: Array, after: float, notes: list[str]) -> Indices:
    rows = np.flatnonzero(~np.isnan(positions).any(axis=1))
    if lacking := len(positions) - len(rows):
        notes.append(f"{lacking} of {len(positions)} samples lack a position and are left out")
    fresh = np.diff(series.t[rows], prepend=after) > 0
    if repeated := np.count_nonzero(~fresh):
        moved = np.count_nonzero(~fresh[1:] & np.diff(positions[rows], axis=0).any(axis=1))
        if moved > _MOST_SHARING * len(rows):
            raise InputError(
                f"{series.path}: its times are too coarse: {moved} of {len(rows)} samples moved with no time "
                "passing.\nSave the time with more digits, or use --map time= --map period=SECONDS"
            )
        notes.append(f"{repeated} of {len(positions)} samples repeat the time before and are left out")
    if not fresh.any():
        raise InputError(f"{series.path}: no sample has the positions of all its joints")
    return rows[fresh]


def _in_joint_space(mapping: ImportSection, arm: Arm, signal: str, values: Array, measured: Mask) -> Array:
    """With `motor = G q + zero`, torques go as `tau = G^T motor_torque`. Then each joint's own sign."""
    values[:, ~measured] = np.nan
    if mapping.motor_side:
        gears = arm.gears[np.ix_(measured, measured)]
        matrix = gears.T if signal in TORQUES else np.linalg.pinv(gears)
        motor = values[:, measured] - (arm.zeros[measured] if signal in POSITIONS else 0.0)
        lacking = np.isnan(motor) @ (np.abs(matrix.T) > 1e-12)
        values[:, measured] = np.where(lacking, np.nan, np.nan_to_num(motor) @ matrix.T)
    for index, name in enumerate(arm.joint_names):
        if keys := mapping.joints.get(name):
            values[:, index] = keys.sign * values[:, index] + (keys.offset if signal in POSITIONS else 0.0)
    return values


def _unwrap(arm: Arm, t: Array, q: Array, before: Recording | None, notes: list[str]) -> None:
    """Undo steps of a whole turn, which no joint makes between two close samples."""
    for index, joint in enumerate(arm.description.independent):
        if joint.kind == "prismatic":
            continue
        angle, steps = q[:, index], np.diff(q[:, index])
        wraps = (np.abs(np.abs(steps) - _TURN) < 0.1 * _TURN) & (np.diff(t) < _CLOSE_SECONDS)
        # Among steps that are large as a rule, as in a log of degrees, one of this size is chance.
        if wrapped := wraps.any() and not (np.abs(steps[~wraps]) > np.pi / 2).any():
            angle[1:] -= _TURN * np.cumsum(np.sign(steps) * wraps)
            notes.append(f"{joint.name} wraps round by a turn in the log, and was made continuous")
        if before and t[0] - before.t[-1] < _CLOSE_SECONDS:
            angle -= _TURN * np.round((angle[0] - before.q[-1, index]) / _TURN)
        elif wrapped and np.isfinite(joint.lower + joint.upper):
            angle -= _TURN * np.round((angle.mean() - (joint.lower + joint.upper) / 2) / _TURN)


def _question_positions(series: Series, arm: Arm, t: Array, q: Array, notes: list[str]) -> None:
    """Those with no stated unit: refused if they cannot be in SI units, and noted if they hardly can."""
    doubts = []
    for index, joint in enumerate(arm.description.independent):
        column = series.columns.get((joint.name, "position"))
        keys = arm.joints[index]
        lower = joint.lower if keys.lower is None else min(joint.lower, keys.lower)
        upper = joint.upper if keys.upper is None else max(joint.upper, keys.upper)
        beyond = np.maximum(lower - q[:, index], q[:, index] - upper)
        if not column or unit_of(series, joint, "position") or beyond.max() <= _OVERSHOOT[joint.unit]:
            continue
        beyond[spikes(t, q[:, [index]], np.zeros(1))[:, 0]] = 0.0
        other = "or check its gear and zero" if series.mapping.motor_side else "or motor_side=true"
        doubt = (
            f"{column.label} reaches {q[beyond.argmax(), index]:g}, but {joint.name} goes from {lower:.3g} "
            f"to {upper:.3g} {joint.unit}.\nState the unit, such as "
            f"--map position_unit={'mm' if joint.kind == 'prismatic' else 'deg'}, {other}"
        )
        if beyond.max() > (_TURN if joint.kind != "prismatic" else 1.0 + upper - lower):
            raise InputError(f"{series.path}: {doubt}")
        doubts += [doubt] if beyond.max() > _OVERSHOOT[joint.unit] else []
    notes += [f"positions may not be in SI units: {' '.join(doubt.splitlines())}" for doubt in doubts[:1]]


def _efforts_are_implausible(series: Series, arm: Arm, effort: Array | None, notes: list[str]) -> bool:
    """ROS drivers often put milliamperes where N m belong, and scoring those would only mislead."""
    joints = arm.description.independent
    if effort is None or any(unit_of(series, joint, "effort") for joint in joints):
        return False
    # Effort limits are often placeholders, so the yardstick is what the arm's own mass could ever need.
    loads = survey(arm.model)
    needed = (loads.gravity + loads.coupling @ arm.limits.acceleration).max()
    typical = np.quantile(np.nan_to_num(np.abs(effort[:: max(1, len(effort) // 1000)])), 0.95, axis=0)
    if not 0 < _IMPLAUSIBLE * needed < typical[worst := int(typical.argmax())]:
        return False
    notes.append(
        f"efforts are left out: {joints[worst].name} reads {typical[worst]:.0f}, too much for "
        f"{joints[worst].effort_unit} on this arm; state effort_unit, such as "
        "--map effort_unit=mA --map torque_constant=1.8 (N m per A)"
    )
    return True
