"""The RobStride driver against each awkward habit of its motors, and its numbers against the manuals'."""

from dataclasses import replace
from math import pi, tau

import numpy as np
import pytest

from armbridge.errors import BusError
from armbridge.hardware.robstride.models import MODELS
from armbridge.logs.ticks import EFFORT, KD, KP, POSITION, QD, TEMPERATURE, TORQUE, VELOCITY, VOLTAGE, Q
from armbridge_protocol import robstride
from armbridge_protocol.can_frame import CanFrame
from armbridge_urdf.errors import InputError
from tests.bridge.hardware.families.bench import Bench, setup_for

MODE, TORQUE_LIMIT, TIMEOUT = 0x7005, 0x700B, 0x7028


def motors(count=1, model="RS02", **options):
    return Bench("robstride", [model] * count, **options)


def frame(can_id, data=""):
    return CanFrame(can_id, bytes.fromhex(data).ljust(8, b"\0"), extended=True)


def rewrite_replies(bench, change):
    receive = bench.emulator.device.receive
    bench.emulator.device.receive = lambda *request: [change(reply) for reply in receive(*request)]


@pytest.mark.parametrize(
    ("model", "velocity", "torque", "kp", "kd", "rated"),
    [
        ("RS00", 33, 14, 500, 5, 5),
        ("RS01", 44, 17, 500, 5, 6),
        ("RS02", 44, 17, 500, 5, 6),
        ("RS03", 20, 60, 5000, 100, 20),
        ("RS04", 15, 120, 5000, 100, 40),
        ("RS05", 50, 5.5, 500, 5, 1.6),
        ("RS06", 50, 36, 5000, 100, 11),
        ("EL05", 50, 6, 500, 5, 1.8),
    ],
)
def test_each_model_is_scaled_as_its_manual_says(model, velocity, torque, kp, kd, rated):
    assert (MODELS[model].ranges, MODELS[model].rated_torque) == ((4 * pi, velocity, kp, kd, torque), rated)
    bench = motors(model=model, at=1.0)
    assert [motor.model for motor in bench.family.find(bench.link, [1])] == [model]
    bench.connect().enable().driver.write(np.array([[-2.0], [3.0], [40.0], [1.5], [-1.25]]))
    taken = bench.rig.drives[[POSITION, VELOCITY, KP, KD, TORQUE], 0]
    assert taken == pytest.approx([-2.0, 3.0, 40.0, 1.5, -1.25], rel=0.003)
    bench.rig.velocity[:], bench.rig.torque[:], bench.rig.temperature[:] = -4.0, 2.5, 41.5
    bench.run(0.01)
    values = bench.feedback.values[[Q, QD, EFFORT, TEMPERATURE, VOLTAGE], 0]
    assert values == pytest.approx([1.0, -4.0, 2.5, 41.5, np.nan], abs=0.004, nan_ok=True)


def test_the_other_frames_are_the_manuals():
    assert [
        robstride.identify(0x7F),
        robstride.ask_version(5),
        robstride.set_id(1, 11),
        robstride.save(1),
        *(robstride.set_bitrate(1, bitrate) for bitrate in (1_000_000, 500_000, 250_000, 125_000)),
        robstride.write(1, robstride.Parameter.POWER_UP_RANGE, 1),
    ] == [
        frame(0x0000FD7F),
        frame(0x0400FD05, "00 C4"),
        frame(0x070BFD01),
        frame(0x1600FD01, "01 02 03 04 05 06 07 08"),
        *(frame(0x1700FD01, f"01 02 03 04 05 06 0{code}") for code in (1, 2, 3, 4)),
        frame(0x1200FD01, "29 70 00 00 01"),
    ]
    assert {each.name: each.value for each in robstride.Parameter} == {
        "MODE": 0x7005,
        "TORQUE_LIMIT": 0x700B,
        "CURRENT_LIMIT": 0x7018,
        "POSITION": 0x7019,
        "CURRENT": 0x701A,
        "VELOCITY": 0x701B,
        "SUPPLY": 0x701C,
        "TIMEOUT": 0x7028,
        "POWER_UP_RANGE": 0x7029,
        "ZERO_OFFSET": 0x702B,
    }
    assert range(1, 128) == robstride.IDS
    assert robstride.decode(frame(0x11017FFD, "1E 70"), None) == (0x701E, None)
    ranges = MODELS["RS03"].ranges
    assert robstride.decode(frame(0x028005FD, "00 C4 56 00 03 01 2A"), ranges) == ((0, 3, 1, 42),)


@pytest.mark.parametrize(
    ("model", "firmware", "gain", "position"),
    [
        ("RS00", (0, 0, 2, 6), 1, 12.5),
        ("RS00", (0, 0, 2, 7), 1, 4 * pi),
        ("RS01", (0, 1, 2, 1), 1.4167, 12.5),
        ("RS01", (0, 1, 2, 2), 1.4167, 4 * pi),
        ("RS01", (0, 1, 3, 3), 1.4167, 4 * pi),
        ("RS01", (0, 1, 3, 4), 1, 4 * pi),
        ("RS02", (0, 2, 2, 11), 1.4167, 12.5),
        ("RS02", (0, 2, 2, 12), 1.4167, 4 * pi),
        ("RS02", (0, 2, 3, 5), 1.4167, 4 * pi),
        ("RS02", (0, 2, 3, 6), 1, 4 * pi),
        ("RS03", (0, 3, 0, 5), 1, 12.5),
        ("RS03", (0, 3, 0, 6), 1, 4 * pi),
        ("RS04", (0, 4, 0, 5), 1, 12.5),
        ("RS04", (0, 4, 0, 6), 1, 4 * pi),
    ],
)
def test_the_range_and_the_gains_of_old_firmware_are_allowed_for(model, firmware, gain, position):
    recent, old = MODELS[model].ranges, MODELS[model].ranges_with(firmware)
    assert (old.position, old.kp / recent.kp, old.kd / recent.kd) == pytest.approx((position, gain, gain))
    bench = motors(model=model, at=6.0)
    bench.servos[0].firmware = firmware
    bench.connect().enable().write(kp=100.0, kd=2.0)
    assert bench.feedback.values[Q] == pytest.approx(6.0, abs=5e-4)
    assert bench.rig.drives[[KP, KD], 0] == pytest.approx([100.0, 2.0], rel=0.001)


def test_firmware_that_takes_the_question_for_its_version_as_a_stop_is_not_asked_while_it_holds(caplog):
    bench = motors(2)
    for motor in bench.servos:
        motor.is_old = True
    bench.connect().enable().driver.stop("hold", bench.command(kp=20.0))
    assert "joint1 (id 1), joint2 (id 2) gave no firmware version" in caplog.text
    assert [motor.firmware for motor in bench.family.find(bench.link, [1, 2])] == [None, None]
    assert bench.connect().rig.on == bench.feedback.powered == [True, True]

    bench.link.send([frame(0x0400FD01, "00 C4")])
    assert bench.rig.on == [False, True]


def test_a_scan_does_not_ask_a_motor_that_carries_a_load_for_its_version():
    bench = motors(2)
    bench.rig.torque[:] = 0.0, -0.5
    assert [(x.model, x.firmware) for x in bench.family.find(bench.link, [1, 2])] == [
        ("RS02", "0.2.3.32"),
        ("RS02", None),
    ]


def test_without_a_version_a_stronger_model_is_known_by_its_torque_limit():
    bench = motors(model="RS04")
    bench.servos[0].is_old = True
    with pytest.raises(InputError, match="is an RS04, not an RS02"):
        bench.connect(setup_for("robstride", ["RS02"]))


def test_the_timeout_ends_a_torque_and_only_enabling_again_brings_the_motor_back():
    bench = motors(watchdog=0.1).connect().enable()
    assert bench.servos[0].registers[TIMEOUT] == 2000
    bench.run(0.3, torque=2.0)
    assert bench.rig.on == [True]
    bench.wait(0.11)
    bench.run(0.02, torque=2.0)
    assert bench.rig.on == bench.feedback.powered == [False]
    assert "watchdog" in bench.feedback.errors[0]

    bench.connect().rig.peak = 0.0
    assert bench.feedback.errors == {}
    assert bench.enable().rig.on == [True]
    assert bench.rig.peak < 0.01


def test_a_joint_just_below_zero_wakes_up_a_turn_higher_and_is_stopped_short_of_wrapping():
    bench = motors(at=-0.1).connect()
    assert bench.read()[Q] == pytest.approx(tau - 0.1, abs=1e-3)
    bench.rig.position[:] = 12.4 - tau
    bench.read()
    assert "end of its range" in bench.feedback.errors[0]


@pytest.mark.parametrize(
    ("bit", "flag", "words"),
    [
        (0, 18, "overheated"),
        (1, None, "gate driver"),
        (2, 16, "too low a supply"),
        (3, None, "too high a supply"),
        (4, 17, "too much current"),
        (5, 17, "too much current"),
        (16, 17, "too much current"),
        (7, 21, "not calibrated"),
        (8, None, "its own hardware"),
        (9, None, "its position at power-up"),
        (14, 20, "overloaded"),
        (None, 19, "fault in its encoder"),
        (20, None, "unknown fault 0x100000"),
    ],
)
def test_each_fault_is_put_in_words_from_a_report_or_from_feedback(bit, flag, words):
    if bit is not None:
        bench = motors().connect().enable()
        bench.servos[0].faults = 1 << bit
        bench.run(0.05)
        assert words in bench.feedback.errors[0]
        assert bench.feedback.powered == [False]
        bench.enable().run(0.01)
        assert (bench.feedback.errors, bench.rig.on) == ({}, [True])
    if flag is not None:
        bench = motors().connect()
        rewrite_replies(bench, lambda reply: reply._replace(id=reply.id | 1 << flag))
        bench.read()
        assert words in bench.feedback.errors[0]


def test_a_motor_that_is_calibrating_itself_says_so():
    bench = motors().connect()
    rewrite_replies(bench, lambda reply: reply._replace(id=reply.id | 1 << 22))
    bench.read()
    assert bench.feedback.errors == {0: "is calibrating itself"}


def test_a_motor_that_sends_nothing_but_fault_reports_is_named_with_its_fault():
    bench = motors()
    rewrite_replies(bench, lambda reply: frame(0x150001FD, "04") if reply.id >> 24 == 2 else reply)
    with pytest.raises(BusError, match=r"joint1 \(id 1\) has too low a supply"):
        bench.connect()


def test_feedback_counts_as_a_periodic_report_too_and_whichever_host_it_is_for():
    bench = motors(at=1.0).connect()
    rewrite_replies(bench, lambda reply: reply._replace(id=24 << 24 | reply.id & 0xFFFF00))
    bench.rig.position[:] = 2.0
    assert bench.read()[Q] == pytest.approx(2.0, abs=1e-3)


@pytest.mark.parametrize(
    ("registers", "reason"),
    [({MODE: 2}, "would drop the arm"), ({TORQUE_LIMIT: 3.0}, "torque limit of 3 N m")],
)
def test_an_unfit_motor_is_refused(registers, reason):
    bench = motors(2)
    bench.servos[0].registers |= registers
    bench.link.send([frame(0x0300FD01)])
    with pytest.raises(InputError, match=reason):
        bench.connect().enable()
    assert not bench.rig.on[1]


def test_the_lower_limit_that_a_held_motor_was_left_with_does_not_bar_a_higher_effort():
    bench = motors()
    gentle = replace(bench.setup, motors=(replace(bench.setup.motors[0], effort=2.0),))
    bench.connect(gentle).enable().driver.stop("hold", bench.command())
    assert bench.connect().enable().servos[0].registers[TORQUE_LIMIT] == 11.5
