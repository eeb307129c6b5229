"""The STS models.

Number, stall torque and voltage are the maker's figures. The duty per radian, rotor inertia and viscous
friction follow what Rhoban's BAM project measured on the 7.4 V STS3215. Dry friction, the D gain and the
ramp were fitted to five runs of a real 12 V SO-101, published by the authors of SAGE; the 7.4 V model has
the same gears. The leader arm's C044 and C046, with gears of 191 and 147, have the stall torque and speed of
their data sheets as an owner quotes them. The rest are estimates.
"""

from dataclasses import dataclass
from functools import partial

from armbridge.hardware.family import Motor, MotorModel

P_GAIN = D_GAIN = 32
_MOST_P_GAIN = 254
_DUTY_PER_RAD = 0.166 * P_GAIN
# Just under the 80 % at which the servo's overload protection cuts its output to a fifth.
_SAFE_SHARE_OF_STALL = 0.78
_SAFE_SHARE_OF_SPEED = 0.6
_MOST_OVER_VOLTAGE = 1.25
# In rad/s^2. LeRobot sets 254 times 100 counts/s^2, which is also what the real runs show.
_RAMP_ACCELERATION = 39.0


@dataclass(frozen=True)
class Model:
    number: int
    stall_torque: float
    volts: float
    no_load_speed: float
    rotor_inertia: float
    coulomb: float
    viscous: float
    load_friction: float = 0.0
    derivative_seconds: float = 0.0  # the D gain over the stiffness
    ramp_speed: float = 0.0

    @property
    def stiffness(self) -> float:
        return _DUTY_PER_RAD * self.stall_torque

    @property
    def damping(self) -> float:
        """N m s/rad from back EMF."""
        return self.stall_torque / self.no_load_speed

    def takes(self, volts: float) -> bool:
        """Whether a supply, or a servo's own limit on it, is in this model's class of voltage."""
        return volts <= _MOST_OVER_VOLTAGE * self.volts

    def as_motor(self) -> MotorModel:
        return MotorModel(
            effort=round(_SAFE_SHARE_OF_STALL * self.stall_torque, 2),
            speed=round(_SAFE_SHARE_OF_SPEED * self.no_load_speed, 1),
            rotor_inertia=self.rotor_inertia,
            coulomb=self.coulomb,
            viscous=self.viscous,
            load_friction=self.load_friction,
            position_only=True,
            stiffness=round(self.stiffness, 1),
            damping=round(self.damping, 2),
            derivative=self.derivative_seconds * self.stiffness,
            ramp_speed=self.ramp_speed,
            ramp_acceleration=_RAMP_ACCELERATION,
            stall_torque=self.stall_torque,
            no_load_speed=self.no_load_speed,
            volts=self.volts,
            p_gain=P_GAIN,
            most_p_gain=_MOST_P_GAIN,
        )


_STS3215 = partial(
    Model,
    777,
    rotor_inertia=0.028,
    coulomb=0.145,
    viscous=0.059,
    load_friction=0.55,
    derivative_seconds=0.015,
    ramp_speed=3.0,
)
MODELS = {
    "STS3215": _STS3215(1.86, 7.4, no_load_speed=5.0),
    "STS3215-12V": _STS3215(2.94, 12.0, no_load_speed=4.7),
    "STS3215-C044": _STS3215(
        2.69, 7.4, no_load_speed=9.0, rotor_inertia=0.0086, coulomb=0.08, viscous=0.018, ramp_speed=5.4
    ),
    "STS3215-C046": _STS3215(
        1.41, 7.4, no_load_speed=11.1, rotor_inertia=0.0051, coulomb=0.062, viscous=0.011, ramp_speed=6.7
    ),
    "STS3250": Model(2825, 4.9, 12.0, no_load_speed=7.8, rotor_inertia=0.02, coulomb=0.1, viscous=0.06),
}


def stall_torque(motor: Motor) -> float:
    """The effort that full output stands for, at the table's voltage."""
    return motor.stall_torque or MODELS[motor.model].stall_torque


def model_name(number: int, volts: float, most_volts: float) -> str:
    """The STS3215s share a number. One is the 12 V model only if both its supply and its own limit say so.

    Nothing in a servo tells its gears.
    """
    names = [name for name, model in MODELS.items() if model.number == number] or [f"model {number}"]
    return next((n for n in names if n in MODELS and MODELS[n].takes(min(volts, most_volts))), names[0])
