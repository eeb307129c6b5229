import threading

import numpy as np
import pytest

from armbridge import ArmbridgeError, Impedance
from armbridge.bridge import Bridge
from armbridge.logs.ticks import Ticks
from armbridge.runtime.recorder import Recorder
from tests.arms import Kept


def test_a_stalled_sink_costs_a_recorded_gap_and_never_makes_the_loop_wait():
    stalled, freed = threading.Event(), threading.Event()

    class Stalling(Kept):
        def add_ticks(self, ticks):
            stalled.set()
            freed.wait()
            super().add_ticks(ticks)

    kept, row = Stalling(), np.zeros(Ticks.width(1))
    recorder = Recorder(kept, real_time=True)
    recorder.add_tick(row)
    stalled.wait()
    for _ in range(25_000):
        recorder.add_tick(row)
    freed.set()
    recorder.finish()
    [gap] = kept.details("gap")
    assert (len(kept.ticks()), gap["ticks"]) == (20_001, 5_000)


def test_a_sink_that_fails_does_not_stop_the_arm_and_is_reported_at_the_end():
    class Full(Kept):
        def add_ticks(self, ticks):
            raise ArmbridgeError("the disk is full")

    bridge = Bridge("bench4")
    Full(bridge)
    kept = Kept(bridge)
    bridge.run(Impedance(bridge.model), 0.5)
    with pytest.raises(ArmbridgeError, match="disk is full"):
        bridge.close()
    assert len(kept.run) == 250


@pytest.mark.parametrize("is_late", [False, True])
def test_a_sink_hears_once_of_the_backend_whenever_it_is_attached(is_late):
    with Bridge("bench4") as bridge:
        if is_late:
            bridge.watch(0.01)
        kept = Kept(bridge)
    assert [each["name"] for each in kept.details("backend")] == ["sim"]
