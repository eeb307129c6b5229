"""A serial link through pyserial.

Invariants: the port is ours alone while it is open, as far as the system allows. Closing it leaves DTR
raised, because to raise it again at the next opening would restart an Arduino that is holding an arm.
"""

import errno
import os
import select
import sys
from contextlib import suppress
from pathlib import Path

import serial

from armbridge.clock import Clock
from armbridge.errors import BusError
from armbridge.hardware.backend import BusHealth
from armbridge_urdf.errors import InputError

if sys.platform != "win32":
    import fcntl
    import termios

_CHUNK = 4096
_READ_TIMEOUT = 0.001
_WRITE_TIMEOUT = 0.005
_UNAVAILABLE = {
    errno.EACCES: "permission denied; join the group that owns it (dialout on Debian) and log in again",
    errno.EBUSY: "another program has it open",
    errno.EAGAIN: "another program has it open",
}


def open_serial(name: str, bitrate: int, clock: Clock) -> "SerialPort":
    """Open a device, or one of pyserial's URLs, for this program alone."""
    if user := _other_user(name):
        raise BusError(f"cannot open {name}: another program has it open ({user})")
    try:
        port = serial.serial_for_url(
            name, bitrate, exclusive=True, timeout=_READ_TIMEOUT, write_timeout=_WRITE_TIMEOUT
        )
    except (ValueError, OverflowError) as error:
        raise InputError(f"cannot open {name} at {bitrate} bit/s: {error}") from error
    except Exception as error:  # SerialException, or termios.error from something that is no terminal
        number = getattr(error, "errno", None) or 0
        if number in _UNAVAILABLE:
            raise BusError(f"cannot open {name}: {_UNAVAILABLE[number]}") from error
        reason = "no such port" if number == errno.ENOENT else f"it is not a usable serial port ({error})"
        raise InputError(f"cannot open {name}: {reason}; `armbridge scan` lists the ports") from error
    # USB adapters otherwise hold short replies for 16 ms. Most other ports have no such setting.
    with suppress(ValueError, OSError, AttributeError, NotImplementedError):
        port.set_low_latency_mode(True)
    kind = _PosixPort if os.name == "posix" and type(port) is serial.Serial else SerialPort
    return kind(port, name, clock)


def _other_user(name: str) -> str | None:
    """A process that has the port open, of those that Linux shows us. Most programs take no lock on it.

    One that serves a pseudo-terminal, as an emulator does, has both ends open and is no user.
    """
    device = os.path.realpath(name)
    if not device.startswith("/dev/"):
        return None
    for folder in Path("/proc").glob("[0-9]*"):
        files = set()
        with suppress(OSError):  # it has ended, or is another user's
            for descriptor in (folder / "fd").iterdir():
                with suppress(OSError):
                    files.add(os.readlink(descriptor))  # noqa: PTH115
            is_server = device.startswith("/dev/pts/") and any(file.endswith("/ptmx") for file in files)
            if device in files and not is_server:
                return f"{(folder / 'comm').read_text(errors='replace').strip()}, process {folder.name}"
    return None


class SerialPort:
    """A lost port raises SerialException, OSError or termios.error, which share no base but Exception."""

    def __init__(self, port: serial.SerialBase, name: str, clock: Clock) -> None:
        self._port = port
        self.name = name
        self.clock = clock
        self.health = BusHealth()
        self.bitrate: int = port.baudrate

    def send(self, data: bytes) -> None:
        try:
            taken = self._write(data)
        except Exception as error:
            raise self._lost(error) from error
        if not taken:
            self.health.dropped += 1
            self.discard_unsent()

    def receive(self, deadline: float) -> bytes:
        try:
            return self._read(max(0.0, deadline - self.clock.now()))
        except Exception as error:
            raise self._lost(error) from error

    def discard_unsent(self) -> None:
        try:
            self._port.reset_output_buffer()
        except Exception as error:
            raise self._lost(error) from error

    def set_bitrate(self, bitrate: int) -> None:
        try:
            self._port.baudrate = bitrate
        except Exception as error:
            raise BusError(f"{self.name} cannot be set to {bitrate} bit/s ({error})") from error
        self.bitrate = bitrate

    def close(self) -> None:
        with suppress(OSError):
            self._port.close()

    def _write(self, data: bytes) -> bool:
        try:
            self._port.write(data)
        except serial.SerialTimeoutException:
            return False
        return True

    def _read(self, wait: float) -> bytes:
        """It waits in short steps, because pyserial sets up the whole port again for each new timeout."""
        data, deadline = b"", self.clock.now() + wait
        while not data and self.clock.now() < deadline:
            data = self._port.read(1)
        while len(data) < _CHUNK and (waiting := self._port.in_waiting):
            data += self._port.read(waiting)
        return data

    def _lost(self, error: Exception) -> BusError:
        return BusError(f"the port {self.name} was lost ({error}); check the cable")


class _PosixPort(SerialPort):
    """Waits on the descriptor itself. pyserial's lock only advises, so the terminal is made exclusive too."""

    def __init__(self, port: serial.SerialBase, name: str, clock: Clock) -> None:
        super().__init__(port, name, clock)
        self._descriptor: int = port.fileno()
        with suppress(OSError, termios.error):
            fcntl.ioctl(self._descriptor, termios.TIOCEXCL)
            modes = termios.tcgetattr(self._descriptor)
            modes[2] &= ~termios.HUPCL
            termios.tcsetattr(self._descriptor, termios.TCSANOW, modes)

    def close(self) -> None:
        with suppress(OSError, ValueError):
            fcntl.ioctl(self._descriptor, termios.TIOCNXCL)
        self._descriptor = -1  # the number may be given to another file
        super().close()

    def _write(self, data: bytes) -> bool:
        try:
            return os.write(self._descriptor, data) == len(data)
        except BlockingIOError:
            return False

    def _read(self, wait: float) -> bytes:
        if not select.select((self._descriptor,), (), (), wait)[0]:
            return b""
        if data := os.read(self._descriptor, _CHUNK):
            return data
        raise EOFError("the device has gone")
