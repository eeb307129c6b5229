"""A LeRobot dataset of several episodes, in which a gripper holds something, through compare and identify."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from armbridge import compare, predict
from armbridge.config.load import load_arm
from tests.commands import cli
from tests.shared_files import shared

FPS, COUNT = 30, 2 * np.pi / 4096


@pytest.fixture
def recorded(tmp_path):
    """The arm file from `init`, and a dataset of that arm under LeRobot's P gain on a weaker supply."""
    urdf, arm = shared("urdf/so101/so101_new_calib.urdf"), tmp_path / "arm.toml"
    assert cli("init", urdf, "--driver", "feetech", "--motor", "STS3215-12V", "--out", arm).status == 0
    names = load_arm(arm).joint_names
    real = load_arm(arm).changed(joints={name: {"servo_p": 16, "supply_voltage": 15} for name in names})
    (folder := tmp_path / "dataset/data/chunk-000").mkdir(parents=True)
    t, rng = np.arange(8 * FPS) / FPS, np.random.default_rng(0)
    for episode in range(3):
        target = rng.uniform(-0.3, 0.3, 6) + 0.4 * np.sin(rng.uniform(0.8, 2, 6) * t[:, None])
        target[:, 5] = 0.5 + 0.45 * np.cos(t)
        q = predict(real, t, target, target[0])
        q[:, 5] = q[:, 5].clip(0.4)
        columns = {"action": target.tolist(), "observation.state": (np.round(q / COUNT) * COUNT).tolist()}
        numbers = {"timestamp": t, "episode_index": np.full(len(t), episode)}
        pq.write_table(pa.table(columns | numbers), folder / f"episode_{episode:06}.parquet")
    features = {key: {"names": [f"{name}.pos" for name in names]} for key in columns}
    (tmp_path / "dataset/meta").mkdir()
    info = {"codebase_version": "v2.1", "fps": FPS, "features": features}
    (tmp_path / "dataset/meta/info.json").write_text(json.dumps(info))
    return tmp_path / "dataset", "--arm", arm, "--map", "position_unit=rad", "--json"


def test_episodes_start_anew_and_a_grip_is_no_fault(recorded):
    result = cli("compare", *recorded).json
    assert result["verdict"] == "No fault was found: the arm behaves as its model predicts."
    assert max(score["position_peak"] for score in result["joints"].values()) < 0.03
    assert any(note.startswith("gripper was held from its target") for note in result["notes"])


def test_a_log_with_no_torque_shows_no_empty_columns_for_it(recorded):
    result = compare(recorded[0], recorded[2], mapping=["position_unit=rad"], end=4)
    assert "worst error" in str(result) and "residual" not in str(result)
    assert "torque residual" not in result.html()


def test_the_gain_is_lerobots_and_the_rest_is_stiffness(recorded, tmp_path):
    result = cli("identify", *recorded, "--out", tmp_path / "fit").json
    servo = result["servos"]["elbow_flex"]
    assert servo["servo_p"]["value"] == 16
    assert servo["servo_stiffness"]["value"] == pytest.approx(
        servo["servo_stiffness"]["before"] * 15 / 12, rel=0.05
    )
    assert result["held_out"]["after"] < 0.002 and not result["warnings"]
