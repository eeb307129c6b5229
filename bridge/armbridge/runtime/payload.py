"""What the arm feels from outside, and the payload that its model is told of in mid-run."""

from copy import copy
from math import inf, isnan
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from armbridge.config.arm import Arm
from armbridge.config.review import too_heavy
from armbridge.logs.ticks import EFFORT, QD, Q
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.observer import MomentumObserver
from armbridge_controllers.control.survey import survey
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.table import pack
from armbridge_urdf.description import Description
from armbridge_urdf.errors import InputError

EVENT = "model_payload"
# The observer is a low-pass filter at 4 Hz, so it loses nothing by taking the mean of a fast loop's ticks.
_OBSERVER_SECONDS = 0.01
_FURTHEST_COM = 10.0  # m


class Payload(NamedTuple):
    """As `[payload]` in the arm file, with the model's `table` that follows, which takes some ms to make."""

    mass: float
    com: tuple[float, ...]
    description: Description
    table: Array


def payload_of(arm: Arm, mass: float, com: ArrayLike) -> Payload:
    try:
        numbers = np.array([mass, *np.asarray(com).tolist()])
    except (TypeError, ValueError):
        numbers = np.array([])
    is_numbers = numbers.shape == (4,) and numbers.dtype.kind in "iuf"
    if not (is_numbers and np.abs(numbers[1:]).max() < _FURTHEST_COM):
        raise InputError(f"mass = {mass!r:.40}, com = {com!r:.40}; give kg, and three lengths in m")
    mass, *place = numbers.astype(float).tolist()
    if not 0 <= mass < inf:
        raise InputError(f"mass = {mass!r}; it must be a finite number of kg, 0 or more")
    description = arm.changed(payload={"mass": mass, "com": place}).description
    return Payload(mass, tuple(place), description, pack(description, arm.model.drives))


def refuse_too_heavy(arm: Arm, payload: Payload, q: Array) -> None:
    """One that could not be held at the pose `q` is likelier a slip, and would fling the arm up."""
    load(trial := with_own_model(arm), payload)
    if weakest := too_heavy(trial, q):
        raise InputError(
            f"with a payload of {payload.mass:g} kg, {' '.join(weakest)}; check that it is in kg"
        )


def with_own_model(arm: Arm) -> Arm:
    """A copy whose model `load` can change, and leave everyone else's as it was."""
    own = copy(arm)
    vars(own).update(limits=arm.limits, model=copy(arm.model))
    return own


def load(arm: Arm, payload: Payload) -> None:
    """Changes the arm's model in place, so that every controller that was made with it follows."""
    survey(arm.model)  # so that default gains stay those of the arm file, whenever they are first asked for
    arm.model.description, arm.model.table = payload.description, payload.table


class ExternalTorques:
    """Feeds a momentum observer with the loop's readings."""

    def __init__(self, model: Model, dt: float) -> None:
        self._observer, self._every = MomentumObserver(model), max(round(_OBSERVER_SECONDS / dt), 1)
        self._sum = np.zeros(model.n)
        self.reset()

    def reset(self) -> None:
        self._observer.reset()
        self._sum[:], self._count, self._due = 0.0, 0, 1

    def update(self, t: float, reading: Array, out: Array) -> None:
        """Sets `out` (n,) whenever there is a new estimate."""
        self._sum += reading[EFFORT]
        self._count += 1
        if self._count == self._due:
            if not all(map(isnan, self._sum.tolist())):
                out[:] = self._observer.update(t, reading[Q], reading[QD], self._sum / self._count)
            self._sum[:], self._count, self._due = 0.0, 0, self._every
