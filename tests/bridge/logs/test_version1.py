"""Files that the first release wrote. They are never made again: each later release must open them."""

import shutil
from pathlib import Path

import numpy as np

from armbridge.config.load import load_arm
from armbridge.logs.read import read_log
from tests.commands import cli

FOLDER = Path(__file__).with_name("version1")


def test_the_log_opens_on_its_own_with_the_values_that_it_had(tmp_path):
    log = read_log(shutil.copy(FOLDER / "pair.mcap", tmp_path))
    recording = log.recording
    assert (log.arm.joint_names, log.arm.file.payload.mass) == (("lift", "swing"), 0.1)
    assert (len(recording.t), recording.breaks, recording.powered.sum()) == (170, (40,), 60)
    assert [event.kind for event in log.events] == ["backend", "run", "stop"] * 2
    assert recording.q[20].tolist() == [0.11240129217038884, 0.10821828392410561]
    assert recording.effort[20].tolist() == [16.049588174743583, -1.0687894984733879]
    assert recording.command[20].tolist() == [15.95735867742304, -1.0938696465600113]
    assert recording.target[20].tolist() == [0.11235684298462506, 0.10783379761683518]


def test_the_log_replays_and_exports(tmp_path):
    assert cli("replay", FOLDER / "pair.mcap", "--no-view", "--json").json["samples"] == 170
    assert cli("export", FOLDER / "pair.mcap", tmp_path / "pair.csv", "--json").json["rows"] == 170


def test_the_arm_file_means_what_it_did(tmp_path):
    arm = load_arm(FOLDER / "pair.toml")
    np.testing.assert_allclose(arm.model.gravity_torques(arm.home), 9.81 * np.array([1.6, -0.105]))
    np.testing.assert_allclose(arm.gears @ arm.pose("tilted") + arm.zeros, [0.12, 0.25 - np.radians(20)])
    assert (arm.rate, arm.limits.effort.tolist()) == (100, [60, 6])

    (path := tmp_path / "other.csv").write_text("time,pos1,pos2\n0,0.1,0\n20,0.2,90\n")
    recording = read_log(path, arm).recording
    np.testing.assert_allclose([recording.t[1], *recording.q[1]], [0.02, 0.2, np.pi / 2])
