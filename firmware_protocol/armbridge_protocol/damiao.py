"""The 8-byte CAN payloads of Damiao DM-J motors in MIT mode. Values are SI, at the output shaft.

A motor takes commands on its own id and register requests on REGISTER_ID. It answers both on its
master id, and the two kinds of answer cannot always be told apart by their bytes.
"""

import struct
from enum import IntEnum
from math import isnan
from typing import NamedTuple

REGISTER_ID = 0x7FF
IDS = range(1, 16)
MASTER_ID_OFFSET = 0x10
MOST_KP = 500.0
MOST_KD = 5.0
TIMEOUT_STEP = 50e-6
MIT_MODE = 1
CLASSIC_BITRATES = (125_000, 200_000, 250_000, 500_000, 1_000_000)
FD_BITRATES = (2_000_000, 2_500_000, 3_200_000, 4_000_000, 5_000_000, 8_000_000, 10_000_000)
BITRATES = CLASSIC_BITRATES + FD_BITRATES

_SPECIAL_PREFIX = b"\xff" * 7
_REGISTER_HEAD = struct.Struct("<HBB")
_WHOLE_NUMBER_REGISTERS = frozenset([7, 8, 9, 10, 13, 14, 15, 16, 35, 36])


class Special(IntEnum):
    CLEAR_ERROR = 0xFB
    ENABLE = 0xFC
    DISABLE = 0xFD
    SET_ZERO = 0xFE


class Status(IntEnum):
    DISABLED = 0x0
    ENABLED = 0x1
    OVERVOLTAGE = 0x8
    UNDERVOLTAGE = 0x9
    OVERCURRENT = 0xA
    HOT_DRIVER = 0xB
    HOT_WINDING = 0xC
    TIMED_OUT = 0xD
    OVERLOAD = 0xE


class Operation(IntEnum):
    READ = 0x33
    WRITE = 0x55
    SAVE = 0xAA
    REFRESH = 0xCC


class Register(IntEnum):
    UNDERVOLTAGE = 0
    TEMPERATURE_LIMIT = 2
    CURRENT_LIMIT = 3
    MASTER_ID = 7
    MOTOR_ID = 8
    TIMEOUT = 9
    MODE = 10
    FIRMWARE = 14
    GEAR_RATIO = 20
    PMAX = 21
    VMAX = 22
    TMAX = 23
    OVERVOLTAGE = 29
    BITRATE = 35
    MOTOR_POSITION = 80
    OUTPUT_POSITION = 81


class Ranges(NamedTuple):
    """What the codes of one motor span, each way: its registers PMAX, VMAX and TMAX."""

    position: float
    velocity: float
    torque: float


class Setpoint(NamedTuple):
    """Asks for `torque + kp * (position - q) + kd * (velocity - qd)`."""

    position: float = 0.0
    velocity: float = 0.0
    kp: float = 0.0
    kd: float = 0.0
    torque: float = 0.0


class Feedback(NamedTuple):
    """`motor` is the low four bits of the motor's id. Temperatures are in whole degrees Celsius."""

    motor: int
    status: int
    position: float
    velocity: float
    torque: float
    driver_temperature: int
    winding_temperature: int


class RegisterMessage(NamedTuple):
    """A request, or its answer, which has the same layout."""

    motor: int
    operation: int
    register: int = 0
    value: float = 0


def link_bitrates(code: int) -> tuple[int, int | None]:
    """The bit rate, and on CAN FD the data bit rate, for a value of the BITRATE register."""
    bitrate = BITRATES[code]
    return (bitrate, None) if bitrate in CLASSIC_BITRATES else (CLASSIC_BITRATES[-1], bitrate)


def _code(value: float, low: float, high: float, bits: int) -> int:
    """Clamped first: a value past the range would otherwise wrap round to the opposite sign."""
    if isnan(value):
        raise ValueError("NaN has no code")
    return int((min(max(value, low), high) - low) * ((1 << bits) - 1) / (high - low))


def _value(word: int, low: float, high: float, bits: int) -> float:
    """The value of the lowest `bits` of `word`."""
    most = (1 << bits) - 1
    return low + (word & most) * (high - low) / most


def encode_special(command: Special) -> bytes:
    return _SPECIAL_PREFIX + bytes([command])


def _as_special(data: bytes) -> Special | None:
    is_special = data[:7] == _SPECIAL_PREFIX and Special.CLEAR_ERROR <= data[7] <= Special.SET_ZERO
    return Special(data[7]) if is_special else None


def encode_setpoint(setpoint: Setpoint, ranges: Ranges) -> bytes:
    """Never spells a special command: the four setpoints that would are sent with a little less torque."""
    data = (
        _code(setpoint.position, -ranges.position, ranges.position, 16) << 48
        | _code(setpoint.velocity, -ranges.velocity, ranges.velocity, 12) << 36
        | _code(setpoint.kp, 0.0, MOST_KP, 12) << 24
        | _code(setpoint.kd, 0.0, MOST_KD, 12) << 12
        | _code(setpoint.torque, -ranges.torque, ranges.torque, 12)
    ).to_bytes(8, "big")
    return data if _as_special(data) is None else _SPECIAL_PREFIX + bytes([Special.CLEAR_ERROR - 1])


def half_steps(ranges: Ranges) -> Setpoint:
    """Codes are truncated, so a value lies this much above what its code says, on average."""
    return Setpoint(
        ranges.position / 65535, ranges.velocity / 4095, MOST_KP / 8190, MOST_KD / 8190, ranges.torque / 4095
    )


def decode_command(data: bytes, ranges: Ranges) -> Setpoint | Special | None:
    """What a frame on a motor's own id asks; None unless it has 8 bytes."""
    if len(data) != 8:
        return None
    word = int.from_bytes(data, "big")
    return _as_special(data) or Setpoint(
        _value(word >> 48, -ranges.position, ranges.position, 16),
        _value(word >> 36, -ranges.velocity, ranges.velocity, 12),
        _value(word >> 24, 0.0, MOST_KP, 12),
        _value(word >> 12, 0.0, MOST_KD, 12),
        _value(word, -ranges.torque, ranges.torque, 12),
    )


def encode_feedback(feedback: Feedback, ranges: Ranges) -> bytes:
    return (
        feedback.status << 60
        | (feedback.motor & 0xF) << 56
        | _code(feedback.position, -ranges.position, ranges.position, 16) << 40
        | _code(feedback.velocity, -ranges.velocity, ranges.velocity, 12) << 28
        | _code(feedback.torque, -ranges.torque, ranges.torque, 12) << 16
        | feedback.driver_temperature << 8
        | feedback.winding_temperature
    ).to_bytes(8, "big")


def decode_feedback(data: bytes, ranges: Ranges) -> Feedback | None:
    """None unless the frame has 8 bytes."""
    if len(data) != 8:
        return None
    word = int.from_bytes(data, "big")
    return Feedback(
        data[0] & 0xF,
        data[0] >> 4,
        _value(word >> 40, -ranges.position, ranges.position, 16),
        _value(word >> 28, -ranges.velocity, ranges.velocity, 12),
        _value(word >> 16, -ranges.torque, ranges.torque, 12),
        data[6],
        data[7],
    )


def encode_register(message: RegisterMessage) -> bytes:
    head = _REGISTER_HEAD.pack(message.motor, message.operation, message.register)
    if message.register in _WHOLE_NUMBER_REGISTERS:
        return head + struct.pack("<I", int(message.value))
    return head + struct.pack("<f", message.value)


def decode_register(data: bytes) -> RegisterMessage | None:
    """None unless the frame has 8 bytes. Feedback decodes too, so match the answer to a request."""
    if len(data) != 8:
        return None
    motor, operation, register = _REGISTER_HEAD.unpack_from(data)
    (value,) = struct.unpack_from("<I" if register in _WHOLE_NUMBER_REGISTERS else "<f", data, 4)
    return RegisterMessage(motor, operation, register, value)
