"""Inverse dynamics, rollouts and fitting beside Pinocchio and MuJoCo, on a UR5.

    python -m benchmarks.speed_dynamics

Batches use every core on both sides; set NUMBA_NUM_THREADS to give both fewer.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import mujoco.rollout
import numpy as np
import pinocchio as pin
from numpy.testing import assert_allclose

from armbridge import load_model
from armbridge_controllers.dynamics.batches import thread_count
from armbridge_controllers.dynamics.kernels.lanes import WIDTH
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.rollout import rollout
from armbridge_controllers.estimation.fitting.fit import fit
from armbridge_controllers.estimation.recording import Recording
from benchmarks.harness import Row, best_times, report

URDF = Path(__file__).resolve().parents[2] / "shared" / "urdf" / "ur5" / "ur5_robot.urdf"


def rows() -> Iterator[Row]:
    model, peer = load_model(URDF), pin.buildModelFromUrdf(str(URDF))
    yield _one_state(model, peer)
    yield _many_states(model, peer)
    yield _rollouts(model)
    yield _fitting(model, peer)


def _one_state(model: Model, peer: pin.Model, calls: int = 20_000) -> Row:
    data, (q, qd, qdd) = peer.createData(), np.random.default_rng(0).uniform(-2, 2, (3, model.n))
    assert_allclose(model.inverse_dynamics(q, qd, qdd), pin.rnea(peer, data, q, qd, qdd), atol=1e-9)

    def with_ours() -> None:
        for _ in range(calls):
            model.inverse_dynamics(q, qd, qdd)

    def with_theirs() -> None:
        for _ in range(calls):
            pin.rnea(peer, data, q, qd, qdd)

    ours, theirs = (1e6 * each / calls for each in best_times(with_ours, with_theirs, rounds=15))
    required = "at most 1.5 times its time"
    return Row(
        "inverse dynamics, one state", "Pinocchio rnea", ours, theirs, "us", required, ours <= 1.5 * theirs
    )


def _many_states(model: Model, peer: pin.Model, count: int = 100_000) -> Row:
    states, threads = np.random.default_rng(0).uniform(-2, 2, (3, count, model.n)), thread_count()
    pool, columns = pin.ModelPool(peer, threads), [each.T for each in states]
    assert_allclose(model.inverse_dynamics(*states), pin.rneaInParallel(threads, pool, *columns).T, atol=1e-9)
    times = best_times(
        lambda: model.inverse_dynamics(*states),
        lambda: pin.rneaInParallel(threads, pool, *columns),
        rounds=15,
        rest=0.1,  # OpenMP's
    )
    ours, theirs = (1e9 * each / count for each in times)
    factor = 10 if WIDTH == 8 else 6
    work = f"inverse dynamics, {count:,} states, {threads} threads"
    return Row(
        work,
        "Pinocchio rneaInParallel",
        ours,
        theirs,
        "ns a state",
        f"{factor} times faster",
        factor * ours <= theirs,
    )


def _mujoco_model(dt: float) -> mujoco.MjModel:
    robot = ElementTree.parse(URDF).getroot()
    for link in robot.findall("link"):
        for shape in [*link.findall("visual"), *link.findall("collision")]:
            link.remove(shape)
    model = mujoco.MjModel.from_xml_string(ElementTree.tostring(robot, encoding="unicode"))
    model.opt.timestep = dt
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT | mujoco.mjtDisableBit.mjDSBL_CONTACT
    return model


def _rollouts(model: Model, windows: int = 1000, steps: int = 300, dt: float = 0.001) -> Row:
    rng, peer, threads = np.random.default_rng(0), _mujoco_model(dt), thread_count()
    q, qd = rng.uniform(-1, 1, (2, windows, model.n))
    torque = model.gravity_torques(q)[:, None] + rng.uniform(-0.5, 0.5, (windows, steps, model.n))
    starts, data = np.hstack([np.zeros((windows, 1)), q, qd]), [mujoco.MjData(peer) for _ in range(threads)]

    def with_theirs() -> np.ndarray:
        return mujoco.rollout.rollout(
            peer, data, starts, torque, control_spec=mujoco.mjtState.mjSTATE_QFRC_APPLIED
        )[0]

    assert_allclose(
        rollout(model, q, qd, dt, torque)[0][:, 1:], with_theirs()[..., 1 : 1 + model.n], atol=1e-6
    )
    times = best_times(lambda: rollout(model, q, qd, dt, torque), with_theirs, rounds=5)
    ours, theirs = (1e9 * each / (windows * steps) for each in times)
    work = f"{windows:,} predictions of {steps} steps, {threads} threads"
    return Row(work, "MuJoCo rollout", ours, theirs, "ns a step", "5 times faster", 5 * ours <= theirs)


def _fitting(model: Model, peer: pin.Model, seconds: int = 60, rate: int = 1000) -> Row:
    """The peer is handed exact derivatives; our fit filters, weighs, constrains and cross-validates too."""
    rng, t = np.random.default_rng(0), np.arange(seconds * rate) / rate
    omega = 2 * np.pi * rng.uniform(0.1, 0.7, (model.n, 3))
    angles = omega * t[:, None, None] + rng.uniform(0, 7, omega.shape)
    q, qd, qdd = (0.4 * (omega**k * np.sin(angles + k * np.pi / 2)).sum(axis=2) for k in range(3))
    true = 1.1 * model.inverse_dynamics(q, qd, qdd) + 0.5 * np.sign(qd) + 0.3 * qd
    effort, data = true + rng.normal(0, 0.1, true.shape), peer.createData()
    recording = Recording(model.joint_names, t, q.round(4), np.ones(model.n, dtype=bool), effort=effort)

    def with_theirs() -> np.ndarray:
        rigid = [
            pin.computeJointTorqueRegressor(peer, data, *state).copy()
            for state in zip(q, qd, qdd, strict=True)
        ]
        drives = [x[:, :, None] * np.eye(model.n) for x in (qd, np.sign(qd), qdd, np.ones_like(q))]
        matrix = np.concatenate([rigid, *drives], axis=2).reshape(effort.size, -1)
        return (matrix @ np.linalg.lstsq(matrix, effort.ravel())[0]).reshape(effort.shape)

    difference = fit(model, [recording]).model.expected_effort(q, qd, qdd) - with_theirs()
    assert np.sqrt(np.mean(difference**2)) < 0.05
    ours, theirs = best_times(lambda: fit(model, [recording]), with_theirs, rounds=2)
    work = f"fitting {seconds} s of a {rate / 1000:g} kHz log"
    return Row(work, "Pinocchio's regressor and lstsq", ours, theirs, "s", "faster", ours < theirs)


if __name__ == "__main__":
    sys.exit(report(rows()))
