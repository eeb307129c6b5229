"""The owner of one backend, with its guard, its built-in controllers, its stop policy and its log.

On the real clock it has a process of its own (`process.py`), and on a stepped one it is in the caller's.
Invariants: every way out of a powered stage passes through `_stop`, and a fault latches.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np

from armbridge.errors import BusError, Fault, told
from armbridge.logs.history import History
from armbridge.logs.ticks import Phase, Sink
from armbridge.runtime import moves
from armbridge.runtime.backends import open_backend
from armbridge.runtime.guard import Guard
from armbridge.runtime.handover import Handover
from armbridge.runtime.lifecycle import CLOSED, POWERED, Stage, Trigger, after
from armbridge.runtime.loop import Caller, Cancelled, Loop, Segment, described
from armbridge.runtime.messages import Aim, Ending, Opening, Order, Run
from armbridge.runtime.payload import Payload
from armbridge.runtime.ramp import ramp_in, take_over_powered
from armbridge.runtime.recorder import Recorder, Sinks
from armbridge.runtime.refusals import refuse_to_enable
from armbridge.runtime.routes import SlowRoutes
from armbridge.runtime.stopping import Interrupts, Outcome, Stop
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.gains import joint_gains
from armbridge_controllers.control.signals import Restart, State
from armbridge_controllers.dynamics.model import warm_up
from armbridge_controllers.trajectories.base import Motion
from armbridge_controllers.trajectories.glide import Hold
from armbridge_urdf.errors import InputError

if TYPE_CHECKING:
    from armbridge.runtime.live import Live

_log = logging.getLogger("armbridge")


class Supervisor:
    """Opening one powers nothing. `sink` is given what the log is, and is left open. Any thread may call."""

    def __init__(self, opening: Opening, sink: Sink, caller: Caller | None = None) -> None:
        arm = self._arm = opening.arm
        self.stage, self.interrupts = Stage.IDLE, Interrupts()
        self._caller, self._lock = caller or Caller(), threading.RLock()
        self._sink, self._log, self._sinks = sink, opening.log, Sinks()
        self._fault: Fault | None = None
        self._unreported: Exception | None = None
        self._rest: Array | None = None
        self._hold: Segment | None = None
        self.is_live = False
        with ExitStack() as on_failure:
            if opening.log is not None:
                opening.log.claim()
                on_failure.callback(opening.log.suspended)  # it is the caller's still
            self._resources = on_failure.enter_context(ExitStack())
            loop = self._loop = self._open(opening)
            loop.look()
            on_failure.pop_all()
        for each in (sink,) if opening.log is None else (opening.log, sink):
            self._sinks.attach(each)
        self.modes, self.router, self._handover = loop.backend.modes, self._routes.router, Handover(loop)
        name = opening.backend if isinstance(opening.backend, str) else "hardware"
        loop.event("backend", name=name, rate=arm.rate, position_only=self.modes.position_only.tolist())

    @property
    def next_hold(self) -> float:
        """When `hold` is next due, on the clock."""
        return self._loop.deadline if self.stage is Stage.HOLDING else inf

    def state(self) -> State:
        """The arm now. If no loop is reading it in real time, it is read afresh."""
        if self._loop.clock.real and self.stage in (Stage.IDLE, Stage.FAULTED):
            self._loop.look()
        return self._loop.state()

    def anchor(self) -> tuple[State, Array]:
        """The state, and the pose from which the next motion starts."""
        return self.state(), self._loop.anchor

    def world(self, method: str, *arguments: Any) -> Any:
        """Calls a method of the simulated world. Like `state`, it may be called in the middle of a run."""
        assert self._loop.world
        return self._loop.world.call(self._loop.t, method, arguments)

    def record(self, name: str, values: Array, t: float | None = None) -> None:
        """Like `state`, it may be called in the middle of a run."""
        loop = self._loop
        loop.recorder.add_sample(
            name, (loop.now() if loop.clock.real else loop.t) if t is None else t, values
        )

    def set_payload(self, new: Payload) -> None:
        """Like `state`, it may be called in the middle of a run."""
        self._loop.set_payload(new)
        self._hold = None  # its I term has been carrying the difference

    def catch_up(self, history: History) -> None:
        """Returns when `history`, which is one of the sinks, has all that has happened."""
        self._loop.recorder.settle()

    def route(self, start: Array, goal: Array) -> Motion:
        """The quickest clear way through the scene."""
        assert self.router
        route = self.router.route(start, goal, speed=1.0)
        if self.stage is Stage.HOLDING and self._loop.clock.real:
            with self._driving():
                moves.hold(self._loop, inf, route.done)
            if self._caller.cancelled:  # a stop does not wait for the planner
                return Hold(start)
        return route.result()

    def prepare(self, first: Array | None, controller: str) -> State:
        """Enables the arm if need be, and takes it slowly to the pose `first`.

        Returns the state to reset the controller of this name with.
        """
        loop = self._loop
        with self._driving():
            if first is not None and not moves.is_at(loop, first, loop.anchor):
                moves.go(loop, moves.planned(loop, self._routes.approach(loop.anchor, first)), first)
        return self._handover.state_for(controller)

    def run(self, run: Run) -> State:
        loop, continued = self._loop, self._handover.continued(run)
        controller = run.controller if continued is None else continued
        motion, offset = self._handover.resumed(run) or (
            Hold(loop.anchor) if run.motion is None else run.motion,
            0.0,
        )
        assert controller is not None
        segment = Segment(
            Phase.RUN,
            controller,
            motion,
            run.seconds,
            until=run.until,
            tracking=run.tracking,
            keeps_target=run.keeps_target,
            floats=run.floats,
            clear=run.clear,
            offset=offset,
        )
        segment = self._caller.adopt(segment)
        if (state := run.reset_from) is None:
            state = self._handover.state_for(run.name)
            if continued is None:
                controller.reset(state)
        with self._driving():
            self._note_run(run, state, continues=continued is not None)
            loop.follow(segment)
            loop.anchor = loop.anchor_within_limits()
            self._handover.remember(run, segment)
        return loop.state()

    def load_live(self) -> None:
        """Loads what a live target needs, since that would stall a powered arm."""
        assert self._live

    def go_live(self, run: Run) -> Array:
        """From now on `run`'s controller follows a live target, between calls too. Returns its goal."""
        goal = self._loop.anchor
        with self._driving():
            if (state := run.reset_from) is None:
                state = self._handover.state_for(run.name)
                if run.controller is not None:
                    run.controller.reset(state)
            self._handover.forget()
            self._note_run(run, state)
            goal, self.is_live = self._live.begin(run), True
            self._caller.show(self._loop)
        return goal

    def aim(self, given: Aim | Order) -> None:
        if self.is_live:
            self._live.take(given)

    def step(self, given: Aim | Order | None, seconds: float | None) -> State:
        """On a stepped clock, follows the live target for this long."""
        with self._driving(settle=False):
            if given is not None:
                self.aim(given)
            self._live.tick_for(seconds)
        return self._loop.state()

    def raise_fault(self) -> None:
        if self._fault:
            self._unreported = None
            raise self._fault

    def end_live(self) -> None:
        """Brakes the live target, and holds the arm as between runs."""
        with self._driving():
            if self.is_live:
                self._live.end()
                self._forget_live()

    def watch(self, run: Run) -> State:
        loop = self._loop
        with self._lock:
            self._fire(Trigger.WATCH)
            try:
                loop.take_over(None)
                with suppress(Cancelled):
                    loop.follow(
                        self._caller.adopt(Segment(Phase.WATCH, seconds=run.seconds, until=run.until))
                    )
            finally:
                self._become_idle()
                loop.recorder.settle()
        return loop.state()

    def hold(self) -> None:
        """One tick between calls, on any live target. The caller hears of a fault at its next call."""
        try:
            if self.is_live:
                self._live.tick()
                self._caller.show(self._loop)
            else:
                self._hold = self._hold or moves.holding(self._loop, Hold(self._loop.anchor))
                self._loop.tick(self._hold)
        except Cancelled:
            pass
        except Exception as error:
            fault = error if isinstance(error, Fault) else Fault(str(error), cause="bus")
            self._stop(fault)
            self._unreported = fault

    def stop(self, error: BaseException) -> BaseException:
        """Runs the stop policy because of an error in the caller, and notes on it what became of the arm."""
        with self._lock:
            self._stop(error)
        return error

    def halt(self) -> None:
        """A stop button: ends what the loop is doing, runs the stop policy, and refuses to run again."""
        self._fault = self._fault or Fault("the stop button was pressed", cause="halted")
        self._caller.cancelled = True
        with self._lock:
            self._stop(None)
            if isinstance(self._unreported, Fault):  # a stop that failed must not pass for one that did not
                self._fault = self._unreported

    def release(self, at_once: bool) -> Outcome:
        """Turns off an arm that an earlier program left powered, having let it down unless `at_once`."""
        loop = self._loop
        loop.look()
        if not loop.backend.powered:
            loop.backend.stop("release")  # a host that died may have left its settings in the servos
            return Outcome("not powered", True)
        if at_once:
            loop.backend.stop("release")
            return Outcome("released", True)
        outcome = Outcome("interrupted", False)
        with self._driving():
            outcome = self._stop(None, Stop.let_down) or outcome
            self._unreported = None
        return outcome

    def close(self, cause: BaseException | None = None, keep_log: bool = False) -> Ending:
        """Ends any run, runs the stop policy and lets go. `cause` is why, if it is no ordinary end."""
        self._caller.cancelled = True
        with self._lock:
            if self.stage is Stage.CLOSED:
                return Ending(self._loop.now(), None, [])
            log = None
            try:
                with self._resources:
                    self._stop(cause)
                    self._fire(Trigger.CLOSE)
                    self._loop.is_closed = True
            finally:
                self._sinks.detach(self._sink)
                if keep_log and self._log and not self._caller.gone and self._sinks.detach(self._log):
                    log = self._log.suspended()
                self._sinks.close()
        errors = [self._deferred(), self._unreported, *self._sinks.failures]
        return Ending(self._loop.now() + self._loop.dt, log, [error for error in errors if error is not None])

    def _open(self, opening: Opening) -> Loop:
        arm, clock, backend, resources = self._arm, opening.clock, opening.backend, self._resources
        warm_up(arm.model)
        self._routes = routes = resources.enter_context(closing(SlowRoutes(arm, real_time=clock.real)))
        if isinstance(backend, str):
            backend = open_backend(backend, arm, clock, port=opening.port, start=opening.start)
        resources.callback(backend.close)
        recorder = Recorder(self._sinks, real_time=clock.real)
        resources.callback(recorder.finish)
        gains = joint_gains(arm.model, 1 / arm.rate, backend.modes.drive_damping)
        guard = Guard(arm, backend.modes, gains, routes.router.collision_ahead if routes.router else None)
        if not opening.trips:
            guard.stand_down()
        return Loop(arm, backend, clock, guard, recorder, self._caller, opening.t)

    @cached_property
    def _live(self) -> "Live":
        from armbridge.runtime.live import Live

        return Live(self._loop, self.router)

    def _forget_live(self) -> None:
        if self.is_live:
            self.is_live, self._live.segment = False, None
            self._caller.show(None)

    def _note_run(self, run: Run, state: State, *, continues: bool = False) -> None:
        details = {"controller": run.name, "instance": run.instance, "settings": run.settings}
        flags = {"continues": continues, "restart": isinstance(state, Restart)}
        self._loop.event(
            "run", **details, state=described(state), **{key: True for key in flags if flags[key]}
        )

    def _fire(self, trigger: Trigger) -> None:
        self.stage, self._hold = after(self.stage, trigger), None

    def _become_idle(self) -> None:
        if self.stage in (Stage.WATCHING, Stage.STOPPING):  # or else it was closed from within
            self._fire(Trigger.LATCH if self._fault else Trigger.FINISH)

    @contextmanager
    def _driving(self, *, settle: bool = True) -> Iterator[None]:
        """Inside, the caller has the loop of an enabled arm. If it raises, the arm is stopped first."""
        with self._lock:
            self.raise_fault()
            if self.stage is Stage.CLOSED:
                raise InputError(CLOSED)
            was_powered = self.stage in POWERED
            if was_powered:
                self._fire(Trigger.RUN)
            try:
                with suppress(Cancelled):
                    if not was_powered:
                        self._enable()
                        self._fire(Trigger.RUN)
                with suppress(Cancelled):
                    yield
                if self.stage in (Stage.RAMPING, Stage.RUNNING):
                    self._fire(Trigger.FINISH)
                if settle:
                    self._loop.recorder.settle()
            except BaseException as error:
                if self._loop.is_closed and isinstance(error, Exception):
                    return  # a signal handler closed the bridge under a tick
                is_bus = isinstance(error, BusError) and self.stage in POWERED
                failure = Fault(str(error), cause="bus") if is_bus else error
                self._stop(failure)
                if (interruption := self._deferred()) and isinstance(failure, Exception):
                    _log.error("%s", told(failure))
                    raise interruption from None
                if failure is error:
                    raise
                raise failure from error

    def _enable(self) -> None:
        arm, loop, backend = self._arm, self._loop, self._loop.backend
        after(self.stage, Trigger.ENABLE)
        loop.look()
        refuse_to_enable(arm, self.modes, loop.gains, loop.anchor, on_bus=not backend.is_simulation)
        self._rest = None if arm.file.stop.pose is None else arm.pose(arm.file.stop.pose)
        if self.router is not None or self._rest is not None or not backend.powered:
            self._routes.load(loop.anchor)
        loop.guard.arm_all()
        loop.servo_faults.clear()
        loop.look()
        was_powered = backend.powered
        backend.enable(arm.rate)
        self._fire(Trigger.ENABLE)
        self.interrupts = Interrupts()
        loop.look()
        if self._rest is None and not was_powered:  # where it lay unpowered, it can be let go again
            self._rest = np.clip(loop.anchor, arm.limits.lower, arm.limits.upper)
        loop.guard.allow_start(loop.anchor)
        if was_powered:
            take_over_powered(loop)
        else:
            ramp_in(loop)
        self._fire(Trigger.FINISH)

    def _stop(
        self, cause: BaseException | None, how: Callable[[Stop], Outcome] | None = None
    ) -> Outcome | None:
        """By default, runs the stop policy. Returns None if the arm is not powered."""
        if self.stage not in POWERED:
            return None
        loop, policy = self._loop, self._arm.file.stop.policy
        self._fire(Trigger.STOP)
        loop.end_tick()
        self._handover.forget()
        self._forget_live()
        if isinstance(cause, Fault):
            self._fault, cause.ticks = cause, loop.recorder.recent()
            loop.event("fault", cause=cause.cause, joint=cause.joint, message=str(cause))
        elif isinstance(cause, Exception):
            loop.event("fault", cause="exception", joint=None, message=repr(cause))
        elif isinstance(cause, KeyboardInterrupt):
            self.interrupts.note()
        if loop.backend.is_simulation and policy == "park" and self._rest is None and cause is None:
            loop.backend.stop("hold")  # a simulation has nowhere that it rests, and nothing to drop
            outcome = Outcome("left where it was", True)
        else:
            stop = Stop(loop, self._rest, self._routes.park, self.interrupts)
            try:
                outcome = how(stop) if how else stop.run(policy)
            except Cancelled:  # a signal handler has closed the bridge meanwhile, with a stop of its own
                return None
        loop.event("stop", policy=policy, outcome=outcome.words, bus=asdict(loop.backend.health))
        self._become_idle()
        if isinstance(cause, Exception):
            cause.add_note(f"The arm was {outcome.words.removesuffix('.')}.")
        elif not outcome.done:
            self._unreported = Fault(f"the arm was {outcome.words}", cause="stop")
        elif cause is not None or self.interrupts.count or self.interrupts.deferred:
            _log.info("Interrupted. The arm was %s.", outcome.words)
        try:
            loop.recorder.settle()
        except KeyboardInterrupt as interruption:
            self.interrupts.deferred = interruption
        return outcome

    def _deferred(self) -> BaseException | None:
        """What interrupted the last stop, once, if this is the process that it was meant for."""
        interruption, self.interrupts.deferred = self.interrupts.deferred, None
        return None if self._loop.clock.real else interruption
