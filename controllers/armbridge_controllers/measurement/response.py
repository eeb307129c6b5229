"""How a joint follows its target: the figures of a step and of a chirp, and the loop that explains them."""

from dataclasses import dataclass, replace
from math import inf, nan, sqrt

import numpy as np
from scipy.optimize import least_squares

from armbridge_controllers.arrays import Array
from armbridge_controllers.compiled import compiled
from armbridge_controllers.dynamics import servo

SETTLED = 0.05  # of a step
HALF_POWER = sqrt(0.5)

_LEAST_MOVE = 0.3  # of a step: a joint that goes less far is stuck, and has no response to speak of
_LAST_SHARE = 0.15  # of the time after a step, over which the final value is taken
_BANDS, _BAND_WIDTH = 80, 0.06  # of a frequency response; the width is in the frequency's logarithm
_STEP = 0.00025  # s, of the simulated loop
_LONGEST_DELAY = 0.25


@dataclass(frozen=True)
class StepResponse:
    """In seconds from the step, and shares of the way that the joint went. NaN is what it never did.

    `rise` is from 10 % to 90 %, and `error` is how far short of its target it stays, in the joint's unit.
    """

    rise: float
    overshoot: float
    settling: float
    error: float


def step_response(t: Array, moved: Array, size: float, noise: float) -> StepResponse:
    """`moved` (N,) is from where the joint stood, and `size` is from there to the target.

    Wandering by no more than `noise`, as by an encoder's count, is neither overshoot nor unsettled.
    """
    last = t >= (1 - _LAST_SHARE) * t[-1]
    final = float(moved[last].mean())
    error = (size - final) * np.sign(size)
    if final / size < _LEAST_MOVE:
        return StepResponse(nan, nan, nan, error)
    share, band = moved / final, max(SETTLED, noise / abs(final))
    rise = first_crossing(t, share, 0.9) - first_crossing(t, share, 0.1)
    settling = first_crossing(t[::-1], np.abs(share - 1)[::-1], band)
    way = min(abs(final), abs(size))  # friction may stop it at its peak, past the target
    past = float(share.max()) * abs(final) - way
    return StepResponse(rise, past / way * (past > noise), settling if settling < t[last][0] else nan, error)


def first_crossing(x: Array, y: Array, level: float) -> float:
    """The x, between rows, at which y first reaches `level` from below; NaN if it never does."""
    if not (y >= level).any():
        return nan
    row = int(np.argmax(y >= level))
    return float(np.interp(level, y[row - 1 : row + 1], x[row - 1 : row + 1]) if row else x[0])


def frequency_response(
    sent_at: Array, target: Array, t: Array, q: Array, lowest: float, highest: float
) -> tuple[Array, Array]:
    """Frequencies in rad/s, and the complex ratio of position to target at each.

    Both start and end at rest, so the ratio of their transforms needs no window. It is averaged over narrow
    bands, each frequency counting by the target's power there. A target stands until the next is sent.
    """
    grid = np.arange(sent_at[0], sent_at[-1], _STEP)
    signals = _held(grid, sent_at, target), np.interp(grid, t, q)
    given, got = (np.fft.rfft(np.diff(each), 2 * len(grid)) for each in signals)
    frequency = 2 * np.pi * np.fft.rfftfreq(2 * len(grid), _STEP)
    used = (frequency > lowest / 2) & (frequency < 2 * highest)
    centres = np.geomspace(lowest, highest, _BANDS)
    weights = np.exp(-0.5 * (np.log(frequency[used] / centres[:, None]) / _BAND_WIDTH) ** 2)
    return centres, weights @ (got * given.conj())[used] / (weights @ np.abs(given[used]) ** 2)


def bandwidth_of(frequency: Array, response: Array) -> float:
    """Where the gain falls through -3 dB, past its peak. NaN if it does not within these frequencies."""
    peak = int(np.argmax(gain := np.abs(response)))
    return first_crossing(frequency[peak:], -gain[peak:], -HALF_POWER) if gain[peak] > HALF_POWER else nan


@dataclass(frozen=True)
class Loop:
    """A mass on a spring whose other end is the target, with everything divided by the spring's stiffness:

        qdd / w^2 + 2 ratio qd / w + friction sign(qd) = deadzone(r - q, play) + lead rd

    w is the `natural` frequency in rad/s, and r is the target `delay` seconds ago, after a position servo's
    ramp of this `speed` and `acceleration`. `misfit` is the share of a motion, as RMS, that it misses.
    """

    natural: float
    ratio: float
    friction: float = 0.0
    delay: float = 0.0
    lead: float = 0.0
    play: float = 0.0
    speed: float = inf
    acceleration: float = inf
    misfit: float = nan

    def response(self, frequency: Array) -> Array:
        """Position over target, were there no friction, play or ramp."""
        s, w = 1j * frequency, self.natural
        return np.asarray(
            (1 + self.lead * s) * np.exp(-self.delay * s) / (1 + 2 * self.ratio * s / w + (s / w) ** 2)
        )

    @property
    def bandwidth(self) -> float:
        """Of `response`, in rad/s."""
        half = 1 - 2 * self.ratio**2 + (self.lead * self.natural) ** 2
        return self.natural * sqrt(half + sqrt(half**2 + 1))

    def follow(self, sent_at: Array, target: Array, t: Array, start: float) -> Array:
        """Its positions at times `t`, from rest at `start`."""
        grid = np.arange(sent_at[0], sent_at[-1], _STEP)
        goals = np.interp(grid - self.delay, grid, _held(grid, sent_at, target))
        ramp = min(self.speed, servo.UNLIMITED), min(self.acceleration, servo.UNLIMITED)
        mechanics = 1 / self.natural**2, 2 * self.ratio / self.natural, self.friction, self.lead, self.play
        return np.interp(t, grid + _STEP, _follow(goals, start, *mechanics, *ramp))


def fit_loop(guess: Loop, sent_at: Array, target: Array, t: Array, q: Array) -> Loop:
    """The loop whose simulated motion is nearest `q`. Its lead, play and top speed are those of `guess`.

    `target` is taken to start where the spring is slack, give or take what friction holds.
    """
    size, has_ramp = float(np.ptp(target)), guess.acceleration < inf

    def loop_at(x: Array) -> Loop:
        natural, ratio, acceleration = np.exp(x[:3]) * (guess.natural, guess.ratio, guess.acceleration)
        changes = {"friction": x[3] * size, "delay": x[4] / guess.natural}
        return replace(guess, natural=natural, ratio=ratio, acceleration=acceleration, **changes)

    def errors(x: Array) -> Array:
        error = loop_at(x).follow(sent_at, target + x[5] * size, t, float(q[0])) - q
        return np.append(error / size, 0.01 * x[2])

    # A drive may have its command before the whole bus has been written, which is when it counts as sent.
    earliest = -float(np.median(np.diff(sent_at))) * guess.natural
    lower = [-3, -4, -3 if has_ramp else -1e-9, 0, earliest, -2]
    upper = [3, 3, 3, 1, _LONGEST_DELAY * guess.natural, 2]
    starts = ([0, 0, 0, friction, 0.05, (q[0] - target[0]) / size / 2] for friction in (0.005, 0.1))
    fits = (
        least_squares(errors, np.clip(x, lower, upper), bounds=(lower, upper), max_nfev=40) for x in starts
    )
    best = min(fits, key=lambda fit: fit.cost)
    return replace(loop_at(best.x), misfit=float(np.std(best.fun) * size / max(np.std(q), 1e-12)))


def _held(grid: Array, sent_at: Array, target: Array) -> Array:
    """Each value from its time until the next, as the mean over each step of the grid."""
    area = np.append(0.0, np.cumsum(np.diff(sent_at) * (target[:-1] - target[0])))
    edges = np.interp(np.append(grid, grid[-1] + _STEP) - _STEP / 2, sent_at, area)
    return np.asarray(np.diff(edges) / _STEP + target[0])


@compiled
def _follow(
    goals: Array,
    q: float,
    inertia: float,
    damping: float,
    friction: float,
    lead: float,
    play: float,
    speed: float,
    acceleration: float,
) -> Array:
    positions, qd, setpoint, rate = np.empty(len(goals)), 0.0, goals[0], 0.0
    for k in range(len(goals)):
        setpoint, rate = servo.ramp(setpoint, rate, goals[k], speed, acceleration, _STEP)
        push = inertia * qd / _STEP + servo.deadzone(setpoint - q, play) + lead * rate
        qd = servo.deadzone(push, 2 * friction) / (inertia / _STEP + damping)
        q += qd * _STEP
        positions[k] = q
    return positions
