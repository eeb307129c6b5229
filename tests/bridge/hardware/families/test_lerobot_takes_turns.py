"""LeRobot's own SO-101 client and armbridge use one emulated arm, each straight after the other.

LeRobot needs a Python of its own, which the variable LEROBOT_PYTHON names.
"""

import json
import os
import subprocess
from math import tau
from pathlib import Path

import numpy as np
import pytest

from armbridge import Bridge, Impedance
from armbridge.config.load import load_arm
from tests.bridge.hardware.families.emulate_command import emulate
from tests.commands import cli
from tests.shared_files import shared

PYTHON = os.environ.get("LEROBOT_PYTHON")
HARD_GRIP = {"gripper": True, "grip_effort": 0.93}  # 0.6 N m at the shaft, a third of stall
pytestmark = [pytest.mark.realtime, pytest.mark.skipif(not PYTHON, reason="LEROBOT_PYTHON is not set")]


def lerobot(port, folder):
    command = [PYTHON, "-I", Path(__file__).with_name("lerobot_client.py"), port, folder]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout.splitlines()[-1])
    assert [report["reached"][key] for key in ("shoulder_pan.pos", "gripper.pos")] == pytest.approx(
        [20, 70], abs=2.5
    )
    return report


def test_each_moves_the_arm_and_its_gripper_after_the_other(tmp_path, caplog):
    path, urdf = tmp_path / "so101.toml", shared("urdf/so101/so101_new_calib.urdf")
    assert cli("init", urdf, "--driver", "feetech", "--calibrated", "--out", path).status == 0
    # The jaw meets its hard stop 0.25 rad early, as it would an object.
    path.write_text(path.read_text() + "\n[emulator.joints]\ngripper.zero = 0.35\n")
    arm = load_arm(path)
    counts = (
        np.rint(2048 + np.array([arm.limits.lower, arm.limits.upper]).T * 4096 / tau).astype(int).tolist()
    )
    calibration = {
        name: {"id": joint.id, "drive_mode": 0, "homing_offset": 0, "range_min": low, "range_max": high}
        for name, joint, (low, high) in zip(arm.joint_names, arm.joints, counts, strict=True)
    }
    (tmp_path / "arm.json").write_text(json.dumps(calibration))

    with emulate(path) as served:
        first = lerobot(served.port, tmp_path)
        assert first["left"]["Overload_Torque"]["gripper"] == 25
        with Bridge(
            arm.changed(rate=50, joints={"gripper": HARD_GRIP}), "hardware", port=served.port
        ) as bridge:
            law, pose = Impedance(bridge.model), bridge.state.q.copy()
            pose[[0, 5]] = -0.3, 1.2
            assert bridge.run(law, to=pose).q[[0, 5]] == pytest.approx([-0.3, 1.2], abs=0.05)
            pose[5] = -0.15
            bridge.run(law, to=pose)
            assert bridge.run(law, to=pose, seconds=3).q[5] == pytest.approx(0.075, abs=0.02)
        second = lerobot(served.port, tmp_path)
    assert "gripper (id 6) is held to 23 %" in caplog.text
    assert second["was_calibrated"]
    assert second["found"] == first["left"]
    assert not any(served.state["powered"])
