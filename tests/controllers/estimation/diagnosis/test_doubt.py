"""What the log cannot show is not claimed."""

from dataclasses import replace

import numpy as np
import pytest

from armbridge.bridge import Bridge
from armbridge.config.load import load_arm
from armbridge.logs.read import read_log
from armbridge.runtime.controllers import make_controller
from armbridge.workflows.compare.compare import compare
from armbridge.workflows.compare.mends import mends_of
from armbridge.workflows.compare.report import report
from armbridge.workflows.identify.identify import identify
from armbridge_controllers.estimation.diagnosis import wording
from armbridge_urdf.errors import InputError
from benchmarks.planted_arms import Robot, Run, waves
from tests.commands import cli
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
    saved,
)
from tests.shared_files import shared

AS_PREDICTED = "behaves as its model predicts"


def emulated(arm, twin, log, controller="impedance", motion="sweep"):
    arm = load_arm(arm).changed(rate=150, emulator=twin)
    with Bridge(arm, "emulated", clock="stepped", log=log) as bridge:
        bridge.run(make_controller(controller, arm), 6.0, motion=motion)
    return read_log(log)


def test_an_uncertainty_covers_an_error_that_varies_along_the_log(tmp_path):
    speed, values, deviations = motion()[1][:, ELBOW], [], []
    for phase in np.arange(6):
        run, drift = run_of(), 0.03 * np.sin(np.linspace(0, 4, len(speed)) + phase)
        run.signals["effort"][:, ELBOW] += (0.2 + drift) * np.sign(speed)
        (finding,) = compared(run, tmp_path, noise=0.003, rate=100).findings
        values.append(finding.value)
        deviations.append(finding.uncertainty)
    assert (np.abs(np.array(values) - 0.2) < 3 * np.array(deviations)).all() and max(deviations) < 0.04


@pytest.mark.parametrize("seed", range(4))
def test_no_value_is_impossible_however_wrong_the_efforts_are(tmp_path, seed):
    rng, run, arm = np.random.default_rng(seed), run_of(), load_arm(URDF)
    for body in range(4):
        real = robot()
        real.add_mass(body, 0.3, rng.uniform(-0.1, 0.1, 3))
        more = real.torques(*(each[::10] for each in motion())) - robot().torques(
            *(each[::10] for each in motion())
        )
        run.signals["effort"][:] += rng.uniform(-5, 1) * np.repeat(more, 10, axis=0)
    run.signals["effort"][:] -= rng.uniform(0, 0.03, 4) * motion()[2] + rng.uniform(0, 0.1, 4) * motion()[1]
    comparison = compared(run, tmp_path, rate=100)
    assert comparison.findings or comparison.unexplained
    hand = robot().model.inertias[4].mass
    for each in comparison.findings:
        if each.cause == "link_mass":
            assert each.value > -arm.description.links[each.details["link"]].inertial.mass
        elif each.cause == "payload":
            assert each.value >= -max(hand, arm.description.links[each.details["link"]].inertial.mass) - 1e-9
        elif each.cause in ("friction", "rotor_inertia", "torque_scale"):
            assert each.value >= 0


def test_links_that_are_all_a_little_off_are_not_blamed_on_a_zero_or_a_motor(tmp_path):
    urdf, rng = shared("urdf/ur5/ur5_robot.urdf"), np.random.default_rng(0)
    real = Robot(urdf, 6)
    for body in range(1, 7):
        inertia = real.model.inertias[body]
        inertia.mass, inertia.lever = (
            inertia.mass * rng.uniform(0.8, 1.2),
            inertia.lever + rng.normal(0, 0.015, 3),
        )
    states = waves(real, rng, 10.0)
    comparison = compared(
        Run(real.names, {"position": states[0], "effort": real.torques(*states)}), tmp_path, urdf
    )
    assert {each.cause for each in comparison.findings} <= {"link_mass", "payload"}
    assert any("several links" in each.message for each in comparison.findings)


def test_a_finding_with_a_rival_gets_no_edit():
    zero, arm = wording.zero_finding("elbow", 0.1, "rad", 1.0), load_arm("bench4")
    alone, rivalled = (
        mends_of([each], arm, own_log=True)[0]
        for each in (zero, wording.with_rivals(zero, {"a payload": "payload"}))
    )
    assert alone.edit and not rivalled.edit and "a payload" in rivalled.advice


@pytest.mark.parametrize("joint", ["joint2", "joint3", "joint4"])
def test_play_in_a_loaded_joint_is_not_written_into_its_zero(tmp_path, joint):
    urdf, arm = shared("urdf/i2rt_yam/yam.urdf"), tmp_path / "arm.toml"
    assert cli("init", urdf, "--driver", "damiao", "--calibrated", "--out", arm).status == 0
    comparison = compare(emulated(arm, {"joints": {joint: {"backlash": 0.03}}}, tmp_path / "run.mcap"))
    assert not any(mend.edit for mend in comparison.mends)
    assert all(
        each.cause == "backlash" or f"backlash at {joint}" in each.rivals for each in comparison.findings
    )


def test_a_motor_that_crosses_its_play_is_no_bump_and_gets_no_edit(tmp_path):
    run = run_of()
    run.signals["position"][:, SHOULDER] += 0.015 * np.tanh(run.signals["effort"][:, SHOULDER] / 0.1)
    comparison = compared(run, tmp_path, noise=0.003)
    (finding,) = comparison.findings
    assert finding.cause == "backlash" or "backlash at shoulder" in finding.rivals
    assert finding.joint == "shoulder" and comparison.mends[0].edit == {}


def test_two_weak_motors_are_the_same_to_compare_and_identify(tmp_path):
    weak = {name: {"torque_scale": 1 / 1.8} for name in ("shoulder", "elbow")}
    log = emulated("bench4", {"joints": weak}, tmp_path / "run.mcap", "computed-torque", "excite")
    scales = {each.joint: each.value for each in compare(log).findings if each.cause != "friction"}
    assert scales == pytest.approx(dict.fromkeys(weak, 1 / 1.8), rel=0.01)
    found = identify([log])
    assert found.fitted.model.drives.torque_scale == pytest.approx([1, 1 / 1.8, 1 / 1.8, 1], rel=0.01)
    assert "links" not in found.fit.parts and found.fit.after.pooled < found.fit.before.pooled / 10
    assert named(compare(replace(log, arm=found.fitted))) == []


def test_a_weak_supply_has_the_arms_weight_as_a_rival_in_both(tmp_path):
    run = run_of()
    run.signals["effort"][:] /= 0.68
    log = read_log(saved(run, tmp_path), URDF)
    comparison, found = compare(log), identify([log])
    assert comparison.findings[0].rivals == ("a heavier arm",) and comparison.mends[0].edit == {}
    assert any("torque scale of 0.68" in each for each in found.warnings)
    assert named(compare(replace(log, arm=found.fitted))) == []


def test_friction_that_grows_with_load_and_speed_is_mended_by_the_whole_law(tmp_path):
    run, speed = run_of(), motion()[1][:, SHOULDER]
    effort = run.signals["effort"][:, SHOULDER]
    effort += (0.1 + 0.15 * np.abs(effort) + 0.3 * np.sqrt(np.abs(speed))) * np.sign(speed)
    comparison = compared(run, tmp_path, noise=0.003)
    assert named(comparison) == [("friction", "shoulder")]
    keys = comparison.mends[0].edit["joints"]["shoulder"]
    assert [keys[key] for key in ("coulomb", "load_friction", "root_friction")] == pytest.approx(
        [0.1, 0.15, 0.3], abs=0.04
    )
    assert named(compared(run, tmp_path, load_arm(URDF).changed(**comparison.mends[0].edit))) == []


def test_a_payload_does_not_pass_for_friction_that_the_model_has_growing_with_load(tmp_path):
    real, arm = robot(), load_arm(URDF)
    real.add_mass(3, 0.3, np.array([0.0, 0.0, 0.08]))
    run = run_of(real)
    run.signals["effort"][:] += 0.15 * np.abs(run.signals["effort"]) * np.sign(motion()[1])
    comparison = compared(
        run, tmp_path, arm.changed(joints={name: {"load_friction": 0.15} for name in real.names})
    )
    assert named(comparison) == [("payload", None)]
    assert comparison.findings[0].value == pytest.approx(0.3, rel=0.02)


@pytest.mark.parametrize("joints", [slice(None), [BASE]])
@pytest.mark.parametrize("sign", [1, -1])
def test_an_effort_with_no_sign_is_said_to_be_so_and_left_out(tmp_path, joints, sign):
    run = run_of()
    run.signals["effort"][:] += 0.01 * np.random.default_rng(0).normal(size=(8000, 4))
    run.signals["effort"][:, joints] = sign * np.abs(run.signals["effort"][:, joints])
    comparison = compared(run, tmp_path, noise=0)
    assert comparison.findings == () and "unsigned" in comparison.notes[0]
    assert np.flatnonzero(np.isnan(comparison.torque_rms)).tolist() == np.arange(4)[joints].tolist()


def test_efforts_with_no_sign_are_not_fitted(tmp_path):
    run = run_of()
    with pytest.raises(InputError, match="unsigned"):
        identify(
            [read_log(saved(run.changed(effort=np.abs(run.signals["effort"])), tmp_path, noise=0), URDF)]
        )


def test_an_effort_that_an_offset_keeps_positive_still_has_its_sign(tmp_path):
    run = run_of()
    run.signals["effort"][:, BASE] -= 1.05 * run.signals["effort"][:, BASE].min()
    assert named(compared(run, tmp_path, noise=0.002)) == [("offset", "base")]


@pytest.mark.parametrize(
    ("scores", "words"),
    [
        ({"position_rms": 0.01, "position_peak": 0.08}, AS_PREDICTED),
        ({"position_rms": 0.044, "position_peak": 0.6}, "0.044 rad RMS and 0.6 rad at worst"),
        ({"position_rms": 0.01, "position_peak": 0.6}, "0.6 rad at worst"),
        ({"effort_rms": 1.0, "torque_rms": 4.0}, "4 N m RMS on an effort of 1 N m"),
        ({"effort_rms": 1.0, "torque_rms": 0.1}, AS_PREDICTED),
        ({"position_rms": np.nan, "position_peak": np.nan}, "very little"),
    ],
)
def test_an_arm_behaves_as_predicted_only_if_its_scores_are_small(tmp_path, scores, words):
    unscored = dict.fromkeys(("effort_rms", "torque_rms", "position_rms", "position_peak"), np.nan)
    comparison = replace(
        compared(run_of(), tmp_path, rate=50),
        **{key: np.full(4, x) for key, x in (unscored | scores).items()},
    )
    assert words in comparison.verdict
    assert (AS_PREDICTED in report(comparison)) == (words == AS_PREDICTED)
