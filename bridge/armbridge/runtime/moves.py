"""The supervisor's own moves: holding, braking and gliding."""

from collections.abc import Callable
from concurrent.futures import Future
from math import inf

import numpy as np

from armbridge.logs.ticks import KP, QD, Phase, Q
from armbridge.runtime.handover import handover_state
from armbridge.runtime.loop import Loop, Segment
from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.control.laws import Holding
from armbridge_controllers.control.signals import State
from armbridge_controllers.trajectories.base import Motion
from armbridge_controllers.trajectories.glide import Brake, Hold

SLOW = 0.25  # the share of the limits that these moves use

_LONGEST_SETTLING = 1.5
_LEAST_SETTLING = 0.1
_AT_REST = 0.1  # of the velocity limit
_ARRIVED = {"rad": 0.01, "m": 0.002}


def holding(loop: Loop, motion: Motion, seconds: float = inf, *, stopping: bool = False) -> Segment:
    """The supervisor's own controller on `motion`, which must be known to hit nothing."""
    controller = _holding_controller(loop, handover_state(loop))
    phase = Phase.STOP if stopping else Phase.HOLD
    return Segment(
        phase, controller, motion, seconds, tracking=True, keeps_target=True, clear=True, stopping=stopping
    )


def braking(loop: Loop) -> Segment:
    """Brings the arm to rest from where it was last read, and holds it there.

    The torque in force may be what went wrong, so this starts from the load that the guard has seen.
    """
    state, still = handover_state(loop), np.zeros(loop.arm.model.n)
    q, qd = loop.reading[Q], loop.reading[QD]
    gripping = loop.grippers.gripping(loop.totals[1]) & (np.abs(qd) < _AT_REST * loop.arm.limits.velocity)
    brake = Brake(np.where(gripping, loop.anchor_within_limits(), q), qd * ~gripping, loop.arm.limits)
    needed = loop.arm.model.expected_effort(q, qd, brake.sample(0.0).qdd if qd.any() else still)
    if state.command is not None:
        is_servo = loop.backend.modes.position_only
        state.command = np.where(is_servo & (loop.request[KP] > 0), state.command, needed)
        state.command += np.where(is_servo, 0.0, loop.guard.walls.load)
    controller = _holding_controller(loop, state)
    return Segment(Phase.STOP, controller, brake, keeps_target=True, clear=True, stopping=True)


def brake(loop: Loop) -> None:
    segment = braking(loop)
    assert segment.motion
    segment.seconds = segment.motion.duration + _LEAST_SETTLING
    loop.follow(segment)
    segment.seconds, segment.until = segment.seconds + _LONGEST_SETTLING, loop.is_still
    loop.follow(segment)


def hold(loop: Loop, seconds: float, until: Callable[[], bool], *, stopping: bool = False) -> None:
    if not until():
        segment = holding(loop, Hold(loop.anchor), seconds, stopping=stopping)
        segment.until = until
        loop.follow(segment)


def planned(loop: Loop, route: Future[Motion], *, stopping: bool = False) -> Motion:
    """The route, once it is there. In real time, the arm is held meanwhile."""
    if loop.clock.real:
        hold(loop, inf, route.done, stopping=stopping)
    return route.result()


def go(
    loop: Loop, route: Motion, goal: Array, *, stopping: bool = False, without: Mask | None = None
) -> None:
    """Follows `route`, and waits at `goal` for the arm to arrive, `without` any joints that are lost."""
    without = loop.grippers.mask if without is None else without | loop.grippers.mask
    loop.follow(holding(loop, route, route.duration, stopping=stopping))
    loop.anchor = goal.copy()

    def has_arrived() -> bool:
        return loop.is_still() and is_at(loop, goal, loop.reading[Q], without=without)

    hold(loop, _LONGEST_SETTLING, has_arrived, stopping=stopping)


def is_at(loop: Loop, goal: Array, pose: Array, slack: float = 1.0, *, without: Mask | None = None) -> bool:
    near = np.abs(goal - pose) <= [slack * _ARRIVED[joint.unit] for joint in loop.arm.description.independent]
    return bool((near if without is None else near | without).all())


def _holding_controller(loop: Loop, state: State) -> Holding:
    gains = loop.gains
    # A position-only servo carries its own load, and an I term would only hunt against its friction.
    ki = np.where(loop.backend.modes.position_only, 0.0, gains.ki)
    controller = Holding(loop.arm.model, kp=gains.kp, ki=ki, kd=gains.kd)
    controller.reset(state)
    return controller
