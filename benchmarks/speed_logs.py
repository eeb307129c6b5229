"""Writing and reading a 1 kHz log of seven joints, beside the `mcap` package on the same messages."""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from mcap.reader import make_reader
from mcap.writer import Writer

from armbridge.config.arm import Arm
from armbridge.config.load import arm_from_snapshot
from armbridge.logs.read import read_log
from armbridge.logs.ticks import Phase, Ticks
from armbridge.logs.writer import LogWriter
from benchmarks.harness import Row, best_times, report

JOINTS, RATE, BATCH = 7, 1000, 20


def chain() -> Arm:
    parts = ['<link name="0"/>']
    for number in range(1, JOINTS + 1):
        ends = f'<parent link="{number - 1}"/><child link="{number}"/>'
        parts.append(f'<link name="{number}"/><joint name="joint{number}" type="continuous">{ends}</joint>')
    return arm_from_snapshot(f'<robot name="chain">{"".join(parts)}</robot>', 'urdf = "chain.urdf"')


def one_second() -> Ticks:
    """Noise in every signal, which compresses worse than any real run."""
    ticks = Ticks(np.random.default_rng(0).normal(size=(RATE, Ticks.width(JOINTS))))
    ticks["phase"][:], ticks["age"][:] = Phase.RUN, 0.0
    return ticks


def write(path: Path, arm: Arm, seconds: int) -> None:
    ticks, writer = one_second(), LogWriter(path, arm, started_ns=time.time_ns(), overwrite=True)
    for second in range(seconds):
        ticks["t"][:] = ticks["sent_at"][:] = second + np.arange(RATE) / RATE
        for first in range(0, RATE, BATCH):
            writer.add_ticks(Ticks(ticks.rows[first : first + BATCH]))
    writer.close()


def peer_read(path: Path) -> list[tuple[int, int, bytes]]:
    with path.open("rb") as file:
        messages = make_reader(file, validate_crcs=True).iter_messages()
        return [(message.channel_id, message.log_time, message.data) for _, _, message in messages]


def peer_write(path: Path, messages: list[tuple[int, int, bytes]]) -> None:
    """Messages that are already encoded, flushed as often as ours are."""
    with path.open("wb") as file:
        writer = Writer(file)
        writer.start("ros2")
        for topic in ("states", "ticks"):
            writer.register_channel(topic, "cdr", 0)
        for count, (channel, time_ns, data) in enumerate(messages):
            writer.add_message(channel, time_ns, data, time_ns)
            if count % 400 == 0:
                writer.flush()
        writer.finish()


def rows() -> Iterator[Row]:
    arm, seconds = chain(), 30
    per_tick = 1e6 / (seconds * RATE)
    with tempfile.TemporaryDirectory() as folder:
        path, other = Path(folder, "ours.mcap"), Path(folder, "theirs.mcap")
        write(path, arm, seconds)
        messages = peer_read(path)
        decoded = Ticks(np.array([np.frombuffer(data, offset=4) for _, _, data in messages[1::2]]))
        np.testing.assert_array_equal(read_log(path).recording.q, decoded["q"])

        ours, theirs = best_times(
            lambda: write(path, arm, seconds), lambda: peer_write(other, messages), rounds=3
        )
        peer = "mcap's Writer, given encoded messages"
        yield Row(
            "writing a log", peer, ours * per_tick, theirs * per_tick, "us a tick", "faster", ours < theirs
        )
        ours, theirs = best_times(lambda: read_log(path), lambda: peer_read(path), rounds=3)
        peer = "mcap's reader, with no decoding"
        yield Row(
            "reading a log", peer, ours * per_tick, theirs * per_tick, "us a tick", "faster", ours < theirs
        )


if __name__ == "__main__":
    sys.exit(report(rows()))
