"""The trips that take several ticks to tell. Each `check` gives the joint and what to say of it, or None."""

import numpy as np

from armbridge.config.arm import Arm
from armbridge.logs.ticks import EFFORT, KP, QD, Q
from armbridge_controllers.arrays import Array, Mask

Trip = tuple[int, str] | None

_RESIDUAL_SECONDS = 0.05  # smooths the differenced velocity, and ignores one bad sample
_LONGEST_GAP = 0.5  # s between two ticks whose velocities may still be differenced

_SET_OFF_SECONDS = 0.3  # within which a reversed joint is seen to move, once it floats
_RUNAWAY = {"rad": 0.1, "m": 0.02}  # more than the play in any gearbox
_AT_REST = 0.02  # of the velocity limit
_TORQUE_NOISE = 0.01  # of the effort limit

# The loop lags once this many ticks in a row have each taken this many seconds, and about three periods.
_LAGGING_TICKS, _LAGGING_SECONDS, _LAGGING_PERIODS = 8, 0.012, 2.9
_LEAP = 0.2  # of the effort limit, from one tick to the next


class ResidualTrip:
    """Measured less expected effort is over a joint's `residual`: a collision, or a wrong model."""

    def __init__(self, arm: Arm) -> None:
        self._arm = arm
        self._most = np.array([joint.residual or np.inf for joint in arm.joints])
        self._is_set = bool(np.isfinite(self._most).any())
        self._residual = np.zeros(arm.model.n)
        self._before: tuple[float, Array] | None = None

    def check(self, t: float, reading: Array) -> Trip:
        if not self._is_set:
            return None
        before, self._before = self._before, (t, reading[QD].copy())
        if before is None or not 0 < (dt := t - before[0]) < _LONGEST_GAP:
            self._residual[:] = 0.0
            return None
        expected = self._arm.model.expected_effort(reading[Q], reading[QD], (reading[QD] - before[1]) / dt)
        residual = np.nan_to_num(reading[EFFORT] - expected)
        self._residual += min(dt / _RESIDUAL_SECONDS, 0.5) * (residual - self._residual)
        j = int(np.argmax(np.abs(self._residual) / self._most))
        if abs(self._residual[j]) <= self._most[j]:
            return None
        unit = self._arm.description.independent[j].effort_unit
        return j, (
            f"needs {self._residual[j]:+.3g} {unit} more than the model expects, over its residual bound of "
            f"{self._most[j]:.3g}. That is a collision or a wrong model; run `compare`."
        )


class RunawayTrip:
    """A joint that seemed reversed as its torque ramped in sets off by itself as soon as it floats.

    One that stays still for a moment is cleared, since from then on a hand may be moving it.
    """

    def __init__(self, arm: Arm) -> None:
        self._arm = arm
        self.suspect(None)

    def suspect(self, joint: int | None) -> None:
        self._joint = joint
        self._start: tuple[float, float] | None = None

    def check(self, t: float, reading: Array, torque: Array) -> Trip:
        if (j := self._joint) is None:
            return None
        model, limits, (q, qd) = self._arm.model, self._arm.limits, reading[[Q, QD]]
        since, start = self._start = self._start or (t, float(q[j]))
        push = (torque[j] - model.expected_effort(q, 0 * q, 0 * q)[j]) * np.sign(qd[j])
        is_driven = push > model.drives.coulomb[j] + _TORQUE_NOISE * limits.effort[j]
        if is_driven or (t - since > _SET_OFF_SECONDS and abs(qd[j]) < _AT_REST * limits.velocity[j]):
            self._joint = None
        elif abs(q[j] - start) > _RUNAWAY[unit := self._arm.description.independent[j].unit]:
            return j, (
                f"had to be held back as its torque ramped in, and then ran {abs(q[j] - start):.2g} {unit} "
                "by itself: it seems to push the wrong way. Check its sign in the mirror, then the payload."
            )
        return None


class InstabilityTrip:
    """A bare torque leaps about while the loop lags. It is going unstable, and a wall would come too late."""

    def __init__(self, arm: Arm, takes_torque: Mask) -> None:
        self._arm, self._takes_torque = arm, takes_torque
        self._slow = max(_LAGGING_SECONDS, _LAGGING_PERIODS / arm.rate)
        self._slow_ticks = 0
        self._before: Array | None = None

    def check(self, dt: float, request: Array, asked: Array) -> Trip:
        """`asked` (n,) is the whole torque of `request` (5, n)."""
        self._slow_ticks = self._slow_ticks + 1 if dt > self._slow else 0
        before, self._before = self._before, asked.copy() if self._slow_ticks >= _LAGGING_TICKS else None
        if before is None or self._before is None:
            return None
        leaps = (np.abs(asked - before) > _LEAP * self._arm.limits.effort) & (request[KP] == 0)
        if not (leaps := leaps & self._takes_torque).any():
            return None
        return int(np.argmax(leaps)), (
            f"is going unstable, with the loop running far below its {self._arm.rate:g} Hz. "
            "Check the adapter's latency, the machine's load and how long the controller takes."
        )
