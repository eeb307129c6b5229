import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.regressor import parameters, regressor
from armbridge_urdf.edit import with_point_mass
from armbridge_urdf.errors import InputError
from armbridge_urdf.read import read_description
from tests.controllers.dynamics.robots import Oracle, random_tree, slider, with_drives
from tests.shared_files import SHARED, shared

URDFS = sorted(str(path.relative_to(SHARED)) for path in SHARED.glob("urdf/*/*.urdf")) or ["urdf"]


def states(model, count=7, seed=0):
    return np.random.default_rng(seed).uniform(-3, 3, (3, count, model.n))


def assert_agrees_with_pinocchio(description):
    model, oracle = Model(description), Oracle(description)
    for q, qd, qdd in zip(*states(model), strict=True):
        matrix = oracle.mass_matrix(q)
        pairs = [
            (model.gravity_torques(q), oracle.torques(q, 0 * q, 0 * q)),
            (model.bias_torques(q, qd), oracle.torques(q, qd, 0 * q)),
            (model.inverse_dynamics(q, qd, qdd), oracle.torques(q, qd, qdd)),
            (regressor(model, q, qd, qdd) @ parameters(model), oracle.torques(q, qd, qdd)),
            (model.mass_matrix(q), matrix),
            *((model.link_pose(q, link), oracle.pose(q, link)) for link in description.links),
        ]
        if np.linalg.matrix_rank(matrix) == model.n:
            pairs.append((model.forward_dynamics(q, qd, oracle.torques(q, qd, qdd)), qdd))
        assert max(np.linalg.norm(ours - theirs) for ours, theirs in pairs) < 1e-8


@pytest.mark.parametrize("path", URDFS)
def test_real_robots_agree_with_pinocchio(path):
    assert_agrees_with_pinocchio(read_description(shared(path)))


@pytest.mark.parametrize("seed", range(40))
def test_random_trees_agree_with_pinocchio(seed):
    assert_agrees_with_pinocchio(random_tree(seed, joints=1 + seed % 14))


def test_angles_of_many_turns_lose_no_accuracy():
    description = random_tree(3, joints=1)
    model, oracle = Model(description), Oracle(description)
    assert description.moving[0].kind != "prismatic"
    for angle in [*np.arange(-8, 9) * np.pi / 2, 1e3, -12345.678, 1e6]:
        assert_allclose(model.link_pose([angle]), oracle.pose(np.array([angle]), model.tool), atol=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_jacobians_are_the_derivatives_of_poses(seed):
    model, step = Model(random_tree(seed)), 1e-6
    q = states(model)[0, 0]
    for link in model.description.links:
        nudges = step * np.eye(model.n)
        rates = (model.link_pose(q + nudges, link) - model.link_pose(q - nudges, link)) / (2 * step)
        spins = rates[:, :3, :3] @ model.link_pose(q, link)[:3, :3].T
        expected = np.vstack([rates[:, :3, 3].T, spins[:, [2, 0, 1], [1, 2, 0]].T])
        assert_allclose(model.jacobian(q, link), expected, atol=1e-7)


@pytest.mark.parametrize("count", [0, 1, 3, 4, 9])
def test_a_batch_gives_what_its_states_give_one_by_one(count):
    model = with_drives(random_tree(3), rotor_inertia=0.1, coulomb=0.3, friction_speed=0.5)
    q, qd, qdd = states(model, count)
    for method, arguments in [
        (model.expected_effort, (q, qd, qdd)),
        (model.forward_dynamics, (q, qd, qdd)),
        (model.gravity_torques, (q,)),
        (model.mass_matrix, (q,)),
        (model.jacobian, (q,)),
        (model.link_pose, (q,)),
    ]:
        batch = method(*arguments)
        assert len(batch) == count
        for row, *state in zip(batch, *arguments, strict=True):
            assert_array_equal(row, method(*state))


def test_large_batches_and_threads_change_nothing():
    model = Model(random_tree(4))
    q, qd, qdd = states(model, 50_001)
    with ThreadPoolExecutor(3) as pool:
        parts = pool.map(model.inverse_dynamics, *(np.array_split(x, 7) for x in (q, qd, qdd)))
    assert_array_equal(model.inverse_dynamics(q, qd, qdd), np.concatenate(list(parts)))


def test_any_layout_of_numbers_is_accepted():
    model = Model(random_tree(5))
    q = np.arange(2 * model.n).reshape(model.n, 2)
    expected = model.gravity_torques(q[:, 0].astype(float))
    for given in (
        q[:, 0],
        q[:, 0].tolist(),
        q.astype(float)[:, 0],
        q[:, 0].astype(np.float32),
        q[:, 0].astype(">f8"),
    ):
        assert_array_equal(model.gravity_torques(given), expected)
    assert_array_equal(model.gravity_torques(q.T)[0], expected)


@pytest.mark.parametrize(
    ("q", "message"),
    [
        (np.zeros(2), r"q has shape \(2,\); give \(1,\)"),
        (np.zeros((2, 2, 1)), "q has shape"),
        (0.5, "q has shape"),
        (np.zeros((3, 1)), "differ in length"),
        (np.array([np.nan]), "q of x is nan"),
        ([[0.0], [np.inf]], "q of x is inf at row 1"),
        (["a"], "real numbers"),
        (None, "real numbers"),
        (np.array([1j]), "real numbers"),
        ([[1.0], [1.0, 2.0]], "rows of one length"),
    ],
)
def test_bad_states_are_refused_by_name(q, message):
    other = np.zeros((2, 1)) if message == "differ in length" else np.zeros(1)
    for method in (slider().inverse_dynamics, slider().forward_dynamics):
        with pytest.raises(InputError, match=message):
            method(q, other, other)


def test_a_singular_mass_matrix_names_the_joint_and_rotor_inertia_mends_it():
    with pytest.raises(InputError, match="singular: x moves no inertia"):
        slider(mass=0).forward_dynamics([0], [0], [1])
    assert_allclose(slider(mass=0, rotor_inertia=0.5).forward_dynamics([0], [0], [1]), [2])


def test_expected_effort_follows_the_documented_law_through_a_coupling():
    description = random_tree(2, joints=3, mimics=False)
    rigid, n = Model(description), len(description.joint_names)
    rng = np.random.default_rng(0)
    coupling = np.eye(n) + np.eye(n, k=-1)
    names = (
        "rotor_inertia coulomb viscous load_friction root_friction friction_speed joint_coulomb joint_viscous"
    )
    values = {name: rng.uniform(0.1, 1, n) for name in f"{names} torque_scale offset counterbalance".split()}
    model = with_drives(description, coupling=coupling, **values)
    d, (q, qd, qdd) = model.drives, states(model)[:, 0]

    links = rigid.inverse_dynamics(q, qd, qdd) - d.counterbalance
    v, load = coupling @ qd, np.linalg.solve(coupling.T, links)
    dry = d.coulomb + d.load_friction * abs(load) + d.root_friction * np.sqrt(abs(v))
    at_drives = dry * np.tanh(v / d.friction_speed) + d.viscous * v
    friction = (
        coupling.T @ at_drives + d.joint_coulomb * np.tanh(qd / d.friction_speed) + d.joint_viscous * qd
    )
    armature = coupling.T @ np.diag(d.rotor_inertia) @ coupling
    reported = np.linalg.solve(coupling.T, links + armature @ qdd + friction) / d.torque_scale + d.offset

    assert n > 1
    assert_allclose(model.mass_matrix(q), rigid.mass_matrix(q) + armature)
    assert_allclose(model.inverse_dynamics(q, qd, qdd), links + armature @ qdd)
    assert_allclose(model.friction_torques(q, qd, qdd), friction)
    assert_allclose(model.expected_effort(q, qd, qdd), coupling.T @ reported)


def test_sharp_friction_is_the_sign_of_the_speed():
    friction = slider(coulomb=2).friction_torques([0], [[-1e-9], [0], [3]])
    assert_array_equal(friction, [[-2], [0], [2]])


def test_a_links_columns_give_the_torques_of_a_payload():
    description = random_tree(6)
    model, (q, qd, qdd) = Model(description), states(Model(description))
    com = np.array([0.1, -0.2, 0.05])
    for link in description.links:
        loaded = Model(with_point_mass(description, link, 0.7, com))
        extra = loaded.gravity_torques(q) - model.gravity_torques(q)
        assert_allclose(
            regressor(model, q, 0 * qd, 0 * qdd, [link])[..., :4] @ [0.7, *0.7 * com], extra, atol=1e-10
        )


def test_a_used_model_survives_pickling():
    model = Model(random_tree(7), tool="link2")
    q = states(model)[0]
    expected = model.link_pose(q), model.gravity_torques(q)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.link_pose(q), expected[0])
    assert_array_equal(copy.gravity_torques(q), expected[1])


def test_an_unknown_link_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean 'cart'"):
        slider().link_pose([0], "kart")


@pytest.mark.parametrize(
    ("path", "tool"),
    [
        ("franka_panda/panda.urdf", "panda_hand_tcp"),
        ("kinova_gen3_2f85/gen3_2f85.urdf", "gen3_end_effector_link"),
        ("so101/so101_new_calib.urdf", "gripper_frame_link"),
        ("xarm6/xarm6_robot.urdf", "link6"),
    ],
)
def test_the_default_tool_is_the_hand_and_not_a_finger_or_camera(path, tool):
    assert Model(read_description(shared(f"urdf/{path}"))).tool == tool
