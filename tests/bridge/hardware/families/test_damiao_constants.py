"""Damiao's numbers, against literals from its documents and from real motors' registers."""

import pytest

from armbridge.hardware.damiao.bus import DamiaoBus
from armbridge.hardware.damiao.models import MODELS
from armbridge_protocol import damiao
from armbridge_protocol.damiao import Register
from tests.bridge.hardware.families.bench import Bench
from tests.bridge.hardware.families.test_damiao import motors


@pytest.mark.parametrize(("stored", "shown"), [(925970485, "5017"), (925971510, "6417"), (7, "7")])
def test_the_firmware_version_is_four_characters(stored, shown):
    bench = motors(registers={14: stored})
    assert [motor.firmware for motor in bench.family.find(bench.link, [1])] == [shown]


@pytest.mark.parametrize(
    ("model", "gear", "rated", "peak", "ranges", "has_fd"),
    [
        ("DM3507", 7, 0.8, 3, (12.566, 50, 5), True),
        ("DM4310", 10, 3, 7, (12.5, 30, 10), True),
        ("DM4340", 40, 9, 27, (12.5, 8, 28), True),
        ("DM6006", 6, 4, 11, (12.5, 45, 20), False),
        ("DM6248", 48, 30, 97, (12.566, 20, 120), True),
        ("DM8006", 6, 8, 20, (12.5, 45, 40), False),
        ("DM8009", 9, 20, 40, (12.5, 45, 54), True),
        ("DM10010", 10, 40, 150, (12.5, 20, 200), True),
        ("DM10010L", 10, 40, 120, (12.5, 25, 200), True),
    ],
)
def test_each_model_has_the_makers_figures_and_is_told_from_the_others(
    model, gear, rated, peak, ranges, has_fd
):
    row = MODELS[model]
    assert (row.gear, row.rated_torque, row.peak_torque, row.ranges, row.has_fd) == (
        gear,
        rated,
        peak,
        ranges,
        has_fd,
    )
    bench = Bench("damiao", [model]).connect().enable()
    assert [motor.model for motor in bench.family.find(bench.link, [1])] == [model]
    bench.write(torque=-1000.0)
    assert bench.rig.given == pytest.approx(-peak)


def test_the_numbers_are_those_of_the_makers_lists():
    assert {each.name: each.value for each in Register} == {
        "MASTER_ID": 7,
        "MOTOR_ID": 8,
        "TIMEOUT": 9,
        "MODE": 10,
        "HARDWARE": 13,
        "FIRMWARE": 14,
        "UNDERVOLTAGE": 0,
        "TEMPERATURE_LIMIT": 2,
        "CURRENT_LIMIT": 3,
        "OVERVOLTAGE": 29,
        "BITRATE": 35,
        "GEAR_RATIO": 20,
        "PMAX": 21,
        "VMAX": 22,
        "TMAX": 23,
        "OUTPUT_POSITION": 81,
    }
    assert (damiao.Status.DISABLED, damiao.Status.ENABLED) == (0, 1)
    bus = DamiaoBus(motors().link, {})
    assert [(frame.id, frame.data.hex(" ")) for frame in (bus.polling(1), bus.saving(1))] == [
        (0x7FF, "01 00 cc 00 00 00 00 00"),
        (0x7FF, "01 00 aa 00 00 00 00 00"),
    ]
    assert damiao.decode_register(bytes.fromhex("ff ff 33 ff 00 00 00 00")) == (0xFFFF, 0x33, 0xFF, 0)
    kilobits = [125, 200, 250, 500, 1000, 2000, 2500, 3200, 4000, 5000, 8000, 10_000]
    assert [max(filter(None, damiao.link_bitrates(code))) / 1000 for code in range(12)] == kilobits
    assert (range(1, 16), 0x10) == (damiao.IDS, damiao.MASTER_ID_OFFSET)
    one = [damiao.encode_register(damiao.RegisterMessage(1, 0x55, register, 1))[4] for register in range(82)]
    assert [register for register in range(82) if one[register]] == [7, 8, 9, 10, 13, 14, 15, 16, 35, 36]


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (0x8, "too high a supply"),
        (0x9, "too low a supply"),
        (0xA, "too much current"),
        (0xB, "overheated in its driver"),
        (0xC, "overheated in its winding"),
        (0xD, "watchdog"),
        (0xE, "overloaded"),
        (0x3, "unknown status 3"),
    ],
)
def test_each_status_is_put_in_words(status, words):
    bench = motors().connect().enable()
    bench.servos[0].status = status
    bench.read()
    assert words in bench.feedback.errors[0]
    assert bench.feedback.powered == [False]
