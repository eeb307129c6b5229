"""What stands between a torque command and a joint: rotor, gearbox friction and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_urdf.description import Description
from armbridge_urdf.errors import InputError

FRICTION_TERMS = ("coulomb", "viscous", "load_friction", "root_friction", "joint_coulomb", "joint_viscous")


@dataclass(frozen=True, eq=False)
class Drives:
    """One drive per independent joint. Every array is (n,) in joint units, but `coupling`, (n, n).

    Drive i turns at `v = coupling[i] @ qd`: its row of the motor matrix G over its own gear, so the
    identity unless a belt or differential joins two joints. With `load` the rigid-body torque on it,

        dry = coulomb + load_friction * |load| + root_friction * sqrt(|v|)
        friction = dry * tanh(v / friction_speed) + viscous * v
        delivered = torque_scale * (reported - offset)

    where a `friction_speed` of 0 means sign(v), with sticking. The root is there because the drag of
    oiled gears grows more slowly than their speed. `joint_coulomb` and `joint_viscous` act on qd instead
    of v, which differs only for coupled drives. `counterbalance` is the constant effort of a spring or
    counterweight towards positive q; it is taken off the gravity torques.
    """

    rotor_inertia: Array
    coulomb: Array
    viscous: Array
    load_friction: Array
    root_friction: Array
    friction_speed: Array
    joint_coulomb: Array
    joint_viscous: Array
    torque_scale: Array
    offset: Array
    counterbalance: Array
    coupling: Array

    @classmethod
    def from_urdf(cls, description: Description) -> "Drives":
        """Ideal drives with the file's own damping and friction, a mimic's folded into its leader."""
        n, matrix = len(description.independent), description.unfolding[0]
        values: dict[str, Array] = {each.name: np.zeros(n) for each in fields(cls)}
        values.update(
            coulomb=np.array([joint.friction for joint in description.moving]) @ np.abs(matrix),
            viscous=np.array([joint.damping for joint in description.moving]) @ matrix**2,
            torque_scale=np.ones(n),
            coupling=np.eye(n),
        )
        return cls(**values)

    def check(self, joint_names: Sequence[str]) -> None:
        """Raises InputError unless these can be the drives of those joints."""
        n = len(joint_names)
        for each in fields(self):
            values, shape = getattr(self, each.name), (n, n) if each.name == "coupling" else (n,)
            if np.shape(values) != shape or not np.isfinite(values).all():
                raise InputError(f"the drives' {each.name} must be finite, with shape {shape}")
        if (self.torque_scale == 0).any():
            raise InputError(f"torque_scale of {joint_names[list(self.torque_scale).index(0)]} is 0")
        if np.linalg.matrix_rank(self.coupling) < n:
            raise InputError("the drives' coupling is singular: some joint motion turns no motor")
