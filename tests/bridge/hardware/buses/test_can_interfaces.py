"""python-can's own SocketCAN and gs_usb code, over stand-ins for the kernel's socket and the USB device."""

import errno
import os
import socket
import struct
import time
from collections import deque
from contextlib import closing

import pytest

from armbridge.clock import RealClock
from armbridge.errors import BusError
from armbridge.hardware.buses.open import open_can
from armbridge_protocol.can_frame import CanFrame
from tests.bridge.hardware.families.bench import Bench
from tests.commands import cli

pytestmark = pytest.mark.realtime

CLOCK = RealClock()
SOCKET_FRAME = struct.Struct("=IBB2x")
EXTENDED, FD_FRAMES = 1 << 31, 5


class RawCanSocket:
    """As in Linux: it binds to an interface that is down, takes FD frames only if the interface has FD, and
    passes them up only if asked to.
    """

    def __init__(self, device=None, *, is_up=True, data_bitrate=None):
        self._device, self._is_up, self._data_bitrate, self._hears_fd = device, is_up, data_bitrate, False
        self._ours, self._theirs = socket.socketpair(type=socket.SOCK_DGRAM)
        self.fileno = self._ours.fileno

    def setsockopt(self, level, option, value):
        self._hears_fd |= (level, option) == (101, FD_FRAMES)

    def bind(self, address):
        assert address == ("can0",)

    def send(self, data):
        is_fd = len(data) == 72
        if not self._is_up or (is_fd and not self._data_bitrate):
            number = errno.EINVAL if self._is_up else errno.ENETDOWN
            raise OSError(number, os.strerror(number))
        can_id, length, _ = SOCKET_FRAME.unpack_from(data)
        frame = CanFrame(can_id & ~EXTENDED, data[8 : 8 + length], bool(can_id & EXTENDED), is_fd)
        for reply in self._device.receive(frame, 1_000_000, self._data_bitrate, 1.0):
            if self._hears_fd or not reply.fd:
                head = SOCKET_FRAME.pack(reply.id | EXTENDED * reply.extended, len(reply.data), reply.fd)
                self._theirs.send(head + reply.data.ljust(64 if reply.fd else 8, b"\0"))
        return len(data)

    def recvmsg(self, size, _):
        return self._ours.recv(size), [(socket.SOL_SOCKET, 35, bytes(16))], 0, None

    def close(self):
        self._ours.close()
        self._theirs.close()


@pytest.fixture
def can0(monkeypatch):
    def set_up(*device, **state):
        create = "can.interfaces.socketcan.socketcan.create_socket"
        monkeypatch.setattr(create, lambda: RawCanSocket(*device, **state))

    return set_up


@pytest.mark.parametrize(
    ("driver", "model", "data_bitrate"),
    [("damiao", "DM4310", None), ("damiao", "DM4310", 5_000_000), ("robstride", "RS00", None)],
)
def test_a_scan_of_can0_needs_no_driver_and_no_bit_rate(can0, driver, model, data_bitrate):
    can0(Bench(driver, [model], data_bitrate=data_bitrate).emulator.device, data_bitrate=data_bitrate)
    found = cli("scan", "--port", "can0", "--json").json
    assert found["driver"] == driver
    assert [(servo["model"], servo["data_bitrate"]) for servo in found["servos"]] == [(model, data_bitrate)]


def test_an_interface_that_is_down_is_said_to_be_and_that_goes_in_the_report(can0, tmp_path):
    can0(is_up=False)
    result = cli("scan", "--port", "can0", "--report", tmp_path / "bench.json")
    words = "can0 is down; bring it up with `sudo ip link set can0 up type can bitrate 1000000`"
    assert (result.status, words in " ".join(result.err.split())) == (1, True)
    assert words in (tmp_path / "bench.json").read_text()


def test_an_interface_without_can_fd_is_told_how_to_get_it(can0):
    can0()
    with (
        closing(open_can("can0", 1_000_000, CLOCK, data_bitrate=5_000_000)) as link,
        pytest.raises(BusError, match=r"not set up for CAN FD.*bitrate 1000000 dbitrate 5000000 fd on"),
    ):
        link.send([CanFrame(1, bytes(8), fd=True)])


def test_a_serial_family_is_not_looked_for_on_a_can_channel():
    result = cli("scan", "--port", "can0", "--driver", "feetech")
    assert (result.status, "can0 is a CAN channel" in result.err) == (2, True)


class CandleLight:
    """The USB device of a gs_usb adapter. It echoes each frame that it has sent."""

    default_timeout = 1000

    def __init__(self, usb):
        self._usb, self.waiting, self.waits, self.is_full = usb, deque(), [], False

    def reset(self):
        pass

    def is_kernel_driver_active(self, interface):
        return False

    def ctrl_transfer(self, *request):
        return struct.pack("<10I", 0, 48_000_000, 1, 16, 1, 8, 4, 1, 1024, 1)

    def write(self, endpoint, data):
        if self.is_full:
            self.waits.append(self.default_timeout)
            raise self._usb.USBTimeoutError("Operation timed out")
        self.waiting.append(data)

    def read(self, endpoint, size, milliseconds):
        self.waits.append(milliseconds)
        if self.waiting:
            return self.waiting.popleft()
        time.sleep(milliseconds / 1000)
        raise self._usb.USBTimeoutError("Operation timed out")


@pytest.fixture
def gs_usb(monkeypatch):
    library = pytest.importorskip("gs_usb.gs_usb")
    device = CandleLight(pytest.importorskip("usb.core"))
    monkeypatch.setattr(library.GsUsb, "scan", lambda: [library.GsUsb(device)])
    with closing(open_can("gs_usb:0", 1_000_000, CLOCK)) as link:
        yield link, device


def test_gs_usb_is_never_given_a_wait_that_libusb_takes_as_endless(gs_usb):
    link, device = gs_usb
    for wait in range(50):
        assert link.receive(CLOCK.now() + wait * 0.0001) == []
    assert min(device.waits) >= 1


def test_gs_usb_s_echoes_are_not_taken_for_replies_and_a_full_adapter_does_not_stall_the_loop(gs_usb):
    link, device = gs_usb
    link.send([CanFrame(1, bytes(8))])
    device.waiting.append(struct.pack("<2I4B8s", 0xFFFFFFFF, 0x11, 8, 0, 0, 0, b"feedback"))
    assert link.receive(CLOCK.now() + 5) == [CanFrame(0x11, b"feedback")]
    device.is_full = True
    link.send([CanFrame(1, bytes(8))] * 3)
    assert (link.health.dropped, max(device.waits)) == (3, 5)
