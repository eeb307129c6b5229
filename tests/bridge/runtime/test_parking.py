"""Parking when things are not simple, and what is refused or reported before that."""

import numpy as np
import pytest

from armbridge import (
    PID,
    Bridge,
    Command,
    ComputedTorque,
    Fault,
    GravityCompensation,
    Impedance,
    InputError,
)
from armbridge.bridge import release
from armbridge.config.load import load_arm
from armbridge.hardware.servo import ServoBackend
from armbridge.runtime.lifecycle import POWERED, TRANSITIONS, Stage
from armbridge.sim.collision_model import CollisionModel
from armbridge.sim.emulation.loopback import loopback
from armbridge.workflows.replay.verify import verify
from benchmarks.host_faults import saved as saved_arm
from benchmarks.servo_arms import on_servos, servo_arm
from tests.arms import Kept, Returns, joint, link, pendulum, robot, saved
from tests.bridge.runtime.rig import Watched
from tests.commands import cli
from tests.shared_files import shared


def test_the_only_way_out_of_a_powered_stage_is_a_stop():
    assert TRANSITIONS.keys() == set(Stage)
    assert {stage for stage in POWERED if set(TRANSITIONS[stage].values()) - POWERED} == {Stage.STOPPING}
    assert all(Stage.STOPPING in TRANSITIONS[stage].values() for stage in POWERED)


@pytest.mark.parametrize("driver", ["dynamixel", "damiao", "feetech"])
@pytest.mark.parametrize("fault", ["silent=2@0-0.2", "cable@0-0.27"])
def test_a_joint_that_answers_again_is_parked_with_the_rest(driver, fault):
    rig = Watched(servo_arm(driver)).raised()
    rig.backend.emulator.inject(fault)
    with rig.bridge as bridge, pytest.raises(Fault, match="not answered") as raised:
        bridge.run(Impedance(bridge.model), 1)
    assert raised.value.__notes__ == ["The arm was parked and released."]
    assert rig.afterwards().resting
    assert rig.speed < 0.5


def test_a_bus_that_drops_out_while_the_arm_parks_only_delays_it():
    rig = Watched(servo_arm("dynamixel")).raised()
    rig.backend.emulator.inject("cable@0.7-0.9")
    rig.bridge.close()
    assert rig.afterwards().resting


def test_an_expired_watchdog_is_named_as_the_reason_for_not_parking():
    rig = Watched(servo_arm("native-can")).raised()
    rig.afterwards(0.5)
    with pytest.raises(
        Fault, match=r"left holding its pose, since it could not park: .* within bus.watchdog"
    ):
        rig.bridge.close()
    assert np.ptp(rig.q, axis=0).max() < 0.02


def test_a_continuous_joint_parks_at_the_nearest_turn(tmp_path):
    rig = Watched(load_arm(saved(tmp_path, pendulum(kind="continuous", axis="0 0 1", speed=6), "rate = 200")))
    rig.raised([4 * np.pi + 0.4]).bridge.close()
    assert rig.afterwards().resting
    assert rig.q.min() == pytest.approx(4 * np.pi, abs=0.05)


@pytest.mark.parametrize(
    ("raised", "rest"),
    [([0, 1.3, 2.5, 1.9], [0, 0.6, 1.7, -0.9]), ([0, -1.1, -1.7, 1.3], [0, -0.9, -2.6, -2.0])],
)
def test_parking_goes_round_the_table(raised, rest):
    arm = servo_arm("native-can").changed(stop={"pose": rest})
    space = CollisionModel(arm.changed(scene={"floor": 0.0})).space
    straight = np.linspace(raised, rest, 100)
    assert space.distances(straight[[0, -1]], 0.1).min() > 0.005
    assert space.distances(straight, 0.1).min() < -0.005
    rig = Watched(arm, np.array(raised, dtype=float)).raised(raised)
    rig.bridge.close()
    assert rig.afterwards().resting
    assert space.distances(rig.q[:-200:10], 0.1).min() > 0


def test_parking_goes_round_the_arm_itself(tmp_path):
    """A bar swings past a post on its own base, unless a slide has lifted it first."""

    def box(size, xyz):
        return f'<collision><origin xyz="{xyz}"/><geometry><box size="{size}"/></geometry></collision>'

    urdf = robot(
        link("base", extra=box("0.04 0.04 0.2", "0.2 0 0.1")),
        link("carriage", 0.2, inertia=0.001),
        link("bar", 0.2, (0.15, 0, 0), 0.001, box("0.2 0.02 0.02", "0.2 0 0")),
        joint("slide", "base", "carriage", "prismatic", "0 0 0.2", "0 0 1", travel=0.15, speed=1),
        joint("swing", "carriage", "bar", axis="0 0 1", speed=4),
    )
    arm = load_arm(saved(tmp_path, urdf, "rate = 200\nstop.pose = [-0.1, -1.0]"))
    rig = Watched(arm, np.array([-0.1, 1.0])).raised([-0.1, 1.0])
    rig.bridge.close()
    assert rig.afterwards().q == pytest.approx([-0.1, -1.0], abs=0.05)
    assert rig.q[np.abs(rig.q[:, 1]) < 0.15, 0].min() > 0.01


@pytest.mark.parametrize("seconds", [0.01, 1 / 30, 0.1, 0.3])
@pytest.mark.parametrize("law", [Impedance, type("Mine", (Impedance,), {})])
def test_short_runs_over_and_over_creep_to_their_goal(tmp_path, seconds, law):
    arm = on_servos(shared("urdf/so101/so101_new_calib.urdf"), "feetech", ["STS3215"])
    with Bridge(arm, "emulated", clock="stepped", log=tmp_path / "run.mcap") as bridge:
        start, kept = bridge.run(Impedance(bridge.model), 0.5).q, Kept(bridge)
        for _ in range(round(2 / seconds)):
            state = bridge.run(law(bridge.model), seconds, to=start + 0.02)
    assert np.abs(kept.run["q"] - start - 0.01).max() < 0.025
    assert state.q == pytest.approx(start + 0.02, abs=0.012)
    assert verify(tmp_path / "run.mcap").identical


@pytest.mark.parametrize("law", [Impedance, PID])
def test_short_runs_with_new_gains_and_goals_each_time_do_not_swing(law):
    rig = Watched(servo_arm("damiao")).raised()
    with rig.bridge as bridge:
        for count in range(90):
            goal = bridge.pose("raised") + 0.02 + 1e-6 * count
            state = bridge.run(law(bridge.model, kp=40 + count % 2), 1 / 30, to=goal)
        assert np.abs(rig.q - goal).max() < 0.025
        assert state.q == pytest.approx(goal, abs=0.01)


def test_a_lightly_loaded_joint_with_the_wrong_sign_trips_as_it_sets_off():
    arm = servo_arm("damiao").changed(emulator={"joints": {"shoulder": {"sign": -1, "zero": -1.0}}})
    with Watched(arm).bridge as bridge, pytest.raises(Fault, match=r"shoulder .* the wrong way"):
        kept = Kept(bridge)
        bridge.run(GravityCompensation(bridge.model), 3)
    assert np.abs(kept.ticks()["q"] - arm.home).max() < 0.2


def test_a_sign_that_could_not_be_checked_is_reported_and_a_hand_may_still_move_that_joint(caplog):
    rig = Watched(servo_arm("damiao"))
    with rig.bridge as bridge:
        bridge.run(GravityCompensation(bridge.model), 0.0)
        rig.backend.plant.external[1] = 0.6
        assert bridge.run(GravityCompensation(bridge.model), 1).q[1] > -0.2
        rig.backend.plant.external[1] = 0.0
    assert "the sign of shoulder" in caplog.text
    caplog.clear()
    with Watched(arm := load_arm("bench4"), arm.pose("level")).bridge as bridge:
        bridge.run(Impedance(bridge.model), 0.0)
    assert "shoulder" not in caplog.text


@pytest.mark.parametrize("backend", ["sim", "emulated"])
def test_a_payload_in_grams_is_refused_before_power_and_is_not_fit_to_run(tmp_path, backend):
    file = saved_arm(servo_arm("damiao").changed(payload={"mass": 300}), tmp_path)
    result = cli("run", file, "--backend", backend, "--clock", "stepped", "--log", tmp_path / "a.mcap")
    assert (result.status, (tmp_path / "a.mcap").exists()) == (2, False)
    assert "cannot hold the starting pose" in result.err
    assert "payload.mass = 300" in result.err
    assert "Not fit to run" in cli("check", file).out


def test_the_guard_trips_short_of_the_temperature_at_which_a_servo_turns_itself_off():
    rig = Watched(servo_arm("feetech")).raised("0,-0.5,1.9,1")
    rig.backend.emulator.inject("overheat=2")
    with rig.bridge as bridge, pytest.raises(Fault, match="over the limit of 65"):
        bridge.run(Impedance(bridge.model), 3)
    assert rig.afterwards().resting


UNATTENDED = servo_arm("damiao").changed(bus={"watchdog": 0})


def test_with_the_timeout_off_a_damiao_arm_outlives_its_host_in_mid_move():
    rig = Watched(UNATTENDED).raised()
    there = rig.bridge.run(Impedance(rig.arm.model), 0.4, to="1.5,0.8,0.5,0").q
    plant = rig.afterwards(5)
    assert plant.q == pytest.approx(there, abs=0.15)
    assert np.abs(plant.qd).max() < 0.01
    rig.bridge.close()


@pytest.mark.parametrize(
    "make",
    [
        GravityCompensation,
        ComputedTorque,
        lambda model: Impedance(model, kp=0.1),
        lambda _: Returns(lambda s, t: s.q),
    ],
)
def test_with_the_timeout_off_control_that_is_not_safe_unattended_is_refused_before_power(make):
    rig = Watched(UNATTENDED)
    with rig.bridge as bridge, pytest.raises(InputError, match=r"bus\.watchdog is 0"):
        bridge.run(make(bridge.model), 1)
    assert not rig.backend.emulator.rig.drives.any()


def test_with_the_timeout_off_a_controller_that_drops_its_spring_trips():
    rig = Watched(UNATTENDED).raised()
    with rig.bridge as bridge, pytest.raises(Fault, match="too soft a spring"):
        end = bridge.state.t + 0.1
        bridge.run(
            Returns(lambda s, t: Command(bridge.model.gravity_torques(s.q), kp=30.0 * (s.t < end), kd=2)), 1
        )
    assert rig.afterwards().resting


def test_only_damiao_motors_may_run_with_no_watchdog():
    with pytest.raises(InputError, match="Only damiao"):
        servo_arm("dynamixel").changed(bus={"watchdog": 0})


@pytest.mark.parametrize("driver", ["feetech", "damiao", "native-can"])
def test_release_lets_an_arm_with_no_park_pose_down_slowly(driver):
    rig = Watched(servo_arm(driver).changed(stop={"policy": "hold"})).raised("0,0.6,0.8,0.3")
    rig.bridge.close()
    rig.afterwards(2)
    with Bridge(rig.arm, ServoBackend(rig.arm, loopback(rig.backend.emulator, rig)), clock=rig) as bridge:
        assert release(bridge, at_once=False) == ("let down under damping and released", True)
    assert rig.speed < 0.35
    let_go_at = rig.backend.plant.q
    assert let_go_at[1] > 1.5
    # With no table it rests on its limit, and the emulator's hard stop lies 0.1 rad further.
    assert rig.afterwards(2).q == pytest.approx(let_go_at, abs=0.2)
    assert not rig.backend.plant.drives[5].any()
