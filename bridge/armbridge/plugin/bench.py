"""bench4 on a family's emulated servos and a stepped clock, with the least of a loop around it."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from armbridge.clock import SteppedClock
from armbridge.config.arm import Arm
from armbridge.config.load import arm_from_text, load_arm
from armbridge.hardware.registry import family
from armbridge.logs.ticks import KD, KP, POSITION, QD, TORQUE, Q
from armbridge.sim.emulated import SteppedEmulation
from armbridge.sim.plant import Plant
from armbridge.workflows.bringup.template import arm_file_text
from armbridge_controllers.arrays import Array

RATE = 100

_POSES = {"home": [0, -0.5, 2, 1], "raised": [0.3, -0.1, 1.6, 0.7]}
_STIFFNESS, _DAMPING = np.array([12.0, 20.0, 12.0, 8.0]), np.array([1.0, 1.6, 1.0, 0.6])


def on_servos(urdf: Path, driver: str, motors: Sequence[str]) -> Arm:
    """With the arm file that `init` writes."""
    text = arm_file_text(load_arm(urdf), family(driver), motors, urdf.parent, calibrated=True)
    return arm_from_text(text, urdf.with_name(f"{driver}.toml"))


@cache
def bench_arm(driver: str, motor: str | None = None) -> Arm:
    """bench4 without its payload. It rests at `home`, and falls from `raised`."""
    urdf = load_arm("bench4").urdf_path
    assert urdf is not None
    return on_servos(urdf, driver, [motor] if motor else []).changed(poses=_POSES)


class Bench:
    def __init__(self, arm: Arm, faults: Sequence[str] = ()) -> None:
        self.arm, self.clock = arm, SteppedClock()
        self.backend = self._open(faults)
        self.reading = np.zeros((6, 4))

    def _open(self, faults: Sequence[str]) -> Any:
        return SteppedEmulation(self.arm, self.clock, self.arm.home, faults)

    @property
    def plant(self) -> Plant:
        self.read()
        plant: Plant = self.backend.plant
        return plant

    def read(self) -> Array:
        self.backend.read(self.reading)
        return self.reading

    def wait(self, seconds: float) -> None:
        self.clock.sleep_until(self.clock.now() + seconds)

    def command(self, goal: Array) -> Array:
        """Gravity and a spring, which the drive closes if it can and the host if not."""
        modes, (q, qd) = self.backend.modes, self.reading[[Q, QD]]
        command = np.zeros((5, 4))
        command[POSITION] = goal
        command[KP], command[KD] = np.minimum(_STIFFNESS, modes.max_kp), np.minimum(_DAMPING, modes.max_kd)
        command[TORQUE] = self.arm.model.gravity_torques(q)
        command[TORQUE] += (_STIFFNESS - command[KP]) * (goal - q) - (_DAMPING - command[KD]) * qd
        return command

    def glide(self, goal: Array, seconds: float) -> None:
        """To `goal` in the first half of the time."""
        start, ticks = self.read()[Q].copy(), round(seconds * RATE)
        for tick in range(ticks):
            due = self.clock.now() + 1 / RATE
            self.read()
            self.backend.write(self.command(start + min(1, 2 * tick / ticks) * (goal - start)))
            self.clock.sleep_until(due)

    def raise_arm(self) -> Self:
        self.backend.enable(RATE)
        self.glide(self.arm.pose("raised"), 1.0)
        return self
