import numpy as np
import pinocchio as pin
import pytest

from armbridge import Bridge, CartesianImpedance, InputError, State, Target, load_arm
from armbridge_controllers.control.gains import IDEAL_DRIVE
from armbridge_controllers.dynamics.model import Model
from tests.arms import Kept, saved
from tests.bridge.hardware.families.test_real_arms import URDFS, example
from tests.commands import cli
from tests.controllers.dynamics.robots import Oracle, random_tree, slider

YAM_POSE = [0.2, 1.2, 1.0, -0.3, 0.3, 0.0]


def calibrated(name, folder):
    arm = example(name, URDFS[name], folder)
    return arm.changed(joints={joint: {"calibrated": True} for joint in arm.joint_names})


@pytest.mark.parametrize("seed", range(6))
def test_the_torque_is_pinocchios_jacobian_times_the_springs_wrench(seed):
    model, random = Model(random_tree(seed, 12)), np.random.default_rng(seed)
    oracle, q, rest = Oracle(model.description), random.uniform(-1, 1, model.n), np.zeros(model.n)
    goal = q + random.uniform(-0.2, 0.2, model.n)
    stiffness, turning = [900.0, 0.0, 200.0], [5.0, 30.0, 12.0]
    law = CartesianImpedance(model, stiffness=stiffness, rotational_stiffness=turning, nullspace_stiffness=0)
    command = law.update(State(0.0, q, rest, max_kd=rest + IDEAL_DRIVE), Target.at_rest(goal))
    here, there = oracle.pose(q, model.tool).copy(), oracle.pose(goal, model.tool).copy()
    error = [*(there - here)[:3, 3], *pin.log3(there[:3, :3] @ here[:3, :3].T)]
    frame = oracle.model.getFrameId(model.tool, pin.BODY)
    jacobian = pin.computeFrameJacobian(
        oracle.model, oracle.data, oracle.configuration(q), frame, pin.LOCAL_WORLD_ALIGNED
    )
    spring = (jacobian @ oracle.fold).T @ (np.array([*stiffness, *turning]) * error)
    assert command.torque == pytest.approx(spring + oracle.torques(q, rest, rest), abs=1e-6)


@pytest.mark.parametrize(("damping", "ratio"), [(None, 1.0), (16.0, 0.4)])
def test_a_cart_on_the_spring_moves_as_the_closed_form_says(tmp_path, damping, ratio):
    with Bridge(saved(tmp_path, slider(mass=2.0).description.xml)) as bridge:
        law = CartesianImpedance(bridge.model, stiffness=200, damping=damping)
        pushed = bridge.run(law, 0.5).t
        kept = Kept(bridge)
        bridge.world.push([4, 0, 0], 2)
        bridge.run(law, 1.5)
    t, ringing = kept.run["t"] - pushed, 10 * np.sqrt(1 - ratio**2) + 1e-9
    left = np.exp(-10 * ratio * t) * (np.cos(ringing * t) + 10 * ratio / ringing * np.sin(ringing * t))
    assert kept.run["q"][:, 0] == pytest.approx(0.02 * (1 - left), abs=5e-4)


def test_a_push_moves_the_hand_of_a_yam_by_force_over_stiffness_and_does_not_turn_it(tmp_path):
    arm = calibrated("yam", tmp_path)
    arm = arm.changed(joints={name: {"coulomb": 0.0} for name in arm.joint_names})
    with Bridge(arm, "emulated", clock="stepped", start=[*YAM_POSE, *arm.home[6:]]) as bridge:
        law = CartesianImpedance(bridge.model, stiffness=[200, 400, 1000])
        bridge.run(law, 1)
        before = bridge.world.pose()
        bridge.world.push([6, 6, -6], 3)
        bridge.run(law, 2)
        after = bridge.world.pose()
    assert (after - before)[:3, 3] == pytest.approx([0.03, 0.015, -0.006], abs=0.001)
    assert after[:3, :3] == pytest.approx(before[:3, :3], abs=0.01)


@pytest.mark.parametrize("rate", [100, 500])
def test_a_spring_far_too_stiff_stays_stable_on_the_host_with_two_ticks_of_delay(rate):
    couplings = {"base": {"coupling": {"shoulder": 0.1}}, "wrist": {"coupling": {"elbow": 0.1}}}
    arm = load_arm("bench4").changed(rate=rate, delay=2 / rate, joints=couplings)
    with Bridge(arm, start="reach") as bridge:
        kept = Kept(bridge)
        bridge.world.push([2, 2, 2], 0.3)
        state = bridge.run(CartesianImpedance(arm.model, stiffness=1e5, rotational_stiffness=1e3), 3)
    assert not kept.run["sent_kd"].any()
    assert np.abs(state.qd).max() < 0.005
    assert state.q == pytest.approx(arm.pose("reach"), abs=0.002)


def test_it_runs_by_name_and_its_log_verifies(tmp_path):
    log, options = tmp_path / "run.mcap", ("--controller", "cartesian", "--set", "stiffness=800,800,50")
    run = cli("run", "bench4", *options, "--to", "reach", "--log", log)
    assert run.status == 0, run.err
    assert cli("replay", log, "--verify").status == 0
    assert cli("replay", log, "--verify", "--set", "stiffness=100").status == 1


def test_a_setting_for_each_joint_is_refused_where_one_for_each_axis_is_meant():
    with pytest.raises(InputError, match="one number, or 3 of them"):
        CartesianImpedance(load_arm("bench4").model, stiffness=[1, 2, 3, 4])
