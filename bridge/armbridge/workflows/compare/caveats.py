"""Notes on scores that look worse than the arm is."""

from collections.abc import Iterator, Sequence

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.conditioning import Conditioned
from armbridge_controllers.estimation.diagnosis.evidence import LOWEST_CUTOFF
from armbridge_controllers.estimation.driving import Source
from armbridge_controllers.words import figure, listed

_LARGE_RESIDUAL = 0.2  # of the effort
_RUNAWAY = {"rad": 0.2, "m": 0.05}


def vibration_notes(model: Model, signals: Conditioned, expected: Array) -> Iterator[str]:
    """For each joint whose residual is mostly quick torque that the model has and the effort lacks."""
    effort = np.where(signals.usable, signals.effort, 0.0)
    error = expected * signals.usable - effort
    squares = np.sum(error**2, axis=0)
    large = squares > _LARGE_RESIDUAL**2 * np.sum(effort**2, axis=0)
    if signals.cutoff <= LOWEST_CUTOFF or not large.any():
        return
    slow_error = signals.smooth(error, LOWEST_CUTOFF)
    spurious = np.sum((expected - signals.smooth(expected, LOWEST_CUTOFF)) * (error - slow_error), axis=0)
    for j in np.flatnonzero(large & (spurious > squares / 2)):
        joint, rest = model.description.independent[j], slow_error[signals.usable[:, j], j]
        yield (
            f"Most of the residual of {joint.name} is vibration or noise in the positions, which the model "
            f"turns into torque. Below {LOWEST_CUTOFF:g} Hz it is {figure(np.sqrt(np.mean(rest**2)))} "
            f"{joint.effort_unit}."
        )


def runaway_notes(model: Model, sources: Sequence[Source | None], errors: Array) -> Iterator[str]:
    """`errors` (n,) are the RMS errors of the predicted positions."""
    joints = zip(model.description.independent, sources, errors, strict=True)
    if names := [each.name for each, source, x in joints if source == "effort" and x > _RUNAWAY[each.unit]]:
        yield (
            f"The prediction of {listed(names)} runs away. A light joint does that on a small error in its "
            "measured effort, even in a healthy arm, so judge it by its torque residual."
        )
