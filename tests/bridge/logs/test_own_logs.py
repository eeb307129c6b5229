import json

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer
from rosbags.highlevel import AnyReader

from armbridge.config.load import arm_from_snapshot
from armbridge.logs.read import own_log, read_log, read_pieces
from armbridge.logs.ticks import Event, Phase, Ticks
from armbridge.logs.writer import LogWriter
from armbridge_urdf.errors import InputError
from tests.bridge.logs.records import STARTED_NS, random_ticks, write_log


def all_rows(path, arm=None):
    return np.concatenate([each.rows for each in own_log(path, arm).stream() if isinstance(each, Ticks)])


def test_every_tick_and_event_comes_back_bit_for_bit_and_in_order(tmp_path, arm):
    first, second = random_ticks(333), random_ticks(50, start=1.0, seed=1)
    first["temperature"][:] = np.nan
    event = Event(1.0, "run", {"controller": "pid", "state": {"q": [0.1 + 0.2, 1e-300]}})
    path = write_log(tmp_path / "run.mcap", arm, first, event, second)

    items = list(own_log(path).stream())
    assert sum(map(len, items[: items.index(event)])) == 333
    assert all_rows(path).tobytes() == np.concatenate([first.rows, second.rows]).tobytes()


@pytest.mark.parametrize("absent", [(), ("qd",), ("effort",), ("qd", "effort")])
def test_rosbags_decodes_every_topic(tmp_path, arm, absent):
    ticks = random_ticks(250)
    for name in absent:
        ticks[name][:] = np.nan
    path = write_log(tmp_path / "run.mcap", arm, Event(0.0, "fault", {"message": "é"}), ticks)

    topics = {}
    with AnyReader([path]) as reader:
        for connection, time_ns, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            topics.setdefault(connection.topic, []).append((time_ns, message))
    times, states = zip(*topics["/joint_states"], strict=True)
    assert list(times) == [STARTED_NS + 2_000_000 * tick for tick in range(250)]
    assert [state.header.stamp.sec * 10**9 + state.header.stamp.nanosec for state in states] == list(times)
    assert states[0].name == list(arm.joint_names)
    for field, name in (("position", "q"), ("velocity", "qd"), ("effort", "effort")):
        expected = np.empty((250, 0)) if name in absent else ticks[name]
        np.testing.assert_array_equal([getattr(state, field) for state in states], expected)
    np.testing.assert_array_equal([tick.command for _, tick in topics["/armbridge/ticks"]], ticks["command"])
    assert json.loads(topics["/armbridge/events"][0][1].data)["details"] == {"message": "é"}


def test_the_reference_reader_can_seek_and_finds_the_arm(tmp_path, arm):
    path = write_log(tmp_path / "run.mcap", arm, random_ticks(1000))
    with path.open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert reader.get_summary().statistics.message_count == 2000
        late = reader.iter_messages("/joint_states", starting_at=STARTED_NS + 1_500_000_000)
        assert [message.sequence for _, _, message in late] == list(range(750, 1000))
        assert tuple(each.data.decode() for each in reader.iter_attachments()) == arm.snapshot()
        assert next(reader.iter_metadata()).metadata["format"] == "1"


def rewritten(path, target, *, schema=lambda text: text, tick=lambda data: data, facts=(), **options):
    """The log as another MCAP tool, or a later release, would write it."""
    with path.open("rb") as source, target.open("wb") as file:
        reader, writer, channels = make_reader(source), Writer(file, **options), {}
        writer.start("ros2")
        for each in reader.iter_metadata():
            writer.add_metadata(each.name, each.metadata | dict(facts))
        for each in reader.iter_attachments():
            writer.add_attachment(0, 0, each.name, each.media_type, each.data)
        for kind, channel, message in reader.iter_messages():
            is_tick = channel.topic == "/armbridge/ticks"
            if channel.id not in channels:
                key = writer.register_schema(
                    kind.name, "ros2msg", schema(kind.data) if is_tick else kind.data
                )
                channels[channel.id] = writer.register_channel(channel.topic, "cdr", key)
            data = tick(message.data) if is_tick else message.data
            writer.add_message(channels[channel.id], message.log_time, data, message.log_time)
        writer.finish()
    return target


@pytest.mark.parametrize("options", [{"compression": CompressionType.LZ4}, {"use_chunking": False}])
def test_a_log_that_another_tool_repacked_reads_the_same(tmp_path, arm, options):
    ticks = random_ticks(120)
    path = rewritten(write_log(tmp_path / "a.mcap", arm, ticks), tmp_path / "b.mcap", **options)
    np.testing.assert_array_equal(all_rows(path), ticks.rows)


def test_a_log_without_its_metadata_still_reads_as_any_ros_recording(tmp_path, arm):
    ticks = random_ticks(300)
    path = write_log(tmp_path / "run.mcap", arm, ticks)
    path.write_bytes(path.read_bytes().replace(b"\x09\x00\x00\x00armbridge", b"\x09\x00\x00\x00elsewhere"))
    log = read_log(path, arm)
    assert log.timing is None
    np.testing.assert_array_equal(log.recording.effort, ticks["effort"])


def test_columns_are_found_by_name_so_that_more_can_be_added(tmp_path, arm):
    ticks = random_ticks(20)
    path = rewritten(
        write_log(tmp_path / "a.mcap", arm, ticks),
        tmp_path / "b.mcap",
        schema=lambda text: b"float64[2] humidity\n" + text.replace(b"voltage", b"volts"),
        tick=lambda data: data[:4] + bytes(16) + data[4:],
    )
    ticks["voltage"][:] = np.nan
    np.testing.assert_array_equal(all_rows(path), ticks.rows)


def test_a_later_format_is_refused(tmp_path, arm):
    path = write_log(tmp_path / "a.mcap", arm, random_ticks(5))
    with pytest.raises(InputError, match=r"format '2'.*upgrade"):
        read_log(rewritten(path, tmp_path / "b.mcap", facts={"format": "2"}))


def test_samples_have_the_time_of_measurement_and_repeats_are_left_out(tmp_path, arm):
    ticks = random_ticks(10, start=1.0)
    ticks["age"][:] = [0.001, 0.001, 0.001, 0.05]
    ticks["age"][4] += 0.002
    recording = read_log(write_log(tmp_path / "run.mcap", arm, ticks)).recording
    np.testing.assert_allclose(recording.t, np.delete(ticks["t"], 4) - 0.001)
    np.testing.assert_array_equal(recording.q, np.delete(ticks["q"], 4, axis=0))


def test_phases_switches_and_gaps_reach_the_recording(tmp_path, arm):
    parts = [random_ticks(5, start=start) for start in (0.0, 1.0, 2.0)]
    parts[0]["phase"][:] = list(Phase)[:5]
    for part in parts:
        part["effort"][:] = np.nan
    backend, gap = {"name": "sim"}, Event(1.5, "gap", {"ticks": 7})
    items = Event(0.0, "backend", backend), parts[0], Event(1.0, "backend", backend), parts[1], gap, parts[2]
    log = read_log(write_log(tmp_path / "run.mcap", arm, *items))
    assert log.recording.powered[:6].tolist() == [False, False, True, True, True, True]
    assert log.recording.breaks == (5, 10)
    assert log.recording.effort is None
    assert "7 ticks were not recorded at 1.50 s" in log.recording.notes
    np.testing.assert_array_equal(log.recording.drive.kp[5:10], parts[1]["sent_kp"])


def test_pieces_add_up_to_the_whole_and_none_is_short(tmp_path, arm):
    ticks, last = random_ticks(3100), Event(7.0, "stop", {})
    pieces = list(read_pieces(write_log(tmp_path / "run.mcap", arm, ticks, last), rows=1000))
    assert len(pieces) == 3
    assert pieces[-1].events == (last,)
    np.testing.assert_array_equal(np.concatenate([piece.recording.q for piece in pieces]), ticks["q"])


def test_trimming_counts_from_the_first_sample(tmp_path, arm):
    path = write_log(tmp_path / "run.mcap", arm, random_ticks(1000, start=3.0))
    assert read_log(path, start=0.5, end=1.0).recording.t[[0, -1]] == pytest.approx([3.5, 4.0])
    with pytest.raises(InputError, match=r"lasts 1\.998 s"):
        read_log(path, start=5.0)


def test_another_arm_takes_the_logs_joints_by_name(tmp_path, arm):
    first = arm.joint_names[0]
    ticks = random_ticks(5, joints=3)
    fewer = arm_from_snapshot(arm.source.xml, f'urdf = "fewer.urdf"\njoints.{first}.locked = 0')
    path = write_log(tmp_path / "run.mcap", fewer, ticks)
    recording = read_log(path, arm).recording
    assert recording.measured.tolist() == [False, True, True, True]
    np.testing.assert_array_equal(recording.q, np.column_stack([np.zeros(5), ticks["q"]]))
    assert f"no position for {first}: held at zero" in recording.notes


def test_a_log_is_not_overwritten_unasked(tmp_path, arm):
    path = write_log(tmp_path / "run.mcap", arm, random_ticks(5))
    with pytest.raises(InputError, match="--force"):
        LogWriter(path, arm, started_ns=0)
    assert len(read_log(path).recording.t) == 5
