"""Reads `sensor_msgs/JointState` from ROS 1 bags, ROS 2 bags and MCAP files.

Messages are decoded by the standard definition. rosbags compiles a definition into Python, so those
inside a recording are never given to it.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from shlex import quote
from typing import Any

import numpy as np
from mcap import records
from mcap.writer import MCAP0_MAGIC
from rosbags import rosbag1, rosbag2
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from armbridge.config.arm import Arm
from armbridge.config.import_section import ImportSection
from armbridge.logs.foreign.hints import patterns
from armbridge.logs.foreign.mapping import filled, logged_names
from armbridge.logs.foreign.series import Column, Series
from armbridge.logs.mcap.input import Damage, Pairs, read_mcap
from armbridge.logs.messages import JOINT_STATE_TYPE, JOINT_STATES_TOPIC
from armbridge.logs.samples import nothing_between, within
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import InputError, some_of, unknown

_FIELDS = ("position", "velocity", "effort")

# Topic, encoding, time received in ns, and payload.
_Raw = tuple[str, str, int, bytes | memoryview]
# Time stamped and time received in ns, and the values of _FIELDS.
_State = tuple[int, int, list[Array]]
# One topic's messages by the names in them, which differ between the nodes that publish there.
_Groups = dict[tuple[str, ...], list[_State]]
_store = cache(get_typestore)


def read_bag(path: Path, arm: Arm, mapping: ImportSection, start: float, end: float) -> Series:
    notes: list[str] = []
    topics: defaultdict[str, _Groups] = defaultdict(dict)
    undecoded = 0
    for topic, encoding, received_ns, payload in _raw_messages(path, notes):
        try:
            stamp_ns, names, values = _decode(encoding, payload)
        except (SerdeError, ValueError, KeyError, TypeError):
            undecoded += 1
        else:
            topics[topic].setdefault(names, []).append((stamp_ns, received_ns, values))
    if undecoded:
        notes.append(f"{undecoded} messages cannot be decoded and are left out")
    if not topics:
        raise InputError("; ".join([f"{path}: holds no sensor_msgs/JointState message", *notes]))
    aliases = logged_names(arm, mapping)
    topic = _choose(path, topics, mapping.topic, aliases)
    t, columns = _merge(path, topic, topics[topic], aliases, notes)
    for signal in _FIELDS[1:]:
        keys = [key for key in columns if key[1] == signal and not np.isnan(columns[key].values).all()]
        if getattr(mapping, signal) == "":
            columns = {key: column for key, column in columns.items() if key not in keys}
        elif keys and not any(np.nan_to_num(columns[key].values).any() for key in keys):
            # Many drivers fill in zeros for what they do not measure.
            columns = {key: column for key, column in columns.items() if key not in keys}
            notes.append(f"every {signal} is exactly 0, so it is taken as not measured")
    t = t - t[0]
    if not (rows := within(t, start, end)).any():
        raise nothing_between(path, start, end, t[-1])
    columns = {key: Column(column.values[rows], column.label) for key, column in columns.items()}
    return Series(path, mapping, t[rows], columns, notes=notes)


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
            mend = "rosbag reindex" if ros1 else "ros2 bag reindex"
            raise InputError(
                f"{path}: cannot be read as a ROS bag ({reason}); `{mend}` may mend it"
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
            [np.array(fields.get(key, ()), float).ravel() for key in _FIELDS],
        )
    message: Any
    if encoding == "ros1":
        message = _store(Stores.ROS1_NOETIC).deserialize_ros1(payload, JOINT_STATE_TYPE)
    else:
        message = _store(Stores.ROS2_HUMBLE).deserialize_cdr(payload, JOINT_STATE_TYPE)
    stamp_ns = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
    # Copies, since a view would keep alive the whole chunk, camera images and all.
    return stamp_ns, tuple(message.name), [np.array(getattr(message, key), float) for key in _FIELDS]


def _matches(names: Sequence[str], aliases: dict[str, str]) -> dict[str, int]:
    """Where each of the arm's joints is among a message's names; by exact name first, then in any case."""
    loose = {name.casefold(): index for index, name in enumerate(names) if name not in aliases}
    places = {
        joint: names.index(alias) if alias in names else loose.get(alias.casefold())
        for alias, joint in aliases.items()
    }
    return {joint: index for joint, index in places.items() if index is not None}


def _choose(path: Path, topics: dict[str, _Groups], asked: str | None, aliases: dict[str, str]) -> str:
    if asked is not None:
        if not (fits := [topic for topic in topics if topic.lstrip("/") == asked.lstrip("/")]):
            raise InputError(f"{path}: {unknown('JointState topic', asked, topics)}")
        return fits[0]
    fits = [topic for topic, groups in topics.items() if any(_matches(names, aliases) for names in groups)]
    if len(fits) > 1 and JOINT_STATES_TOPIC not in fits:
        raise InputError(
            f"{path}: the arm's joints are on {', '.join(fits)}; choose one with --map topic={fits[0]}"
        )
    return JOINT_STATES_TOPIC if len(fits) > 1 else next(iter(fits or topics))


def _merge(
    path: Path, topic: str, groups: _Groups, aliases: dict[str, str], notes: list[str]
) -> tuple[Array, dict[tuple[str, str], Column]]:
    """All joints at the times of the messages that name the most of them."""
    states = [state for group in groups.values() for state in group]
    stamped = all(state[0] for state in states) and 2 * len({state[0] for state in states}) * len(
        groups
    ) > len(states)
    if not stamped:
        notes.append("the messages' stamps are unset or stand still, so the times of arrival are used")
    clock = 0 if stamped else 1
    origin = min(state[0] if stamped else state[1] for state in states)

    tracks: defaultdict[str, list[Array]] = defaultdict(list)
    for names, group in groups.items():
        block = np.full((len(group), 1 + len(_FIELDS), len(names)), np.nan)
        for row, state in zip(block, group, strict=True):
            row[0] = ((state[0], state[1])[clock] - origin) * 1e-9
            for order, values in enumerate(state[2], 1):
                if len(values) == len(names):
                    row[order] = values
        for joint, index in _matches(names, aliases).items():
            tracks[joint].append(block[:, :, index])
    if not tracks:
        raise _no_joint(path, topic, [name for names in groups for name in names], aliases)

    whole = {joint: np.concatenate(parts) for joint, parts in tracks.items()}
    whole = {joint: track[np.argsort(track[:, 0], kind="stable")] for joint, track in whole.items()}
    times = [track[:, 0] for track in whole.values()]
    t = max(times, key=lambda each: (sum(np.array_equal(each, other) for other in times), len(each)))
    columns = {}
    for joint, track in whole.items():
        if not (same := np.array_equal(track[:, 0], t)):
            notes.append(
                f"{joint} is published apart from the other joints, and was interpolated to their times"
            )
        for order, signal in enumerate(_FIELDS, 1):
            values = track[:, order] if same else np.interp(t, track[:, 0], track[:, order])
            columns[joint, signal] = Column(values, f"the {signal} of {joint} on {topic}")
    return t, columns


def _no_joint(path: Path, topic: str, logged: list[str], aliases: dict[str, str]) -> InputError:
    joints = list(aliases.values())
    advice = f"Say what the log calls each joint, as in --map {quote(f'{joints[0]}.name=NAME')}"
    for pattern in patterns(logged, joints)[:1]:
        advice = f"If {filled(pattern, 0, joints[0])!r} is {joints[0]}, add --map {quote(f'name={pattern}')}"
    return InputError(
        f"{path}: {topic} has no joint {next(iter(aliases))!r}; it has {some_of(logged)}\n{advice}"
    )
