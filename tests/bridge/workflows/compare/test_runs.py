"""Several logs, a folder of them, and a run beside a baseline."""

import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from armbridge import Bridge, Impedance, InputError, compare, load_arm, read_log
from armbridge.workflows.compare.runs.run import Run, by_date
from armbridge.workflows.sources import logs_in
from tests.bridge.logs.test_bags import states, write_bag
from tests.commands import cli

FRICTION = 0.15


def record(path, friction=FRICTION, motion="sweep", gains=None, arm="bench4", **keys):
    plant = {"joints": {"elbow": {"coulomb": friction}}} if arm == "bench4" else {}
    with Bridge(load_arm(arm, **{"rate": 100, "plant": plant} | keys), log=path) as bridge:
        bridge.run(Impedance(bridge.model, **gains or {}), 3, motion=motion)
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Twenty runs, named against their dates. The elbow's friction scatters, and doubles from the twelfth."""
    folder, rng = tmp_path_factory.mktemp("runs"), np.random.default_rng(0)
    for k in range(1, 21):
        friction = FRICTION * rng.normal(1, 0.07) * (2 if k >= 12 else 1)
        record(folder / f"{100 - k}.mcap", friction, ("sweep", "excite")[k % 2])
    return folder


def test_a_folder_of_twenty_gives_a_result_for_each_and_names_the_run_and_the_joint(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "runs")
    (tmp_path / "runs/empty.mcap").touch()
    (tmp_path / "runs/notes.md").write_text("no log")
    done = cli("compare", tmp_path / "runs", "--json", "--report", tmp_path / "runs.html")
    result = done.json
    assert done.status == 0
    assert [Path(each["log"]).name for each in result["runs"]] == [f"{99 - k}.mcap" for k in range(20)]
    assert result["runs"][4].items() >= cli("compare", folder / "95.mcap", "--json").json.items()
    (change,) = result["changes"]
    assert (change["run"], change["cause"], change["joint"], change["kind"]) == (
        12,
        "friction",
        "elbow",
        "step",
    )
    assert change["after"] / change["before"] == pytest.approx(2, rel=0.15)
    assert "88.mcap" in result["verdict"] and "elbow" in result["verdict"]
    (trend,) = (x for x in result["trends"] if (x["cause"], x["joint"]) == ("friction", "elbow"))
    assert max(trend["values"][:11]) < min(trend["values"][11:])
    assert ["is empty" in each["error"] for each in result["skipped"]] == [True]
    sections = re.findall("<h2>((?:base|shoulder|elbow|wrist)[^<]*)", (tmp_path / "runs.html").read_text())
    assert (sections[0], sections[4]) == ("elbow", "elbow: run 12 over run 11")


def test_healthy_runs_raise_nothing_and_one_of_another_arm_keeps_its_own_result(folder, tmp_path):
    logs = [record(tmp_path / "lift.mcap", arm="elevator"), *(folder / f"{k}.mcap" for k in (97, 99, 98))]
    result = compare(logs, tolerance="0.1Nm")
    assert result.changes == [] and [each.arm for each in result.runs] == [*["bench4"] * 3, "elevator"]
    assert "No change in the arm was found over 3 runs" in str(result) and "lift.mcap" in result.notes[0]
    assert any(each.startswith("99.mcap") or "/99.mcap" in each for each in result.over_tolerance)
    with pytest.raises(InputError, match="is of another arm"):
        compare(logs[1], baseline=logs[0])


def test_a_baseline_says_what_differs_in_the_arm_and_in_the_settings(folder, tmp_path):
    plant = {"payload": {"mass": 0.5}, "joints": {"elbow": {"coulomb": FRICTION}}}
    good = record(tmp_path / "good.mcap", gains={"kp": 20})
    run = record(tmp_path / "run.mcap", gains={"kp": [20, 20, 30, 20]}, plant=plant, rate=125)
    result = compare(run, baseline=good)
    assert [(x.cause, x.value) for x in result.changes] == [("payload", pytest.approx(0.2, rel=0.1))]
    settings = {x.key: (x.before, x.after) for x in result.settings}
    assert (settings["impedance.kp.elbow"], settings["rate"]) == ((20, 30), (100, 125))
    assert "impedance.kp.base" not in settings and "urdf" not in settings
    assert result.findings == compare(run).findings
    assert "differs from the baseline, good.mcap, in the payload" in str(result)
    assert "this run over the baseline" in result.html()


def test_no_run_is_among_its_own_baseline(folder, tmp_path):
    good, worn = (Path(shutil.copy(folder / name, tmp_path)) for name in ("99.mcap", "81.mcap"))
    for logs, baseline in ((worn, tmp_path), (tmp_path, good)):
        result = compare(logs, baseline=baseline, charts=False)
        assert [Path(each.log) for each in result.baseline.runs] == [good]
        assert [(Path(each.log), each.cause) for each in result.changes] == [(worn, "friction")]
    with pytest.raises(InputError, match="is also the log to compare"):
        compare(worn, baseline=worn)


def test_a_moment_of_a_run_names_no_cause_and_no_change(folder):
    result = compare(folder / "81.mcap", baseline=folder / "99.mcap", start=0.3, end=1.1, charts=False)
    assert result.verdict.startswith("The log is too short to name a cause")
    assert result.findings == result.changes == [] and "2 s of motion" in result.blind_spots[0]
    assert result.baseline.verdict.startswith("No change could show")


def test_an_edit_to_the_model_is_a_setting_and_no_change_in_the_arm(folder, tmp_path):
    run = record(tmp_path / "run.mcap", motion="excite", joints={"elbow": {"coulomb": FRICTION}})
    result = compare(run, baseline=folder / "99.mcap", charts=False)
    assert result.changes == [] and "joints.elbow.coulomb" in [each.key for each in result.settings]


def test_a_first_run_that_stands_still_hides_no_later_change(folder, tmp_path):
    moving = [read_log(folder / f"{k}.mcap") for k in (99, 98, 87)]
    result = compare([record(tmp_path / "still.mcap", motion="hold"), *moving], charts=False)
    assert [(x.log, x.cause, x.joint) for x in result.changes] == [(str(moving[2].path), "friction", "elbow")]


def test_logs_of_positions_alone_are_not_called_unchanged(tmp_path):
    t = np.arange(0, 4, 0.02)
    for name in "ab":
        table = np.column_stack([t, np.sin(t)])
        np.savetxt(tmp_path / f"{name}.csv", table, delimiter=",", header="time,elbow.position", comments="")
    result = compare(tmp_path, "bench4")
    assert result.verdict.startswith("No change could show") and len(result.runs) == 2 and result.html()


def test_what_cannot_be_done_with_a_folder_is_refused_and_no_log_is_lost(folder, tmp_path):
    with pytest.raises(InputError, match="folder of separate logs"):
        read_log(folder, "bench4")
    for arguments, words in [
        ((folder, "--arm", "bench4", "--out", tmp_path / "a.toml"), "come from one log"),
        ((tmp_path,), "no file in it ends in"),
        ((folder / "99.mcap", tmp_path / "absent.mcap"), "no such file"),
        ((folder, "--from", 50), "Nor could 19 other logs"),
    ]:
        done = cli("compare", *arguments)
        assert done.status == 2 and words in done.err


def test_a_bag_or_a_dataset_is_one_log_and_other_folders_are_looked_into(tmp_path):
    for name in (
        "run_10.csv",
        "run_9.CSV",
        "._run_9.csv",
        "data/meta/info.json",
        "week 2/a.mcap",
        "week 2/b.mcap",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("x")
    bag = write_bag(tmp_path, states())
    found, is_one = logs_in(tmp_path)
    names = [each.relative_to(tmp_path).as_posix() for each in found if each != bag]
    assert names == ["data", "run_9.CSV", "run_10.csv", "week 2/a.mcap", "week 2/b.mcap"]
    assert bag in found and not is_one and logs_in(bag) == ([bag], True)


@pytest.mark.parametrize(
    ("names", "written", "order"),
    [
        ("a b c", (900, 100, 500), "b c a"),
        ("a b c", (102, 100, 101), "a b c"),
        ("a_2026-03-02 b_20260301_120000 c_2026_03_01-09_00_00", (1, 2, 3), "c b a"),
    ],
)
def test_a_log_with_no_date_is_dated_by_its_name_or_by_its_file_unless_that_was_copied(
    tmp_path, names, written, order
):
    runs = []
    for name, seconds in zip(names.split(), written, strict=True):
        (path := tmp_path / name).touch()
        os.utime(path, (1e9 + seconds, 1e9 + seconds))
        runs.append(Run(path, name, fields=SimpleNamespace(seconds=10.0)))
    assert [run.name[0] for run in by_date(runs)] == order.split()
