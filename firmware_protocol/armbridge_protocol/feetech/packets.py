"""Feetech packets.

    FF FF | id | length | instruction or error | params | checksum

Requests and replies have one shape, so only the caller can tell an echo from a reply. Nothing is
stuffed, so FF FF may stand in the data.
"""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import NamedTuple

from armbridge_protocol.control_table import Item
from armbridge_protocol.framing import StreamDecoder

HEADER = b"\xff\xff"
BROADCAST = 0xFE
IDS = range(254)
LONGEST_PACKET = 250
OVERHEAD = 6


class Instruction(IntEnum):
    PING = 0x01
    READ = 0x02
    WRITE = 0x03
    DEFERRED_WRITE = 0x04
    ACTION = 0x05
    RESTART = 0x08
    SYNC_READ = 0x82
    SYNC_WRITE = 0x83


class Packet(NamedTuple):
    """`code` is the instruction in a request, and the servo's health flags in a reply."""

    id: int
    code: int
    params: bytes = b""


def _checksum(body: bytes) -> int:
    return ~sum(body) & 0xFF


def encode(packet: Packet) -> bytes:
    if len(packet.params) + OVERHEAD > LONGEST_PACKET:
        raise OverflowError(f"{len(packet.params)} parameter bytes do not fit in one packet")
    body = bytes([packet.id, len(packet.params) + 2, packet.code]) + packet.params
    return HEADER + body + bytes([_checksum(body)])


def ping(servo: int) -> bytes:
    return encode(Packet(servo, Instruction.PING))


def read(servo: int, item: Item) -> bytes:
    return encode(Packet(servo, Instruction.READ, bytes([item.address, item.size])))


def write(servo: int, item: Item, value: int) -> bytes:
    return encode(Packet(servo, Instruction.WRITE, bytes([item.address]) + item.encode(value)))


def sync_read(servos: Iterable[int], item: Item) -> bytes:
    return encode(Packet(BROADCAST, Instruction.SYNC_READ, bytes([item.address, item.size, *servos])))


def sync_write(item: Item, values: Mapping[int, int]) -> bytes:
    data = b"".join(bytes([servo]) + item.encode(value) for servo, value in values.items())
    return encode(Packet(BROADCAST, Instruction.SYNC_WRITE, bytes([item.address, item.size]) + data))


class Decoder(StreamDecoder[Packet]):
    header = HEADER
    prefix_size = 4

    def _size(self, prefix: bytes) -> int | None:
        size = self.prefix_size + prefix[3]
        return size if prefix[2] <= BROADCAST and OVERHEAD <= size <= LONGEST_PACKET else None

    def _parse(self, frame: bytes) -> Packet | None:
        return Packet(frame[2], frame[4], frame[5:-1]) if _checksum(frame[2:-1]) == frame[-1] else None
