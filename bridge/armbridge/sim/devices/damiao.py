"""Emulated Damiao motors on one CAN bus.

Where the maker is silent, they do what is worse for a driver. A timeout leaves the motor limp, counts
from the last command even if it was set later, and is not fed by register requests. Enabling resumes the
last setpoint. The position wakes up within one turn and wraps at PMAX. Bus settings act at once.
"""

from math import pi, tau

from armbridge.hardware.damiao.models import MODELS
from armbridge.hardware.family import Motor, Setup
from armbridge.sim.emulation.device import Rig
from armbridge_protocol import damiao
from armbridge_protocol.can_frame import CanFrame
from armbridge_protocol.damiao import Operation, Ranges, Register, Setpoint, Special, Status
from armbridge_urdf.errors import InputError

_BOOT_TIME = 0.05
_READ_ONLY = (Register.FIRMWARE, Register.GEAR_RATIO, Register.MOTOR_POSITION, Register.OUTPUT_POSITION)
_RANGE_REGISTERS = (Register.PMAX, Register.VMAX, Register.TMAX)
_REGISTERS = (*range(37), *range(50, 56), Register.MOTOR_POSITION, Register.OUTPUT_POSITION)


class DamiaoMotor:
    """`registers` is the RAM, and `flash` what it is loaded from. Only MIT mode moves the motor."""

    def __init__(self, rig: Rig, index: int, motor: Motor, setup: Setup) -> None:
        self._rig, self._index = rig, index
        self._model = model = MODELS[motor.model]
        codes = range(len(damiao.BITRATES if model.has_fd else damiao.CLASSIC_BITRATES))
        self._codes = {damiao.link_bitrates(code): code for code in codes}
        if (setup.bitrate, setup.data_bitrate) not in self._codes:
            offer = ", ".join(map(str, damiao.CLASSIC_BITRATES))
            if model.has_fd:
                offer += f", or 1000000 with a data_bitrate of {', '.join(map(str, damiao.FD_BITRATES))}"
            raise InputError(f"a {motor.model} takes a bus.bitrate of {offer}")
        self.flash: dict[int, float] = dict.fromkeys(_REGISTERS, 0) | {
            Register.UNDERVOLTAGE: 15,
            Register.OVERVOLTAGE: 32,
            Register.TEMPERATURE_LIMIT: 100,
            Register.CURRENT_LIMIT: 0.8,
            Register.MASTER_ID: motor.id + damiao.MASTER_ID_OFFSET
            if motor.reply_id is None
            else motor.reply_id,
            Register.MOTOR_ID: motor.id,
            Register.MODE: damiao.MIT_MODE,
            Register.FIRMWARE: 5017,
            Register.GEAR_RATIO: model.gear,
            Register.BITRATE: self._codes[setup.bitrate, setup.data_bitrate],
            **dict(zip(_RANGE_REGISTERS, model.ranges, strict=True)),
        }
        self._zero = 0.0
        self.power_up(0.0)

    def power_up(self, awake_at: float) -> None:
        self.registers = dict(self.flash)
        self.status = Status.DISABLED
        self._setpoint = Setpoint()
        self._awake_at = self._commanded_at = awake_at
        self._zero += tau * ((self._position + pi) // tau)
        self._drive()

    def advance(self, now: float) -> None:
        timeout = self.registers[Register.TIMEOUT] * damiao.TIMEOUT_STEP
        if self._rig.temperature[self._index] > self.registers[Register.TEMPERATURE_LIMIT]:
            self.status = Status.HOT_WINDING
            self._drive()
        elif self.status == Status.ENABLED and 0 < timeout < now - self._commanded_at:
            self.status = Status.TIMED_OUT
            self._drive()

    def receive(self, frame: CanFrame, bitrate: int, data_bitrate: int | None, now: float) -> CanFrame | None:
        own_id = self.registers[Register.MOTOR_ID]
        if frame.id not in (own_id, damiao.REGISTER_ID) or frame.extended or self._index in self._rig.silent:
            return None
        code = self._codes.get((bitrate, data_bitrate if frame.fd else None))
        if code != self.registers[Register.BITRATE] or now < self._awake_at:
            return None
        reply_id, data = int(self.registers[Register.MASTER_ID]), None
        if frame.id == own_id:
            if (command := damiao.decode_command(frame.data, self._ranges)) is not None:
                self._commanded_at = now
                self._obey(command)
                data = self._feedback()
        elif (request := damiao.decode_register(frame.data)) and request.motor == own_id:
            data = self._serve(request)
        return None if data is None else CanFrame(reply_id, data, fd=frame.fd)

    @property
    def _ranges(self) -> Ranges:
        return Ranges(*(self.registers[register] for register in _RANGE_REGISTERS))

    @property
    def _position(self) -> float:
        return float(self._rig.position[self._index]) - self._zero

    def _obey(self, command: Setpoint | Special) -> None:
        faulted = self.status > Status.ENABLED
        if isinstance(command, Setpoint):
            self._setpoint = command
        elif command == Special.SET_ZERO:
            self._zero += self._position
        elif faulted == (command == Special.CLEAR_ERROR):
            self.status = Status.ENABLED if command == Special.ENABLE else Status.DISABLED
        self._drive()

    def _serve(self, request: damiao.RegisterMessage) -> bytes | None:
        operation, register = request.operation, request.register
        if operation == Operation.REFRESH:
            return self._feedback()
        if operation == Operation.SAVE and self.status != Status.ENABLED:
            self.flash = dict(self.registers)
        if operation not in (Operation.READ, Operation.WRITE) or register not in self.registers:
            return None
        usable = register not in _RANGE_REGISTERS or 0 < request.value < 1e6
        if operation == Operation.WRITE and register not in _READ_ONLY and usable:
            self.registers[register] = request.value
            self._drive()
        self.registers[Register.OUTPUT_POSITION] = self._position
        self.registers[Register.MOTOR_POSITION] = self._position * self._model.gear
        return damiao.encode_register(request._replace(value=self.registers[register]))

    def _feedback(self) -> bytes:
        rig, index, ranges = self._rig, self._index, self._ranges
        temperature = min(round(float(rig.temperature[index])), 255)
        feedback = damiao.Feedback(
            int(self.registers[Register.MOTOR_ID]),
            self.status,
            (self._position + ranges.position) % (2 * ranges.position) - ranges.position,
            float(rig.velocity[index]),
            float(rig.torque[index]),
            temperature,
            temperature,
        )
        return damiao.encode_feedback(feedback, ranges)

    def _drive(self) -> None:
        on = self.status == Status.ENABLED and self.registers[Register.MODE] == damiao.MIT_MODE
        position, *rest = self._setpoint
        self._rig.drives[:, self._index] = (
            (position + self._zero, *rest, self._model.peak_torque) if on else 0
        )


class DamiaoDevice:
    def __init__(self, rig: Rig, setup: Setup) -> None:
        self.servos = [DamiaoMotor(rig, index, motor, setup) for index, motor in enumerate(setup.motors)]

    def advance(self, now: float) -> None:
        for motor in self.servos:
            motor.advance(now)

    def reboot(self, index: int, now: float) -> None:
        self.servos[index].power_up(now + _BOOT_TIME)

    def receive(self, frame: CanFrame, bitrate: int, data_bitrate: int | None, now: float) -> list[CanFrame]:
        replies = (motor.receive(frame, bitrate, data_bitrate, now) for motor in self.servos)
        return [reply for reply in replies if reply]
