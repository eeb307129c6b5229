"""What a user gives to `step`, checked and turned into what the supervisor takes."""

import logging
from collections.abc import Callable
from math import cos, dist, isfinite
from numbers import Real
from operator import sub

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.poses import PoseLike, parse_pose, split_base
from armbridge.errors import Fault
from armbridge.hardware.backend import Modes
from armbridge.logs.ticks import COMMAND_ROWS, KD, KP
from armbridge.runtime.messages import Aim, Order
from armbridge.runtime.refusals import refuse_unfit_command
from armbridge.runtime.requests import fill_request
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Command, State, Target
from armbridge_controllers.kinematics.inverse import MOST_ANGLE_MISS, MOST_MISS, point_text
from armbridge_controllers.kinematics.tool_pose import ToolPose
from armbridge_urdf.errors import InputError

# A tool's place that is this far from the last, in m or in any angle in rad, is a leap. Only then may the arm
# change its posture to get there: in a stream of places, that would swing it about without warning.
_LEAP, _LEAP_ANGLE = 0.1, 0.7
_NOTICEABLE = 10  # times the tolerance of inverse kinematics

_log = logging.getLogger("armbridge")


def check_seconds(seconds: float | None) -> None:
    if seconds is not None and not (isinstance(seconds, float | Real) and isfinite(seconds) and seconds >= 0):
        raise InputError(f"seconds = {seconds!r}; it must be a finite number, 0 or more")


class LiveTargets:
    """`goal` is the last pose that was given, which joints that are not named keep."""

    def __init__(self, arm: Arm) -> None:
        self._arm = arm
        self._still = Target.at_rest(np.zeros(arm.model.n))
        self._has_warned = False
        self.restart(arm.home)

    def restart(self, goal: Array) -> None:
        self.goal = goal
        self._place: ToolPose | None = None

    def check(self, to: PoseLike | ToolPose) -> None:
        """Refuses what `aim` would, and loads what it needs."""
        if isinstance(to, ToolPose):
            assert self._arm.model._inverse
        else:
            self._pose(to, lambda: self.goal)

    def aim(self, to: PoseLike | ToolPose, here: Callable[[], Array]) -> Aim:
        if isinstance(to, ToolPose):
            if to != self._place:
                self.goal, self._place = self._solved(to), to
        else:
            before, self.goal = self.goal, self._pose(to, here)
            # A target for the gripper alone leaves the tool's place standing.
            if self._place and (before != self.goal)[self._arm.model._inverse.used].any():
                self._place = None
        return self.goal.tobytes(), self._place is not None and self._place.rpy is None

    def order(self, command: Command, seconds: float, modes: Modes, state: Callable[[], State]) -> Order:
        rows = np.empty((len(COMMAND_ROWS), len(self.goal)))
        try:
            fill_request(command, self._still, rows)
        except Fault as fault:
            raise InputError(str(fault).replace("the controller returned", "step was given")) from None
        unfit = ~np.isfinite(rows)
        unfit[KP : KD + 1] |= rows[KP : KD + 1] < 0
        if unfit.any():
            row, joint = np.argwhere(unfit)[0]
            raise InputError(
                f"the Command's {COMMAND_ROWS[row]} for {self._arm.joint_names[joint]} is "
                f"{rows[row, joint]:g}; values must be finite, and gains not negative"
            )
        refuse_unfit_command(rows, self._arm, modes, state)
        return Order(rows, command.position is not None, seconds)

    def _pose(self, to: PoseLike, here: Callable[[], Array]) -> Array:
        name, values = split_base(to, self._arm.file.poses)
        return parse_pose(
            values, self._arm.description, self.goal if name is None else self._arm.pose(name, here)
        )

    def _solved(self, place: ToolPose) -> Array:
        model, last = self._arm.model, self._place
        is_leap = last is None or dist(place.xyz, last.xyz) > _LEAP
        if last is not None and place.rpy is not None:
            is_leap |= last.rpy is None or min(map(cos, map(sub, place.rpy, last.rpy))) < cos(_LEAP_ANGLE)
        goal, miss, angle_miss = model._inverse.closest(place, self.goal, search=is_leap)
        if max(miss / MOST_MISS, angle_miss / MOST_ANGLE_MISS) > _NOTICEABLE and not self._has_warned:
            self._has_warned = True
            turned = "" if place.rpy is None else f" and {np.degrees(angle_miss):.3g} degrees"
            _log.warning(
                "%s is out of reach by %.3f m%s, so %s goes as near as it can. This is said only once.",
                *(point_text(place.xyz), miss, turned, model.tool),
            )
        return goal
