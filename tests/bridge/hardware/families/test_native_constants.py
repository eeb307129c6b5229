"""The native protocol's constants, against literals from `firmware_protocol/SPEC.md`."""

import pytest

from armbridge_protocol import native
from armbridge_protocol.native import Ability, Flag, Kind, Mode

F32, F16 = "00 00 c0 bf", "00 be"  # -1.5
RECORDS = {
    Kind.HELLO: ("01", (), "00" * 8),
    Kind.MODE: ("02", (), "00" * 8),
    Kind.LIMITS: ("03", (-1.5, 0x8001), f"{F32} 01 80 00 00"),
    Kind.FALLBACK: ("04", (-1.5,) * 3, f"{F16} {F16} {F32}"),
    Kind.TARGET: ("05", (-1.5,) * 2, f"{F32} {F32}"),
    Kind.EFFORT: ("06", (-1.5,) * 3, f"{F16} {F16} {F32}"),
    Kind.READ: ("07", (), "00" * 8),
    Kind.INFO: ("11", (0x81, -1.5, -1.5, -1.5), f"81 00 {F16} {F16} {F16}"),
    Kind.HEALTH: ("12", (0x80000001, -1.5, -1.5), f"01 00 00 80 {F16} {F16}"),
    Kind.STATE: ("13", (-1.5,) * 3, f"{F32} {F16} {F16}"),
}


def test_each_record_is_laid_out_as_specified():
    assert list(RECORDS) == list(Kind.__members__.values())
    for kind, (code, data, written) in RECORDS.items():
        assert native.record(kind, 200, 201, 202, *data) == bytes.fromhex(f"{code} c8 c9 ca {written}")


def test_the_codes_are_as_specified():
    assert (native.VERSION, native.EVERY_JOINT, native.RECORD_SIZE, native.MOST_RECORDS) == (1, 0, 12, 16)
    assert (native.LARGEST_HALF, native.MODE_BITS) == (65504, 0b11)
    assert [Mode.OFF, Mode.RUN, Mode.HOLD, Mode.DAMP] == [0, 1, 2, 3]
    assert list(Flag.__members__.values()) == [0x04, 0x08, 0x10, 0x20, 0x40, 0x80]
    assert list(Ability.__members__.values()) == [0x01, 0x02, 0x04]


def test_a_serial_frame_is_checked_and_escaped_as_specified():
    read = bytes.fromhex("07 00 07 00 00 00 00 00 00 00 00 00")
    assert native.to_serial(read) == b"\xc0" + read + b"\x90\x48\xc0"
    assert native.to_serial(b"\xc0\xdb" * 6).startswith(b"\xc0" + b"\xdb\xdc\xdb\xdd" * 6)


@pytest.mark.parametrize("records", [16, 17])
def test_the_longest_frame_survives_arriving_in_pieces(records):
    payload, decoder = b"\xc0" * 12 * records, native.SerialDecoder()
    assert b"".join(decoder.feed(bytes([byte])) for byte in native.to_serial(payload)) == payload
