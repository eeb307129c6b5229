"""The simulated arm: M and h from PyBullet, with the drives, friction and stops that it lacks.

PyBullet's own stepper has no rotor inertia or mimic joints, and its friction cannot be combined with
either, so the step is solved in `constraints.py`. Nothing here calls the model's kernels.
"""

from math import ceil

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.limits import position_margins, travel
from armbridge.config.runnable import runnable
from armbridge.hardware.loops import position_only, servos_of
from armbridge.logs.ticks import LIMIT
from armbridge.sim.bullet import Client, Robot
from armbridge.sim.collisions import Collider
from armbridge.sim.constraints import FORCE, RIGID
from armbridge.sim.stand import Stand
from armbridge.sim.stepping import BLOCKS, OFFSET, SCALE, ZERO, escape_speed, step
from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics import servo
from armbridge_urdf.errors import InputError

LONGEST_STEP = 0.001
_CONTACT_RANGE = 0.01


def _own_loops(arm: Arm) -> Array:
    """`Servos.table` at the motors' shafts, with a stiffness of 0 for a drive that takes torque."""
    table, gear = servos_of(arm).table(), np.abs(np.diag(arm.gears))
    table[[servo.DERIVATIVE, servo.DROOP]] /= gear**2
    table[[servo.SPEED, servo.ACCELERATION, servo.PLAY]] *= gear
    table[servo.STIFFNESS] = position_only(arm)
    return table


class Plant:
    """An arm that moves as its drives push it. See `docs/architecture.md`.

    Write `drives` (6, n) in place: position, velocity, kp, kd, torque and the limit on their sum, in
    motor space. A limit of 0 is a motor that is off. A position-only servo takes the position as the goal
    of its own loop, which `armbridge_controllers.dynamics.servo` describes. `external` (n,) is a push on the
    joints. With `cradle` the arm starts on a stand, and has the backlash that `[emulator]` gives it.
    """

    def __init__(self, arm: Arm, start: Array, *, cradle: bool = False) -> None:
        arm = runnable(arm)
        n = self._n = len(arm.joint_names)
        self.time = 0.0
        self.drives, self.external = np.zeros((6, n)), np.zeros(n)
        self.touched: set[tuple[str, str]] = set()
        self._client = Client()
        self._body = Robot(self._client, arm.description).body
        self._unfold, self._unfold_offset = arm.description.unfolding
        self._no_acceleration = [0.0] * len(self._unfold)
        self._build(arm, cradle)
        self._stand: Stand | None = None
        self._collider: Collider | None = None
        self.place(start)
        self._step(1e-12)  # compiles the step now, and not while a host waits for an answer
        self.place(start)
        if cradle:
            parks = [] if arm.file.stop.pose is None else [arm.pose(arm.file.stop.pose)]
            self._stand = Stand(
                [np.array(start), *parks], [joint.unit for joint in arm.description.independent]
            )
        if arm.file.scene is not None:
            self._collider = Collider(arm)

    def _build(self, arm: Arm, cradle: bool) -> None:
        """Coordinates are the joints, then one for each gearbox with play: how far its motor leads."""
        n, drives = self._n, arm.model.drives
        twins = arm.file.emulator.joints if cradle else {}
        gaps = np.array([twins[name].backlash if name in twins else 0.0 for name in arm.joint_names])
        play = np.eye(n)[:, gaps > 0]
        joints, leads = np.hstack([np.eye(n), 0 * play]), np.hstack([np.zeros((n, n)), play])
        rotors = drives.coupling @ joints + leads
        self._motors = np.diag(arm.gears)[:, None] * rotors
        self._directions = np.vstack([self._motors, rotors, joints, joints, joints, joints, leads, leads])
        self._rows = np.zeros((5, BLOCKS * n))
        rotor_inertia = np.where(gaps > 0, np.maximum(drives.rotor_inertia, 1e-5), drives.rotor_inertia)
        self._rotor_mass: Array = rotors.T @ np.diag(rotor_inertia) @ rotors
        self._damping = rotors.T @ np.diag(drives.viscous) @ rotors
        self._damping += joints.T @ np.diag(drives.joint_viscous) @ joints
        self._to_drive_load: Array = np.ascontiguousarray(np.linalg.inv(drives.coupling).T, dtype=np.float64)
        self._counterbalance = drives.counterbalance
        # The stops lie beyond the guard's trips, which lie beyond the limits.
        lower, upper = travel(arm.description.independent, arm.joints)
        beyond = 2 * position_margins(arm.description.independent)
        self._constants = np.array(
            [
                *(drives.torque_scale, drives.offset / np.diag(arm.gears)),
                *(drives.coulomb, drives.load_friction, drives.root_friction),
                *(drives.friction_speed, drives.joint_coulomb),
                *(lower - beyond, upper + beyond, gaps / 2, arm.zeros),
            ]
        )
        self._servos, self._setpoints = _own_loops(arm), np.zeros((2, n))
        self._x, self._v = np.zeros(joints.shape[1]), np.zeros(joints.shape[1])
        self._acceleration, self._support = np.zeros(n), np.zeros(n)
        self.motor_torque = np.zeros(n)

    @property
    def q(self) -> Array:
        return self._x[: self._n].copy()

    @property
    def qd(self) -> Array:
        return self._v[: self._n].copy()

    @property
    def motor_position(self) -> Array:
        position: Array = self._motors @ self._x + self._constants[ZERO]
        return position

    @property
    def motor_velocity(self) -> Array:
        return np.asarray(self._motors @ self._v)

    @property
    def resting(self) -> bool:
        return self._stand is not None and bool(self._stand.under.all())

    def place(self, q: Array) -> None:
        """Puts the arm at rest at `q`, as a hand would. One that is on its stand stays on it."""
        if np.shape(q) != (self._n,) or not np.isfinite(q).all():
            raise InputError(f"a pose of this arm is {self._n} finite values, not {q}")
        self._x[:], self._v[:], self._acceleration[:] = 0.0, 0.0, 0.0
        self._x[: self._n] = q
        self._setpoints[:] = np.nan
        if self._stand is not None and self.resting:
            self._stand.poses[0] = self.q

    def holding_effort(self) -> Array:
        """The motor torques (n,), as the servos reckon them, that would keep the arm still."""
        position = (self._unfold @ self.q + self._unfold_offset).tolist()
        still = self._no_acceleration
        gravity = self._client.calculateInverseDynamics(self._body, position, still, still) @ self._unfold
        delivered = np.linalg.solve(self._motors[:, : self._n].T, gravity - self._counterbalance)
        effort: Array = delivered / self._constants[SCALE] + self._constants[OFFSET]
        return effort

    def advance(self, seconds: float) -> None:
        """Lets time pass in equal steps of at most a millisecond, with the drives acting on every one."""
        if seconds < 1e-9:
            return
        if not np.isfinite(self.drives[:LIMIT]).all() or not np.isfinite(self.external).all():
            raise InputError("the simulated arm was given a command that is not finite")
        steps = ceil(seconds / LONGEST_STEP - 1e-6) or 1
        for _ in range(steps):
            self._step(seconds / steps)
        self.time += seconds

    def close(self) -> None:
        self._client.close()
        if self._collider is not None:
            self._collider.close()

    def _step(self, dt: float) -> None:
        n, unfold = self._n, self._unfold
        q, qd = self._x[:n], self._v[:n]
        if self._stand is not None:
            powered = self.drives[LIMIT] > 0
            self._stand.update(powered, q, qd, dt)
            if self.resting and not powered.any() and not self.external.any():
                self._v[:], self.motor_torque[:] = 0.0, 0.0
                return
            self._support[:] = self._stand.under * np.where(powered | (self.external != 0), 1.0, 2.0)
        position = (unfold @ q + self._unfold_offset).tolist()
        mass = np.array(self._client.calculateMassMatrix(self._body, position))
        bias = self._client.calculateInverseDynamics(
            self._body, position, (unfold @ qd).tolist(), self._no_acceleration
        )
        directions, rows = self._with_contacts(dt)
        step(
            unfold.T @ mass @ unfold,
            np.array(bias) @ unfold - self._counterbalance,
            self.external,
            self._rotor_mass,
            self._damping,
            self._to_drive_load,
            self._constants,
            self._support,
            self.drives,
            self._servos,
            self._setpoints,
            directions,
            rows,
            dt,
            self._x,
            self._v,
            self._acceleration,
            self.motor_torque,
        )
        self._rows[FORCE] = rows[FORCE, : BLOCKS * n]

    def _with_contacts(self, dt: float) -> tuple[Array, Array]:
        contacts = self._collider.contacts(self.q, _CONTACT_RANGE) if self._collider else []
        if not contacts:
            return self._directions, self._rows
        directions, rows = np.zeros((len(contacts), len(self._x))), np.zeros((5, len(contacts)))
        for row, contact in enumerate(contacts):
            directions[row, : self._n] = contact.gradient
            rows[:, row] = RIGID * escape_speed(contact.distance, dt), RIGID, 0.0, np.inf, 0.0
            if contact.distance < 1e-4:
                self.touched.add(contact.bodies)
        return np.vstack([self._directions, directions]), np.hstack([self._rows, rows])
