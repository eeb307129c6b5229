"""The load that a move puts on the motors, and how much it must be slowed to stay within every limit.

A torque is the rigid-body one. Whatever friction and the drive's calibration add is taken off the
limit, whichever way it acts, so that both the joint's torque and the command stay within it.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from armbridge_controllers.arrays import Array, Indices
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.table import GRAVITY, INERTIA, SHIFT, TRANSLATION
from armbridge_controllers.planning.trajectory import Trajectory, joined, straight
from armbridge_controllers.trajectories.base import Limits

MOST_LOAD = 0.995  # of a torque limit at the instants checked; the rest covers those in between

_EASY_LOAD = 0.9  # of a torque limit: if gravity can never take more, no pose needs checking
_CHECKS = np.linspace(0.0, 1.0, 300)
_SLOWEST = 30.0  # times the duration; a move that is still too heavy then is too heavy at rest
_ROOTS = 1 / np.arange(1.0, 4.0)  # velocity, acceleration and jerk go as 1 / stretch to the power 1, 2, 3


def at_speed(limits: Limits, speed: float) -> Limits:
    """The limits under which a move takes 1 / `speed` times as long."""
    velocity, acceleration = limits.velocity * speed, limits.acceleration * speed**2
    return replace(limits, velocity=velocity, acceleration=acceleration, jerk=limits.jerk * speed**3)


def torques(model: Model, q: Array, qd: Array, qdd: Array) -> tuple[Array, Array]:
    """The rigid-body torques (N, n), and the size of what the drives add to them."""
    rigid = model.inverse_dynamics(q, qd, qdd)
    return rigid, np.abs(model.expected_effort(q, qd, qdd) - rigid)


def loads(limits: Limits, qd: Array, rigid: Array, added: Array) -> Array:
    """The share that is needed of each effort limit or of each motor's supply, whichever is greater."""
    supply = np.abs(rigid / limits.stall_torque + qd / limits.no_load_speed) + added / limits.stall_torque
    return np.asarray(np.maximum((np.abs(rigid) + added) / limits.effort, supply))


def holding_loads(model: Model, limits: Limits, q: Array) -> Array:
    """`loads` for an arm that stands still at poses (N, n)."""
    still = np.zeros(q.shape)
    return loads(limits, still, *torques(model, q, still, still))


def holds_anywhere(model: Model, limits: Limits) -> bool:
    """Whether a bound on the gravity torques shows that the motors can hold every pose."""
    table, drives = model.table, model.drives
    masses, moments = (
        table[:, INERTIA].tolist(),
        np.linalg.norm(table[:, INERTIA + 1 : INERTIA + 4], axis=1).tolist(),
    )
    offsets = np.linalg.norm(table[:, TRANSLATION:INERTIA], axis=1).tolist()
    most, extent = np.abs(drives.counterbalance), np.maximum(-limits.lower, limits.upper).clip(max=1e6)
    for body, (parent, slides, leader, ratio, shift) in reversed(
        list(enumerate(table[:, : SHIFT + 1].tolist()))
    ):
        most[int(leader)] += abs(ratio) * GRAVITY * (masses[body] if slides else moments[body])
        if parent >= 0:
            slid = slides * (abs(ratio) * extent[int(leader)] + abs(shift))
            masses[int(parent)] += masses[body]
            moments[int(parent)] += moments[body] + masses[body] * (offsets[body] + slid)
    needed = most * (1 + np.abs(1 / drives.torque_scale - 1)) + np.abs(drives.offset)
    return bool((needed < _EASY_LOAD * np.minimum(limits.effort, limits.stall_torque)).all())


def checked_states(move: Trajectory) -> tuple[Array, Array, Array]:
    """On both sides of every knot, and between them."""
    return move.states(np.concatenate([_CHECKS * move.duration, move.times, move.times - 1e-9]))


def peak_torques(model: Model, move: Trajectory) -> Array:
    """(n,): the greatest size of each joint's torque."""
    rigid, added = torques(model, *checked_states(move))
    return np.asarray((np.abs(rigid) + added).max(axis=0))


def load(model: Model, limits: Limits, move: Trajectory) -> float:
    """The greatest of the move's `loads`."""
    q, qd, qdd = checked_states(move)
    return float(loads(limits, qd, *torques(model, q, qd, qdd)).max())


def least_stretch(limits: Limits, move: Trajectory) -> float:
    """The stretch at which the move would just keep its velocity, acceleration and jerk limits."""
    velocity, acceleration, jerk = move.peaks()
    shares = velocity / limits.velocity, acceleration / limits.acceleration, jerk / limits.jerk
    return float((np.max(shares, axis=1) ** _ROOTS).max())


def slowed(model: Model, limits: Limits, move: Trajectory) -> Trajectory | None:
    """A move from rest, stretched just enough for its loads; None if no slowness will do."""
    q, qd, qdd = checked_states(move)

    def overloaded(rows: Indices, factor: float) -> Indices:
        speed = qd[rows] / factor
        shares = loads(limits, speed, *torques(model, q[rows], speed, qdd[rows] / factor**2))
        return np.asarray(rows[np.nonzero(shares > MOST_LOAD)[0]])

    # Instants that were light may turn heavy as the move slows, so all are checked again at the end.
    factor = 1.0
    while len(rows := overloaded(np.arange(len(q)), factor)):
        quick, gain = factor, 0.004
        while len(overloaded(rows, factor := quick * (1 + gain))):
            quick, gain = factor, 4 * gain
            if quick > _SLOWEST:
                return None
        while factor > 1.004 * quick:
            middle = (quick * factor) ** 0.5
            quick, factor = (middle, factor) if len(overloaded(rows, middle)) else (quick, middle)
    return move.stretched(factor)


def stop_and_go(model: Model, limits: Limits, path: Array) -> Trajectory | None:
    """Follows poses (N, n) exactly by stopping at each. None if the arm is too weak for the path."""
    legs = [slowed(model, limits, straight(start, goal, limits)) for start, goal in pairwise(path)]
    return joined([leg for leg in legs if leg]) if all(legs) else None
