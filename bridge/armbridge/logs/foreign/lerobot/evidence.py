"""What a dataset shows of its units, which its files do not state.

For a servo that reads c counts, and was calibrated from `low` to `high`, LeRobot writes one of

    degrees     (c - (low + high) / 2) 360 / 4095
    percent     200 (c - low) / (high - low) - 100, held within -100 to 100
    a gripper   100 (c - low) / (high - low), whatever the unit of the others
    older       (+-c + homing offset) 360 / 4096, which is 0 with an SO-100 or SO-101 stretched out level

so the size of one count tells them apart, and gives `high - low`. Other robots write degrees or radians
from a zero of their own.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from math import inf, isclose, isfinite, pi
from pathlib import Path

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.import_section import ImportedJointSection, ImportSection
from armbridge.logs.foreign.lerobot.calibration import Calibration, LeRobotMotor
from armbridge.logs.foreign.lerobot.names import Element, stem
from armbridge_controllers.arrays import Array
from armbridge_protocol.feetech.table import COUNTS_PER_TURN
from armbridge_urdf.description import Joint
from armbridge_urdf.errors import InputError

DEGREE_STEP, OLDER_STEP = 360 / (COUNTS_PER_TURN - 1), 360 / COUNTS_PER_TURN
# Two steps are of one size to the first of these shares, and from one formula to the second.
ALIKE, SAME = 2e-3, 1e-4
# How far past its URDF's limits a real joint is believed to go: in rad, and as a share of a slide's travel.
SLACK, _SLIDE_SLACK = 0.35, 0.2

GRIPPER = re.compile(r"grip|jaw|finger|claw", re.IGNORECASE)
_SO_ARM = re.compile(r"so[-_ ]?(arm[-_ ]?)?10[01]|so_follower|lekiwi|^(unknown)?$", re.IGNORECASE)

# Fewer distinct values may lie on a grid by chance, or all be an even number of counts apart.
_FEWEST_VALUES = 7
# As shares of the largest value: float32 rounds by less than the first, and a 16-bit encoder steps by more
# than the second.
_ROUNDING, _FINEST = 1e-6, 1e-5
# The closest two values of a joint that never moved slowly may be this many counts apart.
_MOST_SKIPPED = 32
_OFF_GRID = 0.04  # of a count


@dataclass(frozen=True)
class Scale:
    """`q = gain * logged + offset`. LeRobot holds a goal within `bounds` before it sends it."""

    gain: float
    offset: float = 0.0
    bounds: tuple[float, float] = (-inf, inf)


@dataclass(frozen=True, eq=False)
class Track:
    """A joint's positions (N,) as logged."""

    joint: Joint
    element: Element
    values: Array

    @cached_property
    def step(self) -> float | None:
        return count_size(self.values)

    @cached_property
    def ends(self) -> Array:
        """The least and greatest value, but for a stray sample."""
        return np.asarray(np.quantile(self.values, [0.001, 0.999], method="nearest"))

    @property
    def reach(self) -> float:
        return float(np.abs(self.ends).max())

    @property
    def slides(self) -> bool:
        return self.joint.kind == "prismatic"

    @property
    def is_gripper(self) -> bool:
        return bool(GRIPPER.search(f"{self.element.name} {self.joint.name}"))

    @property
    def travel(self) -> float:
        """The URDF's, or a turn if it sets no limits."""
        travel = self.joint.upper - self.joint.lower
        return travel if isfinite(travel) else 2 * pi

    def is_called(self, motor: str) -> bool:
        """Whether LeRobot's name for the motor is this, behind any prefix."""
        ending = re.compile(rf"(^|[._/ -]){re.escape(stem(motor))}$")
        return bool(ending.search(self.element.stem) or ending.search(self.joint.name.casefold()))


@dataclass(frozen=True, eq=False)
class Evidence:
    path: Path
    arm: Arm
    tracks: list[Track]
    mapping: ImportSection
    calibration: Calibration | None
    robot_type: str

    @cached_property
    def body(self) -> list[Track]:
        """The joints that share the dataset's unit: no gripper, no slide, and none with a unit stated."""
        return [each for each in self.tracks if not (each.slides or each.is_gripper or self.own_unit(each))]

    @cached_property
    def steps(self) -> dict[Track, float]:
        """Those that the body shows. The joint that moved furthest gives the sharpest, and comes first."""
        return {
            each: each.step for each in sorted(self.body, key=lambda each: -np.ptp(each.ends)) if each.step
        }

    @cached_property
    def step(self) -> float | None:
        """The step, if all are alike."""
        first = next(iter(self.steps.values()), None)
        return first if all(near(step, first, ALIKE) for step in self.steps.values()) else None

    @cached_property
    def is_so_arm(self) -> bool:
        """Whether it is an SO-100 or SO-101. The Koch arm's motors have the same names."""
        named = any(each.is_called("shoulder_lift") or each.is_called("elbow_flex") for each in self.tracks)
        return named and bool(_SO_ARM.search(self.robot_type))

    def own_unit(self, track: Track) -> str | None:
        return getattr(self.mapping.joints.get(track.joint.name), "position_unit", None)

    def motor(self, track: Track) -> LeRobotMotor | None:
        """None if there is no calibration with ranges."""
        if not (self.calibration and (motors := self.calibration.motors)):
            return None
        if not (names := [name for name in motors if track.is_called(name)]):
            raise InputError(
                f"{self.calibration.path}: has no motor for {track.element.label}; it has {', '.join(motors)}"
            )
        return motors[max(names, key=len)]

    def fits(self, track: Track, scale: Scale) -> bool:
        """Whether the joint keeps near its limits, with the mapping's sign and offset or without."""
        joint, keys = track.joint, self.mapping.joints.get(track.joint.name, ImportedJointSection())
        slack = _SLIDE_SLACK * track.travel if track.slides else SLACK
        q = scale.gain * track.ends + scale.offset
        return self.mapping.motor_side or any(
            joint.lower - slack <= each.min() and each.max() <= joint.upper + slack
            for each in (q, keys.sign * q + keys.offset)
        )


def count_size(values: Array) -> float | None:
    """The largest step of which all differences between `values` (N,) are multiples, if there is one."""
    levels = np.unique(values[np.isfinite(values)])
    largest = np.abs(levels).max(initial=0.0)
    levels = levels[np.diff(levels, prepend=-np.inf) > _ROUNDING * largest]
    if len(levels) < _FEWEST_VALUES:
        return None
    gaps = np.diff(levels)
    for skipped in range(1, _MOST_SKIPPED + 1):
        if (step := gaps.min() / skipped) < _FINEST * largest:
            return None
        # Short gaps sharpen the estimate until it can count out the long ones.
        for reach in (1.5, 4, 16, 64, np.inf):
            near = gaps[gaps <= reach * gaps.min()]
            step = near.sum() / np.round(near / step).sum()
        counts = (levels - levels[0]) / step
        if np.abs(counts - np.round(counts)).max() < _OFF_GRID:
            return float(step)
    return None


def near(first: float | None, second: float | None, share: float) -> bool:
    return first is not None and second is not None and isclose(first, second, rel_tol=share)


def is_round(step: float) -> bool:
    """Whether a step may come from rounding the digits, and not from an encoder."""
    return any(near(step, rounded, SAME) for rounded in (1e-4, 1e-3, 0.01, 0.05, 0.1, 0.25, 0.5, 1.0))
