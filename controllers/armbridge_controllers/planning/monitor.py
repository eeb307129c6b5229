"""Says when an arm must brake if it is to stop short of a known obstacle."""

from collections import deque
from math import ceil

import numpy as np

from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_controllers.compiled import compiled
from armbridge_controllers.control.signals import Target
from armbridge_controllers.planning.space import FreeSpace
from armbridge_controllers.trajectories.base import Limits

_SLACK = 0.002  # m by which a pair may seem to close in with no alarm
_MOST_PROBES = 40  # poses measured along one stop, which bounds the time that a tick takes
_LONGEST_LAG = 0.3  # s by which a position servo may trail its target
_ON_THE_PATH = 0.05  # m that any body may be from a motion, for the arm to count as following it
_LOOK_AHEAD = 0.03  # m past what is needed now, so that one measurement serves for many ticks


class CollisionMonitor:
    """The arm is taken to coast for `reaction` seconds, then brake along a line at its acceleration limits.

    The alarm is for a stop that would come within a third of the clearance. A pair that is already that
    close, as when the arm starts out lying on the table, only must not close in further.
    """

    def __init__(
        self,
        space: FreeSpace,
        limits: Limits,
        reaction: float,
        fingers: Mask | None = None,
        rate: float = 100.0,
    ) -> None:
        self._trail: deque[Target] = deque(maxlen=ceil(_LONGEST_LAG * rate))
        self._fingers = np.zeros(len(limits.lower), dtype=bool) if fingers is None else fingers
        self._space, self._limits, self._reaction = space, limits, reaction
        self._levers = space.levers
        self._alarm_gap = space.clearances / 3
        self._least = np.full(len(self._levers), -np.inf)
        self._measured_at, self._room = np.zeros(len(limits.lower)), np.full(len(self._levers), -np.inf)
        self._is_far(self._measured_at, self._measured_at)  # compiles it now, and not with a motor on

    def collision_ahead(
        self, q: Array, qd: Array, clear_target: Target | None = None
    ) -> tuple[str, str] | None:
        """The bodies that will meet unless braking starts now.

        A quick move round a corner can be safe to finish and unsafe to abandon. So there is no alarm while
        the arm keeps within the clearance of `clear_target`, the target of a motion known to be clear. If
        only the `fingers` are off it, as when they grip something, only they are taken to coast. An arm
        that lags is held to the targets of a moment ago, and only in the direction of what it nears.
        """
        self._trail.clear() if clear_target is None else self._trail.append(clear_target)
        if not self._levers.size or self._is_far(q, qd):
            return None
        space, step = self._space, self._stopping(qd)
        if clear_target is not None:
            astray = np.abs(q - clear_target.q + self._stopping(qd - clear_target.qd))
            astray = np.maximum(astray, np.abs(q - clear_target.q))
            if (self._levers @ astray < space.clearances).all():
                return None
            if (self._levers @ (astray * ~self._fingers) < space.clearances).all():
                step = step * self._fingers
        travel = self._levers @ np.abs(step)
        horizon = self._alarm_gap + _SLACK + travel
        here = space.distances(q[None], horizon + _LOOK_AHEAD)[0]
        self._measured_at, self._room = q.copy(), here - self._alarm_gap - _SLACK
        distances = np.minimum(here, horizon)
        self._least = np.maximum(self._least, np.minimum(here - _SLACK, self._alarm_gap))
        share, excused = 0.0, np.zeros(len(here), dtype=bool)
        for _ in range(_MOST_PROBES + 1):
            spare = np.where(excused, np.inf, distances - self._least)
            if spare.min() < 0 and self._trail:
                near = np.flatnonzero(spare < 0)
                excused[near] = self._follows(q, qd, near) & (here[near] >= self._least[near])
                spare[excused] = np.inf
            if spare.min() < 0:
                # From here on the arm may stand where it stops, and leave.
                self._least = np.minimum(self._least, distances - 2 * _SLACK)
                self._room[:] = -np.inf
                return space.pairs[int(spare.argmin())]
            if (spare >= (1 - share) * travel).all():
                break
            safe = float(np.min((spare + _SLACK / 2) / np.maximum(travel, 1e-12)))
            share = min(share + max(safe, 1 / _MOST_PROBES), 1.0)
            distances = space.distances((q + share * step)[None], horizon)[0]
        return None

    def _is_far(self, q: Array, qd: Array) -> bool:
        """Whether the last measurement shows that a stop from here keeps every pair beyond its alarm gap."""
        braking = self._limits.acceleration
        return _keeps_room(self._levers, self._room, self._measured_at, q, qd, self._reaction, braking)

    def _follows(self, q: Array, qd: Array, pairs: Indices) -> Mask:
        """Whether the arm's departure from some recent target closes each pair by less than its clearance."""
        off = q - np.array([target.q for target in self._trail])
        off += self._stopping(qd - np.array([target.qd for target in self._trail]))
        closing = -off @ self._space.gradients(np.tile(q, (len(pairs), 1)), pairs).T
        on_path = np.abs(off) @ self._levers[pairs].T < _ON_THE_PATH
        return np.asarray((on_path & (closing < self._space.clearances[pairs])).any(axis=0))

    def _stopping(self, qd: Array) -> Array:
        seconds = self._reaction + (np.abs(qd) / self._limits.acceleration).max(axis=-1, keepdims=True) / 2
        return np.asarray(qd * seconds)


@compiled
def _keeps_room(
    levers: Array, room: Array, measured_at: Array, q: Array, qd: Array, reaction: float, braking: Array
) -> bool:
    seconds = reaction + (np.abs(qd) / braking).max() / 2
    moves = np.abs(q - measured_at) + np.abs(qd) * seconds
    for pair in range(len(room)):
        travel = 0.0
        for j in range(len(q)):
            travel += levers[pair, j] * moves[j]
        if not travel < room[pair]:
            return False
    return True
