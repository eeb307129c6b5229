"""Kernels that answer for each state by itself. Their arrays are flat: one state after another."""

from numba import types

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.kernels.access import (
    all_zero,
    cell,
    clear,
    entry,
    joint_count,
    matrix_at,
    read,
    row_times,
    scatter,
    vector_at,
    write,
)
from armbridge_controllers.dynamics.kernels.algebra import (
    add,
    cross,
    product,
    smallest_pivot,
    solve,
    times,
    transposed_times,
)
from armbridge_controllers.dynamics.kernels.compiling import INPUT, OUTPUT, TABLE, inline, kernel
from armbridge_controllers.dynamics.kernels.friction import friction_torques
from armbridge_controllers.dynamics.kernels.lanes import (
    WIDTH,
    Pointer,
    release_gil,
    restore_gil,
    spread,
    stack,
)
from armbridge_controllers.dynamics.kernels.rigid import (
    blanks,
    inertia_at,
    joint_share,
    leader_of,
    move,
    parent_of,
    place,
    rigid_mass_matrix,
    rigid_torques,
    wrench_for,
    wrench_in_parent,
)
from armbridge_controllers.dynamics.table import (
    ARMATURE,
    EFFORT,
    FRICTION,
    INVERSE_DYNAMICS,
    OFFSET,
    REPORTING,
    SLIDES,
)


@kernel(TABLE, types.int64, INPUT, INPUT, INPUT, OUTPUT)
def torques(table: Array, what: int, qs: Array, qds: Array, qdds: Array, out: Array) -> bool:
    """`what` is INVERSE_DYNAMICS, FRICTION or EFFORT. Checks lengths, so one state can come unchecked."""
    if not len(qs) == len(qds) == len(qdds) == len(out):
        return False
    n, bodies, taint = joint_count(table), len(table), spread(0.0)
    pose, motion, wrench, _ = blanks()
    poses, motions, wrenches = stack(pose, bodies), stack(motion, bodies), stack(wrench, bodies)
    q, qd, qdd = stack(taint, n), stack(taint, n), stack(taint, n)
    tau, friction, effort = stack(taint, n), stack(taint, n), stack(taint, n)
    count = len(out) // n
    thread = release_gil(count > 1)
    for first in range(0, count, WIDTH):
        block = first, count - 1
        taint += read(qs, block, n, q) + read(qds, block, n, qd) + read(qdds, block, n, qdd)
        place(table, q, poses)
        move(table, poses, qd, qdd, motions)
        rigid_torques(table, poses, motions, wrenches, tau)
        if what != INVERSE_DYNAMICS:
            friction_torques(table, qd, tau, friction)
        for j in range(n):
            tau[j] += row_times(table, ARMATURE, n, j, qdd)
        result = friction if what == FRICTION else tau
        if what == EFFORT:
            for j in range(n):
                tau[j] += friction[j]
            for j in range(n):
                effort[j] = row_times(table, REPORTING, n, j, tau) + cell(table, j, OFFSET)
            result = effort
        taint += write(result, out, block, n)
    restore_gil(thread)
    return all_zero(taint)


@inline
def _add_armature(table: Array, matrix: Pointer) -> None:
    n = joint_count(table)
    for i in range(n):
        for j in range(n):
            matrix[i * n + j] += entry(table, ARMATURE, n, i, j)


@kernel(TABLE, INPUT, OUTPUT)
def mass_matrices(table: Array, qs: Array, out: Array) -> bool:
    n, bodies, taint = joint_count(table), len(table), spread(0.0)
    pose, _, _, inertia = blanks()
    poses, inertias = stack(pose, bodies), stack(inertia, bodies)
    q, matrix = stack(taint, n), stack(taint, n * n)
    count = len(qs) // n
    thread = release_gil(count > 1)
    for first in range(0, count, WIDTH):
        block = first, count - 1
        taint += read(qs, block, n, q)
        place(table, q, poses)
        rigid_mass_matrix(table, poses, inertias, matrix)
        _add_armature(table, matrix)
        taint += write(matrix, out, block, n * n)
    restore_gil(thread)
    return all_zero(taint)


@kernel(TABLE, INPUT, INPUT, OUTPUT)
def solutions(table: Array, matrices: Array, sides: Array, out: Array) -> bool:
    """`matrix^-1 side` for each state."""
    n, taint = joint_count(table), spread(0.0)
    x, matrix = stack(taint, n), stack(taint, n * n)
    count = len(out) // n
    thread = release_gil(count > 1)
    for first in range(0, count, WIDTH):
        block = first, count - 1
        taint += read(matrices, block, n * n, matrix) + read(sides, block, n, x)
        solve(matrix, x, n, smallest_pivot(matrix, n))
        taint += write(x, out, block, n)
    restore_gil(thread)
    return all_zero(taint)


@kernel(TABLE, TABLE, types.boolean, INPUT, OUTPUT)
def frames(table: Array, link: Array, differentiate: bool, qs: Array, out: Array) -> bool:
    """A link's (4, 4) pose in the world, or its (6, n) Jacobian. `link` is one row: body, then pose."""
    n, taint = joint_count(table), spread(0.0)
    pose, _, wrench, _ = blanks()
    poses, twists = stack(pose, len(table)), stack(wrench, n)
    size = 6 * n if differentiate else 16
    q, result = stack(taint, n), stack(taint, size)
    count = len(qs) // n
    thread = release_gil(count > 1)
    for first in range(0, count, WIDTH):
        block = first, count - 1
        taint += read(qs, block, n, q)
        place(table, q, poses)
        for j in range(n):
            twists[j] = wrench

        # Walk to the ground, keeping the link's pose in each body and its twists in its own axes.
        body, rotation, origin = int(link[0, 0]), matrix_at(link, 0, 1), vector_at(link, 0, 10)
        while body >= 0:
            j, multiplier = leader_of(table, body)
            axis = spread(0.0), spread(0.0), spread(multiplier)
            linear, angular = twists[j]
            if cell(table, body, SLIDES):
                twists[j] = add(linear, transposed_times(rotation, axis)), angular
            else:
                swing = transposed_times(rotation, cross(axis, origin))
                twists[j] = add(linear, swing), add(angular, transposed_times(rotation, axis))
            turn, shift = poses[body]
            rotation, origin = product(turn, rotation), add(times(turn, origin), shift)
            body = parent_of(table, body)

        if differentiate:
            for j in range(n):
                linear, angular = times(rotation, twists[j][0]), times(rotation, twists[j][1])
                for i in range(3):
                    result[i * n + j], result[(3 + i) * n + j] = linear[i], angular[i]
        else:
            for i in range(3):
                result[4 * i], result[4 * i + 1], result[4 * i + 2] = rotation[i]
                result[4 * i + 3], result[12 + i] = origin[i], spread(0.0)
            result[15] = spread(1.0)
        taint += write(result, out, block, size)
    restore_gil(thread)
    return all_zero(taint)


@kernel(TABLE, TABLE, INPUT, INPUT, INPUT, OUTPUT)
def regressors(table: Array, basis: Array, qs: Array, qds: Array, qdds: Array, out: Array) -> bool:
    """(n, P) for each state: the torques that each row of `basis`, a body and an inertia, would need."""
    n, bodies, columns, taint = joint_count(table), len(table), len(basis), spread(0.0)
    pose, motion, _, _ = blanks()
    poses, motions = stack(pose, bodies), stack(motion, bodies)
    q, qd, qdd, tau = stack(taint, n), stack(taint, n), stack(taint, n), stack(taint, n)
    count = len(qs) // n
    thread = release_gil(count > 1)
    for first in range(0, count, WIDTH):
        block = first, count - 1
        taint += read(qs, block, n, q) + read(qds, block, n, qd) + read(qdds, block, n, qdd)
        place(table, q, poses)
        move(table, poses, qd, qdd, motions)
        for column in range(columns):
            clear(tau, n)
            body = int(basis[column, 0])
            wrench = wrench_for(inertia_at(basis, column, 1), motions[body])
            while body >= 0:
                j, effort = joint_share(table, body, wrench)
                tau[j] += effort
                wrench, body = wrench_in_parent(poses[body], wrench), parent_of(table, body)
            for j in range(n):
                taint += 0.0 * tau[j]
                scatter(tau[j], out, block, n * columns, j * columns + column)
    restore_gil(thread)
    return all_zero(taint)
