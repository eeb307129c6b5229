"""The torque that a move needs, and how much it must be slowed to stay within every limit.

A torque is the rigid-body one. Whatever friction and the drive's calibration add is taken off the
limit, whichever way it acts, so that both the joint's torque and the command stay within it.
"""

from itertools import pairwise

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.planning.trajectory import Trajectory, joined, straight
from armbridge_controllers.trajectories.base import Limits

MOST_LOAD = 0.995  # of a torque limit at the instants checked; the rest covers those in between

_CHECKS = 400
_SLOWEST = 30.0


def at_speed(limits: Limits, speed: float) -> Limits:
    """The limits under which a move takes 1 / `speed` times as long."""
    velocity, acceleration = limits.velocity * speed, limits.acceleration * speed**2
    return Limits(limits.lower, limits.upper, velocity, acceleration, limits.effort)


def torques(model: Model, q: Array, qd: Array, qdd: Array) -> tuple[Array, Array]:
    """The rigid-body torques (N, n), and the size of what the drives add to them."""
    rigid = model.inverse_dynamics(q, qd, qdd)
    return rigid, np.abs(model.expected_effort(q, qd, qdd) - rigid)


def peak_torques(model: Model, move: Trajectory) -> Array:
    """(n,): the greatest size of each joint's torque, on both sides of every knot and between them."""
    t = np.concatenate([np.linspace(0.0, move.duration, _CHECKS), move.times, move.times - 1e-9])
    rigid, added = torques(model, *move.states(t))
    return np.asarray((np.abs(rigid) + added).max(axis=0))


def load(model: Model, limits: Limits, move: Trajectory) -> float:
    """The greatest share of a torque limit that the move needs."""
    return float(np.max(peak_torques(model, move) / limits.effort))


def slowed(model: Model, limits: Limits, move: Trajectory) -> Trajectory | None:
    """A move from rest, stretched just enough for the torque limits; None if no slowness will do."""

    def bearable(factor: float) -> bool:
        return load(model, limits, move.stretched(factor)) <= MOST_LOAD

    if bearable(1.0):
        return move
    if not bearable(_SLOWEST):
        return None
    quick, slow = 1.0, _SLOWEST
    while slow > 1.002 * quick:
        middle = (quick * slow) ** 0.5
        quick, slow = (quick, middle) if bearable(middle) else (middle, slow)
    return move.stretched(slow)


def stop_and_go(model: Model, limits: Limits, path: Array) -> Trajectory | None:
    """Follows poses (N, n) exactly by stopping at each. None if the arm is too weak for the path."""
    legs = [slowed(model, limits, straight(start, goal, limits)) for start, goal in pairwise(path)]
    return joined([leg for leg in legs if leg]) if all(legs) else None
