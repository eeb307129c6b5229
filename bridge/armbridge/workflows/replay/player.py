"""The place in a replay, which the window and the page both show and both may change."""

import numpy as np

from armbridge.view.feed import KEPT_SECONDS, Playhead
from armbridge.view.remote import Order
from armbridge.view.track import Track


class Player:
    """Plays `track` at `speed` times its pace. The clock that a seek goes by starts at `skipped`."""

    def __init__(self, track: Track, speed: float, skipped: float, *, playing: bool) -> None:
        self._track, self._speed, self._playing = track, speed, playing
        self._origin, self._t = track.t[0] - skipped, track.t[0]
        self._shown: tuple[int, bool] | None = None
        self.has_finished = False

    def obey(self, order: Order) -> None:
        t, (kind, value) = self._track.t, order
        if kind == "play":
            self._playing = bool(value)
            self._t = t[0] if self._playing and self._t >= t[-1] else self._t
        elif kind == "step":
            self._playing, self._t = False, t[np.clip(self._row() + int(value), 0, len(t) - 1)]
        elif kind == "seek":
            self._t = np.clip(self._origin + value, t[0], t[-1])
        else:
            self._speed = value

    def advance(self, seconds: float) -> Playhead | None:
        """What there is to show once so much more time has passed, if anything has changed."""
        track = self._track
        if self._playing:
            self._t = min(self._t + self._speed * seconds, track.t[-1])
            self.has_finished = bool(self._t >= track.t[-1])
            self._playing = not self.has_finished
        row, before = self._row(), self._shown
        if before == (row, self._playing):
            return None
        self._shown = row, self._playing
        if before is None:  # the first row that a view is shown sets its clock
            return Playhead(track[: row + 1], True, self._playing)
        if before[0] <= row and track.t[row] - track.t[before[0]] < KEPT_SECONDS:
            return Playhead(track[before[0] + 1 : row + 1], False, self._playing)
        return Playhead(track.trail(track.t[row], KEPT_SECONDS), True, self._playing)

    def _row(self) -> int:
        return int(np.searchsorted(self._track.t, self._t + 1e-9)) - 1
