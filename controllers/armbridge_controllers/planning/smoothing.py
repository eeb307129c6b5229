"""Turns a path with corners into the quickest smooth move near it, by sequential quadratic programming.

Shape and timing are found together. The quickest shape depends on the timing: an elevator's carriage
should rise no sooner, and no further, than its swinging arm needs.
"""

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.control.signals import Target
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.planning.demands import (
    MARGIN,
    distance_demands,
    load_demands,
    near_misses,
    shortfall,
)
from armbridge_controllers.planning.program import Program
from armbridge_controllers.planning.shortening import travel_times
from armbridge_controllers.planning.space import FreeSpace
from armbridge_controllers.planning.spline import Basis, basis_of
from armbridge_controllers.planning.timing import MOST_LOAD, holding_loads, least_stretch, load, slowed
from armbridge_controllers.planning.trajectory import Trajectory, braking, least_time, straight
from armbridge_controllers.trajectories.base import Limits

_PIECES = 20
_MOST_ROUNDS = 20
_SETTLED = 0.004  # the share of the duration that a round must gain for another to follow
_NEAR_ENOUGH = 1.008  # times the least time that the limits allow
_DEEPEST = 0.04  # m inside the clearance past which gradients may point the wrong way
_FIRST_STEP = 0.7  # m that one joint may move a body in the first round
_FIRST_MARGIN = 0.005  # m; a long step is less exact, and needs more than the last
_LATER_TIDYING = 0.2  # after the first round, tidying only leads a move that is nearly clear into obstacles
_WATCHED_HOLDING = 0.7
_HOLDING_CHECKS = np.linspace(0.0, 1.0, 200)
_ROUNDING = 1e-13


def smoothed(
    model: Model, limits: Limits, space: FreeSpace, path: Array, start: Target, frozen: Mask, *, holding: bool
) -> Trajectory | None:
    """A move near `path` (N, n) that leaves as `start` does, proved clear and within limits, or None.

    Joints that are `frozen` stay still. With `holding`, the motors can hold every pose on the way.
    """
    still = (start.qd == 0) & (start.qdd == 0)
    least = float(least_time(path[0], path[-1], limits)) if still.all() else 0.0
    basis, points, duration = _first_guess(path, start.qd, limits)
    # The solver would draw a joint that has no need to move away from a limit that it rests at.
    at_limit = (path == limits.lower).all(axis=0) | (path == limits.upper).all(axis=0)
    program = Program(basis, limits, start, (frozen | at_limit) & still)
    # The limits are linearised about the duration, so it starts between that of the guess and the least.
    spline = program.anchored(points, max(duration * least, duration**2 / 4) ** 0.5 if least else duration)
    misses = near_misses(space, spline.shape)
    trust = np.maximum(limits.velocity * spline.duration, np.ptp(path, axis=0)) / 3
    levers = np.maximum(space.longest_levers, 1e-9)
    trust = np.minimum(trust, _FIRST_STEP / levers)
    widest, margin, tidying, found = trust, _FIRST_MARGIN, 1.0, []

    def holding_load(poses: Array) -> float:
        return float(holding_loads(model, limits, poses).max()) if holding else 0.0

    def is_sound(move: Trajectory) -> bool:
        return (
            space.move_is_clear(move)
            and holding_load(move.positions(_HOLDING_CHECKS * move.duration)) <= MOST_LOAD
        )

    for _ in range(_MOST_ROUNDS):
        demands = [
            distance_demands(spline, misses, margin, trust),
            load_demands(model, limits, spline, holding=False),
        ]
        if holding_load(spline.points) > _WATCHED_HOLDING:
            demands.append(load_demands(model, limits, spline, holding=True))
        if (trial := program.improved(spline, demands, trust, tidying)) is None:
            break
        shape, tidying = trial.shape, _LATER_TIDYING
        seen, gain = near_misses(space, shape), 1 - trial.duration / spline.duration
        lacking, lacked = shortfall(seen), shortfall(misses)
        if lacking > max(_DEEPEST, lacked):
            trust = trust / 2
            continue
        spline, misses, move = trial, seen, None
        if lacking < 0.9 * MARGIN:
            move = _within_limits(model, limits, shape.stretched(trial.duration), moving=not still.all())
        if move:
            overload = move.duration / trial.duration - 1
            settled = margin == MARGIN and abs(gain) < (_SETTLED if overload < _SETTLED else _SETTLED / 4)
            if not settled and move.duration > _NEAR_ENOUGH * least:
                found.append(move)
            elif is_sound(move):
                return move
        if trial.duration < _NEAR_ENOUGH * least:
            trust, margin = 0.4 * trust, max(0.7 * margin, MARGIN)
        elif abs(gain) < 5 * _SETTLED:
            trust, margin = 0.4 * trust, max(0.25 * margin, MARGIN)
        elif lacking > max(lacked, _FIRST_MARGIN):
            trust = 0.5 * trust
        elif move:
            trust = np.minimum(1.2 * trust, widest)
        # Whatever else, the next step must be long enough to get clear.
        trust = np.maximum(trust, np.minimum(widest, 2.5 * lacking / levers))
    return next(filter(is_sound, sorted(found, key=lambda move: move.duration)), None)


def _first_guess(path: Array, speed: Array, limits: Limits) -> tuple[Basis, Array, float]:
    """Control points and a duration with which it brakes, then follows the path as if it had no corners."""
    stop = braking(path[0], speed, limits)
    corners = np.vstack([stop.q[-1], path[1:]])
    along = np.concatenate([[0.0], np.cumsum(travel_times(corners, limits.velocity))])
    steps = np.abs(np.diff(corners, axis=0)).sum(axis=0)
    pace = straight(np.zeros(len(speed)), steps, limits)
    duration = max(stop.duration + pace.duration, 1e-3)
    basis = _basis(_PIECES + 2 * min(max(len(path) - 4, 0), _PIECES), duration, steps + 1e-9, limits)
    t = basis.centres * duration
    share = pace.positions(np.maximum(t - stop.duration, 0.0)).sum(axis=1) / max(steps.sum(), 1e-12)
    points = np.column_stack([np.interp(share * along[-1], along, column) for column in corners.T])
    points[t < stop.duration] = stop.positions(t[t < stop.duration])
    points = np.clip(points, limits.lower, limits.upper)
    points[-basis.degree :] = path[-1]
    return basis, points, duration


def _basis(pieces: int, duration: float, steps: Array, limits: Limits) -> Basis:
    """Even pieces, with shorter ones at the ends where acceleration or speed builds up in less than one."""
    slowest = [float(np.max(steps / limit)) for limit in (limits.velocity, limits.acceleration, limits.jerk)]
    rise = slowest[2] / slowest[1]
    ramp = slowest[1] / slowest[0] + rise
    shares = {2.0 ** max(round(np.log2(time / duration * pieces)), -4) for time in (rise, ramp) if time}
    if np.isfinite(limits.no_load_speed).any():  # on a motor's line, acceleration fades as speed builds up
        shares |= {0.25, 0.5}
    ends = [share / pieces for share in shares if share < 1]
    breaks = sorted([*(piece / pieces for piece in range(pieces + 1)), *ends, *(1 - u for u in ends)])
    return basis_of(3 if rise else 2, tuple(breaks))


def _within_limits(model: Model, limits: Limits, move: Trajectory, *, moving: bool) -> Trajectory | None:
    """The move within every limit. One that starts in motion cannot be slowed down, only refused."""
    if not moving:
        return slowed(model, limits, move.stretched(max(least_stretch(limits, move), 1.0)))
    least, most = move.extent()
    inside = max((limits.lower - least).max(), (most - limits.upper).max()) <= _ROUNDING
    return (
        move
        if inside and least_stretch(limits, move) <= 1 + 1e-10 and load(model, limits, move) <= MOST_LOAD
        else None
    )
