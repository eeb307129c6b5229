"""`identify` on targets and positions alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from armbridge import Bridge, Impedance, InputError, predict
from armbridge.config.load import load_arm
from armbridge.logs.read import read_log
from armbridge.workflows.compare.compare import compare
from armbridge.workflows.identify.identify import identify
from benchmarks.planted_arms import Run
from benchmarks.servo_arms import on_servos
from tests.commands import cli
from tests.controllers.estimation.diagnosis.planted import URDF, robot, saved
from tests.controllers.estimation.servo.test_diagnosis import KD, KP, servo_run, with_loops
from tests.shared_files import shared


def test_unknown_loops_are_found_from_sag_and_lag_and_then_predict(tmp_path):
    run = servo_run(robot())
    result = cli("identify", saved(run, tmp_path), "--arm", URDF, "--out", tmp_path / "fit", "--json").json
    held, fitted = result["held_out"], load_arm(tmp_path / "fit/arm.toml")
    assert held["of"] == "position" and held["before"] is None
    behind = np.sqrt(np.mean((run.signals["position"] - run.signals["target"]) ** 2))
    assert held["after"] < 0.002 and held["position_equals_target"] == pytest.approx(behind, rel=0.05)
    stiffness, damping = np.transpose([(x.servo_stiffness, x.servo_damping) for x in fitted.joints])
    assert_allclose(stiffness[1:3], KP[1:3], rtol=0.05)
    assert_allclose(damping / stiffness, KD / KP, atol=0.004)
    position, target = (run.signals[name][::5] for name in ("position", "target"))
    q = predict(fitted, np.arange(len(target)) * 0.005, target, position[0])
    assert np.sqrt(np.mean((q - position)[100:] ** 2)) < 0.002


def test_a_right_model_is_written_back_unchanged_and_a_payload_is_added(tmp_path):
    found = identify([read_log(saved(servo_run(robot()), tmp_path), with_loops())])
    assert found.changes == {} and found.warnings == ()
    real = robot()
    real.add_mass(3, 0.15, np.array([0.0, 0.0, 0.06]))
    log = read_log(saved(servo_run(real), tmp_path), with_loops())
    assert identify([log]).fitted.file.payload.mass == pytest.approx(0.15, rel=0.05)
    assert identify([log], only=["payload"]).changes.keys() == {"payload"}


def test_servos_that_never_move_are_refused(tmp_path):
    still = np.zeros((3000, 4))
    log = read_log(saved(Run(robot().names, {"position": still, "target": still}), tmp_path), with_loops())
    with pytest.raises(InputError, match="no servo moves"):
        identify([log])


def so101(**emulator):
    return on_servos(shared("urdf/so101/so101_new_calib.urdf"), "feetech", []).changed(emulator=emulator)


def excited(arm, path, backend="emulated"):
    with Bridge(arm, backend, clock="stepped", log=path) as bridge:
        bridge.run(Impedance(bridge.model), seconds=8, motion="excite")
    return read_log(path, arm)


@pytest.mark.parametrize("weak", [{"torque_scale": 0.68}, {"supply_voltage": 5.03}])
def test_a_weak_supply_is_a_torque_scale_to_compare_and_to_identify_and_no_payload(tmp_path, weak):
    log = excited(so101(joints=dict.fromkeys(so101().joint_names, weak)), tmp_path / "run.mcap")
    (finding,) = compare(log).findings
    assert (finding.cause, finding.joint) == ("torque_scale", None)
    assert finding.value == pytest.approx(0.68, abs=0.03)
    fitted = identify([log]).fitted
    assert fitted.file.payload.mass == 0
    assert_allclose(fitted.model.drives.torque_scale, 0.68, atol=0.03)


def test_a_payload_is_no_weak_supply_and_the_emulated_arm_stays_as_it_was(tmp_path):
    arm = so101(payload={"mass": 0.08}, joints={"elbow_flex": {"servo_damping": 0.37}})
    fitted = identify([excited(arm, tmp_path / "run.mcap")]).fitted
    assert fitted.file.payload.mass == pytest.approx(0.08, abs=0.004)
    assert_allclose(fitted.model.drives.torque_scale, 1.0)
    for before, after in zip(arm.twin().joints, fitted.twin().joints, strict=True):
        assert before.model_dump() == after.model_dump()


@pytest.mark.parametrize("backend", ["sim", "emulated"])
def test_sag_is_cancelled_by_the_model_and_a_healthy_run_shows_nothing(tmp_path, backend):
    arm = so101().changed(joints={name: {"servo_p": 16} for name in so101().joint_names})
    log = excited(arm, tmp_path / "run.mcap", backend)
    recording, comparison = log.recording, compare(log)
    assert comparison.findings == () and comparison.position_rms.max() < 0.001
    running = recording.powered
    uncompensated = predict(arm, recording.t[running], recording.target[running], recording.q[running][0])
    errors = [
        np.sqrt(np.mean((q - recording.target[running]) ** 2)) for q in (recording.q[running], uncompensated)
    ]
    assert errors[0] < 0.012 and errors[0] < errors[1] / 4
