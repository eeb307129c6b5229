"""A hand on an emulated arm: calibration and teaching from end to end, over the servos' own bytes."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest

from armbridge import Bridge, GravityCompensation, Impedance, InputError, load_arm
from armbridge.clock import SteppedClock
from armbridge.hardware.servo import ServoBackend
from armbridge.sim.emulation.body import EmulatedArm
from armbridge.sim.emulation.loopback import loopback
from armbridge.sim.hand import read_hand
from armbridge.workflows.bringup.calibration import Calibration
from tests.arms import Kept
from tests.commands import cli

NAMES = ("base", "shoulder", "elbow", "wrist")
# The reference pose, each joint alone, both ends of the travel, and back. Each pose has a second.
CALIBRATION = [np.zeros(4), *(0.5 * np.eye(4)), np.full(4, -0.6), np.full(4, 0.8), np.zeros(4)]


def table(path, poses, moving=0.6, still=0.4):
    t = np.arange(0, len(poses) * (moving + still), 0.02)
    knots = np.repeat(np.arange(len(poses)) * (moving + still), 2) + np.tile(
        [moving, moving + still], len(poses)
    )
    q = [np.interp(t, knots, np.repeat(column, 2)) for column in np.array(poses).T]
    np.savetxt(
        path,
        np.column_stack([t, *q]),
        delimiter=",",
        header=",".join(("t", *(f"{name}.position" for name in NAMES))),
        comments="",
    )
    return path


def in_hand(arm, path):
    hand, clock = read_hand(path, arm), SteppedClock()
    emulated = EmulatedArm(arm, hand.start, hand=hand)
    return emulated, ServoBackend(arm, loopback(emulated.emulator, clock), emulated_at=hand.start), clock


class Timetable:
    """Presses Enter at these times."""

    def __init__(self, clock, times):
        self._clock, self._times = clock, iter(times)

    def ask(self, step):
        self._due = next(self._times)

    def is_done(self, q):
        return self._clock.now() >= self._due


def test_calibration_finds_the_wiring_of_an_arm_that_a_hand_moves(stepper, tmp_path):
    arm = load_arm("bench4", emulator={"joints": {"shoulder": {"sign": -1}, "elbow": {"zero": 0.7}}})
    emulated, backend, clock = in_hand(arm, table(tmp_path / "hand.csv", CALIBRATION))
    found = Calibration(arm, backend, clock, Timetable(clock, [0.9, 1.9, 2.9, 3.9, 4.9, 8.5])).run(
        np.zeros(4), {}
    )
    assert found.gears == pytest.approx(np.diag([1, -1, 1, 1]))
    assert found.zeros == pytest.approx([0, 0, 0.7, 0], abs=0.002)
    assert np.array(list(found.travel.values())) == pytest.approx(np.tile([-0.6, 0.8], (4, 1)), abs=0.02)
    assert emulated.state()["resting"] and not any(emulated.state()["powered"])


@pytest.mark.parametrize("floats", [False, True])
def test_what_a_hand_teaches_is_played_back(stepper, tmp_path, floats):
    arm, poses = load_arm("bench4"), [[0, 0.2, 0.9, 0.3]] * 2 + [[0.5, 0.6, 0.5, -0.2], [-0.2, 0.3, 1.2, 0.4]]
    emulated, backend, clock = in_hand(arm, table(tmp_path / "hand.csv", poses, 1.0, 0.3))
    with Bridge(arm, backend, clock=clock, log=tmp_path / "taught.mcap") as bridge:
        state = bridge.run(GravityCompensation(bridge.model), 4.4) if floats else bridge.watch(5.5)
        assert state.q == pytest.approx(poses[-1], abs=0.005)
    with Bridge(arm) as bridge:
        kept = Kept(bridge)
        bridge.run(Impedance(bridge.model), motion=tmp_path / "taught.mcap")
    assert all(np.abs(kept.run["q"] - pose).max(axis=1).min() < 0.02 for pose in poses)
    assert emulated.plant.hand is None


def test_a_stop_holds_a_hand_back_and_degrees_are_refused(stepper, tmp_path):
    arm = load_arm("bench4", joints={"wrist": {"upper": 1.1}})
    _, backend, clock = in_hand(arm, table(tmp_path / "hand.csv", [[0, 0, 0, 1.0], [0, 0, 0, 1.4]]))
    with Bridge(arm, backend, clock=clock) as bridge:
        assert bridge.watch(1.9).q[3] == pytest.approx(1.2, abs=0.002)
    with pytest.raises(InputError, match="unit"):
        read_hand(table(tmp_path / "far.csv", [[0, 0, 0, 0], [0, 0, 0, 3]]), arm)


@contextmanager
def emulating(*arguments):
    command = [sys.executable, "-m", "armbridge", "emulate", *arguments, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield json.loads(process.stdout.readline())["port"], process.stdout
        finally:
            process.terminate()


@pytest.mark.realtime
def test_the_calibrate_command_on_the_emulate_command(tmp_path, monkeypatch):
    path, hand = tmp_path / "arm.toml", table(tmp_path / "hand.csv", CALIBRATION, 0.5, 1.0)
    urdf = load_arm("bench4").urdf_path.as_posix()
    path.write_text(
        f'urdf = "{urdf}"\n[emulator.joints]\nshoulder.sign = -1\nelbow.zero = 0.7\n', encoding="utf-8"
    )
    goals = iter([*CALIBRATION[:5], CALIBRATION[-1]])

    class Keyboard:
        """Enter is pressed when the hand has come to the next pose."""

        def readline(self):
            goal = next(goals, None)
            while goal is not None and np.abs(json.loads(states.readline())["q"] - goal).max() > 1e-3:
                pass
            time.sleep(0.1)
            return "\n"

    monkeypatch.setattr("sys.stdin", Keyboard())
    with emulating(path, "--hand", hand, "--every", "0.05") as (port, states):
        result = cli("calibrate", path, "--port", port, "--no-view")
    assert result.status == 0, result.err
    found = load_arm(path)
    assert [joint.sign for joint in found.joints] == [1, -1, 1, 1]
    assert found.zeros == pytest.approx([0, 0, 0.7, 0], abs=0.003)
