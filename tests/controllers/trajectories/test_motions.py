import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armbridge_controllers.trajectories.base import Limits
from armbridge_controllers.trajectories.glide import Brake, Glide
from armbridge_controllers.trajectories.sampled import SampledMotion
from armbridge_controllers.trajectories.sweep import Sweep

LIMITS = Limits(*np.array([[0, -1, -np.inf], [0.04, 2, np.inf], [0.1, 2, 3], [0.4, 5, 2], [9, 9, 9]]))
POSES = st.tuples(st.floats(0, 0.04), st.floats(-1, 2), st.floats(-9, 9)).map(np.array)


def sampled(motion, count=2000):
    t = np.linspace(0, motion.duration, count)
    targets = [motion.sample(each) for each in t]
    return t, *(np.array([getattr(target, name) for target in targets]) for name in ("q", "qd", "qdd"))


def assert_smooth_and_within_limits(motion, start, end):
    t, q, qd, qdd = sampled(motion)
    assert q[[0, -1]] == pytest.approx(np.array([start, end]))
    assert qd[[0, -1]] == pytest.approx(np.zeros((2, 3)))
    assert np.gradient(q, t, axis=0) == pytest.approx(qd, abs=2e-3)
    assert np.gradient(qd, t, axis=0) == pytest.approx(qdd, abs=0.05)
    assert ((q >= LIMITS.lower - 1e-12) & (q <= LIMITS.upper + 1e-12)).all()
    assert (np.abs(qd) <= LIMITS.velocity).all()
    assert (np.abs(qdd) <= LIMITS.acceleration).all()


@settings(max_examples=8)
@given(POSES, POSES)
def test_a_glide_is_smooth_and_keeps_the_limits(start, goal):
    assert_smooth_and_within_limits(Glide(start, goal, LIMITS, 0.99), start, goal)


@settings(max_examples=8)
@given(POSES, st.floats(0.5, 12))
def test_a_sweep_is_smooth_and_keeps_the_limits_even_from_one(start, seconds):
    assert_smooth_and_within_limits(Sweep(start, LIMITS, seconds), start, start)


def test_braking_stops_short_of_a_limit():
    _, q, qd, _ = sampled(Brake(np.array([0.02, 1.95, 0.0]), np.array([0.0, 2.0, -1.0]), LIMITS))
    assert q[-1] == pytest.approx([0.02, 2.0, -0.075])
    assert not qd[-1].any()


def test_a_table_of_a_cubic_is_followed_exactly_between_its_rows():
    t = np.array([5.0, 5.3, 6.0])[:, None]
    assert SampledMotion(t[:, 0], t**3, 3 * t**2).sample(0.5).q == pytest.approx([5.5**3])
