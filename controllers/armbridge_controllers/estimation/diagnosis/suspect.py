"""One possible explanation, with what is believed of it beforehand."""

from dataclasses import dataclass

import numpy as np

from armbridge_controllers.arrays import Array

# Minus the log of how likely a fault is beforehand. A rare one must explain more before it is preferred.
COMMON, UNCOMMON, RARE = 5.0, 8.0, 11.0


@dataclass(frozen=True, eq=False)
class Suspect:
    """One possible fault at `joints` or on `link`, in one `form`, with p parameters.

    Beforehand, the parameters are normal about `centre` (p,) with deviations `spread` (p,), and
    no real arm has them below `least`. A fault that
    only adds torque has `columns` (K, n, p). A mass adds `basis` (10, p) times its parameters to
    the link's inertial parameters, and is credible within `reach` metres of the link.
    `level` is the effort at which a drive saturates.
    """

    cause: str
    joints: tuple[int, ...]
    form: str
    surprise: float
    spread: Array
    centre: Array | float = 0.0
    columns: Array | None = None
    link: str | None = None
    basis: Array | None = None
    reach: float = 0.0
    level: float = 0.0
    least: Array | float = -np.inf

    @property
    def slot(self) -> tuple[object, ...]:
        """Suspects that share a slot are forms of one fault, and exclude each other."""
        return self.cause, self.joints, None if self.cause == "payload" else self.link

    @property
    def joint(self) -> int | None:
        """The joint, if this is a fault of one."""
        return self.joints[0] if len(self.joints) == 1 else None
