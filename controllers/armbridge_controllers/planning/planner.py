"""A straight line to the goal if that is quickest; else search, shortening, smoothing and timing."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.control.signals import Target
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.kinematics.inverse import InverseKinematics
from armbridge_controllers.planning.grid import Grid, build_grid
from armbridge_controllers.planning.kernels.proof import TOLERANCE
from armbridge_controllers.planning.routes import ROOM, Method, Routes
from armbridge_controllers.planning.shortening import travel_times
from armbridge_controllers.planning.smoothing import smoothed
from armbridge_controllers.planning.space import FreeSpace
from armbridge_controllers.planning.timing import (
    MOST_LOAD,
    at_speed,
    holding_loads,
    holds_anywhere,
    stop_and_go,
)
from armbridge_controllers.planning.trajectory import Trajectory, braking, least_time, straight
from armbridge_controllers.trajectories.base import Limits
from armbridge_urdf.errors import InputError

NEAR_ENOUGH = 1.01  # times the least time that the limits allow

_GOOD_ROUTE = 1.11  # times that time, past which another route is looked for
_WORTH_SMOOTHING = 1.15  # times the best move so far that another route may take, with its corners still in
_LONGEST = 1000.0  # rad or m


class CannotTurnYet(InputError):
    """No move was found from a moving state. There may be one from later in the present move."""


@dataclass(frozen=True, eq=False)
class Plan:
    """`path` (N, n) is the shortened route that `method` found, and `move` what became of it."""

    move: Trajectory
    method: Method
    path: Array
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class JointPlanner:
    """`grid` is called only when a search needs one. `fingers` (n,) marks the gripper's joints.

    The same question always gets the same answer.
    """

    model: Model
    limits: Limits
    space: FreeSpace
    grid: Callable[[], Grid]
    fingers: Mask

    def plan(self, start: Array, goal: Array, qd: Array | None = None, qdd: Array | None = None) -> Plan:
        """The move from `start`, at rest or in motion, to rest at `goal`; InputError if none is found."""
        if abs(goal - start)[index := np.argmax(abs(goal - start))] > _LONGEST:
            raise InputError(
                f"{self.model.joint_names[index]} would move by {abs(goal - start)[index]:.4g}, and one plan "
                f"covers at most {_LONGEST:g} rad or m; split the move"
            )
        planner, warnings = self.allowing_close_links(start, goal)
        if qd is not None and qd.any():
            leaving = Target(start, qd, 0 * qd if qdd is None or np.isinf(self.limits.jerk).all() else qdd)
            return planner._plan_in_motion(leaving, goal)
        planner.check(start, "the start")
        planner.check(goal, "the goal")
        plan = planner._plan_from_rest(start, goal)
        return replace(plan, warnings=(*warnings, *plan.warnings))

    def inverse_kinematics(self) -> InverseKinematics:
        model = self.model
        return InverseKinematics(
            model.description, model.table, model.tool, self.limits.lower, self.limits.upper
        )

    def allowing_close_links(self, start: Array, goal: Array) -> tuple["JointPlanner", list[str]]:
        """The planner for one move, and warnings. Links whose gap the move leaves alone may be close."""
        space, links = self.space, self.model.description.links
        gaps = space.distances(start[None], space.clearances)[0]
        close = (gaps > TOLERANCE) & (gaps < space.clearances - TOLERANCE / 2)
        if not close.any():
            return self, []
        close &= (space.levers @ np.abs(goal - start) < TOLERANCE) & [
            pair[1] in links for pair in space.pairs
        ]
        warnings = [
            f"{' and '.join(space.pairs[pair])} are only {1e3 * gaps[pair]:.3g} mm apart, "
            "at both ends of the move"
            for pair in np.flatnonzero(close)
        ]
        space = space.keeping(np.where(close, gaps / 2, space.clearances))
        return replace(
            self, space=space, grid=lambda: build_grid(space, self.limits)
        ) if warnings else self, warnings

    def backing_out(self, q: Array) -> Trajectory:
        """The slow, short move that takes an arm out of the clearance, where a real one may be standing.

        It stays at `q` if that is free, or if there is no way out that brings no pair closer.
        """
        for frozen in () if self.space.is_free(q[None])[0] else (self.fingers, np.zeros(len(q), dtype=bool)):
            if (moved := self.space.escape(q, self.limits, ROOM, frozen)) is not None:
                along = self.space.distances(np.linspace(q, moved, 50), self.space.clearances / 2)
                if (along >= along[0] - ROOM / 4).all():
                    return straight(q, moved, at_speed(self.limits, 0.5))
        return Trajectory.at_rest(q)

    def check(self, q: Array, name: str) -> None:
        """Raises InputError if the arm cannot be at `q`."""
        if close := self.space.tightest(q[None], -TOLERANCE / 2):
            pair, distance = close
            first, second = self.space.pairs[pair]
            gap = (
                f"are {1e3 * distance:.4g} mm apart"
                if distance > 0
                else f"overlap by {-1e3 * distance + 0.0:.3g} mm"
            )
            raise InputError(
                f"{name} is in collision: {first} and {second} {gap}, and the clearance is "
                f"{1e3 * self.space.clearances[pair]:.4g} mm.\n"
                "Choose another pose, or change `clearance` or `ignore` under [scene]."
            )
        if (shares := holding_loads(self.model, self.limits, q)).max() > MOST_LOAD:
            index = int(np.argmax(shares > MOST_LOAD))
            joint = self.model.description.independent[index]
            limit = np.minimum(self.limits.effort, self.limits.stall_torque)[index]
            key = "effort" if limit == self.limits.effort[index] else "stall_torque"
            raise InputError(
                f"holding {name} takes {shares[index] * limit:.3g} {joint.effort_unit} at {joint.name}, "
                f"whose limit is {limit:.3g}; raise its `{key}`, or choose another pose"
            )

    def _routes(self, start: Array, goal: Array) -> Routes:
        holding = not holds_anywhere(self.model, self.limits)
        # Fingers that opened for a detour would drop what they hold.
        return Routes(self.model, self.limits, self.space, self.grid, self.fingers & (start == goal), holding)

    def _plan_from_rest(self, start: Array, goal: Array) -> Plan:
        routes = self._routes(start, goal)
        if plan := self._quickest(routes, start, goal):
            return plan
        if routes.met_heavy_poses:
            if routes.holding and (plan := self._quickest(replace(routes, holding=False), start, goal)):
                return replace(
                    plan, warnings=("the move swings through poses that the motors cannot hold at rest",)
                )
            raise InputError(
                "no route to the goal was found but through poses that the arm cannot hold, or move on "
                "from, within its torque limits; raise `effort` in the arm file, or lighten the payload"
            )
        raise InputError(self._no_route(start, goal))

    def _no_route(self, start: Array, goal: Array) -> str:
        close = self.space.tightest(np.linspace(start, goal, 200), ROOM)
        bodies = " and ".join(self.space.pairs[close[0]]) if close else "two bodies"
        return (
            f"no route to the goal was found: {bodies} meet on the direct line, and the search gave up.\n"
            "There may still be one, through a narrow gap. Plan by way of a pose in that gap, or lower "
            "`clearance` under [scene]."
        )

    def _quickest(self, routes: Routes, start: Array, goal: Array) -> Plan | None:
        model, limits, at_rest = self.model, self.limits, Target.at_rest(start)
        best, least = None, float(least_time(start, goal, limits))
        for method, path in routes.between(start, goal):
            if best and travel_times(path, limits.velocity).sum() > _WORTH_SMOOTHING * best.move.duration:
                continue
            move = stop_and_go(model, limits, path) if method == "direct" else None
            if not move or move.duration > NEAR_ENOUGH * least:
                smooth = smoothed(
                    model, limits, self.space, path, at_rest, routes.frozen, holding=routes.holding
                )
                moves = filter(None, [smooth, move or (None if smooth else stop_and_go(model, limits, path))])
                move = min(moves, key=lambda each: each.duration, default=None)
            routes.met_heavy_poses |= not move
            if move and (not best or move.duration < best.move.duration):
                best = Plan(move, method, path)
            if best and best.move.duration <= _GOOD_ROUTE * least:
                break
        return best

    def _plan_in_motion(self, start: Target, goal: Array) -> Plan:
        self.check(goal, "the goal")
        if self.space.is_free(start.q[None])[0]:
            stop = np.clip(
                braking(start.q, start.qd, self.limits).q[-1], self.limits.lower, self.limits.upper
            )
            routes = self._routes(start.q, goal)
            found = next(
                routes.between(stop if self.space.line_is_clear(start.q, stop) else start.q, goal), None
            )
            if found is None and not routes.met_heavy_poses:
                raise InputError(self._no_route(start.q, goal))
            if found:
                path = np.vstack([start.q, found[1][1:]])
                if move := smoothed(
                    self.model, self.limits, self.space, path, start, routes.frozen, holding=routes.holding
                ):
                    return Plan(move, found[0], path)
        raise CannotTurnYet("no clear move leads to the goal from this speed; plan from later in the move")
