"""Tables whose rows name their joints, as those made from `sensor_msgs/JointState` messages do.

| Written by | Names | Values |
|---|---|---|
| `rostopic echo -p`, bagpy, PlotJuggler | `field.name0`, `name_0`, `name[0]` | columns numbered alike |
| a script | `joint0_name` | `joint0_position` and the like |
| pandas | a list in `name` | lists |
| a loop over joints | one in `joint` or `name`, a row for each | one in each column |
| `ros2 topic echo --csv` | no header: after the stamp and the frame | all that follows the names |
"""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice, takewhile
from math import isfinite

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.import_section import ImportSection
from armbridge.logs.foreign import cells, units
from armbridge.logs.foreign.columns import time_column
from armbridge.logs.foreign.header import Header, split_unit
from armbridge.logs.foreign.joint_states import FIELDS, JointState, matches, to_series
from armbridge.logs.foreign.mapping import filled, for_joint, logged_names
from armbridge.logs.foreign.series import SIGNALS, Series
from armbridge.logs.foreign.text_rows import TextRow, parsed_rows
from armbridge.logs.foreign.timeline import presumed_unit, refuse_restart, seconds_per
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import InputError

# Messages are held whole, since their order and their senders are known only at the end.
MOST_ROWS = 2_000_000

# A column's name as a stem, a number and a unit.
_NUMBERED = re.compile(r"(.+?)(?:[\W_]?(\d{1,3})\]?)?(?:\s*[\[(]([^\d\[(]*)[\])])?")
_INNER_NUMBER = re.compile(r"(.*?[^\W\d_])[\W_]?(\d{1,3})\]?([\W_]\D+)")
_NAMES = re.compile(r"(|.*?[\W_])(joint[\W_]?)?(?:names?|joints?)")
_STAMPS = [re.compile(rf"(.*[\W_])?{each}", re.IGNORECASE) for each in ("secs?", "n(ano)?secs?", "stamp")]
_ARRIVALS = ("time", "__time", "rosbagTimestamp", "timestamp")
_LIST = re.compile(r"\s*(?:array\((?:'d', )?)?\[(.*)\]\)?\s*", re.DOTALL)
_ITEM = re.compile(r"""(["'])(.*?)\1|([^\s,;]+)""")
_NO_WORD = re.compile(
    r"\s*([-+\u2212]?([\d.,]+e[-+]?\d+|nan|inf)|null|none|n/a|#.*|.* -?\d+[.,]\d+)\s*", re.IGNORECASE
)
_ECHO_NAMES = 3  # the column at which `ros2 topic echo --csv` begins them
_SAMPLE = 200  # rows
_EPOCH = 1e9  # s: the time since 1970 is one to ten times this
_MOST_NS = 2.0**62

# The names, and each signal's values.
_Message = tuple[tuple[str, ...], list[list[float]]]
# Columns in the order of their numbers, and the unit of each.
_Columns = tuple[tuple[int, ...], tuple[str | None, ...]]


@dataclass(frozen=True)
class Layout:
    """The columns of the `names`, and those of each signal with their units. `logged` are the first names."""

    header: Header
    names: tuple[int, ...]
    signals: dict[str, _Columns]
    logged: tuple[str, ...]
    decimal: str


def find_layout(header: Header, rows: Iterable[TextRow], mapping: ImportSection) -> Layout | None:
    """None if the table's rows do not name joints. `rows` is read only if the header suggests so."""
    if header.numbered:
        _, first = next(iter(rows), (0, []))
        names = tuple(takewhile(_is_word, first[_ECHO_NAMES:]))
        is_echo = names and all(cell.strip().isdecimal() for cell in first[:2])
        return Layout(header, (), dict.fromkeys(FIELDS, ((), ())), names, ".") if is_echo else None
    stems = _by_stem(header)
    for stem, (columns, _) in stems.items():
        if not (match := _NAMES.fullmatch(stem)):
            continue
        prefixes = match[1], match[1] + (match[2] or "")
        found = {signal: _stem(mapping, signal, prefixes, stems) for signal in SIGNALS}
        if found["position"] and all(found[each] or not getattr(mapping, each, None) for each in found):
            signals = {signal: stems[each] for signal, each in found.items() if each}
            sample = [row for _, row in islice(rows, _SAMPLE) if len(row) == len(header.names)]
            logged = (name for row in sample for column in columns for name in _items(row[column]))
            used = (row[column] for row in sample for each, _ in signals.values() for column in each)
            decimal = mapping.decimal or cells.decimal_mark(used) or "."
            names = tuple(filter(_is_word, dict.fromkeys(logged)))
            return Layout(header, columns, signals, names, decimal) if names else None
    return None


def _parts(name: str) -> tuple[str, int, str | None]:
    """A column's stem, its number or else -1, and the unit in its brackets."""
    if not (match := _NUMBERED.fullmatch(name)):
        return name, -1, None
    if not match[2] and (inner := _INNER_NUMBER.fullmatch(match[1])):
        return (inner[1] + inner[3]).casefold(), int(inner[2]), match[3]
    return match[1].casefold(), int(match[2] or -1), match[3]


def _by_stem(header: Header) -> dict[str, _Columns]:
    """A stem that ends in a unit, as `position_deg` does, stands for `position` too unless that is there."""
    parts = [_parts(name) for name in header.names]
    stems = {stem for stem, _, _ in parts}
    numbered: defaultdict[str, dict[int, tuple[int, str | None]]] = defaultdict(dict)
    for index, (stem, number, unit) in enumerate(parts):
        bare, suffix = split_unit(stem)
        for each in [stem] if bare in stems else [stem, bare]:
            numbered[each].setdefault(number, (index, unit or suffix or header.units[index] or None))
    ordered = {stem: [places[number] for number in sorted(places)] for stem, places in numbered.items()}
    return {
        stem: (tuple(index for index, _ in places), tuple(unit for _, unit in places))
        for stem, places in ordered.items()
    }


def _stem(mapping: ImportSection, signal: str, prefixes: Iterable[str], stems: Container[str]) -> str | None:
    """What this signal's columns are called, less their numbers."""
    if (pattern := getattr(mapping, signal, None)) is None:
        names = [prefix + signal + plural for prefix in prefixes for plural in ("", "s")]
    else:
        names = [_parts(filled(pattern, 0, "{joint}"))[0]] if pattern else []
    return next((name for name in names if name in stems), None)


def is_read_by_name(layout: Layout, arm: Arm, mapping: ImportSection) -> bool:
    """Else the mapping gives columns for joints that the rows call otherwise. It may not contradict them."""
    aliases = logged_names(arm, mapping)
    found = matches(layout.logged, aliases)
    by_hand = any(getattr(keys, signal) for keys in mapping.joints.values() for signal in SIGNALS)
    is_one_column = len(aliases) > 1 and "{" not in (mapping.position or "")
    if not by_hand and (mapping.position is None or is_one_column or 2 * len(found) > len(aliases)):
        return True
    header = layout.header
    for index, (alias, joint) in enumerate(aliases.items()):
        for signal, (columns, _) in layout.signals.items():
            name = filled(getattr(for_joint(mapping, joint), signal, None) or "", index, alias)
            column, _ = (name and header.find(name)) or (-1, None)
            if len(layout.names) > 1:
                owners = [x for x, place in found.items() if column in columns[place : place + 1]]
            else:  # one column holds all the joints, in lists or row by row
                stored = header.names[columns[0]] if columns else ""
                owners = [
                    x for x, place in found.items() if column in columns or name == f"{stored}[{place}]"
                ]
            if owner := next((each for each in owners if each != joint), None):
                raise InputError(
                    f"{header.path}: {name!r} is mapped to {joint}, but the table's own names give it "
                    f"to {owner}; map names and not columns, as in --map {joint}.name=NAME"
                )
    return False


def read_named_rows(
    layout: Layout,
    rows: Iterable[TextRow],
    arm: Arm,
    mapping: ImportSection,
    span: tuple[float, float],
    notes: list[str],
) -> Series:
    header, (stamp, arrival) = layout.header, _clocks(layout, mapping)

    def parse(row: list[str]) -> tuple[list[float], _Message] | None:
        times = [cells.time(row[column], layout.decimal) for column in (*stamp, *arrival)]
        return (times, _message(layout, row)) if isfinite(sum(times)) else None

    parsed = list(islice(parsed_rows(header.path, rows, parse, notes), MOST_ROWS + 1))
    if len(parsed) > MOST_ROWS:
        raise InputError(f"{header.path}: has over {MOST_ROWS:,} rows that name joints; split the file")
    times = np.array([each for each, _ in parsed]).T
    clocks = [times[0] * 1e9 + times[1]] if len(stamp) == 2 else []
    for column, values in zip((*stamp, *arrival)[2 * len(clocks) :], times[2 * len(clocks) :], strict=True):
        clocks.append(values * 1e9 * seconds_per(header, column, _time_unit(header, column, values, mapping)))
    clocks = clocks or [np.arange(len(parsed)) * 1e9 * (mapping.period or 0)]
    if np.abs(clocks).max() > _MOST_NS:
        raise InputError(f"{header.path}: its times are too large; state their unit with --map time_unit=ns")
    rows_of = defaultdict(list)
    for row, (_, (names, _)) in enumerate(parsed):
        rows_of[names].append(row)
    for own in rows_of.values():
        refuse_restart(header, clocks[-1][own] * 1e-9)
    if len(clocks) == 1:  # so that a time of 0 is not taken for a stamp that is unset
        clocks[0] += clocks[0].min() <= 0 and 1 - clocks[0].min()
    messages = (
        JointState(round(stamped), round(arrived), *message)
        for stamped, arrived, (_, message) in zip(
            clocks[0].tolist(), clocks[-1].tolist(), parsed, strict=True
        )
    )
    if mapping.position:
        notes.append(f"columns go by the names in the rows ({', '.join(layout.logged)}), and not by number")
    labels = {signal: _label(header, signal, columns) for signal, (columns, _) in layout.signals.items()}
    series = to_series(header.path, "the table", messages, labels, arm, mapping, span, notes)
    places = matches(layout.logged, logged_names(arm, mapping))
    for (joint, signal), each in series.columns.items():
        if stated := layout.signals[signal][1]:
            place = min(places.get(joint, 0), len(stated) - 1)  # one column may hold all the joints
            series.columns[joint, signal] = replace(each, unit=stated[place] or stated[0])
    return series


def _label(header: Header, signal: str, columns: Sequence[int]) -> str:
    if len(columns) == 1:
        return header.label(columns[0])
    match = columns and _NUMBERED.fullmatch(header.names[columns[0]])
    return f"the {match[1] if match else signal}"


def _clocks(layout: Layout, mapping: ImportSection) -> tuple[list[int], list[int]]:
    """The stamp's column, or those of its seconds and nanoseconds; and the column of the time of arrival."""
    header = layout.header
    if header.numbered:
        return [0, 1], []
    seconds, nanoseconds, whole = (
        [index for index, name in enumerate(header.names) if form.fullmatch(name)][:1] for form in _STAMPS
    )
    stamp = [] if mapping.time is not None else seconds + nanoseconds if seconds and nanoseconds else whole
    known = next(filter(None, map(header.find, _ARRIVALS)), None) if mapping.time is None else None
    place = known or (None if stamp else time_column(header, mapping))
    return stamp, [place[0]] if place else []


def _time_unit(header: Header, column: int, values: Array, mapping: ImportSection) -> str:
    place = header.find(header.names[column])
    stated = mapping.time_unit or (place and place[1])
    if stated and units.spelled(stated) in units.TIME:
        return stated
    for unit, scale in units.TIME.items():
        if _EPOCH <= values.max() * scale < 10 * _EPOCH:
            return unit
    if any(name.startswith("field.") for name in header.names):  # as rostopic writes
        return "ns"
    return stated or presumed_unit(header, column, np.unique(values), header.lines + 1)


def _message(layout: Layout, row: list[str]) -> _Message:
    def numbers(texts: Iterable[str]) -> list[float]:
        return [cells.number(text, layout.decimal) for text in texts]

    is_whole = len(row) >= len(layout.header.names)
    if is_whole and len(layout.names) == 1 and layout.header.names[layout.names[0]][-1].isalpha():
        columns = (columns for columns, _ in layout.signals.values())
        values = [numbers(item for column in each for item in _items(row[column])) for each in columns]
        return _items(row[layout.names[0]]), values
    first = layout.names[0] if layout.names else _ECHO_NAMES
    if is_whole and layout.names and not _is_word(row[layout.signals["position"][0][0]]):
        names = tuple(takewhile(_is_word, (row[column].strip() for column in layout.names)))
        after = [*layout.names[len(names) :], *range(len(layout.header.names), len(row))]
        if not any(row[column].strip() for column in after):
            texts = ([row[column] for column in columns] for columns, _ in layout.signals.values())
            # A message with fewer joints leaves the others' cells empty.
            kept = (each if "".join(each[len(names) :]).strip() else each[: len(names)] for each in texts)
            return names, [numbers(each) if "".join(each).strip() else [] for each in kept]
    # Each message is written out as it is, so another number of joints shifts all that follows.
    names = tuple(cell.strip() for cell in takewhile(_is_word, row[first:]))
    fields: dict[str, list[float]] = {}
    rest = row[first + len(names) :]
    for field in FIELDS:
        count = len(names) if rest and rest[0].strip() else 0
        if len(rest) < count or not (count or fields):
            raise IndexError
        fields[field], rest = numbers(rest[:count]), rest[count or 1 :]
    return names, [fields.get(signal, []) for signal in layout.signals]


def _items(cell: str) -> tuple[str, ...]:
    if match := _LIST.fullmatch(cell):
        return tuple(quoted or plain for _, quoted, plain in _ITEM.findall(match[1]))
    return (cell.strip(),) if cell.strip() else ()


@lru_cache(maxsize=1024)
def _is_word(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and not _NO_WORD.fullmatch(cell)
