"""What the planning process can be asked. An arm on the bench may start inside the clearance."""

import numpy as np

from armbridge.runtime.planning.workspace import Workspace
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Target
from armbridge_controllers.kinematics.tool_pose import ToolPose
from armbridge_controllers.planning.reaching import plan_to_point
from armbridge_controllers.planning.trajectory import Trajectory, joined, straight

_NO_DISTANCE = 0.002  # m that any body moves


def route(workspace: Workspace, start: Array, goal: Array, speed: float, to_rest: bool) -> Trajectory:
    """With `to_rest`, the goal may be inside the clearance too."""
    planner = workspace.planner(speed)
    if to_rest and np.max(workspace.space.levers @ np.abs(goal - start), initial=0.0) < _NO_DISTANCE:
        return straight(start, goal, planner.limits)
    out = planner.backing_out(start)
    back_in = planner.backing_out(goal).backwards() if to_rest else Trajectory.at_rest(goal)
    return joined([out, planner.plan(out.q[-1], back_in.q[0]).move, back_in])


def reach(workspace: Workspace, start: Array, goal: Array | ToolPose, speed: float, line: bool) -> Trajectory:
    """To a place for the tool, or with `line` in a straight one."""
    out = workspace.planner(speed).backing_out(start)
    plan = workspace.plan(out.q[-1], goal, speed=speed, straight=line)
    return joined([out, plan.move])


def steer(workspace: Workspace, state: Target, goal: str | Array, speed: float) -> Trajectory:
    """From any state to a named pose, or as near to a point (3,) as the tool can come."""
    planner, q, qd = workspace.planner(speed), state.q, state.qd
    parts = [] if qd.any() else [planner.backing_out(q)]
    start = parts[0].q[-1] if parts else q
    if isinstance(goal, str):
        plan = planner.plan(start, workspace.arm.pose(goal), qd, state.qdd)
    else:
        plan = plan_to_point(planner, start, ToolPose(goal), qd, state.qdd, or_nearest=True)
    return joined([*parts, plan.move])
