"""The simulated arm's contacts. PyBullet measures them, so that they owe nothing to the planner's kernels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armbridge.config.arm import Arm
from armbridge.sim.bullet import Client, Robot
from armbridge.sim.collision_model import CollisionModel
from armbridge_controllers.arrays import Array
from armbridge_urdf.description import Description, Link, Shape

# PyBullet rounds every shape by this much: it adds it to a mesh, and takes it from the corners of the
# others. Those are grown to match, so that every distance is short by exactly twice this.
_SKIN = 0.001  # m
_LOOK_FURTHER = 0.1  # m


@dataclass(frozen=True, eq=False)
class Contact:
    """Two bodies `distance` m apart, negative if they overlap, and its gradient (n,) in joint space.

    `point` is on the first, and `normal` points towards it.
    """

    bodies: tuple[str, str]
    distance: float
    gradient: Array
    point: tuple[float, ...]
    normal: tuple[float, ...]


class Collider:
    """The `pairs` that the planner checks, but for links with no shape, in a PyBullet client of its own."""

    def __init__(self, arm: Arm) -> None:
        model = CollisionModel(arm)
        self._client = Client()
        try:
            self._bodies = self._load(model)
        except BaseException:
            self.close()
            raise
        space = model.space.only(
            np.array([self._bodies.keys() >= {*pair} for pair in model.space.pairs], bool)
        )
        self.pairs, self._levers = space.pairs, space.levers
        self._sides = [model.carriers[first] - model.carriers[second] for first, second in self.pairs]
        self._axes = np.array([joint.axis for joint in arm.description.moving])
        self._slides = np.array([[joint.kind == "prismatic"] for joint in arm.description.moving])
        self._seen, self._seen_at = np.full(len(self.pairs), -np.inf), np.zeros_like(self._levers)

    def contacts(self, q: Array, margin: float) -> list[Contact]:
        """The pairs that are less than `margin` m apart at pose `q` (n,)."""
        # A pair is measured again only once it may have closed the gap that it was last seen with.
        least = self._seen - (self._levers * np.abs(q - self._seen_at)).sum(axis=1)
        stale, contacts = np.flatnonzero(~(least >= margin)).tolist(), []
        if stale:
            self._robot.place(q)
        for pair in stale:
            (one, one_link), (other, other_link) = [self._bodies[name] for name in self.pairs[pair]]
            found = self._client.getClosestPoints(one, other, margin + _LOOK_FURTHER, one_link, other_link)
            closest = min(found, key=lambda each: each[8], default=None)
            distance = closest[8] + 2 * _SKIN if closest else margin + _LOOK_FURTHER
            self._seen[pair], self._seen_at[pair] = distance, q
            if closest and distance < margin:
                gradient = self._separation_rates(pair, closest[5], closest[7])
                contacts.append(Contact(self.pairs[pair], distance, gradient, closest[5], closest[7]))
        return contacts

    def close(self) -> None:
        self._client.close()

    def _separation_rates(self, pair: int, point: Any, normal: Any) -> Array:
        """(n,): how fast each joint parts a pair along `normal` through `point`, where the robot stands."""
        robot = self._robot
        states = self._client.getLinkStates(robot.body, robot.joint_indices, computeForwardKinematics=True)
        frames = np.array([state[4] + state[5] for state in states])
        vector, scalar = frames[:, 3:6], frames[:, 6:]
        axes = self._axes + 2 * _cross(vector, _cross(vector, self._axes) + scalar * self._axes)
        velocities = np.where(self._slides, axes, _cross(axes, point - frames[:, :3]))
        return np.asarray((self._sides[pair] * (velocities @ normal)) @ robot.description.unfolding[0])

    def _load(self, model: CollisionModel) -> dict[str, tuple[int, int]]:
        """PyBullet's body and link for each solid."""
        links = {
            name: replace(link, collisions=tuple(map(_grown, link.collisions)))
            for name, link in model.links.description.links.items()
        }
        robot = self._robot = Robot(
            self._client, replace(model.links.description, links=links), collisions=True
        )
        bodies = {
            name: (robot.body, index) for name, index in robot.link_index.items() if links[name].collisions
        }
        for name, shape in model.obstacles.items():
            alone = Description(name, "solid", {"solid": Link("solid", collisions=(_grown(shape),))}, ())
            obstacle = Robot(self._client, alone, collisions=True)
            bodies[name] = (obstacle.body, obstacle.link_index["solid"])
        return bodies


def _grown(shape: Shape) -> Shape:
    skins = {"box": (2, 2, 2), "cylinder": (1, 2), "capsule": (1, 0), "sphere": (1,), "mesh": (0, 0, 0)}
    size = tuple(value + _SKIN * count for value, count in zip(shape.size, skins[shape.kind], strict=True))
    return replace(shape, size=size)


def _cross(a: Array, b: Array) -> Array:
    """Several times quicker than `np.cross` on small arrays, which counts in the simulator's every step."""
    ahead, behind = [1, 2, 0], [2, 0, 1]
    return a.take(ahead, -1) * b.take(behind, -1) - a.take(behind, -1) * b.take(ahead, -1)
