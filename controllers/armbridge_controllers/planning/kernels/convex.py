"""The signed distance between two convex cores, by Gilbert, Johnson and Keerthi's method (1988).

What is returned is always the gap along some direction: between two parallel planes that touch the cores.
No such gap exceeds the distance, so neither rounding nor an early end can make bodies seem further apart.
"""

from math import copysign, inf, sqrt

import numpy as np

from armbridge_controllers.arrays import Array, Indices
from armbridge_controllers.dynamics.kernels.algebra import (
    add,
    add_scaled,
    cross,
    dot,
    scaled,
    subtract,
    transposed_times,
)
from armbridge_controllers.dynamics.kernels.lanes import Pointer, stack
from armbridge_controllers.kinematics.compiling import cell, inline, subroutine
from armbridge_controllers.planning.kernels.tables import (
    BOX,
    CYLINDER,
    DIRECTORY,
    DIRECTORY_REACH,
    HALF,
    IDENTITY,
    KIND,
    NEIGHBOURS,
    NEIGHBOURS_END,
    Pose,
    Vector,
    moved,
    vector_at,
)

_PRECISION = 1e-9  # m
_MOST_STEPS = 64
_MOST_PUSHES = 8
_PUSHED_CLEAR = 1e-4  # m


@subroutine
def _support(pieces: Array, vertices: Array, graph: Indices, piece: int, way: Vector) -> Vector:
    """The point of a core that lies furthest along a unit vector, in the core's own frame."""
    kind, (x, y, z) = cell(pieces, piece, KIND), vector_at(pieces, piece, HALF)
    if kind == BOX:
        return copysign(x, way[0]), copysign(y, way[1]), copysign(z, way[2])
    if kind == CYLINDER:
        scale = x / sqrt(way[0] * way[0] + way[1] * way[1] + 1e-300)
        return scale * way[0], scale * way[1], copysign(z, way[2])
    entry = 0
    for axis in range(3):
        entry = entry * (2 * DIRECTORY_REACH + 1) + int((way[axis] + 1) * DIRECTORY_REACH + 0.5)
    # On a convex hull, a vertex with no better neighbour is the best of all.
    best, last = graph[np.uint64(cell(pieces, piece, DIRECTORY) + entry)], -1
    height = dot(vector_at(vertices, best, 0), way)
    while best != last:
        last = best
        for edge in range(int(cell(vertices, last, NEIGHBOURS)), int(cell(vertices, last, NEIGHBOURS_END))):
            vertex = graph[np.uint64(edge)]
            there = dot(vector_at(vertices, vertex, 0), way)
            if there > height:
                best, height = vertex, there
    return vector_at(vertices, best, 0)


@inline
def _nearest_to_origin(corners: Pointer, last: int, weights: Pointer) -> Vector:
    """The nearest point of a simplex, and its weights. Only faces with the newest corner can hold it."""
    a: Vector = corners[last]
    nearest = a
    i_best, j_best, u_best, v_best = last, last, 0.0, 0.0
    for i in range(last):
        ab = subtract(corners[i], a)
        u = -dot(a, ab) / dot(ab, ab)
        point = add_scaled(a, u, ab)
        if 0 < u < 1 and dot(point, point) < dot(nearest, nearest):
            nearest, i_best, j_best, u_best, v_best = point, i, last, u, 0.0
        for j in range(i):
            ac = subtract(corners[j], a)
            normal = cross(ab, ac)
            scale = 1 / dot(normal, normal)
            u, v = scale * dot(cross(ac, a), normal), scale * dot(cross(a, ab), normal)
            point = scaled(scale * dot(a, normal), normal)
            if u > 0 and v > 0 and u + v < 1 and dot(point, point) < dot(nearest, nearest):
                nearest, i_best, j_best, u_best, v_best = point, i, j, u, v
    for i in range(4):
        weights[i] = 0.0
    weights[i_best], weights[j_best] = u_best, v_best
    weights[last] = 1 - u_best - v_best
    if last == 3:
        ab, ac, ad = subtract(corners[0], a), subtract(corners[1], a), subtract(corners[2], a)
        volume = -dot(ab, cross(ac, ad))
        u, v, w = dot(a, cross(ac, ad)), dot(a, cross(ad, ab)), dot(a, cross(ab, ac))
        if abs(volume) > 1e-18 and min(u / volume, v / volume, w / volume, 1 - (u + v + w) / volume) >= 0:
            return 0.0, 0.0, 0.0
    return nearest


@subroutine
def separation(
    pieces: Array,
    vertices: Array,
    graph: Indices,
    one: int,
    other: int,
    pose: Pose,
    way: Vector,
    horizon: float,
    depth: bool,
) -> tuple[float, Vector, Vector]:
    """The distance, a point on the line of closest approach, and the unit vector from `other` to `one`.

    All is in the frame of `other`, in which `one` has `pose`. `way` is a guess at that vector. A distance
    past `horizon` is only a lower bound, and so is a negative one unless `depth` is asked for. The depth is
    found by pushing the cores apart along the best direction so far, and measuring again from there.
    """
    corners, sources, weights = stack(way, 4), stack(way, 4), stack(0.0, 4)
    best, normal, point, push = -inf, way, pose[1], (0.0, 0.0, 0.0)
    for attempt in range(_MOST_PUSHES):
        before, count, upper = best, 0, inf
        for _ in range(_MOST_STEPS):
            back = transposed_times(pose[0], scaled(-1.0, way))
            source = moved(pose, _support(pieces, vertices, graph, one, back))
            corner = subtract(source, _support(pieces, vertices, graph, other, way))
            if dot(corner, way) > best:
                best, normal = dot(corner, way), way
            if best >= horizon or upper - dot(add(corner, push), way) < _PRECISION:
                break
            corners[count], sources[count] = add(corner, push), source
            nearest = _nearest_to_origin(corners, count, weights)
            length = sqrt(dot(nearest, nearest))
            if not length < upper:
                break
            upper, kept, point = length, 0, (0.0, 0.0, 0.0)
            for i in range(count + 1):
                if weights[i] > 0:
                    point = add_scaled(point, weights[i], sources[i])
                    corners[kept], sources[kept] = corners[i], sources[i]
                    kept += 1
            if length < _PRECISION:
                break
            count, way = kept, scaled(1 / length, nearest)
        if best > 0 or best >= horizon or best < before + _PRECISION:
            break
        for axis in range(0 if attempt else 12):
            way = scaled(1.0 - 2 * (axis % 2), IDENTITY[0][axis // 2 % 3])
            way = way if axis < 6 else subtract(moved(pose, way), pose[1])
            back = transposed_times(pose[0], scaled(-1.0, way))
            source = moved(pose, _support(pieces, vertices, graph, one, back))
            gap = dot(subtract(source, _support(pieces, vertices, graph, other, way)), way)
            if gap > best:
                best, normal = gap, way
        if not depth:
            break
        way, push = normal, scaled(_PUSHED_CLEAR - best, normal)
    return best, point, normal
