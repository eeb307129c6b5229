"""Turns the simulated arm's drives, friction, stops and stand into rows, and takes one step."""

import numpy as np

from armbridge.logs.ticks import KD, KP, LIMIT, POSITION, TORQUE, VELOCITY
from armbridge.sim.constraints import BIAS, FORCE, GAIN, HIGH, LOW, RIGID, solve_step
from armbridge_controllers.arrays import Array
from armbridge_controllers.compiled import compiled
from armbridge_controllers.dynamics import servo

_PUSH_OUT = 0.05  # the share of an overlap that one step undoes

# The rows that each joint has, in blocks of n.
_DRIVE, _FRICTION, _JOINT_FRICTION, _LOWER_STOP, _UPPER_STOP, _STAND, _GAP_BELOW, _GAP_ABOVE = range(8)
BLOCKS = 8
# The rows of the table of constants.
SCALE, OFFSET, _COULOMB, _LOAD_FRICTION, _ROOT_FRICTION, _FRICTION_SPEED, _JOINT_COULOMB = range(7)
_LOWER, _UPPER, _GAP, ZERO = range(7, 11)


@compiled
def escape_speed(distance: float, dt: float) -> float:
    """The least speed away from a surface that is `distance` off, or that far inside if negative."""
    return -distance / dt if distance > 0 else min(-_PUSH_OUT * distance / dt, 0.05)


@compiled
def _set(rows: Array, row: int, bias: float, gain: float, low: float, high: float) -> None:
    rows[BIAS, row], rows[GAIN, row], rows[LOW, row], rows[HIGH, row] = bias, gain, low, high


@compiled
def _set_stops(rows: Array, lower_row: int, upper_row: int, below: float, above: float, dt: float) -> None:
    """A pair of one-sided rows for a coordinate that is `below` and `above` from its two stops."""
    _set(
        rows, lower_row, RIGID * escape_speed(min(below, 1.0), dt), RIGID, 0.0, np.inf if below < 0.2 else 0.0
    )
    _set(
        rows,
        upper_row,
        -RIGID * escape_speed(min(above, 1.0), dt),
        RIGID,
        -np.inf if above < 0.2 else 0.0,
        0.0,
    )


@compiled
def _along(directions: Array, row: int, vector: Array) -> float:
    total = 0.0
    for i in range(len(vector)):
        total += directions[row, i] * vector[i]
    return total


@compiled
def _ramp(servos: Array, setpoints: Array, i: int, goal: float, dt: float) -> None:
    if np.isnan(setpoints[0, i]):
        setpoints[0, i], setpoints[1, i] = goal, 0.0
    speed, acceleration = servos[servo.SPEED, i], servos[servo.ACCELERATION, i]
    setpoints[0, i], setpoints[1, i] = servo.ramp(
        setpoints[0, i], setpoints[1, i], goal, speed, acceleration, dt
    )


@compiled
def step(
    link_mass: Array,
    link_bias: Array,
    external: Array,
    rotor_mass: Array,
    damping: Array,
    to_drive_load: Array,
    constants: Array,
    support: Array,
    drives: Array,
    servos: Array,
    setpoints: Array,
    directions: Array,
    rows: Array,
    dt: float,
    x: Array,
    v: Array,
    acceleration: Array,
    motor_torque: Array,
) -> None:
    """One semi-implicit Euler step. `support` is 0 off the stand, 1 lying on it and 2 held fast by it.

    `servos` is a table of the position servos' own loops, and `setpoints` (2, n) the position and rate of
    their ramps, NaN until one starts.
    """
    n, size = len(link_bias), len(x)
    mass, force, load = np.empty((size, size)), np.empty(size), np.empty(n)
    for i in range(size):
        force[i] = (external[i] - link_bias[i] if i < n else 0.0) - _along(damping, i, v)
        for j in range(size):
            mass[i, j] = rotor_mass[i, j] + dt * damping[i, j] + (link_mass[i, j] if max(i, j) < n else 0.0)
    for i in range(n):
        load[i] = link_bias[i] + _along(link_mass, i, acceleration)
    for i in range(n):
        scale, offset, limit = constants[SCALE, i], constants[OFFSET, i], drives[LIMIT, i]
        shaft = _along(directions, _DRIVE * n + i, x) + constants[ZERO, i]
        error, damper, droop = drives[POSITION, i] - shaft, drives[KD, i], 0.0
        asked = drives[TORQUE, i] + drives[KD, i] * drives[VELOCITY, i]
        if servos[servo.STIFFNESS, i] > 0 and drives[KP, i] > 0 and limit > 0:
            _ramp(servos, setpoints, i, drives[POSITION, i], dt)
            error = servo.deadzone(setpoints[0, i] - shaft, servos[servo.PLAY, i])
            asked += servos[servo.DERIVATIVE, i] * setpoints[1, i]
            damper += servos[servo.DERIVATIVE, i]
            # The bounds go by the last step's speed, and too steep a line would make that oscillate.
            steepest = mass[i, i] / directions[_DRIVE * n + i, i] ** 2 / dt
            droop = min(servos[servo.DROOP, i], steepest) * _along(directions, _DRIVE * n + i, v)
        else:
            setpoints[0, i] = np.nan
        asked += drives[KP, i] * error
        low, high = (-limit - droop - offset, limit - droop - offset) if limit > 0 else (0.0, 0.0)
        gain = scale * (damper + dt * drives[KP, i])
        _set(rows, _DRIVE * n + i, scale * (asked - offset), gain, scale * low, scale * high)

        dry = constants[_COULOMB, i] + constants[_LOAD_FRICTION, i] * abs(_along(to_drive_load, i, load))
        speed, smooth = (
            max(abs(_along(directions, _FRICTION * n + i, v)), 1e-9),
            constants[_FRICTION_SPEED, i],
        )
        dry += constants[_ROOT_FRICTION, i] * np.sqrt(speed)
        slope = np.tanh(speed / smooth) / speed if smooth > 0 else RIGID
        _set(rows, _FRICTION * n + i, 0.0, min(dry * slope, RIGID), -dry, dry)
        dry = constants[_JOINT_COULOMB, i]
        slope = np.tanh(max(abs(v[i]), 1e-9) / smooth) / max(abs(v[i]), 1e-9) if smooth > 0 else RIGID
        _set(rows, _JOINT_FRICTION * n + i, 0.0, min(dry * slope, RIGID), -dry, dry)

        below, above = x[i] - constants[_LOWER, i], constants[_UPPER, i] - x[i]
        _set_stops(rows, _LOWER_STOP * n + i, _UPPER_STOP * n + i, below, above, dt)
        low = -np.inf if support[i] == 2 or (support[i] == 1 and link_bias[i] < -1e-6) else 0.0
        high = np.inf if support[i] == 2 or (support[i] == 1 and link_bias[i] > 1e-6) else 0.0
        _set(rows, _STAND * n + i, 0.0, RIGID, low, high)
        gap = constants[_GAP, i]
        if gap > 0:
            lead = _along(directions, _GAP_BELOW * n + i, x)
            _set_stops(rows, _GAP_BELOW * n + i, _GAP_ABOVE * n + i, gap + lead, gap - lead, dt)
        acceleration[i] = -v[i] / dt
    solve_step(mass, force, directions, rows, dt, v)
    for i in range(size):
        x[i] += dt * v[i]
    for i in range(n):
        acceleration[i] += v[i] / dt
        reported = rows[FORCE, _DRIVE * n + i] / constants[SCALE, i] + constants[OFFSET, i]
        motor_torque[i] = reported if drives[LIMIT, i] > 0 else 0.0
