import csv
import io
import shlex

import numpy as np
import pytest

from armbridge.config.load import arm_from_snapshot
from armbridge.logs.read import read_log, read_pieces
from armbridge.logs.ticks import Event, Phase
from armbridge_urdf.errors import InputError
from tests.arms import pendulum, saved
from tests.bridge.logs.records import random_ticks, write_log
from tests.commands import cli

JOINTS = ("base", "shoulder", "elbow", "wrist")
HEADER = ["time", *(f"{joint}.{signal}" for signal in ("position", "effort") for joint in JOINTS)]
T = np.arange(60) / 100
Q, EFFORT = np.random.default_rng(0).uniform(-1, 1, (2, 60, 4)).round(5)
ROWS = [[f"{value:.5f}" for value in row] for row in np.column_stack([T, Q, EFFORT])]


def text(header=HEADER, rows=ROWS, delimiter=",", **dialect):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, lineterminator="\n", **dialect).writerows([header, *rows])
    return out.getvalue()


def with_cell(row, column, value):
    """`row` and `column` count as in a spreadsheet."""
    rows = [list(each) for each in ROWS]
    rows[row - 2][column - 1] = value
    return text(rows=rows)


@pytest.fixture
def read(tmp_path, arm):
    def read(content, *mapping, arm=arm, **trim):
        path = tmp_path / "run.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_log(path, arm, mapping=mapping, **trim).recording

    return read


COMMAS = [[cell.replace(".", ",") for cell in row] for row in ROWS]
SAVED = {
    "clean": text(),
    "semicolons and decimal commas": text(rows=COMMAS, delimiter=";"),
    "quoted decimal commas": text(rows=COMMAS),
    "tabs": text(delimiter="\t"),
    "aligned with blanks": "# " + text(delimiter=" ").replace(" ", "   "),
    "byte-order mark and CRLF": text().replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": text(delimiter="\t").encode("utf-16"),
    "UTF-16 with no mark": text().encode("utf-16-be"),
    "UTF-16 cut within a character": (text() + "0.6").encode("utf-16")[:-1],
    "padded with zeros": (text().replace(",-", ",\u2212") + "\0" * 4096).encode(),
    "a wide character at every place": text([*HEADER, "x"], [[*row, "肩" * 500] for row in ROWS]).replace(
        ",-", ",\u2212"
    ),
    "Windows code page": ("Prüfstand, 20 °C\n" + text()).encode("cp1252"),
    "title": "Run 7, time and effort\n2026-01-05\n\n" + text(),
    "blank rows": text().replace("\n", "\n\n,,,,,,,,\n"),
    "other case and spaces": text([f" {name.upper()} " for name in HEADER]),
    "underscores": text([name.replace(".", "_") for name in HEADER]),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "cut-off last row": text() + "0.60000,0.1",
    "cut in the last number": text() + ",".join(["0.60000", *ROWS[0][1:-1], "0.1"]),
    "no last line end": text().rstrip(),
    "junk in unused columns": text(["note", *HEADER, "x"], [['a, "b"\nc', *row, "#REF!"] for row in ROWS]),
    "a quote never closed": text([*HEADER, "note"], [[*row, "@"] for row in ROWS]).replace("@", '"5 in', 1),
    "row of units": text(rows=[["s", *["rad"] * 4, *["N m"] * 4], *ROWS]),
    "header repeated": text(rows=[*ROWS[:30], HEADER, *ROWS[30:]]),
    "totals below": text(rows=[*ROWS, [], ["Mean", *ROWS[0][1:]]]),
    "columns in another order": text(HEADER[::-1], [row[::-1] for row in ROWS]),
    "clock times": text(rows=[[f"2026-01-05T10:00:0{row[0]}", *row[1:]] for row in ROWS]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, form):
    recording = read(SAVED[form])
    np.testing.assert_allclose(recording.t, T, atol=1e-6)
    np.testing.assert_array_equal(recording.q, Q)
    np.testing.assert_array_equal(recording.effort, EFFORT)


def in_degrees(header=HEADER):
    return text(header, np.column_stack([T, np.degrees(Q), EFFORT]).tolist())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_cell(12, 3, "oops"), r"row 12, column 3 \('shoulder.position'\): 'oops'"),
        (with_cell(12, 3, "0,5"), r"row 12, column 3 .* decimal mark"),
        (with_cell(12, 1, "later"), r"row 12, column 1 \('time'\): 'later'"),
        (with_cell(12, 1, "0.01"), r"row 12, column 1 .*time goes back"),
        (with_cell(12, 3, "0@5").replace("@", ","), r"row 12 has 10 cells"),
        (text([*HEADER[:-1], "Base.Position "]).replace("base.p", "BASE.p"), r"column 2 .* column 9 .* both"),
        ("time\tbase.position\n0\t1,234\n1\t2,048\n", r"row 2, column 2 .*decimal or thousands"),
        (text(["when", *HEADER[1:]]), "--map time=NAME"),
        (text(rows=[[str(10 * i), *row[1:]] for i, row in enumerate(ROWS)]), "time_unit=ms"),
        (in_degrees(), "position_unit=deg"),
        (text(["time", "base.position [furlong]", *HEADER[2:]]), "'furlong' is no unit"),
        ("time,a,b\n0,1,2\n", r"has no column 'base.position'; it has time, a, b\n.*base.position=COLUMN"),
        ("0,1,2\n1,2,3\n", "has no header"),
        (text(rows=[]), "no data"),
        ("", "is empty"),
        (b"PK\x03\x04 a workbook", "save or unpack it as CSV"),
        ("time," + "x" * 200_000, "over the limit"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_what_is_ambiguous_or_wrong_is_refused_with_its_place(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_missing_joints_and_efforts_are_reported(read):
    recording = read("time,base.position,elbow.position,elbow.effort,wirst.position\n0,1,2,3,4\n.1,1,2,3,4\n")
    assert recording.measured.tolist() == [True, False, True, False]
    np.testing.assert_array_equal(recording.q[0], [1, 0, 2, 0])
    np.testing.assert_array_equal(recording.effort[0], [np.nan, np.nan, 3, np.nan])
    assert recording.notes == (
        "column 'wirst.position' is not used; was 'wrist.position' meant?",
        "no position for shoulder, wrist: held at zero",
        "no effort for base: torque is not scored",
    )


def offered(message):
    return shlex.split(message.rpartition("--map ")[2])[0]


@pytest.mark.parametrize(
    ("position", "effort", "options"),
    [
        ("ur_{joint}.position", "ur_{joint}.effort", ["name=ur_{joint}"]),
        ("actual_q_{i}", "current_torque_{i}", ["position=actual_q_{i}", "effort=current_torque_{i}"]),
        ("Joint {n}", "tau{n}", ["position=Joint {n}", "effort=tau{n}"]),
        ("{joint}.position", "{joint}.torque", ["effort={joint}.torque"]),
    ],
)
def test_the_mapping_that_is_offered_reads_the_table(read, position, effort, options):
    forms = ("target_q_{i}", position, effort)
    header = [form.format(joint=joint, i=i, n=i + 1) for form in forms for i, joint in enumerate(JOINTS)]
    content = text(["time", *header], np.column_stack([T, -Q, Q, EFFORT]).tolist())
    for count, option in enumerate(options):
        try:
            message = read(content, *options[:count]).notes[0]
        except InputError as error:
            message = str(error)
        assert offered(message) == option
    recording = read(content, *options)
    np.testing.assert_array_equal([recording.q, recording.effort], [Q, EFFORT])
    assert recording.notes == ()


def test_a_period_gives_way_to_a_time_column_unless_that_is_left_out(read):
    recording = read(text(), "period=0.5")
    np.testing.assert_allclose(recording.t, T)
    assert "period is not used" in recording.notes[0]
    np.testing.assert_allclose(read(text(), "period=0.5", "time=").t, 50 * T)


def test_motor_side_is_not_suggested_when_it_is_given(read):
    with pytest.raises(InputError, match=r"position_unit=deg, or check its gear and zero$"):
        read(in_degrees(), "motor_side=true")


def test_an_arm_given_as_the_log_is_called_one(arm):
    assert "describes an arm" in cli("replay", arm.urdf_path).err


def test_a_row_without_a_position_is_left_out_and_one_without_an_effort_is_kept(read):
    np.testing.assert_array_equal(read(with_cell(12, 2, "")).t, np.delete(T, 10))
    assert np.isnan(read(with_cell(12, 6, "n/a")).effort[10]).tolist() == [True, False, False, False]


def test_uneven_times_and_a_gap_are_kept_as_logged(read):
    t = np.cumsum(np.random.default_rng(1).uniform(0.012, 0.022, 60)) + 0.2 * (T > 0.3)
    recording = read(text(rows=np.column_stack([t, Q, EFFORT]).tolist()))
    np.testing.assert_array_equal(recording.t, t - t[0])


def test_units_in_the_header_are_used(read):
    header = [name.replace(".position", ".position (°)") for name in HEADER]
    np.testing.assert_allclose(read(in_degrees(header)).q, Q)


def test_a_mapping_gives_names_units_and_a_torque_constant(read):
    header = ["ms", "p0", "p1", "p2", "tip", "I1", "I2", "I3", "I4"]
    logged = np.column_stack([1000 * T + 5, Q * 4096 / (2 * np.pi), EFFORT * 1000 / [2, 2, 2, 0.5]])
    mapping = (
        "time=ms time_unit=ms position=p{i} wrist.position=tip position_unit=counts counts_per_turn=4096 "
        "effort=I{n} effort_unit=mA torque_constant=2 wrist.torque_constant=0.5 base.sign=-1 elbow.offset=0.5"
    )
    recording = read(text(header, logged.tolist()), *mapping.split(), start=0.1, end=0.2)
    np.testing.assert_allclose(recording.t, T[10:21])
    np.testing.assert_allclose(recording.q, (Q * [-1, 1, 1, 1] + [0, 0, 0.5, 0])[10:21])
    np.testing.assert_allclose(recording.effort, (EFFORT * [-1, 1, 1, 1])[10:21])


def test_motor_side_values_go_through_the_arm_files_gearing(read, arm):
    joints = {
        "elbow": {"gear": 3.0, "sign": -1, "zero": 0.4},
        "wrist": {"gear": 2.0, "coupling": {"elbow": 2.0}},
    }
    geared = arm.changed(joints=joints, **{"import": {"motor_side": True}})
    motor = np.column_stack([Q[:, :2], 0.4 - 3 * Q[:, 2], 2 * Q[:, 2] + 2 * Q[:, 3]])
    recording = read(text(rows=np.column_stack([T, motor, EFFORT]).tolist()), arm=geared)
    np.testing.assert_allclose(recording.q, Q)
    # The work done is the same on both sides of the gears.
    work = np.diff(motor, axis=0) * EFFORT[1:]
    np.testing.assert_allclose((np.diff(Q, axis=0) * recording.effort[1:]).sum(axis=1), work.sum(axis=1))


def test_an_angle_that_wraps_is_made_continuous(read):
    angle = np.linspace(-1, 1, 60)
    recording = read(text(HEADER[:2], np.column_stack([T, angle % (2 * np.pi)]).tolist()))
    np.testing.assert_allclose(recording.q[:, 0], angle)


def test_a_long_table_comes_in_pieces_that_join_up(tmp_path, arm):
    t = np.arange(9000) / 1000
    angle = np.sin(t)
    (path := tmp_path / "run.csv").write_text(
        text(HEADER[:2], np.column_stack([t + 50, angle % (2 * np.pi)]).tolist())
    )
    pieces = [log.recording for log in read_pieces(path, arm, start=0.5, rows=3000)]
    assert [len(piece.t) for piece in pieces] == [3000, 3000, 2500]
    np.testing.assert_allclose(np.concatenate([piece.t for piece in pieces]), t[500:])
    np.testing.assert_allclose(np.concatenate([piece.q[:, 0] for piece in pieces]), angle[500:], atol=1e-12)


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ("time_units=ms", "did you mean 'time_unit'"),
        ("elbo.sign=-1", "did you mean 'elbow'"),
        ("position_unit=feet", "position_unit = feet"),
        ("position_unit=counts", "counts_per_turn"),
        ("effort=torque{n}", "has no column 'torque1'"),
        ("position=base.position", "mapped to both base and shoulder"),
        ("torque_constant=2", "A or mA"),
        ("name=arm", "calls both base and shoulder 'arm'"),
        ("degrees", "KEY=VALUE"),
    ],
)
def test_a_wrong_mapping_is_explained(read, item, message):
    with pytest.raises(InputError, match=message):
        read(text(), item)


def test_an_exported_table_reads_back_to_the_same_signals(tmp_path, arm):
    first, second = random_ticks(40, start=2.0), random_ticks(40, start=3.0, seed=1)
    first["phase"][:10], first["command"][:10] = Phase.WATCH, np.nan
    first["effort"][:, 1] = second["effort"][:, 1] = np.nan
    path = write_log(tmp_path / "run.mcap", arm, first, Event(3.0, "backend", {}), second)
    summary = cli("export", path, tmp_path / "run.csv", "--json").json
    assert summary["rows"] == 80
    assert "elbow.request" in summary["columns"]
    assert "shoulder.effort" not in summary["columns"]

    logged, table = read_log(path), read_log(tmp_path / "run.csv", arm)
    np.testing.assert_allclose(table.recording.t, logged.recording.t - 2.0, atol=1e-9)
    np.testing.assert_array_equal(table.request, logged.request)
    for name in ("q", "qd", "effort", "command", "target", "powered", "breaks"):
        np.testing.assert_array_equal(getattr(table.recording, name), getattr(logged.recording, name))


def test_export_overwrites_nothing_unasked_and_never_the_log(tmp_path, arm):
    path, out = write_log(tmp_path / "run.mcap", arm, random_ticks(5)), tmp_path / "run.csv"
    out.write_text("mine")
    assert cli("export", path, out).status == 2
    assert out.read_text() == "mine"
    assert cli("export", path, path, "--force").status == 2
    assert cli("export", path, out, "--force").status == 0


def test_a_joint_named_like_a_formula_stays_text(tmp_path, arm):
    urdf, _ = arm.snapshot()
    name = "=SUM(1,2) é"
    odd = arm_from_snapshot(urdf.replace('joint name="elbow"', f'joint name="{name}"'), 'urdf = "odd.urdf"')
    ticks, out = random_ticks(5), tmp_path / "run.csv"
    assert cli("export", write_log(tmp_path / "run.mcap", odd, ticks), out).status == 0
    assert f"'{name}.position" in next(csv.reader(out.read_text(encoding="utf-8").splitlines()))
    np.testing.assert_array_equal(read_log(out, odd).recording.q, ticks["q"])


def test_export_says_that_its_table_must_not_be_mapped_again(tmp_path):
    arm = saved(tmp_path, pendulum(), "[import.joints.hinge]\nsign = -1")
    (table := tmp_path / "theirs.csv").write_text("time,hinge.position\n0,0.1\n0.01,0.2\n")
    assert "read it without" in cli("export", table, tmp_path / "ours.csv", "--arm", arm).err


def test_times_that_a_spreadsheet_has_rounded_are_named_as_the_cause(tmp_path):
    rows = "".join(f"{k // 50}.0,{k / 1000}\n" for k in range(200))
    (table := tmp_path / "rounded.csv").write_text(f"time,hinge.position\n{rows}")
    arm = saved(tmp_path, pendulum())
    with pytest.raises(InputError, match="times are too coarse: 196 of 200"):
        read_log(table, arm)
    assert len(read_log(table, arm, mapping=["time=", "period=0.02"]).recording.t) == 200


def test_the_measured_torque_is_offered_and_not_the_controllers(tmp_path):
    (table := tmp_path / "a.csv").write_text("time,hinge.position,tau_con1,tau_meas1\n0,0,0,0\n0.01,0,0,0\n")
    notes = read_log(table, saved(tmp_path, pendulum())).recording.notes
    assert any("effort=tau_meas{n}" in note for note in notes)
