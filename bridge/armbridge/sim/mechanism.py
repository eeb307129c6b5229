"""The simulated arm's drives, gearboxes and stops, and its state, as the arrays that both steppers share."""

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.limits import position_margins, travel
from armbridge.hardware.loops import position_only, servos_of
from armbridge.sim.stepping import BLOCKS
from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics import servo

_LEAST_ROTOR = 1e-5  # kg m^2, for a motor that turns by itself within its backlash


class Mechanism:
    """The coordinates `x` and their rates `v` are the n joints, then a lead for each gap in `gaps` (n,).

    A lead is how far a motor is ahead of its joint. `rotors` maps coordinates to the drives, in the joints'
    units, and `motors` to their shafts. `servos` is a table of the position servos' loops, and `setpoints`
    (2, n) the position and rate of their ramps, NaN until one starts. `stepping.py` names the rows of
    `constants` and `support`, and `constraints.py` explains `directions` and `rows`.
    """

    def __init__(self, arm: Arm, gaps: Array) -> None:
        n, drives, gears = len(gaps), arm.model.drives, np.diag(arm.gears)
        play = np.eye(n)[:, gaps > 0]
        joints, leads = np.hstack([np.eye(n), 0 * play]), np.hstack([np.zeros((n, n)), play])
        rotors = self.rotors = drives.coupling @ joints + leads
        self.motors = gears[:, None] * rotors
        self.directions = np.vstack([self.motors, rotors, joints, joints, joints, joints, leads, leads])
        self.rows = np.zeros((5, BLOCKS * n))
        rotor_inertia = np.maximum(drives.rotor_inertia, _LEAST_ROTOR * (gaps > 0))
        self.rotor_mass: Array = rotors.T @ np.diag(rotor_inertia) @ rotors
        self.damping = rotors.T @ np.diag(drives.viscous) @ rotors
        self.damping += joints.T @ np.diag(drives.joint_viscous) @ joints
        self.to_drive_load: Array = np.ascontiguousarray(np.linalg.inv(drives.coupling).T, dtype=np.float64)
        self.counterbalance = drives.counterbalance
        # The stops lie beyond the guard's trips, which lie beyond the limits.
        lower, upper = travel(arm.description.independent, arm.joints)
        beyond = 2 * position_margins(arm.description.independent)
        self.constants = np.array(
            [
                *(drives.torque_scale, drives.offset / gears),
                *(drives.coulomb, drives.load_friction, drives.root_friction),
                *(drives.friction_speed, drives.joint_coulomb),
                *(lower - beyond, upper + beyond, gaps / 2, arm.zeros),
                *(rotor_inertia, drives.viscous, drives.joint_viscous),
            ]
        )
        self.servos, self.setpoints = _own_loops(arm), np.zeros((2, n))
        self.drives, self.support, self.motor_torque = np.zeros((6, n)), np.zeros((3, n)), np.zeros(n)
        self.motor_impulse = np.zeros(n)
        self.x, self.v = np.zeros(joints.shape[1]), np.zeros(joints.shape[1])


def _own_loops(arm: Arm) -> Array:
    """`Servos.table` at the motors' shafts, with a stiffness of 0 for a drive that takes torque."""
    table, gear = servos_of(arm).table(), np.abs(np.diag(arm.gears))
    table[[servo.DERIVATIVE, servo.DROOP]] /= gear**2
    table[[servo.SPEED, servo.ACCELERATION, servo.PLAY]] *= gear
    table[servo.STIFFNESS] = position_only(arm)
    return table
