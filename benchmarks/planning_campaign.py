"""Many seeded plans, judged by the tests' independent checks.

It needs the third-party robots in ../shared/urdf.
"""

import sys
import time
from collections.abc import Iterator

import numpy as np

from armbridge.config.load import load_arm
from armbridge.runtime.planning.workspace import Workspace
from armbridge_controllers.planning.trajectory import least_time
from armbridge_urdf.errors import InputError
from tests.controllers.planning import judges
from tests.controllers.planning.arms import BOX_ON_TABLE
from tests.shared_files import SHARED

Result = tuple[str, bool]


def elevator(count: int) -> Result:
    rng, safe = np.random.default_rng(10), 0
    workspace = Workspace(load_arm("elevator"))
    for _ in range(count):
        start, goal = judges.free_pose(rng, just=True), judges.free_pose(rng, just=True)
        try:
            t, q, qd = judges.table_of(workspace.arm, workspace.planner().plan(start, goal).move)
            judges.assert_ends(q, qd, start, goal)
            judges.assert_elevator_safe(t, q, qd)
        except (AssertionError, InputError):
            continue
        safe += 1
    return f"elevator, both ends within 0.1 mm of the clearance: {safe} of {count} safe", safe == count


def round_a_box(name: str, count: int) -> Result:
    """Only pairs whose direct line is blocked count."""
    arm, rng = load_arm(name).changed(scene=BOX_ON_TABLE), np.random.default_rng(11)
    lower, upper = np.maximum(arm.limits.lower, -np.pi), np.minimum(arm.limits.upper, np.pi)
    oracle, results = judges.Oracle(arm), []
    workspace = Workspace(arm)
    while len(results) <= count:
        ends = rng.uniform(lower, upper, (2, len(lower)))
        if not workspace.space.is_free(ends).all() or workspace.space.line_is_clear(*ends):
            continue
        began = time.process_time()
        move = workspace.planner().plan(*ends).move
        seconds = time.process_time() - began
        t, q, qd = judges.table_of(arm, move)
        judges.assert_smooth(t, q, qd, arm.limits.velocity, arm.limits.acceleration)
        gap = oracle.gaps(q[::5], workspace.space.pairs).min()
        results.append((seconds, move.duration / least_time(*ends, arm.limits), gap))
    seconds, excess, gaps = np.transpose(results[1:])  # the first loads the kernels
    return (
        f"{arm.name}, {count} blocked moves: least gap {1e3 * gaps.min():.2f} mm; planned in "
        f"{1e3 * np.median(seconds):.1f} ms (at most {1e3 * seconds.max():.0f}); "
        f"{np.median(excess):.3f} times (at most {excess.max():.2f}) as long as with nothing in the way",
        bool(gaps.min() >= judges.CLEARANCE),
    )


def results() -> Iterator[Result]:
    yield elevator(500)
    yield round_a_box("bench4", 50)
    yield round_a_box(str(SHARED / "urdf/xarm6/xarm6_robot.urdf"), 50)


def main() -> int:
    status = 0
    for line, met in results():
        print(f"{'met  ' if met else 'SHORT'} {line}", flush=True)
        status |= not met
    return status


if __name__ == "__main__":
    sys.exit(main())
