"""The ports of this machine that a bus might be on."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from serial.tools.list_ports import comports

_NETWORK_DEVICES = Path("/sys/class/net")
_ARPHRD_CAN = "280"


@dataclass(frozen=True)
class Port:
    port: str
    kind: str
    description: str


def list_ports() -> list[Port]:
    """Serial ports and SocketCAN interfaces. None is opened."""
    ports = [
        Port(each.device, "serial", each.description) for each in sorted(comports()) if each.hwid != "n/a"
    ]
    for device in sorted(_NETWORK_DEVICES.glob("*")):
        with suppress(OSError):
            if (device / "type").read_text().strip() == _ARPHRD_CAN:
                ports.append(
                    Port(device.name, "CAN", f"SocketCAN, {(device / 'operstate').read_text().strip()}")
                )
    return ports
