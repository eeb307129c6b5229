"""The kernel of inverse kinematics: Levenberg-Marquardt within the joint limits, from several seeds at once.

The damping is proportional to the squared error (Chan and Lawrence, 1988), so the last steps are Newton's.
Once a seed is close, it is also drawn towards `near`, along the motions that leave the tool where it is:

    dq = r + J' (J J' + damping I)^-1 (error - J r),    r = (near - q) / 2

Each of the `Lanes` works on a seed of its own, and takes the next when it is done.
"""

from math import inf, pi, sqrt

from numba import types

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.kernels.access import matrix_at, vector_at
from armbridge_controllers.dynamics.kernels.algebra import (
    add,
    add_cross,
    add_scaled,
    cross,
    dot,
    product,
    scaled,
    sine_cosine,
    solve,
    subtract,
    times,
)
from armbridge_controllers.dynamics.kernels.compiling import TABLE
from armbridge_controllers.dynamics.kernels.lanes import (
    WIDTH,
    Lanes,
    Pointer,
    get_lane,
    if_less,
    magnitude,
    nearest,
    spread,
    square_root,
    stack,
    with_lane,
)
from armbridge_controllers.dynamics.table import LEADER, MULTIPLIER, ROTATION, SHIFT, SLIDES, TRANSLATION
from armbridge_controllers.kinematics.compiling import MATRIX, VECTOR, cell, kernel, subroutine

METRES_A_RADIAN = 0.25  # what an angle's error counts for beside a position's
EXACT = 1e-9  # m

# Rows of `joints`. WRAPS is 1 for a joint whose whole turns change nothing, and USED for one that
# moves the tool.
LOWER, UPPER, WRAPS, USED = range(4)
# Columns of a result, counted from the end: its error in m, the position's part of that, and its
# distance from `near`.
ERROR, MISS, DISTANCE = -3, -2, -1

_CLOSE = 0.05  # m of error within which a seed is drawn towards `near`
_SETTLED = 1e-3  # rad or m that a step may still take
_MOST_GAIN = 1.5  # rad or m by which the pulls are taken to bring a solution nearer
_LAST_STEPS = 6  # after the pulls
_LONGEST_STEP = 0.8  # rad or m
_FIRST_DAMPING = 0.1


@subroutine
def _linearise(
    chain: Array, target: Array, q: Pointer, n: int, error: Pointer, jacobian: Pointer
) -> tuple[Lanes, Lanes]:
    """Sets the error (6,) and the Jacobian (n, 6). Returns the squared errors of position and of angle."""
    zero, weight = spread(0.0), METRES_A_RADIAN if len(target) > 3 else 0.0
    rotation, origin = matrix_at(chain, 0, ROTATION), vector_at(chain, 0, TRANSLATION)
    for k in range(6 * n):
        jacobian[k] = zero
    # Each column is first the motion of the point at the world's origin.
    for row in range(len(chain) - 1):
        j, ratio, (x, y, z) = int(cell(chain, row, LEADER)), cell(chain, row, MULTIPLIER), rotation
        angle, axis = ratio * q[j] + cell(chain, row, SHIFT), (x[2], y[2], z[2])
        if cell(chain, row, SLIDES):
            linear, angular, origin = axis, (zero, zero, zero), add_scaled(origin, angle, axis)
        else:
            linear, angular, (s, c) = cross(origin, axis), axis, sine_cosine(angle)
            x = c * x[0] + s * x[1], c * x[1] - s * x[0], x[2]
            y = c * y[0] + s * y[1], c * y[1] - s * y[0], y[2]
            z = c * z[0] + s * z[1], c * z[1] - s * z[0], z[2]
        for i in range(3):
            jacobian[6 * j + i] += ratio * linear[i]
            jacobian[6 * j + 3 + i] += ratio * angular[i]
        origin = add(origin, times((x, y, z), vector_at(chain, row + 1, TRANSLATION)))
        rotation = product((x, y, z), matrix_at(chain, row + 1, ROTATION))
    for at in range(0, 6 * n, 6):
        angular = jacobian[at + 3], jacobian[at + 4], jacobian[at + 5]
        linear = add_cross((jacobian[at], jacobian[at + 1], jacobian[at + 2]), angular, origin)
        for i in range(3):
            jacobian[at + i], jacobian[at + 3 + i] = linear[i], weight * angular[i]

    offset = subtract((zero + target[0], zero + target[1], zero + target[2]), origin)
    sine, chord = (zero, zero, zero), zero
    for i in range(3 if weight else 0):
        has = rotation[0][i], rotation[1][i], rotation[2][i]
        wanted = zero + target[3 + i], zero + target[6 + i], zero + target[9 + i]
        sine, chord = (
            add_cross(sine, has, wanted),
            chord + 0.5 * dot(subtract(wanted, has), subtract(wanted, has)),
        )
    # For an error of angle a, the chord is (2 sin(a / 2))², and the sine 2 sin(a) along its axis.
    turn = scaled(weight / square_root(magnitude(4.0 - chord) + 1e-12), sine)
    for i in range(3):
        error[i], error[3 + i] = offset[i], turn[i]
    return dot(offset, offset), weight * weight * chord


@subroutine
def _step(
    joints: Array,
    near: Array,
    damping: Lanes,
    pull: Lanes,
    q: Pointer,
    free: Pointer,
    error: Pointer,
    jacobian: Pointer,
) -> Lanes:
    """Moves q, and returns the most that a joint moved. `free` is 0 for a joint that presses on a limit."""
    n, zero = len(near), spread(0.0)
    square, steps = stack(zero, 36), stack(zero, n)
    for j in range(n):
        steps[j] = pull * (near[j] - q[j])
    for i in range(6):
        sums, drift = ((zero, zero, zero), (zero, zero, zero)), zero
        for j in range(n):
            at, part = 6 * j, free[j] * jacobian[6 * j + i]
            linear = add_scaled(sums[0], part, (jacobian[at], jacobian[at + 1], jacobian[at + 2]))
            sums = linear, add_scaled(sums[1], part, (jacobian[at + 3], jacobian[at + 4], jacobian[at + 5]))
            drift += part * steps[j]
        square[6 * i], square[6 * i + 1], square[6 * i + 2] = sums[0]
        square[6 * i + 3], square[6 * i + 4], square[6 * i + 5] = sums[1]
        square[7 * i] += damping
        error[i] -= drift
    solve(square, error, 6, zero)
    longest = zero
    for j in range(n):
        for i in range(6):
            steps[j] += jacobian[6 * j + i] * error[i]
        size = magnitude(free[j] * steps[j])
        longest = if_less(longest, size, size, longest)
    scale = if_less(_LONGEST_STEP, longest, _LONGEST_STEP / longest, 1.0)
    for j in range(n):
        lower, upper = cell(joints, LOWER, j), cell(joints, UPPER, j)
        moved = q[j] + scale * free[j] * steps[j]
        if cell(joints, WRAPS, j):
            middle = (
                min(max(near[j], lower + pi), upper - pi) if upper - lower > 2 * pi else (lower + upper) / 2
            )
            moved -= 2 * pi * nearest((moved - middle) * (0.5 / pi))
        q[j] = if_less(moved, lower, lower, if_less(upper, moved, upper, moved))
        inwards = if_less(lower, moved, if_less(moved, upper, 1.0, 0.0 - steps[j]), steps[j])
        free[j] = if_less(0.0, inwards, 1.0, 0.0)
    return longest


@kernel(MATRIX, MATRIX, VECTOR, VECTOR, MATRIX, types.int64, types.int64, types.float64, TABLE)
def descend(
    chain: Array,
    joints: Array,
    target: Array,
    near: Array,
    seeds: Array,
    steps: int,
    pulls: int,
    to_beat: float,
    out: Array,
) -> bool:
    """Sets a row of `out` (K, n + 3) for each of the `seeds` (K, n). True if any is exact.

    `chain` has the model's rows from the root to the tool's body, and one that places the tool on it.
    `target` is the point (3,), perhaps followed by the rotation (9,). A seed gets `steps`, and `pulls` more
    towards `near`. If `to_beat` is not negative, only a solution nearer than that is wanted, and seeds far
    beyond it are dropped.
    """
    n, zero = len(near), spread(0.0)
    q, free, error, jacobian = stack(zero, n), stack(zero, n), stack(zero, 6), stack(zero, 6 * n)
    owners, taken, pulled = stack(0, WIDTH), stack(0, WIDTH), stack(0, WIDTH)
    before, factor, moved, pull = zero, zero, zero, zero
    for j in range(n):
        q[j] = free[j] = zero
    for lane in range(WIDTH):
        owners[lane] = -1
    started = finished = 0
    found = False
    while finished < len(seeds):
        for lane in range(WIDTH):
            if owners[lane] < 0 and started < len(seeds):
                for j in range(n):
                    value = cell(seeds, started, j) if cell(joints, USED, j) else near[j]
                    value = min(max(value, cell(joints, LOWER, j)), cell(joints, UPPER, j))
                    q[j], free[j] = with_lane(q[j], value, lane), with_lane(free[j], 1.0, lane)
                before, factor = with_lane(before, inf, lane), with_lane(factor, _FIRST_DAMPING, lane)
                moved, pull = with_lane(moved, inf, lane), with_lane(pull, 0.0, lane)
                owners[lane], taken[lane], pulled[lane] = started, 0, 0
                started += 1
        miss, turned = _linearise(chain, target, q, n, error, jacobian)
        size = miss + turned
        # An error that grew asks for more damping, unless it was the pull that made it.
        eased = if_less(_FIRST_DAMPING, 0.8 * factor, 0.8 * factor, _FIRST_DAMPING)
        factor, before = if_less(0.0, pull, factor, if_less(size, before, eased, 4.0 * factor)), size
        distances = zero
        for j in range(n):
            distances += (q[j] - near[j]) * (q[j] - near[j])
        distances = square_root(distances)
        for lane in range(WIDTH):
            if owners[lane] < 0:
                continue
            own, distance = get_lane(size, lane), get_lane(distances, lane)
            if get_lane(pull, lane) and get_lane(moved, lane) < _SETTLED:
                pulled[lane] = pulls
            close = own < _CLOSE * _CLOSE
            beaten = close and 0 <= to_beat < distance - _MOST_GAIN * (1 - pulled[lane] / (pulls + 1)) ** 2
            drawn = close and pulled[lane] < pulls and not beaten
            pull = with_lane(pull, 0.5 if drawn else 0.0, lane)
            pulled[lane] += drawn
            taken[lane] += not drawn
            exact = own < EXACT * EXACT
            if not drawn and (exact or beaten or taken[lane] > steps + (pulled[lane] > 0) * _LAST_STEPS):
                row = out[owners[lane]]
                for j in range(n):
                    row[j] = get_lane(q[j], lane)
                row[ERROR], row[MISS] = sqrt(own) if own < inf else inf, sqrt(get_lane(miss, lane))
                row[DISTANCE], found = distance, found or exact
                to_beat = min(to_beat, distance) if exact else to_beat
                owners[lane], finished = -1, finished + 1
        if finished < len(seeds):
            moved = _step(joints, near, factor * size + 1e-11, pull, q, free, error, jacobian)
    return found
