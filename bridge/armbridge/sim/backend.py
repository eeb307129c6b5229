"""The simulated arm as a backend: exact readings, no wire, and the modes of the arm's own servos."""

from collections import deque

import numpy as np

from armbridge.clock import Clock
from armbridge.config.arm import Arm
from armbridge.hardware.backend import BusHealth, Modes, StopMode
from armbridge.hardware.motor_space import MotorSpace
from armbridge.hardware.wiring import setup_of
from armbridge.logs.ticks import (
    AGE,
    EFFORT,
    KD,
    KP,
    LIMIT,
    POSITION,
    QD,
    TEMPERATURE,
    TORQUE,
    VELOCITY,
    Q,
)
from armbridge.sim.plant import Plant
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.gains import joint_gains


class SimBackend:
    """The arm starts at `start` with its motors already carrying it."""

    is_simulation = True

    def __init__(self, arm: Arm, clock: Clock, start: Array) -> None:
        self.plant = Plant(arm, start)
        self.health = BusHealth()
        self.powered = True
        motors = setup_of(arm).motors
        position_only = np.array([motor.position_only for motor in motors])
        # A motor that serves two joints cannot run a PD loop on either.
        most = np.where(arm.coupled & ~position_only, 0.0, np.inf)
        self.modes = Modes(position_only, most, most, frozenset({"hold", "damp", "release"}))
        self._arm, self._clock, self._gears = arm, clock, arm.gears
        self._space = MotorSpace(arm.gears, arm.zeros, turns=np.zeros(len(motors)))
        self._to_motor_gain = 1 / np.diag(arm.gears) ** 2
        self._limit = np.array([each.effort * (each.supply if each.position_only else 1) for each in motors])
        self._on_the_way: deque[tuple[float, Array]] = deque()
        self.plant.motor_torque[:] = self.plant.drives[TORQUE] = self.plant.holding_effort()
        self.plant.drives[LIMIT] = self._limit
        self._now: float | None = None  # the world waits for its first command

    def enable(self, rate: float) -> None:
        self.plant.drives[LIMIT] = self._limit
        self.powered = True

    def read(self, reading: Array) -> None:
        self._catch_up()
        reading[Q], reading[QD] = self.plant.q, self.plant.qd
        reading[EFFORT] = self.plant.motor_torque @ self._gears
        reading[AGE], reading[TEMPERATURE:] = 0.0, np.nan

    def write(self, command: Array) -> None:
        drives = np.empty_like(command)
        self._space.to_motors(command, drives)
        # Here the command's gains also stand for a position-only servo's own loop, coupled or not.
        drives[KP : KD + 1] = command[KP : KD + 1] * self._to_motor_gain
        if self._now is None:
            self._now = self._clock.now()
        self._on_the_way.append((self._now + self._arm.file.delay, drives))

    def stop(self, stop_mode: StopMode) -> None:
        self._on_the_way.clear()
        drives, gains = self.plant.drives, joint_gains(self._arm.model, 1 / self._arm.rate)
        drives[POSITION], drives[VELOCITY] = self.plant.motor_position, 0.0
        drives[KP] = gains.kp * self._to_motor_gain * (stop_mode == "hold")
        drives[KD] = gains.kd * self._to_motor_gain
        drives[TORQUE] = self.plant.holding_effort() * (stop_mode == "hold")
        self.powered = stop_mode == "hold"
        if stop_mode == "release":
            drives[LIMIT] = 0.0

    def close(self) -> None:
        self.plant.close()

    def _catch_up(self) -> None:
        if self._now is None:
            return
        now = self._clock.now()
        while self._on_the_way and self._on_the_way[0][0] <= now:
            due, drives = self._on_the_way.popleft()
            self.plant.advance(due - self._now)
            self.plant.drives[:LIMIT], self._now = drives, max(due, self._now)
        self.plant.advance(now - self._now)
        self._now = now
