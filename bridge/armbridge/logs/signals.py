"""Signals of the user's own: a number or a row of them, by name, at any times.

Their samples travel among the events, in blocks, as `signal {name, t (K,), values (K,) or (K, k)}`.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from armbridge.logs.ticks import Event
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import InputError

KIND = "signal"
MOST_SIGNALS, MOST_VALUES, LONGEST_NAME = 256, 1024, 100


class Samples(NamedTuple):
    """`values` (K,) or (K, k) as they were recorded, at the times `t` (K,)."""

    t: Array
    values: Array

    def at(self, t: Array) -> Array:
        """The last value by each time (N,), and NaN before the first."""
        padded = np.concatenate([np.full((1, *self.values.shape[1:]), np.nan), self.values])
        return padded[np.searchsorted(np.maximum.accumulate(self.t), t, side="right")]


class Shapes:
    """Checks each value. A signal keeps the shape of its first."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[int, ...]] = {}

    def checked(self, name: str, value: object) -> Array:
        if not (isinstance(name, str) and 0 < len(name) <= LONGEST_NAME and name.isprintable()):
            raise InputError(
                f"a signal's name is one line of 1 to {LONGEST_NAME} characters, not {name!r:.60}"
            )
        try:
            values = np.asarray(value)
        except (TypeError, ValueError):
            values = np.array(None)
        if values.dtype.kind not in "biuf" or values.ndim > 1 or not 0 < values.size <= MOST_VALUES:
            raise InputError(f"{name} = {value!r:.60}; record a number, or a row of up to {MOST_VALUES}")
        if name not in self._known and len(self._known) == MOST_SIGNALS:
            raise InputError(f"{name} is one signal too many; a log holds {MOST_SIGNALS} of them")
        if (shape := self._known.setdefault(name, values.shape)) != values.shape:
            raise InputError(f"{name} has the shape {values.shape}, but had {shape} before; use another name")
        return values.astype(float)


def block(name: str, t: Array, values: Array) -> Event:
    return Event(float(t[0]), KIND, {"name": name, "t": t, "values": values})


def joined(blocks: Iterable[Event]) -> dict[str, Samples]:
    """By name, in the order first seen."""
    parts: dict[str, list[Event]] = {}
    for each in blocks:
        parts.setdefault(each.details["name"], []).append(each)
    return {
        name: Samples(*(np.concatenate([part.details[key] for part in same]) for key in Samples._fields))
        for name, same in parts.items()
    }
