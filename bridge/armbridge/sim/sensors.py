"""Noise and encoder steps, for a simulated arm whose file asks for them."""

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.joint_section import PlantJointSection
from armbridge.config.schema import PlantSection
from armbridge_controllers.arrays import Array


class Sensors:
    """They read at shafts that turn `gears` (n,) times as far as the joints. `exact` ones change nothing."""

    def __init__(self, arm: Arm, differences: PlantSection, gears: Array, seed: int) -> None:
        joints = [differences.joints.get(name, PlantJointSection()) for name in arm.joint_names]
        noise = np.array([(each.position_noise, each.velocity_noise, each.effort_noise) for each in joints])
        self._noise = noise.T * [gears, gears, 1 / gears]
        step = gears * [each.encoder_step for each in joints]
        self._counts, self._step = step > 0, step[step > 0]
        self._random = np.random.default_rng(seed)
        self.exact = not (self._noise.any() or self._counts.any())

    def spoil(self, position: Array, velocity: Array, effort: Array) -> None:
        """Turns the true values (n,) into readings, in place."""
        noise = self._noise * self._random.standard_normal(self._noise.shape)
        position += noise[0]
        velocity += noise[1]
        effort += noise[2]
        position[self._counts] = np.round(position[self._counts] / self._step) * self._step
