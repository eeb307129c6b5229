"""How a joint follows its target, when that is all that a log says about its drive.

A position servo obeys `target(t - dead_time) = q + lag qd + compliance tau - shift`, with tau the torque
that the model needs: its stiffness is 1 / compliance and its damping lag / compliance.
"""

from dataclasses import dataclass

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.estimation.conditioning import Conditioned

_DEAD_TIMES = np.arange(0.0, 0.3, 0.002)
_MOST_ROWS = 3000
_FEWEST_ROWS = 30


@dataclass(frozen=True)
class Following:
    """The fit for one joint. `travel`, `sag` and `misfit` are the RMS of the target, of the part due to
    compliance and of what the fit leaves, and `agreement` is the correlation of position with target."""

    dead_time: float
    lag: float
    compliance: float
    shift: float
    travel: float
    sag: float
    misfit: float
    agreement: float


def fit_following(signals: Conditioned, torque: Array, joint: int) -> Following | None:
    """`torque` (M, n) is the model's. None if the joint has too few targets, or they never change."""
    target = signals.target[:, joint]
    rows = np.flatnonzero(signals.sound & np.isfinite(target) & ~signals.stopped[:, joint])
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    earlier = np.interp(signals.t[rows, None] - _DEAD_TIMES, signals.t, target)
    known = np.isfinite(earlier).all(axis=1) & (signals.t[rows] - _DEAD_TIMES[-1] > signals.t[0])
    rows, earlier = rows[known], earlier[known]
    q = signals.q[rows, joint]
    if len(rows) < _FEWEST_ROWS or min(q.std(), earlier[:, 0].std()) <= 5 * signals.noise[joint] + 1e-6:
        return None
    columns = np.column_stack([signals.qd[rows, joint], torque[rows, joint], -np.ones(len(rows))])
    fits = np.linalg.lstsq(columns, earlier - q[:, None], rcond=None)[0]
    misfits = np.std(earlier - q[:, None] - columns @ fits, axis=0)
    # A dead time and a lag look alike, so only a clearly better fit is taken for a dead time.
    clearly = misfits.min() + signals.noise[joint] + 1e-4 * q.std() < 0.7 * misfits[0]
    best = int(np.argmin(misfits)) if clearly else 0
    lag, compliance, shift = fits[:, best].tolist()
    agreement = float(np.corrcoef(q, earlier[:, 0])[0, 1])
    travel = float(earlier[:, 0].std())
    sag = abs(compliance) * float(np.sqrt(np.mean(torque[rows, joint] ** 2)))
    return Following(
        float(_DEAD_TIMES[best]), lag, compliance, shift, travel, sag, float(misfits[best]), agreement
    )
