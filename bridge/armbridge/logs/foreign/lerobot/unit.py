"""Which unit a dataset's positions are in."""

from math import degrees, pi

import numpy as np

from armbridge.logs.foreign import units
from armbridge.logs.foreign.lerobot.evidence import (
    ALIKE,
    DEGREE_STEP,
    OLDER_STEP,
    SAME,
    SLACK,
    Evidence,
    Scale,
    Track,
    is_round,
    near,
)
from armbridge_protocol.feetech.table import COUNTS_PER_TURN, RAD_PER_COUNT
from armbridge_urdf.errors import InputError

_COARSEST_RAD = 0.011  # a 10-bit encoder steps by 0.006, and two decimals by 0.01
_FULL_SCALE = 100.001  # with room for rounding
LIKE_TRAVEL = 0.25  # a joint's calibrated range is within this share of its URDF's
_LEAST_TRAVEL = 0.4  # and surely over this share of it, or else the encoder is a coarser one
_WORDS = {"rad": "radians", "deg": "degrees", "percent": "-100 to 100 of each joint's calibrated range"}


def body_unit(evidence: Evidence, notes: list[str]) -> str:
    """The unit of the joints that turn, but for the gripper. Empty if no joint needs it."""
    stated = evidence.mapping.position_unit
    stated = None if stated in units.LENGTHS else stated
    if not evidence.body:
        return stated or ""
    unit, reason = _unit_from_step(evidence) or (None, "")
    if stated:
        doubt = f", though they look like {_WORDS[unit]}: {reason}" if unit and unit != stated else ""
        notes.append(f"positions are in {_WORDS.get(stated, stated)}, as stated{doubt}")
        return stated
    if not unit:
        unit, reason = _unit_from_range(evidence)
    notes.append(f"positions are read as {_WORDS[unit]}: {reason}")
    return unit


def _unit_from_step(evidence: Evidence) -> tuple[str, str] | None:
    """The unit that the size of a count proves, and how."""
    step = evidence.step
    counted = f"their smallest step, {step or 0:.4g}, is one count of a 12-bit encoder"
    if near(step, RAD_PER_COUNT, ALIKE):
        return "rad", counted
    if near(step, DEGREE_STEP, SAME) or near(step, OLDER_STEP, SAME):
        return "deg", counted
    if not evidence.steps or max(each.reach for each in evidence.body) > _FULL_SCALE:
        return None
    counts = np.array([200 / each for each in evidence.steps.values()])
    motors = map(evidence.motor, evidence.steps)
    if all(motor and near(count, motor.counts, ALIKE) for count, motor in zip(counts, motors, strict=True)):
        return "percent", "their smallest steps are one count of the ranges in the calibration file"
    if counts.max() > COUNTS_PER_TURN + 1 or (step and is_round(step)):
        return None
    shares = counts * RAD_PER_COUNT / [each.travel for each in evidence.steps]
    are_whole = (np.abs(counts - counts.round()) < 0.05).all() and np.median(shares) > _LEAST_TRAVEL
    if are_whole or (step is None and (np.abs(shares - 1) < LIKE_TRAVEL).all()):
        return "percent", "the smallest step of each divides that range into a servo's counts"
    return None


def _unit_from_range(evidence: Evidence) -> tuple[str, str]:
    """The only unit that is plausible for values of this size, and why."""
    step, reach = evidence.step, max(each.reach for each in evidence.body)
    if evidence.calibration and evidence.calibration.older:
        return "deg", "the calibration file is of the older kind"
    otherwise = "if not, give --map position_unit"
    is_small = reach <= 2 * pi + SLACK
    if is_small and all(each < _COARSEST_RAD for each in evidence.steps.values()):
        if not _fills_unit_range(evidence):
            return "rad", f"that is assumed, as none is over {reach:.3g}; {otherwise}=deg"
        raise InputError(
            f"{evidence.path}: does not state its unit, and its positions fill -1 to 1, as if scaled for "
            "training.\nIf they are radians, give --map position_unit=rad"
        )
    if reach > 360 + degrees(SLACK):
        raise InputError(
            f"{evidence.path}: does not state its unit, and its positions reach {reach:g}, too much for "
            "degrees.\nState it, such as --map position_unit=counts --map counts_per_turn=4096, and each "
            "joint's zero with --map JOINT.offset=RAD"
        )
    if reach > _FULL_SCALE:
        return "deg", f"that is assumed, as they reach {reach:.4g}, beyond -100 to 100; {otherwise}"
    if step and len(evidence.steps) > 1 and not is_round(step):
        return "deg", (
            f"that is assumed, as they are too large or coarse for radians, and every joint has the same "
            f"smallest step ({step:.4g}), which percentages of different ranges would not; {otherwise}"
        )
    raise InputError(
        f"{evidence.path}: does not state its unit, and shows no encoder count to tell it by: it may be in "
        "degrees, or in -100 to 100 of each joint's range.\nGive --map position_unit=deg (LeRobot's "
        "use_degrees), or --map position_unit=percent with, if you have it, the follower's --map "
        "calibration=FILE.json" + "; for radians, --map position_unit=rad" * is_small
    )


def _fills_unit_range(evidence: Evidence) -> bool:
    return all(near(float(np.abs(each.values).max()), 1.0, SAME) for each in evidence.body)


def hand_unit(evidence: Evidence, track: Track, body: str, notes: list[str]) -> str | None:
    """The unit of a gripper or a slide. None, with a note, for a gripper's that cannot be known."""
    stated, name = evidence.mapping.position_unit, track.joint.name
    unit = evidence.own_unit(track) or (stated if track.slides and stated in units.LENGTHS else None)
    if unit := unit or _evident_hand_unit(evidence, track, body):
        if unit not in (body, "percent"):
            notes.append(f"{name} is read in {_WORDS.get(unit, unit)}")
        return unit
    problem = (
        f"the unit of {track.element.label}, from {track.ends[0]:.3g} to {track.ends[1]:.3g}, is not "
        f"known; give --map {name}.position_unit=percent (or {'m, mm' if track.slides else 'rad, deg'})"
    )
    if not track.is_gripper:
        raise InputError(f"{evidence.path}: {problem}")
    notes.append(problem)
    return None


def _evident_hand_unit(evidence: Evidence, track: Track, body: str) -> str | None:
    has_same_encoder = near(track.step, evidence.step, SAME) and not is_round(track.step or 0.0)
    if has_same_encoder and body != "percent" and not track.slides:
        return body
    # The older calibration lets a gripper pass its ends by a tenth.
    may_be_percent = track.is_gripper and track.ends[0] >= -10 and track.ends[1] <= 110
    from_servos = evidence.is_so_arm or evidence.calibration or near(evidence.step, DEGREE_STEP, ALIKE)
    if may_be_percent and (body == "percent" or (body == "deg" and from_servos)):
        return "percent"
    is_coarse = (track.step or 0.0) > _COARSEST_RAD
    if (track.slides or body == "rad") and not is_coarse and evidence.fits(track, Scale(1.0)):
        return track.joint.unit
    if may_be_percent and from_servos and (is_coarse or track.reach > 2 * pi):
        return "percent"
    return body if body in ("deg", "counts") and not (track.slides or may_be_percent) else None
