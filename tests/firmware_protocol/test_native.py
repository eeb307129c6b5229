"""The native codec, against frames worked out apart from it and against noise."""

import re
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from armbridge_protocol import native
from armbridge_protocol.can_frame import CanFrame
from armbridge_protocol.native import Kind, record

SPEC = Path(__file__).parents[2] / "firmware_protocol" / "SPEC.md"

# Half of all bytes are those that the framing treats specially.
AWKWARD = b"\xc0\xdb\xdc\xdd" * 32 + bytes(range(128, 256))
noise = st.binary(max_size=500).map(lambda data: data.translate(AWKWARD))
one_record = st.binary(min_size=12, max_size=12).map(lambda data: data.translate(AWKWARD))
records = st.lists(one_record, min_size=1, max_size=20).map(b"".join)


def bitwise_crc(data):
    crc = 0xFFFF
    for byte in data:
        crc ^= byte << 8
        for _ in range(8):
            crc = (crc << 1 ^ 0x1021 * (crc >> 15)) & 0xFFFF
    return crc


def test_a_command_is_laid_out_and_escaped_as_specified():
    payload = bytes.fromhex("05 02 07 00  00 00 00 c0  00 00 00 3f06 02 07 00  00 4d 00 3c  00 00 c0 3f")
    assert record(Kind.TARGET, 2, 7, 0, -2.0, 0.5) + record(Kind.EFFORT, 2, 7, 0, 20.0, 1.0, 1.5) == payload
    assert bitwise_crc(b"123456789") == 0x29B1
    escaped = payload.replace(b"\xc0", b"\xdb\xdc") + bitwise_crc(payload).to_bytes(2, "big")
    assert native.to_serial(payload) == b"\xc0" + escaped + b"\xc0"
    assert native.to_can(payload)[1] == CanFrame(0x06020700, payload[16:], extended=True)


def test_the_frames_printed_in_the_specification_are_right():
    frames = [bytes.fromhex(line) for line in re.findall(r"^C0 [0-9A-F ]+ C0$", SPEC.read_text(), re.M)]
    assert frames == [
        native.to_serial(record(Kind.READ, 0, 7)),
        native.to_serial(record(Kind.STATE, 2, 7, 1, 1.0, 0.5, -1.0)),
        native.to_serial(
            record(Kind.TARGET, 2, 7, 0, -2.0, 0.5) + record(Kind.EFFORT, 2, 7, 0, 20.0, 1.0, 1.5)
        ),
    ]


@given(records, st.lists(st.integers(0, 600)))
def test_a_stream_may_be_split_anywhere(sent, cuts):
    stream, decoder, cuts = native.to_serial(sent), native.SerialDecoder(), sorted(cuts)
    pieces = [stream[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert b"".join(map(decoder.feed, pieces)) == sent
    assert decoder.corrupt == 0


@given(records, st.integers(0, 400), noise, records)
def test_the_next_good_frame_survives_a_truncated_one_and_noise(lost, cut, junk, sent):
    decoder = native.SerialDecoder()
    decoder.feed(native.to_serial(lost)[:cut] + junk)
    assert decoder.feed(native.to_serial(sent)).endswith(sent)


def test_no_flipped_bit_gets_through():
    frame = native.to_serial(record(Kind.TARGET, 2, 0xDB, 0, -2.0, 0.5))
    for bit in range(8 * len(frame)):
        spoilt, decoder = bytearray(frame), native.SerialDecoder()
        spoilt[bit // 8] ^= 1 << bit % 8
        assert decoder.feed(bytes(spoilt) + b"\xc0") == b""
        assert decoder.corrupt > 0


def test_a_stream_with_no_delimiter_is_not_kept():
    decoder = native.SerialDecoder()
    for _ in range(1000):
        decoder.feed(bytes(1000))
    assert sum(len(value) for value in vars(decoder).values() if isinstance(value, bytes)) < 400


@given(records, st.lists(st.builds(CanFrame, st.integers(0, 0x7FF), st.binary(max_size=8), st.just(False))))
def test_other_devices_frames_on_a_can_bus_are_passed_over(sent, others):
    short = [frame._replace(extended=True) for frame in others if len(frame.data) < 8]
    assert native.from_can([*others, *native.to_can(sent), *short]) == sent
