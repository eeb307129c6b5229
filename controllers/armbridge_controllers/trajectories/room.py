"""Which poses a motion may use."""

from collections.abc import Callable

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.dynamics.model import Model
from armbridge_urdf.edit import mounting_of

IsFree = Callable[[Array], Mask]
"""Which of the poses (N, n) touch nothing."""

_TABLE_CLEARANCE = 0.05  # m; a link that starts closer than twice this keeps half of its height
_UPRIGHT = 0.99  # the cosine of the most tilt, 8 degrees, with which a base still stands on a table
_ROUNDING = 1e-9


def above_table(model: Model, start: Array) -> IsFree:
    """An arm whose joints and tool all start above the plane of its base is taken to stand on a table.

    The world's z = 0 is taken as a floor in the same way, as for an arm on a wall or a pedestal.
    """
    links = [model.tool, *(joint.child for joint in model.description.moving)]

    def heights(q: Array) -> Array:
        return np.stack([model.link_pose(q, link)[..., 2, 3] for link in links], axis=-1)

    first, base = heights(start), mounting_of(model.description)
    planes = (0.0, base[2, 3]) if base[2, 2] > _UPRIGHT else (0.0,)
    table = max((plane for plane in planes if first.min() >= plane - _ROUNDING), default=None)
    if table is None:
        return lambda q: np.ones(len(q), dtype=bool)
    lowest = table + np.minimum((first - table) / 2, _TABLE_CLEARANCE) - _ROUNDING
    return lambda q: np.asarray((heights(q) >= lowest).all(axis=1))
