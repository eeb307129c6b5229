"""Plans in the loop: routes, the guard's braking, and goals that change in mid-move."""

import signal
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest

from armbridge import PID, ComputedTorque
from armbridge.bridge import Bridge, arm_of
from armbridge.clock import SteppedClock
from armbridge.errors import Fault
from armbridge.runtime.backends import open_backend
from armbridge.runtime.planning import jobs
from armbridge.runtime.planning.navigator import Navigator
from armbridge.runtime.planning.router import Router
from armbridge_controllers.planning.monitor import CollisionMonitor
from armbridge_controllers.trajectories.glide import Glide
from armbridge_urdf.errors import ArmbridgeError, InputError
from tests.controllers.planning import judges
from tests.controllers.planning.judges import BACK, FRONT, tower_gap


def opened(arm, name="sim", off=()):
    """A bridge, and the simulated arm behind it, which knows what it has touched."""
    arm, clock = arm.changed(guard={"off": list(off)}), SteppedClock()
    backend = open_backend(name, arm, clock, port=None, start=FRONT)
    return Bridge(arm, backend, clock=clock), backend.plant


@pytest.mark.parametrize("backend", ["sim", "emulated"])
def test_the_planned_crossing_touches_nothing_under_computed_torque(elevator, backend):
    bridge, plant = opened(elevator.arm, backend, off=["collision"])
    with bridge:
        state = bridge.run(ComputedTorque(bridge.model), seconds=1.3, to="back")
        assert np.allclose(state.q, BACK, atol=0.005)
    assert not plant.touched


@pytest.mark.parametrize("backend", ["sim", "emulated"])
def test_pid_straight_to_the_goal_hits_the_tower(elevator, backend):
    bridge, plant = opened(elevator.arm, backend, off=["collision", "velocity", "tracking"])
    with bridge:
        state = bridge.run(
            PID(bridge.model), seconds=1.3, motion=Glide(FRONT, BACK, arm_of(bridge).limits, 1.0)
        )
        assert plant.touched == {("tower", "intake")} and state.q[1] < np.pi / 2


def test_the_guard_lets_a_planned_crossing_through_and_the_arm_parks_over_the_top(elevator):
    bridge, plant = opened(elevator.arm, "emulated")
    with bridge:
        assert np.allclose(bridge.run(ComputedTorque(bridge.model), to="back").q, BACK, atol=0.002)
    assert not plant.touched and np.allclose(plant.q, FRONT, atol=0.02)


@pytest.mark.parametrize("speed", [0.1, 1.0])
def test_the_guard_brakes_short_of_the_tower(elevator, speed):
    bridge, plant = opened(elevator.arm.changed(stop={"policy": "hold"}))
    with bridge, pytest.raises(Fault, match=r"tower.*intake") as caught:
        bridge.run(ComputedTorque(bridge.model), motion=Glide(FRONT, BACK, arm_of(bridge).limits, speed))
    assert caught.value.cause == "collision" and not plant.touched and tower_gap(plant.q)[0] < 0.08


def test_an_arm_that_starts_against_the_tower_may_leave_but_not_press_on(elevator):
    against = np.array([0.0, 0.885])
    assert 0 < tower_gap(against)[0] < 0.002
    monitor = CollisionMonitor(elevator.space, elevator.arm.limits, 0.01)
    assert monitor.collision_ahead(against, np.array([0.001, 0.01])) is None
    assert monitor.collision_ahead(against, np.array([0.0, -2.0])) is None
    assert monitor.collision_ahead(against, np.array([0.0, 0.7])) == ("tower", "intake")


@pytest.mark.parametrize(("lag", "brakes"), [(0.0, True), (0.15, True), (0.15, False)])
def test_an_arm_may_lag_a_clear_motion_but_not_run_on_where_it_brakes(elevator, lag, brakes):
    start, end = np.array([0.0, -0.6]), np.array([0.0, 0.85])
    assert elevator.space.is_free(end[None]) and tower_gap(end)[0] < 0.02
    glide = Glide(start, end, elevator.arm.limits, 1.0)
    monitor, q, qd = CollisionMonitor(elevator.space, elevator.arm.limits, 0.03, rate=200), start, np.zeros(2)
    for t in np.arange(0, glide.duration + 0.5, 0.005):
        late = glide.sample(max(t - lag, 0.0))
        q, qd = (late.q, late.qd) if brakes or late.qd[1] >= qd[1] else (q + 0.005 * qd, qd)
        if alarm := monitor.collision_ahead(q, qd, glide.sample(t)):
            break
    assert alarm == (None if brakes else ("tower", "intake"))
    assert brakes or tower_gap(q)[0] > 0.05


def test_a_route_backs_out_of_the_clearance_and_only_parking_goes_back_in(elevator):
    against = np.array([0.0, 0.885])
    for start, goal in ((against, BACK), (BACK, against)):
        t, q, qd = judges.table_of(elevator.arm, jobs.route(elevator, start, goal, 1.0, True))
        judges.assert_ends(q, qd, start, goal)
        judges.assert_smooth(t, q, qd, judges.VELOCITY, judges.ACCELERATION)
        gaps = tower_gap(q)
        assert gaps.min() >= tower_gap(against)[0] and np.abs(q[gaps < 0.01] - against).max() < 0.05
    with pytest.raises(InputError, match="the goal is in collision"):
        jobs.route(elevator, BACK, against, 1.0, False)


def test_a_closed_router_answers_what_was_waiting(elevator):
    router = Router(elevator.arm)
    assert not router.keeps_clear(Glide(FRONT, BACK, elevator.arm.limits))
    waiting = router.route(FRONT, BACK, speed=1.0)
    router.close()
    assert isinstance(waiting.exception(timeout=0), ArmbridgeError)
    assert isinstance(router.route(FRONT, BACK, speed=1.0).exception(timeout=0), ArmbridgeError)


def test_a_new_goal_in_mid_move_brings_no_stop_and_no_jump(elevator, caplog):
    point = np.array([-0.3, 0.25, 0.8])
    goals = {0: "back", 200: "top", 260: np.array([0.1, 0.0, 0.85]), 320: point}
    t, news = np.arange(1000) * 0.002, iter(goals.get(tick) for tick in range(1000))
    with closing(Navigator(elevator.arm, FRONT, lambda: next(news), wait=True)) as navigator:
        targets = [navigator.sample(each) for each in t]
    q, qd = np.array([each.q for each in targets]), np.array([each.qd for each in targets])
    judges.assert_elevator_safe(t, q, qd)
    moving = np.flatnonzero(np.abs(qd / judges.VELOCITY).max(axis=1) > 0.02)
    assert (np.diff(moving) == 1).all() and moving[-1] < 999
    assert np.allclose(judges.wrist(q[-1:]), point[[0, 2]], atol=1e-4)
    assert "in collision: tower and intake" in caplog.text


def test_a_turn_made_while_braking_into_a_limit_does_not_pass_it(elevator):
    news, t = [], np.arange(1400) * 0.002
    with closing(
        Navigator(elevator.arm, FRONT, lambda: news.pop() if news else None, wait=True)
    ) as navigator:
        targets = []
        for row, now in enumerate(t):
            news += {0: ["back"], 518: ["front"]}.get(row, [])
            targets.append(navigator.sample(now))
    q, qd = np.array([each.q for each in targets]), np.array([each.qd for each in targets])
    judges.assert_elevator_safe(t, q, qd)
    assert np.array_equal(q[-1], FRONT)


@pytest.mark.realtime
def test_plans_that_come_late_cause_no_jump(elevator):
    news, t, targets = ["back"], [], []
    with closing(Navigator(elevator.arm, FRONT, lambda: news.pop() if news else None)) as navigator:
        turned, deadline = False, time.monotonic() + 60
        while not (turned and np.array_equal(targets[-1].q, FRONT)) and time.monotonic() < deadline:
            t.append(len(t) * 0.002)
            targets.append(navigator.sample(t[-1]))
            if not turned and targets[-1].q[1] > -0.5:
                turned, news[:] = True, ["front"]
            time.sleep(0.0001)  # many times faster than the planner expects
    q, qd = np.array([each.q for each in targets]), np.array([each.qd for each in targets])
    judges.assert_elevator_safe(np.array(t), q, qd)
    assert turned and np.array_equal(q[-1], FRONT)


@pytest.mark.realtime
@pytest.mark.skipif(sys.platform == "win32", reason="uses process groups")
def test_the_planning_process_survives_ctrl_c_and_dies_with_its_parent(tmp_path):
    (tmp_path / "numpy.py").write_text("raise SystemExit('the working folder is on the path')")
    script = """if True:
        import os, signal
        from armbridge.config.load import load_arm
        from armbridge.runtime.planning.router import Router
        arm = load_arm("elevator")
        router = Router(arm)
        router.route(arm.home, arm.home, speed=1).result()
        child = router._process._child.pid
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        os.killpg(0, signal.SIGINT)
        router.route(arm.home, arm.pose("front_high"), speed=1).result()
        print(child, router._process._child.pid, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    """
    # The child shares the pipe of standard error, so this returns only once it has gone too.
    done = subprocess.run(
        [sys.executable, "-P", "-c", script],
        cwd=tmp_path,
        capture_output=True,
        start_new_session=True,
        timeout=90,
    )
    before, after = done.stdout.split()
    assert before == after and done.returncode == -signal.SIGKILL and not done.stderr
