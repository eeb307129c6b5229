"""Inverse kinematics, beside Robotics Toolbox's `ik_LM` on the same chain, limits, targets and starts.

`ik_LM` has its defaults: it stops at its first solution, within about a millimetre. Ours goes on to a
nanometre, and looks for the nearest. Pinocchio gives the targets and judges the results.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pinocchio as pin
from roboticstoolbox import ET, ETS

from armbridge import InputError, ToolPose
from armbridge.config.arm import Arm
from armbridge.config.load import load_arm
from benchmarks.harness import Row, report
from tests.controllers.planning.test_straight import tool_frames
from tests.shared_files import SHARED

_TARGETS = 1000
_NEARBY = 0.02  # rad in every joint
_ROUNDS = 3


def _chain(arm: Arm) -> ETS:
    """From the root to the tool, with one fixed transform between each two joints."""
    by_child, link, joints = {joint.child: joint for joint in arm.description.joints}, arm.model.tool, []
    while link in by_child:
        joints.insert(0, by_child[link])
        link = joints[0].parent
    steps, fixed = [], np.eye(4)
    for joint in joints:
        fixed = fixed @ joint.origin
        if joint.kind != "fixed":
            turn = (ET.Rx, ET.Ry, ET.Rz)[joint.axis.tolist().index(1.0)]
            steps, fixed = [*steps, ET.SE3(fixed), turn(qlim=[joint.lower, joint.upper])], np.eye(4)
    return ETS([*steps, ET.SE3(fixed)])


def _rows(name: str, arm: Arm) -> Iterator[Row]:
    model, limits, chain, rng = arm.model, arm.limits, _chain(arm), np.random.default_rng(0)
    poses = rng.uniform(limits.lower, limits.upper, (_TARGETS, model.n))
    frames = tool_frames(arm, poses)
    assert np.allclose(chain.eval(poses[0, : chain.n]), frames[0])
    places = [ToolPose(frame[:3, 3], pin.rpy.matrixToRpy(frame[:3, :3])) for frame in frames]
    nearby = np.clip(poses + _NEARBY * rng.choice([-1, 1], poses.shape), limits.lower, limits.upper)
    for where, starts in (("home", np.tile(arm.home, (_TARGETS, 1))), ("nearby", nearby)):
        seconds, found = np.zeros((2, _ROUNDS, _TARGETS)), starts.copy()
        for repeat, row in np.ndindex(_ROUNDS, _TARGETS):
            place, frame, start, own = places[row], frames[row], starts[row], starts[row, : chain.n]
            began = time.perf_counter()
            chain.ik_LM(frame, q0=own)
            between = time.perf_counter()
            with suppress(InputError):
                found[row] = model.inverse_kinematics(place, start)
            seconds[:, repeat, row] = time.perf_counter() - between, between - began
        ours, theirs = 1e6 * np.median(seconds, axis=(1, 2))
        yield Row(
            f"{name} from {where}, the median", "ik_LM", ours, theirs, "us", "no slower", ours <= theirs
        )
        right = np.abs(tool_frames(arm, found) - frames).max(axis=(1, 2)) < 1e-6
        share = 100 * np.mean(right & ((limits.lower <= found) & (found <= limits.upper)).all(axis=1))
        yield Row(f"{name} from {where}, solved", "wanted", share, 99, "%", "no less", share >= 99)


def rows() -> Iterator[Row]:
    if not SHARED.exists():
        print("The published robots are left out: there is no ../shared.")
        return
    for name, urdf in (("UR5", "ur5/ur5_robot.urdf"), ("Panda", "franka_panda/panda.urdf")):
        yield from _rows(name, load_arm(SHARED / "urdf" / urdf))


if __name__ == "__main__":
    sys.exit(report(rows()))
