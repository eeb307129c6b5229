"""Which of the leader's joints moves each of the follower's, and the slow approach to its pose."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import tau

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.quantities import quantity
from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_urdf.errors import InputError, some_of, unknown

_APPROACH_SHARE = 0.25  # of the velocity limit
_APPROACH_SPEED = {"rad": 0.6, "m": 0.1}  # per second at most, so that a fast arm still approaches slowly
_SOURCE = re.compile(r"(-?)\s*(.+?)(?:\s*([-+]\s*[\d.].*))?")


@dataclass(frozen=True, eq=False)
class Pairing:
    """`follower = gains * leader[sources] + offsets`, for the follower's joints (n,) that are `led`."""

    led: Mask
    sources: Indices
    gains: Array
    offsets: Array

    def follower_pose(self, leader: Array, otherwise: Array) -> Array:
        return np.where(self.led, self.gains * leader[self.sources] + self.offsets, otherwise)

    def names(self, leader: Arm, follower: Arm) -> dict[str, str | None]:
        """The leader's joint for each of the follower's, as `--match` writes it but without the offset."""
        return {
            name: "-" * bool(gain < 0) + leader.joint_names[source] if led else None
            for name, led, source, gain in zip(
                follower.joint_names, self.led, self.sources, self.gains, strict=True
            )
        }


def pair(leader: Arm, follower: Arm, matches: Sequence[str] = ()) -> Pairing:
    """Each of `matches` is FOLLOWER=LEADER, with any minus before the leader's joint and offset after it.

    With no leader's joint, it holds still. A gripper follows by how far open its leader is.
    """
    given = dict(_parsed(text, leader, follower) for text in matches)
    defaults = _default_pairs(leader, follower, given)
    rows = []
    for j, joint in enumerate(follower.description.independent):
        source, sign, offset = given.get(j, (defaults.get(j), 1.0, 0.0))
        if source is None:
            rows.append((False, 0, 0.0, 0.0))
        elif follower.joints[j].gripper:
            gain, zero = _by_opening(leader, source, follower, j, sign)
            rows.append((True, source, gain, zero + offset))
        elif leader.description.independent[source].unit == joint.unit:
            rows.append((True, source, sign, offset))
        else:
            raise InputError(
                f"one of {joint.name} and the leader's {leader.joint_names[source]} turns and the other "
                f"slides; give --match {joint.name}=JOINT, or set gripper = true if it is one"
            )
    pairing = Pairing(*(np.array(column) for column in zip(*rows, strict=True)))
    if not pairing.led.any():
        raise InputError("--match leaves the follower no joint to move")
    return pairing


def _parsed(text: str, leader: Arm, follower: Arm) -> tuple[int, tuple[int | None, float, float]]:
    name, equals, source = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(
            f"--match {text}: write the follower's joint and then the leader's, as in elbow=joint3"
        )
    follower.description.refuse_undriven([name], f"--match {text}: the follower")
    j = follower.joint_names.index(name)
    if not (found := _SOURCE.fullmatch(source)):
        return j, (None, 1.0, 0.0)
    minus, source, shift = found.groups("")
    if source + shift in leader.joint_names:  # as in joint-2
        source, shift = source + shift, ""
    if source not in leader.joint_names:
        raise InputError(f"--match {text}: the leader: {unknown('joint', source, leader.joint_names)}")
    unit = follower.description.independent[j].unit
    if (offset := quantity(shift.replace(" ", "") or 0, unit)) is None:
        raise InputError(f"--match {text}: {shift} is no offset in {unit}")
    return j, (leader.joint_names.index(source), -1.0 if minus else 1.0, offset)


def _default_pairs(
    leader: Arm, follower: Arm, given: dict[int, tuple[int | None, float, float]]
) -> dict[int, int]:
    """Grippers with grippers. The other joints by name, if the leader has them all, or else in order."""
    ours, theirs = ([j for j, joint in enumerate(arm.joints) if joint.gripper] for arm in (follower, leader))
    named = {
        j: leader.joint_names.index(name)
        for j, name in enumerate(follower.joint_names)
        if name in leader.joint_names
    }
    pairs = dict(zip(ours, theirs, strict=True)) if len(ours) == len(theirs) else {}
    if all(j in named or j in given or j in ours for j in range(follower.model.n)):
        return pairs | named
    body, leading = (
        [j for j in range(follower.model.n) if j not in ours],
        [j for j in range(leader.model.n) if j not in theirs],
    )
    if len(body) == len(leading):
        return pairs | dict(zip(body, leading, strict=True))
    if follower.model.n == leader.model.n and not (ours and theirs):
        return {j: j for j in range(follower.model.n)}
    lacking = [
        name for j, name in enumerate(follower.joint_names) if j in body and j not in named and j not in given
    ]
    raise InputError(
        f"the leader's joints are {some_of(leader.joint_names)}, so what leads {some_of(lacking)}?\n"
        f"Give --match {lacking[0]}=JOINT for each, or --match {lacking[0]}= to hold it still."
    )


def _by_opening(leader: Arm, source: int, follower: Arm, joint: int, sign: float) -> tuple[float, float]:
    """The gain and offset from one's range to the other's. Each is closed at its limit nearer to zero."""
    (shut, wide), ends = (
        sorted((arm.limits.lower[j], arm.limits.upper[j]), key=abs)
        for arm, j in ((leader, source), (follower, joint))
    )
    if not np.isfinite([shut, wide, *ends]).all() or shut == wide:
        raise InputError(
            f"{follower.joint_names[joint]} is a gripper, so it and the leader's "
            f"{leader.joint_names[source]} need a `lower` and an `upper` in their arm files"
        )
    closed, opened = ends[:: int(sign)]
    gain = (opened - closed) / (wide - shut)
    return gain, closed - gain * shut


class Approach:
    """A `goal` that goes slowly from the follower's pose to the leader's, and from then on is the leader's.

    The joints approach along a straight line. Each joint follows the leader as soon as it has caught up, so
    the approach ends even if the leader keeps moving.
    """

    def __init__(self, follower: Arm, start: Array, leader: Array) -> None:
        self._limits, self.goal = follower.limits, start
        joints = follower.description.independent
        self._speed = np.minimum(
            _APPROACH_SHARE * self._limits.velocity, [_APPROACH_SPEED[joint.unit] for joint in joints]
        )
        endless = np.isinf(self._limits.upper - self._limits.lower) & [
            joint.unit == "rad" for joint in joints
        ]
        self._turns = endless * tau * np.round((start - leader) / tau)
        self._sides = np.sign(self._reachable(leader) - start)

    @property
    def has_arrived(self) -> bool:
        return not self._sides.any()

    def advance(self, leader: Array, seconds: float) -> Array:
        wanted = self._reachable(leader)
        way = wanted - self.goal
        self._sides[way * self._sides <= self._speed * seconds] = 0.0
        needed = np.abs(way * self._sides / self._speed).max()
        self.goal = np.where(self._sides, self.goal + way * seconds / max(needed, seconds, 1e-9), wanted)
        return self.goal

    def _reachable(self, leader: Array) -> Array:
        return np.asarray(np.clip(leader + self._turns, self._limits.lower, self._limits.upper))
