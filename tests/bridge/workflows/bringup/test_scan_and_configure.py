"""Finding servos and storing their settings, on emulated buses."""

import io

import pytest

from armbridge.clock import SteppedClock
from armbridge.hardware.buses.open import adapter_on
from armbridge.hardware.family import Settings
from armbridge.hardware.registry import family
from armbridge.hardware.servo import ServoBackend
from armbridge.sim.emulation.emulator import Emulator
from armbridge.sim.emulation.loopback import _Loopback, loopback
from armbridge.workflows.bringup.configure import choose, store
from armbridge.workflows.bringup.scan import Bitrates, families_for, scan
from armbridge_protocol import native
from armbridge_protocol.dynamixel import table as x_series
from armbridge_urdf.errors import InputError
from benchmarks.servo_arms import servo_arm
from tests.bridge.hardware.families.bench import Bench, setup_for
from tests.bridge.sim.emulation.serving import serving
from tests.commands import cli

MODELS = {
    "dynamixel": ["XM430-W350", "XL330-M288"],
    "feetech": ["STS3215-12V", "STS3250"],
    "damiao": ["DM4310", "DM10010"],
    "robstride": ["RS00", "EL05"],
}
ONE_MEGABIT = Bitrates(1_000_000)


def scan_of(bench, **options):
    return scan([bench.family], lambda _: loopback(bench.emulator, bench.clock), **options)


def listed(result):
    return {(servo.id, servo.model, rates) for rates, group in result.servos.items() for servo in group}


def configure(bench, only, **settings):
    chosen = choose(scan_of(bench), bench.family, only, Settings(**settings))
    store(loopback(bench.emulator, bench.clock), bench.family, chosen, Settings(**settings))


def settings_in(bench):
    return [
        bytes(s.memory[:56]) if hasattr(s, "memory") else list(s.registers.values())[:37]
        for s in bench.servos
    ]


@pytest.mark.parametrize(
    ("driver", "ids", "bitrates"),
    [
        ("dynamixel", [3, 200], Bitrates(57_600)),
        ("dynamixel", [0, 252], Bitrates(4_000_000)),
        ("feetech", [101, 253], ONE_MEGABIT),
        ("feetech", [1, 2], Bitrates(128_000)),
        ("damiao", [1, 15], Bitrates(250_000)),
        ("robstride", [1, 127], ONE_MEGABIT),
        ("robstride", [2, 3], Bitrates(250_000)),
        ("damiao", [2, 3], Bitrates(1_000_000, 5_000_000)),
    ],
)
def test_a_scan_finds_ids_models_and_bit_rates_and_changes_nothing(driver, ids, bitrates):
    bench = Bench(driver, MODELS[driver], ids=ids, bitrate=bitrates.nominal, data_bitrate=bitrates.data)
    before = settings_in(bench)
    result = scan_of(bench)
    assert listed(result) == {(*each, bitrates) for each in zip(ids, MODELS[driver], strict=True)}
    assert (result.garbled, result.notes) == ([], [])
    assert settings_in(bench) == before
    assert not bench.rig.drives.any()


def test_a_high_id_at_an_unusual_bit_rate_takes_a_scan_of_all_ids():
    bench = Bench("feetech", ["STS3215"], ids=[77], bitrate=500_000)
    assert listed(scan_of(bench)) == set()
    assert listed(scan_of(bench, all_ids=True)) == {(77, "STS3215", Bitrates(500_000))}


def test_the_measured_rate_is_that_of_the_wire_and_a_slow_adapter_is_named():
    assert scan_of(Bench("dynamixel", ["XM430-W350"] * 6)).rate == 694
    slow = scan_of(Bench("dynamixel", ["XM430-W350"] * 6, faults=["delay=0.016"]))
    assert (len(listed(slow)), slow.rate) == (6, 57)
    assert "latency timer" in slow.notes[0]


def test_a_factory_fresh_servo_on_a_set_up_bus_is_found_and_brought_into_line():
    bench = Bench("dynamixel", ["XM430-W350"] * 2, ids=[1, 1])
    bench.servos[1][x_series.BAUD], bench.servos[1][x_series.RETURN_DELAY] = 1, 250
    assert set(scan_of(bench).servos) == {ONE_MEGABIT, Bitrates(57_600)}
    with pytest.raises(InputError, match="another servo on this port has id 1"):
        configure(bench, 1, bitrate=1_000_000)

    settings = Settings(id=2, bitrate=1_000_000, return_delay=0.0)
    store(
        bench.link, bench.family, choose(scan_of(bench, bitrate=57_600), bench.family, 1, settings), settings
    )
    found = scan_of(bench).servos[ONE_MEGABIT]
    assert [(servo.id, servo.return_delay) for servo in found] == [(1, 0), (2, 0)]


@pytest.mark.parametrize("driver", ["dynamixel", "feetech"])
def test_servos_that_share_an_id_show_as_garbled_and_block_a_blind_write(driver):
    bench = Bench(driver, MODELS[driver][:1] * 3, ids=[1, 1, 2])
    assert scan_of(bench).garbled == [ONE_MEGABIT]
    with pytest.raises(InputError, match="share an id"):
        configure(bench, None, id=3)


@pytest.mark.parametrize(
    ("driver", "bitrate", "expected"),
    [
        ("dynamixel", 3_000_000, Bitrates(3_000_000)),
        ("feetech", 500_000, Bitrates(500_000)),
        ("robstride", 125_000, Bitrates(125_000)),
        ("damiao", 5_000_000, Bitrates(1_000_000, 5_000_000)),
    ],
)
def test_a_new_id_and_bit_rate_outlast_a_power_cycle(driver, bitrate, expected):
    bench = Bench(driver, MODELS[driver][:1])
    configure(bench, None, id=7, bitrate=bitrate)
    bench.emulator.device.reboot(0, bench.clock.now())
    bench.wait(0.1)
    result = scan_of(bench)
    assert listed(result) == {(7, MODELS[driver][0], expected)}
    assert result.servos[expected][0].reply_id == (23 if driver == "damiao" else None)


@pytest.mark.parametrize("driver", MODELS)
@pytest.mark.parametrize(
    ("only", "settings", "reason"),
    [
        (None, {"id": 5}, "only one servo can take a new id"),
        (1, {"id": 2}, "another servo on this port has id 2"),
        (9, {"id": 5}, "the ids that answer are 1, 2"),
        (1, {"id": 254}, "ids run from"),
        (1, {"id": 5, "bitrate": 12_345}, "cannot run at 12345"),
    ],
)
def test_settings_that_would_spoil_the_bus_are_refused_with_nothing_written(driver, only, settings, reason):
    bench = Bench(driver, MODELS[driver])
    before = settings_in(bench)
    with pytest.raises(InputError, match=reason):
        configure(bench, only, **settings)
    assert settings_in(bench) == before


@pytest.mark.parametrize("driver", MODELS)
def test_a_servo_that_carries_an_arm_is_not_reconfigured(driver):
    bench = Bench(driver, MODELS[driver][:1], position=[0]).connect().enable()
    bench.driver.stop("hold", bench.command())
    with pytest.raises(InputError, match="support the arm"):
        configure(bench, 1, id=2)
    assert bench.rig.on == [True]


@pytest.mark.parametrize("driver", ["native", "native-can"])
def test_native_drives_are_found_and_take_no_settings(driver):
    setup = setup_for("dynamixel", ["XM430-W350"] * 2, bitrate=family(driver).bitrate)
    emulator, clock = Emulator(family(driver), setup), SteppedClock()
    result = scan(families_for(driver), lambda _: loopback(emulator, clock))
    assert {servo_id for servo_id, *_ in listed(result)} == {1, 2}
    assert result.rate > 500
    with pytest.raises(InputError, match="from its firmware"):
        choose(result, result.family, 1, Settings(id=3))


def test_a_robstride_motor_is_never_sent_the_native_greeting_which_it_would_take_for_full_torque():
    bench = Bench("robstride", ["RS02"]).connect().enable()
    bench.driver.stop("hold", bench.command())
    with pytest.raises(InputError, match="a RobStride motor answers"):
        scan(families_for("native-can"), lambda _: bench.link)
    with pytest.raises(InputError, match="a RobStride motor answers"):
        ServoBackend(servo_arm("native-can"), loopback(bench.emulator, bench.clock))
    assert bench.rig.peak < 0.01
    greeting = native.record(native.Kind.HELLO, native.EVERY_JOINT, 0, native.VERSION)
    loopback(bench.emulator, bench.clock).send(native.to_can(greeting))
    bench.emulator.advance(bench.clock.now() + 0.05)
    assert bench.rig.peak == 11.5


def test_a_can_adapter_s_refusals_are_not_taken_for_servos_that_share_an_id():
    bench = Bench("damiao", ["DM4310"], faults=["loss=1"])

    def connect(tried):
        port = _Loopback(bench.emulator, bench.clock, 115_200)
        return adapter_on(port, 1_000_000) if tried is bench.family else port

    result = scan([family("feetech"), bench.family], connect, bitrate=1_000_000)
    assert (result.garbled, result.attempts[0].garbled > 0) == ([], True)


def test_with_no_port_the_command_lists_ports_and_a_wrong_one_is_explained(tmp_path):
    assert list(cli("scan", "--json").json) == ["ports"]
    missing = cli("scan", "--port", tmp_path / "ttyUSB9")
    assert missing.status == 2
    assert "no such port" in missing.err


@pytest.mark.realtime
def test_the_command_finds_out_which_family_is_on_a_port():
    with serving(Bench("damiao", MODELS["damiao"]).emulator) as port:
        found = cli("scan", "--port", port, "--json").json
    assert found["driver"] == "damiao"
    assert [(each["id"], each["model"], each["reply_id"]) for each in found["servos"]] == [
        (1, "DM4310", 17),
        (2, "DM10010", 18),
    ]
    assert found["rate"] > 0


@pytest.mark.realtime
@pytest.mark.parametrize(("typed", "flags", "new_id"), [("", [], 1), ("y\n", [], 4), ("", ["--yes"], 4)])
def test_the_command_asks_before_it_writes(monkeypatch, typed, flags, new_id):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    bench = Bench("feetech", ["STS3215"])
    with serving(bench.emulator) as port:
        result = cli("configure", "--port", port, "--bitrate", 1_000_000, "--new-id", 4, *flags)
    assert (result.status, bench.servos[0].id) == (int(new_id == 1), new_id)
