"""Vectors, rotations and linear systems on `Lanes`. A vector is a 3-tuple, and a matrix three rows."""

from math import factorial, nan, pi

from armbridge_controllers.dynamics.kernels.compiling import inline
from armbridge_controllers.dynamics.kernels.lanes import Lanes, Pointer, if_less, magnitude, nearest, spread

Vector = tuple[Lanes, Lanes, Lanes]
Matrix = tuple[Vector, Vector, Vector]

# Taylor series, highest power first, exact to rounding within a quarter turn of zero.
_SINE = tuple((-1) ** k / factorial(2 * k + 1) for k in reversed(range(11)))
_COSINE = tuple((-1) ** k / factorial(2 * k) for k in reversed(range(11)))
# A short head makes its whole multiples exact; the tail ends with what `math.pi` itself lacks.
_PI_HEAD = 3.140625
_PI_TAIL = (pi - _PI_HEAD) + 1.2246467991473532e-16


@inline
def sine_cosine(x: Lanes) -> tuple[Lanes, Lanes]:
    half_turns = nearest(x * (1 / pi))
    rest = x - half_turns * _PI_HEAD - half_turns * _PI_TAIL
    odd = half_turns - 2.0 * nearest(0.5 * half_turns)
    sine = cosine = spread(0.0)
    for k in range(len(_SINE)):
        sine = sine * (rest * rest) + _SINE[k]
        cosine = cosine * (rest * rest) + _COSINE[k]
    sign = 1.0 - 2.0 * odd * odd
    return sign * rest * sine, sign * cosine


@inline
def add(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline
def subtract(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def add_scaled(a: Vector, k: Lanes, b: Vector) -> Vector:
    """a + k b."""
    return a[0] + k * b[0], a[1] + k * b[1], a[2] + k * b[2]


@inline
def scaled(k: Lanes, a: Vector) -> Vector:
    return k * a[0], k * a[1], k * a[2]


@inline
def add_cross(a: Vector, b: Vector, c: Vector) -> Vector:
    """a + b x c, which fuses into six instructions."""
    return (
        a[0] + b[1] * c[2] - b[2] * c[1],
        a[1] + b[2] * c[0] - b[0] * c[2],
        a[2] + b[0] * c[1] - b[1] * c[0],
    )


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def dot(a: Vector, b: Vector) -> Lanes:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def times(m: Matrix, a: Vector) -> Vector:
    """M a."""
    return dot(m[0], a), dot(m[1], a), dot(m[2], a)


@inline
def transposed_times(m: Matrix, a: Vector) -> Vector:
    """M^T a."""
    return add_scaled(add_scaled(scaled(a[0], m[0]), a[1], m[1]), a[2], m[2])


@inline
def product(a: Matrix, b: Matrix) -> Matrix:
    return transposed_times(b, a[0]), transposed_times(b, a[1]), transposed_times(b, a[2])


@inline
def smallest_pivot(matrix: Pointer, n: int) -> Lanes:
    """The size under which a pivot of this (n, n) matrix is only rounding."""
    trace = spread(0.0)
    for i in range(n):
        trace += magnitude(matrix[i * n + i])
    return 1e-15 * trace


@inline
def solve(matrix: Pointer, x: Pointer, n: int, floor: Lanes) -> None:
    """Turns x into `matrix^-1 x` and spoils the matrix; NaN if a pivot is not above `floor`.

    Inertia matrices are positive definite, so elimination needs no exchange of rows.
    """
    for k in range(n):
        pivot = matrix[k * n + k]
        inverse = matrix[k * n + k] = if_less(floor, magnitude(pivot), 1.0 / pivot, nan)
        for i in range(k + 1, n):
            factor = matrix[i * n + k] * inverse
            x[i] -= factor * x[k]
            for j in range(k + 1, n):
                matrix[i * n + j] -= factor * matrix[k * n + j]
    for k in range(n - 1, -1, -1):
        x[k] *= matrix[k * n + k]
        for i in range(k):
            x[i] -= matrix[i * n + k] * x[k]
