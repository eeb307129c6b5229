"""The stop policies: park, hold, damp and release. None lets go of a raised arm unless told to."""

from contextlib import suppress

import numpy as np

from armbridge.config.schema import StopPolicy
from armbridge.errors import BusError, Fault
from armbridge.hardware.backend import StopMode
from armbridge.logs.ticks import Phase, Q
from armbridge.runtime.loop import Loop
from armbridge.runtime.moves import Mover
from armbridge.runtime.ramp import ramp_out
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.laws import Position
from armbridge_controllers.trajectories.glide import Hold
from armbridge_urdf.errors import ArmbridgeError

_LONGEST_SINKING = 20.0
_PARKED_SLACK = 8.0  # sticking joints stop short of a pose
_LET_DOWN = "let down under damping and "
_UNREACHED = "A joint may be limp or still powered: support the arm, and cut its power"
_LEFT = {"hold": "left holding its pose", "damp": "left damped", "release": "released"}


def run_policy(
    policy: StopPolicy, loop: Loop, mover: Mover, rest: Array | None, cause: BaseException | None
) -> tuple[str, bool]:
    """Stops the arm. Returns what became of it, in words, and whether the policy was carried out.

    `rest` is a pose in which the arm can be let go, if one is known. If the policy fails, the servos
    are left in the safest state that they keep without the host.
    """
    unaided = loop.backend.modes.unaided
    stop_modes: tuple[StopMode, ...] = ("hold", "damp", "release")
    safest = next(stop_mode for stop_mode in stop_modes if stop_mode in unaided)
    try:
        if safest == "release":  # a failed stop would drop the arm, so make do with the joints that are left
            _give_up_on_lost_joints(loop, mover, cause)
        if policy == "park" and rest is not None:
            _park(loop, mover, np.where(mover.lost, loop.reading[Q], rest))
            lost = ", ".join(np.array(loop.arm.joint_names)[mover.lost])
            return _part(loop, "release", f"parked, but for {lost}, and " if lost else "parked and ")
        if policy == "hold" or (policy == "park" and safest == "hold"):
            mover.brake()
            return _part(loop, "hold")
        if policy != "release" and "damp" not in unaided:
            _sink(loop, mover)
            return _let_go(loop, _LET_DOWN)
        return _part(loop, "release" if policy == "release" else "damp")
    except Exception as error:  # whatever went wrong, the servos must still be told
        # Its first sentence only: the advice that counts is that of the fault before it.
        reason = str(error).partition(". ")[0] if isinstance(error, ArmbridgeError) else repr(error)
        before = ""
        if safest == "release":
            with suppress(ArmbridgeError):
                _give_up_on_lost_joints(loop, mover, error)
                _sink(loop, mover)
                before = _LET_DOWN
        outcome, heard = _let_go(loop, before) if safest == "release" else _part(loop, safest)
        if not heard:  # the lost bus is the reason for both
            return outcome, False
        return f"{outcome}, since it could not {policy}: {reason}", False


def _give_up_on_lost_joints(loop: Loop, mover: Mover, cause: BaseException | None) -> None:
    lost = mover.lost | loop.guard.silent(loop.reading, 0.5)
    if isinstance(cause, Fault) and cause.cause == "servo":
        lost |= np.array(loop.arm.joint_names) == cause.joint
    if not lost.all():
        mover.lost = lost
        loop.guard.give_up_on(lost)


def _park(loop: Loop, mover: Mover, rest: Array) -> None:
    mover.brake()
    mover.go(rest, stopping=True)
    if not mover.is_at(rest, loop.reading[Q], _PARKED_SLACK):
        name = loop.arm.joint_names[int(np.argmax(np.abs(rest - loop.reading[Q]) * ~mover.lost))]
        raise ArmbridgeError(f"{name} did not reach the park pose.")
    ramp_out(loop, mover.gains, loop.anchor)


def _sink(loop: Loop, mover: Mover) -> None:
    """Damps from the host, with no gravity compensation, until the arm has come down."""
    damper = Position(loop.arm.model, kp=0.0, kd=mover.gains.kd)
    damper.reset(loop.state())
    pose = Hold(loop.reading[Q].copy())
    loop.follow(damper, pose, 0.5, Phase.STOP, tracking=False, stopping=True)
    loop.follow(
        damper, pose, _LONGEST_SINKING, Phase.STOP, tracking=False, until=loop.is_still, stopping=True
    )


def _let_go(loop: Loop, before: str) -> tuple[str, bool]:
    """Releases an arm that is not parked, but for any position-only joints: those did not sink."""
    holding = np.array(loop.arm.joint_names)[loop.backend.modes.position_only]
    if not len(holding):
        return _part(loop, "release", before)
    outcome, done = _part(loop, "hold")
    return f"{before}released, but for {', '.join(holding)}, left holding" if done else outcome, done


def _part(loop: Loop, stop_mode: StopMode, before: str = "") -> tuple[str, bool]:
    try:
        loop.backend.stop(stop_mode)
    except BusError as error:
        failure = f"told to {stop_mode}, which failed: {str(error).removesuffix('.')}"
        return f"{before}{failure}. {_UNREACHED}", False
    return before + _LEFT[stop_mode], True
