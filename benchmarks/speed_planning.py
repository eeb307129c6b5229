"""Planning, beside what a PyBullet user would do, and beside how long the moves take.

Times are CPU time on one thread. Every move is judged by code that the planner does not use. The published
problems and robots are in ../shared, and are left out where that is absent.
"""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import TypeVar

import numpy as np

from armbridge import InputError, Planner
from armbridge.config.arm import Arm
from armbridge.config.load import load_arm
from armbridge_controllers.arrays import Array
from armbridge_controllers.planning.trajectory import least_time
from benchmarks.harness import Row, report
from benchmarks.planning_baseline import baseline, prepare
from tests.controllers.planning import judges
from tests.controllers.planning.test_published_arms import panda_problems
from tests.controllers.planning.test_straight import names_its_place, random_lines
from tests.shared_files import SHARED

T = TypeVar("T")
Problem = tuple[Arm, Array, Array]

_XARM_PROBLEMS = 30
_LINES = 50
_PEERS = {False: "OMPL with getClosestPoints, then toppra", True: "the same with PyBullet's broad phase"}


def _timed(work: Callable[[], T]) -> tuple[T, float]:
    began = time.process_time()
    return work(), 1e3 * (time.process_time() - began)


def _beside_the_baseline(name: str, problems: list[Problem], times: float, published: bool) -> Iterator[Row]:
    """Each problem gets a new `Planner`, and is planned once. The baselines take turns with it."""
    for arm, start, goal in problems[:3]:  # loads the kernels
        Planner(arm).plan(start, goal)
    ours, loading, excess, clear = [], [], [], 0
    theirs: dict[bool, list[float]] = {False: [], True: []}
    their_clear = 0
    for arm, start, goal in problems:
        planner, took = _timed(partial(Planner, arm))
        loading.append(took)
        try:
            move, took = _timed(partial(planner.plan, start, goal))
        except InputError:
            continue
        oracle, ignored = judges.Oracle(arm), arm.file.scene.ignore
        t, q, qd = judges.table_of(arm, move)
        judges.assert_ends(q, qd, start, goal)
        judges.assert_smooth(t, q, qd, arm.limits.velocity, arm.limits.acceleration)
        clear += not oracle.collides(q, ignored)
        ours.append(took)
        excess.append(move.duration / least_time(start, goal, arm.limits))
        for broad_phase, seconds in theirs.items():
            outcome = baseline(arm, ignored, start, goal, broad_phase=broad_phase)
            seconds.append(1e3 * outcome.seconds)
        their_clear += len(outcome.poses) > 0 and not oracle.collides(outcome.poses, ignored)

    work, median = f"{name}: of {len(problems)} problems, solved and clear", float(np.median(ours))
    yield Row(work, "the baseline's", clear, their_clear, "", "all", clear == len(problems))
    for broad_phase, peer in _PEERS.items():
        usual = float(np.median(theirs[broad_phase]))
        # The bar is set against the usual way to ask PyBullet. The quicker way is shown beside it.
        bar, factor = ("quicker", 1.0) if broad_phase else (f"{times:g} times quicker", times)
        yield Row(f"{name}: the median plan", peer, median, usual, "ms", bar, factor * median <= usual)
        if published and not broad_phase:
            yield Row(
                f"{name}: the slowest plan",
                "their median",
                max(ours),
                usual,
                "ms",
                "no more",
                max(ours) <= usual,
            )
    yield Row(
        f"{name}: making a Planner", "the median plan", float(np.median(loading)), median, "ms", "-", True
    )
    ratio = float(np.median(excess))
    yield Row(f"{name}: the median move", "with no obstacles", ratio, 1.0, "times", "1.01", ratio <= 1.01)


def _xarm_problems() -> Iterator[Problem]:
    """Moves among three boxes on a table, whose direct line Pinocchio finds blocked."""
    links = ["link_base", *(f"link{i}" for i in range(1, 7))]
    boxes = {
        "table": ([2, 2, 0.1], [0, 0, -0.06]),
        "crate": ([0.16, 0.16, 0.4], [0.4, 0, 0.2]),
        "post": ([0.06, 0.06, 0.9], [-0.1, 0.4, 0.45]),
        "shelf": ([0.5, 0.3, 0.03], [0, -0.45, 0.5]),
    }
    obstacles = {name: {"box": size, "xyz": centre} for name, (size, centre) in boxes.items()}
    scene = {"clearance": 0.0, "obstacles": obstacles, "ignore": list(pairwise(links))}
    arm, rng = load_arm(SHARED / "urdf/xarm6/xarm6_robot.urdf").changed(scene=scene), np.random.default_rng(0)
    planner, oracle, count = Planner(arm), judges.Oracle(arm), 0
    lower, upper = np.maximum(arm.limits.lower, -np.pi), np.minimum(arm.limits.upper, np.pi)
    while count < _XARM_PROBLEMS:
        ends = rng.uniform(lower, upper, (2, 6))
        if min(map(planner.distance, ends)) > 0.005 and oracle.collides(
            np.linspace(*ends, 100), scene["ignore"]
        ):
            count += 1
            yield arm, *ends


def _elevator() -> Iterator[Row]:
    arm = load_arm("elevator")
    planner = Planner(arm)
    planner.plan("front", "back")
    for start, goal in (("front", "back"), ("back", "front")):
        move, took = _timed(partial(planner.plan, start, goal))
        t, q, qd = judges.table_of(arm, move)
        judges.assert_elevator_safe(t, q, qd)
        yield Row(
            f"elevator: the move {start} to {goal}", "allowed", t[-1], 1.24, "s", "no more", t[-1] <= 1.24
        )
        yield Row(
            "elevator: planning it", "the move", took, 1e3 * t[-1], "ms", "under 0.1", took < 100 * t[-1]
        )


def _straight_lines() -> Iterator[Row]:
    names = ["ur5/ur5_robot.urdf", "franka_panda/panda.urdf", "xarm6/xarm6_robot.urdf", "so100/so100.urdf"]
    deviations, refusals = [], []
    for name in ["elevator", "bench4", *(SHARED / "urdf" / name for name in names if SHARED.exists())]:
        for turning in (False, True):
            planned, refused = random_lines(load_arm(name), _LINES, turning)
            deviations, refusals = deviations + planned, refusals + refused
    worst, placed = 1e3 * max(deviations), sum(map(names_its_place, refusals))
    yield Row(
        f"the worst of {len(deviations)} straight moves", "allowed", worst, 1.0, "mm", "no more", worst <= 1
    )
    yield Row(
        "lines refused with the place",
        "all refused",
        placed,
        len(refusals),
        "",
        "all",
        placed == len(refusals),
    )


def rows() -> Iterator[Row]:
    logging.getLogger("armbridge").setLevel(logging.ERROR)
    yield from _elevator()
    yield from _straight_lines()
    if not SHARED.exists():
        print("The published problems are left out: there is no ../shared.")
        return
    prepare()
    yield from _beside_the_baseline("Panda", [problem[1:] for problem in panda_problems()], 15, True)
    yield from _beside_the_baseline("xArm6", list(_xarm_problems()), 5, False)


if __name__ == "__main__":
    sys.exit(report(rows()))
