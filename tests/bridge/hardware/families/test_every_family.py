"""What the makers' drivers must all do, each against its emulated servos."""

import numpy as np
import pytest

from armbridge.errors import BusError
from armbridge.logs.ticks import AGE, QD, TEMPERATURE, Q
from armbridge_protocol.dynamixel import table as x_series
from armbridge_urdf.errors import InputError
from tests.bridge.hardware.families.bench import Bench, setup_for

MODELS = {"dynamixel": "XM430-W350", "feetech": "STS3215", "damiao": "DM4310", "robstride": "RS00"}
OTHER_MODELS = {"dynamixel": "XM540-W270", "feetech": "STS3250", "damiao": "DM4340", "robstride": "RS03"}
POSE = np.array([0.3, -1.2, 2.0, -0.1])


def turned(bench):
    """A RobStride motor wakes up between 0 and 2 pi."""
    return 2 * np.pi * (POSE < 0) * (bench.family.name == "robstride")


@pytest.fixture(params=MODELS)
def driver(request):
    return request.param


@pytest.fixture
def bench(driver):
    return Bench(driver, [MODELS[driver]] * 4, at=POSE).connect()


def test_motion_is_read_in_radians_without_powering_anything(bench):
    bench.rig.position[:], bench.rig.velocity[:] = -POSE, POSE
    values = bench.read()
    assert values[Q] == pytest.approx(-POSE + turned(bench), abs=1e-3)
    assert values[QD] == pytest.approx(POSE, abs=0.04)
    assert values[TEMPERATURE] == pytest.approx(30)
    assert bench.rig.on == bench.feedback.powered == [False] * 4


def test_enabling_gives_no_jolt_though_the_arm_has_moved_since_power_up(bench):
    bench.rig.position[:] = -POSE
    bench.enable().read()
    assert bench.rig.on == bench.feedback.powered == [True] * 4
    assert bench.rig.peak < 0.02


def test_a_released_arm_is_not_powered_again_by_a_late_command(bench):
    bench.enable().driver.stop("release", bench.command())
    bench.run(0.05, position=POSE + 0.1, torque=0.5)
    assert bench.rig.on == bench.feedback.powered == [False] * 4


def test_a_release_reaches_the_others_and_names_the_servo_that_it_cannot(bench):
    bench.enable().rig.silent = {1}
    with pytest.raises(BusError, match=r"^joint2 \(id 2\) did not confirm"):
        bench.driver.stop("release", bench.command())
    assert [bench.rig.on[index] for index in (0, 2, 3)] == [False] * 3


def test_a_held_arm_is_carried_without_a_host_and_taken_over_without_a_drop(driver):
    bench = Bench(driver, [MODELS[driver]] * 2, position=(0, 1)).connect().enable()
    bench.run(0.05, position=0.05)
    carrying = bench.rig.given
    bench.driver.stop("hold", bench.command(position=0.05))
    bench.wait(1.0)
    assert carrying.min() > 0.4
    assert bench.rig.given == pytest.approx(carrying)
    bench.connect().enable(torque=carrying)
    assert bench.rig.given == pytest.approx(carrying, rel=0.05)


@pytest.mark.parametrize("silent", [{0}, {2}, {0, 1}])
def test_silent_servos_go_stale_alone_and_are_heard_again_when_they_return(bench, silent):
    bench.enable().rig.silent = silent
    bench.run(0.08)
    stale = bench.clock.now() - bench.feedback.values[AGE] > 0.05
    assert set(np.flatnonzero(stale)) == silent
    bench.rig.silent = set()
    bench.run(0.03)
    assert (bench.clock.now() - bench.feedback.values[AGE]).max() < 0.02
    assert bench.link.health.timeouts > 0


def test_no_servo_waits_for_one_that_is_silent(bench):
    def fresh():
        began = bench.clock.now()
        return (bench.read()[AGE] >= began).tolist()

    bench.rig.silent = {0}
    assert fresh() == [False, True, True, True]
    bench.rig.silent = {0, 1}
    assert fresh() == [False, False, True, True]
    bench.rig.silent = {0}
    assert [False, True, True, True] in (fresh(), fresh())


def test_a_reply_that_came_too_late_is_not_taken_for_the_next(bench):
    bench.emulator.inject("delay=0.03@0-0.02")
    bench.read()
    bench.wait(0.04)
    bench.rig.position[:] = -POSE
    assert bench.read()[Q] == pytest.approx(-POSE + turned(bench), abs=1e-3)


def test_a_noisy_bus_is_retried_and_counted_and_never_misread(driver):
    bench = Bench(driver, [MODELS[driver]] * 4, at=POSE, faults=["corrupt=0.03", "loss=0.02"])
    bench.connect().enable()
    for _ in range(150):
        bench.run(0.01)
        assert bench.feedback.values[Q] == pytest.approx(POSE + turned(bench), abs=1e-3)
        assert (bench.clock.now() - bench.feedback.values[AGE]).max() < 0.1
    assert bench.feedback.errors == {}
    assert min(bench.link.health.corrupt, bench.link.health.retries) > 5


def test_a_rebooted_servo_is_found_off_and_left_off(bench):
    bench.enable().run(0.05)
    bench.emulator.device.reboot(1, bench.clock.now())
    bench.run(0.1)
    assert bench.rig.on == bench.feedback.powered == [True, False, True, True]


def test_a_servo_that_overheats_says_so(bench):
    bench.enable().rig.temperature[2] = 150
    bench.run(0.15)
    assert list(bench.feedback.errors) == [2]
    assert "is overheated" in bench.feedback.errors[2]
    assert bench.feedback.values[TEMPERATURE, 2] == 150
    assert not bench.feedback.powered[2]


def test_if_one_servo_will_not_enable_the_others_are_switched_off_again(bench):
    bench.rig.temperature[2] = 150
    bench.wait(0.01)
    with pytest.raises(BusError, match="joint3"):
        bench.enable()
    assert bench.rig.on == [False] * 4


def test_a_servo_of_another_model_than_the_arm_file_says_is_refused(driver):
    bench = Bench(driver, [MODELS[driver], OTHER_MODELS[driver]])
    with pytest.raises(
        InputError, match=rf"joint2 \(id 2\) is an? {OTHER_MODELS[driver]}.*joints.joint2.motor"
    ):
        bench.connect(setup_for(driver, [MODELS[driver]] * 2))


def test_the_roll_call_finds_strangers_and_those_listed_after_a_missing_servo(driver):
    bench = Bench(driver, [MODELS[driver]] * 3, ids=[1, 3, 9])
    assert bench.family.driver(bench.link, setup_for(driver, [MODELS[driver]] * 3)).roll_call() == {1, 3, 9}


@pytest.mark.parametrize(
    ("driver", "bus", "stored", "ceiling"),
    [
        ("dynamixel", {"bitrate": 57_600}, {}, 40),
        ("dynamixel", {}, {}, 694),
        ("dynamixel", {"bitrate": 4_000_000}, {}, 2777),
        ("dynamixel", {}, {x_series.FIRMWARE: 44}, 561),
        ("dynamixel", {}, {x_series.FIRMWARE: 44, x_series.RETURN_DELAY: 250}, 209),
        ("feetech", {"bitrate": 115_200}, {}, 102),
        ("feetech", {}, {}, 892),
        ("damiao", {"bitrate": 250_000}, {}, 154),
        ("damiao", {}, {}, 617),
        ("robstride", {}, {}, 521),
        ("damiao", {"data_bitrate": 5_000_000}, {}, 1493),
    ],
)
def test_six_joints_come_near_the_ceiling_that_wire_time_sets(driver, bus, stored, ceiling):
    bench = Bench(driver, [MODELS[driver]] * 6, **bus)
    for servo in bench.servos:
        for item, value in stored.items():
            servo[item] = value
    bench.connect().enable().read()
    assert 0.85 * ceiling < bench.tick_rate() < 1.15 * ceiling
