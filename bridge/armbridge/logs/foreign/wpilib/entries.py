"""From entries, each with times of its own, to rows.

A value holds until the entry's next: most loggers, and AdvantageScope's exports, leave out one that has not
changed. So repeats are dropped first, and every form of a log gives the same rows.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import nan
from pathlib import Path

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.import_section import ImportSection
from armbridge.logs.foreign import units
from armbridge.logs.foreign.series import TORQUES, Column, Series
from armbridge.logs.foreign.wpilib.mechanisms import SYSID, choose, gates, unit_in_name
from armbridge.logs.samples import nothing_between, within
from armbridge.logs.ticks import Phase
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import InputError

# Times in seconds, and values.
Entry = tuple[Array, Array]

_CYCLE = 0.25  # of a period: what is logged within this of a position belongs to the same cycle of the robot
_PAUSE = 1.5  # periods
_AT_REST = 0.02  # of the greatest speed
_LONGEST_REST = 60.0  # s; a longer silence stays a gap
_MOST_FILLED = 1_000_000  # rows
_LARGEST = 1e12  # no position, speed or voltage is this large in any unit
_STRAY = 600.0  # s from the times around it


@dataclass(frozen=True)
class Source:
    """A log's entries by name, each with the unit that it states. `load` gives those that are asked for.

    `loss` says what is wrong with the file, if only a part of it could be read.
    """

    path: Path
    units: dict[str, str | None]
    load: Callable[[Collection[str]], dict[str, Entry]]
    loss: str | None = None


@lru_cache(maxsize=64)
def state_of(text: str) -> float:
    """1 for `true` or one of SysId's tests, 0 for `false` or `none`, and NaN for any other text."""
    word = text.strip('" ').casefold().partition("-")[0]
    return {"true": 1.0, "quasistatic": 1.0, "dynamic": 1.0, "false": 0.0, "none": 0.0}.get(word, nan)


def read_entries(
    source: Source, arm: Arm, mapping: ImportSection, span: tuple[float, float], notes: list[str]
) -> Series:
    try:
        return _series(source, arm, mapping, span, notes)
    except InputError as error:
        if source.loss is None:
            raise
        reason = str(error).removeprefix(f"{source.path}: ")
        raise InputError(f"{source.path}: {source.loss}; copy it again. What was saved {reason}") from error


def _series(
    source: Source, arm: Arm, mapping: ImportSection, span: tuple[float, float], notes: list[str]
) -> Series:
    path = source.path
    chosen = choose(path, source.units, arm, mapping, notes)
    positions = [name for (_, signal), name in chosen.items() if signal == "position"]
    switches = gates(source.units, positions)
    loaded = source.load({*chosen.values(), *switches})
    entries = {name: _changes(*entry) for name, entry in loaded.items()}
    if empty := [name for name in chosen.values() if not len(entries[name][0])]:
        raise InputError(f"{path}: has no number in {empty[0]!r}")
    lead = max((entries[name] for name in positions), key=lambda entry: len(entry[0]))
    if len(lead[0]) < 2:
        raise InputError(f"{path}: has only one value of {positions[0]!r}; record the mechanism as it moves")
    period = float(np.quantile(np.diff(lead[0]), 0.25))
    speeds = [entries[name] for (_, signal), name in chosen.items() if signal == "velocity"]
    t = _rows(lead, [entries[name][0] for name in chosen.values()], speeds, period)
    now = t + _CYCLE * period
    # A robot in simulation may never say that it is enabled.
    opened = [_held(entries[name], now) != 0 for name in switches if entries[name][1].any()]
    rows = within(t - t[0], *span)
    if not rows.any():
        raise nothing_between(path, *span, t[-1] - t[0])
    columns = {}
    for (joint, signal), name in chosen.items():
        is_measured = signal in ("position", "velocity")
        values = _between(entries[name], t, period) if is_measured else _held(entries[name], now)
        columns[joint, signal] = Column(values[rows], repr(name), _unit(name, source.units[name], signal))
    if source.loss:
        notes.insert(0, f"{path.name} {source.loss}: {t[-1] - t[0]:.2f} s were saved")
    phase = np.where(np.all(opened, axis=0), Phase.RUN, Phase.WATCH)[rows].astype(float) if opened else None
    return Series(path, mapping, (t - t[0])[rows], columns, phase=phase, notes=notes)


def _unit(name: str, stated: str | None, signal: str) -> str | None:
    unit = units.spelled(stated or "") or unit_in_name(name)
    is_voltage = "volt" in (name.partition("-")[0] if SYSID.fullmatch(name) else name).casefold()
    return unit or ("V" if signal in TORQUES and is_voltage else None)


def _changes(t: Array, values: Array) -> Entry:
    """In order of time, with no repeats, and none of the wild times and values that damage makes."""
    sound = np.abs(values) < _LARGEST
    if len(t) > 2:
        around = np.pad(t, 1, mode="reflect")
        sound &= np.abs(t - np.median([around[:-2], t, around[2:]], axis=0)) < _STRAY
    order = np.flatnonzero(sound)[np.argsort(t[sound], kind="stable")]
    order = order[np.diff(t[order], append=np.inf) > 0]
    order = order[np.diff(values[order], prepend=np.inf) != 0]
    return t[order], values[order]


def _rows(lead: Entry, clocks: Sequence[Array], speeds: Sequence[Entry], period: float) -> Array:
    """The times of the `lead`; and while that rests, those of the other entries, or else one each period."""
    own, position = lead
    others = np.unique(np.concatenate(clocks))
    others = others[np.diff(others, prepend=-np.inf) > _CYCLE * period]
    bounds = np.concatenate([[-np.inf], own, [np.inf]])
    after = np.searchsorted(bounds, others)
    pause = (bounds[after] - bounds[after - 1] > _PAUSE * period) & (after > 1)
    clear = np.minimum(bounds[after] - others, others - bounds[after - 1]) > 2 * _CYCLE * period
    t = np.union1d(own, others[pause & clear])
    # A mechanism that goes into a silence moving, or comes out elsewhere, was not at rest but not logged.
    steps = np.abs(np.diff(position))
    brisk = np.quantile(steps[np.diff(own) <= _PAUSE * period], 0.99)
    rested = np.abs(np.diff(_held(lead, t))) <= 2 * brisk
    for speed in speeds:
        rested &= np.abs(_held(speed, t[:-1] + _CYCLE * period)) <= _AT_REST * np.abs(speed[1]).max()
    counts = np.where(rested & (np.diff(t) < _LONGEST_REST), np.round(np.diff(t) / period), 1).clip(1)
    if counts.sum() > len(t) + _MOST_FILLED:
        return t
    places = np.append(0, np.cumsum(counts))
    return np.asarray(np.interp(np.arange(places[-1] + 1), places, t))


def _held(entry: Entry, t: Array) -> Array:
    return np.append(nan, entry[1])[np.searchsorted(entry[0], t, "right")]


def _between(entry: Entry, t: Array, period: float) -> Array:
    """A measurement from the same cycle as it is; one on a clock of its own, interpolated."""
    own, values = entry
    held = _held(entry, t + _CYCLE * period)
    if len(own) < 2:
        return held
    step = float(np.quantile(np.diff(own), 0.25))
    last = (np.searchsorted(own, t + _CYCLE * period, "right") - 1).clip(0, len(own) - 2)
    is_apart = (t - own[last] > _CYCLE * period) & (t < own[last + 1]) & (np.diff(own)[last] <= _PAUSE * step)
    return np.where(is_apart, np.interp(t, own, values), held)
