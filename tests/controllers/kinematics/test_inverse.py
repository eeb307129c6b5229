"""Inverse kinematics, checked by other forward kinematics, and the choice between its solutions."""

import numpy as np
import pinocchio as pin
import pytest

from armbridge.config.load import load_arm
from armbridge_controllers.kinematics.inverse import lift_and_arm, reach
from armbridge_controllers.planning.reaching import plan_to_point
from armbridge_urdf.errors import InputError
from tests.controllers.planning import judges
from tests.shared_files import shared


def point_of(q):
    return np.insert(judges.wrist(np.array([q]))[0], 1, 0.0)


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
        solutions = reach(arm.model, limits, arm.home, target[:3, 3], target[:3, :3]).solutions
        assert ((solutions >= limits.lower) & (solutions <= limits.upper)).all()
        solved += len(solutions) > 0 and all(np.abs(tool(each) - target).max() < 1e-5 for each in solutions)
    return solved / count


@pytest.mark.parametrize("urdf", ["ur5/ur5_robot.urdf", "franka_panda/panda.urdf"])
def test_reachable_poses_are_solved(urdf):
    assert solved_share(shared(f"urdf/{urdf}"), 25) == 1


def test_the_closed_form_gives_both_branches_on_both_sides_of_the_tower(elevator):
    for q in np.random.default_rng(7).uniform(judges.LOWER, judges.UPPER, (100, 2)):
        branches = lift_and_arm(elevator.arm.model, point_of(q))
        assert np.allclose(judges.wrist(branches), judges.wrist(q[None]))
        assert np.ptp(branches[:, 0]) == pytest.approx(2 * 0.3937 * abs(np.sin(q[1])))
        found = reach(elevator.arm.model, elevator.arm.limits, judges.FRONT, point_of(q)).solutions
        assert np.abs(found - q).max(axis=1).min() < 1e-6
        assert ((found >= judges.LOWER) & (found <= judges.UPPER)).all()


def test_other_arms_have_no_closed_form():
    assert lift_and_arm(load_arm("bench4").model, np.zeros(3)) is None


def test_the_branch_that_is_quickest_to_reach_is_chosen(elevator):
    planner, target = elevator.planner(), [0.05, np.radians(155)]
    branches = reach(planner.model, planner.limits, judges.FRONT, point_of(target)).solutions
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
    best = reach(arm.model, arm.limits, start, point).solutions[0]
    assert np.abs(best - start).max() < 0.15 and best[-1] == 0.02


def test_a_target_beyond_a_joint_limit_is_unreachable_by_the_distance_missed(elevator):
    with pytest.raises(
        InputError, match=r"unreachable: intake misses it by 0\.0500 m at best, with lift at a"
    ):
        plan_to_point(elevator.planner(), judges.FRONT, point_of([0.504, np.pi / 2]))


def test_a_point_off_the_arms_plane_is_unreachable(elevator):
    with pytest.raises(InputError, match=r"misses it by 0\.2000 m"):
        plan_to_point(elevator.planner(), judges.FRONT, point_of([0.2, 0.1]) + np.array([0, 0.2, 0]))


def test_a_point_whose_every_solution_collides_names_the_bodies(elevator):
    with pytest.raises(InputError, match="in collision: tower and intake"):
        plan_to_point(elevator.planner(), judges.FRONT, point_of([0.1, 1.3]))
