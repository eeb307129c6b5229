"""The 8-byte CAN payloads of Damiao DM-J motors in MIT mode. Values are SI, at the output shaft.

A motor takes commands on its own id and register requests on REGISTER_ID. It answers both on its
master id, and the two kinds of answer cannot always be told apart by their bytes.
"""

import struct
from enum import IntEnum
from typing import NamedTuple

from armbridge_protocol.mit import Setpoint, from_code, to_code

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
    HARDWARE = 13
    FIRMWARE = 14
    GEAR_RATIO = 20
    PMAX = 21
    VMAX = 22
    TMAX = 23
    OVERVOLTAGE = 29
    BITRATE = 35
    OUTPUT_POSITION = 81


class Ranges(NamedTuple):
    """What the codes of one motor span, each way: its registers PMAX, VMAX and TMAX."""

    position: float
    velocity: float
    torque: float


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


def version_text(value: float) -> str:
    """A version register holds four characters, such as 5017, and not a number."""
    text = int(value).to_bytes(4, "little")
    return text.decode() if text.isalnum() else str(int(value))


def encode_special(command: Special) -> bytes:
    return _SPECIAL_PREFIX + bytes([command])


def encode_setpoint(setpoint: Setpoint, ranges: Ranges) -> bytes:
    """Never spells a special command: the four setpoints that would are sent with a little less torque."""
    data = (
        to_code(setpoint.position, -ranges.position, ranges.position, 16) << 48
        | to_code(setpoint.velocity, -ranges.velocity, ranges.velocity, 12) << 36
        | to_code(setpoint.kp, 0.0, MOST_KP, 12) << 24
        | to_code(setpoint.kd, 0.0, MOST_KD, 12) << 12
        | to_code(setpoint.torque, -ranges.torque, ranges.torque, 12)
    ).to_bytes(8, "big")
    is_special = data[:7] == _SPECIAL_PREFIX and Special.CLEAR_ERROR <= data[7] <= Special.SET_ZERO
    return _SPECIAL_PREFIX + bytes([Special.CLEAR_ERROR - 1]) if is_special else data


def half_steps(ranges: Ranges) -> Setpoint:
    """Codes are truncated, so a value lies this much above what its code says, on average."""
    return Setpoint(
        ranges.position / 65535, ranges.velocity / 4095, MOST_KP / 8190, MOST_KD / 8190, ranges.torque / 4095
    )


def decode_feedback(data: bytes, ranges: Ranges) -> Feedback | None:
    """None unless the frame has 8 bytes."""
    if len(data) != 8:
        return None
    word = int.from_bytes(data, "big")
    return Feedback(
        data[0] & 0xF,
        data[0] >> 4,
        from_code(word >> 40, -ranges.position, ranges.position, 16),
        from_code(word >> 28, -ranges.velocity, ranges.velocity, 12),
        from_code(word >> 16, -ranges.torque, ranges.torque, 12),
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
