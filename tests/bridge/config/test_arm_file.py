import numpy as np
import pytest

from armbridge import InputError, load_model
from armbridge.config.document import ArmDocument
from armbridge.config.load import arm_from_snapshot, load_arm
from tests.arms import G, joint, link, pendulum, saved
from tests.commands import cli
from tests.shared_files import shared

TWO_JOINTS = pendulum(link("tip", 0.5, (0.1, 0, 0), 0.001), joint("wrist", "bob", "tip", xyz="0.4 0 0"))


@pytest.mark.parametrize(
    ("q", "torques"),
    [
        ([0, np.pi / 2, 0, 0], [0, -4.5555228, -1.6050695, -0.2205391]),
        ([0, 0.5, 0.7, -0.4], [0, -2.8631642, -1.4486415, -0.1582051]),
    ],
)
def test_bench4_gives_the_tabled_torques(q, torques):
    assert load_model("bench4").gravity_torques(q) == pytest.approx(torques, abs=1e-6)


def test_a_payload_and_a_locked_joint_are_carried(tmp_path):
    arm = saved(
        tmp_path, TWO_JOINTS, f"[payload]\nmass = 2\ncom = [0, 0, 0.1]\n[joints.wrist]\nlocked = {np.pi / 2}"
    )
    model = load_model(arm)
    assert model.joint_names == ("hinge",)
    assert model.gravity_torques([0.0]) == pytest.approx([-G * (0.3 + 0.5 * 0.4 + 2 * 0.5)])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[joints.hinge]\nefort = 2", r"unknown key 'efort' in \[joints.hinge\]; did you mean 'effort'"),
        ("[joints.hinje]", "did you mean 'hinge'"),
        ("[paylod]", "did you mean 'payload'"),
        ("[joints.hinge]\neffort = -2", "joints.hinge.effort = -2: it should be greater than 0"),
        ("[joints.wrist]\nlocked = true", "joints.wrist.locked = True: it takes a value, and not true"),
        ("rate = nan", "rate = nan: it should be a finite number"),
        ("[stop]\npolicy = 'drop'", "stop.policy = drop: it should be 'park'"),
        ("[joints.wrist]\nid = 1", "both have id = 1"),
        ("[joints.wrist]\ncoupling = {hinge = 1}\n[joints.hinge]\ncoupling = {wrist = 1}", "ambiguous"),
        ("[poses]\nup = [9, 0]", "poses.up: hinge = 9 rad is outside its limits.*9deg"),
        ("[poses]\nup = [0]", "needs 2 values"),
        ("tool = 'tpi'", "tool: unknown link"),
        ("scene.obstacles.a.box = [1, 2]", r"scene.obstacles.a.box = \[1, 2\]: it should have 3 values"),
        ("payload.com = [1, 2, 3, 4]", "no more than 3 values"),
        ("payload.com = 1", "payload.com = 1: it should be a list"),
        ("payload.com = [1, 'x', 2]", r"payload.com \(number 2\) = x: it should be a number"),
        ("payload = 2", "payload = 2: it should be a table"),
        ("poses.up = 3", "it should be text in quotes or a list in . . or a table"),
        ("stop.policy = 'prak'", "did you mean 'park'"),
        ("[stop]\nrate = 100", "move it above"),
        ("import.joints.hinje.sign = -1", "import.joints: .*did you mean 'hinge'"),
        ("joints.wrist.locked = 0\nposes.up = {wrist = 1}", "poses.up: joint 'wrist' is fixed or locked"),
        ("rate =\u00a0100", "line 2.*no-break spaces"),
        ("tool = \u201ctip\u201d", "line 2.*straight quotes"),
        ("tool = '\uff54\uff49\uff50'", "did you mean 'tip'"),
        ("format = 2", "upgrade"),
        ('tool = "C:\\arm"', "line 2.*single quotes"),
        ("a = " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_arm_file_is_refused_with_its_key_and_value(tmp_path, text, words):
    with pytest.raises(InputError, match=f"arm.toml: .*{words}"):
        load_arm(saved(tmp_path, TWO_JOINTS, text))


@pytest.mark.parametrize(
    "text", ["poses.up = {wrist = 1}", "joints.wrist.id = 2", "joints.hinge.coupling.wrist = 1"]
)
def test_a_mimic_joint_is_called_one_wherever_it_is_named(tmp_path, text):
    urdf = pendulum(link("tip"), joint("wrist", "bob", "tip", extra='<mimic joint="hinge"/>'))
    with pytest.raises(InputError, match="joint 'wrist' mimics 'hinge'"):
        load_arm(saved(tmp_path, urdf, text))


@pytest.mark.parametrize(
    "written", ["0.2,220deg", " 200mm , 220° ", "pivot=220deg,lift=20cm", (0.2, "220deg")]
)
def test_poses_take_units_and_names(written):
    assert load_arm("elevator").pose(written) == pytest.approx([0.2, np.radians(220)])


@pytest.mark.parametrize(
    ("written", "words"),
    [("bak", "did you mean 'back'"), ("1deg,0", "lift cannot be"), ("0,nan", "pivot cannot be")],
)
def test_a_bad_pose_is_explained(written, words):
    with pytest.raises(InputError, match=words):
        load_arm("elevator").pose(written)


@pytest.mark.parametrize("name", ["bench4", "elevator"])
def test_a_snapshot_is_the_same_arm(name):
    arm = load_arm(name)
    copy = arm_from_snapshot(*arm.snapshot())
    assert copy.file == arm.file
    assert np.array_equal(copy.model.mass_matrix(arm.home), arm.model.mass_matrix(arm.home))


def test_an_edited_copy_keeps_its_comments_and_finds_its_urdf(tmp_path):
    document = ArmDocument.of(load_arm(saved(tmp_path, TWO_JOINTS, "[joints.hinge]\nzero = 1  # by eye")))
    document.set("joints", "hinge", "zero", value=np.float64(0.25))
    document.set("joints", "wrist", "sign", value=-1)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/arm.toml").write_text(text := document.text(tmp_path / "out"))
    arm = load_arm(tmp_path / "out/arm.toml")
    assert "# by eye" in text
    assert (arm.zeros[0], arm.gears[1, 1]) == (0.25, -1)


def test_init_numbers_the_joints_takes_the_motor_table_and_trusts_no_calibration(tmp_path):
    out = tmp_path / "new/so101.toml"
    arguments = ("init", shared("urdf/so101/so101_new_calib.urdf"), "--driver", "feetech", "--out", out)
    assert cli(*arguments, "--motor", "sts-3215").status == 0
    arm = load_arm(out)
    assert [(each.id, each.calibrated) for each in arm.joints] == [(i, False) for i in range(1, 7)]
    assert arm.joint_names[0] == "shoulder_pan"
    assert (arm.limits.effort < 3).all()
    assert arm.model.drives.rotor_inertia == pytest.approx(np.full(6, 0.028))
    assert cli(*arguments, "--calibrated").status == 2
    assert not load_arm(out).joints[0].calibrated
    assert cli(*arguments, "--calibrated", "--force").status == 0
    assert load_arm(out).joints[0].calibrated


def test_init_quotes_awkward_names_and_suggests_a_motor(tmp_path):
    urdf = saved(tmp_path, pendulum().replace("hinge", "a.b &quot;c&quot;]"))
    arguments = ("init", urdf, "--driver", "dynamixel", "--out", tmp_path / "a.toml")
    assert "did you mean 'XM430-W350'" in cli(*arguments, "--motor", "XM430-W351").err
    assert cli(*arguments).status == 0
    assert list(load_arm(tmp_path / "a.toml").file.joints) == ['a.b "c"]']
