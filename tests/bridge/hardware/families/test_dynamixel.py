"""The Dynamixel driver against each awkward habit of its servos, and that the emulator has the habit."""

from dataclasses import replace
from math import tau

import numpy as np
import pytest

from armbridge.logs.ticks import EFFORT, VOLTAGE, Q
from armbridge_protocol.dynamixel import packets, table
from armbridge_protocol.dynamixel.packets import Refusal
from armbridge_protocol.dynamixel.table import Mode
from armbridge_urdf.errors import InputError
from tests.bridge.hardware.families.bench import Bench, setup_for

XM430, XL430, XL330 = "XM430-W350", "XL430-W250", "XL330-M288"


def dynamixels(*models, **options):
    return Bench("dynamixel", models, **options)


def ask(bench, request):
    bench.link.send(request)
    return packets.Decoder().feed(bench.link.receive(bench.clock.now() + 0.01))


def write(bench, item, value):
    return ask(bench, packets.write(1, item, value))[0].error


def test_models_and_modes_mix_on_one_bus():
    bench = dynamixels(XM430, "XM540-W270", XL430, XL330, XM430, position=[4]).connect().enable()
    bench.write(torque=[1.0, -3.0, 9.0, 0.2, 9.0], position=[9, 9, 0.1, 9, -0.1])
    assert bench.rig.given == pytest.approx([1.0, -3.0, 0.516, 0.2, -1.89], rel=0.01)
    assert bench.driver.modes.position_only.tolist() == [False, False, True, False, True]
    assert bench.driver.modes.unaided == {"release"}
    assert bench.feedback.values[VOLTAGE] == pytest.approx([12, 12, 11.1, 5, 12])


def test_effort_is_absent_where_the_reading_is_load_or_supply_current():
    bench = dynamixels(XM430, XL430, XL330).connect().enable()
    bench.rig.torque[:] = 0.2
    assert bench.read()[EFFORT] == pytest.approx([0.2, np.nan, np.nan], abs=0.003, nan_ok=True)


def test_a_careless_change_to_current_mode_gives_full_torque():
    bench = dynamixels(XM430)
    write(bench, table.OPERATING_MODE, Mode.CURRENT)
    write(bench, table.TORQUE_ENABLE, 1)
    assert bench.rig.given == pytest.approx(4.1)


def test_the_emulator_refuses_bad_writes_with_the_makers_error_numbers():
    bench = dynamixels(XL430)
    assert write(bench, table.OPERATING_MODE, Mode.CURRENT) == Refusal.OUT_OF_RANGE
    assert write(bench, table.GOAL_POSITION, 4096) == Refusal.BEYOND_LIMIT
    assert write(bench, table.GOAL_POSITION._replace(size=2), 7) == Refusal.DATA_TOO_SHORT
    assert write(bench, table.PRESENT_POSITION, 7) == Refusal.ACCESS_DENIED
    assert ask(bench, packets.ping(1)[:-1] + b"\0")[0].error == Refusal.BAD_CRC
    assert write(bench, table.TORQUE_ENABLE, 1) == 0
    assert write(bench, table.OPERATING_MODE, Mode.PWM) == Refusal.ACCESS_DENIED
    assert ask(bench, packets.encode(packets.Request(1, 0x05)))[0].error == Refusal.UNKNOWN_INSTRUCTION


def test_the_emulator_drops_a_request_with_a_gap_in_it():
    bench, request = dynamixels(XM430), packets.ping(1)
    for gap, replies in (0.001, 1), (0.002, 0):
        bench.link.send(request[:8])
        bench.wait(gap)
        assert len(ask(bench, request[8:])) == replies


def test_a_torque_past_the_stored_limit_is_clamped_and_not_dropped():
    bench = dynamixels(XM430)
    bench.servos[0][table.CURRENT_LIMIT] = 600
    motor = replace(bench.setup.motors[0], effort=50.0)
    bench.connect(replace(bench.setup, motors=(motor,))).enable().write(torque=-40.0)
    assert bench.servos[0][table.GOAL_CURRENT] == -600


def test_a_position_loop_gives_no_more_than_the_joints_effort():
    bench = dynamixels(XL430).connect().enable()
    bench.write(position=0.9)
    assert bench.rig.given == pytest.approx(bench.setup.motors[0].effort, rel=0.01)


@pytest.mark.parametrize(
    ("stored", "reason"),
    [
        ({table.TORQUE_ENABLE: 1}, "would drop the arm"),
        ({table.FIRMWARE: 37}, "no bus watchdog"),
        ({table.CURRENT_LIMIT: 100}, "Current Limit worth 0.484 N m"),
    ],
)
def test_an_unfit_servo_is_refused_before_anything_is_written(stored, reason):
    bench = dynamixels(XM430, XM430)
    for item, value in stored.items():
        bench.servos[1][item] = value
    before = [servo.memory[:120] for servo in bench.servos]
    with pytest.raises(InputError, match=reason):
        bench.connect().enable()
    assert [servo.memory[:120] for servo in bench.servos] == before


def test_the_watchdog_ends_a_torque_and_the_next_program_can_enable_again():
    bench = dynamixels(XM430, XL430).connect().enable()
    bench.run(0.5, torque=1.0)
    bench.wait(0.25)
    assert bench.rig.on == [True, True]
    bench.wait(0.1)
    bench.run(0.02, torque=1.0)
    assert bench.rig.on == bench.feedback.powered == [False, True]
    assert bench.feedback.errors == {0: "was stopped by its bus watchdog"}

    bench.connect().rig.peak = 0.0
    assert bench.feedback.errors == {}
    bench.enable()
    assert bench.rig.peak < 0.02
    bench.write(torque=0.5)
    assert bench.rig.given[0] == pytest.approx(0.5, rel=0.01)


@pytest.mark.parametrize(
    ("at", "reach", "offset", "mode"),
    [
        (0.5 + tau, 1.0, 0, Mode.POSITION),
        (2.9, 1.0, 0, Mode.EXTENDED_POSITION),
        (2.9 - tau, 1.0, 0, Mode.EXTENDED_POSITION),
        (0.5, 1.0, 300, Mode.POSITION),
        (0.5, 1.0, 1500, Mode.POSITION),
        (0.5, 3.0, 1500, Mode.EXTENDED_POSITION),
    ],
)
def test_position_stays_continuous_through_folding_and_an_ignored_homing_offset(at, reach, offset, mode):
    bench = dynamixels(XL430)
    bench.servos[0][table.HOMING_OFFSET] = offset
    bench.rig.position[:] = at
    before = bench.connect().read()[Q].copy()
    assert before == pytest.approx(at + offset * table.RAD_PER_COUNT, abs=1e-3)
    assert bench.enable(reach).read()[Q] == pytest.approx(before)
    assert bench.servos[0][table.OPERATING_MODE] == mode
    assert bench.rig.peak < 0.01
    bench.write(position=before + 0.9)
    assert bench.rig.drives[0, 0] == pytest.approx(at + 0.9, abs=2e-3)


def test_a_profile_and_gains_left_by_another_program_are_cleared():
    bench = dynamixels(XL430)
    write(bench, table.PROFILE_VELOCITY, 1)
    write(bench, table.POSITION_P, 3000)
    bench.connect().enable().write(position=0.1)
    assert bench.rig.given == pytest.approx(0.516, rel=0.01)


def test_a_goal_never_powers_a_servo_whose_drive_mode_said_that_it_should():
    bench = dynamixels(XL430)
    write(bench, table.DRIVE_MODE, table.DriveMode.TORQUE_ON_BY_GOAL | table.DriveMode.REVERSE)
    bench.connect().enable().emulator.device.reboot(0, bench.clock.now())
    bench.wait(0.06)
    bench.write(position=1.0)
    assert bench.rig.on == [False]
    assert bench.servos[0][table.DRIVE_MODE] == table.DriveMode.REVERSE


def test_the_factory_return_delay_is_waited_out():
    bench = dynamixels(*[XM430] * 6)
    for servo in bench.servos:
        servo[table.FIRMWARE], servo[table.RETURN_DELAY] = 44, 250
    bench.connect().driver.read(bench.feedback, 0.001)
    assert bench.link.health.timeouts == 0


def test_servos_that_do_not_answer_writes_are_driven_all_the_same():
    bench = dynamixels(XM430)
    write(bench, table.STATUS_RETURN_LEVEL, 1)
    assert ask(bench, packets.write(1, table.LED, 1)) == []
    assert bench.connect().enable().rig.on == [True]


def test_torque_mode_is_refused_on_a_model_without_current_control():
    setup = setup_for("dynamixel", [XL430])
    with pytest.raises(InputError, match="no current control"):
        dynamixels(XL430).connect(replace(setup, motors=(replace(setup.motors[0], position_only=False),)))
