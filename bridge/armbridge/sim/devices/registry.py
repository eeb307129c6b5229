"""The emulated device of each servo family, by the family's name."""

from collections.abc import Callable
from typing import Any

from armbridge.hardware.family import Family, Setup
from armbridge.sim.devices.damiao import DamiaoDevice
from armbridge.sim.devices.dynamixel import DynamixelDevice
from armbridge.sim.devices.feetech import FeetechDevice
from armbridge.sim.devices.native import NativeCanDevice, NativeSerialDevice
from armbridge.sim.devices.robstride import RobStrideDevice
from armbridge.sim.emulation.device import CanDevice, Rig, SerialDevice
from armbridge_urdf.errors import InputError

_DEVICES: dict[str, Callable[[Rig, Setup], SerialDevice | CanDevice]] = {
    "native": NativeSerialDevice,
    "native-can": NativeCanDevice,
    "dynamixel": DynamixelDevice,
    "feetech": FeetechDevice,
    "damiao": DamiaoDevice,
    "robstride": RobStrideDevice,
}


def device_of(family: Family[Any], rig: Rig, setup: Setup) -> Any:
    if not (make := family.emulator or _DEVICES.get(family.name)):
        raise InputError(f"the {family.name} driver comes with no emulator; use the sim or hardware backend")
    return make(rig, setup)
