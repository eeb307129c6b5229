import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armbridge.config.load import load_arm
from armbridge.config.review import slips
from armbridge.config.runnable import repairs
from armbridge_urdf.description import Inertial
from armbridge_urdf.frames import pose
from armbridge_urdf.inertia import is_physical, nearest_physical
from tests.arms import joint, link, pendulum, saved
from tests.commands import cli
from tests.shared_files import shared


def codes(result):
    return {(flaw["code"], flaw["subject"]) for flaw in result.json["flaws"]}


@pytest.mark.parametrize("arm", ["bench4", "elevator"])
def test_the_built_in_arms_have_no_flaws(arm):
    assert "No flaws found" in cli("check", arm).out


@pytest.mark.parametrize("value", [0, 1000])
def test_placeholder_limits_are_named_and_not_used(tmp_path, value):
    result = cli("check", saved(tmp_path, pendulum(effort=value, speed=value)), "--json")
    assert result.status == 0
    assert codes(result) == {("effort_limit", "hinge"), ("velocity_limit", "hinge")}
    assert 2.943 < result.json["joints"]["hinge"]["effort"] < 10
    assert result.json["joints"]["hinge"]["velocity"] == 2


def test_an_arm_file_mends_a_placeholder(tmp_path):
    arm = saved(tmp_path, pendulum(effort=1000), "[joints.hinge]\neffort = 5")
    assert codes(cli("check", arm, "--json")) == set()


def test_a_moving_link_with_no_mass_fails_the_check_and_is_not_run(tmp_path):
    path = saved(tmp_path, pendulum(link("finger"), joint("knuckle", "bob", "finger")))
    result = cli("check", path)
    assert result.status == 1
    assert "error: finger has no mass" in result.out
    assert "Mend: Give it an <inertial>" in result.out
    refusal = cli("run", path)
    assert refusal.status == 2
    assert "knuckle" in refusal.err


@pytest.mark.parametrize(
    ("file", "flaw"),
    [
        ("xarm6/xarm6_robot.urdf", ("invalid_inertia", "link2")),
        ("staubli_tx40/tx40_mdh_modified.urdf", ("zero_inertia", "link_6")),
        ("dfki_double_pendulum/double_pendulum.urdf", ("undeclared_link", "world")),
        ("i2rt_yam/yam.urdf", ("effort_limit", "joint2")),
        ("openarm/openarm.urdf", ("velocity_limit", "rev1")),
        ("mycobot_280/mycobot_280_m5.urdf", ("leftover_xacro", "robot")),
    ],
)
def test_the_known_flaws_of_published_descriptions_are_found(file, flaw):
    assert flaw in codes(cli("check", shared(f"urdf/{file}"), "--json"))


def test_names_from_a_file_cannot_drive_the_terminal(tmp_path):
    result = cli("check", saved(tmp_path, pendulum().replace("hinge", "[red]a&#x9b;2J[/x]")))
    assert r"[red]a\x9b2J[/x]" in result.out


@given(st.tuples(*[st.floats(-1, 3)] * 3), st.tuples(*[st.floats(-3, 3)] * 3))
def test_a_repair_keeps_the_triangle_inequality_and_leaves_valid_inertias_alone(moments, rpy):
    axes = pose(rpy=rpy)[:3, :3]
    written = Inertial(1.0, np.zeros(3), axes @ np.diag(moments) @ axes.T)
    a, b, c = np.linalg.eigvalsh(nearest_physical(written).inertia)
    assert a + b >= c - 1e-300
    if is_physical(written):
        assert nearest_physical(written).inertia == pytest.approx(written.inertia, abs=2e-5)


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ('<origin xyz="0 0 0"', '<orgin xyz="0 0 0"', "hinge has the unknown element <orgin>.*<origin>"),
        ("<axis xyz", "<axis xzy", "hinge has the unknown attribute 'xzy' in <axis>.*'xyz'"),
        ("<limit ", "<Limit ", "<Limit>.*<limit>"),
        ("lower=", "lowr=", "'lowr' in <limit>.*'lower'"),
        ('<origin xyz="0.3', '<origin pos="0.3', "bob has .*'pos' in <origin>.*known: xyz, rpy"),
        ("<parent ", "<parnet ", "has no <parent.*\nhinge has .*<parnet>"),
        ('lower="-3" upper="3"', 'lower="-90" upper="135"', "hinge has a range of -90 to 135.*degrees"),
        ('<origin xyz="0 0 0"', '<origin rpy="0 90 0"', 'hinge has <origin rpy="0 90 0">.*degrees'),
    ],
)
def test_a_slip_in_a_urdf_is_named_with_what_was_meant(tmp_path, right, wrong, words):
    result = cli("check", saved(tmp_path, pendulum().replace(right, wrong)))
    assert re.search(words, result.out + result.err)


def test_a_run_warns_of_a_slip_too(tmp_path):
    arm = load_arm(saved(tmp_path, pendulum().replace("<axis", "<axes"), "joints.hinge.upper = 170"))
    assert [note.split(",")[0].partition(": ")[2] for note in repairs(arm, arm)] == [
        "hinge has the unknown element <axes>",
        "hinge has a range of -3 to 170",
    ]


def test_extensions_and_joints_of_many_turns_are_no_slips(tmp_path):
    extra = '<dynamics damping="0" K="7"/><drake:limit/><joint_properties/>'
    text = pendulum("<gazebo><orgin/></gazebo>", link_extra="<contact/>", travel=18.85, extra=extra)
    assert codes(cli("check", saved(tmp_path, text), "--json")) == set()


def test_published_descriptions_have_no_slips():
    for path in shared("urdf").glob("*/*.urdf"):
        assert not slips(load_arm(path)), path


def test_a_misspelt_driver_is_found_before_a_bus_is_opened(tmp_path):
    result = cli("check", saved(tmp_path, pendulum(), "bus.driver = 'dynamixl'"))
    assert re.search("arm.toml: .*did you mean 'dynamixel'", result.err)


def test_the_greatest_holding_torque_is_that_of_the_arm_held_level():
    joints = cli("check", "bench4", "--json").json["joints"]
    found = [each["gravity"] for each in joints.values()]
    assert found == pytest.approx([0, 4.5555228, 1.6050695, 0.2205391], abs=1e-3)
