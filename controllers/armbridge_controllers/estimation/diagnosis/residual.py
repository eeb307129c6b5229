"""What the torque balance leaves of the evidence under a set of hypotheses, and how that changes with them.

    residual = polarity logged(t - delay) - gain (sign rigid(sign (q - zero)) + friction + added) - offset

Everything is in the log's own directions and units. `gain` is reported over delivered torque, and like the
offset it belongs to a drive, which a belt or differential may share between joints.
"""

from functools import lru_cache, partial
from typing import NamedTuple
from weakref import proxy

import numpy as np
from scipy.interpolate import CubicSpline

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.regressor import regressor
from armbridge_controllers.estimation.balance import NUDGE, drive_loads, friction
from armbridge_controllers.estimation.diagnosis.evidence import LAGS, Evidence, mean
from armbridge_controllers.estimation.diagnosis.hypothesis import Fitted, Hypothesis
from armbridge_controllers.estimation.diagnosis.mounting import turn_of
from armbridge_urdf.edit import mounted
from armbridge_urdf.frames import rpy_of

# The logarithm of a gain is kept within this, so that a wild step cannot overflow.
_MOST_LOG_GAIN = 5.0


class _Frame(NamedTuple):
    """Each joint's sign and zero, and the roll, pitch and yaw by which the base is turned."""

    sign: tuple[float, ...]
    zero: tuple[float, ...]
    rpy: tuple[float, float, float]


class Residual:
    def __init__(self, model: Model, evidence: Evidence) -> None:
        self._model, self._evidence, drives = model, evidence, model.drives
        self._logged = CubicSpline(LAGS, np.nan_to_num(evidence.torque), axis=1)
        self._states = [each.reshape(-1, model.n) for each in (evidence.q, evidence.qd, evidence.qdd)]
        # By proxy: a cycle would keep all this until the collector next runs, which may be many logs later.
        self._rigid = lru_cache(maxsize=1024)(partial(Residual._rigid_uncached, proxy(self)))
        self._turned = lru_cache(maxsize=64)(partial(Residual._turned_uncached, proxy(self)))
        self._to_drives = np.linalg.inv(drives.coupling)
        columns = evidence.columns(drives)
        self._friction, self._acceleration = friction(drives, columns), mean(evidence.qdd)
        self._per_load = drives.load_friction * columns["coulomb"]
        self._load = drive_loads(drives, mean(evidence.rigid), self._acceleration)

    def at(self, fitted: Fitted) -> Array:
        """(K, n): logged less explained."""
        setting, drives = _Setting(fitted, self._model.n), self._model.drives
        explained = self._needed(fitted, setting) @ self._reporting(setting) + drives.offset @ drives.coupling
        return np.asarray(setting.polarity * self._delayed(setting.delay, 0) - explained)

    def slope(self, fitted: Fitted, hypothesis: Hypothesis) -> Array:
        """(K, n, p): how much of the residual a unit more of each of its parameters explains."""
        setting, drives = _Setting(fitted, self._model.n), self._model.drives
        own = np.zeros(self._model.n)
        own[list(hypothesis.joints)] = 1.0
        if hypothesis.columns is not None:
            return np.asarray(self._reporting(setting).T @ hypothesis.columns)
        if hypothesis.basis is not None:
            torques = self._of_mass(hypothesis, setting, hypothesis.basis)
            torques += drives.coupling.T @ (
                (self._per_load * np.sign(self._load))[..., None] * (self._to_drives.T @ torques)
            )
            return np.asarray(self._reporting(setting).T @ torques)
        if hypothesis.cause == "torque_scale":
            return np.asarray(self._needed(fitted, setting) @ self._reporting(setting, own))[..., None]
        if hypothesis.cause in ("delay", "timing"):
            return np.asarray(-own * setting.polarity * self._delayed(setting.delay, 1))[..., None]
        if not len(values := fitted[hypothesis]):
            return np.empty((*self._evidence.valid.shape, 0))
        nudged = [self.at({**fitted, hypothesis: values + NUDGE * unit}) for unit in np.eye(len(values))]
        return np.asarray((self.at(fitted)[..., None] - np.stack(nudged, axis=-1)) / NUDGE)

    def inertial_columns(self, fitted: Fitted) -> Array:
        """(K, n, 10 B): the torque of a unit of each body's inertial parameters."""
        return self._regressor(_Setting(fitted, self._model.n).frame, None)

    def _reporting(self, setting: "_Setting", own: Array | float = 1.0) -> Array:
        """(n, n): from a row of delivered joint torques to those reported, by the drives that are `own`."""
        drives = self._model.drives
        return np.asarray(self._to_drives * (own * setting.gain / drives.torque_scale) @ drives.coupling)

    def _needed(self, fitted: Fitted, setting: "_Setting") -> Array:
        drives, rigid, added = self._model.drives, self._rigid(setting.frame, None), self._friction
        for hypothesis, values in fitted.items():
            if hypothesis.columns is not None:
                added = added + _combined(hypothesis.columns, values) + hypothesis.constant
            elif hypothesis.basis is not None:
                rigid = rigid + self._of_mass(hypothesis, setting, hypothesis.basis @ values)
        if drives.load_friction.any():
            more_load = np.abs(drive_loads(drives, rigid, self._acceleration)) - np.abs(self._load)
            added = added + self._per_load * more_load @ drives.coupling
        return np.asarray(rigid + added)

    def _of_mass(self, hypothesis: Hypothesis, setting: "_Setting", parameters: Array) -> Array:
        torques = _combined(self._rigid(setting.frame, hypothesis.link), parameters)
        if np.isfinite(hypothesis.start):
            return np.asarray((torques.T * self._evidence.share_after(hypothesis.start)).T)
        return torques

    def _delayed(self, delay: Array, derivative: int) -> Array:
        each = self._logged(delay.clip(LAGS[0], LAGS[-1]), derivative)
        return np.asarray(np.diagonal(each, axis1=1, axis2=2))

    def _rigid_uncached(self, frame: _Frame, link: str | None) -> Array:
        """The model's rigid-body torque (K, n), or that of a unit of each parameter of a link (K, n, 10)."""
        if link is not None:
            return self._regressor(frame, [link])
        torques = self._turned(frame.rpy).inverse_dynamics(*self._states_in(frame))
        return np.asarray(frame.sign * mean(torques.reshape(self._evidence.q.shape)))

    def _regressor(self, frame: _Frame, links: list[str] | None) -> Array:
        columns = regressor(self._turned(frame.rpy), *self._states_in(frame), links)
        return np.asarray(np.array(frame.sign)[:, None] * mean(columns.reshape(*self._evidence.q.shape, -1)))

    def _states_in(self, frame: _Frame) -> tuple[Array, Array, Array]:
        (q, qd, qdd), sign = self._states, np.array(frame.sign)
        return sign * (q - frame.zero), sign * qd, sign * qdd

    def _turned_uncached(self, rpy: tuple[float, float, float]) -> Model:
        model = self._model
        return (
            Model(mounted(model.description, (0, 0, 0), rpy), model.drives, tool=model.tool)
            if any(rpy)
            else model
        )


def _combined(columns: Array, values: Array) -> Array:
    """`columns @ values` as one product, and not one for each window."""
    flat = columns.reshape(-1, len(values)) @ values
    return np.asarray(flat).reshape(*columns.shape[:2], *values.shape[1:])


class _Setting:
    """The part of a set of hypotheses that is not simply an added torque, as (n,) arrays and a frame."""

    def __init__(self, fitted: Fitted, n: int) -> None:
        self.polarity, self.gain, self.delay = np.ones(n), np.ones(n), np.zeros(n)
        sign, zero, rpy = np.ones(n), np.zeros(n), (0.0, 0.0, 0.0)
        for hypothesis, values in fitted.items():
            joints = list(hypothesis.joints)
            if hypothesis.cause == "sign":
                if hypothesis.form != "effort":
                    sign[joints] = -1.0
                if hypothesis.form != "joint":
                    self.polarity[joints] = -1.0
            elif hypothesis.cause == "zero":
                zero[joints] = values
            elif hypothesis.cause == "mounting":
                rpy = rpy_of(turn_of(hypothesis, values))
            elif hypothesis.cause == "torque_scale":
                self.gain[joints] *= np.exp(values.clip(-_MOST_LOG_GAIN, _MOST_LOG_GAIN))
            elif hypothesis.cause in ("delay", "timing"):
                self.delay[joints] += values
        self.frame = _Frame(tuple(sign.tolist()), tuple(zero.tolist()), rpy)
