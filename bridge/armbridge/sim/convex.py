"""Cuts a concave mesh into convex pieces, since PyBullet would fill a jaw's mouth or a cup with one hull.

The piece whose hull can lose the most volume to one cut along an axis is cut, again and again. Flat faces
stay exactly where they are, which the voxels of PyBullet's own V-HACD do not manage.
"""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from uuid import uuid4

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from armbridge_controllers.arrays import Array
from armbridge_urdf.description import Shape
from armbridge_urdf.meshes import read_mesh

_MOST_PIECES = 8
_LEAST_GAIN = 0.015  # of the whole hull's volume
_CUTS = np.linspace(0, 1, 7)[1:-1]  # shares of a piece's extent


def convex_shapes(shape: Shape, folder: Path) -> list[Shape]:
    """Shapes that together stand for this one. Their meshes are written to `folder`."""
    import trimesh

    if shape.kind != "mesh" or shape.path is None:
        return [shape]
    shapes = []
    for points in _pieces_of_file(shape.path, shape.path.stat().st_mtime_ns):
        trimesh.convex.convex_hull(points).export(path := folder / f"{uuid4().hex}.stl")
        shapes.append(replace(shape, path=path))
    return shapes or [shape]


@lru_cache(maxsize=64)
def _pieces_of_file(path: Path, version: int) -> list[Array]:
    """A file of several objects has been cut up by its author."""
    parts = read_mesh(path)
    return convex_pieces(parts[0][0][parts[0][1]]) if len(parts) == 1 else []


def convex_pieces(triangles: Array) -> list[Array]:
    """The corners (V, 3) of each piece of a closed surface (F, 3, 3). A flat one has none."""
    whole, _ = _hull(triangles.reshape(-1, 3))
    if not whole:
        return []
    pieces = [(triangles, _best_cut(triangles))]
    while len(pieces) < _MOST_PIECES:
        best = max(range(len(pieces)), key=lambda index: pieces[index][1][0])
        if pieces[best][1][0] < _LEAST_GAIN * whole:
            break
        surface, (_, axis, at) = pieces.pop(best)
        pieces += [(half, _best_cut(half)) for half in _halves(surface, axis, at)]
    return [corners for surface, _ in pieces if len(corners := _hull(surface.reshape(-1, 3))[1])]


def _hull(points: Array) -> tuple[float, Array]:
    """Its volume and its corners."""
    try:
        hull = ConvexHull(points)
    except (QhullError, ValueError):  # flat, or too few
        return 0.0, points[:0]
    return float(hull.volume), points[hull.vertices]


def _best_cut(triangles: Array) -> tuple[float, int, float]:
    """The volume that it saves, its axis, and where along that it lies."""
    points, starts, ends = _edges(triangles)
    whole, best = _hull(points)[0], (0.0, 0, 0.0)
    for axis in range(3) if whole else ():
        along = points[:, axis]
        for at in (along.min() + _CUTS * np.ptp(along)).tolist():
            crossing = (starts[:, axis] < at) != (ends[:, axis] < at)
            rim = _meeting(starts[crossing], ends[crossing], axis, at)
            kept = sum(_hull(np.vstack([points[side], rim]))[0] for side in (along < at, along >= at))
            best = max(best, (whole - kept, axis, at))
    return best


def _edges(triangles: Array) -> tuple[Array, Array, Array]:
    """The distinct corners, and each edge's start and end."""
    starts = triangles.reshape(-1, 3)
    return np.unique(starts, axis=0), starts, np.roll(triangles, 1, axis=1).reshape(-1, 3)


def _meeting(starts: Array, ends: Array, axis: int, at: float) -> Array:
    share = (at - starts[:, axis]) / (ends[:, axis] - starts[:, axis])
    return np.asarray(starts + share[:, None] * (ends - starts))


def _halves(triangles: Array, axis: int, at: float) -> tuple[Array, Array]:
    """The surface below the plane, and above it."""
    below = triangles[:, :, axis] < at
    count = below.sum(axis=1)
    sides = [[triangles[count == 3]], [triangles[count == 0]]]
    for side, (cut, alone) in enumerate(((count == 1, below), (count == 2, ~below))):
        order = (alone[cut].argmax(axis=1)[:, None] + np.arange(3)) % 3
        tip, left, right = np.take_along_axis(triangles[cut], order[:, :, None], axis=1).transpose(1, 0, 2)
        on_left, on_right = _meeting(tip, left, axis, at), _meeting(tip, right, axis, at)
        sides[side].append(np.stack([tip, on_left, on_right], axis=1))
        sides[1 - side] += [
            np.stack([on_left, left, right], axis=1),
            np.stack([on_left, right, on_right], axis=1),
        ]
    return np.concatenate(sides[0]), np.concatenate(sides[1])
