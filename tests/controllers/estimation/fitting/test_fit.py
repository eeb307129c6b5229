from dataclasses import replace

import numpy as np
import pinocchio as pin
import pytest
from numpy.testing import assert_allclose

from armbridge_controllers.dynamics.bodies import body_inertias
from armbridge_controllers.dynamics.regressor import parameters
from armbridge_controllers.estimation.diagnosis.diagnose import diagnose_efforts
from armbridge_controllers.estimation.fitting.fit import fit
from armbridge_controllers.estimation.fitting.prior import FITTED_TERMS
from armbridge_urdf.errors import InputError
from tests.controllers.estimation.fitting.runs import RealArm

UR5 = "ur5/ur5_robot.urdf"


def masses(model):
    return parameters(model)[::10]


def diagnosed_fit(model, recording):
    return fit(model, [recording], findings=diagnose_efforts(model, [recording]).findings)


def warned(found, words):
    return any(words in warning for warning in found.warnings)


@pytest.mark.parametrize(("name", "joint"), [("bench4", "elbow"), (UR5, "elbow_joint")])
def test_a_heavier_forearm_is_fitted_and_the_other_links_stay_near_the_file(name, joint):
    real = RealArm(name).reweigh(joint, 1.15, (0.01, 0, 0))
    found = fit(real.arm.model, [real.record()])
    assert real.error(found.model) < real.error(real.arm.model) / 10
    assert found.after.pooled < found.before.pooled / 5
    assert masses(found.model)[0] == pytest.approx(masses(real.arm.model)[0], rel=0.02)
    assert_allclose(masses(found.model), masses(real.arm.model), rtol=0.2)
    assert not found.warnings


def test_a_right_model_is_left_alone():
    real = RealArm(UR5)
    found = fit(real.arm.model, [real.record()])
    assert_allclose(parameters(found.model), parameters(real.arm.model))
    assert real.error(found.model) < 0.002 * real.size.max()


def test_only_what_differs_is_changed():
    real = RealArm("bench4")
    recording, qd = real.record(seconds=6), real.motion(1, 6, 200)[2]
    found = fit(real.arm.model, [replace(recording, effort=recording.effort + [0, 0, 0.1, 0] * np.sign(qd))])
    before, after = real.arm.model.drives, found.model.drives
    changed = {
        (key, j) for key in FITTED_TERMS for j in np.flatnonzero(getattr(after, key) != getattr(before, key))
    }
    assert changed == {("coulomb", 2)} and after.coulomb[2] == pytest.approx(0.1, rel=0.03)
    assert (parameters(found.model) == parameters(real.arm.model)).all()


@pytest.mark.parametrize("only", [(), ("payload",), ("friction",)])
def test_noise_alone_changes_nothing(only):
    real = RealArm("bench4", noise=0.03)
    found = fit(real.arm.model, [real.record(seconds=5)], only=only)
    assert (found.model.table == real.arm.model.table).all()


def test_friction_that_is_already_described_is_left_as_it_is():
    real = RealArm("bench4", noise=0.002)
    real.arm = real.arm.changed(
        joints={name: {"coulomb": 0.1, "friction_speed": 0.004} for name in real.names}
    )
    assert (fit(real.arm.model, [real.record(seconds=5)]).model.table == real.arm.model.table).all()


def test_an_offset_that_may_be_a_torque_scale_is_warned_of():
    real = RealArm("bench4", scales={"shoulder": 0.8})
    t, q, qd, qdd = real.motion(1, 5, 200, reach=0.05)
    q[:, 1] += 1.5
    recording = replace(real.record(seconds=5), t=t, q=q, effort=real.effort(q, qd, qdd))
    found = fit(real.arm.model, [recording], only=["friction"])
    assert warned(found, "offset of shoulder") and warned(found, "torque scale of 0.80")


def test_a_payload_and_friction_are_named_as_such_within_their_uncertainties():
    real = RealArm("bench4", friction=0.1).carry(0.15)
    found = fit(real.arm.model, [real.record()])
    assert "links" not in found.parts
    assert masses(found.model)[-1] - masses(real.arm.model)[-1] == pytest.approx(0.15, abs=0.003)
    for key, truth in (("coulomb", 0.1 * real.size), ("viscous", 0.05 * real.size)):
        assert_allclose(getattr(found.model.drives, key), truth, rtol=0.06)
        assert (abs(getattr(found.model.drives, key) - truth) < 4 * found.deviations.drives[key]).all()


def test_smooth_load_dependent_and_concave_friction_are_found():
    real = RealArm("bench4", noise=0.003)
    recording, (_, q, qd, qdd) = real.record(), real.motion(1, 12, 200)
    dry = (
        0.1 * real.size
        + 0.1 * abs(real.rigid(q, qd, qdd) - real.rotors * qdd)
        + 0.2 * real.size * np.sqrt(abs(qd))
    )
    friction = dry * np.tanh(qd / 0.1)
    found = fit(real.arm.model, [replace(recording, effort=recording.effort + friction)])
    error = found.model.friction_torques(q, qd, qdd) - friction
    assert (np.sqrt(np.mean(error**2, axis=0)) < 0.015 * real.size).all()
    assert_allclose(found.model.drives.load_friction, 0.1, atol=0.02)


def test_a_urdf_with_no_masses_gets_physical_ones():
    real = RealArm("mycobot_280/mycobot_280_m5.urdf", friction=0.1)
    for index in range(1, 7):
        real.oracle.model.inertias[index] = pin.Inertia(0.2, np.array([0.02, 0.01, 0.03]), 2e-4 * np.eye(3))
    real.measure()
    found = fit(real.arm.model, [real.record()])
    assert real.error(found.model) < real.error(real.arm.model) / 30
    assert np.linalg.eigvalsh(body_inertias(found.model.description)).min() > 0


def test_data_with_no_noise_at_all_is_fitted():
    real = RealArm("scara/scara.urdf", friction=0.1, noise=0, encoder_step=0).carry(1.0, (0, 0.05, 0))
    assert real.error(fit(real.arm.model, [real.record()]).model) < real.error(real.arm.model) / 100


def test_efforts_that_no_arm_could_need_still_give_a_safe_model_and_a_warning():
    real = RealArm("bench4", friction=0.2)
    recording = real.record()
    found = diagnosed_fit(real.arm.model, replace(recording, effort=-recording.effort[::-1]))
    drives = found.model.drives
    assert np.linalg.eigvalsh(body_inertias(found.model.description)).min() > 0
    assert min(drives.coulomb.min(), drives.viscous.min(), drives.rotor_inertia.min()) >= 0
    assert (drives.torque_scale == 1).all()
    assert warned(found, "unexplained")


def test_efforts_in_the_wrong_unit_are_warned_of():
    real = RealArm("bench4", friction=0.1)
    recording = real.record()
    assert warned(fit(real.arm.model, [replace(recording, effort=30 * recording.effort)]), "unsafe to run")


def test_one_weak_motor_is_found_as_a_torque_scale():
    real = RealArm(UR5, friction=0.05, scales={"elbow_joint": 1 / 1.4})
    found = diagnosed_fit(real.arm.model, real.record())
    assert_allclose(found.model.drives.torque_scale, [1, 1, 1 / 1.4, 1, 1, 1], atol=0.01)
    assert_allclose(masses(found.model), masses(real.arm.model), rtol=0.03)


def test_a_scale_that_all_share_is_said_to_be_ambiguous_and_a_known_payload_settles_it():
    real = RealArm("bench4", scales=dict.fromkeys(["base", "shoulder", "elbow", "wrist"], 1 / 1.4))
    bare = real.record()
    found = diagnosed_fit(real.arm.model, bare)
    assert (found.model.drives.torque_scale == 1).all()
    assert warned(found, "torque scale of 0.71")
    assert warned(found, "known payload")

    found = fit(real.arm.model, [bare, real.carry(0.2).record(seed=2)], masses=[0, 0.2])
    assert_allclose(found.model.drives.torque_scale, 1 / 1.4, atol=0.01)
    assert_allclose(masses(found.model), masses(real.arm.model), rtol=0.03)
    assert not found.warnings


def test_pressing_on_a_stop_is_left_out_and_reported():
    real = RealArm("bench4", friction=0.1).reweigh("elbow", 1.15)
    recording = real.record(seconds=14)
    late = recording.t > 0.85 * 14
    q, effort = recording.q.copy(), recording.effort.copy()
    q[late] = q[late][0]
    effort[late] = real.rigid(q[late][:1], *np.zeros((2, 1, 4))) + np.array([0, 0, 4, 0])
    found = fit(real.arm.model, [replace(recording, q=q, effort=effort)])
    assert real.error(found.model) < real.error(real.arm.model) / 10
    assert any("elbow pressed on a stop" in note for note in found.notes[0])


def test_a_log_that_never_moves_is_refused():
    real = RealArm("bench4")
    with pytest.raises(InputError, match="cannot show inertia or friction"):
        fit(real.arm.model, [real.record(reach=0)])


def test_a_small_short_motion_is_warned_of_and_does_no_harm():
    real = RealArm(UR5, friction=0.1)
    found = fit(real.arm.model, [real.record(seconds=3, reach=0.1)])
    assert warned(found, "Poor excitation")
    assert real.error(found.model) < real.error(real.arm.model)
    assert_allclose(masses(found.model), masses(real.arm.model), rtol=0.1)


def test_efforts_logged_late_are_lined_up():
    real = RealArm("bench4", friction=0.1)
    recording = real.record()
    found = fit(real.arm.model, [replace(recording, effort=np.roll(recording.effort, 4, axis=0))])
    assert found.effort_lag == pytest.approx(0.02, abs=0.001)
    assert real.error(found.model) < real.error(real.arm.model) / 10


def test_vibration_that_only_the_encoders_see_does_not_shrink_the_inertias():
    real = RealArm("bench4")
    recording = real.record()
    shaken = recording.q + 0.002 * np.sin(2 * np.pi * np.outer(recording.t, [11, 12, 13, 14]))
    found = fit(real.arm.model, [replace(recording, q=shaken)])
    assert found.cutoffs[0] < 11
    assert_allclose(found.model.mass_matrix(shaken[0]), real.arm.model.mass_matrix(shaken[0]), atol=0.004)


def test_an_undeclared_wrist_coupling_is_reported_and_a_declared_one_fitted():
    real = RealArm("bench4")
    recording, (_, q, qd, qdd) = real.record(), real.motion(1, 12, 200)
    motor = np.array([0, 0, -1, 1])
    # The wrist's rotor turns with the motor, and no longer with the joint.
    extra = (
        np.outer(0.1 * np.sign(qd @ motor) + 0.05 * qd @ motor + 0.02 * qdd @ motor, motor)
        - [0, 0, 0, 0.02] * qdd
    )
    recording = replace(recording, effort=recording.effort + extra)
    (advice,) = (each for each in fit(real.arm.model, [recording]).warnings if "coupled" in each)
    assert "coupling = { elbow = -1 }" in advice

    found = fit(real.arm.changed(joints={"wrist": {"coupling": {"elbow": -1}}}).model, [recording])
    assert not found.warnings
    assert (
        np.sqrt(np.mean((found.model.expected_effort(q, qd, qdd) - real.effort(q, qd, qdd) - extra) ** 2))
        < 0.01
    )


def test_a_misfit_that_no_shared_motor_could_cause_is_not_called_a_coupling():
    real = RealArm("bench4", friction=0.1)
    recording, qd, motor = real.record(), real.motion(1, 12, 200)[2], np.array([0, 0, -1, 1])
    pushing = -0.02 * np.outer(np.sign(qd @ motor), motor)
    assert not warned(fit(real.arm.model, [replace(recording, effort=recording.effort + pushing)]), "coupled")


def test_the_validation_log_is_scored_and_never_fitted():
    real = RealArm("bench4", friction=0.1)
    training, other = real.record(), real.record(seed=2)
    spoilt = replace(other, effort=other.effort + 1.0)
    good, bad = (fit(real.arm.model, [training], validation=each) for each in (other, spoilt))
    assert_allclose(bad.model.table, good.model.table)
    assert good.after.pooled < 0.02
    assert bad.after.pooled == pytest.approx(1.0, abs=0.01)
