"""Moving a Feetech encoder's seam, where its count wraps from 4095 to 0, out of a joint's travel.

A servo cannot be driven across the seam. Its homing offset can put the middle of the travel at count 2048.
"""

from collections.abc import Mapping
from contextlib import closing
from math import pi, remainder, tau
from typing import cast

import numpy as np

from armbridge.clock import Clock
from armbridge.config.arm import Arm
from armbridge.config.buses import branches, ports_of
from armbridge.hardware.buses.links import SerialLink
from armbridge.hardware.feetech.bus import shift_centres
from armbridge.hardware.feetech.driver import WRAP_MARGIN_COUNTS
from armbridge.hardware.motor_space import MotorSpace
from armbridge.hardware.opening import link_to
from armbridge.workflows.bringup.keys import Keys
from armbridge_protocol.feetech.table import RAD_PER_COUNT

_REACH = pi - WRAP_MARGIN_COUNTS * RAD_PER_COUNT
_WORTH_GAINING = 0.01  # rad of travel


def seam_shifts(arm: Arm) -> dict[str, int]:
    """For each joint that would gain travel by it, the counts by which to move its centre."""
    space, shifts = MotorSpace(arm.gears, arm.zeros, np.zeros(len(arm.joints))), {}
    travel = space.travel(arm.limits.lower, arm.limits.upper).T
    for name, bus, (least, most) in zip(arm.joint_names, arm.buses, travel, strict=True):
        if bus.driver == "feetech" and most - least < tau:
            middle, half = (least + most) / 2, (most - least) / 2
            if abs(remainder(middle, tau)) + half - max(_REACH, half) > _WORTH_GAINING:
                shifts[name] = round(middle / RAD_PER_COUNT)
    return shifts


def centred_keys(arm: Arm, shifts: Mapping[str, int]) -> Keys:
    zeros = dict(zip(arm.joint_names, arm.zeros.tolist(), strict=True))
    return {name: {"zero": round(zeros[name] - shift * RAD_PER_COUNT, 4)} for name, shift in shifts.items()}


def centre(arm: Arm, port: str | None, clock: Clock, shifts: Mapping[str, int]) -> None:
    """Stores the shifts in the servos, for good."""
    parts = branches(arm)
    for part, its_port in zip(parts, ports_of(arm, parts, port), strict=True):
        joints = zip(part.arm.joint_names, part.arm.joints, strict=True)
        if by_id := {joint.id or 0: shifts[name] for name, joint in joints if name in shifts}:
            with closing(link_to(part.arm, its_port, clock)) as link:
                shift_centres(cast(SerialLink, link), by_id)
