"""A slice of `benchmarks.real_servos`: short runs of one real SO-101, and a real LeRobot dataset."""

import runpy
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from armbridge.config.load import load_arm
from armbridge.logs.read import read_log
from armbridge.workflows.compare.compare import compare
from benchmarks.real_servos import (
    MISLEADING,
    Checks,
    by_emulator,
    by_mujoco,
    by_predict,
    command,
    planted,
    rebot,
)
from tests.shared_files import shared

SHORT_RUNS = ["wave_motion", "hover_positions", "square_pattern", "slow_precision"]


def run_named(name):
    return shared(f"logs/so101_sage/{name}.csv")


@pytest.fixture(scope="module")
def so101(tmp_path_factory):
    folder, urdf = tmp_path_factory.mktemp("so101"), shared("urdf/so101/so101_new_calib.urdf")
    baseline = SimpleNamespace(**runpy.run_path(str(shared("logs/servo_baseline.py"))))
    command("init", urdf, "--driver", "feetech", "--motor", "STS3215-12V", "--out", folder / "init.toml")
    result = command(
        "identify", *map(run_named, baseline.TRAINING), "--arm", folder / "init.toml", "--out", folder
    )
    arms = {name: load_arm(folder / file) for name, file in (("first", "init.toml"), ("fitted", "arm.toml"))}
    return SimpleNamespace(**arms, folder=folder, baseline=baseline, result=result)


def test_the_real_so101_is_fitted_predicted_emulated_exported_and_diagnosed(so101):
    baseline, fitted = so101.baseline, so101.fitted
    # The recorder set P = 16, and a ramp of 254 times 100 counts/s^2.
    assert {joint.servo_p for joint in fitted.joints} == {16}
    assert fitted.joints[0].servo_acceleration == pytest.approx(254 * 100 * 2 * np.pi / 4096, rel=0.1)
    assert len({joint.servo_stiffness for joint in fitted.joints}) == 1
    assert so101.result["held_out"]["after"] < so101.result["held_out"]["position_equals_target"] / 4

    runs = [baseline.read(run_named(name)) for name in SHORT_RUNS]
    lag = baseline.fitted_lag([baseline.read(run_named(name)) for name in baseline.TRAINING])
    assert baseline.score(partial(by_predict, fitted), runs) < baseline.score(lag, runs) / 3
    command("export", so101.folder / "arm.toml", xml := so101.folder / "so101.xml")
    opening = [tuple(each[:600] for each in runs[1])]
    for follow in partial(by_emulator, fitted), partial(by_mujoco, xml):
        assert baseline.score(follow, opening) < baseline.score(lag, opening) / 2

    for name in SHORT_RUNS:
        for arm in so101.first, fitted:
            assert not [x for x in compare(read_log(run_named(name), arm)).findings if x.cause in MISLEADING]
    heavier = fitted.changed(payload={"mass": fitted.file.payload.mass + 0.2})
    finding = compare(read_log(run_named("hover_positions"), heavier)).findings[0]
    assert (finding.cause, finding.value) == ("payload", pytest.approx(-0.2, abs=0.08))


@pytest.mark.parametrize(("cause", "change"), [("sign", {"sign": -1.0}), ("zero", {"shift": 0.3})])
@pytest.mark.parametrize("joint", [1, 4])
def test_a_reversed_or_shifted_position_in_a_real_run_is_the_first_finding(tmp_path, joint, cause, change):
    urdf = shared("urdf/so101/so101_new_calib.urdf")
    command("init", urdf, "--driver", "feetech", "--out", tmp_path / "arm.toml")
    log = read_log(run_named("wave_motion"), tmp_path / "arm.toml")
    finding = compare(planted(log, joint, **change)).findings[0]
    assert (finding.cause, finding.joint) == (cause, log.arm.joint_names[joint])
    assert finding.value == pytest.approx(change.get("shift", -1.0), abs=0.04)


def test_a_real_joint_on_its_stop_is_not_said_to_behave_as_predicted():
    comparison = compare(
        read_log(run_named("single_joint_wrist_roll"), shared("urdf/so101/so101_new_calib.urdf"))
    )
    assert "behaves as" not in comparison.verdict
    finding = comparison.findings[0]
    assert (finding.cause, finding.joint, finding.value) == (
        "stop",
        "wrist_roll",
        pytest.approx(-1.034, abs=0.015),
    )


def test_a_real_lerobot_dataset_goes_through_compare_replay_and_identify(tmp_path):
    rebot(shared("logs/rebot_b601_lerobot"), tmp_path, check := Checks())
    assert check.short == 0
    servo = load_arm(tmp_path / "rebot/arm.toml").joints[1]
    assert servo.servo_damping / servo.servo_stiffness == pytest.approx(0.25, abs=0.02)
