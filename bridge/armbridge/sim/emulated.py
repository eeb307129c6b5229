"""The servo backend, connected to an emulated arm that it starts and ends itself."""

from collections.abc import Sequence
from contextlib import ExitStack

from armbridge.clock import Clock
from armbridge.config.arm import Arm
from armbridge.config.buses import branches
from armbridge.hardware.backend import Backend
from armbridge.hardware.buses.links import Link
from armbridge.hardware.opening import link_to
from armbridge.hardware.servo import ServoBackend
from armbridge.hardware.several import SeveralBuses
from armbridge.sim.emulation.body import EmulatedArm
from armbridge.sim.emulation.loopback import loopback
from armbridge.sim.emulation.process import EmulatorProcess
from armbridge.sim.plant import Plant
from armbridge_controllers.arrays import Array


def open_emulated(arm: Arm, clock: Clock, start: Array, faults: Sequence[str] = ()) -> Backend:
    """`faults` are written as for `emulate --fault`."""
    if arm.file.buses:
        return (_BehindPtys if clock.real else SteppedBuses)(arm, clock, start, faults)
    return (_BehindPty if clock.real else SteppedEmulation)(arm, clock, start, faults)


class _BehindPty(ServoBackend):
    def __init__(self, arm: Arm, clock: Clock, start: Array, faults: Sequence[str] = ()) -> None:
        with ExitStack() as undo:
            self._process = EmulatorProcess(arm, start, faults)
            undo.callback(self._process.close)
            self.world = self._process
            link = link_to(arm, self._process.port, clock)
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


class _BehindPtys(SeveralBuses):
    def __init__(self, arm: Arm, clock: Clock, start: Array, faults: Sequence[str] = ()) -> None:
        parts = branches(arm)

        def connect(index: int, clock: Clock) -> Link:
            return link_to(parts[index].arm, self.world.ports[parts[index].name], clock)

        with ExitStack() as undo:
            self.world = EmulatorProcess(arm, start, faults)
            undo.callback(self.world.close)
            super().__init__(arm, parts, connect, clock, emulated_at=start)
            undo.pop_all()

    def close(self) -> None:
        super().close()
        self.world.close()


class SteppedBuses(SeveralBuses):
    """As `SteppedEmulation`, for several buses."""

    def __init__(self, arm: Arm, clock: Clock, start: Array, faults: Sequence[str] = ()) -> None:
        self._emulated = EmulatedArm(arm, start, faults)
        self.emulators, self.world = self._emulated.emulators, self._emulated.world
        emulators = list(self.emulators.values())
        for each in emulators:  # they share one arm, so their times must start together
            each.advance(clock.now())
        super().__init__(
            arm, branches(arm), lambda index, own: loopback(emulators[index], own), clock, emulated_at=start
        )

    @property
    def plant(self) -> Plant:
        for each in self.emulators.values():
            each.advance(self._clock.now())
        return self._emulated.plant
