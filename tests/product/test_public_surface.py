"""What is listed here is promised to users: add to it, and never take away."""

import inspect
import subprocess
import sys
from dataclasses import fields

import pytest
import typer.main

import armbridge
from armbridge.cli.app import COMMANDS, build

FLAGS = {
    "demo": "out force json",
    "check": "json",
    "init": "driver out motor calibrated xacro total-mass density force json",
    "scan": "port driver bitrate all-ids report force json",
    "configure": "port driver id bitrate all-ids new-id new-bitrate return-delay new-reply-id yes json",
    "calibrate": "port pose lerobot view no-view out force json",
    "emulate": "start hand map fault seed every json",
    "mirror": "backend port log seconds view no-view web web-port clock force json",
    "run": "backend controller set motion to to-point rpy straight "
    "start seconds test rate port clock log view video "
    "web web-port web-steer baseline report junit no-trips force json",
    "measure": "joint test backend port start amplitude set clock log report force json",
    "teleop": "leader-port port backend float match hand start controller set seconds clock log view web "
    "web-port force json",
    "release": "port now json",
    "plan": "from to to-point rpy out report speed box floor clearance ignore straight feed-forward all "
    "json force",
    "compare": "arm baseline report out tolerance horizon from to map episode json force",
    "identify": "out arm validate only loaded mass from to map episode json force",
    "replay": "arm map from to speed view no-view video verify controller set tolerance backend port start "
    "web web-port episode log clock force json",
    "export": "lerobot task fps arm map episode from to force json",
}

PARAMETERS = {
    "load_model": "arm",
    "load_arm": "arm changes",
    "hold_test": "bridge pose gravity_torques",
    "kick_test": "bridge forward_dynamics report overwrite",
    "read_log": "path arm mapping episode start end progress",
    "compare": "log arm baseline report out tolerance horizon start end mapping episode overwrite charts "
    "progress",
    "identify": "logs arm out validate only loaded mass start end mapping episode overwrite progress",
    "predict": "arm t target start",
    "Bridge": "arm backend log port rate start clock view overwrite trips",
    "Bridge.pose": "self pose",
    "Bridge.step": "self to seconds controller",
    "Bridge.run": "self controller seconds to motion until straight",
    "Bridge.record": "self name value",
    "Bridge.weigh": "self",
    "Bridge.set_payload": "self mass com",
    "Bridge.watch": "self seconds until",
    "Bridge.switch": "self backend port start",
    "Bridge.close": "self",
    "GravityCompensation": "model friction damping",
    "PID": "model kp kd ki",
    "ComputedTorque": "model bandwidth",
    "Impedance": "model kp kd",
    "CartesianImpedance": "model kp kd stiffness damping rotational_stiffness rotational_damping "
    "nullspace_stiffness",
    "Position": "model kp kd",
    "Command": "torque position velocity kp kd",
    "Controller.reset": "self state",
    "Controller.update": "self state target",
    "Motion.sample": "self t",
    "Target.at_rest": "q",
    "Model.gravity_torques": "self q",
    "Model.mass_matrix": "self q",
    "Model.bias_torques": "self q qd",
    "Model.inverse_dynamics": "self q qd qdd",
    "Model.forward_dynamics": "self q qd tau",
    "Model.expected_effort": "self q qd qdd",
    "Model.friction_torques": "self q qd qdd",
    "Model.linearize": "self q qd tau",
    "Model.link_pose": "self q link",
    "Model.jacobian": "self q link",
    "Model.inverse_kinematics": "self tool_pose near",
    "ToolPose": "xyz rpy",
    "Planner": "arm",
    "Planner.plan": "self start goal speed straight",
    "Planner.distance": "self q",
}
WORLD = {
    "push": "force seconds link",
    "set_payload": "mass",
    "position": "name",
    "pose": "name",
    "contacts": "",
    "camera": "eye target link up width height fov",
    "body": "name",
}
LOG = ("joint_names", "t", "q", "qd", "effort", "target", "command", "signals", "events", "columns")
ERRORS = ("ArmbridgeError", "InputError", "BusError", "Fault")


def flags_of(name):
    command = typer.main.get_command(build(name)).commands[name]
    return [
        flag for each in command.params for flag in each.opts + each.secondary_opts if flag.startswith("--")
    ]


def test_the_commands_and_their_flags_are_as_promised():
    found = {name: set(flags_of(name)) for names in COMMANDS.values() for name in names}
    assert found == {name: {f"--{flag}" for flag in flags.split()} for name, flags in FLAGS.items()}


def test_the_exported_names_are_as_promised():
    promised = {name.partition(".")[0] for name in PARAMETERS} | {"State", *ERRORS}
    assert set(armbridge.__all__) == promised
    assert all(issubclass(getattr(armbridge, name), armbridge.ArmbridgeError) for name in ERRORS)
    assert [each.name for each in fields(armbridge.State)] == [
        "t",
        "q",
        "qd",
        "effort",
        "dt",
        "command",
        "max_kd",
        "external",
    ]
    assert [each.name for each in fields(armbridge.Target)][:3] == ["q", "qd", "qdd"]


def test_the_attributes_are_as_promised():
    with armbridge.Bridge("bench4") as bridge:
        members = {name for name in dir(bridge) if not name.startswith("_")}
        assert members == {
            "model",
            "state",
            "history",
            "world",
            "pose",
            "step",
            "run",
            "watch",
            "record",
            "weigh",
            "set_payload",
            "switch",
            "close",
        }
        members = {name for name in dir(bridge.world) if not name.startswith("_")}
        assert members == {*WORLD, "client"}
        for name, parameters in WORLD.items():
            assert list(inspect.signature(getattr(bridge.world, name)).parameters) == parameters.split()
        bridge.step()
        assert set(LOG) <= set(dir(bridge.history))
        model = bridge.model
    assert (model.n, list(model.joint_names), model.tool) == (
        4,
        ["base", "shoulder", "elbow", "wrist"],
        "tool",
    )
    assert vars(armbridge.Fault("")).keys() == {"cause", "joint", "ticks"}


@pytest.mark.parametrize(("path", "names"), PARAMETERS.items())
def test_the_parameters_are_as_promised(path, names):
    found = armbridge
    for name in path.split("."):
        found = getattr(found, name)
    assert list(inspect.signature(found).parameters) == names.split()


def test_help_loads_no_heavy_library_and_no_module_of_ours_imports_what_only_posix_has():
    script = """
import ast, pathlib, sys
from armbridge.cli.app import build
build()
assert not {"numpy", "numba", "pybullet", "pydantic", "serial", "can"} & sys.modules.keys()
import armbridge
for path in pathlib.Path(armbridge.__file__).parent.rglob("*.py"):
    for node in ast.parse(path.read_text(encoding="utf-8")).body:
        names = [getattr(node, "module", None), *(each.name for each in getattr(node, "names", ()))]
        assert not {"termios", "fcntl", "pty", "tty", "resource"} & set(names), path
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
