"""An arm in its scene: which of its bodies can meet, and how far apart they are kept."""

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.scene_section import FLOOR, SceneSection
from armbridge.sim.collision_shapes import LinkShapes, obstacle_shapes
from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_controllers.kinematics.hand import hand_links
from armbridge_controllers.planning.linkage import Linkage
from armbridge_controllers.planning.shapes import Piece, Solid
from armbridge_controllers.planning.space import FreeSpace
from armbridge_controllers.trajectories.base import Limits
from armbridge_urdf.errors import InputError, refuse_unknown

_TOUCHING = 0.0005  # m
_NESTED = 0.01  # m
_STEADY = 0.001  # m by which a distance that stays the same may vary
_SURVEY_POSES = 300
_FEW_POSES = 15
_MOST_POSES = _SURVEY_POSES - _FEW_POSES
_WRIST_MOTORS = 2  # between a finger and a link that is part of the same hand or wrist, at most


class CollisionModel:
    """`space` measures the pairs that are checked, among the `links` and `obstacles`.

    `ignored` gives the reason for each pair that moves and is left out. `warnings` say what cannot be checked
    as the files mean it. `carriers` are as in `Linkage`, and `finger_joints` (n,) marks the gripper's joints.
    """

    def __init__(self, arm: Arm) -> None:
        self.scene = arm.file.scene or SceneSection()
        self.ignored: dict[tuple[str, str], str] = {}
        wanted_out = _ignored_pairs(arm, self.scene)
        self.links = LinkShapes(arm)
        self._reduced: dict[tuple[str, str], str] = {}
        balls = {name: (solid.pose[:3, 3], solid.bound) for name, solid in self.links.solids.items()}
        fixed = [*self.scene.obstacles, *[FLOOR] * (self.scene.floor is not None)]
        linkage = Linkage(arm.description, arm.limits, balls | dict.fromkeys(fixed, (np.zeros(3), 0.0)))
        self.obstacles = obstacle_shapes(self.scene, linkage.reach)
        solids = self.links.solids | {
            name: Solid([Piece.of(shape)]) for name, shape in self.obstacles.items()
        }

        self.carriers = dict(zip(solids, linkage.carriers, strict=True))
        self._palm, self._fingers = hand_links(arm.description)
        self.finger_joints = np.array([joint.child in self._fingers for joint in arm.description.independent])
        pairs = self._candidates(list(solids), linkage, wanted_out)
        space = FreeSpace.of(arm.model, solids, linkage, pairs, self.scene.clearance)
        poses = _random_poses(arm.limits)
        self._survey(space, poses, np.count_nonzero(linkage.sides(pairs), axis=1))
        self._fit_close_links(arm, space, poses, linkage.motors_between(pairs))
        self.warnings = [
            *self.links.warnings,
            *(text for pair, text in self._reduced.items() if pair not in self.ignored),
        ]
        self.space = space.only(np.array([pair not in self.ignored for pair in space.pairs], dtype=bool))

    def _candidates(self, names: list[str], linkage: Linkage, wanted_out: set[frozenset[str]]) -> Indices:
        """(P, 2): the pairs that move, less those that are left out whatever their distance."""
        links = len(self.links.solids)
        pairs = np.column_stack(np.triu_indices(links, 1, len(names)))
        joints, motors = np.count_nonzero(linkage.sides(pairs), axis=1), linkage.motors_between(pairs)
        carried, hand = linkage.carriers.sum(axis=1)[pairs].min(axis=1) > 0, self._palm | self._fingers
        kept: Mask = joints > 0
        for row in np.flatnonzero(kept).tolist():
            bodies = first, second = names[pairs[row, 0]], names[pairs[row, 1]]
            own = second not in self.obstacles
            if own and self.links.skeletal & {first, second}:
                kept[row] = False
            elif frozenset(bodies) in wanted_out:
                kept[row], self.ignored[bodies] = False, "told to ignore"
            elif own and (
                joints[row] == 1
                or (motors[row] == 1 and carried[row])
                or (motors[row] <= _WRIST_MOTORS and {first, second} <= hand)
            ):
                kept[row], self.ignored[bodies] = False, "neighbours"
        return pairs[kept]

    def _survey(self, space: FreeSpace, poses: Array, joints: Indices) -> None:
        """Leaves out, or keeps less far apart, the pairs that are close in nearly all of many poses."""
        clearance = self.scene.clearance
        close = max(clearance, _NESTED)
        suspects = np.flatnonzero((space.distances(poses[: _FEW_POSES + 1], close) < close).any(axis=0))
        distances = space.distances(poses, close, suspects[None])
        for pair, column in zip(suspects.tolist(), distances.T, strict=True):
            bodies, gaps = space.pairs[pair], column[column < close]
            within = (gaps < max(clearance, _TOUCHING)).sum() >= _MOST_POSES
            if bodies[1] in self.obstacles:
                # An obstacle that is always in the way is a mistake, which planning reports. A table is not.
                if (
                    within
                    and np.ptp(gaps) < _STEADY
                    and (joints[pair] == 1 or bodies[0] in self.links.skeletal)
                ):
                    self.ignored[bodies] = "always at the same distance"
            elif (gaps <= _TOUCHING).sum() > _FEW_POSES and (gaps < _NESTED).sum() >= _MOST_POSES:
                self.ignored[bodies] = "nested in each other"
            elif within:
                self._halve(space, pair, np.median(gaps[gaps > _TOUCHING]), "in nearly every pose")

    def _fit_close_links(self, arm: Arm, space: FreeSpace, poses: Array, motors: Indices) -> None:
        """Links with one between them, such as a wrist and a jaw, are often close by design."""
        pairs = [
            pair
            for pair in np.flatnonzero(motors <= _WRIST_MOTORS).tolist()
            if space.pairs[pair][1] not in self.obstacles and space.pairs[pair] not in self.ignored
        ]
        poses = np.vstack([arm.pose({}), arm.home, poses])
        distances = space.distances(poses, self.scene.clearance, np.array([pairs], dtype=np.int64))
        for pair, gaps in zip(pairs, distances.T, strict=True):
            finger = not self._fingers.isdisjoint(space.pairs[pair])
            # An arm file's home may be a pose in which the arm lies on itself, which is no design.
            resting = gaps[: 1 + finger].min()
            if finger and _TOUCHING < gaps.min() < space.clearances[pair]:
                self._halve(space, pair, gaps.min(), "in some poses and touch in none")
            elif _TOUCHING < resting < space.clearances[pair]:
                self._halve(space, pair, resting, "as they are built")
            elif finger and resting < min(_TOUCHING, space.clearances[pair]):
                self.ignored[space.pairs[pair]] = "touching as they are built"

    def _halve(self, space: FreeSpace, pair: int, gap: Array | float, when: str) -> None:
        space.clearances[pair] = gap / 2
        self._reduced[space.pairs[pair]] = (
            f"{' and '.join(space.pairs[pair])} are within the clearance {when}, "
            f"so they are kept only {1e3 * gap / 2:.2g} mm apart"
        )


def _random_poses(limits: Limits) -> Array:
    lower = np.where(np.isfinite(limits.lower), limits.lower, np.minimum(limits.upper, np.pi) - 2 * np.pi)
    upper = np.where(np.isfinite(limits.upper), limits.upper, lower + 2 * np.pi)
    return np.random.default_rng(0).uniform(lower, upper, (_SURVEY_POSES, len(lower)))


def _ignored_pairs(arm: Arm, scene: SceneSection) -> set[frozenset[str]]:
    """The pairs that the scene lists, once its names have been checked."""
    links = arm.description.links
    if name := next((name for name in scene.obstacles if name in (FLOOR, *links)), None):
        taken = "the floor" if name == FLOOR else "a link"
        raise InputError(f"{arm.label}: scene.obstacles.{name}: that is the name of {taken}; choose another")
    if scene.floor is not None and FLOOR in links:
        raise InputError(f"{arm.label}: scene.floor: the URDF has a link named {FLOOR}; use a box instead")
    known = [*links, *scene.obstacles, FLOOR]
    refuse_unknown(
        "link or obstacle",
        (name for pair in scene.ignore for name in pair),
        known,
        f"{arm.label}: scene.ignore",
    )
    return {frozenset(pair) for pair in scene.ignore}
