"""What the arm feels and weighs, against the forces and masses that its emulated world was given."""

import numpy as np
import pytest

from armbridge import Bridge, GravityCompensation, Impedance, InputError, load_arm
from armbridge.workflows.replay.verify import verify
from benchmarks.servo_arms import servo_arm
from tests.bridge.hardware.families.test_real_arms import URDFS, example
from tests.controllers.control.test_observer import tool_force

YAM_REACH = [0.3, 1.2, 1.0, 0.2, 0.0, 0.0, -0.02]


def test_the_emulated_yam_feels_a_push_weighs_a_load_and_floats_with_it(tmp_path):
    arm = example("yam", URDFS["yam"], tmp_path)
    with Bridge(arm, "emulated", clock="stepped", start=YAM_REACH, log=tmp_path / "a.mcap") as bridge:
        floating = GravityCompensation(bridge.model)
        assert bridge.state.external is None
        bridge.step()
        for force in 10 * np.array([[0, 0, -1], [0, 1, 0], [-1, 0, 0]]):
            bridge.world.push(force, 0.6)
            state = bridge.step(None, 0.6)
            felt = tool_force(bridge.model, state.q, state.external)
            assert np.linalg.norm(felt - force) < 1.5
        bridge.world.set_payload(0.4)
        mass = bridge.weigh()
        assert mass == pytest.approx(0.4, rel=0.05)
        bridge.set_payload(mass)
        held = bridge.step(None, 0.4).q
        assert bridge.step(None, 1, controller=floating).q == pytest.approx(held, abs=0.01)
        bridge.set_payload(0)
        assert np.abs(bridge.step(None, 0.4, controller=floating).q - held).max() > 0.05
    assert verify(tmp_path / "a.mcap").identical


class Yielding:
    """It has the model, and uses the estimate."""

    def __init__(self, model):
        self.model = model

    def reset(self, state):
        pass

    def update(self, state, target):
        return self.model.gravity_torques(state.q) - 0.2 * state.external - state.qd


@pytest.mark.parametrize("clock", ["stepped", pytest.param("real", marks=pytest.mark.realtime)])
def test_a_payload_that_is_set_in_mid_run_reaches_every_controller_and_the_replay(tmp_path, clock):
    arm = load_arm("bench4", rate=100)
    before = arm.model.gravity_torques(arm.home)
    with Bridge(arm, clock=clock, log=tmp_path / "a.mcap") as bridge:
        model, masses = bridge.model, [0.35, 0.25]
        bridge.run(Yielding(model), 0.2, until=lambda: bool(masses) and bridge.set_payload(masses.pop()))
        bridge.step(None, 0.1, controller=(own := Yielding(model)))
        bridge.set_payload(0.5, com=[0, 0, 0.1])
        bridge.step(None, 0.05, controller=own)
        if clock == "stepped":
            bridge.switch("sim")
        bridge.run(Impedance(model), 0.1)
    loaded = load_arm(arm, payload={"mass": 0.5, "com": [0, 0, 0.1]}).model
    assert model.gravity_torques(arm.home) == pytest.approx(loaded.gravity_torques(arm.home))
    assert np.array_equal(arm.model.gravity_torques(arm.home), before)
    verdict = verify(tmp_path / "a.mcap", controller=f"{__file__}:Yielding")
    assert verdict.identical and len(verdict.controllers) == 3


def test_a_payload_is_set_at_once_after_a_controller_has_raised():
    with Bridge(load_arm("bench4", stop={"policy": "damp"}), start="reach") as bridge:
        with pytest.raises(ZeroDivisionError):
            bridge.run(lambda state: 1 / 0, 1)
        bridge.set_payload(0)
        q, empty = bridge.state.q, load_arm("bench4", payload={"mass": 0}).model
        assert bridge.model.gravity_torques(q) == pytest.approx(empty.gravity_torques(q))


def test_weighing_counts_the_models_payload_and_says_when_it_cannot():
    with Bridge("bench4", start="reach", rate=100) as bridge:
        assert bridge.weigh() == pytest.approx(0.3, abs=0.002)
    with Bridge("bench4", start="up") as bridge, pytest.raises(InputError, match="reach out sideways"):
        bridge.weigh()
    with Bridge(servo_arm("feetech"), "emulated", clock="stepped") as bridge:
        with pytest.raises(InputError, match="do not measure"):
            bridge.weigh()
        assert bridge.step().external is None


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ((400,), "check that it is in kg"),
        ((-1,), "0 or more"),
        ((np.nan,), "finite"),
        (("1",), "give kg"),
        ((1, [0, 0]), "three lengths"),
    ],
)
def test_a_payload_that_cannot_be_right_is_refused(given, words):
    with Bridge("bench4", start="reach") as bridge:
        before = bridge.model.gravity_torques(bridge.state.q)
        with pytest.raises(InputError, match=words):
            bridge.set_payload(*given)
        assert np.array_equal(bridge.model.gravity_torques(bridge.state.q), before)
