"""One emulated Dynamixel: its control table, and what each write to it does.

Where the manual is silent, it does what is worse for a driver. An expired watchdog leaves current mode
limp with Torque Enable still set. In current mode a goal written with the torque off is lost, while the
one left by a change of mode is not. Enabling drives to an old Goal Position. An X330 reports supply current.
"""

import struct
from math import inf

from armbridge.hardware.dynamixel.models import MODELS, X330
from armbridge.hardware.family import Motor
from armbridge.sim.devices.chain import TableServo
from armbridge.sim.emulation.device import Rig
from armbridge_protocol.control_table import Item
from armbridge_protocol.dynamixel import table
from armbridge_protocol.dynamixel.packets import ALERT, IDS, Refusal
from armbridge_protocol.dynamixel.table import DriveMode, HardwareError, Mode
from armbridge_urdf.errors import InputError

_FIRMWARE = 47
_GOALS = (table.GOAL_PWM, table.GOAL_CURRENT, table.GOAL_VELOCITY, table.GOAL_POSITION)
_RANGES = {
    table.ID: (0, IDS[-1]),
    table.BAUD: (0, len(table.BITRATES) - 1),
    table.RETURN_DELAY: (0, 254),
    table.DRIVE_MODE: (0, 15),
    table.OPERATING_MODE: (0, 16),
    table.HOMING_OFFSET: (-1_044_479, 1_044_479),
    table.TEMPERATURE_LIMIT: (0, 100),
    table.MAX_VOLTAGE: (31, 160),
    table.MIN_VOLTAGE: (31, 160),
    table.PWM_LIMIT: (0, table.FULL_PWM),
    table.CURRENT_LIMIT: (0, 2047),
    table.VELOCITY_LIMIT: (0, 2047),
    table.MAX_POSITION: (0, 4095),
    table.MIN_POSITION: (0, 4095),
    table.SHUTDOWN: (0, 255),
    table.TORQUE_ENABLE: (0, 1),
    table.LED: (0, 1),
    table.STATUS_RETURN_LEVEL: (0, 2),
    table.BUS_WATCHDOG: (0, 127),
    **dict.fromkeys((table.POSITION_D, table.POSITION_I, table.POSITION_P), (0, 16_383)),
    **dict.fromkeys((table.PROFILE_ACCELERATION, table.PROFILE_VELOCITY), (0, 32_767)),
    **dict.fromkeys(_GOALS, (-table.MOST_COUNTS, table.MOST_COUNTS)),
}
_WRITABLE = {item.address: item for item in _RANGES}
_GOAL_LIMITS = {
    table.GOAL_PWM: table.PWM_LIMIT,
    table.GOAL_CURRENT: table.CURRENT_LIMIT,
    table.GOAL_VELOCITY: table.VELOCITY_LIMIT,
}
_CURRENT_MODES = (Mode.CURRENT, Mode.CURRENT_CAPPED_POSITION)
_VELOCITY_LOOP_GAIN = 10
# From Realtime Tick to Temperature: tick, PWM, current, velocity, position, voltage, temperature.
_PRESENT = struct.Struct("<H2xhhii8xHB")
# As plain ints, because arithmetic on flags is too slow for every packet.
_REVERSE, _ON_BY_GOAL = int(DriveMode.REVERSE), int(DriveMode.TORQUE_ON_BY_GOAL)


class DynamixelServo(TableServo):
    """It leaves the factory but for its id, its bit rate and a return delay of 0."""

    def __init__(self, rig: Rig, index: int, motor: Motor, bitrate: int) -> None:
        super().__init__(rig, index, motor, table.TEMPERATURE.end)
        self._model = model = MODELS[motor.model]
        if bitrate not in model.frame.bitrates:
            known = ", ".join(map(str, model.frame.bitrates))
            raise InputError(f"bus.bitrate is {bitrate}, but an {motor.model} has only {known}")
        low_voltage = model.volts < 7
        for item, value in {
            table.MODEL_NUMBER: model.number,
            table.FIRMWARE: _FIRMWARE,
            table.ID: motor.id,
            table.BAUD: table.BITRATES.index(bitrate),
            table.OPERATING_MODE: Mode.POSITION,
            table.TEMPERATURE_LIMIT: 70 if model.frame is X330 else 80,
            table.MAX_VOLTAGE: 70 if low_voltage else 160,
            table.MIN_VOLTAGE: 35 if low_voltage else 95,
            table.PWM_LIMIT: table.FULL_PWM,
            table.CURRENT_LIMIT: model.current_limit or 0,
            table.VELOCITY_LIMIT: round(model.no_load_speed / table.RAD_PER_S_PER_COUNT),
            table.MAX_POSITION: table.COUNTS_PER_TURN - 1,
            table.SHUTDOWN: 53 if model.frame is X330 else 52,
        }.items():
            self[item] = value
        self.heard_at = 0.0
        self._folded = 0
        self._power_up()

    @property
    def id(self) -> int:
        return self.memory[table.ID.address]

    @property
    def bitrate(self) -> int:
        return table.BITRATES[self.memory[table.BAUD.address]]

    @property
    def return_delay(self) -> float:
        return self[table.RETURN_DELAY] * table.RETURN_DELAY_STEP

    @property
    def alert(self) -> int:
        return ALERT if self[table.HARDWARE_ERROR] else 0

    @property
    def has_fast_read(self) -> bool:
        return self[table.FIRMWARE] >= self._model.frame.fast_read_firmware

    def read(self, block: Item, now: float) -> bytes | None:
        """None if the block runs past the table."""
        if block.end > table.REALTIME_TICK.address:
            self._measure(now)
        return bytes(self.memory[block.address : block.end]) if block.end <= len(self.memory) else None

    def write(self, address: int, data: bytes) -> int:
        """Take all of `data` or none. Returns a Refusal, or 0."""
        values, at = {}, address
        while at < address + len(data):
            if (item := _WRITABLE.get(at)) is None:
                return Refusal.ACCESS_DENIED
            if item.end > address + len(data):
                return Refusal.DATA_TOO_SHORT
            values[item] = item.decode(data, address)
            if refusal := self._refusal(item, values[item]):
                return refusal
            at = item.end
        for item, value in values.items():
            self._store(item, value)
        self._drive()
        return 0

    def _refusal(self, item: Item, value: int) -> int:
        no_current = self._model.current_limit is None
        if item.address < table.EEPROM_END and self[table.TORQUE_ENABLE]:
            return Refusal.ACCESS_DENIED
        if no_current and item in (table.GOAL_CURRENT, table.CURRENT_LIMIT):
            return Refusal.ACCESS_DENIED
        low, high = _RANGES[item]
        if (
            not low <= value <= high
            or (item == table.BAUD and value >= len(self._model.frame.bitrates))
            or (
                item == table.OPERATING_MODE
                and (value not in list(Mode) or (no_current and value in _CURRENT_MODES))
            )
            or (item in _GOALS and self[table.BUS_WATCHDOG] == table.WATCHDOG_EXPIRED)
        ):
            return Refusal.OUT_OF_RANGE
        if item in _GOAL_LIMITS:
            low, high = -self[_GOAL_LIMITS[item]], self[_GOAL_LIMITS[item]]
        elif item == table.GOAL_POSITION and self[table.OPERATING_MODE] == Mode.POSITION:
            low, high = self[table.MIN_POSITION], self[table.MAX_POSITION]
        return 0 if low <= value <= high else Refusal.BEYOND_LIMIT

    def _store(self, item: Item, value: int) -> None:
        if item == table.TORQUE_ENABLE:
            self._switch(bool(value))
            return
        if item in _GOALS and self[table.DRIVE_MODE] & _ON_BY_GOAL:
            self._switch(True)
        if item == table.BUS_WATCHDOG and value and self[item] == table.WATCHDOG_EXPIRED:
            return
        off_in_current_mode = self[table.OPERATING_MODE] == Mode.CURRENT and not self[table.TORQUE_ENABLE]
        self[item] = 0 if item == table.GOAL_CURRENT and off_in_current_mode else value
        if item == table.OPERATING_MODE:
            self._enter_mode()
            if value == Mode.POSITION:
                self._fold()

    def _switch(self, on: bool) -> None:
        on = on and not self[table.HARDWARE_ERROR] & self[table.SHUTDOWN]
        if on and not self[table.TORQUE_ENABLE]:
            self._aim = self._rig.position.item(self._index)
            if self[table.OPERATING_MODE] == Mode.POSITION:
                self._fold()
        self[table.TORQUE_ENABLE] = on

    def _enter_mode(self) -> None:
        for item in table.POSITION_D, table.POSITION_I, table.PROFILE_ACCELERATION, table.PROFILE_VELOCITY:
            self[item] = 0
        self[table.POSITION_P] = self._model.p_gain
        self[table.GOAL_PWM] = self[table.PWM_LIMIT]
        self[table.GOAL_CURRENT] = self[table.CURRENT_LIMIT]

    def _power_up(self) -> None:
        self.memory[table.EEPROM_END :] = bytes(len(self.memory) - table.EEPROM_END)
        self[table.STATUS_RETURN_LEVEL] = 2
        self._enter_mode()
        self._fold()
        self[table.GOAL_POSITION] = self._position()

    @property
    def _direction(self) -> int:
        return -1 if self.memory[table.DRIVE_MODE.address] & _REVERSE else 1

    def _counts_at_zero(self) -> int:
        offset = self[table.HOMING_OFFSET]
        ignored = abs(offset) > table.MOST_OFFSET and self[table.OPERATING_MODE] == Mode.POSITION
        return table.CENTRE_COUNTS + (0 if ignored else offset) - self._folded

    def _position(self) -> int:
        shaft = self._direction * self._rig.position.item(self._index)
        return round(shaft / table.RAD_PER_COUNT) + self._counts_at_zero()

    def _fold(self) -> None:
        position = self._position()
        self._folded += position - position % table.COUNTS_PER_TURN

    def _measure(self, now: float) -> None:
        model, rig, index, direction = self._model, self._rig, self._index, self._direction
        torque, speed = direction * rig.torque.item(index), direction * rig.velocity.item(index)
        duty = min(max(torque / model.stall_torque + speed / model.no_load_speed, -1), 1)
        if not self[table.TORQUE_ENABLE]:
            current = duty = 0.0
        elif model.current_limit is None:
            current = 1000 * duty
        else:
            current = torque / model.torque_per_count * (1 if model.frame.senses_torque else abs(duty))
        _PRESENT.pack_into(
            self.memory,
            table.REALTIME_TICK.address,
            int(now * 1000) % 32_768,
            round(duty * table.FULL_PWM),
            round(current),
            round(speed / table.RAD_PER_S_PER_COUNT),
            self._position(),
            round(model.volts * self._motor.supply / table.VOLTS_PER_COUNT),
            min(round(rig.temperature.item(index)), 255),
        )

    def _protect(self, now: float) -> None:
        memory = self.memory
        if self._rig.temperature.item(self._index) > memory[table.TEMPERATURE_LIMIT.address]:
            self[table.HARDWARE_ERROR] |= HardwareError.OVERHEATING
        if not memory[table.TORQUE_ENABLE.address]:
            return
        if memory[table.HARDWARE_ERROR.address] & memory[table.SHUTDOWN.address]:
            self[table.TORQUE_ENABLE] = 0
            self._drive()
        elif 0 < self[table.BUS_WATCHDOG] * table.WATCHDOG_STEP < now - self.heard_at:
            self[table.BUS_WATCHDOG] = table.WATCHDOG_EXPIRED
            self[table.GOAL_POSITION], self[table.GOAL_VELOCITY] = self._position(), 0
            self._drive()

    def _drive(self) -> None:
        model, mode, direction = self._model, self[table.OPERATING_MODE], self._direction
        expired = self[table.BUS_WATCHDOG] == table.WATCHDOG_EXPIRED
        if not self[table.TORQUE_ENABLE] or (expired and mode in (Mode.CURRENT, Mode.PWM)):
            self._set_drive()
            return
        current = self[table.GOAL_CURRENT] * model.torque_per_count
        output = self[table.GOAL_PWM] / table.FULL_PWM * model.stall_torque * self._motor.supply
        damping = model.damping if self._motor.damping is None else self._motor.damping
        if mode == Mode.CURRENT:
            self._set_drive(torque=direction * current, limit=model.stall_torque)
        elif mode == Mode.PWM:
            self._set_drive(torque=direction * output, kd=damping, limit=model.stall_torque)
        elif mode == Mode.VELOCITY:
            speed = direction * self[table.GOAL_VELOCITY] * table.RAD_PER_S_PER_COUNT
            self._set_drive(velocity=speed, kd=_VELOCITY_LOOP_GAIN * damping, limit=abs(output))
        else:
            goal = direction * (self[table.GOAL_POSITION] - self._counts_at_zero()) * table.RAD_PER_COUNT
            gain = self[table.POSITION_P] / (self._motor.p_gain or model.p_gain)
            self._set_drive(
                position=self._aim_at(goal, self[table.PROFILE_VELOCITY] * table.RAD_PER_S_PER_COUNT or inf),
                kp=(self._motor.stiffness or model.stiffness) * gain,
                kd=damping,
                limit=min(abs(output), abs(current) if mode == Mode.CURRENT_CAPPED_POSITION else inf),
            )
