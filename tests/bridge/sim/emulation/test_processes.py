"""The emulator in another process, behind a pseudo-terminal."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

from armbridge.clock import RealClock
from armbridge.config.load import load_arm
from armbridge.errors import BusError
from armbridge.hardware.family import open_link
from armbridge.hardware.opening import open_hardware
from armbridge.hardware.wiring import family_of, setup_of
from armbridge.logs.ticks import Q
from armbridge.sim.emulated import open_emulated
from armbridge.sim.emulation.emulator import Emulator
from armbridge_urdf.errors import InputError
from benchmarks.servo_arms import servo_arm
from tests.bridge.sim.emulation.serving import serving
from tests.commands import cli

pytestmark = pytest.mark.realtime

# Unguarded, as users write them: it would run twice if the emulator's process imported it.
SCRIPT = """
import time
from armbridge.config.load import load_arm
from armbridge.sim.emulated import open_emulated
from armbridge.clock import RealClock

arm = load_arm("bench4")
backend = open_emulated(arm, RealClock(), arm.home)
try:
    print(backend._link.name, flush=True)
    time.sleep(600)
except KeyboardInterrupt:
    time.sleep(0.3)
    print(backend.reachable_rate() > 0, flush=True)
    time.sleep(600)
"""


@contextmanager
def python(*words, **options):
    with subprocess.Popen([sys.executable, *words], stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        except Exception:  # if it is failing too, let it say why
            with suppress(subprocess.TimeoutExpired):
                print("exit status", process.wait(1))
            raise
        finally:
            process.kill()


def positions(backend):
    reading = np.zeros((6, 4))
    backend.read(reading)
    return reading[Q]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_emulate_serves_one_client_after_another_and_ends_cleanly(ending):
    arm = load_arm("bench4")
    with python("-m", "armbridge", "emulate", "bench4", "--json", "--start", "reach") as emulate:
        port = json.loads(emulate.stdout.readline())["port"]
        began = time.monotonic()
        for _ in range(2):
            with closing(open_hardware(arm, RealClock(), port)) as backend:
                np.testing.assert_allclose(positions(backend), arm.pose("reach"), atol=1e-4)
            emulate.send_signal(signal.SIGSTOP)
            time.sleep(0.3)
            emulate.send_signal(signal.SIGCONT)
        emulate.send_signal(ending)
        last = json.loads(emulate.stdout.read())
        assert emulate.wait() == 0
    assert last["t"] < time.monotonic() - began - 0.3  # the arm stood still while its process did
    assert last["q"] == arm.pose("reach").tolist()
    assert last["resting"] and not any(last["powered"])


@pytest.mark.parametrize("words", [("--fault", "melt"), ("--start", "0,9,0,0"), ("--every", "0")])
def test_emulate_refuses_bad_options_before_it_prints_a_port(words):
    result = cli("emulate", "bench4", "--json", *words)
    assert result.status == 2
    assert "port" not in result.json


def test_the_child_ignores_ctrl_c_does_not_import_the_script_and_dies_with_its_parent(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    with python("script.py", cwd=tmp_path, start_new_session=True) as script:
        port = Path(script.stdout.readline().strip())
        held = os.open(port, os.O_RDONLY | os.O_NOCTTY)  # so that nobody else is given its name
        os.killpg(script.pid, signal.SIGINT)
        assert script.stdout.readline() == "True\n"
    deadline = time.monotonic() + 60
    while port.exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    os.close(held)


def test_an_error_in_the_child_is_raised_in_the_parent():
    arm = load_arm("bench4")
    with pytest.raises(InputError, match="fault 'melt'"):
        open_emulated(arm, RealClock(), arm.home, ["melt"])


@pytest.mark.parametrize(
    ("driver", "bus"),
    [("native", {"bitrate": 250_000}), ("native-can", {}), ("damiao", {"data_bitrate": 5_000_000})],
)
def test_a_pty_carries_the_client_s_bit_rate_and_vanishes_when_unplugged(driver, bus):
    arm = servo_arm(driver).changed(bus=bus)
    family = family_of(arm)
    emulator = Emulator(family, setup_of(arm))
    emulator.rig.position[:] = arm.home
    with serving(emulator) as port:
        with closing(open_link(family, port, RealClock(), bitrate=500_000)) as link:
            assert family.find(link, [1]) == []
        with closing(open_hardware(arm, RealClock(), port)) as backend:
            np.testing.assert_allclose(positions(backend), arm.home, atol=0.001)
            emulator.inject("unplug")
            with pytest.raises(BusError, match="was lost"):
                for _ in range(10_000):
                    positions(backend)
