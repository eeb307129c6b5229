"""The torque balance of the evidence under a set of faults: what is left, and how it changes with them.

    residual = polarity * logged(t - delay) - gain * (sign * rigid(sign * (q - zero)) + friction + added)

Everything is in the log's own directions and units. `gain` is reported over delivered torque.
"""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from scipy.interpolate import CubicSpline

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.regressor import regressor
from armbridge_controllers.estimation.diagnosis.evidence import LAGS, Evidence, mean
from armbridge_controllers.estimation.diagnosis.suspect import Suspect

# Faults that are taken to be present, with their parameters.
Faults = Mapping[Suspect, Array]

_NUDGE = 1e-5


class Balance:
    def __init__(self, model: Model, evidence: Evidence) -> None:
        self._model, self._evidence = model, evidence
        self._logged = CubicSpline(LAGS, np.nan_to_num(evidence.torque), axis=1)
        self._states = [each.reshape(-1, model.n) for each in (evidence.q, evidence.qd, evidence.qdd)]
        self._rigid = lru_cache(maxsize=1024)(self._rigid_uncached)

    def residual(self, faults: Faults) -> Array:
        """(K, n): logged less explained."""
        setting = _Setting(faults, self._model.n)
        gain = setting.gain / self._model.drives.torque_scale
        explained = gain * self._needed(faults, setting) + self._model.drives.offset
        return np.asarray(setting.polarity * self._delayed(setting.delay, 0) - explained)

    def slope(self, faults: Faults, suspect: Suspect) -> Array:
        """(K, n, p): how much of the residual a unit more of each of the suspect's parameters explains."""
        setting = _Setting(faults, self._model.n)
        gain = (setting.gain / self._model.drives.torque_scale)[:, None]
        own = np.zeros((self._model.n, 1))
        own[list(suspect.joints)] = 1.0
        if suspect.columns is not None:
            return np.asarray(gain * suspect.columns)
        if suspect.basis is not None:
            return np.asarray(gain * _combined(self._rigid(setting.frame, suspect.link), suspect.basis))
        if suspect.cause == "torque_scale":
            return np.asarray(own * gain * self._needed(faults, setting)[..., None])
        if suspect.cause in ("delay", "timing"):
            return np.asarray(own * -(setting.polarity * self._delayed(setting.delay, 1))[..., None])
        if suspect.cause == "zero":
            nudged = self.residual({**faults, suspect: faults[suspect] + _NUDGE})
            return np.asarray((self.residual(faults) - nudged)[..., None] / _NUDGE)
        return np.empty((*self._evidence.valid.shape, 0))

    def _needed(self, faults: Faults, setting: "_Setting") -> Array:
        needed = self._rigid(setting.frame, None) + self._evidence.friction
        for suspect, values in faults.items():
            if suspect.columns is not None:
                needed += _combined(suspect.columns, values)
            elif suspect.basis is not None:
                needed += _combined(self._rigid(setting.frame, suspect.link), suspect.basis @ values)
        return needed

    def _delayed(self, delay: Array, derivative: int) -> Array:
        each = self._logged(delay.clip(LAGS[0], LAGS[-1]), derivative)
        return np.asarray(np.diagonal(each, axis1=1, axis2=2))

    def _rigid_uncached(self, frame: tuple[tuple[float, ...], ...], link: str | None) -> Array:
        """The model's rigid-body torque (K, n), or that of a unit of each parameter of a link (K, n, 10)."""
        sign, zero = map(np.array, frame)
        q, qd, qdd = self._states
        states, shape = (sign * (q - zero), sign * qd, sign * qdd), self._evidence.q.shape
        if link is None:
            return np.asarray(sign * mean(self._model.inverse_dynamics(*states).reshape(shape)))
        return np.asarray(sign[:, None] * mean(regressor(self._model, *states, [link]).reshape(*shape, 10)))


def _combined(columns: Array, values: Array) -> Array:
    """`columns @ values` as one product, and not one for each window."""
    return np.asarray(columns.reshape(-1, len(values)) @ values).reshape(
        *columns.shape[:2], *values.shape[1:]
    )


class _Setting:
    """The part of a set of faults that is not simply an added torque, as (n,) arrays."""

    def __init__(self, faults: Faults, n: int) -> None:
        self.polarity, self.gain, self.delay = np.ones(n), np.ones(n), np.zeros(n)
        sign, zero = np.ones(n), np.zeros(n)
        for suspect, values in faults.items():
            joints = list(suspect.joints)
            if suspect.cause == "sign":
                if suspect.form != "effort":
                    sign[joints] = -1.0
                if suspect.form != "joint":
                    self.polarity[joints] = -1.0
            elif suspect.cause == "zero":
                zero[joints] = values
            elif suspect.cause == "torque_scale":
                self.gain[joints] *= np.exp(values.clip(-5, 5))
            elif suspect.cause in ("delay", "timing"):
                self.delay[joints] += values
        self.frame = tuple(sign.tolist()), tuple(zero.tolist())
