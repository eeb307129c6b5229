"""From a maker's figures for an MIT-mode motor to its row of the motor table."""

from typing import NamedTuple

from armbridge.hardware.family import MotorModel


class Estimates(NamedTuple):
    """What no maker publishes. `speed` is one that the motor reaches under load."""

    speed: float
    rotor_inertia: float
    coulomb: float
    viscous: float


def table_row(rated: float, peak: float, most_kp: float, most_kd: float, estimates: Estimates) -> MotorModel:
    """The effort limit lies halfway from rated to peak: an arm at full reach needs more than rated.

    Stiffness and damping are our choice of gains for a joint that is set to position mode.
    """
    return MotorModel(
        (rated + peak) / 2,
        **estimates._asdict(),
        stiffness=min(10 * rated, most_kp),
        damping=min(rated / 2, most_kd),
    )
