"""A driver and its emulated servos, joined by their bytes on a stepped clock. The shafts move by hand."""

import numpy as np

from armbridge.clock import SteppedClock
from armbridge.hardware.family import Feedback, Motor, Setup
from armbridge.hardware.registry import family
from armbridge.logs.ticks import KD, KP, LIMIT, POSITION, TORQUE, VELOCITY, Q
from armbridge.sim.emulation.device import Rig
from armbridge.sim.emulation.emulator import Emulator
from armbridge.sim.emulation.loopback import loopback

PATIENCE = 0.01


def setup_for(driver, models, *, position=(), ids=None, **bus):
    """`position` lists the indices that are set to position mode."""
    table, motors = family(driver).motors, []
    for index, name in enumerate(models):
        model = table[name]
        motors.append(
            Motor(
                f"joint{index + 1}",
                ids[index] if ids else index + 1,
                name,
                model.position_only or index in position,
                model.effort,
                stiffness=model.stiffness,
                damping=model.damping,
            )
        )
    return Setup(tuple(motors), **{"bitrate": 1_000_000} | bus)


class WatchedRig(Rig):
    """`peak` is the greatest torque that any drive has given, if only between two packets."""

    def __init__(self, positions):
        super().__init__(len(positions))
        self.position[:] = positions
        self.peak = 0.0
        rig = self

        class Drives(np.ndarray):
            def __setitem__(self, key, value):
                super().__setitem__(key, value)
                rig.peak = max(rig.peak, np.abs(rig.given).max())

        self.drives = self.drives.view(Drives)

    @property
    def given(self):
        d = np.asarray(self.drives)
        spring = d[KP] * (d[POSITION] - self.position) + d[KD] * (d[VELOCITY] - self.velocity)
        return np.clip(d[TORQUE] + spring, -d[LIMIT], d[LIMIT])

    @property
    def on(self):
        return (self.drives[LIMIT] > 0).tolist()


class Bench:
    """Nothing is sent until `connect`, so that a test can first put the `servos` in any state."""

    def __init__(self, driver, models, *, at=0.0, faults=(), clock=None, **options):
        self.family, self.setup = family(driver), setup_for(driver, models, **options)
        self.clock = clock or SteppedClock()
        self.rig = WatchedRig(np.broadcast_to(at, len(models)))
        self.emulator = Emulator(self.family, self.setup, self.rig, faults=faults)
        self.servos = self.emulator.device.servos
        self.link = loopback(self.emulator, self.clock)

    def connect(self, setup=None):
        """Start a new driver, as a new program would."""
        self.driver = self.family.driver(self.link, setup or self.setup)
        self.feedback = Feedback(len(self.servos))
        self.driver.connect()
        self.read()
        return self

    def read(self):
        self.driver.read(self.feedback, PATIENCE)
        return self.feedback.values

    def command(self, *, position=None, kp=0.0, kd=0.0, torque=0.0):
        position = self.feedback.values[Q] if position is None else position
        return np.array(np.broadcast_arrays(position, 0.0, kp, kd, torque, self.rig.position)[:5], float)

    def enable(self, reach=1.0, **hold):
        here = self.read()[Q]
        self.driver.enable(self.command(**hold), np.array([here - reach, here + reach]))
        return self

    def write(self, **command):
        self.driver.write(self.command(**command))

    def run(self, seconds, **command):
        """Tick at about 100 Hz, and end with a read."""
        for _ in range(round(seconds * 100)):
            self.read()
            self.write(**command)
            self.wait(0.01)
        self.read()

    def wait(self, seconds):
        self.clock.sleep_until(self.clock.now() + seconds)
        self.emulator.advance(self.clock.now())

    def tick_rate(self, ticks=48):
        began = self.clock.now()
        for _ in range(ticks):
            self.write()
            self.read()
        return ticks / (self.clock.now() - began)
