"""The servo backend, connected to an emulated arm that it starts and ends itself."""

from collections.abc import Sequence
from contextlib import ExitStack

from armbridge.clock import Clock
from armbridge.config.arm import Arm
from armbridge.hardware.backend import Backend
from armbridge.hardware.family import open_link
from armbridge.hardware.servo import ServoBackend
from armbridge.hardware.wiring import family_of, setup_of
from armbridge.sim.emulation.body import EmulatedArm
from armbridge.sim.emulation.loopback import loopback
from armbridge.sim.emulation.process import EmulatorProcess
from armbridge.sim.plant import Plant
from armbridge_controllers.arrays import Array


def open_emulated(arm: Arm, clock: Clock, start: Array, faults: Sequence[str] = ()) -> Backend:
    """`faults` are written as for `emulate --fault`."""
    return (_BehindPty if clock.real else SteppedEmulation)(arm, clock, start, faults)


class _BehindPty(ServoBackend):
    def __init__(self, arm: Arm, clock: Clock, start: Array, faults: Sequence[str] = ()) -> None:
        setup = setup_of(arm)
        with ExitStack() as undo:
            self._process = EmulatorProcess(arm, start, faults)
            undo.callback(self._process.close)
            self.world = self._process
            link = open_link(
                family_of(arm),
                self._process.port,
                clock,
                bitrate=setup.bitrate,
                data_bitrate=setup.data_bitrate,
            )
            undo.callback(link.close)
            super().__init__(arm, link, emulated_at=start)
            undo.pop_all()

    def close(self) -> None:
        super().close()
        self._process.close()


class SteppedEmulation(ServoBackend):
    """The emulator is in this process, and outlives `close`, so that a test can see how the arm ends."""

    def __init__(self, arm: Arm, clock: Clock, start: Array, faults: Sequence[str] = ()) -> None:
        self._emulated = EmulatedArm(arm, start, faults)
        self.emulator, self.world = self._emulated.emulator, self._emulated.world
        super().__init__(arm, loopback(self.emulator, clock), emulated_at=start)

    @property
    def plant(self) -> Plant:
        """The emulated arm at the clock's present time."""
        self.emulator.advance(self._clock.now())
        return self._emulated.plant
