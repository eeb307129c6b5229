"""WPILOG files from WPILib's own writer, and AdvantageScope's two tables."""

import json
import sys
from math import pi

import numpy as np
import pytest
from wpimath.system.plant import DCMotor

from armbridge import InputError, load_arm, read_log
from armbridge.config.dc_motors import DC_MOTORS
from armbridge.logs.foreign.wpilib import records, wpilog
from tests.bridge.logs import robots
from tests.bridge.logs.robots import sysid_entries, write_export, write_wpilog

LIFT = robots.elevator()
ROWS = LIFT.sysid(steps=20)
DATA = np.array([(t, *values) for t, _, *values in ROWS if values[0] is not None])
T = np.arange(100) / 50 + 3
WAVE = np.sin(2 * T)


def entry(values, unit="", t=T):
    return unit, list(zip(t.tolist(), np.asarray(values).tolist(), strict=True))


def read(path, *mapping, arm="frc-elevator"):
    return read_log(path, arm, mapping=mapping)


@pytest.fixture(scope="module")
def sysid(tmp_path_factory):
    return write_wpilog(tmp_path_factory.mktemp("sysid") / "sysid.wpilog", sysid_entries(ROWS))


@pytest.fixture
def export(tmp_path):
    return lambda entries, layout="list": write_export(tmp_path / "export.csv", entries, layout)


def test_the_motors_are_wpilibs():
    theirs = {name.lower(): getattr(DCMotor, name) for name in dir(DCMotor)}
    for name, motor in DC_MOTORS.items():
        same = theirs[name.lower()](1)
        assert list(vars(motor).values()) == pytest.approx([same.Kt, same.R, same.Kv]), name


def test_a_sysid_log_needs_no_names_and_reads_the_same_in_all_three_forms(sysid, export):
    log = read(sysid, *LIFT.keys)
    np.testing.assert_allclose(log.t, DATA[:, 0] - DATA[0, 0], atol=1e-4)
    np.testing.assert_array_equal(np.hstack([log.voltages.logged, log.q, log.qd]), DATA[:, 1:])
    for layout in ("table", "list"):
        other = read(export(sysid_entries(ROWS), layout), *LIFT.keys)
        np.testing.assert_allclose([*other.columns().values()], [*log.columns().values()], atol=1e-6)


def test_volts_give_the_force_that_carries_and_accelerates_the_mass(export):
    log = read(export(sysid_entries(ROWS)), *LIFT.keys)
    ramp = (log.qd[:, 0] > 0.1) & (log.t < 3)
    needed = 12 * (robots.G + np.gradient(log.qd[:, 0], log.t))
    np.testing.assert_allclose(log.effort[ramp, 0], needed[ramp], rtol=1e-3)
    constants = [f"{key}={value}" for key, value in vars(DC_MOTORS["NEO"]).items()]
    by_hand = read(log.path, *constants, "motors=2", "gearing=6:1", "drum_radius=1in")
    np.testing.assert_allclose(by_hand.effort, log.effort)


def test_volts_with_no_motor_are_no_effort(export):
    log = read(export(sysid_entries(ROWS)), "gearing=6")
    assert log.effort is None
    assert "without --map motor=NAME --map drum_radius=METRES" in log.recording.notes[1]


@pytest.mark.parametrize(
    ("position", "velocity", "per_metre", "per_speed", "mapping"),
    [
        ("PositionMeters", "VelocityMetersPerSec", 1, 1, []),
        ("heightInches", "velocityInchesPerSecond", 1 / 0.0254, 1 / 0.0254, []),
        ("Position", "Velocity", 1 / 0.3048, 1 / 0.3048, ["position_unit=ft"]),
        ("PositionRotations", "VelocityRPM", 10 / pi, 600 / pi, ["drum_radius=0.05"]),
        (
            "Position",
            "Velocity",
            40 / pi,
            40 / pi,
            ["drum_radius=5cm", "gearing=4", "position_unit=motor_rev"],
        ),
    ],
)
def test_units_come_from_names_or_the_mapping(export, position, velocity, per_metre, per_speed, mapping):
    entries = {
        f"/Elevator/{position}": entry(WAVE * per_metre),
        f"/Elevator/{velocity}": entry(2 * np.cos(2 * T) * per_speed),
        "/RealOutputs/Elevator/GoalPosition": entry(-WAVE),
        "/Drive/Module0/DrivePositionRad": entry(T),
    }
    log = read(export(entries, "table"), *mapping)
    np.testing.assert_allclose(np.hstack([log.q, log.qd]).T, [WAVE, 2 * np.cos(2 * T)])


def test_turns_are_not_taken_for_metres(export):
    with pytest.raises(InputError, match="is in rev, but elevator slides; give drum_radius"):
        read(export({"/Elevator/PositionRotations": entry(WAVE)}))


def test_a_velocity_in_another_unit_than_the_position_is_left_out(export):
    values = {"Position": WAVE, "Velocity": 120 * np.cos(2 * T), "Voltage": WAVE}
    log = read(export({f"NT:/Lift/{name}": entry(each) for name, each in values.items()}))
    assert log.qd is None
    assert "60" in log.recording.notes[1]


def test_each_joint_of_a_robot_takes_the_mechanism_of_its_name(tmp_path):
    entries = {
        "/Pivot/Angle": entry(WAVE / 4, json.dumps({"source": "AdvantageKit", "unit": "rotations"})),
        "/Pivot/AppliedVolts": entry(np.column_stack([WAVE, -WAVE])),
        "NT:/SmartDashboard/Lift/Height": entry(0.2 + np.sin(2 * (T + 0.01)) / 10, "Meter", T + 0.01),
        "DS:enabled": entry([False, True], t=T[[0, 30]]),
        "messages": entry(["started"], t=T[:1]),
    }
    log = read(write_wpilog(tmp_path / "match.wpilog", entries), arm="elevator")
    lift = np.sin(2 * (log.t + 3.01))
    np.testing.assert_allclose(log.q[:-1], np.column_stack([0.2 + lift / 10, pi / 2 * lift])[:-1], atol=1e-3)
    np.testing.assert_array_equal(log.voltages.logged[:, 1], WAVE)
    assert log.recording.powered.tolist() == [False] * 30 + [True] * 70


def test_the_user_chooses_among_mechanisms_or_names_entries(export):
    path = export(sysid_entries(ROWS) | sysid_entries(ROWS, per_unit=-1, name="right-lift"))
    with pytest.raises(InputError, match=r"could be left-lift, right-lift.\n.*elevator.name=left-lift"):
        read(path)
    np.testing.assert_array_equal(read(path, "name=right").q[:, 0], -DATA[:, 2])
    np.testing.assert_array_equal(read(path, "position=Position/Left/Lift").qd[:, 0], DATA[:, 3])
    with pytest.raises(InputError, match="did you mean 'position-left-lift'"):
        read(path, "position=positon-left-lift")
    with pytest.raises(InputError, match="no mechanism named 'base'; it has left-lift, right-lift"):
        read(path, arm="bench4")


def test_a_rest_of_which_nothing_was_logged_is_no_gap(export):
    height = np.clip(WAVE, -0.5, 1)
    log = read(export({"/Elevator/Position": entry(height)}))
    np.testing.assert_allclose(log.t, (T - 3)[: len(log.t)], atol=1e-9)
    np.testing.assert_array_equal(log.q[:, 0], height[: len(log.t)])
    assert len(log.t) > 95


def test_a_cut_off_log_gives_what_it_has_and_says_so(sysid, tmp_path):
    data, path = sysid.read_bytes(), tmp_path / "cut.wpilog"
    path.write_bytes(data[: len(data) // 2] + bytes(50_000))
    log = read(path)
    assert "cut.wpilog is cut off or damaged at byte" in log.recording.notes[0]
    np.testing.assert_array_equal(log.q[:200, 0], DATA[:200, 2])
    for size, words in (
        (9, "cut off or damaged in its header"),
        (100, "cut off or damaged at byte .*copy it"),
    ):
        path.write_bytes(data[:size])
        with pytest.raises(InputError, match=words):
            read(path)


def test_every_cut_within_a_record_is_found(sysid, tmp_path):
    data, path, whole = sysid.read_bytes()[:700], tmp_path / "cut.wpilog", []
    for size in range(13, len(data)):
        path.write_bytes(data[:size])
        entries, damage = records.read_records(path, print)
        whole += [size] if damage is None else []
        assert damage in (None, [12, *whole][-1])
        assert sum(len(each.times) for each in entries.values()) == max(len(whole) - 4, 0)


@pytest.mark.parametrize("ending", ["os.abort()", "time.sleep(60)"])
def test_a_reader_that_crashes_or_hangs_is_an_error_and_no_more(sysid, tmp_path, monkeypatch, ending):
    (tmp_path / "wpiutil.py").write_text(f"import os, time\n{ending}")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(wpilog, "_PATIENCE", 1.0)
    with pytest.raises(InputError, match="WPILib's reader failed on it"):
        read(sysid)


def test_a_log_that_is_too_large_or_too_new_is_refused_unread(sysid, tmp_path, export):
    (path := tmp_path / "next.wpilog").write_bytes(b"WPILOG\0\2" + sysid.read_bytes()[8:])
    with pytest.raises(InputError, match=r"version 2\.0"):
        read(path)
    for large in (path, export(sysid_entries(ROWS))):
        with large.open("r+b") as file:
            file.truncate(501 * 10**6)
        with pytest.raises(InputError, match=r"is 501 MB, and the limit .* is 500 MB"):
            read(large)


@pytest.mark.parametrize("layout", ["table", "list"])
def test_a_damaged_export_names_its_row_and_a_cut_one_its_end(export, layout):
    path = export(sysid_entries(ROWS), layout)
    text = path.read_text()
    path.write_text(text.replace(str(DATA[100, 2]), "#REF!", 1))
    with pytest.raises(InputError, match=r"row \d+ has '#REF!' for a number"):
        read(path)
    path.write_text(text[: text.rindex("\n") + 5])
    assert any("is cut short" in note for note in read(path).recording.notes)


def test_a_missing_extra_gets_one_line(sysid, monkeypatch):
    monkeypatch.setitem(sys.modules, "wpiutil", None)
    with pytest.raises(InputError, match=r"^[^\n]*pip install 'armbridge\[wpilog\]'$"):
        read(sysid)


def test_an_unknown_motor_is_answered_with_the_likely_one():
    assert load_arm("frc-arm", **{"import": {"motor": "kraken x60"}}).file.imports.motor == "KrakenX60"
    with pytest.raises(InputError, match="did you mean 'Falcon500'"):
        load_arm("frc-arm", **{"import": {"motor": "Falcon"}})


@pytest.mark.parametrize("layout", ["table", "list"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: ("Match 7\n\n" + text).replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.upper().encode("utf-8-sig"),
        lambda text: text.replace(",", ";").replace(".", ",").encode("cp1252"),
    ],
    ids=["titled UTF-16", "capitals", "decimal commas"],
)
def test_an_export_reads_the_same_however_it_was_saved_again(export, layout, save):
    names = ("PositionInches", "VelocityInchesPerSec", "AppliedVolts")
    values = np.array([WAVE, 2 * np.cos(2 * T), -WAVE])
    path = export({f"/Lift/{name}": entry(each) for name, each in zip(names, values, strict=True)}, layout)
    path.write_bytes(save(path.read_text()))
    log = read(path)
    np.testing.assert_allclose(np.hstack([log.q / 0.0254, log.qd / 0.0254, log.voltages.logged]).T, values)


def test_another_programs_table_with_such_names_keeps_every_row(tmp_path):
    (path := tmp_path / "run.csv").write_text("timestamp,/lift/z\n0,0.1\n0.1,0.2\n0.2,0.2\n0.3,0.2\n")
    assert read(path, "position=/lift/z").q[:, 0].tolist() == [0.1, 0.2, 0.2, 0.2]
    path.write_text("Timestamp,/lift/z\n" + "".join(f"{20 * k},{k / 100}\n" for k in range(60)))
    with pytest.raises(InputError, match="time_unit=ms"):
        read(path, "position=/lift/z")
