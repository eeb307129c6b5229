"""Line charts as inline SVG. A chart's size in bytes does not grow with the length of its data.

Matplotlib draws the plan's pictures, but a report has some thirty charts, and it takes over thirty times as
long and five times the bytes for each. These also follow the page's light or dark colours.

A chart is complete as it is written, since mail readers and build servers show pages without their scripts.
`page.js` reads the lines back from it, to zoom them and to put a cursor on them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from armbridge.workflows.reports.page import Html, element
from armbridge_controllers.arrays import Array, Indices

Colour = Literal["blue", "yellow", "red", "grey"]

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 400, 58, 12, 8, 34
_PLOT_WIDTH = _WIDTH - _LEFT - _RIGHT
_MOST_PATH_POINTS = 3000
_MOST_SHADES = 100

# A long line keeps its least and greatest value in each of this many ranges of time: six to a pixel.
TIME_BINS = 2000

# Lines are written in whole steps, which keeps their text short. There are this many along each axis.
_X_STEPS, _Y_STEPS = 200_000, 20_000


@dataclass(frozen=True, eq=False)
class Series:
    """A line through x (N,) and y (N,), broken wherever y is NaN. Measured is blue and predicted yellow."""

    label: str
    x: Array
    y: Array
    colour: Colour = "blue"
    dashed: bool = False


def time_chart(
    title: str,
    series: Sequence[Series],
    unit: str,
    *,
    shaded: Sequence[tuple[float, float]] = (),
    axis: str = "",
    x_label: str = "time (s)",
) -> Html:
    """Lines over an increasing x, with grey bands over the `shaded` ranges. Every peak is kept.

    The charts of a page that name the same `axis` share their range of time, their zoom and their cursor.
    """
    kept = [(each, extremes(each.x, each.y, TIME_BINS)) for each in series]
    lines = [(each, each.x[rows], each.y[rows]) for each, rows in kept]
    x_range = _range([each.x for each in series], margin=0.0)
    y_range = _range([y for _, _, y in lines], margin=0.06)
    content = _chart(title, lines, _Axes(x_range, y_range, 170), x_label, unit, shaded)
    return element(
        "figure", *content, class_="chart", data_axis=axis, data_unit=x_label.partition("(")[2][:-1]
    )


def path_chart(title: str, series: Sequence[Series], x_label: str, y_label: str) -> Html:
    """Curves in a plane, with one scale on both axes."""
    lines = []
    for each in series:
        step = -(-len(each.x) // _MOST_PATH_POINTS) or 1
        rows = (np.arange(len(each.x)) % step == 0) | np.isnan(each.y)
        lines.append((each, each.x[rows], each.y[rows]))
    height = 280
    x_range = _range([x for _, x, _ in lines], margin=0.06)
    y_range = _range([y for _, _, y in lines], margin=0.06)
    half_pixel = max(np.ptp(x_range) / _PLOT_WIDTH, np.ptp(y_range) / height) / 2
    x_range, y_range = (
        (float(np.mean(span) - pixels * half_pixel), float(np.mean(span) + pixels * half_pixel))
        for span, pixels in ((x_range, _PLOT_WIDTH), (y_range, height))
    )
    content = _chart(title, lines, _Axes(x_range, y_range, height), x_label, y_label, ())
    return element("figure", *content, class_="chart")


def extremes(x: Array, y: Array, bins: int) -> Indices:
    """The rows of the least and the greatest y in each of `bins` equal ranges of x, in order.

    A NaN row is kept too where one begins or ends a range, so that a break in the line survives.
    """
    if len(x) <= 2 * bins:
        return np.arange(len(x))
    starts = np.unique(np.searchsorted(x, np.linspace(x[0], x[-1], bins + 1)[:-1]))
    ends = np.append(starts[1:], len(x))
    ranges = np.repeat(np.arange(len(starts)), ends - starts)
    edges = np.append(starts, ends - 1)
    kept = [np.array([0, len(x) - 1]), edges[np.isnan(y[edges])]]
    for extreme in (np.fmin, np.fmax):
        rows = np.flatnonzero(y == extreme.reduceat(y, starts)[ranges])
        kept.append(rows[np.unique(ranges[rows], return_index=True)[1]])
    return np.unique(np.concatenate(kept))


@dataclass(frozen=True)
class _Axes:
    x_range: tuple[float, float]
    y_range: tuple[float, float]
    height: int

    def x(self, values: Array) -> Array:
        return np.interp(values, self.x_range, (_LEFT, _LEFT + _PLOT_WIDTH))

    def y(self, values: Array) -> Array:
        return np.interp(values, self.y_range, (_TOP + self.height, _TOP))


def _chart(
    title: str,
    lines: Sequence[tuple[Series, Array, Array]],
    axes: _Axes,
    x_label: str,
    y_label: str,
    shaded: Sequence[tuple[float, float]],
) -> tuple[Html, Html]:
    """The caption and the picture."""
    bottom = _TOP + axes.height
    drawn = [element("g", *_scales(axes), class_="scales")]
    for span in sorted(shaded, key=lambda span: span[0] - span[1])[:_MOST_SHADES]:
        left, right = axes.x(np.array(span)).round(1)
        box = {"x": left, "y": _TOP, "width": round(max(right - left, 0.5), 1), "height": axes.height}
        drawn.append(element("rect", **box, class_="shade", data_x=_numbers(*span)))
    colours = {each.label: each.colour for each, _, _ in lines}
    scale = f"translate({_LEFT} {bottom}) scale({_PLOT_WIDTH / _X_STEPS} {-axes.height / _Y_STEPS})"
    # The broad yellow line goes under the thin ones, so that both show where they agree.
    for each, x, y in sorted(lines, key=lambda line: line[0].colour != "yellow"):
        style, entry = f"line {each.colour}{' dashed' if each.dashed else ''}", [*colours].index(each.label)
        drawn.append(element("path", d=_path(x, y, axes), class_=style, transform=scale, data_legend=entry))
    drawn.append(element("text", x_label, x=_LEFT + _PLOT_WIDTH // 2, y=bottom + 30, text_anchor="middle"))
    upright = f"translate(11 {_TOP + axes.height // 2}) rotate(-90)"
    drawn.append(element("text", y_label, transform=upright, text_anchor="middle"))
    legend = (element("span", element("i", class_=colour), label) for label, colour in colours.items())
    picture = element(
        "svg",
        *drawn,
        viewBox=f"0 0 {_WIDTH} {bottom + _BOTTOM}",
        role="img",
        aria_label=title,
        data_x=_numbers(*axes.x_range),
        data_y=_numbers(*axes.y_range),
        data_box=_numbers(_LEFT, _TOP, _PLOT_WIDTH, axes.height),
        data_steps=_numbers(_X_STEPS, _Y_STEPS),
    )
    return element("figcaption", element("b", title), *legend), picture


def _numbers(*values: float) -> str:
    return " ".join(f"{value:.15g}" for value in values)


def _scales(axes: _Axes) -> list[Html]:
    """The grid and its numbers."""
    drawn, bottom = [], _TOP + axes.height
    values = _ticks(*axes.x_range, most=7)
    for value, x in zip(values, axes.x(values).round(1), strict=True):
        drawn.append(element("path", d=f"M{x} {_TOP}V{bottom}", class_="rule"))
        drawn.append(element("text", f"{value:g}", x=x, y=bottom + 15, text_anchor="middle"))
    values = _ticks(*axes.y_range, most=axes.height // 28)
    for value, y in zip(values, axes.y(values).round(1), strict=True):
        drawn.append(element("path", d=f"M{_LEFT} {y}h{_PLOT_WIDTH}", class_="rule"))
        drawn.append(element("text", f"{value:g}", x=_LEFT - 5, y=round(y + 4, 1), text_anchor="end"))
    return drawn


def _path(x: Array, y: Array, axes: _Axes) -> str:
    known = np.isfinite(x) & np.isfinite(y)
    starts = (known & ~np.concatenate([[False], known[:-1]]))[known]
    steps = np.interp(x, axes.x_range, (0, _X_STEPS)), np.interp(y, axes.y_range, (0, _Y_STEPS))
    points = np.rint(np.column_stack(steps)[known]).astype(int)
    moves = np.diff(points, axis=0, prepend=np.zeros((1, 2), dtype=int)).tolist()
    return "".join(f"{'m' if start else 'l'}{dx} {dy}" for start, (dx, dy) in zip(starts, moves, strict=True))


def _range(arrays: Sequence[Array], *, margin: float) -> tuple[float, float]:
    values = np.concatenate([np.empty(0), *arrays])
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    least = max(1e-3, 1e-4 * abs(high))
    extra = margin * (high - low) + max(least - (high - low), 0.0) / 2
    return low - extra, high + extra


def _ticks(low: float, high: float, *, most: int) -> Array:
    """Round values in the range: multiples of 1, 2 or 5 times a power of ten."""
    least = (high - low) / most
    step = next(each for each in np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(least)) if each >= least)
    return np.asarray(np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0)
