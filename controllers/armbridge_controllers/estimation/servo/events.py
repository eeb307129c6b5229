"""What the servos' errors show outright: a reversed or shifted joint, a stop, a bump, a pick-up."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.estimation.filtering import widened
from armbridge_controllers.estimation.servo.runs import Runs
from armbridge_controllers.estimation.servo.solver import Problem

# A joint is reversed if it travels this far (RMS, rad) and its correlation with the prediction is below this.
_LEAST_TRAVEL, _OPPOSED = 0.01, -0.7
# No servo that holds its arm is this far (rad) from its prediction for most of a log.
_GROSS_SHIFT = 0.15
# A lower gain, a weak supply and a load together may add this many times the model's sag.
_MOST_SAGS = 5.0
# A blocked joint stands still for this long while its prediction gets this far (rad) beyond it.
_STOP_SECONDS, _STOP_ERROR = 0.3, 0.12
# A bump is shorter than this, and moves a joint out of its band of friction by so many times the error
# that is usual in the seconds around, and by at least so many rad.
_BUMP_SECONDS, _SECONDS_AROUND, _TIMES_USUAL, _LEAST_BUMP = 1.5, 8.0, 4.0, 0.015
RECOVERY = 0.4  # seconds that a joint takes to forget an event
# The seconds by which a servo may trail a prediction that has its ramp, and one that has not.
MODELLED_LAG, ANY_LAG = 0.06, 0.3
_CUTS, _SHORTEST_CARRY = 300, 1.0


@dataclass(frozen=True, eq=False)
class Event:
    """At servo `column`, over `rows`. `error` is its furthest from the prediction, measured less predicted,
    and `torque` what it took to hold it there."""

    kind: Literal["stop", "bump"]
    column: int
    rows: slice
    error: float
    torque: float


def misreadings(runs: Runs, predicted: Array, sag: Array, lag: float) -> tuple[Array, Array]:
    """Signs and shifts (m,) for `Runs.corrected`, where positions plainly do not count as their goals do.

    `sag` (m,) is how far gravity usually moves each joint from its goal. A shift that more of that could
    explain is left for the fit to judge. The servos may be up to `lag` seconds behind the prediction.
    """
    measured, predicted = runs.measured[runs.settled], predicted[runs.settled]
    travel = np.minimum(measured.std(axis=0), predicted.std(axis=0))
    # In a quick swing, a servo may trail by half a period, which looks like a reversal.
    lags = range(min(round(lag / runs.period), len(measured) // 2) + 1)
    agreement = np.array([_correlation(measured[k:], predicted[: len(measured) - k]) for k in lags])
    opposed = (agreement[0] < _OPPOSED) & (agreement.max(axis=0) < -_OPPOSED)
    signs = np.where((travel > _LEAST_TRAVEL * runs.scale) & opposed, -1.0, 1.0)
    # A shifted joint is as far out wherever it goes. One on a stop is not.
    low, middle, high = np.percentile(signs * measured - predicted, [5, 50, 95], axis=0)
    gross = (np.abs(middle) > _GROSS_SHIFT * runs.scale) & (high - low < np.abs(middle))
    gross &= (middle * sag <= 0) | (np.abs(middle) > _MOST_SAGS * np.abs(sag))
    return signs, np.where(gross, middle, 0.0)


def _correlation(first: Array, second: Array) -> Array:
    product = np.mean((first - first.mean(axis=0)) * (second - second.mean(axis=0)), axis=0)
    return np.asarray(product / (first.std(axis=0) * second.std(axis=0) + 1e-18))


def events(problem: Problem, values: Array) -> list[Event]:
    """Stops and bumps, in order of time. One push that moves several joints is one event for each."""
    runs, arm = problem.runs, problem.changed(values)
    joints, error = runs.joints, problem.error(values) * runs.settled[:, None]
    stiffness = (arm.servos.stiffness * arm.drives.torque_scale)[joints]
    limit = (arm.servos.limit * arm.drives.torque_scale)[joints]
    load = np.abs(problem.arm.model.gravity_torques(runs.q))[:, joints]
    friction = arm.drives.coulomb[joints] + arm.drives.load_friction[joints] * load
    band = 2 * friction / stiffness + arm.servos.play[joints]
    still, behind = runs.still(runs.measured), runs.goal - runs.measured
    around = 2 * round(_SECONDS_AROUND / runs.period / 2) + 1
    found = []
    for k, scale in enumerate(runs.scale):
        size = np.abs(error[:, k])
        usual = ndimage.percentile_filter(size, 80, min(around, len(size)), mode="mirror")
        outside = band[:, k] + _LEAST_BUMP * scale
        blocked = still[:, k] & (size > outside + _STOP_ERROR * scale) & (error[:, k] * behind[:, k] < 0)
        for (rows,) in ndimage.find_objects(ndimage.label(size > outside / 2)[0]):
            peak = rows.start + int(np.argmax(size[rows]))
            motor = min(stiffness[k] * size[peak], limit[k])
            brief = (rows.stop - rows.start) * runs.period < _BUMP_SECONDS
            if blocked[rows].sum() * runs.period >= _STOP_SECONDS:
                held = rows.start + np.flatnonzero(still[rows, k])
                held_rows = slice(int(held[0]), int(held[-1]) + 1)
                # The gears take their share of what the motor presses with, and add it to resist a push.
                torque = motor / (1 + arm.drives.load_friction[joints[k]])
                found.append(Event("stop", k, held_rows, float(error[peak, k]), float(torque)))
            elif brief and size[peak] > outside[peak] + _TIMES_USUAL * usual[peak]:
                found.append(Event("bump", k, rows, float(error[peak, k]), float(motor + friction[peak, k])))
    return sorted(found, key=lambda event: event.rows.start)


def disturbed(runs: Runs, found: list[Event]) -> Mask:
    """(N, m). A bump may have struck any link, so it disturbs every joint."""
    mask = np.zeros(runs.measured.shape, dtype=bool)
    for event in found:
        mask[event.rows, slice(None) if event.kind == "bump" else event.column] = True
    return widened(mask, round(RECOVERY / runs.period))


def likeliest_carry(problem: Problem, error: Array, slope: Array) -> Mask:
    """(N,): the one stretch of rows over which another payload than in the rest explains most of `error`.

    `slope` (N, m) is the prediction's with the payload. The stretch never starts at the first row.
    """
    weighted = problem.precision(error) * slope
    cuts = np.unique(np.linspace(0, len(error), _CUTS + 1).astype(int))
    pull, information = (np.append(0, np.cumsum(np.sum(weighted * x, axis=1)))[cuts] for x in (error, slope))
    inside, whole = information - information[:, None], information[-1] + 1e-12
    gain = (pull - pull[:, None] - inside * pull[-1] / whole) ** 2 / (
        inside * (1 - inside / whole) + 1e-3 * whole
    )
    seconds, shortest = (cuts - cuts[:, None]) * problem.runs.period, _SHORTEST_CARRY
    gain[(seconds < shortest) | (cuts[:, None] * problem.runs.period < shortest)] = -1.0
    first, last = divmod(int(np.argmax(gain)), len(cuts))
    rows = np.arange(len(error))
    if seconds[last, -1] < shortest:
        last = len(cuts) - 1
    return np.asarray((rows >= cuts[first]) & (rows < cuts[last]))
