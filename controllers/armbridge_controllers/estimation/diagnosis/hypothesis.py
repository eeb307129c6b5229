"""One possible error of the model, with what is believed of it beforehand."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from armbridge_controllers.arrays import Array

# Minus the log of how likely an error is beforehand. A rare one must explain more before it is preferred.
COMMON, UNCOMMON, RARE = 5.0, 8.0, 11.0


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """One possible error at `joints` or on `link`, in one `form`, with p parameters.

    Beforehand, the parameters are normal about `centre` (p,) with deviations `spread` (p,), and no real arm
    has them below `least`. One with no `surprise` is always fitted, and is no finding.

    columns, constant   an error that only adds torque adds `columns (K, n, p) @ parameters + constant`
    basis, reach        a mass adds `basis` (10, p) times its parameters to the link's inertial parameters,
                        and is credible within `reach` metres of the link. With no link, it is every body's
    start               the time from which such a mass is there
    rotation            (3, 3): how a mounting turns the base in the world, before its parameters tilt it
    level               the effort at which a drive saturates
    width               the friction_speed of a drive's friction
    """

    cause: str
    joints: tuple[int, ...]
    form: str
    surprise: float
    spread: Array
    centre: Array | float = 0.0
    columns: Array | None = None
    constant: Array | float = 0.0
    link: str | None = None
    basis: Array | None = None
    reach: float = 0.0
    start: float = -np.inf
    rotation: Array | None = None
    level: float = 0.0
    width: float = 0.0
    least: Array | float = -np.inf

    @property
    def slot(self) -> tuple[object, ...]:
        """Hypotheses that share a slot are forms of one error, and exclude each other."""
        return self.cause, self.joints, None if self.cause == "payload" else self.link, self.start

    @property
    def joint(self) -> int | None:
        """The joint, if this is an error of one."""
        return self.joints[0] if len(self.joints) == 1 else None

    @property
    def initial(self) -> Array:
        """(p,): the parameters at their centre."""
        return np.zeros(len(self.spread)) + self.centre


# The hypotheses that are taken to hold, with their parameters.
Fitted = Mapping[Hypothesis, Array]
