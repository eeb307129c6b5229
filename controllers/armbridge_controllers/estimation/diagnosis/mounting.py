"""A base that does not stand as the model has it: tilted, on a wall or on the ceiling.

Torques show only which way gravity points, so a turn about the vertical is never proposed.
"""

from collections.abc import Iterator, Sequence
from math import atan2, hypot

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.estimation.diagnosis.hypothesis import UNCOMMON, Hypothesis
from armbridge_urdf.frames import pose, rpy_of, turn

# One standard deviation of a tilt away from the nearest square mounting, rad.
TILT = 0.3
# Under this angle, rad, two mountings are the same.
_SAME = 1e-3
# Angles are written to this many decimals.
_DECIMALS = 4


def mounting_hypotheses(rpy: Sequence[float]) -> Iterator[Hypothesis]:
    """Each face of the base upwards, exactly and roughly; and a tilt from the model's own mounting `rpy`."""
    spread = np.full(2, TILT)
    yield Hypothesis("mounting", (), "tilted", UNCOMMON, spread, rotation=np.eye(3))
    axes = pose(rpy=rpy)[:3, :3].T
    for up in (*axes, *-axes):
        if tilt_of(rotation := _raising(up)) > _SAME:
            yield Hypothesis("mounting", (), "square", UNCOMMON, np.empty(0), rotation=rotation)
            yield Hypothesis("mounting", (), "tilted", UNCOMMON, spread, rotation=rotation)


def turn_of(hypothesis: Hypothesis, values: Array) -> Array:
    """(3, 3): the least turn of the base in the world. The parameters are angles about its x and y."""
    assert hypothesis.rotation is not None
    if not values.any():
        return hypothesis.rotation
    angle = hypot(*values)
    return _raising((turn([*values / angle, 0.0], angle) @ hypothesis.rotation)[2])


def tilt_of(rotation: Array) -> float:
    """The angle by which a turn moves the vertical."""
    return atan2(hypot(rotation[2, 0], rotation[2, 1]), rotation[2, 2])


def turned_rpy(rpy: Sequence[float], rotation: Array) -> list[float]:
    """The mounting `rpy` after a further turn in the world."""
    # On a wall roll and yaw share an axis, and rounding error alone would part the angle between them.
    whole = (rotation @ pose(rpy=rpy)[:3, :3]).round(_DECIMALS + 2) + 0.0
    return [round(angle, _DECIMALS) + 0.0 for angle in rpy_of(whole)]


def _raising(up: Array) -> Array:
    """The least rotation that takes the unit vector `up` to +z."""
    lean = hypot(up[0], up[1])
    axis = [up[1] / lean, -up[0] / lean, 0.0] if lean > 1e-9 else [1.0, 0.0, 0.0]
    return turn(axis, atan2(lean, up[2]))
