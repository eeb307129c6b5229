"""What is planted in a joint, and hidden from its arm file, is found. The closed forms are scipy's."""

import numpy as np
import pytest
from scipy import signal

from armbridge import read_log
from tests.arms import pendulum, saved
from tests.commands import cli

TORQUE = 'motor = "DM4310"\nrotor_inertia = 0.009\nkp = 30\nkd = 1.0\nvelocity = 4\neffort = 9\n'
SERVO = (
    'motor = "STS3215"\nrotor_inertia = 0.009\nservo_stiffness = 15\nservo_damping = 1.0\n'
    "velocity = 2.4\neffort = 2.2\n"
)
INERTIA = 0.1  # of the pendulum with its rotor


def arm(folder, keys, planted="", *, more="", hidden="", axis="0 0 1"):
    driver = "damiao" if "DM4310" in keys else "feetech"
    text = f'rate = {200 if driver == "damiao" else 50}\n{more}\n[bus]\ndriver = "{driver}"\n'
    text += f"[joints.hinge]\ncalibrated = true\n{keys}\n[plant]\n{hidden}\n[plant.joints.hinge]\n{planted}"
    return saved(folder, pendulum(axis=axis), text)


def measured(path, test, *options, backend="sim"):
    where = "--backend", backend, "--clock", "stepped"
    result = cli("measure", path, "--joint", "hinge", "--test", test, *where, "--json", *options)
    assert result.status == 0, result.err
    return result.json


def bandwidth(inertia, damping, stiffness):
    frequency, response = signal.freqresp(
        ([stiffness], [inertia, damping, stiffness]), np.linspace(1, 99, 9999)
    )
    return frequency[np.argmax(np.abs(response) < np.sqrt(0.5))] / (2 * np.pi)


def test_a_step_has_the_figures_of_its_closed_form_and_the_gains_given_damp_it(tmp_path):
    path = arm(tmp_path, TORQUE, "rotor_inertia = 0.029")
    found = measured(path, "step", "--amplitude", "2deg")
    t, y = signal.step(([30], [0.12, 1, 30]), T=np.linspace(0, 2, 2001))
    assert found["amplitude"] == pytest.approx(np.radians(2))
    assert found["rise"] == pytest.approx(t[np.argmax(y > 0.9)] - t[np.argmax(y > 0.1)], rel=0.03)
    assert found["overshoot"] == pytest.approx(100 * (y.max() - 1), rel=0.05)
    assert found["settling"] == pytest.approx(t[np.abs(y - 1) > 0.05][-1], rel=0.03)
    kd = found["keys"]["joints"]["hinge"]["kd"]
    assert kd == pytest.approx(2 * 0.8 * np.sqrt(30 * 0.12), rel=0.05)
    assert measured(path, "step", "--set", f"hinge.kd={kd}")["overshoot"] < 3


def test_a_chirp_finds_the_bandwidth_and_delay_of_a_torque_servo(tmp_path):
    path = arm(tmp_path, TORQUE, "rotor_inertia = 0.109\nviscous = 1.0", hidden="delay = 0.012")
    found = measured(path, "chirp", "--report", tmp_path / "chirp.html")
    assert found["bandwidth"] == pytest.approx(bandwidth(0.2, 2.0, 30), rel=0.03)
    assert found["damping_ratio"] == pytest.approx(2 / (2 * np.sqrt(30 * 0.2)), rel=0.05)
    assert found["delay"] == pytest.approx(0.012, rel=0.1) == found["keys"]["delay"]
    assert "frequency (Hz)" in (tmp_path / "chirp.html").read_text(encoding="utf-8")


def test_a_chirp_finds_the_bandwidth_and_stiffness_of_a_position_servo(tmp_path):
    found = measured(arm(tmp_path, SERVO, "servo_stiffness = 8\ncoulomb = 0.03"), "chirp", backend="emulated")
    assert found["bandwidth"] == pytest.approx(bandwidth(INERTIA, 1.0, 8), rel=0.1)
    assert found["linear_bandwidth"] == pytest.approx(bandwidth(INERTIA, 1.0, 8), rel=0.03)
    keys = found["keys"]["joints"]["hinge"]
    assert (keys["servo_stiffness"], keys["servo_damping"]) == pytest.approx((8, 1.0), rel=0.05)


def test_friction_is_found_on_a_torque_servo_under_a_weight_that_the_model_lacks(tmp_path):
    path = arm(
        tmp_path,
        TORQUE,
        "coulomb = 0.3\nviscous = 0.2",
        hidden="payload.mass = 0.1\npayload.com = [0.3, 0, 0]",
        axis="0 1 0",
    )
    keys = measured(path, "friction", "--amplitude", 0.2)["keys"]["joints"]["hinge"]
    assert keys == pytest.approx({"coulomb": 0.3, "viscous": 0.2}, rel=0.05)


def test_friction_and_a_dead_zone_are_told_apart_on_a_position_servo(tmp_path):
    path, log = arm(tmp_path, SERVO, "coulomb = 0.25\nservo_play = 0.02"), tmp_path / "passes.mcap"
    assert measured(path, "friction", "--log", log, "--amplitude", 0.15, backend="emulated")[
        "coulomb"
    ] == pytest.approx(0.25, rel=0.05)
    assert len(read_log(log).t) and len(read_log(tmp_path / "passes-half-gain.mcap").t)
    found = measured(path, "backlash", backend="emulated")
    assert found["backlash"] == pytest.approx(0.02, rel=0.1) == found["keys"]["joints"]["hinge"]["servo_play"]
    assert found["behind_encoder"] is None
    assert "play behind its encoder cannot show" in " ".join(found["notes"])


@pytest.mark.parametrize("gap", [0.0, 0.015])
def test_backlash_behind_the_encoder_is_felt_where_the_link_balances_and_never_invented(tmp_path, gap):
    keys = TORQUE.replace("kd = 1.0", "kd = 1.0\ncoulomb = 0.1")
    found = measured(arm(tmp_path, keys, f"backlash = {gap}", axis="0 1 0"), "backlash", "--start", 1.0)
    assert found["pose"] == pytest.approx([np.pi / 2], abs=0.05)
    assert found["backlash"] == (pytest.approx(gap, rel=0.1) if gap else None)


def test_a_joint_that_cannot_shed_its_weight_says_that_backlash_cannot_show(tmp_path):
    path = arm(tmp_path, TORQUE + "lower = -0.5\nupper = 0.5", "backlash = 0.02", axis="0 1 0")
    found = measured(path, "backlash")
    assert found["backlash"] is None
    assert "keeps its gears on one flank" in found["notes"][0]


def test_a_joint_that_friction_holds_gets_no_figures_and_no_gains(tmp_path):
    found = measured(arm(tmp_path, TORQUE, "coulomb = 2"), "step", "--amplitude", 0.02)
    assert (found["rise"], found["damping_ratio"], found["keys"]) == (None, None, {})
    assert "hardly moved" in found["notes"][0]


def test_the_test_moves_away_from_a_limit_and_keeps_clear_of_the_scene(tmp_path):
    ball = '<collision><origin xyz="0.3 0 0"/><geometry><sphere radius="0.02"/></geometry></collision>'
    scene = "[scene]\nclearance = 0.005\nobstacles.wall = { box = [0.4, 0.02, 0.2], xyz = [0.3, 0.15, 0] }"
    path, log = arm(tmp_path, TORQUE + "lower = 0", more=scene), tmp_path / "test.mcap"
    saved(tmp_path, pendulum(axis="0 0 1", link_extra=ball))
    found = measured(path, "step", "--start", 0, "--log", log)
    q = read_log(log).q
    assert found["overshoot"] > 30
    assert q.min() > -0.001 and 0.3 * np.sin(q.max()) + 0.02 < 0.14 - 0.005
    refused = cli("measure", path, "--joint", "hinge", "--test", "friction", "--start", 0, "--amplitude", 0.3)
    assert refused.status == 2
    assert "clear of its limits and of anything to hit" in refused.err


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--joint", "elbo", "--test", "step"), "elbow"),
        (("--joint", "elbow", "--test", "bode"), "chirp"),
        (("--joint", "elbow", "--test", "step", "--amplitude", "3mm"), "--amplitude 3mm"),
        (("--joint", "elbow", "--test", "step", "--set", "kq=1"), "kp"),
        (("--joint", "elbow", "--test", "step", "--set", "elbow.kp=0"), "follows no target"),
        (("--joint", "elbow", "--test", "step", "--report", "out.csv"), ".html"),
    ],
)
def test_bad_input_is_refused_by_name(options, words):
    result = cli("measure", "bench4", *options)
    assert (result.status, words in result.err) == (2, True), result.err
