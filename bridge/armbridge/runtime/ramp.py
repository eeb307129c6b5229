"""Hands the arm's weight from its supports to the motors, and back."""

import numpy as np

from armbridge.errors import Fault
from armbridge.logs.ticks import Phase
from armbridge.runtime.loop import Loop
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.gains import Gains
from armbridge_controllers.control.signals import Command, State, Target
from armbridge_controllers.trajectories.glide import Hold

_RISE_SECONDS = 0.4
_SETTLE_SECONDS = 0.4
_FALL_SECONDS = 0.3


class _Ramp:
    """Springs hold the pose while the feed-forward goes from `first` to `last`."""

    follows_target = True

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


def ramp_in(loop: Loop, gains: Gains) -> None:
    """Raises the torque from nothing, and trips if a joint has to be held back against it."""
    arm, pose = loop.arm, loop.anchor
    still = np.zeros(len(pose))
    ramp = _Ramp(gains, still, arm.model.expected_effort(pose, still, still), _RISE_SECONDS)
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
    loop.follow(ramp, Hold(pose), _RISE_SECONDS + _SETTLE_SECONDS, Phase.RAMP, tracking=True, until=check)


def ramp_out(loop: Loop, gains: Gains, pose: Array) -> None:
    """Lowers the arm on to its supports, so that cutting the power drops nothing."""
    state = loop.state()
    carried = np.zeros(len(pose)) if state.command is None else state.command - gains.kp * (pose - state.q)
    ramp = _Ramp(gains, carried, np.zeros(len(pose)), _FALL_SECONDS)
    room = np.where(_turning(loop), 0.03, 0.005)
    loop.follow(
        *(ramp, Hold(pose), _FALL_SECONDS, Phase.RAMP),
        tracking=False,
        until=lambda: bool((np.abs(loop.state().q - state.q) > room).any()),
        stopping=True,
    )


def _turning(loop: Loop) -> Array:
    return np.array([joint.kind != "prismatic" for joint in loop.arm.description.independent], dtype=float)
