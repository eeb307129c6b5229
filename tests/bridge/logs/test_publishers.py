"""Several nodes on one topic: their clocks, their placeholders and their malformed messages."""

from pathlib import Path

import numpy as np
import pytest

from armbridge.logs.foreign.publishers import Publisher, tracks
from armbridge.logs.read import read_log
from armbridge_urdf.errors import InputError
from tests.bridge.logs.test_bags import JOINTS, states, write_bag
from tests.commands import cli

INPUTS = Path(__file__).parent / "inputs"
ARM = INPUTS / "arm.urdf"
T = np.arange(200) / 100
Q = 0.5 + 0.3 * np.sin(T[:, None] * [1, 2, 3, 4])
NONE = Q[:, :0]


def compared(log, *options):
    return cli("compare", INPUTS / log, "--arm", ARM, "--json", *options).json


def read(folder, arm, *publishers):
    messages = sorted((message for each in publishers for message in each), key=lambda message: message[3])
    return read_log(write_bag(folder, messages), arm).recording


def test_a_second_publishers_zeros_are_named_and_left_out():
    recording = read_log(INPUTS / "second_publisher.mcap", ARM).recording
    assert len(recording.t) == 600
    assert "60 messages (all zero, with no velocity or effort) contradict the other 600" in recording.notes[0]
    result = compared("second_publisher.mcap")
    assert max(joint["torque_rms"] for joint in result["joints"].values()) < 0.001


@pytest.mark.parametrize("pose", [0.0, -0.7])
@pytest.mark.parametrize("every", [1, 10])
@pytest.mark.parametrize("effort", [NONE, Q])
def test_a_placeholder_is_left_out_whatever_its_pose_rate_and_fields(tmp_path, arm, pose, every, effort):
    still = [each[::every] for each in (T + 0.004, 0 * Q + pose, NONE, NONE)]
    recording = read(tmp_path, arm, states(JOINTS, T, Q, NONE, effort), states(JOINTS[::-1], *still))
    np.testing.assert_array_equal(recording.q, Q)
    assert f"{200 // every} messages (all " in recording.notes[0]


def test_zeros_before_a_drivers_first_reading_are_left_out(tmp_path, arm):
    q = Q * (T[:, None] >= 0.05)
    np.testing.assert_array_equal(read(tmp_path, arm, states(JOINTS, T, q, NONE, NONE)).q, Q[5:])


@pytest.mark.parametrize(
    "q",
    [
        np.maximum(Q - Q[20], 0) * (T[:, None] > 0.2),
        np.minimum(1e-3 * np.arange(-5, 195).clip(0), 0.01)[:, None] * (1 + 1e-9 * Q),
        0.5 + 0.0015 * np.random.default_rng(0).integers(0, 2, Q.shape),
        0.0015 * np.random.default_rng(0).integers(0, 2, (200, 1)) * [1, 0, 0, 0],
    ],
    ids=["resting at zero", "nudged from zero", "flickering", "flickering at zero"],
)
def test_an_arm_at_rest_is_no_placeholder(tmp_path, arm, q):
    recording = read(tmp_path, arm, states(JOINTS, T, q, NONE, Q))
    np.testing.assert_array_equal(recording.q, q)
    assert recording.notes == ()


def test_a_relay_that_agrees_leaves_no_holes_in_the_efforts(tmp_path, arm):
    relay = states(JOINTS, T[:-1:10] + 0.002, Q[:-1:10], NONE[::10], NONE[::10])
    recording = read(tmp_path, arm, states(JOINTS, T, Q, Q, Q), relay)
    np.testing.assert_array_equal(recording.effort, Q)


def test_two_moving_arms_under_one_name_are_pointed_out(tmp_path, arm):
    recording = read(tmp_path, arm, states(JOINTS, T, Q, Q, Q), states(JOINTS, T + 0.004, -Q, Q, Q))
    assert "as if two nodes published it" in recording.notes[0]


def test_a_gripper_on_another_clock_goes_by_its_times_of_arrival():
    recording = read_log(INPUTS / "other_clock.mcap", INPUTS / "gripper.urdf").recording
    assert (recording.q[:, 3].min(), recording.q[:, 3].max()) == pytest.approx((0.005, 0.035), abs=2e-4)
    assert "grip is stamped by another clock" in recording.notes[0]


def test_a_stranger_with_no_stamps_does_not_spoil_the_arms():
    recording = read_log(INPUTS / "unstamped_stranger.mcap", ARM).recording
    np.testing.assert_allclose(np.diff(recording.t), recording.t[1], atol=1e-9)
    assert (len(recording.t), recording.notes) == (600, ())


def test_a_joint_with_no_stamps_is_set_beside_those_that_have_them(tmp_path, arm):
    arm_only = states(JOINTS[:3], T, Q[:, :3], NONE, NONE)
    recording = read(tmp_path, arm, arm_only, states(["wrist"], T, Q[:, 3:], NONE, NONE, stamped=False))
    np.testing.assert_allclose(recording.t, T, atol=1e-9)
    np.testing.assert_allclose(recording.q, Q, atol=0.005)


def test_a_joint_that_is_published_only_at_first_is_said_to_be_held(tmp_path, arm):
    wrist = states(["wrist"], T[:20], Q[:20, 3:], NONE[:20], NONE[:20])
    recording = read(tmp_path, arm, states(JOINTS[:3], T, Q[:, :3], NONE, NONE), wrist)
    assert "only from 0 to 0.19 s" in recording.notes[0]


def test_arrays_of_another_length_than_the_names_are_named_as_the_cause():
    notes = read_log(INPUTS / "short_effort.mcap", ARM).recording.notes
    assert notes[0].startswith("200 messages have 4 names and 3 efforts")
    with pytest.raises(InputError, match="200 messages have 3 names and 4 positions"):
        read_log(INPUTS / "long_position.mcap", ARM)


def test_a_clock_that_is_set_in_mid_run_leaves_no_gap():
    arrivals = (T * 1e9).round().astype(np.int64)
    stamps = arrivals + np.where(T < 1, 812, 1_700_000_000) * 10**9
    notes = []
    found = tracks([Publisher(tuple(JOINTS), stamps, arrivals, Q[:, None])], notes)
    np.testing.assert_allclose(found["base"], np.column_stack([T, Q[:, 0]]), atol=1e-9)
    assert "the stamps leap by 1.7e+09 s" in notes[0]


def test_a_placeholder_that_stops_before_the_driver_starts_is_left_out(tmp_path, arm):
    zeros = states(JOINTS, T[::10] - 2, 0 * Q[::10], NONE[::10], NONE[::10])
    recording = read(tmp_path, arm, zeros, states(JOINTS, T, Q, Q, Q))
    np.testing.assert_array_equal(recording.q, Q)
    assert "20 messages (all zero" in recording.notes[0]


def test_a_joint_that_only_a_placeholder_names_is_not_measured(tmp_path, arm):
    zeros = states(JOINTS, T[::10] + 0.004, 0 * Q[::10], NONE[::10], NONE[::10])
    recording = read(tmp_path, arm, zeros, states(JOINTS[:3], T, Q[:, :3], NONE, NONE))
    assert recording.measured.tolist() == [True, True, True, False]


def test_a_busy_gripper_with_no_stamps_does_not_spoil_the_arms(tmp_path, arm):
    wrist = states(["wrist"], T, *[Q[:, 3:]] * 3, stamped=False)
    recording = read(tmp_path, arm, wrist, states(JOINTS[:3], T[::5], Q[::5, :3], NONE[::5], NONE[::5]))
    np.testing.assert_allclose(recording.t, T[::5], atol=1e-9)


@pytest.mark.parametrize("real_time_factor", [0.5, 2])
@pytest.mark.parametrize("stamped", [False, True])
def test_a_gripper_on_the_wall_clock_keeps_pace_with_a_simulated_arm(real_time_factor, stamped):
    simulated, wall = ((t * 1e9).round().astype(np.int64) for t in (3 + T, 1e6 + T / real_time_factor))
    arm_only = Publisher(tuple(JOINTS[:3]), simulated, wall, Q[:, None, :3])
    found = tracks([arm_only, Publisher(("wrist",), wall * stamped, wall, Q[:, None, 3:])], [])
    np.testing.assert_allclose(found["wrist"][:, 0], T, atol=1e-6)


@pytest.mark.parametrize(("names", "q"), [(JOINTS, 0 * Q), (["wrist"], Q[:, 3:])])
def test_the_usual_topic_is_not_taken_for_the_arms_if_it_has_only_zeros_or_a_gripper(tmp_path, arm, names, q):
    driver = states(JOINTS[:3], T, Q[:, :3], NONE, NONE, topic="/arm/joint_states")
    with pytest.raises(InputError, match="choose one with --map topic=/arm/joint_states"):
        read(tmp_path, arm, states(names, T, q, NONE, NONE), driver)


def test_another_topic_with_joints_of_the_arm_is_pointed_out(tmp_path, arm):
    wrist = states(["wrist"], T, Q[:, 3:], NONE, NONE, topic="/gripper/joint_states")
    recording = read(tmp_path, arm, states(JOINTS[:3], T, Q[:, :3], NONE, NONE), wrist)
    assert "are on /gripper/joint_states too" in recording.notes[0]


def test_messages_with_no_names_are_named_as_the_cause(tmp_path, arm):
    with pytest.raises(InputError, match="/joint_states name no joint"):
        read(tmp_path, arm, states([], T, Q, Q, Q))
