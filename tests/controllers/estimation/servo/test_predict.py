"""`predict` against closed forms, Pinocchio and the simulated arm."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from armbridge import InputError, predict
from armbridge.config.load import load_arm
from armbridge.hardware.wiring import setup_of
from armbridge.logs.ticks import KD, KP, LIMIT, POSITION
from armbridge.sim.plant import Plant
from armbridge_controllers.dynamics.servo import ramp
from tests.controllers.estimation.diagnosis.planted import URDF, motion, robot
from tests.controllers.estimation.servo.test_diagnosis import servo_run, with_loops

# One link of 0.5 kg at 0.2 m, level at q = 0. A positive q lowers it.
LEVER = """<robot name="lever"><link name="base"/>
<link name="bar"><inertial><origin xyz="0.2 0 0"/><mass value="0.5"/>
<inertia ixx="1e-4" iyy="1e-4" izz="1e-4" ixy="0" ixz="0" iyz="0"/></inertial></link>
<joint name="hinge" type="revolute"><parent link="base"/><child link="bar"/><axis xyz="{axis}"/>
<limit lower="-30" upper="30" effort="500" velocity="50"/></joint></robot>"""
WEIGHT = 0.5 * 0.2 * 9.81
T = np.arange(0, 4, 0.02)


@pytest.fixture
def lever(tmp_path):
    def made(axis="0 1 0", bus=None, delay=0.0, **keys):
        (path := tmp_path / "lever.urdf").write_text(LEVER.format(axis=axis))
        loop = {"mode": "position", "servo_stiffness": 100, "servo_damping": 3}
        return load_arm(path).changed(joints={"hinge": loop | keys}, bus=bus or {}, delay=delay)

    return made


def followed(arm, target, start=0.0, t=T):
    return predict(arm, t, np.broadcast_to(target, t.shape)[:, None], [start])[:, 0]


def test_a_ramp_takes_the_time_of_its_trapezoid(lever):
    arm = lever("0 0 1", servo_stiffness=1e4, servo_damping=20, servo_speed=1.0, servo_acceleration=2.0)
    # Half a second up to speed, one at it, and half a second down.
    trapezoid = np.select([T < 0.5, T < 1.5, T < 2], [T**2, T - 0.25, 1.5 - (2 - T) ** 2], 1.5)
    assert_allclose(followed(arm, 1.5), trapezoid, atol=0.006)


@given(st.floats(-3, 3), st.floats(0.1, 10), st.floats(1, 1000), st.floats(1e-4, 0.01))
def test_a_ramp_keeps_its_limits_and_never_overshoots(goal, speed, acceleration, dt):
    setpoint = rate = 0.0
    for _ in range(300):
        before = rate
        setpoint, rate = ramp(setpoint, rate, goal, speed, acceleration, dt)
        assert abs(rate) <= speed * (1 + 1e-9) and abs(rate - before) <= acceleration * dt * (1 + 1e-9)
        assert abs(setpoint) <= abs(goal) + 1e-9


@pytest.mark.parametrize("side", [-1, 1])
def test_a_loaded_joint_comes_to_rest_at_the_edge_of_its_band_of_friction(lever, side):
    arm = lever(servo_damping=20, coulomb=0.2, load_friction=0.5, servo_play=0.004)
    q = followed(arm, np.where(T < 1, side * 0.2, 0.0), start=side * 0.2)[-1]
    pull = WEIGHT + side * (0.2 + 0.5 * WEIGHT)
    assert q == pytest.approx(pull / 100 + 0.002, abs=2e-5)


def test_a_joint_within_its_band_does_not_creep(lever):
    assert_allclose(followed(lever(coulomb=0.2, load_friction=0.5), 0.0, start=0.012), 0.012, atol=1e-9)


@pytest.mark.parametrize(("volts", "gain"), [(12, 32), (6, 16)])
def test_torque_follows_the_p_gain_and_the_supply_and_falls_with_speed(lever, volts, gain):
    keys = {
        "motor": "STS3215-12V",
        "supply_voltage": volts,
        "servo_p": gain,
        "stall_torque": 5,
        "no_load_speed": 4,
    }
    arm = lever(bus={"driver": "feetech"}, **keys)
    sag = followed(arm, 0.0)[-1]
    assert sag == pytest.approx(WEIGHT * np.cos(sag) / (100 * volts / 12 * gain / 32), rel=1e-4)
    turning = followed(lever("0 0 1", bus={"driver": "feetech"}, **keys), 25.0)
    assert np.diff(turning)[-1] / 0.02 == pytest.approx(4 * volts / 12, rel=1e-4)


def test_a_delay_shifts_the_whole_motion(lever):
    target = 0.3 * np.sin(3 * T)
    late, prompt = (followed(lever("0 0 1", delay=each), target) for each in (0.06, 0.0))
    assert_allclose(late[3:], prompt[:-3], atol=1e-6)


def test_sparse_targets_give_the_same_motion_as_dense_ones(lever):
    arm, sparse = lever(servo_speed=0.5), np.array([0.0, 1.0, 2.0, 3.0])
    steps = np.array([0.4, -0.3, -0.3, 0.0])
    dense = followed(arm, steps[T.astype(int)])
    assert_allclose(followed(arm, steps, t=sparse), dense[::50], atol=1e-3)


def test_a_whole_arm_moves_as_pinocchio_has_it():
    run = servo_run(robot()).signals
    t = np.arange(len(run["target"]))[::5] * 1e-3
    q = predict(with_loops(), t, run["target"][::5], run["position"][0])
    assert np.abs(q - run["position"][::5])[200:].max() < 0.002
    assert np.abs(run["target"] - run["position"]).max() > 0.05


def test_the_simulated_arm_has_the_same_servos():
    keys = {
        "coulomb": 0.2,
        "load_friction": 0.4,
        "rotor_inertia": 0.02,
        "servo_play": 0.004,
        "mode": "position",
    }
    keys |= {"servo_stiffness": 60, "servo_damping": 2, "servo_derivative": 0.8, "servo_acceleration": 8}
    keys |= {"servo_speed": 0.8, "stall_torque": 12, "effort": 12, "no_load_speed": 3}
    arm = load_arm(URDF)
    arm = arm.changed(joints={name: keys | {"gear": 2.0} for name in arm.joint_names})
    target = motion()[0][:3000:20]
    expected, plant = predict(arm, np.arange(len(target)) * 0.02, target, target[0]), Plant(arm, target[0])
    motors = setup_of(arm).motors
    plant.drives[[KP, KD, LIMIT]] = np.transpose([(x.stiffness, x.damping, x.effort) for x in motors])
    q = np.empty_like(target)
    for row, goal in enumerate(target):
        q[row], plant.drives[POSITION] = plant.q, 2 * goal
        plant.advance(0.02)
    plant.close()
    assert np.abs(q - expected)[25:].max() < 0.004 and np.abs(q - target).max() > 0.15


@pytest.mark.parametrize(
    ("t", "target", "start", "message"),
    [
        ([0, 1], [[0, 0], [0, 0]], [0], r"target has shape \(2, 2\); give \(2, 1\), for hinge"),
        ([0, 1], [[0], [0]], [0, 0], "start has shape"),
        ([0, 1], [[0], [np.nan]], [0], "target.*hinge"),
        ([0, 1, 1], [[0]] * 3, [0], r"t must increase, but t\[2\]"),
        ([0, np.inf], [[0]] * 2, [0], r"t\[1\] is not finite"),
        ([0, 2e9], [[0]] * 2, [0], "give seconds"),
        ([], [], [0], "at least one"),
    ],
)
def test_bad_input_is_named(lever, t, target, start, message):
    with pytest.raises(InputError, match=message):
        predict(lever(), t, target, start)


def test_an_arm_with_no_servo_loops_is_told_where_to_get_them():
    with pytest.raises(InputError, match=r"servo loop of base, .* is not known; fit it with `identify`"):
        predict("bench4", [0.0], np.zeros((1, 4)), np.zeros(4))


def test_one_row_is_the_start(lever):
    assert predict(lever(), [5.0], [[1.0]], [0.25]).tolist() == [[0.25]]
