"""The X-series models, and the MX series with its Protocol 2.0 firmware.

Number, gear, stall torque, stall current, no-load speed, voltage and gains are the maker's figures. Torque
per ampere, stiffness and damping are worked out from them. Rotor inertia and friction are estimates, but for
the XL330-M288, where they follow the fit that Rhoban's BAM project published.
"""

from dataclasses import dataclass, replace
from math import nan, tau

from armbridge.hardware.family import MotorModel
from armbridge_controllers.words import significant
from armbridge_protocol.dynamixel import table

_SAFE_SHARE_OF_STALL = 0.6
_SAFE_SHARE_OF_SPEED = 0.5
_MOST_P_GAIN = 16_383
_LOOP_PERIOD = 0.001  # an estimate: the manual gives none, and the D gain acts on the change in one period


@dataclass(frozen=True)
class Frame:
    """What models of one size share. `rotor` is in kg m^2 at the motor, ahead of the gears.

    An X330 senses the current from the supply, which is no measure of torque at low speed.
    `fast_read_firmware` is None if no version has fast sync read.
    """

    amps_per_count: float
    fast_read_firmware: int | None
    rotor: float
    coulomb: float
    viscous: float
    senses_torque: bool = True
    bitrates: tuple[int, ...] = table.BITRATES
    p_gain_divisor: int = table.P_GAIN_DIVISOR
    watchdog_firmware: int = table.WATCHDOG_FIRMWARE


XC330 = Frame(
    0.001,
    46,
    rotor=2.4e-8,
    coulomb=0.018,
    viscous=0.006,
    senses_torque=False,
    bitrates=table.BITRATES[:-1],
    watchdog_firmware=0,
)
XL330 = replace(XC330, p_gain_divisor=256)  # as BAM observed it; the manual says 128
X430 = Frame(0.00269, 45, rotor=1.2e-7, coulomb=0.06, viscous=0.03)
X540 = Frame(0.00269, 45, rotor=4.5e-7, coulomb=0.14, viscous=0.06)
MX28 = Frame(0.00336, None, rotor=1.3e-7, coulomb=0.06, viscous=0.03)
MX64 = replace(MX28, rotor=2.7e-7, coulomb=0.13, viscous=0.06)
MX106 = replace(MX28, rotor=5e-7, coulomb=0.16, viscous=0.09)


@dataclass(frozen=True)
class Model:
    """`stall_amps` is None for a model that can neither sense nor control its current."""

    number: int
    frame: Frame
    gear: float
    stall_torque: float
    stall_amps: float | None
    no_load_rpm: float
    volts: float
    p_gain: int = 800
    d_gain: int = 0

    @property
    def torque_per_count(self) -> float:
        """At stall. NaN if there is no current to count."""
        return self.stall_torque / (self.stall_amps or nan) * self.frame.amps_per_count

    def current_for(self, torque: float, speed: float, supply: float) -> float:
        """In counts, at `speed` rad/s and on `supply` times the model's voltage.

        The current from the supply is that in the winding times the duty. If an X330 regulates the winding's
        after all, this gives less torque than asked, and never more.
        """
        counts = torque / self.torque_per_count
        if self.frame.senses_torque:
            return counts
        duty = (torque / self.stall_torque + speed / self.no_load_speed) / supply
        return counts * min(max(duty if torque > 0 else -duty, 0.0), 1.0)

    @property
    def no_load_speed(self) -> float:
        return self.no_load_rpm * tau / 60

    @property
    def safe_effort(self) -> float:
        return round(_SAFE_SHARE_OF_STALL * self.stall_torque, 3)

    @property
    def stiffness(self) -> float:
        """N m/rad of the position loop at `p_gain`, which turns counts of error into counts of PWM."""
        return self._torque_per_rad(self.p_gain / self.frame.p_gain_divisor)

    @property
    def generic_stiffness(self) -> float:
        """By the manual's divisor, at the P that most models have. Older arm files hold this."""
        return self._torque_per_rad(
            (self.p_gain if self.frame is XL330 else Model.p_gain) / table.P_GAIN_DIVISOR
        )

    def _torque_per_rad(self, gain: float) -> float:
        return gain / table.RAD_PER_COUNT / table.FULL_PWM * self.stall_torque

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
            position_only=self.stall_amps is None,
            rough_torque=not self.frame.senses_torque,
            stiffness=round(self.stiffness, 2),
            damping=round(self.damping, 3),
            derivative=round(self._torque_per_rad(self.d_gain / table.D_GAIN_DIVISOR) * _LOOP_PERIOD, 4),
            stall_torque=self.stall_torque,
            no_load_speed=round(self.no_load_speed, 2),
            volts=self.volts,
            p_gain=self.p_gain,
            most_p_gain=_MOST_P_GAIN,
        )


MODELS = {
    "XL330-M077": Model(1190, XL330, 77.5, 0.215, 1.47, 383, 5.0, 400),
    "XL330-M288": Model(1200, XL330, 288.4, 0.52, 1.47, 103, 5.0, 400),
    "XC330-M181": Model(1230, XC330, 180.62, 0.6, 1.8, 129, 5.0, 1200, 500),
    "XC330-M288": Model(1240, XC330, 288.35, 0.93, 1.8, 81, 5.0, 1100, 500),
    "XC330-T181": Model(1210, XC330, 180.62, 0.76, 0.8, 104, 11.1, 900),
    "XC330-T288": Model(1220, XC330, 288.35, 0.92, 0.8, 65, 11.1, 900),
    "XL430-W250": Model(1060, X430, 258.5, 1.4, None, 57, 11.1, 640, 4000),
    "XC430-W150": Model(1070, X430, 159.59, 1.6, None, 106, 12.0, 460),
    "XC430-W240": Model(1080, X430, 245.22, 1.9, None, 70, 12.0, 700),
    "XM430-W210": Model(1030, X430, 212.6, 3.0, 2.3, 77, 12.0),
    "XM430-W350": Model(1020, X430, 353.5, 4.1, 2.3, 46, 12.0),
    "XH430-W210": Model(1010, X430, 212.6, 2.5, 1.3, 50, 12.0, 900),
    "XH430-W350": Model(1000, X430, 353.5, 3.4, 1.3, 30, 12.0, 900),
    "XM540-W150": Model(1130, X540, 152.3, 7.3, 4.4, 53, 12.0),
    "XM540-W270": Model(1120, X540, 272.5, 10.6, 4.4, 30, 12.0),
    "XH540-W150": Model(1110, X540, 152.3, 7.1, 4.9, 70, 12.0),
    "XH540-W270": Model(1100, X540, 272.5, 9.9, 4.9, 39, 12.0),
    "MX-28": Model(30, MX28, 193, 2.5, None, 55, 12.0, 850),
    "MX-64": Model(311, MX64, 200, 6.0, 4.1, 63, 12.0, 850),
    "MX-106": Model(321, MX106, 225, 8.4, 5.2, 45, 12.0, 850),
}


def model_name(number: int) -> str:
    return next((name for name, model in MODELS.items() if model.number == number), f"model {number}")
