"""Which poses a motion may use."""

from collections.abc import Callable

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.dynamics.model import Model

IsFree = Callable[[Array], Mask]
"""Which of the poses (N, n) touch nothing."""

_TABLE_CLEARANCE = 0.05


def above_table(model: Model, start: Array) -> IsFree:
    """An arm whose joints and tool all start above the plane of its base is taken to stand on a table."""
    links = [model.tool, *(joint.child for joint in model.description.moving)]

    def heights(q: Array) -> Array:
        return np.stack([model.link_pose(q, link)[..., 2, 3] for link in links], axis=-1)

    first = heights(start)
    if first.min() < -1e-9:
        return lambda q: np.ones(len(q), dtype=bool)
    lowest = np.minimum(first / 2, _TABLE_CLEARANCE) - 1e-9
    return lambda q: np.asarray((heights(q) >= lowest).all(axis=1))
