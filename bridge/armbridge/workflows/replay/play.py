"""Plays a log back in the mirror's window."""

import numpy as np

from armbridge.clock import Clock
from armbridge.logs.log import Log
from armbridge.view.track import track_of
from armbridge.view.window import Window

_FRAME_SECONDS = 1 / 40


def play(log: Log, window: Window, clock: Clock, speed: float) -> None:
    """At `speed` times the logged pace, until the end or the closing of the window."""
    track = track_of(log)
    # The place in the log comes from the clock and not from a count of frames, so lateness does not add up.
    began, shown = clock.now(), 0
    while shown < len(track.t) and window.is_open:
        due = int(np.searchsorted(track.t, track.t[0] + speed * (clock.now() - began), side="right"))
        if due > shown:
            window.show(track[shown:due])
            shown = due
        clock.sleep_until(clock.now() + _FRAME_SECONDS)
