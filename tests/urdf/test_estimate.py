"""Inertias from shapes, against closed forms, Pinocchio and published arms."""

import re
from math import pi

import numpy as np
import pinocchio as pin
import pytest
import trimesh

from armbridge import Bridge, Impedance, InputError, load_arm, read_log
from armbridge_urdf.read import BUILT_IN_FOLDER
from tests.arms import G, joint, link, robot, saved
from tests.commands import cli
from tests.shared_files import shared

PLACE = '<origin xyz="0.2 0.1 0" rpy="0.3 0.4 0.5"/>'
POSE = pin.SE3(pin.rpy.rpyToMatrix(0.3, 0.4, 0.5), np.array([0.2, 0.1, 0.0]))


def shaped(name, geometry, origin=PLACE, tag="visual"):
    return link(name, extra=f"<{tag}>{origin}<geometry>{geometry}</geometry></{tag}>")


def bob(folder, geometry, **shape):
    text = robot(link("base"), shaped("bob", geometry, **shape), joint("hinge", "base", "bob"))
    return load_arm(saved(folder, text, "density = 1000")).source.links["bob"].inertial


def assert_is(inertial, expected, rel=1e-9):
    expected = POSE.act(expected)
    assert inertial.mass == pytest.approx(expected.mass, rel=rel)
    assert inertial.com == pytest.approx(expected.lever, abs=rel)
    assert inertial.inertia == pytest.approx(expected.inertia, abs=rel * np.trace(expected.inertia))


@pytest.mark.parametrize("tag", ["visual", "collision"])
@pytest.mark.parametrize(
    ("geometry", "expected"),
    [
        ('<box size="0.1 0.2 0.3"/>', pin.Inertia.FromBox(6.0, 0.1, 0.2, 0.3)),
        ('<cylinder radius="0.1" length="0.3"/>', pin.Inertia.FromCylinder(3 * pi, 0.1, 0.3)),
        ('<sphere radius="0.1"/>', pin.Inertia.FromSphere(4 * pi / 3, 0.1)),
        ('<capsule radius="0.1" length="0.3"/>', pin.Inertia.FromCapsule(13 * pi / 3, 0.1, 0.3)),
    ],
    ids=["box", "cylinder", "sphere", "capsule"],
)
def test_a_solids_inertia_is_pinocchios(tmp_path, geometry, expected, tag):
    assert_is(bob(tmp_path, geometry, tag=tag), expected)


@pytest.mark.parametrize("flaw", ["none", "inside out", "open", "mirrored"])
def test_a_mesh_in_millimetres_weighs_what_its_box_does(tmp_path, flaw):
    mesh = trimesh.creation.box((100, 200, 300))
    faces = {"inside out": mesh.faces[:, ::-1], "open": mesh.faces[2:]}.get(flaw, mesh.faces)
    trimesh.Trimesh(mesh.vertices, faces).export(tmp_path / "bob.stl")
    geometry = f'<mesh filename="bob.stl" scale="{"-" * (flaw == "mirrored")}0.001 0.001 0.001"/>'
    assert_is(bob(tmp_path, geometry), pin.Inertia.FromBox(6.0, 0.1, 0.2, 0.3))


def test_a_tube_is_hollow(tmp_path):
    trimesh.creation.annulus(0.09, 0.1, 0.3, sections=256).export(tmp_path / "bob.stl")
    mass, squares = 300 * pi * (0.1**2 - 0.09**2), 0.1**2 + 0.09**2
    moments = mass * np.array([squares / 4 + 0.3**2 / 12] * 2 + [squares / 2])
    assert_is(
        bob(tmp_path, '<mesh filename="bob.stl"/>'), pin.Inertia(mass, np.zeros(3), np.diag(moments)), 1e-3
    )


BAR, MIDDLE = '<box size="0.4 0.05 0.05"/>', '<origin xyz="0.2 0 0"/>'
TWO_BARS = robot(
    link("base", 1.0),
    *(shaped(name, BAR, MIDDLE) for name in ("upper", "fore")),
    link("tool"),
    joint("shoulder", "base", "upper"),
    joint("elbow", "upper", "fore", xyz="0.4 0 0"),
    joint("flange", "fore", "tool", "fixed", "0.4 0 0"),
)


@pytest.mark.parametrize(
    ("keys", "upper", "fore"),
    [("total_mass = 5", 2, 2), ("total_mass = 5\nlinks.upper.mass = 3", 3, 1), ("density = 2700", 2.7, 2.7)],
)
def test_what_is_known_is_kept_and_the_rest_shared_by_volume(tmp_path, keys, upper, fore):
    arm = load_arm(saved(tmp_path, TWO_BARS, keys))
    expected = -G * np.array([0.2 * upper + 0.6 * fore, 0.2 * fore])
    assert arm.model.gravity_torques([0, 0]) == pytest.approx(expected)
    assert arm.source.links["tool"].inertial.mass == 0


def test_the_keys_can_be_changed_in_memory(tmp_path):
    arm = load_arm(saved(tmp_path, TWO_BARS), density=2700)
    assert load_arm(arm, total_mass=3).source.links["fore"].inertial.mass == pytest.approx(1)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("total_mass = 0.5", "weigh 1 kg already"),
        ("density = 2.7", "density = 2.7"),
        ("density = 900\ntotal_mass = 4", "both total_mass and density"),
    ],
)
def test_an_impossible_key_is_refused(tmp_path, keys, words):
    with pytest.raises(InputError, match=words):
        load_arm(saved(tmp_path, TWO_BARS, keys))


def test_estimates_are_called_that_wherever_they_are_used(tmp_path, caplog):
    urdf, arm, log = saved(tmp_path, TWO_BARS), tmp_path / "new.toml", tmp_path / "run.mcap"
    assert "total_mass" in cli("check", urdf).out
    assert "total_mass" in cli("run", urdf, "--seconds", 0.1).err
    said = [cli("init", urdf, "--driver", "native", "--total-mass", 5, "--out", arm).err]
    assert cli("check", arm, "--json").json["estimated_masses"] == pytest.approx({"upper": 2, "fore": 2})
    with Bridge(arm, log=log) as bridge:
        bridge.run(Impedance(bridge.model), seconds=1)
    assert read_log(log).arm.model.gravity_torques([0, 0]) == pytest.approx(-G * np.array([1.6, 0.4]))
    said += [caplog.text, cli("check", arm).out, cli("compare", log).out]
    said += [cli("export", arm, tmp_path / "arm.xml").err, cli("plan", arm, "--to", "0.2,0.2").err]
    assert ["upper, fore is only an estimate" in " ".join(text.split()) for text in said] == [True] * 6


def stripped(source, folder):
    text = re.sub(r"<inertial>.*?</inertial>", "", source.read_text(), flags=re.DOTALL)
    (folder / "bare.urdf").write_text(re.sub(r'filename="(package://)?', f'filename="{source.parent}/', text))
    return folder / "bare.urdf"


def gravity_error(model, truth):
    q = np.random.default_rng(0).uniform(-1.5, 1.5, (200, truth.n))
    return np.linalg.norm(model.gravity_torques(q) - truth.gravity_torques(q)) / np.linalg.norm(
        truth.gravity_torques(q)
    )


@pytest.mark.parametrize("name", ["xarm6/xarm6_robot", "so101/so101_new_calib", "franka_panda/panda"])
def test_a_published_arms_gravity_is_roughly_that_of_its_shapes_or_its_skeleton(tmp_path, name):
    truth = load_arm(shared(f"urdf/{name}.urdf"))
    total = sum(each.inertial.mass for each in truth.source.links.values())
    guess = load_arm(stripped(truth.urdf_path, tmp_path), total_mass=total)
    assert sum(each.inertial.mass for each in guess.source.links.values()) == pytest.approx(total)
    assert gravity_error(guess.model, truth.model) < 0.35


def test_identify_improves_the_estimates_and_ends_the_warning(tmp_path):
    truth, log = load_arm(BUILT_IN_FOLDER / "bench4.urdf"), tmp_path / "run.mcap"
    options = ("--controller", "computed-torque", "--motion", "excite", "--seconds", 8, "--rate", 200)
    assert cli("run", truth.urdf_path, *options, "--log", log).status == 0
    (arm := tmp_path / "arm.toml").write_text(
        f'urdf = "{stripped(truth.urdf_path, tmp_path).name}"\ndensity = 2700'
    )
    assert gravity_error(load_arm(arm).model, truth.model) > 0.3
    result = cli("identify", log, "--arm", arm, "--out", tmp_path / "fitted", "--json").json
    assert gravity_error(load_arm(result["files"]["arm"]).model, truth.model) < 0.01
    assert cli("check", result["files"]["arm"], "--json").json["estimated_masses"] == {}
