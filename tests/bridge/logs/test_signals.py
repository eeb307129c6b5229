"""Signals of the user's own, and a bridge's history."""

import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from armbridge import Bridge, Impedance, InputError, compare, read_log
from armbridge.logs import history
from armbridge.logs.read import read_pieces
from armbridge.workflows.replay.verify import verify


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    path = tmp_path_factory.mktemp("signals") / "a.mcap"
    with Bridge("bench4", log=path, rate=100) as bridge:
        bridge.record("time", True)
        for count in range(20):
            state = bridge.step("reach", 0.1)
            bridge.record("count", count)
            bridge.record("2 hände/q", state.q)
            bridge.record("2 hände q", [np.nan])
        bridge.switch("sim")
        bridge.run(Impedance(bridge.model), 0.1, until=lambda: bridge.record("count", -1))
    return path, bridge.history


def test_signals_come_back_as_recorded_and_by_the_row_from_the_file_and_the_history(recorded):
    for log in (read_log(recorded[0]), recorded[1]):
        assert log.samples["count"].values.tolist() == [*range(20), *[-1] * 10]
        assert log.samples["count"].t[:20] == pytest.approx(0.09 + 0.1 * np.arange(20))
        assert np.array_equal(log.signals["2 hände/q"][9:199:10], log.q[9:199:10])
        assert np.isnan(log.signals["count"][:9]).all() and log.signals["count"][9:20].tolist() == [
            0
        ] * 10 + [1]
        assert log.signals["2 hände q"].shape == (210, 1)
        assert {"count", "2 hände/q[3]", "signals.time"} < log.columns().keys()
        assert [event.kind for event in log.events] == ["backend", "run", "stop"] * 2
    assert verify(recorded[0]).identical


def test_a_part_of_a_log_begins_with_the_value_in_force(recorded):
    whole = read_log(recorded[0]).signals["count"]
    assert np.array_equal(read_log(recorded[0], start=0.55, end=1.25).signals["count"], whole[55:126])
    pieces = [piece.signals["count"] for piece in read_pieces(recorded[0], rows=50)]
    assert len(pieces) > 1 and np.array_equal(np.concatenate(pieces), whole, equal_nan=True)


def test_a_ros_library_reads_a_signal(recorded):
    with AnyReader([recorded[0]]) as reader:
        topic = reader.topics["/armbridge/signals/count"]
        values = [
            reader.deserialize(raw, each.msgtype).value for each, _, raw in reader.messages(topic.connections)
        ]
        assert values[:20] == list(range(20))
        assert len([name for name in reader.topics if name.startswith("/armbridge/signals/_2_h_nde_q")]) == 2


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("x", [1, 2], r"had \(\) before"),
        ("y", "3", "record a number"),
        ("y", None, "record a number"),
        ("y", [[1], [2, 3]], "record a number"),
        ("y", np.eye(2), "record a number"),
        ("y", np.zeros(1025), "up to 1024"),
        ("a\nb", 1, "one line"),
        (3, 1, "name"),
    ],
)
def test_what_is_no_signal_is_refused(name, value, words):
    with Bridge("bench4") as bridge:
        bridge.record("x", 1)
        with pytest.raises(InputError, match=words):
            bridge.record(name, value)


def test_the_history_needs_no_file_and_keeps_only_the_latest(monkeypatch):
    monkeypatch.setattr(history, "MOST_BYTES", 2**20)
    with Bridge("bench4") as bridge:
        with pytest.raises(InputError, match="no history yet"):
            bridge.history  # noqa: B018
        state = bridge.step("reach", 1.01)
        assert (len(bridge.history.t), bridge.history.t[-1]) == (505, state.t)
        assert not compare(bridge.history).findings
        state, log = bridge.step("home", 3), bridge.history
    assert 1000 < len(log.t) < 1500 and log.t[-1] == state.t
    assert log.events[0].kind == "backend" and "only the last" in log.recording.notes[-1]
