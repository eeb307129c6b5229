"""The stop button, pressed on another thread, whatever the bridge is doing."""

import threading

import pytest

from armbridge import Fault, Impedance, read_log
from armbridge.bridge import Bridge, attach, halt


def refuses_to_run(bridge):
    with pytest.raises(Fault, match="stop button") as raised:
        bridge.run(Impedance(bridge.model), 0.1)
    return raised.value.cause == "halted"


def test_an_arm_that_was_not_yet_powered_never_is():
    with Bridge("bench4", "emulated", clock="stepped") as bridge:
        halt(bridge)
        assert refuses_to_run(bridge) and bridge.state.command is None


def test_a_held_arm_is_parked_once_and_it_is_no_fault(tmp_path):
    with Bridge("bench4", "emulated", clock="stepped", log=tmp_path / "run.mcap") as bridge:
        bridge.run(Impedance(bridge.model), 0.05)
        halt(bridge)
        halt(bridge)
        assert refuses_to_run(bridge)
    ends = [event for event in read_log(tmp_path / "run.mcap").events if event.kind in ("stop", "fault")]
    assert [event.details.get("outcome") for event in ends] == ["parked and released"]


@pytest.mark.realtime
def test_the_arm_is_stopped_while_the_users_code_is_stuck(tmp_path):
    class Stuck(Impedance):
        def reset(self, state):
            presser = threading.Thread(target=halt, args=(bridge,))
            presser.start()
            presser.join()
            assert stopped.wait(60)

    class Listener:
        add_ticks = close = staticmethod(lambda *ticks: None)
        add_event = staticmethod(lambda event: event.kind == "stop" and stopped.set())

    stopped = threading.Event()
    with Bridge("bench4", clock="real", log=tmp_path / "run.mcap") as bridge:
        attach(bridge, Listener())
        with pytest.raises(Fault, match="stop button"):
            bridge.run(Stuck(bridge.model), 5.0)
    assert stopped.is_set()
