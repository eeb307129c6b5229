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
from typing import Any

from armbridge import system
from armbridge.children import Channel, Disconnected, serve
from armbridge.clock import Clock, RealClock
from armbridge.errors import Fault
from armbridge.logs.ticks import Event, Ticks
from armbridge.runtime.client_segment import ClientSegment
from armbridge.runtime.lifecycle import Stage
from armbridge.runtime.loop import Caller, Loop, Segment
from armbridge.runtime.messages import (
    Answer,
    BuiltIn,
    Call,
    InClient,
    Interrupt,
    Order,
    Reply,
    Run,
    Sample,
    Shown,
)
from armbridge.runtime.payload import Payload
from armbridge.runtime.supervisor import Supervisor
from armbridge_controllers.control.laws import BUILT_IN
from armbridge_controllers.dynamics.model import Model
from armbridge_urdf.errors import ArmbridgeError

_CANCELLING = ("stop", "halt", "close")  # these calls do not wait for the one before
_IDLE_SECONDS = 0.1  # between looks for a signal
_MOST_UNSENT = 1000  # batches of ticks, 20 s of them, that a frozen client may be owed
_MOST_UNSEEN = 10  # messages that a client may be owed, and still be shown each tick
# Imported now, and not with the arm powered, when a motion of theirs arrives.
_MOTIONS = ("trajectories.excitation", "trajectories.sampled", "trajectories.sweep", "planning.trajectory")


class Client(Caller):
    """The client, heard whenever the loop waits. It is also the sink that sends the client the record."""

    def __init__(self, channel: Channel, clock: Clock) -> None:
        self.channel, self.clock = channel, clock
        self.supervisor: Supervisor | None = None
        self.calls: deque[Call] = deque()
        self.answer: Answer | None = None
        self.call_number = self._answering = 0
        self.models: list[Model] = []
        self._dropped = 0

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
        adopted = ClientSegment(
            **{each.name: getattr(segment, each.name) for each in fields(segment) if each.init}
        )
        adopted.client = self
        adopted.call_number = self._answering = self.call_number
        return adopted

    def show(self, loop: Loop | None) -> None:
        if loop is None:
            self.channel.send(Shown(b"", b""))
        elif (
            self.channel.backlog < _MOST_UNSEEN
            or self.supervisor is None
            or self.supervisor.stage is Stage.RUNNING
        ):
            self.channel.send(Shown(loop.last_row().tobytes(), loop.anchor.tobytes()))

    def note_payload(self, new: Payload) -> None:
        self.channel.send(new)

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
            case Answer(call=self._answering):
                self.answer = message
            case (bytes(), bool()) | Order() if self.supervisor:
                self.supervisor.aim(message)
            case Sample() if self.supervisor:
                self.supervisor.record(*message)
            case Call(method="state" | "world" | "set_payload"):
                self.execute(message)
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
        if self.channel.backlog >= _MOST_UNSENT:
            self._dropped += len(ticks)
        else:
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
    supervisor.load_live()
    # By default another thread keeps the interpreter for 5 ms, and a full collection takes 50.
    sys.setswitchinterval(2e-4)
    gc.freeze()
    channel.send(Reply(call.number, supervisor.modes, None))
    for failure in client.serve(supervisor):
        print(f"armbridge: {failure}", file=sys.stderr)


if __name__ == "__main__":
    serve(_supervise)
