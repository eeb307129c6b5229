"""The backend for real servos, over any family's driver."""

from collections.abc import Callable
from dataclasses import replace
from math import inf
from statistics import median
from typing import Self

import numpy as np

from armbridge.config.arm import Arm
from armbridge.errors import BusError, ServoFault
from armbridge.hardware import readiness
from armbridge.hardware.backend import Modes, StopMode
from armbridge.hardware.buses.links import Link
from armbridge.hardware.family import CanFamily, Feedback
from armbridge.hardware.motor_space import MotorSpace
from armbridge.hardware.wiring import family_of, setup_of
from armbridge.logs.ticks import AGE, KD, KP, POSITION, TORQUE, Q
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import InputError

_FIRST_PATIENCE = 0.25
_SPARE_PATIENCE = 0.008
_READS_TIMED = 15
_TIMINGS = 4
_LONGEST_TIMING = 1.0
_FALLBACK_PERIOD = 0.05
_DEAD_BUS = 0.02
_FULL_EFFORT_ERROR = {"rad": 0.1, "m": 0.02}
# In rad/s. Both are far inside what a drive's own loop, at 1 kHz or more, keeps stable.
_HIGHEST_FREQUENCY, _HIGHEST_DAMPING_RATE = 100.0, 200.0
_LEAST_INERTIA = 1e-6


class ServoBackend:
    """Connects over `link`, which it then owns, and only reads until it is enabled.

    An emulated arm passes `emulated_at`, the pose that it was put in. Nothing can break there, so it needs
    neither calibration nor trustworthy effort limits. `holding_torque(q)` replaces the model's.
    """

    is_simulation = False

    def __init__(
        self,
        arm: Arm,
        link: Link,
        *,
        emulated_at: Array | None = None,
        holding_torque: Callable[[Array], Array] | None = None,
    ) -> None:
        setup, still = setup_of(arm), np.zeros(arm.model.n)
        self._holding_torque = holding_torque or (lambda q: arm.model.expected_effort(q, still, still))
        self._arm, self._link, self._clock, self._motors = arm, link, link.clock, setup.motors
        self._is_emulated = emulated_at is not None
        self._driver = family_of(arm).driver(link, setup)
        self.health = link.health
        readiness.check_roll(arm, self._motors, self._driver.roll_call(), link)
        self._driver.connect()

        n = len(self._motors)
        self._space = MotorSpace(arm.gears, arm.zeros, self._driver.turns)
        self._feedback = Feedback(n)
        self._counted = self._feedback.values[Q]
        self._command = np.full((5, n), np.nan)
        self._gains = np.zeros((2, n))
        self._enabled = False
        self._reported: set[tuple[int, str]] = set()
        self._fallback_due = inf
        self._last_heard = -inf
        self._is_dead = False
        self._queues_frames = isinstance(family_of(arm), CanFamily)
        self._patience = self._usual_patience = _FIRST_PATIENCE
        self._most_patience = min(arm.file.guard.sample_age, setup.watchdog or inf) / 3

        self._time_reads()
        if emulated_at is None:
            readiness.choose_turns(arm, self._space, self._counted)
        else:
            self._space.turn_towards(self._counted, emulated_at)
        self.modes = self._joint_modes()

    @property
    def powered(self) -> bool:
        return any(self._feedback.powered)

    def reachable_rate(self) -> float:
        """Ticks a second that the bus can carry, measured now with reads alone."""
        return 1 / (self._time_reads() + self._driver.write_time)

    def enable(self, rate: float) -> None:
        self.check(rate)
        self.power()

    def check(self, rate: float) -> None:
        """Refuses what `enable` does, with nothing but reads."""
        arm, driver = self._arm, self._driver
        if not self._is_emulated:
            readiness.check_file(arm)
        for _ in range(_TIMINGS):  # a busy spell on this machine is not the bus's fault
            if ((read_time := self._time_reads()) + driver.write_time) * rate <= 1:
                break
        readiness.check_rate(rate, read_time, driver.write_time, self._link)
        if not self._is_emulated and (objections := readiness.choose_turns(arm, self._space, self._counted)):
            raise InputError(f"{arm.label}: {objections[0]}")

    def power(self) -> None:
        arm, driver = self._arm, self._driver
        kp, kd = _holding_gains(arm, self._space.joint_positions(self._counted))
        self._gains[:] = np.minimum(kp, driver.modes.max_kp), np.minimum(kd, driver.modes.max_kd)
        self._command.fill(np.nan)
        were_off = np.logical_not(self._feedback.powered)
        driver.enable(self._hold(), self._space.travel(arm.limits.lower, arm.limits.upper))
        self._enabled = True
        self._reported.clear()
        self._fallback_due = self._clock.now()
        self._sample()  # enabling can make a count jump by a turn, and the first goal must allow for it
        idle = self._command = self._hold()
        idle[KP:, were_off] = 0
        for index, motor in enumerate(self._motors):
            if motor.position_only and motor.stiffness:
                idle[POSITION, index] += idle[TORQUE, index] / motor.stiffness

    def feed_watchdogs(self) -> None:
        """Between `power` and the first command. A motor that was on holds, and the rest give no torque."""
        self._driver.write(self._command)
        self._sample()

    def read(self, reading: Array) -> None:
        self._sample()
        feedback = self._feedback
        self._space.to_reading(feedback.values, self._clock.now(), reading)
        if self._enabled and (feedback.errors or False in feedback.powered):
            self._raise_news()

    def write(self, command: Array) -> None:
        if self._is_dead:  # it might wait in a blocked queue, and arrive stale
            self.health.dropped += 1
            return
        self._space.to_motors(command, self._command)
        self._driver.write(self._command)
        if (now := self._clock.now()) >= self._fallback_due:
            self._fallback_due = now + _FALLBACK_PERIOD
            self._driver.set_fallback(self._hold())

    def stop(self, stop_mode: StopMode) -> None:
        self._enabled = False
        self._fallback_due = inf
        self._driver.stop(stop_mode, self._hold())

    def close(self) -> None:
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _sample(self) -> None:
        timeouts, began = self.health.timeouts, self._clock.now()
        self._driver.read(self._feedback, self._patience)
        self._space.unwrap(self._counted)
        self._is_dead = False
        if self.health.timeouts != timeouts:
            self._note_timeout()
            return
        if self._queues_frames:
            self._last_heard = max(self._feedback.values[AGE].tolist())
        if self._patience > self._usual_patience:
            ample = 2.5 * (self._clock.now() - began)
            self._patience = max(self._usual_patience, min(self._patience, ample))

    def _note_timeout(self) -> None:
        """Reads wait longer while the whole bus is slow, but never for one silent motor among the rest."""
        sampled_at = self._feedback.values[AGE]
        if np.ptp(sampled_at) < self._usual_patience:
            self._patience = max(self._patience, min(2 * self._patience, self._most_patience))
        else:
            self._patience = self._usual_patience
        before, self._last_heard = self._last_heard, float(sampled_at.max())
        silence = self._clock.now() - self._last_heard
        is_lasting = silence > self._usual_patience + _DEAD_BUS
        # A CAN adapter keeps what nobody acknowledges, and not every one can be made to forget it.
        self._is_dead = self._last_heard == before and (is_lasting or self._queues_frames)
        if self._is_dead and is_lasting:
            self._link.discard_unsent()

    def _time_reads(self) -> float:
        """The median seconds that a read takes, from which follows how long later ones wait."""
        self._patience = self._usual_patience = _FIRST_PATIENCE
        began, times = self._clock.now(), []
        for _ in range(max(_READS_TIMED, len(self._motors))):
            start = self._clock.now()
            self._sample()
            times.append(self._clock.now() - start)
            if len(times) >= _READS_TIMED // 3 and self._clock.now() - began > _LONGEST_TIMING:
                break
        read_time = median(times)
        self._patience = self._usual_patience = 1.5 * (read_time + self._driver.write_time) + _SPARE_PATIENCE
        heard = self._feedback.values[AGE] >= began
        if silent := [
            str(motor) for motor, is_heard in zip(self._motors, heard, strict=True) if not is_heard
        ]:
            raise BusError(
                f"no position came from {', '.join(silent)} on {self._link.name}; check the cables"
            )
        return read_time

    def _joint_modes(self) -> Modes:
        modes = self._driver.modes
        scale = np.where(self._space.coupled, 0.0, np.diag(self._arm.gears) ** 2)
        reach = None
        if modes.reach is not None:
            ends = np.sort([self._space.joint_positions(end) for end in modes.reach], axis=0)
            reach = np.where(self._space.coupled, [[-inf], [inf]], ends)
        return replace(modes, max_kp=modes.max_kp * scale, max_kd=modes.max_kd * scale, reach=reach)

    def _hold(self) -> Array:
        """A position-only motor keeps its last goal, which already allows for its sag."""
        hold, q = np.zeros_like(self._command), self._space.joint_positions(self._counted)
        goal = self._command[POSITION]
        hold[POSITION] = np.where(self.modes.position_only & np.isfinite(goal), goal, self._counted)
        hold[[KP, KD]] = self._gains
        limit = self._arm.limits.effort
        gravity = np.clip(self._holding_torque(q), -limit, limit)
        hold[TORQUE] = self._space.motor_torques(gravity)
        return hold

    def _raise_news(self) -> None:
        feedback = self._feedback
        for index, motor in enumerate(self._motors):
            trouble = feedback.errors.get(index, None if feedback.powered[index] else "has its torque off")
            if trouble and (index, trouble) not in self._reported:
                self._reported.add((index, trouble))
                # In every family, a servo whose watchdog has acted takes no command until it is enabled anew.
                obeys = feedback.powered[index] and "watchdog" not in trouble
                raise ServoFault(f"{motor} {trouble}", joint=motor.joint, obeys=obeys)


def _holding_gains(arm: Arm, q: Array) -> tuple[Array, Array]:
    """kp and kd (n,) in motor units, with which the servos can hold the arm by themselves.

    They are as stiff as the effort limit makes useful, and critically damped.
    What bounds them is the inertia that a motor feels when all the others give way, 1 / (M^-1)_ii.
    """
    inverse, gear = np.linalg.inv(arm.gears), np.diag(arm.gears)
    mass = inverse.T @ (arm.model.mass_matrix(q) + _LEAST_INERTIA * np.eye(len(q))) @ inverse
    least_inertia = 1 / np.abs(np.diag(np.linalg.inv(mass)))
    errors = np.array([_FULL_EFFORT_ERROR[joint.unit] for joint in arm.description.independent])
    kp = np.minimum(arm.limits.effort / errors / gear**2, least_inertia * _HIGHEST_FREQUENCY**2)
    kd = np.minimum(2 * np.sqrt(kp * np.abs(np.diag(mass))), least_inertia * _HIGHEST_DAMPING_RATE)
    return kp, kd
