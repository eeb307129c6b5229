"""What the supervisor follows between the steps of a user's own loop: a live target, or their commands.

Invariants: a target that ceases is held, and a command that is not renewed expires.
"""

import logging
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from armbridge.logs.ticks import KP, POSITION, QD, Phase, Q
from armbridge.runtime import moves
from armbridge.runtime.client_segment import expiry
from armbridge.runtime.loop import Loop, Segment
from armbridge.runtime.messages import Aim, Order, Run
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Target
from armbridge_controllers.trajectories.base import Limits
from armbridge_controllers.trajectories.follower import Follower

if TYPE_CHECKING:
    from armbridge.runtime.planning.router import Router

# How far short of its limits a target stops, and its share of the velocity limit. Both allow for overshoot.
# A position-only servo brakes with its own spring and needs more. A gripper must all but close.
_INSET = {"rad": 0.01, "m": 0.001}
_SERVO_INSET = {"rad": 0.04, "m": 0.004}
_GRIPPER_INSET = {"rad": 0.015, "m": 0.0001}
_SPEED, _SERVO_SPEED = 0.9, 0.8
_BEHIND, _FAR_BEHIND = 0.25, 0.6  # of the tracking limit: where the target begins to wait, and all but stands
_CREEP = 0.1  # of its speed

_log = logging.getLogger("armbridge")


class Live:
    """Making one loads all that it needs, so do that before the arm is powered.

    `segment` is what is being followed, or None.
    """

    def __init__(self, loop: Loop, router: "Router | None") -> None:
        arm, self._loop = loop.arm, loop
        limits, obstacles = _limits(loop), None
        if router is not None and router.space.pairs:
            from armbridge_controllers.planning.sliding import Slider

            obstacles = Slider(arm.model, limits, router.space)
        self._follower = follower = Follower(limits, loop.grippers.mask, obstacles)
        if obstacles is not None:
            obstacles.slide(follower.goal, arm.home, turns_freely=False)
            obstacles.is_clear(1.0, np.array([arm.home] * 2), np.zeros((2, arm.model.n)))
        self.segment: Segment | None = None
        self._follows: bool | None = None
        self._due = -inf

    def begin(self, run: Run) -> Array:
        """With no controller, commands are awaited. Returns the goal, which stays if it was followed."""
        loop, follower, before = self._loop, self._follower, self.segment
        loop.anchor = loop.anchor_within_limits()
        if before is None:
            follower.restart(loop.anchor, 0 * loop.anchor)
        elif not self._is_on_target(before):
            follower.restart(loop.anchor, loop.reading[QD] * (not loop.is_still()))
        self._follows = run.tracking if run.tracking == run.keeps_target else None
        if run.controller is None:
            self.segment = _Commands(loop)
        else:
            segment = Segment(
                Phase.RUN,
                run.controller,
                follower,
                keeps_target=run.keeps_target,
                floats=run.floats,
                clear=not run.floats,
                is_live=True,
                offset=follower.time + loop.dt,
            )
            self.segment = loop.caller.adopt(segment)
        return follower.goal

    def take(self, given: Aim | Order) -> None:
        if not isinstance(given, Order):
            goal, turns_freely = given
            self._follower.aim(np.frombuffer(goal), turns_freely=turns_freely)
        elif isinstance(self.segment, _Commands):
            self.segment.take(given, self._loop)

    def tick(self) -> None:
        segment = self.segment
        assert segment is not None
        segment.is_over(self._loop)  # never, but it collects a late answer
        segment.tracking = self._follower.is_moving if self._follows is None else self._follows
        self._loop.tick(segment)
        self._follower.pace = self._pace() if segment.tracking and self._follower.is_moving else 1.0

    def tick_for(self, seconds: float | None) -> None:
        """On a stepped clock. What is left over of a period is carried to the next call."""
        loop = self._loop
        now = max(loop.deadline, loop.clock.now())
        if seconds is None or abs(now - self._due) > loop.dt:
            self._due = now
        self._due += loop.dt if seconds is None else seconds
        while self.segment is not None and loop.deadline < self._due - loop.dt / 2:
            self.tick()

    def end(self) -> None:
        """Brings the arm to rest, unless it floats."""
        loop, follower = self._loop, self._follower
        if isinstance(commands := self.segment, _Commands):
            commands.expires = -inf
            self.tick()
            while not commands.has_braked:
                self.tick()
        elif self._follows is not False:
            follower.halt()
            while self.segment is not None and follower.is_moving:
                self.tick()
        self.segment = None
        loop.anchor = loop.anchor_within_limits()

    def _is_on_target(self, segment: Segment) -> bool:
        """Whether the arm has been following the live target, so that the next controller can keep it."""
        if isinstance(segment, _Commands):
            return False
        return segment.keeps_target or (segment.tracking and self._follower.is_moving)

    def _pace(self) -> float:
        """A target waits for an arm that cannot keep up. It creeps on, so a blocked one still trips."""
        loop = self._loop
        behind = float((np.abs(loop.target[0] - loop.reading[Q]) / loop.guard.usual_tracking).max())
        return min(max((_FAR_BEHIND - behind) / (_FAR_BEHIND - _BEHIND), _CREEP), 1.0)


class _Commands(Segment):
    """The last command, until it `expires`. From then until the next, the arm is braked and held."""

    def __init__(self, loop: Loop) -> None:
        super().__init__(Phase.RUN)
        self.expires = -inf
        self._pose, self._rows = loop.anchor.copy(), np.zeros((5, len(loop.anchor)))
        self._braking: Segment | None = None
        self._has_commanded = self._has_warned = False

    @property
    def has_braked(self) -> bool:
        brake = self._braking
        return bool(brake and brake.motion and (brake.time or 0.0) >= brake.motion.duration)

    def take(self, order: Order, loop: Loop) -> None:
        if self._braking is not None and self._has_commanded and not self._has_warned:
            self._has_warned = True
            _log.warning("a Command came late, so the arm was held meanwhile; step more often")
        self._rows = order.rows.copy()
        if not order.has_position:
            self._rows[POSITION] = self._pose
        self.expires = max(loop.clock.now(), loop.deadline) + order.seconds + expiry(loop, self._rows[KP])

    def decide(self, loop: Loop) -> Target | None:
        self.keeps_target = is_late = loop.clock.now() >= self.expires
        self.phase = Phase.LATE if is_late else Phase.RUN
        loop.mark(self.phase)
        if is_late:
            self._braking = self._braking or moves.braking(loop)
            return self._braking.decide(loop)
        self._braking, self._has_commanded = None, True
        self.note_target(loop, target := Target.at_rest(self._pose))
        loop.request[:] = self._rows
        return target


def _limits(loop: Loop) -> Limits:
    """Those of a live target."""
    limits, reach = loop.arm.limits, loop.backend.modes.reach
    lower, upper = limits.lower, limits.upper
    if reach is not None:
        lower, upper = np.clip(reach, lower, upper)
    units, is_servo = (
        [joint.unit for joint in loop.arm.description.independent],
        loop.backend.modes.position_only,
    )
    usual, servo, gripper = (
        [table[unit] for unit in units] for table in (_INSET, _SERVO_INSET, _GRIPPER_INSET)
    )
    inset = np.minimum(
        np.select([loop.grippers.mask, is_servo], [gripper, servo], usual), (upper - lower) / 2
    )
    velocity = np.where(is_servo, _SERVO_SPEED, _SPEED) * limits.velocity
    return replace(limits, lower=lower + inset, upper=upper - inset, velocity=velocity)
