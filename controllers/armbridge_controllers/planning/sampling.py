"""RRT-Connect, for arms with too many joints for a grid and for gaps too narrow for its cells.

Distances are in seconds at full speed. The budget counts samples and not time, so a search repeats exactly.
"""

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.planning.space import FreeSpace
from armbridge_controllers.trajectories.base import Limits

MOST_SAMPLES = 10_000

_STEP = 0.35  # m that a body may move in one step of a tree
_WIDENING_SAMPLES = 200


class _Tree:
    def __init__(self, root: Array) -> None:
        self.poses = root[None].copy()
        self._parents = [0]

    def add(self, q: Array, parent: int) -> int:
        self.poses = np.vstack([self.poses, q])
        self._parents.append(parent)
        return len(self._parents) - 1

    def path_to(self, node: int) -> Array:
        nodes = [node]
        while nodes[-1]:
            nodes.append(self._parents[nodes[-1]])
        return self.poses[nodes[::-1]]


def sampled_path(
    space: FreeSpace, limits: Limits, start: Array, goal: Array, seed: int, samples: int = MOST_SAMPLES
) -> Array | None:
    """Poses (N, n) from `start` to `goal` joined by clear lines, or None if the budget ran out."""
    rng = np.random.default_rng(seed)
    levers = space.proximity.levers
    matters = np.max(levers, axis=0, initial=0.0) > 0

    def grow(tree: _Tree, target: Array, steps: int) -> tuple[int | None, bool]:
        """The last node added on the way to `target`, and whether it is there."""
        node = int((((tree.poses - target) * matters / limits.velocity) ** 2).sum(axis=1).argmin())
        added = None
        for _ in range(steps):
            here = tree.poses[node]
            travel = np.max(levers @ np.abs(target - here), initial=0.0)
            q = target if travel <= _STEP else here + (target - here) * (_STEP / travel)
            if not (space.is_free(q[None])[0] and space.line_is_clear(here, q)):
                break
            node = added = tree.add(q, node)
            if travel <= _STEP:
                return added, True
        return added, False

    trees = (_Tree(start), _Tree(goal))
    near_lower, near_upper = np.minimum(start, goal), np.maximum(start, goal)
    whole = np.where(np.isfinite(limits.upper - limits.lower), limits.upper - limits.lower, np.pi)
    for count in range(samples):
        # Sampling close to the ends first gives short detours, and no needless turn of a wrist.
        beyond = matters * np.minimum(whole, np.pi) * (0.15 + count / _WIDENING_SAMPLES)
        beyond = np.minimum(beyond, whole)
        target = rng.uniform(
            np.maximum(near_lower - beyond, np.minimum(limits.lower, near_lower)),
            np.minimum(near_upper + beyond, np.maximum(limits.upper, near_upper)),
        )
        one, other = trees[count % 2], trees[1 - count % 2]
        node, _ = grow(one, target, 3)
        if node is None:
            continue
        meeting, met = grow(other, one.poses[node], 1_000)
        if met and meeting is not None:
            path = np.vstack([one.path_to(node), other.path_to(meeting)[-2::-1]])
            return path[::-1] if count % 2 else path
    return None
