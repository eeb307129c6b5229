"""Finds the columns of a table that the mapping names, and says what to do about those that it cannot."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from shlex import quote

from armbridge.config.arm import Arm
from armbridge.config.import_section import ImportSection
from armbridge.logs.foreign.header import Header, find_header
from armbridge.logs.foreign.hints import likely_pattern, stand_in_for_torque
from armbridge.logs.foreign.lists import with_lists
from armbridge.logs.foreign.mapping import filled, for_joint, logged_names
from armbridge.logs.foreign.text_rows import first_lines
from armbridge_urdf.errors import InputError, some_of, suggestion

_TIME_NAMES = ("time", "timestamp", "t")
# A joint and a signal; a column's index and the unit that the header gives it.
_Key = tuple[str, str]
_Place = tuple[int, str | None]


def text_header(path: Path, arm: Arm, mapping: ImportSection, signals: Sequence[str]) -> Header:
    """The line of a text table that names the most of these signals."""
    sought = [*_names(arm, mapping, signals).values(), *_time_names(mapping)]
    bare = logged_names(arm, mapping) if mapping.position is None and "position" in signals else {}

    def wanted(way: Header) -> int:
        # A row of data may name joints too.
        is_words = not any(name.lstrip("-[")[:1].isdigit() for name in way.names)
        return sum(map(way.has, sought)) + is_words * sum(map(way.has, bare))

    return find_header(path, first_lines(path), wanted)


def has_columns(header: Header, arm: Arm, mapping: ImportSection, signal: str) -> bool:
    """Whether any joint's signal is in a column of the name that the mapping gives, or of the usual one."""
    return any(map(header.has, _names(arm, mapping, [signal]).values()))


def with_bare_names(header: Header, arm: Arm, mapping: ImportSection) -> ImportSection:
    """Where nothing else gives the positions, they are the columns that have just the joints' names."""
    tables = (mapping, *mapping.joints.values())
    if any(keys.position is not None or "{joint}" in (keys.velocity, keys.effort) for keys in tables):
        return mapping
    bare = mapping.model_copy(update={"position": "{joint}"})
    is_bare = not has_columns(header, arm, mapping, "position") and has_columns(header, arm, bare, "position")
    return bare if is_bare and not header.numbered else mapping


def with_lists_sought(header: Header, arm: Arm, mapping: ImportSection, signals: Sequence[str]) -> Header:
    """Lists are slow to read, so those beside plain columns of positions are passed over unless named."""
    sought = [*_names(arm, mapping, signals).values(), *_time_names(mapping)]
    if has_columns(header, arm, mapping, signals[0]) and not any("[" in name for name in sought):
        return header
    return with_lists(header, first_lines(header.path))


def locate(
    header: Header, arm: Arm, mapping: ImportSection, signals: Sequence[str], notes: list[str]
) -> dict[_Key, _Place]:
    """The first of `signals` must be there. `notes` gets the unused columns that may have been meant."""
    names = _names(arm, mapping, signals)
    places = {key: place for key, name in names.items() if (place := header.find(name))}
    used, found = {index for index, _ in places.values()}, {signal for _, signal in places}
    spare = [name for index, name in enumerate(header.names) if index not in used]
    for (joint, signal), name in names.items():
        if (joint, signal) not in places and getattr(mapping.joints.get(joint), signal, None):
            raise _missing(header, name, f"Correct the mapping's {joint}.{signal}", typed=True)
        if signal not in found and getattr(mapping, signal, None):
            raise _missing(header, name, f"Correct the mapping's {signal}", typed=True)
        if signal not in found and signal == signals[0]:
            advice = _offer(spare, arm, mapping, signal)
            by_hand = f"Name each joint's column, as in --map {quote(f'{joint}.{signal}=COLUMN')}"
            if any(map(header.has, ("joint", "name", "joint_name"))):
                by_hand = (
                    f"If each row names its joint, say which column is the {signal}: --map {signal}=COLUMN"
                )
            if header.numbered:
                listed = [each for each in header.names if each.endswith("[0]")]
                columns = listed[0].replace("[0]", "[{i}]") if listed else "{n+1}"
                raise InputError(
                    f"{header.path}: has no header, so name its columns by their numbers from 1.\n"
                    f"If the time is first, and then each joint's {signal}, add --map time=1 "
                    f"--map '{signal}={columns}'"
                )
            raise _missing(header, name, advice or by_hand, typed=False)
    taken: dict[int, _Key] = {}
    for key, (index, _) in places.items():
        if (other := taken.setdefault(index, key))[0] != key[0]:
            raise InputError(
                f"{header.path}: {header.label(index)} is mapped to both {other[0]} and {key[0]}; put "
                f"{{joint}} or {{n}} in the name, or map one joint with JOINT.{key[1]}=..."
            )
    lacking = {key: name for key, name in names.items() if key not in places}
    for signal in ("position", "velocity", "effort"):
        own = [name for key, name in lacking.items() if key[1] == signal]
        if own and signal not in found and (advice := _offer(spare, arm, mapping, signal)):
            notes.append(f"no {signal} was read. {advice}")
        else:
            notes += _near_misses(own, spare)
    return places


def time_column(header: Header, mapping: ImportSection) -> _Place | None:
    """None if the table has none, and the mapping's period stands in for it."""
    for name in _time_names(mapping):
        if place := header.find(name):
            return place
    if mapping.period:
        return None
    advice = "Name it with --map time=NAME, or give the seconds between rows with --map period=0.001"
    raise _missing(header, mapping.time or "time", advice, typed=bool(mapping.time))


def _time_names(mapping: ImportSection) -> Iterable[str]:
    return _TIME_NAMES if mapping.time is None else filter(None, [mapping.time])


def _names(arm: Arm, mapping: ImportSection, signals: Sequence[str]) -> dict[_Key, str]:
    """The column that each signal would be in. An empty name in the mapping leaves a signal out."""
    names = {}
    for index, (logged, joint) in enumerate(logged_names(arm, mapping).items()):
        keys = for_joint(mapping, joint)
        for signal in signals:
            pattern = getattr(keys, signal, None)
            if name := filled(f"{{joint}}.{signal}" if pattern is None else pattern, index, logged):
                names[joint, signal] = name
    return names


def _missing(header: Header, name: str, advice: str, *, typed: bool) -> InputError:
    """Only a name that the user `typed` can be misspelt."""
    listed = [each for each in header.names if each]
    hint = (typed and suggestion(name, listed)) or f"it has {some_of(listed)}"
    return InputError(f"{header.place}: has no column {name!r}; {hint}\n{advice}")


def _offer(spare: list[str], arm: Arm, mapping: ImportSection, signal: str) -> str | None:
    joints = list(logged_names(arm, mapping))
    if (pattern := likely_pattern(spare, joints, signal)) is None:
        return None
    renamed = signal == "position" and pattern.endswith(".position") and mapping.name is None
    option = f"name={pattern.removesuffix('.position')}" if renamed else f"{signal}={pattern}"
    example = filled(pattern, 0, joints[0])
    offer = f"If {example!r} is the {signal} of {arm.joint_names[0]}, add --map {quote(option)}"
    stand_in = signal == "effort" and mapping.effort_unit is None and stand_in_for_torque(pattern)
    return f"{example!r} is named as {stand_in[0]}, so it needs {stand_in[1]}. {offer}" if stand_in else offer


def _near_misses(lacking: list[str], spare: list[str]) -> list[str]:
    """For unused columns that look like a misspelling of one that is lacking, which leave `spare`."""
    notes = []
    for name in lacking:
        if close := get_close_matches(name, spare, n=1, cutoff=0.88):
            spare.remove(close[0])
            notes.append(f"column {close[0]!r} is not used; was {name!r} meant?")
    return notes
