"""With no scene, a motion that the product makes up keeps off the table and off the arm itself."""

import numpy as np
import pytest

from armbridge import Impedance, load_arm
from armbridge.bridge import Bridge
from armbridge_controllers.trajectories.room import above_table
from tests.arms import Kept, joint, link, robot, saved

BAR = '<collision><origin xyz="0.17 0 0"/><geometry><box size="0.26 0.02 0.02"/></geometry></collision>'
POST = '<collision><origin xyz="0.25 0.08 0.1"/><geometry><box size="0.04 0.04 0.2"/></geometry></collision>'


def swept(tmp_path, *parts):
    with Bridge(saved(tmp_path, robot(*parts))) as bridge:
        kept = Kept(bridge)
        bridge.run(Impedance(bridge.model), 6, motion="sweep")
    return kept.run["q"]


def test_a_sweep_from_just_above_the_table_swings_upwards(tmp_path):
    q = swept(
        tmp_path,
        link("base"),
        link("bar", 1.0, (0.3, 0, 0), 0.001),
        link("tip"),
        joint("hinge", "base", "bar", xyz="0 0 0.04"),
        joint("end", "bar", "tip", kind="fixed", xyz="0.3 0 0"),
    )
    heights = 0.04 - 0.3 * np.sin(q[:, 0])
    assert heights.min() > 0.015
    assert np.ptp(q[:, 0]) > 0.5


@pytest.mark.parametrize("height", [0.75, -0.3])
def test_the_table_is_at_the_base_wherever_that_is_mounted(height):
    arm, moved = load_arm("bench4"), load_arm("bench4", mounting={"xyz": [0.2, 0, height]})
    poses = np.random.default_rng(0).uniform(arm.limits.lower, arm.limits.upper, (200, 4))
    free = above_table(arm.model, arm.home)(poses)
    assert free.any() and not free.all()
    assert (above_table(moved.model, arm.home)(poses) == free).all()


def test_an_arm_that_hangs_from_its_mounting_keeps_off_the_floor():
    arm = load_arm("bench4")
    length = arm.model.link_pose(np.zeros(4))[2, 3]
    hung = load_arm("bench4", mounting={"xyz": [0, 0, 0.9 * length], "rpy": [np.pi, 0, 0]})
    bent = np.array([0, 1.2, 0, 0])
    assert above_table(hung.model, bent)(np.array([bent, np.zeros(4)])).tolist() == [True, False]


def test_a_sweep_swings_away_from_a_part_of_the_arm_that_is_beside_it(tmp_path):
    q = swept(
        tmp_path,
        link("base", extra=POST),
        link("hub", 0.1, inertia=0.001),
        link("bar", 1.0, (0.3, 0, 0), 0.001, BAR),
        joint("turn", "base", "hub", xyz="0 0 0.1", axis="0 0 1"),
        joint("roll", "hub", "bar", axis="1 0 0"),
    )
    touches_at = np.arctan2(0.06, 0.27) - 0.01 / np.hypot(0.06, 0.27)
    assert q[:, 0].max() < touches_at
    assert q[:, 0].min() == pytest.approx(-1.0, abs=0.25)
