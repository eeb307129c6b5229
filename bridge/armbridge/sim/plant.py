"""The simulated arm, and the choice of what steps it. Nothing here calls the model's kernels.

An arm alone is stepped by `constraints.py`, on PyBullet's M and h. Among objects, or once PyBullet's client
has been handed out, it is stepped by PyBullet, through `rotors.py`. `docs/architecture.md` says why.
"""

from functools import partial
from math import ceil, isfinite

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.runnable import runnable
from armbridge.logs.ticks import LIMIT
from armbridge.sim import collisions
from armbridge.sim.constraints import FORCE, RIGID
from armbridge.sim.hand import Drag, Hand, Push
from armbridge.sim.links import Links
from armbridge.sim.mechanism import Mechanism
from armbridge.sim.rotors import Rotors
from armbridge.sim.scene import Contact, Scene
from armbridge.sim.stand import Stand
from armbridge.sim.stepping import FREE, HELD_BY, HELD_FAST, LYING, OFFSET, SCALE, ZERO, escape_speed, step
from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.servo import ACCELERATION
from armbridge_urdf.errors import InputError

LONGEST_STEP = 0.001
MOST_LINKS = 120
_CONTACT_RANGE = 0.01


class Plant:
    """An arm that moves as its drives push it.

    Write `drives` (6, n) in place: position, velocity, kp, kd, torque and the limit on their sum, in
    motor space. A limit of 0 is a motor that is off. A position-only servo takes the position as the goal
    of its own loop, which `armbridge_controllers.dynamics.servo` describes. `external` (n,) is a push on the
    joints; `pushes`, `drag` and `hand` act until they are over. With `cradle` it is an emulated arm, which
    starts on a stand. `scene` is there while PyBullet steps it. `motor_impulse` sums `motor_torque` over
    time.
    """

    def __init__(self, arm: Arm, start: Array, *, cradle: bool = False) -> None:
        arm = self.arm = runnable(arm)
        n = self._n = len(arm.joint_names)
        twins = arm.differences(emulated=cradle).joints
        gaps = np.array([twins[name].backlash if name in twins else 0.0 for name in arm.joint_names])
        m = self._mechanism = Mechanism(arm, gaps)
        self.time, self.drives, self.motor_torque, self.external = 0.0, m.drives, m.motor_torque, np.zeros(n)
        self.motor_impulse = m.motor_impulse
        self.pushes: list[Push] = []
        self.drag: Drag | None = None
        self.hand: Hand | None = None
        self.touched: set[tuple[str, str]] = set()
        self.links = Links(arm.description)
        self.scene: Scene | None = None
        self._q, self._qd, self._acceleration = m.x[:n], m.v[:n], np.zeros(n)
        self._stand: Stand | None = None
        self._rotors: Rotors | None = None
        self._collider: collisions.Collider | None = None
        self._near: list[tuple[collisions.Contact, float]] = []
        self._solve = partial(
            step,
            *(m.counterbalance, m.rotor_mass, m.damping, m.to_drive_load, m.constants, m.support, m.drives),
            *(m.servos, m.setpoints, m.x, m.v, self._acceleration, m.motor_torque, m.motor_impulse),
        )
        self.place(start)
        self._step(1e-12)  # compiles the step now, and not while a host waits for an answer
        self.place(start)
        if cradle:
            parks = [] if arm.file.stop.pose is None else [arm.pose(arm.file.stop.pose)]
            self._stand = Stand(
                [np.array(start), *parks], [joint.unit for joint in arm.description.independent]
            )
        if arm.file.scene is not None and arm.file.scene.objects:
            self.hand_to_bullet()
        elif arm.file.scene is not None:
            self._collider = collisions.Collider(arm)

    @property
    def q(self) -> Array:
        return self._q.copy()

    @property
    def qd(self) -> Array:
        return self._qd.copy()

    @property
    def motor_position(self) -> Array:
        position: Array = self._mechanism.motors @ self._mechanism.x + self._mechanism.constants[ZERO]
        return position

    @property
    def motor_velocity(self) -> Array:
        return np.asarray(self._mechanism.motors @ self._mechanism.v)

    @property
    def ramp_accelerations(self) -> Array:
        """(n,) of the position servos' loops, at their shafts. It may be written in place."""
        return np.asarray(self._mechanism.servos[ACCELERATION])

    @property
    def resting(self) -> bool:
        return self._stand is not None and self.hand is None and bool(self._stand.under.all())

    def hand_to_bullet(self) -> Scene:
        """From now on PyBullet steps the arm, in this scene."""
        if len(self.arm.description.links) > MOST_LINKS:
            raise InputError(
                f"{self.arm.label}: PyBullet steps at most {MOST_LINKS} links, as objects need, "
                f"and this arm has {len(self.arm.description.links)}; merge some of the fixed ones"
            )
        if self.scene is None:
            self.scene = Scene(self.arm)
            self._rotors = Rotors(self.scene, self._mechanism, self.links)
        return self.scene

    def place(self, q: Array) -> None:
        """Puts the arm at rest at `q`, as a hand would. One that is on its stand stays on it."""
        if np.shape(q) != (self._n,) or not np.isfinite(q).all():
            raise InputError(f"a pose of this arm is {self._n} finite values, not {q}")
        m = self._mechanism
        m.x[:], m.v[:], m.setpoints[:], self._acceleration[:] = 0.0, 0.0, np.nan, 0.0
        self._q[:] = q
        if self._stand is not None and self.resting:
            self._stand.poses[0] = self.q
        if self._rotors is not None:
            self._rotors.place()

    def set_payload(self, mass: float) -> None:
        """The joints keep their speeds, as if the load had been moving with them."""
        self.arm = self.arm.changed(payload={"mass": mass})
        old, self.links = self.links, Links(self.arm.description)
        old.close()
        if self.scene is not None:
            self.scene.set_payload(mass)

    def holding_effort(self) -> Array:
        """The motor torques (n,), as the servos reckon them, that would keep the arm still."""
        m = self._mechanism
        delivered = np.linalg.solve(m.motors[:, : self._n].T, self.links.gravity(self._q) - m.counterbalance)
        effort: Array = delivered / m.constants[SCALE] + m.constants[OFFSET]
        return effort

    def mass_matrix(self) -> Array:
        """(n, n), with the rotors."""
        links = self.links.dynamics(self._q, self._qd)[0]
        return np.asarray(links + self._mechanism.rotor_mass[: self._n, : self._n])

    def pose(self, name: str) -> Array:
        """(4, 4) of a link or an object, in the world."""
        if self.scene is not None and name in self.scene.objects:
            return self.scene.objects[name].pose(name)
        return self.links.pose(self._q, name)

    def contacts(self) -> list[Contact]:
        if self.scene is not None:
            return self.scene.contacts()
        return [
            Contact(near.bodies, np.array(near.point), force * np.array(near.normal))
            for near, force in self._near
            if force > 0
        ]

    def advance(self, seconds: float) -> None:
        """Lets time pass in equal steps of at most a millisecond, with the drives acting on every one."""
        if seconds < 1e-9:
            return
        if not isfinite(sum(self.drives[:LIMIT].ravel().tolist(), sum(self.external.tolist()))):
            raise InputError("the simulated arm was given a command that is not finite")
        steps = ceil(seconds / LONGEST_STEP - 1e-6) or 1
        for _ in range(steps):
            self._step(seconds / steps)
        self.time += seconds

    def close(self) -> None:
        for part in (self.links, self._collider, self.scene):
            if part is not None:
                part.close()

    def _step(self, dt: float) -> None:
        m = self._mechanism
        external = self.external + self._pushed(dt) if self.pushes or self.drag else self.external
        is_idle = (self._stand is not None or self.hand is not None) and self._support(external, dt)
        if self._rotors is not None:
            self._rotors.step(external, self.links, dt, on_stand=self._stand is not None)
            return
        if is_idle:
            m.v[:], m.motor_torque[:] = 0.0, 0.0
            return
        mass, bias = self.links.dynamics(self._q, self._qd)
        near = self._collider.contacts(self.q, _CONTACT_RANGE) if self._collider else []
        directions, rows = self._with_contacts(near, dt) if near else (m.directions, m.rows)
        self._solve(mass, bias, external, directions, rows, dt)
        if near or self._near:
            own = m.rows.shape[1]
            m.rows[FORCE] = rows[FORCE, :own]
            self._near = list(zip(near, rows[FORCE, own:].tolist(), strict=True))

    def _support(self, external: Array, dt: float) -> bool:
        """Notes what holds each joint. Returns whether the arm lies on its stand, left alone."""
        support, stand = self._mechanism.support, self._stand
        if self.hand is not None:
            if self.hand.lead(self._q, dt, support):
                return False
            self.hand, support[HELD_BY] = None, FREE
            if stand is not None and not self.drives[LIMIT].any():  # a limp arm is put down, and not dropped
                stand.put_under(self._q)
            elif stand is not None:
                stand.under[:] = False
        if stand is None or (not any(stand.under.tolist()) and min(self.drives[LIMIT].tolist()) > 0):
            return False  # a powered arm that has left its stand cannot lie down on it
        powered = self.drives[LIMIT] > 0
        stand.update(powered, self._q, self._qd, dt)
        acted_on = powered | (external != 0)
        support[HELD_BY] = stand.under * np.where(acted_on, LYING, HELD_FAST)
        return self.resting and not acted_on.any()

    def _pushed(self, dt: float) -> Array:
        """The joint torques (n,) of the pushes and the drag over one step. Objects are pushed meanwhile."""
        torque = np.zeros(self._n)
        if (drag := self.drag) is not None:
            link, point = drag.push.body, drag.push.point
            jacobian = self.links.jacobian(self._q, link, point)
            drag.pull(self.pose(link)[:3] @ (*point, 1.0), jacobian @ self._qd)
            torque += drag.push.force @ jacobian
        for push in self.pushes:
            force = push.force * min(push.seconds / dt, 1.0)
            push.seconds -= dt
            if self.scene is not None and push.body in self.scene.objects:
                client, at = self.scene.client, self.pose(push.body)[:3, 3].tolist()
                client.applyExternalForce(
                    *self.scene.parts[push.body], force.tolist(), at, client.WORLD_FRAME
                )
            else:
                torque += force @ self.links.jacobian(self._q, push.body, push.point)
        self.pushes = [push for push in self.pushes if push.seconds > 1e-12]
        return torque

    def _with_contacts(self, contacts: list[collisions.Contact], dt: float) -> tuple[Array, Array]:
        m = self._mechanism
        directions, rows = np.zeros((len(contacts), len(m.x))), np.zeros((5, len(contacts)))
        for row, contact in enumerate(contacts):
            directions[row, : self._n] = contact.gradient
            rows[:, row] = RIGID * escape_speed(contact.distance, dt), RIGID, 0.0, np.inf, 0.0
            if contact.distance < 1e-4:
                self.touched.add(contact.bodies)
        return np.vstack([m.directions, directions]), np.hstack([m.rows, rows])
