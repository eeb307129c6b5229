"""The one loop: wait, read, check, sample the target, run the controller, guard, write, record."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from armbridge.arm.arm import Arm
from armbridge.backends.base import Backend
from armbridge.clock import Clock
from armbridge.errors import BusError, Fault
from armbridge.loop.guard import Guard
from armbridge.loop.interrupts import Interrupts
from armbridge.loop.recorder import Recorder
from armbridge.loop.requests import fill_request
from armbridge.loop.ticks import EFFORT, QD, SCALARS, Event, Phase, Q, Ticks
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.gains import IDEAL_DRIVE
from armbridge_controllers.control.signals import Controller, State, Target
from armbridge_controllers.motion.base import Motion

_T, _SENT_AT, _PHASE, _LATE, _BUS_ERRORS = range(len(SCALARS))


class Loop:
    """Ticks on one backend. One thread drives it at a time.

    `anchor` is where the next motion starts: the last target if the arm was following it, so that a
    sagging joint keeps its holding torque, and otherwise where the arm was measured. `thinking` is the
    number of the tick whose user's controller has not returned yet, or 0.
    """

    def __init__(
        self,
        arm: Arm,
        backend: Backend,
        clock: Clock,
        guard: Guard,
        recorder: Recorder,
        interrupts: Interrupts,
        t: float,
    ) -> None:
        self.arm, self.backend, self.clock, self.guard = arm, backend, clock, guard
        self.recorder, self.interrupts = recorder, interrupts
        self.dt = 1 / arm.rate
        self.ticks = self.missed = self.thinking = 0
        self._seized: Fault | None = None
        self._gate = threading.Lock()
        self._origin = clock.now() - t
        self._deadline: float | None = None
        n = len(arm.joint_names)
        self._row = Ticks.blank(1, n).rows[0]
        vectors = self._row[len(SCALARS) :].reshape(-1, n)
        self.reading, self._target, self._request, self._sent, self._totals = np.split(
            vectors, [6, 9, 14, 19]
        )
        self._decisions = vectors[6:]
        self._row[_T] = t
        self.max_kd = np.minimum(
            np.where(backend.modes.position_only, 0.0, backend.modes.max_kd), IDEAL_DRIVE
        )
        self.anchor: Array = np.zeros(n)

    @property
    def t(self) -> float:
        return float(self._row[_T])

    def now(self) -> float:
        return self.clock.now() - self._origin

    def state(self) -> State:
        """The last reading, as arrays that the caller may keep."""
        q, qd, effort = self.reading[: EFFORT + 1].copy()
        command = self._totals[1]
        measured = effort[0] == effort[0] or not np.isnan(effort).all()
        sent = command.copy() if command[0] == command[0] else None
        return State(self.t, q, qd, effort if measured else None, self.dt, sent, self.max_kd)

    def event(self, kind: str, **details: Any) -> None:
        self.recorder.add_event(Event(self.t, kind, details))

    def look(self) -> None:
        """Reads once, outside the rhythm of the loop, and takes that pose as the anchor."""
        self.backend.read(self.reading)
        self._row[_T] = max(self.now(), self._row[_T])
        self.anchor = self.reading[Q].copy()

    def take_over(self, torque: Array | None) -> None:
        """Forgets what was sent before. `torque` is what the motors give now, if that is known."""
        self._decisions[:] = np.nan
        if torque is not None:
            self._totals[1] = torque

    def watch(self, seconds: float, until: Callable[[], bool] | None) -> None:
        """Ticks that only read."""
        self.take_over(None)
        begun = None
        while not self._finished(begun, seconds, until, Phase.WATCH):
            self._sense(Phase.WATCH)
            begun = self.t if begun is None else begun
            self.anchor = self.reading[Q].copy()
            self._record()

    def follow(
        self,
        controller: Controller,
        motion: Motion,
        seconds: float,
        phase: Phase,
        *,
        tracking: bool,
        until: Callable[[], bool] | None = None,
        stopping: bool = False,
        clear: bool = False,
    ) -> None:
        """Ticks under a controller that has been reset, for `seconds` or `until` it says so.

        With `tracking` the guard watches the tracking error. `clear` says that the motion is known to
        hit nothing. While `stopping`, the guard lets off all that does not blind or block the arm.
        """
        begun = None
        keeps_target = tracking and getattr(controller, "follows_target", False)
        while not self._finished(begun, seconds, until, Phase.STOP if stopping else phase):
            before = self.t
            try:
                self._sense(phase, stopping)
                self.guard.check_reading(self.reading, all_trips=not stopping)
                begun = self.t if begun is None else begun
                target = motion.sample(self.t - begun)
                self._target[0], self._target[1], self._target[2] = target.q, target.qd, target.qdd
                if not stopping and phase != Phase.RAMP:
                    self.guard.check_surroundings(self.t, self.reading, target if clear else None)
                if tracking:
                    self.guard.check_tracking(self.reading, self._target[0])
            except Fault:
                self._record_unsent()
                raise
            self.anchor = (self._target[0] if keeps_target else self.reading[Q]).copy()
            result = (
                self._think(controller, target)
                if phase == Phase.RUN
                else controller.update(self.state(), target)
            )
            fill_request(result, target, self._request)
            try:
                elapsed = min(max(self.t - before, self.dt), 3 * self.dt)
                self.guard.limit(self._request, target.push, self.reading, elapsed, self._sent, self._totals)
            except Fault:
                self._record_unsent()
                raise
            self.backend.write(self._sent)
            self._record()

    def seize(self, tick: int, verdict: Fault) -> bool:
        """From another thread: takes the loop from a controller that is still in tick number `tick`."""
        with self._gate:
            if self.thinking == tick:
                self._seized, self.thinking = verdict, 0
            return self._seized is verdict

    def _think(self, controller: Controller, target: Target) -> object:
        state = self.state()
        try:
            self.thinking, self.interrupts.in_controller = self.ticks + 1, True
            return controller.update(state, target)
        finally:
            self.interrupts.in_controller = False
            with self._gate:
                self.thinking, seized = 0, self._seized
            if seized:
                raise seized

    def _finished(
        self, begun: float | None, seconds: float, until: Callable[[], bool] | None, phase: Phase
    ) -> bool:
        if (
            self.interrupts.pending
            and phase != Phase.STOP
            and threading.current_thread() is threading.main_thread()
        ):
            self.interrupts.deliver()
        spent = 0.0 if begun is None else self.t - begun + self.dt
        return spent > seconds - self.dt / 2 or (until is not None and until())

    def _sense(self, phase: Phase, stopping: bool = False) -> None:
        """Waits for the next deadline and reads. A tick that is a period late is given up, not made up."""
        clock, row = self.clock, self._row
        if self._deadline is None:
            self._deadline = clock.now()
        clock.sleep_until(self._deadline)
        row[_PHASE] = phase
        row[_LATE] = late = clock.now() - self._deadline
        skipped = int(late / self.dt)
        self.missed += skipped
        self._deadline += (skipped + 1) * self.dt
        try:
            self.backend.read(self.reading)
        except Fault:
            if not stopping:  # a servo that fails while the arm stops shows in its tracking
                raise
        except BusError as error:
            raise Fault(str(error), cause="bus") from error
        finally:
            row[_T] = clock.now() - self._origin
        if stopping:
            self.reading[QD, self.guard.silent(self.reading)] = 0.0  # or damping would push it for ever

    def _record(self) -> None:
        self._row[_SENT_AT] = self.clock.now() - self._origin
        self._row[_BUS_ERRORS] = self.backend.health.errors
        self.ticks += 1
        self.recorder.add_tick(self._row)

    def _record_unsent(self) -> None:
        """Keeps the reading that tripped the guard. The drives still have the command before."""
        self._row[_PHASE] = Phase.STOP
        self._record()

    def pause(self) -> None:
        """Lets the rhythm start afresh at the next tick, after a time in which none was due."""
        if self._deadline is not None:
            self._deadline = max(self._deadline, self.clock.now())

    def is_still(self) -> bool:
        return bool((np.abs(self.reading[QD]) < 0.02 * self.arm.limits.velocity).all())
