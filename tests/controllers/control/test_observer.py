import numpy as np
import pinocchio as pin
import pytest

from armbridge import Bridge, Impedance, InputError, load_arm
from armbridge_controllers.control.observer import BANDWIDTH, MomentumObserver, tool_mass
from tests.arms import G, Kept
from tests.controllers.control.test_cartesian import YAM_POSE, calibrated
from tests.controllers.dynamics.robots import Oracle, random_tree, slider, with_drives


def tool_force(model, q, external):
    """The force at the tool that best gives these joint torques, by plain least squares."""
    levers = model.jacobian(q).reshape(-1, 6, model.n)[:, :3].mT.reshape(-1, 3)
    return np.linalg.lstsq(levers, np.ravel(external))[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_step_of_torque_on_a_tumbling_arm_shows_as_a_first_order_lag(seed):
    """Pinocchio gives the efforts of a fast motion, to which rotors, friction and a wrong scale are added."""
    drives = {"rotor_inertia": 0.05, "coulomb": 0.3, "viscous": 0.2, "torque_scale": 0.8, "offset": 0.1}
    model, random = with_drives(random_tree(seed), **drives), np.random.default_rng(seed)
    oracle, observer, dt = Oracle(model.description), MomentumObserver(model), 0.002
    pace, push = random.uniform(2, 5, model.n), random.uniform(-3, 3, model.n)

    def motion(t):
        return (
            0.2 * np.sin(pace * t) + 2 * t,
            0.2 * pace * np.cos(pace * t) + 2,
            -0.2 * pace**2 * np.sin(pace * t),
        )

    for t in np.arange(400) * dt:
        q, qd, qdd = motion(t - dt / 2)
        torque = oracle.torques(q, qd, qdd) + 0.05 * qdd + 0.3 + 0.2 * qd - push * (t > 0.501)
        external = observer.update(t, *motion(t)[:2], torque / 0.8 + 0.1)
        if t > 0.4:
            assert external == pytest.approx(push * (1 - np.exp(-BANDWIDTH * max(t - 0.5, 0))), abs=0.005)


def test_a_joint_that_measures_no_torque_has_no_estimate_and_a_gap_starts_afresh():
    model, rest = load_arm("bench4").model, np.zeros(4)
    observer, effort = MomentumObserver(model), model.gravity_torques(rest + 0.5) - [np.nan, 1, 2, 3]
    assert observer.update(0.0, rest + 0.5, rest, effort) == pytest.approx([np.nan, 1, 2, 3], nan_ok=True)
    assert observer.update(9.0, rest, rest, model.gravity_torques(rest)) == pytest.approx(rest)


def test_a_weight_is_recovered_from_pinocchios_torques():
    model, q, com = load_arm("bench4").model, np.array([0.4, 0.5, 0.7, -0.4]), [0.02, 0.01, 0.05]
    oracle = Oracle(model.description)
    frame = oracle.model.getFrameId("tool", pin.BODY)
    jacobian = pin.computeFrameJacobian(oracle.model, oracle.data, q, frame, pin.LOCAL_WORLD_ALIGNED)
    weight = [0, 0, -0.4 * G]
    wrench = [*weight, *np.cross(oracle.pose(q, "tool")[:3, :3] @ com, weight)]
    assert tool_mass(model, q, jacobian.T @ wrench, com) == pytest.approx(0.4)
    torques = jacobian.T @ wrench * [1, 1, 1, np.nan]
    assert tool_mass(model, [q, q], [torques, torques], com) == pytest.approx(0.4)


def test_a_weight_that_loads_no_joint_is_not_guessed():
    for model in (load_arm("bench4").model, slider()):
        with pytest.raises(InputError, match="loads no joint"):
            tool_mass(model, np.zeros(model.n), np.ones(model.n))


def test_an_emulated_yam_feels_a_push_and_a_weight(tmp_path):
    arm = calibrated("yam", tmp_path)
    with Bridge(arm, "emulated", clock="stepped", start=[*YAM_POSE, *arm.home[6:]]) as bridge:
        kept, law, model = Kept(bridge), Impedance(bridge.model), bridge.model
        bridge.run(law, 1)
        bridge.world.push([6, 0, -8], 1)
        pushed = bridge.run(law, 0.9).t
        bridge.run(law, 0.5)
        bridge.world.set_payload(0.4)
        loaded = bridge.run(law, 0.5).t
        bridge.run(law, motion="sweep", seconds=4)
    ticks, observer = kept.run, MomentumObserver(model)
    t, q = ticks["t"], ticks["q"]
    external = np.array(
        [observer.update(*each) for each in zip(t, q, ticks["qd"], ticks["effort"], strict=True)]
    )
    during = (pushed - 0.3 < t) & (t < pushed)
    force, mass = (
        tool_force(model, q[during], external[during]),
        tool_mass(model, q[t > loaded], external[t > loaded]),
    )
    assert np.linalg.norm(force - [6, 0, -8]) < 1.5
    assert mass == pytest.approx(0.4, rel=0.05)
