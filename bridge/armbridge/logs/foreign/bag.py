"""Reads `sensor_msgs/JointState` from ROS 1 bags, ROS 2 bags and MCAP files.

Messages are decoded by the standard definition. rosbags compiles a definition into Python, so those
inside a recording are never given to it.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from mcap import records
from mcap.writer import MCAP0_MAGIC
from rosbags import rosbag1, rosbag2
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from armbridge.config.arm import Arm
from armbridge.config.import_section import ImportSection
from armbridge.logs.foreign.joint_states import FIELDS, JointState, matches, to_series
from armbridge.logs.foreign.mapping import logged_names
from armbridge.logs.foreign.series import Series
from armbridge.logs.mcap.input import Damage, Pairs, read_mcap
from armbridge.logs.messages import JOINT_STATE_TYPE, JOINT_STATES_TOPIC
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import InputError, some_of, unknown

# Topic, encoding, time received in ns, and payload.
_Raw = tuple[str, str, int, bytes | memoryview]
_store = cache(get_typestore)


def read_bag(path: Path, arm: Arm, mapping: ImportSection, start: float, end: float) -> Series:
    notes: list[str] = []
    topics: defaultdict[str, list[JointState]] = defaultdict(list)
    shared: dict[tuple[str, ...], tuple[str, ...]] = {}  # one copy of the names that every message repeats
    undecoded = 0
    for topic, encoding, received_ns, payload in _raw_messages(path, notes):
        try:
            stamp_ns, names, values = _decode(encoding, payload)
        except (SerdeError, ValueError, KeyError, TypeError):
            undecoded += 1
        else:
            topics[topic].append(JointState(stamp_ns, received_ns, shared.setdefault(names, names), values))
    if undecoded:
        notes.append(f"{undecoded} messages cannot be decoded and are left out")
    if not topics:
        raise InputError("; ".join([f"{path}: holds no sensor_msgs/JointState message", *notes]))
    topic = _choose_topic(path, topics, mapping.topic, logged_names(arm, mapping), notes)
    labels = {signal: f"the {signal}" for signal in FIELDS}
    return to_series(path, topic, topics[topic], labels, arm, mapping, (start, end), notes)


def _raw_messages(path: Path, notes: list[str]) -> Iterator[_Raw]:
    if path.is_dir() and not (path / "metadata.yaml").is_file():
        # A recorder that was killed leaves its files with no metadata.
        files = sorted(each for each in path.iterdir() if each.suffix in (".mcap", ".db3") and each.is_file())
        if not files:
            raise InputError(
                f"{path}: is a folder, and not a ROS 2 bag or a LeRobot dataset; name a log file in it"
            )
        for file in files:
            yield from _raw_messages(file, notes)
        return
    head = b""
    if path.is_file():
        with path.open("rb") as stream:
            head = stream.read(len(MCAP0_MAGIC))
    yield from _from_mcap(path, notes) if head == MCAP0_MAGIC else _from_rosbags(path, head, notes)


def _from_mcap(path: Path, notes: list[str]) -> Iterator[_Raw]:
    schemas, channels, count = set(), {}, 0
    for item in read_mcap(path):
        if isinstance(item, records.Schema) and item.name in (JOINT_STATE_TYPE, "sensor_msgs/JointState"):
            schemas.add(item.id)
        elif isinstance(item, records.Channel) and item.schema_id in schemas:
            channels[item.id] = (item.topic, item.message_encoding)
        elif isinstance(item, Damage):
            rest = "" if item.to_end else ", and those after it"
            notes.append(
                f"{path.name} is damaged at byte {item.offset}: {count} messages before it were saved{rest}"
            )
        elif isinstance(item, list | Pairs):
            for channel, time_ns, payload in item:
                if channel in channels:
                    count += 1
                    yield *channels[channel], time_ns, payload


def _from_rosbags(path: Path, head: bytes, notes: list[str]) -> Iterator[_Raw]:
    ros1, count = head.startswith(b"#ROSBAG"), 0
    try:
        with rosbag1.Reader(path) if ros1 else rosbag2.Reader(path) as reader:
            if wanted := [each for each in reader.connections if each.msgtype == JOINT_STATE_TYPE]:
                for connection, time_ns, payload in reader.messages(wanted):
                    count += 1
                    yield connection.topic, "ros1" if ros1 else "cdr", time_ns, payload
    # Damage comes out of rosbags as whatever its database, YAML or decompression library raises.
    except Exception as error:
        reason = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        if not count:
            reindex = "rosbag reindex" if ros1 else "ros2 bag reindex"
            raise InputError(
                f"{path}: cannot be read as a ROS bag ({reason}); `{reindex}` may repair it"
            ) from error
        notes.append(f"{path.name} is damaged ({reason}): {count} messages were saved")


def _decode(encoding: str, payload: bytes | memoryview) -> tuple[int, tuple[str, ...], list[Array]]:
    if encoding == "json":
        fields = json.loads(bytes(payload))
        names, stamp = fields["name"], dict(dict(fields.get("header", {})).get("stamp", {}))
        stamp_ns = int(stamp.get("sec", 0)) * 10**9 + int(stamp.get("nanosec", stamp.get("nsec", 0)))
        return (
            stamp_ns,
            tuple(map(str, names)),
            [np.array(fields.get(key, ()), float).ravel() for key in FIELDS],
        )
    message: Any
    if encoding == "ros1":
        message = _store(Stores.ROS1_NOETIC).deserialize_ros1(payload, JOINT_STATE_TYPE)
    else:
        message = _store(Stores.ROS2_HUMBLE).deserialize_cdr(payload, JOINT_STATE_TYPE)
    stamp_ns = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
    # Copies, since a view would keep alive the whole chunk, camera images and all.
    return stamp_ns, tuple(message.name), [np.array(getattr(message, key), float) for key in FIELDS]


def _choose_topic(
    path: Path,
    topics: dict[str, list[JointState]],
    asked: str | None,
    aliases: dict[str, str],
    notes: list[str],
) -> str:
    if asked is not None:
        if not (fits := [topic for topic in topics if topic.lstrip("/") == asked.lstrip("/")]):
            raise InputError(f"{path}: {unknown('JointState topic', asked, topics)}")
        return fits[0]
    joints = {
        topic: {joint for names in {state.names for state in states} for joint in matches(names, aliases)}
        for topic, states in topics.items()
    }
    fits = [topic for topic in topics if joints[topic]]
    if len(fits) < 2:
        return next(iter(fits or topics))
    others = [topic for topic in fits if topic != JOINT_STATES_TOPIC]
    fullest = max(others, key=lambda topic: len(joints[topic]))
    # The usual topic may have only a gripper, or the zeros of joint_state_publisher.
    if 2 * len(joints.get(JOINT_STATES_TOPIC, ())) < len(joints[fullest]) or (
        _all_zero(topics[JOINT_STATES_TOPIC]) and not _all_zero(topics[fullest])
    ):
        raise InputError(
            f"{path}: the arm's joints are on {', '.join(fits)}; choose one with --map topic={fullest}"
        )
    notes.append(
        f"only {JOINT_STATES_TOPIC} is read, though joints of the arm are on {some_of(others)} too; "
        "--map topic= chooses another"
    )
    return JOINT_STATES_TOPIC


def _all_zero(states: list[JointState]) -> bool:
    return not any(np.any(state.values[0]) for state in states)
