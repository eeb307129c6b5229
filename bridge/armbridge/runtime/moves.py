"""The moves that the bridge makes for itself, under its own controller and round known obstacles."""

from math import inf
from typing import TYPE_CHECKING

import numpy as np

from armbridge.logs.ticks import QD, Phase, Q
from armbridge.runtime.loop import Loop
from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.control.gains import joint_gains
from armbridge_controllers.control.laws import Holding
from armbridge_controllers.trajectories.base import Motion
from armbridge_controllers.trajectories.glide import Brake, Glide, Hold

if TYPE_CHECKING:
    from collections.abc import Callable

    from armbridge.runtime.planning.router import Router

_SLOW = 0.25
_LONGEST_SETTLING = 1.5
_THERE = {"rad": 0.01, "m": 0.002}


class Mover:
    """Holds, brakes and glides. With `stopping`, only blindness or a blocked joint trips the guard.

    `lost` marks joints that no longer answer or drive; they are not waited for.
    """

    def __init__(self, loop: Loop, router: "Router | None") -> None:
        self._loop, self._router = loop, router
        arm = loop.arm
        self.gains = joint_gains(arm.model, loop.dt, loop.max_kd)
        # A position-only servo carries its own load, and an I term would only hunt against its friction.
        ki = np.where(loop.backend.modes.position_only, 0.0, self.gains.ki)
        self._holding = Holding(arm.model, kp=self.gains.kp, ki=ki, kd=self.gains.kd)
        self._holding.reset(loop.state())
        self.lost: Mask = np.zeros(arm.model.n, dtype=bool)
        self._there: Array = np.array([_THERE[joint.unit] for joint in arm.description.independent])

    def hold(self, until: "Callable[[], bool]") -> None:
        self._follow(Hold(self._loop.anchor), inf, False, until)

    def brake(self) -> None:
        """Brings a moving arm to rest where it is."""
        loop = self._loop
        brake = Brake(loop.reading[Q], loop.reading[QD], loop.arm.limits)
        self._follow(brake, brake.duration, True, tracking=False)
        pose = brake.sample(brake.duration).q
        self._follow(Hold(pose), 0.1, True, tracking=False)
        self._follow(Hold(pose), _LONGEST_SETTLING, True, loop.is_still, tracking=False)
        loop.anchor = pose

    def _route(self, goal: Array, stopping: bool) -> Motion:
        """A way from the anchor to `goal`. The arm is held while one is planned."""
        loop = self._loop
        if self._router is None:
            return Glide(loop.anchor, goal, loop.arm.limits, _SLOW)
        start, goal = np.clip([loop.anchor, goal], loop.arm.limits.lower, loop.arm.limits.upper)
        planned = self._router.route(start, goal, speed=_SLOW, to_rest=stopping)
        if loop.clock.real:
            self._follow(Hold(loop.anchor), inf, stopping, planned.done)
        return planned.result()

    def go(self, goal: Array, *, stopping: bool = False) -> None:
        """Moves slowly to `goal` and waits there for the arm to arrive."""
        if self.is_at(goal, self._loop.anchor):
            return
        motion = self._route(goal, stopping)
        self._follow(motion, motion.duration, stopping)
        loop = self._loop
        self._follow(
            Hold(goal),
            _LONGEST_SETTLING,
            stopping,
            lambda: loop.is_still() and self.is_at(goal, loop.reading[Q]),
        )
        loop.anchor = goal.copy()

    def is_at(self, goal: Array, pose: Array, slack: float = 1.0) -> bool:
        return bool((np.abs(goal - pose) <= slack * self._there)[~self.lost].all())

    def _follow(
        self,
        motion: Motion,
        seconds: float,
        stopping: bool,
        until: "Callable[[], bool] | None" = None,
        *,
        tracking: bool = True,
    ) -> None:
        self._holding.reset(self._loop.state())
        phase = Phase.STOP if stopping else Phase.HOLD
        self._loop.follow(
            self._holding,
            motion,
            seconds,
            phase,
            tracking=tracking,
            until=until,
            stopping=stopping,
            clear=True,
        )
