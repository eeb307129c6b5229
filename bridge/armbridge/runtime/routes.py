"""The ways that the supervisor's own slow moves take. In real time they are found while the loop ticks on."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from armbridge.config.arm import Arm
from armbridge.runtime.moves import SLOW
from armbridge.runtime.parking import ParkingPlanner
from armbridge_controllers.arrays import Array
from armbridge_controllers.trajectories.base import Motion
from armbridge_controllers.trajectories.glide import Glide

if TYPE_CHECKING:
    from armbridge.runtime.planning.router import Router


class SlowRoutes:
    """`router` is that of the arm's `[scene]`, if it has one."""

    def __init__(self, arm: Arm, *, real_time: bool) -> None:
        self._arm, self._real_time, self._resources = arm, real_time, ExitStack()
        self.router: Router | None = None
        if arm.file.scene is not None:
            from armbridge.runtime.planning import router

            self.router = self._resources.enter_context(closing(router.Router(arm)))

    def load(self, q: Array) -> None:
        """Loads now what parking and the collision check need, since that would stall a powered arm."""
        if self._real_time and self.router is not None:
            self.router.collision_ahead(q, np.zeros(len(q)))
        elif self._real_time:
            self._parking.route(q, q, SLOW)

    def approach(self, start: Array, goal: Array) -> Future[Motion]:
        if self.router is not None:
            return self._through_scene(self.router, start, goal, to_rest=False)
        return _done(Glide(start, goal, self._arm.limits, SLOW))

    def park(self, start: Array, goal: Array) -> Future[Motion]:
        if self.router is not None:
            return self._through_scene(self.router, start, goal, to_rest=True)
        if self._real_time:
            return self._worker.submit(self._parking.route, start, goal, SLOW)
        return _done(self._parking.route(start, goal, SLOW))

    def close(self) -> None:
        self._resources.close()

    @cached_property
    def _parking(self) -> ParkingPlanner:
        return ParkingPlanner(self._arm)

    @cached_property
    def _worker(self) -> ThreadPoolExecutor:
        return self._resources.enter_context(ThreadPoolExecutor(1))

    def _through_scene(self, router: "Router", start: Array, goal: Array, *, to_rest: bool) -> Future[Motion]:
        start, goal = np.clip([start, goal], self._arm.limits.lower, self._arm.limits.upper)
        return router.route(start, goal, speed=SLOW, to_rest=to_rest)


def _done(motion: Motion) -> Future[Motion]:
    route: Future[Motion] = Future()
    route.set_result(motion)
    return route
