"""Carries the user's calls to a simulated world, and keeps what happens in it in the record."""

from math import inf
from typing import Any

import numpy as np

from armbridge.hardware.backend import WorldPort
from armbridge.logs.ticks import Event
from armbridge.runtime.recorder import Recorder

_FRAME_SECONDS = 0.02
_REPEAT_SECONDS = 0.5  # a frame is repeated this often, so that any part of a log can be shown by itself
_LOGGED = {"push": ("body", "force", "seconds"), "set_payload": ("mass",)}
_NOTHING: dict[str, Any] = {"objects": {}, "forces": []}


class WorldRecorder:
    """`due` is when `record` is next wanted. For an arm that is alone and untouched, that is never."""

    def __init__(self, port: WorldPort, recorder: Recorder, *, has_objects: bool) -> None:
        self._port, self._recorder = port, recorder
        self.due = -inf if has_objects else inf
        self._last, self._last_at = _NOTHING, -inf

    def call(self, t: float, method: str, arguments: tuple[Any, ...]) -> Any:
        result = self._port.call(method, *arguments)
        if method in _LOGGED:
            details = {
                key: np.asarray(each).tolist() for key, each in zip(_LOGGED[method], arguments, strict=True)
            }
            self._recorder.add_event(Event(t, method.removeprefix("set_"), details))
        if method in ("push", "drag"):
            self.due = min(self.due, t)
        return result

    def record(self, t: float) -> None:
        if (frame := self._port.frame()) is None:
            return
        self.due = t + _FRAME_SECONDS - 1e-9
        if frame != self._last or (frame != _NOTHING and t >= self._last_at + _REPEAT_SECONDS):
            self._last, self._last_at = frame, t
            self._recorder.add_event(Event(t, "world", frame))
