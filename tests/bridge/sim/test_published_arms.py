import numpy as np
import pytest

from armbridge import GravityCompensation, InputError
from armbridge.bridge import Bridge, arm_of
from armbridge.config.load import load_arm
from armbridge.runtime.controllers import make_controller
from armbridge.sim.plant import Plant
from tests.arms import Kept
from tests.shared_files import shared

USABLE = [
    "dfki_double_pendulum/double_pendulum.urdf",
    "franka_panda/panda.urdf",
    "i2rt_yam/yam.urdf",
    "kinova_gen3_2f85/gen3_2f85.urdf",
    "open_manipulator_x/open_manipulator_x.urdf",
    "openarm/openarm.urdf",
    "scara/scara.urdf",
    "so100/so100.urdf",
    "so101/so101_new_calib.urdf",
    "staubli_tx40/tx40_mdh_modified.urdf",
    "ur5/ur5_robot.urdf",
    "widowx_wx250s/wx250s.urdf",
    "xacro_wx200/wx200.urdf.xacro",
    "xarm6/xarm6_robot.urdf",
]


@pytest.mark.parametrize("file", USABLE)
def test_it_holds_and_tracks_with_default_gains(file):
    with Bridge(shared(f"urdf/{file}")) as bridge:
        start = bridge.state.q
        assert bridge.run(GravityCompensation(bridge.model), 0.3).q == pytest.approx(start, abs=1e-6)
        for name, most in (("computed-torque", 0.003), ("impedance", 0.02), ("pid", 0.1), ("position", 0.1)):
            kept = Kept(bridge)
            bridge.run(make_controller(name, arm_of(bridge)), 1.2, motion="sweep")
            assert np.ptp(kept.run["q"], axis=0).max() > 0.04
            assert np.abs(kept.run["q"] - kept.run["target_q"]).max() < most


@pytest.mark.parametrize(
    ("file", "words"), [(USABLE[-1], "'link2' has an impossible"), (USABLE[9], "'joint_6' turns no")]
)
def test_a_repair_is_reported(file, words, caplog):
    Bridge(shared(f"urdf/{file}")).close()
    assert words in caplog.text


def test_an_arm_with_no_masses_is_refused_with_the_cause():
    with pytest.raises(InputError, match="have no mass"):
        Bridge(shared("urdf/mycobot_280/mycobot_280_m5.urdf"))


@pytest.mark.parametrize("file", [None, USABLE[1], USABLE[3], USABLE[10]])
def test_holding_torques_and_forward_dynamics_match_pybullet(file):
    arm = load_arm(shared(f"urdf/{file}") if file else "bench4")
    arm = arm.changed(joints={name: {"coulomb": 0, "viscous": 0} for name in arm.joint_names})
    plant, random = Plant(arm, arm.home), np.random.default_rng(1)
    plant.drives[5] = 1e9
    for _ in range(10):
        q = random.uniform(np.maximum(arm.limits.lower, -3), np.minimum(arm.limits.upper, 3))
        plant.place(q)
        assert plant.holding_effort() == pytest.approx(arm.model.gravity_torques(q), abs=1e-8)
        plant.drives[4] = arm.model.inverse_dynamics(q, 0 * q, random.normal(size=len(q)))
        plant.advance(0.02)
        q, qd = plant.q, plant.qd
        plant.advance(0.001)
        assert (plant.qd - qd) / 0.001 == pytest.approx(
            arm.model.forward_dynamics(q, qd, plant.drives[4]), abs=1e-6
        )
