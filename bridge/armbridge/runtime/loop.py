"""The one loop: wait, read, check, sample the target, run the controller, guard, write, record."""

import threading
from collections.abc import Callable
from functools import partial
from math import isnan
from typing import Any, TypeVar

import numpy as np

from armbridge.clock import Clock
from armbridge.config.arm import Arm
from armbridge.errors import BusError, Fault
from armbridge.hardware.backend import Backend
from armbridge.logs.ticks import EFFORT, QD, SCALARS, VECTORS, Event, Phase, Q, Ticks
from armbridge.runtime.guard import Guard
from armbridge.runtime.interrupts import Interrupts
from armbridge.runtime.recorder import Recorder
from armbridge.runtime.requests import fill_request
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.gains import IDEAL_DRIVE
from armbridge_controllers.control.signals import Controller, State
from armbridge_controllers.trajectories.base import Motion

_T, _SENT_AT, _PHASE, _LATE, _BUS_ERRORS = range(len(SCALARS))

_STALL_SECONDS = 0.03

Result = TypeVar("Result")


class Loop:
    """Ticks on one backend. One thread drives it at a time.

    `anchor` is where the next motion starts: the last target if the arm was following it, so that a
    sagging joint keeps its holding torque, and otherwise where the arm was measured. `thinking` is the
    number of the call into the user's code that has not returned yet, or 0. Once `cancelled` is set, by
    any thread, only a stop is still followed.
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
        self._stall = max(_STALL_SECONDS, 4 * self.dt)
        self.thinking = self._calls = 0
        self.cancelled = False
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
        self._finished_row = self._row.copy()

    @property
    def t(self) -> float:
        return float(self._row[_T])

    def now(self) -> float:
        return self.clock.now() - self._origin

    def state(self) -> State:
        """The last whole tick, which any thread may ask for, as arrays that the caller may keep."""
        return self._state_in(self._finished_row)

    def _state_in(self, row: Array) -> State:
        vectors = row[len(SCALARS) :].reshape(len(VECTORS), -1).copy()
        effort, command = vectors[EFFORT], vectors[-1]
        measured = None if isnan(effort[0]) and np.isnan(effort).all() else effort
        sent = None if isnan(command[0]) else command
        return State(float(row[_T]), vectors[Q], vectors[QD], measured, self.dt, sent, self.max_kd)

    def event(self, kind: str, **details: Any) -> None:
        self.recorder.add_event(Event(self.t, kind, details))

    def look(self) -> None:
        """Reads once, outside the rhythm of the loop, and takes that pose as the anchor."""
        self.backend.read(self.reading)
        self._row[_T] = max(self.now(), self._row[_T])
        self.anchor, self._finished_row = self.reading[Q].copy(), self._row.copy()

    def take_over(self, torque: Array | None) -> None:
        """Forgets what was sent before. `torque` is what the motors give now, if that is known."""
        self._decisions[:] = np.nan
        if torque is not None:
            self._totals[1] = torque
        self._finished_row = self._row.copy()

    def watch(self, seconds: float, until: Callable[[], bool] | None) -> None:
        """Ticks that only read."""
        self.take_over(None)
        begun = None
        while not self._finished(begun, seconds, until, False):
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
        watches_surroundings = not stopping and phase != Phase.RAMP
        sample, update = motion.sample, controller.update
        if phase == Phase.RUN:
            sample, update = partial(self._attended, sample), partial(self._attended, update)
            until = until and partial(self._attended, until)
        while not self._finished(begun, seconds, until, stopping):
            before = self.t
            try:
                self._sense(phase, stopping)
                self.guard.check_reading(self.reading, all_trips=not stopping)
                t = self.t
                if begun is None:
                    begun = t
                elif t - before > self._stall:
                    begun += self._time_lost(t - before)
                target = sample(t - begun)
                self._target[0], self._target[1], self._target[2] = target.q, target.qd, target.qdd
                if watches_surroundings:
                    self.guard.check_surroundings(t, self.reading, target if clear else None)
                if tracking:
                    self.guard.check_tracking(self.reading, self._target[0])
                self.anchor = (self._target[0] if keeps_target else self.reading[Q]).copy()
                fill_request(update(self._state_in(self._row), target), target, self._request)
                elapsed = min(max(t - before, self.dt), 3 * self.dt)
                self.guard.limit(self._request, target.push, self.reading, elapsed, self._sent, self._totals)
            except Fault as fault:
                if fault is not self._seized:
                    self._row[_PHASE] = Phase.STOP  # the drives still have the command before
                    self._record()
                raise
            self.backend.write(self._sent)
            self._record()

    def seize(self, call: int, verdict: Fault) -> bool:
        """From another thread: takes the loop if the user's code is still in call number `call`."""
        with self._gate:
            if self.thinking == call:
                self._seized, self.thinking = verdict, 0
            return self._seized is verdict

    def leave_users_code(self) -> None:
        """Ends the watch for a hang, since the user's code has itself called for the stop."""
        with self._gate:
            self.thinking, self.interrupts.in_users_code = 0, False

    def _attended(self, function: Callable[..., Result], *arguments: object) -> Result:
        """Calls the user's code in such a way that the loop can be taken from it if it hangs."""
        try:
            self.thinking = self._calls = self._calls + 1
            self.interrupts.in_users_code = True
            return function(*arguments)
        finally:
            self.interrupts.in_users_code = False
            with self._gate:
                self.thinking, seized = 0, self._seized
            if seized:
                raise seized

    def _time_lost(self, seconds: float) -> float:
        """How much of a stall the arm did not spend going on along its motion.

        The motion waits for that long, or its target would leap and be chased with the whole effort.
        """
        speed = self._target[1] / self.arm.limits.velocity
        if not speed.any():
            return 0.0
        moved = (self.reading[Q] - self.state().q) / self.arm.limits.velocity
        return seconds - float(np.clip(moved @ speed / (speed @ speed), self.dt, seconds))

    def _finished(
        self, begun: float | None, seconds: float, until: Callable[[], bool] | None, stopping: bool
    ) -> bool:
        if self.interrupts.pending and not stopping:
            self.interrupts.deliver()
        spent = 0.0 if begun is None else self.t - begun + self.dt
        if spent > seconds - self.dt / 2 or (until is not None and until()):
            return True
        return self.cancelled and not stopping

    def _sense(self, phase: Phase, stopping: bool = False) -> None:
        """Waits for the next deadline and reads. A tick that is a period late is given up, not made up."""
        clock, row = self.clock, self._row
        if self._deadline is None:
            self._deadline = clock.now()
        clock.sleep_until(self._deadline)
        row[_PHASE] = phase
        woke = clock.now()
        row[_LATE] = late = woke - self._deadline
        skipped = int(late / self.dt)
        self._deadline += (skipped + 1) * self.dt
        try:
            self.backend.read(self.reading)
            if clock.now() - woke > self._stall:  # what was read is from before the stall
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
        self._finished_row = self._row.copy()
        self.recorder.add_tick(self._finished_row)

    def pause(self) -> None:
        """Lets the rhythm start afresh at the next tick, after a time in which none was due."""
        if self._deadline is not None:
            self._deadline = max(self._deadline, self.clock.now())

    def is_still(self) -> bool:
        return bool((np.abs(self.reading[QD]) < 0.02 * self.arm.limits.velocity).all())
