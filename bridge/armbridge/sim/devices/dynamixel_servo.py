"""One emulated Dynamixel: its control table, and what each write to it does.

Where the manual is silent, it does what is worse for a driver. An expired watchdog leaves current mode
limp with Torque Enable still set. In current mode a goal written with the torque off is lost, while the
one left by a change of mode is not. An X330 reports and regulates the current from its supply.
"""

import struct
from math import copysign, inf, sqrt

from armbridge.hardware.family import Motor
from armbridge.sim.devices import dynamixel_sheet as sheet
from armbridge.sim.devices.chain import TableServo
from armbridge.sim.emulation.device import Rig
from armbridge_protocol.control_table import Item
from armbridge_protocol.dynamixel.packets import ALERT, Refusal
from armbridge_urdf.errors import InputError

_FIRMWARE = 47
_GOALS = (sheet.GOAL_PWM, sheet.GOAL_CURRENT, sheet.GOAL_VELOCITY, sheet.GOAL_POSITION)
_WRITABLE = {item.address: item for item in sheet.RANGES}
_GOAL_LIMITS = {
    sheet.GOAL_PWM: sheet.PWM_LIMIT,
    sheet.GOAL_CURRENT: sheet.CURRENT_LIMIT,
    sheet.GOAL_VELOCITY: sheet.VELOCITY_LIMIT,
}
_CURRENT_MODES = (sheet.CURRENT_MODE, sheet.CAPPED_MODE)
_RAM = sheet.TORQUE_ENABLE.address
_VELOCITY_LOOP_GAIN = 10
_SHADOW_MISALIGNMENT = 9  # counts
# From Realtime Tick to Temperature: tick, PWM, current, velocity, position, voltage, temperature.
_PRESENT = struct.Struct("<H2xhhii8xHB")


class DynamixelServo(TableServo):
    """It leaves the factory but for its id, its bit rate and a return delay of 0.

    A shadow is mounted facing its leader, a little out of line, and is set up as in an ALOHA arm. With the
    torque off, Goal Position follows the present one, as owners report. If not `goal_follows`, it stays, and
    enabling drives to it.
    """

    def __init__(self, rig: Rig, index: int, motor: Motor, bitrate: int, *, is_shadow: bool = False) -> None:
        super().__init__(rig, index, motor, sheet.TEMPERATURE.end)
        self.goal_follows = True
        self._model = model = sheet.MODELS[motor.model]
        self._bitrates = sheet.BITRATES[:-1] if model.series.is_x330 else sheet.BITRATES
        if bitrate not in self._bitrates:
            known = ", ".join(map(str, self._bitrates))
            raise InputError(f"bus.bitrate is {bitrate}, but an {motor.model} has only {known}")
        self._no_load_speed = model.no_load_rpm * sheet.RAD_PER_S_PER_RPM
        self._torque_per_count = model.stall_torque / model.stall_amps * (model.series.amps_per_count or 0.0)
        self._damping = model.stall_torque / self._no_load_speed if motor.damping is None else motor.damping
        duty_per_rad = 1 / (model.series.p_gain_divisor * sheet.RAD_PER_COUNT * sheet.FULL_PWM)
        self._stiffness_per_p = duty_per_rad * model.stall_torque * motor.supply
        if motor.stiffness:
            self._stiffness_per_p = motor.stiffness / (motor.p_gain or model.p_gain)
        self._voltage = round(model.volts * motor.supply / sheet.VOLTS_PER_COUNT)
        self._mounting, self._misalignment = (-1, _SHADOW_MISALIGNMENT) if is_shadow else (1, 0)
        for item, value in {
            sheet.MODEL_NUMBER: model.number,
            sheet.FIRMWARE: _FIRMWARE,
            sheet.ID: (motor.shadow_id or 0) if is_shadow else motor.id,
            sheet.BAUD: sheet.BITRATES.index(bitrate),
            sheet.DRIVE_MODE: sheet.REVERSE_BIT * is_shadow,
            sheet.OPERATING_MODE: sheet.POSITION_MODE,
            sheet.SECONDARY_ID: motor.id if is_shadow else sheet.NO_SECONDARY_ID,
            sheet.TEMPERATURE_LIMIT: model.series.hottest,
            sheet.MIN_VOLTAGE: model.series.voltage_limits[0],
            sheet.MAX_VOLTAGE: model.series.voltage_limits[1],
            sheet.PWM_LIMIT: sheet.FULL_PWM,
            sheet.CURRENT_LIMIT: model.current_limit,
            sheet.VELOCITY_LIMIT: round(self._no_load_speed / sheet.RAD_PER_S_PER_COUNT),
            sheet.MAX_POSITION: sheet.TURN - 1,
            sheet.SHUTDOWN: model.series.shutdown,
        }.items():
            self[item] = value
        self.heard_at = 0.0
        self._folded = 0
        self._power_up()

    @property
    def id(self) -> int:
        return self.memory[sheet.ID.address]

    @property
    def bitrate(self) -> int:
        return sheet.BITRATES[self.memory[sheet.BAUD.address]]

    @property
    def return_delay(self) -> float:
        return self[sheet.RETURN_DELAY] * sheet.RETURN_DELAY_STEP

    @property
    def alert(self) -> int:
        return ALERT if self[sheet.HARDWARE_ERROR] else 0

    @property
    def has_fast_read(self) -> bool:
        return self[sheet.FIRMWARE] >= (self._model.series.fast_read_firmware or inf)

    def read(self, block: Item, now: float) -> bytes | None:
        """None if the block runs past the table."""
        if block.end > sheet.GOAL_POSITION.address:
            self._follow()
        if block.end > sheet.REALTIME_TICK.address:
            self._measure(now)
        return bytes(self.memory[block.address : block.end]) if block.end <= len(self.memory) else None

    def overhear(self, address: int, data: bytes) -> None:
        """A write to its Secondary ID, which reaches only the RAM."""
        if address >= _RAM:
            self.write(address, data)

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
        no_current = not self._torque_per_count
        if item.address < _RAM and self[sheet.TORQUE_ENABLE]:
            return Refusal.ACCESS_DENIED
        if no_current and item in (sheet.GOAL_CURRENT, sheet.CURRENT_LIMIT):
            return Refusal.ACCESS_DENIED
        if (
            (value not in sheet.RANGES[item] and item not in _GOAL_LIMITS)
            or (item == sheet.BAUD and value >= len(self._bitrates))
            or (
                item == sheet.OPERATING_MODE
                and (value not in sheet.MODES or (no_current and value in _CURRENT_MODES))
            )
            or (item in _GOALS and self[sheet.BUS_WATCHDOG] == sheet.WATCHDOG_EXPIRED)
        ):
            return Refusal.OUT_OF_RANGE
        low = high = value
        if item in _GOAL_LIMITS:
            low, high = -self[_GOAL_LIMITS[item]], self[_GOAL_LIMITS[item]]
        elif item == sheet.GOAL_POSITION and self[sheet.OPERATING_MODE] == sheet.POSITION_MODE:
            low, high = self[sheet.MIN_POSITION], self[sheet.MAX_POSITION]
        return 0 if low <= value <= high else Refusal.BEYOND_LIMIT

    def _store(self, item: Item, value: int) -> None:
        if item == sheet.TORQUE_ENABLE:
            self._switch(bool(value))
            return
        if item in _GOALS and self[sheet.DRIVE_MODE] & sheet.TORQUE_ON_BY_GOAL_BIT:
            self._switch(True)
        if item == sheet.BUS_WATCHDOG and value and self[item] == sheet.WATCHDOG_EXPIRED:
            return
        off_in_current_mode = (
            self[sheet.OPERATING_MODE] == sheet.CURRENT_MODE and not self[sheet.TORQUE_ENABLE]
        )
        self[item] = 0 if item == sheet.GOAL_CURRENT and off_in_current_mode else value
        if item == sheet.OPERATING_MODE:
            self._enter_mode()
            if value == sheet.POSITION_MODE:
                self._fold()

    def _switch(self, on: bool) -> None:
        on = on and not self[sheet.HARDWARE_ERROR] & self[sheet.SHUTDOWN]
        if on and not self[sheet.TORQUE_ENABLE]:
            self._aim = self._rig.position.item(self._index)
            if self[sheet.OPERATING_MODE] == sheet.POSITION_MODE:
                self._fold()
            self._follow()
        self[sheet.TORQUE_ENABLE] = on

    def _follow(self) -> None:
        if self.goal_follows and not self[sheet.TORQUE_ENABLE]:
            self[sheet.GOAL_POSITION] = self._position()

    def _enter_mode(self) -> None:
        self.memory[sheet.VELOCITY_I.address : sheet.FEEDFORWARD_1ST.end] = bytes(
            sheet.FEEDFORWARD_1ST.end - sheet.VELOCITY_I.address
        )
        self[sheet.PROFILE_ACCELERATION] = self[sheet.PROFILE_VELOCITY] = 0
        self[sheet.POSITION_P], self[sheet.POSITION_D] = self._model.p_gain, self._model.d_gain
        self[sheet.GOAL_PWM] = self[sheet.PWM_LIMIT]
        self[sheet.GOAL_CURRENT] = self[sheet.CURRENT_LIMIT]

    def _power_up(self) -> None:
        self.memory[_RAM:] = bytes(len(self.memory) - _RAM)
        self[sheet.STATUS_RETURN_LEVEL] = 2
        self._enter_mode()
        self._fold()
        self[sheet.GOAL_POSITION] = self._position()

    @property
    def _direction(self) -> int:
        return self._mounting * (-1 if self.memory[sheet.DRIVE_MODE.address] & sheet.REVERSE_BIT else 1)

    def _counts_at_zero(self) -> int:
        offset = self[sheet.HOMING_OFFSET]
        ignored = abs(offset) > sheet.MOST_OFFSET and self[sheet.OPERATING_MODE] == sheet.POSITION_MODE
        return sheet.CENTRE + self._misalignment + (0 if ignored else offset) - self._folded

    def _position(self) -> int:
        shaft = self._direction * self._rig.position.item(self._index)
        return round(shaft / sheet.RAD_PER_COUNT) + self._counts_at_zero()

    def _fold(self) -> None:
        position = self._position()
        self._folded += position - position % sheet.TURN

    def _measure(self, now: float) -> None:
        model, rig, index, direction = self._model, self._rig, self._index, self._direction
        torque, speed = direction * self.torque, direction * rig.velocity.item(index)
        duty = min(
            max((torque / model.stall_torque + speed / self._no_load_speed) / self._motor.supply, -1), 1
        )
        if not self[sheet.TORQUE_ENABLE]:
            current = duty = 0.0
        elif not self._torque_per_count:
            current = sheet.FULL_LOAD * duty
        else:
            current = torque / self._torque_per_count * (abs(duty) if model.series.is_x330 else 1)
        _PRESENT.pack_into(
            self.memory,
            sheet.REALTIME_TICK.address,
            int(now * 1000) % 32_768,
            round(duty * sheet.FULL_PWM),
            round(current),
            round(speed / sheet.RAD_PER_S_PER_COUNT),
            self._position(),
            self._voltage,
            min(round(rig.temperature.item(index)), 255),
        )

    def _protect(self, now: float) -> None:
        memory = self.memory
        if self._rig.temperature.item(self._index) > memory[sheet.TEMPERATURE_LIMIT.address]:
            self[sheet.HARDWARE_ERROR] |= sheet.OVERHEATING_BIT
        if not self[sheet.MIN_VOLTAGE] <= self._voltage <= self[sheet.MAX_VOLTAGE]:
            self[sheet.HARDWARE_ERROR] |= sheet.VOLTAGE_BIT
        if not memory[sheet.TORQUE_ENABLE.address]:
            return
        steps = memory[sheet.BUS_WATCHDOG.address]
        if memory[sheet.HARDWARE_ERROR.address] & memory[sheet.SHUTDOWN.address]:
            self[sheet.TORQUE_ENABLE] = 0
            self._drive()
        elif 0 < steps * sheet.WATCHDOG_STEP < now - self.heard_at and steps != sheet.WATCHDOG_EXPIRED:
            self[sheet.BUS_WATCHDOG] = sheet.WATCHDOG_EXPIRED
            self[sheet.GOAL_POSITION], self[sheet.GOAL_VELOCITY] = self._position(), 0
            self._drive()
        elif self._model.series.is_x330 and memory[sheet.OPERATING_MODE.address] == sheet.CURRENT_MODE:
            self._drive()

    def _torque_of_current(self) -> float:
        """An X330 finds the duty at which `duty * (duty * supply - back EMF)` is the goal current."""
        torque, stall = self[sheet.GOAL_CURRENT] * self._torque_per_count, self._model.stall_torque
        if not (torque and self._model.series.is_x330):
            return torque
        emf = self._direction * self._rig.velocity.item(self._index) / self._no_load_speed
        supply = self._motor.supply
        applied = (emf + copysign(sqrt(emf**2 + 4 * supply * abs(torque) / stall), torque)) / 2
        return stall * (min(max(applied, -supply), supply) - emf)

    def _drive(self) -> None:
        model, mode, direction = self._model, self[sheet.OPERATING_MODE], self._direction
        expired = self[sheet.BUS_WATCHDOG] == sheet.WATCHDOG_EXPIRED
        if not self[sheet.TORQUE_ENABLE] or (expired and mode in (sheet.CURRENT_MODE, sheet.PWM_MODE)):
            self._set_drive()
            return
        current = self._torque_of_current()
        output = self[sheet.GOAL_PWM] / sheet.FULL_PWM * model.stall_torque * self._motor.supply
        damping = self._damping
        if mode == sheet.CURRENT_MODE:
            self._set_drive(torque=direction * current, limit=model.stall_torque)
        elif mode == sheet.PWM_MODE:
            self._set_drive(torque=direction * output, kd=damping, limit=model.stall_torque)
        elif mode == sheet.VELOCITY_MODE:
            speed = direction * self[sheet.GOAL_VELOCITY] * sheet.RAD_PER_S_PER_COUNT
            self._set_drive(velocity=speed, kd=_VELOCITY_LOOP_GAIN * damping, limit=abs(output))
        else:
            goal = direction * (self[sheet.GOAL_POSITION] - self._counts_at_zero()) * sheet.RAD_PER_COUNT
            self._set_drive(
                position=self._aim_at(goal, self[sheet.PROFILE_VELOCITY] * sheet.RAD_PER_S_PER_COUNT or inf),
                kp=self._stiffness_per_p * self[sheet.POSITION_P],
                kd=damping,
                limit=min(abs(output), abs(current) if mode == sheet.CAPPED_MODE else inf),
            )
