"""Distances between an arm's bodies, and which poses and moves keep the clearance."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_controllers.dynamics.kernels.lanes import WIDTH
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.planning.kernels import distances, proof
from armbridge_controllers.planning.kernels.proof import TOLERANCE
from armbridge_controllers.planning.kernels.tables import LEVERS, Tables
from armbridge_controllers.planning.linkage import Linkage
from armbridge_controllers.planning.shapes import Solid, packed
from armbridge_controllers.planning.trajectory import Trajectory
from armbridge_controllers.trajectories.base import Limits
from armbridge_urdf.errors import InputError

_ESCAPE_STEPS = 40
_ESCAPE_STEP = 0.01  # m
_MOST_DISTANCES = 1_000_000  # that are held at once
_NO_SLOPES = np.zeros((0, 0))
_UNIT = np.ones(1)


@dataclass(frozen=True, eq=False)
class FreeSpace:
    """P pairs of bodies of an arm with n joints, and the `clearances` (P,) in m that they must keep.

    Overlaps count as negative distances.
    """

    tables: Tables
    pairs: tuple[tuple[str, str], ...]
    clearances: Array

    @classmethod
    def of(
        cls, model: Model, solids: Mapping[str, Solid], linkage: Linkage, pairs: Indices, clearance: float
    ) -> "FreeSpace":
        """`pairs` (P, 2) are places in `solids`."""
        (tables, rows), names = packed(model, solids), list(solids)
        # The kernels put balls round the first of a pair, several at once, and boxes round the second.
        moves: Mask = linkage.carriers.sum(axis=1) > 0
        keys = (
            [solid.bound for solid in solids.values()],
            [-len(solid.pieces) for solid in solids.values()],
            ~moves,
        )
        rank = np.lexsort(np.array(keys)).argsort()
        turned = np.where(rank[pairs[:, :1]] > rank[pairs[:, 1:]], pairs[:, ::-1], pairs)
        one, other = rows[turned].T
        swept = np.where(other < moves.sum(), -1, one * len(tables.fixed) * WIDTH + other - moves.sum())
        table = np.ascontiguousarray(
            np.column_stack([one, other, swept, linkage.levers(turned), linkage.sides(turned)])
        )
        named = tuple((names[first], names[second]) for first, second in pairs.tolist())
        return cls(
            tables._replace(pairs=table, turning=linkage.turning[None].copy()),
            named,
            np.full(len(pairs), float(clearance)),
        )

    def only(self, kept: Mask) -> "FreeSpace":
        """With some of the pairs."""
        pairs = tuple(pair for pair, wanted in zip(self.pairs, kept.tolist(), strict=True) if wanted)
        return FreeSpace(self.tables._replace(pairs=self.tables.pairs[kept]), pairs, self.clearances[kept])

    def keeping(self, clearances: Array) -> "FreeSpace":
        return replace(self, clearances=clearances)

    @cached_property
    def levers(self) -> Array:
        """(P, n): the most that one body's points move against the other, in m per unit of a joint."""
        return self.tables.pairs[:, LEVERS : LEVERS + self.tables.turning.size].copy()

    @cached_property
    def longest_levers(self) -> Array:
        """(n,): the greatest of each joint's levers."""
        return np.asarray(np.max(self.levers, axis=0, initial=0.0))

    def distances(self, q: Array, horizon: float | Array, pairs: Indices | None = None) -> Array:
        """(N, P) in m for poses (N, n). A pair that is further apart than `horizon` is given as that.

        The horizon may differ by pair, and a near one saves time. With `pairs` (N, K), the result is (N, K).
        """
        return self._measure(q, self._every_pair if pairs is None else pairs, horizon, _NO_SLOPES)

    def gradients(self, q: Array, pairs: Indices) -> Array:
        """(N, n): the gradient of the distance of pair `pairs[i]` at pose `q[i]`."""
        slopes = np.zeros(q.shape)
        self._measure(q, pairs[:, None], np.inf, slopes)
        return slopes

    def spare(self, q: Array, most: float) -> Array:
        """(N, P): how far beyond its clearance each pair is at poses (N, n), up to `most` m."""
        return self.distances(q, self.clearances + most) - self.clearances

    def is_free(self, q: Array) -> Mask:
        """(N,) for poses (N, n)."""
        free, rows = np.empty(len(q), dtype=bool), 1 + _MOST_DISTANCES // (1 + len(self.pairs))
        for first in range(0, len(q), rows):
            free[first : first + rows] = (self.spare(q[first : first + rows], 0.0) >= -TOLERANCE / 2).all(
                axis=1
            )
        return free

    def tightest(self, q: Array, most: float) -> tuple[int, float] | None:
        """The pair with least to spare over poses (N, n), if under `most` m, and its least distance."""
        spare = self.spare(q, most + TOLERANCE).min(axis=0)
        if not (spare < most).any():
            return None
        pair = int(spare.argmin())
        return pair, float(spare[pair] + self.clearances[pair])

    def line_is_clear(self, start: Array, goal: Array) -> bool:
        terms = np.zeros((4, len(start)))
        terms[0], terms[1] = start, goal - start
        return proof.curve_is_clear()(self.tables, self.clearances, terms.reshape(1, -1), _UNIT)

    def move_is_clear(self, move: Trajectory) -> bool:
        terms = move.terms.reshape(len(move.terms), -1)
        spans = np.append(np.diff(move.times), 0.0)
        return proof.curve_is_clear()(self.tables, self.clearances, terms, spans)

    def escape(self, q: Array, limits: Limits, room: float, frozen: Mask) -> Array | None:
        """A pose near `q` with `room` m to spare, found by pushing the close pairs apart.

        Joints that are `frozen` (n,) stay as they are.
        """
        # A pair with a smaller clearance than the others is close by design, and cannot be parted as far.
        snug = self.clearances < np.max(self.clearances, initial=0.0)
        rooms = np.where(snug, np.minimum(self.clearances / 2, room), room)
        wanted = self.clearances + rooms
        scale = 1 / np.maximum(self.longest_levers, 1e-3)
        for _ in range(_ESCAPE_STEPS):
            distances = self.distances(q[None], wanted + _ESCAPE_STEP)[0]
            if (distances >= wanted - rooms / 2).all():
                return q
            close = np.flatnonzero(distances < wanted + _ESCAPE_STEP)
            gradients = self.gradients(np.tile(q, (len(close), 1)), close)
            rows = np.vstack([gradients * scale * ~frozen, np.eye(len(q)), -np.eye(len(q))])
            short = np.minimum(wanted - distances, _ESCAPE_STEP)[close]
            needs = np.concatenate([short, (limits.lower - q) / scale, (q - limits.upper) / scale])
            step = _shortest_step(rows[needs > -1], needs[needs > -1])
            if step is None:
                return None
            step *= min(1.0, 3 * _ESCAPE_STEP / max(np.abs(step).max(), TOLERANCE))
            q = np.clip(q + step * scale * ~frozen, limits.lower, limits.upper)
        return None

    @cached_property
    def _every_pair(self) -> Indices:
        return np.arange(len(self.pairs))[None]

    def _measure(self, q: Array, pairs: Indices, horizon: float | Array, slopes: Array) -> Array:
        out, n = np.empty((len(q), pairs.shape[1])), self.tables.turning.size
        horizons = horizon if isinstance(horizon, np.ndarray) else np.full(len(self.pairs), float(horizon))
        q, pairs = np.ascontiguousarray(q, dtype=np.float64), np.ascontiguousarray(pairs)
        if q.shape[1:] != (n,) or not distances.distances()(self.tables, q, pairs, horizons, out, slopes):
            raise InputError(f"a pose of this arm is {n} finite values, not {q}")
        return out


def _shortest_step(rows: Array, needs: Array) -> Array | None:
    """The shortest x with `rows @ x >= needs`, from the non-negative least squares of its dual.

    This is least distance programming: Lawson and Hanson, Solving Least Squares Problems (1974), chapter 23.
    """
    from scipy.optimize import nnls

    dual = np.vstack([rows.T, needs])
    unit = np.eye(len(dual))[-1]
    residual = dual @ nnls(dual, unit)[0] - unit
    return None if abs(residual[-1]) < 1e-9 else np.asarray(-residual[:-1] / residual[-1])
