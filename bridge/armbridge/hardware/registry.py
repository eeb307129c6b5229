"""The servo families by the name that an arm file gives as its `bus.driver`: ours, and those of plug-ins."""

import sys
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from armbridge.errors import told
from armbridge.hardware.family import CanFamily, Family, SerialFamily
from armbridge_urdf.errors import InputError, unknown

ENTRY_POINTS = "armbridge.families"

# The package under `armbridge.hardware`, and the name of the family in it.
_HOMES = {
    "native": ("native", "FAMILY"),
    "native-can": ("native", "CAN_FAMILY"),
    "dynamixel": ("dynamixel", "FAMILY"),
    "feetech": ("feetech", "FAMILY"),
    "damiao": ("damiao", "FAMILY"),
    "robstride": ("robstride", "FAMILY"),
}
DRIVERS = tuple(_HOMES)


def names() -> list[str]:
    """DRIVERS, and then the plug-ins', none of which is imported."""
    return [*DRIVERS, *sorted({each.name for each in _plugins()}.difference(DRIVERS))]


def is_known(name: str) -> bool:
    return name in _HOMES or name in names()


def family(name: str) -> Family[Any]:
    """A SerialFamily or a CanFamily, imported on first use. No plug-in can take the name of one of ours."""
    if name not in _HOMES:
        return _load_plugin(name)
    package, attribute = _HOMES[name]
    found: Family[Any] = getattr(import_module(f"armbridge.hardware.{package}"), attribute)
    return found


def _plugins() -> tuple[EntryPoint, ...]:
    return _plugins_on(tuple(sys.path))


@cache
def _plugins_on(path: tuple[str, ...]) -> tuple[EntryPoint, ...]:
    """To look takes some milliseconds, so that is done once for each import path."""
    return tuple(entry_points(group=ENTRY_POINTS))


def _load_plugin(name: str) -> Family[Any]:
    offers = [each for each in _plugins() if each.name == name]
    if not offers:
        raise InputError(unknown("driver", name, names()))
    packages = " and ".join(sorted(each.dist.name if each.dist else each.module for each in offers))
    if len(offers) > 1:
        raise InputError(f"{packages} each provide the driver {name!r}; uninstall all but one")
    source = f"the driver {name!r}, from the package {packages},"
    try:
        found = offers[0].load()
    except Exception as error:  # importing another package can raise anything
        raise InputError(f"{source} cannot be loaded ({told(error)})") from error
    if not isinstance(found, SerialFamily | CanFamily):
        raise InputError(f"{source} is of type {type(found).__name__}, and not a SerialFamily or a CanFamily")
    if found.name != name:
        raise InputError(f"{source} calls itself {found.name!r}; give it and its entry point one name")
    if found.default_motor not in found.motors:
        raise InputError(f"{source} has the default_motor {found.default_motor!r}, which its motors lack")
    return found
