"""One opened backend, from enabling to the stop policy. Every way out of a drive passes through here."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np

from armbridge.clock import Clock
from armbridge.config.arm import Arm
from armbridge.errors import BusError, Fault
from armbridge.hardware.backend import Backend
from armbridge.logs.ticks import EFFORT, Phase
from armbridge.runtime.attendant import Attendant
from armbridge.runtime.controllers import identity
from armbridge.runtime.guard import Guard
from armbridge.runtime.interrupts import Interrupts
from armbridge.runtime.loop import Loop
from armbridge.runtime.motions import MotionPlan
from armbridge.runtime.moves import Mover
from armbridge.runtime.ramp import ramp_in
from armbridge.runtime.recorder import Recorder
from armbridge.runtime.refusals import refuse_impossible, refuse_slow
from armbridge.runtime.stopping import run_policy
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Controller, State
from armbridge_controllers.trajectories.glide import Hold
from armbridge_controllers.trajectories.kick import Kick
from armbridge_urdf.errors import InputError

if TYPE_CHECKING:
    from armbridge.runtime.planning.router import Router

_log = logging.getLogger("armbridge")


class Connection:
    """A fault latches: the arm is stopped, and each later drive raises it again."""

    def __init__(
        self,
        name: str,
        arm: Arm,
        backend: Backend,
        clock: Clock,
        router: "Router | None",
        recorder: Recorder,
        interrupts: Interrupts,
        t: float,
    ) -> None:
        self.arm, self.backend = arm, backend
        self.enabled = self._watching = False
        self._fault: Fault | None = None
        self._unreported: Exception | None = None
        self._rest: Array | None = None
        self._stopping = threading.Lock()
        guard = Guard(arm, backend.modes, router.collision_ahead if router else None)
        self.loop = Loop(arm, backend, clock, guard, recorder, interrupts, t)
        self.loop.event(
            "backend", name=name, rate=arm.rate, position_only=backend.modes.position_only.tolist()
        )
        self.loop.look()
        self.mover = Mover(self.loop, router)
        self._attendant = Attendant(self.loop, self.mover.hold, self._rescue)

    def run(
        self,
        controller: Controller,
        course: MotionPlan,
        first: Array | None,
        until: Callable[[], bool] | None,
    ) -> None:
        """Enables the arm if need be, takes it slowly to the pose `first`, and runs the controller."""
        loop = self.loop
        with self._driving():
            if first is not None:
                self.mover.go(first)
        state = loop.state()
        name, settings = identity(controller)
        details = {key: np.asarray(value).tolist() for key, value in asdict(state).items()}
        try:
            controller.reset(state)  # the attendant holds the arm meanwhile, so this may take its time
        except InputError:
            raise
        except BaseException:
            with self._driving():  # which stops the arm on the error's way out
                raise
        motion = course.motion or Hold(loop.anchor)
        # A controller that does not say is taken to follow a target that moves.
        follows = getattr(controller, "follows_target", motion.duration > 0 and not isinstance(motion, Kick))
        with self._driving():
            instance = loop.recorder.number_of(controller)
            loop.event("run", controller=name, instance=instance, settings=settings, state=details)
            loop.follow(
                controller,
                motion,
                course.seconds,
                Phase.RUN,
                tracking=follows,
                until=until,
                clear=course.clear,
            )

    def watch(self, seconds: float, until: Callable[[], bool] | None) -> None:
        if self.enabled:
            raise InputError(
                "the arm is enabled, so it cannot just be watched; switch backend or open it again"
            )
        with self.loop.interrupts.deferred(), self._attendant.relieved(lambda: False):
            self._watching = True
            try:
                self.loop.pause()
                self.loop.watch(seconds, until)
            finally:
                self._watching = False
        self.loop.recorder.settle()

    def state(self) -> State:
        """The arm now. If no loop is reading it in real time, it is read afresh."""
        if self.loop.clock.real and not self.enabled and not self._watching:
            self._attendant.if_idle(self.loop.look)
        return self.loop.state()

    @contextmanager
    def _driving(self) -> Iterator[None]:
        """Inside, the caller has the loop of an enabled arm. If it raises, the arm is stopped first."""
        with self.loop.interrupts.deferred(), self._attendant.relieved(lambda: self.enabled):
            if self._fault:
                self._unreported = None
                raise self._fault
            if self.loop.cancelled:
                raise InputError("the bridge is closed; open a new one")
            try:
                if not self.enabled:
                    self._enable()
                yield
            except BaseException as error:
                failure = (
                    Fault(str(error), cause="bus") if isinstance(error, BusError) and self.enabled else error
                )
                self._stop(failure)
                if failure is error:
                    raise
                raise failure from error
            finally:
                self.loop.recorder.settle()

    def close(self) -> None:
        """Runs the stop policy and lets go. Raises what went wrong and has not been raised yet."""
        # This may be called from another thread than a run's, or from inside its `until`.
        self.loop.cancelled = True
        self.loop.leave_users_code()
        try:
            with self.loop.interrupts.deferred(), self._attendant.relieved(lambda: False):
                self._stop(None)
        finally:
            self._attendant.dismiss()
            self.backend.close()
        if self._unreported:
            raise self._unreported

    def _enable(self) -> None:
        arm, loop, backend = self.arm, self.loop, self.backend
        refuse_impossible(arm.file.stop.policy, backend.modes, arm.file.bus.driver)
        if not backend.is_simulation:
            refuse_slow(arm, backend.modes, self.mover.gains)
            if loop.clock.real:
                loop.interrupts.protect_live_arm()
        self.mover.lost[:] = False
        loop.guard.arm_all()
        loop.look()
        was_carried = backend.powered
        park = None if arm.file.stop.pose is None else arm.pose(arm.file.stop.pose)
        self._rest = park
        backend.enable(arm.rate)
        self.enabled = True
        loop.look()
        loop.pause()
        loop.guard.allow_start(loop.anchor)
        if park is None and not was_carried:  # where it lay unpowered, it can be let go again
            self._rest = np.clip(loop.anchor, arm.limits.lower, arm.limits.upper)
        if not was_carried:
            ramp_in(loop, self.mover.gains)
        elif backend.is_simulation:
            loop.take_over(None)
        else:
            still = np.zeros(arm.model.n)
            expected, effort = arm.model.expected_effort(loop.anchor, still, still), loop.reading[EFFORT]
            loop.take_over(np.where(np.isnan(effort), expected, effort))

    def _rescue(self, error: Exception) -> None:
        """The attendant's way to stop the arm. The program hears of it at its next call."""
        fault = error if isinstance(error, Fault) else Fault(str(error), cause="bus")
        self._unreported = None if fault.cause == "hang" else fault
        self._stop(fault)

    def _stop(self, error: BaseException | None) -> None:
        loop, policy = self.loop, self.arm.file.stop.policy
        with self._stopping:
            if not self.enabled:
                return
            if isinstance(error, Fault):
                self._fault, error.ticks = error, loop.recorder.recent()
                loop.event("fault", cause=error.cause, joint=error.joint, message=str(error))
            elif isinstance(error, Exception):
                loop.event("fault", cause="exception", joint=None, message=repr(error))
            if self.backend.is_simulation and policy == "park" and self._rest is None and error is None:
                # A simulation has nowhere that it rests, and nothing to drop.
                self.backend.stop("hold")
                outcome, done = "left where it was", True
            else:
                outcome, done = run_policy(policy, loop, self.mover, self._rest, error)
            self.enabled = False
            loop.event("stop", policy=policy, outcome=outcome, bus=asdict(self.backend.health))
            if isinstance(error, Exception):
                error.add_note(f"The arm was {outcome.removesuffix('.')}.")
            elif not done:
                self._unreported = Fault(f"the arm was {outcome}", cause="stop")
            elif error is not None or loop.interrupts.pending:
                _log.info("Interrupted. The arm was %s.", outcome)
