"""A user's own loop on a stepped clock. The judge is the emulated arm's own motion, or the log."""

import numpy as np
import pytest

from armbridge import (
    PID,
    Bridge,
    Command,
    Fault,
    GravityCompensation,
    Impedance,
    InputError,
    Planner,
    ToolPose,
    load_arm,
)
from armbridge.clock import SteppedClock
from armbridge.workflows.replay.verify import verify
from benchmarks.live_targets import leaps, sine_response
from benchmarks.servo_arms import servo_arm
from tests.arms import Kept
from tests.bridge.runtime.rig import Watched


def tool(bridge):
    return bridge.model.link_pose(bridge.state.q)[:3, 3]


def test_a_sine_sent_at_30_hz_is_followed_closely_and_the_steps_keep_time():
    with Bridge("bench4", start="reach") as bridge:
        amplitude, lag = sine_response(bridge, seconds=4)
        assert bridge.state.t == pytest.approx(4, abs=0.003)
    assert amplitude.min() > 0.95
    assert lag.max() < 0.1


@pytest.mark.parametrize("driver", ["damiao", "feetech"])  # the campaign has every family
def test_leaps_across_and_beyond_the_range_pass_no_limit(driver):
    rig = Watched(servo_arm(driver).changed(rate=100 if driver == "feetech" else 200)).raised()
    with rig.bridge as bridge:
        leaps(bridge, rig.arm, seconds=4, seed=0)
        assert rig.past_limits <= 0
        assert 0.5 < rig.speed < 1


def test_the_target_keeps_to_the_limits_of_velocity_acceleration_and_jerk():
    arm = load_arm("bench4", joints={"elbow": {"jerk": 60}})
    with Bridge(arm) as bridge:
        sink = Kept(bridge)
        leaps(bridge, arm, seconds=4, seed=1)
    q, limits = sink.ticks()["target_q"], arm.limits
    assert (np.abs(np.diff(q, 1, axis=0)) * arm.rate <= limits.velocity).all()
    assert (np.abs(np.diff(q, 2, axis=0)) * arm.rate**2 <= limits.acceleration + 1e-6).all()
    assert np.abs(np.diff(q[:, 2], 3)).max() * arm.rate**3 == pytest.approx(60, rel=1e-3)


def test_a_leap_takes_as_long_as_the_limits_need_and_is_held_when_no_more_come():
    with Bridge("bench4") as bridge:
        bridge.step({"base": 2.5}, 0)
        assert bridge.state.t == 0
        while abs(bridge.step().q[0] - 2.5) > 0.002:
            pass
        assert bridge.state.t == pytest.approx(2.5 / 4 + 4 / 16, rel=0.08)
        assert bridge.step(None, 2).q == pytest.approx(bridge.pose("home,base=2.5"), abs=1e-4)


def test_joints_that_are_not_named_keep_their_target_and_here_stops():
    with Bridge("bench4") as bridge:
        bridge.step("reach,base=-1", 0.05)
        assert bridge.step("wrist=30deg", 1.5).q == pytest.approx([-1, 0.5, 0.7, np.pi / 6], abs=1e-3)
        passing = bridge.step({"base": 2}, 0.3).q
        assert bridge.step("here,elbow=1", 1.5).q == pytest.approx([passing[0], 0.5, 1, np.pi / 6], abs=0.01)
        ended = bridge.run(Impedance(bridge.model), to="here,wrist=0")
        assert ended.q == pytest.approx([passing[0], 0.5, 1, 0], abs=0.01)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([0.0, 0.0], "needs 4 values"),
        (np.zeros((1, 4)), r"shape \(1, 4\)"),
        (np.array([0, np.nan, 0, 0]), "shoulder cannot be 'nan'"),
        ([0.0, 0.0, np.inf, 0.0], "elbow cannot be 'inf'"),
        ({"knee": 0}, "knee"),
        ("nowhere,base=1", "pose 'nowhere'"),
        (Command([1, 2]), "step was given a Command whose torque"),
        (Command(np.array([0, 0, np.nan, 0])), "torque for elbow is nan"),
        (Command(kd=-1), "kd for base is -1"),
    ],
)
def test_a_bad_target_is_refused_and_powers_nothing_or_leaves_the_arm_holding(given, words):
    rig = Watched(servo_arm("native-can"))
    with rig.bridge as bridge:
        with pytest.raises(InputError, match=words):
            bridge.step(given)
        assert not rig.backend.powered
    with Bridge("bench4") as bridge:
        bridge.step({"base": 0.05}, 0.3)
        with pytest.raises(InputError, match=words):
            bridge.step(given)
        assert bridge.step(None, 0.1).q == pytest.approx(bridge.pose("home,base=0.05"), abs=1e-3)


@pytest.mark.parametrize("seconds", [-1, np.nan, np.inf, "1"])
def test_seconds_must_be_a_finite_number(seconds):
    with Bridge("bench4") as bridge, pytest.raises(InputError, match="seconds"):
        bridge.step(None, seconds)


def test_a_tool_pose_is_reached_or_else_approached_with_one_warning(caplog):
    with Bridge("bench4") as bridge:
        bridge.step(ToolPose([0.3, 0.1, 0.3]), 1.5)
        assert tool(bridge) == pytest.approx([0.3, 0.1, 0.3], abs=1e-3)
        for x in np.linspace(0.3, 1.2, 30):
            before, after = bridge.state.q, bridge.step(ToolPose([x, 0, 0.3]), 1 / 30).q
            assert np.abs(after - before).max() < 0.2
        assert bridge.step(None, 1).q[2:] == pytest.approx(0, abs=0.05)
    assert caplog.text.count("out of reach") == 1


def test_a_gripper_and_the_tool_are_given_their_targets_side_by_side():
    with Bridge("picker", rate=100) as bridge:
        for y in np.linspace(0, 0.1, 15):
            bridge.step(ToolPose([0.2, y, 0.15]), 0)
            bridge.step({"grip": 0.01}, 1 / 30)
        assert bridge.step(None, 1).q[4] == pytest.approx(0.01, abs=1e-3)
        assert tool(bridge) == pytest.approx([0.2, 0.1, 0.15], abs=1e-3)


def test_run_takes_a_tool_pose_and_goes_there_in_a_line():
    with Bridge("bench4", start="reach") as bridge:
        law, first, last = Impedance(bridge.model), np.array([0.35, -0.2, 0.3]), np.array([0.3, 0.2, 0.2])
        bridge.run(law, to=ToolPose(first))
        sink = Kept(bridge)
        bridge.run(law, to=ToolPose(last), straight=True)
        path, way = bridge.model.link_pose(sink.ticks()["q"])[:, :3, 3], last - first
        assert path[[0, -1]] == pytest.approx(np.array([first, last]), abs=1e-3)
        assert np.linalg.norm(np.cross(path - first, way), axis=1).max() / np.linalg.norm(way) < 0.002
        with pytest.raises(InputError, match="misses it by"):
            bridge.run(law, to=ToolPose([2, 0, 0]))


def test_a_target_sent_through_the_table_slides_along_it_and_the_run_goes_on():
    arm = servo_arm("feetech").changed(scene={"floor": 0.0})
    rig, planner = Watched(arm).raised(), Planner(arm)
    with rig.bridge as bridge:
        bridge.step(ToolPose([0.3, -0.15, -0.05]), 2)
        for y in np.linspace(-0.15, 0.15, 45):
            bridge.step(ToolPose([0.3, y, -0.05]), 1 / 30)
            assert planner.distance(bridge.state.q) < 0.025
        bridge.step(None, 1)
        assert tool(bridge)[:2] == pytest.approx([0.3, 0.15], abs=0.015)
        assert min(planner.distance(q) for q in rig.q[::5]) > 0
        assert bridge.step("raised", 2.5).q == pytest.approx(bridge.pose("raised"), abs=0.03)


def test_leaps_among_obstacles_keep_the_target_clear_of_them():
    post = {"box": [0.05, 0.05, 0.5], "xyz": [0.25, 0.2, 0.25]}
    arm = load_arm("bench4", scene={"floor": 0.0, "obstacles": {"post": post}})
    with Bridge(arm) as bridge:
        sink = Kept(bridge)
        leaps(bridge, arm, seconds=8, seed=2)
    planner = Planner(arm)
    assert 0.0097 < min(planner.distance(q) for q in sink.ticks()["target_q"][::4]) < 0.0125


def test_a_floating_arm_that_is_pushed_to_its_limit_meets_a_wall_and_is_then_held_where_it_is():
    with Bridge("bench4", start="reach") as bridge:
        floating = GravityCompensation(bridge.model, damping=0.2)
        bridge.step("reach,base=2.7", 1.5)
        bridge.world.push([-1, -4, 0], 1.5)
        assert bridge.step(None, 2, controller=floating).q[0] == pytest.approx(3, abs=0.05)
        left = bridge.step(None, 1, controller=floating).q
        assert bridge.step(None, 0.5).q == pytest.approx(left, abs=0.02)


def test_a_controller_is_reset_only_when_it_changes_and_the_log_replays(tmp_path):
    class Mine(Impedance):
        resets = 0

        def reset(self, state):
            self.resets += 1
            super().reset(state)

    with Bridge("bench4", log=tmp_path / "a.mcap") as bridge:
        sink, mine = Kept(bridge), Mine(bridge.model)
        for make in (lambda: None, lambda: PID(bridge.model, ki=5), lambda: mine):
            for _ in range(5):
                bridge.step("reach", 0.03, controller=make())
        assert np.abs(bridge.state.qd).max() > 1
        bridge.run(Impedance(bridge.model), 0.1)
    runs = [event.details["controller"] for event in sink.events if event.kind == "run"]
    assert (runs, mine.resets) == (["impedance", "pid", "Mine", "impedance"], 1)
    target = sink.run["target_q"]
    assert np.abs(np.diff(target, 2, axis=0)).max() * 500**2 < 24.1
    verdict = verify(tmp_path / "a.mcap")
    assert verdict.identical and verdict.ticks > 150
    assert not verify(tmp_path / "a.mcap", settings=["kp=1"]).identical


def test_a_torque_loop_of_ones_own_moves_the_arm_and_its_log_verifies(tmp_path):
    with Bridge("bench4", log=tmp_path / "a.mcap") as bridge:
        goal, state = bridge.pose("home,base=0.3"), bridge.state
        for _ in range(500):
            torque = bridge.model.inverse_dynamics(state.q, state.qd, 100 * (goal - state.q) - 20 * state.qd)
            state = bridge.step(Command(torque))
        assert state.q == pytest.approx(goal, abs=0.002)
        assert bridge.step("home", 1).q == pytest.approx(bridge.pose("home"), abs=0.002)
    verdict = verify(tmp_path / "a.mcap")
    assert (verdict.ticks, verdict.identical) == (1000, True)
    assert "taken as logged" in verdict.notes[0]


@pytest.mark.parametrize(("gains", "stands"), [({}, 0.04), ({"kp": 1.0, "kd": 0.1}, 0.1)])
def test_a_command_that_is_not_renewed_expires_and_the_arm_is_held(gains, stands):
    with Bridge("bench4", start="reach") as bridge:
        sink, start = Kept(bridge), bridge.state.q
        bridge.step(Command(bridge.model.gravity_torques(start) + np.array([2, 0, 0, 0]), **gains), 0.02)
        held = bridge.step(None, 0.8).q
        assert bridge.step(None, 1.5).q == pytest.approx(held, abs=0.003)
        assert 0.003 < held[0] - start[0] < 0.3
    assert len(sink.run) / 500 == pytest.approx(0.02 + stands, abs=0.003)


@pytest.mark.parametrize(("driver", "words"), [("feetech", "position-only"), ("damiao", "watchdog is 0")])
def test_a_command_that_the_servos_cannot_take_safely_is_refused(driver, words):
    arm = servo_arm(driver).changed(bus={"watchdog": 0} if driver == "damiao" else {})
    with Bridge(arm, "emulated", clock="stepped") as bridge, pytest.raises(InputError, match=words):
        bridge.step(Command(0.1))


def test_an_arm_that_is_blocked_still_trips_and_the_fault_stays():
    wall = {"box": [0.6, 0.05, 0.8], "xyz": [0.45, 0.15, 0.4], "mass": 500}
    with Bridge(load_arm("bench4", scene={"floor": 0.0, "objects": {"wall": wall}}), start="reach") as bridge:
        for _ in range(2):
            with pytest.raises(Fault, match="tracking limit"):
                bridge.step({"base": 2}, 3)


def test_a_target_after_an_expired_command_starts_where_the_commands_left_the_arm():
    with Bridge("bench4", start="reach", rate=200) as bridge:
        goal = bridge.pose("reach,base=0.4")
        bridge.step(Command(bridge.model.gravity_torques(goal), goal, kp=[9, 9, 9, 2], kd=[1, 1, 1, 0.1]), 1)
        bridge.step(None, 0.3)
        assert bridge.step({"wrist": 0}, 0.5).q[[0, 3]] == pytest.approx([0.4, 0], abs=0.01)


@pytest.mark.parametrize("ticks_before", [0, 1])
def test_a_target_that_sets_off_during_a_stall_does_not_leap(ticks_before):
    clock = SteppedClock()
    with Bridge("bench4", start="reach", clock=clock) as bridge:
        sink = Kept(bridge)
        bridge.step(None, 0.02)
        bridge.step({"base": 2}, ticks_before / 500)
        bridge.world.push([0, 3, 0], 0.1)
        clock.sleep_until(clock.now() + 0.25)
        bridge.step(None, 0.1)
    assert np.diff(sink.run["target_q"][:, 0]).max() < 0.01


def test_seconds_in_single_precision_keep_time_on_a_host_that_has_been_up_for_days():
    clock = SteppedClock()
    clock.sleep_until(1e6)
    with Bridge("bench4", clock=clock, rate=100) as bridge:
        times = [bridge.step(None, np.float32(0.02)).t for _ in range(10)]
    assert np.diff(times) == pytest.approx(0.02)
