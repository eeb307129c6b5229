"""What a student of controls does in `sim`."""

import runpy
from pathlib import Path

import numpy as np
import pinocchio
import pytest

from armbridge import Bridge, Fault, InputError, hold_test, kick_test, load_arm
from examples.own_gravity import gravity_torques
from tests.arms import G, Kept, pendulum, saved
from tests.commands import cli

EXAMPLES = Path(__file__).parents[2] / "examples"
LESSONS = (
    "push",
    "step_response",
    "fall",
    "own_gravity",
    "own_dynamics",
    "lqr",
    "wrong_model",
    "pick_and_place",
)


@pytest.mark.parametrize("lesson", LESSONS)
def test_each_lesson_runs(lesson, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / f"{lesson}.py"), run_name="__main__")
    assert capsys.readouterr().out


def test_with_no_trips_a_step_response_is_the_textbooks(tmp_path):
    kp, kd, inertia = 40.0, 1.0, 0.091
    with Bridge(
        saved(tmp_path, pendulum(axis="0 0 1", speed=1, travel=1.2)), rate=5000, trips=False
    ) as bridge:
        kept = Kept(bridge)
        bridge.run(lambda state: kp * (0.8 - state.q) - kd * state.qd, 0.4)
    zeta = kd / (2 * np.sqrt(kp * inertia))
    assert kept.run["q"].max() / 0.8 - 1 == pytest.approx(
        np.exp(-np.pi * zeta / np.sqrt(1 - zeta**2)), rel=0.01
    )


def test_with_no_trips_a_fall_keeps_its_energy_and_with_them_it_is_braked(tmp_path):
    fastest = {}
    for trips in (False, True):
        with Bridge(saved(tmp_path, pendulum(speed=2)), trips=trips) as bridge:
            kept = Kept(bridge)
            bridge.run(lambda state, target: [0.0], 0.5)
        fastest[trips] = kept.run["qd"].max()
    assert fastest[False] == pytest.approx(np.sqrt(2 * 0.3 * G / 0.091), rel=0.005) and fastest[True] < 2.6


def test_trips_are_off_in_sim_alone(tmp_path):
    for backend in ("emulated", "hardware"):
        with pytest.raises(InputError, match="only in sim"):
            Bridge("bench4", backend, trips=False)
    with Bridge("bench4", trips=False, clock="stepped") as bridge:
        bridge.switch("emulated")
        with pytest.raises(Fault, match="tracking"):
            bridge.run(lambda state: bridge.model.gravity_torques(state.q), to="up")


def test_a_function_in_a_file_falls_from_the_command_line_and_is_verified(tmp_path):
    (tmp_path / "mine.py").write_text("def limp(state):\n    return 0 * state.q\n", encoding="utf-8")
    limp, log = ("--controller", f"{tmp_path / 'mine.py'}:limp"), tmp_path / "fall.mcap"
    assert (
        cli("run", "bench4", *limp, "--start", "level", "--seconds", 1, "--no-trips", "--log", log).status
        == 0
    )
    assert cli("replay", log, "--verify", *limp).status == 0
    assert cli("run", "bench4", "--backend", "emulated", "--no-trips").status == 2


def test_a_function_of_the_wrong_form_is_refused():
    with Bridge("bench4") as bridge, pytest.raises(InputError, match=r"\(state, target\)"):
        bridge.run(lambda: 0, 1.0)


def test_the_hold_test_tells_right_gravity_torques_from_wrong(tmp_path):
    with Bridge("bench4") as bridge:
        right = hold_test(bridge, "reach", gravity_torques)
        wrong = hold_test(bridge, "reach", lambda q: 0.98 * np.array(gravity_torques(q)))
        with pytest.raises(InputError, match="4 finite numbers"):
            hold_test(bridge, "reach", lambda q: [1.0])
    assert right.model_torque == pytest.approx([0, -2.8631642, -1.4486415, -0.1582051], abs=0.002)
    assert right.drift.max() < np.radians(0.1) < np.radians(1) < wrong.drift.max()


@pytest.mark.parametrize(("rotor", "passes"), [(0.02, True), (0.0, False)])
def test_the_kick_test_passes_pinocchio_only_if_it_knows_the_rotors(tmp_path, rotor, passes):
    arm = load_arm("bench4", payload={"mass": 0})
    model = pinocchio.buildModelFromUrdf(str(arm.urdf_path))
    model.armature[:], data = rotor, model.createData()
    with Bridge(arm, start="folded") as bridge:
        result = kick_test(
            bridge, lambda *state: pinocchio.aba(model, data, *state), report=tmp_path / "kick.html"
        )
    assert result.moved.max() > np.radians(15) and (result.error.max() < np.radians(0.5)) == passes
    assert "predicted" in (tmp_path / "kick.html").read_text(encoding="utf-8")


def test_the_models_derivatives_are_pinocchios():
    arm, (q, qd, tau) = load_arm("bench4", payload={"mass": 0}), np.random.default_rng(0).normal(size=(3, 4))
    model = pinocchio.buildModelFromUrdf(str(arm.urdf_path))
    model.armature[:] = 0.02
    by_q, by_qd, by_tau = map(
        np.array, pinocchio.computeABADerivatives(model, data := model.createData(), q, qd, tau)
    )
    del data
    A, B = arm.model.linearize(q, qd, tau)
    assert np.abs(A - np.block([[np.zeros((4, 4)), np.eye(4)], [by_q, by_qd]])).max() < 1e-7
    assert np.abs(B - np.vstack([np.zeros((4, 4)), by_tau])).max() < 1e-9
    with pytest.raises(InputError, match="one state"):
        arm.model.linearize(np.zeros((2, 4)))
