"""Tables that carry their joints' names in their rows, and columns whose names say what they hold."""

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from armbridge.logs.foreign.hints import patterns
from armbridge.logs.read import read_log
from armbridge_urdf.errors import InputError
from tests.bridge.logs.test_publishers import ARM, INPUTS, compared
from tests.bridge.logs.test_tables import text

T = np.arange(60) / 50
Q = np.sin(T[:, None] + [0.1, 0.5, 0.9]).round(6)
EFFORT = np.cos(T[:, None] + [0.2, 0.4, 0.6]).round(6)
NAMES = ["elbow", "shoulder", "waist"]
NS = 1_700_000_000 * 10**9 + np.arange(60) * 20_000_000
MESSAGES = list(zip(NS.tolist(), Q[:, ::-1].tolist(), EFFORT[:, ::-1].tolist(), strict=True))


def numbered(form):
    return [form.format(field, i) for field in ("name", "position", "effort") for i in range(3)]


def rostopic(messages):
    header = ["%time", "field.header.seq", "field.header.stamp", *numbered("field.{}{}")]
    return text(header, [[ns + 7 * ns % 9_000_000, 0, ns, *cells] for ns, *cells in messages])


PLAIN = [(ns, *NAMES, *q, *effort) for ns, q, effort in MESSAGES]
LAYOUTS = {
    "rostopic": rostopic(PLAIN),
    "in a new order each time": rostopic(
        (ns, *np.roll(NAMES, k), *np.roll(q, k), *np.roll(effort, k))
        for k, (ns, q, effort) in enumerate(MESSAGES)
    ),
    "with another node's rows": rostopic([*PLAIN[:9], (PLAIN[9][0], "pan", 0.1), *PLAIN[9:]]),
    "cut off": rostopic(PLAIN) + "1700000001200000000,0,1700000001200000000,elbow,shoulder,waist,0.1",
    "bagpy": text(
        ["Time", "header.stamp.secs", "header.stamp.nsecs", *numbered("{}_{}")],
        [[ns / 1e9 + 0.003, *divmod(ns, 10**9), *cells] for ns, *cells in PLAIN],
    ),
    "PlotJuggler": text(
        ["__time", *numbered("/joint_states/{}[{}]")],
        [[t, *row[1:]] for t, row in zip(T, PLAIN, strict=True)],
    ),
    "lists": text(
        ["time", "name", "position", "effort"], [[ns, NAMES, q, np.array(tau)] for ns, q, tau in MESSAGES]
    ),
    "lists between semicolons": text(
        ["time", "name", "position", "effort"], [[ns, NAMES, q, tau] for ns, q, tau in MESSAGES], ";"
    ),
    "a row for each joint": text(
        ["joint", "time_ms", "position", "effort"],
        [
            [name, 20 * k, q[j], tau[j]]
            for k, (_, q, tau) in enumerate(MESSAGES)
            for j, name in enumerate(NAMES)
        ],
    ),
    "numbers inside the names": text(
        ["time", *numbered("joint{1}_{0}")], [[t, *row[1:]] for t, row in zip(T, PLAIN, strict=True)]
    ),
    "one joint after another": text(
        ["time", "joint_name", "joint_position", "joint_effort"],
        [
            [T[k], name, q[j], tau[j]]
            for j, name in enumerate(NAMES)
            for k, (_, q, tau) in enumerate(MESSAGES)
        ],
    ),
    "ros2 topic echo": text(
        [], [[*divmod(ns, 10**9), "base", *NAMES, *q, "", *effort] for ns, q, effort in MESSAGES]
    ).lstrip(),
}


@pytest.fixture
def read(tmp_path):
    def read(content, *mapping):
        (tmp_path / "run.csv").write_text(content)
        return read_log(tmp_path / "run.csv", ARM, mapping=mapping).recording

    return read


def assert_is_the_run(recording):
    np.testing.assert_allclose(recording.t, T, atol=1e-6)
    np.testing.assert_array_equal([recording.q, recording.effort], [Q, EFFORT])


@pytest.mark.parametrize(
    "mapping", [[], ["position=field.position{i}", "effort=field.effort{i}", "time_unit=ns"]]
)
def test_rostopics_columns_go_by_its_names(mapping):
    recording = read_log(INPUTS / "rostopic.csv", ARM, mapping=mapping).recording
    assert recording.q[0].tolist() == [0.4, -0.269586, 1.499744]
    assert compared("rostopic.csv", *(f"--map={each}" for each in mapping))["findings"] == []


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_names_decide_in_every_layout(read, layout):
    assert_is_the_run(read(LAYOUTS[layout]))


def test_the_names_decide_in_parquet(tmp_path):
    columns = {"time": T, "name": [NAMES] * 60, "position": list(Q[:, ::-1]), "effort": list(EFFORT[:, ::-1])}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "run.parquet")
    assert_is_the_run(read_log(tmp_path / "run.parquet", ARM).recording)


def test_other_names_than_the_arms_are_mapped_by_name_or_by_column(read):
    content = LAYOUTS["rostopic"].replace("elbow", "J3").replace("shoulder", "J2").replace("waist", "J1")
    with pytest.raises(InputError, match=r"it has J3, J2, J1\n.*--map 'name=J\{n\}'"):
        read(content)
    assert_is_the_run(read(content, "name=J{n}"))
    np.testing.assert_array_equal(read(content, "position=field.position{i}", "time_unit=ns").q, Q[:, ::-1])


def test_a_column_may_not_be_mapped_against_its_name(read):
    with pytest.raises(InputError, match="is mapped to waist, but the table's own names give it to elbow"):
        read(LAYOUTS["rostopic"], "waist.position=field.position0", "time_unit=ns")


@pytest.mark.parametrize(
    ("layout", "column"), [("lists", "position[0]"), ("a row for each joint", "position")]
)
def test_nor_may_a_column_that_all_joints_share(read, layout, column):
    with pytest.raises(InputError, match="is mapped to waist, but the table's own names give it to"):
        read(LAYOUTS[layout], f"waist.position={column}")


def test_rows_whose_position_has_another_name_are_offered_a_mapping_that_works(read):
    content = LAYOUTS["a row for each joint"].replace("position", "angle")
    with pytest.raises(InputError, match="--map position=COLUMN"):
        read(content)
    assert_is_the_run(read(content, "position=angle"))


@pytest.mark.parametrize("form", ["position{} [{}]", "position{}_{}"])
def test_each_column_of_named_rows_has_its_own_unit(read, form):
    header = ["time", "name0", "name1", "name2", *map(form.format, range(3), ("rad", "deg", "rev"))]
    rows = [[t, *NAMES, *(q / [1, np.pi / 180, 2 * np.pi])] for t, q in zip(T, Q[:, ::-1], strict=True)]
    np.testing.assert_allclose(read(text(header, rows)).q, Q)


def test_minutes_are_not_taken_for_seconds(read):
    entries = text(["Timestamp [min]", "/waist/Position"], np.column_stack([T, Q[:, 0]]).tolist())
    for content in (LAYOUTS["a row for each joint"].replace("time_ms", "time [min]"), entries):
        with pytest.raises(InputError, match="'min' is no unit of time"):
            read(content)


def test_two_runs_in_one_file_are_not_shuffled_together(read):
    with pytest.raises(InputError, match=r"time goes back by 1\.18 s after 1\.18 s"):
        read(LAYOUTS["lists"] * 2)


def test_a_mapping_of_one_key_may_be_a_plain_string(tmp_path):
    (tmp_path / "run.csv").write_text(LAYOUTS["a row for each joint"].replace("time_ms", "time"))
    assert_is_the_run(read_log(tmp_path / "run.csv", ARM, mapping="time_unit=ms").recording)


def test_text_for_a_number_is_refused_with_its_row(read):
    with pytest.raises(InputError, match=r"row 3 has '#REF!' for a number"):
        read(LAYOUTS["rostopic"].replace(str(Q[1, 1]), "#REF!"))


def test_no_numbering_is_offered_against_the_joints_own():
    assert patterns(["q1", "q2", "q3"], ["joint1", "joint2", "joint3"]) == ["q{n}"]
    assert patterns(["q1", "q2", "q3"], ["joint2", "joint1", "joint3"]) == []
    assert patterns(["axis_0", "axis_1", "axis_2"], ["axis1", "axis2", "axis3"]) == ["axis_{n}"]


def test_amperes_are_not_taken_for_torque():
    def read(*mapping):
        return read_log(INPUTS / "amperes.csv", ARM, mapping=["position=actual_q_{i}", *mapping]).recording

    assert all(word in read().notes[0] for word in ("effort_unit=A", "torque_constant", "actual_current_{i}"))
    unconverted = read("effort=actual_current_{i}")
    assert unconverted.effort is None
    assert "named as a current: --map effort_unit=A" in unconverted.notes[0]
    keys = "position=actual_q_{i} effort=actual_current_{i} effort_unit=A torque_constant=11"
    options = [f"--map={key}" for key in (*keys.split(), "elbow.torque_constant=8")]
    assert compared("amperes.csv", *options)["findings"] == []


@pytest.mark.parametrize(
    ("name", "is_torque"),
    [
        ("Iq{n}", False),
        ("motorAmps{n}", False),
        ("volts_{n}", False),
        ("Present_Load{n}", False),
        ("actualcurrent{n}", False),
        ("TorqueCurrent{n}", False),
        ("effort_amps{n}", False),
        ("current_torque{n}", True),
        ("tau{n}", True),
        ("u{n}", True),
    ],
)
def test_a_column_is_a_torque_unless_it_is_named_otherwise(read, name, is_torque):
    header = ["time", "q1", "q2", "q3", *(name.format(n=n) for n in (1, 2, 3))]
    content, mapping = (
        text(header, np.column_stack([T, Q, EFFORT]).tolist()),
        ("position=q{n}", f"effort={name}"),
    )
    assert (read(content, *mapping).effort is not None) == is_torque
    assert_is_the_run(read(content, *mapping, "effort_unit=Nm"))


def test_a_few_degrees_with_no_unit_are_questioned(read):
    content = text(["time", "waist.position"], np.column_stack([T, 4.6 * Q[:, 0] / Q[:, 0].max()]).tolist())
    assert "reaches 4.6, but waist goes from -2.8 to 2.8 rad" in read(content).notes[0]
    assert "position_unit=deg" in read(content).notes[0]
    assert "reaches" not in read(content, "position_unit=rad").notes[0]


def test_with_no_header_no_row_is_dropped_in_silence(read):
    rows = np.column_stack([T, Q]).tolist()
    labelled = read(text(["start", *rows[0]], [[0, *row] for row in rows[1:]]), "time=2", "position={n+2}")
    np.testing.assert_array_equal(labelled.q, Q)
    every = read(text(["a", *rows[0]], [["b", *row] for row in rows[1:]]), "time=2", "position={n+2}")
    np.testing.assert_array_equal(every.q, Q)
    for title in (["start", *rows[0][1:]], ["Run 7"], ["2026-01-05 at noon"]):
        recording = read(text(title, rows), "time=1", "position={n+1}")
        np.testing.assert_array_equal(recording.q, Q)
        assert recording.notes[0] == "row 1 is taken for a title, and left out"


def test_columns_with_just_the_joints_names_are_positions(read):
    rows = np.column_stack([T, np.degrees(Q[:, 2]), Q[:, :2], EFFORT]).tolist()
    efforts = [f"{name}.effort" for name in NAMES[::-1]]
    recording = read("Run 7\n" + text(["t", "elbow [deg]", "Waist", "shoulder", *efforts], rows))
    np.testing.assert_allclose([recording.q, recording.effort], [Q, EFFORT])
    beside = read(text(["t", "waist", "waist.position"], np.column_stack([T, Q[:, :2]]).tolist()))
    np.testing.assert_array_equal(beside.q[:, 0], Q[:, 1])
