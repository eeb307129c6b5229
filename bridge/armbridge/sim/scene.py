"""The arm's shapes, its obstacles and its objects, in a PyBullet client: what collides, and is seen."""

import tempfile
from dataclasses import dataclass, replace
from itertools import combinations, product
from pathlib import Path

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.objects import objects_of
from armbridge.config.scene_section import FLOOR
from armbridge.sim.bullet import Client, Robot
from armbridge.sim.collision_model import CollisionModel
from armbridge.sim.convex import convex_shapes
from armbridge_controllers.arrays import Array
from armbridge_controllers.kinematics.hand import hand_links
from armbridge_urdf.description import Description, Link, Shape
from armbridge_urdf.edit import with_point_mass
from armbridge_urdf.frames import pose

_PATCH = 0.002  # m: the lever of friction against twisting at a contact, which is never a mere point
_FLOOR_SIZE = (40.0, 40.0, 1.0)  # m
_FLOOR_COLOUR, _OBSTACLE_COLOUR = (0.88, 0.89, 0.91, 1.0), (0.72, 0.50, 0.42, 1.0)


@dataclass(frozen=True, eq=False)
class Contact:
    """Two `bodies`, by name, that press on each other around `position` (3,), in m.

    `force` (3,) is the one on the first, in N, with friction. Both are in the world's frame.
    """

    bodies: tuple[str, str]
    position: Array
    force: Array


class Scene:
    """`robot` is the arm and `objects` the free bodies. `parts` has PyBullet's body and link for every name.

    Objects meet everything. The arm meets itself and its obstacles only in the pairs that the planner checks,
    and only if the arm file has a `[scene]`.
    """

    def __init__(self, arm: Arm) -> None:
        self.client = Client()
        try:
            with tempfile.TemporaryDirectory(prefix="armbridge-") as folder:
                self._load(arm, Path(folder))
        except BaseException:
            self.close()
            raise

    def set_payload(self, mass: float) -> None:
        self.client.changeDynamics(*self._payload, mass=mass, localInertiaDiagonal=(0.0, 0.0, 0.0))

    def object_poses(self) -> dict[str, Array]:
        return {name: body.pose(name) for name, body in self.objects.items()}

    def show(self, q: Array, poses: dict[str, Array]) -> None:
        """Puts the arm and the objects where another simulation has them."""
        self.robot.place(q)
        for name, body in self.objects.items():
            body.move(poses[name])

    def contacts(self) -> list[Contact]:
        """Those of the last step, one for each pair, with a link of the arm first, or else an object."""
        names = {part: name for name, part in self.parts.items()}
        rank = {part: order for order, part in enumerate(names)}
        sums: dict[tuple[str, str], Array] = {}
        for point in self.client.getContactPoints():
            if (pressure := point[9]) <= 0:
                continue
            force = np.array([pressure, point[10], point[12]]) @ (point[7], point[11], point[13])
            parts = [(point[1], point[3]), (point[2], point[4])]
            if rank.get(parts[0], np.inf) > rank.get(parts[1], np.inf):
                parts, force = parts[::-1], -force
            first, second = (names.get(part, f"body {part[0]}") for part in parts)
            total = sums.setdefault((first, second), np.zeros(7))
            total += [*force, *(pressure * np.array(point[5])), pressure]
        return [Contact(bodies, total[3:6] / total[6], total[:3]) for bodies, total in sums.items()]

    def close(self) -> None:
        self.client.close()

    def _load(self, arm: Arm, folder: Path) -> None:
        client, payload = self.client, arm.file.payload
        bare = arm.changed(payload={"mass": 0.0})
        model = CollisionModel(bare)
        shaped = model.links.description
        hand = set().union(*hand_links(shaped))
        links = {
            name: _hollowed(link, folder) if name in hand else link for name, link in shaped.links.items()
        }
        carrier = payload.link or arm.model.tool
        described = with_point_mass(replace(shaped, links=links), carrier, payload.mass, payload.com)
        robot = self.robot = Robot(client, described, visuals=True, collisions=True, self_collisions=True)
        (added,) = described.links.keys() - links.keys()
        self._payload = robot.body, robot.link_index[added]
        self.parts = {name: (robot.body, robot.link_index[name]) for name in links}
        client.changeDynamics(robot.body, -1, linearDamping=0.0, angularDamping=0.0)

        self.objects: dict[str, Robot] = {}
        for name, free in objects_of(arm).items():
            body = self.objects[name] = self._add(_hollowed(free.link, folder), free=True)
            body.move(free.start)
            client.changeDynamics(
                body.body,
                -1,
                lateralFriction=free.friction,
                spinningFriction=free.friction * _PATCH,
                linearDamping=0,
                angularDamping=0,
                frictionAnchor=1,
            )
        fixed = {name: replace(shape, rgba=_OBSTACLE_COLOUR) for name, shape in model.obstacles.items()}
        if model.scene.floor is not None:
            centre = (0.0, 0.0, model.scene.floor - _FLOOR_SIZE[2] / 2)
            fixed[FLOOR] = Shape("box", _FLOOR_SIZE, pose(centre), rgba=_FLOOR_COLOUR)
        for name, shape in fixed.items():
            self._add(Link(name, visuals=(shape,), collisions=(shape,)), free=False)
        # PyBullet multiplies the two coefficients of a contact, so an object's own holds against these.
        for name in (*links, *fixed):
            client.changeDynamics(*self.parts[name], lateralFriction=1.0)

        meeting = {frozenset(pair) for pair in model.space.pairs} if arm.file.scene else set()
        solid = [name for name, link in links.items() if link.collisions]
        for pair in (*combinations(solid, 2), *product(solid, fixed)):
            if frozenset(pair) not in meeting:
                (one, one_link), (other, other_link) = (self.parts[name] for name in pair)
                client.setCollisionFilterPair(one, other, one_link, other_link, False)

    def _add(self, link: Link, *, free: bool) -> Robot:
        alone = Description(link.name, link.name, {link.name: link}, ())
        body = Robot(self.client, alone, visuals=True, collisions=True, free=free)
        self.parts[link.name] = body.body, body.link_index[link.name]
        return body


def _hollowed(link: Link, folder: Path) -> Link:
    pieces = tuple(piece for shape in link.collisions for piece in convex_shapes(shape, folder))
    return replace(link, collisions=pieces)
