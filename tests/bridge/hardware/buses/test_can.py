"""CAN links: our slcan against python-can's, and python-can's interfaces behind ours."""

import os
from contextlib import closing

import can
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armbridge.clock import RealClock
from armbridge.errors import BusError
from armbridge.hardware.buses.open import open_can
from armbridge_protocol import slcan
from armbridge_protocol.can_frame import CanFrame, frame_time
from armbridge_urdf.errors import InputError

CLOCK = RealClock()
FRAMES = [
    CanFrame(0x123, b"\x01\xab"),
    CanFrame(0x7FF, b""),
    CanFrame(0x13020701, bytes(range(8)), extended=True),
    CanFrame(0x011, bytes(range(12)), fd=True),
    CanFrame(0x1FFFFFFF, bytes(64), extended=True, fd=True),
]


def receive(link, count):
    frames, deadline = [], CLOCK.now() + 20
    while len(frames) < count and CLOCK.now() < deadline:
        frames += link.receive(deadline)
    return frames


def read_lines(far, last):
    data = b""
    while not data.endswith(last):
        data += os.read(far, 999)
    return data


@pytest.fixture
def no_boot_wait(monkeypatch):
    """python-can gives an slcan adapter two seconds to boot."""
    monkeypatch.setattr("can.interfaces.slcan.time.sleep", lambda seconds: None)


@pytest.mark.realtime
def test_our_slcan_and_python_can_s_write_and_read_the_same_lines(pty, no_boot_wait):
    far, name = pty
    lines = b"".join(map(slcan.encode, FRAMES))
    for port in (name, f"slcan:{name}"):
        with closing(open_can(port, 500_000, CLOCK, interface="slcan")) as link:
            link.send(FRAMES)
            written = read_lines(far, slcan.encode(FRAMES[-1]))
            assert written.endswith(b"O\r" + lines)
            assert b"S6\r" in written
            os.write(far, lines)
            assert receive(link, len(FRAMES)) == FRAMES


@pytest.mark.realtime
@pytest.mark.parametrize("prefix", ["", "slcan:"])
@pytest.mark.parametrize("noise", [b"t12\xff0\r", b"t123\r", b"t1238AABB\r", b"tXYZ0\r"])
def test_a_malformed_line_is_counted_and_the_link_goes_on(pty, no_boot_wait, prefix, noise):
    far, name = pty
    with closing(open_can(prefix + name, 1_000_000, CLOCK)) as link:
        os.write(far, noise)
        deadline = CLOCK.now() + 20
        while not link.health.corrupt and CLOCK.now() < deadline:
            assert link.receive(CLOCK.now() + 0.01) == []
        os.write(far, slcan.encode(FRAMES[0]))
        assert receive(link, 1) == FRAMES[:1]
        assert link.health.corrupt == 1


@pytest.mark.realtime
@pytest.mark.parametrize("prefix", ["", "slcan:"])
def test_a_lost_adapter_is_a_bus_error(pty, no_boot_wait, prefix):
    far, name = pty
    with closing(open_can(prefix + name, 1_000_000, CLOCK)) as link:
        os.close(far)
        with pytest.raises(BusError, match="was lost"):
            link.receive(CLOCK.now() + 20)
        with pytest.raises(BusError, match="was lost"):
            link.send(FRAMES)


def test_a_full_transmit_queue_drops_and_counts():
    with (
        can.Bus("full", "virtual", rx_queue_size=2) as peer,
        closing(open_can("full", 1_000_000, CLOCK, interface="virtual")) as link,
    ):
        link.send(FRAMES)
        assert link.health.dropped == 3
        first = peer.recv(0)
        assert (first.arbitration_id, first.is_extended_id) == (0x123, False)


def test_a_bad_interface_or_bit_rate_is_refused_with_the_choices(pty):
    with pytest.raises(InputError, match="did you mean 'socketcan'"):
        open_can("soketcan:can0", 1_000_000, CLOCK)
    with pytest.raises(InputError, match=r"bus.bitrate is 200000, but an slcan adapter has only 10000,"):
        open_can(pty[1], 200_000, CLOCK)
    open_can(pty[1], 250_000, CLOCK).close()


@given(
    st.lists(st.binary(max_size=300) | st.sampled_from([b"t", b"T1", b"\a", b"\r", b"b1239"])),
    st.integers(0, 30),
)
def test_slcan_recovers_at_the_next_line_after_any_bytes(pieces, cut):
    lines, good = slcan.Lines(), slcan.END + slcan.encode(FRAMES[2])
    found = [slcan.decode(line) for piece in (*pieces, good[:cut], good[cut:]) for line in lines.feed(piece)]
    assert found[-1] == FRAMES[2]


def test_an_endless_slcan_line_is_not_kept():
    lines = slcan.Lines()
    for _ in range(100):
        lines.feed(b"t" * 1000)
    assert len(lines.feed(slcan.END)[0]) < 200


def test_frame_times_are_the_standard_s_worst_cases():
    assert frame_time(CanFrame(1, bytes(8)), 1_000_000) == pytest.approx(135e-6)
    assert frame_time(CanFrame(1, bytes(8), extended=True), 500_000) == pytest.approx(320e-6)
    assert frame_time(CanFrame(1, bytes(8), fd=True), 1_000_000, 5_000_000) == pytest.approx(
        33e-6 + 114 / 5e6
    )
