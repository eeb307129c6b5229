"""The Feetech driver. The servos have a position loop and no torque mode.

Invariants: nothing is written that outlasts a release or a power cycle, and the stored calibration (homing
offset and position limits) is never written at all. A goal switches the torque on, so none goes to a servo
unless it is known to be still enabled. "Load" is the drive's duty and not a torque, so no effort is reported.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from armbridge.errors import BusError
from armbridge.hardware.backend import Modes, StopMode
from armbridge.hardware.buses.links import SerialLink
from armbridge.hardware.chain.bus import Answer
from armbridge.hardware.chain.driver import ChainDriver
from armbridge.hardware.family import Feedback, Setup
from armbridge.hardware.feetech.bus import WHOLE_TABLE, FeetechChain, model_in
from armbridge.hardware.feetech.models import D_GAIN, MODELS, P_GAIN, stall_torque
from armbridge.hardware.feetech.overload import OverloadWatch
from armbridge.logs.ticks import POSITION, QD, Q
from armbridge_controllers.arrays import Array
from armbridge_protocol.control_table import Item, span
from armbridge_protocol.feetech import table
from armbridge_protocol.feetech.table import Health, Mode, Phase, Switch
from armbridge_urdf.errors import InputError

_log = logging.getLogger(__name__)

# A shaft that overshoots from count 4095 to 0 is driven the long way round, so goals keep clear of both.
WRAP_MARGIN_COUNTS = 24
_SLACK_COUNTS = 48
# Far above the no-load speed. A goal speed of 0 is not used, as it may mean either "fastest" or "stop".
_NO_SPEED_CAP = 16_000
_ERRORS = {
    Health.VOLTAGE: "has a supply voltage out of range",
    Health.ENCODER: "has an encoder fault",
    Health.OVERHEATING: "is overheated",
    Health.CURRENT: "draws too much current",
    Health.OVERLOAD: "is overloaded, and has cut its output",
}


class FeetechDriver(ChainDriver):
    motion = span(table.PRESENT_POSITION, table.PRESENT_SPEED)
    switch = table.TORQUE_SWITCH
    check = Item(table.TORQUE_SWITCH.address, 3)
    voltage = table.VOLTAGE
    temperature = table.TEMPERATURE
    temperature_limit = table.TEMPERATURE_LIMIT
    voltage_limits = table.MIN_VOLTAGE, table.MAX_VOLTAGE
    volts_per_count = table.VOLTS_PER_COUNT
    family = "feetech"
    blocks = WHOLE_TABLE, span(table.ACCELERATION_LIMIT, table.ACCELERATION_FACTOR)
    settings = (
        *(table.MODE, table.POSITION_P, table.POSITION_D, table.POSITION_I, table.ACCELERATION_LIMIT),
        *(table.ACCELERATION, table.GOAL_PWM, table.GOAL_SPEED, table.OUTPUT_LIMIT),
        table.LOCK,  # last, so that none of the others is stored for good
    )

    def __init__(self, link: SerialLink, setup: Setup) -> None:
        super().__init__(FeetechChain(link, {motor.id: str(motor) for motor in setup.motors}), setup)
        self._overload = OverloadWatch({}, {}, {})
        self._speed_unit: dict[int, int] = {}
        self._goal_range: dict[int, tuple[int, int]] = {}
        self._out_of_range: set[int] = set()

    @property
    def modes(self) -> Modes:
        ranges = np.array([self._stored_range(servo) for servo in self._ids]).T
        return replace(super().modes, reach=(ranges - table.CENTRE_COUNTS) * table.RAD_PER_COUNT)

    @property
    def write_time(self) -> float:
        return self._chain.write_time(table.GOAL_POSITION, self._ids)

    def connect(self) -> None:
        self._meet()
        # A servo without the speed that a run gives it has restarted since, and so has its own settings.
        self._borrowed.forget([s for s in self._ids if not self._is_ours(s, table.GOAL_SPEED)])
        for servo, motor in self._motors.items():
            self._refuse_other_model(servo)
            if not motor.position_only:
                raise InputError(
                    f'{motor} is an {motor.model}, which has no torque mode; set mode = "position"'
                )
            fine = self._stored(servo, table.PHASE) & Phase.FINE_SPEED_UNIT
            self._speed_unit[servo] = 1 if fine else table.SPEED_STEP_COUNTS
        delays = (self._stored(servo, table.RETURN_DELAY) for servo in self._ids)
        self._chain.return_delay = max(delays) * table.RETURN_DELAY_STEP

    def enable(self, hold: Array, travel: Array) -> None:
        chain = self._chain
        self._read_tables(self._ids)
        off = [servo for servo in self._ids if self._stored(servo, table.TORQUE_SWITCH) != Switch.ON]
        for servo in self._ids:
            self._goal_range[servo] = self._stored_range(servo)
            self._refuse_unfit(servo, powered=servo not in off)
        self._out_of_range.clear()

        with self._enabling(off):
            self._change(table.LOCK, dict.fromkeys(self._ids, 1), "that its memory is locked")
            self._set_limits()
            for item, values in {
                table.MODE: dict.fromkeys(off, int(Mode.POSITION)),
                table.POSITION_P: {servo: self._motors[servo].p_gain or P_GAIN for servo in off},
                table.POSITION_D: dict.fromkeys(off, D_GAIN),
                table.POSITION_I: dict.fromkeys(off, 0),
            }.items():
                self._change(item, values, "its mode and gains")
            self._set_ramps()
            chain.put(table.GOAL_POSITION, self._goals_at_rest(off), "a goal where it stands")
            chain.put(table.TORQUE_SWITCH, dict.fromkeys(off, Switch.ON), "that its torque is on")

    def read(self, feedback: Feedback, patience: float) -> None:
        super().read(feedback, patience)
        self._overload.look(self._chain, self._live, patience)

    def stop(self, stop_mode: StopMode, hold: Array) -> None:
        if stop_mode == "hold":
            with suppress(BusError):  # one that is silent is named below
                limits = {s: limit for s, limit in self._overload.lasting.items() if s in self._live}
                self._chain.put(table.OUTPUT_LIMIT, limits, "its output limit")
        super().stop(stop_mode, hold)

    def write(self, command: Array) -> None:
        goals = {}
        for servo, position in zip(self._ids, command[POSITION].tolist(), strict=True):
            if servo in self._live and servo not in self._chain.missed:
                counts = position / table.RAD_PER_COUNT + table.CENTRE_COUNTS
                goals[servo] = self._within_range(servo, counts)
                if (abs(counts - goals[servo]) > _SLACK_COUNTS) != (servo in self._out_of_range):
                    self._out_of_range ^= {servo}
                    self._unchecked.add(servo)
        self._chain.send((table.GOAL_POSITION, goals))

    def _take_motion(self, answer: Answer, column: Array) -> None:
        position = table.PRESENT_POSITION.decode(answer.data, self.motion.address)
        speed = table.PRESENT_SPEED.decode(answer.data, self.motion.address)
        column[Q] = (position - table.CENTRE_COUNTS) * table.RAD_PER_COUNT
        column[QD] = speed * self._speed_unit[answer.id] * table.RAD_PER_COUNT

    def _condition(self, answer: Answer) -> tuple[bool, str | None]:
        errors = [words for bit, words in _ERRORS.items() if answer.flags & bit]
        if answer.id in self._out_of_range and answer.id in self._live:
            errors.append(
                f"was sent beyond {self._range_in_words(answer.id)}; narrow the joint's lower and upper, "
                "or have `armbridge calibrate` centre it"
            )
        return answer.data[0] == Switch.ON, " and ".join(errors) or None

    def _refuse_other_model(self, servo: int) -> None:
        motor, found = self._motors[servo], model_in(self._memory[servo])
        model, key = MODELS[motor.model], f"joints.{motor.joint}.motor"
        volts, most = (
            self._stored(servo, i) * table.VOLTS_PER_COUNT for i in (table.VOLTAGE, table.MAX_VOLTAGE)
        )
        if found in MODELS and volts > most and not MODELS[found].takes(volts):
            self._refuse_wrong_supply(servo)
        is_for_less = found in MODELS and MODELS[found].takes(most) and MODELS[found].volts < model.volts
        if self._stored(servo, table.MODEL_NUMBER) != model.number or is_for_less:
            raise InputError(f"{motor} is an {found}, not an {motor.model}; set {key} in the arm file")
        if not model.takes(volts):
            raise InputError(
                f"{motor} is on {volts:.1f} V, but an {motor.model} is made for {model.volts:g} V. "
                "Switch the power off, and read the servo's label: "
                f"use a lower voltage, or if it is an {found}, set {key}"
            )

    def _stored_range(self, servo: int) -> tuple[int, int]:
        low, high = self._stored(servo, table.MIN_POSITION), self._stored(servo, table.MAX_POSITION)
        return max(low, WRAP_MARGIN_COUNTS), min(high, table.COUNTS_PER_TURN - 1 - WRAP_MARGIN_COUNTS)

    def _within_range(self, servo: int, counts: float) -> int:
        low, high = self._goal_range[servo]
        return round(min(max(counts, low), high))

    def _range_in_words(self, servo: int) -> str:
        low, high = self._goal_range[servo]
        return f"the counts {low} to {high} that its stored limits allow"

    def _refuse_unfit(self, servo: int, *, powered: bool) -> None:
        motor, mode = self._motors[servo], self._stored(servo, table.MODE)
        self._refuse_wrong_supply(servo)
        if powered and mode != Mode.POSITION:
            raise InputError(
                f"{motor} is powered in mode {mode}, and to change that would drop the arm; "
                "support the arm and cycle its power first"
            )
        low, high = self._goal_range[servo]
        if low >= high:
            raise InputError(
                f"{motor} stores no position limits, as for multi-turn use; set them to 0 and 4095"
            )
        position = self._stored(servo, table.PRESENT_POSITION)
        if abs(position - self._within_range(servo, position)) > _SLACK_COUNTS:
            raise InputError(
                f"{motor} is at count {position}, outside {self._range_in_words(servo)}, "
                "and would jump there; move it by hand first"
            )

    def _set_limits(self) -> None:
        """Cap the output at the joint's effort, and leave the speed to the host."""
        caps = {
            servo: min(
                round(table.FULL_OUTPUT * motor.effort / stall_torque(motor)),
                self._stored(servo, table.MAX_OUTPUT),
            )
            for servo, motor in self._motors.items()
        }
        speeds = {servo: _NO_SPEED_CAP // unit for servo, unit in self._speed_unit.items()}
        self._overload = OverloadWatch(self._motors, self._memory, caps)
        self._change(table.GOAL_SPEED, speeds, "its speed limit")
        self._change(table.OUTPUT_LIMIT, self._overload.caps, "its output limit", self._overload.lasting)
        self._change(table.GOAL_PWM, dict.fromkeys(self._ids, 0), "its profile")

    def _set_ramps(self) -> None:
        """Each ramp gets the arm file's acceleration, or else the greatest.

        The factory's limit is a fifth of that. The maker calls it read-only, but LeRobot writes it.
        """
        ramps = dict.fromkeys(self._ids, table.MOST_ACCELERATION)
        for servo, motor in self._motors.items():
            if motor.acceleration:
                ramps[servo] = min(
                    max(1, round(motor.acceleration / table.RAD_PER_S2_PER_COUNT)), ramps[servo]
                )
        self._change(table.ACCELERATION, ramps, "its acceleration")
        limited = {
            s: ramp for s, ramp in ramps.items() if 0 < self._stored(s, table.ACCELERATION_LIMIT) < ramp
        }
        with suppress(BusError):
            self._change(table.ACCELERATION_LIMIT, limited, "its greatest acceleration")
        for servo, most in self._chain.get(table.ACCELERATION_LIMIT, list(limited)).items():
            if most < limited[servo]:
                _log.warning(
                    "%s limits its acceleration to %.2g rad/s^2 and will lag; set servo_acceleration to that",
                    self._motors[servo],
                    most * table.RAD_PER_S2_PER_COUNT,
                )

    def _goals_at_rest(self, ids: Sequence[int]) -> dict[int, int]:
        positions = self._chain.get(table.PRESENT_POSITION, ids)
        return {servo: self._within_range(servo, counts) for servo, counts in positions.items()}
