"""The types with which another package adds a servo family. `docs/adding-a-driver.md` has an example.

These names are public, as is `armbridge.plugin.contract.Contract`.
"""

from enum import IntEnum

from armbridge.hardware.backend import Modes, StopMode
from armbridge.hardware.buses.links import CanLink, SerialLink
from armbridge.hardware.family import (
    CanFamily,
    Driver,
    Feedback,
    Found,
    Motor,
    MotorModel,
    SerialFamily,
    Settings,
    Setup,
)
from armbridge.logs import ticks
from armbridge.sim.emulation.device import CanDevice, Reply, Rig, SerialDevice
from armbridge_protocol.can_frame import CanFrame

__all__ = [
    "CanDevice",
    "CanFamily",
    "CanFrame",
    "CanLink",
    "CommandRow",
    "Driver",
    "Feedback",
    "FeedbackRow",
    "Found",
    "Modes",
    "Motor",
    "MotorModel",
    "Reply",
    "Rig",
    "SerialDevice",
    "SerialFamily",
    "SerialLink",
    "Settings",
    "Setup",
    "StopMode",
]


class FeedbackRow(IntEnum):
    """Of `Feedback.values`. TIME is the link's clock when the sample was taken."""

    POSITION = ticks.Q
    VELOCITY = ticks.QD
    TORQUE = ticks.EFFORT
    TIME = ticks.AGE
    TEMPERATURE = ticks.TEMPERATURE
    VOLTAGE = ticks.VOLTAGE


class CommandRow(IntEnum):
    """Of a command and of `Rig.drives`. Only the latter has a LIMIT."""

    POSITION = ticks.POSITION
    VELOCITY = ticks.VELOCITY
    KP = ticks.KP
    KD = ticks.KD
    TORQUE = ticks.TORQUE
    LIMIT = ticks.LIMIT
