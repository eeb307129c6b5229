"""RRT-Connect (Kuffner and LaValle, 2000), whose steps slide along obstacles and are proved clear.

A step that ends in an obstacle is pushed out along the distance's gradient, as in Zhang and Manocha's
retraction-based RRT (2008). That takes a hand out of a shelf in a tenth of the samples. The smaller tree
grows, as it is the one that is hemmed in. Each node has a reach, which shrinks when a step from it fails and
grows when one succeeds. Lengths are in joint space, weighted so that 1 is about the arm's size.
"""

from math import ceil, inf, sqrt

import numpy as np
from numba import types

from armbridge_controllers.arrays import Array, Indices
from armbridge_controllers.dynamics.kernels.access import joint_count
from armbridge_controllers.dynamics.kernels.algebra import add_scaled, scaled, times
from armbridge_controllers.dynamics.kernels.compiling import TABLE
from armbridge_controllers.dynamics.kernels.lanes import Pointer, stack
from armbridge_controllers.dynamics.table import (
    COUNTERBALANCE,
    GRAVITY,
    INERTIA,
    LEADER,
    MULTIPLIER,
    PARENT,
    SLIDES,
)
from armbridge_controllers.kinematics.compiling import INDICES, MATRIX, VECTOR, cell, inline, kernel
from armbridge_controllers.planning.kernels.distances import (
    closest,
    differentiate,
    place,
    place_fixed,
    sweep,
    sweep_size,
    swept_gap,
)
from armbridge_controllers.planning.kernels.proof import piece_is_clear
from armbridge_controllers.planning.kernels.tables import IDENTITY, TABLES, Tables, vector_at

# A tree has a column for each node. Its rows are the pose (n), and then these, counted from the end.
PARENT_NODE, REACH, SCRATCH = -3, -2, -1
# Rows of `joints`. A push moves a joint by its MOBILITY times the distance's slope.
WEIGHT, MOBILITY, LOWER, UPPER, MOST_TORQUE = range(5)

LONGEST_STEP = 0.3
_SHORTEST_STEP = 0.05
_PUSHED_CLEAR = 0.015  # of the arm's size
_PUSHES = 4
_STEPS = 8, 20  # towards a sample, and towards the other tree
_LEAST_PROGRESS = 0.2  # of a step's length
_MOST_POSES = 400  # to prove one step; one that needs more grazes something
_HOLDING_STEP = 0.02  # between the poses of a step whose torques are checked


@inline
def _holds(tables: Tables, frames: Pointer, most: Array) -> bool:
    """Whether no joint needs more than `most` (n,) to hold the arm where `frames` has it."""
    bodies, n = tables.bodies, joint_count(tables.bodies)
    masses, moments, torques = stack(0.0, len(bodies)), stack(IDENTITY[1], len(bodies)), stack(0.0, n)
    for j in range(n):
        torques[j] = -cell(bodies, j, COUNTERBALANCE)
    for body in range(len(bodies)):
        rotation, origin = frames[len(tables.solids) + body]
        masses[body] = cell(bodies, body, INERTIA)
        moments[body] = add_scaled(
            times(rotation, vector_at(bodies, body, INERTIA + 1)), masses[body], origin
        )
    for body in range(len(bodies) - 1, -1, -1):
        (x, y, z), origin = frames[len(tables.solids) + body]
        arm = scaled(GRAVITY, add_scaled(moments[body], -masses[body], origin))
        load = GRAVITY * masses[body] * z[2] if cell(bodies, body, SLIDES) else x[2] * arm[1] - y[2] * arm[0]
        torques[int(cell(bodies, body, LEADER))] += cell(bodies, body, MULTIPLIER) * load
        parent = int(cell(bodies, body, PARENT))
        if parent >= 0:
            masses[parent] += masses[body]
            moments[parent] = add_scaled(moments[parent], 1.0, moments[body])
    holds = True
    for j in range(n):
        holds &= abs(torques[j]) <= most[j]
    return holds


@inline
def _nearest(tree: Array, count: int, weights: Array, target: Pointer) -> int:
    scratch = np.uint64(len(tree) + SCRATCH)
    for node in range(count):
        tree[scratch, np.uint64(node)] = 0.0
    for j in range(len(weights)):
        weight, value = weights[j], target[j]
        for node in range(count):
            tree[scratch, np.uint64(node)] += (weight * (cell(tree, j, node) - value)) ** 2
    nearest, least = 0, inf
    for node in range(count):
        if tree[scratch, np.uint64(node)] < least:
            nearest, least = node, tree[scratch, np.uint64(node)]
    return nearest


@inline
def _pushed_clear(
    tables: Tables, clearances: Array, frames: Pointer, joints: Array, q: Pointer, most: float, margin: float
) -> bool:
    """Moves q out of what it collides with, by no more than `most`. False if it could not."""
    n = joint_count(tables.bodies)
    gradient, shift, gaps = stack(0.0, n), stack(0.0, n), stack(0.0, sweep_size(tables))
    for _ in range(_PUSHES):
        place(tables.bodies, tables.solids, q, frames)
        sweep(tables.solids, tables.fixed, frames, gaps)
        free = True
        for j in range(n):
            shift[j] = 0.0
        for pair in range(len(clearances)):
            least = clearances[pair]
            if swept_gap(tables, frames, gaps, pair) >= least:
                continue
            gap, point, normal = closest(tables, frames, pair, least, True)
            if gap >= least:
                continue
            differentiate(tables, frames, pair, point, normal, gradient)
            free, short, size = False, least + margin - gap, 1e-12
            for j in range(n):
                short -= gradient[j] * shift[j]
                size += gradient[j] ** 2 * cell(joints, MOBILITY, j)
            for j in range(n):
                shift[j] += max(short, 0.0) / size * gradient[j] * cell(joints, MOBILITY, j)
        if free:
            return True
        length = 0.0
        for j in range(n):
            q[j] = min(max(q[j] + shift[j], cell(joints, LOWER, j)), cell(joints, UPPER, j))
            length += (cell(joints, WEIGHT, j) * shift[j]) ** 2
        most -= sqrt(length)
        if most < 0:
            break
    return False


@kernel(
    TABLES, VECTOR, MATRIX, types.float64, types.boolean, MATRIX, types.UniTuple(TABLE, 2), INDICES, INDICES
)
def grow(
    tables: Tables,
    clearances: Array,
    joints: Array,
    size: float,
    holding: bool,
    samples: Array,
    trees: tuple[Array, Array],
    counts: Indices,
    meeting: Indices,
) -> bool:
    """Grows two trees of `counts` nodes towards `samples` (N, n). True once they meet, at `meeting`.

    `size` is the arm's, in m. With `holding`, no pose needs more than a joint's MOST_TORQUE to hold.
    """
    n, weights = joints.shape[1], joints[WEIGHT]
    frames = stack(IDENTITY, len(tables.solids) + len(tables.bodies))
    target, terms, q, between = stack(0.0, n), stack(0.0, 4 * n), stack(0.0, n), stack(0.0, n)
    place_fixed(tables.solids, frames)
    for k in range(4 * n):
        terms[k] = 0.0
    for sample in range(len(samples)):
        side = int(counts[1] < counts[0])
        # The larger tree still has its turns, in case the smaller is small for good.
        side = 1 - side if sample % 8 == 6 else side
        # Some samples get finer steps, for gaps that are narrower than the usual push.
        scale = 1 / 16 if sample % 16 == 15 else 1 / 4 if sample % 8 == 3 else 1.0
        margin = scale * size * _PUSHED_CLEAR
        for j in range(n):
            target[j] = cell(samples, sample, j)
        for connecting in range(2):
            tree, before = trees[side], counts[side]
            node = _nearest(tree, counts[side], weights, target)
            for _ in range(_STEPS[connecting]):
                length, reach = 0.0, tree[REACH, node]
                for j in range(n):
                    length += (weights[j] * (target[j] - tree[j, node])) ** 2
                length = sqrt(length)
                share = min(scale * reach / length, 1.0)
                for j in range(n):
                    q[j] = target[j] - (1 - share) * (target[j] - tree[j, node])
                clear = _pushed_clear(tables, clearances, frames, joints, q, share * length, margin)
                left = 0.0
                for j in range(n):
                    terms[j], terms[n + j] = tree[j, node], q[j] - tree[j, node]
                    left += (weights[j] * (target[j] - q[j])) ** 2
                if (clear and length - sqrt(left) < _LEAST_PROGRESS * share * length) or counts[
                    side
                ] == tree.shape[1]:
                    break
                clear = clear and piece_is_clear(tables, clearances, frames, terms, 1.0, _MOST_POSES)
                checks = ceil(share * length / _HOLDING_STEP) if clear and holding else 0
                for check in range(checks):
                    for j in range(n):
                        between[j] = terms[j] + terms[n + j] * ((check + 1) / checks)
                    place(tables.bodies, tables.solids, between, frames)
                    clear &= _holds(tables, frames, joints[MOST_TORQUE])
                reach = tree[REACH, node] = min(
                    max(reach * (1.5 if clear else 0.5), _SHORTEST_STEP), LONGEST_STEP
                )
                if not clear:
                    break
                added = meeting[side] = counts[side]
                counts[side] += 1
                for j in range(n):
                    tree[j, added] = q[j]
                tree[PARENT_NODE, added], tree[REACH, added], node = node, reach, added
                if left == 0:
                    if connecting:
                        return True
                    break
            if counts[side] == before:
                break
            for j in range(n):
                target[j] = tree[j, node]
            side = 1 - side
    return False
