"""What the bridge asks about an arm's scene: routes through it, and whether to brake."""

import logging
from concurrent.futures import Future
from typing import cast

import numpy as np

from armbridge.config.arm import Arm
from armbridge.runtime.planning.process import PlanningProcess
from armbridge.sim.collision_model import CollisionModel
from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.control.signals import Target
from armbridge_controllers.planning.monitor import CollisionMonitor
from armbridge_controllers.trajectories.base import Motion

_REACTION_TICKS = 2
_LEAST_REACTION = 0.01  # s for a drive's torque to turn round
_CHECK_PERIOD = 0.005  # s
_MOST_CHECKS = 100_000


class Router:
    """Routes are planned in another process. The checks run in this one."""

    def __init__(self, arm: Arm) -> None:
        collisions = CollisionModel(arm)
        for warning in collisions.warnings:
            logging.getLogger("armbridge").warning("%s", warning)
        self.space = collisions.space
        reaction = _LEAST_REACTION + _REACTION_TICKS / arm.rate + arm.file.delay
        fingers = collisions.finger_joints | [joint.gripper for joint in arm.joints]
        self._monitor = CollisionMonitor(self.space, arm.limits, reaction, fingers, arm.rate)
        self._process = PlanningProcess(arm)

    def route(self, start: Array, goal: Array, *, speed: float, to_rest: bool = False) -> Future[Motion]:
        """From rest to rest; `speed` 1 is as quick as the limits allow. A refusal is an InputError.

        A start inside the clearance is backed out of. With `to_rest`, as for parking, the goal may be
        inside it too, such as a pose in which the arm lies on the table.
        """
        return cast(Future[Motion], self._process.submit("route", start, goal, speed, to_rest))

    def is_free(self, q: Array) -> Mask:
        """(N,): which poses (N, n) keep the clearance."""
        return self.space.is_free(q)

    def keeps_clear(self, motion: Motion) -> bool:
        """Whether a motion from elsewhere, such as a file, keeps the clearance at every 5 ms."""
        if not motion.duration < _MOST_CHECKS * _CHECK_PERIOD:
            return False
        times = np.linspace(0.0, motion.duration, 2 + int(motion.duration / _CHECK_PERIOD))
        return bool(self.is_free(np.array([motion.sample(t).q for t in times])).all())

    def collision_ahead(
        self, q: Array, qd: Array, clear_target: Target | None = None
    ) -> tuple[str, str] | None:
        """The bodies that will meet unless braking starts now.

        `clear_target` is the tick's target, if its motion is a route, a Navigator or one that keeps clear.
        """
        return self._monitor.collision_ahead(q, qd, clear_target)

    def close(self) -> None:
        self._process.close()
