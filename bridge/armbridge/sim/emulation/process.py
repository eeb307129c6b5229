"""An emulator in a process of its own, which lives exactly as long as its parent wants it."""

import gc
from collections.abc import Sequence

from armbridge.children import Channel, Child, Disconnected, serve
from armbridge.config.arm import Arm
from armbridge.errors import BusError
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import ArmbridgeError

_PARENT_CHECK_SECONDS = 0.05
_EXIT_SECONDS = 5.0


class EmulatorProcess:
    """`port` is ready when the constructor returns."""

    def __init__(self, arm: Arm, start: Array, faults: Sequence[str] = ()) -> None:
        self._child = Child(__name__)
        try:
            self._child.send((arm, start, tuple(faults)))
            if isinstance(answer := self._child.receive(), ArmbridgeError):
                raise answer
            self.port = str(answer)
        except Disconnected:
            status = self._child.end(_EXIT_SECONDS)
            raise BusError(f"the emulator ended with status {status} as it started") from None
        except BaseException:
            self._child.end(0)
            raise

    def close(self) -> None:
        self._child.end(_EXIT_SECONDS)


def _emulate(parent: Channel) -> None:
    from armbridge.sim.emulation.body import EmulatedArm
    from armbridge.sim.emulation.pty_server import PtyServer

    try:
        server = PtyServer(EmulatedArm(*parent.receive()).emulator)
    except ArmbridgeError as error:
        parent.send(error)
        return
    gc.freeze()  # a full collection would stall the servos for a tenth of a second
    parent.send(server.port)
    next_check = 0.0

    def keep_going(now: float) -> bool:
        nonlocal next_check
        if now >= next_check:
            next_check = now + _PARENT_CHECK_SECONDS
            parent.receive(0)  # raises once the parent has gone
        return True

    server.serve(keep_going)


if __name__ == "__main__":
    serve(_emulate)
