"""Planning in another process, so that the loop never waits for it. Run as a module, this is that process.

The two ends exchange pickles over the child's standard input and output: first the arm, then a job at a
time.
"""

import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from armbridge.children import become_child, start_child
from armbridge_urdf.errors import ArmbridgeError

if TYPE_CHECKING:
    from armbridge.config.arm import Arm
    from armbridge_controllers.planning.trajectory import Trajectory


class PlanningProcess:
    """Started by the first job, and again by the next job if it dies. Jobs are done in order."""

    def __init__(self, arm: "Arm") -> None:
        self._arm = pickle.dumps(arm)
        self._jobs: SimpleQueue[tuple[Future[Trajectory], bytes] | None] = SimpleQueue()
        self._child: subprocess.Popen[bytes] | None = None
        self._closed, self._lock = False, threading.Lock()
        # An executor refuses work once the interpreter is exiting, which is when an arm may have to park.
        self._thread = threading.Thread(target=self._relay, name="armbridge planning", daemon=True)
        self._thread.start()

    def submit(self, job: str, *arguments: object) -> "Future[Trajectory]":
        """Calls the function of `jobs.py` with this name."""
        future: Future[Trajectory] = Future()
        if self._closed:
            future.set_exception(ArmbridgeError("the planner has been closed"))
        else:
            self._jobs.put((future, pickle.dumps((job, arguments))))
        return future

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._child:
                self._child.kill()
        self._jobs.put(None)
        self._thread.join()

    def _relay(self) -> None:
        while job := self._jobs.get():
            future, request = job
            if not future.set_running_or_notify_cancel():
                continue
            try:
                answer = self._ask(request)
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                self._reap()
                answer = ArmbridgeError(f"the planning process ended without an answer ({error})")
            if isinstance(answer, Exception):
                future.set_exception(answer)
            else:
                future.set_result(answer)
        self._reap()

    def _ask(self, request: bytes) -> Any:
        if self._child and self._child.poll() is not None:
            self._reap()
        with self._lock:
            if self._closed:
                return ArmbridgeError("the planner has been closed")
            if not self._child:
                self._child, request = start_child(__name__), self._arm + request
            child = self._child
        assert child.stdin and child.stdout
        child.stdin.write(request)
        child.stdin.flush()
        return pickle.load(child.stdout)

    def _reap(self) -> None:
        with self._lock:
            child, self._child = self._child, None
        if child:
            child.kill()
            with suppress(OSError), child:
                pass


def _serve() -> None:
    answers = become_child()

    from armbridge.runtime.planning import jobs
    from armbridge.runtime.planning.workspace import Workspace

    requests: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    with Workspace(requests.get()) as workspace:
        while True:
            job, arguments = requests.get()
            try:
                answer = getattr(jobs, job)(workspace, *arguments)
            except Exception as error:  # raised again in the parent
                answer = error
            pickle.dump(answer, answers)
            answers.flush()


if __name__ == "__main__":
    _serve()
