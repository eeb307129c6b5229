"""Reads a CSV table: finds the columns that the mapping names, and makes sense of its time."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from armbridge.arm.arm import Arm
from armbridge.arm.import_section import ImportSection
from armbridge.logs.foreign import units
from armbridge.logs.foreign.header import Header, find_header
from armbridge.logs.foreign.mapping import for_joint
from armbridge.logs.foreign.rows import Body, first_lines, read_body
from armbridge.logs.foreign.series import SIGNALS, Column, Series
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import InputError, unknown

_TIME_NAMES = ("time", "timestamp", "t")
_Key = tuple[str, str]
_Place = tuple[int, str | None]


def read_table(path: Path, arm: Arm, mapping: ImportSection) -> Series:
    apart = ("effort",) if mapping.effort_file else ()
    header, places = _locate(path, arm, mapping, [signal for signal in SIGNALS if signal not in apart])
    time = None if mapping.period else _time_column(header, mapping)
    # Only a table that `export` wrote has these meanings for such common words.
    exported = header.names[-2:] == ("phase", "segment")
    indexes = [index for index, _ in places.values()]
    indexes += [len(header.names) - 2, len(header.names) - 1] if exported else []
    body = read_body(
        header, [time[0], *indexes] if time else indexes, timed=bool(time), decimal=mapping.decimal
    )
    notes = body.notes + _near_misses(header, arm, mapping, places)

    values = body.values[:, 1:] if time else body.values
    columns = _columns(header, places, values)
    if mapping.effort_file:
        columns |= _efforts_beside(path.parent / mapping.effort_file, arm, mapping, len(values))
    if time:
        t = _times(header, body, time, mapping, notes)
    else:
        t = np.arange(len(values), dtype=np.float64) * (mapping.period or 0.0)
    timed = slice(None) if np.isfinite(t).all() else np.isfinite(t)
    columns = {key: Column(each.values[timed], each.label, each.unit) for key, each in columns.items()}
    phase, segment = (values[timed, -2], values[timed, -1]) if exported else (None, None)
    return Series(path, mapping, t[timed], columns, phase, segment, notes)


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


def _columns(header: Header, places: dict[_Key, _Place], values: Array) -> dict[_Key, Column]:
    return {
        key: Column(values[:, order], header.label(index), unit)
        for order, (key, (index, unit)) in enumerate(places.items())
    }


def _efforts_beside(path: Path, arm: Arm, mapping: ImportSection, count: int) -> dict[_Key, Column]:
    header, places = _locate(path, arm, mapping, ["effort"])
    values = read_body(
        header, [index for index, _ in places.values()], timed=False, decimal=mapping.decimal
    ).values
    if len(values) != count:
        raise InputError(
            f"{path}: has {len(values)} rows and the log {count}; an effort_file must match row for row"
        )
    return _columns(header, places, values)


def _time_column(header: Header, mapping: ImportSection) -> _Place:
    for name in [mapping.time] if mapping.time else _TIME_NAMES:
        if place := header.find(name):
            return place
    raise InputError(
        f"{header.path}: row {header.lines}: {unknown('column', mapping.time or 'time', header.names)}\n"
        "Name it with --map time=NAME, or give the seconds between rows with --map period=0.001"
    )


def _times(header: Header, body: Body, place: _Place, mapping: ImportSection, notes: list[str]) -> Array:
    """Seconds from the first row, with NaN where a row has no time."""
    index, stated = place
    unit = "s" if body.clock else mapping.time_unit or (stated and (units.spelled(stated) or stated))
    if unit and unit not in units.TIME:
        raise InputError(
            f"{header.path}: {header.label(index)}: {unit!r} is no unit of time; give --map time_unit=ms"
        )
    logged = body.values[:, 0]
    known = np.flatnonzero(np.isfinite(logged))
    if not len(known):
        raise InputError(f"{header.path}: {header.label(index)} is empty")
    if len(known) < len(logged):
        first = body.rows[~np.isfinite(logged)][0]
        notes.append(f"{len(logged) - len(known)} rows have no time and are left out, from row {first}")
    steps = np.diff(logged[known])
    if (steps < 0).any():
        before, after = known[np.argmax(steps < 0) :][:2]
        raise InputError(
            f"{header.path}: row {body.rows[after]}, {header.label(index)}: time goes back from "
            f"{logged[before]:.15g} to {logged[after]:.15g}; sort the rows, or split the file there"
        )
    # A few rows a second apart are waypoints. Many are milliseconds that nobody has owned up to.
    if not unit and len(steps) >= 50 and (step := np.median(steps)) >= 0.9:
        raise InputError(
            f"{header.path}: row {body.rows[known[1]]}, {header.label(index)}: rows are {step:g} apart, "
            "which is slow for seconds; state the unit with --map time_unit=ms (or s, us, ns)"
        )
    return np.asarray((logged - logged[known[0]]) * units.TIME[unit or "s"])


def _near_misses(header: Header, arm: Arm, mapping: ImportSection, places: dict[_Key, _Place]) -> list[str]:
    """Unused columns that look like a misspelling of one that is missing."""
    used = {index for index, _ in places.values()}
    spare = [name for index, name in enumerate(header.names) if index not in used]
    notes = []
    for key, name in _names(arm, mapping, ("position", "effort")).items():
        if key not in places and (close := get_close_matches(name, spare, n=1, cutoff=0.88)):
            spare.remove(close[0])
            notes.append(f"column {close[0]!r} is not used; was {name!r} meant?")
    return notes
