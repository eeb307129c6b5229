"""How sure an estimate is, when most of what a fit leaves is the model's own error and not noise."""

import numpy as np

from armbridge_controllers.arrays import Array, Mask

# The consecutive parts that a log is cut into, to see how an estimate varies along it.
PARTS = 5

# The median of the absolute value of a standard normal variable.
_NORMAL_MEDIAN = 0.6745


def jackknife(estimates: Array) -> Array:
    """(p, p): the covariance of an estimate, from its values (G, p) with each part of the log left out.

    A model's error changes slowly, so it averages out no better within a part than it does between them.
    See Künsch, The jackknife and the bootstrap for general stationary observations (1989).
    """
    shifts = estimates - estimates.mean(axis=0)
    return np.asarray(shifts.T @ shifts * (1 - 1 / len(estimates)))


def rms(values: Array, weights: Array | Mask) -> Array:
    """(n,): the weighted RMS down each column, and 0 for one with no weight."""
    return np.asarray(np.sqrt(np.sum(weights * values**2, axis=0) / (weights.sum(axis=0) + 1e-300)))


def robust_deviation(errors: Array) -> float:
    """The standard deviation of errors about 0, unmoved by a minority of wild ones."""
    return float(np.median(np.abs(errors)) / _NORMAL_MEDIAN)
