"""Recordings of real arms get the verdicts that their publishers' own figures support."""

import pytest

from armbridge.config.load import load_arm
from armbridge.logs.read import read_log
from armbridge.workflows.compare.compare import compare
from tests.commands import cli
from tests.shared_files import shared


def test_the_tx40_shows_the_viscous_friction_that_its_authors_published():
    gears = {f"joint_{n}": {"gear": gear} for n, gear in enumerate([32, 32, 45, 48, 45, 32], start=1)}
    arm = load_arm(shared("logs/staubli_tx40/tx40_mdh_modified.urdf")).changed(joints=gears)
    arm = arm.changed(joints={"joint_4": {"sign": -1}, "joint_6": {"coupling": {"joint_5": 32}}})
    columns = ["period=0.0002", "position=Joint_{n}", "effort=Joint_{n}", "effort_file=curr_data.csv"]
    mapping = [*columns, "motor_side=true", "joint_2.offset=-1.5708", "joint_3.offset=1.5708"]
    findings = compare(read_log(shared("logs/staubli_tx40/pos_read_data.csv"), arm, mapping=mapping)).findings
    assert [finding.cause for finding in findings[:6]] == ["friction"] * 6
    viscous = {finding.joint: finding.details["viscous"] for finding in findings[:6]}
    assert [viscous[f"joint_{n}"] for n in range(1, 5)] == pytest.approx([8.11, 5.60, 1.98, 1.11], rel=0.15)


def test_the_widowx_bag_compares_and_its_one_moving_joint_has_friction():
    folder = shared("logs/widowx_wx200_rosbag")
    units = "--map", "effort_unit=mA", "--map", "torque_constant=1.8"
    result = cli(
        "compare", folder / "waist_diagnostics.bag", "--arm", folder / "wx200.urdf", *units, "--json"
    )
    assert result.status == 0
    assert [each["joint"] for each in result.json["findings"] if each["cause"] == "friction"] == ["waist"]
    assert "shoulder" in result.json["unexplained"]
