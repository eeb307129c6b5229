"""Turns the simulated arm's drives, friction, stops and stand into rows, and takes one step.

PyBullet's stepper is given the same rows of drives and friction, as forces and motors.
"""

import numpy as np

from armbridge.logs.ticks import KD, KP, LIMIT, POSITION, TORQUE, VELOCITY
from armbridge.sim.constraints import BIAS, FORCE, GAIN, HIGH, LOW, RIGID, solve_step
from armbridge_controllers.arrays import Array, Indices
from armbridge_controllers.compiled import compiled
from armbridge_controllers.dynamics import servo

_PUSH_OUT = 0.05  # the share of an overlap that one step undoes

# The rows that each joint has, in blocks of n.
_DRIVE, _FRICTION, _JOINT_FRICTION, _LOWER_STOP, _UPPER_STOP, _STAND, _GAP_BELOW, _GAP_ABOVE = range(8)
BLOCKS = 8
# The rows of the table of constants.
SCALE, OFFSET, _COULOMB, _LOAD_FRICTION, _ROOT_FRICTION, _FRICTION_SPEED, _JOINT_COULOMB = range(7)
LOWER, UPPER, GAP, ZERO, ROTOR, VISCOUS, JOINT_VISCOUS = range(7, 14)
# What holds a joint: nothing, a stand that it lies on, one that holds it fast, or a hand.
FREE, LYING, HELD_FAST, IN_HAND = range(4)
# The rows of `support`: which of those it is, and a hand's velocity and its greatest effort.
HELD_BY, HAND_VELOCITY, HAND_EFFORT = range(3)
# The rows of what PyBullet is told of each of its coordinates, and of what it says back.
PUSH, MOTOR_VELOCITY, MOTOR_EFFORT, ADDED_MASS = range(4)
_AT, _SPEED, _MOTOR_GAVE = range(3)
# The rows of PyBullet's stops: which way each coordinate's pushes, if it does, and what its motor last gave.
_SIDE, _GAVE = range(2)
_UNYIELDING = 1e6  # N m or N
_TOUCHING = 1e-6  # rad or m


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
def _set_drive(
    i: int,
    inertia: float,
    constants: Array,
    drives: Array,
    servos: Array,
    setpoints: Array,
    directions: Array,
    rows: Array,
    dt: float,
    x: Array,
    v: Array,
) -> None:
    """The row of motor `i`, whose joint has this `inertia`."""
    row = _DRIVE * drives.shape[1] + i
    scale, offset, limit = constants[SCALE, i], constants[OFFSET, i], drives[LIMIT, i]
    shaft = _along(directions, row, x) + constants[ZERO, i]
    error, damper, droop = drives[POSITION, i] - shaft, drives[KD, i], 0.0
    asked = drives[TORQUE, i] + drives[KD, i] * drives[VELOCITY, i]
    if servos[servo.STIFFNESS, i] > 0 and drives[KP, i] > 0 and limit > 0:
        _ramp(servos, setpoints, i, drives[POSITION, i], dt)
        error = servo.deadzone(setpoints[0, i] - shaft, servos[servo.PLAY, i])
        asked += servos[servo.DERIVATIVE, i] * setpoints[1, i]
        damper += servos[servo.DERIVATIVE, i]
        # The bounds go by the last step's speed, and too steep a line would make that oscillate.
        steepest = inertia / directions[row, i] ** 2 / dt
        droop = min(servos[servo.DROOP, i], steepest) * _along(directions, row, v)
    else:
        setpoints[0, i] = np.nan
    asked += drives[KP, i] * error
    low, high = (-limit - droop - offset, limit - droop - offset) if limit > 0 else (0.0, 0.0)
    gain = scale * (damper + dt * drives[KP, i])
    _set(rows, row, scale * (asked - offset), gain, scale * low, scale * high)


@compiled
def _set_friction(i: int, load: float, constants: Array, directions: Array, rows: Array, v: Array) -> None:
    """The rows of dry friction in drive `i`, which carries `load`, and in its joint."""
    n, smooth = constants.shape[1], constants[_FRICTION_SPEED, i]
    speed = max(abs(_along(directions, _FRICTION * n + i, v)), 1e-9)
    dry = constants[_COULOMB, i] + constants[_LOAD_FRICTION, i] * abs(load)
    dry += constants[_ROOT_FRICTION, i] * np.sqrt(speed)
    slope = np.tanh(speed / smooth) / speed if smooth > 0 else RIGID
    _set(rows, _FRICTION * n + i, 0.0, min(dry * slope, RIGID), -dry, dry)
    dry, speed = constants[_JOINT_COULOMB, i], max(abs(v[i]), 1e-9)
    slope = np.tanh(speed / smooth) / speed if smooth > 0 else RIGID
    _set(rows, _JOINT_FRICTION * n + i, 0.0, min(dry * slope, RIGID), -dry, dry)


@compiled
def _report(
    constants: Array, drives: Array, rows: Array, dt: float, motor_torque: Array, motor_impulse: Array
) -> None:
    n = len(motor_torque)
    for i in range(n):
        reported = rows[FORCE, _DRIVE * n + i] / constants[SCALE, i] + constants[OFFSET, i]
        motor_torque[i] = reported if drives[LIMIT, i] > 0 else 0.0
        motor_impulse[i] += dt * motor_torque[i]


@compiled
def step(
    counterbalance: Array,
    rotor_mass: Array,
    damping: Array,
    to_drive_load: Array,
    constants: Array,
    support: Array,
    drives: Array,
    servos: Array,
    setpoints: Array,
    x: Array,
    v: Array,
    acceleration: Array,
    motor_torque: Array,
    motor_impulse: Array,
    link_mass: Array,
    link_bias: Array,
    external: Array,
    directions: Array,
    rows: Array,
    dt: float,
) -> None:
    """One semi-implicit Euler step. `Mechanism` describes the arrays."""
    n, size, link_bias = len(link_bias), len(x), link_bias - counterbalance
    mass, force, load = np.empty((size, size)), np.empty(size), np.empty(n)
    for i in range(size):
        force[i] = (external[i] - link_bias[i] if i < n else 0.0) - _along(damping, i, v)
        for j in range(size):
            mass[i, j] = rotor_mass[i, j] + dt * damping[i, j] + (link_mass[i, j] if max(i, j) < n else 0.0)
    for i in range(n):
        load[i] = link_bias[i] + _along(link_mass, i, acceleration) - external[i]
    for i in range(n):
        _set_drive(i, mass[i, i], constants, drives, servos, setpoints, directions, rows, dt, x, v)
        _set_friction(i, _along(to_drive_load, i, load), constants, directions, rows, v)
        below, above = x[i] - constants[LOWER, i], constants[UPPER, i] - x[i]
        _set_stops(rows, _LOWER_STOP * n + i, _UPPER_STOP * n + i, below, above, dt)
        held = support[HELD_BY, i]
        if held == IN_HAND:
            most = support[HAND_EFFORT, i]
            _set(rows, _STAND * n + i, RIGID * support[HAND_VELOCITY, i], RIGID, -most, most)
        else:
            low = -np.inf if held == HELD_FAST or (held == LYING and link_bias[i] < -1e-6) else 0.0
            high = np.inf if held == HELD_FAST or (held == LYING and link_bias[i] > 1e-6) else 0.0
            _set(rows, _STAND * n + i, 0.0, RIGID, low, high)
        gap = constants[GAP, i]
        if gap > 0:
            lead = _along(directions, _GAP_BELOW * n + i, x)
            _set_stops(rows, _GAP_BELOW * n + i, _GAP_ABOVE * n + i, gap + lead, gap - lead, dt)
        acceleration[i] = -v[i] / dt
    solve_step(mass, force, directions, rows, dt, v)
    for i in range(size):
        x[i] += dt * v[i]
    for i in range(n):
        acceleration[i] += v[i] / dt
    _report(constants, drives, rows, dt, motor_torque, motor_impulse)


@compiled
def _catch(
    stops: Array, k: int, below: float, above: float, speed: float, dt: float, told: Array, place: int
) -> None:
    """Holds coordinate `k` with its motor if it would pass a stop, and until the stop has to pull.

    PyBullet's own limits act only once they are passed, throw the joint back, and cannot be moved reliably.
    """
    was, stops[_SIDE, k] = stops[_SIDE, k], 0.0
    for side, room in ((1.0, below), (-1.0, above)):
        stays = side * stops[_GAVE, k] > 0 and room < _TOUCHING
        if stays if was == side else room + side * speed * dt <= 0:
            stops[_SIDE, k] = side
            told[MOTOR_VELOCITY, place], told[MOTOR_EFFORT, place] = (
                side * escape_speed(room, dt),
                _UNYIELDING,
            )


@compiled
def before_bullet(
    sources: Indices,
    places: Indices,
    constants: Array,
    drives: Array,
    directions: Array,
    rows: Array,
    x: Array,
    v: Array,
    load: Array,
    carried: Array,
    stops: Array,
    told: Array,
    from_rotors: Array,
    inertia: Array,
    weight: Array,
    counterbalance: Array,
    support: Array,
    servos: Array,
    setpoints: Array,
    external: Array,
    dt: float,
) -> tuple[bool, bool]:
    """Fills `told` (4, coordinates) for one step of PyBullet's. Says whether its motors and masses changed.

    A force `bias - gain * v_next` is the force `bias - gain * v` on a mass that is greater by `gain * dt`, so
    stiff drives and damping are stable here too. Dry friction is a motor that aims at rest with a bounded
    effort. `Rotors` describes `sources`, `places` and `from_rotors`, and `weight` (n,) is gravity's torque.

    PyBullet works out each gear's force from nothing on every step. So the force that it `carried` (n,)
    in the last is put on both of its ends. That changes no motion, and leaves the solver only the change.
    """
    n, last = len(load), told.copy()
    told[:] = 0.0
    for i in range(n):
        joint, shaft, joint_slider, rotor = places[0, i], places[1, i], places[2, i], places[3, i]
        _set_drive(i, inertia[i], constants, drives, servos, setpoints, directions, rows, dt, x, v)
        _set_friction(i, load[i], constants, directions, rows, v)
        row, speed = _DRIVE * n + i, _along(directions, _FRICTION * n + i, v)
        gear = directions[row, i]
        if drives[LIMIT, i] <= 0:
            rows[GAIN, row] = 0.0
        asked = rows[BIAS, row] - rows[GAIN, row] * gear * speed
        rows[FORCE, row] = min(max(asked, rows[LOW, row]), rows[HIGH, row])
        for place in range(told.shape[1]):
            told[PUSH, place] += from_rotors[place, i] * (
                gear * rows[FORCE, row] - constants[VISCOUS, i] * speed
            )
        told[PUSH, joint] += external[i] + counterbalance[i] - constants[JOINT_VISCOUS, i] * v[i]
        told[ADDED_MASS, rotor] += dt * (gear**2 * rows[GAIN, row] + constants[VISCOUS, i])
        told[ADDED_MASS, joint_slider] += dt * constants[JOINT_VISCOUS, i]
        for place, row, rate in ((shaft, _FRICTION * n + i, speed), (joint, _JOINT_FRICTION * n + i, v[i])):
            smooth = rows[GAIN, row] * max(abs(rate), 1e-9) if constants[_FRICTION_SPEED, i] > 0 else np.inf
            told[MOTOR_EFFORT, place] += min(rows[HIGH, row], smooth)
        if support[HELD_BY, i] == HELD_FAST:
            told[MOTOR_EFFORT, joint] = _UNYIELDING
        elif support[HELD_BY, i] == IN_HAND:
            told[MOTOR_VELOCITY, joint] = support[HAND_VELOCITY, i]
            told[MOTOR_EFFORT, joint] = support[HAND_EFFORT, i]
        lying = support[HELD_BY, i] == LYING
        below = 0.0 if lying and weight[i] > 1e-6 else x[i] - constants[LOWER, i]
        above = 0.0 if lying and weight[i] < -1e-6 else constants[UPPER, i] - x[i]
        _catch(stops, i, below, above, v[i], dt, told, joint)
    for i in range(n):
        told[PUSH, places[3, i]] -= carried[i]
        told[PUSH, sources[_AT, i]] += carried[i]
    gaps = constants[GAP][constants[GAP] > 0]
    for k in range(n, len(x)):
        _catch(stops, k, gaps[k - n] + x[k], gaps[k - n] - x[k], v[k], dt, told, sources[_SPEED, k])
    motors = (told[MOTOR_VELOCITY:ADDED_MASS] != last[MOTOR_VELOCITY:ADDED_MASS]).any()
    return bool(motors), bool((told[ADDED_MASS] != last[ADDED_MASS]).any())


@compiled
def after_bullet(
    sources: Indices,
    places: Indices,
    constants: Array,
    drives: Array,
    directions: Array,
    rows: Array,
    x: Array,
    v: Array,
    load: Array,
    carried: Array,
    stops: Array,
    told: Array,
    said: Array,
    motor_torque: Array,
    motor_impulse: Array,
    dt: float,
) -> None:
    """Takes the state from `said` (coordinates, 3), and works out what each drive gave and carried."""
    n, before = len(load), v.copy()
    for i in range(len(x)):
        x[i], v[i] = said[sources[_AT, i], _AT], said[sources[_SPEED, i], _SPEED]
        stops[_GAVE, i] = said[sources[_SPEED, i], _MOTOR_GAVE]
    for i in range(n):
        row, speed = _DRIVE * n + i, _along(directions, _FRICTION * n + i, v)
        gear, change = directions[row, i], speed - _along(directions, _FRICTION * n + i, before)
        gave = rows[FORCE, row] - rows[GAIN, row] * gear * change
        friction = min(
            max(said[places[1, i], _MOTOR_GAVE], rows[LOW, _FRICTION * n + i]), rows[HIGH, _FRICTION * n + i]
        )
        load[i] = gear * gave + friction - constants[VISCOUS, i] * speed - constants[ROTOR, i] * change / dt
        rotor = places[3, i]
        if rotor == places[0, i]:
            inertia = constants[ROTOR, i] + told[ADDED_MASS, rotor]
            carried[i] += told[PUSH, rotor] + said[rotor, _MOTOR_GAVE] - inertia * change / dt
        if rows[LOW, row] < rows[FORCE, row] < rows[HIGH, row]:
            rows[FORCE, row] = min(max(gave, rows[LOW, row]), rows[HIGH, row])
    _report(constants, drives, rows, dt, motor_torque, motor_impulse)
