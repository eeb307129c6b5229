"""A motion given as a table."""

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Target
from armbridge_urdf.errors import InputError


class SampledMotion:
    """Positions `q` (N, n) at increasing times `t` (N,), joined by cubics that keep the velocities.

    Velocities and accelerations that are not given come from differences, so noisy data must be
    smoothed first. The motion's own time starts at the first row.
    """

    def __init__(self, t: Array, q: Array, qd: Array | None = None, qdd: Array | None = None) -> None:
        self.t, self.q = np.asarray(t, dtype=float) - t[0], np.asarray(q, dtype=float)
        if len(self.t) != len(self.q) or (np.diff(self.t) <= 0).any():
            raise InputError("a motion needs one pose for each time, and times that increase")
        self.qd = self._slope(self.q) if qd is None else np.asarray(qd, dtype=float)
        self.qdd = self._slope(self.qd) if qdd is None else np.asarray(qdd, dtype=float)
        if not all(np.isfinite(each).all() for each in (self.t, self.q, self.qd, self.qdd)):
            raise InputError("a motion must hold only finite values")
        self.duration = float(self.t[-1])

    def _slope(self, values: Array) -> Array:
        return np.asarray(np.gradient(values, self.t, axis=0)) if len(self.t) > 1 else np.zeros_like(values)

    def sample(self, t: float) -> Target:
        if t >= self.duration:
            return Target.at_rest(self.q[-1])
        row = max(int(np.searchsorted(self.t, t, side="right")) - 1, 0)
        span = self.t[row + 1] - self.t[row]
        u = max(t - self.t[row], 0.0) / span
        (q0, q1), (v0, v1), (a0, a1) = (each[row : row + 2] for each in (self.q, self.qd, self.qdd))
        q = q0 + u * u * (3 - 2 * u) * (q1 - q0) + span * u * (1 - u) * ((1 - u) * v0 - u * v1)
        return Target(q, v0 + u * (v1 - v0), a0 + u * (a1 - a0))
