from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp

from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.rollout import rollout
from armbridge_urdf.errors import InputError
from tests.controllers.dynamics.robots import Oracle, random_tree, slider, with_drives


@pytest.mark.parametrize("seed", range(6))
def test_without_friction_it_is_semi_implicit_euler_on_pinocchio(seed):
    description, rng = random_tree(seed), np.random.default_rng(seed)
    model, oracle, dt = Model(description), Oracle(description), 0.002
    q, qd = rng.uniform(-1, 1, (2, model.n))
    torques = rng.uniform(-0.3, 0.3, (100, model.n))
    qs, qds = rollout(model, q, qd, dt, torques)
    for step, tau in enumerate(torques, start=1):
        qd = qd + dt * oracle.accelerations(q, qd, tau)
        q = q + dt * qd
        assert_allclose([qs[step], qds[step]], [q, qd], atol=1e-9)


def test_the_energy_gained_is_the_work_done_less_what_friction_takes():
    description = random_tree(11)
    model, oracle = with_drives(description, coulomb=0.2, viscous=0.1), Oracle(description)
    tau = np.linspace(-1, 1, model.n)
    q, qd = rollout(model, np.zeros(model.n), np.ones(model.n), 1e-5, np.tile(tau, (40_000, 1)))
    work = tau @ (q[-1] - q[0])
    heat = np.sum(0.2 * abs(qd[1:]) + 0.1 * qd[1:] ** 2) * 1e-5
    assert heat > 0.5
    assert oracle.energy(q[-1], qd[-1]) - oracle.energy(q[0], qd[0]) == pytest.approx(work - heat, abs=5e-3)


def test_a_full_drive_converges_on_an_independent_integrator():
    description = random_tree(2, joints=3, mimics=False)
    oracle, n = Oracle(description), len(description.joint_names)
    coupling, scale = np.eye(n) + np.eye(n, k=-1), np.linspace(0.7, 1.3, n)
    model = with_drives(
        description, coupling=coupling, torque_scale=scale, rotor_inertia=0.05, coulomb=0.3, viscous=0.2,
        load_friction=0.05, friction_speed=0.1, joint_coulomb=0.1, joint_viscous=0.05, offset=0.2,
        root_friction=0.1,
    )  # fmt: skip
    goal = np.linspace(0.5, -0.5, n)

    def rates(_, state):
        q, qd = state[:n], state[n:]
        reported = np.clip(0.1 + 40 * (goal - q) + 2 * (0.3 - qd), -12, 12)
        delivered = coupling.T @ (scale * (np.linalg.solve(coupling.T, reported) - 0.2))
        v, qdd = coupling @ qd, np.zeros(n)
        matrix, bias = oracle.mass_matrix(q), oracle.torques(q, qd, qdd)
        for _ in range(8):
            load = np.linalg.solve(coupling.T, matrix @ qdd + bias)
            friction = coupling.T @ (
                (0.3 + 0.05 * abs(load) + 0.1 * abs(v) ** 0.5) * np.tanh(v / 0.1) + 0.2 * v
            )
            friction += 0.1 * np.tanh(qd / 0.1) + 0.05 * qd
            qdd = np.linalg.solve(matrix + 0.05 * coupling.T @ coupling, delivered - friction - bias)
        return np.concatenate([qd, qdd])

    expected = solve_ivp(rates, (0, 0.4), np.zeros(2 * n), rtol=1e-7, atol=1e-9).y[:n, -1]
    rest, torque = np.zeros(n), np.full((40_000, n), 0.1)
    q, _ = rollout(model, rest, rest, 1e-5, torque, position=goal, velocity=0.3, kp=40, kd=2, limit=12)
    assert_allclose(q[-1], expected, atol=1e-4)


def test_friction_holds_below_its_size_and_slips_above_it():
    torque = np.array([0.99, -0.99, 1.5]).reshape(3, 1, 1).repeat(1000, axis=1)
    q, qd = rollout(slider(coulomb=1), [0], [0], 0.001, torque)
    assert abs(q[:2]).max() < 1e-9
    assert qd[2, -1, 0] == pytest.approx(0.25)


def test_a_sliding_mass_stops_for_good_without_chatter():
    q, qd = rollout(slider(coulomb=1), [0], [0.2], 0.001, np.zeros((1000, 1)))
    assert q[-1, 0] == pytest.approx(0.04, abs=2e-4)
    assert qd.min() >= 0
    assert qd[402:].max() < 1e-12


@pytest.mark.parametrize("seed", range(4))
def test_sticking_is_solved_against_the_full_mass_matrix(seed):
    description, rng = random_tree(seed, joints=4, mimics=False), np.random.default_rng(seed)
    model, oracle, dt = with_drives(description, coulomb=1.0), Oracle(description), 0.01
    q0 = rng.uniform(-1, 1, (30, model.n))
    qd0 = rng.normal(0, 0.02, q0.shape)
    torque = model.gravity_torques(q0) + rng.normal(0, 1.5, q0.shape)
    _, qd = rollout(model, q0, qd0, dt, torque[:, None])
    for q, v0, tau, ours in zip(q0, qd0, torque, qd[:, 1], strict=True):
        # The true step minimises a convex cost, so the best of all stick-or-slip guesses is it.
        matrix = oracle.mass_matrix(q) / dt
        side = matrix @ v0 + tau - oracle.torques(q, v0, 0 * q)
        guesses = np.zeros((3**model.n, model.n))
        for v, signs in zip(guesses, map(np.array, product((-1, 0, 1), repeat=model.n)), strict=True):
            free = signs != 0
            v[free] = np.linalg.solve(matrix[np.ix_(free, free)], (side - signs)[free])
        costs = np.sum((guesses @ matrix / 2 - side) * guesses + abs(guesses), axis=1)
        assert_allclose(ours, guesses[np.argmin(costs)], atol=1e-7)


def test_stiff_gains_and_heavy_damping_are_stable():
    q, _ = rollout(slider(0.001, viscous=50), [0], [0], 0.01, np.zeros((200, 1)), position=1, kp=1e6, kd=1e3)
    assert q.max() <= 1 + 1e-12
    assert q[-1, 0] == pytest.approx(1)


def test_the_limit_scale_and_offset_set_what_is_delivered():
    model = slider(torque_scale=0.5, offset=1)
    _, qd = rollout(model, [0], [0], 0.001, np.zeros((100, 1)), position=50, kp=1e4, kd=10, limit=5)
    assert qd[-1, 0] == pytest.approx(0.1 * 0.5 * (5 - 1) / 2)


def test_windows_do_not_affect_each_other():
    model, rng = with_drives(random_tree(3), coulomb=0.5), np.random.default_rng(0)
    q0, torque = rng.uniform(-1, 1, (43, model.n)), rng.uniform(-1, 1, (43, 250, model.n))
    q, _ = rollout(model, q0, 0 * q0, 0.001, torque)
    for window in (0, 5, 21, 42):
        assert_array_equal(q[window], rollout(model, q0[window], 0 * q0[0], 0.001, torque[window])[0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dt": 0}, "dt is 0"),
        ({"torque": np.zeros(5)}, "torque has shape"),
        ({"torque": [[0], [np.nan]]}, "torque of x is nan"),
        ({"torque": [[np.inf]], "limit": 1}, "torque of x is inf"),
        ({"qd0": [np.inf]}, "qd0 of x is inf"),
        ({"kp": 1}, "without a position"),
        ({"kd": -1}, "kd holds -1"),
        ({"limit": np.nan}, "limit holds nan"),
        ({"kd": np.ones((4, 1))}, "kd has shape"),
        ({"model": slider(mass=0)}, "singular: x"),
    ],
)
def test_bad_input_is_refused_by_name(changes, message):
    arguments = {"model": slider(), "q0": [0], "qd0": [0], "dt": 0.01, "torque": np.zeros((5, 1))}
    with pytest.raises(InputError, match=message):
        rollout(**arguments | changes)
