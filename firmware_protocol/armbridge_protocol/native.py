"""The native protocol, as `SPEC.md` defines it.

Everything is a record of 12 bytes: kind, joint, sequence, tag and 8 bytes of data. A CAN frame carries
one record. A serial frame carries up to 16, with a CRC, between SLIP delimiters. Records travel through
this module joined into one `bytes`.
"""

from binascii import crc_hqx
from collections.abc import Iterable
from enum import IntEnum, IntFlag
from struct import Struct

from armbridge_protocol.can_frame import CanFrame

VERSION = 1
EVERY_JOINT = 0
RECORD_SIZE = 12
MOST_RECORDS = 16
LARGEST_HALF = 65504.0


class Kind(IntEnum):
    HELLO = 0x01
    MODE = 0x02
    LIMITS = 0x03
    FALLBACK = 0x04
    TARGET = 0x05
    EFFORT = 0x06
    READ = 0x07
    INFO = 0x11
    HEALTH = 0x12
    STATE = 0x13


class Mode(IntEnum):
    OFF = 0
    RUN = 1
    HOLD = 2
    DAMP = 3


MODE_BITS = 0x03


class Flag(IntFlag):
    """The bits of a STATE's tag above the mode."""

    NO_LIMITS = 0x04
    WATCHDOG = 0x08
    OVERHEAT = 0x10
    VOLTAGE = 0x20
    OVERCURRENT = 0x40
    ENCODER = 0x80


class Ability(IntFlag):
    TORQUE = 0x01
    MEASURES_POSITION = 0x02
    SINGLE_TURN = 0x04


# Each layout is a whole record: (kind, joint, sequence, tag, *data).
LAYOUTS = {
    Kind.HELLO: Struct("<4B8x"),
    Kind.MODE: Struct("<4B8x"),
    Kind.LIMITS: Struct("<4BfH2x"),  # torque limit, watchdog in ms
    Kind.FALLBACK: Struct("<4Beef"),  # kp, kd, torque
    Kind.TARGET: Struct("<4Bff"),  # position, velocity
    Kind.EFFORT: Struct("<4Beef"),  # kp, kd, torque
    Kind.READ: Struct("<4B8x"),
    Kind.INFO: Struct("<4BBxeee"),  # abilities, greatest kp, kd and torque
    Kind.HEALTH: Struct("<4BIee"),  # time in microseconds, temperature, voltage
    Kind.STATE: Struct("<4Bfee"),  # position, velocity, torque
}

_END, _ESCAPE, _ESCAPED_END, _ESCAPED_ESCAPE = b"\xc0", b"\xdb", b"\xdb\xdc", b"\xdb\xdd"
_CRC_START = 0xFFFF
_MOST_PAYLOAD = MOST_RECORDS * RECORD_SIZE
_LONGEST_ESCAPED = 2 * (_MOST_PAYLOAD + 2)


def record(kind: Kind, joint: int, sequence: int, tag: int = 0, *data: float) -> bytes:
    return LAYOUTS[kind].pack(kind, joint, sequence, tag, *data)


def split(records: bytes) -> list[bytes]:
    return [records[start : start + RECORD_SIZE] for start in range(0, len(records), RECORD_SIZE)]


def to_serial(records: bytes) -> bytes:
    """As many frames as the records need."""
    if len(records) > _MOST_PAYLOAD:
        return to_serial(records[:_MOST_PAYLOAD]) + to_serial(records[_MOST_PAYLOAD:])
    checked = records + crc_hqx(records, _CRC_START).to_bytes(2, "big")
    return _END + checked.replace(_ESCAPE, _ESCAPED_ESCAPE).replace(_END, _ESCAPED_END) + _END


class SerialDecoder:
    """Finds the records in a stream that comes in any pieces. `corrupt` counts the frames thrown away."""

    def __init__(self) -> None:
        self._rest = b""
        self.corrupt = 0

    def feed(self, data: bytes) -> bytes:
        *frames, rest = (self._rest + data).split(_END)
        self._rest = rest[: _LONGEST_ESCAPED + 1]
        records = b""
        for escaped in frames:
            if not escaped:
                continue
            frame = escaped.replace(_ESCAPED_END, _END).replace(_ESCAPED_ESCAPE, _ESCAPE)
            size = len(frame) - 2
            well_escaped = escaped.count(_ESCAPE) == len(escaped) - len(frame)
            well_sized = 0 < size <= _MOST_PAYLOAD and size % RECORD_SIZE == 0
            if well_escaped and well_sized and crc_hqx(frame, _CRC_START) == 0:
                records += frame[:size]
            else:
                self.corrupt += 1
        return records


def to_can(records: bytes) -> list[CanFrame]:
    return [CanFrame(int.from_bytes(each[:4], "big"), each[4:], True) for each in split(records)]


def from_can(frames: Iterable[CanFrame]) -> bytes:
    """The records among the frames. Those of another shape belong to other devices on the bus."""
    return b"".join(
        frame.id.to_bytes(4, "big") + frame.data
        for frame in frames
        if frame.extended and len(frame.data) == 8
    )
