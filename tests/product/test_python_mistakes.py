"""The slips of someone who writes a first script: each is named, and a bad call moves nothing."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest

from armbridge import Bridge, Command, Fault, Impedance, InputError, Model, Target, load_model
from tests.arms import Kept, Returns


def motion(sample, duration=1.0):
    return SimpleNamespace(duration=duration, sample=sample)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"to": 0.5}, "a pose needs 4 values"),
        ({"motion": [0, 0.5, 0.7, 0]}, "this list is no motion"),
        ({"motion": np.zeros(4)}, "is no motion"),
        ({"motion": lambda t: np.zeros(4)}, "this function is no motion"),
        ({"motion": motion(lambda t: np.zeros(4))}, "it must give a Target"),
        ({"motion": motion(lambda t: Target.at_rest([0, 0, 0]))}, "needs 4 finite numbers"),
        ({"motion": motion(lambda t: Target.at_rest([0] * 4), np.nan)}, "duration = nan"),
        ({"until": lambda state: True}, "no arguments"),
        ({"until": True}, "no arguments"),
    ],
)
def test_a_bad_run_is_refused_before_the_arm_is_enabled(arguments, words):
    with Bridge("bench4") as bridge:
        kept = Kept(bridge)
        with pytest.raises(InputError, match=words):
            bridge.run(Impedance(bridge.model), **arguments)
    assert not kept.details("run") + kept.details("stop")


def test_a_method_with_the_wrong_parameters_is_refused():
    with Bridge("bench4") as bridge, pytest.raises(InputError, match=r"Returns.update takes \(state\)"):
        bridge.run(Returns(lambda state: state.effort), 1)


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (None, "returned None; it must return a Command or 4 torques"),
        (np.zeros((4, 1)), "an array of float64 with the shape (4, 1)"),
        (np.full(4, 1j), "an array of complex128"),
        (Command(np.zeros(4), kd=[1, 2]), "a Command whose kd is [1, 2]"),
    ],
)
def test_a_result_that_is_no_command_is_described(result, words):
    with Bridge("bench4") as bridge, pytest.raises(Fault) as raised:
        bridge.run(Returns(lambda state, target: result), 1)
    assert words in str(raised.value)


def test_a_fault_crosses_to_another_process_with_its_ticks():
    with Bridge("bench4") as bridge, pytest.raises(Fault) as raised:
        bridge.run(Returns(lambda state, target: [0, 0, np.nan, 0]), 1)
    fault = pickle.loads(pickle.dumps(raised.value))
    assert (fault.cause, fault.joint, fault.ticks["q"].shape[1]) == ("command", "elbow", 4)
    with pytest.raises(InputError, match="did you mean 'q'"):
        fault.ticks["Q"]


def test_a_model_is_no_arm_and_a_path_is_no_model():
    with pytest.raises(InputError, match="by its name or the path"):
        Bridge(load_model("bench4"))
    with pytest.raises(InputError, match=r"use load_model\('arm.urdf'\)"):
        Model("arm.urdf")


def test_a_script_is_told_its_own_word_for_overwriting(tmp_path):
    (log := tmp_path / "run.mcap").touch()
    with pytest.raises(InputError, match="pass overwrite=True"):
        Bridge("bench4", log=log)
