"""Distances, and the choice of pairs to watch."""

from contextlib import closing

import numpy as np
import pytest
import trimesh

from armbridge.config.load import load_arm
from armbridge.sim.collisions import Collider
from armbridge_controllers.planning.space import FreeSpace
from armbridge_urdf.errors import InputError
from tests.controllers.planning import judges
from tests.controllers.planning.arms import BOX_ON_TABLE, planar_arm, post


def random_poses(arm, count):
    return np.random.default_rng(5).uniform(arm.limits.lower, arm.limits.upper, (count, arm.model.n))


def test_distances_follow_the_mimic_joint_and_are_exact(elevator):
    q = random_poses(elevator.arm, 500)
    measured = elevator.collider.distances(q, 1)[:, elevator.collider.pairs.index(("tower", "intake"))]
    assert np.allclose(np.maximum(measured, 0), judges.tower_gap(q), rtol=0, atol=1e-8)


def test_distances_agree_with_another_library():
    arm = load_arm("bench4").changed(scene=BOX_ON_TABLE)
    with closing(Collider(arm)) as collider:
        q = random_poses(arm, 100)
        ours, theirs = collider.distances(q, 0.2), judges.Oracle(arm).gaps(q, collider.pairs)
    assert np.allclose(np.maximum(ours, 0), np.clip(theirs, 0, 0.2), rtol=0, atol=2e-4)


@pytest.mark.parametrize("name", ["elevator", "bench4"])
def test_gradients_match_differences_and_stay_within_the_levers(name):
    arm = load_arm(name).changed(scene=BOX_ON_TABLE)
    with closing(Collider(arm)) as collider:
        q = random_poses(arm, 40)
        rows, pairs = np.nonzero(collider.distances(q, 0.1) > 0.005)
        gradients = collider.gradients(q[rows], pairs)
        differences = [
            (collider.distances(q + step, 5) - collider.distances(q - step, 5))[rows, pairs] / 2e-4
            for step in 1e-4 * np.eye(arm.model.n)
        ]
    assert np.quantile(np.abs(gradients - np.transpose(differences)), 0.98) < 2e-3
    assert (np.abs(gradients) <= collider.levers[pairs] + 1e-6).all()


def test_a_thin_wall_between_two_samples_is_found(tmp_path):
    blade = '<origin xyz="0.3 0 0"/><geometry><sphere radius="0.0005"/></geometry>'
    wall = {"clearance": 0.0, "obstacles": {"foil": {"box": [0.2, 0.0002, 1], "xyz": [0.3, 0.0123, 0]}}}
    with closing(Collider(planar_arm(tmp_path, ["revolute"], shape=blade, scene=wall))) as collider:
        assert not FreeSpace(collider).line_is_clear(np.array([-2.0]), np.array([2.5]))
        assert FreeSpace(collider).line_is_clear(np.array([-2.0]), np.array([0.03]))


@pytest.mark.parametrize(
    ("solid", "gap"),
    [
        ({"sphere": 0.1}, 0.2),
        ({"cylinder": [0.05, 0.4]}, 0.25),
        ({"cylinder": [0.05, 0.4], "rpy": [0, np.pi / 2, 0]}, 0.1),
        ({"box": [0.2, 0.2, 0.2], "rpy": [0, 0, np.pi / 4]}, 0.3 - 0.1 * np.sqrt(2)),
    ],
)
def test_each_kind_of_obstacle_stands_where_the_file_says(tmp_path, solid, gap):
    scene = {"obstacles": {"thing": solid | {"xyz": [1.6, 0, 0.1]}}}
    arm = planar_arm(tmp_path, ["revolute"], scene=scene, mounting={"xyz": [1, 0, 0]})
    with closing(Collider(arm)) as collider:
        (contact,) = collider.contacts(np.zeros(1), 0.5)
    assert contact.bodies == ("link1", "thing") and contact.distance == pytest.approx(gap, abs=1e-5)


def test_a_scaled_mesh_has_its_true_size(tmp_path):
    trimesh.creation.box((600, 40, 40)).export(tmp_path / "bar.stl", file_type="stl_ascii")
    mesh = '<geometry><mesh filename="bar.stl" scale="0.001 0.001 0.001"/></geometry>'
    with closing(Collider(planar_arm(tmp_path, ["revolute"], shape=mesh, scene=post(0.4)))) as collider:
        assert collider.distances(np.zeros((1, 1)), 1)[0, 0] == pytest.approx(0.07, abs=1e-4)


@pytest.mark.parametrize("content", [None, "version https://git-lfs.github.com/spec/v1\n"])
def test_a_link_whose_mesh_is_missing_or_unreadable_is_named(tmp_path, content):
    if content:
        (tmp_path / "bar.stl").write_text(content)
    arm = planar_arm(tmp_path, ["revolute"], shape='<geometry><mesh filename="bar.stl"/></geometry>')
    with closing(Collider(arm)) as collider:
        assert collider.unchecked == ["link1"]
        assert any("link1" in each and "NOT checked" in each for each in collider.warnings)


def test_a_link_with_only_a_visual_shape_is_checked_by_that(tmp_path):
    with closing(Collider(planar_arm(tmp_path, ["revolute"], tag="visual", scene=post(0.3)))) as collider:
        assert collider.contacts(np.zeros(1), 0.0) and "<visual>" in collider.warnings[0]


def test_pairs_that_cannot_be_kept_apart_are_left_out_with_the_reason(tmp_path):
    ball = '<geometry><sphere radius="0.4"/></geometry>'
    scene = {"floor": -0.305, "ignore": [["floor", "link3"]]}
    with closing(Collider(planar_arm(tmp_path, ["revolute"] * 3, shape=ball, scene=scene))) as collider:
        assert collider.pairs == (("link2", "floor"),)
        assert collider.ignored == {
            ("link1", "link2"): "neighbours",
            ("link2", "link3"): "neighbours",
            ("link1", "link3"): "nested in each other",
            ("link1", "floor"): "always at the same distance",
            ("link3", "floor"): "told to ignore",
        }


def test_links_that_are_close_by_design_are_still_kept_apart(tmp_path):
    disc = '<geometry><cylinder radius="0.4" length="0.194"/></geometry>'
    with closing(Collider(planar_arm(tmp_path, ["revolute"] * 3, shape=disc))) as collider:
        assert collider.pairs == (("link1", "link3"),)
        assert collider.clearances == pytest.approx([0.003], abs=1e-4) and "3 mm" in collider.warnings[0]


@pytest.mark.parametrize(
    ("scene", "words"),
    [
        ({"ignore": [["towr", "arm"]]}, "did you mean 'tower'"),
        ({"obstacles": {"tower": {"sphere": 1}}}, "name of a link"),
        ({"obstacles": {"a": {"sphere": 1, "box": [1, 1, 1]}}}, "exactly one"),
        ({"obstacles": {"a": {"box": [1, 0, 1]}}}, "scene.obstacles.a.box"),
        ({"clearance": 10}, "scene.clearance"),
    ],
)
def test_a_wrong_scene_is_explained(elevator, scene, words):
    with pytest.raises(InputError, match=words):
        Collider(elevator.arm.changed(scene=scene))
