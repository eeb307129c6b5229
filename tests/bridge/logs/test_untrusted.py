"""What someone else's log, arm file or URDF can make the tool open, copy or pass on."""

import numpy as np
import pytest

from armbridge.config.arm import Arm
from armbridge.config.document import ArmDocument
from armbridge.config.load import load_arm
from armbridge.logs.read import read_log
from armbridge_urdf.errors import InputError
from armbridge_urdf.read import read_description
from tests.arms import pendulum, saved
from tests.bridge.logs.records import random_ticks, write_log


def with_mesh(filename):
    return pendulum(link_extra=f'<visual><geometry><mesh filename="{filename}"/></geometry></visual>')


@pytest.fixture
def arm_in_log(tmp_path, monkeypatch):
    def read(urdf, arm_file='urdf = "arm.urdf"'):
        with monkeypatch.context() as patch:
            patch.setattr(Arm, "snapshot", lambda _: (urdf, arm_file))
            path = write_log(tmp_path / "run.mcap", load_arm(saved(tmp_path, urdf)), random_ticks(5, 1))
        return read_log(path).arm

    return read


@pytest.mark.parametrize(
    "filename",
    [
        "/private/part.stl",
        "file:///private/part.stl",
        "~/private/part.stl",
        "../private/part.stl",
        "%2e%2e/private/part.stl",
        r"C:\private\part.stl",
        "package://robot/../private/part.stl",
        "package://robot//private/part.stl",
        "$(find robot)/../private/part.stl",
    ],
)
def test_a_mesh_path_that_leads_elsewhere_neither_enters_nor_leaves_a_log(tmp_path, arm_in_log, filename):
    assert arm_in_log(with_mesh(filename)).source.xml == with_mesh("part.stl")
    assert load_arm(saved(tmp_path, with_mesh(filename))).snapshot()[0] == with_mesh("part.stl")


@pytest.mark.parametrize("filename", ["meshes/part.stl", "package://robot/meshes/part.stl"])
def test_other_mesh_names_are_kept(arm_in_log, filename):
    assert arm_in_log(with_mesh(filename)).source.xml == with_mesh(filename)


def test_an_arm_file_made_from_a_log_names_no_place_that_the_log_chose(tmp_path, arm_in_log):
    arm_file = """
        urdf = "/private/arm.urdf"
        packages.robot = "/private"
        xacro.file = "/private/x"
        emulator.urdf = "/private/twin.xacro"
        import.effort_file = "/private/efforts.csv"
        bus.port = "spy://loop?file=/private/x"
        rate = 250
    """
    text = ArmDocument.of(arm_in_log(pendulum(), arm_file)).text(tmp_path / "out")
    assert "private" not in text
    assert "rate = 250" in text


@pytest.mark.parametrize("name", ["/etc/e.csv", "../e.csv", "a/../../e.csv", r"C:\e.csv", r"..\e.csv"])
def test_an_arm_files_effort_file_lies_with_the_log(tmp_path, name):
    with pytest.raises(InputError, match=r"arm.toml: import.*effort_file.*--map"):
        load_arm(saved(tmp_path, pendulum(), f"import.effort_file = '{name}'"))


def test_an_effort_file_is_read_in_place_of_the_logs_own_efforts(tmp_path):
    (tmp_path / "run.csv").write_text("time,hinge.position,hinge.effort\n0,0,9\n0.1,0,9\n")
    (tmp_path / "e.csv").write_text("hinge.effort,x\n1,0\n2,0\n")
    recording = read_log(
        tmp_path / "run.csv", saved(tmp_path, pendulum(), "import.effort_file = 'e.csv'")
    ).recording
    np.testing.assert_array_equal(recording.effort, [[1], [2]])
    assert recording.notes == ()


def test_a_link_named_like_a_mesh_does_not_get_another_kind_of_file_opened(tmp_path):
    (tmp_path / "diary.txt").write_text("private")
    (tmp_path / "part.stl").symlink_to(tmp_path / "diary.txt")
    [shape] = read_description(saved(tmp_path, with_mesh("part.stl"))).links["bob"].visuals
    assert shape.path is None
