"""Plans to a point or pose of the tool, by way of the solution that is quickest to reach."""

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.kinematics.inverse import reach
from armbridge_controllers.planning.planner import Plan, Planner
from armbridge_controllers.planning.trajectory import least_time
from armbridge_urdf.errors import InputError

_MOST_PLANS = 4


def plan_to_point(
    planner: Planner,
    start: Array,
    point: Array,
    rotation: Array | None = None,
    *,
    speed: Array | None = None,
    or_nearest: bool = False,
) -> Plan:
    """With `or_nearest`, a target out of reach is approached as closely as the joints allow."""
    model, limits = planner.model, planner.limits
    found = reach(model, limits, start, point, rotation)
    where = f"({', '.join(f'{value:g}' for value in point)})"
    if not len(found.solutions) and not or_nearest:
        turned = "" if rotation is None else f" and {np.degrees(found.angle_miss):.3g} degrees"
        stopped = (found.closest <= limits.lower) | (found.closest >= limits.upper)
        names = " and ".join(np.array(model.joint_names)[stopped])
        raise InputError(
            f"{where} is unreachable: {model.tool} misses it by {found.miss:.4f} m{turned} at best"
            f"{f', with {names} at a limit' if names else ''}. Choose a nearer target."
        )
    best: Plan | None = None
    refusals: list[InputError] = []
    tried = 0
    for goal in found.solutions if len(found.solutions) else found.closest[None]:
        if tried == _MOST_PLANS or (best and 1.01 * least_time(start, goal, limits) >= best.move.duration):
            break
        try:
            planner.check(goal, f"the goal at {where}")
            tried += 1
            plan = planner.plan(start, goal, speed)
        except InputError as refusal:
            refusals.append(refusal)
            continue
        if not best or plan.move.duration < best.move.duration:
            best = plan
    if not best:
        raise refusals[0]
    return best
