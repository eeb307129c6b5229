"""CAN motors are left as they were found, so that the maker's software works next."""

from contextlib import closing
from dataclasses import replace

import pytest

from armbridge.clock import RealClock
from armbridge.config.load import load_arm
from armbridge.errors import BusError
from armbridge.hardware.family import Settings
from armbridge.hardware.opening import open_hardware
from armbridge.hardware.wiring import family_of, setup_of
from armbridge.sim.emulation.emulator import Emulator
from tests.bridge.hardware.families.bench import Bench
from tests.bridge.sim.emulation.serving import serving
from tests.commands import cli

TIMEOUT = {"damiao": 9, "robstride": 0x7028}
AS_FOUND = {
    "OpenArm": ("damiao", "DM4310", {9: 0}),
    "YAM": ("damiao", "DM4310", {9: 8000}),
    "Damiao in another mode": ("damiao", "DM4310", {9: 500, 10: 2}),
    "RobStride": ("robstride", "RS02", {}),
    "RobStride in another mode": ("robstride", "RS02", {0x7028: 20_000, 0x7005: 5, 0x700B: 12.25}),
}


def dump(motors):
    return [(dict(motor.registers), dict(motor.flash)) for motor in motors]


@pytest.fixture(params=AS_FOUND)
def bench(request):
    driver, model, stored = AS_FOUND[request.param]
    bench = Bench(driver, [model] * 2)
    for motor in bench.servos:
        motor.flash |= stored
        motor.power_up(0.0)
    bench.before = dump(bench.servos)
    bench.connect().enable().run(0.05)
    assert dump(bench.servos) != bench.before
    return bench


def release(bench):
    bench.driver.stop("release", bench.command())


def test_a_release_puts_every_register_back(bench):
    release(bench)
    assert dump(bench.servos) == bench.before


@pytest.mark.parametrize("ending", ["hold", "damp", "crash", "hold, run", "hold, run with no timeout, hold"])
def test_a_later_program_puts_back_what_an_earlier_one_could_not(bench, ending):
    for step in ending.split(", "):
        if step in ("hold", "damp"):
            bench.driver.stop(step, bench.command())
        elif step == "crash":
            bench.wait(1.0)
        else:
            bench.connect(replace(bench.setup, watchdog=0.0 if "no" in step else 0.1)).enable()
    release(bench.connect())
    assert dump(bench.servos) == bench.before


def test_a_silent_motor_is_put_right_by_the_next_release(bench):
    bench.rig.silent = {0}
    with pytest.raises(BusError, match="joint1"):
        release(bench)
    assert dump(bench.servos)[1] == bench.before[1]
    bench.rig.silent = set()
    release(bench.connect())
    assert dump(bench.servos) == bench.before


def test_an_enable_that_fails_leaves_nothing_changed(bench):
    release(bench)
    bench.rig.temperature[1] = 150
    with pytest.raises(BusError, match="joint2"):
        bench.enable()
    assert dump(bench.servos) == bench.before


def test_a_motor_that_overheats_while_it_holds_gets_its_timeout_back(bench):
    bench.driver.stop("hold", bench.command())
    bench.rig.temperature[1] = 150
    bench.wait(0.1)
    release(bench.connect())
    assert dump(bench.servos) == bench.before


def test_a_motor_that_is_off_and_cannot_hold_gets_its_timeout_back(bench):
    bench.wait(1.0)
    with pytest.raises(BusError, match="that it will hold"):
        bench.driver.stop("hold", bench.command())
    release(bench.connect())
    assert dump(bench.servos) == bench.before


def test_motors_that_were_holding_go_on_holding_if_a_takeover_fails_at_its_last_step(bench):
    bench.driver.stop("hold", bench.command())
    bench.connect()
    receive, timeout = bench.emulator.device.receive, TIMEOUT[bench.family.name]

    def lose_the_second_once_the_first_has_its_timeout(*frame):
        if bench.servos[0].registers[timeout]:
            bench.rig.silent = {1}
        return receive(*frame)

    bench.emulator.device.receive = lose_the_second_once_the_first_has_its_timeout
    with pytest.raises(BusError, match="joint2"):
        bench.enable()
    bench.wait(1.0)
    assert bench.rig.on == [True, True]


def test_nothing_is_put_into_a_motor_that_has_been_restarted_and_set_up_anew(bench):
    bench.driver.stop("hold", bench.command())
    for motor in bench.servos:
        motor.flash[TIMEOUT[bench.family.name]] = 0
        motor.power_up(0.0)
    anew = dump(bench.servos)
    release(bench.connect().enable())
    assert dump(bench.servos) == anew


def test_configure_does_not_save_what_a_dead_host_left(bench):
    bench.wait(1.0)
    (found,) = bench.family.find(bench.link, [1])
    bench.family.configure(bench.link, found, Settings(bitrate=1_000_000))
    assert dump(bench.servos)[0] == bench.before[0]


@pytest.mark.realtime
@pytest.mark.parametrize("driver", TIMEOUT)
def test_the_release_command_puts_back_what_a_hold_left(tmp_path, driver):
    path = tmp_path / "arm.toml"
    assert cli("init", "bench4", "--driver", driver, "--calibrated", "--out", path).status == 0
    # The emulator is a thread of this process, which may be busy.
    path.write_text(path.read_text().replace("[bus]", "[bus]\nwatchdog = 2.0"))
    arm = load_arm(path)
    emulator = Emulator(family_of(arm), setup_of(arm))
    for motor in emulator.device.servos:
        motor.registers[TIMEOUT[driver]] = 8000
    before = dump(emulator.device.servos)
    with serving(emulator) as port:
        with closing(open_hardware(arm, RealClock(), port)) as backend:
            backend.enable(20)
            backend.stop("hold")
        assert [motor.registers[TIMEOUT[driver]] for motor in emulator.device.servos] == [0] * 4
        assert cli("release", path, "--port", port, "--now").status == 0
    assert dump(emulator.device.servos) == before
