"""The Dynamixel driver against each awkward habit of its servos, and that the emulator has the habit."""

from contextlib import suppress
from dataclasses import replace
from math import tau

import numpy as np
import pytest

from armbridge.config.load import load_arm
from armbridge.errors import BusError
from armbridge.hardware.dynamixel.models import MODELS
from armbridge.logs.ticks import EFFORT, VOLTAGE, Q
from armbridge_protocol.dynamixel import packets, table
from armbridge_protocol.dynamixel.packets import Refusal
from armbridge_protocol.dynamixel.table import Mode
from armbridge_urdf.errors import InputError
from benchmarks.servo_arms import on_servos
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


@pytest.mark.parametrize("goal_follows", [True, False])
@pytest.mark.parametrize("at", [0.3, 0.3 + tau])
def test_a_drifting_joint_is_enabled_where_it_is_whether_or_not_its_goal_follows(goal_follows, at):
    for speed in np.linspace(-2, 2, 9):
        bench = dynamixels(XL430)
        bench.servos[0].goal_follows = goal_follows
        bench.emulator._physics = lambda t, rig=bench.rig, speed=speed: rig.position.fill(at + speed * t)
        bench.wait(0.01)
        assert bench.connect().enable().rig.on == [True]
        assert bench.rig.peak < 0.15


def test_an_old_goal_is_not_driven_to_even_if_the_new_one_is_lost():
    bench = dynamixels(XL430, faults=["loss=0.2"])
    for turn in range(20):
        bench.servos[0].goal_follows, bench.rig.position[:] = False, (-1) ** turn
        with suppress(BusError):
            bench.connect().enable().driver.stop("release", bench.command())
        bench.servos[0].write(table.TORQUE_ENABLE.address, b"\0")
    assert bench.rig.peak < 0.02


def test_the_next_program_can_pause_without_its_goals_being_refused():
    bench = dynamixels(XM430).connect().enable()
    bench.driver.stop("release", bench.command())
    assert write(bench, table.TORQUE_ENABLE, 1) == 0
    bench.wait(3.0)
    assert (write(bench, table.GOAL_POSITION, 2100), bench.rig.on) == (0, [True])


@pytest.mark.parametrize("model", MODELS)
def test_the_tabled_stiffness_is_what_a_servo_gives_by_its_own_law_and_gains(model):
    bench = dynamixels(model, position=[0])
    lawful = replace(bench.setup.motors[0], stiffness=None)
    bench.emulator.device.servos[0] = servo = type(bench.servos[0])(bench.rig, 0, lawful, 1_000_000)
    gains = servo.memory[80:86]
    bench.connect().enable()
    assert servo.memory[80:86] == gains
    assert bench.rig.drives[2] == pytest.approx(bench.setup.motors[0].stiffness, rel=0.02)


def test_init_gives_an_xl330_position_mode_and_half_the_manuals_stiffness_and_an_xl430_its_d_gain():
    xl330, xl430, xm430, _ = on_servos(
        load_arm("bench4").urdf_path, "dynamixel", [XL330, XL430, *[XM430] * 2]
    ).joints
    assert (xl330.mode, xl330.servo_stiffness, xm430.mode) == ("position", 0.6, "torque")
    assert xl430.servo_derivative / xl430.servo_stiffness == pytest.approx(
        4000 / 16 / (640 / 128) / 1000, rel=0.01
    )


def test_an_emulated_x330_gives_three_times_the_torque_that_its_current_suggests():
    bench = dynamixels(XL330)
    for item, value in (
        (table.OPERATING_MODE, Mode.CURRENT),
        (table.TORQUE_ENABLE, 1),
        (table.GOAL_CURRENT, 163),
    ):
        write(bench, item, value)
    assert bench.rig.given == pytest.approx(3 * 0.163 * 0.52 / 1.47, rel=0.01)


@pytest.mark.parametrize("speed", [-1.0, 0.0, 3.0])
@pytest.mark.parametrize("torque", [-0.25, 0.1, 0.3])
def test_an_x330_gives_the_torque_that_is_asked_and_no_more_whichever_current_it_regulates(torque, speed):
    bench = dynamixels(XL330).connect().enable()
    bench.rig.velocity[:] = speed
    bench.run(0.01, torque=torque)
    assert bench.rig.given == pytest.approx(torque, abs=0.005)
    assert 0 < bench.servos[0][table.GOAL_CURRENT] / 1000 * 0.52 / 1.47 / torque <= 1


def test_a_servo_on_too_high_a_voltage_is_not_enabled():
    bench = dynamixels("XC330-M288")
    bench.servos[0][table.MAX_VOLTAGE] = 40
    with pytest.raises(InputError, match=r"is on 5.0 V, but takes 3.5 to 4.0 V"):
        bench.connect().enable()


def test_mx_servos_share_a_bus_with_the_x_series_without_fast_sync_read():
    bench = dynamixels("MX-28", "MX-64", "MX-106", XM430).connect().enable()
    assert [servo.model for servo in bench.family.find(bench.link, range(5))][:3] == [
        "MX-28",
        "MX-64",
        "MX-106",
    ]
    bench.run(0.2, torque=2.0, position=0.05)
    assert bench.rig.given == pytest.approx([0.05 * 12.23, 2.0, 2.0, 2.0], rel=0.02)
    assert bench.link.health.errors == 0


@pytest.mark.parametrize(
    ("model", "stiffness", "factor"),
    [(XL430, 6.45, "0.8"), (XL330, 1.2, "0.5"), (XL330, 0.6, None), (XM430, 18.88, None)],
)
def test_a_released_arm_file_still_runs_and_is_told_if_its_stiffness_is_out(model, stiffness, factor, caplog):
    bench = dynamixels(model, position=[0])
    motor = replace(bench.setup.motors[0], stiffness=stiffness)
    assert bench.connect(replace(bench.setup, motors=(motor,))).enable().rig.on == [True]
    assert f"multiply it by {factor}," in caplog.text if factor else not caplog.text
