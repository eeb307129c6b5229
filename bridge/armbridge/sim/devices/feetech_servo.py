"""One emulated Feetech STS servo: its memory, and what each write to it does.

Where the maker is silent, it does what is worse for a driver. A goal switches the torque on, and the
torque switch drives to an old goal. The PWM command powers up at full duty. Address 7 delays replies.
Damping (switch value 2) is no more than off. There is no watchdog. As owners report, the temperature
spikes for single samples.
"""

from math import inf

from armbridge.hardware.family import Motor
from armbridge.sim.devices import feetech_sheet as sheet
from armbridge.sim.devices.chain import TableServo
from armbridge.sim.emulation.device import Rig
from armbridge_protocol.control_table import Item
from armbridge_urdf.errors import InputError

_LASTING = (*range(sheet.ID.address, sheet.TORQUE_SWITCH.address), sheet.ACCELERATION_LIMIT.address)
_WRITABLE = frozenset((*range(sheet.ID.address, sheet.LOCK.end), *_LASTING))
_SPEED_LOOP_GAIN = 10
_SAMPLES_PER_SPIKE, _SPIKES = 37, range(98, 151)


class FeetechServo(TableServo):
    """It leaves the factory but for its id, its bit rate and a return delay of 0.

    `stored` is the EEPROM as it will be after a power cycle. `writable` are the addresses that take a write.
    """

    def __init__(self, rig: Rig, index: int, motor: Motor, bitrate: int) -> None:
        super().__init__(rig, index, motor, sheet.ACCELERATION_FACTOR.end)
        self.writable = set(_WRITABLE)
        self._model = model = sheet.MODELS[motor.model]
        stall_torque = motor.stall_torque or model.stall_torque
        self._stall_torque = stall_torque * motor.supply
        self._no_load_speed = model.no_load_speed * motor.supply
        self._damping = model.stall_torque / model.no_load_speed if motor.damping is None else motor.damping
        self._stiffness_per_p = sheet.DUTY_PER_RAD * self._stall_torque
        if motor.stiffness:
            self._stiffness_per_p = motor.stiffness / (motor.p_gain or sheet.FACTORY[sheet.POSITION_P])
        if bitrate not in sheet.BITRATES:
            known = ", ".join(map(str, sheet.BITRATES))
            raise InputError(f"bus.bitrate is {bitrate}, but an {motor.model} has only {known}")
        for item, value in sheet.FACTORY.items():
            self[item] = value
        self[sheet.MODEL_NUMBER], self[sheet.ID] = model.number, motor.id
        self[sheet.BAUD] = sheet.BITRATES.index(bitrate)
        self[sheet.MAX_VOLTAGE] = round(model.most_volts / sheet.VOLTS_PER_COUNT)
        self._voltage = min(round(model.volts * motor.supply / sheet.VOLTS_PER_COUNT), 255)
        self._heat_samples = 0
        self.stored = bytearray(self.memory)
        self._turn = 0
        self._eased_at = 0.0
        self._power_up()

    @property
    def id(self) -> int:
        return self.memory[sheet.ID.address]

    @property
    def bitrate(self) -> int | None:
        code = self.memory[sheet.BAUD.address]
        return sheet.BITRATES[code] if code < len(sheet.BITRATES) else None

    @property
    def return_delay(self) -> float:
        return self[sheet.RETURN_DELAY] * sheet.RETURN_DELAY_STEP

    def read(self, block: Item) -> bytes | None:
        """None if the block runs past the memory."""
        if block.end > sheet.PRESENT_POSITION.address:
            self._measure_motion()
        if block.end > sheet.PRESENT_SPEED.end:
            self._measure_the_rest()
        if block.address <= sheet.TEMPERATURE.address < block.end:
            self._heat_samples += 1
            if self._heat_samples % _SAMPLES_PER_SPIKE == 0:
                self[sheet.TEMPERATURE] = _SPIKES[self._heat_samples % len(_SPIKES)]
        return bytes(self.memory[block.address : block.end]) if block.end <= len(self.memory) else None

    def write(self, address: int, data: bytes) -> None:
        """No write is refused. The lock decides only whether one outlasts a power cycle."""
        was_on, written = self[sheet.TORQUE_SWITCH] == sheet.ON, range(address, address + len(data))
        for at, byte in zip(written, data, strict=True):
            if at in self.writable:
                self.memory[at] = byte
                if at in _LASTING and not self[sheet.LOCK]:
                    self.stored[at] = byte
        if self[sheet.TORQUE_SWITCH] == sheet.SET_CENTRE:
            self._set_centre()
        if sheet.GOAL_POSITION.address in written:
            self[sheet.TORQUE_SWITCH] = sheet.ON
        if not was_on:
            self._aim = self._rig.position.item(self._index)
            self[sheet.STATUS] &= ~sheet.OVERLOAD_BIT
        self._drive()

    def _set_centre(self) -> None:
        offset = self._counts() + self[sheet.HOMING_OFFSET]
        offset = max(offset % sheet.TURN - sheet.CENTRE, 1 - sheet.CENTRE)
        self[sheet.HOMING_OFFSET], self[sheet.TORQUE_SWITCH] = offset, sheet.OFF
        self.stored[sheet.HOMING_OFFSET.address : sheet.HOMING_OFFSET.end] = sheet.HOMING_OFFSET.encode(
            offset
        )

    def _power_up(self) -> None:
        self.memory[:] = self.stored
        self[sheet.GOAL_PWM] = sheet.FULL_OUTPUT
        self[sheet.OUTPUT_LIMIT] = self[sheet.MAX_OUTPUT]
        self[sheet.LOCK] = 1
        self._turn = self._counts() // sheet.TURN
        self[sheet.GOAL_POSITION] = self._position()

    def _counts(self) -> int:
        """The position with its whole turns."""
        shaft = round(self._rig.position.item(self._index) / sheet.RAD_PER_COUNT)
        return shaft + sheet.CENTRE - self[sheet.HOMING_OFFSET]

    def _follow_wrap(self) -> bool:
        """Whether the count has just wrapped. The position loop sees that as a whole turn of error."""
        if self.memory[sheet.PHASE.address] & sheet.MULTI_TURN_BIT:
            return False
        before, self._turn = self._turn, self._counts() // sheet.TURN
        return self._turn != before

    def _position(self) -> int:
        if self._follow_wrap():
            self._drive()
        return min(max(self._counts() - self._turn * sheet.TURN, -sheet.MOST_COUNTS), sheet.MOST_COUNTS)

    @property
    def _speed_unit(self) -> int:
        return 1 if self.memory[sheet.PHASE.address] & sheet.FINE_SPEED_BIT else sheet.SPEED_STEP

    def _duty(self) -> float:
        torque, speed = self._rig.torque.item(self._index), self._rig.velocity.item(self._index)
        duty = torque / self._stall_torque + speed / self._no_load_speed
        most = min(self[sheet.OUTPUT_LIMIT] / sheet.FULL_OUTPUT, 1) * (self[sheet.TORQUE_SWITCH] == sheet.ON)
        return min(max(duty, -most), most)

    def _measure_motion(self) -> None:
        steps = round(self._rig.velocity.item(self._index) / sheet.RAD_PER_COUNT / sheet.SPEED_STEP)
        speed = min(max(steps * sheet.SPEED_STEP, -sheet.MOST_COUNTS), sheet.MOST_COUNTS)
        self[sheet.PRESENT_POSITION] = self._position()
        self[sheet.PRESENT_SPEED] = speed // self._speed_unit

    def _measure_the_rest(self) -> None:
        amps = (
            abs(self._rig.torque.item(self._index))
            / self._stall_torque
            * self._model.stall_amps
            * self._motor.supply
        )
        self[sheet.PRESENT_LOAD] = round(self._duty() * sheet.FULL_OUTPUT)
        self[sheet.VOLTAGE] = self._voltage
        self[sheet.TEMPERATURE] = min(round(self._rig.temperature.item(self._index)), 255)
        self[sheet.MOVING] = self[sheet.PRESENT_SPEED] != 0
        self[sheet.PRESENT_CURRENT] = round(amps / sheet.AMPS_PER_COUNT)

    def _protect(self, now: float) -> None:
        memory = self.memory
        flags = memory[sheet.STATUS.address] & ~(sheet.OVERHEATING_BIT | sheet.VOLTAGE_BIT)
        if not memory[sheet.MIN_VOLTAGE.address] <= self._voltage <= memory[sheet.MAX_VOLTAGE.address]:
            flags |= sheet.VOLTAGE_BIT
        if self._rig.temperature.item(self._index) > memory[sheet.TEMPERATURE_LIMIT.address]:
            flags |= sheet.OVERHEATING_BIT
        on = memory[sheet.TORQUE_SWITCH.address] == sheet.ON
        threshold = memory[sheet.OVERLOAD_THRESHOLD.address] / 100
        if (
            not on
            or self[sheet.OUTPUT_LIMIT] <= threshold * sheet.FULL_OUTPUT
            or abs(self._duty()) <= threshold
        ):
            self._eased_at = now
        elif now - self._eased_at > self[sheet.OVERLOAD_TIME] * sheet.OVERLOAD_TIME_STEP:
            flags |= sheet.OVERLOAD_BIT
        if flags != memory[sheet.STATUS.address] or (on and self._follow_wrap()):
            self[sheet.STATUS] = flags
            self._drive()

    def _drive(self) -> None:
        model, mode, tripped = self._model, self[sheet.MODE], self[sheet.STATUS] & self[sheet.PROTECTIONS]
        if tripped & (sheet.OVERHEATING_BIT | sheet.VOLTAGE_BIT):
            self[sheet.TORQUE_SWITCH] = sheet.OFF
        if self[sheet.TORQUE_SWITCH] != sheet.ON:
            self._set_drive()
            return
        share = min(self[sheet.OUTPUT_LIMIT] / sheet.FULL_OUTPUT, 1)
        if tripped & sheet.OVERLOAD_BIT:
            share = min(share, self[sheet.OVERLOAD_OUTPUT] / 100)
        limit = share * self._stall_torque
        damping = self._damping
        speed = self[sheet.GOAL_SPEED] * self._speed_unit * sheet.RAD_PER_COUNT
        if mode == sheet.PWM_MODE:
            torque = self[sheet.GOAL_PWM] / sheet.FULL_OUTPUT * self._stall_torque
            self._set_drive(torque=torque, kd=damping, limit=limit)
        elif mode == sheet.SPEED_MODE:
            self._set_drive(velocity=speed, kd=_SPEED_LOOP_GAIN * damping, limit=limit)
        else:
            uncapped = abs(speed) > model.no_load_speed or (
                not speed and self[sheet.PHASE] & sheet.ZERO_SPEED_IS_FASTEST_BIT
            )
            self._rig.acceleration[self._index] = self._acceleration()
            self._set_drive(
                position=self._aim_at(self._goal_angle(), inf if uncapped else abs(speed)),
                kp=self._stiffness_per_p * self[sheet.POSITION_P],
                kd=damping,
                limit=limit,
            )

    def _acceleration(self) -> float:
        """0 is not "no ramp", but the limit times its factor."""
        asked, most = self[sheet.ACCELERATION], self[sheet.ACCELERATION_LIMIT]
        steps = min(asked, most or asked) if asked else most * self[sheet.ACCELERATION_FACTOR]
        return steps * sheet.ACCELERATION_STEP * sheet.RAD_PER_COUNT or inf

    def _goal_angle(self) -> float:
        goal, low, high = self[sheet.GOAL_POSITION], self[sheet.MIN_POSITION], self[sheet.MAX_POSITION]
        if low or high:
            goal = min(max(goal, low), high)
        self._follow_wrap()
        goal += self._turn * sheet.TURN + self[sheet.HOMING_OFFSET] - sheet.CENTRE
        return goal * sheet.RAD_PER_COUNT
