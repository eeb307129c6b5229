"""What obstacles and motors ask of a spline, to first order in its control points and its duration."""

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.planning.kernels import survey
from armbridge_controllers.planning.kernels.survey import ALLOWED, GRADIENT, PLACE, SPARE
from armbridge_controllers.planning.program import Demands
from armbridge_controllers.planning.space import FreeSpace
from armbridge_controllers.planning.spline import Spline
from armbridge_controllers.planning.timing import loads, torques
from armbridge_controllers.planning.trajectory import Trajectory
from armbridge_controllers.trajectories.base import Limits

MARGIN = 0.001  # m that is aimed for beyond the clearance, at least

_HORIZON = 0.1  # m beyond the clearance within which a pair is watched
_DISTANCE_PRICE = 30.0  # per m

_AIMED_LOAD = 0.985  # of a torque limit, just under MOST_LOAD since a linearised step is not exact
_WATCHED_LOAD = 0.7  # a lighter load gets no constraint
_LOAD_PRICE = 5.0
_NUDGE = 1e-6


def near_misses(space: FreeSpace, shape: Trajectory) -> Array:
    """A row for each place where a move of one second must be kept clear, as `survey` lays them out."""
    poses = shape.positions(np.linspace(0.0, 1.0, 2 * len(shape.times) - 1))
    terms, room = shape.terms.reshape(len(shape.terms), -1), 1024
    given = (
        space.tables,
        space.clearances,
        shape.times,
        terms,
        poses,
        space.spare(poses, _HORIZON),
        _HORIZON,
        MARGIN,
    )
    while True:
        misses, count = np.empty((room, GRADIENT + poses.shape[1])), np.zeros(1, dtype=np.int64)
        if survey.near_misses()(*given, misses, count):
            return misses[: count[0]]
        room *= 4


def shortfall(misses: Array) -> float:
    """The most by which they lack the margin, in m."""
    return float((np.minimum(misses[:, ALLOWED], MARGIN) - misses[:, SPARE]).max(initial=0.0))


def distance_demands(spline: Spline, misses: Array, margin: float, trust: Array) -> Demands:
    """Leaves out those that no step within `trust` (n,) can break."""
    needed = np.minimum(misses[:, ALLOWED], margin) - misses[:, SPARE]
    rows = np.flatnonzero(needed + np.abs(misses[:, GRADIENT:]) @ trust > 0)
    piece, weights = spline.basis.weights(misses[rows, PLACE])
    by_point = weights[:, 0, :, None] * misses[rows, None, GRADIENT:]
    return Demands(piece, by_point, np.zeros(len(rows)), needed[rows], _DISTANCE_PRICE)


def load_demands(model: Model, limits: Limits, spline: Spline, *, holding: bool) -> Demands:
    """Keeps the loads that are near a limit within it, at both ends and the middle of each piece.

    With `holding`, they are those of an arm that stops there.
    """
    breaks, n = spline.basis.breaks, len(limits.effort)
    u = (breaks[:-1, None] + np.diff(breaks)[:, None] * (0.0, 0.5, 1 - 1e-9)).ravel()
    piece, weights = spline.basis.weights(u)
    weights *= np.array([1.0, (not holding) / spline.duration, (not holding) / spline.duration**2])[:, None]
    state = (weights @ spline.points[piece[:, None] + np.arange(weights.shape[2])]).transpose(1, 0, 2)
    rigid, added = torques(model, *state)
    shares = loads(limits, state[1], rigid, added)
    sample, joint = np.nonzero(shares > _WATCHED_LOAD)
    slopes = np.zeros((len(sample), 3, n))
    if len(sample):
        # Dry friction is held as it is, since it jumps where a joint turns round.
        heavy, row = np.unique(sample, return_inverse=True)
        nudged = (
            state[:, None, heavy] + _NUDGE * np.eye(3 * n).reshape(3, n, 3 * n).transpose(0, 2, 1)[:, :, None]
        )
        rigid = model.inverse_dynamics(*nudged.reshape(3, -1, n)).reshape(3 * n, -1, n)
        drag = (model.drives.viscous + model.drives.joint_viscous) * (
            np.abs(nudged[1]) - np.abs(state[1, heavy])
        )
        changes = loads(limits, nudged[1], rigid, added[heavy] + drag)[:, row, joint] - shares[sample, joint]
        slopes = changes.T.reshape(-1, 3, n) / _NUDGE
    by_duration = np.einsum("rkj,krj,k->r", slopes, state[:, sample], np.arange(3.0))
    by_point = -weights[sample].transpose(0, 2, 1) @ slopes
    return Demands(piece[sample], by_point, by_duration, shares[sample, joint] - _AIMED_LOAD, _LOAD_PRICE)
