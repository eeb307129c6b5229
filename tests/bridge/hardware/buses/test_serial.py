"""The serial link, on pseudo-terminals."""

import fcntl
import os
import subprocess
import termios
import time
from contextlib import closing

import pytest

from armbridge.clock import RealClock
from armbridge.errors import BusError
from armbridge.hardware.buses.serial_port import open_serial
from armbridge_urdf.errors import InputError
from tests.bridge.hardware.families.bench import Bench
from tests.bridge.sim.emulation.serving import serving

pytestmark = pytest.mark.realtime
CLOCK = RealClock()


def test_bytes_go_both_ways_and_a_short_reply_is_not_waited_out(pty):
    far, name = pty
    with closing(open_serial(name, 2_000_000, CLOCK)) as link:
        link.send(b"\x00\r\n\xff")
        assert os.read(far, 99) == b"\x00\r\n\xff"
        assert link.receive(CLOCK.now() - 1) == b""
        os.write(far, b"\x03\x11")
        assert link.receive(CLOCK.now() + 1e4) == b"\x03\x11"


def test_a_port_with_no_descriptor_works_through_pyserial_alone():
    with closing(open_serial("loop://", 1_000_000, CLOCK)) as link:
        assert link.receive(CLOCK.now() + 0.001) == b""
        link.send(b"echo")
        assert link.receive(CLOCK.now() + 1e4) == b"echo"


def test_a_second_program_cannot_open_the_port(pty):
    with closing(open_serial(pty[1], 9600, CLOCK)), pytest.raises(BusError, match="another program"):
        open_serial(pty[1], 9600, CLOCK)


def test_what_is_no_port_is_refused_with_the_reason(tmp_path):
    with pytest.raises(InputError, match="no such port"):
        open_serial(str(tmp_path / "ttyUSB9"), 9600, CLOCK)
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="not a usable serial port"):
        open_serial(str(tmp_path / "file"), 9600, CLOCK)


def test_a_peer_that_stops_reading_costs_dropped_packets_and_no_wait(pty):
    with closing(open_serial(pty[1], 9600, CLOCK)) as link:
        for _ in range(1000):
            link.send(bytes(200))
        assert link.health.dropped > 0


@pytest.mark.parametrize(
    "use",
    [
        lambda link: link.send(b"x"),
        lambda link: link.receive(CLOCK.now() + 1e4),
        lambda link: link.discard_unsent(),
        lambda link: link.set_bitrate(57_600),
    ],
)
def test_every_use_of_a_lost_port_is_a_bus_error(pty, use):
    far, name = pty
    with closing(open_serial(name, 9600, CLOCK)) as link:
        os.close(far)
        with pytest.raises(BusError, match=name):
            use(link)


def test_a_port_that_another_program_has_open_without_a_lock_is_refused_and_the_program_named(pty):
    port = os.open(pty[1], os.O_RDWR | os.O_NOCTTY)
    with subprocess.Popen(["sleep", "60"], stdin=port) as other:
        os.close(port)
        try:
            with pytest.raises(
                BusError, match=rf"another program has it open \(sleep, process {other.pid}\)"
            ):
                open_serial(pty[1], 9600, CLOCK)
        finally:
            other.kill()


def is_exclusive(descriptor):
    """The kernel then refuses every other opening, but for the administrator's."""
    return any(fcntl.ioctl(descriptor, 0x80045440, bytes(4)))


def test_the_terminal_is_exclusive_while_open_and_closing_it_does_not_drop_dtr(pty):
    watcher = os.open(pty[1], os.O_RDWR | os.O_NOCTTY)
    modes = termios.tcgetattr(watcher)
    modes[2] |= termios.HUPCL
    termios.tcsetattr(watcher, termios.TCSANOW, modes)
    with closing(open_serial(pty[1], 250_000, CLOCK)) as link:
        link.set_bitrate(115_200)
        assert is_exclusive(watcher)
    assert not is_exclusive(watcher)
    assert not termios.tcgetattr(watcher)[2] & termios.HUPCL
    os.close(watcher)


def test_an_emulators_port_is_free_again_once_its_client_has_died():
    with serving(Bench("feetech", ["STS3215"]).emulator) as name:
        dying, watcher = (os.open(name, os.O_RDWR | os.O_NOCTTY) for _ in range(2))
        fcntl.flock(dying, fcntl.LOCK_EX)
        fcntl.ioctl(dying, termios.TIOCEXCL)
        time.sleep(0.05)
        assert is_exclusive(watcher)
        os.close(dying)
        deadline = time.monotonic() + 20
        while is_exclusive(watcher):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        os.close(watcher)


def test_reading_never_sets_the_port_up_again(monkeypatch):
    with closing(open_serial("loop://", 1_000_000, CLOCK)) as link:
        monkeypatch.setattr(
            "serial.urlhandler.protocol_loop.Serial._reconfigure_port",
            lambda port: pytest.fail("set up again"),
        )
        link.send(b"echo")
        assert [link.receive(CLOCK.now() + wait) for wait in (-1, 0.003)] == [b"echo", b""]
