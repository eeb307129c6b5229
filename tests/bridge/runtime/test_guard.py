import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from armbridge import Command, ComputedTorque, Fault, GravityCompensation, Impedance, InputError
from armbridge.bridge import Bridge
from armbridge.clock import SteppedClock
from armbridge.config.load import load_arm
from armbridge.hardware.backend import Modes
from armbridge.logs.ticks import Phase
from armbridge.runtime.guard import Guard
from armbridge.sim.emulated import open_emulated
from armbridge_controllers.control.gains import joint_gains
from tests.arms import Kept, Returns, pendulum, saved
from tests.commands import cli

BENCH4 = load_arm("bench4")
MODES = Modes(np.arange(4) == 3, np.array([0, 50, np.inf, 0]), np.array([0, 2, np.inf, 0]), frozenset())
GUARD = Guard(BENCH4, MODES, joint_gains(BENCH4.model, 0.002, MODES.drive_damping))
WILD = st.one_of(st.floats(-3, 3), st.floats(-1e6, 1e6))


def emulated(arm, start="reach"):
    clock = SteppedClock()
    backend = open_emulated(arm, clock, arm.pose(start))
    return Bridge(arm, backend, clock=clock), backend


@settings(max_examples=300)
@given(arrays(float, (5, 4), elements=WILD), arrays(float, (2, 4), elements=st.floats(-1.9, 1.9)))
def test_whatever_is_asked_what_is_sent_keeps_every_limit(request, measured):
    request[2:4] = np.abs(request[2:4])
    reading, sent, totals = np.zeros((6, 4)), np.full((5, 4), np.nan), np.zeros((2, 4))
    reading[:2] = q, qd = measured
    GUARD.allow_start(q)
    GUARD.limit(0.0, 0.002, reading, request, sent, totals)
    position, velocity, kp, kd, torque = sent
    whole, limits = torque + kp * (position - q) + kd * (velocity - qd), BENCH4.limits
    assert whole == pytest.approx(totals[1], abs=1e-6)
    assert (np.abs(whole) <= limits.effort + 1e-6).all()
    assert (np.abs(whole[:3]) <= limits.effort[:3] / 10 + 1e-6).all()
    assert (np.abs(torque) <= limits.effort).all()
    assert (np.abs(velocity) <= limits.velocity).all()
    assert ((limits.lower <= position) & (position <= limits.upper)).all()
    assert (sent[2:4] >= 0).all()
    assert (kp[:2] <= [0, 50]).all()
    assert torque[3] == 0


def test_the_log_shows_both_the_torque_asked_and_the_one_sent(tmp_path):
    with Bridge(saved(tmp_path, pendulum(axis="0 0 1", effort=0.8)), log=tmp_path / "run.mcap") as bridge:
        bridge.run(Returns(lambda state, target: [1.0]), 0.1)
    assert cli("export", tmp_path / "run.mcap", tmp_path / "run.csv").status == 0
    table = np.genfromtxt(tmp_path / "run.csv", delimiter=",", names=True, deletechars="")
    assert set(table["hinge.request"]) == {1.0}
    assert set(table["hinge.command"]) == {0.8}


@pytest.mark.parametrize(
    ("result", "cause", "words"),
    [
        ([np.nan], "command", "torque nan"),
        (Command(kp=np.inf), "command", "kp inf"),
        (Command(kd=-1), "command", "gains not negative"),
        ([0, 0], "command", "or 1 torque"),
        (None, "command", "returned None"),
    ],
)
def test_a_trip_stops_the_arm_latches_and_carries_the_last_ticks(tmp_path, result, cause, words):
    with Bridge(saved(tmp_path, pendulum(axis="0 0 1", travel=0.3, speed=2))) as bridge:
        kept = Kept(bridge)
        bridge.run(Impedance(bridge.model), 0.01)
        with pytest.raises(Fault, match=words) as raised:
            bridge.run(Returns(lambda state, target: result), 3)
        assert raised.value.cause == cause
        assert len(raised.value.ticks) >= 5
        assert np.isfinite(kept.ticks()["command"]).all()
        assert abs(kept.ticks()["qd"][-1]) < 0.05
        with pytest.raises(Fault, match=words):
            bridge.run(Impedance(bridge.model), 0.01)
        bridge.switch("sim")
        assert bridge.run(Impedance(bridge.model), 0.01).q == pytest.approx([0])


def test_a_joint_that_does_not_follow_trips_unless_that_trip_is_off():
    with Bridge(BENCH4) as bridge, pytest.raises(Fault, match=r"elbow is 0\.5\d* rad from its target"):
        bridge.run(Returns(lambda s, t: bridge.model.gravity_torques(s.q)), to="0,-0.5,0,1")
    with Bridge(BENCH4.changed(guard={"off": ["tracking"]})) as bridge:
        state = bridge.run(Returns(lambda s, t: bridge.model.gravity_torques(s.q)), to="0,-0.5,0,1")
    assert state.q == pytest.approx(BENCH4.home)


def test_a_torque_that_the_model_cannot_explain_trips_and_a_healthy_move_does_not():
    bridge, backend = emulated(BENCH4.changed(joints={"elbow": {"residual": 0.6}}))
    with bridge:
        bridge.run(Impedance(bridge.model), to="side")
        backend.plant.external[2] = 1.0
        with pytest.raises(Fault, match=r"elbow needs -0\.6.*collision or a wrong model"):
            bridge.run(Impedance(bridge.model), 0.2)


@pytest.mark.parametrize(
    ("guard", "cause"), [({"temperature": 10}, "temperature"), ({"voltage": [90, 99]}, "voltage")]
)
def test_heat_and_supply_are_watched(guard, cause):
    bridge, _ = emulated(BENCH4.changed(guard=guard))
    with bridge, pytest.raises(Fault, match=f"base .id 1. has a .*{cause}"):
        bridge.run(Impedance(bridge.model), 1)


@pytest.mark.parametrize("driver", ["native", "damiao", "dynamixel"])
def test_firmware_that_gives_four_times_the_torque_trips_as_it_ramps_in(driver):
    arm = BENCH4.changed(
        rate=200, bus={"driver": driver}, emulator={"joints": {"shoulder": {"torque_scale": 4}}}
    )
    arm = arm.changed(joints={name: {"effort": 4} for name in arm.joint_names})
    bridge, _ = emulated(arm)
    with bridge, pytest.raises(Fault, match=r"shoulder had to be held back .* wrong way"):
        kept = Kept(bridge)
        bridge.run(GravityCompensation(bridge.model), 2)
    assert not len(kept.run)
    assert np.abs(kept.ticks()["q"] - arm.pose("reach")).max() < 0.2


def test_the_first_torque_ramps_in():
    bridge, _ = emulated(BENCH4)
    with bridge:
        kept = Kept(bridge)
        bridge.run(GravityCompensation(bridge.model), 0.1)
        shoulder = kept.ticks(Phase.RAMP)["command"][:, 1]
    assert abs(shoulder[0]) < 0.05
    assert np.abs(np.diff(shoulder)).max() < 0.1
    assert shoulder[-1] == pytest.approx(-2.863, abs=0.2)


@pytest.mark.parametrize(
    "controller", [GravityCompensation(BENCH4.model), Returns(lambda state, target: 0 * state.q)]
)
def test_a_torque_controller_is_refused_on_position_only_servos_before_anything_is_powered(controller):
    bridge, backend = emulated(BENCH4.changed(rate=100, bus={"driver": "feetech"}))
    with bridge, pytest.raises(InputError, match=r"(?s)no torque mode.*impedance"):
        try:
            bridge.run(controller, 1)
        finally:
            assert not backend.plant.drives[5].any()


def test_a_move_beyond_a_servos_own_range_is_refused_before_anything_is_powered():
    arm = BENCH4.changed(rate=100, bus={"driver": "feetech"}, joints={"base": {"zero": 1.0}})
    bridge, backend = emulated(arm)
    with (
        bridge,
        pytest.raises(InputError, match=r"base to 2\.500, but its servo reaches only -4\.1\d+ to 2\.1"),
    ):
        bridge.run(Impedance(bridge.model), to="2.5,0.5,0.7,-0.4")
    assert not backend.plant.drives[5].any()


@pytest.mark.parametrize("law", [Impedance, ComputedTorque])
def test_after_a_stall_the_motion_goes_on_from_where_the_arm_has_come(law):
    clock, stalls = SteppedClock(), [0.15]

    def stall_once():
        if stalls and bridge.state.t > 0.6:
            clock.sleep_until(clock.now() + stalls.pop())
        return False

    with Bridge("bench4", clock=clock) as bridge:
        kept = Kept(bridge)
        state = bridge.run(law(bridge.model), to="level", until=stall_once)
    ticks = kept.run
    after = int(np.diff(ticks["t"]).argmax()) + 1
    leap = 0.15 * np.abs(ticks["target_qd"][after - 1]).max()
    assert leap > 0.2
    assert np.abs(ticks["target_q"] - ticks["q"])[after].max() < leap / 2
    assert state.q == pytest.approx(bridge.pose("level"), abs=0.01)


def test_a_stall_on_the_first_tick_of_a_move_does_not_make_its_target_leap():
    clock, targets = SteppedClock(), []

    class SlowAtFirst(Impedance):
        def update(self, state, target):
            clock.sleep_until(clock.now() + (0 if targets else 0.6))
            targets.append(target.q)
            return super().update(state, target)

    with Bridge("bench4", start="reach", clock=clock, rate=200) as bridge:
        bridge.run(SlowAtFirst(bridge.model), to="reach,base=1")
    assert np.abs(np.diff(targets, axis=0)).max() < 0.02
