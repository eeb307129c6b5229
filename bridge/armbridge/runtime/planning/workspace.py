"""An arm in its scene, ready to be planned for in this process."""

from typing import Self

from armbridge.config.arm import Arm
from armbridge.runtime.planning.grid_cache import cached_grid
from armbridge.sim.collisions import Collider
from armbridge_controllers.planning.grid import Grid
from armbridge_controllers.planning.planner import Planner
from armbridge_controllers.planning.space import FreeSpace
from armbridge_controllers.planning.timing import at_speed
from armbridge_controllers.progress import Progress, unreported


class Workspace:
    """`progress` is called while a grid is built, which happens when a search first needs it."""

    def __init__(self, arm: Arm, progress: Progress = unreported) -> None:
        self.arm, self.collider = arm, Collider(arm)
        self.space = FreeSpace(self.collider)
        self._progress = progress
        self._grid: Grid | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.collider.close()

    def grid(self) -> Grid:
        self._grid = self._grid or cached_grid(self.arm, self.space, self._progress)
        return self._grid

    def planner(self, speed: float = 1.0) -> Planner:
        """At a `speed` below 1, moves take that much longer than the limits allow."""
        return Planner(self.arm.model, at_speed(self.arm.limits, speed), self.space, self.grid)
