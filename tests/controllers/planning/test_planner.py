"""`Planner`, as users call it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from armbridge import Bridge, ComputedTorque, InputError, Planner, ToolPose
from tests.controllers.planning import judges
from tests.controllers.planning.arms import planar_arm


def test_a_plan_is_a_motion_that_the_bridge_runs():
    move = Planner("elevator").plan("front", {"pivot": "220deg", "lift": 0})
    assert move.duration <= 1.24 and np.array_equal(move.sample(99).q, judges.BACK)
    with Bridge("elevator") as bridge:
        assert np.allclose(bridge.run(ComputedTorque(bridge.model), motion=move).q, judges.BACK, atol=0.002)


def test_a_sample_holds_the_derivatives_of_the_positions():
    move = Planner("elevator").plan("front", "back", speed=0.5)
    before, now, after = (move.sample(0.31 + shift) for shift in (-1e-5, 0, 1e-5))
    assert np.allclose((after.q - before.q) / 2e-5, now.qd) and np.allclose(
        (after.qd - before.qd) / 2e-5, now.qdd
    )
    assert move.duration == pytest.approx(2 * 1.23, rel=0.01)


def test_a_place_for_the_tool_serves_wherever_a_pose_does():
    planner, places = Planner("elevator"), [ToolPose([0.4, 0, 0.4]), ToolPose([-0.3, 0, 0.6])]
    move = planner.plan(*places)
    ends = np.array([move.sample(t).q for t in (0, move.duration)])
    assert np.allclose(judges.wrist(ends), [[0.4, 0.4], [-0.3, 0.6]])
    assert planner.distance(places[0]) == planner.distance(ends[0])


def test_the_distance_is_the_least_gap(tmp_path):
    planner = Planner("elevator")
    for q in ([0.4, 1.2], [0.46, 1.5]):
        assert planner.distance(q) == pytest.approx(judges.tower_gap(np.array(q))[0], abs=1e-8)
    assert planner.distance([0, "66deg"]) < 0 < planner.distance("top")
    assert Planner(planar_arm(tmp_path, ["revolute"]).urdf_path).distance([0]) == np.inf


def test_threads_may_share_a_planner():
    planner, goals = Planner("elevator"), ["back", "back_high", "back_middle"] * 4
    with ThreadPoolExecutor(4) as pool:
        durations = list(pool.map(lambda goal: planner.plan("front", goal).duration, goals))
    assert durations == [planner.plan("front", goal).duration for goal in goals]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda planner: planner.plan("front", "bak"), "did you mean 'back'"),
        (lambda planner: planner.plan([0], "back"), "a pose needs 2 values"),
        (lambda planner: planner.plan("front", "back", speed=0), "speed = 0"),
        (lambda planner: planner.plan("front", "back", speed="fast"), "speed = 'fast'"),
        (lambda planner: planner.distance([0, np.nan]), "pivot cannot be 'nan'"),
    ],
)
def test_mistakes_are_explained(call, words):
    with pytest.raises(InputError, match=words):
        call(Planner("elevator"))
