"""The Arduino example, compiled for an Uno and driven in simavr by the production backend."""

import subprocess
import time
from contextlib import closing

import numpy as np
import pytest

from armbridge.clock import RealClock
from armbridge.config.load import load_arm
from armbridge.errors import Fault
from armbridge.hardware.opening import open_hardware
from armbridge.logs.ticks import EFFORT, POSITION, Q
from armbridge_urdf.errors import InputError
from tests.firmware_protocol.firmware.tools import HERE, build_sketch, need_compiler, run

# Where the board's two servos with feedback lie, and the example's `rest` for the other two.
START = np.array([0.1, -0.15, 0.0, 0.0]) * np.pi


def pulses_for(q):
    return 1500 + np.asarray(q) * 2000 / np.pi


@pytest.fixture(scope="module")
def sketch(tmp_path_factory):
    return build_sketch(tmp_path_factory.mktemp("uno"))


@pytest.fixture(scope="module")
def simulator(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simavr")
    need_compiler(folder, "simavr; install libsimavr-dev", ["-lsimavr"], header="simavr/sim_avr.h")
    run("cc", "-O2", HERE / "board.c", "-lsimavr", "-lutil", "-o", folder / "board")
    return folder / "board"


@pytest.fixture
def board(simulator, sketch):
    """The port, and a function that gives the pulse on each servo's pin."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([simulator, sketch], text=True, bufsize=1, **pipes) as process:

        def pulses():
            process.stdin.write("\n")
            return np.array(process.stdout.readline().split(), float)

        yield process.stdout.readline().strip(), pulses


def hobby_arm(mode="position", watchdog=0.5):
    arm = load_arm("bench4")
    joints = {name: {"mode": mode} for name in arm.joint_names}
    return arm.changed(bus={"bitrate": 250_000, "watchdog": watchdog}, joints=joints)


def until(condition, step):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        step()
        time.sleep(0.02)


def test_the_example_leaves_half_of_an_uno_free(sketch):
    text, data, bss = map(int, run("avr-size", sketch).splitlines()[1].split()[:3])
    assert text + data < 32 * 1024 / 2
    assert data + bss < 2048 / 2


def test_the_example_builds_for_a_mega(tmp_path):
    assert b"ab_step" in build_sketch(tmp_path, "atmega2560", "mega").read_bytes()


@pytest.mark.realtime
def test_the_production_driver_moves_holds_and_releases_the_servos(board, caplog):
    port, pulses = board
    reading, command = np.zeros((6, 4)), np.zeros((5, 4))
    goal = command[POSITION] = np.array([0.6, -0.9, 0.4, -1.2])

    def tick():
        backend.write(command)
        backend.read(reading)

    with closing(open_hardware(hobby_arm(), RealClock(), port)) as backend:
        assert "wrist (id 4) has no position sensor" in caplog.text
        backend.read(reading)
        np.testing.assert_allclose(reading[Q], START, atol=0.01)
        assert np.isnan(reading[EFFORT]).all()
        assert not pulses().any()

        backend.enable(rate=2)
        until(lambda: np.allclose(pulses(), pulses_for(START), atol=15), lambda: None)
        until(lambda: np.allclose(reading[Q], goal, atol=0.02), tick)
        until(lambda: np.allclose(pulses(), pulses_for(goal), atol=10), tick)

        with pytest.raises(Fault, match=r"base \(id 1\) got no command within bus.watchdog"):
            until(lambda: False, lambda: backend.read(reading))
        np.testing.assert_allclose(pulses(), pulses_for(goal), atol=15)

        backend.stop("release")
        until(lambda: not pulses().any(), lambda: None)
        assert backend.health.corrupt == 0


@pytest.mark.realtime
def test_torque_control_of_a_hobby_servo_is_refused_before_anything_moves(board):
    port, pulses = board
    with pytest.raises(InputError, match='takes no torque; set mode = "position"'):
        open_hardware(hobby_arm("torque"), RealClock(), port)
    assert not pulses().any()
