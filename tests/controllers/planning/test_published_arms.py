"""Descriptions as their makers publish them, and published problems."""

import json
from pathlib import Path

import numpy as np
import pytest

from armbridge import Planner
from armbridge.config.load import load_arm
from armbridge.logs.motion import read_motion
from armbridge.workflows.plan.result import as_csv
from armbridge_controllers.planning.trajectory import least_time
from tests.commands import cli
from tests.controllers.planning import judges
from tests.controllers.planning.arms import planar_arm, post
from tests.shared_files import shared

INPUTS = Path(__file__).parent / "inputs"
SO101 = "urdf/so101/so101_new_calib.urdf"


def panda_problems():
    """The name, arm, start and goal of each of the MotionBenchMaker problems."""
    data, arm = (
        json.loads(shared("planning/problems.json").read_text()),
        load_arm(shared("planning/panda_spherized.urdf")),
    )
    for problem in data["problems"]:
        obstacles = {f"box{i}": each for i, each in enumerate(problem["obstacles"])}
        scene = {"clearance": 0.0, "ignore": data["ignore"], "obstacles": obstacles}
        yield (
            problem["name"],
            arm.changed(scene=scene),
            np.array(problem["start"], float),
            np.array(problem["goal"], float),
        )


def test_a_published_problem_of_each_scene_is_solved_and_clear():
    ratios = []
    for _, arm, start, goal in (problem for problem in panda_problems() if problem[0].endswith("_2")):
        move = Planner(arm).plan(start, goal)
        t, q, qd = judges.table_of(arm, move)
        judges.assert_ends(q, qd, start, goal)
        judges.assert_smooth(t, q, qd, arm.limits.velocity, arm.limits.acceleration)
        assert not judges.Oracle(arm).collides(q[::4], arm.file.scene.ignore)
        ratios.append(move.duration / least_time(start, goal, arm.limits))
    assert len(ratios) == 7 and np.median(ratios) < 1.01


def test_a_mesh_in_millimetres_has_its_true_size():
    folded = cli("plan", INPUTS / "bars_mm.urdf", "--to=0,2.4,2.4")
    assert folded.status == 2 and "a and c overlap by 40 mm" in folded.err
    result = cli("plan", INPUTS / "bars_mm.urdf", "--to=0.5,0,0", "--floor=-0.1", "--json").json
    assert result["closest"] == pytest.approx(0.08, abs=1e-6)


@pytest.mark.parametrize(
    ("goal", "seconds"), [("pan=0.5", 2 * (0.5 / 12) ** 0.5), ("roll=1,grip=1", 1 / 3 + 3 / 12)]
)
def test_a_gap_that_is_built_into_the_gripper_is_no_collision(goal, seconds):
    result = cli("plan", INPUTS / "close_jaw.urdf", "--to", goal, "--json").json
    assert result["duration"] == pytest.approx(seconds, abs=0.002) and result["closest"] == pytest.approx(
        0.0075
    )
    assert any("fore and jaw" in warning for warning in result["warnings"])


def test_a_small_gap_that_a_move_leaves_alone_is_allowed_and_one_that_it_closes_is_not():
    result = cli(
        "plan", INPUTS / "close_jaw.urdf", "--from", "grip=-0.1", "--to", "grip=-0.1,pan=1", "--json"
    ).json
    assert result["closest"] < 0.003 and "at both ends of the move" in result["warnings"][-1]
    assert (
        "the goal is in collision: fore and jaw"
        in cli("plan", INPUTS / "close_jaw.urdf", "--to", "grip=-0.3").err
    )


def test_the_flange_is_aimed_and_named_and_not_a_collision_shell(tmp_path):
    (renamed := tmp_path / "arm.urdf").write_text(
        (INPUTS / "collision_shell.urdf").read_text().replace("_sc", "_cover")
    )
    for path in (INPUTS / "collision_shell.urdf", renamed):
        arguments = "plan", path, "--to-point", "0.24,0,0.38"
        result = cli(*arguments, "--json").json
        assert result["tool"] == "link4" and np.allclose(result["goal"], [0, 0.216, -2.001], atol=0.001)
        assert "The tool, link4, ends at (0.24, 0, 0.38)" in cli(*arguments).out


def test_a_point_under_the_floor_is_refused_though_the_meshes_are_missing():
    result = cli("plan", shared(SO101), "--to-point=0.25,0,-0.08", "--floor", 0)
    assert result.status == 2 and "(0.25, 0, -0.08) is under the floor" in result.err
    assert cli("plan", shared(SO101), "--to-point=0.25,0,0.02", "--floor", 0).status == 0


def test_links_with_no_mesh_still_keep_their_skeleton_out_of_obstacles(tmp_path):
    missing = '<geometry><mesh filename="lost.stl"/></geometry>'
    planner = Planner(planar_arm(tmp_path, ["revolute"] * 3, shape=missing, scene=post(0.45)))
    assert planner.distance([0, 0, 0]) < 0 and planner.distance([0, np.pi / 2, 0]) == pytest.approx(0.12)
    move = planner.plan([-1, 0, 0], [1, 0, 0])
    assert np.abs(move.positions(np.linspace(0, move.duration, 100))[:, 1]).max() > 1


def test_a_wrist_does_not_roll_for_nothing():
    result = cli(
        "plan", shared(SO101), "--from=-0.6,0,0.3,0.8,0,1.0", "--to-point", "0.22,-0.15,0.06", "--json"
    ).json
    assert abs(result["goal"][4]) < np.radians(4) and result["goal"][5] == 1


def test_a_gripper_that_need_not_move_stays_shut_through_a_detour():
    scene = {"floor": 0.0, "obstacles": {"wall": {"box": [0.02, 0.2, 0.2], "xyz": [0, -0.25, 0.1]}}}
    arm = load_arm(shared("urdf/so100/so100.urdf")).changed(scene=scene)
    move = Planner(arm).plan([-1, 1.6, -1.2, 0, 0, 0.3], [1, 1.6, -1.2, 0, 0, 0.3])
    q = move.positions(np.linspace(0, move.duration, 300))
    assert np.ptp(q[:, 1:4], axis=0).max() > 0.2 and np.ptp(q[:, 5]) < 1e-12


@pytest.mark.parametrize("rate", [20, 50, 100])
@pytest.mark.parametrize("ends", [("front", "back"), ("top", "back_middle"), ("front_high", "top")])
def test_a_plan_at_a_low_rate_is_followed_exactly_by_its_own_arm(elevator, tmp_path, caplog, rate, ends):
    arm = elevator.arm.changed(rate=rate)
    move = Planner(arm).plan(*ends)
    (path := tmp_path / "move.csv").write_text(as_csv(arm, move))
    (t, q, _), motion = judges.read_table(path.read_text()), read_motion(path, arm)
    assert not caplog.text and motion.duration == pytest.approx(t[-1])
    assert np.allclose([motion.sample(each).q for each in t], q, rtol=0, atol=1e-9)
