"""An emulated arm on a stepped clock, whose true motion is kept."""

import numpy as np

from armbridge import Bridge, Impedance
from armbridge.clock import SteppedClock
from armbridge.sim.emulated import SteppedEmulation


class Watched(SteppedClock):
    """`q` and `qd` are the arm's own, from each time that the host has waited since `raised`."""

    def __init__(self, arm, start=None):
        super().__init__()
        self._states = None
        self.arm, self.backend = arm, SteppedEmulation(arm, self, arm.home if start is None else start)
        self.bridge = Bridge(arm, self.backend, clock=self)

    def raised(self, pose="raised"):
        self.bridge.run(Impedance(self.arm.model), to=pose)
        self._states = []
        return self

    def sleep_until(self, deadline):
        super().sleep_until(deadline)
        if self._states is not None:
            self._states.append((self.backend.plant.q, self.backend.plant.qd))

    def afterwards(self, seconds=0.5):
        self.sleep_until(self.now() + seconds)
        return self.backend.plant

    @property
    def q(self):
        return np.array([q for q, _ in self._states])

    @property
    def past_limits(self):
        return np.maximum(self.q - self.arm.limits.upper, self.arm.limits.lower - self.q).max()

    @property
    def speed(self):
        """The greatest share of a velocity limit."""
        return (np.abs([qd for _, qd in self._states]) / self.arm.limits.velocity).max()
