"""Finding each joint's sign, zero and range while someone moves the unpowered arm by hand.

The wiring is `motor = G q + zero`, and the arm file says how large each entry of G is. The motors' readings
in a known pose give the zeros. Moving joint j alone then gives the signs of column j, couplings included.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import pi, tau
from typing import Protocol

import numpy as np

from armbridge.clock import Clock
from armbridge.config.arm import Arm
from armbridge.errors import BusError, Fault
from armbridge.hardware import registry
from armbridge.hardware.backend import Backend
from armbridge.logs.ticks import AGE, READING_ROWS, Q
from armbridge.workflows.bringup.directions import describe_move, describe_shape
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import InputError

_PERIOD = 0.02
_STALE = 0.5
_TRIES = 4
_MOVE = {"rad": pi / 6, "m": 0.03}
_LEAST_SHARE_OF_MOVE = 0.25
_COUPLING_TOLERANCE = 0.4


@dataclass(frozen=True, eq=False)
class Step:
    """Something for the user to do. It ends with the arm at `pose`; with no pose, it moves freely."""

    text: str
    pose: Array | None = None


class Guide(Protocol):
    """Whoever stands between the procedure and the hands."""

    def ask(self, step: Step) -> None: ...

    def is_done(self, q: Array | None) -> bool:
        """Asked some 50 times a second, so it must not wait. `q` is the arm's pose, once that is known."""


@dataclass(frozen=True, eq=False)
class Wiring:
    """`motor = gears @ q + zeros`. `travel` has the least and greatest q of the joints where it is known."""

    gears: Array
    zeros: Array
    travel: Mapping[int, tuple[float, float]]


def reference_pose(arm: Arm) -> Array:
    """The URDF's zero, or as near to it as the limits allow."""
    return np.clip(np.zeros(len(arm.joints)), arm.limits.lower, arm.limits.upper)


class Calibration:
    """Only reads `backend`. `motor_travel` gives, by joint index, ranges that are known at the motor."""

    def __init__(self, arm: Arm, backend: Backend, clock: Clock, guide: Guide) -> None:
        self._arm, self._backend, self._clock, self._guide = arm, backend, clock, guide
        self._reading = np.full((len(READING_ROWS), len(arm.joint_names)), np.nan)

    def run(self, pose: Array, motor_travel: Mapping[int, tuple[float, float] | None]) -> Wiring:
        arm = self._arm
        self._read_motors()
        text = f"Put the arm in this pose, as exactly as you can: {self._in_words(pose)}."
        at_pose = self._do(Step(f"{text}\n{describe_shape(arm, pose)}", pose))
        gears = arm.gears.copy()
        for index in range(len(pose)):
            gears[:, index] = np.abs(gears[:, index]) * self._signs(index, pose, at_pose)
        if np.linalg.cond(gears / np.diag(gears)[:, None]) > 1e6:
            raise InputError(
                "two coupled joints turned the motors alike; check each `coupling`, and try again"
            )
        zeros = at_pose - gears @ pose

        travel = {}
        known = {index: ends for index, ends in motor_travel.items() if not arm.coupled[index]}
        for index, ends in known.items():
            if ends:
                turns = tau * round((at_pose[index] - sum(ends) / 2) / tau)
                low, high = sorted((end + turns - zeros[index]) / gears[index, index] for end in ends)
                travel[index] = low, high
        if unknown := [index for index in range(len(pose)) if index not in known]:
            least, most = self._sweep(unknown, gears, zeros, pose)
            travel |= {index: (least[index], most[index]) for index in unknown}
        rotary = [registry.family(bus.driver).rotary for bus in arm.buses]
        zeros = np.where(rotary, (zeros + pi) % tau - pi, zeros)
        return Wiring(gears, zeros, travel)

    def _signs(self, index: int, pose: Array, at_pose: Array) -> Array:
        """(n,) Which way each motor turns as joint `index` rises."""
        arm, joint = self._arm, self._arm.description.independent[index]
        up, down = arm.limits.upper[index] - pose[index], pose[index] - arm.limits.lower[index]
        size = _MOVE[joint.unit]
        amount = min(size, up) if up >= min(size, down) else -min(size, down)
        target = pose.copy()
        target[index] += amount
        alone = " Keep every other joint as it is in that pose." if arm.coupled[index] else ""
        move, trouble = describe_move(arm, pose, index, amount), ""
        text = f"Joint {index + 1} of {len(pose)}. From that pose, {move}.{alone}"
        before = self._read_motors()
        for _ in range(_TRIES):
            after = self._do(Step(f"{trouble}{text}", target))
            if not (trouble := self._trouble(index, amount, after - at_pose, after - before)):
                return np.where((after - at_pose) * amount < 0, -1.0, 1.0)
        raise Fault(f"{trouble}Nothing was written.", cause="calibration", joint=joint.name)

    def _trouble(self, index: int, amount: float, from_pose: Array, just_now: Array) -> str:
        """Why the motors' moves do not show the joint's direction, if they do not."""
        arm, name = self._arm, self._arm.joint_names[index]
        expected = np.abs(arm.gears[:, index] * amount)
        if abs(from_pose[index]) < _LEAST_SHARE_OF_MOVE * expected[index]:
            # A joint that has been put back is no suspect, nor is one that was left where it was.
            other = int(np.argmax(moves := np.minimum(np.abs(from_pose), np.abs(just_now))))
            if other == index or moves[other] < _LEAST_SHARE_OF_MOVE * expected[index]:
                return f"The motor of {name} (id {arm.joints[index].id}) hardly moved. "
            return (
                f"Id {arm.joints[other].id} moved, which the arm file gives to {arm.joint_names[other]}; "
                f"if that was {name}, stop and correct the ids. "
            )
        shares = np.abs(from_pose[expected > 0]) / expected[expected > 0]
        if shares.min() < (1 - _COUPLING_TOLERANCE) * shares.max():
            return f"The motors that {name} turns did not move in the ratio of their `gear` and `coupling`. "
        return ""

    def _sweep(self, indices: list[int], gears: Array, zeros: Array, pose: Array) -> tuple[Array, Array]:
        names = ", ".join(self._arm.joint_names[index] for index in indices)
        self._guide.ask(
            Step(f"Move each of these to both ends of its travel: {names}. Then lay the arm down.")
        )
        inverse, least, most = np.linalg.inv(gears), pose, pose
        while True:
            q = inverse @ (self._read_motors() - zeros)
            least, most = np.minimum(least, q), np.maximum(most, q)
            if self._guide.is_done(q):
                return least, most

    def _do(self, step: Step) -> Array:
        """The motors' positions when the step is done. They are read all along, to keep count of turns."""
        self._guide.ask(step)
        while not self._guide.is_done(None):
            self._read_motors()
        return self._read_motors()

    def _read_motors(self) -> Array:
        arm, reading = self._arm, self._reading
        self._clock.sleep_until(self._clock.now() + _PERIOD)
        self._backend.read(reading)
        if self._backend.powered:
            raise InputError(
                "the motors are on, so the arm cannot be moved by hand; "
                "run `armbridge release`, or support the arm and cycle its power"
            )
        if (oldest := reading[AGE].max()) > _STALE:
            name = arm.joint_names[int(np.argmax(reading[AGE]))]
            raise BusError(
                f"{name} has not answered for {oldest:.1f} s; check its cable. Nothing was written."
            )
        motors: Array = arm.gears @ reading[Q] + arm.zeros
        return motors

    def _in_words(self, pose: Array) -> str:
        joints = self._arm.description.independent
        moved = [
            f"{joint.name} at {np.degrees(q):.0f} degrees"
            if joint.unit == "rad"
            else f"{joint.name} at {q * 1000:.0f} mm"
            for joint, q in zip(joints, pose, strict=True)
            if abs(q) > 1e-6
        ]
        rest = "every other joint" if moved else "every joint"
        return ", ".join([*moved, f"{rest} at the URDF's zero"][: len(joints)])
