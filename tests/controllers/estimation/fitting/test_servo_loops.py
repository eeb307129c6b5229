"""Fits to our own logs of emulated servos that close their own position loops."""

import pytest
from numpy.testing import assert_allclose

from armbridge import Bridge, ComputedTorque, Impedance
from armbridge.config.load import load_arm
from armbridge.logs.read import read_log
from armbridge.workflows.identify.identify import identify
from armbridge_urdf.errors import InputError
from tests.shared_files import shared

DAMIAO = {"motor": "DM4340", "effort": 18, "rotor_inertia": 0.032, "coulomb": 0.3, "viscous": 0.08}
FEETECH = {"motor": "STS3215", "effort": 1.45, "rotor_inertia": 0.028, "coulomb": 0.052, "viscous": 0.059}
SPRING = {"mode": "position", "servo_stiffness": 9.9, "servo_damping": 0.37}


def servo_arm(spec, driver, rate, joint, emulator):
    arm = load_arm(spec)
    joints = {
        name: joint | {"id": k, "calibrated": True, "velocity": 2.4}
        for k, name in enumerate(arm.joint_names, start=1)
    }
    bus = {"driver": driver, "bitrate": 1_000_000}
    return arm.changed(rate=rate, bus=bus, joints=joints, emulator=emulator)


def so101(**emulator):
    return servo_arm(shared("urdf/so101/so101_new_calib.urdf"), "feetech", 100, FEETECH | SPRING, emulator)


def excited(arm, path):
    with Bridge(arm, "emulated", clock="stepped", log=path) as bridge:
        bridge.run(Impedance(bridge.model), seconds=10, motion="excite")
    return read_log(path, arm)


@pytest.mark.parametrize("delay", [0, 0.012])
def test_a_stiff_loop_in_the_drive_is_not_taken_for_less_friction_and_inertia(tmp_path, delay):
    planted = {"payload": {"mass": 0.4}, "delay": delay, "joints": {"elbow": {"viscous": 0.5}}}
    urdf = load_arm("bench4").urdf_path
    found = identify([excited(servo_arm(urdf, "damiao", 200, DAMIAO, planted), tmp_path / "run.mcap")])
    drives = found.fitted.model.drives
    assert_allclose(drives.viscous[[0, 1, 3]], 0.08)
    assert abs(drives.viscous[2] - 0.5) < min(found.fit.deviations.drives["viscous"][2], 0.15)
    assert_allclose(drives.rotor_inertia, 0.032, rtol=0.1)
    assert_allclose(drives.coulomb, 0.3, rtol=0.1)
    assert not any("coupled" in each or "--motion excite" in each for each in found.warnings)


def test_stiff_holds_around_a_run_under_torque_control_hide_no_viscous_friction(tmp_path):
    with Bridge(
        load_arm("bench4").changed(rate=250), "emulated", clock="stepped", log=tmp_path / "run.mcap"
    ) as bridge:
        bridge.run(ComputedTorque(bridge.model), seconds=4, motion="sweep")
    drives = identify([read_log(tmp_path / "run.mcap")]).fitted.model.drives
    assert_allclose(drives.viscous, [0.04, 0.06, 0.04, 0.02], rtol=0.15)


def test_payload_and_friction_are_found_from_the_springs_of_servos_that_measure_no_effort(tmp_path):
    arm = so101(payload={"mass": 0.1}, delay=0.012, joints={"elbow_flex": {"coulomb": 0.12}})
    found = identify([excited(arm, tmp_path / "run.mcap")])
    assert "links" not in found.fit.parts
    assert found.fitted.file.payload.mass == pytest.approx(0.1, abs=0.005)
    assert_allclose(found.fitted.model.drives.coulomb, [0.052, 0.052, 0.12, 0.052, 0.052, 0.052], rtol=0.15)
    assert found.fitted.file.delay == pytest.approx(0.012, abs=0.003)
    assert_allclose(found.fitted.model.drives.viscous, 0.059)
    assert any("only ratios" in note for note in found.notes)
    assert not any("not scored" in note for note in found.notes)


def test_such_servos_only_watched_are_refused_with_the_reason(tmp_path):
    with Bridge(so101(), "emulated", clock="stepped", log=tmp_path / "run.mcap") as bridge:
        bridge.watch(1)
    with pytest.raises(InputError, match=r"measured no effort.*`compare`"):
        identify([read_log(tmp_path / "run.mcap")])


def test_a_fit_replaces_the_files_link_masses_and_leaves_the_plant_as_it_was(tmp_path):
    plant = {
        "links": {"upper_arm": {"mass": 2.0}, "forearm": {"mass": 0.3}},
        "joints": {"elbow": {"coulomb": 0.3}},
    }
    arm = load_arm("bench4", links={"upper_arm": {"mass": 1.0}}, plant=plant)
    with Bridge(arm, log=tmp_path / "run.mcap") as bridge:
        bridge.run(Impedance(bridge.model), seconds=8, motion="excite")
    found = identify([read_log(tmp_path / "run.mcap", arm)])
    assert "links" in found.fit.parts
    real, q = arm.twin(emulated=False).model, arm.pose("reach")
    assert_allclose(found.fitted.model.gravity_torques(q), real.gravity_torques(q), atol=0.03)
    assert_allclose(found.fitted.twin(emulated=False).model.drives.coulomb, real.drives.coulomb)
