"""The banded solver, beside HiGHS, and the closed forms of a move along a line."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from armbridge_controllers.planning.kernels.program import LAST, NEEDED, PRICE, VALUES, solution
from armbridge_controllers.planning.trajectory import least_time, straight
from armbridge_controllers.trajectories.base import Limits


@pytest.mark.parametrize("width", [3, 8, 21])
def test_the_solver_finds_the_least_cost_even_where_demands_conflict(width):
    rng, size, count = np.random.default_rng(width), 40, 300
    strides = rng.integers(1, 3, count)
    counts = np.where(strides == 1, width, 2)
    layout = np.column_stack([rng.integers(0, size - width + 1, count), strides, counts])
    rows, matrix = rng.normal(size=(count, VALUES + width)), np.zeros((count, size + 1))
    rows[:, NEEDED], rows[:, PRICE] = rows[:, NEEDED] - 1, 10 ** rng.uniform(0, 3, count)
    for dense, row, (start, stride, used) in zip(matrix, rows, layout, strict=True):
        dense[start + stride * np.arange(used)], dense[-1] = row[VALUES : VALUES + used], row[LAST]
    hessian, slope = np.zeros((size, width)), rng.normal(size=size + 1) / 10
    hessian[:, 0] = 1e-9
    x = solution(hessian, slope, layout, rows)
    cost = slope @ x + rows[:, PRICE] @ np.maximum(rows[:, NEEDED] - matrix @ x, 0)
    bounds = [(None, None)] * (size + 1) + [(0, None)] * count
    best = linprog(
        [*slope, *rows[:, PRICE]], -np.hstack([matrix, np.eye(count)]), -rows[:, NEEDED], bounds=bounds
    )
    assert best.x[size + 1 :].max() > 0.1 and cost == pytest.approx(best.fun, rel=1e-4)


def one_joint(velocity, acceleration, jerk):
    return Limits(*np.array([[-np.inf], [np.inf], [velocity], [acceleration], [1.0], [jerk]]))


@pytest.mark.parametrize(
    ("distance", "jerk", "seconds"),
    [
        (3.0, np.inf, 3 / 2 + 2 / 4),
        (0.25, np.inf, 2 * (0.25 / 4) ** 0.5),
        (3.0, 40.0, 3 / 2 + 2 / 4 + 4 / 40),
        (3.0, 4.0, 3 / 2 + 2 * (2 / 4) ** 0.5),
        (0.01, 40.0, 4 * (0.01 / 80) ** (1 / 3)),
    ],
)
def test_a_line_takes_the_textbooks_time(distance, jerk, seconds):
    limits, ends = one_joint(2.0, 4.0, jerk), (np.zeros(1), np.array([distance]))
    assert straight(*ends, limits).duration == pytest.approx(seconds) == least_time(*ends, limits)


@given(*[st.floats(-2, 2)] * 3, st.floats(-1, 4) | st.just(np.inf))
def test_a_line_is_continuous_and_within_its_limits_both_ways(distance, velocity, acceleration, jerk):
    most = 10 ** np.array([velocity, acceleration, jerk])
    move = straight(np.zeros(1), np.array([10**distance]), one_joint(*most))
    back, t = move.backwards(), np.linspace(0, move.duration, 50)
    assert (move.peaks()[:, 0] <= most * (1 + 1e-9)).all()
    assert np.allclose(back.positions(t), move.positions(t[::-1]), atol=1e-9)
    assert np.allclose(np.ravel(move.extent()), [0, 10**distance], atol=1e-9)
    before, after = (np.array(move.states(move.times + shift)) for shift in (-1e-11, 0))
    assert np.allclose(before[: 2 + (jerk < np.inf)], after[: 2 + (jerk < np.inf)], atol=1e-6)
