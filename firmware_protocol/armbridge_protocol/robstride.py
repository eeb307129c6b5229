"""The CAN frames of RobStride motors in their factory protocol. Values are SI, at the output shaft.

An id has 29 bits: the frame's kind (5), a field whose meaning depends on the kind (16), and the
destination (8). Setpoints and feedback are big-endian; parameters are little-endian.
"""

import struct
from enum import IntEnum
from typing import NamedTuple

from armbridge_protocol.can_frame import CanFrame
from armbridge_protocol.mit import Setpoint, from_code, to_code

IDS = range(1, 128)
HOST = 0xFD
TIMEOUT_STEP = 50e-6
OPERATION_MODE = 0
BITRATES = (1_000_000, 500_000, 250_000, 125_000)

_BITS = 16
_DEGREES_PER_COUNT = 0.1
_KEY = bytes([1, 2, 3, 4, 5, 6])  # begins each frame that changes the motor for good
_VERSION_REQUEST, _VERSION_REPLY = b"\x00\xc4", b"\x00\xc4\x56"
_IDENTITY_DESTINATION = 0xFE


class Kind(IntEnum):
    IDENTIFY = 0
    SETPOINT = 1
    FEEDBACK = 2
    ENABLE = 3
    STOP = 4
    SET_ID = 7
    READ = 17
    WRITE = 18
    FAULT_REPORT = 21
    SAVE = 22
    SET_BITRATE = 23
    PERIODIC_FEEDBACK = 24


class State(IntEnum):
    STOPPED = 0
    CALIBRATING = 1
    RUNNING = 2


class Flag(IntEnum):
    """Bit numbers in `Feedback.flags`."""

    UNDERVOLTAGE = 0
    OVERCURRENT = 1
    OVERHEAT = 2
    ENCODER = 3
    STALL = 4
    UNCALIBRATED = 5


class FaultBit(IntEnum):
    """Bit numbers in `FaultReport.faults`."""

    OVERHEAT = 0
    GATE_DRIVER = 1
    UNDERVOLTAGE = 2
    OVERVOLTAGE = 3
    OVERCURRENT_B = 4
    OVERCURRENT_C = 5
    UNCALIBRATED = 7
    HARDWARE = 8
    POSITION = 9
    STALL = 14
    OVERCURRENT_A = 16


class Parameter(IntEnum):
    MODE = 0x7005
    TORQUE_LIMIT = 0x700B
    CURRENT_LIMIT = 0x7018
    POSITION = 0x7019
    CURRENT = 0x701A
    VELOCITY = 0x701B
    SUPPLY = 0x701C
    TIMEOUT = 0x7028
    POWER_UP_RANGE = 0x7029
    ZERO_OFFSET = 0x702B


_WHOLE_NUMBERS: dict[int, str] = {
    Parameter.MODE: "B3x",
    Parameter.POWER_UP_RANGE: "B3x",
    Parameter.TIMEOUT: "I",
}


class Ranges(NamedTuple):
    """What the codes of one model span: the gains from 0, and the rest each way. No parameter tells them."""

    position: float
    velocity: float
    kp: float
    kd: float
    torque: float


class Feedback(NamedTuple):
    """`temperature` is in degrees Celsius."""

    state: int
    flags: int
    position: float
    velocity: float
    torque: float
    temperature: float


class FaultReport(NamedTuple):
    faults: int
    warnings: int


class Value(NamedTuple):
    """`value` is None if the motor has no such parameter."""

    parameter: int
    value: float | None


class Identity(NamedTuple):
    unique_id: bytes


class Version(NamedTuple):
    """The first two numbers name the model."""

    numbers: tuple[int, ...]


def _frame(kind: Kind, motor: int, data: bytes = b"", field: int = HOST) -> CanFrame:
    return CanFrame(kind << 24 | field << 8 | motor, data.ljust(8, b"\0"), extended=True)


def _layout(parameter: int) -> str:
    return "<H2x" + _WHOLE_NUMBERS.get(parameter, "f")


def identify(motor: int) -> CanFrame:
    return _frame(Kind.IDENTIFY, motor)


def enable(motor: int) -> CanFrame:
    return _frame(Kind.ENABLE, motor)


def stop(motor: int, *, clear_faults: bool = False) -> CanFrame:
    return _frame(Kind.STOP, motor, bytes([clear_faults]))


def ask_version(motor: int) -> CanFrame:
    """To firmware that does not know this request, it is a stop."""
    return _frame(Kind.STOP, motor, _VERSION_REQUEST)


def read(motor: int, parameter: int) -> CanFrame:
    return _frame(Kind.READ, motor, struct.pack("<H", parameter))


def write(motor: int, parameter: int, value: float) -> CanFrame:
    """To RAM. It is answered with feedback."""
    number = int(value) if parameter in _WHOLE_NUMBERS else value
    return _frame(Kind.WRITE, motor, struct.pack(_layout(parameter), parameter, number))


def set_id(motor: int, new_id: int) -> CanFrame:
    return _frame(Kind.SET_ID, motor, field=new_id << 8 | HOST)


def set_bitrate(motor: int, bitrate: int) -> CanFrame:
    """From the next power-up."""
    return _frame(Kind.SET_BITRATE, motor, _KEY + bytes([BITRATES.index(bitrate) + 1]))


def save(motor: int) -> CanFrame:
    return _frame(Kind.SAVE, motor, _KEY + bytes([7, 8]))


def setpoint(motor: int, asked: Setpoint, ranges: Ranges) -> CanFrame:
    """The torque travels in the id."""
    data = struct.pack(
        ">4H",
        to_code(asked.position, -ranges.position, ranges.position, _BITS),
        to_code(asked.velocity, -ranges.velocity, ranges.velocity, _BITS),
        to_code(asked.kp, 0.0, ranges.kp, _BITS),
        to_code(asked.kd, 0.0, ranges.kd, _BITS),
    )
    return _frame(Kind.SETPOINT, motor, data, to_code(asked.torque, -ranges.torque, ranges.torque, _BITS))


def sender(frame: CanFrame) -> int:
    """The motor that a reply is from."""
    return frame.id >> 8 & 0xFF


def decode(
    frame: CanFrame, ranges: Ranges | None
) -> Feedback | FaultReport | Value | Identity | Version | None:
    """None for what is no reply, and for feedback if there are no `ranges`."""
    kind, status, data = frame.id >> 24, frame.id >> 16 & 0xFF, frame.data
    if not frame.extended or len(data) != 8 or sender(frame) not in IDS:
        return None
    if kind == Kind.FEEDBACK and data.startswith(_VERSION_REPLY):
        return Version(tuple(data[3:7]))
    if kind in (Kind.FEEDBACK, Kind.PERIODIC_FEEDBACK) and ranges:
        position, velocity, torque, temperature = struct.unpack(">3Hh", data)
        return Feedback(
            status >> 6,
            status & 0x3F,
            from_code(position, -ranges.position, ranges.position, _BITS),
            from_code(velocity, -ranges.velocity, ranges.velocity, _BITS),
            from_code(torque, -ranges.torque, ranges.torque, _BITS),
            temperature * _DEGREES_PER_COUNT,
        )
    if kind == Kind.READ:
        parameter, value = struct.unpack(_layout(int.from_bytes(data[:2], "little")), data)
        return Value(parameter, None if status else value)
    if kind == Kind.FAULT_REPORT:
        return FaultReport(*struct.unpack("<2I", data))
    return Identity(data) if (kind, frame.id & 0xFF) == (Kind.IDENTIFY, _IDENTITY_DESTINATION) else None
