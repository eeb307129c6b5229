"""The Feetech driver against each awkward habit of its servos, and that the emulator has the habit."""

from dataclasses import replace

import numpy as np
import pytest

from armbridge.clock import SteppedClock
from armbridge.logs.ticks import EFFORT, QD, TEMPERATURE, Q
from armbridge.sim.emulated import SteppedEmulation
from armbridge_protocol.feetech import packets, table
from armbridge_protocol.feetech.table import Mode
from armbridge_urdf.errors import InputError
from benchmarks.servo_arms import servo_arm
from tests.bridge.hardware.families.bench import Bench, setup_for

STIFFNESS = 9.9


def feetech(stored=None, *, count=1, **options):
    """Servos with `stored` in their EEPROM for good, and the memory left unlocked, as LeRobot leaves it."""
    bench = Bench("feetech", ["STS3215"] * count, **options)
    for item, value in ({table.LOCK: 0} | (stored or {})).items():
        bench.link.send(packets.write(packets.BROADCAST, item, value))
    return bench


def test_load_is_not_passed_off_as_a_torque():
    bench = feetech().connect().enable()
    bench.rig.torque[:] = 0.5
    assert np.isnan(bench.read()[EFFORT]).all()
    assert bench.driver.modes.unaided == {"hold", "release"}


@pytest.mark.parametrize("phase", [0, 4, 8, 12])
def test_speed_is_read_and_goals_are_followed_whatever_the_phase_byte_says(phase):
    bench = feetech({table.PHASE: phase}).connect().enable()
    bench.write(position=0.1)
    assert bench.rig.given == pytest.approx(0.1 * STIFFNESS, rel=0.01)
    bench.rig.velocity[:] = -1.0
    assert bench.read()[QD] == pytest.approx(-1.0, abs=0.04)


def test_nothing_that_is_stored_changes_though_mode_and_gains_do():
    calibration = {table.HOMING_OFFSET: -700, table.MIN_POSITION: 900, table.MAX_POSITION: 3300}
    bench = feetech(calibration | {table.POSITION_P: 16, table.MODE: Mode.PWM})
    (servo,) = bench.servos
    stored = bytes(servo.stored)
    assert bench.connect().enable().read()[Q] == pytest.approx(700 * table.RAD_PER_COUNT)
    assert bench.rig.peak < 0.01
    bench.write(position=bench.feedback.values[Q] + 0.1)
    assert bench.rig.given == pytest.approx(0.1 * STIFFNESS, rel=0.01)
    bench.driver.stop("release", bench.command())
    assert servo.stored == stored
    assert {item: servo[item] for item in calibration} == calibration


def test_the_emulator_powers_up_on_a_goal_and_runs_away_in_a_careless_pwm_mode():
    assert feetech({table.GOAL_POSITION: 2048}).rig.on == [True]
    assert feetech({table.MODE: Mode.PWM, table.TORQUE_SWITCH: 1}).rig.given == pytest.approx(1.86)


def test_no_goal_goes_to_a_servo_that_may_have_restarted_since_it_last_answered():
    bench = feetech().connect().enable()
    bench.emulator.device.reboot(0, bench.clock.now())
    bench.read()
    bench.wait(0.06)
    bench.write(position=1.0)
    assert bench.rig.on == [False]


def test_without_a_host_the_last_goal_stays_in_force():
    bench = feetech().connect().enable()
    bench.write(position=0.05)
    bench.wait(3.0)
    assert bench.rig.given == pytest.approx(0.05 * STIFFNESS, rel=0.02)


@pytest.mark.parametrize(("effort", "after", "errors"), [(1.45, 1.45, 0), (1.86, 0.372, 1)])
def test_the_tabled_effort_stays_clear_of_the_overload_cut_which_is_reported(effort, after, errors):
    bench = feetech()
    assert bench.setup.motors[0].effort == 1.45
    bench.connect(replace(bench.setup, motors=(replace(bench.setup.motors[0], effort=effort),))).enable()
    bench.write(position=0.8)
    bench.rig.torque[:] = bench.rig.given
    bench.wait(2.1)
    bench.read()
    assert bench.rig.given == pytest.approx(after, rel=0.01)
    assert list(bench.feedback.errors.values()) == ["is overloaded, and has cut its output"] * errors


@pytest.mark.parametrize(
    ("stored", "at", "reason"),
    [
        ({table.MIN_POSITION: 2500}, 0.0, "at count 2048, outside the counts 2500 to 4071"),
        ({table.MAX_POSITION: 0}, 0.0, "multi-turn"),
        ({table.PHASE: 28}, 3.5, "at count 4330"),
        ({table.MODE: Mode.SPEED, table.TORQUE_SWITCH: 1}, 0.0, "would drop the arm"),
    ],
)
def test_a_servo_that_would_jump_or_drop_is_refused(stored, at, reason):
    bench = feetech(stored)
    bench.rig.position[:] = at
    with pytest.raises(InputError, match=reason):
        bench.connect().enable()
    assert bench.rig.peak == 0


def test_a_goal_past_the_end_of_the_count_is_held_short_of_it_and_reported():
    bench = feetech(at=3.0).connect().enable()
    bench.run(0.02, position=3.4)
    assert 3.05 < bench.rig.drives[0, 0] < np.pi - 0.03
    assert "was sent beyond the counts 24 to 4071" in bench.feedback.errors[0]
    bench.run(0.02, position=3.0)
    assert bench.feedback.errors == {}


def test_the_emulator_goes_the_long_way_round_once_the_count_wraps():
    bench = feetech({table.GOAL_POSITION: 4095}, at=3.1)
    bench.rig.position[:] = 3.15
    bench.wait(0.01)
    assert bench.rig.given == pytest.approx(1.86)


def test_a_twelve_volt_servo_is_told_from_its_namesake_by_the_supply():
    with pytest.raises(InputError, match=r"on 12.0 V, but .* 7.4 V.* if it is an STS3215-12V, set"):
        Bench("feetech", ["STS3215-12V"]).connect(setup_for("feetech", ["STS3215"]))


def with_motor(bench, **changes):
    """The arm file's side of a bench with one servo."""
    return replace(bench.setup, motors=(replace(bench.setup.motors[0], **changes),))


def test_a_spike_in_temperature_is_not_believed_and_real_heat_is():
    bench = feetech().connect().enable()
    raw = [bench.servos[0].read(table.TEMPERATURE)[0] for _ in range(100)]
    assert 98 <= max(raw) <= 150
    for _ in range(80):
        bench.wait(0.11)  # after such a pause, every read asks for the temperature
        assert bench.read()[TEMPERATURE] == 30
    bench.rig.temperature[:] = 66
    bench.run(0.2)
    assert bench.feedback.values[TEMPERATURE] == 66


@pytest.mark.parametrize("named", ["STS3215", "STS3215-12V"])
def test_a_servo_for_7_volts_on_12_is_refused_whatever_the_arm_file_calls_it(named):
    bench = feetech()
    (servo,) = bench.servos = bench.emulator.device.servos = [
        type(bench.servos[0])(bench.rig, 0, replace(bench.setup.motors[0], supply=12 / 7.4), 1_000_000)
    ]
    bench.wait(0.01)
    assert servo[table.STATUS] == table.Health.VOLTAGE
    assert bench.family.find(bench.link, [1])[0].model == "STS3215"
    with pytest.raises(InputError, match=r"is on 12.0 V, but takes 4.0 to 8.0 V; switch the power off now"):
        bench.connect(setup_for("feetech", [named]))


def test_a_servo_a_little_over_its_voltage_can_be_read_but_not_enabled():
    bench = feetech({table.MAX_VOLTAGE: 70}).connect()
    with pytest.raises(InputError, match=r"is on 7.4 V, but takes 4.0 to 7.0 V"):
        bench.enable()
    assert bench.rig.on == [False]


def test_a_servo_for_7_volts_is_not_taken_for_the_12_volt_one():
    with pytest.raises(InputError, match="is an STS3215, not an STS3215-12V"):
        feetech().connect(setup_for("feetech", ["STS3215-12V"]))


@pytest.mark.parametrize("model", ["STS3215-C044", "STS3215-C046"])
def test_a_leader_arms_servo_passes_for_what_the_arm_file_says(model):
    assert Bench("feetech", [model]).connect().enable().rig.on == [True]


@pytest.mark.parametrize(
    ("stored", "expected"),
    [({}, 7.67), ({table.ACCELERATION: 254}, 7.67), ({table.ACCELERATION_LIMIT: 254}, 38.96)],
)
def test_the_emulated_ramp_follows_the_registers(stored, expected):
    assert feetech(stored | {table.TORQUE_SWITCH: 1}).rig.acceleration == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("asked", "expected"), [(None, 38.96), (39.0, 38.96), (500.0, 38.96), (5.0, 5.06)])
def test_the_ramp_is_set_to_the_arm_files_or_else_the_quickest(asked, expected):
    bench = feetech()
    bench.connect(with_motor(bench, acceleration=asked)).enable()
    assert bench.rig.acceleration == pytest.approx(expected, abs=0.01)
    assert bench.servos[0].stored[85] == 50


def test_a_servo_whose_ramp_cannot_be_raised_runs_and_the_user_is_told(caplog):
    bench = feetech()
    bench.servos[0].writable.remove(85)
    assert bench.connect().enable().rig.on == [True]
    assert "limits its acceleration to 7.7 rad/s^2" in caplog.text


def test_the_emulated_arm_lags_on_the_factorys_ramp():
    def turned(can_be_raised):
        arm, clock = servo_arm("feetech"), SteppedClock()
        backend = SteppedEmulation(arm, clock, arm.home)
        if not can_be_raised:
            backend.emulator.device.servos[0].writable.remove(85)
        backend.enable(100)
        clock.sleep_until(clock.now() + 0.01)
        backend.write(np.array([arm.home + np.array([1.5, 0, 0, 0]), *np.zeros((4, 4))]))
        clock.sleep_until(clock.now() + 0.25)
        return backend.plant.q[0]

    assert turned(False) < 7.67 * 0.25**2 / 2 < turned(True) / 2


def grip(bench, seconds, position):
    """Ticks against something that does not yield. Returns the torque at each."""
    torques = []
    for _ in range(round(seconds * 20)):
        bench.run(0.01, position=position)
        bench.rig.torque[:] = bench.rig.given
        torques.append(bench.rig.torque[0])
        bench.wait(0.04)
    return torques


@pytest.mark.parametrize(("threshold", "time"), [(25, 200), (10, 100), (40, 254), (25, 30)])
def test_a_grip_is_kept_under_the_overload_threshold_that_the_servo_stores(threshold, time, caplog):
    stored = {table.MAX_OUTPUT: 500, table.OVERLOAD_THRESHOLD: threshold, table.OVERLOAD_TIME: time}
    bench, lasting = feetech(stored).connect().enable(), (threshold - 2) / 100 * 1.86
    at_first = 0.93 if time >= 100 else lasting
    closing = grip(bench, 4, 0.5)
    assert (closing[0], closing[-1]) == pytest.approx((at_first, lasting), rel=0.01)
    assert min(grip(bench, 0.5, -0.5)) == pytest.approx(-at_first, rel=0.01)
    for position in 0.5, -0.5, 0.5, -0.5:
        grip(bench, 0.9, position)
    assert (bench.feedback.errors, bench.servos[0][table.OVERLOAD_THRESHOLD]) == ({}, threshold)
    assert caplog.text.count(f"is held to {threshold - 2} % of its stall torque") == 1


def test_a_grip_that_is_left_holding_stays_under_the_threshold():
    bench = feetech({table.OVERLOAD_THRESHOLD: 25}).connect().enable()
    grip(bench, 0.2, 0.5)
    bench.driver.stop("hold", bench.command())
    bench.wait(3.0)
    assert (bench.servos[0][table.STATUS], bench.rig.given) == (0, pytest.approx(0.23 * 1.86))


@pytest.mark.parametrize("delay", [0.006, 0.012, 0.016])
def test_a_late_reply_is_not_taken_for_the_answer_to_another_read(delay):
    bench = feetech().connect().enable()
    bench.read()
    bench.emulator.inject(f"delay={delay}")
    for _ in range(10):
        bench.wait(0.11)  # after such a pause, each read asks for motion, temperature and switch in turn
        assert (bench.read()[TEMPERATURE], bench.feedback.powered) == (30, [True])


class Echoing:
    """An adapter that joins its two data lines, and so hears all that it sends."""

    def __init__(self, link):
        self._link, self._echo = link, b""

    def __getattr__(self, name):
        return getattr(self._link, name)

    def send(self, data):
        self._echo += data
        self._link.send(data)

    def receive(self, deadline):
        echo, self._echo = self._echo, b""
        return echo or self._link.receive(deadline)


def test_an_echoed_request_is_not_taken_for_a_reply():
    bench = feetech(count=2, at=0.7)
    bench.link = Echoing(bench.link)
    assert [servo.id for servo in bench.family.find(bench.link, range(10))] == [1, 2]
    bench.connect().enable().run(0.2)
    assert bench.feedback.values[Q] == pytest.approx(0.7, abs=1e-3)
    assert (bench.feedback.errors, bench.link.health.errors) == ({}, 0)
