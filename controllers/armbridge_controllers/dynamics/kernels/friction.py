"""The friction law of `Drives`."""

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.kernels.access import cell, entry, joint_count, row_times
from armbridge_controllers.dynamics.kernels.compiling import inline
from armbridge_controllers.dynamics.kernels.lanes import Lanes, Pointer, if_less, magnitude, square_root, tanh
from armbridge_controllers.dynamics.table import (
    COULOMB,
    COUPLING,
    DAMPING,
    FRICTION_SPEED,
    JOINT_COULOMB,
    LOAD_FRICTION,
    LOADING,
    ROOT_FRICTION,
)


@inline
def sliding_friction(table: Array, drive: int, rigid: Pointer, speed: Lanes) -> Lanes:
    """The size of a drive's dry friction, at its speed and under the rigid-body joint torques."""
    load = row_times(table, LOADING, joint_count(table), drive, rigid)
    size = cell(table, drive, COULOMB) + cell(table, drive, LOAD_FRICTION) * magnitude(load)
    return size + cell(table, drive, ROOT_FRICTION) * square_root(magnitude(speed))


@inline
def direction(speed: Lanes, width: float) -> Lanes:
    """From -1 to 1: `tanh(speed / width)`, or the sign if the width is 0."""
    if width > 0.0:
        return tanh(speed / width)
    return if_less(0.0, speed, 1.0, if_less(speed, 0.0, -1.0, 0.0))


@inline
def friction_torques(table: Array, qd: Pointer, rigid: Pointer, friction: Pointer) -> None:
    """Sets the joint torques that overcome friction."""
    n = joint_count(table)
    for j in range(n):
        friction[j] = row_times(table, DAMPING, n, j, qd)
    for i in range(n):
        width, speed = cell(table, i, FRICTION_SPEED), row_times(table, COUPLING, n, i, qd)
        dry = sliding_friction(table, i, rigid, speed) * direction(speed, width)
        for j in range(n):
            friction[j] += entry(table, COUPLING, n, i, j) * dry
        if cell(table, i, JOINT_COULOMB):
            friction[i] += cell(table, i, JOINT_COULOMB) * direction(qd[i], width)
