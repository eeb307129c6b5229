"""A limit is a wall, and a fault is the last resort. The judge is the emulated arm's own motion."""

import numpy as np
import pytest

from armbridge import Bridge, Command, ComputedTorque, Fault, GravityCompensation, Impedance, Target
from armbridge.config.load import load_arm
from armbridge.hardware.registry import DRIVERS
from benchmarks.servo_arms import servo_arm
from tests.arms import Kept, Returns, pendulum, saved
from tests.bridge.runtime.rig import Watched
from tests.commands import cli

TORQUE_DRIVERS = ["native-can", "dynamixel", "damiao"]
SIDES = np.array([1, -1, 1, -1])


class Jog:
    """The base speeds up at 12 rad/s^2 to 3.6 rad/s, and goes on far past its limit."""

    duration = 1.5

    def __init__(self, start):
        self.start = start

    def sample(self, t):
        base, rising = np.eye(4)[0], min(t, 0.3)
        way = 6 * rising**2 + 3.6 * (t - rising)
        return Target(self.start + way * base, 12 * rising * base, 12 * (t < 0.3) * base)


@pytest.mark.parametrize("law", [Impedance, ComputedTorque])
def test_a_legal_jog_is_braked_to_rest_at_the_limit_and_the_run_goes_on(law):
    rig = Watched(servo_arm("native-can")).raised()
    with rig.bridge as bridge:
        state = bridge.run(law(bridge.model), motion=Jog(bridge.state.q))
        assert rig.speed > 0.85
        assert rig.past_limits < 0.005
        assert state.q[0] == pytest.approx(3.0, abs=0.005)
        assert bridge.run(law(bridge.model), to="raised").q == pytest.approx(bridge.pose("raised"), abs=0.02)


@pytest.mark.parametrize("driver", TORQUE_DRIVERS)
def test_the_whole_effort_on_every_joint_ends_at_the_limits_at_no_more_than_their_speed(driver):
    rig = Watched(servo_arm(driver)).raised()
    with rig.bridge as bridge:
        state = bridge.run(Returns(lambda state, target: 1000.0 * SIDES), 3.5)
    assert state.q == pytest.approx(SIDES * rig.arm.limits.upper, abs=0.01)
    assert rig.past_limits < 0.005
    assert rig.speed < 1.05


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_goal_that_leaps_past_the_limits_is_no_fault(driver):
    rig = Watched(servo_arm(driver).changed(rate=100 if driver == "feetech" else 200)).raised()
    far = np.array([9, 0, 9, 9.0])
    with rig.bridge as bridge:
        state = bridge.run(Returns(lambda state, target: Command(0.0, far, 0.0, 30.0, 1.0)), 3.5)
    assert state.q[[0, 2, 3]] == pytest.approx(rig.arm.limits.upper[[0, 2, 3]], abs=0.03)
    assert rig.past_limits < (0.04 if driver == "feetech" else 0.005)
    assert rig.speed < 1.1


@pytest.mark.parametrize("gains", [0, 1])
@pytest.mark.parametrize("driver", TORQUE_DRIVERS)
def test_garbage_is_parked_at_near_the_velocity_limit(driver, gains):
    def garbage(state, target):
        torque, position, velocity, kp, kd = random.normal(0, 1e3 if state.t < end else np.nan, (5, 4))
        return Command(torque, position, velocity, gains * np.abs(kp), gains * np.abs(kd))

    rig, random = Watched(servo_arm(driver)).raised(), np.random.default_rng(0)
    with rig.bridge as bridge, pytest.raises(Fault, match="must be finite"):
        end = bridge.state.t + 0.5
        bridge.run(Returns(garbage), 1)
    assert rig.speed < 1.15
    assert rig.afterwards().resting


@pytest.mark.parametrize("driver", TORQUE_DRIVERS)
def test_a_floating_arm_that_is_pushed_to_a_limit_meets_a_soft_wall_and_floats_away_again(driver):
    rig = Watched(servo_arm(driver)).raised()
    with rig.bridge as bridge:
        rig.backend.plant.external[0] = 1.0
        assert bridge.run(GravityCompensation(bridge.model), 3).q[0] == pytest.approx(3.0, abs=0.01)
        rig.backend.plant.external[0] = -0.8
        assert bridge.run(GravityCompensation(bridge.model), 0.7).q[0] < 2.8
        rig.backend.plant.external[0] = 0.0
    assert rig.past_limits < 0.01


def test_a_bare_torque_that_a_slow_bus_makes_unstable_trips_before_the_arm_is_thrown():
    rig = Watched(servo_arm("native")).raised()
    rig.backend.emulator.inject("delay=0.016")
    with rig.bridge as bridge, pytest.raises(Fault, match="far below its 500 Hz"):
        bridge.run(ComputedTorque(bridge.model), 4, to="home")
    assert rig.speed < 1.3
    assert rig.afterwards().resting


@pytest.mark.parametrize(
    ("push", "travel", "words"), [(1.5, 0.05, "past its limit of 0.05 rad"), (5.0, 3, "over its limit of 2")]
)
def test_a_push_that_the_effort_cannot_stop_still_trips(tmp_path, push, travel, words):
    rig = Watched(load_arm(saved(tmp_path, pendulum(axis="0 0 1", travel=travel, speed=2, effort=1))))
    with rig.raised([0]).bridge as bridge, pytest.raises(Fault, match=words):
        rig.backend.plant.external[0] = push
        bridge.run(GravityCompensation(bridge.model), 3)


@pytest.mark.parametrize("law", [Impedance, ComputedTorque])
def test_the_quickest_move_to_a_pose_on_a_limit_is_left_alone(law):
    with Bridge("elevator") as bridge:
        kept = Kept(bridge)
        bridge.run(law(bridge.model), to="back")
    assert kept.run["q"][-1, 0] == pytest.approx(0, abs=1e-3)
    assert np.array_equal(kept.run["request_kd"], kept.run["sent_kd"])


@pytest.mark.parametrize("backend", ["sim", "emulated"])
def test_the_elevator_arrives_at_50_hz(backend):
    options = "--backend", backend, "--clock", "stepped", "--json"
    joints = cli("run", "elevator", "--rate", 50, "--to", "back", *options).json["joints"].values()
    assert [joint["position"] for joint in joints] == pytest.approx([0, np.radians(220)], abs=0.002)
    assert max(joint["tracking_peak"] for joint in joints) < 0.05
