"""The packets of Damiao's serial USB-CAN dongle: 30 bytes from the host, and 16 to it. Classic CAN only.

Neither kind has a checksum that is looked at. USB has its own.
"""

from typing import NamedTuple

from armbridge_protocol.can_frame import CanFrame

TTY_BITRATE = 921_600
BITRATES = {1_000_000: 0, 500_000: 3, 250_000: 5, 200_000: 6, 125_000: 7}
START = b"\xaa"

# Forward with no report, once, with an interval (unused) of ten steps.
_SEND_HEAD = bytes.fromhex("55 AA 1E 03 01000000 0A000000")
_PACKET_SIZE = 16
_END = 0x55
_RECEIVED = 0x11
_FAILURES = (0x01, 0x02, 0x03, 0xEE)
_KINDS = (0x00, _RECEIVED, 0x12, 0x13, *_FAILURES)
_LENGTH, _EXTENDED, _REMOTE = 0x3F, 0x40, 0x80


class Packet(NamedTuple):
    """A data frame from the bus, or else a report of the dongle's own."""

    frame: CanFrame | None
    is_failure: bool


def encode(frame: CanFrame) -> bytes:
    """After the length come two switches that would count the id and the data up, and last the checksum."""
    address = bytes([frame.extended]) + frame.id.to_bytes(4, "little")
    return _SEND_HEAD + address + bytes([0, len(frame.data), 0, 0]) + frame.data.ljust(9, b"\0")


def encode_bitrate(bitrate: int) -> bytes:
    return bytes([0x55, 0x05, BITRATES[bitrate], 0xAA, 0x55])


class Decoder:
    """`breaks` counts the times that bytes had to be skipped to find a packet."""

    def __init__(self) -> None:
        self.rest = b""
        self.breaks = 0
        self._is_in_step = True

    def feed(self, data: bytes) -> list[Packet]:
        data, packets = self.rest + data, []
        while data:
            if data.startswith(START) and len(data) < _PACKET_SIZE:
                break
            if data.startswith(START) and data[_PACKET_SIZE - 1] == _END and data[1] in _KINDS:
                packets.append(_packet(data[1], data[2], int.from_bytes(data[3:7], "little"), data[7:15]))
                data, self._is_in_step = data[_PACKET_SIZE:], True
            else:
                self.breaks += self._is_in_step
                data, self._is_in_step = data[1:], False
        self.rest = data
        return packets


def _packet(kind: int, form: int, can_id: int, data: bytes) -> Packet:
    if kind != _RECEIVED or form & _REMOTE:
        return Packet(None, kind in _FAILURES)
    return Packet(CanFrame(can_id, data[: form & _LENGTH], bool(form & _EXTENDED)), False)
