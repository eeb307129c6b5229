"""A straight line to the goal if that is quickest; else search, shortening, smoothing and timing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from armbridge_controllers.arrays import Array, Indices
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.planning.grid import MOST_JOINTS, Grid
from armbridge_controllers.planning.sampling import MOST_SAMPLES, sampled_path
from armbridge_controllers.planning.shortening import shortened, tightened
from armbridge_controllers.planning.smoothing import smoothed
from armbridge_controllers.planning.space import TOLERANCE, FreeSpace
from armbridge_controllers.planning.timing import MOST_LOAD, at_speed, stop_and_go, torques
from armbridge_controllers.planning.trajectory import Trajectory, braking, least_time, straight
from armbridge_controllers.trajectories.base import Limits
from armbridge_urdf.errors import InputError

Method = Literal["direct", "grid", "sampling"]

_NEAR_ENOUGH = 1.01  # times the least time that the limits allow
_DOOR_CELLS = 12
_MOST_TURNS = 4
_LONGEST = 1000.0  # rad or m
_SEARCHES = 3
_ROOM = 0.004  # m beyond the clearance, for a pose that a search starts from


class CannotTurnYet(InputError):
    """No move was found from a moving state. There may be one from later in the present move."""


@dataclass(frozen=True, eq=False)
class Plan:
    """`path` (N, n) is the shortened route that `method` found, and `move` what became of it."""

    move: Trajectory
    method: Method
    path: Array


@dataclass(frozen=True, eq=False)
class Planner:
    """`grid` is called only when a search needs one. The same question always gets the same answer."""

    model: Model
    limits: Limits
    space: FreeSpace
    grid: Callable[[], Grid]

    def plan(self, start: Array, goal: Array, speed: Array | None = None) -> Plan:
        """The move from `start`, at rest or at `speed`, to rest at `goal`; InputError if none is found."""
        if abs(goal - start)[index := np.argmax(abs(goal - start))] > _LONGEST:
            raise InputError(
                f"{self.model.joint_names[index]} would move by {abs(goal - start)[index]:.4g}, and one plan "
                f"covers at most {_LONGEST:g} rad or m; split the move"
            )
        if speed is not None and speed.any():
            return self._plan_in_motion(start, goal, speed)
        self.check(start, "the start")
        self.check(goal, "the goal")
        best, at_rest = None, np.zeros(len(start))
        near_enough = _NEAR_ENOUGH * least_time(start, goal, self.limits)
        for method, path in self._paths(start, goal):
            move = stop_and_go(self.model, self.limits, path)
            if not move or move.duration > near_enough:
                moves = filter(None, [smoothed(self.model, self.limits, self.space, path, at_rest), move])
                move = min(moves, key=lambda each: each.duration, default=None)
            if move and (not best or move.duration < best.move.duration):
                best = Plan(move, method, path)
            if best and best.move.duration <= 1.1 * near_enough:
                break
        if not best:
            raise InputError(
                "the route passes poses that the arm cannot hold within its torque limits; "
                "raise `effort` in the arm file, or lighten the payload"
            )
        return best

    def backing_out(self, q: Array) -> Trajectory:
        """The slow, short move that takes an arm out of the clearance, where a real one may be standing.

        It stays at `q` if that is free, or if there is no way out that brings no pair closer.
        """
        moved = None if self.space.is_free(q[None])[0] else self.space.escape(q, self.limits, _ROOM)
        if moved is not None:
            along = self.space.proximity.distances(np.linspace(q, moved, 50), self.space.clearances / 2)
            if (along >= along[0] - _ROOM / 4).all():
                return straight(q, moved, at_speed(self.limits, 0.5))
        return Trajectory.at_rest(q)

    def check(self, q: Array, name: str) -> None:
        """Raises InputError if the arm cannot be at `q`."""
        if close := self.space.tightest(q[None], -TOLERANCE / 2):
            pair, distance = close
            first, second = self.space.proximity.pairs[pair]
            gap = (
                f"are {1e3 * distance:.4g} mm apart"
                if distance > 0
                else f"overlap by {-1e3 * distance:.3g} mm"
            )
            raise InputError(
                f"{name} is in collision: {first} and {second} {gap}, and the clearance is "
                f"{1e3 * self.space.clearances[pair]:.4g} mm.\n"
                "Choose another pose, or change `clearance` or `ignore` under [scene]."
            )
        rigid, added = torques(self.model, q, np.zeros(len(q)), np.zeros(len(q)))
        needed = np.abs(rigid) + added
        if (weak := needed > MOST_LOAD * self.limits.effort).any():
            index = int(np.argmax(weak))
            joint = self.model.description.independent[index]
            raise InputError(
                f"holding {name} takes {needed[index]:.3g} {joint.effort_unit} at {joint.name}, whose "
                f"limit is {self.limits.effort[index]:.3g}; raise its `effort`, or choose another pose"
            )

    def _plan_in_motion(self, start: Array, goal: Array, speed: Array) -> Plan:
        self.check(goal, "the goal")
        if self.space.is_free(start[None])[0]:
            stop = np.clip(braking(start, speed, self.limits).q[-1], self.limits.lower, self.limits.upper)
            method, path = next(self._paths(stop if self.space.line_is_clear(start, stop) else start, goal))
            path = np.vstack([start, path[1:]])
            if move := smoothed(self.model, self.limits, self.space, path, speed):
                return Plan(move, method, path)
        raise CannotTurnYet("no clear move leads to the goal from this speed; plan from later in the move")

    def _paths(self, start: Array, goal: Array) -> Iterator[tuple[Method, Array]]:
        """Routes whose every line is clear: at least one, or else InputError."""
        if self.space.line_is_clear(start, goal):
            yield "direct", np.array([start, goal])
            return
        first, last = self._in_the_open(start), self._in_the_open(goal)
        if len(start) <= MOST_JOINTS and (path := self._grid_path(first, last)) is not None:
            yield "grid", self._with_ends(start, path, goal)
            return
        for seed in range(_SEARCHES):
            samples = MOST_SAMPLES // 20 if seed else MOST_SAMPLES
            if (path := sampled_path(self.space, self.limits, first, last, seed, samples)) is not None:
                path = shortened(self._with_ends(start, path, goal), self.space.line_is_clear)
                yield "sampling", tightened(path, self.space.line_is_clear, self.limits.velocity)
            elif not seed:
                line = np.linspace(start, goal, 200)
                close = self.space.tightest(line, _ROOM)
                bodies = " and ".join(self.space.proximity.pairs[close[0]]) if close else "two bodies"
                raise InputError(
                    f"no route to the goal was found: {bodies} meet on the direct line, and {samples} "
                    "samples showed no way round.\nMove the obstacle, or lower `clearance` under [scene]."
                )

    def _with_ends(self, start: Array, path: Array, goal: Array) -> Array:
        path = np.vstack([start, path, goal])
        return np.asarray(path[np.append(np.diff(path, axis=0).any(axis=1), True)])

    def _in_the_open(self, q: Array) -> Array:
        """A pose in sight of `q` that is not right against an obstacle, or failing that `q`."""
        moved = self.space.escape(q, self.limits, _ROOM)
        return moved if moved is not None and (moved is q or self.space.line_is_clear(q, moved)) else q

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
        first, last = self._door(grid, start), self._door(grid, goal)
        if first is None or last is None:
            return None
        if (cells := quickest_cells(grid, first, last, self.limits.velocity)) is None:
            return None
        path = np.vstack([start, grid.centre_of(cells), goal])
        # A joint that moves no body near another has a single cell, and goes straight to its goal.
        idle = ~self.space.proximity.levers.any(axis=0)
        path[:, idle] = np.linspace(start, goal, len(path))[:, idle]
        path = shortened(np.clip(path, self.limits.lower, self.limits.upper), grid.line_is_clear)
        # One turn of the grid stands for all, which a mimic joint with an odd ratio can make untrue.
        if len(endless) and not all(self.space.line_is_clear(*line) for line in pairwise(path)):
            return None
        return path

    def _door(self, grid: Grid, q: Array) -> Indices | None:
        """A near free cell whose centre is in sight of `q`."""
        own = grid.index_of(q)
        if grid.free[tuple(own)]:
            return own
        cells = np.argwhere(grid.free)
        order = np.argsort(((cells - own) ** 2).sum(axis=1), kind="stable")
        tried = cells[order[[i * i for i in range(_DOOR_CELLS) if i * i < len(order)]]]
        return next((cell for cell in tried if self.space.line_is_clear(q, grid.centre_of(cell))), None)
