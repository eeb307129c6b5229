"""A move as a clamped B-spline, whose control points bound it and each of its derivatives."""

from dataclasses import dataclass
from functools import lru_cache
from math import factorial

import numpy as np

from armbridge_controllers.arrays import Array, Indices
from armbridge_controllers.planning.trajectory import Trajectory


@dataclass(frozen=True, eq=False)
class Basis:
    """N pieces of degree p between `breaks` (N + 1,), from u = 0 to 1, on M = N + p control points.

    `terms` (N, 4, p + 1) takes the points from i on to the terms of piece i. `slopes[k]` (M - k, k + 1) takes
    them to control point i of the k-th derivative. `centres` (M,) is the u at which each point acts most.
    `energies[k]` (M, p + 1) is the band of the integral of the squared (k + 1)-th derivative, for k = 0, 1.
    """

    degree: int
    breaks: Array
    terms: Array
    slopes: tuple[Array, ...]
    centres: Array
    energies: Array

    def weights(self, u: Array) -> tuple[Indices, Array]:
        """The piece at each u (R,), and (R, 3, p + 1) from its points to q and its first two derivatives."""
        piece = np.minimum(self.breaks.searchsorted(u, side="right") - 1, len(self.terms) - 1)
        powers = np.zeros((len(u), 3, 4))
        powers[:, 0] = np.vander(u - self.breaks[piece], 4, True)
        powers[:, 1, 1:], powers[:, 2, 2:] = powers[:, 0, :3] * (1, 2, 3), powers[:, 0, :2] * (2, 6)
        return piece, powers @ self.terms[piece]


@lru_cache(maxsize=64)
def basis_of(degree: int, breaks: tuple[float, ...]) -> Basis:
    from scipy.interpolate import BSpline

    edges, count = np.array(breaks), len(breaks) - 1 + degree
    knots = np.pad(edges, degree, mode="edge")
    curves = BSpline(knots, np.eye(count), degree)
    terms = [_band(curves(edges[:-1], k), degree + 1) / factorial(k) for k in range(4)]
    slopes, matrix = [np.ones((count, 1))], np.eye(count)
    for k in range(1, degree + 1):
        spans = knots[degree + 1 : count + degree + 1 - k] - knots[k:count]
        matrix = np.diff(matrix, axis=0) * (degree + 1 - k) / spans[:, None]
        slopes.append(_band(matrix, k + 1))
    nodes, shares = np.polynomial.legendre.leggauss(3)
    u = (edges[:-1, None] + np.outer(np.diff(edges), nodes + 1) / 2).ravel()
    shares = np.outer(np.diff(edges), shares / 2).ravel()
    energies = [_band(curves(u, k).T * shares @ curves(u, k), degree + 1) for k in (1, 2)]
    centres = np.convolve(knots[1:-1], np.ones(degree) / degree, "valid")
    return Basis(degree, edges, np.stack(terms, axis=1), tuple(slopes), centres, np.array(energies))


@dataclass(frozen=True, eq=False)
class Spline:
    """`points` (M, n), run through in `duration` seconds. The last p are the same, so it ends at rest."""

    basis: Basis
    points: Array
    duration: float

    @property
    def shape(self) -> Trajectory:
        """The move as if it took one second."""
        basis, count = self.basis, len(self.basis.terms)
        terms = np.zeros((count + 1, 4, self.points.shape[1]))
        # Differences keep a joint that stands still exactly so.
        window = (
            self.points[np.arange(count)[:, None] + np.arange(basis.degree + 1)] - self.points[:count, None]
        )
        terms[:-1] = basis.terms @ window
        terms[:-1, 0] += self.points[:count]
        terms[-1, 0] = self.points[-1]
        return Trajectory(basis.breaks, terms)


def _band(matrix: Array, width: int) -> Array:
    """Row i from its column i on."""
    rows = np.arange(len(matrix))[:, None]
    return np.asarray(np.hstack([matrix, np.zeros((len(matrix), width))])[rows, rows + np.arange(width)])
