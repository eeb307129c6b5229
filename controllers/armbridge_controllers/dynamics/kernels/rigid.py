"""Recursive Newton-Euler and composite-rigid-body algorithms on a table's bodies.

Parents come before children. Each body's quantities are in its own frame, whose z is the joint's axis.
Gravity enters as an upward acceleration of the ground. A mimic joint reads its leader's motion and adds
to its leader's torque, each times its multiplier.
See Featherstone, Rigid Body Dynamics Algorithms (2008), chapters 5 and 6.
"""

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.kernels.access import (
    cell,
    clear,
    joint_count,
    matrix_at,
    vector_at,
)
from armbridge_controllers.dynamics.kernels.algebra import (
    Matrix,
    Vector,
    add,
    add_cross,
    add_scaled,
    cross,
    product,
    scaled,
    sine_cosine,
    subtract,
    times,
    transposed_times,
)
from armbridge_controllers.dynamics.kernels.compiling import inline
from armbridge_controllers.dynamics.kernels.lanes import Lanes, Pointer, spread
from armbridge_controllers.dynamics.table import (
    COUNTERBALANCE,
    GRAVITY,
    INERTIA,
    LEADER,
    MULTIPLIER,
    PARENT,
    ROTATION,
    SHIFT,
    SLIDES,
    TRANSLATION,
)

Pose = tuple[Matrix, Vector]
Motion = tuple[Vector, Vector, Vector]
"""Angular velocity, angular acceleration, and the acceleration of the origin."""
Wrench = tuple[Vector, Vector]
"""Force, and moment about the origin."""
Inertia = tuple[Lanes, Vector, Matrix]
"""Mass, first moment h, and second moments S; the inertia about the origin is `trace(S) - S`."""


@inline
def blanks() -> tuple[Pose, Motion, Wrench, Inertia]:
    """One of each kind, to show `stack` what to make room for."""
    zero = spread(0.0)
    v = (zero, zero, zero)
    return ((v, v, v), v), (v, v, v), (v, v), (zero, v, (v, v, v))


@inline
def parent_of(table: Array, body: int) -> int:
    return int(cell(table, body, PARENT))


@inline
def leader_of(table: Array, body: int) -> tuple[int, float]:
    return int(cell(table, body, LEADER)), cell(table, body, MULTIPLIER)


@inline
def inertia_at(table: Array, row: int, column: int) -> Inertia:
    mass = spread(cell(table, row, column))
    return mass, vector_at(table, row, column + 1), matrix_at(table, row, column + 4)


@inline
def _turned(row: Vector, sine: Lanes, cosine: Lanes) -> Vector:
    return cosine * row[0] + sine * row[1], cosine * row[1] - sine * row[0], row[2]


@inline
def place(table: Array, q: Pointer, poses: Pointer) -> None:
    """Sets each body's pose in its parent."""
    for body in range(len(table)):
        leader, multiplier = leader_of(table, body)
        position = multiplier * q[leader] + cell(table, body, SHIFT)
        (x, y, z), origin = matrix_at(table, body, ROTATION), vector_at(table, body, TRANSLATION)
        if cell(table, body, SLIDES):
            poses[body] = (x, y, z), add_scaled(origin, position, (x[2], y[2], z[2]))
        else:
            s, c = sine_cosine(position)
            poses[body] = (_turned(x, s, c), _turned(y, s, c), _turned(z, s, c)), origin


@inline
def move(table: Array, poses: Pointer, qd: Pointer, qdd: Pointer, motions: Pointer) -> None:
    """Sets each body's motion."""
    zero = spread(0.0)
    ground = (zero, zero, zero), (zero, zero, zero), (zero, zero, spread(GRAVITY))
    for body in range(len(table)):
        parent = parent_of(table, body)
        w, wd, a = ground if parent < 0 else motions[parent]
        rotation, origin = poses[body]
        a = transposed_times(rotation, add_cross(add_cross(a, wd, origin), w, cross(w, origin)))
        w, wd = transposed_times(rotation, w), transposed_times(rotation, wd)

        leader, multiplier = leader_of(table, body)
        speed = multiplier * qd[leader]
        x, y, z = w[1] * speed, 0.0 - w[0] * speed, multiplier * qdd[leader]
        if cell(table, body, SLIDES):
            motions[body] = w, wd, add(a, (2.0 * x, 2.0 * y, z))
        else:
            motions[body] = (w[0], w[1], w[2] + speed), add(wd, (x, y, z)), a


@inline
def wrench_for(inertia: Inertia, motion: Motion) -> Wrench:
    """Newton's and Euler's equations, about an origin that need not be the centre of mass."""
    (mass, h, s), (w, wd, a) = inertia, motion
    force = add_cross(add_cross(scaled(mass, a), wd, h), w, cross(w, h))
    turning = subtract(scaled(s[0][0] + s[1][1] + s[2][2], wd), times(s, wd))
    return force, add_cross(add_cross(turning, times(s, w), w), h, a)


@inline
def wrench_in_parent(pose: Pose, wrench: Wrench) -> Wrench:
    force = times(pose[0], wrench[0])
    return force, add_cross(times(pose[0], wrench[1]), pose[1], force)


@inline
def joint_share(table: Array, body: int, wrench: Wrench) -> tuple[int, Lanes]:
    """The independent joint that carries this wrench through the body's joint, and its effort."""
    leader, multiplier = leader_of(table, body)
    return leader, multiplier * (wrench[0][2] if cell(table, body, SLIDES) else wrench[1][2])


@inline
def rigid_torques(table: Array, poses: Pointer, motions: Pointer, wrenches: Pointer, tau: Pointer) -> None:
    """Sets tau to what the links need, less the counterbalance. Rotors are left out."""
    for j in range(joint_count(table)):
        tau[j] = spread(-cell(table, j, COUNTERBALANCE))
    for body in range(len(table)):
        wrenches[body] = wrench_for(inertia_at(table, body, INERTIA), motions[body])
    for body in range(len(table) - 1, -1, -1):
        joint, effort = joint_share(table, body, wrenches[body])
        tau[joint] += effort
        parent = parent_of(table, body)
        if parent >= 0:
            force, moment = wrench_in_parent(poses[body], wrenches[body])
            wrenches[parent] = add(wrenches[parent][0], force), add(wrenches[parent][1], moment)


@inline
def _merged(parent: Inertia, pose: Pose, child: Inertia) -> Inertia:
    """S becomes `R S R^T + (R h) p^T + p (R h + m p)^T` in the parent's frame."""
    (r, p), (mass, h, s) = pose, child
    h = times(r, h)
    moved, rs, old = add_scaled(h, mass, p), product(r, s), parent[2]
    second = (
        add_scaled(add_scaled(add(old[0], times(r, rs[0])), h[0], p), p[0], moved),
        add_scaled(add_scaled(add(old[1], times(r, rs[1])), h[1], p), p[1], moved),
        add_scaled(add_scaled(add(old[2], times(r, rs[2])), h[2], p), p[2], moved),
    )
    return parent[0] + mass, add(parent[1], moved), second


@inline
def _unit_wrench(table: Array, body: int, inertia: Inertia) -> Wrench:
    """`wrench_for` a unit acceleration of the body's joint from rest, with the zeros worked out."""
    (mass, h, s), zero = inertia, spread(0.0)
    if cell(table, body, SLIDES):
        return (zero, zero, mass), (h[1], zero - h[0], zero)
    return (zero - h[1], h[0], zero), (zero - s[0][2], zero - s[1][2], s[0][0] + s[1][1])


@inline
def rigid_mass_matrix(table: Array, poses: Pointer, inertias: Pointer, matrix: Pointer) -> None:
    """Sets the (n, n) matrix to the links' part of M. Rotors are left out."""
    n = joint_count(table)
    clear(matrix, n * n)
    for body in range(len(table)):
        inertias[body] = inertia_at(table, body, INERTIA)
    for body in range(len(table) - 1, -1, -1):
        i, multiplier = leader_of(table, body)
        wrench = _unit_wrench(table, body, inertias[body])
        matrix[i * n + i] += multiplier * joint_share(table, body, wrench)[1]
        child, parent = body, parent_of(table, body)
        if parent >= 0:
            inertias[parent] = _merged(inertias[parent], poses[body], inertias[body])
        while parent >= 0:
            wrench = wrench_in_parent(poses[child], wrench)
            j, effort = joint_share(table, parent, wrench)
            matrix[i * n + j] += multiplier * effort
            matrix[j * n + i] += multiplier * effort
            child, parent = parent, parent_of(table, parent)
