"""The Dynamixel driver: current mode for torque, and a position mode for position-only joints.

Invariants: the EEPROM, which holds the mode, is written only where it differs and only while the torque
is off. A position is `counts + bias`, where the bias hides the jumps that enabling and changing mode cause.
A servo obeys what is sent to its Secondary ID too, so none may have one that is another's of this arm.
"""

import struct
from collections.abc import Mapping, Sequence
from math import inf

from armbridge.errors import BusError
from armbridge.hardware.buses.links import SerialLink
from armbridge.hardware.chain.bus import Answer
from armbridge.hardware.chain.driver import ChainDriver
from armbridge.hardware.dynamixel import refusals
from armbridge.hardware.dynamixel.bus import DynamixelChain
from armbridge.hardware.dynamixel.models import MODELS
from armbridge.hardware.family import Setup
from armbridge.logs.ticks import EFFORT, POSITION, QD, TORQUE, Q
from armbridge_controllers.arrays import Array
from armbridge_protocol.control_table import Item, span
from armbridge_protocol.dynamixel import table
from armbridge_protocol.dynamixel.table import DriveMode, HardwareError, Mode

_MOTION = struct.Struct("<hii")
_RESET_BY_MODE = (
    *(table.VELOCITY_I, table.VELOCITY_P, table.POSITION_D, table.POSITION_I, table.POSITION_P),
    *(table.FEEDFORWARD_2ND, table.FEEDFORWARD_1ST, table.PROFILE_ACCELERATION, table.PROFILE_VELOCITY),
    *(table.GOAL_PWM, table.GOAL_CURRENT),
)
_MOST_FAST_SERVOS = 100
_MOST_JUMP_COUNTS = 200
_NEAR_COUNTS = 64  # that a limp joint may sink between two packets
_NO_CURRENT_COUNTS = 8  # a servo that is off may read a few
_ERRORS = {
    HardwareError.VOLTAGE: "has a supply voltage out of range",
    HardwareError.OVERHEATING: "is overheated",
    HardwareError.ENCODER: "has an encoder fault",
    HardwareError.ELECTRICAL: "has an electrical fault",
    HardwareError.OVERLOAD: "is overloaded",
}


class DynamixelDriver(ChainDriver):
    motion = span(table.PRESENT_CURRENT, table.PRESENT_POSITION)
    switch = table.TORQUE_ENABLE
    check = span(table.TORQUE_ENABLE, table.BUS_WATCHDOG)
    voltage = table.VOLTAGE
    temperature = table.TEMPERATURE
    temperature_limit = table.TEMPERATURE_LIMIT
    voltage_limits = table.MIN_VOLTAGE, table.MAX_VOLTAGE
    volts_per_count = table.VOLTS_PER_COUNT
    family = "dynamixel"
    blocks = span(table.MODEL_NUMBER, table.BUS_WATCHDOG), span(table.GOAL_PWM, table.TEMPERATURE)
    # The first resets the others, and the last two change what a write to the others would do.
    settings = (
        table.OPERATING_MODE,
        table.BUS_WATCHDOG,
        *_RESET_BY_MODE,
        table.SECONDARY_ID,
        table.DRIVE_MODE,
    )

    def __init__(self, link: SerialLink, setup: Setup) -> None:
        super().__init__(DynamixelChain(link, {motor.id: str(motor) for motor in setup.motors}), setup)
        self._models = {motor.id: MODELS[motor.model] for motor in setup.motors}
        self._by_current = [motor.id for motor in setup.motors if not motor.position_only]
        self._by_position = [motor.id for motor in setup.motors if motor.position_only]
        self._bias = dict.fromkeys(self._ids, 0)
        self._speeds = dict.fromkeys(self._ids, 0.0)
        self._goal_range: dict[int, tuple[int, int]] = {}

    @property
    def write_time(self) -> float:
        currents = self._chain.write_time(table.GOAL_CURRENT, self._by_current)
        return currents + self._chain.write_time(table.GOAL_POSITION, self._by_position)

    def connect(self) -> None:
        self._meet()
        for servo, motor in self._motors.items():
            refusals.refuse_other_model(motor, self._memory[servo])
        self._fast = len(self._ids) <= _MOST_FAST_SERVOS and all(
            self._stored(servo, table.FIRMWARE) >= (model.frame.fast_read_firmware or inf)
            for servo, model in self._models.items()
        )
        delays = (self._stored(servo, table.RETURN_DELAY) for servo in self._ids)
        self._chain.return_delay = max(delays) * table.RETURN_DELAY_STEP

    def is_reversed(self, servo: int) -> bool:
        return bool(self._stored(servo, table.DRIVE_MODE) & DriveMode.REVERSE)

    def enable(self, hold: Array, travel: Array) -> None:
        self._read_tables(self._ids)
        off = [servo for servo in self._ids if not self._gives_torque(servo, self._memory[servo], 0)]
        for servo, motor in self._motors.items():
            refusals.refuse_unfit(motor, self._memory[servo], powered=servo not in off)
            self._refuse_wrong_supply(servo)
        strangers = sorted(self._heard.difference(self._ids))
        refusals.refuse_strange_followers(self._motors, self._chain.get(table.SECONDARY_ID, strangers))
        followers = dict.fromkeys(refusals.followers(self._motors, self._memory, off), table.NO_SECONDARY_ID)
        self._forget_swapped(self._ids)
        with self._enabling(off):
            kinds = {servo: self._kind(servo) for servo in self._ids}
            self._borrowed.note(table.MODEL_NUMBER.address, kinds, dict.fromkeys(kinds, ()))
            self._switch_off(off)  # or to clear an expired watchdog would bring back the old current
            self._change(table.SECONDARY_ID, followers, "its Secondary ID")
            self._clear_expired_watchdogs(self._ids)
            self._change(table.BUS_WATCHDOG, dict.fromkeys([*off, *self._by_position], 0), "its watchdog")
            before = self._chain.get(table.PRESENT_POSITION, self._ids)
            before = {servo: counts + self._bias[servo] for servo, counts in before.items()}
            self._store_modes({s: self._mode_for(s, before[s], travel[:, self._index[s]]) for s in off})
            self._goal_range = {servo: self._range_of_goals(servo) for servo in self._ids}
            self._set_position_loops(off)
            self._switch_on(off)
            self._rebias(before)
            # A position loop holds by itself once the host is gone, so only current mode needs a watchdog.
            steps = dict.fromkeys(self._by_current, max(1, round(self._setup.watchdog / table.WATCHDOG_STEP)))
            self._change(table.BUS_WATCHDOG, steps, "its watchdog", later=dict.fromkeys(steps, 0))

    def write(self, command: Array) -> None:
        torques, positions = command[TORQUE].tolist(), command[POSITION].tolist()
        currents = {
            servo: self._current_for(servo, torques[self._index[servo]])
            for servo in self._by_current
            if servo in self._live
        }
        goals = {
            servo: self._within_range(servo, _counts(positions[self._index[servo]]) - self._bias[servo])
            for servo in self._by_position
            if servo in self._live
        }
        self._chain.send((table.GOAL_CURRENT, currents), (table.GOAL_POSITION, goals))

    def _take_motion(self, answer: Answer, column: Array) -> None:
        current, velocity, position = _MOTION.unpack(answer.data)
        model = self._models[answer.id]
        column[Q] = (position + self._bias[answer.id] - table.CENTRE_COUNTS) * table.RAD_PER_COUNT
        column[QD] = self._speeds[answer.id] = velocity * table.RAD_PER_S_PER_COUNT
        if model.frame.senses_torque:
            column[EFFORT] = current * model.torque_per_count

    def _condition(self, answer: Answer) -> tuple[bool, str | None]:
        start = self.check.address
        powered = self._gives_torque(answer.id, answer.data, start)
        faults = table.HARDWARE_ERROR.decode(answer.data, start)
        if errors := [words for bit, words in _ERRORS.items() if faults & bit]:
            return powered, f"{' and '.join(errors)}, and reports that until its power is cycled"
        expired = table.BUS_WATCHDOG.decode(answer.data, start) == table.WATCHDOG_EXPIRED
        return powered, "was stopped by its bus watchdog" if expired and answer.id in self._live else None

    def _gives_torque(self, servo: int, memory: bytes, start: int) -> bool:
        """Torque Enable may stay set when the watchdog has left a servo in current mode limp."""
        expired = table.BUS_WATCHDOG.decode(memory, start) == table.WATCHDOG_EXPIRED
        limp = expired and self._stored(servo, table.OPERATING_MODE) == Mode.CURRENT
        return bool(table.TORQUE_ENABLE.decode(memory, start)) and not limp

    def _read_tables(self, ids: Sequence[int]) -> None:
        """A change of mode may make a Homing Offset count, or stop counting."""
        ignored = {servo: self._ignored_offset(servo) for servo in ids if servo in self._memory}
        super()._read_tables(ids)
        for servo in ids:
            self._bias[servo] += self._ignored_offset(servo) - ignored.get(servo, 0)

    def _is_ours(self, servo: int, item: Item) -> bool:
        """Goal Current is a command in current mode, so it goes by whether the mode is ours."""
        if item == table.GOAL_CURRENT and item.address in self._borrowed.notes.get(servo, {}):
            item = table.OPERATING_MODE
        return super()._is_ours(servo, item)

    def _put_back(self, ids: Sequence[int]) -> None:
        """No expired watchdog is left, and no torque waiting for the next enable, whoever's they were."""
        self._forget_swapped(ids)
        self._clear_expired_watchdogs(ids)
        self._leave_no_current(ids)
        super()._put_back(ids)

    def _restore(self, item: Item, values: Mapping[int, int]) -> None:
        if item == table.GOAL_CURRENT:
            values = {
                s: v for s, v in values.items() if self._stored(s, table.OPERATING_MODE) != Mode.CURRENT
            }
        super()._restore(item, values)
        if item == table.OPERATING_MODE:
            self._read_tables(list(values))
            self._leave_no_current(list(values))

    def _kind(self, servo: int) -> int:
        """Its model number, negative if it is reversed. A servo has no serial number to be known by."""
        return self._stored(servo, table.MODEL_NUMBER) * (-1 if self.is_reversed(servo) else 1)

    def _forget_swapped(self, ids: Sequence[int]) -> None:
        """A run sets mostly factory values, so those alone do not tell its servo from a new one."""
        noted = {s: self._borrowed.notes.get(s, {}).get(table.MODEL_NUMBER.address) for s in ids}
        self._borrowed.forget([s for s, note in noted.items() if note and note.found != self._kind(s)])

    def _leave_no_current(self, ids: Sequence[int]) -> None:
        by_current = [s for s in ids if self._stored(s, table.OPERATING_MODE) == Mode.CURRENT]
        self._zero_currents(by_current)
        self._read_tables(by_current)

    def _clear_expired_watchdogs(self, ids: Sequence[int]) -> None:
        expired = [s for s in ids if self._stored(s, table.BUS_WATCHDOG) == table.WATCHDOG_EXPIRED]
        self._chain.put(table.BUS_WATCHDOG, dict.fromkeys(expired, 0), "that its watchdog is cleared")
        self._read_tables(expired)

    def _zero_currents(self, ids: Sequence[int]) -> None:
        def is_none(servo: int, current: int) -> bool:
            return abs(current) <= _NO_CURRENT_COUNTS

        self._chain.put(table.GOAL_CURRENT, dict.fromkeys(ids, 0), "a goal of no current", is_none)

    def _ignored_offset(self, servo: int) -> int:
        offset = self._stored(servo, table.HOMING_OFFSET)
        ignored = (
            self._stored(servo, table.OPERATING_MODE) == Mode.POSITION and abs(offset) > table.MOST_OFFSET
        )
        return offset if ignored else 0

    def _mode_for(self, servo: int, position: int, travel: Array) -> Mode:
        """One-turn position mode is kept only if the whole travel lies within its limits."""
        if not self._motors[servo].position_only:
            return Mode.CURRENT
        counts = position - self._bias[servo]
        shift = position - counts % table.COUNTS_PER_TURN
        needed = (_counts(travel[0]) - shift, _counts(travel[1]) - shift, position - shift)
        low, high = self._stored(servo, table.MIN_POSITION), self._stored(servo, table.MAX_POSITION)
        fits = (
            self._stored(servo, table.OPERATING_MODE) == Mode.POSITION
            and low <= min(needed) <= max(needed) <= high
        )
        return Mode.POSITION if fits else Mode.EXTENDED_POSITION

    def _store_modes(self, modes: Mapping[int, Mode]) -> None:
        # Left set, this bit would let the next goal power a servo that has rebooted and lost its limits.
        drive_modes = {
            s: self._stored(s, table.DRIVE_MODE) & ~int(DriveMode.TORQUE_ON_BY_GOAL) for s in modes
        }
        self._change(table.DRIVE_MODE, drive_modes, "its mode")
        changed = [s for s, mode in modes.items() if mode != self._stored(s, table.OPERATING_MODE)]
        found = {item: {servo: self._stored(servo, item) for servo in changed} for item in _RESET_BY_MODE}
        ignored = {servo: self._ignored_offset(servo) for servo in changed}
        self._change(table.OPERATING_MODE, {servo: int(modes[servo]) for servo in changed}, "its mode")
        for servo in changed:
            self._bias[servo] += self._ignored_offset(servo) - ignored[servo]
        self._read_tables(changed)
        for item in _RESET_BY_MODE if changed else ():
            self._borrowed.note(item.address, found[item], {s: [self._stored(s, item)] for s in changed})

    def _range_of_goals(self, servo: int) -> tuple[int, int]:
        """A sync write of a goal beyond this would be dropped without a word, and leave the old one."""
        motor, mode = self._motors[servo], self._stored(servo, table.OPERATING_MODE)
        if mode == Mode.POSITION:
            return self._stored(servo, table.MIN_POSITION), self._stored(servo, table.MAX_POSITION)
        if mode != Mode.CURRENT:
            return -table.MOST_COUNTS, table.MOST_COUNTS
        most = int(
            min(motor.effort / self._models[servo].torque_per_count, self._stored(servo, table.CURRENT_LIMIT))
        )
        return -most, most

    def _within_range(self, servo: int, counts: float) -> int:
        low, high = self._goal_range[servo]
        return round(min(max(counts, low), high))

    def _current_for(self, servo: int, torque: float) -> int:
        motor = self._motors[servo]
        torque = min(max(torque, -motor.effort), motor.effort)
        return self._within_range(
            servo, self._models[servo].current_for(torque, self._speeds[servo], motor.supply)
        )

    def _set_position_loops(self, off: Sequence[int]) -> None:
        """Make each a plain spring with a capped output. One that carries the arm keeps its gains."""
        resting = [servo for servo in self._by_position if servo in off]
        caps = {
            servo: min(
                round(table.FULL_PWM * self._motors[servo].effort / self._models[servo].stall_torque),
                self._stored(servo, table.PWM_LIMIT),
            )
            for servo in self._by_position
        }
        for item in table.PROFILE_ACCELERATION, table.PROFILE_VELOCITY:
            self._change(item, dict.fromkeys(self._by_position, 0), "its profile")
        for item, values in {
            table.POSITION_P: {s: self._motors[s].p_gain or self._models[s].p_gain for s in resting},
            table.POSITION_D: {s: self._models[s].d_gain for s in resting},
            **dict.fromkeys(
                (table.POSITION_I, table.FEEDFORWARD_1ST, table.FEEDFORWARD_2ND), dict.fromkeys(resting, 0)
            ),
        }.items():
            self._change(item, values, "its gains")
        self._change(table.GOAL_PWM, caps, "its output limit")

    def _switch_on(self, off: Sequence[int]) -> None:
        """A change of mode leaves Goal Current at its limit, so goals go before the switch.

        With the torque off, a goal may follow the present value instead of lasting. So one that reads back
        nearly right will do, and each is sent again straight after the switch.
        """
        chain, turn = self._chain, table.COUNTS_PER_TURN
        one_turn = {servo for servo in off if self._stored(servo, table.OPERATING_MODE) == Mode.POSITION}
        here = chain.get(table.PRESENT_POSITION, [servo for servo in self._by_position if servo in off])
        here = {servo: counts % turn if servo in one_turn else counts for servo, counts in here.items()}
        still = dict.fromkeys((servo for servo in self._by_current if servo in off), 0)
        on = dict.fromkeys(off, 1)

        def is_near(servo: int, goal: int) -> bool:
            return abs((goal % turn if servo in one_turn else goal) - here[servo]) <= _NEAR_COUNTS

        self._zero_currents(list(still))
        chain.put(table.GOAL_POSITION, here, "a goal where it stands", is_near)
        chain.send((table.TORQUE_ENABLE, on), (table.GOAL_CURRENT, still), (table.GOAL_POSITION, here))
        chain.put(table.TORQUE_ENABLE, on, "that its torque is on")

    def _rebias(self, before: Mapping[int, int]) -> None:
        """Enabling may fold a position into one turn. Any other jump means that it is not understood."""
        for servo, counts in self._chain.get(table.PRESENT_POSITION, self._ids).items():
            jump = before[servo] - counts - self._bias[servo]
            turns = round(jump / table.COUNTS_PER_TURN) * table.COUNTS_PER_TURN
            if abs(jump - turns) > _MOST_JUMP_COUNTS:
                raise BusError(
                    f"{self._motors[servo]} jumped by {(turns - jump) * table.RAD_PER_COUNT:.2f} rad "
                    "as it was enabled; keep the arm still, and check the servo's Homing Offset"
                )
            self._bias[servo] += turns


def _counts(position: float) -> float:
    return position / table.RAD_PER_COUNT + table.CENTRE_COUNTS
