"""A dataset's frames: read from its files, sorted into episodes, and timed."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from armbridge.config.import_section import ImportSection
from armbridge.logs.foreign import units
from armbridge.logs.foreign.parquet import ParquetTable
from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.progress import Progress
from armbridge_urdf.errors import InputError

EPISODE, FRAME, TIME = "episode_index", "frame_index", "timestamp"
MOST_FRAMES = 5_000_000

# Of the episodes that were not chosen, this many frames are kept as evidence of the units.
_EVIDENCE_FRAMES = 200_000
_ON_TIME = 0.01  # of a period: a timestamp this near to frame / fps is that, rounded to float32


@dataclass(frozen=True, eq=False)
class Frames:
    """Columns (N, width), in order of episode and frame. `chosen` (N,) marks the episodes asked for."""

    columns: dict[str, Array]
    episode: Array
    chosen: Mask

    def episodes(self, rows: Mask) -> list[slice]:
        """The rows of each episode that `rows` marks."""
        edges = [0, *(np.flatnonzero(np.diff(self.episode)) + 1).tolist(), len(self.episode)]
        return [slice(first, last) for first, last in pairwise(edges) if rows[first]]


def read_frames(
    path: Path, tables: list[ParquetTable], widths: dict[str, int], mapping: ImportSection, progress: Progress
) -> Frames:
    spans, total = mapping.episode_spans, sum(table.rows for table in tables)
    too_many = InputError(
        f"{path}: has {total:,} frames, and {MOST_FRAMES:,} can be read at once; choose fewer with --episode"
    )
    if spans is None and total > MOST_FRAMES:
        raise too_many
    numbering = [name for name in (EPISODE, FRAME, mapping.time or TIME) if name in tables[0].columns]
    widths = dict.fromkeys(numbering, 1) | widths
    kept, seen = [], set[float]()
    done = taken = spare = 0
    for number, table in enumerate(tables):
        if lacking := [name for name in widths if name not in table.columns]:
            raise InputError(f"{table.path}: has no column {lacking[0]!r}, which {tables[0].path.name} has")
        for batch in table.batches(widths):
            rows = len(next(iter(batch.values())))
            episode = batch.setdefault(EPISODE, np.full((rows, 1), float(number)))[:, 0]
            if not np.isfinite(episode).all():
                raise InputError(f"{table.path}: has frames with no {EPISODE}")
            chosen = _within(episode, spans)
            keep = chosen | (spare < _EVIDENCE_FRAMES)
            kept.append({name: values[keep] for name, values in batch.items()})
            seen.update(np.unique(episode).tolist())
            taken, spare = taken + int(chosen.sum()), spare + rows - int(chosen.sum())
            if taken > MOST_FRAMES:
                raise too_many
            progress(done := done + rows, total)
    for first, last in spans or ():
        if not any(first <= each <= last for each in seen):
            asked = first if first == last else f"from {first} to {last}"
            known = f"{min(seen):.0f}" + f" to {max(seen):.0f}, {len(seen)} in all" * (len(seen) > 1)
            raise InputError(f"{path}: has no episode {asked}; it has {known}")
    columns = {name: np.concatenate([batch.pop(name) for batch in kept]) for name in list(kept[0])}
    order = np.lexsort([columns[name][:, 0] for name in (FRAME, EPISODE) if name in columns])
    for name, values in columns.items():
        columns[name] = values[order]
    return Frames(columns, columns[EPISODE][:, 0], _within(columns[EPISODE][:, 0], spans))


def _within(episode: Array, spans: list[tuple[int, int]] | None) -> Mask:
    if spans is None:
        return np.ones(len(episode), bool)
    return np.asarray(np.any([(episode >= first) & (episode <= last) for first, last in spans], axis=0))


def times(path: Path, frames: Frames, fps: float | None, mapping: ImportSection, notes: list[str]) -> Array:
    """Seconds (N,) of the chosen frames, with each episode one period after the one before."""
    episodes, name = frames.episodes(frames.chosen), TIME if mapping.time is None else mapping.time
    numbers = frames.columns[FRAME][:, 0] if FRAME in frames.columns else np.arange(len(frames.episode))
    counted = np.concatenate([numbers[rows] - numbers[rows.start] for rows in episodes])
    starts = np.cumsum([rows.stop - rows.start for rows in episodes])[:-1]
    inside = np.delete(np.arange(len(counted) - 1), starts - 1)
    if not np.isfinite(counted).all():
        raise InputError(f"{path}: has frames with no {FRAME}")
    if (np.diff(counted)[inside] == 0).any():
        raise InputError(
            f"{path}: has two frames with the same {EPISODE} and {FRAME}; remove the file that is a copy"
        )
    period = mapping.period or (fps and 1 / fps)
    if name in frames.columns:
        logged = frames.columns[name][:, 0] * units.TIME[mapping.time_unit or "s"]
        t = np.concatenate([logged[rows] - logged[rows.start] for rows in episodes])
        if not np.isfinite(t).all() or (np.diff(t)[inside] < 0).any() or (counted.any() and not t.any()):
            raise InputError(
                f"{path}: its {name} is missing, stands still or goes back within an episode; to count "
                f"frames instead, give --map time= --map period={period or 1 / 30:.6g}"
            )
        if not period:
            period = 1 / float(f"{counted.max() / t[counted.argmax()]:.5g}") if t[counted.argmax()] else 1.0
        if np.abs(t - counted * period).max() < _ON_TIME * period:
            t = counted * period
            notes.append(f"times were not measured: the dataset assumes {1 / period:.4g} frames a second")
    elif period and not mapping.time:
        t = counted * period
    else:
        raise InputError(
            f"{path}: has no {name or TIME}; give the seconds between frames with --map period=0.033"
        )
    lasted = np.cumsum(t[starts - 1] + period)
    return np.asarray(t + np.append(0.0, lasted)[np.searchsorted(starts, np.arange(len(t)), side="right")])
