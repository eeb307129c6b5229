"""RobStride's numbers, against literals from its manuals and firmware notes."""

from math import pi

import numpy as np
import pytest

from armbridge.hardware.robstride.models import MODELS
from armbridge.logs.ticks import EFFORT, KD, KP, POSITION, QD, TEMPERATURE, TORQUE, VELOCITY, VOLTAGE, Q
from armbridge_protocol import robstride
from tests.bridge.hardware.families.test_robstride import frame, motors, rewrite_replies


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
    assert list(robstride.State) == [0, 1, 2]
    lines = {f"RS0{number}": (0, number) for number in range(7)} | {"EL05": (10, 5)}
    assert {name: model.line for name, model in MODELS.items()} == lines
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
