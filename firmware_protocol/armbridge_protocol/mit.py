"""What the protocols of motors with an MIT mode share: a setpoint, and values packed as codes."""

from math import isnan
from typing import NamedTuple


class Setpoint(NamedTuple):
    """Asks for `torque + kp * (position - q) + kd * (velocity - qd)`."""

    position: float = 0.0
    velocity: float = 0.0
    kp: float = 0.0
    kd: float = 0.0
    torque: float = 0.0


def to_code(value: float, low: float, high: float, bits: int) -> int:
    """Truncated, and clamped first: a value past the range would wrap round to the opposite sign."""
    if isnan(value):
        raise ValueError("NaN has no code")
    return int((min(max(value, low), high) - low) * ((1 << bits) - 1) / (high - low))


def from_code(word: int, low: float, high: float, bits: int) -> float:
    """The value of the lowest `bits` of `word`."""
    most = (1 << bits) - 1
    return low + (word & most) * (high - low) / most
