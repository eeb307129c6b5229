"""A plant that differs from its model, and settings that must not be dropped in silence."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from armbridge import Bridge, Impedance, InputError, load_arm, load_model
from tests.arms import G, Kept, pendulum, saved
from tests.commands import cli

INPUTS = Path(__file__).parent / "inputs"


def held(arm, backend="sim", seconds=1.0, **options):
    with Bridge(arm, backend, clock="stepped", **options) as bridge:
        kept = Kept(bridge)
        bridge.run(Impedance(bridge.model), seconds)
    return kept.run


def test_changes_are_merged_with_the_file_and_checked_like_it():
    arm = load_arm(
        "bench4", rate=np.float64(200), joints={"elbow": {"coulomb": 0.3}}, poses={"x": np.zeros(4)}
    )
    assert (arm.rate, arm.joints[2].coulomb, arm.joints[2].rotor_inertia) == (200, 0.3, 0.02)
    assert load_model(arm) is arm.model and load_arm("bench4").joints[2].coulomb is None
    for changes, words in [
        ({"paylaod": {"mass": 1}}, "payload"),
        ({"links": {"forarm": {"mass": 1}}}, "forearm"),
        ({"plant": {"joints": {"elbo": {"coulomb": 1}}}}, "elbow"),
        ({"plant": {"delay": -1}}, "plant.delay"),
    ]:
        with pytest.raises(InputError, match=words):
            load_arm("bench4", **changes)


def test_a_links_mass_scales_its_inertia(tmp_path):
    model = load_arm(saved(tmp_path, pendulum()), links={"bob": {"mass": 3}}).model
    assert model.mass_matrix([0]) == pytest.approx(3 * 0.091)
    assert model.gravity_torques([0]) == pytest.approx(-3 * 0.3 * G)


@pytest.mark.parametrize("backend", ["sim", "emulated"])
def test_the_plant_is_heavier_than_the_model(tmp_path, backend):
    arm = load_arm(
        saved(tmp_path, pendulum()),
        plant={"links": {"bob": {"mass": 1.1}}, "payload": {"mass": 0.1, "com": [0.5, 0, 0]}},
    )
    run = held(arm, backend, 2.0)
    assert run["effort"][-1] == pytest.approx(-G * (0.33 + 0.05) * np.cos(run["q"][-1]), rel=0.002)
    assert arm.model.gravity_torques([0]) == pytest.approx(-0.3 * G)


@pytest.mark.parametrize("backend", ["sim", "emulated"])
def test_readings_have_the_noise_and_the_steps_asked_for_and_repeat_by_seed(backend):
    joints = {
        "base": {"position_noise": 1e-3, "velocity_noise": 0.01, "coulomb": 5},
        "elbow": {"encoder_step": 0.003},
    }
    arms = [
        load_arm(
            "bench4", plant={"joints": joints, "seed": seed}, emulator={"joints": {"base": {"coulomb": 5}}}
        )
        for seed in (1, 1, 2)
    ]
    first, again, other = (held(arm, backend) for arm in arms)
    assert (first["q"][:, 0].std(), first["qd"][:, 0].std()) == pytest.approx((1e-3, 0.01), rel=0.15)
    assert first["q"][:, 2] == pytest.approx(
        0.003 * np.round(first["q"][:, 2] / 0.003), abs=2e-5
    )  # the wire rounds
    assert (first["q"] == again["q"]).all() and (first["q"] != other["q"]).any()


def test_a_delay_and_friction_that_the_model_lacks_act_in_sim(tmp_path):
    plant = {"delay": 0.02, "joints": {"hinge": {"coulomb": 0.04}}}
    with Bridge(load_arm(saved(tmp_path, pendulum(axis="0 0 1")), plant=plant)) as bridge:
        state = bridge.run(lambda state: [0.1], 0.102)
    assert state.qd == pytest.approx([0.06 * 0.08 / 0.091])


def test_sim_says_that_it_leaves_the_emulators_payload_out(tmp_path, caplog):
    result = cli("run", saved(tmp_path, pendulum(), "[emulator.payload]\nmass = 0.2"), "--seconds", 0.1)
    assert result.status == 0 and "emulator.payload" in result.err and "[plant]" in result.err
    assert cli("run", "bench4", "--seconds", 0.1).err == ""


@pytest.mark.parametrize("setting", ["kp=2", "kp=100", "hinge.kd=1"])
def test_a_gain_that_cannot_reach_a_position_servo_is_said_not_to(tmp_path, setting):
    keys = '[bus]\ndriver = "feetech"\n[joints.hinge]\nmotor = "STS3215"\nrotor_inertia = 0.03'
    arm = saved(tmp_path, pendulum(axis="0 0 1", effort=2), f"rate = 100\n{keys}")
    result = cli("run", arm, "--seconds", 0.1, "--set", setting)
    assert result.status == 0 and "does not reach hinge" in result.err and "servo_p" in result.err


def test_pybullets_warnings_stay_out_of_json():
    command = [
        sys.executable,
        "-m",
        "armbridge",
        "run",
        INPUTS / "skew_finger.urdf",
        "--seconds",
        "0.1",
        "--json",
    ]
    assert json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["ok"]


def test_pybullets_warnings_stay_out_of_a_run_among_objects(capfd):
    ball = {"sphere": 0.02, "mass": 0.1, "xyz": [1, 1, 0]}
    with Bridge(load_arm(INPUTS / "skew_finger.urdf", scene={"objects": {"ball": ball}})) as bridge:
        bridge.world.push([1, 0, 0], 0.1, "finger")
        bridge.run(Impedance(bridge.model), 0.1)
        bridge.world.camera()
    assert capfd.readouterr().out == ""


def test_a_slow_loops_simulation_does_not_differ_from_its_own_model(tmp_path):
    from armbridge.logs.read import read_log

    assert cli("run", INPUTS / "robot.toml", "--to", "L4", "--log", tmp_path / "l4.mcap").status == 0
    recording = read_log(tmp_path / "l4.mcap").recording
    cruising = recording.qd[:, 0] > 0.99 * recording.qd[:, 0].max()
    assert np.median(recording.effort[cruising, 0]) == pytest.approx(161, rel=0.1)
    compared = cli("compare", tmp_path / "l4.mcap", "--json")
    assert compared.status == 0 and not compared.json["findings"]
    assert "placeholder" not in cli("check", INPUTS / "robot.urdf").out
