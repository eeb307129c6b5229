"""Which bodies can meet, and how the joints move one against another. A name that is no link is fixed."""

from dataclasses import replace

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.scene_section import FLOOR, SceneSection
from armbridge_controllers.arrays import Array
from armbridge_controllers.trajectories.base import Limits
from armbridge_urdf.description import Description
from armbridge_urdf.errors import InputError, refuse_unknown
from armbridge_urdf.frames import turn

_FRAME_MASS = 0.005  # kg up to which a link with no shape is taken for a mere frame
_LONGEST_SLIDE = 20.0  # m each way, for a prismatic joint with no limits


def ignored_pairs(arm: Arm, scene: SceneSection) -> set[frozenset[str]]:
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


def solid(arm: Arm) -> tuple[Description, list[str], list[str]]:
    """The description with the shapes to check, the links that lack some of theirs, and warnings."""
    links, drawn, missing, bare = {}, [], [], []
    for name, link in arm.description.links.items():
        shapes = link.collisions or link.visuals
        found = tuple(shape for shape in shapes if shape.kind != "mesh" or shape.path)
        links[name] = replace(link, collisions=found)
        if len(found) < len(shapes):
            missing.append(name)
        elif found and not link.collisions:
            drawn.append(name)
        elif not shapes and name in arm.source.links and arm.source.links[name].inertial.mass > _FRAME_MASS:
            bare.append(name)
    warnings = []
    if missing:
        warnings.append(
            f"collisions of {', '.join(missing)} are NOT checked, or only in part: meshes are missing. "
            "`armbridge check` lists the places tried"
        )
    if bare:
        warnings.append(f"collisions of {', '.join(bare)} are NOT checked: the URDF gives no shape")
    elif not missing and not any(link.collisions for link in links.values()):
        bare = list(arm.source.links)
        warnings.append("collisions are NOT checked: the URDF has no shapes")
    if drawn:
        warnings.append(f"{', '.join(drawn)}: no <collision> in the URDF, so the <visual> shape is used")
    return replace(arm.description, links=links), missing + bare, warnings


class Linkage:
    """`spheres` gives a world centre and a radius that enclose each solid link at q = 0.

    No body is ever further than `reach` m from the origin. `turning` is as in `Proximity`.
    """

    def __init__(
        self, description: Description, limits: Limits, spheres: dict[str, tuple[Array, float]]
    ) -> None:
        joints, self._links = description.moving, description.links
        self.moving = len(joints)
        self._matrix, offset = description.unfolding
        self._axes = np.array([joint.axis for joint in joints])
        self._slides = np.array([joint.kind == "prismatic" for joint in joints])
        self.turning: Array = ~self._slides @ np.abs(self._matrix)

        # The moving joints from the root to each link, and their world frames at q = 0.
        self._chains: dict[str, list[int]] = {description.root: []}
        frames = {description.root: np.eye(4)}
        for joint in description.joints:
            frame, chain = frames[joint.parent] @ joint.origin, self._chains[joint.parent]
            if joint.kind != "fixed":
                chain = [*chain, joints.index(joint)]
                if joint.kind == "prismatic":
                    frame[:3, 3] += frame[:3, :3] @ joint.axis * offset[chain[-1]]
                else:
                    frame[:3, :3] = frame[:3, :3] @ turn(joint.axis, offset[chain[-1]])
            frames[joint.child], self._chains[joint.child] = frame, chain

        # Where a joint undoes the turn of the one before it, all beyond moves as the second joint does.
        self._parallelograms: dict[tuple[int, int], float] = {}
        for outer, joint in enumerate(joints):
            for inner in self._chains[joint.parent][-1:]:
                first, second = frames[joints[inner].child], frames[joint.child]
                axis = first[:3, :3] @ self._axes[inner]
                net = np.outer(axis, self._matrix[inner])
                net += np.outer(second[:3, :3] @ self._axes[outer], self._matrix[outer])
                if np.abs(net).max() < 1e-12 and not self._slides[[inner, outer]].any():
                    length = np.linalg.norm(_cross(axis, second[:3, 3] - first[:3, 3]))
                    self._parallelograms[inner, outer] = float(length)

        ends = np.clip([limits.lower, limits.upper], -_LONGEST_SLIDE, _LONGEST_SLIDE) @ self._matrix.T
        self._levers: dict[str, Array] = {}
        self.reach = 0.0
        for name, (centre, radius) in spheres.items():
            levers = self._levers[name] = np.zeros(self.moving)
            # Each joint, from the link inwards, sweeps the sphere into a larger one.
            for index in reversed(self._chains[name]):
                frame = frames[joints[index].child]
                axis, origin = frame[:3, :3] @ self._axes[index], frame[:3, 3]
                if self._slides[index]:
                    levers[index] = 1.0
                    centre = centre + axis * ends[:, index].mean()
                    radius += np.ptp(ends[:, index]) / 2
                else:
                    on_axis = origin + axis * (axis @ (centre - origin))
                    levers[index] = radius = radius + float(np.linalg.norm(centre - on_axis))
                    centre = on_axis
            self.reach = max(self.reach, float(np.linalg.norm(centre)) + radius)

    def sides(self, first: str, second: str) -> Array:
        """Per moving joint: 1 if it carries only the first body, -1 if only the second, else 0."""
        sides = np.zeros(self.moving)
        sides[self._chains.get(first, [])] += 1
        sides[self._chains.get(second, [])] -= 1
        return sides

    def are_neighbours(self, first: str, second: str) -> bool:
        """Links with one joint between them, or parts of one mechanism, such as a gripper's fingers."""
        if first not in self._links or second not in self._links:
            return False
        between = self.sides(first, second) != 0
        motors = np.count_nonzero(self._matrix[between].any(axis=0))
        carried = bool(self._chains[first] and self._chains[second])
        return bool(between.sum() == 1 or (motors == 1 and carried))

    def levers(self, first: str, second: str) -> Array:
        """(n,): the most that one body's points move against the other, in m per unit of each joint."""
        sides = self.sides(first, second)
        each = self._levers.get(first, 0.0) * (sides > 0) + self._levers.get(second, 0.0) * (sides < 0)
        for (inner, outer), length in self._parallelograms.items():
            if sides[inner] and sides[inner] == sides[outer] and each[inner]:
                each[inner], each[outer] = length, 0.0
        return np.asarray(each @ np.abs(self._matrix))

    def separation_rates(self, sides: Array, frames: Array, points: Array, normals: Array) -> Array:
        """(N, n): how fast each joint parts two bodies along `normals` (N, 3) through `points` (N, 3).

        `frames` (N, moving, 7) holds the world position and quaternion (x, y, z, w) of each joint.
        """
        vector, scalar = frames[..., 3:6], frames[..., 6:]
        axes = self._axes + 2 * _cross(vector, _cross(vector, self._axes) + scalar * self._axes)
        swing = _cross(axes, points[:, None] - frames[..., :3])
        velocity = np.where(self._slides[:, None], axes, swing)
        return np.asarray((sides * (velocity * normals[:, None]).sum(axis=2)) @ self._matrix)


def _cross(a: Array, b: Array) -> Array:
    """Several times quicker than `np.cross` on small arrays, which counts in the simulator's every step."""
    ahead, behind = [1, 2, 0], [2, 0, 1]
    return a.take(ahead, -1) * b.take(behind, -1) - a.take(behind, -1) * b.take(ahead, -1)
