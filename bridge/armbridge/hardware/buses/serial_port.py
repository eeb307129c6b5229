"""A serial link through pyserial."""

import errno
import os
import select
from contextlib import suppress

import serial

from armbridge.clock import Clock
from armbridge.errors import BusError
from armbridge.hardware.backend import BusHealth
from armbridge_urdf.errors import InputError

_CHUNK = 4096
_WRITE_TIMEOUT = 0.005
_UNAVAILABLE = {
    errno.EACCES: "permission denied; join the group that owns it (dialout on Debian) and log in again",
    errno.EBUSY: "another program has it open",
    errno.EAGAIN: "another program has it open",
}


def open_serial(name: str, bitrate: int, clock: Clock) -> "SerialPort":
    """Open a device, or one of pyserial's URLs, for this program alone."""
    try:
        port = serial.serial_for_url(name, bitrate, exclusive=True, write_timeout=_WRITE_TIMEOUT)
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
        self._port.timeout = wait
        first: bytes = self._port.read(1)
        self._port.timeout = 0
        return first and first + self._port.read(_CHUNK)

    def _lost(self, error: Exception) -> BusError:
        return BusError(f"the port {self.name} was lost ({error}); check the cable")


class _PosixPort(SerialPort):
    """Waits on the descriptor itself, because pyserial sets up the whole port again for each new timeout."""

    def __init__(self, port: serial.SerialBase, name: str, clock: Clock) -> None:
        super().__init__(port, name, clock)
        self._descriptor: int = port.fileno()

    def close(self) -> None:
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
