"""Drives a bridge for `run`: one motion, steering from the window, and switches from the keyboard."""

from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from math import inf
from typing import TYPE_CHECKING

from armbridge.cli.output import warn
from armbridge.cli.running.live import BACKEND_KEYS, CONTROLLER_KEYS
from armbridge.errors import Fault
from armbridge.runtime.controllers import make_controller
from armbridge.runtime.settings import Changes
from armbridge.workflows.bench.script import Step
from armbridge.workflows.session import Session
from armbridge_controllers.control.laws import BUILT_IN
from armbridge_controllers.control.signals import Controller
from armbridge_urdf.errors import InputError

if TYPE_CHECKING:
    from armbridge.view.window import Window


@dataclass
class Driving:
    """With no `to` and no `motion`, the arm holds, or is steered if there is a window."""

    bridge: Session
    name: str
    settings: Changes
    controller: Controller
    window: "Window | None"
    stepped: bool
    pressed: deque[str] = field(default_factory=deque)
    finished_steps: int = 0

    def drive(self, seconds: float | None, to: str | None, motion: str | None) -> None:
        end = self.bridge.state.t + (inf if seconds is None else seconds)
        self._run(seconds, to, motion)
        # After a switch the arm holds, or is steered, until it is told to stop or its seconds are up.
        while self.pressed and (key := self.pressed.popleft()) in CONTROLLER_KEYS | BACKEND_KEYS:
            before = self.name, self.controller
            try:
                self._switch(key)
                self._hold_until(end)
            except InputError as error:
                if not self.bridge.is_open:
                    raise
                warn(str(error))
                self.name, self.controller = before
                self._hold_until(end)

    def run_steps(self, steps: Sequence[Step]) -> None:
        for step in steps:
            self.bridge.run(
                step.controller, step.seconds, to=step.to, motion=step.motion, until=self._finished
            )
            if self._finished():
                raise Fault(f"the test was stopped during {step.name!r}", cause="stopped")
            self.finished_steps += 1

    def _switch(self, key: str) -> None:
        if backend := BACKEND_KEYS.get(key):
            self.bridge.switch(backend, start="measured" if backend == "sim" else None)
        else:
            same = self.name == CONTROLLER_KEYS[key]
            self.name = CONTROLLER_KEYS[key]
            self.controller = make_controller(self.name, self.bridge.arm, self.settings if same else None)

    def _hold_until(self, end: float) -> None:
        if (left := end - self.bridge.state.t) > 0:
            self._run(left, None, None)

    def _finished(self) -> bool:
        return bool(self.pressed) or (self.window is not None and not self.window.is_open)

    def _run(self, seconds: float | None, to: str | None, motion: str | None) -> None:
        follows = self.name not in BUILT_IN or BUILT_IN[self.name].follows_target
        if self.window is None or to is not None or motion is not None or not follows:
            self.bridge.run(self.controller, seconds, to=to, motion=motion, until=self._finished)
            return
        from armbridge.runtime.planning.navigator import Navigator

        self.bridge.run(self.controller, 0.0)  # brings a real arm to its start
        with ExitStack() as cleanup:
            navigator = Navigator(self.bridge.arm, self.bridge.state.q, self.window.goal, wait=self.stepped)
            cleanup.callback(navigator.close)
            self.bridge.run(self.controller, seconds, motion=navigator, until=self._finished)
