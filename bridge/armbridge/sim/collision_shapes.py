"""The solids that stand for an arm's links and obstacles, and what the files leave unknown about them."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.scene_section import FLOOR, SceneSection
from armbridge_controllers.dynamics.bodies import attachments
from armbridge_controllers.planning.shapes import Hull, Piece, Solid
from armbridge_urdf.description import Description, Shape
from armbridge_urdf.errors import InputError
from armbridge_urdf.frames import pose
from armbridge_urdf.meshes import read_mesh

_FRAME_MASS = 0.005  # kg up to which a link with no shape is taken for a mere frame
_FLOOR_THICKNESS = 20.0  # m


class LinkShapes:
    """`description` has as collision shapes those that are checked, and `solids` has them by link.

    `unchecked` names the links that lack some or all of theirs. One that lacks all is in `skeletal`: its
    solid is only the lines from its own frame to the next joints and to the tool. `warnings` say so.
    """

    def __init__(self, arm: Arm) -> None:
        links, pieces, drawn, missing, bare = {}, {}, [], [], []
        notes: dict[str, None] = {}
        for name, link in arm.description.links.items():
            shapes, found = link.collisions or link.visuals, {}
            for shape in shapes:
                try:
                    found[shape] = _pieces(shape)
                except InputError as error:
                    notes[f"{error} and was left out"] = None
            usable = tuple(shape for shape, own in found.items() if own)
            links[name], pieces[name] = (
                replace(link, collisions=usable),
                [p for s in usable for p in found[s]],
            )
            if any(shape.kind == "mesh" and shape not in usable for shape in shapes):
                missing.append(name)
            elif usable and not link.collisions:
                drawn.append(name)
            elif (
                not usable
                and name in arm.source.links
                and (shapes or arm.source.links[name].inertial.mass > _FRAME_MASS)
            ):
                bare.append(name)
        self.warnings: list[str] = []
        if missing:
            self.warnings.append(
                f"collisions of {', '.join(missing)} are NOT checked, or only in part: meshes are missing. "
                "`armbridge check` lists the places tried"
            )
        if bare:
            self.warnings.append(f"collisions of {', '.join(bare)} are NOT checked: the URDF gives no shape")
        elif not missing and not any(pieces.values()):
            bare = list(arm.source.links)
            self.warnings.append("collisions are NOT checked: the URDF has no shapes")
        if drawn:
            self.warnings.append(
                f"{', '.join(drawn)}: no <collision> in the URDF, so the <visual> shape is used"
            )
        self.warnings += notes
        self.description: Description = replace(arm.description, links=links)
        self.unchecked = missing + bare
        self.skeletal = {name for name in self.unchecked if not pieces[name]}
        pieces |= {name: _skeleton(arm, name) for name in self.skeletal}
        self.solids = {name: Solid(own) for name, own in pieces.items() if own}


def obstacle_shapes(scene: SceneSection, reach: float) -> dict[str, Shape]:
    """With the floor, as a box that is wider than an arm of this reach."""
    shapes = {name: obstacle.shape for name, obstacle in scene.obstacles.items()}
    if scene.floor is not None:
        centre = (0, 0, scene.floor - _FLOOR_THICKNESS / 2)
        shapes[FLOOR] = Shape("box", (2 * reach + 2, 2 * reach + 2, _FLOOR_THICKNESS), pose(centre))
    return shapes


def _pieces(shape: Shape) -> list[Piece]:
    if shape.kind != "mesh":
        return [Piece.of(shape)] if min(shape.size) > 0 else []
    try:
        status = shape.path.stat() if shape.path else None
    except OSError:
        status = None
    if not (shape.path and status):
        return []
    return [
        Piece.of(shape, hull) for hull in _hulls(shape.path, shape.size, status.st_mtime_ns, status.st_size)
    ]


@lru_cache(maxsize=256)
def _hulls(path: Path, scale: tuple[float, ...], *version: int) -> list[Hull]:
    """One for each object in the file. Its `version` keeps the cache from giving those of an older one."""
    return [Hull.of(vertices * scale) for vertices, _ in read_mesh(path)]


def _skeleton(arm: Arm, link: str) -> list[Piece]:
    ends = [joint.origin[:3, 3] for joint in arm.description.joints if joint.parent == link]
    attached = attachments(arm.description)
    own, tool = attached[link], attached[arm.model.tool]
    if own.body == tool.body:
        ends.append((tool.pose - own.pose)[:3, 3] @ own.pose[:3, :3])
    return [Piece.line(end) for end in ends or [np.zeros(3)]]
