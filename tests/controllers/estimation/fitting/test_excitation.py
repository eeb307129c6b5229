from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from armbridge.config.load import load_arm
from armbridge_controllers.trajectories.excitation import excitation
from armbridge_urdf.errors import InputError
from tests.shared_files import shared


def sampled(motion, dt=0.004):
    targets = [motion.sample(t) for t in np.arange(0, motion.duration + 2 * dt, dt)]
    return (np.array([getattr(target, name) for target in targets]) for name in ("q", "qd", "qdd"))


@pytest.mark.parametrize("name", ["bench4", "franka_panda/panda.urdf", "scara/scara.urdf"])
def test_it_moves_every_joint_smoothly_within_the_limits_and_returns(name):
    arm = load_arm(name if name == "bench4" else shared(f"urdf/{name}"))
    limits = arm.limits
    q, qd, qdd = sampled(excitation(arm.model, limits, arm.home, seconds=12))
    assert_allclose([q[0], q[-1]], [arm.home] * 2)
    assert not np.any([qd[0], qd[-1], qdd[0], qdd[-1]])
    assert_allclose(np.gradient(q, 0.004, axis=0), qd, atol=2e-3)
    assert_allclose(np.gradient(qd, 0.004, axis=0), qdd, atol=0.05)
    assert ((limits.lower <= q) & (q <= limits.upper)).all()
    assert (abs(qd) <= limits.velocity).all()
    assert (abs(qdd) <= limits.acceleration).all()
    assert (abs(arm.model.expected_effort(q, qd, qdd)) <= limits.effort).all()
    assert (np.ptp(q, axis=0) > 0.1 * np.minimum(limits.upper - limits.lower, 2)).all()


def test_it_keeps_clear_of_obstacles():
    arm = load_arm("bench4")

    def reach(q):
        return arm.model.link_pose(q)[..., 0, 3]

    wall = reach(arm.home) + 0.08
    q, _, _ = sampled(
        excitation(arm.model, arm.limits, arm.home, seconds=8, is_free=lambda q: reach(q) < wall)
    )
    assert reach(q).max() < wall + 1e-4
    assert np.ptp(q, axis=0).min() > 0.15


def test_without_a_scene_it_stays_above_the_table():
    arm = load_arm("bench4")
    q, _, _ = sampled(excitation(arm.model, arm.limits, arm.pose("level"), seconds=8))
    assert arm.model.link_pose(q)[:, 2, 3].min() > 0


def test_an_arm_too_weak_for_its_pose_is_refused():
    arm = load_arm("bench4")
    weak = replace(arm.limits, effort=np.array([9, 1.0, 9, 9]))
    with pytest.raises(InputError, match="shoulder has no effort to spare"):
        excitation(arm.model, weak, arm.pose("level"), seconds=4)
