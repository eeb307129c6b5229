"""A supervisor in another process, as the user's process sees it. `process.py` is the other end.

Nothing here is needed for the arm's safety. The user's code is run by the thread that called `run`.
A controller on a live target goes on between steps, so it has a thread of its own.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from itertools import count
from queue import Empty
from typing import TYPE_CHECKING, Any

import numpy as np

from armbridge.children import Child
from armbridge.errors import Fault, told
from armbridge.logs.history import History
from armbridge.logs.ticks import Event, Sink, Ticks, state_in
from armbridge.runtime.controllers import is_built_in
from armbridge.runtime.lifecycle import CLOSED
from armbridge.runtime.live_client import LiveClient
from armbridge.runtime.messages import (
    Aim,
    BuiltIn,
    Call,
    Ending,
    InClient,
    Interrupt,
    Opening,
    Order,
    Query,
    Reply,
    Run,
    Sample,
    Shown,
    UserError,
)
from armbridge.runtime.payload import Payload, load
from armbridge.runtime.recorder import Recorder
from armbridge.runtime.user_code import PendingCall, is_built_in_motion
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.laws import settings_of
from armbridge_controllers.control.signals import State
from armbridge_controllers.trajectories.base import Motion
from armbridge_urdf.errors import InputError

if TYPE_CHECKING:
    from armbridge.hardware.backend import Modes
    from armbridge.runtime.stopping import Outcome

_PROCESS = "armbridge.runtime.process"
_WAKE_SECONDS = 0.1  # Windows takes no Ctrl-C in a wait
_CATCH_UP_SECONDS = 0.3
_EXIT_SECONDS = 3.0  # for a supervisor that has closed, or has not opened: neither has a powered arm

_started_early: ContextVar[list[Child] | None] = ContextVar("started_early", default=None)
_log = logging.getLogger("armbridge")


@contextmanager
def head_start(wanted: bool) -> Iterator[None]:
    """Starts a supervisor's process now, for the next that is opened inside, so that both load at once."""
    if not wanted or _started_early.get():
        yield
        return
    token = _started_early.set(children := [Child(_PROCESS)])
    try:
        yield
    finally:
        _started_early.reset(token)
        for child in children:
            child.end(0)


class SupervisorProcess:
    """Has the methods of a `Supervisor`. If anything interrupts one, the arm is stopped first."""

    router = None

    def __init__(self, opening: Opening, sink: Sink) -> None:
        early = _started_early.get()
        self._child = early.pop() if early else Child(_PROCESS)
        self._dt, self._t, self._models = 1 / opening.arm.rate, opening.t, [opening.arm.model]
        self._arm, self._numbers = opening.arm, count(1)
        self._pending: dict[int, PendingCall] = {}
        self._ended: Exception | None = None
        self._is_expected_to_end = True
        self._recorder = Recorder(sink, real_time=True)
        self._live = LiveClient(self._child.send, self._dt)
        self._live_call: PendingCall | None = None
        self._previous_live_call: PendingCall | None = None
        self._live_error: BaseException | None = None
        self._child.listen(self._hear, self._note_end)
        try:
            self.modes: Modes = self._await(self._send("open", opening))
        except BaseException:
            self._finish()
            raise
        self._max_kd, self._is_expected_to_end = self.modes.drive_damping, False

    def state(self) -> State:
        if asked := self._asked_state():
            return asked
        if shown := self._live.shown:
            return self._state_of(np.frombuffer(shown.row))
        state: State = self._await(self._send("state"))
        return state

    def world(self, method: str, *arguments: Any) -> Any:
        return self._await(self._send("world", method, *arguments))

    def record(self, name: str, values: Array) -> None:
        asked = self._asked_state()
        self._child.send(Sample(name, values, asked.t if asked else None))

    def set_payload(self, new: Payload) -> None:
        self._await(self._send("set_payload", new))

    def catch_up(self, history: History) -> None:
        """An arm that is neither held nor watched has no tick to wait for, so that wait runs out."""
        t, deadline = self.state().t, time.monotonic() + _CATCH_UP_SECONDS
        while history.latest < t and time.monotonic() < deadline:
            time.sleep(self._dt)

    def anchor(self) -> tuple[State, Array]:
        if shown := self._live.shown:
            return self.state(), np.frombuffer(shown.anchor).copy()
        anchor: tuple[State, Array] = self._await(self._send("anchor"))
        return anchor

    def route(self, start: Array, goal: Array) -> Motion:
        route: Motion = self._drive(self._send("route", start, goal))
        return route

    def prepare(self, first: Array | None, controller: str) -> State:
        self._raise_live_error()
        state: State = self._drive(self._send("prepare", first, controller))
        return state

    def run(self, run: Run) -> State:
        state: State = self._drive(self._send("run", self._without_users_code(run), run=run))
        return state

    @property
    def is_live(self) -> bool:
        return self._live.shown is not None

    def go_live(self, run: Run) -> Array:
        number = next(self._numbers)
        before = self._previous_live_call = self._live_call
        self._live_call = None if run.reset_from is None else PendingCall(number, run)
        if call := self._live_call:
            call.thread = threading.Thread(target=self._control, args=(call,), name="armbridge controller")
            call.thread.daemon = True
            call.thread.start()
        try:
            goal: Array = self._drive(self._send("go_live", self._without_users_code(run), number=number))
        finally:
            self._previous_live_call = None
            if before:
                before.inbox.put(Reply(before.number, None, None))
        return goal

    def step(self, given: Aim | Order | None, seconds: float | None) -> State:
        try:
            row = self._live.step(given, seconds)
        except (KeyboardInterrupt, SystemExit) as error:
            if isinstance(error, KeyboardInterrupt):
                self._child.send(Interrupt())
            raise self.stop(error) from None
        if row is not None:
            return self._state_of(row)
        self._raise_live_error()
        if self._is_expected_to_end:  # another thread has closed the bridge
            raise InputError(CLOSED)
        self._drive(self._send("raise_fault"))
        return self.state()

    def end_live(self) -> None:
        self._drive(self._send("end_live"))

    def watch(self, run: Run) -> State:
        state: State = self._drive(self._send("watch", self._without_users_code(run), run=run))
        return state

    def release(self, at_once: bool) -> "Outcome":
        outcome: Outcome = self._drive(self._send("release", at_once))
        return outcome

    def stop(self, error: BaseException) -> BaseException:
        reply, interruption = self._await_stop(self._send("stop", _sendable(error)))
        for note in getattr(reply.value, "__notes__", ()):
            error.add_note(note)
        if isinstance(error, Fault) and reply.value:
            error.ticks = reply.value.ticks
        if interruption and isinstance(error, Exception):
            _log.error("%s", told(error))
            raise interruption from None
        return error

    def halt(self) -> None:
        self._child.send(Call(0, "halt", ()))

    def close(self, cause: BaseException | None = None, keep_log: bool = False) -> Ending:
        self._is_expected_to_end = True
        reply, interruption = self._await_stop(self._send("close", cause and _sendable(cause), keep_log))
        self._finish()
        t, log, errors = reply.value or Ending(self._t, None, [])
        errors = [interruption, self._take_live_error(), reply.error, *errors]
        return Ending(t, log, [error for error in errors if error is not None])

    def _state_of(self, row: Array) -> State:
        return state_in(row, self._dt, self._max_kd)

    def _asked_state(self) -> State | None:
        """The state that the user's code was given, if this thread is in it."""
        for call in (*self._pending.values(), self._live_call):
            if call and call.thread is threading.current_thread() and call.in_users_code:
                return call.state
        return None

    def _control(self, call: PendingCall) -> None:
        """Answers for a live controller. What it raises stops the arm, and the next call raises it."""
        try:
            while isinstance(query := call.inbox.get(), Query):
                call.answer(query, self._state_of, self._child.send)
        except BaseException as error:
            self._live_error = error
            self.stop(error)

    def _take_live_error(self) -> BaseException | None:
        error, self._live_error, call = self._live_error, None, self._live_call
        if error is not None and call and call.thread is not threading.current_thread():
            call.thread.join()
        return error

    def _raise_live_error(self) -> None:
        if error := self._take_live_error():
            raise error

    def _end_live(self) -> None:
        self._live.hear(None)
        if call := self._live_call:
            call.inbox.put(Reply(call.number, None, None))

    def _finish(self) -> None:
        self._ended = self._ended or InputError(CLOSED)
        self._child.end(_EXIT_SECONDS)
        self._recorder.finish()

    def _without_users_code(self, run: Run) -> Run:
        controller: Any = None if run.controller is None else InClient()
        if is_built_in(law := run.controller):
            if not any(law.model is model for model in self._models):
                self._models.append(law.model)
                self._child.send(Call(0, "add_model", (law.model,)))
            controller = BuiltIn(law.name, self._models.index(law.model), settings_of(law))
        motion: Any = run.motion if run.motion is None or is_built_in_motion(run.motion) else InClient()
        until: Any = None if run.until is None else InClient()
        return replace(run, controller=controller, motion=motion, until=until)

    def _send(self, method: str, *arguments: object, run: Run | None = None, number: int = 0) -> PendingCall:
        call = PendingCall(number or next(self._numbers), run)
        self._pending[call.number] = call
        if self._ended is None:
            self._child.send(Call(call.number, method, arguments))
        else:
            call.finish(Reply(call.number, None, self._ended))
        return call

    def _next(self, call: PendingCall) -> Query | Reply:
        while True:
            with suppress(Empty):
                return call.inbox.get(timeout=_WAKE_SECONDS)

    def _await(self, call: PendingCall) -> Any:
        """The call's result. Meanwhile this thread answers the supervisor's queries."""
        try:
            while isinstance(message := self._next(call), Query):
                if call.reply is None:
                    call.answer(message, self._state_of, self._child.send)
        finally:
            self._pending.pop(call.number, None)
        if message.error:
            raise message.error
        return message.value

    def _drive(self, call: PendingCall) -> Any:
        """As `_await`, for a call that may move the arm: an error in this process stops the arm first."""
        try:
            return self._await(call)
        except BaseException as error:
            if not (call.reply and error is call.reply.error):
                self._pending[call.number] = call
                if isinstance(error, KeyboardInterrupt):
                    self._child.send(Interrupt())
                self.stop(error)
                self._pending.pop(call.number, None)
                if call.reply and call.reply.error:  # a fault came first, and must not be hidden
                    _log.error("%s", told(call.reply.error))
            raise

    def _await_stop(self, call: PendingCall) -> tuple[Reply, BaseException | None]:
        """Waits for a stop whatever comes, and passes Ctrl-C on. Returns any interruption with the reply."""
        interruption = None
        while call.reply is None:
            try:
                with suppress(Empty):
                    call.inbox.get(timeout=_WAKE_SECONDS)
            except (KeyboardInterrupt, SystemExit) as error:
                interruption = error
                if isinstance(error, KeyboardInterrupt):
                    self._child.send(Interrupt())
        self._pending.pop(call.number, None)
        return call.reply, interruption

    def _hear(self, message: object) -> None:
        match message:
            case Shown(row=b""):
                self._end_live()
            case Shown():
                self._live.hear(message)
            case Query(call=number):
                for call in (self._live_call, self._previous_live_call, self._pending.get(number)):
                    if call and call.number == number:
                        call.inbox.put(message)
                        break
            case Reply(number=number) if call := self._pending.get(number):
                call.finish(message)
            case Payload():
                load(self._arm, message)
            case Ticks():
                for row in message.rows:
                    self._recorder.add_tick(row)
            case Event():
                self._t = message.t
                self._recorder.add_event(message)
            case logging.LogRecord() if (logger := logging.getLogger(message.name)).isEnabledFor(
                message.levelno
            ):
                logger.handle(message)

    def _note_end(self) -> None:
        fault = Fault(
            "the supervisor process has ended, and nothing is commanding the arm. Unless it stopped the arm "
            "first, the servos are left to their watchdog: support the arm, and see to its power.",
            cause="supervisor",
        )
        self._ended = self._ended or fault
        self._end_live()
        if not self._is_expected_to_end:
            _log.error("%s", fault)
        for call in tuple(self._pending.values()):
            if call.reply is None:
                call.finish(Reply(call.number, None, self._ended))


def _sendable(error: BaseException) -> BaseException:
    """What the supervisor needs to know of an error in this process."""
    if isinstance(error, Fault):
        return Fault(str(error), cause=error.cause, joint=error.joint)
    if isinstance(error, Exception):
        return UserError(repr(error))
    return KeyboardInterrupt() if isinstance(error, KeyboardInterrupt) else SystemExit()
