"""A gripper that holds something is doing its job, and `compare` blames no fault for its effort."""

import pytest

from armbridge import Bridge, Impedance, compare, load_arm


@pytest.mark.parametrize("plant", [{}, {"joints": {"grip": {"effort_noise": 0.1, "coulomb": 0.3}}}])
def test_a_grip_is_left_out_and_what_it_lifts_is_weighed(plant):
    with Bridge(load_arm("picker", plant=plant), start="above") as bridge:
        spring = Impedance(bridge.model)
        bridge.run(spring, to="cube")
        bridge.run(spring, 1, to="cube,grip=0.005")
        bridge.run(spring, 2, to="above,grip=0.005")
    result = compare(bridge.history)
    assert [(each.cause, round(each.value, 2)) for each in result.findings] == [("payload_change", 0.03)]
    assert any(note.startswith("grip seems to have gripped") for note in result.notes)


def test_a_gripper_that_rests_on_nothing_is_still_scored():
    plant = {"joints": {"grip": {"effort_noise": 0.1}}}
    with Bridge(load_arm("picker", plant=plant), start="above,grip=0.015") as bridge:
        bridge.run(Impedance(bridge.model), 1.5, to="home,grip=0.015")
    result = compare(bridge.history)
    assert result.joints["grip"].torque_rms < 0.1 and not any("gripped" in note for note in result.notes)
