"""`read_log`, `compare` and `identify`, as a script or a notebook uses them."""

import html
import json
import re

import numpy as np
import pytest

from armbridge import Bridge, ComputedTorque, InputError, compare, identify, load_arm, read_log
from tests.commands import cli


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """A run with friction at the elbow that the model lacks."""
    path = tmp_path_factory.mktemp("python") / "run.mcap"
    arm = load_arm("bench4", rate=200, plant={"joints": {"elbow": {"coulomb": 0.3}}})
    with Bridge(arm, log=path) as bridge:
        bridge.run(ComputedTorque(bridge.model), 6, motion="excite")
    return path


def test_a_log_has_the_columns_of_its_export(path, tmp_path):
    log = read_log(str(path))
    assert log.joint_names == ("base", "shoulder", "elbow", "wrist")
    assert {x.shape for x in (log.q, log.qd, log.effort, log.target, log.command)} == {(len(log.t), 4)}
    assert "run" in [event.kind for event in log.events]
    assert len(repr(log)) < 200 and "run.mcap" in repr(log)
    cli("export", path, tmp_path / "run.csv")
    table = np.genfromtxt(tmp_path / "run.csv", delimiter=",", names=True, deletechars="")
    assert len(log.columns()) == 21
    for name, values in log.columns().items():
        np.testing.assert_allclose(table[name], values - (name == "time") * log.t[0], atol=1e-8)


def test_a_joint_that_was_not_logged_is_absent_and_not_zero(tmp_path):
    (tmp_path / "a.csv").write_text("time,elbow.position\n0,0.1\n0.1,0.2\n0.2,0.3\n")
    log = read_log(tmp_path / "a.csv", "bench4")
    assert np.isnan(log.q[:, [0, 1, 3]]).all() and log.effort is None
    assert list(log.columns()) == ["time", "elbow.position"]


def test_a_comparison_has_the_fields_of_the_commands_json_and_prints_its_words(path):
    result = compare(path, tolerance="0.01Nm")
    assert json.loads(json.dumps(result)) == cli("compare", path, "--tolerance", "0.01Nm", "--json").json
    assert (result.findings[0].cause, result["findings"][0]["joint"]) == ("friction", "elbow")
    assert result.joints["elbow"].torque_rms > 0.1 and result.over_tolerance
    assert result.verdict in str(result) and "[joints.elbow]" in str(result)
    with pytest.raises(AttributeError, match="there are verdict"):
        _ = result.verdicts


def test_a_notebook_shows_the_report_with_the_joint_at_fault_first(path):
    result = compare(path)
    assert html.unescape(re.search('srcdoc="([^"]*)"', result._repr_html_())[1]) == result.html()
    assert re.findall("<h2>(base|shoulder|elbow|wrist)<", result.html())[:2] == ["elbow", "base"]


def test_a_log_in_memory_is_compared_as_its_file_is(path):
    assert compare(read_log(path), "bench4", start=1, end=5) == compare(path, "bench4", start=1, end=5)
    with pytest.raises(InputError, match="other joints"):
        compare(read_log(path), "elevator")
    with pytest.raises(InputError, match="a log is a path"):
        compare(read_log(path).q)


def test_a_bridges_history_is_read_and_compared_without_a_file(path):
    with Bridge(load_arm("bench4", rate=200, plant={"joints": {"elbow": {"coulomb": 0.6}}})) as bridge:
        bridge.record("grip", 2.0)
        bridge.run(ComputedTorque(bridge.model), 4, motion="excite")
    log = read_log(bridge.history, start=1, end=3)
    assert np.ptp(log.t) == pytest.approx(2) and (log.signals["grip"] == 2).all()
    (change,) = compare(bridge.history, baseline=path, charts=False).changes
    assert (change.cause, change.joint, change.value) == ("friction", "elbow", pytest.approx(0.3, rel=0.1))


def test_identify_takes_a_folder_writes_nothing_unasked_and_gives_an_arm_to_use(path, tmp_path):
    result = identify(path.parent, only="friction")
    assert result.drives["elbow"].coulomb.value == pytest.approx(0.3, rel=0.05)
    assert result.files == {} and list(path.parent.iterdir()) == [path]
    assert "Held-out" in str(result) and "<svg" in result.html()
    assert compare(path, result.fitted_arm).findings == []
    assert (
        result.keys() == cli("identify", path, "--only", "friction", "--out", tmp_path, "--json").json.keys()
    )
