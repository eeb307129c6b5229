"""Straight moves of the tool, judged by Pinocchio's kinematics."""

import re

import numpy as np
import pinocchio as pin
import pytest

from armbridge import InputError, Planner, ToolPose
from armbridge.config.load import load_arm
from tests.controllers.planning import judges
from tests.controllers.planning.arms import BOX_ON_TABLE
from tests.shared_files import shared


def tool_frames(arm, q):
    model, (matrix, offset) = pin.buildModelFromUrdf(str(arm.urdf_path)), arm.description.unfolding
    data, frames = model.createData(), []
    for pose in q:
        pin.framesForwardKinematics(model, data, matrix @ pose + offset)
        frames.append(data.oMf[model.getFrameId(arm.model.tool, pin.BODY)].homogeneous)
    return np.array(frames)


def judged(arm, move, point):
    """The greatest distance from the line, and the tool's frames, of a move that keeps the limits."""
    t, q, qd = judges.table_of(arm, move)
    judges.assert_smooth(t, q, qd, arm.limits.velocity, arm.limits.acceleration)
    assert not qd[0].any() and not qd[-1].any()
    frames = tool_frames(arm, q)
    offsets, way = frames[:, :3, 3] - frames[0, :3, 3], point - frames[0, :3, 3]
    assert np.linalg.norm(offsets[-1] - way) < 5e-4
    along = np.clip(offsets @ way / max(way @ way, 1e-18), 0, 1)
    return np.linalg.norm(offsets - along[:, None] * way, axis=1).max(), frames


def random_lines(arm, count, turning):
    """The deviation of each line that was planned, and the message of each that was refused."""
    planner, rng, deviations, refusals = Planner(arm), np.random.default_rng(12), [], []
    lower, upper = np.maximum(arm.limits.lower, -np.pi), np.minimum(arm.limits.upper, np.pi)
    while len(deviations) + len(refusals) < count:
        start = rng.uniform(lower, upper)
        goal = np.clip(start + rng.normal(0, 0.12, len(start)) * (upper - lower), lower, upper)
        if min(planner.distance(start), planner.distance(goal)) < 0.011:
            continue
        frame = arm.model.link_pose(goal)
        place = ToolPose(frame[:3, 3], pin.rpy.matrixToRpy(frame[:3, :3]) if turning else None)
        try:
            deviations.append(judged(arm, planner.plan(start, place, straight=True), frame[:3, 3])[0])
        except InputError as refusal:
            refusals.append(str(refusal))
    return deviations, refusals


def names_its_place(refusal):
    return bool(re.search(r"straight line at \(.+\), after \d+ of \d+ mm", refusal))


@pytest.mark.parametrize("turning", [False, True])
@pytest.mark.parametrize(
    "name", ["elevator", "bench4", "urdf/ur5/ur5_robot.urdf", "urdf/franka_panda/panda.urdf"]
)
def test_a_line_is_kept_to_a_millimetre_or_refused_with_the_place(name, turning):
    deviations, refusals = random_lines(load_arm(shared(name) if "/" in name else name), 12, turning)
    assert len(deviations) >= 6 and max(deviations) < 0.001 and all(map(names_its_place, refusals))


def test_the_tool_turns_evenly_on_the_way():
    arm, start = load_arm(shared("urdf/ur5/ur5_robot.urdf")), np.array([0, -1.2, 1.5, -1, -1.5, 0])
    frame = arm.model.link_pose(start)
    point, turned = frame[:3, 3] + [0, 0.2, 0], pin.exp3(np.array([0, 0, 0.6])) @ frame[:3, :3]
    _, frames = judged(
        arm, Planner(arm).plan(start, ToolPose(point, pin.rpy.matrixToRpy(turned)), straight=True), point
    )
    turns = np.array([pin.log3(each[:3, :3] @ frame[:3, :3].T) for each in frames])
    assert np.allclose(turns, np.outer(frames[:, 1, 3] - frame[1, 3], [0, 0, 3]), atol=0.002)


def test_a_line_along_a_slide_takes_the_slides_least_time(elevator):
    move = Planner("elevator").plan([0, 0], [0.4, 0], straight=True)
    assert 0.65 <= move.duration < 0.665 and judged(elevator.arm, move, [0.4445, 0, 0.746])[0] < 1e-6


def test_a_line_to_a_named_pose_ends_in_it_even_from_a_straight_elbow_and_under_a_jerk_limit():
    arm = load_arm("bench4")
    arm = arm.changed(joints={name: {"jerk": 200.0} for name in arm.joint_names})
    for start, goal in (("reach", "side"), ("up", "reach")):
        move = Planner(arm).plan(start, goal, straight=True)
        t, q, _ = judges.table_of(arm, move)
        assert judged(arm, move, arm.model.link_pose(arm.pose(goal))[:3, 3])[0] < 0.001 and t[-1] < 1.5
        assert np.array_equal(q[[0, -1]], [arm.pose(start), arm.pose(goal)])
        assert np.abs(np.diff(np.pad(q, ((3, 3), (0, 0)), "edge"), 3, axis=0)).max() / t[1] ** 3 <= 200.01


def test_a_line_that_needs_the_base_to_turn_at_once_is_refused_there():
    with pytest.raises(InputError, match="after 0 of 533 mm: the arm is at a singularity, and base would"):
        Planner("bench4").plan("up", "side", straight=True)


def test_a_line_of_no_length_needs_no_move():
    assert Planner("bench4").plan("reach", "reach", straight=True).duration == 0


def test_a_joint_limit_is_named_where_the_closed_form_puts_it():
    x = 0.0508 + 0.3937 * np.cos(np.radians(50))
    with pytest.raises(
        InputError, match=rf"at \({x:.4f}, 0, 0.0929\), after 49 of 603 mm: pivot would pass a limit"
    ):
        Planner("elevator").plan("front", "back", straight=True)


def test_an_obstacle_on_the_line_is_named_with_its_place():
    planner = Planner(load_arm("bench4").changed(scene=BOX_ON_TABLE))
    with pytest.raises(InputError, match=r"straight line at .* mm is in collision: \w+ and crate"):
        planner.plan([-0.7, 0.9, 1.0, 0.3], [0.7, 0.9, 1.0, 0.3], straight=True)
