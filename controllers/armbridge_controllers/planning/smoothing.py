"""Turns a path with corners into the quickest smooth move near it, by sequential linear programming.

Shape and timing are found together. The quickest shape depends on the timing: an elevator's carriage
should rise no sooner, and no further, than its swinging arm needs.
"""

from dataclasses import dataclass

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.planning.program import Demands, Spline, improved
from armbridge_controllers.planning.shortening import travel_times
from armbridge_controllers.planning.space import FreeSpace
from armbridge_controllers.planning.timing import MOST_LOAD, load, slowed, torques
from armbridge_controllers.planning.trajectory import Trajectory, braking, joined, straight
from armbridge_controllers.trajectories.base import Limits

_PIECES = 24
_MOST_ROUNDS = 20
_SETTLED = 0.004  # the share of the duration that a round must gain for another to follow

_MARGIN = 0.001  # m that is aimed for beyond the clearance
_HORIZON = 0.12  # m beyond the clearance within which a pair is watched
_DEEPEST = 0.02  # m inside the clearance past which gradients may point the wrong way
_LEAVING_SLOPE = 0.02
_ALONGSIDE = 0.1  # the most that a distance changes, per m that the bodies may travel
_DISTANCE_PRICE = 30.0  # per m

_AIMED_LOAD = 0.985
_WATCHED_LOAD = 0.7
_LOAD_PRICE = 5.0
_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class _Survey:
    """Distances (M, P) along a spline at times `s` h, and those that are aimed for."""

    s: Array
    distances: Array
    wanted: Array

    @property
    def shortfall(self) -> float:
        return float(np.max(self.wanted - self.distances, initial=0.0))


def smoothed(model: Model, limits: Limits, space: FreeSpace, path: Array, speed: Array) -> Trajectory | None:
    """A move near `path` (N, n) that starts at `speed`, proved clear and within limits; None if it fails."""
    spline = _first_guess(path, speed, limits)
    survey = _survey(space, spline)
    trust = np.maximum(limits.velocity * spline.trajectory.duration, np.ptp(path, axis=0)) / 5
    trust = np.minimum(trust, 0.4 / np.max(space.proximity.levers, axis=0, initial=1e-9))
    found: list[Trajectory] = []
    for _ in range(_MOST_ROUNDS):
        demands = [_distance_demands(space, spline, survey), _torque_demands(model, limits, spline)]
        trial = improved(spline, path[0], speed, limits, demands, trust)
        if trial is None:
            if (trust > limits.velocity * spline.trajectory.duration).all():
                break
            trust = trust * 4
            continue
        seen = _survey(space, trial)
        gain = 1 - trial.step / spline.step
        if seen.shortfall > max(_DEEPEST, survey.shortfall):
            trust = trust / 2
            continue
        spline, survey = trial, seen
        if seen.shortfall < 0.9 * _MARGIN and (move := _bearable(model, limits, trial.trajectory)):
            found.append(move)
            if abs(gain) < _SETTLED and move.duration < (1 + _SETTLED) * trial.trajectory.duration:
                if space.move_is_clear(move):
                    return _ending_at(move, path)
                found.pop()
        if gain < 5 * _SETTLED:
            trust = trust * 0.4
    found.sort(key=lambda move: move.duration)
    return next((_ending_at(move, path) for move in found if space.move_is_clear(move)), None)


def _first_guess(path: Array, speed: Array, limits: Limits) -> Spline:
    """Brakes, then follows the path as if it had no corners."""
    stop = braking(path[0], speed, limits)
    corners = np.vstack([stop.q[-1], path[1:]])
    along = np.concatenate([[0.0], np.cumsum(travel_times(corners, limits.velocity))])
    steps = np.abs(np.diff(corners, axis=0)).sum(axis=0)
    pace = straight(np.zeros(len(speed)), steps, limits)
    pieces = _PIECES + 2 * min(max(len(path) - 4, 0), _PIECES)
    whole = joined([stop, pace]).duration
    t = (np.arange(pieces + 2) - 0.5) * whole / pieces
    share = pace.states(t - stop.duration)[0].sum(axis=1) / max(steps.sum(), 1e-12)
    points = np.column_stack([np.interp(share * along[-1], along, column) for column in corners.T])
    points[t < stop.duration] = stop.states(t[t < stop.duration])[0]
    points = np.clip(points, limits.lower, limits.upper)
    points[:2], points[-2:] = path[0] + np.outer(t[:2], speed), path[-1]
    return Spline(points, whole / pieces)


def _survey(space: FreeSpace, spline: Spline) -> _Survey:
    """Measures at even times, then closes in on each near miss."""
    levers, horizon = space.proximity.levers, space.clearances + _HORIZON

    s = np.linspace(0.0, spline.pieces, 2 * spline.pieces + 1)
    q = spline.weights(s)[0] @ spline.points
    distances = space.proximity.distances(q, horizon)
    for _ in range(4):
        travel = np.abs(q[1:] - q[:-1]) @ levers.T
        nearer = np.minimum(distances[:-1], distances[1:])
        dips = _dips(distances)
        unsure = (dips[:-1] | dips[1:]) & (travel > 4 * _MARGIN) & (nearer - travel / 2 < space.clearances)
        between = ((s[:-1] + s[1:]) / 2)[(unsure & (nearer < horizon)).any(axis=1)]
        if not len(between):
            break
        order, added = np.argsort(np.concatenate([s, between])), spline.weights(between)[0] @ spline.points
        s, q = np.concatenate([s, between])[order], np.vstack([q, added])[order]
        distances = np.vstack([distances, space.proximity.distances(added, horizon)])[order]
    # An end that is only just clear cannot have the whole margin at once, so it is built up with distance.
    ramps = [distances[end] + _LEAVING_SLOPE * np.abs(q - q[end]) @ levers.T for end in (0, -1)]
    return _Survey(s, distances, np.minimum(space.clearances + _MARGIN, np.minimum(*ramps)))


def _dips(distances: Array) -> Mask:
    """Where each column has a local minimum."""
    rise, dips = distances[1:] - distances[:-1], np.ones(distances.shape, dtype=bool)
    dips[:-1] &= rise >= -1e-9
    dips[1:] &= rise <= 1e-9
    return dips


def _distance_demands(space: FreeSpace, spline: Spline, survey: _Survey) -> Demands:
    """Keeps pairs apart where the move runs alongside an obstacle.

    Where it runs towards one or away, a demand would only stop the poses from sliding along the path.
    """
    position, _, _ = spline.weights(survey.s)
    q, distances = position @ spline.points, survey.distances
    travel = np.abs(np.gradient(q, axis=0)) @ space.proximity.levers.T
    alongside = np.abs(np.gradient(distances, axis=0)) < _ALONGSIDE * travel
    regular = (survey.s * 2 % 1 == 0)[:, None]
    watched = _dips(distances) | (regular & alongside) | (regular & (distances < survey.wanted))
    watched &= distances < space.clearances + _HORIZON
    watched[[0, -1]] = False
    sample, pair = np.nonzero(watched)
    gradients = space.proximity.gradients(q[sample], pair)
    by_point = position[sample, :, None] * gradients[:, None, :]
    needed = (survey.wanted - distances)[sample, pair]
    return Demands(_DISTANCE_PRICE * by_point, np.zeros(len(needed)), _DISTANCE_PRICE * needed)


def _torque_demands(model: Model, limits: Limits, spline: Spline) -> Demands:
    """Keeps the torques that are near a limit within it, at both ends and the middle of each piece."""
    weights = spline.weights((np.arange(spline.pieces)[:, None] + [0.0, 0.5, 1 - 1e-9]).ravel())
    state = np.array([each @ spline.points for each in weights])
    rigid, added = torques(model, *state)
    loads = (np.abs(rigid) + added) / limits.effort
    sample, joint = np.nonzero(loads > _WATCHED_LOAD)
    n, nudge = len(limits.effort), 1e-6
    by_point, by_step = np.zeros((len(sample), spline.pieces + 2, n)), np.zeros(len(sample))
    for order in range(3 if len(sample) else 0):
        for column in range(n):
            nudged = state.copy()
            nudged[order, :, column] += nudge
            slope = ((model.inverse_dynamics(*nudged) - rigid) / nudge)[sample, joint]
            by_point[:, :, column] += slope[:, None] * weights[order][sample]
            by_step -= order * slope * state[order, sample, column]
    scale = -_LOAD_PRICE * np.sign(rigid[sample, joint]) / limits.effort[joint]
    needed = _LOAD_PRICE * (loads[sample, joint] - _AIMED_LOAD)
    return Demands(by_point * scale[:, None, None], by_step * scale, needed)


def _bearable(model: Model, limits: Limits, move: Trajectory) -> Trajectory | None:
    """The move within every limit. One that starts in motion cannot be slowed down, only refused."""
    if not move.qd[0].any():
        excess = (
            np.max(np.abs(move.qd) / limits.velocity),
            np.sqrt(np.max(np.abs(move.qdd) / limits.acceleration)),
        )
        return slowed(model, limits, move.stretched(max(1.0, *excess)))
    least, most = move.extent()
    inside = max((limits.lower - least).max(), (most - limits.upper).max()) <= _ROUNDING
    return move if inside and load(model, limits, move) <= MOST_LOAD else None


def _ending_at(move: Trajectory, path: Array) -> Trajectory:
    """Takes the rounding out of the first and the last pose."""
    move.q[0], move.q[-1] = path[0], path[-1]
    return move
