"""Moves made of pieces of constant jerk, which is the form that every plan takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Target
from armbridge_controllers.trajectories.base import Limits

_NO_TIME = 1e-12  # s
_POWERS = np.arange(4.0)[:, None]


@dataclass(frozen=True, eq=False)
class Trajectory:
    """From each of the knots `times` (K + 1,), which rise from 0, `q = sum(terms[k] * (t - knot) ** k)`.

    `terms` is (K + 1, 4, n). Position and velocity are continuous, and the last knot is at rest.
    """

    times: Array
    terms: Array

    @classmethod
    def at_rest(cls, q: Array) -> "Trajectory":
        terms = np.zeros((1, 4, len(q)))
        terms[0, 0] = q
        return cls(np.zeros(1), terms)

    @property
    def duration(self) -> float:
        return float(self.times[-1])

    @property
    def q(self) -> Array:
        """(K + 1, n), at the knots."""
        return self.terms[:, 0]

    @property
    def qd(self) -> Array:
        return self.terms[:, 1]

    def positions(self, t: Array) -> Array:
        """(N, n) at times (N,) from 0 on."""
        piece = self.times.searchsorted(t, side="right") - 1
        return np.asarray((np.vander(t - self.times[piece], 4, True)[:, None] @ self.terms[piece])[:, 0])

    def states(self, t: Array) -> tuple[Array, Array, Array]:
        """Position, velocity and acceleration, each (N, n), at times (N,)."""
        t = np.clip(t, 0.0, self.duration)
        piece = self.times.searchsorted(t, side="right") - 1
        return _states(self.terms.transpose(1, 0, 2).take(piece, axis=1), (t - self.times[piece])[:, None])

    def sample(self, t: float) -> Target:
        if t >= self.duration or len(self.times) == 1:
            return Target.at_rest(self.q[-1])
        t = max(t, 0.0)
        piece = int(self.times.searchsorted(t, side="right")) - 1
        s = t - float(self.times[piece])
        weights = np.array([[1.0, s, s * s, s**3], [0.0, 1.0, 2 * s, 3 * s * s], [0.0, 0.0, 2.0, 6 * s]])
        return Target(*weights @ self.terms[piece])

    def peaks(self) -> Array:
        """(3, n): the greatest size of each joint's velocity, acceleration and jerk, between knots too."""
        (_, v, a, j), spans = self.terms.transpose(1, 0, 2), self._spans
        turn = np.clip(-a / np.where(j == 0, np.inf, 3 * j), 0.0, spans)
        velocity = np.maximum(np.abs(v), np.abs(v + turn * (2 * a + 3 * j * turn)))
        acceleration = 2 * np.maximum(np.abs(a), np.abs(a + 3 * j * spans))
        return np.asarray(np.array([velocity, acceleration, 6 * np.abs(j)]).max(axis=1))

    def extent(self) -> tuple[Array, Array]:
        """The least and greatest position (n,) of each joint, between the knots too."""
        terms = _, v, a, j = self.terms.transpose(1, 0, 2)
        with np.errstate(all="ignore"):
            turns = v / (np.array([-1, 1])[:, None, None] * np.sqrt(a * a - 3 * j * v) - a)
        positions = np.vstack([self.q, *_states(terms, np.clip(np.nan_to_num(turns), 0.0, self._spans))[0]])
        return positions.min(axis=0), positions.max(axis=0)

    def stretched(self, factor: float) -> "Trajectory":
        """The same path in `factor` times the time."""
        return Trajectory(self.times * factor, self.terms / factor**_POWERS)

    def backwards(self) -> "Trajectory":
        """A move from rest, run from its end to its start."""
        terms = np.zeros_like(self.terms)
        terms[:, 0], terms[:-1, 1] = self.q[::-1], -self.qd[:0:-1]
        terms[:-1, 2] = (self.terms[:, 2] + 3 * self.terms[:, 3] * self._spans)[-2::-1]
        terms[:-1, 3] = -self.terms[-2::-1, 3]
        return Trajectory(self.duration - self.times[::-1], terms)

    @property
    def _spans(self) -> Array:
        return np.append(self.times[1:] - self.times[:-1], 0.0)[:, None]


def joined(parts: Sequence[Trajectory]) -> Trajectory:
    """One move after another. Each starts where the one before it ends."""
    starts = np.cumsum([0.0, *(part.duration for part in parts)])
    times = [part.times[:-1] + start for part, start in zip(parts, starts, strict=False)]
    terms = [*(part.terms[:-1] for part in parts), parts[-1].terms[-1:]]
    return _from_knots(np.concatenate([*times, starts[-1:]]), np.concatenate(terms))


def straight(start: Array, goal: Array, limits: Limits) -> Trajectory:
    """The quickest move from rest to rest along a line, under velocity, acceleration and jerk limits."""
    step = goal - start
    size = np.abs(step)
    if size.max() < _NO_TIME:
        return Trajectory.at_rest(goal)
    per_speed, per_acceleration, per_jerk = (
        float((size / limit).max()) for limit in (limits.velocity, limits.acceleration, limits.jerk)
    )
    rise, ramp, speed = map(float, _s_curve(1.0, 1 / per_speed, 1 / per_acceleration, per_jerk))
    acceleration = speed / (ramp - rise)
    jerk = acceleration / rise if rise else 0.0
    phases = [(rise, 0.0, jerk), (ramp - 2 * rise, acceleration, 0.0), (rise, acceleration, -jerk)]
    phases += [(1 / speed - ramp, 0.0, 0.0), *((span, -a, -j) for span, a, j in phases)]
    times, shares, s, v = [0.0], [], 0.0, 0.0
    for span, a, j in phases:
        times.append(times[-1] + span)
        shares.append((s, v, a / 2, j / 6))
        s, v = s + span * (v + span * (a / 2 + span * j / 6)), v + span * (a + span * j / 2)
    terms = np.array([*shares, (0.0,) * 4])[:, :, None] * step
    terms[:, 0] += start
    terms[-1, 0] = goal
    return _from_knots(np.array(times), terms)


def braking(q: Array, qd: Array, limits: Limits) -> Trajectory:
    """The quickest stop along a line, under acceleration limits."""
    seconds = float(np.max(np.abs(qd) / limits.acceleration))
    terms = np.zeros((2, 4, len(q)))
    terms[0, :3], terms[1, 0] = (q, qd, -qd / max(2 * seconds, _NO_TIME)), q + qd * (seconds / 2)
    return _from_knots(np.array([0.0, seconds]), terms)


def least_time(start: Array, goals: Array, limits: Limits) -> Array:
    """Seconds that no move from rest to rest can beat, to one goal (n,) or to each of several (N, n)."""
    distance = np.maximum(np.abs(goals - start), _NO_TIME**3)
    _, ramp, speed = _s_curve(distance, limits.velocity, limits.acceleration, 1 / limits.jerk)
    return np.asarray((distance / speed + ramp).max(axis=-1))


def _s_curve(
    distance: Array | float, velocity: Array | float, acceleration: Array | float, per_jerk: Array | float
) -> tuple[Array, Array, Array]:
    """Of the quickest move: the seconds to full acceleration, those to its top speed, and that speed."""
    lag = acceleration * acceleration * per_jerk  # the speed below which full acceleration is not reached
    speed = 2 * acceleration * distance / (lag + np.sqrt(lag * lag + 4 * acceleration * distance))
    speed = np.where(speed < lag, np.cbrt(distance * distance / (4 * per_jerk + 1e-300)), speed)
    speed = np.minimum(speed, velocity)
    rise = np.minimum(acceleration * per_jerk, np.sqrt(speed * per_jerk))
    return rise, rise + np.maximum(speed / acceleration, rise), speed


def _states(terms: Array, since: Array) -> tuple[Array, Array, Array]:
    q, v, a, j = terms
    j = j * since
    return q + (v + (a + j) * since) * since, v + (2 * a + 3 * j) * since, 2 * a + 6 * j


def _from_knots(times: Array, terms: Array) -> Trajectory:
    """Leaves out the pieces that take no time."""
    kept = np.append(times[1:] - times[:-1] > _NO_TIME, True)
    return Trajectory(times[kept] - times[kept][0], terms[kept])
