import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.reader import make_reader

from armbridge import Bridge, Impedance
from armbridge.logs.read import read_log
from armbridge.logs.ticks import Event
from armbridge.logs.writer import LogWriter
from armbridge_urdf.errors import ArmbridgeError, InputError
from tests.bridge.logs.records import feed, random_ticks, write_log

TICKS = random_ticks(1000)


@pytest.fixture(scope="module")
def whole(tmp_path_factory, arm):
    return write_log(tmp_path_factory.mktemp("logs") / "whole.mcap", arm, TICKS)


def read_bytes(whole, data, arm=None):
    (path := whole.with_name("damaged.mcap")).write_bytes(data)
    return read_log(path, arm).recording


@settings(max_examples=60, deadline=None, derandomize=True)
@given(place=st.floats(0, 1, exclude_max=True), junk=st.binary(max_size=12), cut=st.booleans())
def test_a_damaged_log_gives_true_samples_or_a_clear_error(whole, arm, place, junk, cut):
    data = whole.read_bytes()
    # Cubed, so that the header gets its share.
    at = int(place**3 * len(data))
    try:
        recording = read_bytes(whole, data[:at] + junk + (b"" if cut else data[at + len(junk) :]), arm)
    except InputError:
        assert at < 0.05 * len(data)
        return
    np.testing.assert_array_equal(recording.q, TICKS["q"][np.rint(recording.t * 500).astype(int)])
    if len(recording.t) < len(TICKS):
        assert "damaged" in recording.notes[0]


@pytest.mark.parametrize("junk", [b"\x55", bytes(100_000)], ids=["one byte", "a hole"])
def test_what_follows_damage_is_saved_and_not_joined_to_what_came_before(whole, junk):
    data = whole.read_bytes()
    middle = len(data) // 2
    recording = read_bytes(whole, data[:middle] + junk + data[middle + len(junk) :])
    assert recording.t[[0, -1]].tolist() == TICKS["t"][[0, -1]].tolist()
    assert recording.breaks == tuple(np.flatnonzero(np.diff(recording.t) > 0.003) + 1) != ()


def test_a_cut_log_says_how_much_was_saved(whole):
    recording = read_bytes(whole, whole.read_bytes()[:400_000])
    assert f"{len(recording.t)} ticks ({recording.t[-1]:.2f} s) were saved" in recording.notes[0]


@contextmanager
def disk_full_at(size):
    """Python ignores SIGXFSZ, so a write past this limit fails as on a full disk, after a partial one."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_disk_that_is_full_for_a_while_leaves_a_recorded_gap(tmp_path, arm):
    path, note = tmp_path / "run.mcap", Event(3.0, "fault", {"message": "x" * 100})
    writer = LogWriter(path, arm, started_ns=0)
    feed(writer, TICKS)
    with disk_full_at(path.stat().st_size + 50):
        feed(writer, random_ticks(500, start=2.0), note)
    feed(writer, random_ticks(500, start=3.0))
    writer.close()

    log = read_log(path)
    gap, kept = log.events
    assert (gap.kind, kept) == ("gap", note)
    assert gap.details["ticks"] + len(log.recording.t) == 2000
    assert len(log.recording.breaks) == 1
    with path.open("rb") as file:
        messages = make_reader(file, validate_crcs=True).iter_messages("/joint_states")
        assert len(list(messages)) == len(log.recording.t)


def test_a_full_disk_does_not_stop_the_arm_and_is_reported_at_the_end(tmp_path, arm):
    path = tmp_path / "run.mcap"
    bridge = Bridge(arm, log=path)
    bridge.run(Impedance(bridge.model), seconds=0.3)
    with disk_full_at(path.stat().st_size + 50):
        state = bridge.run(Impedance(bridge.model), to="reach")
        with pytest.raises(ArmbridgeError, match=r"cut short .* (\d+) ticks were saved") as caught:
            bridge.close()
    np.testing.assert_allclose(state.q, arm.pose("reach"), atol=0.01)
    assert f" {len(read_log(path).recording.t)} ticks were saved" in str(caught.value)


KILLED = """
import os, sys
from armbridge import Bridge, Impedance

class Doomed(Impedance):
    def update(self, state, target):
        if state.t > self._since + 1.3:
            print(state.t, flush=True)
            os.kill(bridge._connection.supervisor._child.pid, 9)  # or it would close the log
            os.kill(os.getpid(), 9)
        return super().update(state, target)

with Bridge("bench4", log=sys.argv[1], clock="real") as bridge:
    bridge.run(Doomed(bridge.model), seconds=60)
"""


@pytest.mark.realtime
def test_a_killed_run_lacks_at_most_half_a_second(tmp_path):
    path = tmp_path / "run.mcap"
    killed = subprocess.run([sys.executable, "-c", KILLED, path], capture_output=True, timeout=300)
    assert killed.returncode == -signal.SIGKILL
    recording = read_log(path).recording
    assert float(killed.stdout) - recording.t[-1] < 0.5
    assert "was not closed" in recording.notes[0]
