"""A base that is tilted or on a wall is named as such, and not as a wrong zero."""

from pathlib import Path

import numpy as np
import pinocchio as pin
import pytest

from armbridge.config.load import load_arm
from tests.commands import cli
from tests.controllers.estimation.diagnosis.planted import URDF, compared, named, robot, run_of

WALL = Path(__file__).parent / "wall"


def up_in_base(rpy):
    return pin.rpy.rpyToMatrix(*rpy)[2]


def test_an_arm_on_a_wall_gets_the_mounting_that_leaves_no_residual(tmp_path):
    mended = tmp_path / "mended.toml"
    result = cli("compare", WALL / "wall.csv", "--arm", WALL / "arm.urdf", "--out", mended, "--json").json
    (finding,) = result["findings"]
    assert (finding["cause"], finding["value"]) == ("mounting", pytest.approx(np.pi / 2))
    assert finding["edit"] == {"mounting": {"rpy": [0, 1.5708, 0]}} and result["unexplained"] == []
    again = cli("compare", WALL / "wall.csv", "--arm", mended, "--json").json
    assert again["findings"] == [] and max(each["torque_rms"] for each in again["joints"].values()) < 0.001


@pytest.mark.parametrize(
    ("stated", "true"),
    [
        ((0, 0, 0), (0.05, -0.08, 0)),
        ((0, 0, 0), (np.pi, 0, 0)),
        ((0, 0, 0), (0.1, 1.4, 0)),
        ((0, np.pi / 2, 0.5), (0, 0, 0)),
        ((0.3, 0, 1.0), (0.3, 0.2, 0)),
    ],
)
def test_the_whole_mounting_is_given_whatever_the_model_had(tmp_path, stated, true):
    real, arm = robot(), load_arm(URDF).changed(mounting={"rpy": list(stated)})
    real.tilt(true)
    comparison = compared(run := run_of(real), tmp_path, arm)
    assert named(comparison) == [("mounting", None)]
    (finding,), (mend,) = comparison.findings, comparison.mends
    assert up_in_base(finding.details["rpy"]) == pytest.approx(up_in_base(true), abs=0.003)
    assert finding.value == pytest.approx(np.arccos(up_in_base(stated) @ up_in_base(true)), abs=0.003)
    assert named(compared(run, tmp_path, arm.changed(**mend.edit))) == []
