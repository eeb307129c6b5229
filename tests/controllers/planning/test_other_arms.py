"""Plans for arms other than the elevator, judged by Pinocchio and its collision library."""

from itertools import product

import numpy as np
import pinocchio as pin
import pytest

from armbridge.config.load import load_arm
from armbridge.runtime.planning.workspace import Workspace
from armbridge_urdf.errors import InputError
from tests.controllers.planning import judges
from tests.controllers.planning.arms import BOX_ON_TABLE, planar_arm, post
from tests.shared_files import shared


def planned(arm, start, goal):
    start, goal = np.array(start, dtype=float), np.array(goal, dtype=float)
    workspace = Workspace(arm)
    plan = workspace.planner().plan(start, goal)
    t, q, qd = judges.table_of(arm, plan.move)
    judges.assert_ends(q, qd, start, goal)
    qdd = judges.assert_smooth(t, q, qd, arm.limits.velocity, arm.limits.acceleration)
    return plan, q, qd, qdd


def assert_goes_round(arm, start, goal, moving, method, stride=1):
    plan, q, qd, qdd = planned(arm, start, goal)
    oracle = judges.Oracle(arm)
    pairs = list(
        product(moving, [*arm.file.scene.obstacles, *["floor"] * (arm.file.scene.floor is not None)])
    )
    assert plan.method == method
    assert oracle.gaps(np.linspace(start, goal, 9), pairs).min() <= 0
    assert oracle.gaps(q[::stride], pairs).min() >= judges.CLEARANCE
    assert np.abs(qd[10:-10]).max(axis=1).min() > 0.01, "it stops on the way"
    data = oracle.model.createData()
    for state in zip(q[1:-1], qd[1:-1], qdd, strict=True):
        assert (np.abs(pin.rnea(oracle.model, data, *state)) <= arm.limits.effort).all()
    return oracle, q


def test_bench4_goes_round_a_box_on_the_table():
    arm = load_arm("bench4").changed(scene=BOX_ON_TABLE)
    ends = [-1, 0.9, 1.0, 0.3], [1, 0.9, 1.0, 0.3]
    oracle, q = assert_goes_round(arm, *ends, ["upper_arm", "forearm", "hand"], "sampling")
    assert (
        oracle.gaps(q, list(product(["pedestal", "turret"], ["forearm", "hand"]))).min() >= judges.CLEARANCE
    )


def test_xarm6_goes_round_a_box_on_the_table():
    arm = load_arm(shared("urdf/xarm6/xarm6_robot.urdf")).changed(scene=BOX_ON_TABLE)
    ends = [-1, 0.2, -0.9, 0, 0.7, 0], [1, 0.2, -0.9, 0, 0.7, 0]
    _, q = assert_goes_round(arm, *ends, [f"link{i}" for i in range(2, 7)], "sampling", stride=5)
    assert np.abs(q[:, 5]).max() < 0.05, "the last joint has no need to turn"


def test_three_joints_are_searched_on_a_grid(tmp_path):
    arm = planar_arm(tmp_path, ["revolute"] * 3, scene=post(0.8))
    assert_goes_round(arm, [-1, 0, 0], [1, 0, 0], ["link2", "link3"], "grid")


def test_a_continuous_joint_makes_every_turn_asked_of_it(tmp_path):
    arm = planar_arm(tmp_path, ["continuous", "continuous"], scene=post(0.55))
    plan, q, _, _ = planned(arm, [-1, 0], [7.5, 0])
    limited = planar_arm(tmp_path, ["revolute", "revolute"], scene=post(0.55))
    assert plan.method == "grid" and judges.Oracle(limited).gaps(q, [("link2", "post")]).min() >= 0.01


def test_a_goal_that_is_absurdly_many_turns_away_is_refused(tmp_path):
    with pytest.raises(InputError, match="joint1 would move by 1e\\+06"):
        planned(planar_arm(tmp_path, ["continuous"], scene=post(0.55)), [0], [1e6])


@pytest.mark.parametrize("joints", [1, 2])
def test_a_goal_with_no_way_to_it_names_what_is_in_the_way(tmp_path, joints, monkeypatch):
    monkeypatch.setattr("armbridge_controllers.planning.routes.MOST_SAMPLES", 300)
    arm = planar_arm(tmp_path, ["revolute"] * joints, scene=post(0.2))
    with pytest.raises(
        InputError, match=r"no route to the goal was found: link\d and post(.|\n)*may still be one"
    ):
        planned(arm, [-1, 0][:joints], [1, 0][:joints])


def test_an_arm_with_no_scene_keeps_clear_of_itself():
    arm = load_arm(load_arm("bench4").urdf_path)
    with pytest.raises(InputError, match=r"the goal is in collision: pedestal and hand overlap"):
        planned(arm, [0, 0, 0, 0], [0, 1.8, 2.4, 1.8])
