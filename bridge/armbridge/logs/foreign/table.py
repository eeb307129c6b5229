"""Reads a CSV table: finds the columns that the mapping names, and makes sense of its time."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import partial
from pathlib import Path

import numpy as np

from armbridge.arm.arm import Arm
from armbridge.arm.import_section import ImportSection
from armbridge.logs.foreign.header import Header, find_header
from armbridge.logs.foreign.mapping import for_joint
from armbridge.logs.foreign.rows import first_lines, read_blocks
from armbridge.logs.foreign.series import SIGNALS, Column, Series
from armbridge.logs.foreign.timeline import Timeline
from armbridge.logs.samples import nothing_between, within
from armbridge.logs.sent import LATENCY, SENT
from armbridge_controllers.arrays import Array
from armbridge_controllers.progress import Progress
from armbridge_urdf.errors import InputError, unknown

_TIME_NAMES = ("time", "timestamp", "t")
_Key = tuple[str, str]
_Place = tuple[int, str | None]


def read_table(
    path: Path, arm: Arm, mapping: ImportSection, start: float, end: float, rows: float, progress: Progress
) -> Iterator[Series]:
    """The rows from `start` to `end`, in consecutive pieces of about `rows`."""
    apart = ("effort",) if mapping.effort_file else ()
    header, places = _locate(path, arm, mapping, [signal for signal in SIGNALS + SENT if signal not in apart])
    labels = {key: (header.label(index), unit) for key, (index, unit) in places.items()}
    indexes = [index for index, _ in places.values()]
    # Only in a table that `export` wrote do such common words have our meanings.
    own = ["phase", "segment"] if header.names[-2:] == ("phase", "segment") else []
    own += [LATENCY] if LATENCY in header.names else []
    indexes = [*map(header.names.index, own), *indexes]
    notes = _near_misses(header, arm, mapping, places, apart)
    blocks = _timed_blocks(header, indexes, mapping, notes, progress)
    if mapping.effort_file:
        other, places = _locate(path.parent / mapping.effort_file, arm, mapping, ["effort"])
        labels |= {key: (other.label(index), unit) for key, (index, unit) in places.items()}
        blocks = _widened(blocks, other, [index for index, _ in places.values()], mapping)
    for table in _pieces(path, blocks, start, end, rows):
        signals = table[:, -len(labels) :].T
        columns = {key: Column(values, *labels[key]) for key, values in zip(labels, signals, strict=True)}
        of_rows = dict(zip(own, table[:, 1:].T, strict=False))
        yield Series(path, mapping, table[:, 0], columns, **of_rows, notes=notes.copy())
        notes.clear()


def _timed_blocks(
    header: Header, indexes: list[int], mapping: ImportSection, notes: list[str], progress: Progress
) -> Iterator[Array]:
    """Rows of the time, in seconds from the first, and then these columns."""
    blocks = partial(read_blocks, header, notes=notes, decimal=mapping.decimal, progress=progress)
    if mapping.period:
        count = 0
        for block in blocks(indexes, timed=False):
            yield np.column_stack([(count + np.arange(len(block.rows))) * mapping.period, block.values])
            count += len(block.rows)
        return
    column, unit = _time_column(header, mapping)
    timeline = Timeline(header, column, mapping.time_unit or unit)
    for block in blocks([column, *indexes], timed=True):
        yield np.column_stack([timeline.seconds(block, notes), block.values[:, 1:]])


def _widened(
    blocks: Iterable[Array], other: Header, indexes: list[int], mapping: ImportSection
) -> Iterator[Array]:
    """With these columns of another file at their right. Both files are read whole."""
    beside = read_blocks(other, indexes, [], timed=False, decimal=mapping.decimal)
    left, right = np.concatenate(list(blocks)), np.concatenate([block.values for block in beside])
    if len(left) != len(right):
        raise InputError(
            f"{other.path}: has {len(right)} rows and the log {len(left)}; they must match row for row"
        )
    yield np.hstack([left, right])


def _pieces(path: Path, blocks: Iterable[Array], start: float, end: float, rows: float) -> Iterator[Array]:
    kept, count, latest = [], 0, 0.0
    for block in blocks:
        kept.append(block[within(block[:, 0], start, end)])
        count, latest = count + len(kept[-1]), np.fmax.reduce(block[:, 0], initial=latest)
        # With some held back, the last piece is never too short to analyse.
        if count > 1.25 * rows:
            table = np.concatenate(kept)
            kept, count = [table[int(rows) :].copy()], count - int(rows)
            yield table[: int(rows)]
        if latest > end:
            break
    if not count:
        raise nothing_between(path, start, end, latest)
    yield np.concatenate(kept)


def _names(arm: Arm, mapping: ImportSection, signals: Iterable[str]) -> dict[_Key, str]:
    """The column that each signal would be in. An empty name in the mapping leaves a signal out."""
    names = {}
    for index, joint in enumerate(arm.joint_names):
        keys = for_joint(mapping, joint)
        for signal in signals:
            pattern = getattr(keys, signal, None)
            pattern = f"{{joint}}.{signal}" if pattern is None else pattern
            name = pattern.replace("{n}", str(index + 1)).replace("{i}", str(index))
            if name:
                names[joint, signal] = name.replace("{joint}", keys.name or joint)
    return names


def _locate(
    path: Path, arm: Arm, mapping: ImportSection, signals: list[str]
) -> tuple[Header, dict[_Key, _Place]]:
    names = _names(arm, mapping, signals)
    sought = [*names.values(), *([mapping.time] if mapping.time else _TIME_NAMES)]
    header = find_header(path, first_lines(path), lambda way: sum(map(way.has, sought)))
    places = {key: place for key, name in names.items() if (place := header.find(name))}

    def missing(key: _Key, advice: str) -> InputError:
        listed = [name for name in header.names if name]
        return InputError(f"{path}: row {header.lines}: {unknown('column', names[key], listed)}\n{advice}")

    for key in names:
        joint, signal = key
        nowhere = not any(signal == other for _, other in places)
        if key not in places and getattr(mapping.joints.get(joint), signal, None):
            raise missing(key, f"Mend the mapping's {joint}.{signal}")
        if nowhere and getattr(mapping, signal, None):
            raise missing(key, f"Mend the mapping's {signal}")
        if nowhere and signal == signals[0]:
            raise missing(key, f"Say where the {signal}s are, such as --map '{signal}=pos{{n}}'")
    taken: dict[int, _Key] = {}
    for key, (index, _) in places.items():
        if (other := taken.setdefault(index, key))[0] != key[0]:
            raise InputError(
                f"{path}: {header.label(index)} is mapped to both {other[0]} and {key[0]}; put {{joint}} or "
                f"{{n}} in the name, or map one joint with JOINT.{key[1]}=..."
            )
    return header, places


def _time_column(header: Header, mapping: ImportSection) -> _Place:
    for name in [mapping.time] if mapping.time else _TIME_NAMES:
        if place := header.find(name):
            return place
    raise InputError(
        f"{header.path}: row {header.lines}: {unknown('column', mapping.time or 'time', header.names)}\n"
        "Name it with --map time=NAME, or give the seconds between rows with --map period=0.001"
    )


def _near_misses(
    header: Header, arm: Arm, mapping: ImportSection, places: dict[_Key, _Place], apart: tuple[str, ...]
) -> list[str]:
    """Unused columns that look like a misspelling of one that is missing."""
    used = {index for index, _ in places.values()}
    spare = [name for index, name in enumerate(header.names) if index not in used]
    notes = []
    for key, name in _names(arm, mapping, ("position", "effort")).items():
        if (
            key not in places
            and key[1] not in apart
            and (close := get_close_matches(name, spare, n=1, cutoff=0.88))
        ):
            spare.remove(close[0])
            notes.append(f"column {close[0]!r} is not used; was {name!r} meant?")
    return notes
