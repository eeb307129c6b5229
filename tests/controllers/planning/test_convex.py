"""The distance between two shapes of any kinds, beside that of Pinocchio's collision library."""

from dataclasses import replace
from itertools import combinations_with_replacement

import coal
import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from armbridge.config.load import load_arm
from armbridge_controllers.planning.linkage import Linkage
from armbridge_controllers.planning.shapes import Hull, Piece, Solid
from armbridge_controllers.planning.space import FreeSpace
from armbridge_urdf.description import Shape

KINDS = "box", "sphere", "cylinder", "capsule", "mesh"


def random_shape(rng, kind, square):
    """Ours, theirs and the pose. `square` ones share faces, edges and axes, where such methods fail."""
    pose, size = np.eye(4), rng.uniform(0.01, 0.2, 3)
    pose[:3, :3], pose[:3, 3] = Rotation.random(rng=rng).as_matrix(), rng.uniform(-0.15, 0.15, 3)
    if square:
        pose[:3, :3] = Rotation.from_euler("xyz", rng.integers(0, 4, 3) * np.pi / 2).as_matrix()
        pose[:3, 3], size = pose[:3, 3].round(1), size.round(1).clip(0.1)
    if kind != "mesh":
        size = {"box": tuple(size), "sphere": (size[0] / 2,)}.get(kind, (size[0] / 2, size[1]))
        return Piece.of(Shape(kind, size, pose)), getattr(coal, kind.title())(*size), pose
    points = rng.normal(size=(rng.choice([4, 12, 200]), 3))
    points *= size / 2 / np.linalg.norm(points, axis=1, keepdims=True)
    vertices, faces = coal.StdVec_Vec3s(), coal.StdVec_Triangle()
    vertices.extend(list(points))
    faces.extend([coal.Triangle(*face) for face in ConvexHull(points).simplices.tolist()])
    return Piece.of(Shape(kind, (1, 1, 1), pose), Hull.of(points)), coal.Convex(vertices, faces), pose


@pytest.mark.parametrize("kinds", list(combinations_with_replacement(KINDS, 2)), ids="-".join)
def test_gaps_and_shallow_overlaps_are_exact(kinds):
    arm, rng, request = load_arm("bench4"), np.random.default_rng(0), coal.DistanceRequest()
    request.gjk_tolerance, rest, results = 1e-9, np.zeros((1, 4)), []
    frame = arm.model.link_pose(rest[0], "turret")
    for count in range(80):
        (one, *theirs), (other, *their_other) = (random_shape(rng, kind, count % 2) for kind in kinds)
        solids = {"turret": Solid([one]), "thing": Solid([replace(other, pose=frame @ other.pose)])}
        linkage = Linkage(
            arm.description, arm.limits, {"turret": (np.zeros(3), 1.0), "thing": (np.zeros(3), 0.0)}
        )
        ours = FreeSpace.of(arm.model, solids, linkage, np.array([[0, 1]]), 0.0).distances(rest, np.inf)[0, 0]
        placed = [
            each
            for shape, pose in (theirs, their_other)
            for each in (shape, coal.Transform3s(pose[:3, :3], pose[:3, 3]))
        ]
        results.append((ours, coal.distance(*placed, request, coal.DistanceResult())))
    ours, theirs = np.transpose(results)
    assert np.allclose(np.maximum(ours, 0), np.maximum(theirs, 0), rtol=0, atol=1e-6)
    shallow = (theirs < 0) & (theirs > -0.01)
    assert np.allclose(ours[shallow], theirs[shallow], rtol=0, atol=2e-4)
    assert (theirs > 0).sum() > 10 and (ours[theirs < -1e-3] < 0).all() and (theirs < -1e-3).any()
