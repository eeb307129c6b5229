"""Trouble on the bus in mid-move, through the whole loop."""

import numpy as np
import pytest

from armbridge import Bridge, Position
from armbridge.errors import BusError, Fault
from armbridge.hardware.registry import DRIVERS
from armbridge.logs.ticks import POSITION
from armbridge.sim.stand import Stand
from benchmarks import faults
from tests.bridge.hardware.bench import Bench

on_servos = pytest.mark.parametrize("driver", DRIVERS)
on_can = pytest.mark.parametrize("driver", ["native-can", "damiao", "robstride"])


def bridge_on(bench):
    return Bridge(bench.arm, bench.backend, clock=bench.clock)


@on_servos
def test_reads_wait_longer_for_a_bus_that_turns_slow_but_not_for_one_silent_motor(driver):
    bench = Bench(driver).raise_arm()
    backend, raised = bench.backend, bench.arm.pose("raised")
    backend.emulator.inject("delay=0.016@0-0.7")
    bench.glide(raised, 0.15)
    timeouts = backend.health.timeouts
    bench.glide(raised, 0.1)
    assert backend.health.timeouts - timeouts <= 1  # of ten reads

    backend.emulator.inject("silent=3")
    bench.glide(raised, 0.4)
    began = bench.clock.now()
    bench.glide(raised, 0.1)
    assert bench.clock.now() - began < 0.16


@on_can
def test_a_brief_jam_is_counted_and_a_long_one_is_a_latched_fault(driver):
    bench = Bench(driver)
    with bridge_on(bench) as bridge:
        bridge.run(Position(bridge.model), seconds=0.1)
        bench.backend.emulator.inject("jam@0.1-0.18")
        bridge.run(Position(bridge.model), seconds=0.4)
        assert bench.backend.health.dropped > 0

        bench.backend.emulator.inject("jam@0-2")
        with pytest.raises(Fault, match="and every other servo have not answered") as first:
            bridge.run(Position(bridge.model), seconds=3)
        bench.wait(3)
        with pytest.raises(Fault) as second:
            bridge.run(Position(bridge.model), seconds=1)
    assert second.value is first.value


@on_can
@pytest.mark.parametrize("outage", ["jam", "cable"])
def test_commands_from_during_an_outage_are_not_delivered_when_it_ends(driver, outage):
    bench = Bench(driver).raise_arm()
    emulator, raised = bench.backend.emulator, bench.arm.pose("raised")
    goals, receive = [], emulator.device.receive

    def tapped(*frame):
        replies = receive(*frame)
        goals.append(emulator.rig.drives[POSITION, 0])
        return replies

    emulator.device.receive = tapped
    emulator.inject(f"{outage}@0-0.2")
    began = bench.clock.now()
    while bench.clock.now() - began < 0.3:
        bench.read()
        elapsed = bench.clock.now() - began
        bench.backend.write(bench.command(raised + 0.2 * (0.002 < elapsed < 0.15)))
        bench.wait(0.005)
    assert len(goals) > 50
    np.testing.assert_allclose(goals, raised[0], atol=0.001)


def test_a_late_reply_with_four_temperatures_is_not_taken_for_two_positions():
    case = faults.Case("dynamixel", "delay", 0, start=2.331, length=np.inf, amount=0.016, own=True)
    assert faults.run(case, seed=1510).outcome in ("recovered", "parked")


@pytest.mark.parametrize(
    ("driver", "kind"),
    [
        ("native", "cable"),
        ("native-can", "reboot"),
        ("dynamixel", "loss"),
        ("feetech", "overheat"),
        ("damiao", "unplug"),
        ("damiao", "stall"),
        ("robstride", "cable"),
        ("robstride", "reboot"),
        ("dynamixel", "kill"),
        ("native-can", "garbage"),
        (faults.UNATTENDED, "freeze"),
    ],
)
def test_a_seeded_fault_run_ends_safely(driver, kind):
    assert faults.run(faults.draw(driver, kind, seed=1), seed=1).outcome in faults.OUTCOMES


@pytest.mark.parametrize("driver", ["native", "damiao"])
def test_an_arm_that_is_parked_as_one_servo_falls_silent_lies_on_its_stand(driver):
    bench = Bench(driver).raise_arm()
    bench.glide(bench.arm.home, 1.5)
    bench.backend.emulator.inject("silent=4")
    with pytest.raises(BusError, match="wrist"):
        bench.backend.stop("release")
    bench.wait(2.0)
    assert bench.backend.plant.resting


def test_the_stand_is_taken_from_a_motor_that_was_left_on_once_it_moves_away():
    stand, still, one_on = Stand([np.zeros(2)], ["rad"] * 2), np.zeros(2), np.array([True, False])
    stand.update(np.ones(2, dtype=bool), still, still, 1.0)
    for q, is_under in ((0.0, True), (0.1, True), (0.2, False)):
        stand.update(one_on, np.array([q, 0.0]), still, 1.0)
        assert stand.under.tolist() == [is_under, True]


def test_an_arm_that_is_knocked_off_its_park_pose_just_as_it_stops_is_brought_back():
    case = faults.Case(
        "robstride, no timeout", "garbage", 0, start=0.609, length=np.inf, amount=None, own=True
    )
    assert faults.run(case, seed=260).outcome == "parked"
