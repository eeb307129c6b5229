"""Bounds on the scores, which turn a comparison into a test."""

import re
from dataclasses import dataclass
from math import pi

import numpy as np

from armbridge.comparison.result import Comparison
from armbridge_controllers.words import figure
from armbridge_urdf.errors import InputError

# Each suffix: the unit of the scores that it bounds, and its size in that unit.
_SUFFIXES = {
    "": (("rad", "m"), 1.0),
    "rad": (("rad",), 1.0),
    "deg": (("rad",), pi / 180),
    "m": (("m",), 1.0),
    "mm": (("m",), 1e-3),
    "nm": (("N m",), 1.0),
    "n": (("N",), 1.0),
}
_WRITTEN = re.compile(r"(\d+\.?\d*(?:e[-+]?\d{1,3})?|\.\d+(?:e[-+]?\d{1,3})?)([a-z]*)")


@dataclass(frozen=True)
class Tolerance:
    """The most that any joint's RMS position error, or RMS torque residual, in one of `units` may be."""

    written: str
    units: tuple[str, ...]
    bound: float

    @classmethod
    def parse(cls, written: str) -> "Tolerance":
        found = _WRITTEN.fullmatch(written.lower().replace(" ", ""))
        if not found or found[2] not in _SUFFIXES:
            raise InputError(
                f"--tolerance {written!r}: give a position error such as 0.01, 0.5deg or 2mm, "
                "or a torque residual such as 0.2Nm"
            )
        units, size = _SUFFIXES[found[2]]
        return cls(written, units, float(found[1]) * size)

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
