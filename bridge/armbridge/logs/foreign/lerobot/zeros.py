"""The pose in which a dataset's joints read zero, and where that is in the URDF."""

from math import isfinite, pi

from armbridge.logs.foreign.lerobot.evidence import (
    DEGREE_STEP,
    OLDER_STEP,
    SAME,
    Evidence,
    Scale,
    Track,
    near,
)
from armbridge.logs.foreign.mapping import for_joint
from armbridge_urdf.errors import InputError

_OFF_CENTRE = 0.05  # of the travel: a URDF's zero that is nearer than this to the middle is the middle
# Sign and offset from the older zero to the middle, as LeRobot's guide to backward compatibility has them.
_FROM_EXTENDED = {"shoulder_lift": (-1.0, pi / 2), "elbow_flex": (1.0, -pi / 2)}
_ASSUMED = {
    "urdf": "zeros and directions are assumed to be the URDF's",
    "middle": "zero is the middle of each calibrated range; that middle, and each joint's direction, are "
    "assumed to match the URDF",
    "extended": "zero is that of LeRobot's older calibration, with the arm stretched out: shoulder_lift is "
    "read as 90 degrees less its value, elbow_flex as its value less 90, and the others as they are. That is "
    "assumed to be from the middle of the URDF's ranges; the pose was set by eye, so any zero may be off",
}


def in_urdf(
    evidence: Evidence, unit: str, scales: dict[Track, Scale], notes: list[str]
) -> dict[Track, Scale]:
    """`scales` give radians from the dataset's own zero."""
    pose = _zero_pose(evidence, unit, scales, notes)
    notes.append(_ASSUMED[pose])
    if pose != "urdf" and (
        moved := [f"{each.joint.name} {_middle(each):.3g}" for each in scales if _middle(each)]
    ):
        notes.append(
            f"the URDF's zero is not the middle of its ranges, so these are added, in rad: "
            f"{', '.join(moved)}; --map zero_pose=urdf leaves them out"
        )
    notes += [_mirrored(each) for each in scales if pose != "urdf" and _is_mirrored(evidence, each)]
    return {track: _placed(track, scale, pose) for track, scale in scales.items()}


def _zero_pose(evidence: Evidence, unit: str, scales: dict[Track, Scale], notes: list[str]) -> str:
    """The one stated, or else the likeliest that keeps the joints within their limits."""
    stated, calibration, is_so_arm = evidence.mapping.zero_pose, evidence.calibration, evidence.is_so_arm
    if stated == "extended" and not is_so_arm:
        raise InputError(
            f"{evidence.path}: zero_pose=extended is known only for the SO-100 and SO-101; for this arm, "
            "give each joint's --map JOINT.sign and JOINT.offset"
        )
    if stated or unit == "percent":
        return stated or "middle"
    is_newer, has_older_step = near(evidence.step, DEGREE_STEP, SAME), near(evidence.step, OLDER_STEP, SAME)
    if calibration and unit == "deg":
        if calibration.older and is_so_arm and not is_newer:
            return "extended"
        is_newer |= not (calibration.older or has_older_step)
    poses = ["middle", "urdf"] if is_newer or (is_so_arm and unit == "deg") else ["urdf"]
    poses += ["middle", "extended"] if is_so_arm else []
    readings = {track: [_placed(track, scale, pose) for pose in poses] for track, scale in scales.items()}
    telling = [track for track, each in readings.items() if len(set(each)) > 1]
    fitting = [
        pose
        for at, pose in enumerate(poses)
        if all(evidence.fits(each, readings[each][at]) for each in telling)
    ] or poses
    if "extended" not in fitting:
        return fitting[0]
    names = [each.element.name or "" for each in scales]
    has_newer_names = any(name.endswith(".pos") for name in names)
    has_older_names = any(name.startswith("main_") for name in names)
    if fitting == ["extended"]:
        if not (is_newer and has_newer_names):
            return "extended"
    elif is_newer or unit != "deg" or not (has_older_step or has_older_names):
        return fitting[0]
    elif has_older_names:
        return "extended"
    elif has_newer_names:  # an older dataset may have been renamed, but its arm would hardly never fold up
        notes.append(
            "the names and ranges are those of LeRobot's newer calibration, though the older one would fit "
            "too; if the arm was calibrated stretched out, give --map zero_pose=extended"
        )
        return fitting[0]
    raise InputError(
        f"{evidence.path}: its names, steps and ranges leave open which of LeRobot's calibrations it has."
        "\nGive --map zero_pose=middle if the arm was calibrated by moving each joint through its range, or "
        "--map zero_pose=extended if by holding it stretched out, as before June 2025"
    )


def _placed(track: Track, scale: Scale, pose: str) -> Scale:
    if pose == "urdf":
        return scale
    changes = [change for motor, change in _FROM_EXTENDED.items() if track.is_called(motor)]
    sign, offset = changes[0] if changes and pose == "extended" else (1.0, 0.0)
    return Scale(sign * scale.gain, offset + _middle(track), scale.bounds)


def _middle(track: Track) -> float:
    middle = (track.joint.lower + track.joint.upper) / 2
    return middle if isfinite(middle) and abs(middle) > _OFF_CENTRE * track.travel else 0.0


def _is_mirrored(evidence: Evidence, track: Track) -> bool:
    """The SO-100's published URDF turns its base against the SO-101's, which no limit or torque shows."""
    arm, joint = evidence.arm, track.joint
    if not (evidence.is_so_arm and track.is_called("shoulder_pan")):
        return False
    upward = arm.model.link_pose(arm.home, joint.child)[2, :3] @ joint.axis
    return bool(upward > 0.9) and for_joint(evidence.mapping, joint.name).sign > 0


def _mirrored(track: Track) -> str:
    return (
        f"{track.joint.name} is read as turning anticlockwise from above, and an SO-101's turns clockwise; "
        f"if the motion is mirrored, reverse it with --map {track.joint.name}.sign=-1"
    )
