import pytest

from armbridge.config.load import load_arm
from tests.commands import cli


def test_the_demo_holds_kicks_finds_the_payload_and_friction_and_cuts_the_error_fivefold(tmp_path):
    result = cli("demo", "--out", tmp_path, "--json")
    figures = result.json
    assert result.status == 0
    assert figures["hold_drift_deg"] < 1
    assert figures["kick_error_deg"] < 0.5
    assert {finding["cause"] for finding in figures["findings"]} == {"payload", "friction"}
    assert figures["tracking_rms_before"] >= 5 * figures["tracking_rms_after"]
    assert figures["cube_lifted"] > 0.05 and figures["cube_missed_by"] < 0.005
    fitted = load_arm(tmp_path / "fitted/arm.toml").model
    true = load_arm(tmp_path / "bench4.toml").twin().model
    level = [0, 1.57, 0, 0]
    assert fitted.gravity_torques(level) == pytest.approx(true.gravity_torques(level), abs=0.05)
    assert cli("demo", "--out", tmp_path).status == 2
