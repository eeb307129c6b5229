"""Made-up records of the loop, for tests that need no physics."""

import numpy as np

from armbridge.logs.ticks import Event, Phase, Ticks
from armbridge.logs.writer import LogWriter

STARTED_NS = 1_800_000_000_123_456_789


def random_ticks(count, joints=4, *, rate=500.0, start=0.0, seed=0):
    ticks = Ticks(np.random.default_rng(seed).normal(0, 0.3, (count, Ticks.width(joints))))
    ticks["t"][:] = start + np.arange(count) / rate
    ticks["sent_at"][:] = ticks["t"] + 1e-4
    ticks["phase"][:] = Phase.RUN
    ticks["age"][:] = 0.0
    return ticks


def feed(sink, *items, batch=10):
    for item in items:
        if isinstance(item, Event):
            sink.add_event(item)
        else:
            for first in range(0, len(item), batch):
                sink.add_ticks(Ticks(item.rows[first : first + batch]))


def write_log(path, arm, *items):
    writer = LogWriter(path, arm, started_ns=STARTED_NS)
    feed(writer, *items)
    writer.close()
    return path
