"""Calibration of an emulated arm that is wired otherwise than its file says, and is moved by hand."""

import io
import json
import shutil
import time
from math import pi
from pathlib import Path

import numpy as np
import pytest

from armbridge.clock import SteppedClock
from armbridge.config.load import load_arm
from armbridge.errors import BusError, Fault
from armbridge.hardware.servo import ServoBackend
from armbridge.hardware.wiring import family_of, setup_of
from armbridge.sim.emulated import open_emulated
from armbridge.sim.emulation.emulator import Emulator
from armbridge.sim.emulation.loopback import loopback
from armbridge.workflows.bringup.calibration import Calibration, reference_pose
from armbridge.workflows.bringup.directions import describe_move, describe_shape
from armbridge.workflows.bringup.keys import range_keys, wiring_keys
from armbridge_urdf.errors import InputError
from tests.bridge.sim.emulation.serving import serving
from tests.commands import cli

URDF = load_arm("bench4").urdf_path
STOPS = np.array([[-1.0, -1.2, -2.3, -1.5], [2.0, 0.9, 2.4, 1.5]])
ARM_FILE = """\
# My arm.
urdf = "bench4.urdf"

[bus]
driver = "{driver}"

[joints.shoulder]
sign = 1  # to be found
"""


def arm_file(folder, driver="feetech", more=""):
    shutil.copy(URDF, folder / "bench4.urdf")
    (folder / "arm.toml").write_text(ARM_FILE.format(driver=driver) + more)
    return folder / "arm.toml"


def way_through(start, *poses):
    """Poses close enough together for the servos' turns to be counted."""
    for pose in poses:
        yield from np.linspace(start, pose, 8)[1:]
        start = pose


class Hand:
    """Does each step to the emulated arm. `slip` changes the pose that a step asks for."""

    def __init__(self, arm, slip=lambda step: step.pose):
        self.clock, self.steps, self._slip = SteppedClock(), [], slip
        self.backend = open_emulated(arm, self.clock, np.array([0.3, 0.5, -1.0, 0.2]))
        self._arm = arm

    def calibrate(self, motor_travel=None):
        calibration = Calibration(self._arm, self.backend, self.clock, self)
        return calibration.run(reference_pose(self._arm), motor_travel or {})

    def ask(self, step):
        self.steps.append(step.text)
        poses = STOPS if step.pose is None else [self._slip(step)]
        self._way = way_through(self.backend.plant.q.copy(), *poses)

    def is_done(self, q):
        assert not self.backend._emulated._rig.drives.any(), "a motor was powered"
        if (pose := next(self._way, None)) is not None:
            self.backend.plant.place(pose)
        return pose is None


@pytest.mark.parametrize("driver", ["feetech", "dynamixel", "damiao", "native"])
def test_a_reversed_joint_and_one_a_quarter_turn_off_are_both_found(tmp_path, driver):
    truth = f"[emulator.joints]\nshoulder.sign = -1\nelbow.zero = {pi / 2}\n"
    arm = load_arm(arm_file(tmp_path, driver, truth))
    wiring = Hand(arm).calibrate()
    found = arm.changed(joints=wiring_keys(arm, wiring)).changed(joints=range_keys(arm, wiring.travel)[0])
    assert np.diag(found.gears).tolist() == [1, -1, 1, 1]
    assert found.zeros == pytest.approx([0, 0, pi / 2, 0], abs=0.002)
    assert np.array([found.limits.lower, found.limits.upper]) == pytest.approx(
        STOPS + np.array([[0.03], [-0.03]]), abs=0.003
    )


ON_TWO_BUSES = """
bus = "outer"
[joints.wrist]
bus = "outer"
[buses.outer]
driver = "{driver}"
"""


def test_an_arm_on_two_buses_is_calibrated_as_one(tmp_path):
    truth = f"[emulator.joints]\nshoulder.sign = -1\nelbow.zero = {pi / 2}\nwrist.zero = -1.0\n"
    arm = load_arm(arm_file(tmp_path, "feetech", ON_TWO_BUSES.format(driver="robstride") + truth))
    found = arm.changed(joints=wiring_keys(arm, Hand(arm).calibrate()))
    assert np.diag(found.gears).tolist() == [1, -1, 1, 1]
    assert found.zeros == pytest.approx([0, 0, pi / 2, -1], abs=0.002)


DIFFERENTIAL = """
[joints.elbow]
coupling = { wrist = 1.0 }
[joints.wrist]
sign = -1
coupling = { elbow = 1.0 }
[emulator.joints]
elbow = { sign = -1, zero = 0.4, coupling = { wrist = 1.0 } }
wrist = { sign = -1, zero = -2.0, coupling = { elbow = -1.0 } }
"""


def test_the_signs_of_a_differential_are_found_even_after_a_clumsy_move(tmp_path):
    arm, slips = load_arm(arm_file(tmp_path, "damiao", DIFFERENTIAL)), [np.array([0, 0, 0, -0.3])]
    hand = Hand(arm, lambda step: step.pose + (slips.pop() if slips and step.pose[2] else 0))
    found = arm.changed(joints=wiring_keys(arm, hand.calibrate()))
    assert found.gears == pytest.approx(arm.twin().gears)
    assert found.zeros == pytest.approx(arm.twin().zeros, abs=0.002)
    assert sum("did not move in the ratio" in text for text in hand.steps) == 1


def test_swapped_ids_are_named_and_not_calibrated_round(tmp_path):
    hand = Hand(load_arm(arm_file(tmp_path)), lambda step: step.pose[[0, 2, 1, 3]])
    with pytest.raises(Fault, match="Id 3 moved, which the arm file gives to elbow; if that was shoulder"):
        hand.calibrate()


def test_a_servo_that_falls_silent_ends_the_calibration(tmp_path):
    hand = Hand(load_arm(arm_file(tmp_path)))
    hand.backend.emulator.inject("silent=3@0.1")
    with pytest.raises(BusError, match="elbow has not answered"):
        hand.calibrate()


def test_a_powered_arm_is_refused(tmp_path):
    hand = Hand(load_arm(arm_file(tmp_path)))
    hand.backend.enable(100)
    with pytest.raises(InputError, match="the motors are on"):
        hand.calibrate()


def test_ranges_known_at_the_motors_spare_the_sweep_and_follow_the_signs(tmp_path):
    hand = Hand(load_arm(arm_file(tmp_path, more="[emulator.joints]\nshoulder = { sign = -1, zero = 0.2 }")))
    travel = hand.calibrate({0: None, 1: (-1.0, 0.5), 2: (-1.0, 0.5), 3: None}).travel
    assert travel == {1: pytest.approx((-0.3, 1.2), abs=0.002), 2: pytest.approx((-1.0, 0.5), abs=0.002)}
    assert len(hand.steps) == 5


def test_limits_are_kept_where_the_sweep_was_too_short_or_missed_a_pose_and_are_never_widened(tmp_path):
    arm = load_arm(arm_file(tmp_path, more="[poses]\nrest = [0, 1.0, 0, 0]"))
    keys, notes = range_keys(arm, {0: (0.0, 0.1), 1: (-1.0, 0.5), 2: (-1.0, 9.0)})
    assert keys == {"elbow": {"lower": -0.97}}
    for note, words in zip(notes, ("too little", "the pose rest", "its zero is off"), strict=True):
        assert words in note


def test_directions_are_put_in_words_that_match_the_urdf():
    arm, upright = load_arm("bench4"), np.zeros(4)
    assert (
        describe_move(arm, upright, 0, -pi / 6) == "turn base about 30 degrees clockwise as seen from above"
    )
    assert describe_move(arm, upright, 1, pi / 6).endswith(
        "anticlockwise as seen from the arm's left, so that the hand goes forwards"
    )
    assert describe_move(load_arm("elevator"), np.zeros(2), 0, 0.03).endswith("goes up")


@pytest.mark.parametrize("facing", [0.0, -pi / 2, 2.5])
def test_directions_do_not_depend_on_which_way_the_urdf_faces(facing):
    arm, reaching = load_arm("bench4"), np.array([facing, pi / 2, 0, 0])
    assert describe_move(arm, reaching, 0, 0.5).endswith("the hand goes to the arm's left")
    assert describe_move(arm, reaching, 2, -0.5).endswith(
        " clockwise as seen from the arm's left, so that the hand goes up"
    )


class Keyboard:
    """Moves the shafts of a served arm through some poses before each Enter."""

    def __init__(self, rig, truth, moves):
        self._rig, self._truth, self._moves, self._q = rig, truth, iter(moves), np.zeros(4)

    def readline(self):
        for pose in next(self._moves, ()):
            self._rig.position[:] = self._truth.gears @ pose + self._truth.zeros
            time.sleep(0.3)
        return "\n"


@pytest.mark.realtime
def test_the_command_writes_what_it_found_and_keeps_the_comments(tmp_path, monkeypatch):
    path = arm_file(tmp_path, more=f"[emulator.joints]\nshoulder.sign = -1\nelbow.zero = {pi / 2}\n")
    arm = load_arm(path)
    emulator = Emulator(family_of(arm), setup_of(arm))
    moves = [[np.zeros(4)], *([0.5 * each] for each in np.eye(4)), [np.full(4, -1.0), np.full(4, 0.8)]]
    monkeypatch.setattr("sys.stdin", Keyboard(emulator.rig, arm.twin(), moves))
    with serving(emulator) as port:
        result = cli("calibrate", path, "--port", port, "--no-view")
    assert result.status == 0, result.err
    found = load_arm(path)
    assert [(joint.sign, joint.calibrated) for joint in found.joints] == [
        (1, True),
        (-1, True),
        (1, True),
        (1, True),
    ]
    assert found.zeros == pytest.approx([0, 0, pi / 2, 0], abs=0.002)
    assert found.limits.upper == pytest.approx(0.8 - 0.03, abs=0.003)  # inside the stop
    assert "# My arm." in path.read_text()
    assert "sign = -1  # to be found" in path.read_text()
    assert (tmp_path / "bench4.urdf").read_bytes() == Path(URDF).read_bytes()


def lerobot_file(folder, names=("base", "shoulder", "elbow", "wrist"), **changes):
    entry = {"drive_mode": 0, "homing_offset": -1369, "range_min": 1124, "range_max": 3172} | changes
    path = folder / "follower.json"
    path.write_text(json.dumps({name: {"id": 7 + index} | entry for index, name in enumerate(names)}))
    return path


@pytest.mark.parametrize("names", [("base", "shoulder", "elbow", "wrist"), ("pan", "lift", "flex", "roll")])
def test_with_no_port_lerobot_gives_ids_and_ranges_but_no_calibrated_arm(tmp_path, names):
    path = arm_file(tmp_path)
    assert cli("calibrate", path, "--lerobot", lerobot_file(tmp_path, names), "--force").status == 0
    arm = load_arm(path)
    assert [(joint.id, joint.calibrated) for joint in arm.joints] == [(each, False) for each in (7, 8, 9, 10)]
    assert (arm.zeros[2], arm.limits.lower[2]) == pytest.approx((100 * pi / 2048, 0.03 - pi / 2), abs=1e-3)


@pytest.mark.parametrize(("driver", "status"), [("feetech", 0), ("damiao", 2)])
def test_lerobot_goes_by_the_drivers_of_all_the_buses(tmp_path, driver, status):
    path = arm_file(tmp_path, "feetech", ON_TWO_BUSES.format(driver=driver))
    text = path.read_text().replace("[bus]", "[buses.inner]")
    path.write_text(text + '[joints.base]\nbus = "inner"\n[joints.elbow]\nbus = "inner"\n')
    result = cli("calibrate", path, "--lerobot", lerobot_file(tmp_path), "--force")
    assert (result.status, "damiao" in result.err) == (status, driver == "damiao"), result.err


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("{", "not valid JSON"),
        ('{"homing_offset": [1, 2]}', "not a LeRobot calibration file"),
        ('{"base": {"id": 1, "range_min": 0}}', "'range_max' is missing"),
        ('{"base": {"id": 1, "range_min": 9, "range_max": 9}}', "is not below range_max"),
        ('{"base": {"id": 1, "range_min": 0, "range_max": 9}}', "rename its entries"),
    ],
)
def test_a_bad_lerobot_file_is_explained(tmp_path, text, reason):
    (tmp_path / "bad.json").write_text(text)
    result = cli("calibrate", arm_file(tmp_path), "--lerobot", tmp_path / "bad.json")
    assert result.status == 2
    assert reason in result.err


@pytest.mark.parametrize("typed", ["", "n\n"])
def test_the_arm_file_is_not_overwritten_without_consent(tmp_path, monkeypatch, typed):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    path = arm_file(tmp_path)
    before = path.read_text()
    assert cli("calibrate", path, "--lerobot", lerobot_file(tmp_path)).status == 1
    assert path.read_text() == before


def test_a_pose_is_put_in_words_from_joint_to_joint():
    lines = describe_shape(load_arm("bench4"), np.array([0.2, 0, pi / 2, pi / 2])).splitlines()
    assert lines[2:] == [
        "  From shoulder to elbow: 300 mm up.",
        "  From elbow to wrist: 245 mm forwards, 50 mm to the arm's left.",
        "  From wrist to the hand: 60 mm down.",
    ]


@pytest.mark.realtime
@pytest.mark.parametrize(("answers", "centred"), [("yy", True), ("ny", False), ("yn", False)])
def test_a_joint_with_the_seam_in_its_travel_is_centred_only_after_asking(
    tmp_path, monkeypatch, answers, centred
):
    path = arm_file(tmp_path, more="[emulator.joints]\nelbow.zero = 2.9\n")
    arm, replies, at_question = load_arm(path), iter(answers), []
    emulator = Emulator(family_of(arm), setup_of(arm))
    servos = emulator.device.servos
    before = [bytes(servo.stored) for servo in servos]
    moves = [[np.zeros(4)], *([0.5 * each] for each in np.eye(4)), [np.full(4, -1.0), np.full(4, 0.8)]]

    class Answering(Keyboard):
        steps = len(moves)

        def readline(self):
            if (steps := self.steps) > 0:
                self.steps = steps - 1
                return super().readline()
            at_question.append([bytes(servo.stored) for servo in servos])
            return next(replies) + "\n"

    emulator.rig.position[:] = arm.twin().zeros
    monkeypatch.setattr("sys.stdin", Answering(emulator.rig, arm.twin(), moves))
    with serving(emulator) as port:
        result = cli("calibrate", path, "--port", port, "--no-view")
    assert "wraps within the travel of elbow," in result.out
    assert (result.status, at_question) == (int(answers[1] == "n"), [before] * 2)
    assert [servo.stored != old for servo, old in zip(servos, before, strict=True)] == [0, 0, centred, 0]
    if centred:
        found = load_arm(path)
        fresh = Emulator(family_of(found), setup_of(found), emulator.rig)
        fresh.device.servos[2].stored = servos[2].stored
        fresh.device.reboot(2, -1.0)
        backend, reading = ServoBackend(found, loopback(fresh, SteppedClock())), np.zeros((6, 4))
        backend.read(reading)
        assert reading[0] == pytest.approx(0.8, abs=0.003)
        assert backend.modes.reach[:, 2] == pytest.approx([-0.1 - 3.1, -0.1 + 3.1], abs=0.01)
