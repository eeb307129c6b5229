import shutil
import tomllib
from pathlib import Path

import pytest

from armbridge import InputError, load_arm
from armbridge_urdf.read import BUILT_IN_FOLDER
from tests.arms import pendulum, saved
from tests.commands import cli

INPUTS = Path(__file__).parent / "inputs"


@pytest.mark.parametrize("given", [["arm.toml"], ["arm.urdf.xacro", "--xacro", "fore_mass:=0.8"]])
def test_init_takes_a_xacros_arguments_and_keeps_them(tmp_path, given):
    out = tmp_path / "new.toml"
    result = cli("init", INPUTS / "xacro_argument" / given[0], *given[1:], "--driver", "native", "--out", out)
    assert result.status == 0, result.err
    assert tomllib.loads(out.read_text())["xacro"] == {"fore_mass": "0.8"}
    assert load_arm(out).joint_names == ("waist", "shoulder", "elbow")
    assert load_arm(out).source.links["fore"].inertial.mass == 0.8


def test_init_keeps_the_packages_folders(tmp_path):
    cli("init", INPUTS / "file_url/arm.toml", "--driver", "native", "--out", tmp_path / "new.toml")
    assert load_arm(tmp_path / "new.toml").source.links["palm"].collisions[0].path


@pytest.mark.parametrize(
    "start",
    [
        "file:///opt/build/install/claw_description/share/",
        "/home/me/ws/src/",
        "C:\\ws\\",
        "file:///C:/my%20ws/",
        "../../",
    ],
)
def test_a_packages_folder_mends_any_path_through_that_package(tmp_path, start):
    folder = shutil.copytree(INPUTS / "file_url", tmp_path / "arm")
    text = (folder / "arm.urdf").read_text()
    (folder / "arm.urdf").write_text(text.replace("file:///opt/build/install/claw_description/share/", start))
    [shape] = load_arm(folder / "arm.toml").source.links["palm"].collisions
    assert shape.path == folder / "vendor/claw/meshes/palm.stl"


def test_an_empty_argument_is_named_and_not_the_include():
    result = cli("check", INPUTS / "empty_argument/arm.xacro")
    assert result.status == 2
    assert "'axes' is empty" in result.err
    assert "[xacro]" in result.err
    assert "correct the include" not in result.err
    assert len(load_arm(INPUTS / "empty_argument/right.toml").joint_names) == 3


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('value="1.0"', 'value="${2 * float(size)}"'),
        ('child link="bob"', 'child link="$(arg size)"'),
        ('type="revolute"', "type=\"${'revolute' if size else 'fixed'}\""),
    ],
)
def test_an_empty_argument_is_named_whatever_it_breaks(tmp_path, old, new):
    head = '<robot xmlns:xacro="http://www.ros.org/wiki/xacro" name="x"><xacro:arg name="size" default=""/>'
    head += '<xacro:property name="size" value="$(arg size)"/>'
    (tmp_path / "arm.xacro").write_text(pendulum().replace('<robot name="test">', head).replace(old, new))
    with pytest.raises(InputError, match="'size' is empty"):
        load_arm(tmp_path / "arm.xacro")


def test_lerobots_older_calibration_is_called_that(tmp_path):
    folder, out = INPUTS / "older_calibration", tmp_path / "new.toml"
    result = cli("calibrate", folder / "arm.toml", "--lerobot", folder / "follower.json", "--out", out)
    assert result.status == 2
    assert "older format, which has no ids or ranges" in " ".join(result.err.split())


def test_an_arm_file_for_a_built_in_arm_outlives_the_installation(tmp_path):
    out = tmp_path / "arm.toml"
    assert cli("init", "bench4", "--driver", "native", "--out", out).status == 0
    assert "armbridge_urdf" not in out.read_text()
    assert load_arm(out).urdf_path == BUILT_IN_FOLDER / "bench4.urdf"
    out.write_text('urdf = "/gone/site-packages/armbridge_urdf/arms/bench4.urdf"')
    assert load_arm(out).urdf_path == BUILT_IN_FOLDER / "bench4.urdf"


@pytest.mark.parametrize("line", ["{} = 1", "[{}]", "x = {{ y = 1, {} = 1 }}"])
@pytest.mark.parametrize("part", ["a.", '"a" . '])
def test_an_endless_dotted_key_is_refused_before_it_is_parsed(tmp_path, line, part):
    with pytest.raises(InputError, match="line 2: a dotted key has over 32 parts"):
        load_arm(saved(tmp_path, pendulum(), line.format(part * 100_000 + "a")))


def test_only_a_later_format_asks_for_an_upgrade(tmp_path):
    assert load_arm(saved(tmp_path, pendulum(), 'format = "1"')).file.format == 1
    for value, words in (("2", "upgrade it"), ("0", "no such format"), ('"one"', "a whole number")):
        with pytest.raises(InputError, match=words):
            load_arm(saved(tmp_path, pendulum(), f"format = {value}"))


@pytest.mark.filterwarnings("error")
def test_a_joint_named_in_chinese_is_reported_with_no_raw_warning(tmp_path):
    arm, page = saved(tmp_path, pendulum().replace("hinge", "肩关节")), tmp_path / "plan.html"
    result = cli("plan", arm, "--to", "0.5", "--report", page)
    assert result.status == 0, result.err
    assert "Glyph" not in result.err
    assert "肩关节" in page.read_text(encoding="utf-8")
