"""The page's figures and notices, as HTML in which users' text stays text."""

from collections.abc import Iterator
from html import escape

import numpy as np

from armbridge.logs.ticks import Phase
from armbridge.view import appearance
from armbridge.view.appearance import Colour, rgb
from armbridge.view.feed import KEPT_SECONDS, Feed
from armbridge.view.track import HORIZON

_DOING = {
    Phase.WATCH: "only reading",
    Phase.RAMP: "ramping in",
    Phase.HOLD: "holding",
    Phase.RUN: "running",
    Phase.STOP: "stopping",
    Phase.LATE: "holding; the controller is late",
}


def note(text: str, colour: Colour = appearance.INK) -> str:
    return _block(escape(text), f"color: rgb{rgb(colour)}") if text else ""


def legend() -> str:
    keys = ((appearance.MEASURED, "measured"), (appearance.PREDICTED, f"predicted {HORIZON:g} s before"))
    return _block(" &ensp;".join(f'<b style="color: rgb{rgb(colour)}">━</b> {text}' for colour, text in keys))


def figures(feed: Feed) -> str:
    cell = '<td style="padding: 1px 8px 1px 0; vertical-align: top; {}">{}</td>'
    rows = (
        f"<tr>{cell.format('opacity: 0.65; white-space: nowrap', name)}{cell.format('', escape(value))}</tr>"
        for name, value in _figures(feed)
    )
    return _block(f'<table style="font-variant-numeric: tabular-nums">{"".join(rows)}</table>')


def _figures(feed: Feed) -> Iterator[tuple[str, str]]:
    track, readings, names = feed.track, feed.track.readings, feed.stage.arm.joint_names
    yield "Time", f"{feed.times[-1]:.2f} s"
    if doing := _DOING.get(readings["phase"][-1]):
        yield "Arm", ", ".join(filter(None, (feed.backend, doing)))
    hand = feed.stage.hand(track.q[-1:])[0]
    yield "Hand", ", ".join(f"{value:z.3f}" for value in hand) + " m"
    if np.isfinite(readings["ticks"][-1]):
        if (first := int(np.searchsorted(track.t, track.t[-1] - 1.0))) < len(track.t) - 1:
            yield "Loop", f"{readings['ticks'][first + 1 :].sum() / (track.t[-1] - track.t[first]):.0f} Hz"
        yield "Late ticks", f"{readings['late'].sum():.0f} in the last {KEPT_SECONDS:g} s"
        yield "Bus errors", f"{readings['bus_errors'][-1]:.0f}"
    if np.isfinite(heat := readings["temperature"][-1]).any():
        yield "Hottest", f"{np.nanmax(heat):.0f} °C at {names[np.nanargmax(heat)]}"
    if np.isfinite(volts := readings["voltage"][-1]).any():
        yield "Lowest supply", f"{np.nanmin(volts):.1f} V at {names[np.nanargmin(volts)]}"


def _block(html: str, style: str = "") -> str:
    return (
        f'<div style="padding: 2px 12px 6px; font-size: 13px; overflow-wrap: anywhere; {style}">{html}</div>'
    )
