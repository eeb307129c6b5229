"""A pick-up, a put-down and a bump are each given with their time and size."""

import numpy as np
import pytest

from armbridge import load_model
from benchmarks.planted_arms import STEP, Run, waves
from tests.controllers.estimation.diagnosis.planted import (
    ELBOW,
    URDF,
    compared,
    motion,
    named,
    robot,
    run_of,
)

TOOL = load_model(URDF).tool
T = np.arange(8000) * STEP


def events(comparison):
    return [each for each in comparison.findings if each.cause in ("payload_change", "bump")]


def weight(states, mass):
    loaded = robot()
    loaded.add_mass(3, mass, np.array([0.0, 0.01, 0.08]))
    return loaded.torques(*states) - robot().torques(*states)


def push(q, force, start, seconds, link=TOOL):
    torques, during = np.zeros_like(q), slice(round(start / STEP), round((start + seconds) / STEP))
    torques[during] = robot().levers(q[during], link) @ force
    return torques


def in_closed_loop(states, outside):
    """With friction that the model lacks, and stiff enough to be where `outside` was worked out for."""
    real, forward = robot(), robot().torques(*states)
    real.coulomb[:], real.viscous[:] = [0.1, 0.18, 0.12, 0.04], 0.03
    kp, kd = real.gains(states[0][0], forward + 10.0)
    q, torque = real.follow(states[0], forward + kd * states[1], kp, kd, outside=outside)
    return Run(real.names, {"position": q, "effort": torque})


def holding():
    q = np.tile([0.0, 0.6, 0.7, -0.4], (len(T), 1))
    return q, 0 * q, 0 * q


@pytest.mark.parametrize("states", [motion, holding])
def test_a_pick_up_has_its_time_and_mass_and_no_edit(tmp_path, states):
    outside = -weight(states(), 0.2) * (T[:, None] >= 5)
    comparison = compared(in_closed_loop(states(), outside), tmp_path)
    (event,) = events(comparison)
    assert event is comparison.findings[0] and comparison.mends[0].edit == {}
    assert (event.cause, event.unit) == ("payload_change", "kg") and "picked up" in event.message
    assert event.details["start"] == pytest.approx(5, abs=0.1)
    assert abs(event.value - 0.2) < max(0.01, 3 * event.uncertainty) < 0.15
    assert {each.cause for each in comparison.findings[1:]} <= {"friction"} and not comparison.unexplained


@pytest.mark.parametrize("states", [motion, holding])
def test_a_bump_has_its_time_length_and_force(tmp_path, states):
    outside = push(states()[0], [6.0, 0.0, -8.0], 3.0, 0.25)
    comparison = compared(in_closed_loop(states(), outside), tmp_path)
    (event,) = events(comparison)
    assert (event.cause, event.joint, event.unit) == ("bump", None, "N")
    assert comparison.mends[comparison.findings.index(event)].edit == {}
    assert (event.details["start"], event.details["seconds"]) == pytest.approx((3.0, 0.25), abs=0.03)
    assert event.value == pytest.approx(10, rel=0.15)
    assert {each.cause for each in comparison.findings} <= {"bump", "friction"}


def test_a_pick_up_a_bump_and_a_slow_put_down_are_told_apart(tmp_path):
    run, held = run_of(), (T >= 2) * np.clip((6.2 - T) / 0.4, 0, 1)
    run.signals["effort"][:] += weight(motion(), 0.2) * held[:, None] - push(
        motion()[0], [0, 0, -10], 4, 0.25
    )
    found = [(each.cause, each.details["start"], each.value) for each in compared(run, tmp_path).findings]
    assert found == [
        ("payload_change", pytest.approx(2, abs=0.1), pytest.approx(0.2, abs=0.01)),
        ("payload_change", pytest.approx(6, abs=0.1), pytest.approx(-0.2, abs=0.01)),
        ("bump", pytest.approx(4, abs=0.03), pytest.approx(10, rel=0.15)),
    ]


def test_a_payload_that_is_put_down_is_not_written_to_the_model(tmp_path):
    run = run_of()
    run.signals["effort"][:] += weight(motion(), 0.4) * (T[:, None] < 3)
    comparison = compared(run, tmp_path)
    assert named(comparison) == [("payload_change", None), ("payload", None)]
    assert [each.value for each in comparison.findings] == pytest.approx([-0.4, 0.4], abs=0.01)
    assert not any(mend.edit for mend in comparison.mends)


def test_a_torque_that_no_force_at_the_hand_gives_is_put_on_its_joint(tmp_path):
    run = run_of()
    run.signals["effort"][3000:3300, ELBOW] += 0.8
    (finding,) = compared(run, tmp_path).findings
    assert (finding.cause, finding.joint, finding.unit) == ("bump", "elbow", "N m")
    assert finding.value == pytest.approx(0.8, rel=0.1)


def test_a_load_that_only_drifts_is_no_event(tmp_path):
    run = run_of()
    run.signals["effort"][:] += weight(motion(), 0.2) * T[:, None] / T[-1]
    assert events(compared(run, tmp_path)) == []


def test_events_are_timed_in_a_log_far_longer_than_its_windows_cover(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.planted_arms.STEP", 0.02)
    states = waves(robot(), np.random.default_rng(3), 400.0)
    t, effort = np.arange(len(states[0])) * 0.02, robot().torques(*states)
    effort += weight(states, 0.2) * (t[:, None] >= 301.3)
    during = (t >= 77.7) & (t < 78.0)
    effort[during] -= robot().levers(states[0][during], TOOL) @ [0, 0, -10]
    comparison = compared(Run(robot().names, {"position": states[0], "effort": effort}), tmp_path, rate=50)
    assert named(comparison) == [("payload_change", None), ("bump", None)]
    assert [each.details["start"] for each in comparison.findings] == pytest.approx([301.3, 77.7], abs=0.05)


def test_a_long_round_of_picking_and_placing_is_blamed_on_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.planted_arms.STEP", 0.02)
    states = waves(robot(), np.random.default_rng(3), 60.0)
    held = np.arange(len(states[0]))[:, None] * 0.02 // 4 % 2
    run = Run(
        robot().names,
        {"position": states[0], "effort": robot().torques(*states) + held * weight(states, 0.2)},
    )
    comparison = compared(run, tmp_path, rate=50)
    assert [each.value for each in comparison.findings] == pytest.approx([0.2, -0.2] * 6, abs=0.01)
    assert [each.details["start"] for each in comparison.findings] == pytest.approx(range(4, 52, 4), abs=0.1)
    assert "only until 52.0 s" in comparison.blind_spots[0]
