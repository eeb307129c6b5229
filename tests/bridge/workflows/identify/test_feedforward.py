"""kS, kG, kV and kA, against WPILib's own simulations and its feedforward classes."""

from math import pi

import numpy as np
import pytest
from wpimath.controller import ArmFeedforward, ProfiledPIDController
from wpimath.trajectory import TrapezoidProfile

from armbridge import load_arm, read_log
from armbridge.workflows.identify.feedforward import feedforward_gains
from tests.bridge.logs import robots
from tests.bridge.logs.robots import sysid_entries, write_export, write_wpilog
from tests.commands import cli


def assert_close(found, mechanism, friction=0.0):
    assert found["kS"] == pytest.approx(friction, abs=0.02)
    for name, share in (("kG", 0.03), ("kV", 0.03), ("kA", 0.1)):
        assert found[name] == pytest.approx(mechanism.gains[name], rel=share), name


@pytest.fixture
def gains(tmp_path):
    def gains(rows, arm, *mapping):
        path = write_export(tmp_path / "log.csv", sysid_entries(rows), "list")
        return feedforward_gains([read_log(path, arm, mapping=mapping)])

    return gains


def only(gains):
    (found,) = gains.as_json().values()
    return found


@pytest.mark.parametrize(
    ("arm", "mechanism", "unit", "weight"),
    [
        ("frc-elevator", robots.elevator(), ("Inch", 0.0254), 12),
        ("frc-arm", robots.arm(mass=8), ("Rotation", 2 * pi), 8 * 0.35),
    ],
    ids=["elevator", "arm"],
)
def test_identify_gives_the_gains_of_wpilibs_simulations(tmp_path, arm, mechanism, unit, weight):
    log = write_wpilog(tmp_path / "sysid.wpilog", sysid_entries(mechanism.sysid(), *unit))
    options = ("--arm", arm, "--out", tmp_path / "fitted")
    assert "--map motor=NAME --map gearing=RATIO" in " ".join(cli("identify", log, *options).err.split())
    result = cli("identify", log, *options, *(f"--map={key}" for key in mechanism.keys), "--json").json
    assert_close(result["feedforward"][arm.removeprefix("frc-")], mechanism)
    assert load_arm(result["files"]["arm"]).model.gravity_torques([0.0]) == pytest.approx(
        [weight * 9.8], rel=0.03
    )
    assert "kG" in (tmp_path / "fitted/report.html").read_text()


@pytest.mark.parametrize(
    "build", [("vex775Pro", 4, 10, 4, 0.0508), ("NEO", 2, 12, 8), ("krakenX60", 2, 12, 8, 0.022)], ids=str
)
def test_an_elevator_may_reach_its_speed_within_one_sample(gains, build):
    lift = robots.elevator(*build)
    assert_close(only(gains(lift.sysid(), "frc-elevator")), lift)


@pytest.mark.parametrize("mapping", [[], ["velocity="]], ids=["velocities", "positions alone"])
def test_friction_noise_and_a_voltage_that_is_read_back_late(gains, mapping):
    lift = robots.elevator("CIM", 1, 8, 15)
    found = only(gains(lift.sysid(friction=0.3, noise=0.003, late=True), "frc-elevator", *mapping))
    assert_close(found, lift, 0.3)
    assert found["delay"] == pytest.approx(-0.02, abs=0.002)


def test_a_match_under_closed_loop_control_that_hits_the_stops_will_do(gains):
    lift, rows = robots.elevator("NEO", 2, 6, 15), []
    pid = ProfiledPIDController(30, 0, 0, TrapezoidProfile.Constraints(1.5, 8))
    for k in range(700):
        q, qd = lift.sim.getPosition(), lift.sim.getVelocity()
        volts = float(np.clip(pid.calculate(q, [1.2, 0.3, 1.7, -0.2][k // 90 % 4]), -12, 12))
        rows.append((1 + k / 50, "dynamic-forward", volts, q, qd))
        lift.sim.setInputVoltage(volts)
        lift.sim.update(0.02)
    assert_close(only(gains(rows, "frc-elevator")), lift)


def test_an_arm_that_is_not_zeroed_level_has_its_gains_in_wpilibs_sense(gains):
    arm = robots.arm()
    rows = [row if row[2] is None else (*row[:3], row[3] + 0.5, row[4]) for row in arm.sysid()]
    found = gains(rows, "frc-arm")
    each = only(found)
    assert_close(each, arm)
    assert each["horizontal"] == pytest.approx(0.5, abs=0.005)
    assert "is level at a position of" in next(found.sentences())
    theirs = ArmFeedforward(*(each[name] for name in ("kS", "kG", "kV", "kA")))
    (_, _, volts, q, qd), (*_, next_qd) = rows[150:152]
    assert theirs.calculate(q - each["horizontal"], qd, next_qd) == pytest.approx(volts, rel=0.01)


def test_what_a_log_cannot_show_is_said(gains):
    lift = robots.elevator()
    rows = lift.sysid()
    rising = gains([row for row in rows if "reverse" not in row[1]], "frc-elevator")
    assert "moves one way only" in rising.warnings[0]
    assert "effort_sign=-1" in gains(rows, "frc-elevator", "effort_sign=-1").warnings[0]
    assert (
        "times what its motor and gearing give"
        in gains(rows, "frc-elevator", *lift.keys, "gearing=3").warnings[0]
    )
    assert "hardly moves" in gains(rows[:60], "frc-elevator").warnings[0]
