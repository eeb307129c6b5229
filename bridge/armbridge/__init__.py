"""A bench tool for robot arms. These names are the whole public interface; the modules are not.

They load on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from armbridge.bridge import Bridge
    from armbridge.config.load import load_arm, load_model
    from armbridge.errors import BusError, Fault
    from armbridge.logs.read import read_log
    from armbridge.workflows.bench.reference import hold_test, kick_test
    from armbridge.workflows.compare.job import compare
    from armbridge.workflows.identify.job import identify
    from armbridge.workflows.plan.planner import Planner
    from armbridge.workflows.predict import predict
    from armbridge_controllers.control.laws import (
        PID,
        CartesianImpedance,
        ComputedTorque,
        GravityCompensation,
        Impedance,
        Position,
    )
    from armbridge_controllers.control.signals import Command, Controller, State, Target
    from armbridge_controllers.dynamics.model import Model
    from armbridge_controllers.kinematics.tool_pose import ToolPose
    from armbridge_controllers.trajectories.base import Motion
    from armbridge_urdf.errors import ArmbridgeError, InputError

__all__ = [
    "PID",
    "ArmbridgeError",
    "Bridge",
    "BusError",
    "CartesianImpedance",
    "Command",
    "ComputedTorque",
    "Controller",
    "Fault",
    "GravityCompensation",
    "Impedance",
    "InputError",
    "Model",
    "Motion",
    "Planner",
    "Position",
    "State",
    "Target",
    "ToolPose",
    "compare",
    "hold_test",
    "identify",
    "kick_test",
    "load_arm",
    "load_model",
    "predict",
    "read_log",
]

_HOMES = {
    "armbridge.config.load": ("load_arm", "load_model"),
    "armbridge.workflows.bench.reference": ("hold_test", "kick_test"),
    "armbridge.logs.read": ("read_log",),
    "armbridge.workflows.compare.job": ("compare",),
    "armbridge.workflows.identify.job": ("identify",),
    "armbridge.errors": ("BusError", "Fault"),
    "armbridge.bridge": ("Bridge",),
    "armbridge.workflows.predict": ("predict",),
    "armbridge_controllers.control.laws": (
        "PID",
        "CartesianImpedance",
        "ComputedTorque",
        "GravityCompensation",
        "Impedance",
        "Position",
    ),
    "armbridge_controllers.control.signals": ("Command", "Controller", "State", "Target"),
    "armbridge_controllers.dynamics.model": ("Model",),
    "armbridge_controllers.kinematics.tool_pose": ("ToolPose",),
    "armbridge.workflows.plan.planner": ("Planner",),
    "armbridge_controllers.trajectories.base": ("Motion",),
    "armbridge_urdf.errors": ("ArmbridgeError", "InputError"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'armbridge' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
