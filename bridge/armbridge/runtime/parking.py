"""The way to the park pose for an arm with no `[scene]`: clear of the arm itself, and of its table.

Nothing is known of the surroundings but that both ends of the way are poses that the arm can take. So no two
bodies may come much closer than they are at either end, and the table is the plane of the base, if the arm
rests above it.
"""

from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.scene_section import FLOOR
from armbridge.runtime.planning.open_bench import SEEMING_OVERLAP, TOUCH, gaps_to_keep
from armbridge.sim.collision_model import CollisionModel
from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.control.signals import Target
from armbridge_controllers.planning.space import FreeSpace
from armbridge_controllers.trajectories.base import Motion
from armbridge_controllers.trajectories.glide import Glide
from armbridge_controllers.trajectories.room import IsFree
from armbridge_urdf.errors import ArmbridgeError, InputError
from armbridge_urdf.frames import pose

# Lengths are in m.
_JOINT_CLEARANCE = 0.03  # of a joint or the tool from the table, for links that have no shape
_BELOW_TABLE = 0.03  # an arm that rests this far under the plane of its base has no table there
_STEP = {"rad": 0.03, "m": 0.006}  # between the poses that are checked
_MOST_VIA_POSES = 400


@dataclass(frozen=True)
class _Glides:
    legs: list[Glide]

    @property
    def duration(self) -> float:
        return sum(leg.duration for leg in self.legs)

    def sample(self, t: float) -> Target:
        for leg in self.legs[:-1]:
            if t < leg.duration:
                return leg.sample(t)
            t -= leg.duration
        return self.legs[-1].sample(t)


class ParkingPlanner:
    """Making one reads the links' shapes, which may take a second. Use it on one thread at a time."""

    def __init__(self, arm: Arm) -> None:
        self._arm, mounting = arm, arm.file.mounting
        self._base = pose(mounting.xyz, mounting.rpy)
        self._links = [arm.model.tool, *(joint.child for joint in arm.description.moving)]
        self._step = np.array([_STEP[joint.unit] for joint in arm.description.independent])
        self._space: FreeSpace | None = None
        is_level = np.isclose(self._base[2, 2], 1.0)
        with suppress(InputError):  # shapes that cannot be used leave the joints' places to go by
            self._space = CollisionModel(
                arm.changed(scene={"floor": mounting.xyz[2]}) if is_level else arm
            ).space

    def route(self, start: Array, goal: Array, speed: float) -> Motion:
        """Glides from rest to rest, by way of other poses if the straight one is not clear.

        Raises ArmbridgeError if no way is found.
        """
        # An arm that seems to start inside itself or the table shows that these are not as they are drawn.
        corners = self._search(start, goal, self._free_between(start, goal, trusted=[1]))
        corners = corners or self._search(start, goal, self._free_between(start, goal, trusted=[0, 1]))
        if not corners:
            raise ArmbridgeError("no way to the park pose was found that is clear of the arm and its table.")
        return _Glides([Glide(first, last, self._arm.limits, speed) for first, last in pairwise(corners)])

    def _search(self, start: Array, goal: Array, is_free: IsFree) -> list[Array]:
        """A tree of straight lines grows from each end, until one pose joins them. Empty if none does."""

        def is_clear(first: Array, last: Array) -> bool:
            poses = np.linspace(first, last, 2 + int(np.max(np.abs(last - first) / self._step)))
            return all(is_free(poses[offset::4]).all() for offset in (2, 0, 1, 3) if offset < len(poses))

        def nearest(tree: list[list[Array]], via: Array) -> list[Array] | None:
            """The way from the tree's root to `via`: straight from the root, or on from its nearest pose."""
            near = min(tree, key=lambda way: float(np.abs((way[-1] - via) / self._step).sum()))
            ways = [tree[0]] if near is tree[0] else [tree[0], near]
            return next(([*way, via] for way in ways if is_clear(way[-1], via)), None)

        if is_clear(start, goal):
            return [start, goal]
        trees = [[start]], [[goal]]
        for via in self._via_poses(start, goal):
            if is_free(via[None])[0]:
                out, back = ways = [nearest(tree, via) for tree in trees]
                if out and back:
                    return [*out, *back[-2::-1]]
                for tree, way in zip(trees, ways, strict=True):
                    tree += [way] if way else []
        return []

    def _via_poses(self, start: Array, goal: Array) -> Array:
        """The least detours first: some joints ahead of the others, and then ever wider swings."""
        limits, random, n = self._arm.limits, np.random.default_rng(0), len(start)
        one = np.eye(n, dtype=bool)
        staged = np.where(np.vstack([one, ~one, np.tri(n, dtype=bool), ~np.tri(n, dtype=bool)]), goal, start)
        shares = random.uniform(size=(_MOST_VIA_POSES, n))
        reach = np.linspace(10, 100, _MOST_VIA_POSES)[:, None] * self._step
        swung = start + shares * (goal - start) + reach * random.uniform(-1, 1, shares.shape)
        return np.vstack([staged, np.clip(swung, limits.lower, limits.upper)])

    def _free_between(self, start: Array, goal: Array, trusted: list[int]) -> IsFree:
        """Bodies that overlap at a `trusted` end, 0 for the start and 1 for the goal, are left out."""
        ends, space = np.array([start, goal]), self._space
        heights = self._heights(ends)
        has_table = heights[trusted].min() > -_BELOW_TABLE
        lowest = gaps_to_keep(heights.min(axis=0), _JOINT_CLEARANCE) if has_table else -np.inf
        least = np.empty(0)
        if space is not None:
            gaps = space.distances(ends, 2 * space.clearances + TOUCH)
            least = gaps_to_keep(gaps.min(axis=0), space.clearances)
            on_table = np.array([FLOOR in pair for pair in space.pairs], dtype=bool)
            least[np.where(on_table, not has_table, gaps[trusted].min(axis=0) < -SEEMING_OVERLAP)] = -np.inf

        def is_free(q: Array) -> Mask:
            free = np.asarray((self._heights(q) >= lowest).all(axis=1))
            if space is not None and len(least):
                free[free] = (space.distances(q[free], least) >= least).all(axis=1)
            return free

        return is_free

    def _heights(self, q: Array) -> Array:
        """(N, links): how far the tool and each joint are above the plane of the base."""
        places = np.stack([self._arm.model.link_pose(q, link)[:, :3, 3] for link in self._links], axis=1)
        return np.asarray((places - self._base[:3, 3]) @ self._base[:3, 2])
