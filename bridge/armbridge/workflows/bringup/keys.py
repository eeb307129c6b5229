"""From what a calibration measured to the keys of the arm file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from armbridge.config.arm import Arm
from armbridge.workflows.bringup.calibration import Wiring
from armbridge_controllers.arrays import Array

Keys = dict[str, dict[str, Any]]

_DIGITS = 4
_LEAST_SHARE_SWEPT = 0.2
# The travel that was seen ends at the hard stops, and a joint is braked to rest this far short of them.
_INSET = {"rad": 0.03, "m": 0.005}
_FAR_PAST_LIMIT = {"rad": 0.2, "m": 0.02}


def wiring_keys(arm: Arm, wiring: Wiring) -> Keys:
    """Each joint's sign, zero and signed couplings."""
    keys: Keys = {}
    for row, (name, joint) in enumerate(zip(arm.joint_names, arm.joints, strict=True)):
        keys[name] = {"sign": int(np.sign(wiring.gears[row, row])), "zero": _rounded(wiring.zeros[row])}
        if joint.coupling:
            keys[name]["coupling"] = {
                o: float(wiring.gears[row, arm.joint_names.index(o)]) for o in joint.coupling
            }
    return keys


def range_keys(arm: Arm, travel: Mapping[int, tuple[float, float]]) -> tuple[Keys, list[str]]:
    """Limits narrowed to just inside the travel seen, never widened, and notes on what was left alone."""
    keys: Keys = {}
    notes, poses = [], _named_poses(arm)
    for index, (least, most) in sorted(travel.items()):
        joint = arm.description.independent[index]
        lower, upper = arm.limits.lower[index], arm.limits.upper[index]
        # A named pose may lie on a stop, as the one that the arm rests in often does.
        kept = [pose[index] for pose in poses.values() if least - 1e-4 <= pose[index] <= most + 1e-4]
        inner_low, inner_high = (
            min([least + _INSET[joint.unit], *kept]),
            max([most - _INSET[joint.unit], *kept]),
        )
        low, high = _rounded(max(inner_low, lower)), _rounded(min(inner_high, upper))
        seen = f"{joint.name} went from {least:.2f} to {most:.2f} {joint.unit}"
        if max(lower - least, most - upper) > _FAR_PAST_LIMIT[joint.unit]:
            notes.append(
                f"{seen}, past its limits of {lower:.2f} to {upper:.2f}; if it should not, its zero is off."
            )
        if high - low < _LEAST_SHARE_SWEPT * min(upper - lower, np.pi):
            notes.append(f"{seen}, which is too little to go by, so it keeps its limits.")
        elif outside := [
            name for name, pose in poses.items() if not low - 1e-4 <= pose[index] <= high + 1e-4
        ]:
            notes.append(f"{seen}, which leaves out the pose {outside[0]}, so it keeps its limits.")
        else:
            narrowed = {"lower": (low, inner_low > lower), "upper": (high, inner_high < upper)}
            keys[joint.name] = {key: value for key, (value, is_narrower) in narrowed.items() if is_narrower}
    return keys, notes


def guessed_wiring(arm: Arm, motor_travel: Mapping[int, tuple[float, float] | None]) -> Wiring:
    """With no arm to read, an uncalibrated joint keeps its sign and is centred on its motor's travel."""
    zeros, travel = arm.zeros.copy(), {}
    for index, ends in motor_travel.items():
        if ends and not arm.coupled[index]:
            gear, limits = arm.gears[index, index], (arm.limits.lower[index], arm.limits.upper[index])
            if not arm.joints[index].calibrated:
                zeros[index] = sum(ends) / 2 - gear * (sum(limits) / 2 if np.isfinite(limits).all() else 0.0)
            low, high = sorted((end - zeros[index]) / gear for end in ends)
            travel[index] = low, high
    return Wiring(arm.gears, zeros, travel)


def _named_poses(arm: Arm) -> dict[str, Array]:
    poses = {name: arm.pose(name) for name in arm.pose_names}
    return poses if arm.file.stop.pose is None else poses | {"stop.pose": arm.pose(arm.file.stop.pose)}


def _rounded(value: float) -> float:
    return round(float(value), _DIGITS) + 0.0
