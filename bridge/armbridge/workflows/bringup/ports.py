"""The ports of this machine that a bus might be on."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from serial.tools.list_ports import comports

from armbridge.hardware.buses.open import NETWORK_DEVICES

_ARPHRD_CAN = "280"
_USB_SERIAL_DEVICES = Path("/sys/bus/usb-serial/devices")
# An interface that is set up for CAN FD has an MTU of 72.
_CAN_FILES = ("operstate", "mtu", "tx_queue_len", "statistics/rx_errors", "statistics/tx_errors")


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
    for device in sorted(NETWORK_DEVICES.glob("*")):
        with suppress(OSError):
            if (device / "type").read_text().strip() == _ARPHRD_CAN:
                ports.append(
                    Port(device.name, "CAN", f"SocketCAN, {(device / 'operstate').read_text().strip()}")
                )
    return ports


def port_details(port: str) -> dict[str, str]:
    """What the system knows of the adapter behind a port. It is not opened."""
    name = port.rpartition(":")[2]
    device, details = Path(name).resolve(), dict[str, str]()
    for each in comports():
        if each.device in (name, str(device)) and each.vid is not None:
            details |= {"usb_id": f"{each.vid:04x}:{each.pid:04x}", "product": each.product or ""}
    files = [NETWORK_DEVICES / device.name / each for each in _CAN_FILES]
    for file in (*files, _USB_SERIAL_DEVICES / device.name / "latency_timer"):
        with suppress(OSError):
            details[file.name] = file.read_text().strip()
    if (driver := NETWORK_DEVICES / device.name / "device" / "driver").exists():
        details["kernel_driver"] = driver.resolve().name
    return details
