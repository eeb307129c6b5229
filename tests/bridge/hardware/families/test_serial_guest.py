"""A run on a serial bus leaves the servos' registers as it found them, but for what the manual lists."""

import time
from contextlib import closing
from dataclasses import replace

import pytest

from armbridge.clock import RealClock
from armbridge.config.load import load_arm
from armbridge.errors import BusError
from armbridge.hardware.opening import open_hardware
from armbridge.hardware.wiring import family_of, setup_of
from armbridge.plugin.bench import bench_arm
from armbridge.sim.emulation.emulator import Emulator
from armbridge_protocol.control_table import Item
from armbridge_protocol.dynamixel import table as x_series
from armbridge_protocol.feetech import table as sts
from tests.bridge.hardware.bench import Bench as ArmBench
from tests.bridge.hardware.families.bench import Bench
from tests.bridge.sim.emulation.serving import serving
from tests.commands import cli

# The goal position, and what is measured.
NOT_SETTINGS = {"feetech": {42, 43, *range(56, 71)}, "dynamixel": set(range(116, 147))}
AS_LEROBOT_LEAVES_IT = {
    sts.LOCK: 0,
    sts.ACCELERATION_LIMIT: 254,
    sts.ACCELERATION: 254,
    sts.POSITION_P: 16,
    sts.MAX_OUTPUT: 500,
    sts.OVERLOAD_THRESHOLD: 25,
}
TUNED = {
    x_series.POSITION_P: 1500,
    x_series.POSITION_I: 7,
    x_series.POSITION_D: 600,
    x_series.VELOCITY_P: 120,
    x_series.FEEDFORWARD_1ST: 9,
    x_series.PROFILE_VELOCITY: 50,
    x_series.GOAL_PWM: 700,
}
GRIPPER = {x_series.OPERATING_MODE: 5, x_series.GOAL_CURRENT: 200, x_series.BUS_WATCHDOG: 100}
STATES = {
    "new feetech": ("feetech", ["STS3215", "STS3250"], {}),
    "after lerobot": ("feetech", ["STS3215"] * 2, AS_LEROBOT_LEAVES_IT),
    "a wheel": ("feetech", ["STS3215"] * 2, {sts.MODE: 1, sts.POSITION_I: 4, sts.POSITION_D: 0, sts.LOCK: 0}),
    "new dynamixels": ("dynamixel", ["XM430-W350", "XL430-W250", "MX-64"], {}),
    "tuned": ("dynamixel", ["XM430-W350", "XL430-W250"], TUNED | {x_series.DRIVE_MODE: 9}),
    "a gripper": ("dynamixel", ["XM430-W350", "XL330-M288"], GRIPPER | {x_series.HOMING_OFFSET: 1500}),
}


def dump(family, servos):
    tables = [getattr(servo, kind, b"") for servo in servos for kind in ("memory", "stored")]
    return [{at: byte for at, byte in enumerate(each) if at not in NOT_SETTINGS[family]} for each in tables]


@pytest.fixture(params=STATES)
def bench(request):
    family, models, state = STATES[request.param]
    bench = Bench(family, models, position=[1])
    for servo in bench.servos:
        for item, value in state.items():
            servo.write(item.address, item.encode(value))
            assert servo[item] == value
    bench.dump = lambda: dump(family, bench.servos)
    return bench


def run(bench, stop_mode):
    bench.connect().enable(reach=4.0).run(0.05, position=0.02, torque=0.1)
    if stop_mode:
        bench.driver.stop(stop_mode, bench.command())


@pytest.mark.parametrize(
    "stop_modes",
    [["release"], ["release", "release"], ["hold", "release"], [None, "release"], ["hold", None, "release"]],
    ids=str,
)
def test_the_registers_are_as_before_once_the_last_of_several_programs_has_released(bench, stop_modes):
    before = bench.dump()
    for stop_mode in stop_modes:
        run(bench, stop_mode)
        assert (bench.dump() == before) == (stop_mode == "release")
        bench.wait(0.5)


@pytest.mark.parametrize("stop_mode", ["hold", None])
def test_a_later_program_puts_them_back_without_enabling_anything(bench, stop_mode):
    before = bench.dump()
    run(bench, stop_mode)
    bench.wait(0.5)
    bench.connect().driver.stop("release", bench.command())
    assert bench.dump() == before


@pytest.mark.parametrize(
    ("driver", "servo_p", "address", "written"),
    [
        ("feetech", 16, 21, 16),
        ("feetech", None, 21, 32),
        ("dynamixel", 200, 84, 200),
        ("dynamixel", None, 84, 800),
    ],
)
def test_a_run_sets_the_p_register_to_the_arm_file_s_servo_p(driver, servo_p, address, written):
    arm = bench_arm(driver).changed(joints={"elbow": {"mode": "position", "servo_p": servo_p}})
    backend = ArmBench(driver, arm).backend
    elbow = backend.emulator.device.servos[2]
    elbow.memory[address] = 99
    backend.enable(100)
    assert elbow[Item(address, 2 if driver == "dynamixel" else 1)] == written


def test_a_position_reads_the_same_after_the_mode_has_been_put_back():
    bench = Bench("dynamixel", ["XM430-W350"], at=0.4)
    bench.servos[0][x_series.HOMING_OFFSET] = 1500
    before = bench.connect().read()[0].copy()
    run(bench, "release")
    assert bench.read()[0] == pytest.approx(before)


def test_an_enable_that_fails_changes_nothing(bench):
    bench.rig.temperature[1] = 105
    bench.wait(0.01)
    before = bench.dump()
    with pytest.raises(BusError):
        bench.connect().enable(reach=4.0)
    assert bench.dump() == before


def test_a_servo_that_was_silent_at_the_release_is_owed_its_settings_and_the_others_have_theirs(bench):
    before = bench.dump()
    run(bench, None)
    bench.rig.silent = {1}
    with pytest.raises(BusError):
        bench.driver.stop("release", bench.command())
    assert bench.dump()[:2] == before[:2]
    bench.rig.silent = set()
    bench.connect().driver.stop("release", bench.command())
    assert bench.dump() == before


def test_what_another_program_or_a_power_cycle_has_set_since_is_left_alone():
    bench = Bench("feetech", ["STS3215"] * 2)
    for servo in bench.servos:
        servo[sts.LOCK], servo[sts.POSITION_P] = 0, 20
    run(bench, "hold")
    bench.servos[0][sts.POSITION_P] = 16
    bench.emulator.device.reboot(1, bench.clock.now())
    bench.wait(0.1)
    restarted = dump("feetech", bench.servos[1:])
    bench.connect().driver.stop("release", bench.command())
    assert (bench.servos[0][sts.POSITION_P], bench.servos[0][sts.OUTPUT_LIMIT]) == (16, 1000)
    assert dump("feetech", bench.servos[1:]) == restarted


@pytest.mark.parametrize(("model", "drive_mode"), [("XM540-W270", 1), ("XM430-W350", 0)])
def test_another_dynamixel_with_the_same_id_does_not_get_the_old_one_s_settings(model, drive_mode):
    old = Bench("dynamixel", ["XM430-W350"] * 2, position=[0, 1])
    for item, value in (TUNED | {x_series.SECONDARY_ID: 1, x_series.DRIVE_MODE: 1}).items():
        old.servos[1][item] = value
    run(old, "hold")
    new = Bench("dynamixel", ["XM430-W350", model], position=[0, 1], clock=old.clock)
    new.servos[1][x_series.DRIVE_MODE] = drive_mode
    before = dump("dynamixel", new.servos)
    run(new, "release")
    assert dump("dynamixel", new.servos) == before


@pytest.mark.parametrize("position", [[], [0]])
def test_a_dynamixel_that_was_found_in_current_mode_is_left_with_no_goal_current(position, caplog):
    bench = Bench("dynamixel", ["XM430-W350"], position=position)
    (servo,) = bench.servos
    servo[x_series.OPERATING_MODE], servo[x_series.GOAL_CURRENT], servo[x_series.DRIVE_MODE] = 0, 300, 8
    run(bench, "release")
    items = x_series.OPERATING_MODE, x_series.GOAL_CURRENT, x_series.DRIVE_MODE
    assert ([servo[item] for item in items], caplog.text) == ([0, 0, 8], "")


@pytest.mark.realtime
@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text[: len(text) // 2],
        lambda text: text.replace("[1, 48, 1000", "[1, 48, 1000000"),
        lambda text: text.replace("[1, 48, 1000", "[1, 48, 100"),
        lambda text: text.replace("[1, 48, ", "[1e999, 48, "),
    ],
)
def test_damaged_notes_are_reported_and_nothing_of_them_is_written(spoil, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    bench = Bench("feetech", ["STS3215"], clock=RealClock())
    run(bench, "hold")
    left, (notes,) = dump("feetech", bench.servos), tmp_path.rglob("feetech-*")
    notes.write_text(spoil(notes.read_text()))
    bench.connect().driver.stop("release", bench.command())
    assert f"{notes} is damaged" in caplog.text
    assert [servo[sts.OUTPUT_LIMIT] for servo in bench.servos] == [left[0][48] + 256 * left[0][49]]
    assert bench.rig.on == [False] and not notes.exists()


@pytest.mark.parametrize("driver", ["native", "native-can"])
def test_a_native_drive_is_left_as_it_was_but_for_the_limits_that_every_host_must_send(driver):
    bench = ArmBench(driver)
    joints = bench.backend.emulator.device._joints
    before = [replace(joint) for joint in joints]
    bench.raise_arm().backend.stop("release")
    for old, new in zip(before, joints, strict=True):
        changed = {key for key, value in vars(old).items() if getattr(new, key) != value}
        assert changed - {"law", "fed_at", "target_sequence"} == {"limit", "watchdog", "fallback", "flags"}
        assert new.flags == 0  # only "no limits yet" was set


@pytest.mark.realtime
@pytest.mark.parametrize("driver", ["feetech", "dynamixel"])
def test_the_release_command_puts_back_what_a_dead_program_left(tmp_path, driver):
    path = tmp_path / "arm.toml"
    assert cli("init", "bench4", "--driver", driver, "--calibrated", "--out", path).status == 0
    arm = load_arm(path)
    emulator = Emulator(family_of(arm), setup_of(arm))
    before = dump(driver, emulator.device.servos)
    with serving(emulator) as port:
        with closing(open_hardware(arm, RealClock(), port)) as backend:
            backend.enable(20)
        time.sleep(0.5)
        assert dump(driver, emulator.device.servos) != before
        result = cli("release", path, "--port", port, "--now")
    assert result.status == 0, result.err
    assert dump(driver, emulator.device.servos) == before
