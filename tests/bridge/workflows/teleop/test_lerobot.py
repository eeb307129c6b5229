"""Datasets that we write and our plug-in. LeRobot's own classes judge both, where LEROBOT_PYTHON has them."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest

from armbridge import load_arm, read_log
from armbridge.logs.demonstration import demonstrated
from tests.bridge.workflows.replay.test_motion import table
from tests.commands import cli

ROOT = Path(__file__).parents[4]
TASK = 'wave, then "grip"'


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A folder of two demonstrations by the picker, and their dataset."""
    folder, arm = tmp_path_factory.mktemp("lerobot"), load_arm("picker")
    for number in (1, 2):
        ends = [arm.home, [0.2 * number, *arm.home[1:4], 0.01]]
        options = (
            "--hand",
            table(folder, arm, [0, 0.5 * number], ends),
            "--log",
            folder / f"logs/{number}.mcap",
        )
        assert cli("teleop", "picker", "picker", "--backend", "sim", *options).status == 0
    result = cli("export", folder / "logs", folder / "dataset", "--lerobot", "--task", TASK, "--json")
    assert (result.status, result.json["episodes"]) == (0, 2), result.err
    return folder


def in_lerobot(script, *arguments, needs):
    """What the script prints last, as JSON."""
    if not (python := os.environ.get("LEROBOT_PYTHON")):
        pytest.skip("LEROBOT_PYTHON does not name a Python that has LeRobot")
    folders = "bridge", "controllers", "firmware_protocol", "urdf", "examples/lerobot_robot_armbridge"
    places = {"PYTHONPATH": os.pathsep.join(str(ROOT / each) for each in folders), "HF_HUB_OFFLINE": "1"}
    places["HF_HOME"] = str(Path(arguments[0]) / "cache")
    text = f"import json, sys\ntry:\n    import {needs}\nexcept ImportError:\n    sys.exit(77)\n{script}"
    done = subprocess.run(
        [python, "-c", text, *map(str, arguments)], env=os.environ | places, capture_output=True, text=True
    )
    if done.returncode == 77:
        pytest.skip(f"LEROBOT_PYTHON lacks one of {needs}")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_a_dataset_has_degrees_and_percent_and_reads_back_as_the_demonstration(exported):
    frames = pyarrow.parquet.read_table(exported / "dataset/data/chunk-000/file-000.parquet").to_pydict()
    limits = load_arm("picker").limits
    opening = 100 * (0.01 - limits.lower[4]) / (limits.upper[4] - limits.lower[4])
    assert frames["action"][-1] == pytest.approx([*np.degrees([0.4, -0.3, 1.9, 1.2]), opening], abs=0.5)
    assert frames["index"] == list(range(len(frames["index"])))
    made, read = (
        demonstrated(read_log(exported / "logs/2.mcap")),
        read_log(exported / "dataset", "picker", episode=1),
    )
    assert np.diff(read.t) == pytest.approx(1 / 30)
    for ours, theirs in ((made.q, read.q), (made.signals["teleop.goal"], read.target)):
        resampled = np.column_stack([np.interp(read.t, made.t - made.t[0], each) for each in ours.T])
        assert theirs == pytest.approx(resampled, abs=1e-6)


def test_only_an_exported_dataset_is_ever_replaced(exported, tmp_path):
    export = "export", exported / "logs/1.mcap", tmp_path / "out", "--lerobot"
    assert [cli(*export, *more).status for more in ((), (), ("--force",))] == [0, 2, 0]
    (tmp_path / "out/notes.txt").write_text("mine")
    assert "holds other files" in cli(*export, "--force").err
    assert sorted(each.name for each in tmp_path.rglob("*.txt")) == ["notes.txt"]
    assert "add --lerobot" in cli(*export[:3]).err


def test_lerobot_opens_the_dataset(exported):
    script = """
from lerobot.datasets.lerobot_dataset import LeRobotDataset
dataset = LeRobotDataset("local/picker", root=sys.argv[1] + "/dataset", episodes=[1])
meta, rows = dataset.meta, dataset.hf_dataset.with_format(None)
print(json.dumps({
    "frames": len(dataset), "length": meta.episodes[1]["length"], "task": meta.tasks.iloc[0].name,
    "names": meta.features["action"]["names"], "last": rows[-1], "most": meta.stats["action"]["max"].tolist(),
}))
"""
    seen = in_lerobot(script, exported, needs="lerobot, datasets, av")
    assert seen["frames"] == seen["length"] == len(read_log(exported / "dataset", "picker", episode=1).t)
    assert (seen["task"], seen["names"][0]) == (TASK, "base.pos")
    assert seen["last"]["action"][0] == pytest.approx(np.degrees(0.4), abs=0.5) == seen["most"][0]


@pytest.mark.realtime
def test_lerobot_makes_an_arm_of_ours_from_its_command_line_and_moves_it(tmp_path):
    script = """
import time
from dataclasses import dataclass
import draccus
import lerobot_robot_armbridge
from lerobot.robots import RobotConfig, make_robot_from_config

@dataclass
class Options:
    robot: RobotConfig

words = ["--robot.type=armbridge", "--robot.arm=bench4", "--robot.backend=emulated"]
words.append(f"--robot.logs={sys.argv[1]}")
with make_robot_from_config(draccus.parse(Options, args=words).robot) as robot:
    first = robot.get_observation()
    for _ in range(60):
        sent = robot.send_action({"base.pos": 20.0, "wrist.pos": 999.0})
        time.sleep(1 / 30)
    last = robot.get_observation()
print(json.dumps([first, last, sent, list(robot.observation_features), robot.is_connected]))
"""
    first, last, sent, features, is_connected = in_lerobot(script, tmp_path, needs="lerobot, pybullet, numba")
    upper = np.degrees(load_arm("bench4").limits.upper[3])
    assert (list(first), is_connected) == (features, False)
    assert sent == pytest.approx({"base.pos": 20, "wrist.pos": upper})
    assert last == pytest.approx(first | sent, abs=2)
    (log,) = tmp_path.glob("*.mcap")
    assert read_log(log).events[-1].details["outcome"] == "parked and released"
