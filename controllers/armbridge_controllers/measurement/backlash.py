"""Backlash behind the encoder, from the torque of a motor that shakes its link.

When the motor slows, a link that carries no weight coasts on across the gap, and is then stopped with a
knock. The encoder sees none of that, but the torque does: the link's inertia is missing from it, and comes
late. So a link is simulated in gaps of many widths about the motor's measured path, and the gap is the one
whose torque explains the motor's best. Gebler and Holtz (IECON 1998) time one such knock to the same end.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import least_squares

from armbridge_controllers.arrays import Array
from armbridge_controllers.compiled import compiled
from armbridge_controllers.dynamics.model import Model

_POINTS = 600  # in a cycle
_ORDERS = np.arange(25)  # of the harmonics that are kept
_WEIGHTS = 1 / (1 + (_ORDERS / 5) ** 4)  # differentiating has raised the noise of the higher ones
_CYCLES = 4  # that are simulated, for the link to forget how it started
_SLOW = 0.25  # of the top speed: below this, friction may stick and turn round, so the torque says little
_NARROWEST, _WIDEST = 0.005, 1.2  # gaps that are tried, over the smallest amplitude
_INERTIAS = 0.7, 1.4  # of the model's link. Left free, a lighter link in a narrower gap fits nearly as well
_EXPLAINED, _AGREEMENT = 0.6, 0.25  # for a gap to be believed
_LAG_TICKS = 2  # by which a torque may be reported earlier or later than a position
# The unknowns besides the gaps: a weight that the model lacks, friction beyond the gap, and the torque's lag.
_WEIGHT, _DRAG, _LAG, _GAPS = range(4)


class Shake:
    """The mean cycle of a shake at `frequency` rad/s, from poses (N, n) and the motor's torque (N,)."""

    def __init__(self, model: Model, joint: int, frequency: float, t: Array, q: Array, torque: Array) -> None:
        spectra = _harmonics(frequency * t, np.column_stack([q, torque]))
        self._rates = 1j * frequency * _ORDERS
        path = [_cycle(spectra[:, :-1] * self._rates[:, None] ** order) for order in range(3)]
        self._motor, self._speed, self._acceleration = (each[:, joint].copy() for each in path)
        self._spectrum, self.tick = spectra[:, -1], float(np.median(np.diff(t)))
        self.t = 2 * np.pi / frequency * np.arange(_POINTS) / _POINTS
        pose, nudge = path[0].mean(axis=0), 1e-4 * np.eye(model.n)[joint]
        whole = model.mass_matrix(pose)[joint, joint]
        self._inertia = max(whole - model.drives.coupling[:, joint] ** 2 @ model.drives.rotor_inertia, 1e-9)
        self._load = model.inverse_dynamics(*path)[:, joint] - whole * self._acceleration
        self._slope = (model.gravity_torques(pose + nudge) - model.gravity_torques(pose))[joint] / 1e-4
        self.amplitude = max(float(np.ptp(self._motor)) / 2, 1e-9)
        self.peak = self._inertia * self.amplitude * frequency**2
        self._moving = np.clip(np.abs(self._speed) / (_SLOW * self.amplitude * frequency) - 0.5, 0.0, 1.0)

    def torque(self, lag: float = 0.0) -> Array:
        return _cycle(self._spectrum * np.exp(self._rates * lag))

    def terms(self, gap: float, weight: float, drag: float) -> Array:
        """(points, 7): the link's torque, then what else the motor's may hold: rotor, friction and offset."""
        link = self._load + weight, gap, self._inertia, self._slope, drag, self.t[1]
        passed = _cycle(np.fft.rfft(_transmitted(self._motor, *link))[_ORDERS] / _POINTS)
        way, place = np.sign(self._speed), self._motor - self._motor.mean()
        return np.column_stack(
            [passed, self._acceleration, self._speed, way, np.abs(passed) * way, place, 0 * way + 1]
        )

    def weighed(self, values: Array) -> Array:
        """Values (points, k) as the harmonics that are compared."""
        spectrum = np.fft.rfft(values * self._moving[:, None], axis=0)[_ORDERS] * _WEIGHTS[:, None] / _POINTS
        return np.vstack([spectrum.real, spectrum.imag])


@dataclass(frozen=True, eq=False)
class Gap:
    """`explained` is the share of a rigid joint's squared misfit that a gap of this `width` removes.

    `widths` are those that the shakes give when each has its own. The lists have each shake's smoothed
    torque: as it was, without the gap and with it.
    """

    width: float
    widths: Array
    explained: float
    measured: list[Array]
    rigid: list[Array]
    fitted: list[Array]

    @property
    def is_clear(self) -> bool:
        """Play is the same at every amplitude, and flex or friction that is mistaken for it is not."""
        agrees = np.ptp(self.widths) < _AGREEMENT * self.width
        return bool(agrees and self.explained > _EXPLAINED)


def fit_gap(shakes: Sequence[Shake]) -> Gap:
    """One joint is fitted to all the shakes, with its friction and inertia, so the model's may be wrong."""
    peak, amplitude = max(each.peak for each in shakes), min(each.amplitude for each in shakes)
    units = np.array([peak, peak, _LAG_TICKS * shakes[0].tick, *[amplitude] * len(shakes)])

    def explain(x: Array) -> tuple[Array, Array, list[Array]]:
        """The errors, each term's factor, and the terms. `x` has no gap, one for all, or one for each."""
        values = units * np.append(x[:_GAPS], np.resize(x[_GAPS:], len(shakes)))
        terms = [
            each.terms(gap, values[_WEIGHT], values[_DRAG])
            for each, gap in zip(shakes, values[_GAPS:], strict=True)
        ]
        table = np.vstack(
            [
                each.weighed(np.column_stack([own, each.torque(values[_LAG])]))
                for each, own in zip(shakes, terms, strict=True)
            ]
        )
        factors = np.linalg.lstsq(table[:, :-1], table[:, -1], rcond=None)[0]
        if (link := np.clip(factors[0], *_INERTIAS)) != factors[0]:
            rest = np.linalg.lstsq(table[:, 1:-1], table[:, -1] - link * table[:, 0], rcond=None)[0]
            factors = np.append(link, rest)
        return (table[:, :-1] @ factors - table[:, -1]) / peak, np.asarray(factors), terms

    def refined(x: Sequence[float]) -> tuple[float, Array]:
        lower, upper = [-1.0, 0.0, -1.0, *[0.0] * len(shakes)], [1.0, 1.0, 1.0, *[_WIDEST] * len(shakes)]
        bounds = lower[: len(x)], upper[: len(x)]
        fit = least_squares(lambda x: explain(x)[0], x, bounds=bounds, x_scale=0.1, max_nfev=30)
        return float(fit.cost), fit.x

    def torques(x: Array) -> list[Array]:
        _, factors, terms = explain(x)
        return [_smoothed(each @ factors) for each in terms]

    tried = [
        [weight, 0.01, 0.0, gap]
        for gap in np.linspace(_NARROWEST**0.5, _WIDEST**0.5, 60) ** 2
        for weight in (-0.3, 0.0, 0.3)
    ]
    tried.sort(key=lambda x: float(np.sum(explain(np.array(x))[0] ** 2)))
    cost, best = min(map(refined, tried[:4]), key=lambda each: each[0])
    rigid_cost, rigid = refined([0.0, 0.01, 0.0])
    widths = refined([*best[:_GAPS], *[best[_GAPS]] * len(shakes)])[1][_GAPS:] * amplitude
    explained = 1 - cost / max(rigid_cost, 1e-30)
    measured = [_smoothed(each.torque(best[_LAG] * units[_LAG])) for each in shakes]
    return Gap(float(best[_GAPS] * amplitude), widths, explained, measured, torques(rigid), torques(best))


def _harmonics(phase: Array, values: Array) -> Array:
    """The Fourier coefficients (orders, k) of values (N, k), which averages their cycles."""
    turns = np.exp(1j * np.outer(phase, _ORDERS[1:]))
    parts = np.linalg.lstsq(
        np.column_stack([np.ones(len(phase)), turns.real, turns.imag]), values, rcond=0.05
    )[0]
    return np.vstack([parts[:1], (parts[1 : len(_ORDERS)] - 1j * parts[len(_ORDERS) :]) / 2])


def _cycle(spectrum: ArrayLike) -> Array:
    return np.asarray(np.fft.irfft(spectrum, _POINTS, axis=0) * _POINTS)


def _smoothed(values: Array) -> Array:
    return _cycle(np.fft.rfft(values)[_ORDERS] * _WEIGHTS / _POINTS)


@compiled
def _transmitted(
    motor: Array, load: Array, gap: float, inertia: float, slope: float, drag: float, step: float
) -> Array:
    """The torque through the gears over a cycle, to a link that they knock without a bounce.

    The link also bears `load`, `slope` times its lead on the motor, and a dry friction of `drag`.
    """
    torque, link, speed = np.empty(len(motor)), motor[0], (motor[0] - motor[-1]) / step
    for _ in range(_CYCLES):
        for k in range(len(motor)):
            free = speed - step * (load[k] + slope * (link - motor[k]) + drag * np.sign(speed)) / inertia
            ahead = motor[(k + 1) % len(motor)]
            place = min(max(link + step * free, ahead - gap / 2), ahead + gap / 2)
            link, speed = place, (place - link) / step
            torque[k] = inertia * (speed - free) / step
    return torque
