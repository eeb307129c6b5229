"""The STS models.

Number, stall torque and voltage are the maker's figures. The duty per radian, rotor inertia and viscous
friction follow what Rhoban's BAM project measured on the 7.4 V STS3215. Dry friction, the D gain and the
ramp were fitted to five runs of a real 12 V SO-101, published by the authors of SAGE; the 7.4 V model has
the same gears. The rest are estimates: the STS3250's figures, all no-load speeds, and the damping that is
worked out from them.
"""

from dataclasses import dataclass

from armbridge.hardware.family import Motor, MotorModel

P_GAIN = 32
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
    no_load_speed: float
    volts: float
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
            most_p_gain=254,
        )


MODELS = {
    "STS3215": Model(777, 1.86, 5.0, 7.4, 0.028, 0.145, 0.059, 0.55, 0.015, 3.0),
    "STS3215-12V": Model(777, 2.94, 4.7, 12.0, 0.028, 0.145, 0.059, 0.55, 0.015, 3.0),
    "STS3250": Model(2825, 4.9, 7.8, 12.0, 0.02, 0.1, 0.06),
}


def stall_torque(motor: Motor) -> float:
    """The effort that full output stands for, at the table's voltage."""
    return motor.stall_torque or MODELS[motor.model].stall_torque


def model_name(number: int, volts: float) -> str:
    """The two STS3215s share a number, so the supply has to tell them apart."""
    names = [name for name, model in MODELS.items() if model.number == number] or [f"model {number}"]
    return next((name for name in names[:-1] if MODELS[name].takes(volts)), names[-1])
