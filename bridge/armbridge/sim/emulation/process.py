"""An emulator in a process of its own, which lives exactly as long as its parent wants it."""

import gc
import pickle
import select
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

from armbridge.children import become_child, start_child
from armbridge.config.arm import Arm
from armbridge.errors import BusError
from armbridge.sim.emulation.body import EmulatedArm
from armbridge.sim.emulation.pty_server import PtyServer
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import ArmbridgeError

_PARENT_CHECK_PERIOD = 0.05
_EXIT_TIME = 5.0


class EmulatorProcess:
    """`port` is ready when the constructor returns."""

    def __init__(self, arm: Arm, start: Array, faults: Sequence[str] = ()) -> None:
        self._child = start_child(__name__)
        try:
            self.port = self._hand_over((arm, start, tuple(faults)))
        except BaseException:
            self._child.kill()
            self.close()
            raise

    def close(self) -> None:
        try:
            with suppress(ValueError):  # closed already
                self._child.communicate(timeout=_EXIT_TIME)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.communicate()

    def _hand_over(self, job: object) -> str:
        assert self._child.stdin and self._child.stdout
        try:
            pickle.dump(job, self._child.stdin)
            self._child.stdin.flush()
            answer = pickle.load(self._child.stdout)
        except (OSError, EOFError) as error:
            raise BusError(f"the emulator ended with status {self._child.wait()} as it started") from error
        if isinstance(answer, ArmbridgeError):
            raise answer
        return str(answer)


def _serve_parent() -> None:
    answers = become_child()
    try:
        server = PtyServer(EmulatedArm(*pickle.load(sys.stdin.buffer)).emulator)
    except ArmbridgeError as error:
        pickle.dump(error, answers)
        answers.flush()
        return
    gc.freeze()  # a full collection would stall the servos for a tenth of a second
    pickle.dump(server.port, answers)
    answers.flush()
    next_check = 0.0

    def parent_wants_it(now: float) -> bool:
        nonlocal next_check
        if now < next_check:
            return True
        next_check = now + _PARENT_CHECK_PERIOD
        return not select.select((sys.stdin,), (), (), 0)[0]

    server.serve(parent_wants_it)


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError):  # the parent went first
        _serve_parent()
