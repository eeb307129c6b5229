"""The guard's arithmetic, compiled because it runs on every tick."""

from math import isfinite, sqrt

from armbridge.logs.ticks import AGE, KD, KP, POSITION, QD, TEMPERATURE, TORQUE, VELOCITY, VOLTAGE, Q
from armbridge_controllers.arrays import Array
from armbridge_controllers.compiled import compiled

# The rows of the guard's table of bounds, (ROWS, n). FLOOR and CEILING are LOWER and UPPER, but for a joint
# that started past one: it may be held there, and is never sent further. A servo's goal may lead its joint
# by LEAD_KD qd, up to MOST_LEAD, beyond its effort: that much is lost to its speed, and moves nothing.
(
    LOWER,
    UPPER,
    MARGIN,
    SPEED,
    SPEED_TRIP,
    EFFORT,
    EFFORT_STEP,
    TRACKING,
    OLDEST,
    HOTTEST,
    LEAST_VOLTS,
    MOST_VOLTS,
    POSITION_ONLY,
    MOST_KP,
    MOST_KD,
    SERVO_KP,
    SERVO_KD,
    BRAKING,
    FLOOR,
    CEILING,
    LEAD_KD,
    MOST_LEAD,
) = range(ROWS := 22)

# A servo's goal may move this much faster than its joint, or it could never catch up.
_GOAL_HEADROOM = 1.2
_MOST_RIPPLE = 0.25  # of the effort limit
_HOST_DELAY_TICKS = 2.0  # a spring that acts this late takes kp times as long from the damping

TRIPS = ("", "reading", "stale", "position", "velocity", "temperature", "voltage")


@compiled
def first_trip(reading: Array, bounds: Array, all_trips: bool) -> tuple[int, int]:
    """The index in TRIPS of what is wrong, and the joint. Without `all_trips`, only blindness counts."""
    for j in range(reading.shape[1]):
        if not (isfinite(reading[Q, j]) and isfinite(reading[QD, j])):
            return 1, j
        if reading[AGE, j] > bounds[OLDEST, j]:
            return 2, j
    for j in range(reading.shape[1] if all_trips else 0):
        if not bounds[LOWER, j] - bounds[MARGIN, j] <= reading[Q, j] <= bounds[UPPER, j] + bounds[MARGIN, j]:
            return 3, j
        if abs(reading[QD, j]) > bounds[SPEED_TRIP, j]:
            return 4, j
        if reading[TEMPERATURE, j] > bounds[HOTTEST, j]:
            return 5, j
        if reading[VOLTAGE, j] < bounds[LEAST_VOLTS, j] or reading[VOLTAGE, j] > bounds[MOST_VOLTS, j]:
            return 6, j
    return 0, 0


@compiled
def first_tracking_error(reading: Array, target: Array, bounds: Array) -> int:
    """The first joint that is too far from its target, or -1. A target past a limit counts as on it."""
    for j in range(len(target)):
        q = reading[Q, j]
        reachable = min(max(target[j], bounds[FLOOR, j]), bounds[CEILING, j])
        if abs(reachable - q) > bounds[TRACKING, j]:
            return j
    return -1


@compiled
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@compiled
def accept(request: Array, push: Array, reading: Array, bounds: Array, command: Array, totals: Array) -> int:
    """Copies `request` (5, n) to `command`, with `push` added and its targets within the limits.

    `totals[0]` gets the whole torque that was asked. Returns the first joint whose request is not finite or
    has a negative gain, with nothing changed, or else -1.
    """
    for j in range(request.shape[1]):
        whole = request[POSITION, j] + request[VELOCITY, j] + request[TORQUE, j] + push[j]
        if not isfinite(whole + request[KP, j] + request[KD, j]) or min(request[KP, j], request[KD, j]) < 0:
            return j
    for j in range(request.shape[1]):
        q, qd = reading[Q, j], reading[QD, j]
        kp, kd, torque = request[KP, j], request[KD, j], request[TORQUE, j]
        totals[0, j] = torque + kp * (request[POSITION, j] - q) + kd * (request[VELOCITY, j] - qd)
        bounds[FLOOR, j] = min(bounds[LOWER, j], max(bounds[FLOOR, j], q))
        bounds[CEILING, j] = max(bounds[UPPER, j], min(bounds[CEILING, j], q))
        command[POSITION, j] = _clip(request[POSITION, j], bounds[FLOOR, j], bounds[CEILING, j])
        command[VELOCITY, j] = _clip(request[VELOCITY, j], -bounds[SPEED, j], bounds[SPEED, j])
        command[KP, j], command[KD, j], command[TORQUE, j] = kp, kd, torque + push[j]
    return -1


@compiled
def _goal_speed(room: float, speed: float, limit: float, braking: float) -> float:
    """How fast a servo's goal may go on towards the end of a range that is `room` away.

    It comes to rest there, and waits for a joint whose `speed` that way has swung over its `limit`.
    """
    fastest = _GOAL_HEADROOM * limit - 2 * max(speed - 0.95 * limit, 0.0)
    return max(min(fastest, _GOAL_HEADROOM * sqrt(2 * braking * max(room, 0.0))), 0.0)


@compiled
def clamp(command: Array, reading: Array, bounds: Array, dt: float, sent: Array, totals: Array) -> None:
    """Turns `command` (5, n) into `sent`, which the drives can take and which keeps the effort's limits.

    `totals[1]` gets its whole torque. On entry `sent` and `totals[1]` hold the tick before, or NaN.
    """
    for j in range(command.shape[1]):
        q, qd, most = reading[Q, j], reading[QD, j], bounds[EFFORT, j]
        position, velocity = (
            command[POSITION, j],
            _clip(command[VELOCITY, j], -bounds[SPEED, j], bounds[SPEED, j]),
        )
        kp, kd, torque = command[KP, j], command[KD, j], command[TORQUE, j]

        if bounds[POSITION_ONLY, j]:
            # The servo's loop is a spring, so a torque is a shift of its goal.
            kp, kd = bounds[SERVO_KP, j], bounds[SERVO_KD, j]
            goal = position + _clip(torque + kd * velocity, -most, most) / kp
            goal = _clip(goal, bounds[FLOOR, j], bounds[CEILING, j])
            before = sent[POSITION, j] if isfinite(sent[POSITION, j]) else goal
            down = _goal_speed(before - bounds[FLOOR, j], -qd, bounds[SPEED, j], bounds[BRAKING, j])
            up = _goal_speed(bounds[CEILING, j] - before, qd, bounds[SPEED, j], bounds[BRAKING, j])
            goal = _clip(goal, before - down * dt, before + up * dt)
            damping = _clip(bounds[LEAD_KD, j] * qd, -bounds[MOST_LEAD, j], bounds[MOST_LEAD, j])
            position = _clip(goal, q + (damping - most) / kp, q + (damping + most) / kp)
            velocity, torque = 0.0, 0.0
            total = _clip(kp * (position - q) - kd * qd, -most, most)
        else:
            total = _clip(torque + kp * (position - q) + kd * (velocity - qd), -most, most)
            if isfinite(totals[1, j]):
                step = bounds[EFFORT_STEP, j] * dt
                total = _clip(_clip(total, totals[1, j] - step, totals[1, j] + step), -most, most)
            # The drive keeps as much of the PD loop as it can take; the rest becomes torque. No part
            # may exceed the limit by itself, or a drive that clips one part would undo the balance.
            kp, kd = min(kp, bounds[MOST_KP, j]), min(kd, bounds[MOST_KD, j])
            # Between ticks the drive's spring pulls at a target that stands still, which is a sawtooth of
            # kp v dt. Where that would use up the effort, the host takes what the drive's damping allows.
            if kp * abs(velocity) * dt > _MOST_RIPPLE * most:
                kp = max(_MOST_RIPPLE * most / (abs(velocity) * dt), kp - kd / (_HOST_DELAY_TICKS * dt))
            if kp * abs(position - q) > most:
                position = q + _clip(position - q, -most / kp, most / kp)
            if kd * abs(velocity - qd) > most:
                kd = most / abs(velocity - qd)
            feedback = kp * (position - q) + kd * (velocity - qd)
            if abs(total - feedback) > most:
                share = (total - _clip(total - feedback, -most, most)) / feedback
                kp, kd, feedback = kp * share, kd * share, feedback * share
            torque = _clip(total - feedback, -most, most)
        sent[POSITION, j], sent[VELOCITY, j], sent[TORQUE, j] = position, velocity, torque
        sent[KP, j], sent[KD, j], totals[1, j] = kp, kd, total
