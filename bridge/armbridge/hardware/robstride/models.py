"""The RobStride models.

Ranges and rated torques are from the manuals, which the maker's sample code contradicts for the RS00, RS03,
RS05 and RS06. Speed, rotor inertia and friction are estimates.
"""

from dataclasses import dataclass
from math import pi

from armbridge.hardware.family import MotorModel
from armbridge.hardware.mit.models import Estimates, table_row
from armbridge_protocol.robstride import Ranges

Version = tuple[int, ...]

_POSITION, _OLD_POSITION = 4 * pi, 12.5
_OLD_GAIN = 1.4167


@dataclass(frozen=True)
class Model:
    """The range of torque is the peak torque. `line` is how the versions of its firmware begin.

    Firmware up to `narrow_until` has the old range of position. That before `true_gains_from` applies
    both gains too strongly.
    """

    line: Version
    rated_torque: float
    ranges: Ranges
    estimates: Estimates
    narrow_until: Version = ()
    true_gains_from: Version = ()

    def as_motor(self) -> MotorModel:
        return table_row(
            self.rated_torque, self.ranges.torque, self.ranges.kp, self.ranges.kd, self.estimates
        )

    def ranges_with(self, firmware: Version | None) -> Ranges:
        """What the codes really stand for. Unknown firmware is taken to be recent."""
        ranges = self.ranges
        if firmware and firmware <= self.narrow_until:
            ranges = ranges._replace(position=_OLD_POSITION)
        if firmware and firmware < self.true_gains_from:
            ranges = ranges._replace(kp=ranges.kp * _OLD_GAIN, kd=ranges.kd * _OLD_GAIN)
        return ranges


def _ranges(velocity: float, torque: float, kp: float, kd: float) -> Ranges:
    return Ranges(_POSITION, velocity, kp, kd, torque)


MODELS = {
    "RS00": Model(
        (0, 0),
        5,
        _ranges(33, 14, 500, 5),
        estimates=Estimates(10.0, 0.001, 0.1, 0.005),
        narrow_until=(0, 0, 2, 6),
    ),
    "RS01": Model(
        (0, 1),
        6,
        _ranges(44, 17, 500, 5),
        estimates=Estimates(10.0, 0.004, 0.12, 0.01),
        narrow_until=(0, 1, 2, 1),
        true_gains_from=(0, 1, 3, 4),
    ),
    "RS02": Model(
        (0, 2),
        6,
        _ranges(44, 17, 500, 5),
        estimates=Estimates(10.0, 0.004, 0.12, 0.01),
        narrow_until=(0, 2, 2, 11),
        true_gains_from=(0, 2, 3, 6),
    ),
    "RS03": Model(
        (0, 3),
        20,
        _ranges(20, 60, 5000, 100),
        estimates=Estimates(10.0, 0.02, 0.3, 0.03),
        narrow_until=(0, 3, 0, 5),
    ),
    "RS04": Model(
        (0, 4),
        40,
        _ranges(15, 120, 5000, 100),
        estimates=Estimates(7.5, 0.04, 0.5, 0.06),
        narrow_until=(0, 4, 0, 5),
    ),
    "RS05": Model((0, 5), 1.6, _ranges(50, 5.5, 500, 5), estimates=Estimates(10.0, 0.0007, 0.04, 0.003)),
    "RS06": Model((0, 6), 11, _ranges(50, 36, 5000, 100), estimates=Estimates(10.0, 0.012, 0.2, 0.02)),
    "EL05": Model((10, 5), 1.8, _ranges(50, 6, 500, 5), estimates=Estimates(10.0, 0.001, 0.05, 0.003)),
}


def model_of_firmware(firmware: Version | None) -> str | None:
    return next((name for name, model in MODELS.items() if firmware and firmware[:2] == model.line), None)


def model_of_limit(torque_limit: float | None) -> str | None:
    """A motor leaves the factory with its peak torque as its limit. An RS01 passes for an RS02."""
    return {model.ranges.torque: name for name, model in MODELS.items()}.get(torque_limit or 0.0)
