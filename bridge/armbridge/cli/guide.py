"""Guides a calibration from the terminal, with the mirror beside it if one opens."""

import sys
from threading import Thread

import numpy as np

from armbridge.cli.output import say
from armbridge.config.arm import Arm
from armbridge.view.track import Track
from armbridge.view.window import Window
from armbridge.workflows.bringup.calibration import Step
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import ArmbridgeError, InputError

_FRAMES_A_SECOND = 50


class TerminalGuide:
    """Prints each step and waits for Enter, on a thread so that the arm is read meanwhile."""

    def __init__(self) -> None:
        self._window: Window | None = None
        self._shown: Array | None = None
        self._lines: list[str] = []
        self._frames = 0

    def open_mirror(self, arm: Arm) -> None:
        try:
            self._window = Window(arm)
        except ArmbridgeError:
            say("The mirror cannot open here, so each step is given in words alone.")
        else:
            say("The mirror shows the pose that each step asks for, and in the last one the arm itself.")

    def ask(self, step: Step) -> None:
        say(f"\n{step.text}\nThen press Enter.")
        self._shown, self._lines = step.pose, []
        Thread(target=lambda: self._lines.append(sys.stdin.readline()), daemon=True).start()

    def is_done(self, q: Array | None) -> bool:
        pose = q if self._shown is None else self._shown
        if self._window and pose is not None:
            self._frames += 1
            t = np.array([self._frames / _FRAMES_A_SECOND])
            self._window.show(Track(t, pose[None], np.full((1, len(pose)), np.nan)))
        if self._lines == [""]:
            raise InputError(
                "calibrate needs someone at the keyboard, and its input ended; nothing was written"
            )
        return bool(self._lines)

    def close(self) -> None:
        if self._window:
            self._window.close()
