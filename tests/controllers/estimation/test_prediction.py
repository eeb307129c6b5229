"""Predictions of a turntable of 0.091 kg m^2, whose motion has a closed form."""

from dataclasses import replace

import numpy as np
import pytest

from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.servo import Servos
from armbridge_controllers.estimation.prediction import predict
from armbridge_controllers.estimation.recording import Recording
from armbridge_urdf.errors import InputError
from armbridge_urdf.parse import parse_urdf
from tests.arms import pendulum

MODEL, INERTIA = Model(parse_urdf(pendulum(axis="0 0 1"), source="turntable")), 0.091
T = np.arange(0, 3, 0.001)
Q, QD = np.sin(3 * T)[:, None], 3 * np.cos(3 * T)[:, None]
TORQUE = -9 * INERTIA * Q


def recording(rows=slice(None), **signals):
    signals = {name: values[rows] for name, values in ({"q": Q} | signals).items()}
    return Recording(("hinge",), T[rows], measured=np.array([True]), **signals)


@pytest.mark.parametrize("horizon", [0.1, 0.3])
def test_a_torque_that_is_too_high_gives_half_a_t_squared(horizon):
    prediction = predict(MODEL, recording(qd=QD, command=TORQUE + 0.5), horizon=horizon)
    assert prediction.error == pytest.approx(-0.5 * 0.5 / INERTIA * horizon**2, rel=0.04)


def test_the_command_is_preferred_to_the_target_and_that_to_the_effort():
    servos = replace(Servos.unknown(1), stiffness=np.array([30.0]), damping=np.array([2.0]))
    # A row's target holds for a step, so it is where the joint should be at the end of that step.
    right = {"command": TORQUE, "target": Q + 0.001 * QD + (TORQUE + 2 * QD) / 30, "effort": TORQUE}
    for first, source in enumerate(right):
        wrong = dict.fromkeys(list(right)[first + 1 :], Q + 5)
        prediction = predict(MODEL, recording(qd=QD, **{source: right[source]}, **wrong), servos=servos)
        assert prediction.sources == (source,)
        assert np.abs(prediction.error).max() < 0.002


def test_the_arms_delay_applies_to_commands_and_not_to_efforts():
    servos = replace(Servos.unknown(1), delay=0.05)
    early = -9 * INERTIA * np.sin(3 * (T + 0.05))[:, None]
    for signals in ({"command": early}, {"effort": TORQUE}):
        assert np.abs(predict(MODEL, recording(qd=QD, **signals), servos=servos).error[5:]).max() < 0.001


def test_a_late_logged_velocity_is_not_trusted():
    prediction = predict(MODEL, recording(qd=np.roll(QD, 60), command=TORQUE))
    assert np.abs(prediction.error[3:]).max() < 0.001


def test_no_prediction_spans_a_gap():
    ends = predict(MODEL, recording((T < 1.4) | (T > 1.6), command=TORQUE)).t
    assert ends.min() < 1 < 2 < ends.max() and not ((ends > 1.4) & (ends < 1.7)).any()


def test_a_joint_with_no_signal_is_not_scored():
    assert not predict(MODEL, recording()).scored.any()


@pytest.mark.parametrize("horizon", [0, -1, 1e9, float("nan")])
def test_an_impossible_horizon_is_refused(horizon):
    with pytest.raises(InputError, match="horizon"):
        predict(MODEL, recording(command=TORQUE), horizon=horizon)
