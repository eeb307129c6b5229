"""The tests for a change, on series whose distribution is known."""

import numpy as np
import pytest
from scipy import stats

from armbridge_controllers.estimation.changes.change_points import Estimates
from armbridge_controllers.estimation.changes.detection import FALSE_ALARMS
from armbridge_controllers.estimation.changes.fingerprint import Fingerprint, Term
from benchmarks.planted_changes import changes_in

RUNS = np.arange(20)
TERMS = [Term("zero", (j,), 1000.0, 0.0, cause="zero") for j in range(3)]


def fingerprints(values, rng, scatter=1.0, design=None):
    """Each run claims to have measured `design @ values` to within 1, and is out by `scatter`."""
    design = np.eye(3) if design is None else design
    return [Fingerprint(tuple(TERMS), design, design @ x + scatter * rng.normal(size=3)) for x in values]


def told(changes):
    return [(each.quantity.joints[0], each.point.kind, each.point.first) for each in changes]


def test_a_step_at_a_known_run_has_students_chance():
    values = np.random.default_rng(0).normal(0, 3, 20) + 9 * (RUNS == 19)
    point = Estimates(values, np.ones(20), [], first=19).likeliest_change(0 * values, 1.0)
    assert point.chance == pytest.approx(stats.ttest_ind(values[:19], values[19:]).pvalue)


@pytest.mark.parametrize(("count", "scatter"), [(2, 1.0), (5, 1.0), (20, 1.0), (20, 10.0), (60, 10.0)])
def test_false_alarms_are_as_rare_as_stated_even_if_runs_scatter_more_than_they_claim(count, scatter):
    rng, draws, rate = np.random.default_rng(count), 200, 5 * FALSE_ALARMS
    deviations = rng.uniform(1, 2, (draws, count))
    series = (Estimates(scatter * rng.normal(0, each), each**-2, [], 1) for each in deviations)
    alarms = sum(each.likeliest_change(np.zeros(count), rate) is not None for each in series)
    assert alarms <= stats.binom.ppf(0.99, draws, rate)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (RUNS >= 11, [(1, "step", 11)]),
        (RUNS >= 1, [(1, "step", 1)]),
        (RUNS == 19, [(1, "step", 19)]),
        (RUNS == 6, [(1, "spell", 6)]),
        ((RUNS >= 6) & (RUNS < 13), [(1, "spell", 6)]),
        ((RUNS - 4).clip(0) / 2, [(1, "drift", 5)]),
        (1.0 * (RUNS >= 6) + (RUNS >= 14), [(1, "step", 6), (1, "step", 14)]),
        (1.0 * (RUNS >= 11) + 2 * (RUNS == 3), [(1, "spell", 3), (1, "step", 11)]),
        (1.0 * (RUNS == 4) + (RUNS == 15), [(1, "spell", 4), (1, "spell", 15)]),
        (0 * RUNS, []),
    ],
)
def test_each_kind_of_change_is_named_with_its_first_run(shape, expected):
    values = 50 + np.outer(shape, [0, 20, 0])
    assert told(changes_in(fingerprints(values, np.random.default_rng(1)))) == expected


def test_a_change_that_shows_in_every_term_is_put_down_to_the_one_that_made_it():
    mixed = np.array([[1, 0.8, 0], [0, 0.6, 0.7], [0, 0, 0.7]])
    (change,) = changes_in(fingerprints(np.outer(RUNS >= 8, [0, 30, 0]), np.random.default_rng(2), 1, mixed))
    assert told([change]) == [(1, "step", 8)] and not change.rivals
    assert abs(change.size - 30) < 3 * change.deviation


def test_a_term_that_no_run_can_tell_from_another_is_its_rival():
    alike = np.array([[1.0, 1, 0], [0, 0, 0], [0, 0, 1]])
    (change,) = changes_in(fingerprints(np.outer(RUNS >= 8, [0, 30, 0]), np.random.default_rng(2), 1, alike))
    assert {each.joints for each in (change.quantity, *change.rivals)} == {(0,), (1,)}


def test_runs_that_cannot_show_a_change_leave_its_start_open():
    runs = fingerprints(np.outer(RUNS >= 9, [20, 0, 0]), np.random.default_rng(3))
    runs[8:11] = [None] * 3
    (change,) = changes_in(runs)
    assert (change.point.earliest, change.point.first) == (8, 11)
