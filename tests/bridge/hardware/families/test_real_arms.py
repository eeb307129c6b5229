"""Published robot descriptions on each family, with the commands alone, and the example arm files."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from armbridge import Bridge, ComputedTorque, Impedance
from armbridge.config.load import load_arm
from armbridge.hardware.wiring import family_of, setup_of
from benchmarks.servo_arms import on_servos
from tests.bridge.hardware.families.emulate_command import emulate
from tests.commands import cli
from tests.shared_files import shared

EXAMPLES = Path(__file__).parents[4] / "examples" / "arms"
URDFS = {
    "so101": "so101/so101_new_calib.urdf",
    "open_manipulator_x": "open_manipulator_x/open_manipulator_x.urdf",
    "widowx_250s": "widowx_wx250s/wx250s.urdf",
    "yam": "i2rt_yam/yam.urdf",
    "openarm": "openarm/openarm.urdf",
}


@pytest.mark.realtime
@pytest.mark.parametrize(
    ("name", "driver", "motor", "controller"),
    [
        ("so101", "feetech", "sts3215", "impedance"),
        ("open_manipulator_x", "dynamixel", "XM430-W350", "computed-torque"),
        ("open_manipulator_x", "dynamixel", "MX-64,MX-106:2,MX-64:2,MX-64,MX-28", "computed-torque"),
        ("yam", "damiao", "DM4340", "computed-torque"),
        ("openarm", "damiao", "dm8009", "computed-torque"),
    ],
)
def test_an_arm_goes_through_init_emulate_run_and_compare(tmp_path, name, driver, motor, controller):
    arm, log, urdf = tmp_path / "arm.toml", tmp_path / "run.mcap", shared(f"urdf/{URDFS[name]}")
    assert cli("init", urdf, "--driver", driver, "--motor", motor, "--calibrated", "--out", arm).status == 0
    home = load_arm(arm).home
    goal = ",".join(map(str, [home[0] + 0.4, home[1] + 0.15, *home[2:]]))
    with emulate(arm) as served:
        options = ("--controller", controller, f"--to={goal}", "--log", log, "--rate", 100)
        run = cli("run", arm, "--backend", "hardware", "--port", served.port, *options)
    assert run.status == 0, run.err
    assert served.state["q"] == pytest.approx(home, abs=0.05)
    assert not any(served.state["powered"])
    scores = cli("compare", log, "--json").json["joints"]
    assert max(score["position_rms"] for score in scores.values()) < 0.03


def example(name, urdf, folder):
    copy = Path(shutil.copy(EXAMPLES / f"{name}.toml", folder))
    wanted = next(line for line in copy.read_text().splitlines() if line.startswith("urdf = "))
    shutil.copy(shared(f"urdf/{urdf}"), folder / wanted.split('"')[1])
    return load_arm(copy)


@pytest.mark.parametrize("name", URDFS)
def test_an_example_arm_file_moves_its_emulated_arm(tmp_path, name):
    arm = example(name, URDFS[name], tmp_path)
    law = Impedance if name in ("so101", "widowx_250s") else ComputedTorque
    with Bridge(arm, "emulated", clock="stepped", log=tmp_path / "run.mcap") as bridge:
        goal = np.minimum(arm.home + 0.2, arm.limits.upper)
        assert bridge.run(law(bridge.model), to=goal).q == pytest.approx(goal, abs=0.03)
    assert cli("compare", tmp_path / "run.mcap", "--json").json["findings"] == []


@pytest.mark.parametrize("name", [*URDFS, "koch"])
def test_an_example_arm_file_is_uncalibrated_and_agrees_with_the_motor_table(tmp_path, name):
    arm = example(name, URDFS.get(name, URDFS["so101"]), tmp_path)  # the Koch's joints have the same names
    first = on_servos(arm.urdf_path, arm.file.bus.driver, motors_of(arm))
    keys = (
        "effort rotor_inertia coulomb viscous load_friction servo_derivative servo_speed servo_acceleration"
    )
    for name, joint, motor in zip(arm.joint_names, arm.joints, setup_of(arm).motors, strict=True):
        tabled = first.joint_names.index(name)
        assert not joint.calibrated
        if joint.gear != 1:  # `init` can only guess a gear
            model = family_of(arm).motors[motor.model]
            found = joint.effort / joint.gear, joint.coulomb / joint.gear, joint.rotor_inertia / joint.gear**2
            assert found == pytest.approx((model.effort, model.coulomb, model.rotor_inertia), rel=0.02)
            assert joint.velocity * joint.gear <= model.speed
            continue
        assert joint.velocity <= family_of(arm).motors[motor.model].speed
        for key in keys.split():
            assert getattr(joint, key) == getattr(first.joints[tabled], key)
        expected = setup_of(first).motors[tabled]
        assert (motor.stiffness, motor.damping) == (expected.stiffness, expected.damping)


def motors_of(arm):
    """One for each joint of its URDF, the locked ones too."""
    motors = (joint.motor + ":2" * (joint.shadow_id is not None) for joint in arm.joints)
    named = dict(zip(arm.joint_names, motors, strict=True))
    return [named.get(name, arm.joints[0].motor) for name in arm.source.joint_names]
