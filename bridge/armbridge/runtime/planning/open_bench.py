"""What is assumed of an arm with no `[scene]`: that it stands on a table, and must not hit itself."""

from contextlib import suppress

import numpy as np

from armbridge.config.arm import Arm
from armbridge.sim.collision_model import CollisionModel
from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.planning.space import FreeSpace
from armbridge_controllers.trajectories.room import IsFree, above_table
from armbridge_urdf.errors import InputError

SEEMING_OVERLAP = 0.003  # m: links that rest this far inside each other only seem to, as convex hulls do
TOUCH = 0.002  # m by which bodies that lie on each other may seem to close in


def gaps_to_keep(at_rest: Array, clearance: float | Array) -> Array:
    """The `clearance`, or less for bodies whose gap `at_rest` is already small."""
    return np.asarray(np.minimum(np.minimum(at_rest / 2, at_rest - TOUCH), clearance))


class OpenBench:
    def __init__(self, arm: Arm) -> None:
        self._arm, self._loaded = arm, False
        self._space: FreeSpace | None = None

    def load(self) -> None:
        """Reads the links' shapes, once. That stalls every thread, so do it before a real arm is enabled."""
        if not self._loaded:
            self._loaded = True
            with suppress(InputError):  # shapes that cannot be used never block a run
                self._space = CollisionModel(self._arm).space

    def room_about(self, start: Array) -> IsFree:
        """The poses above the table in which no two links come close that were apart at `start`."""
        self.load()
        is_above, space = above_table(self._arm.model, start), self._space
        if space is None:
            return is_above
        gaps = space.distances(start[None], 2 * space.clearances + TOUCH)[0]
        least = gaps_to_keep(gaps, space.clearances)
        least[gaps < -SEEMING_OVERLAP] = -np.inf

        def is_free(q: Array) -> Mask:
            free = is_above(q)
            free[free] = (space.distances(q[free], least) >= least).all(axis=1)
            return free

        return is_free

    def close(self) -> None:
        """Lets go of the shapes."""
        self._space, self._loaded = None, False
