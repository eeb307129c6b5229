"""A backend on a stepped clock, with the least of a loop around it."""

import numpy as np

from armbridge.clock import SteppedClock
from armbridge.hardware.servo import ServoBackend
from armbridge.hardware.wiring import family_of, setup_of
from armbridge.logs.ticks import KD, KP, POSITION, QD, TORQUE, Q
from armbridge.sim.backend import SimBackend
from armbridge.sim.emulated import SteppedEmulation
from armbridge.sim.emulation.device import Rig
from armbridge.sim.emulation.emulator import Emulator
from armbridge.sim.emulation.loopback import loopback
from benchmarks.servo_arms import servo_arm

RATE = 100
STIFFNESS, DAMPING = np.array([12.0, 20.0, 12.0, 8.0]), np.array([1.0, 1.6, 1.0, 0.6])


class Bench:
    def __init__(self, name, arm=None, faults=()):
        self.arm = arm or servo_arm("native" if name == "sim" else name)
        self.clock = SteppedClock()
        if name == "sim":
            self.backend = SimBackend(self.arm, self.clock, self.arm.home)
        else:
            self.backend = SteppedEmulation(self.arm, self.clock, self.arm.home, faults)
        self.reading = np.zeros((6, 4))

    @property
    def plant(self):
        self.read()
        return self.backend.plant

    def read(self):
        self.backend.read(self.reading)
        return self.reading

    def wait(self, seconds):
        self.clock.sleep_until(self.clock.now() + seconds)

    def command(self, goal):
        """Gravity and a spring, which the drive closes if it can and the host if not."""
        modes, (q, qd) = self.backend.modes, self.reading[[Q, QD]]
        command = np.zeros((5, 4))
        command[POSITION] = goal
        command[KP], command[KD] = np.minimum(STIFFNESS, modes.max_kp), np.minimum(DAMPING, modes.max_kd)
        command[TORQUE] = self.arm.model.gravity_torques(q)
        command[TORQUE] += (STIFFNESS - command[KP]) * (goal - q) - (DAMPING - command[KD]) * qd
        return command

    def glide(self, goal, seconds):
        """To `goal` in the first half of the time."""
        start, ticks = self.read()[Q].copy(), round(seconds * RATE)
        for tick in range(ticks):
            due = self.clock.now() + 1 / RATE
            self.read()
            self.backend.write(self.command(start + min(1, 2 * tick / ticks) * (goal - start)))
            self.clock.sleep_until(due)

    def raise_arm(self):
        self.backend.enable(RATE)
        self.glide(self.arm.pose("raised"), 1.0)
        return self


def on_shafts(arm, motor_positions, faults=(), setup=None):
    """The production backend, as on hardware, over servos whose shafts the test turns by hand."""
    rig = Rig(len(motor_positions))
    rig.position[:] = motor_positions
    emulator = Emulator(family_of(arm), setup or setup_of(arm), rig, faults=faults)
    return ServoBackend(arm, loopback(emulator, SteppedClock())), rig
