"""The simulated arm behind an emulator's rig."""

import weakref
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.buses import branches
from armbridge.hardware.family import Setup
from armbridge.hardware.wiring import family_of, setup_of
from armbridge.logs.ticks import LIMIT
from armbridge.sim.emulation.device import Rig
from armbridge.sim.emulation.emulator import Emulator
from armbridge.sim.hand import Hand
from armbridge.sim.plant import Plant
from armbridge.sim.sensors import Sensors
from armbridge.sim.world import PlantWorld
from armbridge_controllers.arrays import Array, Indices
from armbridge_urdf.errors import refuse_unknown

# Frames on a bus come closer together than is worth a step of the physics each.
_SHORTEST_STEP = 0.0005


class EmulatedArm:
    """The arm's twin, resting at `start`, with the `emulators` that drive it, by the name of their bus.

    A `hand` takes hold of it at the first byte received. A fault is on every bus, unless it begins `BUS:`.
    """

    def __init__(
        self,
        arm: Arm,
        start: Array,
        faults: Sequence[str] = (),
        seed: int | None = None,
        hand: Hand | None = None,
    ) -> None:
        twin, options, parts = arm.twin(), arm.differences(emulated=True), branches(arm)
        self.plant = Plant(twin, start, cradle=True)
        weakref.finalize(self, self.plant.close)
        # The rig has the motors bus by bus, so that each bus's own rig is a view of it.
        self._rig, order = Rig(len(start)), np.concatenate([part.joints for part in parts])
        self._to_rig: Indices | slice = order if len(parts) > 1 else slice(None)
        self._to_plant: Indices | slice = np.argsort(order) if len(parts) > 1 else slice(None)
        self._ramps = self.plant.ramp_accelerations.copy()
        self._delay = options.delay
        self._delayed: deque[tuple[float, Array]] = deque()
        self._time = self._plant_time = 0.0
        seed = options.seed if seed is None else seed
        self.world, self._hand = PlantWorld(self.plant), hand
        self._sensors = Sensors(arm, options, np.abs(np.diag(twin.gears)), seed)
        self._measure()
        self.emulators: dict[str, Emulator] = {}
        first, by_bus = 0, _faults_by_bus(faults, [part.name for part in parts])
        for part, twin_part in zip(parts, branches(twin), strict=True):
            rig = _view(self._rig, slice(first, first := first + len(part.joints)))
            self.emulators[part.name] = Emulator(
                *(family_of(part.arm), _true_setup(part.arm, twin_part.arm), rig),
                physics=self._run_to,
                faults=by_bus[part.name],
                seed=seed + len(self.emulators),
            )

    @property
    def emulator(self) -> Emulator:
        """That of an arm with one bus."""
        (only,) = self.emulators.values()
        return only

    def state(self) -> dict[str, Any]:
        """The truth about the arm, whatever its servos say. `torque` is in motor space."""
        return {
            "t": self._plant_time,
            "q": self.plant.q.tolist(),
            "qd": self.plant.qd.tolist(),
            "torque": self.plant.motor_torque.tolist(),
            "powered": (self._rig.drives[LIMIT, self._to_plant] > 0).tolist(),
            "resting": bool(self.plant.resting),
        }

    def _run_to(self, time: float) -> None:
        """What the device has written since the last call takes effect the twin's `delay` after that call."""
        drives, delayed = self._rig.drives[:, self._to_plant], self._delayed
        if self._hand is not None and any(each.has_received for each in self.emulators.values()):
            self.plant.hand, self._hand = self._hand, None
        np.minimum(self._ramps, self._rig.acceleration[self._to_plant], out=self.plant.ramp_accelerations)
        if not self._delay:
            self.plant.drives[...] = drives
        elif not np.array_equal(drives, delayed[-1][1] if delayed else self.plant.drives):
            delayed.append((self._time + self._delay, drives.copy()))
        while delayed and delayed[0][0] <= time:
            due, values = delayed.popleft()
            self._step_to(due)
            self.plant.drives[...] = values
        self._step_to(time)
        self._time = max(self._time, time)
        if self._sensors.exact:
            self._rig.position[:] = self._stepped_position + self._rig.velocity * (time - self._plant_time)

    def _step_to(self, time: float) -> None:
        if time - self._plant_time >= _SHORTEST_STEP:
            self.plant.advance(time - self._plant_time)
            self._plant_time = time
            self._measure()

    def _measure(self) -> None:
        plant, rig = self.plant, self._rig
        position, velocity, torque = plant.motor_position, plant.motor_velocity, plant.motor_torque.copy()
        if not self._sensors.exact:
            self._sensors.spoil(position, velocity, torque)
        self._stepped_position = rig.position[:] = position[self._to_rig]
        rig.velocity[:], rig.torque[:] = velocity[self._to_rig], torque[self._to_rig]


def _true_setup(arm: Arm, twin: Arm) -> Setup:
    """The servos have the ids and limits that the host expects, and the twin's loops."""
    setup = setup_of(arm)
    pairs = zip(setup.motors, setup_of(twin).motors, strict=True)
    motors = (replace(x, stiffness=y.stiffness, damping=y.damping, supply=y.supply) for x, y in pairs)
    return replace(setup, motors=tuple(motors))


def _view(rig: Rig, motors: slice) -> Rig:
    part = Rig(0)
    vars(part).update(
        {key: each[..., motors] for key, each in vars(rig).items() if isinstance(each, np.ndarray)}
    )
    return part


def _faults_by_bus(faults: Sequence[str], buses: Sequence[str]) -> dict[str, list[str]]:
    split = [fault.rpartition(":") for fault in faults]
    refuse_unknown("bus", [bus for bus, _, _ in split if bus], buses, "fault")
    return {name: [fault for bus, _, fault in split if bus in ("", name)] for name in buses}
