"""A gripper that is blocked is gripping. The judge is the world: the cube, and what presses on it."""

import numpy as np
import pytest

from armbridge import Bridge, Command, Fault, GravityCompensation, Impedance, InputError, ToolPose, load_arm
from armbridge.hardware.registry import family
from armbridge.workflows.bringup.template import arm_file_text
from armbridge_controllers.kinematics.hand import usual_grippers
from benchmarks.servo_arms import on_servos
from tests.bridge.hardware.families.test_real_arms import URDFS, example
from tests.bridge.sim.so100 import OPEN, over, so100
from tests.shared_files import shared


def squeeze(bridge):
    forces = [each.force for each in bridge.world.contacts() if {"cube", "left_finger"} == set(each.bodies)]
    return float(np.abs(forces)[0, 1]) if forces else 0.0


def lift(bridge):
    for pose, seconds in [("above", 1.2), ("cube", 0.8), ("grip=0", 0.5), ("above,grip=0", 0.8)]:
        bridge.step(pose, seconds)


def test_the_grip_is_bounded_and_is_kept_whoever_has_the_arm():
    arm = load_arm("picker", joints={"grip": {"grip_effort": 4}}, stop={"pose": "above,base=0.1"})
    with Bridge(arm) as bridge:
        lift(bridge)
        floating = GravityCompensation(bridge.model, damping=0.5)
        for act in (
            lambda: bridge.run(floating, 0.3),
            lambda: bridge.run(Impedance(bridge.model), 0.3),
            lambda: bridge.step(None, 0.3, controller=floating),
            lambda: bridge.step(
                Command(bridge.model.gravity_torques(bridge.state.q), kp=[9, 9, 9, 2, 900], kd=1)
            ),
            lambda: bridge.step(None, 0.4),  # that has expired
        ):
            act()
            assert squeeze(bridge) == pytest.approx(2, rel=0.1)
            assert bridge.world.position("cube")[2] > 0.04
    log = bridge.history
    assert np.nanmax(np.abs(log.command[:, 4])) <= 4 + 1e-9
    assert log.events[-1].details["outcome"] == "parked and released"
    assert log.q[-1, 4] == pytest.approx(0.015, abs=0.002)


@pytest.mark.parametrize("then", [None, {"base": 0.0}])
def test_a_grip_that_was_commanded_far_past_the_limit_is_kept_when_the_commands_end(then):
    with Bridge("picker", start="cube", rate=200) as bridge:
        shut = np.append(bridge.state.q[:4], -1.0)
        bridge.step(Command(bridge.model.gravity_torques(shut), shut, kp=[9, 9, 9, 2, 900], kd=1), 0.4)
        gripped = squeeze(bridge)
        bridge.step(then, 0.2)
        assert gripped > 2 and squeeze(bridge) == pytest.approx(gripped, rel=0.1)


def test_a_function_that_returns_plain_torques_keeps_its_grip_from_run_to_run():
    kp, kd = np.array([20, 30, 20, 5, 600]), np.array([0.8, 1.2, 0.8, 0.25, 30])
    with Bridge("picker", start="cube") as bridge:

        def pd(state, target):
            spring = kp * (target.q - state.q) + kd * (target.qd - state.qd)
            return bridge.model.gravity_torques(state.q) + spring

        bridge.run(pd, to="here,grip=0.005")
        bridge.run(pd, 0.2)
        bridge.run(pd, to=ToolPose([0.25, 0, 0.1], [0, np.pi, 0]))
        assert bridge.world.position("cube")[2] > 0.09


def test_a_floating_gripper_is_free_until_it_is_given_a_target():
    with Bridge("picker") as bridge:
        floating = GravityCompensation(bridge.model, damping=[0.5, 0.5, 0.5, 0.5, 5])
        bridge.step(None, 0.1, controller=floating)
        assert bridge.history.recording.drive.kp[-1, 4] == 0
        assert bridge.step("grip=0.01", 0.6, controller=floating).q[4] == pytest.approx(0.01, abs=0.001)


def test_the_same_block_is_a_fault_for_a_joint_that_is_no_gripper():
    with Bridge(load_arm("picker", joints={"grip": {"tracking": 0.01}})) as bridge:
        lift(bridge)
    arm = load_arm("picker", joints={"grip": {"tracking": 0.01, "gripper": False}})
    with Bridge(arm) as bridge, pytest.raises(Fault, match=r"grip is .* from its target"):
        lift(bridge)


def test_an_emulated_so100_shuts_its_jaw_on_a_cube_under_a_quarter_of_its_output():
    shared("urdf/so100/so100.urdf")
    arm = so100()
    with Bridge(arm, "emulated", clock="stepped") as bridge:
        bridge.step([0, *over(arm, 0.002), OPEN], 1)
        bridge.step({"gripper": -9}, 1)
        held = bridge.step("home,gripper=-9", 2.5).t
        assert bridge.world.position("cube")[2] > 0.06
    log = bridge.history
    lead = (log.q - log.recording.drive.position)[(log.t > held - 2) & (log.t < held), 5]
    share = lead * arm.joints[5].servo_stiffness / arm.limits.stall_torque[5]
    assert 0.15 < share.min() <= share.max() < 0.25
    assert "fault" not in [event.kind for event in log.events]


@pytest.mark.parametrize("name", ["yam", "openarm", "open_manipulator_x", "widowx_250s", "so101"])
def test_an_example_arm_drives_its_gripper_from_end_to_end(tmp_path, name):
    arm = example(name, URDFS[name], tmp_path)
    (j,) = np.flatnonzero([joint.gripper for joint in arm.joints])
    lower, upper = arm.limits.lower[j], arm.limits.upper[j]
    with Bridge(arm, "emulated", clock="stepped", rate=100) as bridge:
        for end in (lower, upper):
            reached = bridge.step({arm.joint_names[j]: end}, 1.3).q[j]
            assert reached == pytest.approx(end, abs=0.03 * (upper - lower))


def test_one_motor_moves_both_of_the_yams_fingers(tmp_path):
    for arm in (
        example("yam", URDFS["yam"], tmp_path),
        on_servos(shared(f"urdf/{URDFS['yam']}"), "damiao", []),
    ):
        assert arm.joint_names[5:] == ("joint6", "joint7") and arm.joints[6].gripper
        ends = np.array([[0] * 6 + [0.0], [0] * 6 + [-0.04]])
        left, right = (
            np.diff(arm.model.link_pose(ends, tip)[:, :3, 3], axis=0) for tip in ("tip_left", "tip_right")
        )
        assert np.linalg.norm(left) == pytest.approx(0.04) and left == pytest.approx(-right)


@pytest.mark.parametrize(
    ("urdf", "names"),
    [
        ("franka_panda/panda.urdf", ["panda_finger_joint1"]),
        ("kinova_gen3_2f85/gen3_2f85.urdf", ["gen3_robotiq_85_left_knuckle_joint"]),
        ("widowx_wx250s/wx250s.urdf", ["left_finger"]),
        ("so101/so101_new_calib.urdf", ["gripper"]),
        ("scara/scara.urdf", []),
        ("ur5/ur5_robot.urdf", []),
    ],
)
def test_the_usual_grippers_are_recognised(urdf, names):
    assert list(usual_grippers(load_arm(shared(f"urdf/{urdf}")).description)) == names


def test_init_marks_a_gripper_and_keys_that_make_no_sense_are_refused(tmp_path):
    text = arm_file_text(load_arm("picker"), family("native"), [], tmp_path, calibrated=False)
    assert text.count("gripper = true") == 1 and "gripper = true" in text.partition("[joints.grip]")[2]
    with pytest.raises(InputError, match="add gripper = true"):
        load_arm("bench4", joints={"wrist": {"grip_effort": 1}})
    for leader in ("wrist", "knee"):
        with pytest.raises(InputError, match=rf"joints\.wrist\.mimic.*{leader}"):
            load_arm("bench4", joints={"wrist": {"mimic": leader}})
