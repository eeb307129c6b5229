"""An emulator in a process of its own, which lives exactly as long as its parent wants it."""

import gc
from collections.abc import Sequence
from typing import Any

from armbridge.children import Channel, Child, Disconnected, serve
from armbridge.config.arm import Arm
from armbridge.errors import BusError
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import ArmbridgeError

_PARENT_CHECK_SECONDS = 0.003
_ANSWER_SECONDS = 5.0
_EXIT_SECONDS = 5.0


class EmulatorProcess:
    """`port` and `ports`, as `PtyServer` has them, are ready at once. `call` reaches its simulated world."""

    def __init__(self, arm: Arm, start: Array, faults: Sequence[str] = ()) -> None:
        self._child = Child(__name__)
        self._frame_is_pending = False
        try:
            self._child.send((arm, start, tuple(faults)))
            if isinstance(answer := self._child.receive(), ArmbridgeError):
                raise answer
            self.port, self.ports = answer
        except Disconnected:
            status = self._child.end(_EXIT_SECONDS)
            raise BusError(f"the emulator ended with status {status} as it started") from None
        except BaseException:
            self._child.end(0)
            raise

    def call(self, method: str, *arguments: Any) -> Any:
        self._child.send((method, *arguments))
        if self._frame_is_pending:
            self._frame_is_pending = False
            self._answer(_ANSWER_SECONDS)
        if (answer := self._answer(_ANSWER_SECONDS)) is None:
            raise BusError("the emulator does not answer")
        if isinstance(answer[0], ArmbridgeError):
            raise answer[0]
        return answer[0]

    def frame(self) -> dict[str, Any] | None:
        """Does not wait: None until the frame that was asked for has come."""
        if not self._frame_is_pending:
            self._child.send(("frame",))
        answer = self._answer(0.0)
        self._frame_is_pending = answer is None
        return answer[0] if answer else None

    def _answer(self, timeout: float) -> tuple[Any] | None:
        """None too if the emulator has gone, which its port makes known."""
        try:
            answer: tuple[Any] | None = self._child.receive(timeout)
        except Disconnected:
            return None
        return answer

    def close(self) -> None:
        self._child.end(_EXIT_SECONDS)


def _emulate(parent: Channel) -> None:
    from armbridge.sim.emulation.body import EmulatedArm
    from armbridge.sim.emulation.pty_server import PtyServer

    try:
        emulated = EmulatedArm(*parent.receive())
        server = PtyServer(emulated.emulators)
    except ArmbridgeError as error:
        parent.send(error)
        return
    gc.freeze()  # a full collection would stall the servos for a tenth of a second
    parent.send((server.port, server.ports))
    next_check = 0.0

    def keep_going(now: float) -> bool:
        nonlocal next_check
        if now >= next_check:
            next_check = now + _PARENT_CHECK_SECONDS
            if call := parent.receive(0):  # raises once the parent has gone
                try:
                    parent.send((emulated.world.call(*call),))
                except ArmbridgeError as error:
                    parent.send((error,))
        return True

    server.serve(keep_going)


if __name__ == "__main__":
    serve(_emulate)
