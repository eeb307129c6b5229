"""The DM-J models.

Gear, rated and peak torque and the usual ranges are published figures. Speed, rotor inertia and friction
are estimates.
"""

from dataclasses import dataclass

from armbridge.hardware.family import MotorModel
from armbridge.hardware.mit.models import Estimates, table_row
from armbridge_protocol.damiao import MOST_KD, MOST_KP, Ranges


@dataclass(frozen=True)
class Model:
    """`ranges` only tell models apart. The driver reads them from the motor."""

    gear: float
    rated_torque: float
    peak_torque: float
    ranges: Ranges
    estimates: Estimates
    has_fd: bool = True

    def as_motor(self) -> MotorModel:
        return table_row(self.rated_torque, self.peak_torque, MOST_KP, MOST_KD, self.estimates)


MODELS = {
    "DM3507": Model(7, 0.8, 3, Ranges(12.566, 50, 5), estimates=Estimates(10.0, 0.0004, 0.02, 0.002)),
    "DM4310": Model(10, 3, 7, Ranges(12.5, 30, 10), estimates=Estimates(10.0, 0.0018, 0.06, 0.005)),
    "DM4340": Model(40, 9, 27, Ranges(12.5, 8, 28), estimates=Estimates(3.8, 0.032, 0.3, 0.08)),
    "DM6006": Model(
        6, 4, 11, Ranges(12.5, 45, 20), estimates=Estimates(10.0, 0.002, 0.08, 0.005), has_fd=False
    ),
    "DM6248": Model(48, 30, 97, Ranges(12.566, 20, 120), estimates=Estimates(4.2, 0.15, 1.0, 0.2)),
    "DM8006": Model(
        6, 8, 20, Ranges(12.5, 45, 40), estimates=Estimates(10.0, 0.004, 0.12, 0.01), has_fd=False
    ),
    "DM8009": Model(9, 20, 40, Ranges(12.5, 45, 54), estimates=Estimates(10.0, 0.016, 0.25, 0.03)),
    "DM10010": Model(10, 40, 150, Ranges(12.5, 20, 200), estimates=Estimates(5.0, 0.06, 0.6, 0.08)),
    "DM10010L": Model(10, 40, 120, Ranges(12.5, 25, 200), estimates=Estimates(5.0, 0.055, 0.6, 0.08)),
}


def model_name(gear: float, ranges: Ranges) -> str:
    """A motor does not say what it is. Of the models with its gear, this is the one nearest in ranges."""
    misfit = {
        name: sum(abs(theirs / usual - 1) for theirs, usual in zip(ranges, model.ranges, strict=True))
        for name, model in MODELS.items()
        if abs(model.gear - gear) < 0.5
    }
    return min(misfit, key=misfit.__getitem__, default=f"model with gear {gear:g}")
