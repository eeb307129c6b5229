"""Plain Parquet tables, tables with no header or with lists, and the formats that `export` writes."""

import shlex
import sys
from dataclasses import fields

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from armbridge.logs.foreign import parquet
from armbridge.logs.read import read_log
from armbridge_urdf.errors import InputError
from tests.commands import cli

JOINTS = ("base", "shoulder", "elbow", "wrist")
T = np.arange(60) / 100
Q = np.random.default_rng(0).uniform(-1, 1, (60, 4)).round(5)
COLUMNS = {"time": T} | {f"{joint}.position": values for joint, values in zip(JOINTS, Q.T, strict=True)}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "run.mcap"
    assert cli("run", "bench4", "--to", "reach", "--seconds", 0.3, "--log", path).status == 0
    return path


def saved(folder, columns, **options):
    pq.write_table(pa.table(columns), folder / "run.parquet", **options)
    return folder / "run.parquet"


def read_as_advised(path, arm):
    with pytest.raises(InputError, match="--map") as error:
        read_log(path, arm)
    words = shlex.split(str(error.value).rpartition(" add ")[2])
    return read_log(path, arm, mapping=words[1::2]).recording


def test_a_log_exported_as_parquet_reads_the_same_as_its_csv(log, arm, tmp_path):
    results = [cli("export", log, tmp_path / name, "--json").json for name in ("a.csv", "a.parquet")]
    assert results[0]["columns"] == results[1]["columns"] == pq.read_schema(tmp_path / "a.parquet").names
    text, binary = (read_log(tmp_path / name, arm) for name in ("a.csv", "a.parquet"))
    np.testing.assert_array_equal(binary.recording.q, read_log(log).recording.q)
    np.testing.assert_array_equal(binary.phase, text.phase)
    np.testing.assert_equal(vars(binary.recording.drive), vars(text.recording.drive))
    for name in {each.name for each in fields(text.recording)} - {"drive"}:
        np.testing.assert_equal(getattr(binary.recording, name), getattr(text.recording, name))


@pytest.mark.parametrize("name", ["x.txt", "x", "x.CSV", "kp-0.5"])
def test_a_name_that_promises_no_other_format_gets_csv(log, tmp_path, name):
    assert cli("export", log, tmp_path / name).status == 0
    assert (tmp_path / name).read_text().startswith("time,base.position,")


@pytest.mark.parametrize("name", ["x.npz", "x.h5", "x.csv.gz", "x.tsv", "x.mcap", "x.feather"])
def test_any_other_format_is_refused(log, tmp_path, name):
    result = cli("export", log, tmp_path / name)
    assert result.status == 2 and ".csv or .parquet" in result.err and not any(tmp_path.iterdir())


def test_without_pyarrow_one_line_says_how_to_install_it(log, tmp_path, monkeypatch):
    path = saved(tmp_path, COLUMNS)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    for result in (cli("export", log, tmp_path / "x.parquet"), cli("replay", path, "--arm", "bench4")):
        assert result.status == 2 and result.err.count("\n") == 1 and "armbridge[parquet]" in result.err


NANOSECONDS = np.arange(60) * 10**7


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"time": pa.array(NANOSECONDS + 1_790_000_000 * 10**9, pa.timestamp("ns", "UTC"))},
        {"time": pa.array(NANOSECONDS // 10**6, pa.duration("ms"))},
        {"time": [[each] for each in T]},
        {"base.position": [str(each) for each in Q[:, 0]]},
        {"note": ["text"] * 60, "ragged": [[1.0] * (at % 3) for at in range(60)], "pose": [{"x": 1}] * 60},
    ],
    ids=lambda changes: " ".join(changes),
)
def test_a_parquet_table_reads_the_same_however_it_is_typed(tmp_path, arm, changes):
    recording = read_log(saved(tmp_path, COLUMNS | changes, row_group_size=25), arm).recording
    np.testing.assert_allclose(recording.t, T, atol=1e-6)
    np.testing.assert_array_equal(recording.q, Q)


def test_lists_in_parquet_are_read_by_place(tmp_path, arm):
    rows = Q.tolist()
    rows[0] = None
    recording = read_as_advised(saved(tmp_path, {"time": T, "q": rows}), arm)
    np.testing.assert_array_equal(recording.q, Q[1:])
    rows[7] = [0.0]
    with pytest.raises(InputError, match="row 8, column 'q': has 1 values"):
        read_log(saved(tmp_path, {"time": T, "q": rows}), arm, mapping=["position=q[{i}]"])


def lines(form):
    return "".join(form(t, q) + "\n" for t, q in zip(T.tolist(), Q, strict=True))


TEXTS = {
    "no header": lines(lambda t, q: ",".join(map(str, [t, *q]))),
    "no header, but a title": "Run 7\n" + lines(lambda t, q: " ".join(map(str, [t, *q]))),
    "no header, decimal commas": lines(lambda t, q: ";".join(map(str, [t, *q])).replace(".", ",")),
    "no header, lists": lines(lambda t, q: f'{t},"{q.tolist()}"'),
    "lists": "time,q,tags\n" + lines(lambda t, q: f'{t},"{q.tolist()}","{[1] * (1 + int(t > 0.1))}"'),
    "lists with no quotes": "time,q\n" + lines(lambda t, q: f"{t},{q.tolist()}"),
    "tuples": "time\tq\n" + lines(lambda t, q: f"{t}\t{tuple(q.tolist())}"),
    "arrays over two lines": "time,q\n" + lines(lambda t, q: f'{t},"{np.array2string(q, 20)}"'),
}


@pytest.mark.parametrize("form", TEXTS)
def test_a_table_with_no_header_or_with_lists_is_read_as_the_error_advises(tmp_path, arm, form):
    (tmp_path / "run.csv").write_text(TEXTS[form])
    recording = read_as_advised(tmp_path / "run.csv", arm)
    np.testing.assert_allclose(recording.t, T)
    np.testing.assert_array_equal(recording.q, Q)


def test_a_list_of_another_length_in_a_text_table_is_refused(tmp_path, arm):
    (tmp_path / "run.csv").write_text(TEXTS["lists with no quotes"].replace("0.05,[", "0.05,[9, "))
    with pytest.raises(InputError, match=r"row 7, column 'q\[0\]': 'a list of 5, and not 4'"):
        read_log(tmp_path / "run.csv", arm, mapping=["position=q[{i}]"])


def test_a_cut_off_file_is_refused(tmp_path, arm):
    whole = saved(tmp_path, COLUMNS).read_bytes()
    for size in (4, 100, len(whole) // 2, len(whole) - 1):
        (tmp_path / "run.parquet").write_bytes(whole[:size])
        with pytest.raises(InputError, match="is cut off"):
            read_log(tmp_path / "run.parquet", arm)


def test_damage_to_an_exported_file_is_refused_or_changes_no_position(tmp_path, arm):
    assert cli("export", saved(tmp_path, COLUMNS), tmp_path / "x.parquet", "--arm", "bench4").status == 0
    whole, refused = (tmp_path / "x.parquet").read_bytes(), 0
    for at in range(4, len(whole), 23):
        (tmp_path / "x.parquet").write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            recording = read_log(tmp_path / "x.parquet", arm).recording
        except InputError as error:
            refused += 1
            assert str(error).replace("\n", "").isprintable()
        else:
            np.testing.assert_array_equal(recording.q[:, recording.measured], Q[:, recording.measured])
    assert refused > 50


def test_text_no_rows_and_too_many_rows_are_refused(tmp_path, arm, monkeypatch):
    with pytest.raises(InputError, match=r"column 'elbow.position': is not of numbers.*oops"):
        read_log(saved(tmp_path, COLUMNS | {"elbow.position": ["oops"] * 60}), arm)
    with pytest.raises(InputError, match="no data"):
        read_log(saved(tmp_path, {name: values[:0] for name, values in COLUMNS.items()}), arm)
    monkeypatch.setattr(parquet, "MOST_ROWS", 59)
    with pytest.raises(InputError, match="has 60 rows; the limit is 59"):
        read_log(saved(tmp_path, COLUMNS), arm)
