"""A search by sampling, for arms with too many joints for a grid and for gaps too narrow for its cells.

The budget counts samples and not time, so a search repeats exactly.
"""

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.planning.kernels import search
from armbridge_controllers.planning.kernels.search import LONGEST_STEP, PARENT_NODE, REACH
from armbridge_controllers.planning.space import FreeSpace
from armbridge_controllers.trajectories.base import Limits

MOST_SAMPLES = 100_000

_MOST_NODES = 20_000  # in each tree
_BATCH = 64  # samples between which Python can answer Ctrl-C
_WIDENING_SAMPLES = 200
_LEAST_WEIGHT = 0.15  # so that a joint which moves little is still not spun for nothing


def sampled_path(
    space: FreeSpace,
    limits: Limits,
    ends: tuple[Array, Array],
    frozen: Mask,
    *,
    seed: int,
    samples: int,
    most_torque: Array | None = None,
) -> Array | None:
    """Poses (N, n) from one end to the other joined by clear lines, or None if the samples ran out.

    Joints that are `frozen` stay between their ends. No pose needs more than `most_torque` (n,) to hold.
    """
    rng, n = np.random.default_rng(seed), len(frozen)
    levers = space.longest_levers
    size = float(levers.max()) or 1.0
    weights = np.maximum(levers / size, _LEAST_WEIGHT)
    free = ~frozen & ((levers > 0) | (most_torque is not None))
    trees = np.empty((n + 3, 512)), np.empty((n + 3, 512))
    for tree, root in zip(trees, ends, strict=True):
        tree[:n, 0], tree[PARENT_NODE, 0], tree[REACH, 0] = root, -1, LONGEST_STEP
    counts, meeting = np.ones(2, dtype=np.int64), np.zeros(2, dtype=np.int64)
    low, high = np.minimum(*ends), np.maximum(*ends)
    whole = free * np.where(np.isfinite(limits.upper - limits.lower), limits.upper - limits.lower, np.pi)
    holding = most_torque is not None
    joints = np.array(
        [weights, free / weights**2, limits.lower, limits.upper, most_torque if holding else weights]
    )
    for first in range(0, samples, _BATCH):
        if 2 * counts.max() > trees[0].shape[1]:
            if counts.max() >= _MOST_NODES:
                break
            trees = np.hstack([trees[0], trees[0]]), np.hstack([trees[1], trees[1]])
        # Sampling close to the ends first gives short detours, and no needless turn of a wrist.
        widening = 0.15 + np.arange(first, first + _BATCH)[:, None] / _WIDENING_SAMPLES
        beyond = np.minimum(np.minimum(whole, np.pi) * widening, whole)
        lower = np.maximum(low - beyond, np.minimum(limits.lower, low))
        upper = np.minimum(high + beyond, np.maximum(limits.upper, high))
        targets = lower + (upper - lower) * rng.random((_BATCH, n))
        if not first and not seed:
            targets[0] = ends[1]
        if search.grow()(
            space.tables, space.clearances, joints, size, holding, targets, trees, counts, meeting
        ):
            out, back = (
                _branch(tree, node)[:, :n] for tree, node in zip(trees, meeting.tolist(), strict=True)
            )
            return np.vstack([out[::-1], back[1:]])
    return None


def _branch(tree: Array, node: int) -> Array:
    """From a node to the root."""
    nodes = [node]
    while nodes[-1]:
        nodes.append(int(tree[PARENT_NODE, nodes[-1]]))
    return tree[:, nodes].T
