"""Takes the records out of a WPILOG file with WPILib's own reader.

That is native code, and the file may be damaged, so this runs in a process of its own.
"""

from array import array
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from armbridge.children import Channel, serve

# By an entry's type, numpy's for its values. A `Rotation2d` is one angle.
NUMBERS = {"double": "<f8", "float": "<f4", "int64": "<i8", "boolean": "<u1", "struct:Rotation2d": "<f8"}

_HEADER = 12  # bytes, before the extra header
_LONGEST = 256  # bytes of an array or a string; a longer one is no joint's
_MOST_STRAYS = 100  # records in a row that belong to no entry
_REPORTED = 1 << 20  # bytes


class Records(NamedTuple):
    """One entry's: each record's time in microseconds, its payload and that one's size."""

    kind: str
    metadata: str
    times: "array[int]"
    payloads: bytearray
    sizes: "array[int]"


def read_records(path: Path, report: Callable[[int], None]) -> tuple[dict[str, Records], int | None]:
    """By name, the entries of numbers and short strings; and the offset of the first damage, if any."""
    from wpiutil.log import DataLogReader

    data = path.read_bytes()
    entries: dict[str, Records] = {}
    active: dict[int, tuple[str, int]] = {}  # an entry's name, and the size of its records if that is fixed
    offset, damage, strays, reported = _HEADER + int.from_bytes(data[8:_HEADER], "little"), None, 0, 0
    for record in DataLogReader(memoryview(data), path.name):
        # The reader does not say where it is, and gives a record again in place of one that is cut off.
        bits = data[offset] if offset < len(data) else 0
        length = offset + 2 + (bits & 3)
        stamp = length + 1 + (bits >> 2 & 3)
        entry, size = record.getEntry(), int.from_bytes(data[length:stamp], "little")
        if (end := stamp + 1 + (bits >> 4 & 7) + size) > len(data) or strays > _MOST_STRAYS:
            break
        name, fixed = active.get(entry, ("", -1))
        if is_sound := _control(record, entries, active) if entry == 0 else fixed in (0, size):
            strays = 0
        else:
            damage, strays = damage or offset, strays + 1
        if is_sound and name in entries and size <= _LONGEST:
            _, _, times, payloads, sizes = entries[name]
            times.append(record.getTimestamp())
            payloads += record.getRaw()
            sizes.append(size)
        if (offset := end) > reported + _REPORTED:
            report(reported := offset)
    return entries, damage or (None if offset == len(data) else min(offset, len(data)))


def _control(record: Any, entries: dict[str, Records], active: dict[int, tuple[str, int]]) -> bool:
    """Whether it is sound."""
    try:
        if record.isStart():
            start = record.getStartData()
            name, kind = start.name, start.type
            if name and (kind == "string" or kind.removesuffix("[]") in NUMBERS):
                entries.setdefault(name, Records(kind, start.metadata, array("q"), bytearray(), array("H")))
            is_kept = name in entries and entries[name].kind == kind
            active[start.entry] = name if is_kept else "", int(NUMBERS.get(kind, "0")[-1])
        elif record.isSetMetadata():
            change = record.getSetMetadataData()
            if (name := active[change.entry][0]) in entries:
                entries[name] = entries[name]._replace(metadata=change.metadata)
        else:
            return bool(record.isFinish())
    except (TypeError, ValueError, KeyError):
        return False
    return True


def _main(channel: Channel) -> None:
    entries, damage = read_records(channel.receive(), channel.send)
    for name, records in entries.items():
        if records.times:
            channel.send((name, *records))
    channel.send({"damage": damage})


if __name__ == "__main__":
    serve(_main)
