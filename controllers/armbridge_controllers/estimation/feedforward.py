"""One joint's feedforward gains from its voltage and its motion, as WPILib defines them.

    V = kS sign(v) + kG g + kV v + kA dv/dt

where g is 1 for an elevator, the cosine of the angle above horizontal for an arm, and 0 without gravity.

A geared motor settles in kA / kV, which is often less than the 20 ms between samples, so no difference of
samples gives the acceleration. The equation is instead solved exactly for a voltage that is held from one
sample to the next, and its velocity is fitted to the logged one, whose noise then biases nothing (an output
error method: Ljung, System Identification, 1999). Given that time constant and the voltage's delay, the fit
is linear in the rest.
"""

from dataclasses import dataclass
from math import nan

import numpy as np
from scipy.linalg import solve_banded
from scipy.ndimage import median_filter
from scipy.optimize import least_squares, minimize_scalar

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.dynamics.model import Model

_GAP = 2.5  # periods
_LEAST_STRETCH, _LEAST_ROWS, _MOST_ROWS = 3, 20, 30_000
# A joint moves if its speed is over so many deviations of the noise, and this share of full speed.
_NOISE_WIDTHS, _LEAST_SPEED = 3.0, 0.005
_OUTLIER = 0.02  # of full speed: a smaller misfit is never one, as the few rows after a step show kA
_WILD = 3.0  # times the largest value that lasts, beyond which a sample is taken as corrupt
_LONGEST_DELAY, _MOST_DELAYS = 0.12, 8  # s, as of a velocity that a motor controller has filtered
_SLOWEST = 20.0  # s, of a time constant
_BY_CHANCE = 4.0  # rows' worth of the squares, which a delay must take off them
# A fraction of a row's delay, or a tilt of the horizontal, must cut the squares to this share.
_CLEARLY_BETTER = 0.8
_LEAST_TILT = 0.02  # rad
_LEAST_FRICTION = 0.02  # V: a kS that is negative by less is zero
_NO_GRAVITY = 1e-6  # N m or N


@dataclass(frozen=True)
class Feedforward:
    """kS and kG in V, kV in V per rad/s or m/s, and kA in V per rad/s^2 or m/s^2.

    `deviations` has one standard deviation of each. kS is NaN, and counted in kG, if the joint moved one way
    only. `horizontal` is the position at which an arm is level, `delay` the seconds from a logged voltage
    to the logged response, and `error` the RMS misfit of the velocity as a share of its RMS.
    """

    ks: float
    kg: float
    kv: float
    ka: float
    deviations: tuple[float, ...]
    horizontal: float
    delay: float
    error: float


def gravity_shape(model: Model, joint: int, q: Array) -> tuple[Array, float]:
    """g at the poses `q` (N, n), and the position at which the joint is level.

    It is (N, 2) for a joint that turns, with the cosine and sine of its angle; (N, 1) for one that slides;
    and (N, 0) if gravity has no hold on it.
    """
    torque = model.gravity_torques(q)[:, joint]
    if model.description.independent[joint].kind == "prismatic":
        return np.ones((len(q), int(np.abs(torque).max() > _NO_GRAVITY))), nan
    phasor = torque - 1j * model.gravity_torques(q + np.pi / 2 * np.eye(model.n)[joint])[:, joint]
    if np.abs(phasor).max() < _NO_GRAVITY:
        return np.ones((len(q), 0)), nan
    zero = np.mean(phasor * np.exp(-1j * q[:, joint]))
    side = 1 if zero.real >= 0 else -1  # a joint that counts downwards has a negative kG
    angle = np.angle(side * phasor)
    return np.column_stack([np.cos(angle), np.sin(angle)]), -float(np.angle(side * zero))


def fit_feedforward(
    t: Array, q: Array, qd: Array | None, volts: Array, usable: Mask, gravity: Array, horizontal: float
) -> Feedforward | None:
    """All but `gravity_shape`'s are (N,). Without `qd`, the positions are fitted. None if it hardly moves.

    kV is negative if the voltage and the motion count in opposite senses.
    """
    if np.count_nonzero(usable) < _LEAST_ROWS:
        return None
    problem = _Problem(t, q, qd, volts, usable, gravity)
    if len(problem.rows) < _LEAST_ROWS or not np.ptp(problem.volts[problem.rows]):
        return None
    shape, shift = problem.search()
    if problem.gravity.shape[1] == 2:
        level = problem.cost(shape, shift)
        problem.is_tilted = True
        tilted, cost = problem.best_shape(shift)
        *_, cosine, sine = problem.solve(tilted, shift)[0]
        problem.is_tilted = cost < _CLEARLY_BETTER * level and abs(sine) > _LEAST_TILT * abs(cosine)
        if problem.is_tilted:
            shape, shift = problem.search()
    linear, residual, columns = problem.solve(shape, shift)

    def gains(values: Array) -> Array:
        """kS, kG, kV, kA and the tilt, from the linear parameters and the log of the time constant."""
        per_volt, *others = values[: len(linear)]
        friction = others.pop(0) if problem.has_friction else nan
        cosine, sine = [*others, 0.0, 0.0][:2]
        tilt = np.arctan(sine / cosine) if sine else 0.0
        return np.append(np.array([friction, cosine / np.cos(tilt), 1, np.exp(values[-1])]) / per_volt, tilt)

    step = 1e-4
    # Even a whole delay is only an estimate, and a longer one looks much like a larger kA.
    nudged = [(shape, shift + step), (shape + step, shift)]
    slopes = [(residual - problem.misfit(*each, linear)) / step for each in nudged]
    jacobian = np.column_stack([columns, *slopes])
    values = np.append(linear, [shift, shape])
    # Neighbouring misfits are alike where the equation is not the whole truth, and then count as fewer.
    alike = np.clip(residual[1:] @ residual[:-1] / (residual @ residual + 1e-300), 0, 0.99)
    covariance = np.linalg.pinv(jacobian.T @ jacobian) * np.mean(residual**2) * (1 + alike) / (1 - alike)
    found, sizes = gains(values), step * np.maximum(np.abs(values), step)
    change = (np.array([gains(values + each) for each in np.diag(sizes)]) - found) / sizes[:, None]
    deviations = np.sqrt(np.abs(np.einsum("ig,ij,jg->g", change, covariance, change)))
    ks, kg, kv, ka, tilt = found.tolist()
    ks = 0.0 if -_LEAST_FRICTION < ks < 0 else ks
    error = np.linalg.norm(residual / problem.weights) / np.linalg.norm(problem.speed[problem.rows])
    return Feedforward(
        ks,
        kg,
        kv,
        ka,
        tuple(deviations[:4].tolist()),
        horizontal + tilt,
        shift * problem.period,
        float(error),
    )


class _Problem:
    """The `rows` at which the joint moves, in stretches of one direction.

    A `shape` is the log of the time constant, and a `shift` the voltage's delay in rows.
    """

    def __init__(
        self, t: Array, q: Array, qd: Array | None, volts: Array, usable: Mask, gravity: Array
    ) -> None:
        self.period, self.is_mean = float(np.median(np.diff(t))), qd is None
        speed = np.append(0.0, np.diff(q) / np.diff(t)) if qd is None else qd
        usable = usable & _is_tame(speed) & (is_known := _is_tame(volts))
        joined = np.append(False, (np.diff(t) < _GAP * self.period) & usable[1:] & usable[:-1])
        speed = np.where(joined if qd is None else usable, speed, 0.0)
        smooth, bends = median_filter(speed, 5), np.abs(np.diff(speed, 2))[speed[1:-1] != 0]
        self.full = float(np.quantile(np.abs(smooth), 0.99))
        noise = 0.6 * np.median(bends) if len(bends) else 0.0  # white noise's deviation, from its bends
        least = max(_NOISE_WIDTHS * noise, _LEAST_SPEED * self.full)
        direction = np.sign(smooth) * (np.abs(smooth) > least) * joined
        ends = np.append(direction[1:] != direction[:-1], True)
        stretch = np.cumsum(np.append(0, ends[:-1]))
        # A mean over the last interval may hold a stop.
        kept = (direction != 0) & (np.bincount(stretch)[stretch] >= _LEAST_STRETCH) & ~(ends & self.is_mean)
        rows = np.flatnonzero(kept)[:_MOST_ROWS]
        # What lies far from any motion has no bearing on it.
        near = np.convolve(np.isin(np.arange(len(t)), rows), np.ones(2 * round(self._reach) + 3))
        near = np.flatnonzero(near[round(self._reach) + 1 :][: len(t)])
        self.t, self.speed, self.gravity = t[near], speed[near], gravity[near]
        self.volts, self.rows = np.where(is_known, volts, 0.0)[near], np.searchsorted(near, rows)
        _, first, self.stretch = np.unique(stretch[rows], return_index=True, return_inverse=True)
        self.starts, self.direction = (self.rows[first] - 1)[self.stretch], direction[rows]
        # From rest the first speed is known, and that is where a step shows most. Else it is fitted.
        self.is_free = (np.abs(self.speed[self.starts]) > least) | (self.is_mean & ~joined[near][self.starts])
        self.has_friction = len(np.unique(self.direction)) > 1 or not gravity.shape[1]
        self.is_tilted, self.weights = False, np.ones(len(rows))

    @property
    def _reach(self) -> float:
        """The longest delay, in rows."""
        return max(_LONGEST_DELAY / self.period, 2.0)

    def search(self) -> tuple[float, float]:
        """The best shape and shift, which is whole unless a fraction is clearly better. Sets the weights."""
        self.weights, chance = np.ones(len(self.rows)), 1 - _BY_CHANCE / len(self.rows)
        later = np.unique(np.geomspace(1, self._reach, _MOST_DELAYS).round())
        for _ in range(2):
            fits = {shift: self.best_shape(shift) for shift in (0.0, -1.0, -2.0, *later.tolist())}
            shift = min(fits, key=lambda each: fits[each][1] * (chance if each == 0 else 1))
            shape, cost = fits[shift]
            misfit = np.abs(self.solve(shape, shift)[1] / self.weights)
            width = max(5 * float(np.median(misfit)), _OUTLIER * self.full)
            self.weights = 1 / np.hypot(1, misfit / width)
        shape, cost = self.best_shape(shift)
        bounds = ([self._shapes[0], -2.5], [self._shapes[1], self._reach + 1])
        fractions = [
            least_squares(lambda x: self.solve(*x)[1], [shape, shift + side], bounds=bounds, max_nfev=20)
            for side in (-0.3, 0.3)
        ]
        best = min(fractions, key=lambda each: each.cost)
        if 2 * best.cost < _CLEARLY_BETTER * cost:
            return float(best.x[0]), float(best.x[1])
        return shape, shift

    @property
    def _shapes(self) -> tuple[float, float]:
        return float(np.log(self.period / 30)), float(np.log(_SLOWEST))

    def best_shape(self, shift: float) -> tuple[float, float]:
        """And its cost."""
        grid = np.linspace(*self._shapes, 9)
        best = int(np.argmin([self.cost(shape, shift) for shape in grid]))
        bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        found = minimize_scalar(self.cost, bounds=bounds, args=(shift,), options={"xatol": 1e-3})
        return float(found.x), float(found.fun)

    def cost(self, shape: float, shift: float) -> float:
        return float(np.sum(self.solve(shape, shift)[1] ** 2))

    def solve(self, shape: float, shift: float) -> tuple[Array, Array, Array]:
        """1 / kV, then kS and gravity's terms over kV; the weighted misfit; and their columns."""
        target, columns = self._system(shape, shift)
        linear = np.asarray(np.linalg.lstsq(columns, target)[0], float)
        return linear, target - columns @ linear, columns

    def misfit(self, shape: float, shift: float, linear: Array) -> Array:
        target, columns = self._system(shape, shift)
        return np.asarray(target - columns @ linear)

    def _system(self, shape: float, shift: float) -> tuple[Array, Array]:
        t, rows, lag = self.t, self.rows, np.exp(shape)
        steps, gravity = np.diff(t)[:, None], self.gravity[:, : 1 + self.is_tilted]
        knots = np.interp(np.arange(len(t)) + shift, np.arange(len(t)), t)
        last = np.maximum(np.searchsorted(knots, t, "right") - 1, 0)
        since, volts = np.maximum(t - knots[last], 0), self.volts[last]
        driven = volts + (_lagged(knots, self.volts[:-1, None], lag)[last, 0] - volts) * np.exp(-since / lag)
        # Gravity runs straight from one sample to the next.
        whole = np.column_stack([driven, lag * _lagged(t, np.diff(gravity, axis=0) / steps, lag) - gravity])
        decay, columns = np.exp((t[self.starts] - t[rows]) / lag), whole[rows]
        if self.is_mean:  # since lag dy/dt + y = input, a mean of y is that of the input less a difference
            area = np.append(0, np.cumsum(self.volts[:-1] * np.diff(knots)))[last] + volts * since
            means = np.column_stack([np.diff(area) / steps[:, 0], -(gravity[1:] + gravity[:-1]) / 2])
            columns = (means - lag * np.diff(whole, axis=0) / steps)[rows - 1]
            decay = lag * (np.exp((t[self.starts] - t[rows - 1]) / lag) - decay) / steps[rows - 1, 0]
        columns = columns - whole[self.starts] * decay[:, None]
        if self.has_friction:
            columns = np.insert(columns, 1, self.direction * (decay - 1), axis=1)
        target = self.speed[rows] - self.speed[self.starts] * decay
        system, decay = np.column_stack([target, columns]) * self.weights[:, None], decay * self.weights
        norms = np.maximum(np.bincount(self.stretch, decay**2), 1e-300)
        for column in system.T:
            column -= self.is_free * decay * (np.bincount(self.stretch, decay * column) / norms)[self.stretch]
        return system[:, 0], system[:, 1:]


def _is_tame(values: Array) -> Mask:
    """False where one is absent, or is far beyond any that lasts, as in a damaged file."""
    sizes = np.abs(values)
    return np.asarray(sizes <= _WILD * median_filter(np.nan_to_num(sizes), 3).max())


def _lagged(t: Array, inputs: Array, lag: float) -> Array:
    """y (N, k) at the times `t`, where `lag dy/dt + y` is each of `inputs` (N - 1, k) until the next time."""
    kept = np.exp(-np.diff(t) / lag)
    drive = np.vstack([np.zeros((1, inputs.shape[1])), (1 - kept[:, None]) * inputs])
    if not inputs.shape[1]:
        return drive
    bands = np.array([np.ones(len(t)), np.append(-kept, 0)])
    return np.asarray(solve_banded((1, 0), bands, drive, check_finite=False))
