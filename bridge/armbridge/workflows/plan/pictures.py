"""A plan drawn in joint space and in the room, as PNG images."""

import io
from dataclasses import dataclass

import numpy as np
import trimesh
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.spatial import ConvexHull, KDTree

from armbridge.runtime.planning.workspace import Workspace
from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.planning.kernels.tables import CYLINDER
from armbridge_controllers.planning.planner import Plan
from armbridge_controllers.planning.shapes import Piece

_FREE, _BLOCKED, _PATH, _FIXED, _ROUTE = "#cfe9d8", "#ee9a9e", "#1f6fd6", "#5b6675", "#b57f00"
_SLICE_CELLS = 56
_GHOSTS = 7
_POINTS = 400


@dataclass(frozen=True)
class Picture:
    """The page writes the axes' labels, since Matplotlib's font lacks the letters of many users' names."""

    png: bytes
    across: str
    up: str


@dataclass(frozen=True, eq=False)
class Plane:
    """Cells over two `joints`, between the `edges` of each. It is `exact` if it is the collision grid."""

    joints: tuple[int, int]
    edges: tuple[Array, Array]
    free: Mask
    exact: bool


def plane_of(workspace: Workspace, plan: Plan) -> Plane | None:
    """The grid of a two-joint arm. For a longer arm, a slice that follows the move. None for one joint."""
    limits, q = workspace.arm.limits, _poses(plan)
    if q.shape[1] == 1:
        return None
    if q.shape[1] == 2 and np.isfinite(limits.upper - limits.lower).all():
        grid = workspace.grid()
        first, second = (grid.corner[i] + grid.cell[i] * np.arange(grid.free.shape[i] + 1) for i in (0, 1))
        return Plane((0, 1), (first, second), grid.free, exact=True)
    weight = np.maximum(workspace.space.longest_levers, 1e-3)
    one, other = sorted(np.argsort(-np.ptp(q, axis=0) * weight, kind="stable")[:2].tolist())
    chosen, beyond = [one, other], 0.3 / np.maximum(weight, 0.3)
    lower, upper = np.maximum(q.min(0) - beyond, limits.lower), np.minimum(q.max(0) + beyond, limits.upper)
    first, second = np.linspace(lower[chosen], upper[chosen], _SLICE_CELLS + 1).T
    centres = _lattice((first[:-1] + first[1:]) / 2, (second[:-1] + second[1:]) / 2)
    poses = q[KDTree(q[:, chosen] * weight[chosen]).query(centres * weight[chosen])[1]]
    poses[:, chosen] = centres
    free = workspace.space.is_free(poses).reshape(_SLICE_CELLS, _SLICE_CELLS)
    return Plane((one, other), (first, second), free, exact=False)


def joint_space(workspace: Workspace, plan: Plan, plane: Plane) -> Picture:
    """The joint nearer the root runs upwards, as a lift does."""
    joints = [workspace.arm.description.independent[index] for index in plane.joints]
    scale = np.array([np.degrees(1.0) if joint.unit == "rad" else 1.0 for joint in joints])
    up, across = (f"{joint.name} ({'degrees' if joint.unit == 'rad' else 'm'})" for joint in joints)
    axes = _axes()
    colours = ListedColormap([_BLOCKED, _FREE])
    axes.pcolormesh(
        plane.edges[1] * scale[1], plane.edges[0] * scale[0], plane.free, cmap=colours, vmin=0, vmax=1
    )
    route, move = ((q[:, plane.joints] * scale)[:, ::-1] for q in (plan.path, _poses(plan)))
    if plane.exact:  # in a slice along the move, the route would seem to cross what is blocked
        axes.plot(*route.T, "--", color=_ROUTE, linewidth=1.2, label="shortened route")
    _draw_move(axes, move)
    legend = [Patch(color=_FREE, label="free"), Patch(color=_BLOCKED, label="blocked")]
    return Picture(_png(axes, legend), across, up)


def room(workspace: Workspace, plan: Plan, plane: Plane | None, shown: tuple[int, int]) -> Picture:
    """The bodies at even times and the tool's path, along the two world axes `shown`."""
    model, scene, columns = workspace.arm.model, workspace.collisions.scene, list(shown)
    axes = _axes()
    legend = [Patch(color=_FIXED, label="fixed")]
    if plane and plane.exact and min(plane.free.shape) > 1:
        corners = model.link_pose(_lattice(*plane.edges))[:, columns, 3].T.reshape(2, len(plane.edges[0]), -1)
        # Two poses may put the tool at one point, so blocked cells go on top and let free ones show through.
        for cells, colour, alpha in ((plane.free, _FREE, 1.0), (~plane.free, _BLOCKED, 0.7)):
            values = np.ma.masked_array(np.ones(cells.shape), mask=~cells)
            axes.pcolormesh(*corners, values, cmap=ListedColormap([colour]), alpha=alpha, shading="flat")
        legend += [Patch(color=_FREE, label="free"), Patch(color=_BLOCKED, label="blocked")]
    ghosts = plan.move.states(np.linspace(0.0, plan.move.duration, _GHOSTS))[0]
    for name, solid in workspace.collisions.links.solids.items():
        frames = model.link_pose(ghosts, name)
        fixed = np.allclose(frames, frames[0])
        for points in map(_surface, solid.pieces):
            for frame in frames[:1] if fixed else frames:
                _draw_solid(axes, (points @ frame[:3, :3].T + frame[:3, 3])[:, columns], fixed=fixed)
    for obstacle in scene.obstacles.values():
        _draw_solid(axes, _surface(Piece.of(obstacle.shape))[:, columns], fixed=True)
    if scene.floor is not None and shown[1] == 2:
        axes.axhline(scene.floor, color=_FIXED, linewidth=2)
    _draw_move(axes, model.link_pose(_poses(plan))[:, columns, 3])
    axes.use_sticky_edges = False
    axes.set_aspect("equal", adjustable="datalim")
    return Picture(_png(axes, legend), *(f"{'xyz'[axis]} (m)" for axis in shown))


def _poses(plan: Plan) -> Array:
    return plan.move.states(np.linspace(0.0, plan.move.duration, _POINTS))[0]


def _lattice(first: Array, second: Array) -> Array:
    return np.stack(np.meshgrid(first, second, indexing="ij"), axis=2).reshape(-1, 2)


def _surface(piece: Piece) -> Array:
    """Points (N, 3) in the link's frame whose convex hull is the piece."""
    if piece.hull is not None:
        points = piece.hull.vertices
    elif piece.kind == CYLINDER:
        points = trimesh.creation.cylinder(radius=piece.half[0], height=2 * piece.half[2]).vertices
    else:
        points = np.unique(trimesh.creation.box((2, 2, 2)).vertices * piece.half, axis=0)
    if piece.rounding:
        points = (points[:, None] + trimesh.creation.icosphere(2, piece.rounding).vertices).reshape(-1, 3)
    return np.asarray(points @ piece.pose[:3, :3].T + piece.pose[:3, 3])


def _draw_solid(axes: Axes, points: Array, *, fixed: bool) -> None:
    if len(points) > 2:
        outline = points[ConvexHull(points, qhull_options="QJ").vertices]
        axes.fill(
            *outline.T, facecolor=(_FIXED, 0.85 if fixed else 0.07), edgecolor=(_FIXED, 0.6), linewidth=0.6
        )
    else:
        axes.plot(*points.T, ":", color=_FIXED, linewidth=0.8)


def _draw_move(axes: Axes, points: Array) -> None:
    axes.plot(*points.T, color=_PATH, linewidth=2, label="move", clip_on=False)
    axes.plot(*points[0], "o", color=_PATH, markerfacecolor="white", label="start", clip_on=False)
    axes.plot(*points[-1], "o", color=_PATH, label="goal", clip_on=False)


def _axes() -> Axes:
    axes = Figure(figsize=(6, 5), dpi=150, layout="constrained").add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _png(axes: Axes, patches: list[Patch]) -> bytes:
    figure, data = axes.figure, io.BytesIO()
    assert isinstance(figure, Figure)
    handles = [*axes.get_legend_handles_labels()[0], *patches]
    figure.legend(
        handles=handles, loc="outside upper center", ncols=6, frameon=False, fontsize=8, columnspacing=1
    )
    figure.savefig(data, format="png", metadata={"Software": None})
    return data.getvalue()
