"""What MuJoCo makes of an exported arm."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from armbridge.config.load import load_arm
from armbridge.config.runnable import runnable
from armbridge.workflows.mjcf import export_mjcf
from armbridge_urdf.inertia import nearest_physical
from benchmarks.servo_arms import servo_arm
from tests.bridge.logs.datasets import urdf
from tests.commands import cli
from tests.shared_files import shared


def loaded(arm, folder):
    model = mujoco.MjModel.from_xml_path(str(export_mjcf(arm, folder / "arm.xml").file))
    return model, mujoco.MjData(model)


def assert_same_dynamics(arm, folder):
    links = {name: replace(x, inertial=nearest_physical(x.inertial)) for name, x in arm.source.links.items()}
    (model, data), ours = (
        loaded(arm, folder),
        runnable(replace(arm, source=replace(arm.source, links=links))).model,
    )
    unfold, offset = arm.description.unfolding
    assert [model.joint(k).name for k in range(model.njnt)] == [x.name for x in arm.description.moving]
    q, qd = np.random.default_rng(0).uniform(-0.4, 0.4, (2, ours.n))
    data.qpos, data.qvel = unfold @ q + offset, unfold @ qd
    mujoco.mj_forward(model, data)
    mass = np.zeros((model.nv, model.nv))
    for k, unit in enumerate(np.eye(model.nv)):
        mujoco.mj_mulM(model, data, mass[k], unit)
    assert_allclose(unfold.T @ mass @ unfold, ours.mass_matrix(q), atol=1e-6, rtol=1e-5)
    springs = unfold.T @ data.qfrc_spring
    assert_allclose(unfold.T @ data.qfrc_bias - springs, ours.bias_torques(q, qd), atol=1e-3, rtol=1e-4)
    assert_allclose(data.site("tool").xpos, ours.link_pose(q)[:3, 3], atol=1e-8)
    return model


def test_inertias_rotors_couplings_payload_mounting_and_counterbalance_carry_over(tmp_path):
    wrist = {"rotor_inertia": 0.01, "coulomb": 0.2, "viscous": 0.05, "coupling": {"elbow": 0.5}}
    joints = {"wrist": wrist, "shoulder": {"rotor_inertia": 0.03, "coulomb": 0.4, "counterbalance": 1.5}}
    arm = load_arm("bench4").changed(joints=joints, mounting={"rpy": [0.3, 1.2, 0]}, payload={"mass": 0.7})
    model = assert_same_dynamics(arm, tmp_path)
    assert model.dof_frictionloss[1] == pytest.approx(0.4)
    assert (model.tendon_frictionloss[0], model.tendon_damping[0]) == pytest.approx((0.2, 0.05))
    assert_allclose(model.actuator_ctrlrange[:, 1], arm.limits.effort)


@pytest.mark.parametrize(
    "urdf", ["so100/so100.urdf", "franka_panda/panda.urdf", "xarm6/xarm6_robot.urdf", "ur5/ur5_robot.urdf"]
)
def test_published_arms_load_with_their_meshes_and_mimic_joints(tmp_path, urdf):
    arm = load_arm(shared(f"urdf/{urdf}"))
    model = assert_same_dynamics(arm, tmp_path)
    found = {x.path for link in arm.source.links.values() for x in (*link.visuals, *link.collisions)}
    assert model.nmesh == len(found - {None})
    assert model.neq == len(arm.description.moving) - arm.model.n


def test_a_link_whose_mesh_is_missing_is_drawn_and_collides_with_nothing(tmp_path):
    plain = urdf(tmp_path / "plain.urdf").read_text()
    lost = '<visual><geometry><mesh filename="assets/lost.stl"/></geometry></visual><inertial>'
    (tmp_path / "lost.urdf").write_text(plain.replace("<inertial>", lost))
    arm = load_arm(tmp_path / "lost.urdf")
    model = assert_same_dynamics(arm, tmp_path)
    assert all(model.body(joint.child).geomnum > 0 for joint in arm.description.moving)
    assert not model.geom_contype.any() and not model.geom_conaffinity.any()
    assert "assets/lost.stl" in export_mjcf(arm, tmp_path / "again.xml").notes[-1]


def test_position_servos_sag_by_their_stiffness_and_stick(tmp_path):
    arm = servo_arm("feetech")
    arm = arm.changed(joints={name: {"servo_p": 64, "coulomb": 0.3} for name in arm.joint_names})
    model, data = loaded(arm, tmp_path)
    assert_allclose(model.actuator_gainprm[:, 0], 2 * arm.joints[0].servo_stiffness)
    mujoco.mj_resetDataKeyframe(model, data, model.key("home").id)
    mujoco.mj_step(model, data, 500)
    rest = data.qpos.copy()
    mujoco.mj_step(model, data, 2000)
    assert np.abs(data.qpos - rest).max() < 1e-3
    held = model.actuator_gainprm[:, 0] * (arm.home - data.qpos)
    assert np.abs(held - arm.model.gravity_torques(data.qpos)).max() <= 0.301 and np.abs(held).max() > 0.3


def test_the_command_writes_once_and_never_over_its_input(tmp_path):
    assert cli("export", "elevator", tmp_path / "arm.xml", "--json").json["actuators"].keys() == set(
        load_arm("elevator").joint_names
    )
    assert "already exists" in cli("export", "elevator", tmp_path / "arm.xml").err
    assert "from the arm alone" in cli("export", "bench4", tmp_path / "b.xml", "--from", 1).err
    (own := tmp_path / "robot.xml").write_text(text := load_arm("bench4").source.xml)
    assert cli("export", own, own, "--force").status == 2 and own.read_text() == text
