"""An emulated USB-CAN adapter: its settings, and its queue of frames that wait for the bus.

It is a CANable 2, which speaks slcan. To a host whose port is at 921600 bit/s it is Damiao's dongle instead.
"""

import struct
from collections import deque

from armbridge_protocol import slcan
from armbridge_protocol.can_frame import CanFrame

_QUEUE_LENGTH = 63
_BITRATES = {b"S%d" % code: 1000 * k for code, k in enumerate((10, 20, 50, 100, 125, 250, 500, 750, 1000))}
_DATA_BITRATES = {b"Y2": 2_000_000, b"Y5": 5_000_000}
_DONGLE_TTY = 921_600
_DONGLE_KILOBITS = (1000, 800, 666, 500, 400, 250, 200, 125, 100, 80, 50, 40, 20, 10, 5)


class Adapter:
    """As in the CANable's firmware, a full queue drops frames without a word, closing keeps the queue, the
    data bit rate outlasts a change of the other, and an empty line repeats the line before it.

    `kinds` says which of the two it can be.
    """

    def __init__(self) -> None:
        self.kinds = {"slcan", "dongle"}
        self.queue: deque[CanFrame] = deque()
        self._is_dongle = self._is_open = False
        self._slcan_bitrates, self._dongle_bitrate = (1_000_000, 2_000_000), 1_000_000
        self._lines, self._last_line, self._unread = slcan.Lines(), b"", b""

    @property
    def bitrates(self) -> tuple[int, int | None]:
        return (self._dongle_bitrate, None) if self._is_dongle else self._slcan_bitrates

    @property
    def can_transmit(self) -> bool:
        return bool(self.queue) and (self._is_open or self._is_dongle)

    def take(self, data: bytes, tty_bitrate: int) -> bytes:
        """Act on what the host wrote, and give the adapter's own answers."""
        self._is_dongle = tty_bitrate == _DONGLE_TTY and "dongle" in self.kinds
        if self._is_dongle:
            return self._take_packets(data)
        return b"".join(map(self._run_command, self._lines.feed(data))) if "slcan" in self.kinds else b""

    def pass_on(self, frame: CanFrame, *, spoilt: bool) -> bytes:
        """What the host gets for a frame from the bus."""
        if self._is_dongle:
            return _dongle_packet(0x11, frame, end=0xFF if spoilt else 0x55)
        line = slcan.encode(frame)
        return line[:2] + b"\xff" + line[3:] if spoilt else line

    def _enqueue(self, frame: CanFrame) -> None:
        if len(self.queue) < _QUEUE_LENGTH:
            self.queue.append(frame)

    def _run_command(self, line: bytes) -> bytes:
        line = self._last_line = line or self._last_line
        if frame := slcan.decode(line):
            self._enqueue(frame)
            return b""
        if line == b"V":
            return b"armbridge emulator\r"
        if line in (b"O", b"C"):
            self._is_open = line == b"O"
        elif line not in _BITRATES | _DATA_BITRATES:
            return slcan.BELL
        elif not self._is_open:
            nominal, fast = self._slcan_bitrates
            self._slcan_bitrates = _BITRATES.get(line, nominal), _DATA_BITRATES.get(line, fast)
        return slcan.END

    def _take_packets(self, data: bytes) -> bytes:
        data, answer = self._unread + data, b""
        while data:
            if data[:3] == b"\x55\xaa\x1e" and len(data) >= 30:
                extended, can_id, length = struct.unpack_from("<?IxB", data, 12)
                frame = CanFrame(can_id, data[21:29][:length], extended)
                self._enqueue(frame)
                answer += _dongle_packet(0x12, frame) if data[3] == 0x01 else b""
                data = data[30:]
            elif data[:2] == b"\x55\x05" and data[3:5] == b"\xaa\x55" and data[2] < len(_DONGLE_KILOBITS):
                self._dongle_bitrate = 1000 * _DONGLE_KILOBITS[data[2]]
                answer += _dongle_packet(0x13, CanFrame(0, b""))
                data = data[5:]
            elif data[0] == 0x55 and len(data) < (30 if data[1:2] == b"\xaa" else 5):
                break
            else:
                data = data[1:]
        self._unread = data
        return answer


def _dongle_packet(kind: int, frame: CanFrame, end: int = 0x55) -> bytes:
    return struct.pack(
        "<BBBI8sB", 0xAA, kind, frame.extended << 6 | len(frame.data), frame.id, frame.data, end
    )
