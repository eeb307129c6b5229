"""Hands the arm's weight from its supports to the motors, and back."""

import logging

import numpy as np

from armbridge.errors import Fault
from armbridge.logs.ticks import EFFORT, Phase, Q
from armbridge.runtime.loop import Loop, Segment
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.gains import Gains
from armbridge_controllers.control.signals import Command, State, Target
from armbridge_controllers.control.survey import survey
from armbridge_controllers.trajectories.glide import Hold
from armbridge_controllers.words import listed

_RISE_SECONDS = 0.4
_SETTLE_SECONDS = 0.4
_FALL_SECONDS = 0.3
# A spring that takes back this share means a drive that gives over twice what the arm needs.
_HELD_BACK = 0.55
_NOISE = 0.005  # of the effort limit
_ENCODER_STEPS = 0.003  # rad
_SINKING = {"rad": 0.03, "m": 0.005}  # by which an arm shows that nothing supports it

_log = logging.getLogger("armbridge")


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
        self.torque = self._first + min((state.t - self._since) / self._seconds, 1.0) * (
            self._last - self._first
        )
        self.spring = self._gains.kp * (target.q - state.q)
        return Command(self.torque, kp=self._gains.kp, kd=self._gains.kd)


def ramp_in(loop: Loop) -> None:
    """Raises the torque from nothing, and trips if a joint has to be held back against it."""
    arm, pose, gains = loop.arm, loop.anchor, loop.gains
    still = np.zeros(len(pose))
    ramp = _Ramp(gains, still, arm.model.expected_effort(pose, still, still), _RISE_SECONDS)
    turns = np.array([joint.unit == "rad" for joint in arm.description.independent])
    noise = _NOISE * arm.limits.effort
    slack = arm.model.drives.coulomb + noise + _ENCODER_STEPS * gains.kp * turns
    watched = ~loop.backend.modes.position_only

    def held_back() -> Array:
        return np.where(watched, -ramp.spring * np.sign(ramp.torque) - _HELD_BACK * np.abs(ramp.torque), 0.0)

    def check() -> bool:
        excess = held_back() - slack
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

    # A reversed joint is held back by twice its load, less its friction.
    unchecked = watched & ((2 - _HELD_BACK) * np.abs(ramp.torque) <= slack + arm.model.drives.coulomb)
    unchecked &= survey(arm.model).gravity > arm.model.drives.coulomb + noise
    if names := [name for name, is_unchecked in zip(arm.joint_names, unchecked, strict=True) if is_unchecked]:
        loop.event("unchecked", joints=names)
        _log.warning(
            "the sign of %s could not be checked, since gravity gives too little load in this pose; "
            "check it by moving the arm by hand under `armbridge mirror`",
            listed(names),
        )
    # Play in the gears would hold a joint back as well, and a wrong mass loads more springs than one.
    loaded = watched & (np.abs(ramp.spring) > noise)
    if loaded.sum() == 1 and (loaded & unchecked & (held_back() > 0)).any():
        loop.guard.runaway.suspect(int(np.argmax(loaded)))


def take_over_powered(loop: Loop) -> None:
    """An arm that its motors already carry needs no ramp. Their torque is measured, or modelled."""
    if loop.backend.is_simulation:
        loop.take_over(None)
        return
    still, effort = np.zeros(loop.arm.model.n), loop.reading[EFFORT]
    expected = loop.arm.model.expected_effort(loop.anchor, still, still)
    loop.take_over(np.where(np.isnan(effort), expected, effort))


def ramp_out(loop: Loop) -> None:
    """Lowers the arm on to its supports, so that cutting the power drops nothing."""
    state, pose = loop.state(), loop.anchor
    none = np.zeros(len(pose))
    carried = none if state.command is None else state.command - loop.gains.kp * (pose - state.q)
    room = [_SINKING[joint.unit] for joint in loop.arm.description.independent]

    def sinks() -> bool:
        return bool((np.abs(loop.reading[Q] - state.q) > room).any())

    ramp = _Ramp(loop.gains, carried, none, _FALL_SECONDS)
    loop.follow(Segment(Phase.RAMP, ramp, Hold(pose), _FALL_SECONDS, until=sinks, stopping=True))
