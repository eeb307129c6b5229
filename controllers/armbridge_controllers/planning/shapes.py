"""The convex pieces that links and obstacles are made of, and their packing for the kernels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from armbridge_controllers.arrays import Array, Indices
from armbridge_controllers.dynamics.bodies import GROUND, attachments
from armbridge_controllers.dynamics.kernels.lanes import WIDTH
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.table import axis_frames, pack_pose
from armbridge_controllers.planning.kernels import tables
from armbridge_controllers.planning.kernels.tables import BOX, CYLINDER, DIRECTORY_REACH, HULL, Tables
from armbridge_urdf.description import Shape


@dataclass(frozen=True, eq=False)
class Hull:
    """`vertices` (V, 3) about `centre`. `edges` (E, 2) lists each both ways round, sorted.

    `directory` gives the furthest vertex in each of a lattice of directions.
    """

    centre: Array
    vertices: Array
    edges: Indices
    directory: Indices

    @classmethod
    def of(cls, points: Array) -> "Hull":
        from scipy.spatial import ConvexHull, QhullError

        if len(points) < 4:
            faces = np.arange(len(points))[None]
        else:
            try:
                faces = ConvexHull(points).simplices
            except QhullError:  # it is flat
                faces = ConvexHull(points, qhull_options="QJ").simplices
        used, numbers = np.unique(faces, return_inverse=True)
        ways = list(permutations(range(faces.shape[1]), 2)) or [(0, 0)]
        edges = np.unique(numbers.reshape(faces.shape)[:, ways].reshape(-1, 2), axis=0)
        centre = (points[used].min(axis=0) + points[used].max(axis=0)) / 2
        directions = np.indices([2 * DIRECTORY_REACH + 1] * 3).reshape(3, -1).T - DIRECTORY_REACH
        directory = np.array([(points[used] @ way).argmax() for way in directions])
        return cls(centre, points[used] - centre, edges, directory)


@dataclass(frozen=True, eq=False)
class Piece:
    """All within `rounding` of a core that fills, or fits in, a box with the half edges `half` at `pose`."""

    kind: int
    pose: Array
    half: tuple[float, float, float]
    rounding: float = 0.0
    hull: Hull | None = None

    @classmethod
    def of(cls, shape: Shape, hull: Hull | None = None) -> "Piece":
        """A mesh comes with the hull of one of its parts, already scaled."""
        pose, size = shape.origin, shape.size
        if hull is not None:
            pose = pose.copy()
            pose[:3, 3] += pose[:3, :3] @ hull.centre
            return cls(HULL, pose, tuple(np.abs(hull.vertices).max(axis=0)), hull=hull)
        if shape.kind == "box":
            return cls(BOX, pose, (size[0] / 2, size[1] / 2, size[2] / 2))
        if shape.kind == "cylinder":
            return cls(CYLINDER, pose, (size[0], size[0], size[1] / 2))
        return cls(BOX, pose, (0.0, 0.0, size[1] / 2 if shape.kind == "capsule" else 0.0), size[0])

    @classmethod
    def line(cls, end: Array) -> "Piece":
        """From the origin to a point."""
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = np.linalg.svd(end[None])[2].T, end / 2
        return cls(BOX, pose, (float(np.linalg.norm(end)) / 2, 0.0, 0.0))

    @property
    def bound(self) -> float:
        """The radius of a ball about the box's centre that holds it."""
        x, y, z = self.half
        if self.hull is not None:
            return float(np.linalg.norm(self.hull.vertices, axis=1).max())
        return float((x * x + y * y * (self.kind == BOX) + z * z) ** 0.5 + self.rounding)


class Solid:
    """A link or an obstacle. The box with `half` edges at `pose`, and a ball of radius `bound`, cover it."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.pieces = pieces
        self.poses = np.array([piece.pose for piece in pieces])
        self.bounds = np.array([piece.bound for piece in pieces])
        if len(pieces) == 1:
            self.pose, self.half = pieces[0].pose, np.add(pieces[0].half, pieces[0].rounding)
            self.bound = float(self.bounds[0])
            return
        centres = self.poses[:, :3, 3]
        extents = np.einsum("kij,kj->ki", np.abs(self.poses[:, :3, :3]), [piece.half for piece in pieces])
        extents += [[piece.rounding] for piece in pieces]
        low, high = (centres - extents).min(axis=0), (centres + extents).max(axis=0)
        self.pose, self.half = np.eye(4), (high - low) / 2
        self.pose[:3, 3] = (low + high) / 2
        furthest = (np.linalg.norm(centres - self.pose[:3, 3], axis=1) + self.bounds).max()
        self.bound = float(min(furthest, np.linalg.norm(self.half)))


def packed(model: Model, solids: Mapping[str, Solid]) -> tuple[Tables, Indices]:
    """Tables with no pairs yet, and the row of each solid. A name that is no link is fixed in the world."""
    attached, frames = attachments(model.description), axis_frames(model.description)
    rows, pieces = np.zeros((len(solids), tables.COLUMNS)), [np.zeros((0, tables.COLUMNS))]
    vertices, graph = [np.zeros((0, 5))], [np.zeros(0, dtype=np.int64)]
    balls = [np.zeros((0, 4 * WIDTH))]
    piece_count = ball_rows = vertex_count = graph_size = 0
    for row, (name, solid) in zip(rows, solids.items(), strict=True):
        on = attached.get(name)
        pose = frames[on.body].T @ on.pose @ solid.pose if on else solid.pose
        ends = piece_count, piece_count + len(solid.pieces)
        row[:] = *pack_pose(pose), *solid.half, solid.bound, on.body if on else GROUND, *ends, ball_rows
        piece_count = ends[1]

        own, rotation = np.zeros((len(solid.pieces), tables.COLUMNS)), solid.pose[:3, :3]
        own[:, :9] = (rotation.T @ solid.poses[:, :3, :3]).reshape(-1, 9)
        own[:, 9:12] = (solid.poses[:, :3, 3] - solid.pose[:3, 3]) @ rotation
        for columns, piece, bound in zip(own, solid.pieces, solid.bounds, strict=True):
            columns[tables.HALF : tables.DIRECTORY + 1] = (
                *piece.half,
                bound,
                piece.kind,
                piece.rounding,
                graph_size,
            )
            if hull := piece.hull:
                begins = np.searchsorted(hull.edges[:, 0], np.arange(len(hull.vertices) + 1))
                begins += graph_size + len(hull.directory)
                vertices.append(np.column_stack([hull.vertices, begins[:-1], begins[1:]]))
                graph.append(np.concatenate([hull.directory, hull.edges[:, 1]]) + vertex_count)
                vertex_count, graph_size = vertex_count + len(hull.vertices), graph_size + len(graph[-1])
        pieces.append(own)
        balls.append(_in_lanes(own[:, [9, 10, 11, tables.BOUND]]))
        ball_rows += len(balls[-1])
    order, none = np.argsort(rows[:, tables.BODY] == GROUND, kind="stable"), np.zeros((0, 0))
    fixed = _in_lanes(rows[rows[:, tables.BODY] == GROUND, : tables.BOUND])
    parts = (
        rows[order],
        np.vstack(pieces),
        np.vstack(balls),
        fixed,
        np.vstack(vertices),
        np.concatenate(graph),
    )
    return Tables(model.table, *parts, none, none), np.argsort(order)


def _in_lanes(rows: Array) -> Array:
    """A row for every WIDTH of them, with those values of a column side by side. The last is filled up."""
    count, columns = rows.shape
    filled = np.full((count + -count % WIDTH, columns), -1e9)
    filled[:count] = rows
    return np.ascontiguousarray(
        filled.reshape(-1, WIDTH, columns).transpose(0, 2, 1).reshape(-1, columns * WIDTH)
    )
