"""The page's buttons, its handle and its timeline.

A page can send any value for any control, shown or not, so each is checked here.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from math import isfinite
from typing import Any

import numpy as np
import viser

from armbridge.view import appearance
from armbridge.view.appearance import rgb
from armbridge.view.feed import SECONDS_BETWEEN_GOALS, Feed
from armbridge.view.web.gate import Used
from armbridge.view.web.page import Mark
from armbridge.view.web.status import note

Send = Callable[[object], None]

_FARTHEST = 1e3  # m: no drag goes so far
_QUIET_SECONDS = 0.5  # a control that the user has moved is not moved for them sooner than this
_SPEEDS = (0.1, 0.25, 0.5, 1.0, 2.0, 4.0)
_MOST_MARKS = 40


class Controls:
    """Makes controls, and calls each one's action when a page uses it."""

    def __init__(self, server: viser.ViserServer) -> None:
        self.gui = server.gui
        self._actions: dict[str, Callable[[Any], None]] = {}

    def on(self, control: Any, action: Callable[[Any], None]) -> Any:
        self._actions[control._impl.uuid] = action
        return control

    def button(self, label: str, action: Callable[[], None], **style: Any) -> Any:
        return self.on(self.gui.add_button(label, **style), lambda _: action())

    def choice(self, label: str, options: Sequence[str], first: int, action: Callable[[int], None]) -> None:
        def choose(value: object) -> None:
            if isinstance(value, str) and value in options:
                menu.value = value
                action(options.index(value))

        menu = self.on(self.gui.add_dropdown(label, options, initial_value=options[first]), choose)

    def use(self, used: Used) -> None:
        if (action := self._actions.get(used.uuid)) and "value" in used.updates:
            action(used.updates["value"])


class Steering:
    """The named poses, and a handle that rides on the hand until it is dragged, and again after a pose."""

    def __init__(self, server: viser.ViserServer, controls: Controls, feed: Feed, send: Send) -> None:
        self._send, self._feed = send, feed
        self._is_allowed, self._is_riding = False, True
        self._point: list[float] = []
        self._sent: list[float] = self._point
        self._sent_at = self._dragged_at = 0.0
        self._why_not = server.gui.add_html("")
        self._folder = server.gui.add_folder("Drag the arrows at the hand, or go to", visible=False)
        with self._folder:
            for name in feed.pose_names:
                controls.button(name, partial(self._pick, name), color=rgb(appearance.TARGET))
        size = feed.stage.size
        self._handle = server.scene.add_transform_controls(
            "/handle", size / 5, disable_rotations=True, depth_test=False, visible=False
        )
        server.scene.add_icosphere("/handle/ball", size / 45, rgb(appearance.TARGET), opacity=0.7)

    def allow(self, is_allowed: bool, is_barred: bool) -> None:
        self._is_allowed = self._folder.visible = self._handle.visible = is_allowed
        self._is_riding = True
        barred = "This is a real arm, so the page can only watch and stop. --web-steer allows more."
        self._why_not.content = note(barred * is_barred)

    def drag(self, point: Sequence[float]) -> None:
        if self._is_allowed and all(abs(value) < _FARTHEST for value in point):
            self._point, self._is_riding, self._dragged_at = list(point), False, time.monotonic()

    def follow(self) -> None:
        point, now = self._point, time.monotonic()
        if self._is_riding:
            if self._is_allowed and len(self._feed.track.t):
                self._handle.position = self._feed.stage.hand(self._feed.track.q[-1:])[0]
        elif point is not self._sent and now > self._sent_at + SECONDS_BETWEEN_GOALS:
            self._sent, self._sent_at = point, now
            self._send({"goal": point})
        elif now > self._dragged_at + _QUIET_SECONDS:
            self._handle.position = np.array(point)  # for other pages, and this one if it is loaded again

    def _pick(self, name: str) -> None:
        if self._is_allowed:
            self._is_riding = True
            self._send({"goal": name})


class Timeline:
    """Play, pause, step, a slider from `start` to `end`, and a button for each fault and finding."""

    def __init__(
        self, controls: Controls, feed: Feed, send: Send, start: float, end: float, speed: float
    ) -> None:
        self._controls, self._feed, self._send = controls, feed, send
        self._start, self._end, self._moved_at = start, max(end, start + 0.01), 0.0
        gui = controls.gui
        self._play = controls.button("Play", lambda: self._order("play", float(not feed.playing)))
        controls.on(gui.add_button_group("Step", ("Back", "Forward")), self._step)
        self._slider = self._new_slider((), None)
        speeds = sorted({*_SPEEDS, speed})
        labels = [f"{each}x" for each in speeds]
        controls.choice("Speed", labels, speeds.index(speed), lambda k: self._order("speed", speeds[k]))
        self._marks = gui.add_folder("Faults and findings", order=1e9)
        with self._marks:
            self._verdict = gui.add_html(note("Looking for them."))

    def follow(self) -> None:
        self._play.label = "Pause" if self._feed.playing else "Play"
        if len(times := self._feed.times) and time.monotonic() > self._moved_at + _QUIET_SECONDS:
            self._slider.value = round(float(times[-1]), 3)

    def mark(self, marks: Sequence[Mark]) -> None:
        more = f"The first {_MOST_MARKS} of {len(marks)}." if len(marks) > _MOST_MARKS else ""
        self._verdict.content, marks = note(more), marks[:_MOST_MARKS]
        with self._marks:
            for mark in marks:
                if mark.t is not None:
                    label = f"{mark.t:.2f} s: {mark.title}"
                    self._controls.button(label, partial(self._go_to, mark.t), color="orange")
                self._controls.gui.add_html(note(mark.text))
        old, times = self._slider, [mark.t for mark in marks if mark.t is not None]
        self._slider = self._new_slider([min(max(t, self._start), self._end) for t in times], old.order)
        old.remove()

    def _new_slider(self, times: Sequence[float], order: float | None) -> Any:
        marks = tuple((t, "▲") for t in sorted(set(times)))
        slider = self._controls.gui.add_slider(
            "Time (s)", self._start, self._end, 0.001, self._start, marks=marks, order=order
        )
        return self._controls.on(slider, self._slide)

    def _slide(self, t: object) -> None:
        if isinstance(t, float) and isfinite(t):
            self._moved_at = time.monotonic()
            self._order("seek", t)

    def _go_to(self, t: float) -> None:
        self._order("play", 0.0)
        self._order("seek", t)

    def _step(self, way: object) -> None:
        self._order("step", -1.0 if way == "Back" else 1.0)

    def _order(self, kind: str, value: float) -> None:
        self._send({"order": (kind, value)})
