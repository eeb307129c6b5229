"""A CAN link through a serial adapter that speaks slcan.

python-can has such an interface too, but it reads byte by byte (over half a millisecond a tick for six
joints), can block for ever in a send, and stays wedged after one line of noise.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress

from armbridge.errors import BusError
from armbridge.hardware.buses.links import SerialLink
from armbridge_protocol import slcan
from armbridge_protocol.can_frame import CanFrame
from armbridge_urdf.errors import InputError

TTY_BITRATE = 115_200  # USB adapters ignore it
_ACKNOWLEDGEMENTS = (b"", b"z", b"Z")
_VERSION = re.compile(rb"V\w{4}|[!-~]+ [ -~]+")
_SETTLING = 0.005
_GREETING_TIME = 0.1


class SerialAdapter(ABC):
    """A CanLink over a serial port, which it owns. `adapter` says what is on that."""

    adapter = "a serial adapter that has not answered"
    bitrate: int
    data_bitrate: int | None = None

    def __init__(self, serial: SerialLink) -> None:
        self._serial = serial
        self.name = serial.name
        self.clock = serial.clock
        self.health = serial.health

    @abstractmethod
    def send(self, frames: Sequence[CanFrame]) -> None: ...

    @abstractmethod
    def frames_in(self, data: bytes) -> list[CanFrame]:
        """Takes the next piece of the stream from the adapter."""

    @abstractmethod
    def set_bitrate(self, bitrate: int, data_bitrate: int | None = None) -> None: ...

    def receive(self, deadline: float) -> list[CanFrame]:
        frames: list[CanFrame] = []
        while data := self._serial.receive(deadline):
            frames += self.frames_in(data)
            if frames or self.clock.now() >= deadline:
                break
        return frames

    def discard_unsent(self) -> None:
        self._serial.discard_unsent()

    def close(self) -> None:
        self._serial.close()


class SlcanAdapter(SerialAdapter):
    """It never sends an empty line, on which a CANable 2 sends its last frame again."""

    adapter = "slcan"

    def __init__(self, serial: SerialLink, bitrate: int, data_bitrate: int | None = None) -> None:
        super().__init__(serial)
        self._lines = slcan.Lines()
        self._has_spoken = False
        self.set_bitrate(bitrate, data_bitrate)

    def greet(self) -> bool:
        """Asks for its version. Returns whether anything has answered as an slcan adapter does."""
        self._serial.send(slcan.VERSION + slcan.END)
        deadline = self.clock.now() + _GREETING_TIME
        while not self._has_spoken and self.clock.now() < deadline:
            self._settle()
        self._settle()
        return self._has_spoken

    def send(self, frames: Sequence[CanFrame]) -> None:
        self._serial.send(b"".join(map(slcan.encode, frames)))

    def frames_in(self, data: bytes) -> list[CanFrame]:
        frames = []
        for line in self._lines.feed(data):
            if frame := slcan.decode(line):
                frames.append(frame)
            elif line == slcan.BELL:
                self.health.dropped += 1
            elif line not in _ACKNOWLEDGEMENTS and not self._note_version(line):
                self.health.corrupt += 1
        return frames

    def discard_unsent(self) -> None:
        """Closing the channel empties the queue of most adapters, though not of a CANable 2."""
        super().discard_unsent()
        self._reopen()

    def set_bitrate(self, bitrate: int, data_bitrate: int | None = None) -> None:
        settings = [_setting("bitrate", bitrate, slcan.BITRATES)]
        if data_bitrate is not None:
            settings.append(_setting("data_bitrate", data_bitrate, slcan.DATA_BITRATES))
        self.bitrate = bitrate
        self.data_bitrate = data_bitrate
        self._reopen(*settings)
        self._settle()

    def close(self) -> None:
        with suppress(BusError):
            self._serial.send(slcan.CLOSE + slcan.END)
        super().close()

    def _reopen(self, *settings: bytes) -> None:
        """The first line may only end one that another program left half sent."""
        self._serial.send(slcan.END.join((slcan.CLOSE, slcan.CLOSE, *settings, slcan.OPEN, b"")))

    def _settle(self) -> None:
        """An adapter refuses to close a channel that is closed already, and that is no dropped frame."""
        settled = self.clock.now() + _SETTLING
        while data := self._serial.receive(settled):
            lines = self._lines.feed(data)
            self._has_spoken |= bool(lines) and data.isascii()
            for line in lines:
                self._note_version(line)
            if self.clock.now() >= settled:
                break

    def _note_version(self, line: bytes) -> bool:
        if is_version := _VERSION.fullmatch(line) is not None:
            self.adapter = f"slcan, {line.decode()}"
        return is_version


def _setting(key: str, value: int, lines: dict[int, bytes]) -> bytes:
    if value not in lines:
        raise InputError(f"bus.{key} is {value}, but an slcan adapter has only {', '.join(map(str, lines))}")
    return lines[value]
