"""What is checked before a real motor is powered."""

from dataclasses import replace
from math import pi, tau

import numpy as np
import pytest

from armbridge.clock import RealClock
from armbridge.config.load import load_arm
from armbridge.errors import BusError
from armbridge.hardware.opening import open_hardware
from armbridge.hardware.registry import DRIVERS
from armbridge.hardware.wiring import setup_of
from armbridge.logs.ticks import POSITION, QD, Q
from armbridge_urdf.errors import InputError
from benchmarks.servo_arms import servo_arm
from tests.bridge.hardware.bench import RATE, Bench, on_shafts

on_servos = pytest.mark.parametrize("driver", DRIVERS)
single_turn = pytest.mark.parametrize("driver", ["dynamixel", "feetech"])


def read(backend):
    reading = np.zeros((6, 4))
    backend.read(reading)
    return reading


def assert_refused(backend, rig, kind, words, rate=RATE):
    with pytest.raises(kind, match=words):
        backend.enable(rate)
    assert not rig.drives[5].any()


@on_servos
def test_an_uncalibrated_joint_is_read_but_not_enabled(driver):
    backend, rig = on_shafts(servo_arm(driver).changed(joints={"elbow": {"calibrated": False}}), [0, 0, 1, 0])
    assert read(backend)[Q, 2] == pytest.approx(1, abs=0.002)
    assert_refused(
        backend, rig, InputError, "not calibrated, so not enabled: elbow; run `armbridge calibrate`"
    )


@pytest.mark.parametrize("effort", ["0", "1000"])
def test_a_placeholder_effort_limit_is_refused_on_hardware_and_not_on_the_emulator(tmp_path, effort):
    urdf = tmp_path / "arm.urdf"
    urdf.write_text(load_arm("bench4").source.xml.replace('effort="12"', f'effort="{effort}"'))
    arm = load_arm(urdf)
    calibrated = arm.changed(joints={name: {"calibrated": True} for name in arm.joint_names})
    assert_refused(*on_shafts(calibrated, np.zeros(4)), InputError, r"set `effort` in \[joints.elbow\]")

    for backend in (
        on_shafts(calibrated.changed(joints={"elbow": {"effort": 5.0}}), np.zeros(4))[0],
        Bench("native", arm).backend,
    ):
        backend.enable(RATE)
        assert backend.powered


@on_servos
def test_missing_and_unexpected_motors_are_listed(driver):
    wired = setup_of(servo_arm(driver).changed(joints={"elbow": {"id": 9}}))
    with pytest.raises(BusError, match=r"missing on .*: elbow \(id 3\); unexpected: id 9"):
        on_shafts(servo_arm(driver), np.zeros(4), setup=wired)


def test_the_motor_of_a_locked_joint_is_expected_and_any_other_gets_a_notice(caplog):
    wired = setup_of(servo_arm("native"))
    poses = {name: [0, 0, 0] for name in servo_arm("native").pose_names}
    locked = servo_arm("native").changed(joints={"wrist": {"locked": 0.0}}, poses=poses)
    on_shafts(locked, np.zeros(4), setup=wired)
    assert not caplog.text
    wired = replace(wired, motors=(*wired.motors, replace(wired.motors[0], id=7)))
    on_shafts(servo_arm("native"), np.zeros(5), setup=wired)
    assert "left alone: id 7" in caplog.text


@on_servos
def test_an_adapter_that_holds_replies_is_measured_before_enabling(driver):
    backend, rig = on_shafts(servo_arm(driver), np.zeros(4), faults=["delay=0.016"])
    assert_refused(
        backend, rig, BusError, r"(?s)reaches 5\d Hz.*200 Hz asked.*--rate 4\d.*latency timer", rate=200
    )
    backend.enable(45)
    assert backend.powered


def test_a_bit_rate_too_low_for_the_loop_is_refused():
    backend, rig = on_shafts(servo_arm("native").changed(bus={"bitrate": 500_000}), np.zeros(4))
    assert_refused(backend, rig, BusError, r"(?s)reaches 2\d\d Hz.*for more, raise bus.bitrate", rate=500)


def test_a_short_busy_spell_does_not_pass_for_a_slow_bus():
    bench = Bench("native")
    bench.backend.emulator.inject("delay=0.02@0-0.25")
    bench.backend.enable(500)
    assert bench.backend.powered


@single_turn
def test_counts_that_wrap_round_give_a_continuous_angle_and_no_velocity_spike(driver):
    arm = servo_arm(driver).changed(joints={"base": {"zero": pi, "lower": -1.0, "upper": 1.0}})
    angles = (np.array([4090, 4095, 4096 + 3, 4096 + 8, 4094]) - 2048) * tau / 4096
    backend, rig = on_shafts(arm, [angles[0], 0, 0, 0])
    for angle in angles:
        rig.position[0], rig.velocity[0] = angle, 0.77
        assert read(backend)[[Q, QD], 0] == pytest.approx([angle - pi, 0.77], abs=0.002, rel=0.05)


@pytest.mark.parametrize("driver", ["dynamixel", "feetech", "damiao"])
def test_a_joint_that_wakes_a_turn_off_is_read_and_driven_on_the_turn_in_range(driver):
    joint = {"zero": tau + 0.2, "lower": -0.75 * pi, "upper": 0.75 * pi}
    backend, rig = on_shafts(servo_arm(driver).changed(joints={"base": joint}), [1.2, 0, 0, 0])
    assert read(backend)[Q, 0] == pytest.approx(1.0, abs=0.002)
    backend.enable(RATE)
    command = np.zeros((5, 4))
    command[POSITION, 0] = 1.1
    backend.write(command)
    assert read(backend)[Q, 0] == pytest.approx(1.0, abs=0.002)
    if driver != "dynamixel":  # which is sent only currents
        assert rig.drives[POSITION, 0] == pytest.approx(1.3, abs=0.002)


@on_servos
def test_a_joint_that_is_in_range_on_no_turn_is_refused(driver):
    arm = servo_arm(driver).changed(joints={"base": {"lower": -0.75 * pi, "upper": 0.75 * pi}})
    assert_refused(*on_shafts(arm, [3.0, 0, 0, 0]), InputError, "base reads .* outside its limits")


@single_turn
def test_a_joint_that_is_in_range_on_two_turns_is_refused(driver):
    arm = servo_arm(driver).changed(joints={"base": {"lower": -4.5, "upper": 4.5}})
    assert_refused(*on_shafts(arm, [2.5, 0, 0, 0]), InputError, "base could be on 2 different turns")


def test_the_turn_of_a_belted_motor_is_chosen_with_its_neighbour_s_angle():
    arm = servo_arm("dynamixel").changed(joints={"wrist": {"coupling": {"elbow": 1.0}}})
    backend, _ = on_shafts(arm, [0, 0, 2.2, 2.2 + 2.0 - tau])
    backend.enable(RATE)
    np.testing.assert_allclose(read(backend)[Q], [0, 0, 2.2, 2.0], atol=0.004)


@pytest.mark.parametrize(
    ("driver", "changes", "words"),
    [
        ("native", {"bus": {"driver": "dinamixel"}}, "bus.driver: .*did you mean 'dynamixel'"),
        ("native", {"bus": {"data_bitrate": 5_000_000}}, "has no CAN FD"),
        ("native", {"joints": {"base": {"id": 0}}}, "joints.base.id = 0, but native ids run from 1 to 255"),
        ("damiao", {"joints": {"base": {"motor": "DM4311"}}}, "joints.base.motor: .*did you mean"),
        ("feetech", {"joints": {"base": {"mode": "torque"}}}, "takes only positions"),
        ("native", {"joints": {"wrist": {"mode": "position", "coupling": {"elbow": 1}}}}, "the same `mode`"),
        ("native", {}, "no port; give --port"),
    ],
)
def test_an_arm_file_that_cannot_be_wired_is_refused_before_a_port_is_opened(driver, changes, words):
    with pytest.raises(InputError, match=words):
        open_hardware(servo_arm(driver).changed(**changes), RealClock())
