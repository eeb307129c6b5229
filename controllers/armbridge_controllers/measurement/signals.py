"""The test signals, as motions of one joint about a pose. Each starts and ends there, at rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.trajectories.glide import minimum_jerk
from armbridge_controllers.trajectories.sampled import SampledMotion

QUIET = 0.5  # s of holding still at each end, in which a controller's handover ends and a response dies away
SHAKE_FADE = 2  # cycles over which a shake grows, and dies away

_STEP = 0.001  # s between the rows of a signal
_EDGE = 1e-6  # s that a step takes


@dataclass(frozen=True, eq=False)
class Probe:
    """Makes motions of the joint with the index `joint`, about `pose` (n,).

    Steps and chirps give a position and no velocity, so that nothing is fed forward and the loop alone shows.
    """

    pose: Array
    joint: int

    def steps(self, size: float, dwell: float) -> SampledMotion:
        """Up by `size`, back, down by as much, and back, with `dwell` seconds after each."""
        edges = QUIET + dwell * np.arange(4)
        t = np.concatenate([[0.0], np.column_stack([edges, edges + _EDGE]).ravel(), [QUIET + 4 * dwell]])
        return self._motion(t, np.repeat([0.0, size, 0.0, -size, 0.0], 2), fed_forward=False)

    def chirp(
        self, lowest: float, highest: float, seconds: float, amplitude: Callable[[Array], Array]
    ) -> SampledMotion:
        """A sine whose frequency, in rad/s, rises exponentially. `amplitude` is a function of that."""
        t, growth = np.arange(0.0, seconds, _STEP), np.log(highest / lowest) / seconds
        frequency = lowest * np.exp(growth * t)
        phase = (frequency - lowest) / growth
        fade = _rise(phase / np.pi) * _rise((phase[-1] - phase) / (4 * np.pi))
        return self._padded(amplitude(frequency) * fade * np.sin(phase), fed_forward=False)

    def passes(self, reach: float, speeds: Sequence[float], acceleration: float) -> SampledMotion:
        """From `-reach` to `reach` and back at each steady speed."""
        legs = [(0.0, -reach, speeds[-1] / 2)]
        legs += [(-side * reach, side * reach, speed) for speed in speeds for side in (1, -1)]
        legs.append((-reach, 0.0, speeds[-1] / 2))
        return self._padded(np.concatenate([_leg(*leg, acceleration) for leg in legs]), fed_forward=True)

    def shake(self, amplitude: float, frequency: float, cycles: int) -> SampledMotion:
        """A sine of this many `cycles` at `frequency` rad/s, besides those in which it fades."""
        turns = np.arange(0.0, cycles + 2 * SHAKE_FADE, _STEP * frequency / (2 * np.pi))
        fade = _rise(turns / SHAKE_FADE) * _rise((turns[-1] - turns) / SHAKE_FADE)
        return self._padded(amplitude * fade * np.sin(2 * np.pi * turns), fed_forward=True)

    def _padded(self, offsets: Array, *, fed_forward: bool) -> SampledMotion:
        offsets = np.pad(offsets, round(QUIET / _STEP))
        return self._motion(_STEP * np.arange(len(offsets), dtype=float), offsets, fed_forward=fed_forward)

    def _motion(self, t: Array, offsets: Array, *, fed_forward: bool) -> SampledMotion:
        q = np.tile(self.pose, (len(t), 1))
        q[:, self.joint] += offsets
        return SampledMotion(t, q) if fed_forward else SampledMotion(t, q, 0 * q, 0 * q)


def _rise(share: Array) -> Array:
    return np.asarray(minimum_jerk(np.clip(share, 0.0, 1.0))[0])


def _leg(start: float, end: float, speed: float, acceleration: float) -> Array:
    """Positions from rest to rest, with a steady speed between two ramps."""
    ramp = max(2 * speed / acceleration, 0.05)
    t = np.arange(0.0, abs(end - start) / speed + ramp, _STEP)
    way = np.cumsum(_rise(t / ramp) * _rise((t[-1] - t) / ramp))
    return np.asarray(start + (end - start) * way / way[-1])
