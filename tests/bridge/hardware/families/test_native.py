"""What is particular to the native driver and device."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armbridge import Bridge, ComputedTorque, Impedance
from armbridge.clock import SteppedClock
from armbridge.config.load import load_arm
from armbridge.errors import BusError, Fault
from armbridge.hardware.family import Feedback, Motor, Setup
from armbridge.hardware.native import CAN_FAMILY, FAMILY
from armbridge.hardware.wiring import setup_of
from armbridge.logs.ticks import AGE, TEMPERATURE, TORQUE, Q
from armbridge.sim.emulated import SteppedEmulation
from armbridge.sim.emulation.device import Reply
from armbridge.sim.emulation.emulator import Emulator
from armbridge.sim.emulation.loopback import loopback
from armbridge_protocol import native
from armbridge_protocol.native import Kind
from benchmarks.servo_arms import servo_arm
from tests.bridge.hardware.bench import RATE, Bench, on_shafts

both = pytest.mark.parametrize("driver", ["native", "native-can"])


def connected(family, motors=4):
    setup = Setup(tuple(Motor(f"j{i}", i + 1, "generic", False, 5.0) for i in range(motors)), family.bitrate)
    emulator = Emulator(family, setup)
    link = loopback(emulator, SteppedClock())
    driver = family.driver(link, setup)
    driver.roll_call()
    return driver, emulator, link


def tamper(emulator, change):
    """Passes each record that the serial device sends through `change`."""
    receive, decoder = emulator.device.receive, native.SerialDecoder()

    def tampered(*request):
        records = native.split(b"".join(decoder.feed(reply.data) for reply in receive(*request)))
        return [Reply(native.to_serial(b"".join(map(change, records))))] if records else []

    emulator.device.receive = tampered


@both
def test_after_its_watchdog_the_device_holds_ignores_commands_and_can_be_enabled_again(driver):
    bench = Bench(driver).raise_arm()
    raised = bench.plant.q
    bench.wait(0.5)
    with pytest.raises(Fault, match=r"got no command within bus.watchdog"):
        bench.read()
    bench.backend.write(np.zeros((5, 4)))
    bench.wait(0.5)
    np.testing.assert_allclose(bench.backend.plant.q, raised, atol=0.03)

    bench.backend.enable(RATE)
    bench.glide(bench.arm.home, 1.0)
    np.testing.assert_allclose(bench.plant.q, bench.arm.home, atol=0.08)


def test_reads_do_not_feed_the_watchdog():
    bench = Bench("native").raise_arm()
    with pytest.raises(Fault, match="watchdog"):
        for _ in range(40):
            bench.wait(0.01)
            bench.read()


def test_the_hold_carries_the_arm_whatever_the_last_command_was():
    bench = Bench("native").raise_arm()
    command = bench.command(bench.reading[Q])
    command[TORQUE] = 0
    bench.backend.write(command)
    bench.wait(bench.arm.file.bus.watchdog + 0.005)
    caught_at = bench.backend.plant.q
    bench.wait(1.0)
    np.testing.assert_allclose(bench.backend.plant.q, caught_at, atol=0.01)


def test_a_late_answer_shows_the_age_of_its_own_request():
    bench = Bench("native")
    bench.backend.emulator.inject("delay=0.08")
    for _ in range(20):
        bench.read()
    assert ((bench.reading[AGE] > 0.08) & (bench.reading[AGE] < 0.14)).all()


def test_an_overheated_drive_is_not_enabled_and_the_others_go_off_again():
    backend, rig = on_shafts(servo_arm("native"), np.zeros(4))
    rig.temperature[1] = 90
    with pytest.raises(BusError, match=r"shoulder \(id 2\) did not switch on: it is overheated"):
        backend.enable(RATE)
    assert not rig.drives[5].any()


def test_another_version_of_the_protocol_is_refused():
    driver, emulator, _ = connected(FAMILY)
    tamper(emulator, lambda each: each[:3] + b"\x02" + each[4:])
    driver.roll_call()
    with pytest.raises(BusError, match="speaks version 2"):
        driver.connect()


def test_a_device_whose_clock_stands_still_is_reported():
    driver, emulator, link = connected(FAMILY, motors=1)
    tamper(emulator, lambda each: each[:4] + bytes(4) + each[8:] if each[0] == Kind.HEALTH else each)
    feedback = Feedback(1)
    for _ in range(30):
        driver.read(feedback, 0.01)
        link.clock.sleep_until(link.clock.now() + 0.01)
    assert "clock that stands still" in feedback.errors[0]


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(Kind), st.integers(0, 5), st.binary(min_size=10, max_size=10))))
def test_any_records_leave_driver_and_device_able_to_go_on(junk):
    records = b"".join(bytes([kind, joint]) + rest for kind, joint, rest in junk)
    driver, emulator, link = connected(FAMILY)
    feedback = Feedback(4)
    link.send(native.to_serial(records))
    receive = emulator.device.receive
    tamper(emulator, lambda each: records)
    driver.read(feedback, 0.1)

    emulator.device.receive, emulator.rig.position[:] = receive, 0.25
    link.clock.sleep_until(link.clock.now() + 1)
    driver.read(feedback, 0.1)
    assert feedback.values[Q].tolist() == [0.25] * 4


@pytest.mark.parametrize("family", [FAMILY, CAN_FAMILY], ids=["serial", "can"])
@pytest.mark.parametrize("motors", [1, 4, 9, 20])
def test_the_default_rate_leaves_the_bus_room_to_spare(family, motors):
    driver, _, link = connected(family, motors)
    feedback, began = Feedback(motors), link.clock.now()
    for _ in range(motors):
        driver.read(feedback, 0.1)
    tick = (link.clock.now() - began) / motors + driver.write_time
    assert tick * family.default_rate(motors) < 0.6
    assert np.isfinite(feedback.values[TEMPERATURE]).all()


@pytest.mark.parametrize("family", [FAMILY, CAN_FAMILY], ids=["serial", "can"])
def test_a_scan_finds_the_joints_only_at_their_bit_rate(family):
    _, _, link = connected(family)
    assert [found.id for found in family.find(link, ())] == [1, 2, 3, 4]
    link.set_bitrate(500_000)
    assert family.find(link, ()) == []


def test_position_only_joints_share_the_bus_with_torque_ones():
    arm = servo_arm("native").changed(joints={"elbow": {"mode": "position"}}, rate=100)
    assert setup_of(arm).motors[2].stiffness > 0
    with Bridge(arm, "emulated", clock="stepped") as bridge:
        state = bridge.run(Impedance(bridge.model), to="raised")
    np.testing.assert_allclose(state.q, arm.pose("raised"), atol=0.03)


def test_a_prismatic_joint_is_driven_in_metres_over_classic_can():

    arm = load_arm("elevator").changed(bus={"driver": "native-can"}, rate=200)
    arm = replace(arm, file=arm.file.model_copy(update={"scene": None}))
    clock = SteppedClock()
    backend = SteppedEmulation(arm, clock, arm.pose("front"))
    goal = arm.pose("front") + np.array([0.2, 0.1])
    with Bridge(arm, backend, clock=clock) as bridge:
        state = bridge.run(ComputedTorque(bridge.model), to=goal)
        np.testing.assert_allclose(state.q, backend.plant.q, atol=1e-4)
    np.testing.assert_allclose(state.q, goal, atol=0.01)


def test_a_scan_waits_once_for_a_board_that_its_own_opening_of_the_port_has_restarted():
    setup = Setup((Motor("j", 1, "generic", True, 5.0),), 250_000)
    link = loopback(Emulator(FAMILY, setup, faults=["cable@0-1.9"]), SteppedClock())  # in its bootloader
    assert [servo.id for servo in FAMILY.find(link, FAMILY.ids)] == [1]
    link.set_bitrate(115_200)
    began = link.clock.now()
    assert FAMILY.find(link, FAMILY.ids) == []
    assert link.clock.now() - began < 0.5
