"""What the world does to the arm, from its drives' torques: a momentum observer, and the mass at the tool.

Signs: `M qdd + h + friction = tau + external`, so a hand that pushes a joint towards positive q gives a
positive external torque, and a force F on the tool gives `J^T F`.
"""

from math import copysign, expm1, inf, isnan

import numpy as np
from numpy.typing import ArrayLike

from armbridge_controllers.arrays import Array
from armbridge_controllers.compiled import compiled
from armbridge_controllers.control.asking import calibration
from armbridge_controllers.control.survey import survey
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.table import GRAVITY
from armbridge_urdf.errors import InputError

BANDWIDTH = 25.0  # rad/s: 95 % of a push shows in 0.12 s, and the steps of a measured speed do not
_LONGEST_GAP = 0.5  # s between two samples that are still taken to be one motion
_CREEP = 0.02  # rad/s below which a measured speed does not say which way friction acts
_MODEL_ERROR = 0.02  # of a joint's largest gravity torque: what a good model still misses
_SHARED_ERROR = 0.1  # of the least certain joint's error, so that no one joint decides a mass
_SHORTEST_LEVER = 0.01  # m: a load with less leverage than this on every joint is not seen


class MomentumObserver:
    """De Luca and Mattone's residual (ICRA 2005), which follows the external torques as a first-order lag.

        r = K (p - p(0) - integral of (tau + C^T qd - g - friction + r)),    p = M qd

    As dM/dt = C + C^T, over one tick the change of p less the integral of C^T qd is M (qd' - qd) + C qd dt,
    with M and C taken at the tick's middle. So a tick costs one pass of inverse dynamics, and no matrix.
    M includes the rotors. Nothing says how much of its dry friction acts on a joint at rest, so it keeps the
    estimate that it had while it slid, for as long as that friction could make up the difference.
    `model` may be replaced between two samples, as when the payload changes.
    """

    def __init__(self, model: Model, bandwidth: float = BANDWIDTH) -> None:
        self.model, self._bandwidth = model, bandwidth
        drives = model.drives
        self._delivery, self._offset = calibration(drives)
        self._dry = drives.coulomb + drives.joint_coulomb
        self._before, self._state = np.zeros((2, model.n)), np.zeros((3, model.n))
        self.reset()
        self.update(0.0, *np.zeros((3, model.n)))  # compiles it now, and not with a motor on
        self.reset()

    def reset(self) -> None:
        """Forgets the past. The next sample is taken to be of an arm that does not accelerate."""
        self._t, self._residual = -inf, np.zeros(self.model.n)

    def update(self, t: float, q: Array, qd: Array, effort: Array) -> Array:
        """The external torques (n,), given the `effort` that the drives report for the tick ending at `t`.

        A joint whose effort is NaN has NaN. The result is a new array.
        """
        dt, self._t = t - self._t, t
        goes_on = 0 <= dt < _LONGEST_GAP
        _middle(q, qd, dt if goes_on else -1.0, self._before, self._state)
        q, qd, qdd = self._state
        needed, friction = self.model.inverse_dynamics(q, qd, qdd), self.model.friction_torques(q, qd)
        share = -expm1(-self._bandwidth * dt) if goes_on else 1.0
        return _advance(
            self._delivery, self._offset, self._dry, needed, friction, qd, effort, share, self._residual
        )


@compiled
def _middle(q: Array, qd: Array, dt: float, before: Array, state: Array) -> None:
    """`state` (3, n) gets q, qd and qdd halfway from `before` (2, n). A negative `dt` has nothing before."""
    for j in range(len(q)):
        state[0, j] = q[j] if dt < 0 else (q[j] + before[0, j]) / 2
        state[1, j] = qd[j] if dt < 0 else (qd[j] + before[1, j]) / 2
        state[2, j] = (qd[j] - before[1, j]) / dt if dt > 0 else 0.0
        before[0, j], before[1, j] = q[j], qd[j]


@compiled
def _advance(
    delivery: Array,
    offset: Array,
    dry: Array,
    needed: Array,
    friction: Array,
    qd: Array,
    effort: Array,
    share: float,
    residual: Array,
) -> Array:
    """Moves `residual` by this `share` of the way, and returns it with NaN for what is not measured."""
    external = np.full(len(qd), np.nan)
    for j in range(len(qd)):
        if isnan(effort[j]):
            continue
        sliding = min(abs(qd[j]) / _CREEP, 1.0) ** 2
        change, stiction = needed[j] + sliding * friction[j] - residual[j], (1 - sliding) * dry[j]
        for k in range(len(qd)):
            change -= 0.0 if isnan(effort[k]) else delivery[j, k] * (effort[k] - offset[k])
        if abs(change) <= stiction:
            change = 0.0
        elif share < 1:
            change -= copysign(stiction, change)
        residual[j] += share * change
        external[j] = residual[j]
    return external


def tool_mass(
    model: Model, q: ArrayLike, external: ArrayLike, com: ArrayLike | None = None, link: str | None = None
) -> float:
    """The mass in kg, beyond the model's, whose weight best gives `external`. It is negative for a lack.

    It lies at `com` in the frame of the tool or `link`, or at its origin. `q` and `external` are (n,) or
    (N, n), of an arm that moves slowly; samples from moving each way cancel friction that the model lacks.
    Raises InputError at a pose where a weight would load no joint that measures its torque.
    """
    jacobians = model.jacobian(q, link).reshape(-1, 6, model.n)
    levers = jacobians[:, 2]
    if com is not None:
        x, y, _ = (model.link_pose(q, link).reshape(-1, 4, 4)[:, :3, :3] @ np.asarray(com, dtype=float)).T
        levers = levers + (jacobians[:, 3] * y[:, None] - jacobians[:, 4] * x[:, None])
    torques = np.asarray(external, dtype=float).reshape(levers.shape)
    measured = np.isfinite(torques)
    if not np.sum(levers[measured] ** 2) / len(levers) > _SHORTEST_LEVER**2:
        raise InputError(
            "at this pose a weight at the tool loads no joint that measures its torque; "
            "reach out sideways, and weigh there"
        )
    # Weighted least squares: a joint's torque is as uncertain as its dry friction and the model's error.
    deviation = model.drives.coulomb + model.drives.joint_coulomb + _MODEL_ERROR * survey(model).gravity
    deviation += max(_SHARED_ERROR * deviation.max(), 1e-9)
    levers, torques = (levers / deviation)[measured], (torques / deviation)[measured]
    return float(-(levers @ torques) / (levers @ levers) / GRAVITY)
