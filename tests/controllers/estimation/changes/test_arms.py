"""A slice of `benchmarks.planted_changes`: runs that Pinocchio made, and runs of a real arm."""

import pytest

from armbridge import compare, load_arm
from benchmarks.planted_changes import Bench
from tests.commands import cli
from tests.shared_files import shared


@pytest.mark.parametrize(
    ("cause", "joint", "value"),
    [(None, None, 0), ("zero", 1, 0.15), ("torque_scale", 0, 0.75), ("delay", None, -0.03)],
)
def test_a_change_since_a_run_with_another_motion_is_found_though_the_model_is_rough(
    tmp_path, cause, joint, value
):
    made = Bench(shared("urdf/dfki_double_pendulum/double_pendulum.urdf"), 2, seed=4)
    good = made.record(tmp_path / "good.csv", seconds=5)
    result = compare(
        made.record(tmp_path / "run.csv", cause, joint, 5), made.arm, baseline=good, charts=False
    )
    expected = [(cause, None if joint is None else made.names[joint], pytest.approx(value, rel=0.1))]
    assert [(x.cause, x.joint, x.value) for x in result.changes] == (expected if cause else [])


def test_a_payload_on_position_servos_is_found_from_their_sag(tmp_path):
    made = Bench(load_arm("bench4").urdf_path, 4, seed=4, servos=True)
    good, run = (made.record(tmp_path / f"{x}.csv", x, seconds=6) for x in (None, "payload"))
    assert [x.cause for x in compare(run, made.arm, baseline=good, charts=False).changes] == ["payload"]


def test_real_runs_of_one_arm_with_different_motions_show_no_change(tmp_path):
    urdf, arm = shared("urdf/so101/so101_new_calib.urdf"), tmp_path / "so101.toml"
    cli("init", urdf, "--driver", "feetech", "--motor", "STS3215-12V", "--out", arm)
    names = "hover_positions", "ramp_motion", "single_joint_wrist_roll"
    result = compare([shared(f"logs/so101_sage/{name}.csv") for name in names], arm)
    assert result.changes == [] and "No change in the arm" in result.verdict
    assert "stop at wrist_roll" in str(result)
