"""The planner that users call from Python."""

import logging
from collections.abc import Mapping
from numbers import Real
from pathlib import Path

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.load import load_arm
from armbridge.config.poses import PoseLike, parse_pose
from armbridge.runtime.planning.workspace import SLOWEST, Workspace
from armbridge_controllers.arrays import Array
from armbridge_controllers.kinematics.tool_pose import ToolPose
from armbridge_controllers.trajectories.base import Motion
from armbridge_urdf.errors import InputError

_logger = logging.getLogger("armbridge")


class Planner:
    """Plans moves for an arm in the `[scene]` of its arm file. What it cannot check is logged as a warning.

    It holds nothing that must be closed, and the same question always gets the same answer.
    """

    def __init__(self, arm: str | Path | Arm) -> None:
        self._workspace = Workspace(load_arm(arm))
        for warning in self._workspace.collisions.warnings:
            _logger.warning("%s", warning)

    def plan(
        self, start: PoseLike, goal: PoseLike | ToolPose, *, speed: float = 1.0, straight: bool = False
    ) -> Motion:
        """The quickest move from rest to rest that keeps the clearance and every limit, or else InputError.

        At a `speed` of 0.5 it takes about twice as long. With `straight`, the tool goes in a line.
        """
        if not (isinstance(speed, Real) and SLOWEST <= speed <= 1):
            raise InputError(f"speed = {speed!r}; give a share of the limits from {SLOWEST} to 1")
        arm = self._workspace.arm
        first = self._posed(start) if isinstance(start, ToolPose) else arm.pose(start)
        last = goal if isinstance(goal, ToolPose) else arm.pose(goal)
        plan = self._workspace.plan(first, last, speed=float(speed), straight=straight)
        for warning in plan.warnings:
            _logger.warning("%s", warning)
        return plan.move

    def distance(self, q: PoseLike | ToolPose) -> float:
        """The least gap in m between two bodies that are checked; negative if they overlap.

        It is infinite if no pair is checked. The pose may be past a joint's limit, as a measured one can be.
        """
        arm = self._workspace.arm
        if isinstance(q, ToolPose):
            pose = self._posed(q)
        else:
            pose = arm.pose(q) if isinstance(q, str | Mapping) else parse_pose(q, arm.description, arm.home)
        return float(self._workspace.space.distances(pose[None], np.inf).min(initial=np.inf))

    def _posed(self, place: ToolPose) -> Array:
        """The solution nearest the home pose."""
        return self._workspace.arm.model.inverse_kinematics(place, self._workspace.arm.home)
