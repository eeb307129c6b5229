"""The quickest timing of a path that must be kept, by reachability (Pham and Pham's TOPP-RA, 2018).

With s along the path, x = (ds/dt)² and u = d²s/dt², each acceleration and torque is `a u + b x + c`. A pass
backwards finds the greatest x from which the arm can still stop, and one forwards speeds up to it.
"""

import numpy as np
from scipy.interpolate import CubicSpline

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.planning.timing import least_stretch, slowed
from armbridge_controllers.planning.trajectory import Trajectory
from armbridge_controllers.trajectories.base import Limits

_PLACES = 150, 1500
_PIECE = 0.004  # s
_PIECES = 60, 3000
_TORQUE_SHARE = 0.97
_NO_LENGTH = 1e-9

# From the control points of a piece of a uniform B-spline to its terms, by degree.
_TERMS = {
    2: np.array([[1, 1, 0], [-2, 2, 0], [1, -2, 1], [0, 0, 0]]) / 2,
    3: np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6,
}


def timed(model: Model, limits: Limits, path: Array) -> Trajectory | None:
    """From rest to rest along poses (N, n) that lie close together. None if the arm is too weak."""
    steps = np.linalg.norm(np.diff(path, axis=0) / limits.velocity, axis=1)
    along = np.append(0.0, steps.cumsum())
    kept = np.append(steps > _NO_LENGTH, True)
    if kept.sum() < 2:
        return Trajectory.at_rest(path[-1])
    curve = CubicSpline(along[kept], path[kept])
    s = np.linspace(0.0, along[-1], np.clip(2 * len(path), *_PLACES))
    speed = np.sqrt(_squared_speeds(model, limits, curve(s), curve(s, 1), curve(s, 2), s[1]))
    spans = 2 * s[1] / (speed[:-1] + speed[1:])
    times = np.append(0.0, spans.cumsum())
    t = np.linspace(0.0, times[-1], np.clip(int(times[-1] / _PIECE), *_PIECES))
    piece = np.minimum(times.searchsorted(t, side="right") - 1, len(spans) - 1)
    since = t - times[piece]
    reached = s[piece] + since * (speed[piece] + since * (np.diff(speed) / spans)[piece] / 2)

    # A moving average of s keeps to the path. It limits jerk, and evens out the steps of the passes.
    rise = float(np.max(limits.acceleration / limits.jerk))
    degree, moves = 3 if rise else 2, []
    for width in {1 + int(min(seconds / t[1], 4 * len(t))) for seconds in (0.0, t[3], t[8], rise, 2 * rise)}:
        eased = np.convolve(np.pad(reached, width - 1, "edge"), np.ones(width) / width, "valid")
        points = np.clip(curve(eased), limits.lower, limits.upper)
        points[0], points[-1] = path[0], path[-1]
        move = _through(points, t[1], degree)
        moves.append(move.stretched(least_stretch(limits, move)))
    return slowed(model, limits, min(moves, key=lambda move: move.duration))


def _squared_speeds(model: Model, limits: Limits, q: Array, slope: Array, bend: Array, step: float) -> Array:
    """x (K,) at even places, for the path's poses and its first two derivatives (K, n)."""
    gravity, drives = model.gravity_torques(q), model.drives
    effort = _TORQUE_SHARE * np.minimum(limits.effort, limits.stall_torque) - drives.coulomb
    effort = np.maximum(effort, 1.01 * np.abs(gravity))
    a = np.hstack([slope, model.inverse_dynamics(q, 0 * q, slope) - gravity])
    b = np.hstack([bend, model.inverse_dynamics(q, slope, bend) - gravity])
    c, most = np.hstack([0 * q, gravity]), np.hstack([limits.acceleration + 0 * q, effort])
    a = np.where(np.abs(a) < _NO_LENGTH, _NO_LENGTH, a)
    # Each row asks that `low + lean * x <= u <= high + lean * x`.
    low, high, lean = -c / a - most / np.abs(a), -c / a + most / np.abs(a), -b / a
    closing = lean[:, :, None] - lean[:, None]
    with np.errstate(divide="ignore"):
        x = np.where(closing > 0, (high[:, None] - low[:, :, None]) / closing, np.inf).min(axis=(1, 2))
        x = np.minimum(x, ((limits.velocity / slope) ** 2).min(axis=1))
    x[0] = x[-1] = 0.0
    growth = 1 + 2 * step * lean
    for k in range(len(x) - 2, 0, -1):
        x[k] = ((x[k + 1] - 2 * step * low[k]) / np.maximum(growth[k], 1e-12)).min(initial=x[k])
    for k in range(len(x) - 2):
        x[k + 1] = max((growth[k] * x[k] + 2 * step * high[k]).min(initial=x[k + 1]), min(x[k] / 4, x[k + 1]))
    return np.asarray(x)


def _through(points: Array, step: float, degree: int) -> Trajectory:
    """The uniform B-spline on these control points, from rest at the first to rest at the last."""
    points = np.pad(points, ((degree - 1, degree - 1), (0, 0)), "edge")
    count = len(points) - degree
    terms = np.zeros((count + 1, 4, points.shape[1]))
    terms[:-1] = _TERMS[degree] @ (
        points[np.arange(count)[:, None] + np.arange(degree + 1)] - points[:count, None]
    )
    terms[:, 0] += points[: count + 1]
    return Trajectory(np.arange(count + 1.0), terms).stretched(step)
