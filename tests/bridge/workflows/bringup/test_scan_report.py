"""`scan --report`: what it holds, and that it only reads."""

import json

import pytest

from armbridge.clock import SteppedClock
from armbridge.hardware.registry import DRIVERS
from armbridge.hardware.wiring import family_of, setup_of
from armbridge.sim.emulation.emulator import Emulator
from armbridge.sim.emulation.loopback import loopback
from armbridge_protocol import native
from armbridge_protocol.dynamixel import packets as dynamixel
from armbridge_protocol.feetech import packets as feetech
from benchmarks.servo_arms import servo_arm
from tests.commands import cli

# For each family: the instructions in all that reached its servos, and those that its maker lists as reads.
# Kind 0 is none of the native protocol's: it asks if a RobStride motor is there.
READS = {
    "feetech": (lambda sent: {x.code for x in feetech.Decoder().feed(b"".join(sent))}, {0x01, 0x02, 0x82}),
    "dynamixel": (
        lambda sent: {x.instruction for x in dynamixel.Decoder().feed(b"".join(sent))},
        {0x01, 0x02, 0x82, 0x8A},
    ),
    "damiao": (lambda sent: {(x.id, x.data[2]) for x in sent}, {(0x7FF, 0x33), (0x7FF, 0xCC)}),
    "robstride": (
        lambda sent: {"version" if (x.id >> 24, x.data[:2]) == (4, b"\0\xc4") else x.id >> 24 for x in sent},
        {0, 17, "version"},
    ),
    "native": (
        lambda sent: {x[0] for x in native.split(native.SerialDecoder().feed(b"".join(sent)))},
        {1, 7},
    ),
    "native-can": (lambda sent: {x[0] for x in native.split(native.from_can(sent))}, {0, 1, 7}),
}
A_REGISTER = {
    "feetech": ("5 id", 2),
    "dynamixel": ("7 id", 2),
    "damiao": ("23 tmax", 28),
    "robstride": ("0x700b torque_limit", 17),
    "native": ("version", 1),
    "native-can": ("version", 1),
}


def plugged_in(monkeypatch, driver, faults=()):
    """The emulated servos take the place of the port, on a stepped clock."""
    arm, clock = servo_arm(driver), SteppedClock()
    emulator = Emulator(family_of(arm), setup_of(arm), faults=faults)
    monkeypatch.setattr("armbridge.hardware.family.open_link", lambda *_: loopback(emulator, clock))
    return emulator


def report_of(folder, driver, status=0):
    result = cli("scan", "--port", "/dev/bench", "--driver", driver, "--report", folder / "bench.json")
    assert result.status == status, result.err
    return json.loads((folder / "bench.json").read_text())


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_report_has_every_servo_s_registers_and_nothing_but_reads_went_on_the_wire(
    monkeypatch, tmp_path, driver
):
    emulator, sent = plugged_in(monkeypatch, driver), []
    emulator.rig.position[:] += 0.5
    receive = emulator.device.receive
    emulator.device.receive = lambda data, *rest: sent.append(data) or receive(data, *rest)
    report = report_of(tmp_path, driver)

    instructions, reads = READS[driver]
    assert set() < instructions(sent) <= reads
    assert not emulator.rig.drives[5].any()
    assert [servo["id"] for servo in report["servos"]] == [1, 2, 3, 4]
    servo, (name, value) = report["servos"][1], A_REGISTER[driver]
    assert servo["firmware"] and servo["registers"][name] == value
    assert None not in servo["registers"].values()
    assert report["timings"]["reads"] == 200
    assert 1e3 / report["timings"]["median_ms"] >= 0.99 * report["rate"] > 100
    assert report["readings"]["2"]["position"] == pytest.approx([0.5] * 3, abs=0.002)
    assert not any(report["errors"].values())
    assert report["adapter"]["kind"] and report["versions"]["python-can"]


def test_a_noisy_bus_shows_in_the_counts_and_the_timings(monkeypatch, tmp_path):
    plugged_in(monkeypatch, "damiao", ["corrupt=0.02@0.2"])
    report = report_of(tmp_path, "damiao")
    assert min(report["errors"]["corrupt"], report["errors"]["timeouts"]) > 5
    assert report["timings"]["most_ms"] > 10 * report["timings"]["least_ms"]


def test_a_silent_bus_is_reported_with_all_that_was_tried(monkeypatch, tmp_path):
    plugged_in(monkeypatch, "robstride", ["loss=1"])
    report = report_of(tmp_path, "robstride", status=1)
    assert [(each["bitrate"], each["answered"]) for each in report["tried"]] == [
        (bitrate, 0) for bitrate in (1_000_000, 500_000, 250_000, 125_000)
    ]
    assert (report["servos"], report["notes"][0][:16]) == ([], "No servo answers")


def test_with_no_port_it_reports_the_machine_and_never_overwrites_unasked(tmp_path):
    path = tmp_path / "bench.json"
    path.write_text("mine")
    assert (cli("scan", "--report", path).status, path.read_text()) == (2, "mine")
    assert list(cli("scan", "--report", path, "--force", "--json").json) == ["ports"]
    assert list(json.loads(path.read_text())) == ["system", "versions", "drivers", "ports"]
