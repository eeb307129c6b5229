"""Every way out ends in the stop policy, as the emulated arm's own state shows."""

import os
import signal
import sys
import threading
import time
from contextlib import nullcontext
from itertools import count

import numpy as np
import pytest

from armbridge import Fault, GravityCompensation, Impedance, InputError
from armbridge.bridge import Bridge
from armbridge.clock import SteppedClock
from armbridge.logs.ticks import Phase
from armbridge.sim.emulated import open_emulated
from armbridge.sim.stand import Stand
from tests.arms import Kept, Returns
from tests.bridge.runtime.test_guard import BENCH4, emulated

HOME, RAISED = BENCH4.home, BENCH4.pose("reach")


def raised_arm(**keys):
    bridge, backend = emulated(BENCH4.changed(rate=200, **keys), "home")
    bridge.run(Impedance(bridge.model), to=RAISED)
    return bridge, backend


def afterwards(backend, seconds=0.5):
    """The emulated arm, a while after the host has gone."""
    backend.emulator.advance(backend.plant.time + seconds)
    return backend.plant


class Impatient(Kept):
    """Presses Ctrl-C once in each of these batches of ticks of a stop."""

    def __init__(self, bridge, at=(2,)):
        super().__init__(bridge)
        self._at, self._batches = at, count(1)

    def add_ticks(self, ticks):
        super().add_ticks(ticks)
        if (ticks["phase"] == Phase.STOP).all() and next(self._batches) in self._at:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def failing(state, target):
    raise ZeroDivisionError


def signalling(number):
    def update(state, target):
        os.kill(os.getpid(), number)
        return state.command

    return update


@pytest.mark.parametrize(
    ("update", "error"),
    [
        (lambda state, target: state.command, None),
        (failing, ZeroDivisionError),
        (lambda state, target: state.q * np.nan, Fault),
        (signalling(signal.SIGINT), KeyboardInterrupt),
        (lambda state, target: sys.exit(), SystemExit),
    ],
)
def test_a_raised_arm_is_parked_slowly_and_only_then_released(update, error):
    handler = signal.getsignal(signal.SIGINT)
    bridge, backend = raised_arm()
    with pytest.raises(error) if error else nullcontext(), bridge:
        kept = Kept(bridge)
        bridge.run(Returns(update), 0.05)
    plant = afterwards(backend)
    assert plant.resting
    assert plant.q == pytest.approx(HOME, abs=0.06)
    assert (np.abs(kept.ticks()["qd"]) < 0.3 * BENCH4.limits.velocity).all()
    assert kept.details("stop")[0]["outcome"] == "parked and released"
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_ctrl_c_that_comes_twice_at_once_counts_as_one(monkeypatch):
    monkeypatch.setattr("armbridge.runtime.stopping._ECHO_SECONDS", 60.0)
    bridge, backend = raised_arm()
    with pytest.raises(KeyboardInterrupt), bridge:
        Impatient(bridge, at=(1, 2, 3))
        bridge.run(Returns(signalling(signal.SIGINT)), 1)
    assert afterwards(backend).resting


def test_a_second_ctrl_c_brakes_the_parking_and_holds(monkeypatch):
    monkeypatch.setattr("armbridge.runtime.stopping._ECHO_SECONDS", 0.0)
    bridge, backend = raised_arm()
    with pytest.raises(KeyboardInterrupt), bridge:
        kept = Impatient(bridge, at=(5,))
        bridge.run(Returns(signalling(signal.SIGINT)), 1)
    left_at = backend.plant.q
    assert min(np.abs(left_at - pose).max() for pose in (HOME, RAISED)) > 0.2
    assert afterwards(backend, 2.0).q == pytest.approx(left_at, abs=0.02)
    assert kept.details("stop")[0]["outcome"] == "left holding its pose"


def test_the_arm_parks_at_the_pose_in_its_file():
    bridge, backend = raised_arm(stop={"pose": "side"})
    bridge.close()
    plant = afterwards(backend)
    assert plant.resting
    assert plant.q == pytest.approx(BENCH4.pose("side"), abs=0.06)


@pytest.mark.parametrize(
    ("policy", "powered", "kp"), [("hold", True, True), ("damp", True, False), ("release", False, False)]
)
def test_the_other_policies_leave_the_drives_as_they_say(policy, powered, kp):
    bridge, backend = raised_arm(stop={"policy": policy})
    bridge.close()
    plant = afterwards(backend, 0.01)
    assert plant.q == pytest.approx(RAISED, abs=0.02)
    assert plant.drives[5].all() == powered
    assert (powered and plant.drives[2].all()) == kp


def test_an_arm_that_is_blocked_on_its_way_to_park_is_held_and_not_released():
    bridge, backend = raised_arm(joints={"base": {"effort": 1.0}})
    backend.plant.external[0] = 1.3
    with pytest.raises(Fault, match="left holding its pose, since it could not park: base"):
        bridge.close()
    assert afterwards(backend).drives[5].all()


def test_a_policy_that_the_servos_cannot_keep_is_refused_before_enabling():
    bridge, backend = emulated(BENCH4.changed(rate=200, bus={"driver": "dynamixel"}, stop={"policy": "hold"}))
    with bridge, pytest.raises(InputError, match="cannot hold without the host"):
        bridge.run(Impedance(bridge.model), 1)
    assert backend.plant.resting


def test_a_switch_stops_the_old_arm_and_starts_the_new_one_from_its_own_pose():
    with Bridge("bench4", clock="stepped") as bridge:
        kept = Kept(bridge)
        bridge.run(Impedance(bridge.model), to=RAISED)
        bridge.switch("emulated")
        assert bridge.run(Impedance(bridge.model), 0.3).q == pytest.approx(HOME, abs=0.01)
        bridge.run(Impedance(bridge.model), to="side")
        bridge.switch("sim", start="measured")
        assert bridge.run(GravityCompensation(bridge.model), 0.1).q == pytest.approx(
            BENCH4.pose("side"), abs=0.01
        )
        with pytest.raises(InputError, match="starts where it is"):
            bridge.switch("hardware", port="unused", start="measured")
    assert [each["outcome"] for each in kept.details("stop")][1] == "parked and released"
    assert (np.diff(kept.ticks()["t"]) > 0).all()


@pytest.mark.realtime
def test_an_arm_is_held_between_runs_and_parked_when_its_controller_hangs():
    with Bridge("bench4", "emulated", rate=100) as bridge:
        kept = Kept(bridge)
        raised = bridge.run(Impedance(bridge.model), to="0,0,1.7,1").q
        time.sleep(0.6)
        assert bridge.state.q == pytest.approx(raised, abs=0.02)
        with pytest.raises(Fault, match="hung"):
            bridge.run(Returns(lambda state, target: time.sleep(600)), 1)
        assert bridge.state.q == pytest.approx(HOME, abs=0.06)
    assert np.ptp(kept.ticks(Phase.HOLD)["t"]) > 0.4
    assert kept.details("stop")[0]["outcome"] == "parked and released"


def test_servos_that_cannot_hold_unaided_are_parked_without_the_one_that_went_silent():
    bridge, backend = raised_arm(bus={"driver": "dynamixel"}, joints={"shoulder": {"effort": 4.0}})
    backend.emulator.inject("silent=4")
    with bridge, pytest.raises(Fault, match=r"wrist \(id 4\) has not answered"):
        kept = Kept(bridge)
        bridge.run(Impedance(bridge.model), 1)
    assert kept.ticks()["q"][-1, :3] == pytest.approx(HOME[:3], abs=0.1)
    assert np.abs(kept.ticks()["qd"][:, :3]).max() < 2


def test_ctrl_c_while_a_switch_parks_the_arm_ends_the_program_afterwards():
    bridge, backend = raised_arm()
    with bridge, pytest.raises(KeyboardInterrupt):
        Impatient(bridge)
        bridge.switch("sim")
    assert afterwards(backend).resting


def test_position_mode_joints_keep_holding_when_a_mixed_arm_cannot_be_parked():
    joints = {"shoulder": {"mode": "position", "effort": 4.0}, "base": {"effort": 1.0}}
    bridge, backend = raised_arm(bus={"driver": "dynamixel"}, joints=joints)
    backend.plant.external[0] = 1.3
    with pytest.raises(Fault, match="but for shoulder, left holding"):
        bridge.close()
    assert (afterwards(backend).drives[5] > 0).tolist() == [False, True, False, False]


@pytest.mark.parametrize(("rate", "words"), [(5, "watchdog"), (20, "cannot hold shoulder firmly")])
def test_a_rate_too_low_to_keep_the_arm_up_is_refused(rate, words):
    bridge, backend = emulated(BENCH4.changed(rate=rate, bus={"driver": "dynamixel"}))
    with bridge, pytest.raises(InputError, match=words):
        bridge.run(Impedance(bridge.model), 1)
    assert afterwards(backend).resting


def test_an_arm_that_lies_a_little_past_a_limit_can_be_run_and_parked():
    arm, clock = BENCH4.changed(rate=200, joints={"elbow": {"upper": 2.0}}), SteppedClock()
    backend = open_emulated(arm, clock, HOME + np.array([0, 0, 0.08, 0]))
    with Bridge(arm, backend, clock=clock) as bridge:
        assert bridge.run(Impedance(bridge.model), to="0,-0.5,1.8,1").q[2] == pytest.approx(1.8, abs=0.02)
    assert afterwards(backend).resting


def test_a_signal_handler_may_close_the_bridge_in_the_middle_of_a_run():
    previous = signal.signal(signal.SIGTERM, lambda *_: bridge.close())
    try:
        bridge, backend = raised_arm()
        bridge.run(Returns(signalling(signal.SIGTERM)), 1e6)
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert afterwards(backend).resting


def test_a_signal_during_a_faults_parking_still_ends_the_program():
    bridge, backend = raised_arm()
    with bridge, pytest.raises(KeyboardInterrupt):
        Impatient(bridge)
        bridge.run(Returns(lambda state, target: state.q * np.nan), 1)
    assert afterwards(backend).resting


def test_closing_ends_a_run_in_another_thread_and_parks():
    bridge, backend = raised_arm()
    running = threading.Event()
    worker = threading.Thread(
        target=bridge.run, args=[Impedance(bridge.model)], kwargs={"until": running.set}
    )
    worker.start()
    running.wait()
    bridge.close()
    worker.join()
    assert afterwards(backend).resting


@pytest.mark.realtime
def test_a_run_whose_until_blocks_is_taken_over_too():
    with Bridge("bench4", clock="real", rate=100) as bridge, pytest.raises(Fault, match="hung"):
        bridge.run(Impedance(bridge.model), until=lambda: time.sleep(600))


def test_an_emulated_arm_is_caught_where_it_last_lay_run_after_run():
    stand, off = Stand([np.zeros(1)], ["rad"]), np.zeros(1, dtype=bool)
    for lies_at, is_caught in ((0.1, True), (0.2, True), (0.3, True), (0.6, False)):
        stand.update(~off, np.ones(1), np.zeros(1), 1.0)
        stand.update(off, np.full(1, lies_at), np.zeros(1), 0.001)
        assert stand.under.all() == is_caught


def test_ctrl_c_during_the_stop_does_not_hide_the_fault_that_caused_it(caplog):
    bridge, _ = raised_arm()
    with pytest.raises(KeyboardInterrupt), bridge:
        Impatient(bridge)
        bridge.run(Returns(lambda state, target: state.q * np.nan), 1)
    assert "Values must be finite" in caplog.text
    assert "The arm was parked and released." in caplog.text
