"""One emulated Feetech STS servo: its memory, and what each write to it does.

Where the maker is silent, it does what is worse for a driver. A goal switches the torque on, and the
torque switch drives to an old goal. The PWM command powers up at full duty. Address 7 delays replies.
Damping (switch value 2) is no more than off. There is no watchdog.
"""

from math import inf

from armbridge.hardware.family import Motor
from armbridge.hardware.feetech.models import MODELS, P_GAIN, stall_torque
from armbridge.sim.devices.chain import TableServo
from armbridge.sim.emulation.device import Rig
from armbridge_protocol.control_table import Item
from armbridge_protocol.feetech import table
from armbridge_protocol.feetech.table import Health, Mode, Phase, Switch
from armbridge_urdf.errors import InputError

_MEMORY_SIZE = 87
_WRITABLE = range(table.EEPROM.start, table.LOCK.end)
_EEPROM = slice(table.EEPROM.start, table.EEPROM.stop)
_OVERLOAD_TIME_STEP = 0.01
_STALL_AMPS = 2.5
_SPEED_LOOP_GAIN = 10
_MOST_COUNTS = 32_767
# As plain ints, because arithmetic on flags is too slow for every packet.
_HOT, _OVERLOADED = int(Health.OVERHEATING), int(Health.OVERLOAD)
_MULTI_TURN, _FINE_SPEED = int(Phase.MULTI_TURN), int(Phase.FINE_SPEED_UNIT)


class FeetechServo(TableServo):
    """It leaves the factory but for its id, its bit rate and a return delay of 0.

    `stored` is the EEPROM as it will be after a power cycle.
    """

    def __init__(self, rig: Rig, index: int, motor: Motor, bitrate: int) -> None:
        super().__init__(rig, index, motor, _MEMORY_SIZE)
        self._model = model = MODELS[motor.model]
        self._stall_torque = stall_torque(motor) * motor.supply
        self._no_load_speed = model.no_load_speed * motor.supply
        if bitrate not in table.BITRATES:
            known = ", ".join(map(str, table.BITRATES))
            raise InputError(f"bus.bitrate is {bitrate}, but an {motor.model} has only {known}")
        for item, value in {
            table.FIRMWARE_MAJOR: 3,
            table.FIRMWARE_MINOR: 10,
            table.MODEL_NUMBER: model.number,
            table.ID: motor.id,
            table.BAUD: table.BITRATES.index(bitrate),
            table.REPLY_LEVEL: 1,
            table.MAX_POSITION: table.COUNTS_PER_TURN - 1,
            table.TEMPERATURE_LIMIT: 70,
            table.MAX_VOLTAGE: round(model.volts * 11.5),
            table.MIN_VOLTAGE: 40,
            table.MAX_OUTPUT: table.FULL_OUTPUT,
            table.PHASE: Phase.FINE_SPEED_UNIT | Phase.ZERO_SPEED_IS_FASTEST,
            table.PROTECTIONS: Health.OVERHEATING | Health.CURRENT | Health.OVERLOAD,
            table.POSITION_P: P_GAIN,
            table.POSITION_D: 32,
            table.DEAD_BAND_UP: 1,
            table.DEAD_BAND_DOWN: 1,
            table.PROTECTION_CURRENT: 511,
            table.OVERLOAD_OUTPUT: 20,
            table.OVERLOAD_TIME: 200,
            table.OVERLOAD_THRESHOLD: 80,
        }.items():
            self[item] = value
        self.stored = bytearray(self.memory)
        self._turn = 0
        self._eased_at = 0.0
        self._power_up()

    @property
    def id(self) -> int:
        return self.memory[table.ID.address]

    @property
    def bitrate(self) -> int | None:
        code = self.memory[table.BAUD.address]
        return table.BITRATES[code] if code < len(table.BITRATES) else None

    @property
    def return_delay(self) -> float:
        return self[table.RETURN_DELAY] * table.RETURN_DELAY_STEP

    def read(self, block: Item) -> bytes | None:
        """None if the block runs past the memory."""
        if block.end > table.PRESENT_POSITION.address:
            self._measure_motion()
        if block.end > table.PRESENT_SPEED.end:
            self._measure_the_rest()
        return bytes(self.memory[block.address : block.end]) if block.end <= len(self.memory) else None

    def write(self, address: int, data: bytes) -> None:
        """No write is refused. The lock decides only whether one outlasts a power cycle."""
        was_on, written = self[table.TORQUE_SWITCH] == Switch.ON, range(address, address + len(data))
        for at, byte in zip(written, data, strict=True):
            if at in _WRITABLE:
                self.memory[at] = byte
                if at in table.EEPROM and not self[table.LOCK]:
                    self.stored[at] = byte
        if self[table.TORQUE_SWITCH] == Switch.SET_CENTRE:
            self._set_centre()
        if table.GOAL_POSITION.address in written:
            self[table.TORQUE_SWITCH] = Switch.ON
        if not was_on:
            self._aim = self._rig.position.item(self._index)
            self[table.STATUS] &= ~_OVERLOADED
        self._drive()

    def _set_centre(self) -> None:
        offset = self._counts() + self[table.HOMING_OFFSET]
        offset = max(offset % table.COUNTS_PER_TURN - table.CENTRE_COUNTS, 1 - table.CENTRE_COUNTS)
        self[table.HOMING_OFFSET], self[table.TORQUE_SWITCH] = offset, Switch.OFF
        self.stored[table.HOMING_OFFSET.address : table.HOMING_OFFSET.end] = table.HOMING_OFFSET.encode(
            offset
        )

    def _power_up(self) -> None:
        self.memory[_EEPROM] = self.stored[_EEPROM]
        self.memory[_EEPROM.stop :] = bytes(_MEMORY_SIZE - _EEPROM.stop)
        self[table.GOAL_PWM] = table.FULL_OUTPUT
        self[table.OUTPUT_LIMIT] = self[table.MAX_OUTPUT]
        self[table.LOCK] = 1
        self._turn = self._counts() // table.COUNTS_PER_TURN
        self[table.GOAL_POSITION] = self._position()

    def _counts(self) -> int:
        """The position with its whole turns."""
        shaft = round(self._rig.position.item(self._index) / table.RAD_PER_COUNT)
        return shaft + table.CENTRE_COUNTS - self[table.HOMING_OFFSET]

    def _follow_wrap(self) -> bool:
        """Whether the count has just wrapped. The position loop sees that as a whole turn of error."""
        if self.memory[table.PHASE.address] & _MULTI_TURN:
            return False
        before, self._turn = self._turn, self._counts() // table.COUNTS_PER_TURN
        return self._turn != before

    def _position(self) -> int:
        if self._follow_wrap():
            self._drive()
        return min(max(self._counts() - self._turn * table.COUNTS_PER_TURN, -_MOST_COUNTS), _MOST_COUNTS)

    @property
    def _speed_unit(self) -> int:
        return 1 if self.memory[table.PHASE.address] & _FINE_SPEED else table.SPEED_STEP_COUNTS

    def _duty(self) -> float:
        torque, speed = self._rig.torque.item(self._index), self._rig.velocity.item(self._index)
        duty = torque / self._stall_torque + speed / self._no_load_speed
        most = min(self[table.OUTPUT_LIMIT] / table.FULL_OUTPUT, 1) * (self[table.TORQUE_SWITCH] == Switch.ON)
        return min(max(duty, -most), most)

    def _measure_motion(self) -> None:
        steps = round(self._rig.velocity.item(self._index) / table.RAD_PER_COUNT / table.SPEED_STEP_COUNTS)
        speed = min(max(steps * table.SPEED_STEP_COUNTS, -_MOST_COUNTS), _MOST_COUNTS)
        self[table.PRESENT_POSITION] = self._position()
        self[table.PRESENT_SPEED] = speed // self._speed_unit

    def _measure_the_rest(self) -> None:
        amps = abs(self._rig.torque.item(self._index)) / self._stall_torque * _STALL_AMPS
        self[table.PRESENT_LOAD] = round(self._duty() * table.FULL_OUTPUT)
        self[table.VOLTAGE] = round(self._model.volts * self._motor.supply / table.VOLTS_PER_COUNT)
        self[table.TEMPERATURE] = min(round(self._rig.temperature.item(self._index)), 255)
        self[table.MOVING] = self[table.PRESENT_SPEED] != 0
        self[table.PRESENT_CURRENT] = round(amps / table.AMPS_PER_COUNT)

    def _protect(self, now: float) -> None:
        memory = self.memory
        flags = memory[table.STATUS.address] & ~_HOT
        if self._rig.temperature.item(self._index) > memory[table.TEMPERATURE_LIMIT.address]:
            flags |= _HOT
        on = memory[table.TORQUE_SWITCH.address] == Switch.ON
        threshold = memory[table.OVERLOAD_THRESHOLD.address] / 100
        if (
            not on
            or self[table.OUTPUT_LIMIT] <= threshold * table.FULL_OUTPUT
            or abs(self._duty()) <= threshold
        ):
            self._eased_at = now
        elif now - self._eased_at > self[table.OVERLOAD_TIME] * _OVERLOAD_TIME_STEP:
            flags |= _OVERLOADED
        if flags != memory[table.STATUS.address] or (on and self._follow_wrap()):
            self[table.STATUS] = flags
            self._drive()

    def _drive(self) -> None:
        model, mode, tripped = self._model, self[table.MODE], self[table.STATUS] & self[table.PROTECTIONS]
        if tripped & _HOT:
            self[table.TORQUE_SWITCH] = Switch.OFF
        if self[table.TORQUE_SWITCH] != Switch.ON:
            self._set_drive()
            return
        share = min(self[table.OUTPUT_LIMIT] / table.FULL_OUTPUT, 1)
        if tripped & _OVERLOADED:
            share = min(share, self[table.OVERLOAD_OUTPUT] / 100)
        limit = share * self._stall_torque
        damping = model.damping if self._motor.damping is None else self._motor.damping
        speed = self[table.GOAL_SPEED] * self._speed_unit * table.RAD_PER_COUNT
        if mode == Mode.PWM:
            torque = self[table.GOAL_PWM] / table.FULL_OUTPUT * self._stall_torque
            self._set_drive(torque=torque, kd=damping, limit=limit)
        elif mode == Mode.SPEED:
            self._set_drive(velocity=speed, kd=_SPEED_LOOP_GAIN * damping, limit=limit)
        else:
            uncapped = abs(speed) > model.no_load_speed or (
                not speed and self[table.PHASE] & Phase.ZERO_SPEED_IS_FASTEST
            )
            gain = self[table.POSITION_P] / (self._motor.p_gain or P_GAIN)
            self._set_drive(
                position=self._aim_at(self._goal_angle(), inf if uncapped else abs(speed)),
                kp=(self._motor.stiffness or model.stiffness) * gain,
                kd=damping,
                limit=limit,
            )

    def _goal_angle(self) -> float:
        goal, low, high = self[table.GOAL_POSITION], self[table.MIN_POSITION], self[table.MAX_POSITION]
        if low or high:
            goal = min(max(goal, low), high)
        self._follow_wrap()
        goal += self._turn * table.COUNTS_PER_TURN + self[table.HOMING_OFFSET] - table.CENTRE_COUNTS
        return goal * table.RAD_PER_COUNT
