"""Logs with positions and targets but no efforts."""

import numpy as np
import pytest

from armbridge.config.load import load_arm
from benchmarks.planted_arms import Run, later
from tests.controllers.estimation.diagnosis.planted import ELBOW, URDF, compared, motion, named, robot

KP, KD = np.array([20.0, 40.0, 20.0, 5.0]), np.array([1.0, 2.0, 0.6, 0.1])


def servo_run(real):
    """At 200 Hz each target holds for 5 ms."""
    target = motion()[0]
    held = target[np.arange(len(target)) // 5 * 5]
    return Run(real.names, {"position": real.follow(held, 0 * target, KP, KD)[0], "target": target})


def with_loops():
    loops = zip(robot().names, KP, KD, strict=True)
    return load_arm(URDF).changed(
        joints={name: {"servo_stiffness": kp, "servo_damping": kd} for name, kp, kd in loops}
    )


def test_a_healthy_servo_is_predicted_far_closer_than_it_follows(tmp_path):
    run = servo_run(robot())
    comparison = compared(run, tmp_path, with_loops())
    assert comparison.findings == () and comparison.sources == ("target",) * 4
    assert np.isnan(comparison.torque_rms).all()
    following = np.std(run.signals["position"] - run.signals["target"], axis=0)
    assert (comparison.position_rms < following / 10).all()


def test_a_payload_shows_in_the_sag(tmp_path):
    real = robot()
    real.add_mass(3, 0.15, np.array([0.0, 0.0, 0.06]))
    comparison = compared(servo_run(real), tmp_path, with_loops(), bits=12)
    assert named(comparison) == [("payload", None)]
    assert comparison.findings[0].value == pytest.approx(0.15, rel=0.05)


def test_unknown_loops_are_fitted_and_said_to_be(tmp_path):
    comparison = compared(servo_run(robot()), tmp_path)
    assert comparison.findings == () and not comparison.judged
    assert comparison.position_rms.max() < 0.004
    assert "servo_stiffness" in " ".join(comparison.notes)


def test_dead_time_and_a_reversal_show_against_the_target_alone(tmp_path):
    target = motion()[0]
    position = later(target, 0.06)
    position[:, ELBOW] *= -1
    comparison = compared(Run(robot().names, {"position": position, "target": target}), tmp_path)
    assert named(comparison) == [("sign", "elbow"), ("delay", None)]
    assert comparison.findings[1].value == pytest.approx(0.06, abs=0.004)
