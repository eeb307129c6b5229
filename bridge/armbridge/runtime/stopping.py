"""The stop policies: park, hold, damp and release. None lets go of a raised arm unless told to.

Whatever goes wrong in a stop, the servos are left in the safest state that they keep without the host.
"""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from math import inf, tau
from typing import NamedTuple

import numpy as np

from armbridge.config.schema import StopPolicy
from armbridge.errors import BusError, Fault
from armbridge.hardware.backend import StopMode
from armbridge.logs.ticks import Phase, Q
from armbridge.runtime import moves
from armbridge.runtime.loop import Loop, Segment
from armbridge.runtime.ramp import ramp_out
from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.control.signals import Command, State, Target
from armbridge_controllers.trajectories.base import Motion
from armbridge_controllers.trajectories.glide import Hold
from armbridge_urdf.errors import ArmbridgeError

_SILENCE_SECONDS = 1.0  # that a silent joint is given to answer again
_MOST_ATTEMPTS = 4  # at parking, over a bus that comes and goes
_LONGEST_SINKING = 20.0
_STILL_SECONDS = 0.5  # for which a sinking arm must not have moved
_STILL = {"rad": 0.005, "m": 0.001}
_PARKED_SLACK = 8.0  # sticking joints stop short of a pose
_ECHO_SECONDS = 0.25  # a Ctrl-C this soon after another is the same one: a launcher may pass it on again
_LET_DOWN = "let down under damping and "
_UNREACHED = "A joint may be limp or still powered: support the arm, and cut its power"
_LEFT = {"hold": "left holding its pose", "damp": "left damped", "release": "released"}

_log = logging.getLogger("armbridge")


class Outcome(NamedTuple):
    """What became of the arm, worded to follow "the arm was", and whether that is what was asked."""

    words: str
    done: bool


class Interrupts:
    """Counts Ctrl-C since the arm was enabled. `deferred` is the last interruption that a stop put off."""

    def __init__(self) -> None:
        self.count, self._last = 0, -inf
        self.deferred: BaseException | None = None

    def note(self) -> bool:
        """Whether this Ctrl-C is a new one."""
        is_new = time.monotonic() - self._last >= _ECHO_SECONDS
        if is_new:
            self.count, self._last = self.count + 1, time.monotonic()
        return is_new


@dataclass
class Stop:
    """One stop of one arm. `rest` is a pose in which it can be let go, if one is known.

    `route(start, goal)` finds a way there.
    """

    loop: Loop
    rest: Array | None
    route: Callable[[Array, Array], Future[Motion]]
    interrupts: Interrupts

    def run(self, policy: StopPolicy) -> Outcome:
        return self._despite_interrupts(policy, lambda: self._carry_out(policy))

    def let_down(self) -> Outcome:
        """Parks the arm or, with no pose to park at, lets it sink; and releases every joint."""

        def sink() -> Outcome:
            self._sink(servos_too=True)
            return self._leave("release", _LET_DOWN)

        return self._despite_interrupts("be let down", sink) if self.rest is None else self.run("park")

    @property
    def _safest(self) -> StopMode:
        modes: tuple[StopMode, ...] = ("hold", "damp", "release")
        return next(mode for mode in modes if mode in self.loop.backend.modes.unaided)

    def _despite_interrupts(self, aim: str, attempt: Callable[[], Outcome]) -> Outcome:
        """A first Ctrl-C waits for the stop. A second brakes and holds; a third ends a hold by the host."""
        loop, interrupts, halted = self.loop, self.interrupts, False
        loop.guard.allow_pose(loop.reading[Q])
        while True:
            try:
                try:
                    if halted and (outcome := self._halt()):
                        return outcome
                    return attempt()
                except Exception as error:  # whatever went wrong, the servos must still be told
                    return self._fall_back(aim, error)
            except (KeyboardInterrupt, SystemExit) as interruption:
                interrupts.deferred = interruption
                if isinstance(interruption, KeyboardInterrupt) and interrupts.note():
                    halted = interrupts.count % 2 == 0
                    if interrupts.count == 1:
                        _log.warning("the arm is being stopped; Ctrl-C again brakes it and holds it")

    def _halt(self) -> Outcome | None:
        """None if the servos cannot be left holding, so that the stop must go on."""
        loop = self.loop
        moves.brake(loop)
        if self._safest == "hold":
            return self._leave("hold")
        if loop.clock.real:
            _log.warning(
                "holding; these servos cannot hold without the host, so Ctrl-C again goes on stopping"
            )
            moves.hold(loop, inf, lambda: loop.caller.gone, stopping=True)
        return None

    def _carry_out(self, policy: StopPolicy) -> Outcome:
        if policy == "park" and self.rest is not None:
            return self._park(self.rest)
        if policy == "hold" or (policy == "park" and self._safest == "hold"):
            self._brake()
            return self._leave("hold")
        if policy != "release" and "damp" not in self.loop.backend.modes.unaided:
            self._sink()
            return self._let_go(_LET_DOWN)
        return self._leave("release" if policy == "release" else "damp")

    def _fall_back(self, aim: str, error: Exception) -> Outcome:
        # Its first sentence only: the advice that counts is that of the fault before it.
        reason = str(error).partition(". ")[0] if isinstance(error, ArmbridgeError) else repr(error)
        if self._safest == "release":
            before = ""
            with suppress(Exception):
                self._sink()
                before = _LET_DOWN
            outcome = self._let_go(before)
        else:
            with suppress(Exception):
                if self._safest == "hold" and not self.loop.is_still():
                    moves.brake(self.loop)
            outcome = self._leave(self._safest)
        if not outcome.done:  # the lost bus is the reason for both
            return outcome
        return Outcome(f"{outcome.words}, since it could not {aim}: {reason}", False)

    def _lost(self) -> Mask:
        """The joints that are silent, or that no longer obey."""
        loop = self.loop
        faults = [loop.servo_faults.get(name) for name in loop.arm.joint_names]
        deaf = np.array([fault is not None and not fault.obeys for fault in faults])
        return np.asarray(deaf | loop.guard.silent(loop.reading, 0.5))

    def _brake(self) -> Mask:
        """Brings the arm to rest, and gives silent joints time to answer again. Returns those still lost."""
        loop = self.loop
        everyone = np.ones(loop.arm.model.n, dtype=bool)

        def all_answer() -> bool:
            return not loop.guard.silent(loop.reading, 0.5).any()

        loop.guard.ignore(everyone)
        loop.forget_stale_speeds()
        if all_answer():
            moves.brake(loop)
        if not all_answer():
            waiting = moves.braking(loop)
            waiting.seconds, waiting.until = _SILENCE_SECONDS, all_answer
            loop.follow(waiting)
            moves.brake(loop)
        loop.guard.ignore(lost := self._lost())
        return lost

    def _park(self, rest: Array) -> Outcome:
        for attempts_left in reversed(range(_MOST_ATTEMPTS)):
            lost = self._brake()
            # Servos that can hold are safer holding than moving about a joint that does not.
            if lost.all() or (lost.any() and self._safest != "release"):
                raise ArmbridgeError(self._why_lost(lost))
            try:
                self._glide_to(rest, lost)
                if not attempts_left or (self._lost() == lost).all():
                    ramp_out(self.loop)
                    break
            except ArmbridgeError:
                if not attempts_left or (self._lost() == lost).all():
                    raise
        if lost.any():
            return self._let_go(
                f"parked, but for {', '.join(np.array(self.loop.arm.joint_names)[lost])}, and "
            )
        return self._leave("release", "parked and ")

    def _glide_to(self, rest: Array, lost: Mask) -> None:
        loop, limits = self.loop, self.loop.arm.limits
        endless = np.isinf(limits.lower) & np.isinf(limits.upper)
        endless &= [joint.unit == "rad" for joint in loop.arm.description.independent]
        kept = lost | loop.grippers.gripping(loop.totals[1])  # what it holds is put down, and not dropped
        goal = np.where(kept, loop.anchor, rest + endless * tau * np.round((loop.anchor - rest) / tau))
        excused = lost | loop.grippers.mask
        has_strayed = not moves.is_at(loop, goal, loop.reading[Q], _PARKED_SLACK, without=excused)
        if has_strayed or not moves.is_at(loop, goal, loop.anchor):
            route = moves.planned(loop, self.route(loop.anchor, goal), stopping=True)
            moves.go(loop, route, goal, stopping=True, without=lost)
        if not moves.is_at(loop, goal, loop.reading[Q], _PARKED_SLACK, without=excused):
            name = loop.arm.joint_names[int(np.argmax(np.abs(goal - loop.reading[Q]) * ~excused))]
            raise ArmbridgeError(f"{name} did not reach the park pose.")

    def _why_lost(self, lost: Mask) -> str:
        name = self.loop.arm.joint_names[int(np.argmax(lost))]
        fault = self.loop.servo_faults.get(name)
        return str(fault) if fault and not fault.obeys else f"{name} does not answer"

    def _sink(self, *, servos_too: bool = False) -> None:
        """Lets the arm come down under its own weight, slowly, until it has stopped moving.

        Position-only joints hold, unless `servos_too`.
        """
        loop = self.loop
        if (lost := self._lost()).all():
            raise Fault(self._why_lost(lost), cause="stale")
        loop.guard.ignore(lost)
        loop.guard.slow_to(moves.SLOW)
        still = [_STILL[joint.unit] for joint in loop.arm.description.independent]
        sinking = Segment(
            Phase.STOP, _Damper(loop.gains.kd, servos_too), Hold(loop.reading[Q].copy()), 0.0, stopping=True
        )
        while sinking.seconds < _LONGEST_SINKING:
            before = loop.reading[Q].copy()
            sinking.seconds += _STILL_SECONDS
            loop.follow(sinking)
            if (np.abs(loop.reading[Q] - before) < still).all():
                return

    def _let_go(self, before: str) -> Outcome:
        """Releases an arm that is not wholly parked, but for any position-only joints, which can hold."""
        holding = np.array(self.loop.arm.joint_names)[self.loop.backend.modes.position_only]
        if not len(holding):
            return self._leave("release", before)
        outcome = self._leave("hold")
        return (
            Outcome(f"{before}released, but for {', '.join(holding)}, left holding", True)
            if outcome.done
            else outcome
        )

    def _leave(self, mode: StopMode, before: str = "") -> Outcome:
        try:
            self.loop.backend.stop(mode)
        except BusError as error:
            failure = f"told to {mode}, which failed: {str(error).removesuffix('.')}"
            return Outcome(f"{before}{failure}. {_UNREACHED}", False)
        return Outcome(before + _LEFT[mode], True)


@dataclass
class _Damper:
    """No torque but damping. With `yields`, a position-only servo's goal follows its joint down."""

    kd: Array
    yields: bool

    def reset(self, state: State) -> None:
        pass

    def update(self, state: State, target: Target) -> Command:
        return Command(0.0, state.q if self.yields else target.q, target.qd, 0.0, self.kd)
