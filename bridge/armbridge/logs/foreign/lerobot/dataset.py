"""Reads a LeRobot dataset: `observation.state` is the position, `action` the target, an episode a segment."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.import_section import ImportSection
from armbridge.logs.foreign.lerobot.calibration import Calibration, read_calibration
from armbridge.logs.foreign.lerobot.evidence import Evidence, Track, count_size
from armbridge.logs.foreign.lerobot.frames import EPISODE, FRAME, Frames, read_frames, times
from armbridge.logs.foreign.lerobot.info import Feature, Info, data_files, read_info
from armbridge.logs.foreign.lerobot.names import ACTION, STATE, Element, locate
from armbridge.logs.foreign.lerobot.scales import scales_of
from armbridge.logs.foreign.mapping import for_joint
from armbridge.logs.foreign.parquet import ParquetTable
from armbridge.logs.foreign.series import POSITIONS, Column, Series
from armbridge.logs.samples import nothing_between, within
from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.progress import Progress
from armbridge_urdf.errors import InputError

_EPISODES_SAMPLED = 20
# A joint follows its target if it is usually within this many rad, or half of its own spread.
_FOLLOWING = 0.2


def holds_frames(table: ParquetTable) -> bool:
    """Whether a Parquet file is part of a dataset, and not a plain table."""
    return STATE in table.columns or {EPISODE, FRAME} <= set(table.columns)


def read_dataset(
    path: Path, arm: Arm, mapping: ImportSection, start: float, end: float, rows: float, progress: Progress
) -> Iterator[Series]:
    """The frames from `start` to `end`, with positions in SI units, in consecutive pieces of about `rows`."""
    notes: list[str] = []
    info, tables = read_info(path), _tables(path, mapping, notes)
    calibration = read_calibration(Path(mapping.calibration)) if mapping.calibration else None
    features = cache(lambda name: _elements(tables[0], name, info, calibration))
    places = locate(path, features, arm, mapping, notes)
    widths = {element.feature: len(features(element.feature)) for element in places.values()}
    frames = read_frames(path, tables, widths, mapping, progress)
    t = times(path, frames, info.fps, mapping, notes)
    episode = frames.episode[frames.chosen]
    if (count := len(np.unique(episode))) > 1:
        notes.append(f"{count} episodes are read, one after another; --episode chooses among them")
    found = sum(table.rows for table in tables)
    if path.is_dir() and mapping.episode is None and found < (info.total_frames or 0):
        notes.append(f"only {found} of the dataset's {info.total_frames} frames are here")

    logged = {key: frames.columns[element.feature][:, element.place] for key, element in places.items()}
    tracks = _tracks(path, arm, frames, places, logged)
    scales = scales_of(Evidence(path, arm, tracks, mapping, calibration, str(info.robot_type or "")), notes)
    columns = {}
    for joint in arm.description.independent:
        for signal in (signal for name, signal in places if name == joint.name and name in scales):
            values, unit = logged[joint.name, signal][frames.chosen], None
            if signal in POSITIONS:
                scale, unit = scales[joint.name], joint.unit
                values = scale.gain * (values.clip(*scale.bounds) if signal == "target" else values)
                values += scale.offset
            elif signal == "velocity" and for_joint(mapping, joint.name).velocity_unit is None:
                raise InputError(
                    f"{path}: does not state the unit of its velocities; give --map velocity_unit="
                )
            columns[joint.name, signal] = Column(values, places[joint.name, signal].label, unit)
    if mapping.target is None:
        _check_targets(columns, notes)

    if not len(kept := np.flatnonzero(within(t, start, end))):
        raise nothing_between(path, start, end, t[-1])
    first, stop, in_si = int(kept[0]), int(kept[-1]) + 1, _without_position_units(mapping)
    while first < stop:
        # With some held back, the last piece is never too short to analyse.
        last = stop if stop - first <= 1.25 * rows else first + int(rows)
        # A break lies between two rows of one piece, so no piece may begin an episode.
        while last < stop and episode[last] != episode[last - 1]:
            last += 1
        part = slice(first, last)
        cut = {key: Column(each.values[part], each.label, each.unit) for key, each in columns.items()}
        yield Series(path, in_si, t[part], cut, segment=episode[part], notes=notes)
        first, notes = last, []


def _tables(path: Path, mapping: ImportSection, notes: list[str]) -> list[ParquetTable]:
    """The files with frames. One that cannot be opened does not keep a chosen episode of another from use."""
    tables, errors = [], []
    for file in data_files(path):
        try:
            tables.append(ParquetTable(file))
        except InputError as error:
            if mapping.episode is None:
                raise
            errors.append(error)
    if not (tables := [table for table in tables if table.rows]):
        raise errors[0] if errors else InputError(f"{path}: holds no frames")
    notes += map(str, errors[:1])
    return tables


def _elements(
    table: ParquetTable, feature: str, info: Info, calibration: Calibration | None
) -> list[Element]:
    """Named by the info file; or, where that has no names, after the calibration's motors."""
    width = table.width(feature) if feature in table.columns else 0
    names = info.features.get(feature, Feature()).elements
    if len(names) > 1 and width and len(names) != width:
        raise InputError(
            f"{table.path}: {feature} has {width} values, but meta/info.json names {len(names)}; correct it"
        )
    if len(names) != width and calibration and feature in (STATE, ACTION):
        names = list(calibration.motors)
    return [Element(feature, place, names[place] if len(names) == width else None) for place in range(width)]


def _tracks(
    path: Path,
    arm: Arm,
    frames: Frames,
    places: dict[tuple[str, str], Element],
    logged: dict[tuple[str, str], Array],
) -> list[Track]:
    """The evidence of the units: all frames, so that an episode reads the same alone as among the others.

    If the episodes were calibrated differently, only those chosen.
    """

    def tracks_of(rows: Mask) -> list[Track]:
        keys = [(joint, (joint.name, "position")) for joint in arm.description.independent]
        return [
            Track(joint, places[key], values)
            for joint, key in keys
            if key in places and len(values := logged[key][rows & np.isfinite(logged[key])])
        ]

    def is_mixed(track: Track, rows: Mask) -> bool:
        """Whether each episode's values lie on an encoder's grid, but not on the same one."""
        episodes, values = frames.episodes(rows), logged[track.joint.name, "position"]
        sampled = episodes[:: len(episodes) // _EPISODES_SAMPLED + 1]
        steps = (count_size(values[each]) for each in sampled)
        return track.step is None and len(episodes) > 1 and 2 * sum(map(bool, steps)) > len(sampled)

    for rows in (np.ones_like(frames.chosen), frames.chosen):
        if not (tracks := tracks_of(rows)):
            raise InputError(f"{path}: holds no position of any joint of {arm.name}")
        if 2 * sum(is_mixed(track, rows) for track in tracks) <= len(tracks):
            return tracks
    raise InputError(
        f"{path}: its episodes were recorded with different calibrations, as their encoder counts differ; "
        "choose those of one with --episode"
    )


def _check_targets(columns: dict[tuple[str, str], Column], notes: list[str]) -> None:
    """An action may also be a step, a speed or a pose of the hand; or be copied from the state afterwards."""
    joints = [joint for joint, signal in columns if signal == "target" and (joint, "position") in columns]
    pairs = [(columns[joint, "position"].values, columns[joint, "target"].values) for joint in joints]
    following = 0
    for q, target in pairs:
        if (both := np.isfinite(q + target)).any():
            following += np.median(np.abs(target - q)[both]) <= max(_FOLLOWING, q[both].std() / 2)
    if 2 * following < len(joints):
        for joint in joints:
            del columns[joint, "target"]
        notes.append(
            f"{ACTION} is left out: it is far from the positions, so it is not their target in their unit. "
            f"If it is, give --map 'target={ACTION}[{{i}}]'"
        )
    elif pairs and any(
        all(np.mean(target[: len(q) - ahead] == q[ahead:]) > 0.95 for q, target in pairs)
        for ahead in range(min(2, len(pairs[0][0])))
    ):
        notes.append(f"{ACTION} is a copy of the positions, so it says nothing of how the servos follow")


def _without_position_units(mapping: ImportSection) -> ImportSection:
    cleared = {"position_unit": None}
    joints = {name: keys.model_copy(update=cleared) for name, keys in mapping.joints.items()}
    return mapping.model_copy(update={**cleared, "joints": joints})
