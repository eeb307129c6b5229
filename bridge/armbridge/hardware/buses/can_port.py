"""A CAN link through any interface of python-can."""

import errno
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

import can

from armbridge.clock import Clock
from armbridge.errors import BusError
from armbridge.hardware.backend import BusHealth
from armbridge_protocol.can_frame import CanFrame
from armbridge_urdf.errors import InputError, unknown

_SEND_TIMEOUT = 0.002
_USB_SEND_MILLISECONDS = 5
_MOST_AT_ONCE = 256
_FULL_QUEUE_WORDS = ("full", "timeout", "timed out", "could not send")
_MALFORMED = (ValueError, IndexError, struct.error)


class CanPort:
    def __init__(
        self, interface: str, channel: str, clock: Clock, bitrate: int, data_bitrate: int | None = None
    ) -> None:
        if interface not in can.VALID_INTERFACES:
            raise InputError(unknown("CAN interface", interface, sorted(can.VALID_INTERFACES)))
        self._interface, self._channel = interface, channel
        self.name = f"{interface}:{channel}"
        self.clock = clock
        self.health = BusHealth()
        self.bitrate = bitrate
        self.data_bitrate = data_bitrate
        self.adapter = f"python-can {can.__version__}, {interface}"
        self._bus = self._open()

    def send(self, frames: Sequence[CanFrame]) -> None:
        for sent, frame in enumerate(frames):
            message = can.Message(
                arbitration_id=frame.id,
                data=frame.data,
                is_extended_id=frame.extended,
                is_fd=frame.fd,
                bitrate_switch=frame.fd,
            )
            try:
                self._bus.send(message, _SEND_TIMEOUT)
            except Exception as error:  # each interface lets its own library's errors through
                if not _is_full_queue(error):
                    raise self._lost(error, sent_fd=frame.fd) from error
                self.health.dropped += len(frames) - sent
                self.discard_unsent()
                return

    def receive(self, deadline: float) -> list[CanFrame]:
        frames: list[CanFrame] = []
        for _ in range(_MOST_AT_ONCE):
            wait = 0.0 if frames else max(0.0, deadline - self.clock.now())
            try:
                message = self._next_message(wait)
            except Exception as error:
                if not isinstance(error, _MALFORMED) and not isinstance(error.__cause__, _MALFORMED):
                    raise self._lost(error) from error
                self.health.corrupt += 1
                getattr(self._bus, "flush", lambda: None)()  # slcan keeps a bad line until flushed
                continue
            if message is None:
                break
            if message.is_error_frame or (len(message.data) != message.dlc and not message.is_remote_frame):
                self.health.corrupt += 1
            elif not message.is_remote_frame:
                data = bytes(message.data)
                frames.append(CanFrame(message.arbitration_id, data, message.is_extended_id, message.is_fd))
        return frames

    def discard_unsent(self) -> None:
        with suppress(NotImplementedError, can.CanError):
            self._bus.flush_tx_buffer()

    def set_bitrate(self, bitrate: int, data_bitrate: int | None = None) -> None:
        """SocketCAN takes no notice: its bit rate is set with `ip link`."""
        self.close()
        self.bitrate, self.data_bitrate = bitrate, data_bitrate
        self._bus = self._open()

    def close(self) -> None:
        with suppress(can.CanError, OSError):
            self._bus.shutdown()

    def _next_message(self, wait: float) -> can.Message | None:
        if self._interface != "gs_usb":
            return self._bus.recv(wait)
        # It rounds a wait under 0.5 ms, or the rest of a longer one, to 0: for ever, to libusb. Asked not to
        # wait, it waits 1 ms. It also hands back each frame that it has sent.
        deadline = self.clock.now() + wait
        while (message := self._bus.recv(0)) is None or not message.is_rx:
            if message is None and self.clock.now() >= deadline:
                return None
        return message

    def _open(self) -> can.BusABC:
        options: dict[str, Any] = {"bitrate": self.bitrate}
        if self._interface == "socketcan":
            options["fd"] = True  # or it is deaf to a motor that answers classic frames in FD
        if self.data_bitrate is not None:
            options |= {"fd": True, "data_bitrate": self.data_bitrate}
        if self._interface == "serial":
            options["timeout"] = 0.001  # it waits this long whatever `recv` is told
        channel = int(self._channel) if self._channel.isdecimal() else self._channel
        try:
            bus: Any = can.Bus(channel, self._interface, ignore_config=True, **options)
            if self._interface == "gs_usb":  # a send to a full adapter would wait a second
                bus.gs_usb.gs_usb.default_timeout = _USB_SEND_MILLISECONDS
        except Exception as error:  # a missing vendor library can raise anything
            hint = f"; `armbridge scan` lists the ports, and {self._setting_up()} sets one up"
            raise BusError(
                f"cannot open {self.name} ({error}){hint if self._interface == 'socketcan' else ''}"
            ) from error
        return cast(can.BusABC, bus)

    def _setting_up(self) -> str:
        fast = f" dbitrate {self.data_bitrate} fd on" if self.data_bitrate else ""
        return f"`sudo ip link set {self._channel} up type can bitrate {self.bitrate}{fast}`"

    def _lost(self, error: Exception, *, sent_fd: bool = False) -> BusError:
        """SocketCAN opens an interface in any state, and objects only once it is used."""
        number = getattr(error, "error_code", None) if self._interface == "socketcan" else None
        if number == errno.ENETDOWN:
            return BusError(f"{self._channel} is down; bring it up with {self._setting_up()}")
        if number == errno.EINVAL and sent_fd:
            return BusError(
                f"{self._channel} is not set up for CAN FD; "
                f"run `sudo ip link set {self._channel} down`, and then {self._setting_up()}"
            )
        return BusError(f"the port {self.name} was lost ({error}); check the cable")


def _is_full_queue(error: Exception) -> bool:
    """python-can has no one error for it: interfaces give a timeout, an errno, or only words."""
    return (
        isinstance(error, can.CanTimeoutError)
        or getattr(error, "error_code", None) in (errno.ENOBUFS, errno.EAGAIN)
        or any(word in f"{error} {error.__cause__}".lower() for word in _FULL_QUEUE_WORDS)
    )
