"""Distances, and the choice of pairs to watch."""

from contextlib import closing

import numpy as np
import pytest
import trimesh
from scipy.optimize import brentq

from armbridge.config.load import load_arm
from armbridge.sim.collision_model import CollisionModel
from armbridge.sim.collisions import Collider
from armbridge_controllers.planning.trajectory import Trajectory
from armbridge_urdf.errors import InputError
from tests.controllers.planning import judges
from tests.controllers.planning.arms import BOX_ON_TABLE, planar_arm, post


def random_poses(arm, count):
    return np.random.default_rng(5).uniform(arm.limits.lower, arm.limits.upper, (count, arm.model.n))


def test_distances_follow_the_mimic_joint_and_are_exact(elevator):
    q = random_poses(elevator.arm, 500)
    measured = elevator.space.distances(q, 1)[:, elevator.space.pairs.index(("tower", "intake"))]
    assert np.allclose(np.maximum(measured, 0), judges.tower_gap(q), rtol=0, atol=1e-8)


def test_distances_agree_with_another_library():
    arm = load_arm("bench4").changed(scene=BOX_ON_TABLE)
    model = CollisionModel(arm)
    q = random_poses(arm, 100)
    ours, theirs = model.space.distances(q, 0.2), judges.Oracle(arm).gaps(q, model.space.pairs)
    assert np.allclose(np.maximum(ours, 0), np.clip(theirs, 0, 0.2), rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", ["elevator", "bench4"])
def test_gradients_match_differences_and_stay_within_the_levers(name):
    arm = load_arm(name).changed(scene=BOX_ON_TABLE)
    model = CollisionModel(arm)
    q = random_poses(arm, 40)
    rows, pairs = np.nonzero(model.space.distances(q, 0.1) > 0.005)
    gradients = model.space.gradients(q[rows], pairs)
    differences = [
        (model.space.distances(q + step, 5) - model.space.distances(q - step, 5))[rows, pairs] / 2e-4
        for step in 1e-4 * np.eye(arm.model.n)
    ]
    assert np.quantile(np.abs(gradients - np.transpose(differences)), 0.98) < 2e-3
    assert (np.abs(gradients) <= model.space.levers[pairs] + 1e-6).all()


def test_a_thin_wall_between_two_samples_is_found(tmp_path):
    blade = '<origin xyz="0.3 0 0"/><geometry><sphere radius="0.0005"/></geometry>'
    wall = {"clearance": 0.0, "obstacles": {"foil": {"box": [0.2, 0.0002, 1], "xyz": [0.3, 0.0123, 0]}}}
    model = CollisionModel(planar_arm(tmp_path, ["revolute"], shape=blade, scene=wall))
    assert not model.space.line_is_clear(np.array([-2.0]), np.array([2.5]))
    assert model.space.line_is_clear(np.array([-2.0]), np.array([0.03]))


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
    assert CollisionModel(arm).space.distances(np.zeros((1, 1)), 1)[0, 0] == pytest.approx(gap, abs=1e-8)
    with closing(Collider(arm)) as collider:
        (contact,) = collider.contacts(np.zeros(1), 0.5)
    assert contact.bodies == ("link1", "thing") and contact.distance == pytest.approx(gap, abs=1e-5)


def test_a_scaled_mesh_has_its_true_size(tmp_path):
    trimesh.creation.box((600, 40, 40)).export(tmp_path / "bar.stl", file_type="stl_ascii")
    mesh = '<geometry><mesh filename="bar.stl" scale="0.001 0.001 0.001"/></geometry>'
    model = CollisionModel(planar_arm(tmp_path, ["revolute"], shape=mesh, scene=post(0.4)))
    assert model.space.distances(np.zeros((1, 1)), 1)[0, 0] == pytest.approx(0.07, abs=1e-4)


@pytest.mark.parametrize("content", [None, "version https://git-lfs.github.com/spec/v1\n"])
def test_a_link_whose_mesh_is_missing_or_unreadable_is_named(tmp_path, content):
    if content:
        (tmp_path / "bar.stl").write_text(content)
    arm = planar_arm(tmp_path, ["revolute"], shape='<geometry><mesh filename="bar.stl"/></geometry>')
    model = CollisionModel(arm)
    assert model.links.unchecked == ["link1"]
    assert any("link1" in each and "NOT checked" in each for each in model.warnings)


def test_a_link_with_only_a_visual_shape_is_checked_by_that(tmp_path):
    model = CollisionModel(planar_arm(tmp_path, ["revolute"], tag="visual", scene=post(0.3)))
    assert not model.space.is_free(np.zeros((1, 1)))[0] and "<visual>" in model.warnings[0]


def test_pairs_that_cannot_be_kept_apart_are_left_out_with_the_reason(tmp_path):
    ball = '<geometry><sphere radius="0.4"/></geometry>'
    scene = {"floor": -0.305, "ignore": [["floor", "link3"]]}
    model = CollisionModel(planar_arm(tmp_path, ["revolute"] * 3, shape=ball, scene=scene))
    assert model.space.pairs == (("link2", "floor"),)
    assert model.ignored == {
        ("link1", "link2"): "neighbours",
        ("link2", "link3"): "neighbours",
        ("link1", "link3"): "nested in each other",
        ("link1", "floor"): "always at the same distance",
        ("link3", "floor"): "told to ignore",
    }


def test_links_that_are_close_by_design_are_still_kept_apart(tmp_path):
    disc = '<geometry><cylinder radius="0.4" length="0.194"/></geometry>'
    model = CollisionModel(planar_arm(tmp_path, ["revolute"] * 3, shape=disc))
    assert model.space.pairs == (("link1", "link3"),)
    assert model.space.clearances == pytest.approx([0.003], abs=1e-4) and "3 mm" in model.warnings[0]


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
        CollisionModel(elevator.arm.changed(scene=scene))


@pytest.mark.parametrize("name", ["elevator", "bench4"])
def test_the_simulators_contacts_agree_with_the_planners_distances_and_gradients(name):
    arm = load_arm(name).changed(scene=BOX_ON_TABLE)
    space, errors = CollisionModel(arm).space, []
    with closing(Collider(arm)) as collider:
        for q in random_poses(arm, 60):
            distances = space.distances(q[None], 1)[0]
            contacts = {space.pairs.index(each.bodies): each for each in collider.contacts(q, 0.08)}
            assert set(contacts) >= set(np.flatnonzero(distances < 0.079))
            for pair in filter(lambda pair: distances[pair] > 0.002, contacts):
                assert contacts[pair].distance == pytest.approx(distances[pair], abs=3e-4)
                errors.append(
                    np.abs(contacts[pair].gradient - space.gradients(q[None], np.array([pair]))).max()
                )
    assert len(errors) > 10 and np.quantile(errors, 0.9) < 0.01


def test_a_line_is_called_clear_exactly_when_it_is(elevator):
    rng, verdicts = np.random.default_rng(8), []
    for _ in range(300):
        ends = judges.free_pose(rng), judges.free_pose(rng, just=True)
        gap = judges.tower_gap(np.linspace(*ends, 3000)).min()
        if not judges.CLEARANCE - 2e-6 < gap < judges.CLEARANCE:
            verdicts.append(elevator.space.line_is_clear(*ends))
            assert verdicts[-1] == (gap >= judges.CLEARANCE)
    assert 50 < sum(verdicts) < 250


def test_a_curve_that_bulges_into_an_obstacle_between_clear_ends_is_found(tmp_path):
    space = CollisionModel(planar_arm(tmp_path, ["revolute"], scene=post(0.25))).space
    limit = -brentq(lambda q: space.distances(np.array([[q]]), 1)[0, 0] - 0.01, 0.2, 1)
    for order, peak in ((2, 1 / 4), (3, 2 / 27**0.5)):  # t - t² and t - t³ come back to 0 at t = 1
        for beyond in (-1e-4, 1e-4):
            terms = np.zeros((2, 4, 1))
            terms[:, 0], terms[0, [1, order], 0] = -1.0, np.array([1, -1]) * (limit + beyond + 1) / peak
            assert space.move_is_clear(Trajectory(np.arange(2.0), terms)) == (beyond < 0)


def test_the_last_of_many_obstacles_is_checked_too(tmp_path):
    far = {f"far{i}": {"sphere": 0.01, "xyz": [2, 0, i / 100]} for i in range(199)}
    wide = planar_arm(tmp_path, ["revolute"] * 3, scene={"obstacles": far | post(0.8)["obstacles"]})
    space = CollisionModel(wide).space
    assert len(space.pairs) > 600 and space.line_is_clear(np.array([-1.0, 0, 0]), np.array([-0.3, 0, 0]))
    assert not space.line_is_clear(np.array([-1.0, 0, 0]), np.array([1.3, 0, 0]))


def test_each_object_in_a_mesh_is_a_convex_piece_and_a_flat_one_counts(tmp_path):
    (tmp_path / "fork.obj").write_text(
        "o left\nv 0 0.1 0\nv 0.3 0.1 0\nv 0.3 0.1 0.1\nv 0 0.1 0.1\nf 1 2 3\nf 1 3 4\n"
        "o right\nv 0 -0.2 0\nv 0.3 -0.2 0\nv 0.3 -0.2 0.1\nf 5 6 7\n"
    )
    arm = planar_arm(
        tmp_path, ["revolute"], shape='<geometry><mesh filename="fork.obj"/></geometry>', scene=post(0.25)
    )
    gaps = CollisionModel(arm).space.distances(np.array([[0.0]]), 1)
    assert gaps[0, 0] == pytest.approx(0.07, abs=1e-7)


def test_a_mesh_that_is_rewritten_is_read_again(tmp_path):
    for length, gap in ((0.6, 0.07), (0.5, 0.12)):
        trimesh.creation.box((length, 0.04, 0.04)).export(tmp_path / "bar.stl")
        arm = planar_arm(
            tmp_path, ["revolute"], shape='<geometry><mesh filename="bar.stl"/></geometry>', scene=post(0.4)
        )
        assert CollisionModel(arm).space.distances(np.zeros((1, 1)), 1)[0, 0] == pytest.approx(gap, abs=1e-6)
