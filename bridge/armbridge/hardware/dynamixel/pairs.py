"""Two Dynamixels that face each other on one joint, as at the shoulder and elbow of the ALOHA arms.

The rest of the product sees one motor of twice the strength. Each of the two gets half of the torque, and a
goal of its own: their horns never line up to a count, and with one goal they would strain against each other.
"""

from dataclasses import replace

import numpy as np

from armbridge.hardware.backend import Modes, StopMode
from armbridge.hardware.buses.links import SerialLink
from armbridge.hardware.dynamixel.driver import DynamixelDriver
from armbridge.hardware.family import Driver, Feedback, Setup
from armbridge.logs.ticks import AGE, EFFORT, POSITION, TEMPERATURE, TORQUE, VOLTAGE, Q
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import InputError

_MOST_SLIP = 0.1  # rad; the gears' play and the frame's flex are a tenth of it
_PATIENCE = 0.12


def driver_for(link: SerialLink, setup: Setup) -> Driver:
    paired = any(motor.shadow_id is not None for motor in setup.motors)
    return (PairedDriver if paired else DynamixelDriver)(link, setup)


class PairedDriver:
    """It drives the m motors of the setup and then their shadows. `_leaders` indexes those that have one."""

    def __init__(self, link: SerialLink, setup: Setup) -> None:
        motors = self._motors = setup.motors
        self._leaders = [index for index, motor in enumerate(motors) if motor.shadow_id is not None]
        halves = [motor.one_of_pair() for motor in motors]
        shadows = [replace(m, id=m.shadow_id, shadow_id=None) for m in halves if m.shadow_id is not None]
        self._servos = DynamixelDriver(link, replace(setup, motors=(*halves, *shadows)))
        self._feedback = Feedback(len(halves) + len(shadows))
        self._columns = [*range(len(motors)), *self._leaders]
        self._shares = 1 / np.bincount(self._columns)[self._columns]
        self._offsets = np.zeros(len(self._columns))
        self._is_enabled = False

    @property
    def modes(self) -> Modes:
        modes, m = self._servos.modes, len(self._motors)
        assert modes.shutdown_temperature is not None
        hottest = modes.shutdown_temperature[:m].copy()
        np.minimum.at(hottest, self._columns, modes.shutdown_temperature)
        return Modes(
            modes.position_only[:m],
            modes.max_kp[:m],
            modes.max_kd[:m],
            modes.unaided,
            shutdown_temperature=hottest,
        )

    @property
    def turns(self) -> Array:
        return self._servos.turns[: len(self._motors)]

    @property
    def write_time(self) -> float:
        return self._servos.write_time

    def roll_call(self) -> set[int]:
        return self._servos.roll_call()

    def connect(self) -> None:
        self._servos.connect()

    def read(self, feedback: Feedback, patience: float) -> None:
        own, m = self._feedback, len(self._motors)
        self._servos.read(own, patience)
        feedback.values[...] = own.values[:, :m]
        feedback.powered[:] = own.powered[:m]
        feedback.errors.clear()
        feedback.errors.update((index, error) for index, error in own.errors.items() if index < m)
        for shadow, leader in enumerate(self._leaders, start=m):
            joint, other = feedback.values[:, leader], own.values[:, shadow]
            joint[EFFORT] += other[EFFORT]
            joint[AGE] = np.minimum(joint[AGE], other[AGE])
            joint[VOLTAGE] = np.fmin(joint[VOLTAGE], other[VOLTAGE])
            joint[TEMPERATURE] = np.fmax(joint[TEMPERATURE], other[TEMPERATURE])
            feedback.powered[leader] |= own.powered[shadow]
            if leader not in feedback.errors and (trouble := self._trouble(leader, shadow)):
                feedback.errors[leader] = trouble

    def enable(self, hold: Array, travel: Array) -> None:
        for motor in (self._motors[leader] for leader in self._leaders):
            assert motor.shadow_id is not None
            if self._servos.is_reversed(motor.id) == self._servos.is_reversed(motor.shadow_id):
                raise InputError(
                    f"{motor} and its shadow (id {motor.shadow_id}) face each other, and would pull opposite "
                    "ways; set the Reverse bit of Drive Mode in one of the two"
                )
        self._servos.read(self._feedback, _PATIENCE)
        positions = self._feedback.values[Q]
        self._offsets = positions - positions[self._columns]
        self._servos.enable(self._shared(hold), travel[:, self._columns] + self._offsets)
        self._is_enabled = True

    def write(self, command: Array) -> None:
        self._servos.write(self._shared(command))

    def set_fallback(self, hold: Array) -> None:
        """These servos have no command to fall back on."""

    def stop(self, stop_mode: StopMode, hold: Array) -> None:
        self._is_enabled = False
        self._servos.stop(stop_mode, self._shared(hold))

    def _shared(self, command: Array) -> Array:
        shared = command[:, self._columns]
        shared[POSITION] += self._offsets
        shared[TORQUE] *= self._shares
        return shared

    def _trouble(self, leader: int, shadow: int) -> str | None:
        own, named = self._feedback, f"its shadow (id {self._motors[leader].shadow_id})"
        if shadow in own.errors:
            return f"shares its joint with {named}, which {own.errors[shadow]}"
        if not self._is_enabled:
            return None
        if own.powered[leader] != own.powered[shadow]:
            return f"gives half its torque: {named if own.powered[leader] else 'it'} has its torque off"
        slip = own.values[Q, shadow] - own.values[Q, leader] - self._offsets[shadow]
        if own.values[AGE, shadow] == own.values[AGE, leader] and abs(slip) > _MOST_SLIP:
            return f"and {named} have turned apart; check their horns and screws"
        return None
