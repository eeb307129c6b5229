"""Where an arm's solids are, how far apart, and how the joints change that.

Balls and boxes that cover the solids, then their pieces, settle most pairs. They are exact for a sphere
against a sphere, capsule or box. Other pieces that come close are measured by `separation`.
"""

from math import copysign, cos, inf, sin, sqrt

import numpy as np

from armbridge_controllers.arrays import Array, Indices
from armbridge_controllers.dynamics.kernels.access import joint_count
from armbridge_controllers.dynamics.kernels.algebra import add_scaled, cross, dot, scaled, subtract, times
from armbridge_controllers.dynamics.kernels.compiling import TABLE
from armbridge_controllers.dynamics.kernels.lanes import (
    WIDTH,
    Lanes,
    Pointer,
    get_lane,
    if_less,
    magnitude,
    spread,
    square_root,
    stack,
    with_lane,
)
from armbridge_controllers.dynamics.table import LEADER, MULTIPLIER, PARENT, ROTATION, SHIFT, SLIDES
from armbridge_controllers.kinematics.compiling import (
    INDEX_TABLE,
    MATRIX,
    VECTOR,
    cell,
    inline,
    kernel,
    subroutine,
)
from armbridge_controllers.planning.kernels.convex import separation
from armbridge_controllers.planning.kernels.tables import (
    BALLS,
    BODY,
    BOUND,
    BOX,
    END,
    FIRST,
    HALF,
    IDENTITY,
    KIND,
    LEVERS,
    ONE,
    OTHER,
    POSE,
    ROUNDING,
    SWEPT,
    TABLES,
    Tables,
    Vector,
    composed,
    moved,
    pose_at,
    relative,
    seen_from,
    vector_at,
)
from armbridge_controllers.planning.kernels.vectors import load, smallest, store


@inline
def place_fixed(solids: Array, frames: Pointer) -> None:
    """`frames` has room for the world pose of each solid, and then of each body."""
    for solid in range(len(solids)):
        frames[solid] = pose_at(solids, solid, POSE)


@subroutine
def place(bodies: Array, solids: Array, q: Pointer, frames: Pointer) -> None:
    """Sets the frames of all that moves."""
    first = len(solids)
    for body in range(len(bodies)):
        angle = cell(bodies, body, MULTIPLIER) * q[int(cell(bodies, body, LEADER))] + cell(
            bodies, body, SHIFT
        )
        parent = int(cell(bodies, body, PARENT))
        (x, y, z), origin = composed(
            IDENTITY if parent < 0 else frames[first + parent], pose_at(bodies, body, ROTATION)
        )
        if cell(bodies, body, SLIDES):
            origin = add_scaled(origin, angle, (x[2], y[2], z[2]))
        else:
            s, c = sin(angle), cos(angle)
            x = c * x[0] + s * x[1], c * x[1] - s * x[0], x[2]
            y = c * y[0] + s * y[1], c * y[1] - s * y[0], y[2]
            z = c * z[0] + s * z[1], c * z[1] - s * z[0], z[2]
        frames[first + body] = (x, y, z), origin
    for solid in range(len(solids)):
        if cell(solids, solid, BODY) < 0:
            break
        frames[solid] = composed(frames[first + int(cell(solids, solid, BODY))], pose_at(solids, solid, POSE))


@inline
def _to_box(point: Vector, half: Vector) -> float:
    """The signed distance to a box about the origin."""
    x, y, z = abs(point[0]) - half[0], abs(point[1]) - half[1], abs(point[2]) - half[2]
    inside = min(max(x, y, z), 0.0)
    x, y, z = max(x, 0.0), max(y, 0.0), max(z, 0.0)
    return sqrt(x * x + y * y + z * z) + inside


@inline
def _from_box(point: Vector, half: Vector) -> Vector:
    """The gradient of `_to_box`."""
    x, y, z = abs(point[0]) - half[0], abs(point[1]) - half[1], abs(point[2]) - half[2]
    if max(x, y, z) > 1e-12:
        x, y, z = max(x, 0.0), max(y, 0.0), max(z, 0.0)
    else:
        x, y, z = IDENTITY[0][0 if x >= max(y, z) else 1 if y >= z else 2]
    way = copysign(x, point[0]), copysign(y, point[1]), copysign(z, point[2])
    return scaled(1 / sqrt(dot(way, way)), way)


@inline
def cover_gap(tables: Tables, frames: Pointer, pair: int) -> float:
    """A lower bound on a pair's distance: from the ball round one solid to the box round the other."""
    one, other = int(cell(tables.pairs, pair, ONE)), int(cell(tables.pairs, pair, OTHER))
    centre = seen_from(frames[other], frames[one][1])
    return _to_box(centre, vector_at(tables.solids, other, HALF)) - cell(tables.solids, one, BOUND)


@inline
def _lanes_to_box(points: Lanes, half: Vector) -> Lanes:
    """`_to_box` for several points."""
    x, y, z = magnitude(points[0]) - half[0], magnitude(points[1]) - half[1], magnitude(points[2]) - half[2]
    most = if_less(x, y, y, x)
    most = if_less(most, z, z, most)
    x, y, z = if_less(x, 0.0, 0.0, x), if_less(y, 0.0, 0.0, y), if_less(z, 0.0, 0.0, z)
    return if_less(most, 0.0, most, square_root(x * x + y * y + z * z))


@inline
def _lanes_at(table: Array, at: int) -> Lanes:
    zero = spread(0.0)
    return load(zero, table, at), load(zero, table, at + WIDTH), load(zero, table, at + 2 * WIDTH)


@inline
def sweep_size(tables: Tables) -> int:
    """Enough for what `sweep` gives."""
    return (len(tables.solids) - (len(tables.fixed) - 1) * WIDTH) * len(tables.fixed) * WIDTH


@subroutine
def sweep(solids: Array, fixed: Array, frames: Pointer, gaps: Pointer) -> None:
    """`cover_gap` from each solid that moves to each that does not, which is most pairs, many at once."""
    zero = spread(0.0)
    for block in range(len(fixed)):
        at = block * fixed.shape[1]
        rotation = _lanes_at(fixed, at), _lanes_at(fixed, at + 3 * WIDTH), _lanes_at(fixed, at + 6 * WIDTH)
        frame, half = (rotation, _lanes_at(fixed, at + 9 * WIDTH)), _lanes_at(fixed, at + HALF * WIDTH)
        for solid in range(len(solids)):
            if cell(solids, solid, BODY) < 0:
                break
            x, y, z = frames[solid][1]
            gap = _lanes_to_box(seen_from(frame, (zero + x, zero + y, zero + z)), half) - cell(
                solids, solid, BOUND
            )
            store(gap, gaps, (solid * len(fixed) + block) * WIDTH)


@inline
def swept_gap(tables: Tables, frames: Pointer, gaps: Pointer, pair: int) -> float:
    """`cover_gap`, after a `sweep`."""
    at = int(cell(tables.pairs, pair, SWEPT))
    gap: float = cover_gap(tables, frames, pair) if at < 0 else gaps[at]
    return gap


@subroutine
def _closest(
    solids: Array,
    pieces: Array,
    balls: Array,
    vertices: Array,
    graph: Indices,
    frames: Pointer,
    one: int,
    other: int,
    horizon: float,
    depth: bool,
) -> tuple[float, Vector, Vector]:
    pose, zero = relative(frames[other], frames[one]), spread(0.0)
    least, nearest, spot, way = inf, -1, pose[1], pose[1]
    row, first, end = (
        int(cell(solids, one, BALLS)),
        int(cell(solids, one, FIRST)),
        int(cell(solids, one, END)),
    )
    others = int(cell(solids, other, FIRST)), int(cell(solids, other, END))
    for block in range(first, end, WIDTH):
        at = (row * WIDTH + block - first) * 4
        centres, bounds = moved(pose, _lanes_at(balls, at)), load(zero, balls, at + 3 * WIDTH)
        gap = smallest(_lanes_to_box(centres, vector_at(solids, other, HALF)) - bounds)
        for b in range(others[0], others[1] if gap < min(least, horizon) else 0):
            frame, half = pose_at(pieces, b, POSE), vector_at(pieces, b, HALF)
            spots = seen_from(frame, centres)
            gaps = _lanes_to_box(spots, half) - bounds - cell(pieces, b, ROUNDING)
            gap = smallest(gaps)
            while gap < min(least, horizon):
                lane = 0
                while get_lane(gaps, lane) != gap:
                    lane += 1
                a, point = (
                    block + lane,
                    (get_lane(spots[0], lane), get_lane(spots[1], lane), get_lane(spots[2], lane)),
                )
                if cell(pieces, a, BOUND) == cell(pieces, a, ROUNDING) and cell(pieces, b, KIND) == BOX:
                    least, nearest, spot, way = gap, b, point, (0.0, 0.0, 0.0)
                    break
                rounding = cell(pieces, a, ROUNDING) + cell(pieces, b, ROUNDING)
                placed = relative(frame, composed(pose, pose_at(pieces, a, POSE)))
                guess, far = _from_box(point, half), min(least, horizon) + rounding
                gap, point, normal = separation(pieces, vertices, graph, a, b, placed, guess, far, depth)
                if gap - rounding < least:
                    least, nearest, spot, way = gap - rounding, b, point, normal
                gaps = with_lane(gaps, inf, lane)
                gap = smallest(gaps)
            least = min(least, gap)
        least = min(least, gap)
    if least >= horizon or not depth:
        return least, spot, way
    frame = composed(frames[other], pose_at(pieces, nearest, POSE))
    way = way if dot(way, way) else _from_box(spot, vector_at(pieces, nearest, HALF))
    return least, moved(frame, spot), times(frame[0], way)


@inline
def closest(
    tables: Tables, frames: Pointer, pair: int, horizon: float, depth: bool
) -> tuple[float, Vector, Vector]:
    """As `separation`, for the nearest pieces of a pair of solids, and in the world's frame.

    The point and the normal are given only inside the horizon, and with `depth`.
    """
    one, other = int(cell(tables.pairs, pair, ONE)), int(cell(tables.pairs, pair, OTHER))
    solids, pieces, balls, vertices = tables.solids, tables.pieces, tables.balls, tables.vertices
    return _closest(solids, pieces, balls, vertices, tables.graph, frames, one, other, horizon, depth)


@subroutine
def differentiate(
    tables: Tables, frames: Pointer, pair: int, point: Vector, normal: Vector, out: Pointer
) -> None:
    """Sets `out` (n,) to the gradient of a pair's distance, from what `closest` gave."""
    bodies, n = tables.bodies, joint_count(tables.bodies)
    for j in range(n):
        out[j] = 0.0
    for body in range(len(bodies)):
        (x, y, z), origin = frames[len(tables.solids) + body]
        axis = x[2], y[2], z[2]
        velocity = axis if cell(bodies, body, SLIDES) else cross(axis, subtract(point, origin))
        share = cell(tables.pairs, pair, LEVERS + n + body) * cell(bodies, body, MULTIPLIER)
        out[int(cell(bodies, body, LEADER))] += share * dot(velocity, normal)


@kernel(TABLES, MATRIX, INDEX_TABLE, VECTOR, TABLE, TABLE)
def distances(
    tables: Tables, poses: Array, pairs: Indices, horizons: Array, out: Array, slopes: Array
) -> bool:
    """Sets `out` (N, K) for poses (N, n), up to the horizon (P,) of each pair. False if a pose is not finite.

    `pairs` is (N, K), or (1, K) for the same at every pose. If K is 1, `slopes` (N, n) takes the gradients;
    one with no rows asks for none.
    """
    bodies, n = tables.bodies, joint_count(tables.bodies)
    frames, q = stack(IDENTITY, len(tables.solids) + len(bodies)), stack(0.0, n)
    gradient, gaps, single = stack(0.0, n), stack(0.0, sweep_size(tables)), pairs.shape[1] == 1
    place_fixed(tables.solids, frames)
    for row in range(len(poses)):
        for j in range(n):
            q[j] = cell(poses, row, j)
            if not abs(q[j]) < 1e100:
                return False
        place(bodies, tables.solids, q, frames)
        if not single:
            sweep(tables.solids, tables.fixed, frames, gaps)
        for column in range(pairs.shape[1]):
            pair = pairs[np.uint64(min(row, len(pairs) - 1)), np.uint64(column)]
            gap = horizon = horizons[np.uint64(pair)]
            if single or swept_gap(tables, frames, gaps, pair) < horizon:
                gap, point, normal = closest(tables, frames, pair, horizon, True)
                if len(slopes):
                    differentiate(tables, frames, pair, point, normal, gradient)
                    for j in range(n):
                        slopes[row, j] = gradient[j]
            out[np.uint64(row), np.uint64(column)] = min(gap, horizon)
    return True
