"""A motion that shows an arm's inertias and friction.

Each joint follows a sum of sines, slow ones for gravity and friction and quick ones for inertia, faded
in from the start pose and out again. Of many such motions, each shrunk until it keeps every limit, the
one is taken whose regressor has the most information (D-optimality). See Swevers and others,
Optimal robot excitation and identification (1997).
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil, isfinite

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Target
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.regressor import regressor
from armbridge_controllers.trajectories.base import Limits, Motion
from armbridge_controllers.trajectories.glide import minimum_jerk
from armbridge_controllers.trajectories.room import IsFree, above_table
from armbridge_urdf.errors import InputError

_BANDS_HZ = np.geomspace(0.07, 1.0, 6)
_LONGEST_CYCLE = 30.0
_FADE_SECONDS = 2.0
_CANDIDATES = 40
# Shares of the limits, which leave room for a model that is still wrong.
_TRAVEL, _SPEED, _EFFORT = 0.85, 0.6, 0.7
# Many URDFs state limits that nobody should stand next to.
_MOST_SWING, _MOST_SPEED, _MOST_ACCELERATION = 1.1, 2.0, 8.0
_SHRINK, _MOST_SHRINKS = 0.8, 12  # which leave 7 % of a motion, too little to fit
_CHECK_RATE, _SCORE_SAMPLES = 200.0, 150  # Hz at which limits are checked, and rows of a regressor


@dataclass(frozen=True, eq=False)
class _Waves:
    """`start + fade(t) (shift + sum(amplitude sin(frequency t + phase)))`, repeated each `cycle`.

    `shift` is (n,); the others are (n, waves), with frequencies in rad/s.
    """

    start: Array
    shift: Array
    amplitude: Array
    frequency: Array
    phase: Array
    cycle: float
    duration: float

    def sample(self, t: float) -> Target:
        if not 0 < t < self.duration:
            return Target.at_rest(self.start)
        q, qd, qdd = self.states(np.array([t % self.cycle]))
        return Target(q[0], qd[0], qdd[0])

    def states(self, t: Array) -> tuple[Array, Array, Array]:
        """q, qd and qdd, each (N, n), at times (N,) within a cycle."""
        angle = self.frequency * t[:, None, None] + self.phase
        sines = self.amplitude * np.sin(angle)
        x = self.shift + sines.sum(axis=2)
        xd = (self.amplitude * self.frequency * np.cos(angle)).sum(axis=2)
        xdd = -(sines * self.frequency**2).sum(axis=2)
        seconds = min(_FADE_SECONDS, self.cycle / 2)
        fade, rate, bend = minimum_jerk(np.minimum(np.minimum(t, self.cycle - t) / seconds, 1.0)[:, None])
        rate, bend = rate / seconds * np.sign(self.cycle / 2 - t)[:, None], bend / seconds**2
        return self.start + fade * x, rate * x + fade * xd, bend * x + 2 * rate * xd + fade * xdd

    def times(self, rate: float) -> Array:
        return np.linspace(0, self.cycle, max(100, ceil(self.cycle * rate)))

    def scaled(self, factors: Array) -> "_Waves":
        """Nearer to the start, by a factor (n,) for each joint."""
        return replace(self, shift=self.shift * factors, amplitude=self.amplitude * factors[:, None])


def excitation(
    model: Model,
    limits: Limits,
    start: Array,
    *,
    seconds: float,
    is_free: IsFree | None = None,
) -> Motion:
    """A motion from rest at `start` to rest there again. The same arguments give the same motion.

    Without `is_free` it keeps above the table. Raises InputError if there is no room to move.
    """
    if not (isfinite(seconds) and seconds > 0):
        raise InputError(f"an excitation cannot last {seconds} s; give a positive time, such as 20")
    rng, is_free = np.random.default_rng(0), is_free or above_table(model, start)
    candidates = [_random_waves(model, limits, start, seconds, rng) for _ in range(_CANDIDATES)]
    information = _information(model, candidates)
    holding = np.abs(model.gravity_torques(start))
    allowed = np.maximum(_EFFORT * limits.effort, (holding + limits.effort) / 2)

    # Shrinking only loses information, so the first to pass is the best, and few are ever checked.
    queue = [(-information(waves), number, 0, waves) for number, waves in enumerate(candidates)]
    heapq.heapify(queue)
    while queue:
        _, number, shrinks, waves = heapq.heappop(queue)
        for rate in (_CHECK_RATE / 20, _CHECK_RATE):
            q, qd, qdd = waves.states(waves.times(rate))
            weak = np.abs(model.expected_effort(q, qd, qdd)).max(axis=0) > allowed
            if weak.any() or not is_free(q).all():
                break
        else:
            return waves
        if shrinks < _MOST_SHRINKS:
            smaller = waves.scaled(np.full(model.n, _SHRINK))
            heapq.heappush(queue, (-information(smaller), number, shrinks + 1, smaller))
    reason = (
        f"{model.joint_names[np.argmax(weak)]} has no effort to spare"
        if weak.any()
        else "the arm has no room"
    )
    raise InputError(f"no excitation can start from this pose: {reason}. Choose another with --start.")


def _random_waves(
    model: Model, limits: Limits, start: Array, seconds: float, rng: np.random.Generator
) -> _Waves:
    n, cycle = model.n, seconds / ceil(seconds / _LONGEST_CYCLE)
    inset = (1 - _TRAVEL) / 2 * np.minimum(limits.upper - limits.lower, np.pi)
    low = np.clip(start - _MOST_SWING, limits.lower + inset, limits.upper - inset)
    high = np.clip(start + _MOST_SWING, limits.lower + inset, limits.upper - inset)
    low, high = low + (high - low) * rng.uniform(0, 0.25, n), high - (high - low) * rng.uniform(0, 0.25, n)
    hertz = np.exp(rng.uniform(np.log(_BANDS_HZ[:-1]), np.log(_BANDS_HZ[1:]), (n, len(_BANDS_HZ) - 1)))
    amplitude = rng.uniform(0.5, 1, hertz.shape) / hertz ** rng.uniform(0.8, 1.4)
    amplitude *= ((high - low) / 2 / amplitude.sum(axis=1))[:, None]
    phase = rng.uniform(0, 2 * np.pi, hertz.shape)
    waves = _Waves(start, (low + high) / 2 - start, amplitude, 2 * np.pi * hertz, phase, cycle, seconds)

    _, qd, qdd = waves.states(waves.times(_CHECK_RATE / 8))
    excess = np.maximum(
        np.abs(qd).max(axis=0) / np.minimum(_SPEED * limits.velocity, _MOST_SPEED),
        np.abs(qdd).max(axis=0) / np.minimum(_SPEED * limits.acceleration, _MOST_ACCELERATION),
    )
    return waves.scaled(1 / np.maximum(excess, 1.0))


def _information(model: Model, candidates: list[_Waves]) -> Callable[[_Waves], float]:
    """log det of a motion's information, with columns in units that are typical of the candidates."""

    def gram(waves: _Waves) -> Array:
        q, qd, qdd = waves.states(np.linspace(0, waves.cycle, _SCORE_SAMPLES))
        drives = [x[:, :, None] * np.eye(model.n) for x in (qdd, qd, np.tanh(qd / 0.05), np.ones_like(q))]
        rows = np.concatenate([regressor(model, q, qd, qdd), *drives], axis=2).reshape(q.size, -1)
        return rows.T @ rows

    sizes = np.sqrt(np.mean([np.diag(gram(waves)) for waves in candidates[:4]], axis=0))
    sizes = np.maximum(sizes, 1e-6 * sizes.max())
    # The ridge stands for the combinations that no motion can show.
    ridge = 1e-4 * np.eye(len(sizes))
    return lambda waves: float(np.linalg.slogdet(gram(waves) / np.outer(sizes, sizes) + ridge)[1])
