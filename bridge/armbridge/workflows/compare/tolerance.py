"""Bounds on the scores, which turn a comparison into a test."""

from dataclasses import dataclass

import numpy as np

from armbridge.config.quantities import SUFFIXES, quantity
from armbridge.workflows.compare.result import Comparison
from armbridge_controllers.words import figure
from armbridge_urdf.errors import InputError


@dataclass(frozen=True)
class Tolerance:
    """The most that any joint's RMS position error, or RMS torque residual, in one of `units` may be."""

    written: str
    units: tuple[str, ...]
    bound: float

    @classmethod
    def parse(cls, written: str) -> "Tolerance":
        readings = {unit: quantity(written, unit, bare=unit in ("rad", "m")) for unit in SUFFIXES}
        bounds = {unit: value for unit, value in readings.items() if value is not None and value >= 0}
        if not bounds:
            raise InputError(
                f"--tolerance {written!r}: give a position error such as 0.01, 0.5deg or 2mm, "
                "or a torque residual such as 0.2Nm"
            )
        return cls(written, tuple(bounds), max(bounds.values()))

    def breaches(self, comparison: Comparison) -> list[str]:
        """A sentence for each joint beyond the bound. Raises InputError if no score could be checked."""
        scores = []
        for j, joint in enumerate(comparison.arm.description.independent):
            scores.append((joint.name, "position error", comparison.position_rms[j], joint.unit))
            scores.append((joint.name, "torque residual", comparison.torque_rms[j], joint.effort_unit))
        scores = [each for each in scores if each[3] in self.units and np.isfinite(each[2])]
        if not scores:
            raise InputError(
                f"--tolerance {self.written}: this log has no score in {' or '.join(self.units)} to check; "
                "it needs an effort, a command or a target"
            )
        return [
            f"The {what} of {name}, {figure(value)} {unit}, is over the tolerance, {self.written}."
            for name, what, value, unit in scores
            if value > self.bound
        ]
