import numpy as np
import pytest

from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.conditioning import condition
from armbridge_controllers.estimation.recording import Recording
from armbridge_urdf.errors import InputError
from armbridge_urdf.parse import parse_urdf
from tests.arms import pendulum

MODEL = Model(parse_urdf(pendulum(travel=1.5), source="pendulum"))


def swing(t, **more):
    q = np.sin(3 * t)[:, None]
    effort = -9 * 0.091 * q - 9.81 * 0.3 * np.cos(q)
    return Recording(("hinge",), t, **({"q": q, "measured": np.array([True]), "effort": effort} | more))


def assert_true_derivatives(signals, tolerance):
    t = signals.t[signals.sound]
    assert signals.qd[signals.sound, 0] == pytest.approx(3 * np.cos(3 * t), abs=3 * tolerance)
    assert signals.qdd[signals.sound, 0] == pytest.approx(-9 * np.sin(3 * t), abs=9 * tolerance)


def test_real_timestamps_are_used_and_a_gap_is_reported_and_not_differentiated_across():
    t = np.cumsum(np.random.default_rng(0).uniform(0.013, 0.020, 400))
    t[200:] += 0.2 - (t[200] - t[199])
    signals = condition(MODEL, swing(t), cutoff=5)
    assert signals.gaps == (pytest.approx((t[199], 0.2)),)
    assert "200 ms" in signals.notes[0]
    assert not ((signals.t > t[199]) & (signals.t < t[200])).any()
    assert_true_derivatives(signals, 0.03)


def test_a_jump_at_a_break_causes_no_acceleration():
    t = np.arange(0, 4, 0.002)
    jumped = (np.sin(3 * t) + 0.4 * (np.arange(len(t)) >= 1000))[:, None]
    assert_true_derivatives(condition(MODEL, swing(t, q=jumped, breaks=(1000,))), 0.02)


def test_a_coarser_encoder_gets_a_lower_cutoff():
    t = np.arange(0, 8, 0.002)
    fine, coarse = (
        condition(MODEL, swing(t, q=np.round(swing(t).q / step) * step)) for step in (1e-12, 3e-3)
    )
    assert coarse.cutoff < fine.cutoff / 2
    assert_true_derivatives(coarse, 0.05)


def test_unpowered_and_missing_samples_are_not_usable():
    t = np.arange(0, 6, 0.002)
    effort = np.where(((t > 4) & (t < 4.5))[:, None], np.nan, swing(t).effort)
    signals = condition(MODEL, swing(t, effort=effort, powered=t > 2))
    usable = signals.t[signals.usable[:, 0]]
    assert usable.min() > 2 and not ((usable > 4) & (usable < 4.5)).any()
    assert len(usable) / signals.rate > 2.5
    assert "motors off" in signals.notes[0]


def test_a_joint_resting_on_its_limit_is_left_out():
    t = np.arange(0, 6, 0.002)
    signals = condition(MODEL, swing(t, q=np.minimum(1.5, 0.1 * t**2)[:, None]))
    assert signals.t[signals.usable[:, 0]].max() < np.sqrt(15)


def test_too_short_a_log_is_refused():
    with pytest.raises(InputError, match="record for longer"):
        condition(MODEL, swing(np.arange(5) * 0.01))
