"""How one run takes over from the one before, so that many short runs add up to a long one."""

from dataclasses import astuple, dataclass

import numpy as np

from armbridge.logs.ticks import KP
from armbridge.runtime.loop import Loop, Segment
from armbridge.runtime.messages import Run
from armbridge_controllers.control.laws import HANDOVER_SECONDS, Law
from armbridge_controllers.control.signals import Controller, Restart, State
from armbridge_controllers.trajectories.base import Motion

# A move that was cut short goes on at its speed if the next run has the same goal and comes this soon.
_RESUME_SECONDS = 0.02


def handover_state(loop: Loop) -> State:
    """The state that the next controller starts from. Its `command` is the torque to take over.

    A position-only servo's loop is not the controller's, so there it is the torque asked and not that sent.
    """
    state, most = loop.state(), loop.arm.limits.effort
    if state.command is not None:
        is_servo = loop.backend.modes.position_only & (loop.request[KP] > 0)
        state.command = np.where(is_servo, np.clip(loop.totals[0], -most, most), state.command)
    return state


@dataclass
class Handover:
    """Remembers the last run, until the arm is stopped."""

    loop: Loop
    _last: tuple[Run, Segment] | None = None
    _ended: float = 0.0

    def remember(self, run: Run, segment: Segment) -> None:
        self._last, self._ended = None if segment.time is None else (run, segment), self.loop.t

    def forget(self) -> None:
        self._last = None

    def state_for(self, controller: str) -> State:
        """What to reset a controller of this name with."""
        state = handover_state(self.loop)
        return Restart(*astuple(state)) if self._was_cut_short(controller) else state

    def continued(self, run: Run) -> Controller | None:
        """The built-in controller of a run that was cut short, if this run's is the same.

        It goes on with no reset, so that its own handover ends and its I term is kept.
        """
        if not (self._last and self._was_cut_short(run.name)) or run.reset_from or self._last[0].reset_from:
            return None
        old, new = self._last[1].controller, run.controller
        assert isinstance(old, Law) and isinstance(new, Law)
        return old if old.model is new.model and self._last[0].settings == run.settings else None

    def resumed(self, run: Run) -> tuple[Motion, float] | None:
        """The move that the last run left unfinished, if this has its goal, and the time to go on from."""
        if self._last is None or run.goal is None:
            return None
        (last, segment), dt = self._last, self.loop.dt
        if last.goal is None or not last.keeps_target or not np.array_equal(last.goal, run.goal):
            return None
        assert segment.motion is not None and segment.time is not None
        time = segment.offset + segment.time + dt
        is_soon = self.loop.now() - self._ended < dt + max(_RESUME_SECONDS, 2 * dt)
        return (segment.motion, time) if is_soon and time < segment.motion.duration else None

    def _was_cut_short(self, controller: str) -> bool:
        """Whether the last run was under a controller of this name, was brief, and has only just ended."""
        if self._last is None or self._last[0].name != controller:
            return False
        return max(self._last[1].time or 0.0, self.loop.now() - self._ended) < HANDOVER_SECONDS
