"""PyBullet's stepper, given the rotor inertia, couplings, backlash and mimic joints that it lacks.

Each rotor is a mass on a slider, which a gear ties to its joint. Sliders stacked on each other add up, so a
rotor that follows several joints, or leads its joint within a gap, is tied to the top of such a stack.
PyBullet's solver passes a force slowly from a light body to a heavy one, so a joint is driven, braked and
stopped at its rotor or at its link, whichever is heavier.
"""

from functools import partial
from operator import itemgetter
from struct import Struct
from typing import Any

import numpy as np

from armbridge.sim.bullet import Robot
from armbridge.sim.links import Links
from armbridge.sim.mechanism import Mechanism
from armbridge.sim.scene import Scene
from armbridge.sim.stepping import (
    ADDED_MASS,
    HELD_BY,
    LYING,
    MOTOR_EFFORT,
    MOTOR_VELOCITY,
    PUSH,
    ROTOR,
    after_bullet,
    before_bullet,
)
from armbridge_controllers.arrays import Array
from armbridge_urdf.description import Description, Inertial, Joint, Link

SOLVER = {"numSolverIterations": 100, "solverResidualThreshold": 1e-12, "deterministicOverlappingPairs": 1}
_STACK_SHARE = 0.05  # of a rotor's inertia, that each slider under the top has: with less, the solver stalls
_LEAST_SHARE = 1e-9  # of its link's inertia, for a rotor that has none
_MENDING = 0.5  # PyBullet's share of a mimic joint's error to undo
_UNBOUNDED = 1e9
_SAME_STEP = 1e-9  # s
_SAID = itemgetter(0, 1, 3)  # of a joint's state: position, speed, and what its motor gave


class Rotors:
    """Steps `mechanism` in `scene`, from the state that it has now.

    PyBullet's coordinates are the arm's moving joints and then the sliders. For each joint, `_places` (4, n)
    has the one at which the joint is acted on, the one at which its drive is, the joint's own slider, and its
    rotor. `_from_rotors` (coordinates, n) spreads each drive's force, and `_from_x` gives their positions.
    `_sources` (2, size) has those that give the position, and the rate, of each of the mechanism's own.
    """

    def __init__(self, scene: Scene, mechanism: Mechanism, links: Links) -> None:
        self._scene, self._mechanism, self._client = scene, mechanism, scene.client
        n = self._n = mechanism.rotors.shape[0]
        mass = links.dynamics(mechanism.x[:n], mechanism.v[:n])[0]
        self._inertia = np.diag(mass) + mechanism.constants[ROTOR]
        self._client.setPhysicsEngineParameter(**SOLVER)
        self._build(1 / np.diag(np.linalg.inv(mass + 1e-6 * np.diag(self._inertia))))
        m, count = mechanism, len(self._parts)
        self._told, self._dt, self._weight = np.full((4, count), np.nan), 0.0, np.zeros(n)
        self._said, self._pack = np.zeros((count, 3)), Struct(f"{3 * count}d").pack_into
        load, self._carried, stops = np.zeros(n), np.zeros(n), np.zeros((2, len(m.x)))
        shared = (
            *(self._sources, self._places, m.constants, m.drives, m.directions, m.rows),
            *(m.x, m.v, load, self._carried, stops, self._told),
        )
        self._before = partial(
            before_bullet,
            *(*shared, self._from_rotors, self._inertia, self._weight, m.counterbalance),
            *(m.support, m.servos, m.setpoints),
        )
        self._after = partial(after_bullet, *shared, self._said, m.motor_torque, m.motor_impulse)
        self.place()
        # This compiles the kernels now, and not while a host waits for an answer.
        self._before(np.zeros(n), 1e-12)
        self._finish(1e-12)
        self.place()

    def place(self) -> None:
        """Puts PyBullet's joints where the mechanism has them."""
        self._carried[:] = 0.0
        positions, speeds = self._from_x @ self._mechanism.x + self._offset, self._from_x @ self._mechanism.v
        for part, position, speed in zip(self._parts, positions.tolist(), speeds.tolist(), strict=True):
            self._client.resetJointState(*part, position, speed)

    def step(self, external: Array, links: Links, dt: float, *, on_stand: bool) -> None:
        client, mechanism = self._client, self._mechanism
        if is_new := abs(dt - self._dt) > _SAME_STEP:
            self._dt = dt
            client.setTimeStep(dt)
        if on_stand and LYING in mechanism.support[HELD_BY].tolist():
            self._weight[:] = links.gravity(mechanism.x[: self._n]) - mechanism.counterbalance
        motors_changed, masses_changed = self._before(external, self._dt)
        if motors_changed or is_new:  # PyBullet keeps a motor's effort times the step
            speeds, efforts = self._told[MOTOR_VELOCITY].tolist(), self._told[MOTOR_EFFORT].tolist()
            for body, joints, span in self._bodies:
                client.setJointMotorControlArray(
                    body, joints, client.VELOCITY_CONTROL, targetVelocities=speeds[span], forces=efforts[span]
                )
        pushes = self._told[PUSH].tolist()
        for body, joints, span in self._bodies:
            client.setJointMotorControlArray(body, joints, client.TORQUE_CONTROL, forces=pushes[span])
        if masses_changed:
            for place, mass in self._masses.items():
                client.changeDynamics(*self._parts[place], mass=mass + self._told[ADDED_MASS, place])
        client.stepSimulation()
        self._finish(self._dt)

    def _finish(self, dt: float) -> None:
        (arm, joints, _), (rotors, sliders, _) = self._bodies
        read = self._client.getJointStates
        self._pack(self._said.data, 0, *sum(map(_SAID, read(arm, joints) + read(rotors, sliders)), ()))
        self._after(dt)

    def _build(self, link_inertia: Array) -> None:
        """`link_inertia` (n,) is what each joint turns with the others free."""
        m, n, robot = self._mechanism, self._n, self._scene.robot
        described, size = robot.description, len(m.x)
        unfold, offset = described.unfolding
        from_x = list(np.hstack([unfold, np.zeros((len(unfold), size - n))]))
        own = [described.moving.index(joint) for joint in described.independent]
        first, unit, under = len(from_x), np.eye(size), list[int | None]()
        self._masses: dict[int, float] = {}

        def slider(position: Array, mass: float, on: int | None = None) -> int:
            self._masses[len(from_x)] = mass
            from_x.append(position)
            under.append(on)
            return len(from_x) - 1

        sources, places, welds = [*own, *[0] * (size - n)], [], []
        gears = [
            (place, own[int(np.argmax(row != 0))], row.sum())
            for place, row in enumerate(unfold)
            if place not in own
        ]
        for i, terms in enumerate(m.rotors):
            inertia = max(m.constants[ROTOR, i], _LEAST_SHARE * link_inertia[i], 1e-12)
            others = [k for k in np.flatnonzero(terms).tolist() if k != i]
            bottom = top = rotor = slider(unit[i], inertia * (_STACK_SHARE if others else 1.0))
            gears.append((bottom, own[i], 1.0))
            half = inertia * (1 - _STACK_SHARE * len(others)) / 2
            for k in others:
                top = slider(terms[k] * unit[k], half if k == others[-1] else _STACK_SHARE * inertia, top)
                if k < n:
                    gears.append((top, own[k], terms[k]))
                else:
                    sources[k] = top
            if others:
                welds.append((top, rotor := slider(terms, half)))
            elif inertia > link_inertia[i]:
                sources[i] = rotor
            places.append((sources[i], rotor if others else sources[i], bottom, rotor))

        self._places, self._sources = (
            np.ascontiguousarray(np.array(places).T),
            np.array([own + sources[n:], sources]),
        )
        self._from_x, self._offset = np.array(from_x), np.append(offset, np.zeros(len(under)))
        self._from_rotors = np.zeros((len(from_x), n))
        for i, terms in enumerate(m.rotors):
            if m.constants[ROTOR, i] > link_inertia[i]:
                self._from_rotors[self._places[3, i], i] = 1.0
            else:
                self._from_rotors[sources, i] = terms
        sliders = Robot(self._client, _sliders(self._masses, under, [rotor for _, rotor in welds]))
        self._client.changeDynamics(sliders.body, -1, linearDamping=0.0, angularDamping=0.0)
        self._bodies: list[tuple[int, list[int], Any]] = [
            (robot.body, robot.joint_indices, slice(first)),
            (sliders.body, sliders.joint_indices[: len(under)], slice(first, None)),
        ]
        self._parts = [(body, joint) for body, joints, _ in self._bodies for joint in joints]
        self._tie(gears, [(top, (sliders.body, sliders.link_index[f"{rotor}z"])) for top, rotor in welds])

    def _tie(self, gears: list[tuple[int, int, float]], welds: list[tuple[int, tuple[int, int]]]) -> None:
        """A gear makes one coordinate a multiple of another, and a weld keeps two sliders together."""
        client, parts, axis, here = self._client, self._parts, (1, 0, 0), (0, 0, 0)
        for follower, leader, ratio in gears:
            gear = client.createConstraint(
                *parts[follower], *parts[leader], client.JOINT_GEAR, axis, here, here
            )
            # PyBullet mends a gear's drift only within one body. A slider's position is never read.
            mending = _MENDING if parts[follower][0] == parts[leader][0] else 0.0
            client.changeConstraint(
                gear,
                gearRatio=-ratio,
                relativePositionTarget=self._offset[follower],
                erp=mending,
                maxForce=_UNBOUNDED,
            )
        for one, other in welds:
            weld = client.createConstraint(*parts[one], *other, client.JOINT_POINT2POINT, axis, here, here)
            client.changeConstraint(weld, maxForce=_UNBOUNDED)


def _sliders(masses: dict[int, float], under: list[int | None], welded: list[int]) -> Description:
    """Level, so that they feel no gravity. Each rides on the one `under` it, or on the ground.

    A weld with no freedom sideways makes PyBullet's solver stop too soon, so the `welded` get two light
    sliders for that.
    """
    links = {str(place): Link(str(place), Inertial(mass)) for place, mass in masses.items()}
    joints = [
        Joint(name, "prismatic", "ground" if on is None else str(on), name)
        for name, on in zip(links, under, strict=True)
    ]
    for place in welded:
        for on, name, axis in ((f"{place}", f"{place}y", 1), (f"{place}y", f"{place}z", 2)):
            links[name] = Link(name, Inertial(1e-3 * masses[place]))
            joints.append(Joint(name, "prismatic", on, name, axis=np.eye(3)[axis]))
    return Description("rotors", "ground", {"ground": Link("ground"), **links}, tuple(joints))
