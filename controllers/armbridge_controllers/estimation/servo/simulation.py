"""Simulates position servos under their goals, by the law of `dynamics.servo`.

The links' M and h are held over each row, of some 20 ms, within which the servos take steps of at most
5 ms. A fit takes M and h along the measured path once, and so tries a set of parameters in a millisecond.
A prediction takes them from its own state, row by row, and sees no measurement.

Each step is semi-implicit Euler, with damping and friction taken at the new velocity, so that joints
stick and stiff loops are stable. A belt or differential between two servos is not modelled.
"""

from math import ceil, sqrt, tanh
from typing import NamedTuple

import numpy as np

from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_controllers.compiled import tight
from armbridge_controllers.dynamics import servo
from armbridge_controllers.dynamics.drives import Drives
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.servo import Servos, deadzone, ramp

ROW_SECONDS = 0.02
_LONGEST_STEP = 0.0052  # a little over a quarter of a row, so that jitter adds no step
_INSTANT = 1e-6
_MOST_SWEEPS, _SETTLED = 20, 5e-3  # of Gauss-Seidel, until no speed changes by this much

_ROTOR, _COULOMB, _VISCOUS, _LOAD_FRICTION, _ROOT_FRICTION, _FRICTION_SPEED, _SCALE, _OFFSET = range(8)
_Q, _QD, _QDD, _SETPOINT, _RATE, _MEAN, _MEAN_RATE, _BEFORE, _PUSH, _DRY, _INERTIA, _MOBILITY = range(12)


class Loads(NamedTuple):
    """What the links ask of m servos over each of N rows: `mass @ qdd + bias`, (N, m, m) and (N, m)."""

    mass: Array
    bias: Array


class Goals(NamedTuple):
    """`values` (G, m), each held from its time in `t` (G,) until the next."""

    t: Array
    values: Array


def loads_along(model: Model, joints: Indices, q: Array, qd: Array, qdd: Array) -> Loads:
    """For states (N, n), in which `qdd` is 0 at the `joints`. Their own rotors are left out."""
    mass = model.mass_matrix(q)[:, joints[:, None], joints] - np.diag(model.drives.rotor_inertia[joints])
    bias = model.inverse_dynamics(q, qd, qdd)[:, joints]
    return Loads(np.ascontiguousarray(mass), np.ascontiguousarray(bias))


class Simulation:
    """The servos of some `joints`. It keeps its state from one `run` to the next."""

    def __init__(self, drives: Drives, servos: Servos, joints: Indices) -> None:
        d = drives
        friction = d.coulomb + d.joint_coulomb, d.viscous + d.joint_viscous, d.load_friction, d.root_friction
        table = np.array([d.rotor_inertia, *friction, d.friction_speed, d.torque_scale, d.offset])
        self._drives = np.ascontiguousarray(table[:, joints])
        self._servos, self._delay = np.ascontiguousarray(servos.table()[:, joints]), float(servos.delay)
        self._state = np.zeros((12, len(joints)))

    @property
    def qd(self) -> Array:
        return np.array(self._state[_QD])

    def run(self, t: Array, starts: Mask, measured: Array, goals: Goals, loads: Loads) -> Array:
        """Positions (N, m) at `t`. At the `starts` (N,), the joints start from rest as `measured`."""
        q = np.empty_like(measured)
        first = max(int(goals.t.searchsorted(t[0] - self._delay)) - 1, 0)
        sent = goals.t[first:], goals.values[first:], self._delay
        _run(t, starts, measured, *sent, *loads, self._servos, self._drives, self._state, q)
        return q


def follow(model: Model, servos: Servos, joints: Mask, t: Array, goals: Goals, path: Array) -> Array:
    """Positions (N, n) at `t` of an arm that starts at rest at `path[0]`.

    The `joints` follow their goals (G, m). The others are led along `path` (N, n).
    """
    steps = np.ceil(np.diff(t) / (1.1 * ROW_SECONDS)).astype(int).clip(1)
    rows = np.append(0, np.cumsum(steps))
    fine = np.interp(np.arange(rows[-1] + 1), rows, t)
    q = np.column_stack([np.interp(fine, t, column) for column in path.T])
    driven, starts = np.flatnonzero(joints), np.array([True, False])
    simulation, qd = Simulation(model.drives, servos, driven), np.zeros(model.n)
    rotors, among = np.diag(model.drives.rotor_inertia[driven]), np.ix_(driven, driven)
    loads = Loads(np.zeros((2, len(driven), len(driven))), np.zeros((2, len(driven))))
    for row, seconds in enumerate(np.diff(fine)):
        qd[:] = (q[row + 1] - q[row]) / seconds
        qd[driven] = simulation.qd
        midway = q[row] + qd * seconds / 2
        loads.mass[0] = model.mass_matrix(midway)[among] - rotors
        loads.bias[0] = model.bias_torques(midway, qd)[driven]
        start = np.ascontiguousarray(q[row : row + 2, driven])
        q[row + 1, driven] = simulation.run(fine[row : row + 2], starts, start, goals, loads)[1]
        starts[0] = False
    return np.asarray(q[rows])


@tight
def _start(
    measured: Array, bias: Array, row: int, goals: Array, k: int, servos: Array, drives: Array, state: Array
) -> None:
    """A joint at rest is held there, so its setpoint is the nearest to goal `k` at which it would be."""
    for j in range(state.shape[1]):
        stiffness = drives[_SCALE, j] * servos[servo.STIFFNESS, j]
        centre = measured[row, j] + (bias[row, j] + drives[_SCALE, j] * drives[_OFFSET, j]) / stiffness
        band = (drives[_COULOMB, j] + drives[_LOAD_FRICTION, j] * abs(bias[row, j])) / stiffness
        band += servos[servo.PLAY, j] / 2
        state[_SETPOINT, j] = min(max(goals[k, j], centre - band), centre + band)
        state[_Q, j], state[_QD, j], state[_QDD, j], state[_RATE, j] = measured[row, j], 0.0, 0.0, 0.0


@tight
def _in_force(times: Array, k: int, t: float) -> int:
    """The goal at time `t`, which is number `k` or a later one."""
    while k + 1 < len(times) and times[k + 1] <= t + _INSTANT:
        k += 1
    return k


@tight
def _ramps(times: Array, goals: Array, k: int, start: float, dt: float, servos: Array, state: Array) -> int:
    """Takes each setpoint's mean and mean rate over a step, and returns the goal in force at its end.

    The step is split wherever a goal arrives, so that the result is smooth in the delay.
    """
    for j in range(state.shape[1]):
        state[_MEAN, j], state[_MEAN_RATE, j] = 0.0, 0.0
    t, end = start, start + dt
    while t < end - _INSTANT:
        k = _in_force(times, k, t)
        seconds = (min(times[k + 1], end) if k + 1 < len(times) else end) - t
        for j in range(state.shape[1]):
            fastest, quickest, old = (
                servos[servo.SPEED, j],
                servos[servo.ACCELERATION, j],
                state[_SETPOINT, j],
            )
            new, rate = ramp(old, state[_RATE, j], goals[k, j], fastest, quickest, seconds)
            leaps = min(fastest, quickest) >= servo.UNLIMITED
            state[_SETPOINT, j], state[_RATE, j] = new, 0.0 if leaps else rate
            state[_MEAN, j] += (new if leaps else (old + new) / 2) * seconds / dt
            state[_MEAN_RATE, j] += (new - old) / dt
        t += seconds
    return k


@tight
def _prepare(
    mass: Array, bias: Array, row: int, servos: Array, drives: Array, dt: float, state: Array
) -> None:
    """Works out each joint's loop and friction for one step."""
    for j in range(state.shape[1]):
        state[_BEFORE, j] = speed = state[_QD, j]
        error = deadzone(state[_MEAN, j] - state[_Q, j], servos[servo.PLAY, j])
        state[_PUSH, j] = servos[servo.STIFFNESS, j] * error
        state[_PUSH, j] += servos[servo.DERIVATIVE, j] * state[_MEAN_RATE, j]
        load = bias[row, j]
        for i in range(state.shape[1]):
            load += mass[row, j, i] * state[_QDD, i]
        dry, drag = drives[_COULOMB, j] + drives[_LOAD_FRICTION, j] * abs(load), drives[_VISCOUS, j]
        if drives[_ROOT_FRICTION, j] > 0:
            dry += drives[_ROOT_FRICTION, j] * sqrt(abs(speed))
        width = drives[_FRICTION_SPEED, j]
        if width > 0:  # smooth friction, as its secant through zero
            speed = abs(speed) + 1e-9 * width
            dry, drag = 0.0, drag + dry * tanh(speed / width) / speed
        state[_DRY, j], state[_INERTIA, j] = dry, (mass[row, j, j] + drives[_ROTOR, j]) / dt + drag
        state[_MOBILITY, j] = 1 / (state[_INERTIA, j] + drives[_SCALE, j] * _damper(servos, j, dt))


@tight
def _damper(servos: Array, j: int, dt: float) -> float:
    """How much less the loop gives for each unit of speed, with its spring taken midway through a step."""
    damper: float = (
        servos[servo.DAMPING, j] + servos[servo.DERIVATIVE, j] + dt * servos[servo.STIFFNESS, j] / 2
    )
    return damper


@tight
def _sweep(
    mass: Array, bias: Array, row: int, servos: Array, drives: Array, dt: float, state: Array
) -> float:
    """Solves for each joint's new speed in turn, given the others'. Returns the largest change."""
    change, rate = 0.0, 1 / dt
    for j in range(state.shape[1]):
        scale, push, grip = drives[_SCALE, j], state[_PUSH, j], 2 * state[_DRY, j]
        free = (mass[row, j, j] + drives[_ROTOR, j]) * rate * state[_BEFORE, j]
        free -= bias[row, j] + scale * drives[_OFFSET, j] - mass[row, j, j] * state[_QDD, j]
        for i in range(state.shape[1]):
            free -= mass[row, j, i] * state[_QDD, i]
        speed = deadzone(free + scale * push, grip) * state[_MOBILITY, j]
        limit, droop = servos[servo.LIMIT, j], servos[servo.DROOP, j]
        asked = push - (_damper(servos, j, dt) - droop) * speed
        if abs(asked) > limit:
            push = limit if asked > 0 else -limit
            speed = deadzone(free + scale * push, grip) / (state[_INERTIA, j] + scale * droop)
        change = max(change, abs(speed - state[_QD, j]))
        state[_QD, j], state[_QDD, j] = speed, (speed - state[_BEFORE, j]) * rate
    return change


@tight
def _run(
    t: Array,
    starts: Mask,
    measured: Array,
    goal_times: Array,
    goals: Array,
    delay: float,
    mass: Array,
    bias: Array,
    servos: Array,
    drives: Array,
    state: Array,
    out: Array,
) -> None:
    (rows, m), k = measured.shape, 0
    for row in range(rows):
        if starts[row]:
            k = _in_force(goal_times, k, t[row] - delay)
            _start(measured, bias, row, goals, k, servos, drives, state)
        for j in range(m):
            out[row, j] = state[_Q, j]
        if row + 1 == rows or starts[row + 1]:
            continue
        steps = ceil((t[row + 1] - t[row]) / _LONGEST_STEP)
        dt = (t[row + 1] - t[row]) / steps
        for step in range(steps):
            k = _ramps(goal_times, goals, k, t[row] + step * dt - delay, dt, servos, state)
            _prepare(mass, bias, row, servos, drives, dt, state)
            for j in range(m):  # the first guess is that the accelerations last
                state[_QD, j] += dt * state[_QDD, j]
            for _ in range(_MOST_SWEEPS):
                if _sweep(mass, bias, row, servos, drives, dt, state) < _SETTLED:
                    break
            for j in range(m):
                state[_Q, j] += dt * state[_QD, j]
