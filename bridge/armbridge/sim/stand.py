"""What an emulated arm lies on while its motors are off."""

from math import tau

import numpy as np

from armbridge_controllers.arrays import Array, Mask

_KEPT_FOR = 0.5  # seconds of power before a joint's support is taken away
_NEAR = {"rad": 0.15, "m": 0.02}
_SLOW = {"rad": 0.5, "m": 0.1}


class Stand:
    """Supports each joint until it has been powered for a while.

    It catches a joint again only if the arm is let go at rest near one of `poses`, or near where it last
    lay, which is where a host parks it. Anywhere else an unpowered arm falls, so that a host which drops
    the arm is seen to. A motor that is left on in an arm that has lain down lies with the rest, until it
    moves away or the others are powered again.
    """

    def __init__(self, poses: list[Array], units: list[str]) -> None:
        self.poses, self._last_lay = poses, poses[0]
        self.under: Mask = np.ones(len(units), dtype=bool)
        self._near = np.array([_NEAR[unit] for unit in units])
        self._turn = np.array([tau * (unit == "rad") for unit in units])
        self._slow = np.array([_SLOW[unit] for unit in units])
        self._powered_for = np.zeros(len(units))
        self._left_on: Mask = np.zeros(len(units), dtype=bool)

    def put_under(self, q: Array) -> None:
        """The whole arm lies down, though some of its motors may be switched off a little later."""
        self.under[:], self._powered_for[:] = True, 0.0
        self._last_lay = q.copy()

    def update(self, powered: Mask, q: Array, qd: Array, dt: float) -> None:
        self._powered_for = (self._powered_for + dt) * powered
        if self._left_on.any():
            self._left_on &= powered & ~powered.all() & (np.abs(q - self._last_lay) < self._near)
        self.under &= self._left_on | (self._powered_for < _KEPT_FOR)
        if not (powered | self.under).all() and (np.abs(qd) < self._slow).all():
            away = q - np.array([*self.poses, self._last_lay])
            away -= self._turn * np.round(away / tau)  # a joint that has made whole turns is back
            if (np.abs(away) < self._near).all(axis=1).any():
                self.put_under(q)
                self._left_on = powered.copy()
