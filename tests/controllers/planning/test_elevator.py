"""The elevator's plans, judged from their tables by rectangles and Lagrange's equations."""

import numpy as np
import pytest

from armbridge.runtime.planning.workspace import Workspace
from armbridge_controllers.planning.planner import CannotTurnYet
from armbridge_urdf.errors import InputError
from tests.controllers.planning import judges
from tests.controllers.planning.judges import BACK, FRONT, free_pose, tower_gap


def judged(workspace, start, goal, effort=judges.EFFORT):
    """The duration of the move's table, which has passed every check."""
    t, q, qd = judges.table_of(workspace.arm, workspace.planner().plan(start, goal).move)
    judges.assert_ends(q, qd, start, goal)
    judges.assert_elevator_safe(t, q, qd, effort)
    return t[-1]


def test_the_elevator_is_the_published_mechanism(elevator):
    arm, rng = elevator.arm, np.random.default_rng(0)
    q, (qd, qdd) = rng.uniform(judges.LOWER, judges.UPPER, (50, 2)), rng.normal(size=(2, 50, 2))
    assert arm.joint_names == ("lift", "pivot")
    assert np.allclose(arm.model.link_pose(q)[:, [0, 2], 3], judges.wrist(q))
    assert np.allclose(arm.model.inverse_dynamics(q, qd, qdd), judges.elevator_torques(q, qd, qdd))
    assert np.allclose([arm.pose("front"), arm.pose("back")], [FRONT, BACK])
    peak = np.column_stack([[0.357, 0.359], np.radians([66, 66])])
    assert elevator.space.is_free(peak).tolist() == [False, True]
    assert elevator.space.is_free(np.array([arm.pose(name) for name in arm.pose_names])).all()


def test_a_counterweight_carries_the_carriage(elevator):
    balanced = elevator.arm.changed(joints={"lift": {"counterbalance": 54.0}})
    assert balanced.model.gravity_torques(FRONT)[0] == pytest.approx(0.0, abs=0.1)


@pytest.mark.parametrize(("start", "goal"), [(FRONT, BACK), (BACK, FRONT)])
def test_changing_sides_takes_nearly_the_least_possible_time(elevator, start, goal):
    assert tower_gap(np.linspace(start, goal, 50)).min() == 0
    assert 1.21 <= judged(elevator, start, goal) <= 1.24


def test_five_hundred_random_moves_are_safe(elevator):
    rng = np.random.default_rng(1)
    for _ in range(500):
        assert judged(elevator, free_pose(rng), free_pose(rng)) < 1.6


def test_ends_that_are_only_just_clear_can_be_left_and_reached(elevator):
    rng = np.random.default_rng(2)
    for count in range(24):
        assert (
            judged(elevator, free_pose(rng, just=count % 3 != 0), free_pose(rng, just=count % 3 != 1)) < 1.6
        )


def test_the_intake_can_slide_along_the_tower_at_the_clearance(elevator):
    half_width = (0.381 + 0.1335) / 2 / np.sqrt(2)
    angle = -np.arccos((0.0252 + 0.0100001 + half_width + 0.09192 - 0.0508) / 0.3937)
    assert judged(elevator, np.array([0.0, angle]), np.array([0.4, angle])) == pytest.approx(0.65, abs=0.003)


def test_a_start_that_is_the_goal_needs_no_move(elevator):
    assert judged(elevator, FRONT, FRONT) == 0.002


def test_weaker_motors_give_a_slower_move_within_their_limits(elevator):
    weak = Workspace(elevator.arm.changed(joints={"lift": {"effort": 75}, "pivot": {"effort": 15}}))
    assert 1.3 < judged(weak, FRONT, BACK, effort=np.array([75, 15])) < 1.8


def test_a_pose_that_the_motors_cannot_hold_is_refused(elevator):
    weak = Workspace(elevator.arm.changed(joints={"pivot": {"effort": 10}}))
    with pytest.raises(InputError, match=r"holding the goal takes 11\.6 N m at pivot, whose limit is 10"):
        weak.planner().plan(FRONT, np.zeros(2))


def test_a_route_that_the_motors_cannot_hold_is_refused(elevator):
    weak = Workspace(elevator.arm.changed(joints={"pivot": {"effort": 9, "acceleration": 0.5}}))
    with pytest.raises(InputError, match="cannot hold"):
        weak.planner().plan(np.array([0.45, -0.8]), np.array([0.45, 1.5]))


def test_a_plan_does_not_depend_on_those_before_it(elevator):
    fresh = Workspace(elevator.arm)
    first = fresh.planner().plan(FRONT, BACK).move
    elevator.planner().plan(BACK, FRONT)
    assert np.array_equal(elevator.planner().plan(FRONT, BACK).move.q, first.q)


def test_a_new_goal_is_planned_from_the_moving_state(elevator):
    planner, rng = elevator.planner(), np.random.default_rng(3)
    crossing = planner.plan(FRONT, BACK).move
    for moment in np.linspace(0.05, 0.95, 16):
        state, goal = crossing.sample(moment), free_pose(rng)
        t, q, qd = judges.table_of(elevator.arm, planner.plan(state.q, goal, state.qd).move)
        assert np.array_equal([q[0], q[-1]], [state.q, goal]) and np.allclose(qd[0], state.qd, atol=1e-12)
        judges.assert_elevator_safe(t, q, qd)


def test_a_state_that_must_hit_the_tower_gets_no_plan(elevator):
    with pytest.raises(CannotTurnYet):
        elevator.planner().plan(np.array([0.0, 0.7]), FRONT, np.array([0.0, 5.0]))
