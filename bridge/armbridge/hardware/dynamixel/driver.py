"""The Dynamixel driver: current mode for torque, and a position mode for position-only joints.

Invariants: the EEPROM, which holds the mode, is written only where it differs and only while the torque
is off. A position is `counts + bias`, where the bias hides the jumps that enabling and changing mode cause.
"""

import struct
from collections.abc import Mapping, Sequence

from armbridge.errors import BusError
from armbridge.hardware.buses.links import SerialLink
from armbridge.hardware.chain.bus import Answer
from armbridge.hardware.chain.driver import ChainDriver
from armbridge.hardware.dynamixel.bus import DynamixelChain
from armbridge.hardware.dynamixel.models import MODELS, X330, model_name
from armbridge.hardware.family import Setup
from armbridge.logs.ticks import EFFORT, POSITION, QD, TORQUE, Q
from armbridge_controllers.arrays import Array
from armbridge_protocol.control_table import Item, span
from armbridge_protocol.dynamixel import table
from armbridge_protocol.dynamixel.table import DriveMode, HardwareError, Mode
from armbridge_urdf.errors import InputError

_STORED = span(table.MODEL_NUMBER, table.BUS_WATCHDOG)
_MOTION = struct.Struct("<hii")
_POSITION_MODES = (Mode.POSITION, Mode.EXTENDED_POSITION, Mode.CURRENT_CAPPED_POSITION)
_MOST_FAST_SERVOS = 100
_MOST_JUMP_COUNTS = 200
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

    def __init__(self, link: SerialLink, setup: Setup) -> None:
        super().__init__(DynamixelChain(link, {motor.id: str(motor) for motor in setup.motors}), setup)
        self._models = {motor.id: MODELS[motor.model] for motor in setup.motors}
        self._by_current = [motor.id for motor in setup.motors if not motor.position_only]
        self._by_position = [motor.id for motor in setup.motors if motor.position_only]
        self._bias = dict.fromkeys(self._ids, 0)
        self._goal_range: dict[int, tuple[int, int]] = {}

    @property
    def write_time(self) -> float:
        currents = self._chain.write_time(table.GOAL_CURRENT, self._by_current)
        return currents + self._chain.write_time(table.GOAL_POSITION, self._by_position)

    def connect(self) -> None:
        self._memory = self._chain.fetch(_STORED, self._ids)
        for servo, motor in self._motors.items():
            model, number = self._models[servo], self._stored(servo, table.MODEL_NUMBER)
            if number != model.number:
                raise InputError(
                    f"{motor} is an {model_name(number)}, not an {motor.model}; "
                    f"set joints.{motor.joint}.motor in the arm file"
                )
            if not motor.position_only and model.current_limit is None:
                raise InputError(
                    f'{motor} is an {motor.model}, which has no current control; set mode = "position"'
                )
            self._bias[servo] = self._ignored_offset(servo)
        self._fast = len(self._ids) <= _MOST_FAST_SERVOS and all(
            self._stored(servo, table.FIRMWARE) >= model.frame.fast_read_firmware
            for servo, model in self._models.items()
        )
        delays = (self._stored(servo, table.RETURN_DELAY) for servo in self._ids)
        self._chain.return_delay = max(delays) * table.RETURN_DELAY_STEP

    def enable(self, hold: Array, travel: Array) -> None:
        chain = self._chain
        self._memory = chain.fetch(_STORED, self._ids)
        off = [servo for servo in self._ids if not self._gives_torque(servo, self._memory[servo], 0)]
        for servo in self._ids:
            self._refuse_unfit(servo, powered=servo not in off)
        self._release(off)  # to clear an expired watchdog with the torque on would bring back the old current
        before = chain.get(table.PRESENT_POSITION, self._ids)
        before = {servo: counts + self._bias[servo] for servo, counts in before.items()}
        self._store_modes({s: self._mode_for(s, before[s], travel[:, self._index[s]]) for s in off})
        for servo in self._ids:
            self._goal_range[servo] = self._range_of_goals(servo)

        chain.put(
            table.BUS_WATCHDOG, dict.fromkeys([*off, *self._by_position], 0), "that its watchdog is cleared"
        )
        self._set_position_loops(off)
        still = dict.fromkeys((servo for servo in self._by_current if servo in off), 0)
        here = self._goals_at_rest([servo for servo in self._by_position if servo in off])
        # A change of mode leaves Goal Current at its limit, and a goal that is written with the torque
        # off may not last. So goals go both before the switch and straight after it.
        chain.put(table.GOAL_CURRENT, still, "a goal of no current")
        chain.put(table.GOAL_POSITION, here, "a goal where it stands")
        with self._powering(off):
            on = dict.fromkeys(off, 1)
            chain.send((table.TORQUE_ENABLE, on), (table.GOAL_CURRENT, still), (table.GOAL_POSITION, here))
            chain.put(table.TORQUE_ENABLE, on, "that its torque is on")
            self._rebias(before)
            # A position loop holds by itself once the host is gone, so only current mode needs a watchdog.
            steps = max(1, round(self._setup.watchdog / table.WATCHDOG_STEP))
            chain.put(table.BUS_WATCHDOG, dict.fromkeys(self._by_current, steps), "its watchdog")

    def write(self, command: Array) -> None:
        torques, positions = command[TORQUE].tolist(), command[POSITION].tolist()
        currents = {
            servo: self._within_range(
                servo, torques[self._index[servo]] / self._models[servo].torque_per_count
            )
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
        column[QD] = velocity * table.RAD_PER_S_PER_COUNT
        if model.current_limit is not None and model.frame.senses_torque:
            column[EFFORT] = current * model.torque_per_count

    def _condition(self, answer: Answer) -> tuple[bool, str | None]:
        start = self.check.address
        powered = self._gives_torque(answer.id, answer.data, start)
        faults = table.HARDWARE_ERROR.decode(answer.data, start)
        if errors := [words for bit, words in _ERRORS.items() if faults & bit]:
            return powered, f"{' and '.join(errors)}, and says so until its power is cycled"
        expired = table.BUS_WATCHDOG.decode(answer.data, start) == table.WATCHDOG_EXPIRED
        return powered, "was stopped by its bus watchdog" if expired and answer.id in self._live else None

    def _gives_torque(self, servo: int, memory: bytes, start: int) -> bool:
        """Torque Enable may stay set when the watchdog has left a servo in current mode limp."""
        expired = table.BUS_WATCHDOG.decode(memory, start) == table.WATCHDOG_EXPIRED
        limp = expired and self._stored(servo, table.OPERATING_MODE) == Mode.CURRENT
        return bool(table.TORQUE_ENABLE.decode(memory, start)) and not limp

    def _stored(self, servo: int, item: Item) -> int:
        return item.decode(self._memory[servo])

    def _ignored_offset(self, servo: int) -> int:
        offset = self._stored(servo, table.HOMING_OFFSET)
        ignored = (
            self._stored(servo, table.OPERATING_MODE) == Mode.POSITION and abs(offset) > table.MOST_OFFSET
        )
        return offset if ignored else 0

    def _refuse_unfit(self, servo: int, *, powered: bool) -> None:
        motor, model = self._motors[servo], self._models[servo]
        mode = self._stored(servo, table.OPERATING_MODE)
        if powered and mode not in (_POSITION_MODES if motor.position_only else (Mode.CURRENT,)):
            raise InputError(
                f"{motor} is powered in operating mode {mode}, and to change that would drop the arm; "
                "support the arm and cycle its power first"
            )
        if motor.position_only:
            return
        firmware = self._stored(servo, table.FIRMWARE)
        if firmware < table.WATCHDOG_FIRMWARE and model.frame is not X330:
            raise InputError(
                f"{motor} has firmware {firmware}, with no bus watchdog to end a torque if the host dies; "
                f'update it to {table.WATCHDOG_FIRMWARE} or later, or set mode = "position"'
            )
        most = (self._stored(servo, table.CURRENT_LIMIT) + 1) * model.torque_per_count
        if most < min(motor.effort, model.safe_effort):
            raise InputError(
                f"{motor} stores a Current Limit worth {most:.3g} N m, below the {motor.effort:.3g} N m "
                f"of joints.{motor.joint}.effort; lower the one or raise the other"
            )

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
        for item, values in (table.DRIVE_MODE, drive_modes), (table.OPERATING_MODE, modes):
            changes = {servo: value for servo, value in values.items() if value != self._stored(servo, item)}
            self._chain.put(item, changes, "its mode")
        ignored = {servo: self._ignored_offset(servo) for servo in modes}
        self._memory |= self._chain.fetch(_STORED, list(modes))
        for servo in modes:
            self._bias[servo] += self._ignored_offset(servo) - ignored[servo]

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
        no_profile = dict.fromkeys(self._by_position, 0)
        self._chain.put(span(table.PROFILE_ACCELERATION, table.PROFILE_VELOCITY), no_profile, "its profile")
        self._chain.put(table.POSITION_I, dict.fromkeys(resting, 0), "its gains")
        gains = {s: self._motors[s].p_gain or self._models[s].p_gain for s in resting}
        self._chain.put(table.POSITION_P, gains, "its gains")
        self._chain.put(table.GOAL_PWM, caps, "its output limit")

    def _goals_at_rest(self, ids: Sequence[int]) -> dict[int, int]:
        goals = self._chain.get(table.PRESENT_POSITION, ids)
        for servo in ids:
            if self._stored(servo, table.OPERATING_MODE) == Mode.POSITION:
                goals[servo] %= table.COUNTS_PER_TURN
        return goals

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
