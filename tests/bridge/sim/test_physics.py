"""The simulated arm against closed forms, with each stepper."""

import numpy as np
import pytest

from armbridge import ComputedTorque, GravityCompensation, InputError, Position
from armbridge.bridge import Bridge
from armbridge.config.load import load_arm
from armbridge.sim.plant import Plant
from tests.arms import G, Kept, Returns, joint, link, pendulum, robot, saved

pytestmark = pytest.mark.usefixtures("stepper")

INERTIA = 0.091
LIMP = Returns(lambda state, target: np.zeros(len(state.q)))


def powered_plant(folder, keys, start=np.pi / 2, **options):
    plant = Plant(load_arm(saved(folder, pendulum(axis="0 0 1"), keys)), np.array([start]), **options)
    plant.drives[5] = 100.0
    return plant


def test_a_tool_and_fingers_past_the_last_joint_are_carried(tmp_path):
    parts = [link("tool", 0.5, inertia=1e-4), joint("mount", "bob", "tool", "fixed", "0.4 0 0")]
    for side in "lr":
        parts += [link(side, 0.1, inertia=1e-5), joint(side, "tool", side, "fixed", "0.1 0 0")]
    with Bridge(saved(tmp_path, pendulum(*parts))) as bridge:
        state = bridge.run(GravityCompensation(bridge.model), 1)
    assert state.q == pytest.approx([0], abs=1e-9)
    assert state.effort == pytest.approx([-G * (0.3 + 0.5 * 0.4 + 0.2 * 0.5)])


def test_a_pendulums_period_follows_the_files_inertia_and_not_its_collision_box(tmp_path):
    box = '<collision><geometry><box size="2 2 2"/></geometry></collision>'
    with Bridge(saved(tmp_path, pendulum(link_extra=box)), start=[np.pi / 2 + 0.02]) as bridge:
        kept = Kept(bridge)
        bridge.run(LIMP, 2.5)
    crossings = kept.run["t"][1:][np.diff(np.sign(kept.run["q"][:, 0] - np.pi / 2)) < 0]
    assert np.diff(crossings).mean() == pytest.approx(2 * np.pi * np.sqrt(INERTIA / (0.3 * G)), abs=0.002)


def test_zero_torque_after_position_mode_lets_the_arm_fall_at_the_analytic_rate(tmp_path):
    with Bridge(saved(tmp_path, pendulum())) as bridge:
        kept = Kept(bridge)
        bridge.run(Position(bridge.model), 1)
        bridge.run(LIMP, 0.05)
    q, qd = kept.run["q"][-2, 0], kept.run["qd"][-2:, 0]
    assert np.diff(qd) / 0.002 == pytest.approx([0.3 * G * np.cos(q) / INERTIA], rel=1e-3)


def test_a_torque_acts_on_every_physics_step_of_a_slow_loop(tmp_path):
    with Bridge(saved(tmp_path, pendulum(axis="0 0 1")), rate=100) as bridge:
        state = bridge.run(Returns(lambda state, target: [0.1]), 1.01)
    assert state.t == pytest.approx(1)
    assert state.qd == pytest.approx([0.1 / INERTIA])


def test_computed_torque_compensates_the_files_damping(tmp_path):
    with Bridge(saved(tmp_path, pendulum(speed=4, extra='<dynamics damping="0.5"/>'))) as bridge:
        kept = Kept(bridge)
        bridge.run(ComputedTorque(bridge.model), to=[1.5])
    uncompensated = 0.5 * kept.run["qd"].max() / (INERTIA * 30**2)
    assert np.abs(kept.run["q"] - kept.run["target_q"]).max() < uncompensated / 20


def test_a_two_stage_lift_moves_as_one(tmp_path):
    stage = {"kind": "prismatic", "axis": "0 0 1", "effort": 200}
    text = robot(
        *(link("base"), link("lower", 2.0, inertia=0.01), link("upper", 1.0, inertia=0.01)),
        joint("lift", "base", "lower", **stage),
        joint("second", "lower", "upper", **stage, extra='<mimic joint="lift"/>'),
    )
    with Bridge(saved(tmp_path, text)) as bridge:
        assert bridge.state.effort == pytest.approx([4 * G])
        state = bridge.run(LIMP, 0.202)
    assert state.qd == pytest.approx([-0.2 * 4 * G / 6])


@pytest.mark.parametrize(
    ("rpy", "torque"), [([np.pi, 0, 0], 0.3 * G), ([np.pi / 2, 0, 0], 0), ([0, 1, 0], -0.3 * G * np.cos(1))]
)
def test_an_arm_on_a_ceiling_or_a_wall_is_held(tmp_path, rpy, torque):
    with Bridge(saved(tmp_path, pendulum(), f"mounting.rpy = {rpy}")) as bridge:
        state = bridge.run(GravityCompensation(bridge.model), 0.5)
    assert state.command == pytest.approx([torque], abs=1e-9)
    assert state.q == pytest.approx([0], abs=1e-9)


@pytest.mark.parametrize(("torque", "speed"), [(0.09, 0.0), (0.3, 0.2 / (INERTIA + 0.2))])
def test_friction_sticks_and_slips_against_the_rotors_inertia_too(tmp_path, torque, speed):
    plant = powered_plant(tmp_path, "[joints.hinge]\ncoulomb = 0.1\nrotor_inertia = 0.2")
    plant.drives[4] = torque
    plant.advance(1.0)
    assert plant.qd == pytest.approx([speed], abs=1e-9)


def test_gear_sign_zero_scale_and_offset_stand_between_motor_and_joint(tmp_path):
    plant = powered_plant(
        tmp_path, "[joints.hinge]\nsign = -1\ngear = 4\nzero = 1\ntorque_scale = 0.5\noffset = 0.1"
    )
    plant.drives[4] = 0.05
    plant.advance(0.5)
    assert plant.qd == pytest.approx([0.5 * 0.5 * (-4 * 0.05 - 0.1) / INERTIA])
    assert plant.motor_position == pytest.approx(1 - 4 * plant.q)
    assert plant.motor_torque == pytest.approx([0.05])


def test_a_motor_crosses_its_backlash_before_the_link_moves(tmp_path):
    keys = "[joints.hinge]\nrotor_inertia = 0.01\n[emulator.joints.hinge]\nbacklash = 0.04"
    plant = powered_plant(tmp_path, keys, start=0.0, cradle=True)
    plant.drives[[0, 2, 3]] = [[0.015], [10.0], [1.0]]
    plant.advance(1.5)
    assert (plant.motor_position[0], plant.q[0]) == pytest.approx((0.015, 0.0), abs=1e-6)
    plant.drives[0] = 0.5
    plant.advance(1.0)
    assert abs(plant.motor_position[0] - plant.q[0]) <= 0.0201
    assert plant.q[0] > 0.4


@pytest.mark.parametrize(("goal", "caught"), [(0.0, True), (-1.0, False)])
def test_an_emulated_arm_that_is_let_go_falls_unless_it_is_on_its_stand(tmp_path, goal, caught):
    plant = Plant(load_arm(saved(tmp_path, pendulum())), np.zeros(1), cradle=True)
    plant.advance(1.0)
    assert plant.q == [0.0]
    plant.drives[:, 0] = goal, 0, 200, 10, 0, 50
    plant.advance(1.5)
    assert not plant.resting
    before, plant.drives[5] = plant.q, 0.0
    plant.advance(0.3)
    assert plant.resting == caught
    assert (abs(plant.q - before) < 1e-3) == caught


def test_a_value_that_is_not_finite_never_reaches_pybullet(tmp_path):
    plant = powered_plant(tmp_path, "")
    plant.drives[4] = np.nan
    with pytest.raises(InputError, match="not finite"):
        plant.advance(0.01)
    with pytest.raises(InputError, match="1 finite values"):
        plant.place(np.zeros(2))
    assert np.isfinite(plant.q).all()


@pytest.mark.parametrize("stepper", ["own"])
def test_a_long_description_reaches_pybullet_whole(tmp_path, stepper):
    frames = [link(i, 0.01 / 3, (0.1 / 3, 0, 0), 1e-5) + joint(i, "bob", i, "fixed") for i in range(300)]
    plant = Plant(load_arm(saved(tmp_path, pendulum(*frames))), np.zeros(1))
    assert plant.holding_effort() == pytest.approx([-G * (0.3 + 0.1 / 3)], abs=1e-12)
    with pytest.raises(InputError, match="at most 120 links"):
        plant.hand_to_bullet()


def test_every_friction_term_is_the_one_that_the_model_expects(tmp_path):
    keys = "coulomb = 0.1\nviscous = 0.2\nload_friction = 0.1\nroot_friction = 0.15\nfriction_speed = 0.3"
    with Bridge(saved(tmp_path, pendulum(speed=1), f"[joints.hinge]\n{keys}")) as bridge:
        kept = Kept(bridge)
        bridge.run(ComputedTorque(bridge.model), to=[1.0])
        friction = bridge.model.friction_torques(kept.run["q"], kept.run["qd"])
    assert friction.max() > 0.5
    assert np.abs(kept.run["q"] - kept.run["target_q"]).max() < 2e-4
