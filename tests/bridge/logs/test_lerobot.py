import json
import shlex
import shutil

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armbridge.config.document import ArmDocument
from armbridge.config.load import load_arm
from armbridge.logs.foreign.lerobot import frames
from armbridge.logs.foreign.lerobot.evidence import count_size
from armbridge.logs.read import read_log, read_pieces
from armbridge_urdf.errors import InputError
from tests.bridge.logs import datasets
from tests.bridge.logs.datasets import (
    COUNT,
    FRAMES,
    HIGH,
    LOW,
    MOTORS,
    NAMES,
    OLDER_NAMES,
    SO100_LIMITS,
    angles,
    calibration,
    counts,
    logged,
    urdf,
)
from tests.commands import cli
from tests.shared_files import shared

READ, SENT = counts(), counts(ahead=3)
Q, TARGET = angles(READ), angles(SENT)
# LeRobot's degrees are 4096 / 4095 of true ones, and its older zero is a whole count.
CLOSE = {"atol": 0.6 * COUNT, "rtol": 0}


@pytest.fixture(scope="module")
def so101(tmp_path_factory):
    return load_arm(urdf(tmp_path_factory.mktemp("arm") / "arm.urdf"))


@pytest.fixture
def write(tmp_path):
    def write(unit="deg", state=None, action=None, **layout):
        if state is None:
            state, action = logged(READ, unit), logged(SENT, unit) if action is None else action
        layout.setdefault("names", OLDER_NAMES if unit == "older" else NAMES)
        return datasets.write(tmp_path / "set", state, state + 0.01 if action is None else action, **layout)

    return write


@pytest.fixture
def read(so101):
    def read(path, *mapping, arm=so101, **options):
        return read_log(path, arm, mapping=mapping, **options).recording

    return read


def noted(recording, words):
    return any(words in note for note in recording.notes)


def first_file(root):
    return min(root.glob("data/*/*.parquet"))


def arm_file(folder, text):
    urdf(folder / "arm.urdf")
    (folder / "arm.toml").write_text(f'format = 1\nurdf = "arm.urdf"\n{text}')
    return folder / "arm.toml"


@pytest.mark.parametrize(
    ("unit", "words"),
    [
        ("deg", "as degrees"),
        ("percent", "as -100 to 100"),
        ("older", "older calibration"),
        ("rad", "as radians"),
    ],
)
@pytest.mark.parametrize("lone", [False, True])
def test_each_unit_is_worked_out_from_the_encoder_and_stated(write, read, tmp_path, unit, words, lone):
    path = shutil.copy(first_file(write(unit)), tmp_path) if lone else write(unit)
    recording = read(path)
    rows = 2 * FRAMES if lone else len(Q)
    np.testing.assert_allclose(recording.q, Q[:rows], **CLOSE)
    np.testing.assert_allclose(recording.target, TARGET[:rows], **CLOSE)
    np.testing.assert_allclose(recording.t, np.arange(rows) / 30, atol=1e-12)
    assert noted(recording, words) and noted(recording, "assumed")
    assert noted(recording, "does not name its values") == lone


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**30), st.sampled_from(["deg", "percent"]), st.floats(0.02, 0.95))
def test_any_calibration_and_size_of_motion_is_read_rightly(so101, tmp_path_factory, seed, unit, share):
    rng = np.random.default_rng(seed)
    low, high = LOW + rng.integers(0, 150, 6), HIGH - rng.integers(0, 150, 6)
    read = counts(share, seed=seed, low=low, high=high)
    values = logged(read, unit, low, high)
    root = datasets.write(tmp_path_factory.mktemp("set"), values, values)
    np.testing.assert_allclose(read_log(root, so101).recording.q, angles(read, low, high), **CLOSE)


@pytest.mark.parametrize(
    "layout",
    [
        {"version": "v2.0", "names": {"motors": list(MOTORS)}, "fixed": False},
        {"version": "v2.1", "names": OLDER_NAMES},
        {"names": [NAMES]},
        {"names": {name: place for place, name in reversed(list(enumerate(NAMES)))}},
        {"names": [f"arm_{name}" for name in NAMES], "robot_type": "lekiwi"},
        {"names": [name.upper() for name in NAMES]},
        {"names": None},
        {"names": ["state"], "fps": None, "robot_type": None},
    ],
    ids=str,
)
def test_every_layout_reads_the_same(write, read, layout):
    recording = read(write(**layout))
    np.testing.assert_allclose(recording.q, Q, **CLOSE)
    np.testing.assert_allclose(recording.target, TARGET, **CLOSE)
    assert recording.breaks == (FRAMES, 2 * FRAMES) and (np.diff(recording.t) > 0).all()


@pytest.mark.parametrize(
    "part", ["meta/info.json", "data", "data/chunk-000", "data/chunk-000/file-000.parquet"]
)
def test_a_part_of_a_dataset_finds_its_names_above_it(write, read, part):
    root = write(state=logged(READ, "deg")[:, ::-1], names=NAMES[::-1])
    (root / "data/chunk-000/._file-000.parquet").write_bytes(b"\0\5\26\7")
    np.testing.assert_allclose(read(root / part).q[:FRAMES], Q[:FRAMES], **CLOSE)


def test_a_file_that_is_a_link_into_a_cache_finds_its_names(write, read, tmp_path):
    file = first_file(write(state=logged(READ, "deg")[:, ::-1], names=NAMES[::-1]))
    file.symlink_to(file.rename(tmp_path / "blob"))
    np.testing.assert_allclose(read(file).q, Q[: 2 * FRAMES], **CLOSE)


@pytest.mark.parametrize(
    ("episode", "kept"), [(0, [0]), ("2", [2]), ("0, 2", [0, 2]), ("1-7", [1, 2]), ([2, 1], [1, 2])]
)
def test_episodes_are_chosen_and_timed_from_zero(write, read, episode, kept):
    recording = read(write("percent"), episode=episode)
    np.testing.assert_allclose(recording.q, Q.reshape(3, FRAMES, 6)[kept].reshape(-1, 6), **CLOSE)
    np.testing.assert_allclose(recording.t, np.arange(FRAMES * len(kept)) / 30, atol=1e-12)
    assert recording.breaks == (FRAMES,) * (len(kept) - 1)


@pytest.mark.parametrize(
    ("episode", "message"), [(3, "no episode 3; it has 0 to 2"), ("last", "such as 0,2,5-9"), (-1, "from 0")]
)
def test_an_episode_that_is_not_there_is_refused(write, read, episode, message):
    with pytest.raises(InputError, match=message):
        read(write(), episode=episode)


def test_a_still_episode_takes_its_unit_from_the_others(write, read):
    still = READ.copy()
    still[:FRAMES] = still[0]
    recording = read(write(state=logged(still, "percent")), episode=0)
    np.testing.assert_allclose(recording.q, angles(still)[:FRAMES], **CLOSE)


def test_episodes_of_different_calibrations_are_read_only_apart(write, read):
    state = logged(READ, "percent")
    state[FRAMES:] = logged(READ, "deg")[FRAMES:]
    root = write(state=state)
    with pytest.raises(InputError, match=r"different calibrations.*--episode"):
        read(root)
    np.testing.assert_allclose(read(root, episode=0).q, Q[:FRAMES], **CLOSE)
    np.testing.assert_allclose(read(root, episode="1-2").q, Q[FRAMES:], **CLOSE)


@pytest.mark.parametrize("rows", [45, FRAMES, 100])
def test_pieces_keep_every_break(write, so101, rows):
    pieces = [log.recording for log in read_pieces(write(), so101, rows=rows)]
    firsts = np.cumsum([0, *(len(each.t) for each in pieces)])
    breaks = [first + row for first, each in zip(firsts, pieces, strict=False) for row in each.breaks]
    assert len(pieces) > 1 and breaks == [FRAMES, 2 * FRAMES]
    np.testing.assert_allclose(np.concatenate([each.q for each in pieces]), Q, **CLOSE)


def test_a_turn_between_episodes_is_no_wrap(write, read):
    ends = READ.copy()
    ends[:FRAMES, 4], ends[FRAMES:, 4] = 4000, 100
    np.testing.assert_allclose(read(write(state=logged(ends, "deg"))).q, angles(ends), **CLOSE)


def test_times_that_were_measured_are_kept(write, read):
    stamps = np.tile(np.arange(FRAMES) / 25 + 0.004 * (np.arange(FRAMES) % 3), 3)
    recording = read(write(extra={"timestamp": stamps + 7}))
    np.testing.assert_allclose(recording.t[:FRAMES], stamps[:FRAMES], atol=1e-9)
    assert (np.diff(recording.t) > 0).all() and not noted(recording, "not measured")
    root = write(extra={"timestamp": 0 * stamps})
    with pytest.raises(InputError, match="--map time= --map period"):
        read(root)
    np.testing.assert_allclose(read(root, "time=", "period=0.1").t, np.arange(len(Q)) / 10)


SMOOTH = np.random.default_rng(1).uniform(-0.04, 0.04, READ.shape)


@pytest.mark.parametrize("blur", [lambda values: values + SMOOTH, lambda values: values.round(1)])
@pytest.mark.parametrize("unit", ["deg", "percent"])
def test_with_no_encoder_count_the_unit_is_asked_for(write, read, tmp_path, unit, blur):
    half = counts(0.5)
    root = write(state=blur(logged(half, unit)))
    with pytest.raises(InputError, match=r"position_unit=deg.*position_unit=percent.*calibration=FILE"):
        read(root)
    recording = read(root, f"position_unit={unit}", f"calibration={calibration(tmp_path / 'arm.json')}")
    np.testing.assert_allclose(recording.q, angles(half), atol=2 * COUNT)
    assert noted(recording, "as stated") and noted(recording, "from arm.json")
    assert noted(read(root, f"position_unit={unit}"), "assumed to be the URDF's, so the scale may be off")


def test_degrees_from_a_coarser_encoder_are_not_taken_for_percent(write, read):
    state = np.round(np.degrees(angles(counts(0.5))) / (300 / 1023)) * (300 / 1023)
    np.testing.assert_allclose(read(write(state=state, robot_type="ax12")).q, np.radians(state), atol=1e-6)


def test_a_stated_unit_wins_but_is_doubted(write, read):
    recording = read(write("percent"), "position_unit=deg")
    np.testing.assert_allclose(recording.q[:, :5], np.radians(logged(READ, "percent"))[:, :5], atol=1e-6)
    assert noted(recording, "though they look like -100 to 100")


def test_a_joint_that_never_moves_needs_the_calibration_for_its_scale(write, read, tmp_path):
    still = READ.copy()
    still[:, 3] = 3000
    root = write(state=logged(still, "percent"))
    assert noted(read(root), "range of wrist_flex is assumed to be the URDF's")
    recording = read(root, f"calibration={calibration(tmp_path / 'arm.json')}")
    np.testing.assert_allclose(recording.q, angles(still), atol=1e-6)
    still[::7, 3] += 1
    np.testing.assert_allclose(read(write(state=logged(still, "percent"))).q, angles(still), **CLOSE)


def test_another_arms_calibration_is_refused(write, read, tmp_path):
    leader = calibration(tmp_path / "leader.json", high=HIGH - 60)
    with pytest.raises(
        InputError, match=r"shoulder_pan a range of 2594 counts.*recorded with 2654.*follower"
    ):
        read(write("percent"), f"calibration={leader}")


def test_a_reversed_motor_is_turned_back(write, read, tmp_path):
    file = calibration(tmp_path / "arm.json", inverted=["elbow_flex"])
    root = write(state=logged(READ, "percent") * [1, 1, -1, 1, 1, 1])
    np.testing.assert_allclose(read(root, f"calibration={file}").q, Q, atol=1e-6)


@pytest.mark.parametrize("unit", ["deg", "percent"])
def test_the_motor_side_goes_through_the_arm_files_wiring(write, read, tmp_path, unit):
    calibration(tmp_path / "arm.json")
    text = (
        '[import]\ncalibration = "arm.json"\nmotor_side = true\n[joints.elbow_flex]\nsign = -1\nzero = 0.25'
    )
    expected = (READ - 2048) * COUNT
    expected[:, 2] = 0.25 - expected[:, 2]
    np.testing.assert_allclose(read(write(unit), arm=arm_file(tmp_path, text)).q, expected, **CLOSE)


def test_an_arm_file_chooses_the_episode_and_calibration(write, read, tmp_path):
    calibration(tmp_path / "arm.json")
    arm, root = arm_file(tmp_path, '[import]\ncalibration = "arm.json"\nepisode = 1'), write("percent")
    np.testing.assert_allclose(read(root, arm=arm).q, Q[FRAMES : 2 * FRAMES], atol=1e-6)
    np.testing.assert_allclose(read(root, "episode=0", arm=arm).q, Q[:FRAMES], atol=1e-6)
    assert len(read(root, "episode=", arm=arm).t) == len(Q)
    assert "arm.json" not in load_arm(arm).snapshot()[1]
    assert '"../arm.json"' in ArmDocument.of(load_arm(arm)).text(tmp_path / "fitted")


def test_the_older_zero_is_asked_for_where_both_would_fit(write, read, tmp_path):
    slight = counts(0.1)
    state = logged(slight, "older")
    np.testing.assert_allclose(read(write("older", state)).q, angles(slight), **CLOSE)
    assert noted(read(write("older", state, names=NAMES)), "give --map zero_pose=extended")
    root = write("older", state, names=MOTORS)
    with pytest.raises(InputError, match=r"zero_pose=middle.*zero_pose=extended"):
        read(root)
    np.testing.assert_allclose(read(root, "zero_pose=extended").q, angles(slight), **CLOSE)
    (tmp_path / "old.json").write_text(json.dumps({"homing_offset": [0] * 6, "motor_names": MOTORS}))
    np.testing.assert_allclose(read(root, f"calibration={tmp_path / 'old.json'}").q, angles(slight), **CLOSE)


def test_the_so101s_older_zero_is_not_given_to_another_arm(write, read):
    recording = read(write("older", robot_type="koch"))
    np.testing.assert_allclose(recording.q[:, :5], np.radians(logged(READ, "older"))[:, :5], atol=1e-6)
    assert noted(recording, "far outside its limits")


@pytest.mark.parametrize("unit", ["deg", "percent", "older"])
def test_the_middle_is_placed_in_a_urdf_whose_zero_is_elsewhere(write, read, tmp_path, unit):
    arm = urdf(tmp_path / "so100.urdf", SO100_LIMITS, pan="0 0 1")
    recording = read(write(unit, robot_type="so100"), arm=arm)
    np.testing.assert_allclose(recording.q, Q + np.array([0, 1.75, -1.57, -0.65, 0, -0.03]), **CLOSE)
    assert noted(recording, "shoulder_lift 1.75") and noted(recording, "shoulder_pan.sign=-1")


def test_sign_and_offset_are_applied_last(write, read):
    recording = read(write("older"), "shoulder_lift.sign=-1", "shoulder_lift.offset=0.2")
    np.testing.assert_allclose(recording.q[:, 1], 0.2 - Q[:, 1], **CLOSE)
    np.testing.assert_allclose(recording.target[:, 1], 0.2 - TARGET[:, 1], **CLOSE)


def test_a_gripper_that_slides_opens_over_its_travel(write, read, tmp_path):
    arm = urdf(tmp_path / "slide.urdf", [*datasets.SO101_LIMITS[:5], (-0.04, 0)], last="prismatic")
    np.testing.assert_allclose(read(write(), arm=arm).q[:, 5], -0.0004 * logged(READ, "deg")[:, 5], atol=1e-8)


def test_a_gripper_in_an_unknown_unit_is_left_out(write, read):
    state = Q.copy()
    state[:, 5] *= 800
    recording = read(write(state=state))
    assert not recording.measured[5] and noted(recording, "--map gripper.position_unit=")


def test_joints_that_the_arm_lacks_locks_or_adds_are_reported(write, read, tmp_path):
    recording = read(write(), arm=arm_file(tmp_path, "[joints.wrist_roll]\nlocked = 0.0"))
    np.testing.assert_allclose(recording.q, Q[:, [0, 1, 2, 3, 5]], **CLOSE)
    assert noted(recording, "no moving joint for them: wrist_roll.pos")
    recording = read(write(), arm=urdf(tmp_path / "other.urdf", names=[*MOTORS[:5], "tool"]))
    assert noted(recording, "no moving joint for them: gripper.pos")
    assert noted(recording, "no position for tool")


def offered(error):
    return shlex.split(str(error.value).rpartition("--map ")[2])[0]


def test_of_two_arms_one_must_be_chosen(write, read):
    names = [f"{side}_{name}" for side in ("left", "right") for name in NAMES]
    root = write(state=np.hstack([logged(READ, "deg"), logged(SENT, "deg")]), names=names)
    with pytest.raises(InputError, match="several arms") as error:
        read(root)
    np.testing.assert_allclose(read(root, offered(error)).q, Q, **CLOSE)
    np.testing.assert_allclose(read(root, "name=right_{joint}").q, TARGET, **CLOSE)


@pytest.mark.parametrize("names", [[f"motor_{n}" for n in range(1, 7)], [*"abcde", "gripper"], [*"123456"]])
def test_other_names_get_the_mapping_that_reads_them(write, read, names):
    root = write(names=names)
    with pytest.raises(InputError, match="has no joint 'shoulder_pan'") as error:
        read(root)
    np.testing.assert_allclose(read(root, offered(error)).target, TARGET, **CLOSE)
    with pytest.raises(InputError, match=r"has no 'z'.*Correct elbow_flex.name"):
        read(root, "elbow_flex.name=z")


def test_other_features_are_read_only_when_mapped(write, read):
    root = write(extra={"observation.current": pa.array((100 * Q).tolist())})
    assert read(root).effort is None
    recording = read(root, "effort=observation.current[{i}]", "effort_unit=mA", "torque_constant=2")
    np.testing.assert_allclose(recording.effort, 0.2 * Q)
    with pytest.raises(InputError, match="velocity_unit"):
        read(root, "velocity=observation.current[{i}]")


def test_an_action_that_is_no_target_is_left_out(write, read):
    recording = read(write(action=logged(SENT, "deg") - logged(READ, "deg")))
    assert recording.target is None and noted(recording, "action is left out")
    assert noted(read(write(action=logged(READ, "deg"))), "action is a copy")


def test_missing_and_cut_off_files_are_named(write, read):
    root = write(version="v2.1")
    file = first_file(root)
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"episode_000000.parquet: is cut off"):
        read(root)
    np.testing.assert_allclose(read(root, episode=2).q, Q[2 * FRAMES :], **CLOSE)
    file.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
    with pytest.raises(InputError, match="git lfs pull"):
        read(root)
    file.unlink()
    assert noted(read(root), "only 180 of the dataset's 270 frames")
    shutil.copy(first_file(root), file)
    with pytest.raises(InputError, match="a copy"):
        read(root)
    shutil.rmtree(root / "data")
    with pytest.raises(InputError, match="no Parquet file under data/"):
        read(root)


@pytest.mark.parametrize(
    ("info", "message"),
    [({"names": NAMES[:5]}, "has 6 values, but meta/info.json names 5"), ({"fps": 0}, "fps")],
)
def test_an_info_file_that_is_wrong_is_refused(write, read, info, message):
    with pytest.raises(InputError, match=message):
        read(write(**info))


def test_too_many_frames_are_read_an_episode_at_a_time(write, read, monkeypatch):
    monkeypatch.setattr(frames, "MOST_FRAMES", 100)
    with pytest.raises(InputError, match=r"270 frames.*--episode"):
        read(write())
    assert len(read(write(), episode=1).t) == FRAMES


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.integers(0, 2**30), st.integers(7, 3000))
def test_values_off_any_grid_show_no_count(seed, size):
    assert (
        count_size(np.random.default_rng(seed).uniform(-90, 90, size + 5).astype("f4").astype(float)) is None
    )


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_an_exported_dataset_keeps_its_episodes(write, read, so101, tmp_path, suffix):
    root, out = write("percent"), tmp_path / f"out{suffix}"
    assert cli("export", root, out, "--arm", so101.urdf_path, "--episode", "1-2").status == 0
    before, after = read(root, episode="1-2"), read(out)
    np.testing.assert_array_equal(after.q, before.q)
    np.testing.assert_array_equal(after.target, before.target)
    assert after.breaks == (FRAMES,)
    with pytest.raises(InputError, match="has no episodes"):
        read(out, episode=0)


def test_a_dataset_is_not_exported_over_itself(write, so101):
    root = write()
    result = cli("export", root, first_file(root), "--arm", so101.urdf_path, "--force")
    assert result.status == 2 and "dataset's own files" in result.err


def test_episodes_are_replayed_and_run_with_a_glide_between(write, so101):
    slight = counts(0.2)
    root, arm = write(state=logged(slight, "percent")), so101.urdf_path
    played = cli("replay", root, "--arm", arm, "--no-view", "--episode", 1, "--json").json
    assert played["samples"] == FRAMES and "-100 to 100" in " ".join(played["notes"])
    sent = cli("replay", root, "--arm", arm, "--backend", "sim", "--episode", "1-2", "--json").json
    last = [sent["joints"][motor]["last"] for motor in MOTORS]
    np.testing.assert_allclose(last, angles(slight)[-1], atol=0.02)
    assert cli("run", arm, "--motion", root, "--seconds", 0.2).status == 0


def test_an_arm_that_rests_on_its_stops_is_replayed_within_its_limits(write, so101):
    resting = counts(0.2)
    resting[:, 1] += LOW[1] - resting[:FRAMES, 1].min()
    root = write(state=logged(resting, "deg"))
    result = cli("replay", root, "--arm", so101.urdf_path, "--backend", "sim", "--episode", 0, "--json")
    assert (
        angles(resting)[:FRAMES, 1].min() < -1.81 and "clipped to the limits of shoulder_lift" in result.err
    )
    assert result.json["joints"]["shoulder_lift"]["lowest"] == pytest.approx(-1.75, abs=0.01)


@pytest.mark.parametrize("run", ["pick_place", "static_holding"])
def test_a_real_so101s_counts_give_its_ranges(tmp_path, monkeypatch, run):
    arm = load_arm(shared("urdf/so101/so101_new_calib.urdf"))
    q = read_log(shared(f"logs/so101_sage/{run}.csv"), arm).recording.q
    # The table's five decimals are put back on the encoder's half counts.
    state = np.round(2 * q / COUNT) / (HIGH - LOW) * 100
    monkeypatch.setattr(datasets, "FRAMES", len(q))
    recording = read_log(datasets.write(tmp_path, state, state), arm).recording
    np.testing.assert_allclose(recording.q[:, :5], q[:, :5], atol=1e-5)


def test_the_rebots_dataset_needs_only_its_names():
    root = shared("logs/rebot_b601_lerobot")
    arm = load_arm(root / "reBot-DevArm_fixend.urdf")
    motors = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_yaw", "wrist_roll")
    mapping = [f"{joint}.name={motor}" for joint, motor in zip(arm.joint_names, motors, strict=True)]
    recording = read_log(root, arm, mapping=mapping).recording
    stats = json.loads((root / "meta/stats.json").read_text())
    for values, feature in ((recording.q, "observation.state"), (recording.target, "action")):
        np.testing.assert_allclose(np.degrees(values.min(axis=0)), stats[feature]["min"][:6], atol=1e-4)
        np.testing.assert_allclose(np.degrees(values.max(axis=0)), stats[feature]["max"][:6], atol=1e-4)
    assert recording.t[-1] == pytest.approx(870 / 30)


def test_a_joints_stated_unit_holds_in_a_dataset_that_we_exported(write, so101):
    path = write("rad", robot_type="armbridge")
    recording = read_log(path, so101, mapping=["gripper.position_unit=rad"]).recording
    np.testing.assert_allclose(recording.q[:, 5], Q[:, 5], atol=1e-6)


def test_a_calibration_with_no_motors_is_refused(write, so101, tmp_path):
    (empty := tmp_path / "empty.json").write_text("{}")
    with pytest.raises(InputError, match="is not a LeRobot calibration file"):
        read_log(write(), so101, mapping={"calibration": str(empty)})
