"""A backend on a stepped clock, with the least of a loop around it."""

from armbridge.clock import SteppedClock
from armbridge.hardware.servo import ServoBackend
from armbridge.hardware.wiring import family_of, setup_of
from armbridge.plugin import bench
from armbridge.sim.backend import SimBackend
from armbridge.sim.emulation.device import Rig
from armbridge.sim.emulation.emulator import Emulator
from armbridge.sim.emulation.loopback import loopback
from benchmarks.servo_arms import servo_arm

RATE = bench.RATE


class Bench(bench.Bench):
    def __init__(self, name, arm=None, faults=()):
        self._is_simulation = name == "sim"
        super().__init__(arm or servo_arm("native" if self._is_simulation else name), faults)

    def _open(self, faults):
        return (
            SimBackend(self.arm, self.clock, self.arm.home) if self._is_simulation else super()._open(faults)
        )


def on_shafts(arm, motor_positions, faults=(), setup=None):
    """The production backend, as on hardware, over servos whose shafts the test turns by hand."""
    rig = Rig(len(motor_positions))
    rig.position[:] = motor_positions
    emulator = Emulator(family_of(arm), setup or setup_of(arm), rig, faults=faults)
    return ServoBackend(arm, loopback(emulator, SteppedClock())), rig
