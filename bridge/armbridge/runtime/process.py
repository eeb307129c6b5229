"""The supervisor in a process of its own. `client.py` is the other end.

Invariants: nothing that the client does or fails to do stops the ticks for longer than a command may safely
stand, and the process ends once the client has gone and the arm is stopped.
"""

import gc
import logging
import pickle
import signal
import sys
from collections import deque
from dataclasses import fields, replace
from importlib import import_module
from math import inf
from typing import Any

import numpy as np

from armbridge import system
from armbridge.children import Channel, Disconnected, serve
from armbridge.clock import Clock, RealClock
from armbridge.errors import Fault
from armbridge.logs.ticks import KP, Event, Phase, Ticks
from armbridge.runtime import moves
from armbridge.runtime.lifecycle import Stage
from armbridge.runtime.loop import Caller, Cancelled, Loop, Segment, described
from armbridge.runtime.messages import (
    HANG_SECONDS,
    Answer,
    BuiltIn,
    Call,
    InClient,
    Interrupt,
    Query,
    Reply,
    Run,
)
from armbridge.runtime.requests import fill_request
from armbridge.runtime.supervisor import Supervisor
from armbridge_controllers.control.laws import BUILT_IN
from armbridge_controllers.control.signals import State, Target
from armbridge_controllers.dynamics.model import Model
from armbridge_urdf.errors import ArmbridgeError

# How long a command stands while the user's code works out the next: springs in the drives go on holding
# the arm, and a bare torque does not.
_SPRING_EXPIRY, _TORQUE_EXPIRY = 0.1, 0.04
_CANCELLING = ("stop", "close")  # these calls do not wait for the one before
_IDLE_SECONDS = 0.1  # between looks for a signal
_MOST_UNSENT = 1000  # batches of ticks, 20 s of them, that a frozen client may be owed
# Imported now, and not with the arm powered, when a motion of theirs arrives.
_MOTIONS = ("trajectories.excitation", "trajectories.sampled", "trajectories.sweep", "planning.trajectory")


class Client(Caller):
    """The client, heard whenever the loop waits. It is also the sink that sends the client the record."""

    def __init__(self, channel: Channel, clock: Clock) -> None:
        self.channel, self.clock = channel, clock
        self.supervisor: Supervisor | None = None
        self.calls: deque[Call] = deque()
        self.answer: Answer | None = None
        self.call_number = 0
        self.models: list[Model] = []
        self._wants_ticks, self._dropped = False, 0

    def serve(self, supervisor: Supervisor) -> list[BaseException]:
        """Holds the arm and answers calls until it is closed. Returns the errors that the client missed."""
        self.supervisor = supervisor
        try:
            while supervisor.stage is not Stage.CLOSED and not self.gone:
                if self.clock.now() >= supervisor.next_hold and not self.cancelled:
                    supervisor.hold()
                if self.calls:
                    self.call_number = (call := self.calls.popleft()).number
                    self.cancelled = self.gone or any(each.method in _CANCELLING for each in self.calls)
                    self.execute(call)
                else:
                    self.hear(min(supervisor.next_hold, self.clock.now() + _IDLE_SECONDS))
        finally:
            lost = Fault(
                "the program ended with the bridge open, or the supervisor was told to end", cause="client"
            )
            errors = supervisor.close(lost).errors
        return errors

    def sleep_until(self, clock: Clock, deadline: float) -> None:
        while self.hear(deadline) and clock.now() < deadline:
            pass

    def adopt(self, segment: Segment) -> Segment:
        if InClient not in map(type, (segment.controller, segment.motion, segment.until)):
            return segment
        self.answer = None
        adopted = _ClientSegment(
            **{each.name: getattr(segment, each.name) for each in fields(segment) if each.init}
        )
        adopted.client = self
        return adopted

    def hear(self, deadline: float) -> bool:
        """Deals with one message, if one comes by then."""
        if self.gone:
            self.clock.sleep_until(deadline)
            return False
        try:
            message = self.channel.receive(max(deadline - self.clock.now(), 0.0))
        except Disconnected:
            self.leave()
            return True
        match message:
            case None:
                return False
            case Answer(call=self.call_number):
                self.answer = message
            case Call(method="state"):
                self.execute(message)
            case Call(method="send_ticks"):
                self._wants_ticks = True
            case Call(method="add_model"):
                self.models += message.arguments
            case Call():
                self.calls.append(message)
                self.cancelled |= message.method in _CANCELLING
            case Interrupt() if self.supervisor and self.supervisor.stage is Stage.STOPPING:
                raise KeyboardInterrupt
            case Interrupt() if self.supervisor:
                self.supervisor.interrupts.note()
        return True

    def leave(self, *_: object) -> None:
        self.gone = self.cancelled = True

    def execute(self, call: Call) -> None:
        try:
            reply = Reply(
                call.number, getattr(self.supervisor, call.method)(*map(self._made, call.arguments)), None
            )
        except Exception as error:
            reply = Reply(call.number, None, _sendable(error))
        self.channel.send(reply)

    def add_ticks(self, ticks: Ticks) -> None:
        if self._wants_ticks and self.channel.backlog >= _MOST_UNSENT:
            self._dropped += len(ticks)
        elif self._wants_ticks:
            if self._dropped:
                self.channel.send(Event(float(ticks["t"][0]), "gap", {"ticks": self._dropped}))
            self._dropped = 0
            self.channel.send(ticks)

    def add_event(self, event: Event) -> None:
        self.channel.send(event)

    def close(self) -> None:
        """The channel outlives the record."""

    def _made(self, argument: Any) -> Any:
        if isinstance(argument, Run) and isinstance(law := argument.controller, BuiltIn):
            return replace(argument, controller=BUILT_IN[law.name](self.models[law.model], **law.settings))
        return argument


class _ClientSegment(Segment):
    """A segment whose controller, motion or `until` is the client's. One query at a time is open.

    A tick waits for its answer for as long as the command before may stand. After that the arm is braked and
    held, the motion waits, and the answer is dropped when it comes. `until` alone is asked without waiting.
    """

    client: Client
    _open_for: float | None = None  # seconds of ticks since the open query was sent
    _late_for = 0.0  # seconds for which the arm has been held
    _asked: tuple[State, Target | None] | None = None  # of a controller whose answer has expired
    _stand_in: Segment | None = None
    _has_ended = False

    @property
    def _only_until(self) -> bool:
        return not (isinstance(self.controller, InClient) or isinstance(self.motion, InClient))

    def is_over(self, loop: Loop) -> bool:
        spent = 0.0 if self.time is None else self.time + loop.dt
        if self._stand_in is None and spent > self.seconds - loop.dt / 2:
            return True
        if self._open_for is not None:
            self._collect(loop, loop.deadline)
        return self._has_ended

    def decide(self, loop: Loop) -> Target | None:
        if self._open_for is not None:
            self._open_for += loop.elapsed
        if self._only_until:
            if self._open_for is None:
                self._ask(loop, 0.0, None)
            elif self._open_for > _SPRING_EXPIRY and self.phase != Phase.WATCH:
                return self._hold(loop)
            self._stand_in, self._late_for = None, 0.0
            return super().decide(loop)
        return self._hold(loop) if self._open_for is not None else self._consult(loop)

    def _consult(self, loop: Loop) -> Target | None:
        assert self.motion and self.controller
        time, target = self.advance(loop), None
        if not isinstance(self.motion, InClient):
            self.note_target(loop, target := self.motion.sample(time))
        self._ask(loop, time, target)
        if (answer := self._collect(loop, loop.clock.now() + _expiry(loop))) is None:
            if isinstance(self.controller, InClient) and not self._has_ended:
                self._asked = loop.present_state(), target
            if not self._has_ended:
                self._late_for += loop.now() - loop.t
                loop.read(self)
            return self._hold(loop)
        self._stand_in, self._late_for = None, 0.0
        if target is None:
            self.note_target(loop, target := _target_in(answer))
        if isinstance(self.controller, InClient):
            loop.request[:] = _rows_in(answer)[3:]
        else:
            fill_request(self.controller.update(loop.present_state(), target), target, loop.request)
        return target

    def _ask(self, loop: Loop, time: float, target: Target | None) -> None:
        self._open_for = 0.0
        self.client.channel.send(
            Query(self.client.call_number, loop.row.tobytes(), time, target.push if target else None)
        )

    def _collect(self, loop: Loop, deadline: float) -> Answer | None:
        """The answer to the open query, if it comes by then and does not end the run."""
        client = self.client
        while client.answer is None and not client.cancelled and client.hear(deadline):
            if loop.clock.now() >= deadline:
                break
        if (answer := client.answer) is None:
            if client.cancelled:
                raise Cancelled
            return None
        client.answer = self._open_for = None
        self._has_ended = answer.rows is None
        if self._asked and not self._has_ended:  # what the controller remembers must be replayed too
            state, target = self._asked
            loop.event(
                "late",
                seconds=loop.now() - state.t,
                state=described(state),
                target=described(target or _target_in(answer)),
            )
        self._asked = None
        return None if self._has_ended else answer

    def _hold(self, loop: Loop) -> Target | None:
        if self._has_ended:  # this tick was read before `until` had its say
            loop.mark(Phase.HOLD)
            if np.isfinite(loop.request).all() and self._stand_in is None:
                return Target(*loop.target.copy())
        else:
            loop.mark(Phase.LATE)
            self._late_for += loop.elapsed
        if self._late_for > HANG_SECONDS:
            raise Fault(
                f"the controller hung: for {HANG_SECONDS:g} s, update(), sample() or until() did not return "
                f"within {_SPRING_EXPIRY:g} s. Do slow work in __init__ or reset().",
                cause="hang",
            )
        self._stand_in = self._stand_in or moves.braking(loop)
        return self._stand_in.decide(loop)


def _expiry(loop: Loop) -> float:
    """Seconds for which the command in force may stand, well within the servos' watchdog."""
    seconds = _SPRING_EXPIRY if (loop.sent[KP] > 0).all() else _TORQUE_EXPIRY
    return max(min(seconds, (loop.arm.file.bus.watchdog or inf) / 3), loop.dt)


def _rows_in(answer: Answer) -> Any:
    assert answer.rows is not None
    return np.frombuffer(answer.rows).reshape(8, -1)


def _target_in(answer: Answer) -> Target:
    q, qd, qdd = _rows_in(answer)[:3].copy()
    return Target(q, qd, qdd, answer.push)


def _sendable(error: Exception) -> Exception:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        sendable = ArmbridgeError(repr(error))
        sendable.__notes__ = getattr(error, "__notes__", [])
        return sendable
    return error


class _Forwarder(logging.Handler):
    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel

    def emit(self, record: logging.LogRecord) -> None:
        fields = {key: getattr(record, key) for key in ("name", "levelno", "levelname")}
        self._channel.send(logging.makeLogRecord(fields | {"msg": record.getMessage()}))


def _supervise(channel: Channel) -> None:
    client, logger = Client(channel, RealClock()), logging.getLogger("armbridge")
    logger.setLevel(logging.INFO)
    logger.addHandler(_Forwarder(channel))
    for number in system.TERMINATING_SIGNALS:  # as when the machine shuts down
        signal.signal(number, client.leave)
    for module in _MOTIONS:
        import_module(f"armbridge_controllers.{module}")
    call = channel.receive()
    try:
        supervisor = Supervisor(call.arguments[0], client, client)
    except Exception as error:
        channel.send(Reply(call.number, None, _sendable(error)))
        return
    client.models.append(call.arguments[0].arm.model)
    # By default another thread keeps the interpreter for 5 ms, and a full collection takes 50.
    sys.setswitchinterval(2e-4)
    gc.freeze()
    channel.send(Reply(call.number, supervisor.modes, None))
    for failure in client.serve(supervisor):
        print(f"armbridge: {failure}", file=sys.stderr)


if __name__ == "__main__":
    serve(_supervise)
