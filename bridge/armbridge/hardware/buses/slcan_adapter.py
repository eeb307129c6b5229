"""A CAN link through a serial adapter that speaks slcan.

python-can has such an interface too, but it reads byte by byte (over half a millisecond a tick for six
joints), can block for ever in a send, and stays wedged after one line of noise.
"""

from collections.abc import Sequence
from contextlib import suppress

from armbridge.errors import BusError
from armbridge.hardware.buses.links import SerialLink
from armbridge_protocol import slcan
from armbridge_protocol.can_frame import CanFrame
from armbridge_urdf.errors import InputError

TTY_BITRATE = 115_200  # USB adapters ignore it
_ACKNOWLEDGEMENTS = (b"", b"z", b"Z")
_SETTLING = 0.005


class SlcanAdapter:
    def __init__(self, serial: SerialLink, bitrate: int, data_bitrate: int | None = None) -> None:
        self._serial = serial
        self._lines = slcan.Lines()
        self.name = serial.name
        self.clock = serial.clock
        self.health = serial.health
        self.set_bitrate(bitrate, data_bitrate)

    def send(self, frames: Sequence[CanFrame]) -> None:
        self._serial.send(b"".join(map(slcan.encode, frames)))

    def receive(self, deadline: float) -> list[CanFrame]:
        frames: list[CanFrame] = []
        while data := self._serial.receive(deadline):
            for line in self._lines.feed(data):
                if line in _ACKNOWLEDGEMENTS:
                    continue
                if frame := slcan.decode(line):
                    frames.append(frame)
                elif line == slcan.BELL:
                    self.health.dropped += 1
                else:
                    self.health.corrupt += 1
            if frames or self.clock.now() >= deadline:
                break
        return frames

    def discard_unsent(self) -> None:
        self._serial.discard_unsent()
        self._reopen()

    def set_bitrate(self, bitrate: int, data_bitrate: int | None = None) -> None:
        settings = [_setting("bitrate", bitrate, slcan.BITRATES)]
        if data_bitrate is not None:
            settings.append(_setting("data_bitrate", data_bitrate, slcan.DATA_BITRATES))
        self.bitrate = bitrate
        self.data_bitrate = data_bitrate
        self._reopen(*settings)
        # An adapter refuses to close a channel that is closed already, and that is no dropped frame.
        settled = self.clock.now() + _SETTLING
        while self._serial.receive(settled) and self.clock.now() < settled:
            pass

    def close(self) -> None:
        with suppress(BusError):
            self._serial.send(slcan.CLOSE + slcan.END)
        self._serial.close()

    def _reopen(self, *settings: bytes) -> None:
        """Closing the channel empties the adapter's queue. The first END ends any half-sent line."""
        self._serial.send(slcan.END.join((b"", slcan.CLOSE, *settings, slcan.OPEN, b"")))


def _setting(key: str, value: int, lines: dict[int, bytes]) -> bytes:
    if value not in lines:
        raise InputError(f"bus.{key} is {value}, but an slcan adapter has only {', '.join(map(str, lines))}")
    return lines[value]
