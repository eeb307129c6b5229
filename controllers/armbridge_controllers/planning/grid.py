"""Joint space cut into cells, each of which counts as free only if every pose in it is."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_controllers.planning.space import FreeSpace
from armbridge_controllers.progress import Progress, unreported
from armbridge_controllers.trajectories.base import Limits

MOST_JOINTS = 3

_CELLS = {1: 2_000, 2: 30_000, 3: 100_000}
_FINEST = 0.001  # m that a body may move across one cell
_PARTS = 4
_BATCH = 2_000
_PROGRESS_STEPS = 100
_TURN = 2 * np.pi


@dataclass(frozen=True, eq=False)
class Grid:
    """Cell i covers `corner + i * cell` to `corner + (i + 1) * cell`. `free` has one axis a joint."""

    corner: Array
    cell: Array
    free: Mask

    def index_of(self, q: Array) -> Indices:
        """The cell of each pose; the nearest, for one outside the grid."""
        index = np.floor((q - self.corner) / self.cell).astype(np.int64)
        return np.clip(index, 0, np.array(self.free.shape) - 1)

    def centre_of(self, index: Indices) -> Array:
        return np.asarray(self.corner + (index + 0.5) * self.cell)

    def line_is_clear(self, start: Array, goal: Array) -> bool:
        """Whether every cell that the line passes through is free."""
        first, last = (start - self.corner) / self.cell, (goal - self.corner) / self.cell
        crossings = [
            (np.arange(np.ceil(min(a, b)), max(a, b)) - a) / (b - a)
            for a, b in zip(first, last, strict=True)
            if a != b
        ]
        cuts = np.sort(np.concatenate([[0.0, 1.0], *crossings]))
        # A line through a corner only touches the cells beside it, where it is in a free cell too.
        inside = ((cuts[:-1] + cuts[1:]) / 2)[np.diff(cuts) > 1e-9]
        return bool(self.free[tuple(self.index_of(start + inside[:, None] * (goal - start)).T)].all())

    def repeated(self, axis: int, lower: float, upper: float) -> "Grid":
        """The grid continued from `lower` to `upper` along an axis on which it covers one whole turn."""
        first, last = (int((end - self.corner[axis]) // self.cell[axis]) for end in (lower, upper))
        corner = self.corner.copy()
        corner[axis] += first * self.cell[axis]
        return Grid(corner, self.cell, self.free.take(np.arange(first, last + 1), axis, mode="wrap"))


def open_grid(levers: Array, limits: Limits) -> Grid:
    """Every cell free. Cells are sized so that each joint moves the bodies equally far across one.

    A joint with no limits gets one turn.
    """
    endless = ~np.isfinite(limits.upper - limits.lower)
    corner = np.where(endless, -np.pi, limits.lower)
    span = np.where(endless, _TURN, np.maximum(limits.upper - limits.lower, 1e-9))
    travel = span * np.max(levers, axis=0, initial=0.0)
    counts = np.ones(len(span), dtype=np.int64)
    # From the joint that matters least, so that the cells which it does not need go to the others.
    order = [joint for joint in np.argsort(travel) if travel[joint] > _FINEST]
    for position, joint in enumerate(order):
        rest = order[position:]
        size = (np.prod(travel[rest]) * np.prod(counts) / _CELLS[len(order)]) ** (1 / len(rest))
        counts[joint] = np.ceil(travel[joint] / max(size, _FINEST))
    return Grid(corner, span / counts, np.ones(counts, dtype=bool))


def build_grid(space: FreeSpace, limits: Limits, progress: Progress = unreported) -> Grid:
    """Starts with every cell free, and blocks those that some pair cannot be shown to leave clear."""
    grid = open_grid(space.proximity.levers, limits)
    count = len(space.proximity.pairs)
    for pair in range(count):
        for share in _block_cells(grid, space, pair):
            progress(int(_PROGRESS_STEPS * (pair + share)), _PROGRESS_STEPS * count)
    return grid


def _block_cells(grid: Grid, space: FreeSpace, pair: int) -> Iterator[float]:
    """Settles whole blocks from the distance at their centres, and halves the rest. Yields the share done.

    No pose in a block brings the pair closer than it is at the centre, less `levers @ half_size`.
    """
    levers = space.proximity.levers[pair]
    # Links with one between them stay close by design, closer than the coarse cells of three joints can
    # show. As only two joints move them, it is cheap to look at parts of cells.
    parts = _PARTS if np.count_nonzero(levers) < grid.free.ndim == MOST_JOINTS else 1
    unit, whole = grid.cell / parts, parts * np.array([grid.free.shape])
    pending, settled = [(np.zeros_like(whole), whole)], 0
    while pending:
        first, size = pending.pop()
        slack = (size * unit / 2) @ levers
        horizon = np.full((len(first), len(space.proximity.pairs)), -np.inf)
        horizon[:, pair] = space.clearances[pair] + slack + _FINEST
        centres = grid.corner + (first + size / 2) * unit
        spare = space.proximity.distances(centres, horizon)[:, pair] - space.clearances[pair]
        sweep = levers * unit * size * (size > 1)
        # Halving is no use once even the centre of each smallest part must be too close.
        split = (spare < slack) & (spare + slack >= levers @ unit) & sweep.any(axis=1)
        ends = (first // parts).tolist(), (-(-(first + size) // parts)).tolist()
        for block in np.flatnonzero(spare < slack).tolist():
            cells = grid.free[tuple(map(slice, ends[0][block], ends[1][block]))]
            if split[block]:
                split[block] = cells.any()
            else:
                cells[...] = False
        settled += int(size[~split].prod(axis=1).sum())
        yield settled / whole.prod()
        first, size = _halves(first[split], size[split], sweep[split])
        pending += [(first[i : i + _BATCH], size[i : i + _BATCH]) for i in range(0, len(first), _BATCH)]


def _halves(first: Indices, size: Indices, sweep: Array) -> tuple[Indices, Indices]:
    """Each block cut in two across the joint that sweeps furthest in it."""
    cut = np.eye(size.shape[1], dtype=np.int64)[sweep.argmax(axis=1)]
    lower_size = size - cut * (size // 2)
    return np.vstack([first, first + cut * lower_size]), np.vstack([lower_size, size - cut * lower_size])
