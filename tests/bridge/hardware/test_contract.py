"""What `Backend` promises, on the simulation and on every driver."""

import numpy as np
import pytest

from armbridge.errors import BusError, Fault
from armbridge.hardware.registry import DRIVERS
from armbridge.hardware.servo import ServoBackend
from armbridge.logs.ticks import AGE, EFFORT, QD, TEMPERATURE, TORQUE, VOLTAGE, Q
from armbridge.sim.emulation.loopback import loopback
from benchmarks.servo_arms import servo_arm
from tests.bridge.hardware.bench import RATE, Bench

everywhere = pytest.mark.parametrize("name", ["sim", *DRIVERS])
on_servos = pytest.mark.parametrize("name", DRIVERS)


@everywhere
def test_a_reading_is_the_arm_s_state_with_nan_for_what_is_not_measured(name):
    bench = Bench(name)
    reading = bench.read()
    np.testing.assert_allclose(reading[Q], bench.arm.home, atol=0.002)
    np.testing.assert_allclose(reading[QD], 0, atol=0.02)
    assert ((reading[AGE] >= 0) & (reading[AGE] < 0.02)).all()
    assert np.isnan(reading[EFFORT]).all() == (name == "feetech")
    assert not (reading[[TEMPERATURE, VOLTAGE]] == 0).any()
    assert bench.backend.health.errors == 0


@everywhere
def test_the_modes_cover_every_joint_and_any_arm_can_be_released(name):
    modes = Bench(name).backend.modes
    assert modes.position_only.tolist() == [name == "feetech"] * 4
    assert (np.array([modes.max_kp, modes.max_kd]) >= np.zeros((2, 4))).all()
    assert "release" in modes.unaided


@on_servos
def test_opening_reading_and_closing_power_nothing(name):
    bench = Bench(name)
    bench.read()
    assert not bench.backend.powered
    bench.backend.close()
    assert not bench.backend.emulator.rig.drives[5].any()


@everywhere
def test_enabling_neither_moves_the_arm_nor_changes_its_torque(name):
    bench = Bench(name)
    before = bench.plant.motor_torque.copy()
    bench.backend.enable(RATE)
    bench.wait(0.05)
    np.testing.assert_allclose(bench.plant.q, bench.arm.home, atol=0.003)
    np.testing.assert_allclose(bench.plant.motor_torque, before, atol=0.05)
    assert bench.backend.powered


@everywhere
def test_commands_move_the_arm_and_readings_follow_it(name):
    bench = Bench(name).raise_arm()
    plant, reading = bench.plant, bench.reading
    np.testing.assert_allclose(plant.q, bench.arm.pose("raised"), atol=0.08)
    np.testing.assert_allclose(reading[Q], plant.q, atol=0.005)
    if name != "feetech":
        np.testing.assert_allclose(reading[EFFORT], plant.motor_torque, atol=0.05)
    assert bench.backend.health.errors == 0


@everywhere
def test_signs_gears_and_zeros_are_hidden_from_the_loop(name):
    joints = {"base": {"sign": -1, "zero": 0.4}, "elbow": {"sign": -1, "gear": 1.5, "zero": 2.0}}
    bench = Bench(name, servo_arm("native" if name == "sim" else name).changed(joints=joints)).raise_arm()
    np.testing.assert_allclose(bench.plant.q, bench.arm.pose("raised"), atol=0.08)
    np.testing.assert_allclose(bench.reading[Q], bench.plant.q, atol=0.005)


@everywhere
def test_a_differential_wrist_is_driven_in_joint_space(name):
    joints = {"elbow": {"coupling": {"wrist": 0.5}}, "wrist": {"coupling": {"elbow": -1.0}}}
    bench = Bench(name, servo_arm("native" if name == "sim" else name).changed(joints=joints)).raise_arm()
    plant = bench.plant
    np.testing.assert_allclose(plant.q, bench.arm.pose("raised"), atol=0.12)
    np.testing.assert_allclose(bench.reading[Q], plant.q, atol=0.005)
    if name != "feetech":
        assert not bench.backend.modes.max_kp[2:].any()
        np.testing.assert_allclose(bench.reading[EFFORT], plant.motor_torque @ bench.arm.gears, atol=0.06)


@everywhere
def test_a_released_arm_falls(name):
    bench = Bench(name).raise_arm()
    raised = bench.plant.q
    bench.backend.stop("release")
    bench.wait(0.6)
    assert not bench.plant.motor_torque.any()
    assert np.abs(bench.plant.q - raised).max() > 0.2
    assert not bench.backend.powered


@pytest.mark.parametrize("name", ["sim", "native", "native-can", "feetech", "damiao"])
def test_a_held_arm_stays_up_with_no_host(name):
    bench = Bench(name).raise_arm()
    raised = bench.plant.q
    assert "hold" in bench.backend.modes.unaided
    bench.backend.stop("hold")
    bench.wait(1.0)
    np.testing.assert_allclose(bench.plant.q, raised, atol=0.03)
    assert bench.backend.powered


@pytest.mark.parametrize("name", ["sim", "native", "native-can", "damiao"])
def test_a_damped_arm_sinks_slowly(name):
    bench = Bench(name).raise_arm()
    raised = bench.plant.q
    bench.backend.stop("damp")
    bench.wait(0.6)
    assert 0.02 < np.abs(bench.plant.q - raised).max() < 0.6


@pytest.mark.parametrize("name", ["native", "native-can", "feetech", "damiao"])
def test_a_new_host_takes_over_a_held_arm_without_a_drop(name):
    bench = Bench(name).raise_arm()
    emulated, raised = bench.backend, bench.plant.q
    emulated.stop("hold")
    emulated.close()

    successor = ServoBackend(bench.arm, loopback(emulated.emulator, bench.clock))
    assert successor.powered
    successor.enable(RATE)
    bench.wait(0.2)
    np.testing.assert_allclose(emulated.plant.q, raised, atol=0.03)
    bench.backend = successor
    bench.glide(bench.arm.home, 1.0)
    np.testing.assert_allclose(emulated.plant.q, bench.arm.home, atol=0.08)


@on_servos
def test_once_the_host_has_gone_a_motor_holds_or_goes_limp_and_never_drives_on(name):
    bench = Bench(name).raise_arm()
    raised = bench.plant.q
    bench.wait(1.0)
    if name in ("dynamixel", "damiao"):
        assert not bench.backend.plant.motor_torque.any()
    else:
        np.testing.assert_allclose(bench.backend.plant.q, raised, atol=0.05)


@pytest.mark.parametrize("name", ["sim", "native", "native-can", "dynamixel"])
def test_a_drive_that_has_an_effort_limit_keeps_it(name):
    arm = servo_arm("native" if name == "sim" else name).changed(joints={"base": {"effort": 0.5}})
    bench = Bench(name, arm).raise_arm()
    command = bench.command(bench.reading[Q])
    command[TORQUE, 0] = 5.0
    bench.backend.write(command)
    bench.wait(0.02)
    assert bench.plant.motor_torque[0] == pytest.approx(0.5, abs=0.02)


@on_servos
def test_a_restarted_motor_is_a_fault_that_names_it_once(name):
    bench = Bench(name).raise_arm()
    bench.backend.emulator.inject("reboot=wrist")
    with pytest.raises(Fault, match=r"wrist \(id 4\)") as caught:
        bench.glide(bench.arm.pose("raised"), 0.3)
    assert (caught.value.joint, caught.value.cause) == ("wrist", "servo")
    bench.glide(bench.arm.pose("raised"), 0.2)
    assert not bench.backend.emulator.rig.drives[5, 3]


@on_servos
def test_a_stop_reaches_every_motor_that_it_can_and_names_the_rest(name):
    bench = Bench(name).raise_arm()
    bench.backend.emulator.inject("silent=2")
    with pytest.raises(BusError, match=r"shoulder \(id 2\)"):
        bench.backend.stop("release")
    assert not bench.backend.emulator.rig.drives[5, [0, 2, 3]].any()


@on_servos
def test_a_lost_port_is_a_bus_error(name):
    bench = Bench(name, faults=["unplug@5"])
    bench.wait(5)
    with pytest.raises(BusError, match="lost"):
        bench.read()
        bench.read()
