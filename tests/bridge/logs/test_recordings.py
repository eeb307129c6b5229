"""Recordings of real arms, against the conversions that their publishers give."""

import numpy as np

from armbridge.config.load import load_arm
from armbridge.logs.read import read_log
from tests.commands import cli
from tests.shared_files import shared


def columns(table, stem, count):
    return np.column_stack([table[f"{stem}{number}"] for number in range(1, count + 1)])


def test_a_table_with_numbered_columns():
    folder = shared("logs/dfki_double_pendulum")
    mapping = ["position=pos_meas{n}", "effort=tau_meas{n}"]
    recording = read_log(
        folder / "trajectory_11.csv", folder / "double_pendulum.urdf", mapping=mapping
    ).recording
    table = np.genfromtxt(folder / "trajectory_11.csv", delimiter=",", names=True)
    np.testing.assert_array_equal(recording.t, table["time"])
    np.testing.assert_array_equal(recording.q, columns(table, "pos_meas", 2))
    np.testing.assert_array_equal(recording.effort, columns(table, "tau_meas", 2))


def test_a_table_in_milliseconds_with_garbage_in_unused_columns():
    folder = shared("logs/kinova_gen3")
    mapping = ["time_unit=ms", "position=Position{n}", "effort=TorqueSm{n}"]
    recording = read_log(folder / "opti_traj_testing1.csv", folder / "gen3.urdf", mapping=mapping).recording
    table = np.genfromtxt(folder / "opti_traj_testing1.csv", delimiter=",", names=True)
    np.testing.assert_allclose(recording.t, table["Time"] / 1000)
    np.testing.assert_array_equal(recording.q, columns(table, "Position", 7))
    np.testing.assert_array_equal(recording.effort, columns(table, "TorqueSm", 7))


def test_two_files_of_motor_side_values_with_no_time():
    folder = shared("logs/staubli_tx40")
    arm = load_arm(folder / "tx40_mdh_modified.urdf")
    names, ratios, offsets = (
        arm.joint_names,
        (32, 32, 45, -48, 45, 32),
        np.pi / 2 * np.array([0, -1, 1, 0, 0, 0]),
    )
    joints = {name: {"gear": abs(g), "sign": g // abs(g)} for name, g in zip(names, ratios, strict=True)}
    joints[names[5]]["coupling"] = {names[4]: 32}
    mapping = {"period": 2e-4, "position": "Joint_{n}", "effort": "Joint_{n}", "effort_file": "curr_data.csv"}
    mapping["joints"] = {name: {"offset": offset} for name, offset in zip(names, offsets, strict=True)}
    arm = arm.changed(joints=joints, **{"import": {**mapping, "motor_side": True}})
    recording = read_log(folder / "pos_read_data.csv", arm, end=7.5).recording

    gears = np.diag(ratios)
    gears[5, 4] = 32
    angles, torques = (
        np.loadtxt(folder / name, delimiter=",", skiprows=1)[:37501]
        for name in ("pos_read_data.csv", "curr_data.csv")
    )
    np.testing.assert_allclose(recording.q, np.linalg.solve(gears, angles.T).T + offsets, atol=1e-12)
    np.testing.assert_allclose(recording.effort, torques @ gears, atol=1e-12)


def test_a_ros1_bag_opens_plays_back_and_compares():
    folder = shared("logs/widowx_wx200_rosbag")
    arguments = folder / "waist_diagnostics.bag", "--arm", folder / "wx200.urdf", "--json"
    played = cli("replay", *arguments, "--no-view").json
    assert played["samples"] == 10598
    assert played["joints"]["waist"]["highest"] > 3.1
    assert "state effort_unit" in played["notes"][0]
    compared = cli(
        "compare", *arguments, "--map", "effort_unit=mA", "--map", "torque_constant=1.8", "--to", 20
    )
    assert compared.status == 0
    assert "findings" in compared.json
