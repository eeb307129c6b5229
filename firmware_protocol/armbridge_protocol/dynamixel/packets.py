"""Dynamixel Protocol 2.0 packets.

    request: FF FF FD 00 | id | length(2) | instruction | params | crc(2)
    status:  FF FF FD 00 | id | length(2) | 55 | error  | params | crc(2)

From the instruction on, each FF FF FD is followed by one more FD, which the length and the CRC count.
The joint reply to a fast sync read is the exception: it is not stuffed.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from armbridge_protocol.control_table import Item
from armbridge_protocol.framing import StreamDecoder

HEADER = b"\xff\xff\xfd\x00"
BROADCAST = 0xFE
IDS = range(253)
LONGEST_PACKET = 2048
STATUS_OVERHEAD = 11
ALERT = 0x80

_PATTERN, _STUFFED = b"\xff\xff\xfd", b"\xff\xff\xfd\xfd"
_PREFIX = struct.Struct("<4sBH")
_BLOCK = struct.Struct("<HH")


class Instruction(IntEnum):
    PING = 0x01
    READ = 0x02
    WRITE = 0x03
    DEFERRED_WRITE = 0x04
    ACTION = 0x05
    REBOOT = 0x08
    STATUS = 0x55
    SYNC_READ = 0x82
    SYNC_WRITE = 0x83
    FAST_SYNC_READ = 0x8A


class Refusal(IntEnum):
    """The low seven bits of a status packet's error byte."""

    FAILED = 1
    UNKNOWN_INSTRUCTION = 2
    BAD_CRC = 3
    OUT_OF_RANGE = 4
    DATA_TOO_SHORT = 5
    BEYOND_LIMIT = 6
    ACCESS_DENIED = 7


class Request(NamedTuple):
    id: int
    instruction: int
    params: bytes = b""


class Status(NamedTuple):
    """`error` is a Refusal or 0, plus ALERT if the servo has a hardware fault."""

    id: int
    error: int = 0
    params: bytes = b""


class JointStatus(NamedTuple):
    """The one packet that all servos write in turn after a fast sync read."""

    frame: bytes

    def split(self, size: int) -> list[Status]:
        """Each servo's part, where `size` bytes were asked of each; none if the packet does not fit that."""
        blocks = self.frame[_PREFIX.size + 1 :]
        if len(blocks) % (size + 4):
            return []
        return [
            Status(blocks[at + 1], blocks[at], blocks[at + 2 : at + 2 + size])
            for at in range(0, len(blocks), size + 4)
        ]


def _crc_of_byte(byte: int) -> int:
    value = byte << 8
    for _ in range(8):
        value = (value << 1 ^ (0x8005 if value & 0x8000 else 0)) & 0xFFFF
    return value


_CRC_TABLE = tuple(_crc_of_byte(byte) for byte in range(256))


def crc(data: bytes) -> bytes:
    """CRC-16 with polynomial 0x8005, start 0 and no reflection, as the two bytes that are sent."""
    return _continued_crc(0, data).to_bytes(2, "little")


def _continued_crc(value: int, data: bytes) -> int:
    for byte in data:
        value = (value << 8 & 0xFFFF) ^ _CRC_TABLE[value >> 8 ^ byte]
    return value


def encode(packet: Request | Status) -> bytes:
    lead = [packet.instruction] if isinstance(packet, Request) else [Instruction.STATUS, packet.error]
    body = (bytes(lead) + packet.params).replace(_PATTERN, _STUFFED)
    frame = _PREFIX.pack(HEADER, packet.id, len(body) + 2) + body
    return frame + crc(frame)


def encode_joint_status(parts: Sequence[Status], asked: int, size: int) -> bytes:
    """The reply to a fast sync read of `size` bytes from `asked` servos. With fewer parts it is cut short."""
    frame = _PREFIX.pack(HEADER, BROADCAST, 1 + asked * (size + 4)) + bytes([Instruction.STATUS])
    value = covered = 0
    for part in parts:
        frame += bytes([part.error, part.id]) + part.params
        value, covered = _continued_crc(value, frame[covered:]), len(frame)
        frame += value.to_bytes(2, "little")
    return frame


def joint_status_size(servos: int, size: int) -> int:
    return _PREFIX.size + 1 + servos * (size + 4)


def addressee_of_damaged(data: bytes) -> int | None:
    """The one servo that `data` is for, if it is a whole packet whose CRC fails."""
    if len(data) < _PREFIX.size:
        return None
    header, servo, length = _PREFIX.unpack_from(data)
    is_whole = header == HEADER and servo in IDS and len(data) == _PREFIX.size + length
    return servo if is_whole and crc(data[:-2]) != data[-2:] else None


def ping(servo: int) -> bytes:
    return encode(Request(servo, Instruction.PING))


def reboot(servo: int) -> bytes:
    return encode(Request(servo, Instruction.REBOOT))


def read(servo: int, item: Item) -> bytes:
    return encode(Request(servo, Instruction.READ, _BLOCK.pack(item.address, item.size)))


def write(servo: int, item: Item, value: int) -> bytes:
    return encode(Request(servo, Instruction.WRITE, item.address.to_bytes(2, "little") + item.encode(value)))


def sync_read(servos: Iterable[int], item: Item, *, fast: bool = False) -> bytes:
    instruction = Instruction.FAST_SYNC_READ if fast else Instruction.SYNC_READ
    return encode(Request(BROADCAST, instruction, _BLOCK.pack(item.address, item.size) + bytes(servos)))


def sync_write(item: Item, values: Mapping[int, int]) -> bytes:
    data = b"".join(bytes([servo]) + item.encode(value) for servo, value in values.items())
    return encode(Request(BROADCAST, Instruction.SYNC_WRITE, _BLOCK.pack(item.address, item.size) + data))


class Decoder(StreamDecoder[Request | Status | JointStatus]):
    """Decodes both directions, as everything on a half-duplex bus hears both."""

    header = HEADER
    prefix_size = _PREFIX.size

    def _size(self, prefix: bytes) -> int | None:
        size = _PREFIX.size + int.from_bytes(prefix[5:7], "little")
        return size if _PREFIX.size + 3 <= size <= LONGEST_PACKET else None

    def _parse(self, frame: bytes) -> Request | Status | JointStatus | None:
        if crc(frame[:-2]) != frame[-2:]:
            return None
        servo, instruction = frame[4], frame[7]
        if instruction == Instruction.STATUS and servo == BROADCAST:
            return JointStatus(frame)
        body = frame[7:-2].replace(_STUFFED, _PATTERN)
        if instruction != Instruction.STATUS:
            return Request(servo, instruction, body[1:])
        return Status(servo, body[1], body[2:]) if len(body) > 1 else None
