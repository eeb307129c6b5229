"""Recordings of real arms get the verdicts that their publishers' own figures support."""

from dataclasses import replace

import numpy as np
import pytest
import tomlkit

from armbridge.config.load import load_arm
from armbridge.logs.read import read_log
from armbridge.workflows.compare.compare import compare
from armbridge.workflows.identify.identify import identify
from armbridge_controllers.estimation.filtering import derivatives, low_pass
from benchmarks import recordings
from tests.commands import cli
from tests.shared_files import shared


def test_the_tx40_shows_the_viscous_friction_that_its_authors_published():
    gears = {f"joint_{n}": {"gear": gear} for n, gear in enumerate([32, 32, 45, 48, 45, 32], start=1)}
    arm = load_arm(shared("logs/staubli_tx40/tx40_mdh_modified.urdf")).changed(joints=gears)
    arm = arm.changed(joints={"joint_4": {"sign": -1}, "joint_6": {"coupling": {"joint_5": 32}}})
    columns = ["period=0.0002", "position=Joint_{n}", "effort=Joint_{n}", "effort_file=curr_data.csv"]
    mapping = [*columns, "motor_side=true", "joint_2.offset=-1.5708", "joint_3.offset=1.5708"]
    findings = compare(read_log(shared("logs/staubli_tx40/pos_read_data.csv"), arm, mapping=mapping)).findings
    assert [finding.cause for finding in findings[:6]] == ["friction"] * 6
    viscous = {finding.joint: finding.details["viscous"] for finding in findings[:6]}
    assert [viscous[f"joint_{n}"] for n in range(1, 5)] == pytest.approx([8.11, 5.60, 1.98, 1.11], rel=0.15)


def test_the_widowx_bag_compares_and_its_one_moving_joint_has_friction():
    folder = shared("logs/widowx_wx200_rosbag")
    units = "--map", "effort_unit=mA", "--map", "torque_constant=1.8"
    result = cli(
        "compare", folder / "waist_diagnostics.bag", "--arm", folder / "wx200.urdf", *units, "--json"
    )
    assert result.status == 0
    assert [each["joint"] for each in result.json["findings"] if each["cause"] == "friction"] == ["waist"]
    assert "shoulder" in result.json["unexplained"]


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """By a word of the arm's name: its first recording with its URDF, and with the arm fitted to that."""
    found, folder = {}, tmp_path_factory.mktemp("real")
    for word, case in zip(("tx40", "pendulum", "kinova"), recordings.cases(shared("logs")), strict=True):
        (given := folder / f"{word}.toml").write_text(tomlkit.dumps(case.arm), encoding="utf-8")
        log = read_log(case.logs[-1], load_arm(given))
        found[word] = {"urdf": log, "fitted": replace(log, arm=identify([log]).fitted)}
    return found


def changed(log, **signals):
    return replace(log, recording=replace(log.recording, **signals))


def scaled(log, joints):
    return changed(
        log, effort=log.recording.effort * np.where(np.isin(range(log.arm.model.n), joints), 1.8, 1)
    )


@pytest.mark.parametrize("arm", ["tx40", "pendulum", "kinova"])
def test_compare_finds_nothing_in_the_log_that_identify_fitted(real, arm):
    assert compare(real[arm]["fitted"]).findings == ()


def test_a_residual_as_large_as_the_effort_is_not_called_as_predicted(real):
    comparison = compare(real["pendulum"]["fitted"])
    assert comparison.torque_rms[0] > comparison.effort_rms[0]
    assert "the model misses the torque of Joint1" in comparison.verdict


@pytest.mark.parametrize(
    ("arm", "model", "j"),
    [
        *[("tx40", "fitted", 1), ("tx40", "fitted", 2), ("tx40", "urdf", 1)],
        *[("pendulum", "fitted", 0), ("pendulum", "fitted", 1), ("pendulum", "urdf", 0)],
        *[("kinova", "fitted", 1), ("kinova", "fitted", 4), ("kinova", "urdf", 1), ("kinova", "urdf", 3)],
    ],
)
def test_a_zero_shifted_by_a_third_of_a_radian_is_named_first(real, arm, model, j):
    log = real[arm][model]
    first = compare(changed(log, q=log.recording.q + 0.3 * np.eye(log.arm.model.n)[j])).findings[0]
    assert (first.cause, first.joint) == ("zero", log.arm.joint_names[j])
    # Against the URDF, the shift adds to whatever zero the real arm seems to have.
    assert first.value == pytest.approx(0.3, abs=0.04 if model == "fitted" else 0.15)


@pytest.mark.parametrize(
    ("arm", "model", "joints"),
    [("tx40", "fitted", [1, 2]), ("tx40", "urdf", [0, 1]), ("kinova", "urdf", [1, 3])],
)
def test_two_scaled_motors_are_the_same_to_compare_and_identify(real, arm, model, joints):
    log = scaled(real[arm][model], joints)
    scales = {each.joint: each.value for each in compare(log).findings if each.cause == "torque_scale"}
    assert scales == pytest.approx({log.arm.joint_names[j]: 1 / 1.8 for j in joints}, rel=0.1)
    fitted = identify([log]).fitted
    assert fitted.model.drives.torque_scale == pytest.approx(
        [scales.get(name, 1) for name in log.arm.joint_names], rel=0.01
    )
    assert compare(replace(log, arm=fitted)).findings == ()


def test_a_scale_is_not_claimed_for_joints_that_cannot_show_it(real):
    log = scaled(real["tx40"]["urdf"], [1, 2])
    comparison = compare(log)
    ((finding, mend),) = (
        x for x in zip(comparison.findings, comparison.mends, strict=True) if x[0].cause == "torque_scale"
    )
    assert finding.details["joints"] == ["joint_2", "joint_3"] and "Every joint" not in finding.message
    assert finding.rivals and not mend.edit
    assert any("joint_2 and joint_3" in each and "torque scale" in each for each in identify([log]).warnings)


@pytest.mark.parametrize("arm", ["tx40", "pendulum", "kinova"])
def test_a_real_effort_that_has_lost_its_sign_is_left_out(real, arm):
    log = real[arm]["urdf"]
    assert not any("unsigned" in note for note in compare(log).notes)
    comparison = compare(changed(log, effort=np.abs(log.recording.effort)))
    assert comparison.findings == () and any("unsigned" in note for note in comparison.notes)


def test_a_pick_up_and_a_bump_stand_out_from_a_real_arms_own_misfit(real):
    log = real["tx40"]["fitted"]
    model, t, q = log.arm.model, log.recording.t - log.recording.t[0], log.recording.q
    states = q, *derivatives(low_pass(q, 5000, 20), 5000)
    load = log.arm.changed(payload={"mass": 3.0}).model.inverse_dynamics(*states) - model.inverse_dynamics(
        *states
    )
    push = np.array([60, 0, 80]) @ model.jacobian(q)[:, :3]
    effort = log.recording.effort + load * (t > 4)[:, None] - push * ((t > 2) & (t < 2.25))[:, None]
    change, bump = compare(changed(log, effort=effort)).findings[:2]
    assert (change.cause, bump.cause) == ("payload_change", "bump")
    assert (change.details["start"], bump.details["start"]) == pytest.approx((4, 2), abs=0.1)
    assert change.value == pytest.approx(3, rel=0.1) and bump.value == pytest.approx(100, rel=0.2)
