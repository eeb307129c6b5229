"""Plans to a point or pose of the tool, by the least motion on the branch that is quickest to reach."""

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.kinematics.inverse import point_text, target_of
from armbridge_controllers.kinematics.tool_pose import ToolPose
from armbridge_controllers.planning.planner import NEAR_ENOUGH, JointPlanner, Plan
from armbridge_controllers.planning.trajectory import least_time
from armbridge_urdf.errors import InputError

_MOST_PLANS = 4


def plan_to_point(
    planner: JointPlanner,
    start: Array,
    pose: ToolPose,
    qd: Array | None = None,
    qdd: Array | None = None,
    *,
    or_nearest: bool = False,
) -> Plan:
    """With `or_nearest`, a target out of reach is approached as closely as the joints allow."""
    limits, target = planner.limits, target_of(pose)
    solver = planner.inverse_kinematics()
    found = solver.reach(target, start)
    if not len(found.solutions) and not or_nearest:
        raise solver.unreachable(pose, found)
    refusals: list[InputError] = []

    def usable(goal: Array) -> bool:
        try:
            planner.allowing_close_links(start, goal)[0].check(goal, f"the goal at {point_text(pose.xyz)}")
        except InputError as refusal:
            refusals.append(refusal)
            return False
        return True

    goals = list(filter(usable, found.solutions if len(found.solutions) else found.closest[None]))
    if not goals:
        # An arm with joints to spare may still get there, with more motion than the least.
        others = solver.others(target, start)
        goals = list(filter(usable, others[planner.space.is_free(others)]))
    best, tried = None, 0
    for goal in goals:
        to_beat = best.move.duration / NEAR_ENOUGH if best else np.inf
        if tried == _MOST_PLANS or least_time(start, goal, limits) >= to_beat:
            continue
        tried += 1
        try:
            plan = planner.plan(start, goal, qd, qdd)
        except InputError as refusal:
            refusals.insert(0, refusal)
            continue
        if plan.move.duration < to_beat:
            best = plan
    if not best:
        raise refusals[0]
    return best
