"""Runs the user's controller, motion and `until` in their own process, when the supervisor asks about a tick.

`client_segment.py` is the end that asks.
"""

import signal
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

import numpy as np

from armbridge import system
from armbridge.logs.ticks import target_in
from armbridge.runtime.messages import HANG_SECONDS, Answer, Query, Reply, Run
from armbridge.runtime.requests import fill_request
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import State
from armbridge_controllers.trajectories.base import Motion

_SIGNAL_SECONDS = 0.1  # for a signal that has been sent to arrive


def is_built_in_motion(motion: Motion) -> bool:
    """Whether it is plain mathematics, which the supervisor can sample for itself."""
    return type(motion).__module__.startswith("armbridge_controllers.")


class PendingCall:
    """A call to the supervisor that has not returned, with the `run` whose code it may ask for.

    `in_users_code` is the time at which `thread` went into that code, or None, and `state` what it was given.
    """

    def __init__(self, number: int, run: Run | None) -> None:
        self.number, self._run = number, run
        self.inbox: SimpleQueue[Query | Reply] = SimpleQueue()
        self.reply: Reply | None = None
        self.thread = threading.current_thread()
        self.state: State | None = None
        self.in_users_code: float | None = None
        self._was_interrupted = False
        self._lock = threading.Lock()

    def finish(self, reply: Reply) -> None:
        """If the arm was stopped because the user's code is stuck, interrupts that as Ctrl-C would."""
        self.reply = reply
        self.inbox.put(reply)
        with self._lock:
            is_stuck = (
                self.in_users_code is not None and time.monotonic() - self.in_users_code > HANG_SECONDS / 2
            )
            can_interrupt = signal.getsignal(signal.SIGINT) is signal.default_int_handler
            if reply.error and is_stuck and can_interrupt and self.thread is threading.main_thread():
                self._was_interrupted = True
                system.interrupt_main_thread()

    def answer(
        self, query: Query, state_of: Callable[[Array], State], send: Callable[[Answer], None]
    ) -> None:
        """Runs the user's code on the query's tick, and sends what it gives."""
        try:
            try:
                self.in_users_code = time.monotonic()
                answer = self._run_users_code(query, state_of)
            finally:
                with self._lock:
                    self.in_users_code = None
                if self._was_interrupted:
                    time.sleep(_SIGNAL_SECONDS)  # so that it lands here, if the code had just returned
            send(answer)
        except KeyboardInterrupt:
            if not self._was_interrupted:
                raise

    def _run_users_code(self, query: Query, state_of: Callable[[Array], State]) -> Answer:
        run, row = self._run, np.frombuffer(query.row)
        assert run
        self.state = state_of(row)
        if run.until is not None and run.until():
            return Answer(self.number, None, None)
        motion = None if run.motion is None or is_built_in_motion(run.motion) else run.motion
        controller = None if run.reset_from is None else run.controller
        if motion is None and controller is None:
            return Answer(self.number, b"", None)
        target = target_in(row, query.push) if motion is None else motion.sample(query.time)
        rows = np.empty((8, len(self.state.q)))
        rows[0], rows[1], rows[2] = target.q, target.qd, target.qdd
        if controller is not None:
            fill_request(controller.update(state_of(row), target), target, rows[3:])
        return Answer(self.number, rows.tobytes(), target.push)
