"""From the name of a port to a CAN link."""

import re
from pathlib import Path

from armbridge.clock import Clock
from armbridge.hardware.buses.dongle_adapter import DongleAdapter, UnknownAdapter
from armbridge.hardware.buses.links import CanLink, SerialLink
from armbridge.hardware.buses.serial_port import open_serial
from armbridge.hardware.buses.slcan_adapter import TTY_BITRATE, SlcanAdapter

DONGLE = "dm-serial"
NETWORK_DEVICES = Path("/sys/class/net")

_SERIAL_PORT = re.compile(r"[/.\\].*|COM\d+|\w+://.*", re.IGNORECASE)
_CAN_CHANNEL = re.compile(r"(v|sl)?can\w*|[\w-]+:.*")


def is_can_channel(port: str) -> bool:
    """Whether it names something that only a CAN family can be on."""
    if _SERIAL_PORT.fullmatch(port):
        return False
    return _CAN_CHANNEL.fullmatch(port) is not None or port in (x.name for x in NETWORK_DEVICES.glob("*"))


def open_can(
    port: str, bitrate: int, clock: Clock, *, data_bitrate: int | None = None, interface: str | None = None
) -> CanLink:
    """`/dev/ttyACM0` is a serial adapter, `can0` is SocketCAN, and `pcan:PCAN_USBBUS1` names any interface.

    `interface` applies to a port that does not name one.
    """
    is_serial = _SERIAL_PORT.fullmatch(port) is not None or (not is_can_channel(port) and Path(port).exists())
    if ":" in port and not is_serial:
        interface, port = port.split(":", 1)
    if interface == DONGLE or (is_serial and interface in (None, "slcan", "socketcan")):
        serial = open_serial(port, TTY_BITRATE, clock)
        try:
            return adapter_on(serial, bitrate, data_bitrate, interface)
        except BaseException:
            serial.close()
            raise

    from armbridge.hardware.buses.can_port import CanPort

    return CanPort(interface or "socketcan", port, clock, bitrate, data_bitrate)


def adapter_on(
    serial: SerialLink, bitrate: int, data_bitrate: int | None = None, interface: str | None = None
) -> CanLink:
    """Finds out what kind it is, unless `interface` says so."""
    if interface == DONGLE:
        return DongleAdapter(serial, bitrate, data_bitrate)
    text = SlcanAdapter(serial, bitrate, data_bitrate)
    if interface == "slcan" or data_bitrate is not None or text.greet():
        return text
    return UnknownAdapter(serial, text)
