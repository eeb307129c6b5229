"""The Damiao driver against each awkward habit of its motors, and that the emulator has the habit."""

from math import tau

import numpy as np
import pytest

from armbridge.errors import BusError
from armbridge.logs.ticks import AGE, EFFORT, QD, VOLTAGE, Q
from armbridge.workflows.bringup.scan import scan
from armbridge_protocol import damiao
from armbridge_protocol.can_frame import CanFrame
from armbridge_protocol.damiao import Register, Special
from armbridge_urdf.errors import InputError
from tests.bridge.hardware.families.bench import Bench


def motors(count=1, registers=None, **options):
    bench = Bench("damiao", ["DM4310"] * count, **options)
    for motor in bench.servos:
        motor.registers |= registers or {}
    return bench


@pytest.mark.parametrize("bus", [{}, {"data_bitrate": 5_000_000}], ids=["classic", "fd"])
def test_values_are_scaled_by_the_ranges_in_the_motor_and_not_the_usual_ones(bus):
    bench = motors(registers={Register.PMAX: 6.0, Register.VMAX: 50.0, Register.TMAX: 20.0}, at=1.0, **bus)
    bench.connect().enable().write(position=1.1, kp=10.0, torque=2.0)
    assert bench.rig.given == pytest.approx(3.0, abs=0.03)
    bench.rig.velocity[:], bench.rig.torque[:] = -4.0, 2.5
    bench.run(0.01)
    values = bench.feedback.values[[Q, QD, EFFORT, VOLTAGE], 0]
    assert values == pytest.approx([1.0, -4.0, 2.5, np.nan], abs=0.03, nan_ok=True)


def test_truncated_codes_leave_no_bias_either_way():
    bench, sent, read = motors().connect().enable(), [], []
    for torque in np.random.default_rng(0).uniform(-3, 3, 200):
        bench.rig.torque[:] = torque
        bench.write(torque=torque)
        sent.append(bench.rig.given - torque)
        read.append(bench.read()[EFFORT] - torque)
    step = 20 / 4095
    assert np.abs([np.mean(sent), np.mean(read)]).max() < step / 10
    assert bench.feedback.values[QD] == pytest.approx(0, abs=1e-9)


def test_a_torque_past_the_range_keeps_its_sign():
    bench = motors().connect().enable()
    bench.write(torque=11.0)
    assert bench.rig.given == pytest.approx(7.0)


def test_a_sample_is_stamped_with_the_time_of_the_command_that_it_answers():
    bench = motors().connect().enable()
    sent_at = bench.clock.now()
    bench.write()
    bench.wait(0.02)
    assert bench.read()[AGE] == pytest.approx(sent_at)


def test_the_timeout_ends_a_torque_and_only_enabling_again_brings_the_motor_back():
    bench = motors(watchdog=0.1).connect().enable()
    assert bench.servos[0].registers[Register.TIMEOUT] == 2000
    bench.run(0.3, torque=2.0)
    assert bench.rig.on == [True]
    bench.wait(0.11)
    bench.run(0.02, torque=2.0)
    assert bench.rig.on == bench.feedback.powered == [False]
    assert bench.feedback.errors == {0: "was stopped by its watchdog"}

    bench.connect().rig.peak = 0.0
    assert bench.feedback.errors == {}
    assert bench.enable().rig.on == [True]
    assert bench.rig.peak < 0.01


def test_the_emulator_resumes_an_old_setpoint_and_with_no_timeout_keeps_it_for_ever():
    bench = motors()
    push = damiao.encode_setpoint(damiao.Setpoint(torque=2.0), damiao.Ranges(12.5, 30, 10))
    bench.link.send([CanFrame(1, push), CanFrame(1, damiao.encode_special(Special.ENABLE))])
    bench.wait(2.0)
    assert bench.rig.given == pytest.approx(2.0, abs=0.01)


def test_a_damped_motor_resists_speed_alone_once_the_host_has_gone():
    bench = motors().connect().enable()
    bench.driver.stop("damp", bench.command(kp=50.0, kd=1.5, torque=3.0))
    bench.wait(1.0)
    bench.rig.position[:], bench.rig.velocity[:] = 0.5, 2.0
    assert bench.rig.given == pytest.approx(-3.0, abs=0.03)


def test_the_others_hold_even_if_one_motor_cannot_be_told_to():
    bench = motors(3).connect().enable()
    bench.rig.silent = {0}
    with pytest.raises(BusError, match="joint1"):
        bench.driver.stop("hold", bench.command(kp=50.0, torque=3.0))
    bench.wait(1.0)
    assert bench.rig.given == pytest.approx([0, 3, 3], abs=0.05)


def test_a_motor_in_another_mode_is_put_in_mit_mode_for_this_run_only():
    bench = motors(registers={Register.MODE: 3})
    flash = dict(bench.servos[0].flash)
    assert bench.connect().enable().rig.on == [True]
    assert bench.servos[0].flash == flash


@pytest.mark.parametrize(
    ("registers", "reason"),
    [
        ({Register.MODE: 2}, "would drop the arm"),
        ({Register.TMAX: 2.0}, "TMAX of 2 N m"),
        ({Register.MASTER_ID: 0}, "configure --id 2 --new-reply-id 18"),
    ],
)
def test_an_unfit_motor_is_refused(registers, reason):
    bench = motors(2, registers)
    bench.link.send([CanFrame(1, damiao.encode_special(Special.ENABLE))])
    with pytest.raises(InputError, match=reason):
        bench.connect().enable()
    assert not bench.rig.on[1]


def test_feedback_that_looks_like_an_answer_about_pmax_does_not_become_pmax():
    bench = motors()
    bench.rig.position[:], bench.rig.velocity[:] = -12.4804, -24.97
    refresh = CanFrame(damiao.REGISTER_ID, bytes([1, 0, damiao.Operation.REFRESH, 0, 0, 0, 0, 0]))
    bench.link.send([refresh])
    assert bench.link.receive(bench.clock.now() + 0.01)[0].data[:4] == bytes([1, 0, 0x33, Register.PMAX])
    bench.link.send([refresh])
    assert bench.connect().read()[Q] == pytest.approx(-12.4804, abs=1e-3)


def test_a_late_answer_about_a_register_does_not_become_a_position():
    bench = motors(position=[0]).connect()
    bench.emulator.inject("delay=0.06@0-0.06")
    bench.driver.enable(bench.command(), np.array([[-1.0], [1.0]]))
    assert bench.rig.on == [True]
    assert bench.rig.peak < 0.05


def test_a_motor_wakes_up_within_one_turn_and_is_stopped_short_of_wrapping():
    bench = motors(at=4.0).connect()
    assert bench.read()[Q] == pytest.approx(4.0 - tau, abs=1e-3)
    bench.rig.position[:] = 12.3 + tau
    bench.read()
    assert "end of its range" in bench.feedback.errors[0]


def test_a_motor_on_can_fd_obeys_classic_frames_and_its_answers_need_the_right_data_bit_rate():
    bench = motors(data_bitrate=5_000_000)
    bench.link.set_bitrate(1_000_000, 2_000_000)
    bench.link.set_bitrate(1_000_000)
    with pytest.raises(BusError, match="did not answer"):
        bench.connect()
    assert bench.rig.on == [False]
    bench.link.send([CanFrame(1, bytes.fromhex("FF FF FF FF FF FF FF FC"))])
    assert (bench.link.receive(bench.clock.now() + 0.01), bench.rig.on) == ([], [True])


def test_a_scan_that_hears_answers_in_can_fd_to_classic_frames_says_so():
    bench = motors(2, data_bitrate=5_000_000)
    result = scan([bench.family], lambda _: bench.link)
    assert list(result.servos) == [(1_000_000, 5_000_000)]
    assert [attempt.data_bitrate for attempt in result.attempts] == [None]


def test_an_answer_that_an_outage_held_back_does_not_become_a_position():
    bench = motors().connect()
    bench.emulator.inject("cable@0-1.5")
    while len(bench.emulator.adapter.queue) < 63:
        assert bench.driver.roll_call() == set()
    while bench.clock.now() < 2.5:
        assert bench.read()[Q] == pytest.approx(0, abs=1e-3)
    assert bench.clock.now() - bench.feedback.values[AGE] < 0.01
