"""Joint limits as walls: a command that would carry a joint past its range or its speed is overridden.

The speed allowed at a distance d from a limit is that from which the joint stops there if it coasts for T
and then brakes at a, and at most its velocity limit:

    v(d) = sqrt((a T)^2 + 2 a d) - a T        and d / T past the limit, so that the wall pushes back

A command is left alone unless the model predicts, from qdd = M^-1 (tau - h - load), that it will soon take
the joint over that speed. From then until it asks for less, the joint is given at most

    tau = h + load + kd (v(d) - qd) + I dv/dt

With T = kd / kp, this is a spring and damper at the limit itself. It is a control barrier function
for each joint alone (Ames et al., "Control barrier functions: theory and applications", 2019). `load` is what
the model leaves unexplained, such as a payload or a hand, from a first-order disturbance observer.

A position-only servo closes its own loop, so there the goal is slowed instead: see `clamps.py`.
"""

from math import inf, isfinite, sqrt

import numpy as np

from armbridge.config.arm import Arm
from armbridge.logs.ticks import AGE, KD, KP, POSITION, QD, TORQUE, VELOCITY, Q
from armbridge.runtime.clamps import (
    BRAKING,
    CEILING,
    EFFORT,
    EFFORT_STEP,
    FLOOR,
    MOST_KD,
    POSITION_ONLY,
    SPEED,
    SPEED_TRIP,
)
from armbridge_controllers.arrays import Array
from armbridge_controllers.compiled import compiled
from armbridge_controllers.control.gains import Gains

# Rows of the constants: the wall's gains, the limit on a motion's acceleration, and how far a joint may run
# ahead of a target that stops in time, and its Coulomb and viscous friction.
_KP, _KD, _PLANNED, _SLACK, _COULOMB, _VISCOUS = range(6)
# Rows of the memory. `_SIDE` is 1 or -1 while a wall has the joint, and `_EXCESS` is tau - h - load.
_SIDE, _LOAD, _LAST_SPEED, _LAST_SAMPLED, _EXCESS, _MEASURED, _PERIOD, _DAMPING = range(8)

_SLACKS = {"rad": 0.005, "m": 0.001}
_SPEED_TOLERANCE = 1.1  # a motion at the velocity limit is followed with some ripple
_LOAD_SECONDS = 0.1  # the observer's time constant: long enough to smooth a differenced velocity
_REACTION_TICKS = 2.5  # from a sample, to a command, to the sample that shows its effect
_INERTIA_SECONDS = 0.02  # M changes slowly, and is the dearest part
_CREEP = 0.01  # of the velocity limit: at a lower speed, friction may be anywhere in its range
_LEAST_INERTIA = 1e-9


class Walls:
    """`bounds` is the guard's table, which it goes on changing."""

    def __init__(self, arm: Arm, bounds: Array, gains: Gains) -> None:
        n = arm.model.n
        slack = [_SLACKS[joint.unit] for joint in arm.description.independent]
        self._model, self._bounds = arm.model, bounds
        drives = arm.model.drives
        friction = drives.coulomb + drives.joint_coulomb, drives.viscous + drives.joint_viscous
        self._constants = np.array([gains.kp, gains.kd, arm.limits.acceleration, slack, *friction])
        self._creep = _CREEP * arm.limits.velocity
        self._sliding = np.zeros(n)
        self._reaction = _REACTION_TICKS / arm.rate + arm.file.delay
        self._memory, self._still, self._no_target = np.zeros((8, n)), np.zeros(n), np.full((3, n), np.nan)
        self._inertia, self._inertia_due = np.stack([np.eye(n)] * 2), -inf
        self.reset()

    @property
    def load(self) -> Array:
        """(n,) The torque that the joints have lately needed beyond the model's."""
        return np.array(self._memory[_LOAD])

    def reset(self) -> None:
        self._memory[:], self._inertia_due = 0.0, -inf
        self._memory[_LAST_SAMPLED] = np.nan

    def restrain(self, t: float, reading: Array, before: Array, target: Array | None, command: Array) -> None:
        """Changes `command` (5, n) in place.

        `before` (n,) is the torque sent in the last tick, and `target` (3, n) is given if it is followed.
        """
        if t >= self._inertia_due:
            self._inertia_due = t + _INERTIA_SECONDS
            _with_inverse(self._model.mass_matrix(reading[Q]), self._inertia)
        _beyond_creep(reading, self._creep, sliding := self._sliding)
        bias = self._model.expected_effort(reading[Q], sliding, self._still)
        _restrain(
            *(
                t,
                self._reaction,
                reading,
                sliding,
                before,
                bias,
                self._no_target if target is None else target,
            ),
            *(self._inertia, self._bounds, self._constants, self._memory, command),
        )


@compiled
def _with_inverse(mass: Array, inertia: Array) -> None:
    """`inertia` (2, n, n) gets M and its inverse, by Gauss-Jordan: numpy's call costs more than a tick."""
    n, inverse = len(mass), inertia[1]
    for i in range(n):
        for j in range(n):
            inertia[0, i, j] = inverse[i, j] = mass[i, j] + _LEAST_INERTIA * (i == j)
    for k in range(n):
        pivot, inverse[k, k] = inverse[k, k], 1.0
        for j in range(n):
            inverse[k, j] /= pivot
        for i in range(n):
            if i != k:
                share, inverse[i, k] = inverse[i, k], 0.0
                for j in range(n):
                    inverse[i, j] -= share * inverse[k, j]


@compiled
def _beyond_creep(reading: Array, creep: Array, sliding: Array) -> None:
    for j in range(len(creep)):
        sliding[j] = reading[QD, j] if abs(reading[QD, j]) > creep[j] else 0.0


@compiled
def _beyond(torque: float, friction: float) -> float:
    return torque - min(max(torque, -friction), friction)


@compiled
def _observe(
    t: float,
    reading: Array,
    sliding: Array,
    before: Array,
    bias: Array,
    mass: Array,
    constants: Array,
    memory: Array,
) -> None:
    """load += dt / tau (tau_sent - h - M qdd - load), for each joint that has given a new sample."""
    n = len(before)
    for j in range(n):
        dt = t - reading[AGE, j] - memory[_LAST_SAMPLED, j]
        memory[_MEASURED, j] = (reading[QD, j] - memory[_LAST_SPEED, j]) / dt if dt > 1e-5 else 0.0
    for j in range(n):
        sampled = t - reading[AGE, j]
        dt = sampled - memory[_LAST_SAMPLED, j]
        if dt > 1e-5 and isfinite(before[j]):
            memory[_PERIOD, j] = min(dt, _LOAD_SECONDS)
            unexplained = before[j] - bias[j]
            for k in range(n):
                unexplained -= mass[j, k] * memory[_MEASURED, k]
            change = _beyond(unexplained - memory[_LOAD, j], 0.0 if sliding[j] else constants[_COULOMB, j])
            memory[_LOAD, j] += min(dt / _LOAD_SECONDS, 0.3) * change
        memory[_LAST_SAMPLED, j], memory[_LAST_SPEED, j] = sampled, reading[QD, j]


@compiled
def _restrain(
    t: float,
    reaction: float,
    reading: Array,
    sliding: Array,
    before: Array,
    bias: Array,
    target: Array,
    inertia: Array,
    bounds: Array,
    constants: Array,
    memory: Array,
    command: Array,
) -> None:
    n, mass, inverse = len(before), inertia[0], inertia[1]
    _observe(t, reading, sliding, before, bias, mass, constants, memory)
    for j in range(n):
        q, qd, most = reading[Q, j], reading[QD, j], bounds[EFFORT, j]
        asked = command[TORQUE, j] + command[KP, j] * (command[POSITION, j] - q)
        asked += command[KD, j] * (command[VELOCITY, j] - qd)
        excess = min(max(asked, -most), most) - bias[j] - memory[_LOAD, j]
        # Damping in the drive soon takes up an excess, unless the effort limit has cut it off.
        memory[_DAMPING, j] = min(command[KD, j], bounds[MOST_KD, j]) if abs(asked) < most else 0.0
        memory[_EXCESS, j] = 0.0 if bounds[POSITION_ONLY, j] else excess

    for j in range(n):
        if bounds[POSITION_ONLY, j]:
            continue
        q, kp, kd, braking = reading[Q, j], constants[_KP, j], constants[_KD, j], bounds[BRAKING, j]
        hold, qdd = bias[j] + memory[_LOAD, j], 0.0
        for k in range(n):
            qdd += inverse[j, k] * _beyond(memory[_EXCESS, k], constants[_COULOMB, k])
        # A torque cannot be taken back faster than `effort_rate`, and acts at half its size meanwhile.
        lag = max(reaction, reading[AGE, j] + 1.5 * memory[_PERIOD, j])  # on a bus that has become slow
        ahead = lag + abs(memory[_EXCESS, j]) / bounds[EFFORT_STEP, j] / 2
        qdd /= 1 + (constants[_VISCOUS, j] + memory[_DAMPING, j]) * inverse[j, j] * ahead
        coasting = max(lag, kd / max(kp, 1e-12))
        fastest = bounds[SPEED, j] if isfinite(bounds[SPEED_TRIP, j]) else inf
        held, memory[_SIDE, j] = memory[_SIDE, j], 0.0

        for side in (1.0, -1.0):  # everything below is signed towards this side's limit
            wall = bounds[CEILING, j] if side > 0 else bounds[FLOOR, j]
            room, speed = side * (wall - q), side * reading[QD, j]
            stoppable = room / coasting
            if room > 0 and isfinite(room):
                stoppable = sqrt((braking * coasting) ** 2 + 2 * braking * room) - braking * coasting
            soon = speed + side * qdd * ahead
            too_fast, too_near = soon > _SPEED_TOLERANCE * fastest, soon > stoppable
            if (too_fast or too_near) and isfinite(target[0, j]):
                # A motion may run at the velocity limit and end on a limit. Only a departure from it counts.
                aim, spare = max(side * target[1, j], 0.0), side * (wall - target[0, j])
                soon = max(soon - side * target[2, j] * ahead, 0.0)
                spare -= aim**2 / (2.1 * constants[_PLANNED, j])
                lead = side * (q - target[0, j]) + (soon - aim) * ahead + (soon**2 - aim**2) / (2 * braking)
                too_fast &= soon > _SPEED_TOLERANCE * fastest
                too_near &= spare < -constants[_SLACK, j] / 2 or lead > max(constants[_SLACK, j], spare / 2)
            allowed = min(stoppable, fastest)
            if not (too_fast or too_near or (held == side and speed > 0.8 * allowed)):
                continue

            # What the free joints' torques do to this one is cancelled.
            feed_forward = 0.0
            for k in range(n):
                if k != j and memory[_SIDE, k] == 0.0:
                    reach, last = (
                        bounds[EFFORT_STEP, k] * reaction / 2,
                        before[k] - bias[k] - memory[_LOAD, k],
                    )
                    acting = min(max(memory[_EXCESS, k], last - reach), last + reach)
                    if isfinite(last) and not bounds[POSITION_ONLY, k]:
                        feed_forward -= side * inverse[j, k] * acting / inverse[j, j]
            if stoppable < fastest and speed > 0:
                slowing = braking * speed / (max(stoppable, 0.0) + braking * coasting)
                feed_forward -= min(slowing, 2 * braking) / inverse[j, j]
            pushing = side * (before[j] - hold)
            if pushing > 0:
                feed_forward -= kd * inverse[j, j] * pushing**2 / (2 * bounds[EFFORT_STEP, j])
            ceiling = feed_forward + kd * (allowed - speed)
            if side * memory[_EXCESS, j] > ceiling:
                memory[_SIDE, j], memory[_EXCESS, j] = side, side * ceiling
                # The spring about the present pose is for a host that stalls.
                command[POSITION, j], command[VELOCITY, j] = q, side * allowed
                command[KP, j], command[KD, j], command[TORQUE, j] = kp, kd, hold + side * feed_forward
                break
