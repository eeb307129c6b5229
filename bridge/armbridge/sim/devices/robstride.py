"""Emulated RobStride motors on one CAN bus. They share no number and no packing with the driver.

Figures are from the maker's manuals and firmware notes. Where those are silent, the motors do what is worse
for a driver. A timeout counts from the last setpoint or enable, even if it was set later. Enabling resumes
the last setpoint. A faulted motor answers every other time with a fault report. Feedback goes to whichever
host was last heard from.
"""

import struct
from math import pi, tau

from armbridge.hardware.family import Motor, Setup
from armbridge.sim.devices.mit import MitDevice, pack, unpack, wrapped
from armbridge.sim.emulation.device import Rig
from armbridge_protocol.can_frame import CanFrame
from armbridge_urdf.errors import InputError

# The ranges of velocity, torque, kp and kd, and the firmware. Its last two numbers are made up for the RS05
# and RS06.
_MODELS = {
    "RS00": (33, 14, 500, 5, (0, 0, 3, 6)),
    "RS01": (44, 17, 500, 5, (0, 1, 3, 6)),
    "RS02": (44, 17, 500, 5, (0, 2, 3, 32)),
    "RS03": (20, 60, 5000, 100, (0, 3, 1, 41)),
    "RS04": (15, 120, 5000, 100, (0, 4, 1, 12)),
    "RS05": (50, 5.5, 500, 5, (0, 5, 0, 1)),
    "RS06": (50, 36, 5000, 100, (0, 6, 0, 1)),
    "EL05": (50, 6, 500, 5, (10, 5, 0, 2)),
}
_LAST_NARROW = {"RS00": (2, 6), "RS01": (2, 1), "RS02": (2, 11), "RS03": (0, 5), "RS04": (0, 5)}
_FIRST_WITH_TRUE_GAINS = {"RS01": (3, 4), "RS02": (3, 6)}
_BITRATES = {1: 1_000_000, 2: 500_000, 3: 250_000, 4: 125_000}

_MODE, _TORQUE_LIMIT, _TIMEOUT, _POWER_UP_RANGE, _ZERO_OFFSET = 0x7005, 0x700B, 0x7028, 0x7029, 0x702B
_POSITION, _CURRENT, _VELOCITY, _SUPPLY = 0x7019, 0x701A, 0x701B, 0x701C
_LAYOUTS = {_MODE: "<B3x", _POWER_UP_RANGE: "<B3x", _TIMEOUT: "<I"}
_IDENTIFY, _SETPOINT, _FEEDBACK, _ENABLE, _STOP, _SET_ZERO, _SET_ID = 0, 1, 2, 3, 4, 6, 7
_READ, _WRITE, _FAULT_REPORT, _SAVE, _SET_BITRATE = 17, 18, 21, 22, 23
_KEY = bytes([1, 2, 3, 4, 5, 6, 7, 8])
# From a bit of the fault report to its bit in the id of feedback. Some faults have none there.
_FLAGS = {0: 18, 2: 16, 4: 17, 5: 17, 16: 17, 7: 21, 14: 20}
_HOTTEST = 145.0
_TIMEOUT_COUNTS_PER_SECOND = 20_000
_AMPS_PER_NEWTON_METRE = 0.8  # roughly, for an RS02


class RobStrideMotor:
    """`registers` is the RAM, and `flash` what it is loaded from. Only operation mode moves the motor.

    One that `is_old` has no zero offset, and takes the question for its `firmware` as the stop that it
    resembles. `faults` has the bits of a fault report.
    """

    def __init__(self, rig: Rig, index: int, motor: Motor, setup: Setup) -> None:
        if setup.bitrate not in _BITRATES.values():
            raise InputError(
                f"an {motor.model} takes a bus.bitrate of {', '.join(map(str, _BITRATES.values()))}"
            )
        self._rig, self._index, self._model = rig, index, motor.model
        self._vmax, self._tmax, self._most_kp, self._most_kd, self.firmware = _MODELS[motor.model]
        self.id, self.is_old, self._next_bitrate = motor.id, False, setup.bitrate
        self.flash: dict[int, float] = {
            _MODE: 0,
            0x7006: 0.0,  # the current setpoint
            _TORQUE_LIMIT: self._tmax,
            0x7018: self._tmax * _AMPS_PER_NEWTON_METRE,  # the current limit of other modes
            0x701E: 30.0,  # the gain of other modes
            _TIMEOUT: 0,
            _POWER_UP_RANGE: 0,
            _ZERO_OFFSET: 0.0,
        }
        self._zero = 0.0
        self.power_up(0.0)

    def power_up(self, awake_at: float) -> None:
        self.registers, self._bitrate = dict(self.flash), self._next_bitrate
        self.is_running, self.faults, self._reports_next, self._host = False, 0, True, 0
        self._setpoint = (0.0,) * 5
        self._awake_at = self._commanded_at = awake_at
        self._zero += tau * ((self._position + pi * self.registers[_POWER_UP_RANGE]) // tau)
        self._drive()

    def advance(self, now: float) -> None:
        timeout = self.registers[_TIMEOUT] / _TIMEOUT_COUNTS_PER_SECOND
        if self._rig.temperature[self._index] > _HOTTEST:
            self.faults |= 1
        if self.is_running and (self.faults or 0 < timeout < now - self._commanded_at):
            self.is_running = False
            self._drive()

    def receive(self, frame: CanFrame, bitrate: int, data_bitrate: int | None, now: float) -> CanFrame | None:
        kind, field, data = frame.id >> 24, frame.id >> 8 & 0xFFFF, frame.data
        if frame.id & 0xFF != self.id or not frame.extended or frame.fd or len(data) != 8:
            return None
        if bitrate != self._bitrate or now < self._awake_at or self._index in self._rig.silent:
            return None
        if kind != _SETPOINT:
            self._host = field & 0xFF
        if kind == _READ:
            return self._read(int.from_bytes(data[:2], "little"))
        if kind == _STOP and data[:2] == b"\x00\xc4" and not self.is_old:
            return self._reply(_FEEDBACK, b"\x00\xc4\x56" + bytes(self.firmware) + b"\0", self._status)
        if kind in (_IDENTIFY, _SET_ID, _SET_BITRATE):
            if kind == _SET_ID:
                self.id = field >> 8
            elif kind == _SET_BITRATE and data[:6] == _KEY[:6]:
                self._next_bitrate = _BITRATES.get(data[6], self._next_bitrate)
            return CanFrame(self.id << 8 | 0xFE, struct.pack("<7sB", b"emulate", self._index), extended=True)
        if not self._obey(kind, field, data, now):
            return None
        self._drive()
        return self._feedback()

    @property
    def _position(self) -> float:
        return float(self._rig.position[self._index]) - self._zero

    @property
    def _pmax(self) -> float:
        return 12.5 if self.firmware[2:] <= _LAST_NARROW.get(self._model, ()) else 4 * pi

    @property
    def _status(self) -> int:
        flags = {1 << flag for bit, flag in _FLAGS.items() if self.faults >> bit & 1} if self.faults else ()
        return 2 * self.is_running << 22 | sum(flags)

    def _obey(self, kind: int, field: int, data: bytes, now: float) -> bool:
        if kind == _SETPOINT:
            position, velocity, kp, kd = struct.unpack(">4H", data)
            gain = 1.4167 if self.firmware[2:] < _FIRST_WITH_TRUE_GAINS.get(self._model, ()) else 1.0
            self._commanded_at = now
            self._setpoint = (
                unpack(position, self._pmax, 16),
                unpack(velocity, self._vmax, 16),
                gain * kp * self._most_kp / 65535,
                gain * kd * self._most_kd / 65535,
                unpack(field, self._tmax, 16),
            )
        elif kind == _ENABLE:
            self.is_running, self._commanded_at = not self.faults, now
        elif kind == _STOP:
            self.is_running, self.faults = False, 0 if data[0] == 1 else self.faults
        elif kind == _SET_ZERO and data[0] == 1:
            self._zero += self._position
        elif kind == _SAVE and data == _KEY:
            self.flash = dict(self.registers)
        elif kind == _WRITE:
            self._write(int.from_bytes(data[:2], "little"), data[4:])
        else:
            return False
        return True

    def _write(self, register: int, data: bytes) -> None:
        (value,) = struct.unpack(_LAYOUTS.get(register, "<f"), data)
        if register == _TORQUE_LIMIT:
            value = min(value, self._tmax) if value >= 0 else 0.0
        if register in self.registers and not (register == _MODE and self.is_running):
            self.registers[register] = value

    def _read(self, register: int) -> CanFrame:
        rig, index = self._rig, self._index
        readable = self.registers | {
            _POSITION: self._position,
            _CURRENT: rig.torque.item(index) * _AMPS_PER_NEWTON_METRE,
            _VELOCITY: rig.velocity.item(index),
            _SUPPLY: 48.0,
        }
        fails = register not in readable or (register == _ZERO_OFFSET and self.is_old)
        value = bytes(4) if fails else struct.pack(_LAYOUTS.get(register, "<f"), readable[register])
        return self._reply(_READ, register.to_bytes(4, "little") + value, fails << 16)

    def _feedback(self) -> CanFrame:
        rig, index, pmax = self._rig, self._index, self._pmax
        if self.faults:
            self._reports_next = not self._reports_next
            if not self._reports_next:
                return self._reply(_FAULT_REPORT, struct.pack("<2I", self.faults, self.faults & 1))
        data = struct.pack(
            ">4H",
            pack(wrapped(self._position, pmax), pmax, 16),
            pack(rig.velocity.item(index), self._vmax, 16),
            pack(rig.torque.item(index), self._tmax, 16),
            round(rig.temperature.item(index) * 10),
        )
        return self._reply(_FEEDBACK, data, self._status)

    def _reply(self, kind: int, data: bytes, status: int = 0) -> CanFrame:
        return CanFrame(kind << 24 | status | self.id << 8 | self._host, data, extended=True)

    def _drive(self) -> None:
        on = self.is_running and self.registers[_MODE] == 0
        position, *rest = self._setpoint
        limit = self.registers[_TORQUE_LIMIT]
        self._rig.drives[:, self._index] = (position + self._zero, *rest, limit) if on else 0


class RobStrideDevice(MitDevice[RobStrideMotor]):
    def __init__(self, rig: Rig, setup: Setup) -> None:
        super().__init__([RobStrideMotor(rig, index, each, setup) for index, each in enumerate(setup.motors)])
