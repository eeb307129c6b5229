"""USB-CAN adapters on a serial port: Damiao's dongle, a CANable 2, and telling one from the other."""

from contextlib import closing

import pytest

from armbridge.hardware.buses.open import adapter_on
from armbridge.logs.ticks import Q
from armbridge.sim.emulation.adapter import Adapter
from armbridge.sim.emulation.loopback import _Loopback
from armbridge.workflows.bringup.scan import scan
from armbridge_protocol import damiao_dongle
from armbridge_protocol.can_frame import CanFrame
from armbridge_urdf.errors import InputError
from tests.bridge.hardware.families.bench import Bench
from tests.bridge.sim.emulation.serving import serving
from tests.commands import cli

ENABLE = bytes.fromhex("FF FF FF FF FF FF FF FC")
MODELS = {"damiao": "DM4310", "robstride": "RS02"}


def behind(kind, driver="damiao", **options):
    bench = Bench(driver, [MODELS[driver]] * 2, at=1.0, **options)
    bench.link.close()
    bench.emulator.adapter.kinds = {kind}
    bench.port = _Loopback(bench.emulator, bench.clock, 115_200)
    return bench


def test_the_dongle_s_packets_are_those_of_the_makers_library():
    assert damiao_dongle.TTY_BITRATE == 921_600
    assert damiao_dongle.encode(CanFrame(0x7FF, ENABLE)) == bytes.fromhex(
        f"55 AA 1E 03 01 00 00 00 0A 00 00 00 00 FF 07 00 00 00 08 00 00 {ENABLE.hex()} 00"
    )
    assert damiao_dongle.encode(CanFrame(0x0300FD01, b"", extended=True))[12:19].hex() == "0101fd00030000"
    codes = {bitrate: damiao_dongle.encode_bitrate(bitrate).hex() for bitrate in damiao_dongle.BITRATES}
    kilobits = {0: 1000, 3: 500, 5: 250, 6: 200, 7: 125}
    assert codes == {1000 * k: f"55050{code}aa55" for code, k in kilobits.items()}


@pytest.mark.parametrize(
    ("head", "frame", "is_failure"),
    [
        ("11 08", CanFrame(0x211, ENABLE), False),
        ("11 43", CanFrame(0x211, ENABLE[:3], extended=True), False),
        ("11 07", CanFrame(0x211, ENABLE[:7]), False),
        ("11 88", None, False),
        *((f"{kind} 08", None, False) for kind in ("00", "12", "13")),
        *((f"{kind} 08", None, True) for kind in ("01", "02", "03", "EE")),
    ],
)
def test_only_a_received_data_frame_is_passed_on_from_the_dongle(head, frame, is_failure):
    packet = bytes.fromhex(f"AA {head} 11 02 00 00 {ENABLE.hex()} 55")
    assert damiao_dongle.Decoder().feed(packet) == [(frame, is_failure)]


@pytest.mark.parametrize("driver", MODELS)
@pytest.mark.parametrize("interface", [None, "dm-serial"])
def test_motors_are_driven_through_the_dongle_whether_or_not_it_is_named(driver, interface):
    bench = behind("dongle", driver, faults=["corrupt=0.02"])
    bench.link = adapter_on(bench.port, 1_000_000, interface=interface)
    bench.connect().enable().run(1.0, torque=1.5)
    assert bench.link.adapter == "Damiao's USB-CAN dongle"
    assert bench.rig.given == pytest.approx(1.5, abs=0.01)
    assert bench.feedback.values[Q] == pytest.approx(1.0, abs=1e-3)
    assert bench.link.health.corrupt > 0


def test_a_scan_through_the_dongle_finds_another_bit_rate_and_leaves_the_usual_one():
    bench = behind("dongle", bitrate=250_000)
    result = scan([bench.family], lambda _: adapter_on(bench.port, 1_000_000))
    assert {bitrates.nominal: len(servos) for bitrates, servos in result.servos.items()} == {250_000: 2}
    assert bench.emulator.adapter.bitrates == (1_000_000, None)


def test_the_dongle_has_no_can_fd():
    with pytest.raises(InputError, match="has no CAN FD"):
        adapter_on(behind("dongle").port, 1_000_000, 5_000_000, "dm-serial")


def test_an_slcan_adapter_that_answers_is_sent_nothing_of_the_dongle_s():
    bench, written = behind("slcan"), []
    bench.port.send = lambda data, send=bench.port.send: (written.append(data), send(data))
    bench.link = adapter_on(bench.port, 1_000_000)
    bench.connect().enable().run(0.02)
    assert bench.link.adapter == "slcan, armbridge emulator"
    assert b"".join(written).isascii()
    assert bench.link.health.errors == 0


def test_an_slcan_adapter_that_answers_no_setting_still_works():
    bench = behind("slcan")
    adapter = bench.emulator.adapter
    adapter.take = lambda *written, take=adapter.take: take(*written)[:0]
    bench.link = adapter_on(bench.port, 1_000_000)
    assert bench.connect().enable().rig.on == [True, True]
    assert (bench.link.adapter, bench.port.bitrate) == ("slcan", 115_200)


def test_the_emulated_canable_keeps_its_queue_when_closed_and_repeats_on_an_empty_line():
    adapter = Adapter()
    adapter.take(b"O\rt001101\r\rC\rO\r", 115_200)
    assert list(adapter.queue) == [CanFrame(1, b"\x01")] * 2
    assert adapter.take(b"t001102\r" * 100, 115_200) == b""
    assert len(adapter.queue) == 63  # a ring of 64


def test_no_frame_is_sent_twice_when_the_adapter_is_reopened():
    bench = behind("slcan")
    with closing(adapter_on(bench.port, 1_000_000)) as link:
        for reopen in link.discard_unsent, lambda: link.set_bitrate(1_000_000):
            bench.emulator.inject("jam")
            bench.emulator.adapter.queue.clear()
            link.send([CanFrame(1, ENABLE)])
            reopen()
            assert len(bench.emulator.adapter.queue) == 1


@pytest.mark.realtime
@pytest.mark.parametrize("prefix", ["", "dm-serial:"])
def test_the_scan_command_finds_motors_behind_the_dongle(prefix):
    with serving(behind("dongle").emulator) as port:
        result = cli("scan", "--port", prefix + port, *([] if prefix else ["--driver", "damiao"]))
    assert result.status == 0, result.err
    assert "2 damiao servos" in result.out
    assert "Damiao's USB-CAN dongle" in result.out


@pytest.mark.realtime
def test_a_port_may_be_named_by_a_link_in_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serving(behind("slcan").emulator) as port:
        (tmp_path / "arm").symlink_to(port)
        assert cli("scan", "--port", "arm", "--driver", "damiao", "--json").json["rate"] > 0
