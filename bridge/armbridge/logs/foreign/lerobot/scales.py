"""From a dataset's numbers to each joint's position, with a note of all that was assumed."""

import re
from math import degrees, isfinite

import numpy as np

from armbridge.logs.foreign import units
from armbridge.logs.foreign.lerobot.calibration import LeRobotMotor
from armbridge.logs.foreign.lerobot.evidence import ALIKE, Evidence, Scale, Track, is_round, near
from armbridge.logs.foreign.lerobot.ours import ROBOT_TYPE, units_of
from armbridge.logs.foreign.lerobot.unit import LIKE_TRAVEL, body_unit, hand_unit
from armbridge.logs.foreign.lerobot.zeros import in_urdf
from armbridge.logs.foreign.mapping import for_joint
from armbridge_protocol.feetech.table import CENTRE_COUNTS, COUNTS_PER_TURN, RAD_PER_COUNT
from armbridge_urdf.errors import InputError

_LEAST_RANGE = 0.3  # of the URDF's travel: a step that gives less is no single count


def scales_of(evidence: Evidence, notes: list[str]) -> dict[str, Scale]:
    """By joint. A gripper whose unit cannot be known is left out."""
    if evidence.robot_type == ROBOT_TYPE and not evidence.mapping.position_unit:
        notes.append("positions are read in the units that armbridge writes, by this arm file's grippers")
        rows = zip(evidence.arm.joint_names, *units_of(evidence.arm), strict=True)
        return {name: Scale(*row) for name, *row in rows} | {
            track.joint.name: _fixed_unit(evidence, track, stated)
            for track in evidence.tracks
            if (stated := evidence.own_unit(track)) and stated != "percent"
        }
    unit = body_unit(evidence, notes)
    hands = [each for each in evidence.tracks if each.slides or each.is_gripper]
    unit_of = {each: evidence.own_unit(each) or unit for each in evidence.tracks if each not in hands}
    unit_of |= {each: found for each in hands if (found := hand_unit(evidence, each, unit, notes))}
    spans = _spans(evidence, [track for track, each in unit_of.items() if each == "percent"], notes)
    scales = {}
    for track, each in unit_of.items():
        if each != "percent":
            scales[track] = _fixed_unit(evidence, track, each)
        elif track.is_gripper:
            scales[track] = _opening(evidence, track, spans[track], notes)
        else:
            scales[track] = _percentage(evidence, track, spans[track], notes)
    placed = {track: scale for track, scale in scales.items() if track not in hands}
    if evidence.mapping.motor_side:
        known = "from count 2048" if evidence.calibration else "from the dataset's own zero"
        notes.append(
            f"positions are taken as the motors', {known}, and go through the arm file's signs and zeros"
        )
    elif placed:
        scales |= in_urdf(evidence, unit, placed, notes)
    for track, scale in scales.items():
        if not evidence.fits(track, scale):
            name, (low, high) = track.joint.name, sorted(scale.gain * track.ends + scale.offset)
            notes.append(
                f"{name} is read as {low:.2f} to {high:.2f} {track.joint.unit}, far outside its limits; "
                f"correct it with --map {name}.sign=-1 or {name}.offset=NUMBER"
            )
    return {track.joint.name: scale for track, scale in scales.items()}


def _spans(evidence: Evidence, tracks: list[Track], notes: list[str]) -> dict[Track, float]:
    """The calibrated range of each joint that is logged as a percentage of it, in rad or m."""
    spans, shown, assumed = {}, [], []
    for track in tracks:
        if counts := _range_counts(evidence, track):
            spans[track] = counts * RAD_PER_COUNT
            shown.append(f"{degrees(spans[track]):.1f} degrees for {track.joint.name}")
        else:
            spans[track] = track.travel
            assumed.append(track.joint.name)
    if shown:
        source = f"the data's smallest steps, taken as encoder counts ({COUNTS_PER_TURN} to the turn)"
        if evidence.calibration and evidence.calibration.motors:
            source = evidence.calibration.path.name
        notes.append(f"the calibrated range is {', '.join(shown)}, from {source}")
    if assumed:
        notes.append(
            f"the calibrated range of {', '.join(assumed)} is assumed to be the URDF's, so the scale may be "
            "off: the values do not show it. --map calibration=FILE.json gives it for a joint that turns"
        )
    return spans


def _range_counts(evidence: Evidence, track: Track) -> int | None:
    """From the calibration, or else from the size of a count."""
    if track.slides and not evidence.mapping.motor_side:
        return None
    full = 100 if track.is_gripper else 200
    seen = full / track.step if track.step else None
    if seen and not _LEAST_RANGE * track.travel / RAD_PER_COUNT < seen < COUNTS_PER_TURN + 1:
        seen = None
    if evidence.calibration and (motor := evidence.motor(track)):
        if seen and not near(seen, motor.counts, ALIKE) and not is_round(track.step or 0.0):
            raise InputError(
                f"{evidence.calibration.path}: gives {track.joint.name} a range of {motor.counts} counts, "
                f"but {evidence.path} was recorded with {seen:.0f}; give the follower's file of that "
                "time, or leave it out"
            )
        return motor.counts
    if evidence.mapping.motor_side:
        raise InputError(f"{evidence.path}: motor_side needs the servos' ranges; give --map calibration=FILE")
    # If every joint has the same round step, that is the digits kept.
    is_rounded = near(track.step, evidence.step, ALIKE) and is_round(track.step or 0.0)
    return round(seen) if seen and not is_rounded else _flicker_counts(track, full)


def _flicker_counts(track: Track, full: int) -> int | None:
    """From a joint that all but stood still, if its least step gives whole counts near the URDF's travel."""
    if track.step or not len(gaps := np.diff(np.unique(track.values))) or is_round(gaps.min()):
        return None
    counts = full / float(gaps.min())
    # Whole to within float32's rounding of the two values.
    is_whole = abs(counts - round(counts)) < counts * np.spacing(np.float32(track.reach)) / gaps.min() + 0.01
    is_likely = near(counts * RAD_PER_COUNT, track.travel, LIKE_TRAVEL) and round(counts) < COUNTS_PER_TURN
    return round(counts) if is_whole and is_likely else None


def _fixed_unit(evidence: Evidence, track: Track, unit: str) -> Scale:
    try:
        gain = units.factor("position", unit, for_joint(evidence.mapping, track.joint.name))
    except ValueError as error:
        raise InputError(f"{evidence.path}: {track.element.label}: {error}") from error
    return Scale(gain, _servo_middle(evidence, track) if unit == "deg" else 0.0)


def _percentage(evidence: Evidence, track: Track, span: float, notes: list[str]) -> Scale:
    """For -100 to 100."""
    name, sign = track.joint.name, _sign(evidence, evidence.motor(track))
    if sign < 0:
        notes.append(f"{name} has drive_mode 1, so it is turned back to its servo's own direction")
    if held := np.count_nonzero(np.abs(track.values) == 100):
        notes.append(
            f"{name} reads the very end of its range in {held} frames; LeRobot reports no further, so it may "
            "have been beyond"
        )
    middle = _servo_middle(evidence, track)
    if track.slides and not evidence.mapping.motor_side:
        middle = (track.joint.lower + track.joint.upper) / 2
    return Scale(sign * span / 200, middle, (-100.0, 100.0))


def _opening(evidence: Evidence, track: Track, span: float, notes: list[str]) -> Scale:
    """For a gripper's 0 to 100. It is closed at the limit that is nearer to the URDF's zero."""
    joint = track.joint
    if evidence.mapping.motor_side:
        sign = _sign(evidence, evidence.motor(track))
        return Scale(sign * span / 100, _servo_middle(evidence, track) - sign * span / 2)
    sign, closed = (-1, joint.upper) if abs(joint.upper) < abs(joint.lower) else (1, joint.lower)
    closed = closed if isfinite(closed) else 0.0
    notes.append(
        f"{joint.name} is read as 0 to 100 of its range, with 0 assumed to be closed, "
        f"at {closed:.3g} {joint.unit}"
    )
    return Scale(sign * span / 100, closed)


def _servo_middle(evidence: Evidence, track: Track) -> float:
    """For `motor_side`, the middle of the calibrated range in rad from the servo's zero."""
    if not (evidence.mapping.motor_side and (motor := evidence.motor(track))):
        return 0.0
    return ((motor.range_min + motor.range_max) / 2 - CENTRE_COUNTS) * RAD_PER_COUNT


def _sign(evidence: Evidence, motor: LeRobotMotor | None) -> int:
    """LeRobot reverses a Feetech's percentage itself. Dynamixels, as in the Koch arm, do their own."""
    is_dynamixel = re.search("koch|omx", evidence.robot_type, re.IGNORECASE)
    return -1 if motor and motor.drive_mode and not is_dynamixel else 1
