"""Each cause is named, with its size, from a log that Pinocchio made."""

import numpy as np
import pytest

from armbridge.config.load import load_arm
from benchmarks.planted_arms import STEP, Run, later
from benchmarks.planted_faults import ARMS, trial
from tests.arms import pendulum, saved
from tests.controllers.estimation.diagnosis.planted import (
    BASE,
    ELBOW,
    SHOULDER,
    URDF,
    compared,
    motion,
    named,
    robot,
    run_of,
)
from tests.shared_files import shared


def assert_mended(comparison, run, folder):
    """The edits that are offered leave nothing to find in the same log."""
    arm = load_arm(URDF)
    for mend in comparison.mends:
        arm = arm.changed(**mend.edit)
    assert named(compared(run, folder, arm)) == []


@pytest.mark.parametrize(
    "sampling", [{"rate": 100, "bits": 12, "noise": 0.05}, {"rate": 1000, "bits": 40, "noise": 0}]
)
def test_a_healthy_run_has_no_finding(tmp_path, sampling):
    comparison = compared(run_of(), tmp_path, **sampling)
    assert (comparison.findings, comparison.unexplained) == ((), ())
    assert "cannot show a wrong zero of base" in " ".join(comparison.blind_spots)


def test_a_reversed_joint_with_a_quarter_turn_of_zero_gives_both(tmp_path):
    run = run_of()
    run.signals["position"][:, ELBOW] = np.pi / 2 - run.signals["position"][:, ELBOW]
    run.signals["effort"][:, ELBOW] *= -1
    comparison = compared(run, tmp_path)
    assert named(comparison) == [("sign", "elbow"), ("zero", "elbow")]
    assert comparison.findings[1].value == pytest.approx(np.pi / 2, abs=0.005)
    assert_mended(comparison, run, tmp_path)


def test_a_reversed_encoder_alone_is_told_from_a_reversed_joint(tmp_path):
    run = run_of()
    run.signals["position"][:, SHOULDER] *= -1
    (finding,) = compared(run, tmp_path).findings
    assert (finding.cause, finding.joint, finding.details) == ("sign", "shoulder", {"reversed": "position"})


@pytest.mark.parametrize(
    ("logged", "negated", "joint"),
    [
        (["effort"], ["effort"], None),
        (["command"], ["command"], None),
        (["effort", "command"], ["effort"], None),
        (["effort", "command"], ["command"], None),
        (["effort", "command"], ["effort", "command"], None),
        (["effort"], ["effort"], "elbow"),
    ],
)
def test_reversed_torques_are_one_finding_with_a_mend_that_works(tmp_path, logged, negated, joint):
    run = run_of()
    torque, flip = run.signals.pop("effort"), [-1 if joint in (None, name) else 1 for name in run.names]
    run = run.changed(**{signal: torque * (flip if signal in negated else 1) for signal in logged})
    comparison = compared(run, tmp_path)
    assert named(comparison) == [("sign", joint)]
    assert comparison.findings[0].details["negated"] == negated
    assert_mended(comparison, run, tmp_path)


def test_a_wrong_zero_is_the_logged_less_the_true_angle(tmp_path):
    run = run_of()
    run.signals["position"][:, SHOULDER] += 0.08
    comparison = compared(run, tmp_path)
    assert named(comparison) == [("zero", "shoulder")]
    assert comparison.findings[0].value == pytest.approx(0.08, abs=0.003)
    assert_mended(comparison, run, tmp_path)


def test_a_weak_motor_is_found_as_torque_scale(tmp_path):
    run = run_of()
    run.signals["effort"][:, ELBOW] *= 1.4
    comparison = compared(run, tmp_path)
    assert named(comparison) == [("torque_scale", "elbow")]
    assert comparison.findings[0].value == pytest.approx(1 / 1.4, rel=0.01)
    assert_mended(comparison, run, tmp_path)


def test_a_scale_on_every_motor_is_said_to_look_like_mass(tmp_path):
    run = run_of()
    run.signals["effort"][:] *= 1.4
    (finding,) = compared(run, tmp_path).findings
    assert (finding.cause, finding.joint) == ("torque_scale", None)
    assert "cannot be told apart" in finding.message and "known payload" in finding.message


def test_one_joint_alone_cannot_tell_scale_from_mass(tmp_path):
    t = np.arange(0, 6, STEP)[:, None]
    torque = 0.091 * -4 * np.sin(2 * t) - 9.81 * 0.3 * np.cos(np.sin(2 * t))
    run = Run(["hinge"], {"position": np.sin(2 * t), "effort": 1.4 * torque})
    (finding,) = compared(run, tmp_path, saved(tmp_path, pendulum())).findings
    assert (finding.cause, finding.value) == ("torque_scale", pytest.approx(1 / 1.4, rel=0.01))
    assert "a payload" in finding.rivals and "known payload" in finding.message


def test_payload_and_sticking_friction_are_found_together_in_closed_loop(tmp_path):
    real, (target, speed, _) = robot(), motion()
    real.add_mass(3, 0.2, np.array([0.01, 0.0, 0.09]))
    real.coulomb[:], real.viscous[:] = [0.1, 0.18, 0.12, 0.04], 0.03
    forward = run_of().signals["effort"]
    kp, kd = real.gains(target[0], forward + real.coulomb)
    q, torque = real.follow(target, forward + kd * speed, kp, kd)
    run = Run(real.names, {"position": q, "effort": torque})
    comparison = compared(run, tmp_path, rate=500)
    values = {(finding.cause, finding.joint): finding.value for finding in comparison.findings}
    frictions = {("friction", name): value for name, value in zip(real.names, real.coulomb, strict=True)}
    assert values == pytest.approx({("payload", None): 0.2} | frictions, rel=0.05)
    assert comparison.findings[0].cause == "payload"
    assert_mended(comparison, run, tmp_path)


def test_friction_that_is_only_viscous_has_that_unit(tmp_path):
    run = run_of()
    run.signals["effort"][:, ELBOW] += 0.1 * motion()[1][:, ELBOW]
    (finding,) = compared(run, tmp_path).findings
    assert (finding.cause, finding.joint, finding.unit) == ("friction", "elbow", "N m s/rad")
    assert finding.value == pytest.approx(0.1, rel=0.03)


def test_no_arm_has_less_friction_than_a_model_that_has_none(tmp_path):
    run, speed = run_of(), motion()[1][:, ELBOW]
    run.signals["effort"][:, ELBOW] += (0.2 - 0.04 * abs(speed)) * np.sign(speed)
    (finding,) = compared(run, tmp_path).findings
    assert (finding.cause, finding.details["viscous"]) == ("friction", 0) and "less" not in finding.message
    assert finding.value == pytest.approx(0.2 - 0.04 * abs(speed).mean(), rel=0.1)


def test_a_joint_that_is_pushed_along_is_unexplained(tmp_path):
    run = run_of()
    run.signals["effort"][:, ELBOW] -= 0.2 * motion()[1][:, ELBOW]
    comparison = compared(run, tmp_path)
    assert comparison.findings == () and comparison.unexplained == ("elbow",)


def test_a_heavier_forearm_is_flagged_and_is_no_payload(tmp_path):
    real = robot()
    forearm = real.model.inertias[ELBOW + 1]
    forearm.mass, forearm.lever = 1.15 * forearm.mass, forearm.lever + np.array([0, 0, 0.01])
    (finding,) = compared(run_of(real), tmp_path).findings
    link = load_arm(URDF).description.independent[ELBOW].child
    assert (finding.cause, finding.details["link"]) == ("link_mass", link)
    assert finding.value == pytest.approx(0.15 * 0.356, rel=0.1)


@pytest.mark.parametrize(("seconds", "late"), [(0.03, "effort"), (-0.03, "motion")])
def test_a_delay_either_way_is_positive_and_says_what_is_late(tmp_path, seconds, late):
    run = run_of()
    (finding,) = compared(
        run.changed(effort=later(run.signals["effort"], seconds)), tmp_path, rate=100
    ).findings
    assert (finding.cause, finding.joint, finding.details["late"]) == ("delay", None, late)
    assert finding.value == pytest.approx(0.03, abs=0.002)


def test_a_tick_of_latency_is_no_finding(tmp_path):
    run = run_of()
    assert named(compared(run.changed(effort=later(run.signals["effort"], 0.01)), tmp_path, rate=100)) == []


@pytest.mark.parametrize("with_effort", [True, False])
def test_motion_behind_its_command_is_mended_by_the_arms_delay(tmp_path, with_effort):
    run = run_of()
    # A command holds until the next row, so on average it acts half a period later than it is sent.
    run = run.changed(command=later(run.signals["effort"], -0.04 - 0.002))
    if not with_effort:
        del run.signals["effort"]
    comparison = compared(run, tmp_path, rate=250)
    assert named(comparison) == [("delay", None)]
    assert comparison.mends[0].edit["delay"] == pytest.approx(0.04, abs=0.002)
    mended = compared(run, tmp_path, load_arm(URDF).changed(**comparison.mends[0].edit), rate=250)
    assert mended.findings == ()
    assert mended.position_rms.max() < comparison.position_rms.max() / 3


@pytest.mark.parametrize("logs_what_it_gave", [True, False])
def test_a_saturating_motor_is_found_with_its_level(tmp_path, logs_what_it_gave):
    real, (target, speed, _), forward = robot(), motion(), run_of().signals["effort"]
    kp, kd = real.gains(target[0], forward)
    limit = np.array([np.quantile(np.abs(forward[:, BASE]), 0.8), *[np.inf] * 3])
    q, given = real.follow(target, forward + kd * speed, kp, kd, limit)
    asked = given.copy()
    wanted = forward + kp * (target - q) + kd * (speed - np.gradient(q, STEP, axis=0))
    asked[:, BASE] = np.where(np.abs(given) >= limit - 1e-12, wanted, given)[:, BASE]
    torques = {"effort": given, "command": asked} if logs_what_it_gave else {"effort": asked}
    comparison = compared(Run(real.names, {"position": q, **torques}), tmp_path, bits=16)
    assert named(comparison) == [("saturation", "base")]
    assert comparison.findings[0].value == pytest.approx(limit[BASE], rel=0.05)


def test_play_between_encoder_and_link_is_found_as_backlash(tmp_path):
    run = run_of()
    encoder = run.signals["position"][:, BASE]
    reading = encoder[0]
    for row, link in enumerate(encoder.tolist()):
        encoder[row] = reading = min(max(reading, link - 0.01), link + 0.01)
    comparison = compared(run, tmp_path)
    assert named(comparison) == [("backlash", "base")]
    assert comparison.findings[0].value == pytest.approx(0.02, rel=0.35)


def test_pressing_on_a_stop_is_reported_and_left_out_of_the_scores(tmp_path):
    q, qd, qdd = (each.copy() for each in motion())
    held = slice(int(0.85 * len(q)), None)
    q[held, ELBOW], qd[held, ELBOW], qdd[held, ELBOW] = q[held.start, ELBOW], 0.0, 0.0
    effort = robot().torques(q, qd, qdd)
    effort[held, ELBOW] += 2.0
    comparison = compared(Run(robot().names, {"position": q, "effort": effort}), tmp_path)
    assert named(comparison) == [("stop", "elbow")]
    assert comparison.findings[0].details["seconds"] == pytest.approx(1.2, abs=0.25)
    assert comparison.torque_rms[ELBOW] < 0.05
    assert "pressed on a stop" in " ".join(comparison.notes)


def test_a_still_log_says_what_it_cannot_show(tmp_path):
    q = np.tile([0.0, 0.5, 0.7, -0.4], (3000, 1))
    effort = np.tile(robot().torques(q[:1], 0 * q[:1], 0 * q[:1]), (3000, 1))
    comparison = compared(Run(robot().names, {"position": q, "effort": effort}), tmp_path)
    assert comparison.findings == () and not comparison.judged
    assert "never moves" in comparison.blind_spots[0]


def test_a_force_that_fits_no_cause_is_said_to_be_unexplained(tmp_path):
    run = run_of()
    run.signals["effort"][:, BASE] += 0.3 * np.sin(0.0047 * np.arange(len(motion()[0])))
    comparison = compared(run, tmp_path)
    assert "base" in comparison.unexplained and "No known cause" in comparison.verdict


@pytest.mark.parametrize(
    ("arm", "cause"), [("ur5", "payload"), ("so101", "sign"), ("panda", "zero"), ("xarm6", None)]
)
def test_a_seeded_fault_in_a_real_urdf_is_named_first(tmp_path, arm, cause):
    shared(f"urdf/{ARMS[arm][0]}")
    result = trial(arm, cause, 7, tmp_path)
    assert result.right, result
