from itertools import permutations

import numpy as np
import pytest

from armbridge import PID, ComputedTorque, GravityCompensation, Impedance, InputError, State, Target
from armbridge.bridge import Bridge, arm_of
from armbridge.clock import SteppedClock
from armbridge.config.load import load_arm
from armbridge.runtime.controllers import make_controller
from armbridge.sim.backend import SimBackend
from armbridge_controllers.control.laws import BUILT_IN, Holding
from armbridge_controllers.trajectories.glide import Glide
from tests.arms import G, Kept, pendulum, saved


def simulated(arm, real=None):
    """A bridge whose model is `arm`, and the simulated arm behind it, which is `real`."""
    arm, clock = load_arm(arm), SteppedClock()
    backend = SimBackend(real or arm, clock, arm.home)
    return Bridge(arm, backend, clock=clock), backend.plant


def test_a_pid_with_no_model_reaches_the_holding_torque_through_its_i_term():
    with Bridge("bench4") as bridge:
        state = bridge.run(PID(bridge.model), 5, to="level")
    assert state.command == pytest.approx([0, -4.5555228, -1.6050695, -0.2205391], abs=1e-3)


def test_the_i_term_does_not_wind_up_while_the_joint_is_held_back(tmp_path):
    bridge, plant = simulated(
        saved(tmp_path, pendulum(axis="0 0 1", effort=1), "[joints.hinge]\ncoulomb = 0.5")
    )
    with bridge:
        kept, pid = Kept(bridge), PID(bridge.model, kp=10, ki=30, kd=2)

        def hold_back_for_three_seconds():
            plant.external[:] = -1.0 if bridge.state.effort[0] > 0.3 and bridge.state.t < 3 else 0.0
            return False

        bridge.run(pid, 6, to=[0.3], until=hold_back_for_three_seconds)
    assert (kept.run["command"] == 1).sum() > 1000
    assert 0.29 < kept.run["q"].max() < 0.36


@pytest.mark.parametrize(("first", "second"), list(permutations(BUILT_IN, 2)))
def test_after_a_push_in_gravity_mode_no_controller_jumps_or_steps(first, second):
    bridge, plant = simulated("bench4")
    with bridge:
        start, floating = bridge.state.q, GravityCompensation(bridge.model, damping=3)
        plant.external[:] = 3.0, 3.0, -3.0, 3.0
        bridge.run(floating, 0.55)
        plant.external[:] = 0.0
        pushed = bridge.run(floating, 0.7)
        kept = Kept(bridge)
        for name in (first, second):
            bridge.run(make_controller(name, arm_of(bridge)), 0.5)
    assert np.abs(pushed.q - start).min() > 0.5
    assert np.abs(kept.run["q"] - pushed.q).max() < 0.03
    assert np.abs(np.diff([pushed.command, *kept.run["command"]], axis=0)).max() < 0.05


def test_a_sagging_joint_keeps_its_holding_torque_when_a_second_move_starts():
    arm = load_arm("bench4")
    bridge, _ = simulated(arm, arm.changed(payload={"mass": 0.6}))
    with bridge:
        soft = Impedance(bridge.model, kp=50, kd=[2, 5, 3, 1])
        sagged = bridge.run(soft, 4, to="level")
        kept = Kept(bridge)
        bridge.run(soft, 0.02, to="reach")
    assert sagged.q[1] - np.pi / 2 == pytest.approx(0.036, abs=0.003)
    assert np.abs(np.diff([sagged.command, *kept.run["command"]], axis=0)).max() < 0.03


def test_friction_compensation_and_damping_change_how_a_floating_arm_slows(tmp_path):
    def speed_after_a_push(**settings):
        bridge, plant = simulated(saved(tmp_path, pendulum(axis="0 0 1"), "[joints.hinge]\ncoulomb = 0.05"))
        with bridge:
            plant.external[:] = 1.0
            bridge.run(GravityCompensation(bridge.model), 0.1)
            plant.external[:] = 0.0
            return [bridge.run(GravityCompensation(bridge.model, **settings), 0.5).qd[0] for _ in range(2)]

    early, late = speed_after_a_push(friction=0.8)
    assert early - late == pytest.approx(0.2 * 0.05 * 0.5 / 0.091, rel=0.05)
    early, late = speed_after_a_push(friction=1, damping=0.1)
    assert late / early == pytest.approx(np.exp(-0.1 * 0.5 / 0.091), rel=0.02)


@pytest.mark.parametrize("law", [GravityCompensation, ComputedTorque, Impedance])
def test_a_known_torque_scale_and_offset_are_undone(tmp_path, law):
    with Bridge(saved(tmp_path, pendulum(), "[joints.hinge]\ntorque_scale = 0.5\noffset = 0.2")) as bridge:
        state = bridge.run(law(bridge.model), 0.5)
    assert (state.q[0], state.command[0]) == pytest.approx((0, -0.6 * G + 0.2), abs=1e-6)


@pytest.mark.parametrize("name", ["pid", "computed-torque", "impedance", "position"])
@pytest.mark.parametrize("rate", [100, 500])
def test_default_gains_are_stable_on_the_host_with_two_ticks_of_delay(name, rate):
    couplings = {"base": {"coupling": {"shoulder": 0.1}}, "wrist": {"coupling": {"elbow": 0.1}}}
    arm = load_arm("bench4").changed(rate=rate, delay=2 / rate, joints=couplings)
    with Bridge(arm) as bridge:
        kept = Kept(bridge)
        state = bridge.run(
            make_controller(name, arm), 7, motion=Glide(arm.home, arm.pose("side"), arm.limits, 0.2)
        )
    assert not kept.run["sent_kd"].any()
    assert np.abs(state.qd).max() < 0.005


def test_gains_come_from_the_arm_file_unless_set():
    arm = load_arm("bench4").changed(joints={"elbow": {"kp": 7.0}})
    with Bridge(arm) as bridge:
        kept = Kept(bridge)
        bridge.run(make_controller("impedance", arm), 0.002)
        bridge.run(make_controller("impedance", arm, {"kp": 9.0}), 0.002)
    assert kept.run["sent_kp"][:, 2].tolist() == [7.0, 9.0]
    assert kept.run["sent_kp"][0, 1] > 50
    with pytest.raises(InputError, match="kp = -1"):
        make_controller("pid", arm, {"kp": -1})


class Accelerating:
    """From `start`, at once, with 4 rad/s^2 on every joint."""

    duration = 0.3

    def __init__(self, start):
        self.start = start

    def sample(self, t):
        return Target(self.start + 2 * t**2, np.full(4, 4.0 * t), np.full(4, 4.0))


@pytest.mark.parametrize("law", [ComputedTorque, Impedance, Holding])
def test_a_motion_that_starts_by_accelerating_gets_that_torque_at_once(law):
    with Bridge("bench4", start="reach") as bridge:
        kept, start, model = Kept(bridge), bridge.pose("reach"), bridge.model
        bridge.run(law(model), 0.3, motion=Accelerating(start))
    needed = model.inverse_dynamics(start, np.zeros(4), np.full(4, 4.0))
    assert kept.run["request"][0] == pytest.approx(needed, abs=0.01)
    assert np.abs(kept.run["q"] - kept.run["target_q"]).max() < 0.003


@pytest.mark.parametrize(
    ("law", "settings", "words"),
    [
        (GravityCompensation, {"friction": 1.2}, "from 0 to 1"),
        (Impedance, {"kd": [1, 2]}, "4 of them"),
        (ComputedTorque, {"bandwidth": "fast"}, "bandwidth = 'fast'"),
    ],
)
def test_a_bad_setting_is_refused_when_the_controller_is_made(law, settings, words):
    with pytest.raises(InputError, match=words):
        law(load_arm("bench4").model, **settings)


def test_a_controller_that_was_never_reset_starts_from_its_first_state(tmp_path):
    rest = np.zeros(1)
    law = ComputedTorque(load_arm(saved(tmp_path, pendulum())).model)
    assert law.update(State(0.0, rest, rest), Target.at_rest(rest)).torque == pytest.approx([-0.3 * G])


def test_with_no_i_term_the_torque_of_a_swing_that_was_cut_short_is_not_kept(tmp_path):
    """Position-only servos are parked so, and what was kept would shift their goals for good."""
    rest = np.zeros(1)
    law = Holding(load_arm(saved(tmp_path, pendulum())).model, kp=10, ki=0, kd=1)
    torques = [
        law.update(State(t, rest, rest, command=np.array([1.0])), Target.at_rest(rest)).torque[0]
        for t in (0.0, 0.3)
    ]
    assert torques == pytest.approx([1.0, -0.3 * G])


def test_a_controller_that_takes_over_in_mid_acceleration_makes_no_step():
    model, target = load_arm("bench4").model, Accelerating(np.zeros(4)).sample(0.1)
    in_force = model.inverse_dynamics(target.q, target.qd, target.qdd)
    command = ComputedTorque(model).update(State(0.1, target.q, target.qd, command=in_force), target)
    assert command.torque == pytest.approx(in_force)
