"""The X-series models.

Number, gear, stall torque, stall current, no-load speed and voltage are the maker's figures. Torque per
ampere, stiffness and damping are worked out from them. Rotor inertia and friction are estimates, but for
the XL330-M288, where they follow the fit that Rhoban's BAM project published.
"""

from dataclasses import dataclass
from math import tau

from armbridge.hardware.family import MotorModel
from armbridge_controllers.words import significant
from armbridge_protocol.dynamixel import table

_SAFE_SHARE_OF_STALL = 0.6
_SAFE_SHARE_OF_SPEED = 0.5
_MOST_P_GAIN = 16_383


@dataclass(frozen=True)
class Frame:
    """What models of one size share. `rotor` is in kg m^2 at the motor, ahead of the gears.

    The X330 is said to sense the current from the supply, which is no measure of torque at low speed.
    """

    rotor: float
    coulomb: float
    viscous: float
    amps_per_count: float
    senses_torque: bool
    fast_read_firmware: int
    bitrates: tuple[int, ...] = table.BITRATES


X330 = Frame(2.4e-8, 0.018, 0.006, 0.001, False, 46, table.BITRATES[:-1])
X430 = Frame(1.2e-7, 0.06, 0.03, 0.00269, True, 45)
X540 = Frame(4.5e-7, 0.14, 0.06, 0.00269, True, 45)


@dataclass(frozen=True)
class Model:
    """`current_limit` is in counts, and None for a model that cannot control its current."""

    number: int
    frame: Frame
    gear: float
    stall_torque: float
    stall_amps: float
    no_load_rpm: float
    volts: float
    current_limit: int | None
    p_gain: int = 800

    @property
    def torque_per_count(self) -> float:
        return self.stall_torque / self.stall_amps * self.frame.amps_per_count

    @property
    def no_load_speed(self) -> float:
        return self.no_load_rpm * tau / 60

    @property
    def safe_effort(self) -> float:
        return round(_SAFE_SHARE_OF_STALL * self.stall_torque, 3)

    @property
    def stiffness(self) -> float:
        """N m/rad of the position loop at `p_gain`, which turns counts of error into counts of PWM."""
        return self.p_gain / table.P_GAIN_DIVISOR / table.RAD_PER_COUNT / table.FULL_PWM * self.stall_torque

    @property
    def damping(self) -> float:
        """N m s/rad from back EMF, which acts wherever the servo sets a voltage and not a current."""
        return self.stall_torque / self.no_load_speed

    def as_motor(self) -> MotorModel:
        return MotorModel(
            effort=self.safe_effort,
            speed=round(_SAFE_SHARE_OF_SPEED * self.no_load_speed, 1),
            rotor_inertia=significant(self.frame.rotor * self.gear**2, 2),
            coulomb=round(self.frame.coulomb * self.gear / 300, 3),
            viscous=significant(self.frame.viscous * (self.gear / 300) ** 2, 2),
            position_only=self.current_limit is None,
            stiffness=round(self.stiffness, 2),
            damping=round(self.damping, 3),
            stall_torque=self.stall_torque,
            no_load_speed=round(self.no_load_speed, 2),
            volts=self.volts,
            p_gain=self.p_gain,
            most_p_gain=_MOST_P_GAIN,
        )


MODELS = {
    "XL330-M077": Model(1190, X330, 77.5, 0.215, 1.47, 383, 5.0, 1750, p_gain=400),
    "XL330-M288": Model(1200, X330, 288.4, 0.52, 1.47, 103, 5.0, 1750, p_gain=400),
    "XC330-M181": Model(1230, X330, 180.62, 0.6, 1.8, 129, 5.0, 1800),
    "XC330-M288": Model(1240, X330, 288.35, 0.93, 1.8, 81, 5.0, 1800),
    "XC330-T181": Model(1210, X330, 180.62, 0.76, 0.8, 104, 11.1, 800),
    "XC330-T288": Model(1220, X330, 288.35, 0.92, 0.8, 65, 11.1, 800),
    "XL430-W250": Model(1060, X430, 258.5, 1.4, 1.3, 57, 11.1, None),
    "XC430-W150": Model(1070, X430, 159.59, 1.6, 1.4, 106, 12.0, None),
    "XC430-W240": Model(1080, X430, 245.22, 1.9, 1.4, 70, 12.0, None),
    "XM430-W210": Model(1030, X430, 212.6, 3.0, 2.3, 77, 12.0, 1193),
    "XM430-W350": Model(1020, X430, 353.5, 4.1, 2.3, 46, 12.0, 1193),
    "XH430-W210": Model(1010, X430, 212.6, 2.5, 1.3, 50, 12.0, 648),
    "XH430-W350": Model(1000, X430, 353.5, 3.4, 1.3, 30, 12.0, 648),
    "XM540-W150": Model(1130, X540, 152.3, 7.3, 4.4, 53, 12.0, 2047),
    "XM540-W270": Model(1120, X540, 272.5, 10.6, 4.4, 30, 12.0, 2047),
    "XH540-W150": Model(1110, X540, 152.3, 7.1, 4.9, 70, 12.0, 2047),
    "XH540-W270": Model(1100, X540, 272.5, 9.9, 4.9, 39, 12.0, 2047),
}


def model_name(number: int) -> str:
    return next((name for name, model in MODELS.items() if model.number == number), f"model {number}")
