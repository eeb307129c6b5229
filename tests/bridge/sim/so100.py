"""The published SO-100 at a table, and a way to pick up a cube with it."""

import tomllib
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from armbridge import Impedance, load_arm
from tests.shared_files import SHARED

CUBE, REACH, TURN = 0.025, 0.22, 0.7
OPEN, SHUT = 0.7, 0.05
# Where the cube's centre is in the frame of `gripper`: 1.5 mm clear of the fixed jaw, near its tip.
_GRASP = (0.0079 - 0.0015 - CUBE / 2, -0.097, 0.0, 1.0)


def so100(friction=0.8, *, servos=True):
    """With `servos` it has the SO-101's, which are the same. Without, it is the URDF alone."""
    keys = tomllib.loads((Path(__file__).parents[3] / "examples/arms/so101.toml").read_text(encoding="utf-8"))
    arm = load_arm(SHARED / "urdf/so100/so100.urdf")
    if servos:
        arm = load_arm(arm, **{key: keys[key] for key in ("rate", "bus", "joints")})
    beside = (arm.model.link_pose([0, *over(arm, 0), 0], "gripper") @ _GRASP)[0]
    cube = {"box": [CUBE] * 3, "xyz": [beside, -REACH, CUBE / 2], "mass": 0.03, "friction": friction}
    scene = {"floor": 0.0, "clearance": 0.001, "objects": {"cube": cube}}
    return load_arm(arm, scene=scene, poses={"home": [0, *over(arm, 0.07), OPEN]})


def over(arm, height):
    """Four joints' angles, for a gripper that points down with the cube's place this far above the table."""

    def miss(q):
        frame = arm.model.link_pose([0, *q, 0, 0], "gripper")
        return [*((frame @ _GRASP)[1:3] - (-REACH, CUBE / 2 + height)), frame[1, 1]]

    found = least_squares(miss, [1.8, -1.5, 1.0])
    assert np.abs(found.fun).max() < 1e-6
    return [*found.x, np.pi / 2]


def pick_and_place(bridge, arm, **gains):
    """Returns where the cube was while it was carried."""
    spring, high, low = Impedance(bridge.model, **gains), over(arm, 0.07), over(arm, 0.002)
    for pan, pose, jaw in [(0, low, OPEN), (0, low, SHUT), (0, high, SHUT), (TURN, high, SHUT)]:
        bridge.run(spring, to=[pan, *pose, jaw])
    carried = bridge.world.position("cube")
    for pose, jaw in [(low, SHUT), (low, OPEN), (high, OPEN)]:
        bridge.run(spring, to=[TURN, *pose, jaw])
    return carried
