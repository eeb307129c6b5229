"""What a family's emulated device is, and the rig that it drives.

A device stands for all the servos on one bus. It knows their bytes, registers, encoder steps and
watchdog. The emulator around it supplies physics, wire time and faults. `now` is in seconds.
"""

from typing import NamedTuple, Protocol

import numpy as np

from armbridge_protocol.can_frame import CanFrame

ROOM_TEMPERATURE = 30.0


class Rig:
    """The shafts of m motors, in motor space and the order of `Setup.motors`.

    The device writes `drives` (6, m) in place: position, velocity, kp, kd, torque and LIMIT. A motor
    gives `torque + kp * (position - q) + kd * (velocity - qd)`, clipped to its limit; 0 switches it off.
    It may also write `acceleration` (m,), the most that each position loop's ramp is set to allow.

    The emulator writes the rest, which is exact: `position` (counting whole turns), `velocity`, `torque`
    and `temperature` (deg C), each (m,). A motor whose index is in `silent` is cut off from the bus: it
    hears nothing and says nothing, but has power, so its watchdog runs.
    """

    def __init__(self, motors: int) -> None:
        self.drives = np.zeros((6, motors))
        self.acceleration = np.full(motors, np.inf)
        self.position = np.zeros(motors)
        self.velocity = np.zeros(motors)
        self.torque = np.zeros(motors)
        self.temperature = np.full(motors, ROOM_TEMPERATURE)
        self.silent: set[int] = set()


class Reply(NamedTuple):
    """Bytes that start `delay` seconds after the end of the request, or of the reply before them."""

    data: bytes
    delay: float = 0.0


class Device(Protocol):
    """Made with torque off, from a rig that is already in place. Several motors may share an id."""

    def advance(self, now: float) -> None:
        """Run watchdogs and protections. Called every few milliseconds, so it must be cheap."""

    def reboot(self, index: int, now: float) -> None:
        """Cycle the power of one motor."""


class SerialDevice(Device, Protocol):
    def receive(self, data: bytes, bitrate: int, now: float) -> list[Reply]:
        """Take any piece of the stream, sent at `bitrate`, whose last byte arrived at `now`.

        A servo that is set to another bit rate hears nothing.
        """


class CanDevice(Device, Protocol):
    def receive(self, frame: CanFrame, bitrate: int, data_bitrate: int | None, now: float) -> list[CanFrame]:
        """Take one frame and give the replies. A servo that is set to other bit rates hears nothing."""
