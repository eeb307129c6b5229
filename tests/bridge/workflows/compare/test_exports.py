"""A table exported from a log gives the results of that log."""

import numpy as np
import pytest

from armbridge.bridge import Bridge
from armbridge.config.load import load_arm
from armbridge.hardware.loops import servos_of
from armbridge.logs.read import read_log
from armbridge.runtime.controllers import make_controller
from armbridge.workflows.compare.compare import compare
from armbridge.workflows.identify.efforts import efforts_to_fit
from tests.commands import cli
from tests.controllers.estimation.diagnosis.planted import named


@pytest.fixture(scope="module", params=["sim", "emulated"])
def logs(request, tmp_path_factory):
    """A run under the drives' own loops, and its table."""
    folder, arm = tmp_path_factory.mktemp("exported"), load_arm("bench4").changed(rate=200)
    with Bridge(arm, request.param, clock="stepped", log=folder / "run.mcap") as bridge:
        bridge.run(make_controller("impedance", arm), 2.5, motion="sweep")
    assert cli("export", folder / "run.mcap", folder / "run.csv").status == 0
    return read_log(folder / "run.mcap"), read_log(folder / "run.csv", arm)


def test_compare_finds_the_same_in_both(logs):
    logged, table = map(compare, logs)
    assert named(table) == named(logged) and table.sources == logged.sources == ("drive",) * 4
    assert table.position_rms == pytest.approx(logged.position_rms, rel=0.01, abs=1e-9)


def test_identify_is_given_the_same_efforts(logs):
    logged, table = (efforts_to_fit(log.recording, servos_of(log.arm)).effort for log in logs)
    np.testing.assert_allclose(table, logged, atol=1e-5)


def test_a_joints_sign_and_offset_apply_to_what_its_drive_was_sent(logs):
    table = logs[1]
    turned = read_log(table.path, table.arm, mapping=["base.sign=-1", "base.offset=0.5"]).recording.drive
    drive = table.recording.drive
    np.testing.assert_allclose(turned.position[:, 0], 0.5 - drive.position[:, 0])
    np.testing.assert_array_equal(turned.torque[:, 0], -drive.torque[:, 0])
    np.testing.assert_array_equal(turned.kp, drive.kp)
