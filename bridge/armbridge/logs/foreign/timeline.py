"""A table's time column, as seconds from its first row."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from armbridge.logs.foreign import units
from armbridge.logs.foreign.header import Header
from armbridge.logs.foreign.rows import Block
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import InputError

# A few rows a second apart are waypoints. This many are more likely milliseconds with no unit stated.
_MOST_WAYPOINTS = 50
# A clock started again if it fell by this many seconds, and the rows after all lie below those before.
_RESTART_SECONDS, _RESTART_ROWS = 0.5, 10


class Timeline:
    """Takes the blocks of a table in order. `unit` is the one stated, by the mapping or else the header."""

    def __init__(self, header: Header, column: int, unit: str | None) -> None:
        self._header, self._column = header, column
        self._path, self._label = header.path, header.label(column)
        self._unit = unit
        self._first: float | None = None
        self._last = -np.inf

    def seconds(self, block: Block, notes: list[str]) -> Array:
        """(N,), with NaN for a row that has no time."""
        logged = block.values[:, 0]
        known = np.isfinite(logged)
        if not known.all():
            rows = block.rows[~known]
            notes.append(f"rows with no time are left out: {len(rows)}, from row {rows[0]} on")
        if known.any():
            times, rows = logged[known], block.rows[known]
            before = np.append(self._last, times[:-1])
            if (falls := times < before).any():
                at = falls.argmax()
                raise InputError(
                    f"{self._path}: row {rows[at]}, {self._label}: time goes back from {before[at]:.15g} "
                    f"to {times[at]:.15g}; sort the rows, or split the file there"
                )
            if self._first is None:
                self._first = float(times[0])
                self._unit = "s" if block.clock else self._unit
                self._unit = self._unit or presumed_unit(self._header, self._column, times, int(rows[0]))
            self._last = float(times[-1])
        scale = seconds_per(self._header, self._column, self._unit or "s")
        return np.where(known, (logged - (self._first or 0.0)) * scale, np.nan)


def seconds_per(header: Header, column: int, unit: str) -> float:
    """Seconds in the `unit` of a time column, however it is spelled. A clock's `hh:mm:ss` counts seconds."""
    if (scale := 1.0 if ":" in unit else units.TIME.get(units.spelled(unit) or unit)) is None:
        raise InputError(
            f"{header.path}: {header.label(column)}: {unit!r} is no unit of time that can be read; "
            "give --map time_unit=ms (or s, us, ns)"
        )
    return scale


def refuse_restart(header: Header, seconds: Array) -> None:
    """For rows that are sorted by time afterwards, which would shuffle two runs in one file together."""
    if len(seconds) < 2 * _RESTART_ROWS:
        return
    before, after = np.hsplit(sliding_window_view(seconds, 2 * _RESTART_ROWS), 2)
    restarts = (before.min(axis=1) > after.max(axis=1)) & (before[:, -1] - after[:, 0] > _RESTART_SECONDS)
    if restarts.any():
        last, first = before[restarts.argmax(), -1], after[restarts.argmax(), 0]
        raise InputError(
            f"{header.path}: time goes back by {last - first:.4g} s after {last - seconds[0]:.4g} s, as if "
            "a second run followed; sort the rows, or split the file there"
        )


def presumed_unit(header: Header, column: int, times: Array, row: int) -> str:
    """Of a time column that states none, whose `times` begin at `row`."""
    if len(times) > _MOST_WAYPOINTS and (step := np.median(np.diff(times))) >= 0.9:
        raise InputError(
            f"{header.path}: row {row} on, {header.label(column)}: rows are {step:g} apart, which is slow "
            "for seconds; state the unit with --map time_unit=ms (or s, us, ns)"
        )
    return "s"
