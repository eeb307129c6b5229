"""The simulated arm as a backend: no wire, and the modes of the arm's own servos."""

from collections import deque

import numpy as np

from armbridge.clock import Clock
from armbridge.config.arm import Arm
from armbridge.hardware.backend import BusHealth, Modes, StopMode
from armbridge.hardware.motor_space import MotorSpace
from armbridge.hardware.wiring import motors_of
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
from armbridge.sim.sensors import Sensors
from armbridge.sim.world import PlantWorld
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.gains import joint_gains


class SimBackend:
    """The arm starts at `start` with its motors already carrying it. It differs from `arm` by `[plant]`."""

    is_simulation = True

    def __init__(self, arm: Arm, clock: Clock, start: Array) -> None:
        twin, differences = arm.twin(emulated=False), arm.file.plant
        self.plant = Plant(twin, start)
        self.world = PlantWorld(self.plant)
        self._sensors = Sensors(arm, differences, np.ones(len(start)), differences.seed)
        self._delay = arm.file.delay + differences.delay
        # Encoders are at the motors, which shows if they have play or are not wired as the model says.
        self._to_joints = np.linalg.inv(arm.gears) if differences.joints else None
        self.health = BusHealth()
        self.powered = True
        motors, real_motors = motors_of(arm), motors_of(twin)
        position_only = np.array([motor.position_only for motor in motors])
        # A motor that serves two joints cannot run a PD loop on either.
        most = np.where(arm.coupled & ~position_only, 0.0, np.inf)
        self.modes = Modes(position_only, most, most, frozenset({"hold", "damp", "release"}))
        self._arm, self._clock, self._gears = arm, clock, arm.gears
        self._space = MotorSpace(arm.gears, arm.zeros, turns=np.zeros(len(motors)))
        self._to_motor_gain = 1 / np.diag(arm.gears) ** 2
        # A position-only servo has its own gains, whatever the model takes them for.
        self._command_gains = np.tile(self._to_motor_gain, (2, 1))
        self._limit = np.array([each.effort for each in motors])
        for j in np.flatnonzero(position_only):
            told, real = motors[j], real_motors[j]
            self._limit[j] *= real.supply
            pairs = ((real.stiffness, told.stiffness), (real.damping, told.damping))
            self._command_gains[:, j] *= [
                own / stated if own is not None and stated else 1.0 for own, stated in pairs
            ]
        self._on_the_way: deque[tuple[float, Array]] = deque()
        self.plant.motor_torque[:] = self.plant.drives[TORQUE] = self.plant.holding_effort()
        self.plant.drives[LIMIT] = self._limit
        self._effort, self._read_at = self.plant.motor_torque @ self._gears, 0.0
        self._now: float | None = None  # the world waits for its first command

    def enable(self, rate: float) -> None:
        self.plant.drives[LIMIT] = self._limit
        self.powered = True

    def read(self, reading: Array) -> None:
        self._catch_up()
        if self._to_joints is None:
            reading[Q], reading[QD] = self.plant.q, self.plant.qd
        else:
            reading[Q] = self._to_joints @ (self.plant.motor_position - self._arm.zeros)
            reading[QD] = self._to_joints @ self.plant.motor_velocity
        # A drive's spring pulls at a target that moves in steps. The end of a slow loop's period would show
        # only the trough of that sawtooth, so the effort is the mean since the last reading.
        if (seconds := self.plant.time - self._read_at) > 0:
            self._effort, self._read_at = self.plant.motor_impulse @ self._gears / seconds, self.plant.time
            self.plant.motor_impulse[:] = 0.0
        reading[EFFORT] = self._effort
        if not self._sensors.exact:
            self._sensors.spoil(reading[Q], reading[QD], reading[EFFORT])
        reading[AGE], reading[TEMPERATURE:] = 0.0, np.nan

    def write(self, command: Array) -> None:
        drives = np.empty_like(command)
        self._space.to_motors(command, drives)
        # Here the command's gains also stand for a position-only servo's own loop, coupled or not.
        drives[KP : KD + 1] = command[KP : KD + 1] * self._command_gains
        if self._now is None:
            self._now = self._clock.now()
        self._on_the_way.append((self._now + self._delay, drives))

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
