"""From the name of a port to a CAN link."""

import re

from armbridge.clock import Clock
from armbridge.hardware.buses.links import CanLink
from armbridge.hardware.buses.serial_port import open_serial
from armbridge.hardware.buses.slcan_adapter import TTY_BITRATE, SlcanAdapter

_SERIAL_PORT = re.compile(r"[/.\\].*|COM\d+|\w+://.*", re.IGNORECASE)


def open_can(
    port: str, bitrate: int, clock: Clock, *, data_bitrate: int | None = None, interface: str | None = None
) -> CanLink:
    """`/dev/ttyACM0` is an slcan adapter, `can0` is SocketCAN, and `pcan:PCAN_USBBUS1` names any interface.

    `interface` applies to a port that does not name one.
    """
    is_serial = _SERIAL_PORT.fullmatch(port) is not None
    if is_serial and interface in (None, "slcan", "socketcan"):
        serial = open_serial(port, TTY_BITRATE, clock)
        try:
            return SlcanAdapter(serial, bitrate, data_bitrate)
        except BaseException:
            serial.close()
            raise
    if ":" in port and not is_serial:
        interface, port = port.split(":", 1)

    from armbridge.hardware.buses.can_port import CanPort

    return CanPort(interface or "socketcan", port, clock, bitrate, data_bitrate)
