"""An emulated slcan adapter: its settings, and its queue of frames that wait for the bus."""

from collections import deque

from armbridge_protocol import slcan
from armbridge_protocol.can_frame import CanFrame

_QUEUE_LENGTH = 512
_BITRATES = {line: bitrate for bitrate, line in slcan.BITRATES.items()}
_DATA_BITRATES = {line: bitrate for bitrate, line in slcan.DATA_BITRATES.items()}


class Adapter:
    """Like a CANable, it does not acknowledge frames. It refuses those that it cannot queue."""

    def __init__(self) -> None:
        self.bitrate = 1_000_000
        self.data_bitrate: int | None = None
        self.queue: deque[CanFrame] = deque()
        self._is_open = False
        self._lines = slcan.Lines()

    def take(self, data: bytes) -> bytes:
        """Act on what the host wrote, and give the adapter's own answers."""
        return b"".join(self._obey(line) for line in self._lines.feed(data) if line)

    def _obey(self, line: bytes) -> bytes:
        if frame := slcan.decode(line):
            if not self._is_open or len(self.queue) >= _QUEUE_LENGTH or (frame.fd and not self.data_bitrate):
                return slcan.BELL
            self.queue.append(frame)
            return b""
        if line == slcan.OPEN:
            self._is_open = True
        elif line == slcan.CLOSE:
            self._is_open = False
            self.queue.clear()
        elif line in _BITRATES and not self._is_open:
            self.bitrate, self.data_bitrate = _BITRATES[line], None
        elif line in _DATA_BITRATES and not self._is_open:
            self.data_bitrate = _DATA_BITRATES[line]
        else:
            return slcan.BELL
        return slcan.END
