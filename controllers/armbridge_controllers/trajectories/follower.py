"""A motion towards a goal that may change at any moment, within limits of velocity, acceleration and jerk.

Each move comes from Ruckig (Berscheid and Kroeger, "Jerk-limited real-time trajectory generation with
arbitrary target states", 2021).

Invariant: the move in force ends at rest, and was checked before it took over. So whenever goals cease, or a
new one cannot be used, going on is safe.
"""

from math import ceil, inf
from typing import Any, Protocol

import numpy as np
import ruckig

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.control.signals import Target
from armbridge_controllers.trajectories.base import Limits

_JERK_SECONDS = 0.03  # to the whole acceleration, for a joint with no jerk limit
# Goals this far apart, in s, are no stream. In one, a move is stretched to last past the next goal, or the
# arm would dash to each and stop there, shaking at the rate of the stream.
_LONGEST_INTERVAL, _STRETCH = 0.15, 1.25
_RETRY_SECONDS = 0.02  # between moves towards a goal that the last did not reach
_LEAST_CHECKED_INTERVAL = 0.008  # s between moves that must be checked against obstacles
_KNOT_SECONDS, _MOST_KNOTS = 0.03, 60
_FURTHEST_SECONDS = 60.0  # at full speed; Ruckig refuses moves of hours
_LEAST_GAIN = 0.02  # so that the whole pace is reached
_ROUNDING = 1e-9


class Obstacles(Protocol):
    def restart(self, q: Array) -> None:
        """The motion begins anew at `q`, which may be too close to something."""

    def is_clear(self, seconds: float, q: Array, qd: Array) -> bool:
        """For a move through the knots `q` and `qd` (K, n), which are `seconds` apart."""

    def slide(self, start: Array, goal: Array, *, turns_freely: bool) -> Array | None:
        """A clear pose a little way from `start` towards `goal`, or None if it can come no nearer."""


class Follower:
    """Joints arrive together, so that a path keeps its shape, but for those that are `independent` (n,).

    `goal` is what was last aimed at, within the limits. `time` is that of the last sample. A `pace` below 1
    has the same path taken that much more slowly, for an arm that cannot keep up.
    """

    duration = inf

    def __init__(self, limits: Limits, independent: Mask, obstacles: Obstacles | None = None) -> None:
        n = len(independent)
        self._limits, self._obstacles, self._together = limits, obstacles, ~independent
        self._solver, self._problem = ruckig.Ruckig(n), ruckig.InputParameter(n)
        jerk = np.where(np.isfinite(limits.jerk), limits.jerk, limits.acceleration / _JERK_SECONDS)
        self._problem.max_velocity = limits.velocity.tolist()
        self._problem.max_acceleration = limits.acceleration.tolist()
        self._problem.max_jerk = jerk.tolist()
        kinds = ruckig.Synchronization
        self._in_step = [kinds.No if each else kinds.Time for each in independent]
        self._apart = [kinds.No] * n
        self._ramps = limits.acceleration / jerk
        # Among obstacles a move looks only as far ahead as it takes to stay at full speed.
        ahead = limits.velocity / limits.acceleration + self._ramps + _LONGEST_INTERVAL
        self._furthest = limits.velocity * (_FURTHEST_SECONDS if obstacles is None else ahead)
        self._agility = float((limits.acceleration / limits.velocity).min())
        self.time = self._progress = 0.0
        self.restart(np.clip(0.0, limits.lower, limits.upper), np.zeros(n))

    @property
    def is_moving(self) -> bool:
        return self._progress < self._ends

    def restart(self, q: Array, qd: Array) -> None:
        """Brakes from this state, and has no goal but where that ends."""
        self._lower, self._upper = np.minimum(self._limits.lower, q), np.maximum(self._limits.upper, q)
        self._move, self._end, self._began, self._ends = None, q.copy(), self._progress, self._progress
        self.pace = self._rate = 1.0
        if qd.any() and (move := self._solve(Target(q, qd, 0 * q), None)) is not None:
            self._take(move)
        self.goal, self._turns_freely = self._end, False
        self._aimed_at = self._planned_at = -inf
        self._interval, self._due = 0.0, inf
        if self._obstacles is not None:
            self._obstacles.restart(q)

    def aim(self, goal: Array, *, turns_freely: bool = False) -> None:
        """With `turns_freely`, only the tool's position matters if the goal cannot be reached."""
        if (interval := self.time - self._aimed_at) > _LONGEST_INTERVAL:
            self._interval = 0.0
        elif interval > 0:
            self._interval = max(interval, 0.7 * self._interval + 0.3 * interval)
        self._aimed_at, self._turns_freely = self.time, turns_freely
        # A joint that stands past a limit is left there until it is given a goal.
        inside = np.minimum(np.maximum(goal, self._limits.lower), self._limits.upper)
        goal = np.where(goal == self.goal, goal, inside)
        if (goal != self.goal).any():
            self.goal = goal
            self._due = self._planned_at + (0.0 if self._obstacles is None else _LEAST_CHECKED_INTERVAL)

    def halt(self) -> None:
        """Brakes now if that is clear, and otherwise ends the move in force."""
        if self.is_moving and self._is_safe(move := self._solve(self._at(self._progress), None)):
            self._take(move)
        self.goal, self._due = self._end, inf

    def sample(self, t: float) -> Target:
        """`t` must not go back. A new move starts from the sample before, so this one shows it already."""
        if t >= self._due:
            self._planned_at = t
            self._due = inf if self._replan() else t + _RETRY_SECONDS
        elapsed, self.time, rate = max(t - self.time, 0.0), t, self._rate
        if rate == self.pace == 1:
            self._progress += elapsed
            return self._at(self._progress)
        # Speeding up again takes only the acceleration that the slower move leaves over.
        most = self._agility * elapsed
        self._rate = min(max(self.pace, rate - most), rate + most * max(1 - rate**2, _LEAST_GAIN))
        self._progress += elapsed * (rate + self._rate) / 2
        at, change = self._at(self._progress), (self._rate - rate) / max(elapsed, _ROUNDING)
        return Target(at.q, self._rate * at.qd, self._rate**2 * at.qdd + change * at.qd)

    def _at(self, t: float) -> Target:
        if self._move is None or t >= self._ends:
            return Target.at_rest(self._end)
        return Target(*np.array(self._move.at_time(t - self._began)))

    def _replan(self) -> bool:
        """Whether the move in force now goes as near to the goal as can be."""
        now = self._at(self._progress)
        way = self.goal - now.q
        excess = float((np.abs(way) / self._furthest)[self._together].max(initial=0.0))
        if self._head_for(
            now, self.goal if excess <= 1 else now.q + way / np.where(self._together, excess, 1)
        ):
            return excess <= 1
        if self._obstacles is None:
            return False
        if (nearer := self._obstacles.slide(self._end, self.goal, turns_freely=self._turns_freely)) is None:
            return True
        self._head_for(now, np.clip(nearer, self._lower, self._upper))
        return False

    def _head_for(self, now: Target, goal: Array) -> bool:
        interval = self._interval if self.time - self._aimed_at <= _LONGEST_INTERVAL else 0.0
        braking = np.abs(now.qd) / self._limits.acceleration + self._ramps
        least = _STRETCH * interval + float(braking[self._together].max(initial=0.0)) if interval else 0.0
        move = self._solve(now, goal, least)
        if not self._is_within_limits(move):  # a joint that waits for the others may swing wide
            move = self._solve(now, goal, together=False)
        if not self._is_safe(move):
            return False
        self._take(move)
        self._end = goal
        return True

    def _solve(self, now: Target, goal: Array | None, least: float = 0.0, *, together: bool = True) -> Any:
        """The quickest move of `least` seconds or more to rest, at any `goal`. None if it fails."""
        problem, move, kinds = self._problem, ruckig.Trajectory(len(now.q)), ruckig.ControlInterface
        problem.current_position, problem.current_velocity = now.q.tolist(), now.qd.tolist()
        problem.current_acceleration = now.qdd.tolist()
        problem.control_interface = kinds.Velocity if goal is None else kinds.Position
        problem.target_position = (now.q if goal is None else goal).tolist()
        problem.per_dof_synchronization = self._in_step if together else self._apart
        problem.minimum_duration = least or None
        try:
            return move if self._solver.calculate(problem, move) == ruckig.Result.Working else None
        except ruckig.RuckigError:
            return None

    def _take(self, move: Any) -> None:
        self._move, self._began, self._ends = move, self._progress, self._progress + move.duration
        self._end = np.array(move.at_time(move.duration)[0])
        self._lower, self._upper = np.minimum(self._lower, self._end), np.maximum(self._upper, self._end)

    def _is_within_limits(self, move: Any) -> bool:
        return move is not None and all(
            lower - _ROUNDING <= extent.min and extent.max <= upper + _ROUNDING
            for extent, lower, upper in zip(
                move.position_extrema, self._lower.tolist(), self._upper.tolist(), strict=True
            )
        )

    def _is_safe(self, move: Any) -> bool:
        if not self._is_within_limits(move):
            return False
        if self._obstacles is None:
            return True
        pieces = min(ceil(move.duration / _KNOT_SECONDS + _ROUNDING), _MOST_KNOTS)
        seconds = max(move.duration / pieces, _ROUNDING)
        knots = np.array([move.at_time(knot * seconds) for knot in range(pieces + 1)])
        return self._obstacles.is_clear(seconds, knots[:, 0], knots[:, 1])
