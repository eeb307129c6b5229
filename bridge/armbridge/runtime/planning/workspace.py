"""An arm in its scene, ready to be planned for in this process."""

from functools import cache, partial

from armbridge.config.arm import Arm
from armbridge.sim.collision_model import CollisionModel
from armbridge_controllers.arrays import Array
from armbridge_controllers.kinematics.inverse import point_text
from armbridge_controllers.kinematics.tool_pose import ToolPose
from armbridge_controllers.planning.grid import build_grid
from armbridge_controllers.planning.planner import JointPlanner, Plan
from armbridge_controllers.planning.reaching import plan_to_point
from armbridge_controllers.planning.timing import at_speed
from armbridge_urdf.errors import InputError

SLOWEST = 0.01  # the least share of the limits that a plan may be asked for


class Workspace:
    """`grid()` builds the collision grid when it is first needed."""

    def __init__(self, arm: Arm) -> None:
        self.arm, self.collisions = arm, CollisionModel(arm)
        self.space = self.collisions.space
        self.grid = cache(partial(build_grid, self.space, arm.limits))

    def planner(self, speed: float = 1.0) -> JointPlanner:
        """At a `speed` below 1, moves take that much longer than the limits allow."""
        return JointPlanner(
            self.arm.model,
            at_speed(self.arm.limits, speed),
            self.space,
            self.grid,
            self.collisions.finger_joints,
        )

    def plan(
        self, start: Array, goal: Array | ToolPose, *, speed: float = 1.0, straight: bool = False
    ) -> Plan:
        """From rest to rest. With `straight`, the tool goes in a line."""
        planner, floor = self.planner(speed), self.collisions.scene.floor
        try:
            if straight:
                from armbridge_controllers.planning.cartesian import plan_straight

                return plan_straight(planner, start, goal)
            return (
                plan_to_point(planner, start, goal)
                if isinstance(goal, ToolPose)
                else planner.plan(start, goal)
            )
        except InputError as refusal:
            if isinstance(goal, ToolPose) and floor is not None and goal.xyz[2] < floor:
                raise InputError(
                    f"{point_text(goal.xyz)} is under the floor, which is at z = {floor:g} m; raise the point"
                ) from refusal
            raise
