"""Distances between an arm's links, and from them to its scene, measured by PyBullet."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.scene_section import FLOOR, SceneSection
from armbridge.sim.bullet import Client, Robot
from armbridge.sim.collision_pairs import Linkage, ignored_pairs, solid
from armbridge_controllers.arrays import Array, Indices
from armbridge_urdf.description import Description, Link, Shape
from armbridge_urdf.frames import pose

# PyBullet rounds every shape by this much: it adds it to a mesh, and takes it from the corners of the
# others. Those are grown to match, so that every distance is short by exactly twice this.
_SKIN = 0.001  # m
_LOOK_FURTHER = 0.1  # m
_FAR = 100.0  # m
_TOUCHING = 0.0005  # m
_NESTED = 0.01  # m
_SURVEY_POSES = 300
_FEW_POSES = 15
_MOST_POSES = _SURVEY_POSES - _FEW_POSES
_FLOOR_THICKNESS = 20.0  # m


@dataclass(frozen=True, eq=False)
class Contact:
    """Two bodies `distance` m apart, negative if they overlap, and its gradient (n,) in joint space."""

    bodies: tuple[str, str]
    distance: float
    gradient: Array


class Collider:
    """The `Proximity` of an arm, in a PyBullet client of its own. Meshes count as their convex hulls.

    `ignored` gives the reason for each pair that moves and is left out. `warnings` say what cannot be
    checked as the files mean it, and `unchecked` names the links that lack some or all of their shape.
    """

    def __init__(self, arm: Arm) -> None:
        self.scene = arm.file.scene or SceneSection()
        wanted_out = ignored_pairs(arm, self.scene)
        description, self.unchecked, self.warnings = solid(arm)
        self._client = Client()
        try:
            self._load(arm, description)
            self._choose_pairs(arm, wanted_out)
        except BaseException:
            self.close()
            raise

    def distances(self, q: Array, horizon: float | Array) -> Array:
        """(N, P) in m for poses (N, n). A pair that is further apart than `horizon` is given as that."""
        result = np.full((len(q), len(self.pairs)), horizon, dtype=np.float64)
        for row, here in zip(result, q, strict=True):
            # A pair is measured again only once it may have closed the gap that it was last seen with.
            least = self._seen - (self.levers * np.abs(here - self._seen_at)).sum(axis=1)
            stale = np.nonzero(~(least >= row))[0]
            if len(stale):
                self._robot.place(here)
                reaches = zip(stale.tolist(), (row[stale] + _LOOK_FURTHER).tolist(), strict=True)
                self._seen[stale], self._seen_at[stale] = [self._gap(*each) for each in reaches], here
                row[stale] = np.minimum(row[stale], self._seen[stale])
        return result

    def gradients(self, q: Array, pairs: Indices) -> Array:
        """(N, n): the gradient of the distance of pair `pairs[i]` at pose `q[i]`."""
        moving = self._robot.joint_indices
        points, frames = np.zeros((len(q), 2, 3)), np.zeros((len(q), len(moving), 7))
        for row, (here, pair) in enumerate(zip(q, pairs.tolist(), strict=True)):
            self._robot.place(here)
            if found := self._closest(pair, _LOOK_FURTHER) or self._closest(pair, _FAR):
                points[row] = found[5], found[7]
            states = self._client.getLinkStates(self._robot.body, moving, computeForwardKinematics=True)
            frames[row] = [state[4] + state[5] for state in states]
        return self._linkage.separation_rates(self._sides[pairs], frames, points[:, 0], points[:, 1])

    def contacts(self, q: Array, margin: float) -> list[Contact]:
        """The pairs that are less than `margin` m apart at pose `q` (n,)."""
        distances = self.distances(q[None], margin)[0]
        close = np.nonzero(distances < margin)[0]
        if not len(close):
            return []
        gradients = self.gradients(np.tile(q, (len(close), 1)), close)
        return [
            Contact(self.pairs[pair], float(distances[pair]), gradient)
            for pair, gradient in zip(close, gradients, strict=True)
        ]

    def close(self) -> None:
        self._client.close()

    def _gap(self, pair: int, reach: float) -> float:
        found = self._closest(pair, reach)
        return found[8] + 2 * _SKIN if found else reach

    def _closest(self, pair: int, reach: float) -> Any:
        """PyBullet's record of the closest points of a pair, or None if they are beyond `reach`."""
        first, first_link, second, second_link = self._handles[pair]
        found = self._client.getClosestPoints(first, second, reach, first_link, second_link)
        return found[0] if len(found) == 1 else min(found, key=lambda each: each[8], default=None)

    def _load(self, arm: Arm, description: Description) -> None:
        links = {
            name: replace(link, collisions=tuple(map(_grown, link.collisions)))
            for name, link in description.links.items()
        }
        robot = self._robot = Robot(self._client, replace(description, links=links), collisions=True)
        self.warnings += robot.notes
        robot.place(np.zeros(len(arm.joint_names)))
        spheres = {}
        self._bodies: dict[str, tuple[int, int]] = {}
        for name, index in robot.link_index.items():
            if self._client.getCollisionShapeData(robot.body, index):
                low, high = np.array(self._client.getAABB(robot.body, index))
                spheres[name] = ((low + high) / 2, float(np.linalg.norm(high - low)) / 2)
                self._bodies[name] = (robot.body, index)
            elif links[name].collisions and name not in self.unchecked:
                self.unchecked.append(name)
                self.warnings.append(f"{name} has no usable shape, so its collisions are NOT checked")
        self._linkage = Linkage(description, arm.limits, spheres)
        self.turning = self._linkage.turning
        shapes = {name: obstacle.shape for name, obstacle in self.scene.obstacles.items()}
        if self.scene.floor is not None:
            width = 2 * self._linkage.reach + 2
            centre = (0, 0, self.scene.floor - _FLOOR_THICKNESS / 2)
            shapes[FLOOR] = Shape("box", (width, width, _FLOOR_THICKNESS), pose(centre))
        for name, shape in shapes.items():
            alone = Description(name, "solid", {"solid": Link("solid", collisions=(_grown(shape),))}, ())
            obstacle = Robot(self._client, alone, collisions=True)
            self._bodies[name] = (obstacle.body, obstacle.link_index["solid"])

    def _choose_pairs(self, arm: Arm, wanted_out: set[frozenset[str]]) -> None:
        names, linkage = list(self._bodies), self._linkage
        self.ignored: dict[tuple[str, str], str] = {}
        candidates = []
        for position, first in enumerate(names):
            for second in names[position + 1 :]:
                if not linkage.sides(first, second).any():
                    continue
                if frozenset((first, second)) in wanted_out:
                    self.ignored[first, second] = "told to ignore"
                elif linkage.are_neighbours(first, second):
                    self.ignored[first, second] = "neighbours"
                else:
                    candidates.append((first, second))
        self._use(candidates)
        reduced = {}
        for pair, gaps in self._close_by_design(arm).items():
            bodies, touching = candidates[pair], gaps <= _TOUCHING
            within = (gaps < max(self.scene.clearance, _TOUCHING)).sum() >= _MOST_POSES
            if bodies[1] not in arm.description.links:
                # An obstacle that is always in the way is a mistake, which planning reports. A table is not.
                if within and np.ptp(gaps) < _SKIN and np.count_nonzero(self._sides[pair]) == 1:
                    self.ignored[bodies] = "always at the same distance"
            elif touching.sum() > _FEW_POSES and (gaps < _NESTED).sum() >= _MOST_POSES:
                self.ignored[bodies] = "nested in each other"
            elif within:
                reduced[bodies] = float(np.median(gaps[~touching])) / 2
                self.warnings.append(
                    f"{' and '.join(bodies)} are within the clearance in nearly every pose, "
                    f"so they are kept only {1e3 * reduced[bodies]:.2g} mm apart"
                )
        self._use([pair for pair in candidates if pair not in self.ignored])
        self.clearances = np.array([reduced.get(pair, self.scene.clearance) for pair in self.pairs])

    def _close_by_design(self, arm: Arm) -> dict[int, Array]:
        """The pairs that are close in nearly all of many poses, with those distances."""
        limits, close = arm.limits, max(self.scene.clearance, _NESTED)
        lower = np.where(np.isfinite(limits.lower), limits.lower, np.minimum(limits.upper, np.pi) - 2 * np.pi)
        upper = np.where(np.isfinite(limits.upper), limits.upper, lower + 2 * np.pi)
        seen: dict[int, list[float]] = {pair: [] for pair in range(len(self.pairs))}
        for count, q in enumerate(
            np.random.default_rng(0).uniform(lower, upper, (_SURVEY_POSES, len(lower)))
        ):
            self._robot.place(q)
            for pair, gaps in list(seen.items()):
                if (gap := self._gap(pair, close)) < close:
                    gaps.append(gap)
                elif count - len(gaps) >= _FEW_POSES:
                    del seen[pair]
        return {pair: np.array(gaps) for pair, gaps in seen.items()}

    def _use(self, pairs: list[tuple[str, str]]) -> None:
        linkage, count = self._linkage, len(pairs)
        self.pairs = tuple(pairs)
        self._handles = [(*self._bodies[first], *self._bodies[second]) for first, second in pairs]
        self._sides = np.array([linkage.sides(*pair) for pair in pairs]).reshape(count, linkage.moving)
        self.levers = np.array([linkage.levers(*pair) for pair in pairs]).reshape(count, len(self.turning))
        self._seen, self._seen_at = np.full(count, -np.inf), np.zeros_like(self.levers)


def _grown(shape: Shape) -> Shape:
    skins = {"box": (2, 2, 2), "cylinder": (1, 2), "capsule": (1, 0), "sphere": (1,), "mesh": (0, 0, 0)}
    size = tuple(value + _SKIN * count for value, count in zip(shape.size, skins[shape.kind], strict=True))
    return replace(shape, size=size)
