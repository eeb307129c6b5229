import re

import numpy as np
import pytest

from benchmarks.planted_arms import Run
from tests import arms
from tests.commands import cli
from tests.controllers.estimation.diagnosis.planted import ELBOW, URDF, motion, run_of, saved


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """Two seconds into it, the elbow starts to report 0.2 N m too much."""
    run = run_of()
    run.signals["effort"][2000:, ELBOW] += 0.2
    return saved(run, tmp_path_factory.mktemp("log"), rate=100, noise=0.002)


def compare(log, *more):
    return cli("compare", log, "--arm", URDF, *more)


def test_json_has_findings_with_their_mends_and_scores_for_each_joint(log):
    result = compare(log, "--json", "--from", 2.5)
    assert result.status == 0
    (finding,) = result.json["findings"]
    assert (finding["cause"], finding["joint"], finding["unit"]) == ("offset", "elbow", "N m")
    assert finding["edit"] == {"joints": {"elbow": {"offset": pytest.approx(0.2, rel=0.02)}}}
    assert "[joints.elbow]" in finding["mend"]
    assert result.json["joints"]["elbow"]["torque_rms"] == pytest.approx(0.2, rel=0.02)


def test_the_arm_file_written_with_the_edits_leaves_nothing_to_find(log, tmp_path):
    mended = tmp_path / "mended.toml"
    assert "1 of 1" in compare(log, "--from", 2.5, "--out", mended).out
    assert cli("compare", log, "--arm", mended, "--from", 2.5, "--json").json["findings"] == []
    assert compare(log, "--out", mended).status == 2


def test_times_count_from_the_first_sample_even_when_trimmed(tmp_path):
    rows = np.arange(1000, 8000, 10)
    result = compare(
        saved(run_of(), tmp_path, rows=rows[(rows <= 5000) | (rows >= 5200)]), "--from", 2, "--json"
    )
    assert result.json["gaps"] == [pytest.approx({"start": 4.0, "seconds": 0.2}, abs=0.011)]


def test_only_a_tolerance_that_is_exceeded_fails(log):
    assert compare(log, "--to", 1.8, "--tolerance", "0.1Nm", "--tolerance", "20deg").status == 0
    result = compare(log, "--from", 6, "--tolerance", "0.1Nm", "--json")
    assert result.status == 1 and "elbow" in result.err
    assert len(result.json["over_tolerance"]) == 1


@pytest.mark.parametrize("option", ["--tolerance=-1", "--tolerance=3furlongs", "--horizon=0", "--to=0.02"])
def test_a_bad_option_gets_a_short_message(log, option):
    result = compare(log, option)
    assert result.status == 2 and 0 < len(result.err.splitlines()) <= 2


@pytest.mark.parametrize("end", [0.05, 0.13, 0.2])
def test_a_window_that_is_too_short_says_what_is_needed(log, end):
    result = compare(log, "--to", end)
    assert "Widen --from and --to, or record for longer: 2 s" in " ".join((result.out + result.err).split())


def test_joints_held_at_zero_or_without_effort_are_reported(tmp_path):
    log = saved(Run(["base", "shoulder"], {"position": motion()[0][:, :2]}), tmp_path, rate=50)
    result = compare(log, "--json").json
    assert result["held_at_zero"] == ["elbow", "wrist"] and len(result["not_scored"]) == 4
    assert result["findings"] == [] and "very little" in result["verdict"]
    assert compare(log, "--tolerance", "1").status == 2


@pytest.mark.parametrize("joint", ["elbow", "wrist"])
def test_a_misspelt_position_column_is_not_blamed_on_the_arm(tmp_path, joint):
    log = saved(run_of(), tmp_path, rate=100)
    log.write_text(log.read_text().replace(f"{joint}.position", f"{joint}.postion"))
    result = compare(log, "--json").json
    assert f"log has no position for {joint}" in result["verdict"] and "arm differs" not in result["verdict"]
    assert not any(each["edit"] for each in result["findings"])


def test_an_uneven_log_with_a_gap_has_no_finding_and_the_gap_is_told(tmp_path):
    rows = np.cumsum(np.random.default_rng(1).integers(13, 21, 470))
    result = compare(saved(run_of(), tmp_path, rows=rows[np.abs(rows - 4000) > 92]))
    assert "No fault was found" in result.out
    assert re.search(r"a gap \((19|20|21)\d ms at 3\.\d+ s\)", result.out)


def test_no_line_of_the_report_crosses_a_gap(tmp_path):
    rows = np.arange(0, 8000, 2)
    log = saved(run_of(), tmp_path, rows=rows[np.abs(rows - 4000) > 500])
    assert compare(log, "--report", tmp_path / "report.html").status == 0
    lines = re.findall(r'd="([^"]*)" class="line', (tmp_path / "report.html").read_text(encoding="utf-8"))
    assert len(lines) == 4 * 6 + 3 * 2 and all(line.count("m") == 2 for line in lines)


def test_jitter_in_the_timestamps_is_filtered_out_and_is_no_finding(tmp_path):
    rows = np.arange(0, 7990, 4)
    late = rows + np.random.default_rng(2).integers(0, 3, len(rows))
    run = run_of()
    run.signals["position"][rows] = run.signals["position"][late]
    result = compare(saved(run, tmp_path, rows=rows, bits=20), "--json").json
    assert result["findings"] == []
    assert result["joints"]["shoulder"]["torque_rms"] < 0.05 * result["joints"]["shoulder"]["effort_rms"]


def test_the_report_is_self_contained_with_the_verdict_first_and_is_not_overwritten(log, tmp_path):
    path = tmp_path / "report.html"
    assert compare(log, "--to", 1.8, "--report", path).status == 0
    html = path.read_text(encoding="utf-8")
    assert html.index("No fault was found") < html.index("<svg")
    assert html.count("<svg") == 4 * 4 + 3
    assert not re.search(r"https?:|<link|src=|href=", html) and html.count("<script") == 1
    assert compare(log, "--report", path).status == 2 and path.read_text(encoding="utf-8") == html


def test_a_residual_that_is_only_vibration_in_the_positions_is_called_so(tmp_path):
    t = np.arange(4000) * 0.002
    q = 0.5 * np.sin(6 * t)
    shaken = q + 0.0007 * np.sin(2 * np.pi * 14 * t) + 1e-7 * np.random.default_rng(0).normal(size=len(t))
    table, header = np.column_stack([t, shaken, -36 * 0.091 * q]), "time,hinge.position,hinge.effort"
    np.savetxt(tmp_path / "a.csv", table, delimiter=",", header=header, comments="")
    arm = arms.saved(tmp_path, arms.pendulum(axis="0 0 1"))
    result = cli("compare", tmp_path / "a.csv", "--arm", arm, "--json")
    assert any("vibration or noise" in note for note in result.json["notes"])
