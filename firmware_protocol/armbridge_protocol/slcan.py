"""slcan, the lines of text that a serial CAN adapter speaks, with CANable 2's letters for CAN FD.

A frame is a letter, the id, one digit of length and the data, all in hex. Any other line is a setting
or an acknowledgement. An adapter refuses a line with a lone BELL.
"""

import re

from armbridge_protocol.can_frame import CanFrame

END, BELL = b"\r", b"\a"
OPEN, CLOSE, VERSION = b"O", b"C", b"V"
BITRATES = {
    10_000: b"S0",
    20_000: b"S1",
    50_000: b"S2",
    100_000: b"S3",
    125_000: b"S4",
    250_000: b"S5",
    500_000: b"S6",
    750_000: b"S7",
    1_000_000: b"S8",
}
DATA_BITRATES = {2_000_000: b"Y2", 5_000_000: b"Y5"}

_LENGTHS = (*range(9), 12, 16, 20, 24, 32, 48, 64)
_FORMATS = {
    (False, False): b"t%03X%X%b\r",
    (True, False): b"T%08X%X%b\r",
    (False, True): b"b%03X%X%b\r",
    (True, True): b"B%08X%X%b\r",
}
_FRAME = re.compile(rb"(?:([tdb])([0-7]\w\w)|([TDB])([01]\w{7}))(\w)(\w*)".replace(rb"\w", rb"[0-9A-Fa-f]"))
_LONGEST_LINE = 160
_TIMESTAMP_DIGITS = 4


def encode(frame: CanFrame) -> bytes:
    """The line for a frame, whose data must have a length that CAN has a code for."""
    fields = frame.id, _LENGTHS.index(len(frame.data)), frame.data.hex().upper().encode()
    return _FORMATS[frame.extended, frame.fd] % fields


def decode(line: bytes) -> CanFrame | None:
    """The data frame in a line without its END, or None if it is anything else."""
    if not (match := _FRAME.fullmatch(line)):
        return None
    short, short_id, long, long_id, code, digits = match.groups()
    fd = (short or long) not in b"tT"
    length = _LENGTHS[int(code, 16)]
    if (length > 8 and not fd) or len(digits) - 2 * length not in (0, _TIMESTAMP_DIGITS):
        return None
    return CanFrame(int(short_id or long_id, 16), bytes.fromhex(digits[: 2 * length].decode()), not short, fd)


class Lines:
    """Splits a stream into lines without their END. A BELL is a line of its own."""

    def __init__(self) -> None:
        self._rest = b""

    def feed(self, data: bytes) -> list[bytes]:
        *lines, rest = (self._rest + data.replace(BELL, END + BELL + END)).split(END)
        self._rest = rest[:_LONGEST_LINE]
        return lines
