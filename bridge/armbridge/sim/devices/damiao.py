"""Emulated Damiao motors on one CAN bus. They share no number and no packing with the driver.

Figures are from the maker's documents, and from owners' register dumps. Where those are silent, the motors
do what is worse for a driver. A timeout leaves the motor limp, counts from the last command even if it was
set later, and is not fed by register requests. Enabling resumes the last setpoint. The position wakes up
within one turn and wraps at PMAX. Bus settings act at once.
"""

import struct
from math import pi, tau

from armbridge.hardware.family import Motor, Setup
from armbridge.sim.devices.mit import MitDevice, pack, unpack, wrapped
from armbridge.sim.emulation.device import Rig
from armbridge_protocol.can_frame import CanFrame
from armbridge_urdf.errors import InputError

# Gear, PMAX, VMAX, TMAX, and peak torque. The 4340's VMAX is that of real ones, not the sample's 8.
_MODELS = {
    "DM3507": (7, 12.566, 50, 5, 3),
    "DM4310": (10, 12.5, 30, 10, 7),
    "DM4340": (40, 12.5, 10, 28, 27),
    "DM6006": (6, 12.5, 45, 20, 11),
    "DM6248": (48, 12.566, 20, 120, 97),
    "DM8006": (6, 12.5, 45, 40, 20),
    "DM8009": (9, 12.5, 45, 54, 40),
    "DM10010": (10, 12.5, 20, 200, 150),
    "DM10010L": (10, 12.5, 25, 200, 120),
}
_WITHOUT_FD = ("DM6006", "DM8006")
_CLASSIC = (125_000, 200_000, 250_000, 500_000, 1_000_000)
_FAST = (2_000_000, 2_500_000, 3_200_000, 4_000_000, 5_000_000, 8_000_000, 10_000_000)
_BITRATES: list[tuple[int, int | None]] = [*((x, None) for x in _CLASSIC), *((1_000_000, x) for x in _FAST)]

_HOTTEST, _MASTER_ID, _MOTOR_ID, _TIMEOUT, _MODE, _FIRMWARE, _GEAR, _BITRATE = 2, 7, 8, 9, 10, 14, 20, 35
_RANGES, _ROTOR_POSITION, _POSITION = (21, 22, 23), 80, 81
_REGISTERS = (*range(37), *range(50, 56), _ROTOR_POSITION, _POSITION)
_WHOLE_NUMBERS = (*range(7, 11), *range(13, 17), 35, 36)
_READ_ONLY = (_FIRMWARE, _GEAR, _ROTOR_POSITION, _POSITION)
_READ, _WRITE, _SAVE, _REFRESH = 0x33, 0x55, 0xAA, 0xCC
_CLEAR_ERROR, _ENABLE, _SET_ZERO = 0xFB, 0xFC, 0xFE
_DISABLED, _ENABLED, _HOT_WINDING, _TIMED_OUT = 0x0, 0x1, 0xC, 0xD
_REQUESTS = 0x7FF
_MIT_MODE = 1
_TIMEOUT_COUNTS_PER_SECOND = 20_000


class DamiaoMotor:
    """`registers` is the RAM, and `flash` what it is loaded from. Only MIT mode moves the motor."""

    def __init__(self, rig: Rig, index: int, motor: Motor, setup: Setup) -> None:
        self._rig, self._index = rig, index
        gear, *ranges, self._peak_torque = _MODELS[motor.model]
        bitrates = _BITRATES[: len(_CLASSIC)] if motor.model in _WITHOUT_FD else _BITRATES
        if (setup.bitrate, setup.data_bitrate) not in bitrates:
            offer = ", ".join(map(str, _CLASSIC))
            if motor.model not in _WITHOUT_FD:
                offer += f", or 1000000 with a data_bitrate of {', '.join(map(str, _FAST))}"
            raise InputError(f"a {motor.model} takes a bus.bitrate of {offer}")
        self.flash: dict[int, float] = dict.fromkeys(_REGISTERS, 0) | {
            0: 15,  # the least supply voltage
            _HOTTEST: 100,
            3: 0.8,  # the share of the greatest current
            _MASTER_ID: motor.id + 0x10 if motor.reply_id is None else motor.reply_id,
            _MOTOR_ID: motor.id,
            _MODE: _MIT_MODE,
            _FIRMWARE: int.from_bytes(b"5017", "little"),
            _GEAR: gear,
            **dict(zip(_RANGES, ranges, strict=True)),
            29: 32,  # the greatest supply voltage
            _BITRATE: bitrates.index((setup.bitrate, setup.data_bitrate)),
        }
        self._zero = 0.0
        self.power_up(0.0)

    def power_up(self, awake_at: float) -> None:
        self.registers = dict(self.flash)
        self.status = _DISABLED
        self._setpoint = (0.0,) * 5
        self._awake_at = self._commanded_at = awake_at
        self._zero += tau * ((self._position + pi) // tau)
        self._drive()

    def advance(self, now: float) -> None:
        timeout = self.registers[_TIMEOUT] / _TIMEOUT_COUNTS_PER_SECOND
        if self._rig.temperature[self._index] > self.registers[_HOTTEST]:
            self.status = _HOT_WINDING
            self._drive()
        elif self.status == _ENABLED and 0 < timeout < now - self._commanded_at:
            self.status = _TIMED_OUT
            self._drive()

    def receive(self, frame: CanFrame, bitrate: int, data_bitrate: int | None, now: float) -> CanFrame | None:
        """One that is set for CAN FD obeys classic frames too. It answers in FD, which the host may miss."""
        own_id, data = self.registers[_MOTOR_ID], frame.data
        if frame.id not in (own_id, _REQUESTS) or frame.extended or self._index in self._rig.silent:
            return None
        code = int(self.registers[_BITRATE])
        nominal, fast = _BITRATES[code] if code < len(_BITRATES) else (1_000_000, None)
        if (
            bitrate != nominal
            or (frame.fd and data_bitrate != fast)
            or now < self._awake_at
            or len(data) != 8
        ):
            return None
        reply_id, reply = int(self.registers[_MASTER_ID]), None
        if frame.id == own_id:
            self._commanded_at = now
            self._obey(data)
            reply = self._feedback()
        elif data[0] | data[1] << 8 == own_id:
            reply = self._serve(data)
        if reply is None or fast not in (None, data_bitrate):
            return None
        return CanFrame(reply_id, reply, fd=fast is not None)

    @property
    def _position(self) -> float:
        return float(self._rig.position[self._index]) - self._zero

    def _obey(self, data: bytes) -> None:
        pmax, vmax, tmax = (self.registers[register] for register in _RANGES)
        if data[:7] != b"\xff" * 7 or not _CLEAR_ERROR <= data[7] <= _SET_ZERO:
            self._setpoint = (
                unpack(data[0] << 8 | data[1], pmax, 16),
                unpack(data[2] << 4 | data[3] >> 4, vmax, 12),
                ((data[3] & 0xF) << 8 | data[4]) * 500 / 4095,
                (data[5] << 4 | data[6] >> 4) * 5 / 4095,
                unpack((data[6] & 0xF) << 8 | data[7], tmax, 12),
            )
        elif data[7] == _SET_ZERO:
            self._zero += self._position
        elif (self.status > _ENABLED) == (data[7] == _CLEAR_ERROR):
            self.status = _ENABLED if data[7] == _ENABLE else _DISABLED
        self._drive()

    def _serve(self, data: bytes) -> bytes | None:
        operation, register = data[2:4]
        if operation == _REFRESH:
            return self._feedback()
        if operation == _SAVE and self.status != _ENABLED:
            self.flash = dict(self.registers)
        if operation not in (_READ, _WRITE) or register not in self.registers:
            return None
        layout = "<I" if register in _WHOLE_NUMBERS else "<f"
        (value,) = struct.unpack(layout, data[4:])
        if (
            operation == _WRITE
            and register not in _READ_ONLY
            and (register not in _RANGES or 0 < value < 1e6)
        ):
            self.registers[register] = value
            self._drive()
        moving = {_POSITION: self._position, _ROTOR_POSITION: self._position * self.registers[_GEAR]}
        value = moving.get(register, self.registers[register])
        return data[:4] + struct.pack(layout, int(value) if register in _WHOLE_NUMBERS else value)

    def _feedback(self) -> bytes:
        rig, index = self._rig, self._index
        pmax, vmax, tmax = (self.registers[register] for register in _RANGES)
        position = pack(wrapped(self._position, pmax), pmax, 16)
        velocity, torque = pack(rig.velocity.item(index), vmax, 12), pack(rig.torque.item(index), tmax, 12)
        temperature = min(round(rig.temperature.item(index)), 255)
        first = self.status << 4 | int(self.registers[_MOTOR_ID]) & 0xF
        return struct.pack(
            ">BH3sBB", first, position, (velocity << 12 | torque).to_bytes(3), *[temperature] * 2
        )

    def _drive(self) -> None:
        on = self.status == _ENABLED and self.registers[_MODE] == _MIT_MODE
        position, *rest = self._setpoint
        self._rig.drives[:, self._index] = (position + self._zero, *rest, self._peak_torque) if on else 0


class DamiaoDevice(MitDevice[DamiaoMotor]):
    def __init__(self, rig: Rig, setup: Setup) -> None:
        super().__init__([DamiaoMotor(rig, index, motor, setup) for index, motor in enumerate(setup.motors)])
