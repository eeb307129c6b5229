"""Routes round obstacles: poses joined by lines that are proved clear, with their corners still in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.planning.grid import MOST_JOINTS, Grid
from armbridge_controllers.planning.sampling import MOST_SAMPLES, sampled_path
from armbridge_controllers.planning.shortening import shortened, travel_times
from armbridge_controllers.planning.space import FreeSpace
from armbridge_controllers.planning.timing import MOST_LOAD, holding_loads
from armbridge_controllers.trajectories.base import Limits

Method = Literal["direct", "grid", "sampling", "straight"]

ROOM = 0.004  # m beyond the clearance, for a pose that a search starts from

_ENTRY_CELLS = 12
_MOST_TURNS = 4
_SEARCHES = 3
_LONG_DETOUR = 2.0  # times the direct line, past which a route waits to be compared with the others
_LATER_SAMPLES = 2_000  # for a search that only looks for a quicker way
_HOLDING_STEP = 0.02  # rad or m between the poses of a line whose torques are checked
_MOST_CHECKS = 2_000
_SEARCHED_LOAD = 0.97


@dataclass(eq=False)
class Routes:
    """Joints that are `frozen` (n,) make no detour. With `holding`, the motors can hold every pose.

    `met_heavy_poses` turns true once a clear route has been given up because they cannot.
    """

    model: Model
    limits: Limits
    space: FreeSpace
    grid: Callable[[], Grid]
    frozen: Mask
    holding: bool
    met_heavy_poses: bool = False

    def between(self, start: Array, goal: Array) -> Iterator[tuple[Method, Array]]:
        """A few routes (N, n), or none if the search fails."""
        if self._is_passable(start, goal):
            yield "direct", np.array([start, goal])
            return
        first, last = self._clear_of_obstacles(start), self._clear_of_obstacles(goal)
        if len(start) <= MOST_JOINTS and (path := self._grid_path(first, last)) is not None:
            path = _with_ends(start, path, goal)
            if not self.holding or self.can_hold(path):
                yield "grid", path
                return
        # Shapes are quicker to check than torques, and on most arms they are all that matters.
        most_torque, passable = None, self.space.line_is_clear
        if self.holding and self.met_heavy_poses:
            most_torque, passable = self._most_torque(first, last), self._is_passable
        found, seed, waiting, direct = 0, 0, [], self._seconds(np.array([start, goal]))
        while found < _SEARCHES:
            samples = _LATER_SAMPLES if found else MOST_SAMPLES // (10 if len(start) <= MOST_JOINTS else 1)
            path = sampled_path(
                self.space,
                self.limits,
                (first, last),
                self.frozen,
                seed=seed,
                samples=samples,
                most_torque=most_torque,
            )
            if path is None:
                break
            path = shortened(_with_ends(start, path, goal), passable)
            if self.holding and most_torque is None and not self.can_hold(path):
                most_torque, passable = self._most_torque(first, last), self._is_passable
                continue
            found, seed = found + 1, seed + 1
            waiting.append(path)
            if self._seconds(path) < _LONG_DETOUR * direct:
                yield "sampling", waiting.pop()
        for path in sorted(waiting, key=self._seconds):
            yield "sampling", path

    def _seconds(self, path: Array) -> float:
        return float(travel_times(path, self.limits.velocity).sum())

    def can_hold(self, path: Array) -> bool:
        """Whether the motors can hold the arm all along a path (N, n)."""
        along = np.append(0.0, np.abs(path[1:] - path[:-1]).max(axis=1).cumsum())
        steps = np.linspace(0.0, along[-1], min(2 + int(along[-1] / _HOLDING_STEP), _MOST_CHECKS))
        poses = np.column_stack([np.interp(steps, along, column) for column in path.T])
        heavy = bool(holding_loads(self.model, self.limits, poses).max() > MOST_LOAD)
        self.met_heavy_poses |= heavy
        return not heavy

    def _is_passable(self, start: Array, goal: Array) -> bool:
        clear = self.space.line_is_clear(start, goal)
        return clear and (not self.holding or self.can_hold(np.array([start, goal])))

    def _most_torque(self, *ends: Array) -> Array:
        """(n,): the gravity torques that leave a joint enough to creep against its friction."""
        drives, limit = self.model.drives, np.minimum(self.limits.effort, self.limits.stall_torque)
        scale = np.abs(drives.torque_scale)
        spare = (
            _SEARCHED_LOAD * limit - (drives.coulomb + drives.joint_coulomb) / scale - np.abs(drives.offset)
        )
        most = spare / (1 + np.abs(1 / scale - 1) + drives.load_friction / scale)
        return np.asarray(np.maximum(most, 1.001 * np.abs(self.model.gravity_torques(ends)).max(axis=0)))

    def _clear_of_obstacles(self, q: Array) -> Array:
        """A pose in sight of `q` that is not right against an obstacle, or failing that `q`."""
        moved = self.space.escape(q, self.limits, ROOM, self.frozen)
        return moved if moved is not None and (moved is q or self._is_passable(q, moved)) else q

    def _grid_path(self, start: Array, goal: Array) -> Array | None:
        from armbridge_controllers.planning.astar import quickest_cells

        endless = np.flatnonzero(~np.isfinite(self.limits.upper - self.limits.lower))
        kinds = [self.model.description.independent[axis].kind for axis in endless]
        if "prismatic" in kinds or (np.abs(goal - start)[endless] > 2 * np.pi * _MOST_TURNS).any():
            return None
        grid = self.grid()
        for axis in endless:
            low, high = sorted((start[axis], goal[axis]))
            grid = grid.repeated(int(axis), low - np.pi, high + np.pi)
        for axis in np.flatnonzero(self.frozen):
            grid = grid.through(int(axis), start)
        first, last = self._entry_cell(grid, start), self._entry_cell(grid, goal)
        if first is None or last is None:
            return None
        if (cells := quickest_cells(grid, first, last, self.limits.velocity)) is None:
            return None
        path = np.vstack([start, grid.centre_of(cells), goal])
        # A joint that moves no body near another has a single cell, and goes straight to its goal.
        idle = (self.space.longest_levers == 0) | self.frozen
        path[:, idle] = np.linspace(start, goal, len(path))[:, idle]
        path = shortened(np.clip(path, self.limits.lower, self.limits.upper), self.space.line_is_clear)
        # One turn of the grid stands for all, which a mimic joint with an odd ratio can make untrue.
        return path if all(self.space.line_is_clear(*line) for line in pairwise(path)) else None

    def _entry_cell(self, grid: Grid, q: Array) -> Indices | None:
        """A near free cell whose centre is in sight of `q`."""
        own = grid.index_of(q)
        if grid.free[tuple(own)]:
            return own
        cells = np.argwhere(grid.free)
        order = np.argsort(((cells - own) ** 2).sum(axis=1), kind="stable")
        tried = cells[order[[i * i for i in range(_ENTRY_CELLS) if i * i < len(order)]]]
        return next((cell for cell in tried if self.space.line_is_clear(q, grid.centre_of(cell))), None)


def _with_ends(start: Array, path: Array, goal: Array) -> Array:
    path = np.vstack([start, path, goal])
    return np.asarray(path[np.append(np.diff(path, axis=0).any(axis=1), True)])
