"""The servo families by the name that an arm file gives as its `bus.driver`."""

from importlib import import_module
from typing import Any

from armbridge.hardware.family import Family
from armbridge_urdf.errors import InputError, unknown

# The package under `armbridge.hardware`, and the name of the family in it.
_HOMES = {
    "native": ("native", "FAMILY"),
    "native-can": ("native", "CAN_FAMILY"),
    "dynamixel": ("dynamixel", "FAMILY"),
    "feetech": ("feetech", "FAMILY"),
    "damiao": ("damiao", "FAMILY"),
}
DRIVERS = tuple(_HOMES)


def family(name: str) -> Family[Any]:
    """A SerialFamily or a CanFamily, imported on first use."""
    if name not in _HOMES:
        raise InputError(unknown("driver", name, DRIVERS))
    package, attribute = _HOMES[name]
    found: Family[Any] = getattr(import_module(f"armbridge.hardware.{package}"), attribute)
    return found
