"""The DC motors of competition robots, with the makers' figures as WPILib's `DCMotor` has them."""

import re
from dataclasses import dataclass
from math import pi

from armbridge_urdf.errors import unknown


@dataclass(frozen=True)
class DcMotor:
    """`V = resistance I + speed / speed_constant`, and `torque = torque_constant I`, in SI units."""

    torque_constant: float
    resistance: float
    speed_constant: float


def _rated(torque: float, amperes: float, free_amperes: float, rpm: float, volts: float = 12.0) -> DcMotor:
    """From the torque and current at stall, and the current and speed with no load."""
    resistance = volts / amperes
    return DcMotor(torque / amperes, resistance, rpm * pi / 30 / (volts - resistance * free_amperes))


DC_MOTORS = {
    "KrakenX60": _rated(7.09, 366, 2, 6000),
    "KrakenX60FOC": _rated(9.37, 483, 2, 5800),
    "KrakenX44": _rated(4.11, 279, 2, 7758),
    "KrakenX44FOC": _rated(5.01, 329, 2, 7368),
    "Falcon500": _rated(4.69, 257, 1.5, 6380),
    "Falcon500FOC": _rated(5.84, 304, 1.5, 6080),
    "Minion": _rated(3.17, 211, 2, 7704),
    "NEO": _rated(2.6, 105, 1.8, 5676),
    "NEO550": _rated(0.97, 100, 1.4, 11000),
    "NeoVortex": _rated(3.6, 211, 3.615, 6784),
    "CIM": _rated(2.42, 133, 2.7, 5310),
    "MiniCIM": _rated(1.41, 89, 3, 5840),
    "Bag": _rated(0.43, 53, 1.8, 13180),
    "Vex775Pro": _rated(0.71, 134, 0.7, 18730),
    "RS775_125": _rated(0.28, 18, 1.6, 5800),
    "BanebotsRS775": _rated(0.72, 97, 2.7, 13050),
    "BanebotsRS550": _rated(0.38, 84, 0.4, 19000),
    "Andymark9015": _rated(0.36, 71, 3.7, 14270),
    "RomiBuiltIn": _rated(0.1765, 1.25, 0.13, 150, volts=4.5),
}


def dc_motor_name(written: str) -> str:
    """The table's name for a motor in any case and spacing, or for its end. Raises ValueError."""

    def bare(name: str) -> str:
        return re.sub(r"[\W_]", "", name).casefold()

    same = [name for name in DC_MOTORS if bare(name) == bare(written)]
    if len(found := same or [name for name in DC_MOTORS if bare(name).endswith(bare(written))]) != 1:
        raise ValueError(unknown("motor", written, DC_MOTORS))
    return found[0]
