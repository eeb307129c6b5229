"""The rollout kernel: semi-implicit Euler, with the drives' loops and friction taken at the new velocity.

A drive's clipped PD law and dry friction are both *saturating dampers*: at the new velocity v, each
exerts `clip(push - damping * (reads @ v), bound)`, and sticking is a damper too stiff to creep. Once it
is known which of them saturate, a step is the linear system

    (M / dt + viscous) v = M qd / dt - h + the dampers' efforts.

So each step guesses as the step before did, solves, and corrects the guess until it holds. Mostly that
is one solve, and the result is exact against the full M.
"""

from numba import types

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.kernels.access import (
    Block,
    all_zero,
    cell,
    clear,
    entry,
    gather,
    joint_count,
    read,
    row_times,
    scatter,
)
from armbridge_controllers.dynamics.kernels.algebra import smallest_pivot, solve
from armbridge_controllers.dynamics.kernels.compiling import INPUT, OUTPUT, TABLE, inline, kernel
from armbridge_controllers.dynamics.kernels.friction import direction, sliding_friction
from armbridge_controllers.dynamics.kernels.lanes import (
    WIDTH,
    Lanes,
    Pointer,
    if_less,
    magnitude,
    release_gil,
    restore_gil,
    spread,
    stack,
)
from armbridge_controllers.dynamics.kernels.rigid import blanks, move, place, rigid_mass_matrix, rigid_torques
from armbridge_controllers.dynamics.table import (
    ARMATURE,
    COULOMB,
    COUPLING,
    DAMPING,
    DELIVERY,
    FRICTION_SPEED,
    JOINT_COULOMB,
    LOAD_FRICTION,
    OFFSET,
    ROOT_FRICTION,
)

COMMANDS = types.Array(types.float64, 3, "A", readonly=True)

# A stuck joint moves this many times less than a free one would.
_STUCK = 1e9
# Correcting every wrong guess at once is quick but can cycle; one at a time always ends.
_BOLD_PASSES, _MOST_PASSES = 4, 200
_SERVO, _DRIVE_FRICTION, _JOINT_FRICTION = range(3)


@inline
def _list_dampers(table: Array, kinds: Pointer, weights: Pointer) -> tuple[int, int]:
    """Lists each damper as (kind, joint), and the nonzero weights by which it reads joint speeds and
    acts on joints as (damper, joint, reads, acts, the damper's first weight). Returns both counts."""
    n, dampers, count = joint_count(table), 0, 0
    for kind in range(3):
        for i in range(n):
            dry = cell(table, i, COULOMB) + cell(table, i, LOAD_FRICTION) + cell(table, i, ROOT_FRICTION)
            if kind == _DRIVE_FRICTION and dry == 0.0:
                continue
            if kind == _JOINT_FRICTION and cell(table, i, JOINT_COULOMB) == 0.0:
                continue
            first = count
            for j in range(n):
                reads = entry(table, COUPLING, n, i, j) if kind == _DRIVE_FRICTION else 1.0 * (i == j)
                acts = entry(table, DELIVERY, n, j, i) if kind == _SERVO else reads
                if reads != 0.0 or acts != 0.0:
                    weights[count] = dampers, j, reads, acts, first
                    count += 1
            kinds[dampers] = kind, i
            dampers += 1
    return dampers, count


@inline
def _command(values: Array, block: Block, step: int, joint: int) -> Lanes:
    return gather(values[:, step, joint], block, 1, 0)


@inline
def _friction_damper(size: Lanes, speed: Lanes, width: float, stuck: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Smooth friction becomes its secant through zero, which cannot overshoot a reversal."""
    if width == 0.0:
        return spread(0.0), stuck, size
    speed = magnitude(speed) + 1e-9 * width
    return spread(0.0), size * direction(speed, width) / speed, size


@inline
def _add_dampers(
    dampers: Pointer, sides: Pointer, weights: Pointer, count: int, n: int, matrix: Pointer, v: Pointer
) -> None:
    """Adds their efforts to the system `matrix @ x = v`. A side is -1 or 1 if saturated, else 0."""
    for w in range(count):
        d, i, _, acts, other = weights[w]
        (push, damping, bound), free = dampers[d], 1.0 - sides[d] * sides[d]
        v[i] += acts * if_less(0.0, free, push, sides[d] * bound)
        while other < count and weights[other][0] == d:
            matrix[i * n + weights[other][1]] += (acts * weights[other][2]) * free * damping
            other += 1


@inline
def _correct_sides(
    dampers: Pointer, sides: Pointer, weights: Pointer, count: int, v: Pointer, bold: bool
) -> bool:
    """Whether every guess held. A wrong one moves a step: from free to saturated, or back."""
    changes = speed = spread(0.0)
    for w in range(count):
        d, j, reads, _, _ = weights[w]
        speed += reads * v[j]
        if w + 1 < count and weights[w + 1][0] == d:
            continue
        (push, damping, bound), old = dampers[d], sides[d]
        effort, speed = push - damping * speed, spread(0.0)
        beyond = if_less(bound, effort, 1.0, if_less(bound, 0.0 - effort, -1.0, 0.0))
        new = if_less(old * beyond, 0.0, 0.0, beyond)
        sides[d] = new if bold else if_less(0.0, changes, old, new)
        changes += magnitude(new - old)
    return all_zero(changes)


@kernel(TABLE, types.float64, INPUT, INPUT, *[COMMANDS] * 6, OUTPUT, OUTPUT)
def rollouts(
    table: Array,
    dt: float,
    q0: Array,
    qd0: Array,
    torque: Array,
    position: Array,
    velocity: Array,
    kp: Array,
    kd: Array,
    limit: Array,
    qs: Array,
    qds: Array,
) -> bool:
    """Commands are (W, T, n); the others are flat, from (W, n) and to (W, T + 1, n)."""
    windows, steps, n = torque.shape
    bodies, zero, rate = len(table), spread(0.0), 1.0 / dt
    pose, motion, wrench, inertia = blanks()
    poses, motions = stack(pose, bodies), stack(motion, bodies)
    wrenches, inertias = stack(wrench, bodies), stack(inertia, bodies)
    q, qd, qdd, rest = stack(zero, n), stack(zero, n), stack(zero, n), stack(zero, n)
    bias, load, known, v = stack(zero, n), stack(zero, n), stack(zero, n), stack(zero, n)
    base, matrix, offset = stack(zero, n * n), stack(zero, n * n), stack(zero, n)
    kinds, weights = stack((n, n), 3 * n), stack((n, n, dt, dt, n), 2 * n * n + n)
    dampers, sides = stack((zero, zero, zero), 3 * n), stack(zero, 3 * n)
    damper_count, weight_count = _list_dampers(table, kinds, weights)
    for j in range(n):
        rest[j], v[j] = zero, spread(cell(table, j, OFFSET))
    for j in range(n):
        offset[j] = row_times(table, DELIVERY, n, j, v)

    taint = zero
    thread = release_gil(True)
    for first in range(0, windows, WIDTH):
        block = first, windows - 1
        taint += read(q0, block, n, q) + read(qd0, block, n, qd)
        clear(qdd, n)
        clear(sides, damper_count)
        for step in range(steps + 1):
            for j in range(n):
                taint += 0.0 * q[j]
                scatter(q[j], qs, block, (steps + 1) * n, step * n + j)
                scatter(qd[j], qds, block, (steps + 1) * n, step * n + j)
            if step == steps:
                break

            place(table, q, poses)
            move(table, poses, qd, rest, motions)
            rigid_torques(table, poses, motions, wrenches, bias)
            rigid_mass_matrix(table, poses, inertias, base)
            for i in range(n):
                # The load that sets friction uses the last step's acceleration.
                loaded, side = bias[i], zero - bias[i] - offset[i]
                for j in range(n):
                    loaded += base[i * n + j] * qdd[j]
                    mass = (base[i * n + j] + entry(table, ARMATURE, n, i, j)) * rate
                    side += mass * qd[j]
                    base[i * n + j] = mass + entry(table, DAMPING, n, i, j)
                load[i], known[i] = loaded, side

            for d in range(damper_count):
                kind, i = kinds[d]
                if kind == _SERVO:
                    p_gain, d_gain = _command(kp, block, step, i), _command(kd, block, step, i)
                    push = _command(torque, block, step, i) + d_gain * _command(velocity, block, step, i)
                    push += p_gain * (_command(position, block, step, i) - q[i])
                    dampers[d] = push, d_gain + dt * p_gain, _command(limit, block, step, i)
                    taint += 0.0 * push
                    continue
                size, speed = spread(cell(table, i, JOINT_COULOMB)), qd[i]
                if kind == _DRIVE_FRICTION:
                    speed = row_times(table, COUPLING, n, i, qd)
                    size = sliding_friction(table, i, load, speed)
                width = cell(table, i, FRICTION_SPEED)
                dampers[d] = _friction_damper(size, speed, width, _STUCK * base[i * n + i])

            floor = smallest_pivot(base, n)
            for attempt in range(_MOST_PASSES):
                for i in range(n):
                    v[i] = known[i]
                    for j in range(n):
                        matrix[i * n + j] = base[i * n + j]
                _add_dampers(dampers, sides, weights, weight_count, n, matrix, v)
                solve(matrix, v, n, floor)
                if _correct_sides(dampers, sides, weights, weight_count, v, attempt < _BOLD_PASSES):
                    break
            for j in range(n):
                qdd[j], qd[j] = (v[j] - qd[j]) * rate, v[j]
                q[j] += dt * v[j]
    restore_gil(thread)
    return all_zero(taint)
