"""The Feetech driver against each awkward habit of its servos, and that the emulator has the habit."""

from dataclasses import replace

import numpy as np
import pytest

from armbridge.logs.ticks import EFFORT, QD, Q
from armbridge_protocol.feetech import packets, table
from armbridge_protocol.feetech.table import Mode
from armbridge_urdf.errors import InputError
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
