import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from armbridge import InputError, load_model
from armbridge_urdf.description import Mimic
from armbridge_urdf.edit import mimicking
from armbridge_urdf.frames import pose, rpy_of
from armbridge_urdf.parse import parse_urdf
from armbridge_urdf.read import read_description
from tests.arms import G, joint, link, pendulum, robot, saved
from tests.shared_files import shared

ANGLE = st.one_of(st.floats(-4, 4), st.sampled_from([np.pi / 2, -np.pi / 2, np.pi / 2 - 1e-9]))
STL = b"solid a\nendsolid\n"


@given(st.tuples(ANGLE, ANGLE, ANGLE))
def test_roll_pitch_yaw_agree_with_scipy_and_come_back(rpy):
    matrix = pose(rpy=rpy)
    assert matrix[:3, :3] == pytest.approx(Rotation.from_euler("xyz", rpy).as_matrix(), abs=1e-14)
    assert pose(rpy=rpy_of(matrix)) == pytest.approx(matrix, abs=1e-14)


def test_an_empty_tool_frame_changes_no_torque(tmp_path):
    text = pendulum(link("tool0"), joint("flange", "bob", "tool0", "fixed", "0.5 0 0"))
    assert load_model(saved(tmp_path, text)).gravity_torques([0.0]) == pytest.approx([-0.3 * G])


def test_joints_run_from_root_to_tip_whatever_their_order_in_the_file(tmp_path):
    text = robot(
        *(link(name, 1.0, (0.1, 0, 0), 0.01) for name in "edcba"),
        joint("finger", "d", "e", xyz="0.2 0 0"),
        joint("weld", "b", "c", "fixed", "0.2 0 0"),
        joint("elbow", "c", "d", xyz="0.2 0 0"),
        joint("shoulder", "a", "b"),
    )
    model = load_model(saved(tmp_path, text))
    assert model.joint_names == ("shoulder", "elbow", "finger")
    assert model.gravity_torques(np.zeros(3)) == pytest.approx(-G * np.array([1.6, 0.4, 0.1]))


def test_a_chain_of_mimics_follows_its_first_leader():
    description = parse_urdf(
        pendulum(
            *(link(name) for name in "xy"),
            joint("second", "bob", "x", extra='<mimic joint="hinge" multiplier="2" offset="0.1"/>'),
            joint("third", "x", "y", extra='<mimic joint="second" multiplier="-3" offset="1"/>'),
        )
    )
    matrix, offset = description.unfolding
    assert matrix @ [0.5] + offset == pytest.approx([0.5, 1.1, -2.3])


def test_a_leader_that_is_made_to_follow_takes_its_own_followers_along():
    follower = joint("third", "x", "y", extra='<mimic joint="second" multiplier="-3" offset="1"/>')
    description = parse_urdf(pendulum(link("x"), link("y"), joint("second", "bob", "x"), follower))
    matrix, offset = mimicking(description, {"second": Mimic("hinge", 2, 0.1)}).unfolding
    assert matrix @ [0.5] + offset == pytest.approx([0.5, 1.1, -2.3])


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.encode("cp1252"),
        lambda text: ("\n\n  " + text).encode(),
        lambda text: text.replace("?>", ' encoding="UTF-16"?>', 1).encode("utf-16"),
    ],
)
def test_files_as_people_save_them_give_the_same_arm(tmp_path, encode):
    folder = tmp_path / "mon bras é"
    folder.mkdir()
    (folder / "bras 1.urdf").write_bytes(encode(pendulum().replace("hinge", "épaule 1")))
    arm_file = 'urdf = "bras 1.urdf"\n[joints."épaule 1"]\nrotor_inertia = 0.5\n'
    (folder / "arm.toml").write_bytes(encode(arm_file))
    model = load_model(folder / "arm.toml")
    assert model.joint_names == ("épaule 1",)
    assert model.mass_matrix([0.0]) == pytest.approx(np.array([[0.591]]))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("\n<robot><link></robot>", "line 2"),
        ("<sdf/>", "<robot>"),
        (pendulum(link("bob")), "duplicate link name, 'bob'"),
        (pendulum(joint("back", "bob", "base")), "cycle"),
        (pendulum(link("x"), joint("a", "base", "x"), joint("b", "bob", "x")), "cycle"),
        (pendulum(link("stray")), "more than one root"),
        (pendulum(link("x"), joint("a", "bop", "x")), "did you mean 'bob'"),
        (pendulum().replace('value="1.0"', 'value="nan"'), "link 'bob'.*nan"),
        (pendulum().replace("0.3 0 0", "0,3 0 0"), "point for decimals"),
        (pendulum(axis="0 0 0"), "joint 'hinge'.*axis is zero"),
        (pendulum(kind="floating"), "fixed-base"),
        (pendulum(travel=-1), "swap them"),
        (pendulum(extra='<mimic joint="hinge"/>'), "cycle of <mimic>"),
        (pendulum(extra='<mimic joint="ghost"/>'), "unknown joint 'ghost'"),
        (pendulum(xyz="${a} 0 0"), "unexpanded xacro"),
        ('<!DOCTYPE r [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><robot name="&b;"/>', "entity"),
        ("<robot>" + "<a>" * 100 + "</a>" * 100 + "</robot>", "nested deeper"),
        (robot(*(link(f"l{i}") for i in range(501))), "limit of 500"),
        (robot(link("0"), *(link(i + 1) + joint(i, i, i + 1) for i in range(65))), "limit of 64"),
        (robot(link("only")), "no joint that moves"),
    ],
    ids=lambda value: value[:30],
)
def test_a_broken_description_is_refused_with_its_file_and_cause(tmp_path, text, words):
    with pytest.raises(InputError, match=f"arm.urdf: .*{words}"):
        load_model(saved(tmp_path, text))


def with_mesh(filename):
    return pendulum(link_extra=f'<visual><geometry><mesh filename="{filename}"/></geometry></visual>')


@pytest.mark.parametrize(
    "filename",
    [
        "package://parts/meshes/bob.stl",
        "../../parts/meshes/bob.stl",
        r"..\..\parts\meshes\bob.stl",
        "~/parts/meshes/bob.stl",
    ],
)
def test_a_mesh_in_a_sibling_package_is_found(tmp_path, monkeypatch, filename):
    monkeypatch.setenv("HOME", str(tmp_path))
    for folder in ("parts/meshes", "robot/urdf"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "parts/meshes/bob.stl").write_bytes(STL)
    saved(tmp_path / "robot/urdf", with_mesh(filename))
    [shape] = read_description("~/robot/urdf/arm.urdf").links["bob"].visuals
    assert shape.path.resolve() == tmp_path / "parts/meshes/bob.stl"


@pytest.mark.parametrize("filename", ["package://parts/bob.stl", "pointer.stl", "arm.urdf"])
def test_a_missing_mesh_is_named_with_the_places_tried_and_blocks_no_dynamics(tmp_path, filename):
    (tmp_path / "pointer.stl").write_text("version https://git-lfs.example/spec/v1\n")
    path = saved(tmp_path, with_mesh(filename))
    [flaw] = read_description(path).flaws
    assert flaw.subject == "bob"
    assert filename in flaw.problem
    assert str(tmp_path) in flaw.problem
    assert load_model(path).gravity_torques([0.0]) == pytest.approx([-0.3 * G])


def test_a_xacro_is_expanded_with_its_includes_and_arguments(tmp_path):
    head = '<robot name="x" xmlns:xacro="http://www.ros.org/wiki/xacro">'
    (tmp_path / "parts").mkdir()
    bob = link("bob", "${2 * mass}", (0.3, 0, 0), 0.001)
    (tmp_path / "parts/bob.xacro").write_text(
        f'\n{head}<xacro:macro name="bob" params="mass">{bob}</xacro:macro></robot>', encoding="utf-16"
    )
    body = '<xacro:arg name="m" default="1"/><xacro:include filename="$(find parts)/bob.xacro"/>'
    body += '<xacro:include filename="absent.xacro" optional="true"/><xacro:bob mass="$(arg m)"/>'
    (tmp_path / "arm.xacro").write_text(f"{head}{body}{link('base')}{joint('hinge', 'base', 'bob')}</robot>")
    (tmp_path / "arm.toml").write_text('urdf = "arm.xacro"\nxacro = { m = 2 }')
    assert load_model(tmp_path / "arm.xacro").gravity_torques([0.0]) == pytest.approx([-0.6 * G])
    assert load_model(tmp_path / "arm.toml").gravity_torques([0.0]) == pytest.approx([-1.2 * G])
    assert not read_description(tmp_path / "arm.xacro", xacro_args={"m": "2"}).flaws
    [flaw] = read_description(tmp_path / "arm.xacro", xacro_args={"mm": "2"}).flaws
    assert flaw.problem == "ignores the unknown argument 'mm'; did you mean 'm'?"
    (tmp_path / "parts").rename(tmp_path / "moved")
    with pytest.raises(InputError, match=r"arm.xacro: needs bob.xacro from the package 'parts'.*\n.*FOLDER"):
        load_model(tmp_path / "arm.xacro")


def test_a_published_xacro_is_expanded():
    model = load_model(shared("urdf/xacro_wx200/wx200.urdf.xacro"))
    assert model.joint_names[:5] == ("waist", "shoulder", "elbow", "wrist_angle", "wrist_rotate")
    assert model.description.root == "wx200/base_link"


def test_a_xacro_that_only_defines_a_macro_says_so():
    with pytest.raises(InputError, match="only defines the macro 'omx_f'"):
        load_model(shared("urdf/xacro_omx_follower/omx_f_arm.urdf.xacro"))
