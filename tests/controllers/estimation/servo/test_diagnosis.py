"""Logs with positions and targets but no efforts."""

import numpy as np
import pytest

from armbridge.config.load import load_arm
from benchmarks.planted_arms import STEP, Run, later
from tests.controllers.estimation.diagnosis.planted import (
    ELBOW,
    SHOULDER,
    URDF,
    WRIST,
    compared,
    motion,
    named,
    robot,
)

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


def changed(run, **signals):
    return run.changed(**{name: change(run.signals[name].copy()) for name, change in signals.items()})


def test_a_position_shifted_from_its_target_is_a_zero_that_no_import_offset_mends(tmp_path):
    comparison = compared(
        changed(servo_run(robot()), position=lambda q: q + 0.3 * np.eye(4)[ELBOW]), tmp_path, with_loops()
    )
    assert named(comparison) == [("zero", "elbow")]
    assert comparison.findings[0].value == pytest.approx(0.3, abs=0.005)
    assert comparison.mends[0].edit == {}


def test_a_zero_that_is_wrong_in_target_and_position_alike_shows_in_the_sag(tmp_path):
    def shifted(q):
        return q + 0.5 * np.eye(4)[SHOULDER]

    comparison = compared(
        changed(servo_run(robot()), position=shifted, target=shifted), tmp_path, with_loops()
    )
    assert named(comparison) == [("zero", "shoulder")]
    assert comparison.findings[0].value == pytest.approx(0.5, abs=0.03)


def test_an_arm_on_a_wall_is_put_down_to_its_mounting_and_the_edit_mends_it(tmp_path):
    real = robot()
    real.model.gravity.linear = np.array([9.81, 0.0, 0.0])
    comparison = compared(run := servo_run(real), tmp_path, with_loops())
    assert named(comparison) == [("mounting", None)]
    assert comparison.findings[0].value == pytest.approx(np.pi / 2, abs=0.03)
    assert compared(run, tmp_path, with_loops().changed(**comparison.mends[0].edit)).findings == ()


def test_a_pick_up_has_its_time_and_its_mass(tmp_path):
    loaded = robot()
    loaded.add_mass(3, 0.2, np.array([0.0, 0.0, 0.06]))
    before, after = (servo_run(each).signals["position"] for each in (robot(), loaded))
    share = np.clip((np.arange(len(before)) * STEP - 5) / 0.1, 0, 1)[:, None]
    run = servo_run(robot()).changed(position=before + share * (after - before))
    (finding,) = compared(run, tmp_path, with_loops()).findings
    assert finding.cause == "payload_change"
    assert finding.value == pytest.approx(0.2, rel=0.1)
    assert finding.details["start"] == pytest.approx(5.0, abs=0.2)


def test_a_bump_has_its_time_and_its_torque(tmp_path):
    target = motion()[0]
    push = np.zeros_like(target)
    push[4000:4250, ELBOW] = 2.0
    position = robot().follow(target[np.arange(len(target)) // 5 * 5], push, KP, KD)[0]
    (finding,) = compared(servo_run(robot()).changed(position=position), tmp_path, with_loops()).findings
    assert (finding.cause, finding.joint) == ("bump", "elbow")
    assert finding.details["start"] == pytest.approx(4.0, abs=0.1)
    assert finding.value == pytest.approx(2.0, rel=0.4)


def test_a_joint_held_from_its_target_is_a_stop_with_its_time(tmp_path):
    run = servo_run(robot())
    position = run.signals["position"].copy()
    wall = position[:, WRIST].max() - 0.4
    held = np.flatnonzero(position[:, WRIST] > wall) * STEP
    position[:, WRIST] = position[:, WRIST].clip(max=wall)
    finding = compared(run.changed(position=position), tmp_path, with_loops()).findings[0]
    assert (finding.cause, finding.joint) == ("stop", "wrist")
    assert finding.value == pytest.approx(wall, abs=0.005)
    assert np.abs(held - finding.details["start"]).min() < 0.05


def test_a_servo_half_a_period_behind_a_quick_swing_is_not_reversed(tmp_path):
    target = np.outer(0.1 * np.sin(2 * np.pi * 4 * np.arange(4000) * STEP), np.ones(4))
    run = Run(robot().names, {"position": 0.5 * later(target, 0.12), "target": target})
    assert "sign" not in [cause for cause, _ in named(compared(run, tmp_path))]
