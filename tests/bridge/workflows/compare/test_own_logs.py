"""Runs through the bridge, compared afterwards and live."""

import numpy as np
import pytest

from armbridge import Fault
from armbridge.bridge import Bridge, arm_of, attach
from armbridge.config.load import load_arm
from armbridge.logs.read import read_log, read_pieces
from armbridge.logs.ticks import Phase, Ticks
from armbridge.runtime.controllers import make_controller
from armbridge.view.live import LiveComparison
from armbridge.workflows.compare.compare import compare
from armbridge.workflows.compare.report import report
from armbridge.workflows.identify.identify import identify
from tests.arms import Returns, joint, link, pendulum, robot, saved
from tests.commands import cli
from tests.controllers.estimation.diagnosis.planted import URDF, named


def swept(arm, backend, controller, log):
    live = LiveComparison(arm)
    with Bridge(arm, backend, clock="stepped", log=log) as bridge:
        attach(bridge, live)
        bridge.run(make_controller(controller, arm), 4.0, motion="sweep")
    return live


@pytest.mark.parametrize(
    ("driver", "controller"), [("damiao", "impedance"), ("feetech", "position"), ("native", "pid")]
)
def test_an_emulated_arm_that_matches_its_model_has_no_finding(tmp_path, driver, controller):
    assert cli("init", URDF, "--driver", driver, "--calibrated", "--out", tmp_path / "arm.toml").status == 0
    live = swept(
        load_arm(tmp_path / "arm.toml").changed(rate=100), "emulated", controller, tmp_path / "run.mcap"
    )
    comparison = compare(read_log(tmp_path / "run.mcap"))
    assert named(comparison) == [] and comparison.judged
    assert comparison.position_rms.max() < 0.003 and live.summary().position_rms.max() < 0.006


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """The emulated bench4, which has friction, with 0.2 kg more than its model."""
    log = tmp_path_factory.mktemp("loaded") / "run.mcap"
    arm = load_arm("bench4").changed(rate=250, emulator={"payload": {"mass": 0.5}})
    live = swept(arm, "emulated", "computed-torque", log)
    return log, live, compare(read_log(log), traces=True)


def test_the_emulated_arms_payload_and_friction_are_named(loaded):
    values = {(each.cause, each.joint): each.value for each in loaded[2].findings}
    frictions = {"base": 0.10, "shoulder": 0.18, "elbow": 0.12, "wrist": 0.04}
    expected = {("payload", None): 0.2} | {("friction", name): value for name, value in frictions.items()}
    assert values == pytest.approx(expected, rel=0.05)


def test_the_live_comparison_agrees_with_the_one_from_the_log(loaded):
    _, live, comparison = loaded
    assert live.summary().torque_rms == pytest.approx(comparison.torque_rms, rel=0.15)
    assert live.summary().position_rms == pytest.approx(comparison.position_rms, rel=0.15)


def test_a_log_read_in_pieces_gives_the_same_result(loaded):
    log, _, whole = loaded
    pieces = compare(read_pieces(log, rows=500))
    assert set(named(pieces)) == set(named(whole)) and pieces.samples == whole.samples
    assert pieces.torque_rms == pytest.approx(whole.torque_rms, rel=0.1)


def test_the_report_of_our_own_log_shows_the_loop_and_the_bus(loaded):
    assert "Loop timing and bus health" in report(loaded[2])
    assert loaded[2].health.backends == ["emulated"] and loaded[2].health.missed_ticks == 0


def test_an_arm_with_no_mass_can_still_be_watched(tmp_path):
    live = LiveComparison(load_arm(saved(tmp_path, robot(link("a"), link("b"), joint("j", "a", "b")))))
    ticks = Ticks(np.zeros((200, Ticks.width(1))))
    ticks["t"][:], ticks["phase"][:] = np.arange(200) / 1000, Phase.RUN
    live.add_ticks(ticks)
    assert live.latest is None and np.isnan(live.summary().position_rms).all()


def test_the_simulator_is_predicted_exactly_from_its_commands(tmp_path):
    live = swept(load_arm("bench4"), "sim", "impedance", tmp_path / "run.mcap")
    comparison = compare(read_log(tmp_path / "run.mcap"))
    assert named(comparison) == []
    assert np.max([comparison.position_peak, live.summary().position_peak]) < 1e-6


def test_a_zero_that_has_been_mended_is_not_mended_again_from_the_old_log(tmp_path):
    log, mended = tmp_path / "run.mcap", tmp_path / "mended.toml"
    arm = load_arm("bench4").changed(rate=100, emulator={"joints": {"shoulder": {"zero": 0.08}}})
    swept(arm, "emulated", "computed-torque", log)
    assert cli("compare", log, "--arm", "bench4", "--out", mended).status == 0
    assert load_arm(mended).zeros[1] == pytest.approx(0.08, abs=0.015)
    again = compare(read_log(log, mended))
    (mend,) = (mend for each, mend in zip(again.findings, again.mends, strict=True) if each.cause == "zero")
    assert mend.edit == {}
    assert "Record again" in mend.advice


@pytest.mark.parametrize(("effort", "residual"), [(0.0, 0.0), (0.3, 0.0), (-0.5, 0.2)])
def test_friction_holds_a_joint_at_rest_within_its_range_whatever_speed_it_reports(
    tmp_path, effort, residual
):
    live = LiveComparison(load_arm(saved(tmp_path, pendulum(axis="0 0 1"), "[joints.hinge]\ncoulomb = 0.3")))
    ticks = Ticks(np.zeros((200, Ticks.width(1))))
    ticks["t"][:] = ticks["sent_at"][:] = np.arange(200) * 0.002
    ticks["phase"][:], ticks["qd"][:], ticks["effort"][:] = Phase.RUN, 0.02, effort
    live.add_ticks(ticks)
    assert live.summary().torque_rms == pytest.approx([residual], abs=1e-9)


def test_a_wrong_zero_that_is_not_the_first_finding_is_warned_of_by_identify(tmp_path):
    twin = {"payload": {"mass": 0.7}, "joints": {"elbow": {"zero": 0.12}}}
    swept(
        load_arm("bench4").changed(rate=100, emulator=twin),
        "emulated",
        "computed-torque",
        tmp_path / "a.mcap",
    )
    log = read_log(tmp_path / "a.mcap")
    assert compare(log).findings[0].cause == "payload"
    assert any("zero of elbow" in each for each in identify([log], only=["payload"]).warnings)


def test_a_run_that_tripped_is_not_said_to_have_no_fault(tmp_path):
    with pytest.raises(Fault), Bridge("bench4", log=tmp_path / "a.mcap") as bridge:
        bridge.run(make_controller("computed-torque", arm_of(bridge)), 3.0, motion="sweep")
        bridge.run(Returns(lambda state, target: None), 1.0)
    assert compare(read_log(tmp_path / "a.mcap")).verdict.startswith("The run was stopped by a fault")
