"""Jerk, the motor's torque-speed line, and poses that the motors cannot hold."""

from contextlib import closing

import numpy as np
import pinocchio as pin
import pytest

from armbridge.config.load import load_arm
from armbridge.runtime.planning.navigator import Navigator
from armbridge.runtime.planning.workspace import Workspace
from armbridge_controllers.planning.timing import holds_anywhere
from armbridge_urdf.errors import InputError
from tests.controllers.planning import judges
from tests.controllers.planning.judges import BACK, FRONT

JERK = np.array([40.0, 200.0])


def with_jerk(arm, jerk=JERK):
    return arm.changed(joints={"lift": {"jerk": jerk[0]}, "pivot": {"jerk": jerk[1]}})


def assert_jerk_within(t, q, jerk):
    still = np.pad(q, ((3, 3), (0, 0)), "edge")
    assert (np.abs(np.diff(still, 3, axis=0)) / t[1] ** 3 <= jerk * (1 + 1e-5)).all()


@pytest.mark.parametrize("scale", [0.2, 1.0, 100.0])
def test_a_jerk_limit_is_kept_and_costs_little_more_than_its_ramp(elevator, scale):
    workspace, rng = Workspace(with_jerk(elevator.arm, scale * JERK)), np.random.default_rng(0)
    for start, goal in [(FRONT, BACK), *((judges.free_pose(rng), judges.free_pose(rng)) for _ in range(15))]:
        move = workspace.plan(start, goal).move
        t, q, qd = judges.table_of(workspace.arm, move)
        judges.assert_ends(q, qd, start, goal)
        judges.assert_elevator_safe(t, q, qd)
        assert_jerk_within(t, q, scale * JERK)
        assert move.duration < 1.03 * elevator.plan(start, goal).move.duration + 2 * 0.1 / scale


def test_a_turn_in_mid_move_keeps_the_jerk_limit(elevator):
    t, news = (
        np.arange(1500) * 0.002,
        iter({0: "back", 150: "front_middle"}.get(tick) for tick in range(1500)),
    )
    with closing(Navigator(with_jerk(elevator.arm), FRONT, lambda: next(news), wait=True)) as navigator:
        targets = [navigator.sample(each) for each in t]
    q, qd = np.array([each.q for each in targets]), np.array([each.qd for each in targets])
    judges.assert_elevator_safe(t, q, qd)
    assert_jerk_within(t, q, JERK)
    assert q[:, 1].max() < 3 and np.array_equal(q[-1], [0.2, 0])


def test_a_motors_line_gives_the_time_of_the_closed_form(elevator):
    """Lifting 5.5 kg under full voltage and braking under the opposite, speed changes exponentially."""
    stall, free, mass, height = 120.0, 0.8, 5.5, 0.4
    lift = {"stall_torque": stall, "no_load_speed": free, "acceleration": 100.0}
    held = {"lower": 0.0, "upper": 0.0}
    workspace = Workspace(
        elevator.arm.changed(
            joints={"lift": lift, "pivot": held}, poses=dict.fromkeys(elevator.arm.pose_names, (0, 0))
        )
    )
    t, q, qd = judges.table_of(workspace.arm, workspace.plan(np.zeros(2), np.array([height, 0])).move)
    force = judges.elevator_torques(q[1:-1], qd[1:-1], np.diff(q, 2, axis=0) / t[1] ** 2)[:, 0]
    assert 0.97 < np.abs(force / stall + qd[1:-1, 0] / free).max() <= 1
    lag, up, down = mass * free / stall, free * (1 - mass * 9.81 / stall), free * (1 + mass * 9.81 / stall)
    braking = lag * np.log(1 + up / down)
    least = (height + down * braking) / up + braking
    assert least <= t[-1] < 1.05 * least


def test_a_motors_line_is_kept_round_an_obstacle_and_half_a_line_is_none(elevator):
    stall, free = np.array([150.0, 30.0]), np.array([1.2, 6.0])
    lines = {
        name: {"stall_torque": stall[i], "no_load_speed": free[i]} for i, name in enumerate(("lift", "pivot"))
    }
    workspace = Workspace(elevator.arm.changed(joints=lines))
    t, q, qd = judges.table_of(workspace.arm, workspace.plan(FRONT, BACK).move)
    judges.assert_elevator_safe(t, q, qd)
    torques = judges.elevator_torques(q[1:-1], qd[1:-1], np.diff(q, 2, axis=0) / t[1] ** 2)
    assert 0.97 < np.abs(torques / stall + qd[1:-1] / free).max() <= 1 and 1.3 < t[-1] < 1.9
    half = Workspace(elevator.arm.changed(joints={"lift": {"stall_torque": 1.0}}))
    assert half.plan(FRONT, BACK).move.duration <= 1.24


def test_a_pose_past_the_stall_torque_names_that_key(elevator):
    weak = Workspace(elevator.arm.changed(joints={"lift": {"stall_torque": 50.0, "no_load_speed": 1.0}}))
    with pytest.raises(InputError, match=r"takes 54 N at lift, whose limit is 50; raise its `stall_torque`"):
        weak.plan(FRONT, BACK)


@pytest.mark.parametrize("speed", [1.0, 0.1])
def test_a_weak_shoulder_folds_the_arm_to_pass_the_level(speed):
    arm = load_arm("bench4")
    start, goal = np.array([0, 1.5, -2.2, 0]), np.array([0, 1.0, 2.2, 0])
    needs = np.abs(arm.model.gravity_torques(np.linspace(start, goal, 50))[:, 1])
    effort = 0.85 * needs.max()
    assert needs[[0, -1]].max() < 0.9 * effort
    workspace = Workspace(arm.changed(joints={"shoulder": {"effort": effort}}, payload={"mass": 0.3}))
    plan = workspace.plan(start, goal, speed=speed)
    q = plan.move.positions(np.linspace(0, plan.move.duration, 2000))
    assert plan.method == "sampling" and not plan.warnings
    assert np.abs(arm.model.gravity_torques(q)[:, 1]).max() <= effort


def test_the_bound_on_gravity_is_above_what_pinocchio_finds_and_not_far():
    arm = load_arm(load_arm("bench4").urdf_path)
    model = pin.buildModelFromUrdf(str(arm.urdf_path))
    poses, data = (
        np.random.default_rng(1).uniform(arm.limits.lower, arm.limits.upper, (2000, 4)),
        model.createData(),
    )
    most = max(abs(pin.computeGeneralizedGravity(model, data, q)[1]) for q in poses)
    for share, holds in ((1.0, False), (1.3, True)):
        changed = arm.changed(joints={"shoulder": {"effort": share * most}})
        assert holds_anywhere(changed.model, changed.limits) == holds
