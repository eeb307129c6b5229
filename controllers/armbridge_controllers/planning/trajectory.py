"""Moves made of pieces of constant acceleration, which is the form that every plan takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Target
from armbridge_controllers.trajectories.base import Limits

_NO_TIME = 1e-12  # s


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Positions and velocities (K + 1, n) at the knots `times` (K + 1,), which rise from 0.

    The acceleration is constant between two knots, so speeds are greatest at knots. It ends at rest.
    """

    times: Array
    q: Array
    qd: Array

    @classmethod
    def at_rest(cls, q: Array) -> "Trajectory":
        return cls(np.zeros(1), q[None].copy(), np.zeros((1, len(q))))

    @property
    def duration(self) -> float:
        return float(self.times[-1])

    @property
    def qdd(self) -> Array:
        """The acceleration of each piece, (K, n)."""
        return np.diff(self.qd, axis=0) / np.diff(self.times)[:, None]

    def states(self, t: Array) -> tuple[Array, Array, Array]:
        """Position, velocity and acceleration, each (N, n), at times (N,)."""
        t = np.clip(t, 0.0, self.duration)
        piece = np.searchsorted(self.times, t, side="right") - 1
        qdd = np.vstack([self.qdd, np.zeros(self.q.shape[1])])[piece]
        since = (t - self.times[piece])[:, None]
        return self.q[piece] + (self.qd[piece] + qdd * since / 2) * since, self.qd[piece] + qdd * since, qdd

    def sample(self, t: float) -> Target:
        if t >= self.duration or len(self.times) == 1:
            return Target.at_rest(self.q[-1])
        t = max(t, 0.0)
        piece = int(self.times.searchsorted(t, side="right")) - 1
        since, qd = t - self.times[piece], self.qd[piece]
        qdd = (self.qd[piece + 1] - qd) / (self.times[piece + 1] - self.times[piece])
        return Target(self.q[piece] + (qd + qdd * (since / 2)) * since, qd + qdd * since, qdd)

    def extent(self) -> tuple[Array, Array]:
        """The least and greatest position (n,) of each joint, between the knots too."""
        turns = self.qd[:-1] * self.qd[1:] < 0
        overruns = np.where(turns, -(self.qd[:-1] ** 2) / (2 * np.where(turns, self.qdd, 1.0)), 0.0)
        positions = np.vstack([self.q, self.q[:-1] + overruns])
        return positions.min(axis=0), positions.max(axis=0)

    def stretched(self, factor: float) -> "Trajectory":
        """The same path in `factor` times the time."""
        return Trajectory(self.times * factor, self.q, self.qd / factor)

    def backwards(self) -> "Trajectory":
        """A move from rest, run from its end to its start."""
        return Trajectory(self.duration - self.times[::-1], self.q[::-1], -self.qd[::-1])


def joined(parts: Sequence[Trajectory]) -> Trajectory:
    """One move after another. Each starts where the one before it ends."""
    starts = np.cumsum([0.0, *(part.duration for part in parts)])
    times = [part.times[:-1] + start for part, start in zip(parts, starts, strict=False)]
    return _from_knots(
        np.concatenate([*times, starts[-1:]]),
        np.vstack([*(part.q[:-1] for part in parts), parts[-1].q[-1:]]),
        np.vstack([*(part.qd[:-1] for part in parts), parts[-1].qd[-1:]]),
    )


def straight(start: Array, goal: Array, limits: Limits) -> Trajectory:
    """The quickest move from rest to rest along a line, under velocity and acceleration limits."""
    step = goal - start
    if np.abs(step).max() < _NO_TIME:
        return Trajectory.at_rest(goal)
    acceleration = 1 / np.max(np.abs(step) / limits.acceleration)
    speed = min(1 / np.max(np.abs(step) / limits.velocity), np.sqrt(acceleration))
    ramp = speed / acceleration
    ramp_step = step * (speed * ramp / 2)
    return _from_knots(
        np.array([0.0, ramp, 1 / speed, 1 / speed + ramp]),
        np.array([start, start + ramp_step, goal - ramp_step, goal]),
        np.outer([0.0, speed, speed, 0.0], step),
    )


def braking(q: Array, qd: Array, limits: Limits) -> Trajectory:
    """The quickest stop along a line, under acceleration limits."""
    seconds = float(np.max(np.abs(qd) / limits.acceleration))
    return _from_knots(
        np.array([0.0, seconds]), np.array([q, q + qd * (seconds / 2)]), np.array([qd, np.zeros(len(q))])
    )


def least_time(start: Array, goals: Array, limits: Limits) -> Array:
    """Seconds that no move from rest to rest can beat, to one goal (n,) or to each of several (N, n)."""
    distance = np.abs(goals - start)
    speed = np.minimum(limits.velocity, np.sqrt(distance * limits.acceleration))
    seconds = distance / np.maximum(speed, _NO_TIME) + speed / limits.acceleration
    return np.asarray(seconds.max(axis=-1))


def _from_knots(times: Array, q: Array, qd: Array) -> Trajectory:
    """Leaves out the pieces that take no time, whose acceleration would be 0 / 0."""
    kept = np.append(np.diff(times) > _NO_TIME, True)
    return Trajectory(times[kept] - times[kept][0], q[kept], qd[kept])
