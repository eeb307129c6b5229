"""The commands alone, each in a process of its own, with a real pseudo-terminal between them."""

import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest

from armbridge.arm.load import load_arm
from tests.commands import cli
from tests.shared_files import shared

pytestmark = pytest.mark.realtime
COMMAND = [sys.executable, "-m", "armbridge"]


@contextmanager
def emulating(arm):
    with subprocess.Popen(
        [*COMMAND, "emulate", str(arm), "--json"], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield json.loads(process.stdout.readline())["port"]
        finally:
            process.terminate()


@pytest.mark.parametrize("driver", ["native", "native-can"])
@pytest.mark.parametrize(
    "file", ["so101/so101_new_calib.urdf", "franka_panda/panda.urdf", "ur5/ur5_robot.urdf"]
)
def test_a_published_arm_goes_from_init_to_compare(tmp_path, file, driver):
    arm, log = tmp_path / "arm.toml", tmp_path / "run.mcap"
    assert cli("init", shared(f"urdf/{file}"), "--driver", driver, "--calibrated", "--out", arm).status == 0
    with emulating(arm) as port:
        ran = cli(
            *("run", arm, "--backend", "hardware", "--port", port, "--controller", "computed-torque"),
            *("--motion", "sweep", "--seconds", 2, "--log", log, "--json"),
        )
    assert ran.status == 0, ran.err
    assert max(joint["tracking_rms"] for joint in ran.json["joints"]) < 0.02
    assert ran.json["stop"] == "parked and released"
    assert cli("compare", log, "--tolerance", 0.01).status == 0


def test_keys_switch_the_controller_and_two_ctrl_c_park_the_arm(tmp_path):
    import pty

    master, terminal = pty.openpty()
    seen = ""

    def wait_for(words):
        nonlocal seen
        seen, deadline = "", time.monotonic() + 120
        while words not in seen:
            assert time.monotonic() < deadline, seen
            if select.select([master], [], [], 0.1)[0]:
                seen += os.read(master, 65536).decode(errors="ignore")

    with emulating("bench4") as port:
        arguments = [
            "run",
            "bench4",
            "--backend",
            "hardware",
            "--port",
            port,
            "--rate",
            "100",
            "--start",
            "0,0,1.7,1",
        ]
        environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
        process = subprocess.Popen(
            [*COMMAND, *arguments], stdin=terminal, stdout=terminal, stderr=terminal, env=environment
        )
        try:
            wait_for("on hardware: impedance")
            os.write(master, b"c")
            wait_for("on hardware: computed-torque")
            process.send_signal(signal.SIGINT)
            wait_for("stopping")
            process.send_signal(signal.SIGINT)
            wait_for("parked and released")
            assert process.wait() == 130
        finally:
            process.kill()
            process.wait()
            os.close(master)
            os.close(terminal)
        assert (
            cli(
                "mirror",
                "bench4",
                "--port",
                port,
                "--no-view",
                "--seconds",
                0.3,
                "--log",
                tmp_path / "a.mcap",
            ).status
            == 0
        )
    cli("export", tmp_path / "a.mcap", tmp_path / "a.csv")
    last = np.genfromtxt(tmp_path / "a.csv", delimiter=",", names=True, deletechars="")[-1]
    arm = load_arm("bench4")
    assert [last[f"{name}.position"] for name in arm.joint_names] == pytest.approx(arm.home, abs=0.06)
