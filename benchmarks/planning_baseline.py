"""What a PyBullet user would do: OMPL's RRT-Connect with PyBullet's collision check, then toppra.

OMPL's settings are its defaults, and its simplifier runs once. Loading is not timed. PyBullet can check a
pose in two ways: by `getClosestPoints` for each pair of bodies, or by one pass of its own broad phase.
"""

import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import toppra
from ompl import base, geometric, util

from armbridge.config.arm import Arm
from armbridge.sim.bullet import Client
from armbridge_controllers.arrays import Array
from armbridge_urdf.clean import clean_urdf

_MOST_SECONDS = 3.0  # a search that is cut short counts as having taken this long


IsValid = Callable[[Any], bool]
Pairs = Iterable[Iterable[str]]


@dataclass(frozen=True)
class Outcome:
    """CPU seconds, and the poses (N, n) of the move at every 10 ms, of which there are none if it failed."""

    seconds: float
    poses: Array


def baseline(arm: Arm, ignored: Pairs, start: Array, goal: Array, *, broad_phase: bool) -> Outcome:
    """For a scene of boxes, with no clearance. Pairs that are `ignored` may touch."""
    with closing(Client()) as client:
        return _planned(arm, _checker(client, arm, ignored, broad_phase), start, goal)


def prepare() -> None:
    """Makes OMPL quiet and repeatable. Call it once, first."""
    util.setLogLevel(util.LOG_NONE)
    util.RNG.setSeed(1)


def _checker(client: Client, arm: Arm, ignored: Pairs, broad_phase: bool) -> IsValid:
    description, scene = arm.description, arm.file.scene
    with TemporaryDirectory() as folder:
        (path := Path(folder, "robot.urdf")).write_text(clean_urdf(description, collisions=True))
        robot = client.loadURDF(str(path), useFixedBase=True, flags=client.URDF_USE_SELF_COLLISION)
    numbered = {int(client.getJointInfo(robot, i)[1]): i for i in range(client.getNumJoints(robot))}
    children = [description.root, *(joint.child for joint in description.joints)]
    links = {name: numbered[number] for number, name in enumerate(children)}
    joints = [links[joint.child] for joint in description.moving]
    bodies = {name: (robot, index) for name, index in links.items()}
    for name, obstacle in scene.obstacles.items():
        shape = client.createCollisionShape(client.GEOM_BOX, halfExtents=np.divide(obstacle.box, 2).tolist())
        turn = client.getQuaternionFromEuler(obstacle.rpy)
        bodies[name] = (client.createMultiBody(0, shape, -1, obstacle.xyz, turn), -1)
    left_out = {frozenset(pair) for pair in ignored}
    for first, second in left_out:
        (one, one_link), (other, other_link) = bodies[first], bodies[second]
        client.setCollisionFilterPair(one, other, one_link, other_link, False)
    solid = [name for name, link in description.links.items() if link.collisions]
    own = [(links[a], links[b]) for a, b in combinations(solid, 2) if frozenset((a, b)) not in left_out]
    obstacles = [bodies[name][0] for name in scene.obstacles]

    def is_valid(state: Any) -> bool:
        client.resetJointStatesMultiDof(robot, joints, [[state[j]] for j in range(len(joints))])
        if broad_phase:
            client.performCollisionDetection()
            return all(contact[8] >= 0 for contact in client.getContactPoints(robot))
        return not (
            any(client.getClosestPoints(robot, obstacle, 0.0) for obstacle in obstacles)
            or any(client.getClosestPoints(robot, robot, 0.0, *pair) for pair in own)
        )

    return is_valid


def _planned(arm: Arm, is_valid: IsValid, start: Array, goal: Array) -> Outcome:
    limits, n = arm.limits, len(start)
    space, bounds = base.RealVectorStateSpace(n), base.RealVectorBounds(n)
    ends = space.allocState(), space.allocState()
    for j in range(n):
        bounds.setLow(j, limits.lower[j])
        bounds.setHigh(j, limits.upper[j])
        ends[0][j], ends[1][j] = start[j], goal[j]
    space.setBounds(bounds)
    setup = geometric.SimpleSetup(space)
    setup.setStateValidityChecker(is_valid)
    setup.setStartAndGoalStates(*ends)
    setup.setPlanner(geometric.RRTConnect(setup.getSpaceInformation()))

    began = time.process_time()
    setup.solve(_MOST_SECONDS)
    if not setup.haveExactSolutionPath():
        return Outcome(time.process_time() - began, np.empty((0, n)))
    setup.simplifySolution()
    path = np.array([[state[j] for j in range(n)] for state in setup.getSolutionPath().getStates()])
    steps = np.linalg.norm(np.diff(path, axis=0), axis=1)
    along, kept = np.append(0.0, steps.cumsum()), np.append(True, steps > 1e-9)
    constraints = [
        toppra.constraint.JointVelocityConstraint(limits.velocity),
        toppra.constraint.JointAccelerationConstraint(limits.acceleration),
    ]
    move = toppra.algorithm.TOPPRA(
        constraints, toppra.SplineInterpolator(along[kept], path[kept])
    ).compute_trajectory()
    seconds = time.process_time() - began
    return Outcome(seconds, move(np.arange(0.0, move.duration, 0.01)) if move else np.empty((0, n)))
