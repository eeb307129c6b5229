"""Running totals of the differences, so that a log or a run of any length takes the same memory."""

from dataclasses import dataclass

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import InputError

# A position is scored against one that was predicted a horizon before, in steps of this many seconds.
STEP, LONGEST_HORIZON = 1e-3, 10.0


def check_horizon(horizon: float) -> None:
    if not STEP <= horizon <= LONGEST_HORIZON:
        raise InputError(f"the horizon is {horizon:g} s; give one from {STEP:g} to {LONGEST_HORIZON:g} s")


class Tally:
    """The RMS and the peak of each column of all the rows added. NaN is skipped; no values give NaN."""

    def __init__(self, joints: int) -> None:
        self._squares, self._count = np.zeros((2, joints))
        self.peak = np.full(joints, np.nan)

    def add(self, values: Array) -> None:
        if len(values):
            known = np.isfinite(values)
            self._squares += (np.where(known, values, 0.0) ** 2).sum(axis=0)
            self._count += known.sum(axis=0)
            self.peak = np.fmax(self.peak, np.fmax.reduce(np.abs(values), axis=0))

    @property
    def rms(self) -> Array:
        return np.asarray(np.sqrt(self._squares / np.where(self._count > 0, self._count, np.nan)))


@dataclass(frozen=True, eq=False)
class Scores:
    """Per joint, (n,), NaN where not scored. The torque residual is the measured effort less the model's;
    the position error is the measured position less that predicted `horizon` seconds before."""

    horizon: float
    torque_rms: Array
    torque_peak: Array
    position_rms: Array
    position_peak: Array

    @classmethod
    def of(cls, horizon: float, torque: Tally, position: Tally) -> "Scores":
        return cls(horizon, torque.rms, torque.peak, position.rms, position.peak)
