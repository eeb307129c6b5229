"""How the joints move one body against another."""

import numpy as np

from armbridge_controllers.arrays import Array, Indices
from armbridge_controllers.trajectories.base import Limits
from armbridge_urdf.description import Description
from armbridge_urdf.frames import turn

_LONGEST_SLIDE = 20.0  # m each way, for a prismatic joint with no limits


class Linkage:
    """`balls` gives a centre, in its link's frame, and a radius that enclose each of S solids.

    A name that is no link is fixed in the world. Pairs are given as (P, 2) places in `balls`. No link is ever
    further than `reach` m from the origin. `turning` (n,) is the most that any body turns against another,
    in rad per unit of a joint. `carriers` (S, moving) is 1 where a moving joint carries a solid.
    """

    def __init__(
        self, description: Description, limits: Limits, balls: dict[str, tuple[Array, float]]
    ) -> None:
        joints = description.moving
        self._matrix, offset = description.unfolding
        slides = np.array([joint.kind == "prismatic" for joint in joints])
        self.turning: Array = ~slides @ np.abs(self._matrix)

        # The moving joints from the root to each link, and their world frames at q = 0.
        chains: dict[str, list[int]] = {description.root: []}
        frames = {description.root: np.eye(4)}
        for joint in description.joints:
            frame, chain = frames[joint.parent] @ joint.origin, chains[joint.parent]
            if joint.kind != "fixed":
                chain = [*chain, joints.index(joint)]
                if joint.kind == "prismatic":
                    frame[:3, 3] += frame[:3, :3] @ joint.axis * offset[chain[-1]]
                elif offset[chain[-1]]:
                    frame[:3, :3] = frame[:3, :3] @ turn(joint.axis, offset[chain[-1]])
            frames[joint.child], chains[joint.child] = frame, chain
        axes = np.array([frames[joint.child][:3, :3] @ joint.axis for joint in joints])
        origins = np.array([frames[joint.child][:3, 3] for joint in joints])

        # Where a joint undoes the turn of the one before it, all beyond moves as the second joint does.
        self._parallelograms: dict[tuple[int, int], float] = {}
        for outer, joint in enumerate(joints):
            for inner in chains[joint.parent][-1:]:
                both = [inner, outer]
                if np.abs(axes[both].T @ self._matrix[both]).max() < 1e-12 and not slides[both].any():
                    length = np.linalg.norm(np.cross(axes[inner], origins[outer] - origins[inner]))
                    self._parallelograms[inner, outer] = float(length)

        self.carriers = np.zeros((len(balls), len(joints)))
        centres, radii = np.zeros((len(balls), 3)), np.zeros(len(balls))
        for row, (name, (centre, radius)) in enumerate(balls.items()):
            if name in frames:
                self.carriers[row, chains[name]] = 1.0
                centres[row], radii[row] = frames[name][:3, :3] @ centre + frames[name][:3, 3], radius
        ends = np.clip([limits.lower, limits.upper], -_LONGEST_SLIDE, _LONGEST_SLIDE) @ self._matrix.T
        self._levers = self.carriers.copy()
        # Each joint, from the tips inwards, sweeps the balls that it carries into larger ones.
        for index in reversed(range(len(joints))):
            rows, axis, origin = self.carriers[:, index] > 0, axes[index], origins[index]
            if slides[index]:
                centres[rows] += axis * ends[:, index].mean()
                radii[rows] += np.ptp(ends[:, index]) / 2
            else:
                on_axis = origin + np.outer((centres[rows] - origin) @ axis, axis)
                radii[rows] += np.linalg.norm(centres[rows] - on_axis, axis=1)
                self._levers[rows, index], centres[rows] = radii[rows], on_axis
        self.reach = float(np.max(np.linalg.norm(centres, axis=1) + radii, initial=0.0))

    def sides(self, pairs: Indices) -> Array:
        """(P, moving): 1 where a joint carries only the first solid, -1 where only the second, else 0."""
        return np.asarray(self.carriers[pairs[:, 0]] - self.carriers[pairs[:, 1]])

    def motors_between(self, pairs: Indices) -> Indices:
        """(P,): how many independent joints move one solid against the other."""
        return np.asarray(np.count_nonzero(np.abs(self.sides(pairs)) @ np.abs(self._matrix), axis=1))

    def levers(self, pairs: Indices) -> Array:
        """(P, n): the most that one solid's points move against the other, in m per unit of each joint."""
        sides = self.sides(pairs)
        each = self._levers[pairs[:, 0]] * (sides > 0) + self._levers[pairs[:, 1]] * (sides < 0)
        for (inner, outer), length in self._parallelograms.items():
            rows = (sides[:, inner] != 0) & (sides[:, inner] == sides[:, outer])
            each[rows, inner], each[rows, outer] = length, 0.0
        return np.asarray(each @ np.abs(self._matrix))
