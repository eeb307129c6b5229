"""Each decoder on split, truncated and random input."""

from dataclasses import dataclass
from itertools import pairwise
from types import ModuleType

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from armbridge_protocol import damiao, damiao_dongle, robstride
from armbridge_protocol.can_frame import CanFrame
from armbridge_protocol.dynamixel import packets as dynamixel
from armbridge_protocol.feetech import packets as feetech

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)

# Uniform bytes would hardly ever spell a header, a short length or a pattern that needs stuffing.
awkward = st.lists(
    st.sampled_from([b"\xff", b"\xfd", b"\x00", b"\xff\xff\xfd", b"\xff\xff\xfd\x00", b"\xff\xff\x01\x20"])
    | st.binary(max_size=4),
    max_size=16,
).map(b"".join)


@dataclass
class Serial:
    codec: ModuleType
    packets: st.SearchStrategy


ids = st.integers(0, 252)
serial_codecs = pytest.mark.parametrize(
    "serial",
    [
        Serial(
            dynamixel,
            st.builds(dynamixel.Status, ids, st.integers(0, 255), awkward)
            | st.builds(dynamixel.Request, ids, st.sampled_from([1, 2, 3, 0x82, 0x83]), awkward),
        ),
        Serial(feetech, st.builds(feetech.Packet, ids, st.integers(0, 255), awkward)),
    ],
    ids=["dynamixel", "feetech"],
)


@serial_codecs
@seeded
@given(data=st.data())
def test_packets_come_through_however_the_stream_is_split(serial, data):
    packets = data.draw(st.lists(serial.packets, max_size=4))
    stream, step = b"".join(map(serial.codec.encode, packets)), data.draw(st.integers(1, 40))
    decoder = serial.codec.Decoder()
    found = [p for at in range(0, len(stream), step) for p in decoder.feed(stream[at : at + step])]
    assert (found, decoder.corrupt, decoder.pending) == (packets, 0, 0)


@serial_codecs
@seeded
@given(data=st.data())
def test_the_next_good_packet_is_found_after_noise_or_a_truncated_one(serial, data):
    cut = serial.codec.encode(data.draw(serial.packets))
    junk = data.draw(awkward) + cut[: data.draw(st.integers(1, len(cut) - 1))]
    good = data.draw(serial.packets)
    stream, decoder = junk + serial.codec.encode(good), serial.codec.Decoder()
    found = decoder.feed(stream) + decoder.flush()
    # Junk can borrow the good packet's bytes to make a right checksum, and is then a packet like any other.
    assume(not any(p != good and serial.codec.encode(p) in stream for p in found))
    assert found[-1] == good
    assert decoder.pending == 0


@serial_codecs
@seeded
@given(data=st.data())
def test_a_packet_with_a_flipped_bit_is_counted_and_not_believed(serial, data):
    packet = data.draw(serial.packets)._replace(params=data.draw(st.binary(min_size=1, max_size=4)))
    frame = bytearray(serial.codec.encode(packet))
    frame[-data.draw(st.integers(1, 3))] ^= 1 << data.draw(st.integers(0, 7))
    decoder = serial.codec.Decoder()
    assert decoder.feed(bytes(frame)) + decoder.flush() == []
    assert decoder.corrupt == 1


@serial_codecs
@seeded
@given(chunks=st.lists(awkward | st.binary(max_size=200), max_size=8))
def test_endless_noise_takes_bounded_memory(serial, chunks):
    decoder = serial.codec.Decoder()
    for chunk in chunks * 20:
        decoder.feed(chunk)
        assert decoder.pending < serial.codec.LONGEST_PACKET


RANGES = damiao.Ranges(12.5, 30.0, 10.0)
numbers = st.floats(allow_nan=False)


def as_the_maker_reads(data):
    digits = data.hex()
    position, velocity, kp, kd, torque = (int(digits[a:b], 16) for a, b in pairwise((0, 4, 7, 10, 13, 16)))
    return (
        position * 25 / 65535 - 12.5,
        velocity * 60 / 4095 - 30,
        kp * 500 / 4095,
        kd * 5 / 4095,
        torque * 20 / 4095 - 10,
    )


@seeded
@given(st.binary(max_size=12) | st.binary(min_size=8, max_size=8))
def test_any_can_payload_decodes_within_range_or_is_refused_for_its_length(data):
    feedback = damiao.decode_feedback(data, RANGES)
    for decoded in feedback, damiao.decode_register(data):
        assert (decoded is None) == (len(data) != 8)
    if feedback:
        assert all(abs(value) <= most for value, most in zip(feedback[2:5], RANGES, strict=True))


@seeded
@given(st.builds(damiao.Setpoint, numbers, numbers, numbers, numbers, numbers))
def test_a_damiao_setpoint_is_clamped_and_arrives_within_a_step(setpoint):
    arrived = as_the_maker_reads(damiao.encode_setpoint(setpoint, RANGES))
    bounds = [(-12.5, 12.5), (-30, 30), (0, 500), (0, 5), (-10, 10)]
    for sent, got, (low, high) in zip(setpoint, arrived, bounds, strict=True):
        assert got == pytest.approx(min(max(sent, low), high), abs=1.001 * (high - low) / 4095)


@pytest.mark.parametrize("code", range(0xFFB, 0xFFF))
def test_no_damiao_setpoint_spells_a_special_command(code):
    setpoint = damiao.Setpoint(12.5, 30, 500, 5, -10 + (code + 0.5) * 20 / 4095)
    data = damiao.encode_setpoint(setpoint, RANGES)
    assert data[7] == 0xFA
    assert as_the_maker_reads(data) == pytest.approx(setpoint, abs=0.025)


def test_nan_is_never_packed():
    with pytest.raises(ValueError, match="NaN"):
        damiao.encode_setpoint(damiao.Setpoint(torque=float("nan")), RANGES)


@seeded
@given(st.integers(0, 2**29 - 1), st.binary(max_size=12) | st.binary(min_size=8, max_size=8))
def test_any_can_frame_is_a_robstride_reply_within_range_or_none(can_id, data):
    ranges = robstride.Ranges(12.57, 44, 500, 5, 17)
    for kind in (0, 2, 17, 21, 24, can_id >> 24):
        reply = robstride.decode(CanFrame(kind << 24 | can_id & 0xFFFFFF, data, extended=True), ranges)
        assert reply is None or len(data) == 8
        if isinstance(reply, robstride.Feedback):
            assert all(abs(value) <= most for value, most in zip(reply[2:5], (12.57, 44, 17), strict=True))


@seeded
@given(
    st.lists(st.binary(max_size=20) | st.sampled_from([b"\xaa", b"\xaa\x11", b"\x55"])), st.integers(0, 48)
)
def test_the_dongle_s_stream_is_in_step_again_soon_after_any_bytes(pieces, cut):
    good = bytes.fromhex("AA 11 08 11000000 11 7F FF 7F F7 FF 1E 1E 55") * 3
    decoder = damiao_dongle.Decoder()
    found = [packet for piece in (*pieces, good[:cut], good[cut:]) for packet in decoder.feed(piece)]
    assert [packet.frame for packet in found[-2:]] == [CanFrame(0x11, good[7:15])] * 2
