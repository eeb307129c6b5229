"""Recorded runs as the rows of a regression: short averages, in the drives' own coordinates.

Efforts and every model term are averaged over the same windows, so the averaging biases nothing. It
thins the rows to those that carry news, and takes more of the noise out of the accelerations.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.regressor import regressor
from armbridge_controllers.estimation.balance import WIDTHS, direction, expected_efforts, sliding
from armbridge_controllers.estimation.conditioning import LONGER, Conditioned
from armbridge_controllers.estimation.fitting.holds import Loops
from armbridge_controllers.estimation.statistics import PARTS, rms
from armbridge_urdf.edit import with_point_mass
from armbridge_urdf.errors import InputError

_MOST_WINDOWS, _FEWEST_WINDOWS = 3000, 15
_MOST_ENTRIES = 2e7  # of the regressor, which bounds the memory used
_LEAST_SHARE_EACH_WAY = 0.03  # of its moving windows, for a drive to count as reversing
_LEAST_TRAVEL = {"rad": 0.02, "m": 0.002}  # for a drive to count as moving
# The time of a reversal is known to about this share of the filter's period.
_BLUR = 0.06


@dataclass(frozen=True, eq=False)
class Run:
    """One log. In it the arm carries `mass` kg more than the model, at the origin of `link`."""

    signals: Conditioned
    link: str
    mass: float = 0.0

    def expected(self, model: Model) -> Array:
        """(M, n): the efforts that the model expects in this run."""
        return expected_efforts(self.loaded(model), self.signals)

    def loaded(self, model: Model) -> Model:
        """The model as it should be for this run."""
        if not self.mass:
            return model
        description = with_point_mass(model.description, self.link, self.mass, (0.0, 0.0, 0.0))
        return Model(description, model.drives, tool=model.tool)

    def added_torques(self, model: Model) -> Array:
        """(M, n): what that mass alone needs."""
        states = self.signals.q, self.signals.qd, self.signals.qdd
        if not self.mass:
            return np.zeros_like(states[0])
        return self.loaded(model).inverse_dynamics(*states) - model.inverse_dynamics(*states)


class Samples:
    """K windows. Arrays are (K, n), and per drive unless their name says joint.

    `payload` is the link that stands for a carried load, and `rigid` (K, n, 10 B) the inertial regressor.
    For each of `widths` (W, n), `slides` (W, K, n, 3) holds the balance's `sliding`, filtered. Widths under
    `resolution` (n,) look alike. `fold` (K,) cuts the windows into PARTS equal stretches, and `first_rows`
    gives where each begins, as (run, row).
    """

    def __init__(self, model: Model, runs: Sequence[Run], loops: Loops) -> None:
        self.model, self.runs, self.payload = model, runs, runs[0].link
        self.loops = loops
        coupling = model.drives.coupling
        self._involved = (coupling != 0).T.astype(float)
        self._to_drives = np.linalg.inv(coupling).astype(np.float64)
        self._windows = self._choose_windows()

        self.usable: Mask = self._mean(lambda s: self._any(~scored(s), self._to_drives)) == 0
        self.still: Mask = self._mean(lambda s: ~self._any(~s.still, self._involved)) > 0
        self.moving: Mask = self.usable & ~self.still
        self.joint_position, self.joint_speed = self._mean(lambda s: s.q), self._mean(lambda s: s.qd)
        self.moves = self._moving_drives()
        self.moving &= self.moves
        self.still |= ~self.moves

        self.speed = self.joint_speed @ coupling.T
        ways = [np.sum(sign * self.speed > 0, axis=0, where=self.moving) for sign in (1, -1)]
        self.reverses: Mask = np.minimum(*ways) > _LEAST_SHARE_EACH_WAY * self.moving.sum(axis=0)
        self.joint_acceleration = self._mean(lambda s: s.qdd)
        self.acceleration = self.joint_acceleration @ coupling.T
        self.rigid = np.concatenate([self._rigid(*each) for each in zip(runs, self._windows, strict=True)])
        added = [run.added_torques(model) for run in runs]
        self.known = (self._averaged(added) - model.drives.counterbalance) @ self._to_drives

        self.widths = WIDTHS[:, None] * self.rms(self.speed, self.moving)
        self.resolution = _BLUR * self.rms(self.acceleration) / max(run.signals.cutoff for run in runs)
        self.slides = np.stack([self._filtered(sliding, coupling, widths) for widths in self.widths])
        self.fold: Indices = np.arange(len(self.speed)) * PARTS // len(self.speed)
        starts = [(run, row) for run, windows in enumerate(self._windows) for row in windows[:, 0].tolist()]
        self.first_rows = [starts[k] for k in np.searchsorted(self.fold, range(PARTS))]

    def effort(self, lag: float = 0.0) -> Array:
        """What the drives reported `lag` seconds later; 0 where it is not usable."""
        parts = []
        for run, windows in zip(self.runs, self._windows, strict=True):
            effort, last = np.nan_to_num(run.signals.effort), len(run.signals.t) - 1
            whole, part = divmod(lag * run.signals.rate, 1)
            early, late = (effort[np.clip(windows + int(whole) + k, 0, last)].mean(axis=1) for k in (0, 1))
            parts.append(early + part * (late - early))
        return np.asarray(np.concatenate(parts) @ self._to_drives * self.usable)

    def direction(self, rows: Array, widths: Array) -> Array:
        """(K, len(rows)): the balance's `direction`, filtered."""
        return self._filtered(direction, rows, widths)

    def rms(self, values: Array, where: Mask | None = None) -> Array:
        """(n,), over the usable windows unless told; 0 if there are none."""
        return rms(values, self.usable if where is None else where)

    @staticmethod
    def _any(mask: Mask, weights: Array) -> Mask:
        """For each column of `weights`, whether any joint that it weighs is marked."""
        return np.asarray(mask @ (np.abs(weights) > 1e-12))

    def _filtered(self, sharp: Callable[..., Array], rows: Array, widths: Array) -> Array:
        return self._mean(lambda s: s.smooth(sharp(rows, s.qd, s.qdd, widths, s.still, 1 / s.rate)))

    def _mean(self, signal: Callable[[Conditioned], Array | Mask]) -> Array:
        return self._averaged([signal(run.signals) for run in self.runs])

    def _averaged(self, signals: Sequence[Array | Mask]) -> Array:
        pairs = zip(signals, self._windows, strict=True)
        return np.concatenate([values[windows].mean(axis=1) for values, windows in pairs])

    def _choose_windows(self) -> list[Indices]:
        """For each run, (windows, rows): two windows to a period of its cut-off, thinned if too many."""
        found = []
        for run in self.runs:
            signals = run.signals
            length = max(1, round(signals.rate / signals.cutoff / 2))
            rows = np.arange(len(signals.t) // length * length).reshape(-1, length)
            found.append(rows[np.any(np.all(scored(signals)[rows], axis=1), axis=1)])
        count, entries = sum(map(len, found)), 10 * len(self.model.description.moving) * self.model.n
        if not any(np.isfinite(run.signals.effort).any() for run in self.runs):
            raise InputError(
                "no joint has an effort to fit; log `<joint>.effort`, or name its column with --map. "
                "If the servos measure none, `compare` can still check their motion"
            )
        if count < _FEWEST_WINDOWS:
            seconds = sum(scored(run.signals).any(axis=1).sum() / run.signals.rate for run in self.runs)
            raise InputError(
                f"{seconds:.2g} s of it has the motors on and an effort that changes, so it cannot show "
                f"inertia or friction.\n{LONGER}"
            )
        stride = ceil(count / min(_MOST_WINDOWS, _MOST_ENTRIES / entries))
        return [rows[::stride] for rows in found]

    def _moving_drives(self) -> Mask:
        position = self.joint_position @ self.model.drives.coupling.T
        travel = np.max(position, axis=0, where=self.moving, initial=-np.inf)
        travel -= np.min(position, axis=0, where=self.moving, initial=np.inf)
        least = [_LEAST_TRAVEL[joint.unit] for joint in self.model.description.independent]
        noise = np.max([run.signals.noise for run in self.runs], axis=0)
        moves: Mask = travel > np.maximum(least, 10 * noise)
        if not moves.any():
            raise InputError(
                "no joint that has an effort moves, so the log cannot show inertia or friction, nor tell "
                "mass from an offset; record 20 s of `run --motion excite`"
            )
        return moves

    def _rigid(self, run: Run, windows: Indices) -> Array:
        signals = run.signals
        total = sum(regressor(self.model, signals.q[k], signals.qd[k], signals.qdd[k]) for k in windows.T)
        return np.asarray(self._to_drives.T @ total / windows.shape[1])


def scored(signals: Conditioned) -> Mask:
    """The usable samples, less those of a joint whose effort is 0 throughout: it has no sensor."""
    return np.asarray(signals.usable & (np.nan_to_num(signals.effort) != 0).any(axis=0))
