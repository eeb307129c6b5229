import re
import shutil

import numpy as np
import pinocchio as pin
import pybullet
import pytest
from numpy.testing import assert_allclose

from armbridge import Bridge, ComputedTorque, load_model
from armbridge.config.load import load_arm
from armbridge.logs.read import read_log
from armbridge_controllers.dynamics.regressor import parameters
from armbridge_urdf.description import Inertial
from armbridge_urdf.inertia import is_physical
from armbridge_urdf.parse import parse_urdf
from armbridge_urdf.rewrite import edited_urdf
from benchmarks import recordings
from tests.commands import cli
from tests.controllers.estimation.fitting.runs import RealArm, write_csv
from tests.shared_files import shared


def without_inertials(text):
    return re.sub(r"\s*<inertial>.*?</inertial>", "", text, flags=re.DOTALL)


@pytest.fixture(scope="module")
def loaded_log(tmp_path_factory):
    real = RealArm("bench4", friction=0.1).carry(0.2, (0.03, 0, 0.02))
    return write_csv(tmp_path_factory.mktemp("logs") / "loaded.csv", real.record()), real


def test_the_written_urdf_differs_only_in_inertias_and_loads_with_its_meshes(tmp_path):
    real = RealArm("so100/so100.urdf", friction=0.1).reweigh("elbow_flex", 1.3, (0, 0.01, 0))
    logs = [write_csv(tmp_path / f"{seed}.csv", real.record(seed, seconds=6)) for seed in (1, 2, 3)]
    out = tmp_path / "fit"
    result = cli(
        "identify", *logs[:2], "--validate", logs[2], "--arm", real.arm.urdf_path, "--out", out, "--json"
    )
    assert result.status == 0
    assert result.json["held_out"]["after"] < result.json["held_out"]["before"] / 5

    arm = load_arm(shutil.move(out, tmp_path / "moved") / "arm.toml")
    assert real.error(arm.model) < real.error(real.arm.model) / 10
    assert without_inertials(arm.urdf_path.read_text()) == without_inertials(real.arm.urdf_path.read_text())
    assert all(is_physical(link.inertial) for link in arm.source.links.values())
    assert all(shape.path for link in arm.source.links.values() for shape in link.visuals)
    theirs = [each.mass for each in pin.buildModelFromUrdf(str(arm.urdf_path)).inertias][1:]
    assert_allclose(theirs, parameters(arm.model)[::10])
    client = pybullet.connect(pybullet.DIRECT)
    try:
        assert pybullet.loadURDF(str(arm.urdf_path), physicsClientId=client) == 0
    finally:
        pybullet.disconnect(client)


def test_meshes_outside_the_urdfs_folder_still_resolve(tmp_path, loaded_log):
    (tmp_path / "robot").mkdir()
    shutil.copy(shared("urdf/so100/assets/Base.stl"), tmp_path)
    shape = '<visual><geometry><mesh filename="../Base.stl"/></geometry></visual></link>'
    (urdf := tmp_path / "robot/arm.urdf").write_text(
        loaded_log[1].arm.source.xml.replace("</link>", shape, 1)
    )
    assert cli("identify", loaded_log[0], "--arm", urdf, "--out", tmp_path / "a/b").status == 0
    shapes = [
        shape for link in load_arm(tmp_path / "a/b/arm.toml").source.links.values() for shape in link.visuals
    ]
    assert [shape.path.resolve() for shape in shapes if shape.kind == "mesh"] == [tmp_path / "Base.stl"]


def test_joints_with_no_effort_or_no_columns_are_reported_and_left_alone(tmp_path):
    real = RealArm("franka_panda/panda.urdf", friction=0.1).reweigh("panda_joint4", 1.2)
    skip = ["panda_joint7.effort", "panda_finger_joint1.position", "panda_finger_joint1.effort"]
    log = write_csv(tmp_path / "log.csv", real.record(), skip)
    found = cli("identify", log, "--arm", real.arm.urdf_path, "--out", tmp_path, "--json").json
    assert all(any(name in note for note in found["notes"]) for name in real.names[6:])
    assert found["held_out"]["joints"]["panda_joint7"]["after"] is None
    model = load_model(tmp_path / "arm.toml")
    assert_allclose(model.drives.coulomb[6:], real.arm.model.drives.coulomb[6:])
    assert real.error(model, slice(6)) < real.error(real.arm.model, slice(6)) / 10


@pytest.mark.parametrize("parts", [["payload"], ["friction"], ["payload", "friction"]])
def test_a_quick_fit_changes_only_what_it_names(tmp_path, loaded_log, parts):
    log, real = loaded_log
    assert (
        cli(
            "identify", log, "--arm", "bench4", "--out", tmp_path, *(f"--only={part}" for part in parts)
        ).status
        == 0
    )
    arm = load_arm(tmp_path / "arm.toml")
    payload = (0.5, 0.012, 0, 0.008) if "payload" in parts else (0.3, 0, 0, 0)
    assert_allclose((arm.file.payload.mass, *arm.file.payload.com), payload, atol=0.004)
    assert_allclose(arm.model.drives.coulomb, 0.1 * real.size * ("friction" in parts), rtol=0.06)
    assert arm.source.xml == real.arm.source.xml
    assert "# The built-in" in arm.path.read_text()


def test_the_emulated_arm_stays_the_arm_that_it_was(tmp_path):
    real = RealArm("bench4", friction=0.1).reweigh("shoulder", 1.3, (0.02, 0, 0))
    cli("identify", write_csv(tmp_path / "log.csv", real.record()), "--arm", "bench4", "--out", tmp_path)
    arm = load_arm(tmp_path / "arm.toml")
    assert arm.source.xml != real.arm.source.xml
    assert_allclose(arm.twin().model.table, real.arm.twin().model.table)


def test_a_fit_to_our_own_log_cuts_the_tracking_error_fivefold(tmp_path):
    def track(arm, log, motion):
        with Bridge(arm, "emulated", clock="stepped", log=tmp_path / log) as bridge:
            bridge.run(ComputedTorque(bridge.model), seconds=8 if motion == "excite" else 3, motion=motion)
        recording = read_log(tmp_path / log, start=1.5).recording
        return np.sqrt(np.nanmean((recording.q - recording.target)[recording.powered] ** 2))

    arm = load_arm("bench4").changed(rate=250, emulator={"payload": {"mass": 0.4}, "delay": 0.012})
    track(arm, "excite.mcap", "excite")
    assert cli("identify", tmp_path / "excite.mcap", "--out", tmp_path).status == 0
    fitted = load_arm(tmp_path / "arm.toml")
    assert fitted.file.delay == pytest.approx(0.012, abs=0.004)
    assert track(fitted, "after.mcap", "sweep") < track(arm, "before.mcap", "sweep") / 5


def test_real_recordings_meet_their_held_out_errors(tmp_path):
    for case in recordings.cases(shared("logs")):
        (scratch := tmp_path / case.name).mkdir()
        assert recordings.score(case, scratch).met, case.name


@pytest.mark.parametrize("options", [[], ["--to", "5"]])
def test_a_copy_of_a_fitted_log_is_refused_as_validation(tmp_path, loaded_log, options):
    log, copy = loaded_log[0], shutil.copy(loaded_log[0], tmp_path / "copy.csv")
    result = cli("identify", log, "--validate", copy, "--arm", "bench4", "--out", tmp_path, *options)
    assert result.status == 2
    assert "not held out" in result.err


def test_nothing_is_overwritten_unasked(tmp_path, loaded_log):
    (tmp_path / "arm.toml").write_text("mine")
    arguments = "identify", loaded_log[0], "--arm", "bench4", "--out", tmp_path, "--only", "payload"
    assert cli(*arguments).status == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert cli(*arguments, "--force").status == 0


@pytest.mark.parametrize(
    ("record", "skip", "options", "message"),
    [
        ({"reach": 0}, [], [], r"log.csv: no joint that has an effort moves"),
        ({"seconds": 0.04}, [], [], r"log.csv: .*needs 12 rows.\n.*record for longer"),
        (
            {},
            [f"{name}.effort" for name in ("base", "shoulder", "elbow", "wrist")],
            [],
            "no joint has an effort",
        ),
        ({}, [], ["--mass", "1"], "go together"),
    ],
)
def test_a_log_that_shows_nothing_is_refused_and_nothing_is_written(tmp_path, record, skip, options, message):
    log = write_csv(tmp_path / "log.csv", RealArm("bench4").record(**{"seconds": 3} | record), skip)
    result = cli("identify", log, "--arm", "bench4", "--out", tmp_path / "fit", *options)
    assert result.status == 2
    assert re.search(message, result.err)
    assert not (tmp_path / "fit").exists()


def test_names_stay_text_in_the_report(tmp_path, loaded_log):
    log = shutil.copy(loaded_log[0], tmp_path / "<b>log.csv")
    cli("identify", log, "--arm", "bench4", "--out", tmp_path, "--only", "friction")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;log.csv" in page
    assert "<b>log" not in page


@pytest.mark.parametrize(
    "link",
    [
        '<link name="é"/>',
        '<link name="é" note="a > b"><!-- <inertial/> --></link>',
        '<link name="é"><inertial/></link>',
        "<link name='é'><inertial><mass value='9'></mass><!-- kept --></inertial></link>",
    ],
)
def test_an_inertial_is_written_whatever_the_link_had(link):
    joint = '<joint name="j" type="continuous"><parent link="a"/><child link="é"/></joint>'
    xml = (
        f'<?xml version="1.0" encoding="ISO-8859-1"?>\n<robot name="r"><link name="a"/>{link}{joint}</robot>'
    )
    new = Inertial(2.0, np.array([0.1, 0.2, 0.3]), np.eye(3) + 0.1)
    text = edited_urdf(xml, {"é": new}, {})
    written = parse_urdf(text).links["é"].inertial
    assert_allclose(
        [written.mass, *written.com, *written.inertia.ravel()], [2, *new.com, *new.inertia.ravel()]
    )
    assert re.findall("<!--.*?-->", text) == re.findall("<!--.*?-->", xml)
    assert 'encoding="UTF-8"' in text


def test_reversed_efforts_are_refused_and_nothing_is_written(tmp_path):
    log = write_csv(tmp_path / "run.csv", RealArm("bench4").record(seconds=4, rate=100))
    result = cli("identify", log, "--arm", "bench4", "--map", "effort_sign=-1", "--out", tmp_path / "fit")
    assert result.status == 2 and "efforts are reversed" in result.err
    assert not (tmp_path / "fit").exists()


def test_a_misspelt_part_gets_a_suggestion(tmp_path):
    assert "did you mean 'payload'" in cli("identify", "a.csv", "--out", tmp_path, "--only", "payloda").err
