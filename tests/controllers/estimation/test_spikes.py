from dataclasses import replace

import numpy as np
import pytest

from armbridge import load_model
from armbridge.logs.log import Log
from armbridge.workflows.compare.compare import compare
from armbridge.workflows.identify.identify import identify
from armbridge_controllers.estimation.recording import Recording
from armbridge_controllers.estimation.spikes import spikes, without_spikes
from tests.arms import pendulum, saved
from tests.controllers.estimation.fitting.runs import RealArm

T = np.arange(20_000) / 200


@pytest.fixture(scope="module")
def log():
    real = RealArm("bench4")
    return Log(real.arm, real.record(seconds=4, rate=100))


def spiked(log, signal, size):
    values = getattr(log.recording, signal).copy()
    values[150, 2] += size
    return replace(log, recording=replace(log.recording, **{signal: values}))


@pytest.mark.parametrize(("signal", "size"), [("q", 0.3), ("q", -40.0), ("effort", 10.0), ("effort", -1e9)])
def test_one_wild_sample_is_told_of_and_leaves_the_scores_as_they_were(log, signal, size):
    clean, found = compare(log), compare(spiked(log, signal, size))
    assert "of elbow spikes" in found.notes[0] and "at 1.500 s" in found.notes[0]
    assert found.findings == () and clean.notes == ()
    assert found.torque_rms == pytest.approx(clean.torque_rms, rel=0.05)


def test_a_fit_tells_of_it_too(log):
    found = identify([spiked(log, "effort", 500.0)])
    assert "effort of elbow spikes" in found.notes[0] and found.fit.after.pooled < 0.02


def test_a_pulse_that_was_both_sent_and_measured_is_kept(log):
    effort = spiked(log, "effort", 10.0).recording.effort
    recording = replace(log.recording, effort=effort, command=np.roll(effort, -1, axis=0))
    assert without_spikes(log.arm.model, recording) is recording


@pytest.mark.parametrize(
    "signal",
    [
        np.random.default_rng(0).normal(size=len(T)),
        np.sign(np.cos(3 * T)),
        np.sin(np.floor(10 * T) / 10),
        np.exp(-30 * (T % 5)) * np.sin(150 * (T % 5)),
    ],
    ids=["noise", "steps", "slow updates", "ringing"],
)
def test_what_real_signals_do_is_no_spike(signal):
    assert not spikes(T, signal[:, None], np.array([0.01])).any()


def test_a_waypoint_is_no_spike():
    assert not spikes(np.arange(30.0), np.eye(30)[:, [12]], np.array([0.01])).any()


def test_a_lone_waypoint_among_dense_rows_is_no_spike():
    t = np.concatenate([np.arange(50) * 0.02, [3.0], 5 + np.arange(50) * 0.02])
    assert not spikes(t, np.eye(101)[:, [50]], np.array([0.01])).any()


@pytest.mark.parametrize("moves", [True, False])
def test_a_pulse_of_torque_is_kept_if_the_joint_felt_it(tmp_path, moves):
    model = load_model(saved(tmp_path, pendulum(axis="0 0 1")))
    t, effort = np.arange(200) * 0.01, 0.01 * np.random.default_rng(0).normal(size=(200, 1))
    effort[100:104] += 0.8
    q = np.cumsum(np.cumsum(effort, axis=0), axis=0) * 0.01**2 / 0.091 * moves
    recording = Recording(("hinge",), t, q, np.array([True]), effort=effort)
    assert (without_spikes(model, recording).effort.max() > 0.7) == moves
