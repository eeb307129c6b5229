"""The emulated device of each servo family, by the family's name."""

from collections.abc import Callable

from armbridge.hardware.family import Setup
from armbridge.sim.devices.damiao import DamiaoDevice
from armbridge.sim.devices.dynamixel import DynamixelDevice
from armbridge.sim.devices.feetech import FeetechDevice
from armbridge.sim.devices.native import NativeCanDevice, NativeSerialDevice
from armbridge.sim.emulation.device import CanDevice, Rig, SerialDevice

DEVICES: dict[str, Callable[[Rig, Setup], SerialDevice | CanDevice]] = {
    "native": NativeSerialDevice,
    "native-can": NativeCanDevice,
    "dynamixel": DynamixelDevice,
    "feetech": FeetechDevice,
    "damiao": DamiaoDevice,
}
