"""The keys of a joint's table that describe its drive."""

from armbridge.config.section import NonNegative, Positive, Section


class DriveSection(Section):
    """Each key sets the field of `Drives` with the same name; one left out keeps the URDF's value."""

    rotor_inertia: NonNegative | None = None
    coulomb: NonNegative | None = None
    viscous: NonNegative | None = None
    load_friction: NonNegative | None = None
    root_friction: NonNegative | None = None
    friction_speed: NonNegative | None = None
    joint_coulomb: NonNegative | None = None
    joint_viscous: NonNegative | None = None
    torque_scale: Positive | None = None
    offset: float | None = None
    counterbalance: float | None = None
