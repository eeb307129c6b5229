"""The entries of a WPILOG file, as WPILib's DataLog, SysId and AdvantageKit write it."""

import json
from collections.abc import Collection
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from armbridge.children import Child, Disconnected
from armbridge.logs.foreign.wpilib import records
from armbridge.logs.foreign.wpilib.entries import Entry, Source, state_of
from armbridge.logs.foreign.wpilib.records import NUMBERS, Records
from armbridge_controllers.progress import Progress
from armbridge_urdf.errors import InputError

WPILOG_MAGIC = b"WPILOG"
MOST_BYTES = 500 * 10**6

_VERSION = 1
_PATIENCE = 60.0  # s without a word from the reader, which gives one for each megabyte


def open_wpilog(path: Path, progress: Progress) -> Source:
    if (size := path.stat().st_size) > MOST_BYTES:
        raise InputError(
            f"{path}: is {size / 1e6:.0f} MB, and the limit for a WPILOG is {MOST_BYTES / 1e6:g} MB; export "
            "the mechanism's fields from AdvantageScope"
        )
    with path.open("rb") as file:
        head = file.read(12)
    if len(head) < 12 or 12 + int.from_bytes(head[8:], "little") >= size:
        raise InputError(f"{path}: is cut off or damaged in its header, and holds no record; copy it again")
    if head[7] != _VERSION:
        raise InputError(f"{path}: is a WPILOG of version {head[7]}.{head[6]}; only {_VERSION} can be read")
    if not _has_reader():
        raise InputError(f"{path}: WPILOG needs robotpy-wpiutil: pip install 'armbridge[wpilog]'")
    entries, damage = _from_child(path, size, progress)
    places = {
        name if place is None else f"{name}/{place}": (name, place)
        for name, each in entries.items()
        for place in (range(_width(each)) if each.kind.endswith("[]") else [None])
    }

    def load(names: Collection[str]) -> dict[str, Entry]:
        return {name: _entry(entries[places[name][0]], places[name][1]) for name in names}

    lost = f"is cut off or damaged at byte {damage:,} of {size:,}" if damage else None
    return Source(path, {key: _unit(entries[name]) for key, (name, _) in places.items()}, load, lost)


def _has_reader() -> bool:
    try:
        return find_spec("wpiutil") is not None
    except (ImportError, ValueError):
        return False


def _from_child(path: Path, size: int, progress: Progress) -> tuple[dict[str, Records], int | None]:
    entries: dict[str, Records] = {}
    child = Child(records.__name__, quiet=True)
    try:
        child.send(path.absolute())
        with suppress(Disconnected):
            while (message := child.receive(_PATIENCE)) is not None:
                if isinstance(message, dict):
                    return entries, message["damage"]
                if isinstance(message, int):
                    progress(message, size)
                else:
                    entries[message[0]] = Records(*message[1:])
    finally:
        child.end(0)
    raise InputError(
        f"{path}: WPILib's reader failed on it. It may be damaged, so copy it again; or else see whether "
        '`python -c "import wpiutil.log"` works'
    )


def _width(entry: Records) -> int:
    return max(entry.sizes) // np.dtype(NUMBERS[entry.kind.removesuffix("[]")]).itemsize


def _entry(entry: Records, place: int | None) -> Entry:
    t, sizes = np.array(entry.times) * 1e-6, np.array(entry.sizes, np.int64)
    starts = np.cumsum(sizes) - sizes
    if entry.kind == "string":
        texts = (entry.payloads[start : start + size] for start, size in zip(starts, sizes, strict=True))
        return t, np.array([state_of(text.decode(errors="replace")) for text in texts])
    kind = np.dtype(NUMBERS[entry.kind.removesuffix("[]")])
    skipped = (place or 0) * kind.itemsize
    has = sizes >= skipped + kind.itemsize
    payloads = np.frombuffer(entry.payloads, np.uint8)[starts[has, None] + skipped + np.arange(kind.itemsize)]
    with np.errstate(invalid="ignore"):  # a damaged float may be a signalling NaN
        return t[has], payloads.view(kind)[:, 0].astype(float)


def _unit(entry: Records) -> str | None:
    """SysId writes a unit as the whole metadata, and AdvantageKit as a key of it."""
    if entry.kind.startswith("struct:Rotation2d"):
        return "rad"
    with suppress(ValueError, AttributeError, RecursionError):
        return str(json.loads(entry.metadata).get("unit", "")) or None
    return entry.metadata or None
