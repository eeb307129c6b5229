"""Inverse kinematics, checked by other forward kinematics, and the choice between its solutions."""

import pickle
from contextlib import suppress

import numpy as np
import pinocchio as pin
import pytest
from scipy.optimize import minimize

from armbridge import ToolPose
from armbridge.config.load import load_arm
from armbridge_controllers.kinematics.inverse import target_of
from armbridge_controllers.planning.reaching import plan_to_point
from armbridge_urdf.errors import InputError
from tests.controllers.planning import judges
from tests.controllers.planning.arms import planar_arm
from tests.shared_files import shared


def point_of(q, y=0.0):
    return ToolPose(np.insert(judges.wrist(np.array([q]))[0], 1, y))


def solved_share(urdf, count):
    """Of random poses that the tool can take, as Pinocchio finds both the targets and the results."""
    arm, model = load_arm(urdf), pin.buildModelFromUrdf(str(urdf))
    data, limits, (matrix, offset) = model.createData(), arm.limits, arm.description.unfolding

    def tool(q):
        pin.framesForwardKinematics(model, data, matrix @ q + offset)
        return data.oMf[model.getFrameId(arm.model.tool)].homogeneous

    solved = 0
    for q in np.random.default_rng(6).uniform(limits.lower, limits.upper, (count, arm.model.n)):
        target = tool(q)
        with suppress(InputError):
            found = arm.model.inverse_kinematics(
                ToolPose(target[:3, 3], pin.rpy.matrixToRpy(target[:3, :3])), arm.home
            )
            assert ((found >= limits.lower) & (found <= limits.upper)).all()
            solved += np.abs(tool(found) - target).max() < 1e-6
    return solved / count


@pytest.mark.parametrize("urdf", ["ur5/ur5_robot.urdf", "franka_panda/panda.urdf"])
def test_reachable_poses_are_solved(urdf):
    assert solved_share(shared(f"urdf/{urdf}"), 200) == 1


def branches_of(workspace, pose):
    return workspace.planner().inverse_kinematics().reach(target_of(pose), workspace.arm.home).solutions


def test_the_elevator_has_the_branches_of_the_closed_form_and_the_nearer_is_given(elevator):
    rng = np.random.default_rng(7)
    for q, near in rng.uniform(judges.LOWER, judges.UPPER, (200, 2, 2)):
        mirrored = [q[0] + 2 * 0.3937 * np.sin(q[1]), -q[1] + 2 * np.pi * (q[1] > np.pi / 2)]
        both = np.array(
            [each for each in (q, mirrored) if ((each >= judges.LOWER) & (each <= judges.UPPER)).all()]
        )
        found = branches_of(elevator, point_of(q))
        assert len(found) <= len(both) and all(
            np.abs(found - each).max(axis=1).min() < 0.011 for each in both
        )
        distances = np.linalg.norm(both - near, axis=1)
        chosen = elevator.arm.model.inverse_kinematics(point_of(q), near)
        assert np.linalg.norm(chosen - near) == pytest.approx(distances.min(), abs=1e-6)


def test_no_pose_with_the_tool_at_the_point_is_nearer_by_another_optimiser():
    arm, rng = load_arm("bench4"), np.random.default_rng(8)
    model, bounds = arm.model, np.column_stack([arm.limits.lower, arm.limits.upper])
    for near in rng.uniform(*bounds.T, (25, 4)):
        point = model.link_pose(np.clip(near + rng.normal(0, 0.3, 4), *bounds.T))[:3, 3]
        ours = model.inverse_kinematics(ToolPose(point), near)
        there = {"type": "eq", "fun": lambda q, point=point: model.link_pose(q)[:3, 3] - point}
        theirs = minimize(
            lambda q, near=near: (q - near) @ (q - near), near, bounds=bounds, constraints=there
        )
        assert np.allclose(model.link_pose(ours)[:3, 3], point, atol=1e-8)
        assert not theirs.success or np.linalg.norm(ours - near) < 1.01 * theirs.fun**0.5


def test_the_arm_files_limits_hold_and_survive_pickling():
    model = pickle.loads(
        pickle.dumps(load_arm(load_arm("bench4").urdf_path).changed(joints={"elbow": {"lower": 0.1}}).model)
    )
    bent_back = np.array([0, 0.8, -0.9, 0.2])
    frame = model.link_pose(bent_back)
    found = model.inverse_kinematics(ToolPose(frame[:3, 3], pin.rpy.matrixToRpy(frame[:3, :3])), bent_back)
    assert found[2] == pytest.approx(0.9) and np.allclose(model.link_pose(found), frame)


def test_a_continuous_joint_stays_on_its_turn(tmp_path):
    model = planar_arm(tmp_path, ["continuous"] * 3).model
    q = np.array([40.0, -13.0, 100.0])
    assert np.allclose(
        model.inverse_kinematics(ToolPose(model.link_pose(q)[:3, 3]), q + 0.3), [40, -13, 100.3]
    )


def test_a_start_far_outside_the_limits_still_gives_a_solution():
    model = load_arm("bench4").model
    found = model.inverse_kinematics(ToolPose([0.3, 0, 0.3]), [1e9, 0, 1, 0])
    assert np.allclose(model.link_pose(found)[:3, 3], [0.3, 0, 0.3])


def test_an_orientation_that_cannot_be_had_is_missed_by_its_angle(elevator):
    with pytest.raises(InputError, match=r"misses it by 0\.0000 m and 30 degrees"):
        elevator.arm.model.inverse_kinematics(ToolPose(point_of([0.2, 0.1]).xyz, [0, 0, np.pi / 6]))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model: ToolPose([1, 2]), "xyz is .1, 2.; a ToolPose needs three finite numbers"),
        (lambda model: ToolPose([1, 2, 3], [0, np.nan, 0]), "rpy is"),
        (lambda model: ToolPose("1,2,3"), "xyz must hold real numbers"),
        (lambda model: model.inverse_kinematics([0.2, 0, 0.3]), "give a ToolPose"),
        (lambda model: model.inverse_kinematics(ToolPose([0.2, 0, 0.3]), [0]), r"near has shape \(1,\)"),
        (
            lambda model: model.inverse_kinematics(ToolPose([0.2, 0, 0.3]), [0, np.inf]),
            "near of pivot is inf",
        ),
    ],
)
def test_wrong_arguments_are_named(elevator, call, words):
    with pytest.raises(InputError, match=words):
        call(elevator.arm.model)


def test_the_branch_that_is_quickest_to_reach_is_chosen(elevator):
    planner, target = elevator.planner(), [0.05, np.radians(155)]
    branches = branches_of(elevator, point_of(target))
    assert len(branches) == 2
    chosen = set()
    for start in (judges.FRONT, judges.BACK, np.array([0.45, 3.9]), np.array([0.45, 0.0])):
        move = plan_to_point(planner, start, point_of(target)).move
        assert move.duration <= 1.01 * min(planner.plan(start, goal).move.duration for goal in branches)
        chosen.add(round(move.q[-1, 0], 3))
    assert len(chosen) == 2


def test_spare_joints_move_no_more_than_they_must():
    arm = load_arm(shared("urdf/franka_panda/panda.urdf"))
    start = np.array([0, -0.5, 0, -2, 0, 1.6, 0.8, 0.02])
    point = arm.model.link_pose(start)[:3, 3] + 0.03
    best = arm.model.inverse_kinematics(ToolPose(point), start)
    assert np.abs(best - start).max() < 0.15 and best[-1] == 0.02


def test_a_target_beyond_a_joint_limit_is_unreachable_by_the_distance_missed(elevator):
    with pytest.raises(
        InputError, match=r"unreachable: intake misses it by 0\.0500 m at best, with lift at a"
    ):
        plan_to_point(elevator.planner(), judges.FRONT, point_of([0.504, np.pi / 2]))


def test_a_point_off_the_arms_plane_is_unreachable(elevator):
    with pytest.raises(InputError, match=r"misses it by 0\.2000 m"):
        plan_to_point(elevator.planner(), judges.FRONT, point_of([0.2, 0.1], y=0.2))


def test_a_point_whose_every_solution_collides_names_the_bodies(elevator):
    with pytest.raises(InputError, match="in collision: tower and intake"):
        plan_to_point(elevator.planner(), judges.FRONT, point_of([0.1, 1.3]))
