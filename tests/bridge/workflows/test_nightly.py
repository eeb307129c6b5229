"""`run --test` with a baseline, a report and JUnit XML."""

import xml.etree.ElementTree as ET

import pytest

from armbridge import load_arm
from tests.commands import cli

STEPS = '[[steps]]\nname = "reaches <out>\\u0007"\nto = "reach"\n\n[[steps]]\nmotion = "sweep"\nseconds = 3\n'


def run(folder, *options, steps=STEPS, **emulator):
    urdf, file = load_arm("bench4", rate=200, emulator=emulator).snapshot()
    for name, text in ("bench4.urdf", urdf), ("arm.toml", file), ("nightly.toml", steps):
        (folder / name).write_text(text)
    test = "--backend", "emulated", "--clock", "stepped", "--test", folder / "nightly.toml"
    return cli("run", folder / "arm.toml", *test, *options)


def outcomes(path):
    suite = ET.parse(path).find("testsuite")
    cases = {x.get("name"): [y.tag for y in x if y.tag != "system-out"] for x in suite.iter("testcase")}
    counts = len(cases), *(sum(each == [tag] for each in cases.values()) for tag in ("failure", "error"))
    assert tuple(int(suite.get(key)) for key in ("tests", "failures", "errors")) == counts
    return cases


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder = tmp_path_factory.mktemp("good")
    assert run(folder, "--log", folder / "good.mcap").status == 0
    return folder / "good.mcap"


def test_a_healthy_arm_passes_with_no_tolerance_written_down(good, tmp_path):
    done = run(tmp_path, "--baseline", good, "--junit", tmp_path / "a.xml", "--json", seed=7)
    assert done.status == 0 and done.json["changes"] == []
    cases = outcomes(tmp_path / "a.xml")
    assert {"reaches <out> : tracking", "step 2: residual", "change in the arm: friction"} <= cases.keys()
    assert not any(cases.values())


def test_doubled_friction_fails_and_is_named_in_the_xml_and_the_report(good, tmp_path):
    files = "--junit", tmp_path / "a.xml", "--report", tmp_path / "a.html"
    done = run(tmp_path, "--baseline", good, *files, joints={"elbow": {"coulomb": 0.24, "viscous": 0.08}})
    assert done.status == 1 and "in the friction of elbow" in done.out
    assert outcomes(tmp_path / "a.xml")["change in the arm: friction"] == ["failure"]
    page = (tmp_path / "a.html").read_text()
    assert "The test failed" in page and "reaches &lt;out&gt;" in page and "elbow: this run over" in page
    assert '<tr class="failed"><td>change in the arm</td><td>friction</td><td>elbow</td>' in page


def test_a_softer_controller_fails_on_its_tracking_unless_the_file_allows_that(good, tmp_path):
    steps = STEPS + 'tracking = "45deg"\n'
    result = run(tmp_path, "--baseline", good, "--set", "kp=2", "--json", steps=steps).json
    tracking = [each["passed"] for each in result["checks"] if each["figure"] == "tracking"]
    assert tracking == [False, True] and result["changes"] == []
    assert any(each["key"].startswith("impedance.kp") and each["after"] == 2 for each in result["settings"])


def test_a_fault_still_leaves_both_files(good, tmp_path):
    files = "--junit", tmp_path / "a.xml", "--report", tmp_path / "a.html"
    assert run(tmp_path, "--baseline", good, *files, payload={"mass": 9.0}).status == 1
    assert outcomes(tmp_path / "a.xml")["runs to its end"] == ["error"]
    assert "The test failed" in (tmp_path / "a.html").read_text()


def test_a_baseline_of_another_test_is_refused_before_anything_moves(good, tmp_path):
    for steps in STEPS + "[[steps]]\nseconds = 1\n", STEPS.replace('"reach"', '"side"'):
        done = run(tmp_path, "--baseline", good, "--log", tmp_path / "new.mcap", steps=steps)
        assert done.status == 2 and "Record one with" in done.err and not (tmp_path / "new.mcap").exists()
    assert run(tmp_path, "--baseline", good.parent, "--log", good, "--force").status == 2
    assert "go with --test" in cli("run", "bench4", "--junit", tmp_path / "a.xml").err
