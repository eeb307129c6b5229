"""The mirror's window, as the loop's process sees it. `viewer.py` is the other end.

PyBullet's window holds the GIL for whole frames and ends the process if it cannot open, so it gets a
process of its own.
"""

import os
import sys
from collections.abc import Callable

from armbridge.config.arm import Arm
from armbridge.view.remote import RemoteView
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import InputError


def has_display() -> bool:
    """Whether a window may open. PyBullet needs X11 on Linux, which Wayland desktops offer too."""
    return sys.platform in ("win32", "darwin") or bool(os.environ.get("DISPLAY"))


class Window(RemoteView):
    """With `steer`, the user can pick a named pose or drag a target.

    The camera frames `poses` (N, n) if they are known beforehand, and else the arm's reach. The clock
    starts at `skipped`. `on_drag` is told of a link, a point in it and where the mouse draws that, or
    of None.
    """

    def __init__(
        self, arm: Arm, *, steer: bool = False, poses: Array | None = None, skipped: float = 0.0
    ) -> None:
        if not has_display():
            raise InputError(
                "there is no display for a window (DISPLAY is not set); --web and --video need none"
            )
        self.on_drag: Callable[..., None] | None = None
        self.failure = f"DISPLAY={os.environ.get('DISPLAY', '')} does not answer, or has no OpenGL"
        super().__init__("armbridge.view.viewer", (arm, steer, poses, skipped))
        if not self.is_open:
            raise InputError(
                f"the window could not be opened: {self.failure}; --web and --video need no display"
            )

    def _hear(self, message: object) -> None:
        match message:
            case {"drag": tuple() as grip} if self.on_drag:
                self.on_drag(*grip)
            case _:
                super()._hear(message)
