"""Joint space cut into cells, each of which counts as free only if every pose in it is."""

from dataclasses import dataclass

import numpy as np

from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_controllers.planning.kernels.proof import TOLERANCE
from armbridge_controllers.planning.space import FreeSpace
from armbridge_controllers.trajectories.base import Limits

MOST_JOINTS = 3

_CELLS = {1: 2_000, 2: 30_000, 3: 100_000}  # by the number of joints that move a body
_FINEST = 0.001  # m that a body may move across one cell
_PARTS = 4  # along each axis, into which a cell is cut for links that are close by design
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

    def through(self, axis: int, q: Array) -> "Grid":
        """The layer of cells that holds `q`, one cell thick along `axis`."""
        layer, corner = self.index_of(q)[axis], self.corner.copy()
        corner[axis] += layer * self.cell[axis]
        return Grid(corner, self.cell, self.free.take([layer], axis))

    def repeated(self, axis: int, lower: float, upper: float) -> "Grid":
        """The grid continued from `lower` to `upper` along an axis on which it covers one whole turn."""
        first, last = (int((end - self.corner[axis]) // self.cell[axis]) for end in (lower, upper))
        corner = self.corner.copy()
        corner[axis] += first * self.cell[axis]
        return Grid(corner, self.cell, self.free.take(np.arange(first, last + 1), axis, mode="wrap"))


def _open_grid(levers: Array, limits: Limits) -> Grid:
    """Every cell free. Cells are sized so that each joint moves the bodies equally far across one.

    A joint with no limits gets one turn.
    """
    endless = ~np.isfinite(limits.upper - limits.lower)
    corner = np.where(endless, -np.pi, limits.lower)
    span = np.where(endless, _TURN, np.maximum(limits.upper - limits.lower, 1e-9))
    travel = span * levers
    counts = np.ones(len(span), dtype=np.int64)
    # From the joint that matters least, so that the cells which it does not need go to the others.
    order = [joint for joint in np.argsort(travel) if travel[joint] > _FINEST]
    for position, joint in enumerate(order):
        rest = order[position:]
        size = (np.prod(travel[rest]) * np.prod(counts) / _CELLS[len(order)]) ** (1 / len(rest))
        counts[joint] = np.ceil(travel[joint] / max(size, _FINEST))
    return Grid(corner, span / counts, np.ones(counts, dtype=bool))


def build_grid(space: FreeSpace, limits: Limits) -> Grid:
    """Blocks the cells that some pair cannot be shown to leave clear.

    No pose in a cell brings a pair closer than it is at the centre, less `levers @ cell / 2`.
    """
    grid, moved = _open_grid(space.longest_levers, limits), space.levers > 0
    for joints in np.unique(moved, axis=0):
        # Links with one between them stay close by design, closer than the coarse cells of three joints can
        # show. As only two joints move them, it is cheap to look at parts of cells.
        parts = np.where(joints & (joints.sum() < grid.free.ndim == MOST_JOINTS), _PARTS, 1)
        counts, unit = np.where(joints, grid.free.shape, 1), grid.cell / parts
        centres = grid.corner + (np.indices((counts * parts).tolist()).reshape(len(parts), -1).T + 0.5) * unit
        some = space.only((moved == joints).all(axis=1))
        free = some.keeping(some.clearances + some.levers @ unit / 2 + TOLERANCE).is_free(centres)
        by_cell = free.reshape(np.column_stack([counts, parts]).ravel())
        grid.free[...] &= by_cell.all(axis=tuple(range(1, by_cell.ndim, 2)))
    return grid
