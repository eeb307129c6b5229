"""PyBullet's stepper against our own, on every kind of drive."""

import numpy as np
import pytest

from armbridge import load_arm
from armbridge.sim.plant import Plant

NAMES = ("base", "shoulder", "elbow", "wrist")
SERVO = {"mode": "position", "servo_stiffness": 60, "servo_damping": 2, "servo_derivative": 1.0}
SERVO |= {
    "servo_speed": 0.6,
    "servo_acceleration": 5,
    "servo_play": 0.004,
    "stall_torque": 6,
    "no_load_speed": 2,
}
DIFFERENTIAL = {"elbow": {"coupling": {"wrist": 1}}, "wrist": {"sign": -1, "coupling": {"elbow": 1}}}


def bench4(**keys):
    return load_arm("bench4", **keys).twin()


@pytest.mark.parametrize(
    ("arm", "tolerance"),
    [
        pytest.param(lambda: load_arm("bench4"), 1e-6, id="ideal"),
        pytest.param(bench4, 1e-6, id="friction"),
        pytest.param(
            lambda: bench4(joints={name: {"load_friction": 0.3} for name in NAMES}), 1e-4, id="load"
        ),
        pytest.param(lambda: bench4(joints=dict.fromkeys(NAMES, SERVO)), 1e-4, id="position servos"),
        pytest.param(lambda: bench4(joints={"wrist": {"upper": 1.1}}), 1e-3, id="stop"),
        pytest.param(lambda: bench4(joints=DIFFERENTIAL), 5e-4, id="differential"),
        pytest.param(lambda: bench4(plant={"joints": {"elbow": {"backlash": 0.02}}}), 1e-3, id="backlash"),
        pytest.param(lambda: load_arm("picker", scene=None), 1e-6, id="mimic"),
    ],
)
def test_both_steppers_move_an_arm_alike(arm, tolerance):
    arm, paths = arm(), []
    for by_pybullet in (False, True):
        plant = Plant(arm, arm.home)
        if by_pybullet:
            plant.hand_to_bullet()
        inertia, start, n = np.diag(plant.mass_matrix()), plant.motor_position, arm.model.n
        plant.drives[2:] = 400 * inertia, 30 * inertia, plant.holding_effort(), arm.limits.effort
        sizes = [0.2 if joint.unit == "rad" else -0.01 for joint in arm.description.independent]
        paths.append([])
        for t in np.arange(0, 1.5, 0.002):
            plant.drives[0] = start + sizes * (1 - np.cos(t * (4 + np.arange(n))))
            plant.advance(0.002)
            paths[-1].append(plant.q)
        plant.close()
    own, pybullets = np.array(paths)
    assert np.ptp(own, axis=0).max() > 0.2
    assert np.abs(own - pybullets).max() < tolerance


def test_pybullet_takes_over_in_mid_flight():
    ends = []
    for hands_over in (False, True):
        plant = Plant(load_arm("bench4"), np.array([0, 1.0, 0.3, 0]))
        plant.advance(0.1)
        if hands_over:
            plant.hand_to_bullet()
        plant.advance(0.1)
        ends.append(plant.q)
        plant.close()
    assert ends[0][1] > 1.2 and ends[1] == pytest.approx(ends[0], abs=1e-6)
