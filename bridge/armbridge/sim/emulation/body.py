"""The simulated arm behind an emulator's rig."""

import weakref
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from armbridge.config.arm import Arm
from armbridge.hardware.wiring import family_of, setup_of
from armbridge.logs.ticks import LIMIT
from armbridge.sim.emulation.device import Rig
from armbridge.sim.emulation.emulator import Emulator
from armbridge.sim.hand import Hand
from armbridge.sim.plant import Plant
from armbridge.sim.sensors import Sensors
from armbridge.sim.world import PlantWorld
from armbridge_controllers.arrays import Array

# Frames on a bus come closer together than is worth a step of the physics each.
_SHORTEST_STEP = 0.0005


class EmulatedArm:
    """The arm's twin, resting at `start`, with the `emulator` that drives it.

    A `hand` takes hold of it at the first byte that the emulator receives.
    """

    def __init__(
        self,
        arm: Arm,
        start: Array,
        faults: Sequence[str] = (),
        seed: int | None = None,
        hand: Hand | None = None,
    ) -> None:
        family, setup, options = family_of(arm), setup_of(arm), arm.differences(emulated=True)
        twin = arm.twin()
        # The servos have the ids and limits that the host expects, and the twin's loops.
        pairs = zip(setup.motors, setup_of(twin).motors, strict=True)
        motors = (replace(x, stiffness=y.stiffness, damping=y.damping, supply=y.supply) for x, y in pairs)
        setup = replace(setup, motors=tuple(motors))
        self.plant = Plant(twin, start, cradle=True)
        weakref.finalize(self, self.plant.close)
        self._rig = Rig(len(start))
        self._delay = options.delay
        self._delayed: deque[tuple[float, Array]] = deque()
        self._time = self._plant_time = 0.0
        seed = options.seed if seed is None else seed
        self.world, self._hand = PlantWorld(self.plant), hand
        self._sensors = Sensors(arm, options, np.abs(np.diag(twin.gears)), seed)
        self._measure()
        self.emulator = Emulator(family, setup, self._rig, physics=self._run_to, faults=faults, seed=seed)

    def state(self) -> dict[str, Any]:
        """The truth about the arm, whatever its servos say. `torque` is in motor space."""
        return {
            "t": self._plant_time,
            "q": self.plant.q.tolist(),
            "qd": self.plant.qd.tolist(),
            "torque": self.plant.motor_torque.tolist(),
            "powered": (self._rig.drives[LIMIT] > 0).tolist(),
            "resting": bool(self.plant.resting),
        }

    def _run_to(self, time: float) -> None:
        """What the device has written since the last call takes effect the twin's `delay` after that call."""
        drives, delayed = self._rig.drives, self._delayed
        if self._hand is not None and self.emulator.has_heard:
            self.plant.hand, self._hand = self._hand, None
        if not self._delay:
            self.plant.drives[...] = drives
        elif not np.array_equal(drives, delayed[-1][1] if delayed else self.plant.drives):
            delayed.append((self._time + self._delay, drives.copy()))
        while delayed and delayed[0][0] <= time:
            due, values = delayed.popleft()
            self._step_to(due)
            self.plant.drives[...] = values
        self._step_to(time)
        self._time = time
        if self._sensors.exact:
            self._rig.position[:] = self._stepped_position + self._rig.velocity * (time - self._plant_time)

    def _step_to(self, time: float) -> None:
        if time - self._plant_time >= _SHORTEST_STEP:
            self.plant.advance(time - self._plant_time)
            self._plant_time = time
            self._measure()

    def _measure(self) -> None:
        self._stepped_position = self._rig.position[:] = self.plant.motor_position.copy()
        self._rig.velocity[:] = self.plant.motor_velocity
        self._rig.torque[:] = self.plant.motor_torque
        if not self._sensors.exact:
            self._sensors.spoil(self._rig.position, self._rig.velocity, self._rig.torque)
