import json
import shutil

import numpy as np
import pytest
from mcap.writer import Writer
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from armbridge.logs.read import read_log
from armbridge_urdf.errors import InputError

JOINT_STATE = "sensor_msgs/msg/JointState"
JOINTS = ["base", "shoulder", "elbow", "wrist"]
T = np.arange(50) / 100
Q, QD, EFFORT = np.random.default_rng(0).uniform(-1, 1, (3, 50, 4))
EPOCH_NS = 1_700_000_000 * 10**9


def states(names=JOINTS, t=T, q=Q, qd=QD, effort=EFFORT, topic="/joint_states", stamped=True):
    return [(topic, names, stamped, *row) for row in zip(t, q, qd, effort, strict=True)]


def write_bag(folder, messages, kind="sqlite"):
    """Written by rosbags. Messages arrive 3 ms after their stamps, and every other one 5 ms."""
    ros1 = kind == "ros1"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    path = folder / ("run.bag" if ros1 else "run")
    plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
    types, connections = store.types, {}
    with rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=9, storage_plugin=plugin) as writer:
        for count, (topic, names, stamped, t, *values) in enumerate(messages):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, JOINT_STATE, typestore=store)
            time_ns = EPOCH_NS + round(t * 1e9)
            stamp = types["builtin_interfaces/msg/Time"](*divmod(time_ns * stamped, 10**9))
            header = types["std_msgs/msg/Header"](*[count] * ros1, stamp, "")
            message = types[JOINT_STATE](header, names, *map(np.ascontiguousarray, values))
            data = (store.serialize_ros1 if ros1 else store.serialize_cdr)(message, JOINT_STATE)
            writer.write(connections[topic], time_ns + 3_000_000 + count % 2 * 2_000_000, data)
    return path


def assert_is_the_run(recording):
    np.testing.assert_allclose(recording.t, T, atol=1e-9)
    np.testing.assert_array_equal([recording.q, recording.qd, recording.effort], [Q, QD, EFFORT])


@pytest.mark.parametrize("kind", ["ros1", "sqlite", "mcap"])
def test_joints_are_taken_by_name_at_their_stamps(tmp_path, arm, kind):
    order = [2, 0, 3, 1, 0]
    names = ["elbow", "base", "WRIST", "shoulder", "finger"]
    path = write_bag(tmp_path, states(names, T, Q[:, order], QD[:, order], EFFORT[:, order]), kind)
    assert_is_the_run(read_log(path, arm).recording)


@pytest.mark.parametrize("kind", ["sqlite", "mcap"])
def test_a_ros2_bag_needs_no_metadata(tmp_path, arm, kind):
    folder = write_bag(tmp_path, states(), kind)
    (folder / "metadata.yaml").unlink()
    assert_is_the_run(read_log(folder, arm).recording)
    assert_is_the_run(read_log(shutil.move(next(folder.iterdir()), tmp_path), arm).recording)


def test_json_messages_are_read_and_a_cut_off_file_gives_what_it_has(tmp_path, arm):
    path = tmp_path / "run.mcap"
    with path.open("wb") as file:
        writer = Writer(file, use_chunking=False)
        writer.start()
        channel = writer.register_channel(
            "joints", "json", writer.register_schema(JOINT_STATE, "jsonschema", b"{}")
        )
        for _, names, _, t, *values in [*states(), states()[0]]:
            fields = dict(zip(("position", "velocity", "effort"), np.array(values).tolist(), strict=True))
            writer.add_message(channel, round(t * 1e9), json.dumps({"name": names, **fields}).encode(), 0)
        writer.flush()
    path.write_bytes(path.read_bytes()[:-20])
    recording = read_log(path, arm).recording
    assert_is_the_run(recording)
    assert "50 messages before it were saved" in recording.notes[0]


def test_unset_stamps_give_way_to_the_times_of_arrival(tmp_path, arm):
    recording = read_log(write_bag(tmp_path, states(stamped=False)), arm).recording
    np.testing.assert_allclose(recording.t[:3], [0, 0.012, 0.02])
    assert "times of arrival" in recording.notes[0]


def test_empty_and_all_zero_signals_are_absent(tmp_path, arm):
    recording = read_log(write_bag(tmp_path, states(qd=QD[:, :0], effort=0 * EFFORT)), arm).recording
    assert (recording.qd, recording.effort) == (None, None)
    assert [note for note in recording.notes if "exactly 0" in note] == [
        "every effort is exactly 0, so it is taken as not measured"
    ]


def test_a_prefix_on_every_name_is_offered_as_a_mapping(tmp_path, arm):
    path = write_bag(tmp_path, states([f"ur_{joint}" for joint in JOINTS])) / "metadata.yaml"
    with pytest.raises(InputError, match=r"add --map 'name=ur_\{joint\}'"):
        read_log(path, arm)
    assert_is_the_run(read_log(path, arm, mapping=["name=ur_{joint}"]).recording)


def test_a_joint_from_another_publisher_is_brought_to_the_others_times(tmp_path, arm):
    ends = np.array([[0.0], [1.0]])
    wrist = states(["wrist"], [-0.005, 0.995], ends, ends, ends)
    messages = [wrist[0], *states(JOINTS[:3], T, Q[:, :3], QD[:, :3], EFFORT[:, :3]), wrist[1]]
    recording = read_log(write_bag(tmp_path, messages), arm).recording
    np.testing.assert_allclose(recording.q, np.column_stack([Q[:, :3], T + 0.005]))


def test_the_user_chooses_between_topics_and_renames_joints(tmp_path, arm):
    names = ["base", "shoulder", "J3", "wrist"]
    path = write_bag(tmp_path, states(q=-Q, topic="/leader") + states(names, topic="/follower"))
    with pytest.raises(InputError, match="on /leader, /follower; choose one with --map topic="):
        read_log(path, arm)
    with pytest.raises(InputError, match="did you mean '/follower'"):
        read_log(path, arm, mapping=["topic=/folower"])
    assert_is_the_run(read_log(path, arm, mapping=["topic=follower", "elbow.name=J3"]).recording)


def test_milliamperes_are_not_mistaken_for_torque(tmp_path, arm):
    path = write_bag(tmp_path, states(effort=2000 * EFFORT))
    unmapped = read_log(path, arm).recording
    assert unmapped.effort is None
    assert "state effort_unit" in unmapped.notes[0]
    mapped = read_log(path, arm, mapping={"effort_unit": "mA", "torque_constant": 0.5}).recording
    np.testing.assert_allclose(mapped.effort, EFFORT)


def test_a_bag_that_cannot_be_used_is_explained(tmp_path, arm):
    path = write_bag(tmp_path, states(list("abcd")), "ros1")
    with pytest.raises(InputError, match="name one with --arm"):
        read_log(path)
    with pytest.raises(InputError, match=r"it has a, b, c, d\n.*base\.name=NAME"):
        read_log(path, arm)
    path.write_bytes(path.read_bytes()[:6000])
    with pytest.raises(InputError, match="rosbag reindex"):
        read_log(path, arm)
    with pytest.raises(InputError, match="not a ROS 2 bag"):
        read_log(tmp_path, arm)
