"""The page's plots of the last few seconds: of every joint, or of one beside its target and prediction."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import viser

from armbridge.view import appearance
from armbridge.view.appearance import rgb
from armbridge.view.feed import KEPT_SECONDS, Feed
from armbridge.view.track import HORIZON
from armbridge_controllers.arrays import Array

# Okabe and Ito's colours, which the colour-blind can tell apart. Further joints get them again, dashed.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MEASURED, _PREDICTED, _TARGET = (
    f"rgb{rgb(colour)}" for colour in (appearance.MEASURED, appearance.PREDICTED, appearance.INK)
)
_MOST_ROWS = 250
_HEIGHT = 140
# The axes of the residual and the error always span zero. uPlot would give a line of zeros one up to 100.
_DIFFERENCES = 2, 3
_ABOUT_ZERO: Any = {
    "range": {"min": {"soft": -0.01, "mode": 1, "pad": 0.1}, "max": {"soft": 0.01, "mode": 1, "pad": 0.1}}
}


@dataclass(frozen=True, eq=False)
class _Line:
    label: str
    values: Array
    colour: str
    dashed: bool = False


class Plots:
    """`joint` is the number of the one that is shown alone, or None."""

    def __init__(self, server: viser.ViserServer, feed: Feed) -> None:
        self.joint: int | None = None
        self._feed, self._plots = feed, list[Any]()
        self._layouts: list[object] = [None] * 5
        for number in range(len(self._layouts)):
            plot = server.gui.add_uplot(
                (np.zeros(1), np.zeros(1)),
                ({}, {}),
                # Time counts back from now: viser loses its place on an axis that moves as the lines change.
                scales={
                    "x": {"time": False, "range": (-KEPT_SECONDS, 0.0)},
                    "y": _ABOUT_ZERO if number in _DIFFERENCES else {},
                },
                axes=({"size": 40}, {"size": 58}),
                cursor={"sync": {"key": "time"}},
                height=_HEIGHT,
                padding=(6, 12, 0, 0),
                visible=False,
            )
            self._plots.append(plot)

    def draw(self) -> None:
        # Rows are chosen by their time, so that the same ones stay as the plot moves on.
        t = self._feed.times
        slots = np.floor(t * 25) if len(t) > _MOST_ROWS else t
        rows = np.union1d(np.unique(slots, return_index=True)[1], [len(t) - 1])
        for number, (title, lines) in enumerate(self._contents()):
            plot, lines = (
                self._plots[number],
                [line for line in lines if np.isfinite(line.values[rows]).any()],
            )
            plot.visible = bool(lines)
            if not lines:
                continue
            series = [
                {"label": line.label, "stroke": line.colour, "dash": (6, 4) * line.dashed} for line in lines
            ]
            if self._layouts[number] != (title, series):
                self._layouts[number] = title, series
                style = {"width": 1.5, "points": {"show": False}}
                plot.title, plot.series = title, ({"label": "s from now"}, *(each | style for each in series))
            # Assigning to `plot.data` would turn each None back into NaN.
            plot._queue_update("data", (t[rows] - t[-1], *(_with_gaps(line.values[rows]) for line in lines)))

    def _contents(self) -> Iterator[tuple[str, list[_Line]]]:
        track, joints, j = self._feed.track, self._feed.stage.arm.description.independent, self.joint
        shown = range(len(joints)) if j is None else [j]
        units = dict.fromkeys(joints[k].unit for k in shown)
        unit, small = (" or ".join(prefix + each for each in units) for prefix in ("", "m"))
        effort_unit = " or ".join(dict.fromkeys(joints[k].effort_unit for k in shown))
        target, effort, command = (track.readings[name] for name in ("target", "effort", "command"))

        def each_joint(values: Array) -> list[_Line]:
            many = len(_COLOURS)
            return [_Line(joints[k].name, values[:, k], _COLOURS[k % many], k >= many) for k in shown]

        if j is None:
            yield f"Position ({unit})", each_joint(track.q)
            is_measured = np.isfinite(effort).any()
            title = f"Torque {'measured' if is_measured else 'sent'} ({effort_unit})"
            yield title, each_joint(effort if is_measured else command)
        else:
            positions = [
                _Line("target", target[:, j], _TARGET, dashed=True),
                _Line("predicted", track.predicted[:, j], _PREDICTED),
                _Line("measured", track.q[:, j], _MEASURED),
            ]
            yield f"Position ({unit})", positions
            efforts = [
                _Line("sent", command[:, j], _TARGET, True),
                _Line("measured", effort[:, j], _MEASURED),
            ]
            yield f"Torque ({effort_unit})", efforts
        yield f"Torque residual ({effort_unit})", each_joint(track.readings["residual"])
        yield f"Position error after {HORIZON:g} s ({small})", each_joint(1e3 * (track.q - track.predicted))
        hand = self._feed.stage.hand(track.q)
        yield "Hand (m)", [_Line(axis, hand[:, k], _COLOURS[k]) for k, axis in enumerate("xyz")]


def _with_gaps(values: Array) -> Any:
    """uPlot breaks a line at None, but loses its scale at NaN."""
    values = values.round(6)
    known = np.isfinite(values)
    return values if known.all() else np.where(known, values, np.array(None)).tolist()
