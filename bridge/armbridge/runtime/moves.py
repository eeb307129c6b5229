"""The moves that the supervisor makes for itself: taking up the arm's weight, holding, braking and gliding."""

from collections.abc import Callable
from concurrent.futures import Future
from copy import copy
from dataclasses import replace
from math import inf

import numpy as np

from armbridge.errors import Fault
from armbridge.logs.ticks import KP, QD, Phase, Q
from armbridge.runtime.loop import Loop, Segment
from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.control.gains import Gains
from armbridge_controllers.control.laws import BUILT_IN, HANDOVER_SECONDS, Holding, whole_torque
from armbridge_controllers.control.signals import Command, State, Target
from armbridge_controllers.trajectories.base import Motion
from armbridge_controllers.trajectories.glide import Brake, Hold

SLOW = 0.25  # the share of the limits that these moves use

_LONGEST_SETTLING = 1.5
_LEAST_SETTLING = 0.1
_ARRIVED = {"rad": 0.01, "m": 0.002}
_RISE_SECONDS = 0.4
_SETTLE_SECONDS = 0.4
_FALL_SECONDS = 0.3


def handover_state(loop: Loop, *, to_rest: bool = False) -> State:
    """The state that the next controller starts from. Its `command` is the torque to take over.

    A position-only servo's loop is not the controller's, so there it is the torque asked and not that sent.
    With `to_rest`, the next target stands still. A run that was shorter than a handover then leaves out what
    its own target's motion took, which would otherwise pile up from one such run to the next.
    """
    state, last = loop.state(), loop.segment
    if state.command is None:
        return state
    torque = np.where(loop.backend.modes.position_only & (loop.request[KP] > 0), loop.totals[0], state.command)
    was_short = last.time is not None and last.time < HANDOVER_SECONDS
    is_ours = isinstance(last.controller, Holding) or type(last.controller) in BUILT_IN.values()
    if to_rest and was_short and is_ours and last.controller and loop.target[1:].any():
        rest = Target.at_rest(loop.target[0])
        command = copy(last.controller).update(state, rest)
        assert isinstance(command, Command)
        torque += whole_torque(command, state, rest) - loop.totals[0]
    return replace(state, command=np.clip(torque, -loop.arm.limits.effort, loop.arm.limits.effort))


def holding(loop: Loop, motion: Motion, seconds: float = inf, *, stopping: bool = False) -> Segment:
    """The supervisor's own controller on `motion`, which must be known to hit nothing."""
    controller = _holding_controller(loop, handover_state(loop, to_rest=True))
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
    brake = Brake(q, qd, loop.arm.limits)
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


def go(loop: Loop, route: Motion, goal: Array, *, stopping: bool = False, without: Mask | None = None) -> None:
    """Follows `route`, and waits at `goal` for the arm to arrive, but for the joints that it goes `without`."""
    loop.follow(holding(loop, route, route.duration, stopping=stopping))
    loop.anchor = goal.copy()

    def has_arrived() -> bool:
        return loop.is_still() and is_at(loop, goal, loop.reading[Q], without=without)

    hold(loop, _LONGEST_SETTLING, has_arrived, stopping=stopping)


def is_at(loop: Loop, goal: Array, pose: Array, slack: float = 1.0, *, without: Mask | None = None) -> bool:
    near = np.abs(goal - pose) <= [slack * _ARRIVED[joint.unit] for joint in loop.arm.description.independent]
    return bool((near if without is None else near | without).all())


def ramp_in(loop: Loop) -> Mask:
    """Raises the torque from nothing, and trips if a joint has to be held back against it.

    Returns the joints that carried too little for that to show.
    """
    arm, pose, gains = loop.arm, loop.anchor, loop.gains
    still = np.zeros(len(pose))
    load = arm.model.expected_effort(pose, still, still)
    ramp = _Ramp(gains, still, load, _RISE_SECONDS)
    # A spring that takes back 55 % means a drive that gives over twice what the arm needs. The slack is
    # for friction, noise and the steps of an encoder.
    slack = arm.model.drives.coulomb + 0.005 * arm.limits.effort + 0.003 * gains.kp * _turning(loop)
    watched = ~loop.backend.modes.position_only

    def check() -> bool:
        excess = np.where(
            watched, -ramp.spring * np.sign(ramp.torque) - 0.55 * np.abs(ramp.torque) - slack, 0
        )
        if excess.max() > 0 and abs(ramp.torque[j := int(np.argmax(excess / arm.limits.effort))]) > slack[j]:
            raise Fault(
                f"{arm.joint_names[j]} had to be held back as its torque ramped in: it pushes the wrong way, "
                "or far harder than the model asks. Check its sign in the mirror, then its motor, gear and "
                "torque_scale, and the payload.",
                cause="torque_scale",
                joint=arm.joint_names[j],
            )
        return False

    loop.take_over(still)
    seconds = _RISE_SECONDS + _SETTLE_SECONDS
    loop.follow(Segment(Phase.RAMP, ramp, Hold(pose), seconds, until=check, tracking=True, keeps_target=True))
    return np.asarray(watched & (np.abs(load) <= slack))


def ramp_out(loop: Loop) -> None:
    """Lowers the arm on to its supports, so that cutting the power drops nothing."""
    state, pose = loop.state(), loop.anchor
    none = np.zeros(len(pose))
    carried = none if state.command is None else state.command - loop.gains.kp * (pose - state.q)
    room = np.where(_turning(loop), 0.03, 0.005)

    def sinks() -> bool:
        return bool((np.abs(loop.reading[Q] - state.q) > room).any())

    ramp = _Ramp(loop.gains, carried, none, _FALL_SECONDS)
    loop.follow(Segment(Phase.RAMP, ramp, Hold(pose), _FALL_SECONDS, until=sinks, stopping=True))


class _Ramp:
    """Springs hold the pose while the feed-forward goes from `first` to `last`."""

    def __init__(self, gains: Gains, first: Array, last: Array, seconds: float) -> None:
        self._gains, self._first, self._last, self._seconds = gains, first, last, seconds
        self._since: float | None = None
        self.torque, self.spring = first, np.zeros(len(first))

    def reset(self, state: State) -> None:
        self._since = None

    def update(self, state: State, target: Target) -> Command:
        self._since = state.t if self._since is None else self._since
        share = min((state.t - self._since) / self._seconds, 1.0)
        self.torque = self._first + share * (self._last - self._first)
        self.spring = self._gains.kp * (target.q - state.q)
        return Command(self.torque, kp=self._gains.kp, kd=self._gains.kd)


def _holding_controller(loop: Loop, state: State) -> Holding:
    gains = loop.gains
    # A position-only servo carries its own load, and an I term would only hunt against its friction.
    ki = np.where(loop.backend.modes.position_only, 0.0, gains.ki)
    controller = Holding(loop.arm.model, kp=gains.kp, ki=ki, kd=gains.kd)
    controller.reset(state)
    return controller


def _turning(loop: Loop) -> Array:
    return np.array([joint.kind != "prismatic" for joint in loop.arm.description.independent], dtype=float)
