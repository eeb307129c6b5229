"""Between joint space and the servos' own numbers: `counted + turned = G q + zero`.

`counted` is the position as a servo gives it, and `turned` the whole turns that it leaves out. Speeds map
by G, and torques by its transpose: `joint torque = G^T motor torque`.
"""

from itertools import islice, product

import numpy as np
from scipy.sparse.csgraph import connected_components

from armbridge.logs.ticks import AGE, EFFORT, KD, KP, POSITION, QD, TORQUE, VELOCITY, Q
from armbridge_controllers.arrays import Array, Indices

_MOST_TURNS_TRIED = 4096


class MotorSpace:
    """`turns` (n,) is `Driver.turns`. `groups` are the sets of joints that couplings tie together."""

    def __init__(self, gears: Array, zeros: Array, turns: Array) -> None:
        n, gear = len(zeros), np.diag(gears)
        self._gears, self._inverse, self._zeros, self._turns = gears, np.linalg.inv(gears), zeros, turns
        self._per_turn = np.divide(1.0, turns, out=np.zeros(n), where=turns > 0) if turns.any() else None
        self._counted: Array | None = None

        count, labels = connected_components(gears != 0, directed=False)
        self.groups: list[Indices] = [np.flatnonzero(labels == label) for label in range(count)]
        self.coupled = np.bincount(labels)[labels] > 1
        self._blocks = [
            (group, gears[np.ix_(group, group)], self._inverse[np.ix_(group, group)])
            for group in self.groups
            if len(group) > 1
        ]

        # Without couplings, each conversion is one multiplication and one addition over a whole array.
        self._reading_scale, self._reading_shift = np.ones((6, n)), np.zeros((6, n))
        self._reading_scale[[Q, QD, EFFORT, AGE]] = 1 / gear, 1 / gear, gear, -np.ones(n)
        self._command_scale, self._command_shift = np.ones((5, n)), np.zeros((5, n))
        self._command_scale[[POSITION, VELOCITY, TORQUE]] = gear, gear, 1 / gear
        self._command_scale[[KP, KD]] = np.where(self.coupled, 0.0, 1 / gear**2)
        self._now = self._reading_shift[AGE]
        self.turned = np.zeros(n)
        self.set_turned(self.turned)

    def set_turned(self, turned: Array) -> None:
        self.turned = turned
        self._command_shift[POSITION] = self._zeros - turned
        self._reading_shift[Q] = (turned - self._zeros) * self._reading_scale[Q]

    def unwrap(self, counted: Array) -> None:
        """Take a jump of over half a turn since the last call for the servo's count wrapping round."""
        if self._per_turn is None:
            return
        if self._counted is not None:
            jumps = np.rint((counted - self._counted) * self._per_turn)
            if np.count_nonzero(jumps):
                self.set_turned(self.turned - np.nan_to_num(jumps) * self._turns)
        self._counted = counted.copy()

    def to_reading(self, values: Array, now: float, reading: Array) -> None:
        """Fill `reading` from `Feedback.values`."""
        self._now.fill(now)
        np.multiply(values, self._reading_scale, reading)
        np.add(reading, self._reading_shift, reading)
        for group, gears, inverse in self._blocks:
            part = values[:, group]
            reading[Q, group] = inverse @ (part[Q] - self._command_shift[POSITION, group])
            reading[QD, group] = inverse @ part[QD]
            reading[EFFORT, group] = part[EFFORT] @ gears
            reading[AGE, group] = now - part[AGE].min()

    def to_motors(self, command: Array, out: Array) -> None:
        """Fill `out` from a command in joint space. A coupled motor gets no gains: its loop is the host's."""
        np.multiply(command, self._command_scale, out)
        np.add(out, self._command_shift, out)
        for group, gears, inverse in self._blocks:
            part = command[:, group]
            out[POSITION, group] = gears @ part[POSITION] + self._command_shift[POSITION, group]
            out[VELOCITY, group] = gears @ part[VELOCITY]
            out[TORQUE, group] = part[TORQUE] @ inverse

    def joint_positions(self, counted: Array) -> Array:
        q: Array = self._inverse @ (counted + self.turned - self._zeros)
        return q

    def motor_torques(self, joint_torques: Array) -> Array:
        torques: Array = joint_torques @ self._inverse
        return torques

    def travel(self, lower: Array, upper: Array) -> Array:
        """(2, n) The least and greatest count of each motor while the joints keep within these limits."""
        with np.errstate(invalid="ignore"):  # 0 times an infinite limit
            ends = np.where(self._gears != 0, self._gears * np.stack([lower, upper])[:, None, :], 0.0)
        travel: Array = np.sort(ends, axis=0).sum(axis=2) + self._command_shift[POSITION]
        return travel

    def fitting_turns(self, group: Indices, counted: Array, lower: Array, upper: Array) -> list[Array]:
        """Each value of `turned[group]` that puts the group within limits, the nearest to the present first.

        A motor with endless travel fits at any turn, and keeps the one that it has.
        """
        least, most = self.travel(lower, upper)[:, group] - counted[group]
        steps = [
            sorted(turn * np.arange(np.ceil(low / turn), np.floor(high / turn) + 1), key=abs)
            if turn and high - low < turn * _MOST_TURNS_TRIED
            else [0.0]
            for turn, low, high in zip(self._turns[group], least, most, strict=True)
        ]
        q, inverse = self.joint_positions(counted)[group], self._inverse[np.ix_(group, group)]
        return [
            self.turned[group] + step
            for step in map(np.array, islice(product(*steps), _MOST_TURNS_TRIED))
            if np.all((lower[group] <= q + inverse @ step) & (q + inverse @ step <= upper[group]))
        ]

    def turn_towards(self, counted: Array, q: Array) -> None:
        """Choose the turns that put the arm nearest to a pose that it is known to be in."""
        if self._per_turn is not None:
            missing = self._gears @ q + self._zeros - counted
            self.set_turned(np.rint(missing * self._per_turn) * self._turns)
