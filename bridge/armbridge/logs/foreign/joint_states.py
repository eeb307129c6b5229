"""From messages that name their joints, as `sensor_msgs/JointState` does, to columns. The names decide."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from shlex import quote
from typing import NamedTuple

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.import_section import ImportSection
from armbridge.logs.foreign.hints import patterns
from armbridge.logs.foreign.mapping import filled, logged_names
from armbridge.logs.foreign.publishers import Publisher, tracks
from armbridge.logs.foreign.series import Column, Series
from armbridge.logs.samples import nothing_between, within
from armbridge_controllers.arrays import Array
from armbridge_controllers.words import counted
from armbridge_urdf.errors import InputError, some_of

FIELDS = ("position", "velocity", "effort")

_LEAST_COVER = 0.9  # of the log's time, by a joint that is published apart


class JointState(NamedTuple):
    """`values` has a sequence for each signal, which is empty if the message lacks it."""

    stamp_ns: int
    arrival_ns: int
    names: tuple[str, ...]
    values: Sequence[Sequence[float] | Array]


def matches(names: Sequence[str], aliases: dict[str, str]) -> dict[str, int]:
    """Where each of the arm's joints is among a message's names; by exact name first, then in any case."""
    loose = {name.casefold(): index for index, name in enumerate(names) if name not in aliases}
    places = {
        joint: names.index(alias) if alias in names else loose.get(alias.casefold())
        for alias, joint in aliases.items()
    }
    return {joint: index for joint, index in places.items() if index is not None}


def to_series(
    path: Path,
    source: str,
    states: Iterable[JointState],
    labels: Mapping[str, str],
    arm: Arm,
    mapping: ImportSection,
    span: tuple[float, float],
    notes: list[str],
) -> Series:
    """All joints at the times of the messages that name the most of them.

    `labels` has the states' signals in order, each with what errors call it. `source` names the states.
    """
    publishers = _publishers(path, source, states, list(labels), logged_names(arm, mapping), notes)
    t, joints = _on_one_clock(tracks(publishers, notes), notes)
    t = t - t[0]
    if not (rows := within(t, *span)).any():
        raise nothing_between(path, *span, t[-1])
    columns = {}
    for order, (signal, label) in enumerate(labels.items()):
        logged = {joint: values[:, order] for joint, values in joints.items()}
        known = np.concatenate([values[~np.isnan(values)] for values in logged.values()])
        if order and getattr(mapping, signal) == "":
            continue
        # Many drivers fill in zeros for what they do not measure.
        if order and len(known) and not known.any():
            notes.append(f"every {signal} is exactly 0, so it is taken as not measured")
            continue
        for joint, values in logged.items():
            columns[joint, signal] = Column(values[rows], f"{label} of {joint}")
    return Series(path, mapping, t[rows], columns, notes=notes)


def _publishers(
    path: Path,
    source: str,
    states: Iterable[JointState],
    signals: Sequence[str],
    aliases: dict[str, str],
    notes: list[str],
) -> list[Publisher]:
    """Messages that name none of the arm's joints are ignored."""
    places: dict[tuple[str, ...], dict[str, int]] = {}
    groups: defaultdict[tuple[tuple[str, ...], tuple[bool, ...]], list[JointState]] = defaultdict(list)
    uneven: Counter[tuple[int, int, str]] = Counter()
    for state in states:
        if (found := places.get(state.names)) is None:
            found = places[state.names] = matches(state.names, aliases)
        if not found:
            continue
        count, lengths = len(state.names), [len(values) for values in state.values]
        if odd := [
            (count, *each) for each in zip(lengths, signals, strict=True) if each[0] not in (0, count)
        ]:
            uneven.update(odd)
        if lengths[0] == count:
            groups[tuple(found), tuple(length == count for length in lengths)].append(state)
    problems = [
        f"{counted(number, 'message')} {'have' if number > 1 else 'has'} {counted(count, 'name')} and "
        f"{counted(length, signal).replace('tys', 'ties')}, which cannot be paired and are left out"
        for (count, length, signal), number in uneven.most_common(len(signals))
    ]
    if not any(places.values()):
        raise _no_joint(path, source, [name for names in places for name in names], aliases)
    if not groups:
        cause = problems[0].partition(", which")[0] if problems else f"no message of {source} has positions"
        raise InputError(f"{path}: {cause}; whatever publishes them must give one position for each name")
    notes += problems
    publishers = []
    for (joints, given), group in groups.items():
        values = np.full((len(group), len(signals), len(joints)), np.nan)
        for field in np.flatnonzero(given).tolist():
            values[:, field] = [
                [state.values[field][place] for place in places[state.names].values()] for state in group
            ]
        stamps, arrivals = np.array([state[:2] for state in group], np.int64).T
        publishers.append(Publisher(joints, stamps, arrivals, np.where(np.isinf(values), np.nan, values)))
    return publishers


def _on_one_clock(whole: dict[str, Array], notes: list[str]) -> tuple[Array, dict[str, Array]]:
    times = [track[:, 0] for track in whole.values()]
    t = max(times, key=lambda each: (sum(np.array_equal(each, other) for other in times), len(each)))
    joints = {}
    for joint, track in whole.items():
        own, values = track[:, 0], track[:, 1:]
        if not np.array_equal(own, t):
            values = np.column_stack([np.interp(t, own, column) for column in values.T])
            note = f"{joint} is published apart from the other joints, and was interpolated to their times"
            if min(own[-1], t[-1]) - max(own[0], t[0]) < _LEAST_COVER * (t[-1] - t[0]):
                note += f"; it has values only from {own[0] - t[0]:.4g} to {own[-1] - t[0]:.4g} s, "
                note += "and is held still outside them"
            notes.append(note)
        joints[joint] = values
    return t, joints


def _no_joint(path: Path, source: str, logged: list[str], aliases: dict[str, str]) -> InputError:
    joints, logged = list(aliases.values()), list(dict.fromkeys(logged))
    if not logged:
        return InputError(
            f"{path}: the messages of {source} name no joint; whatever publishes them must fill in `name`"
        )
    advice = f"Say what the log calls each joint, as in --map {quote(f'{joints[0]}.name=NAME')}"
    for pattern in patterns(logged, joints)[:1]:
        advice = f"If {filled(pattern, 0, joints[0])!r} is {joints[0]}, add --map {quote(f'name={pattern}')}"
    return InputError(
        f"{path}: {source} has no joint {next(iter(aliases))!r}; it has {some_of(logged)}\n{advice}"
    )
