"""Planning in another process, so that the loop never waits for it. Run as a module, this is that process.

It is sent the arm and then the jobs, and answers each in turn.
"""

import os
import threading
from collections import deque
from concurrent.futures import Future
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from armbridge.children import Channel, Child, serve
from armbridge_urdf.errors import ArmbridgeError

if TYPE_CHECKING:
    from armbridge.config.arm import Arm
    from armbridge_controllers.planning.trajectory import Trajectory


class PlanningProcess:
    """Started by the first job, and again by the next job if it dies. Jobs are done in order."""

    def __init__(self, arm: "Arm") -> None:
        self._arm = arm
        self._child: Child | None = None
        self._waiting: deque[Future[Trajectory]] = deque()
        self._closed, self._lock = False, threading.Lock()

    def submit(self, job: str, *arguments: object) -> "Future[Trajectory]":
        """Calls the function of `jobs.py` with this name."""
        future: Future[Trajectory] = Future()
        future.set_running_or_notify_cancel()
        with self._lock:
            if self._closed:
                future.set_exception(ArmbridgeError("the planner has been closed"))
                return future
            if self._child is None:
                self._child = Child(__name__)
                self._child.send(self._arm)
                self._child.listen(self._take_answer, self._fail_waiting)
            self._waiting.append(future)
            self._child.send((job, arguments))
        return future

    def close(self) -> None:
        with self._lock:
            self._closed, child, self._child = True, self._child, None
        if child:
            child.end(0)

    def _take_answer(self, answer: Any) -> None:
        future = self._waiting.popleft()
        if isinstance(answer, Exception):
            future.set_exception(answer)
        else:
            future.set_result(answer)

    def _fail_waiting(self) -> None:
        with self._lock:
            child, self._child = self._child, None
            waiting, self._waiting = self._waiting, deque()
        if child:
            child.end(0)
        for future in waiting:
            future.set_exception(ArmbridgeError("the planning process ended without an answer"))


def _plan(parent: Channel) -> None:
    from armbridge.runtime.planning import jobs
    from armbridge.runtime.planning.workspace import Workspace

    requests: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        for request in parent:
            requests.put(request)
        os._exit(0)  # in the middle of a search, if need be

    threading.Thread(target=listen, daemon=True).start()
    workspace = Workspace(requests.get())
    while True:
        job, arguments = requests.get()
        try:
            parent.send(getattr(jobs, job)(workspace, *arguments))
        except Exception as error:  # raised again in the parent
            parent.send(error)


if __name__ == "__main__":
    serve(_plan)
