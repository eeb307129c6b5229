import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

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
