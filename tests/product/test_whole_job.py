"""The whole job with the commands alone, the emulator in a process of its own."""

import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import product

import numpy as np
import pytest

from armbridge.config.load import load_arm
from tests.commands import cli
from tests.shared_files import shared

PUBLISHED = ["so101/so101_new_calib.urdf", "franka_panda/panda.urdf", "ur5/ur5_robot.urdf"]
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


@pytest.fixture(params=list(product(PUBLISHED, ["native", "native-can"])), ids="-".join)
def published(request, tmp_path):
    file, driver = request.param
    arm = tmp_path / "arm.toml"
    assert cli("init", shared(f"urdf/{file}"), "--driver", driver, "--calibrated", "--out", arm).status == 0
    return arm


def sweep(arm, controller, *backend):
    log = arm.with_name("run.mcap")
    motion = ("--controller", controller, "--motion", "sweep", "--seconds", 2)
    ran = cli("run", arm, "--backend", *backend, *motion, "--log", log, "--json")
    assert ran.status == 0, ran.err
    assert ran.json["stop"] == "parked and released"
    return ran.json, log


@pytest.mark.realtime
def test_a_published_arm_goes_from_init_to_compare_through_a_port(published):
    """With the loop in the drives: a torque alone is held through each stall of this machine, and trips."""
    with emulating(published) as port:
        summary, log = sweep(published, "impedance", "hardware", "--port", port)
    assert max(joint["command_peak"] for joint in summary["joints"].values()) > 0.5
    compared = cli("compare", log, "--json")
    assert compared.status == 0
    assert list(compared.json["joints"]) == list(summary["joints"])


def test_a_published_arm_tracks_and_is_predicted_over_the_same_bytes(published):
    """On a stepped clock, since a stall of this machine would count as an error of the arm."""
    summary, log = sweep(published, "computed-torque", "emulated", "--clock", "stepped")
    assert max(joint["tracking_rms"] for joint in summary["joints"].values()) < 0.005
    compared = cli("compare", log, "--tolerance", 0.005, "--json")
    assert (compared.status, compared.json["findings"]) == (0, [])


@pytest.mark.realtime
def test_keys_switch_the_controller_and_ctrl_c_parks_the_arm(tmp_path):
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
